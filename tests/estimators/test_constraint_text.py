from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpquant import InputError
from lpquant.inputs.constraint_text import TermNames, parse_constraint

TERMS = [
    *("(Intercept)", "a", "ab", "a:b", "b", "I(x^2 + 1)", "factor(g)2", "`my x`", "`my x`:a"),
    *("regions-w", "age<=30", "e5", "1", "log(Air.Flow)", "größe", "cut(x, 2)(0,5]", "lambda"),
]
NAMES = TermNames(TERMS)


def read(text):
    ((_, factors, bound, equal),) = parse_constraint(text, NAMES)
    return {TERMS[j]: factors[j] for j in np.flatnonzero(factors)}, bound, equal


@pytest.mark.parametrize(
    ("text", "factors", "bound", "equal"),
    [
        ("a>=1e5", {"a": 1}, 1e5, False),
        ("a <= 4", {"a": -1}, -4, False),
        ("a = b", {"a": -1, "b": 1}, 0, True),
        ("(a:b - 3)/2 ≥ −ab*.5", {"a:b": 0.5, "ab": 0.5}, 1.5, False),
        ("I(x^2+1) + 2*((Intercept)) >= 0", {"I(x^2 + 1)": 1, "(Intercept)": 2}, 0, False),
        ("my x + `factor(g)2` >= 007", {"`my x`": 1, "factor(g)2": 1}, 7, False),
        ("`1` >= 1", {"1": 1}, 1, False),
        ("age<=30<=2", {"age<=30": -1}, -2, False),
        (" + ".join(["a"] * 1500) + " >= 0", {"a": 1500}, 0, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_constraint_means(text, factors, bound, equal):
    assert read(text) == (factors, bound, equal)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a", "must compare"),
        ("", "cannot be read"),
        ("a < 1", "needs <="),
        ("a != 1", "needs <="),
        ("a * b <= 1", "not linear"),
        ("1 / a <= 1", "not linear"),
        ("a / 0 <= 1", "divides by zero"),
        ("a <= 1e999", "too large"),
        ("a - a <= 1", "restricts no coefficient"),
        ("a ** 2 <= 1", "cannot be read"),
        ("(a <= 1) <= 1", "must compare"),
        ("a b <= 1", "cannot be read"),
        ("factor(g)22 <= 1", r"Did you mean 'factor\(g\)2'"),
        ("open('file') <= 1", "not a term"),
        ("(" * 5000 + "a" + ")" * 5000 + " <= 1", "cannot be read"),
        ("-" * 9000 + "a <= 1", "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_refused(text, message):
    with pytest.raises(InputError, match=message) as raised:
        parse_constraint(text, NAMES)
    assert len(str(raised.value)) < 500


def test_spaces_tell_a_difference_from_a_name_with_a_hyphen():
    names = TermNames(["a", "b", "a-b"])
    rows = [parse_constraint(f"{left} >= 0", names)[0][1].tolist() for left in ("a - b", "a-b")]
    assert rows == [[1, -1, 0], [0, 0, 1]]


def test_a_name_that_two_terms_share_is_refused():
    with pytest.raises(InputError, match="2 terms have that name"):
        parse_constraint("a <= 1", TermNames(["a", "a"]))


@given(
    st.dictionaries(st.sampled_from(TERMS), st.integers(-9, 9).filter(bool), min_size=1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["", " "]),
)
def test_what_is_written_is_read_back(factors, bound, space):
    names = {term: "`1`" if term == "1" else term for term in factors}
    left = space.join(f"{factor:+d}{space}*{names[term]}" for term, factor in factors.items())
    assert read(f"{left}{space}>={space}{bound!r}") == (factors, bound, False)


PIECES = [*TERMS, *"+-*/()`<>=!. ,:^\n\0#'\\[]", "<=", ">=", "==", "2", "0", "1e400", "²", "٣", "_"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=9).map("".join))
def test_any_text_is_read_or_refused(text):
    for whole in (text, f"a <= {text}"):
        with suppress(InputError):
            for _, factors, bound, _ in parse_constraint(whole, NAMES):
                assert factors.any()
                assert np.isfinite([*factors, bound]).all()
