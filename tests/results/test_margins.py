"""Average effects, against R's marginaleffects and against calculus."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lpquant as lq
from lpquant.results import margins

REFERENCE = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(REFERENCE / "margins.csv")
R = json.loads((REFERENCE / "margins.json").read_text())


def effect(fit, *variables, **options):
    return fit.margins(*variables, **options).table["estimate"].to_numpy()


@pytest.mark.parametrize("case", R["margins"], ids=lambda case: case["formula"])
def test_against_marginaleffects(case):
    fit = lq.rq(case["formula"], DATA, 0.6, weights=case.get("weights"))
    asked = {case["variable"]: case.get("values")}
    table = fit.margins(asked, at=case.get("at"), by=case.get("by"), se="nid").table
    assert_allclose(table["estimate"], case["estimate"], rtol=1e-6)
    assert_allclose(table["std_error"], case["std_error"], rtol=1e-6)


@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        ("log(v)", lambda v: 1 / v),
        ("log(v0 + 1)", lambda v: 1 / (v + 1)),
        ("I(1/v)", lambda v: -1 / v**2),
        ("pmax(v0, 0)", lambda v: np.where(v > 0, 1.0, 0.5)),
    ],
)
def test_slopes_hold_over_many_orders_of_magnitude(term, derivative):
    v = np.exp(4 * DATA["z"]) * 100
    data, name = DATA.assign(v=v, v0=v * DATA["b"]), "v0" if "v0" in term else "v"
    fit = lq.ols(f"y ~ {term}", data)
    expected = fit.coef.iloc[1] * derivative(data[name]).mean()
    assert_allclose(effect(fit, name), expected, rtol=1e-6)


@settings(max_examples=12)
@given(st.integers(-9, 9), st.sampled_from([0.0, 1e4]), st.integers(0, 99))
def test_units_and_row_order_do_not_matter(power, shift, seed):
    formula, unit = "y ~ ns(x, 3) + poly(x, 2):z", 10.0**power
    moved = DATA.assign(x=(DATA["x"] + shift) * unit).sample(frac=1, random_state=seed)
    found, expected = (lq.ols(formula, own).margins("x").table for own in (moved, DATA))
    assert_allclose(found.iloc[:, :2] * unit, expected.iloc[:, :2], rtol=1e-6)


def test_weights_are_repeats_and_chunks_change_nothing(monkeypatch):
    data, formula = DATA.assign(n=DATA["k"] - 1), "y ~ log(x) * g"
    data.loc[3, "x"] = np.nan
    expected = effect(lq.ols(formula, data.loc[data.index.repeat(data["n"])]), by="b")
    monkeypatch.setattr(margins, "_CHUNK", 16)
    fit = lq.ols(formula, data, weights="n")
    assert_allclose(effect(fit, by="b"), expected)
    assert_allclose(effect(fit, by=data["b"], newdata=data, weights="n"), expected)
    assert_allclose(effect(fit, weights=False), effect(fit, newdata=data[data["n"] > 0]))


def test_offsets_dates_logicals_and_reference_levels():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=len(DATA)), t=DATA["b"] > 0)
    fit = lq.ols('y ~ offset(2 * x) + scale(day) + t + relevel(factor(g), "b")', data)
    table, coef = fit.margins().table["estimate"], fit.coef.to_numpy()
    assert list(table.index) == ["day", "t: TRUE - FALSE", "g: a - b", "g: c - b", "x"]
    assert_allclose(table, [coef[1] / np.arange(len(data)).std(ddof=1), *coef[2:], 2], rtol=1e-6)


def test_several_tau_a_summary_a_saved_model_and_a_plot(tmp_path):
    fits = lq.rq("y ~ poly(x, 2) + g", DATA, [0.3, 0.6])
    found = fits.margins("x", by="b", se="ker", level=0.9)
    assert found.table.index.names == ["tau", "term", "b"]
    assert_allclose(found.table.loc[0.6], fits[0.6].margins("x", by="b", se="ker", level=0.9).table)
    assert fits.summary("ker", level=0.9).margins("x", by="b").table.equals(found.table)
    fits.save(tmp_path / "model.json", se="ker")
    loaded = lq.load(tmp_path / "model.json")
    assert_allclose(loaded.margins("x", by="b", newdata=DATA, level=0.9).table, found.table)
    panels = found.plot()
    assert [panel.get_title() for panel in panels] == ["x, b = 0", "x, b = 1"]
    assert_allclose(panels[1].lines[0].get_ydata(), found.table["estimate"].iloc[1::2])


def test_a_prediction_that_is_not_linear_has_its_own_slope():
    class Exponential(lq.LeastSquaresFit):
        predict_rows = staticmethod(lambda X, coefs: np.exp(X @ coefs.T))

    plain = lq.ols("log(y) ~ x", DATA)
    found = Exponential(plain.model, plain.solution).margins("x", at={"x": 3}).table
    assert_allclose(found, plain.contrast("x * exp((Intercept) + 3 * x)").table, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "variable", "options", "message"),
    [
        ("y ~ x + cut(x, 3)", "x", {}, "no slope in x through cut"),
        ("y ~ floor(k / 2)", "k", {}, "no slope in k in row"),
        ("y ~ sqrt(firm)", "firm", {}, "no slope in firm in row 0"),
        ("y ~ log(x)", "log(x)", {}, "not among the columns"),
        ("y ~ x * g", "x", {"at": {"g": "q"}}, "did not see"),
        ("y ~ x * g", {"g": ["a", "q"]}, {}, "a level that the fit lacks"),
        ("y ~ log(x)", "x", {"at": {"x": -1}}, "no prediction"),
        ("y ~ x", "x", {"at": {"z": 1}}, "not among the columns"),
        ("y ~ x", "x", {"se": "rank"}, "coefficients only"),
    ],
)
def test_refusals(formula, variable, options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq(formula, DATA).margins(variable, **options)
