"""Tests and contrasts in words, against R, anova and the covariance matrix."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

REFERENCE = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(REFERENCE / "margins.csv")
R = json.loads((REFERENCE / "margins.json").read_text())
OPTIONS = [
    {},
    {"se": "nid"},
    {"cluster": "firm"},
    {"se": "boot", "seed": 2, "draws": 40},
    {"se": "boot", "cluster": np.minimum(DATA["firm"], 12), "draws": 40},
]


@pytest.fixture(scope="module")
def fits():
    return lq.rq("y ~ x + I(x^2) + z", DATA, [0.3, 0.6])


def test_against_marginaleffects(fits):
    table = fits[0.6].contrast("x / z", "exp(x) - sqrt(z) * I(x^2)^2", se="nid").table
    assert_allclose(table["estimate"], R["functions"]["estimate"], rtol=1e-9)
    assert_allclose(table["std_error"], R["functions"]["std_error"], rtol=1e-6)
    joint = fits[0.6].test("I(x^2) = 0", "z = 1", se="nid").table.iloc[0]
    assert_allclose(joint[list(R["joint"])], list(R["joint"].values()), rtol=1e-6)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_summary_gives_what_the_fit_gives(fits, options):
    summary = fits.summary(**options)
    for texts in (["x = z", "I(x^2)"], ["x[0.3] / z[0.3] = x[0.6] / z[0.6]"]):
        assert_allclose(summary.test(*texts).table, fits.test(*texts, **options).table)
    assert_allclose(summary.contrast(fits.model.terms).table, summary.table)
    across = fits.contrast("z[0.6] - z[0.3]", **options).table
    assert_allclose(across.iloc[0], summary.difference(0.6, 0.3).table.loc["z"])


def test_one_bootstrap_serves_all(fits, monkeypatch):
    summary = fits.summary("boot")
    monkeypatch.delattr("lpquant.inference.estimate.bootstrap_variance")
    results = summary.test("x = 0"), summary.contrast("x"), summary.margins("z")
    assert_allclose(results[0].table["p_value"], results[1].table["p_value"])
    assert_allclose(results[2].table, summary.table.xs("z", level="term"))


@pytest.mark.parametrize("options", OPTIONS[:3])
def test_a_factor_by_name_is_the_test_of_nested_models(options):
    large, small = lq.rq("y ~ x + g", DATA), lq.rq("y ~ x", DATA)
    expected = lq.anova(large, small, **options).table
    for texts in (["g"], ["g = 0"], ["gb = gc = 0"], ["gb", "gc", "1e9 * gb = 1e9 * gc"]):
        assert_allclose(large.test(*texts, **options).table, expected)


@pytest.mark.parametrize("estimator", [lq.rq, lq.mmqr, lq.ols])
def test_one_restriction_is_the_summarys_t_test_with_absorbed_effects(estimator):
    fit = estimator("y ~ x + b:z + z | firm", DATA)
    expected = fit.summary().table.loc["z", "p_value"]
    assert_allclose(fit.test("z").table["p_value"], expected, rtol=1e-6)


def test_every_tau_at_once(fits):
    summary, rows = fits.summary("nid"), [(0.3, "z"), (0.6, "z")]
    gaps = summary.table.loc[rows, "estimate"] - 1
    expected = gaps @ np.linalg.solve(summary.cov.loc[rows, rows], gaps) / 2
    assert_allclose(summary.test("z = 1", joint=True).table["statistic"], expected)
    assert list(summary.test("z = 1").table.index) == [0.3, 0.6]


def test_labels_and_terms_named_like_functions():
    fit = lq.ols("y ~ exp + log(x)", DATA.rename(columns={"z": "exp"}))
    table = fit.contrast({"one": "exp(exp) - log(x)", "two": "log(log(x)) ** 2"}).table
    a, b = fit.coef.iloc[1:]
    assert_allclose(table.loc[["one", "two"], "estimate"], [np.exp(a) - b, np.log(b) ** 2])


def test_what_has_no_value_or_no_error_is_nan_with_a_reason(fits):
    for text in ("log(-z)", "log(-z[0.3])"):
        result = fits.contrast(text)
        assert result.table.isna().all(axis=None)
        assert "no value" in result.notes[0]
    result = lq.rq("y ~ x + z", DATA, lasso=1).contrast("x - z")
    assert np.isnan(result.table["std_error"]).all()
    assert "lasso" in result.notes[0]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x > 0"], "must be an equality"),
        (["x = 0", "2 * x = 1"], "contradict"),
        (["x - x = 0"], "does not depend"),
        (["x[0.5] = 0"], "no fit at tau"),
        (["x[0.3] = x"], "every term its tau"),
        (["w = 0"], "not a term"),
        (["x(1) = 0"], "cannot be read"),
        (["exp(x)[0.3]"], "cannot be read"),
        (["(" * 5000 + "x"], "cannot be read"),
        ([], "needs a hypothesis"),
    ],
)
def test_refusals(fits, texts, message):
    with pytest.raises(lq.InputError, match=message):
        fits.test(*texts)
