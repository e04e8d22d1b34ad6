"""The language: what is read beyond R's recorded cases, what is refused, and the limits."""

import contextlib
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lpquant.design import build_design, factor_columns, formula_columns
from lpquant.design.functions import FUNCTIONS, OPERATORS
from lpquant.errors import FormulaError, InputError


@pytest.mark.parametrize(
    ("written", "in_r"),
    [
        ("y ~ C(g) + np.log(x) + I(x**2)", "y ~ factor(g) + log(x) + I(x^2)"),
        ("y ~ C(g, Treatment(reference='c'))", 'y ~ relevel(factor(g), "c")'),
        ("y ~ C(w, Treatment(2))", 'y ~ relevel(factor(w), "2")'),
        ("y ~ C(g, levels=['c', 'b', 'a'])", 'y ~ factor(g, levels = c("c", "b", "a"))'),
        ("Q('y') ~ np.where(x > 2, True, False)", "y ~ I(x > 2)"),
        ("y ~ x +  # a remark\n  g\r\n  + w", "y ~ x + g + w"),
        ('y ~ (g %in% c("a"))', 'y ~ I(g == "a")'),
        ("y ~ poly(x, deg = 2)", "y ~ poly(x, 2)"),
    ],
)
def test_other_spellings(data, written, in_r):
    assert_array_equal(build_design(written, data).X, build_design(in_r, data).X)


def test_a_column_comes_before_a_constant():
    design = build_design("y ~ 0 + pi + poly(T, 2, raw = T)", {"y": [1, 2], "T": [2, 3], "pi": 7})
    assert_array_equal(design.X, [[7, 2, 4], [7, 3, 9]])


def test_a_columns_name_is_never_evaluated():
    design = build_design("y ~ .", {"y": [1, 2], "1/0": [3, 4], "log(y)": [5, 6], "a`b": [7, 8]})
    assert_array_equal(design.X, [[1, 3, 5, 7], [1, 4, 6, 8]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (None, "must be text"),
        (["y", "x"], "must be text"),
        ("", "needs one ~"),
        ("y + x", "needs one ~"),
        ("y ~ x ~ w", "needs one ~"),
        ("y = x", "y ~ x"),
        ("~ x", "no response"),
        ("y ~ x +", "ends too soon"),
        ("y ~ log(x", "ends too soon"),
        ("y ~ net income", "backticks"),
        ("y ~ data$x", "Name the column alone"),
        ("y ~ x + 2", "inside I"),
        ("y ~ 1/x", r"I\(1/x\)"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ x + (1 | g)", "random effects"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ x:offset(w)", "offset cannot"),
        ("y ~ log(.)", "only as a term"),
        ("y ~ I(2)", "one value for each row"),
        ("y ~ I(1 < x < 2)", "Join the comparisons"),
        ("y ~ I(x == c(1, 2))", "use %in%"),
        ("y ~ I(g > 'a')", "compared with =="),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ Log(x)", "Did you mean 'log'"),
        ("y ~ log()", "log takes x, base"),
        ("y ~ factor(g, exclude = NA)", "exclude does not apply"),
        ("y ~ factor(g, levels = c('A', 'B'))", "none of these levels"),
        ("y ~ C(g, Diff)", "the contrasts must be"),
        ("y ~ relevel(g, 'z')", "'z' is not among the levels"),
        ("y ~ poly(x, 5)", "number of distinct values"),
        ("y ~ bs(x, knots = 99)", "between 0.5 and 4"),
        ("y ~ bs(x, df = 9, knots = 2)", "give df = 4"),
        ("poly(y, 2) ~ x", "one column"),
        ("y ~ cut(x, w)", "write out the value in place of w"),
        ("y ~ bs(x, knots = c(my_knots))", "none of your variables"),
        ("y ~ I(x %in% w)", "a column cannot stand there"),
        ("y ~ log(x, 2, w)", "number of arguments"),
        ("y ~ formula", "no column 'formula'"),
        ("y ~ len(x)", "not among the functions"),
        ("y ~ x.sum()", "not among the functions"),
        ("y ~ x.__class__", "no column"),
        ("y ~ x + g %in% c('a')", "Put %in% inside I"),
        ("y ~ x %% 2", "Put %% inside I"),
        ("y ~ (x + w)^2^2", "one whole number"),
        ("y ~ x, w", "unexpected ','"),
        ("y ~ c(1]", "unexpected ']'"),
        ("y ~ {x + 1}", "unexpected '{'"),
    ],
)
def test_mistakes_are_named(data, formula, message):
    with pytest.raises(FormulaError, match=message):
        build_design(formula, data)


ATOMS = ["x", "w", "g", "day", ".", "0", "2", "0.5", "1e300", "Inf", "NA", "TRUE", "'a'", "c(1, 3)"]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(sorted(OPERATORS)), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(sorted(FUNCTIONS)),
            st.lists(inner, max_size=3).map(", ".join),
        )
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(EXPRESSIONS | st.text("xg~+-*:^()`'=,.1 ", max_size=12))
@example("factor(as.Date(1e300))")
def test_any_formula_gives_a_finite_matrix_that_replays_or_an_input_error(right):
    table = {"y": range(6), "x": [0, 1, None, -2, 5, 3], "w": range(6), "g": list("abcabc")}
    table = pd.DataFrame(table | {"day": pd.date_range("2020-01-01", periods=6)})
    with contextlib.suppress(InputError):
        design = build_design(f"y ~ {right}", table)
        assert np.isfinite(design.X).all()
        assert design.X.shape == (6 - design.dropped, len(design.spec.terms))
        np.testing.assert_allclose(design.spec.encode(design.frame)[0], design.X, atol=1e-12)


def test_columns_mentioned():
    formula = (
        'y ~ 0 + . + log(F) + sin(pi * t) + C(a, Treatment("b")) + I(b %in% c("u")) + (l == T)'
    )
    assert formula_columns(formula) == ("y", "F", "t", "a", "b", "l")
    assert factor_columns(formula) == ("a", "b")
    assert factor_columns("y ~ factor(round(x)) + relevel(factor(g), 'a') + I(k == 1)") == ("g",)


def test_long_and_deep_formulas_within_the_limits(data):
    names = [f"x{i}" for i in range(3000)]
    wide = pd.DataFrame(np.eye(2, 3001), columns=["y", *names])
    assert build_design("y ~ " + " + ".join(names), wide).spec.terms[1:] == tuple(names)
    deep = build_design("y ~ " + "abs(" * 45 + "w" + ")" * 45, data).spec
    assert_array_equal(pickle.loads(pickle.dumps(deep)).encode(data)[0][:, 1], data["w"])
    assert build_design("y ~ (x + w)^1000000000", data).spec.terms[1:] == ("x", "w", "x:w")


MANY = [f"x{i}" for i in range(40)]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("-" * 5000 + "x", "nested"),
        ("(" * 40 + "x" + "^2:x*x+x<1&x|x)" * 40, "nested"),
        ("x + " * 30_000 + "x", "characters"),
        ("*".join(MANY), "10,000 terms"),
        (f"({'+'.join(MANY)})^20", "10,000 terms"),
        ("I(" + "^".join("2" * 5000) + ")", "nested"),
        ("ordered(x %% 21)", "the limit is 20"),
        ("poly(x, 1e9)", "from 1 to 25"),
        ("bs(x, df = 1e9)", "from 3 to 1,000"),
        ("cut(x, 1:1e12)", "10,000 values"),
        ("factor(x)", "nearly one for every row"),
        ("id", "nearly one for every row"),
        ("factor(x %% 200) * factor(x %/% 200) * factor(x %% 7)", "the limit is 10,000"),
    ],
    ids=lambda text: text[:20],
)
def test_limits_are_enforced_before_much_is_allocated(right, message):
    table = {"y": np.ones(5000), "x": np.arange(5000), "id": [f"id{i}" for i in range(5000)]}
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            build_design(f"y ~ {right}", table)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("term", ["bs(w + {}, df = 999 + 1)", "cut(w + {}, 1000)"])
def test_wide_variables_are_refused_as_soon_as_they_pass_the_limit(data, term):
    with pytest.raises(InputError, match="11,000 columns"):
        build_design("y ~ " + " + ".join(map(term.format, range(3000))), data)


def test_an_ordered_categorical_gets_treatment_contrasts(data):
    ordered = data.astype({"g": pd.CategoricalDtype(["c", "a", "b"], ordered=True)})
    assert build_design("y ~ g", ordered).spec.terms[1:] == ("ga", "gb")


def test_polynomial_contrasts_are_orthonormal_up_to_the_limit():
    X = build_design("y ~ ordered(k)", {"y": range(20), "k": range(20)}).X / ([20**0.5] + [1] * 19)
    np.testing.assert_allclose(X.T @ X, np.eye(20), atol=1e-10)


@pytest.mark.parametrize(("shift", "unit"), [(2**31, 1), (0, 1e-100), (0, 1e100)])
def test_poly_does_not_depend_on_origin_or_unit(shift, unit):
    x = np.arange(60.0)
    moved, plain = (build_design("x ~ poly(x, 5)", {"x": v}).X for v in (shift + unit * x, x))
    np.testing.assert_allclose(moved, plain, atol=1e-13)


def test_a_design_larger_than_the_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr("lpquant.runtime.limits.free_bytes", lambda: 10**9)
    x = np.arange(100_000)
    with pytest.raises(InputError, match=r"100,000 rows and 5,000 columns needs 4\.0 GB"):
        build_design("y ~ factor(x %% 5000)", {"y": x, "x": x})


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_splines_do_not_depend_on_units(unit):
    x, formula = np.linspace(1, 2, 30) ** 2, "y ~ ns(x, 4) + bs(x, 5)"
    plain, scaled = (build_design(formula, {"y": x, "x": x * each}).X for each in (1, unit))
    np.testing.assert_allclose(scaled, plain, atol=1e-13)


def test_bases_that_only_together_exceed_memory_are_refused_first(monkeypatch):
    monkeypatch.setattr("lpquant.runtime.limits.free_bytes", lambda: 2**28)
    formula = "y ~ " + " + ".join(f"poly(y + {k}, 20)" for k in range(20))
    with pytest.raises(InputError, match="100,000 rows and 400 columns"):
        build_design(formula, {"y": np.arange(100_000.0)})
