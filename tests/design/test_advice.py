"""Messages name the true cause, and no remedy leads to another model."""

import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import lpquant as lq
from lpquant.design import build_design
from lpquant.errors import CollinearError, FormulaError, InputError


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        *((f"x + g{sign}w + x", "a*b") for sign in ("##", "#", " ## ", " # ", " ##", "# ")),
        ("g # w", "a:b"),
        ("(x + w)##g", "a*b"),
        ("i.g##c.x", "a*b"),
        ("x +\n g # factor(w)\n + w", "a:b"),
        ("i.g", "Write factor(g)."),
        ("i.(g)", "Write factor(x)."),
        ("c.x", "Write x alone."),
        ("ib2.w", 'relevel(factor(w), ref = "2")'),
        ("ib(2).w", 'relevel(factor(w), ref = "2")'),
        ("ibn.g", "0 + factor(g)"),
        ("2.w", "I(w == 2)"),
        ("L2.x", "lag(x, k)"),
        ("d.x", "diff(x)"),
        ("rcs(x, 4)", "ns(x"),
        ("lspline(x, 2)", "degree = 1"),
        ("qlogis(x)", "log(x / (1 - x))"),
        *((f"{name}(x)", "no counterpart") for name in ("rank", "mad", "acosh", "cumsum")),
        ("fctor(x)", "Did you mean 'factor'"),
        ("sqtr(x)", "Did you mean 'sqrt'"),
        ("Log(x)", "Did you mean 'log'"),
    ],
)
def test_spellings_from_elsewhere(data, right, advice):
    with pytest.raises(FormulaError, match=re.escape(advice)):
        build_design(f"y ~ {right}", data)


@pytest.mark.parametrize(
    "formula", ["y ~ x  # w", "y ~ x # in metres", "y ~ x # + w", "y ~ x\n# w", "y ~ # w\n x"]
)
def test_comments(data, formula):
    assert build_design(formula, data).spec.terms == ("(Intercept)", "x")


def test_a_column_may_have_a_name_like_statas(data):
    assert build_design("y ~ i.x", data.rename(columns={"x": "i.x"})).spec.terms[1] == "i.x"


def test_knots_that_coincide():
    data = pd.read_csv(Path(__file__).with_name("tied_knots.csv"))
    with pytest.raises(CollinearError, match=r"knots of bs\(x, df = 8\) coincide.*smaller df"):
        lq.rq("y ~ bs(x, df = 8)", data)


@pytest.fixture
def panel():
    rng, firm = np.random.default_rng(0), np.arange(120) % 6
    columns = {"y": rng.normal(size=120), "x": rng.normal(size=120), "size": np.sqrt(firm)}
    return pd.DataFrame(columns | {"firm": firm, "region": np.array(list("aabbcc"))[firm]})


@pytest.mark.parametrize("culprit", ["size", "region"])
@pytest.mark.parametrize(
    "fit",
    [
        lq.rq,
        lq.ols,
        lambda formula, data: lq.rq(formula, data, [0.2, 0.8], noncrossing=True),
        lambda formula, data: lq.rq(formula, dd.from_pandas(data, npartitions=3)),
    ],
)
def test_a_column_that_is_constant_within_levels(panel, fit, culprit):
    with pytest.raises(CollinearError, match=rf"{culprit} is constant within .* factor\(firm\)"):
        fit(f"y ~ {culprit} + x + factor(firm)", panel)


def test_a_group_names_that_cause_too(panel):
    errors = lq.rq_by("y ~ size + factor(firm)", panel, "region")["error"]
    assert errors.str.contains("size is constant within").all()


@pytest.mark.parametrize("right", ["x + I(2 * x) + region", "bs(x, 5, intercept = TRUE)"])
def test_other_collinearity_is_not_blamed_on_those(panel, right):
    with pytest.raises(CollinearError, match="is a linear combination"):
        lq.rq(f"y ~ {right}", panel)


@pytest.mark.parametrize("twin", ["é ", "é\xa0", " é", "é\u200b", "e\u0301"])
def test_levels_that_look_alike_are_named(panel, twin):
    data = panel.assign(g=["é", twin, "b"] * 40)
    fit, mean = lq.rq("y ~ x + g", data), lq.ols("y ~ g:x", data)
    (note,) = fit.model.notes
    assert note.startswith("g has levels that look alike")
    assert ascii(twin) in note
    assert ascii("é") in note
    for result in (fit, fit.summary(), mean, mean.summary(), lq.rq_process("y ~ g", data)):
        assert "look alike" in " ".join(str(result).split())
    assert not lq.rq("y ~ x + g", data[data["g"] != twin].astype({"g": "category"})).model.notes


@pytest.mark.parametrize(
    ("call", "home"),
    [
        (lambda data: lq.rq("y ~ x", data, cluster="g"), "fit.summary(cluster="),
        (lambda data: lq.ols("y ~ x", data, se="robust"), "fit.summary(se="),
        (lambda data: lq.rq("y ~ x", data, method="fn"), "solver="),
        (lambda data: lq.rq_fit([[1]], [1], q=0.5), "tau="),
        (lambda data: lq.rq("y ~ x", data, wieghts="w"), "noncrossing, weights, frequencies"),
        (lambda data: lq.rq("y ~ x", 0.5, data), "rq(formula, data, tau=0.5)"),
        (lambda data: lq.rq("y ~ x", [0.1, 0.5], data=data), "rq(formula, data, tau=0.5)"),
        (lambda data: lq.rq(data, "y ~ x"), "formula comes first"),
    ],
)
def test_misplaced_arguments(data, call, home):
    with pytest.raises(InputError, match=re.escape(home)) as caught:
        call(data)
    assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize("comment", ["note", "todo: more", "(in dollars)", "x and no more"])
def test_a_comment_that_is_no_term_is_a_comment(comment):
    fit = lq.rq(f"y ~ x # {comment}", lq.datasets.simulated_line())
    assert list(fit.coef.index) == ["(Intercept)", "x"]
