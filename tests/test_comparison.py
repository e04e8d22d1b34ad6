import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lpquant as lq
from lpquant.solvers.bfgs import ScreenedLoss
from lpquant.solvers.problem import Problem

# R quantreg on the simulated line.
R_COEF = {
    0.1: [4.28530588073030, 2.22032087991324],
    0.5: [5.02036504467265, 2.02914753976338],
    0.9: [5.68298978869799, 1.96573721210643],
}
LINE = lq.datasets.simulated_line()
X, Y = np.column_stack([np.ones(100), LINE["x"]]), LINE["y"].to_numpy()


def loss(residuals, tau, weights=1.0):
    return np.sum(weights * np.maximum(tau * residuals, (tau - 1) * residuals))


def test_bfgs_finds_the_median_of_zero_to_ten():
    fit = lq.bfgs_fit(np.ones(11), range(11))
    assert fit.coef.iloc[0] == pytest.approx(5, abs=1e-3)
    assert fit.objective == pytest.approx(15, abs=1e-3)
    assert not isinstance(fit, lq.QuantileFit)
    assert fit.message in repr(fit)


@pytest.mark.parametrize("unit", [2.0**-40, 1.0, 2.0**40])
def test_bfgs_is_near_r_in_any_unit(unit):
    fit = lq.bfgs_fit(X * [1, unit], Y * unit, 0.9, weights=np.full(100, unit))
    assert_allclose(fit.coef / [unit, 1], R_COEF[0.9], atol=0.005)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.01, 0.99), st.booleans(), st.booleans())
def test_the_screened_loss_is_the_plain_loss_along_any_walk(seed, tau, tied, weighted):
    rng = np.random.default_rng(seed)
    design, y = rng.standard_t(2, (4000, 3)), rng.normal(size=4000)
    design[:, 2] += 50 * design[:, 1]
    design[:5] = 0
    if tied:
        design, y = design.round(), y.round()
    weights = rng.exponential(size=4000) if weighted else None
    screened, coef = ScreenedLoss(Problem(design, y, weights), tau), np.zeros(3)
    for size in 10.0 ** rng.uniform(-8, 0, 40):
        coef = coef + size * rng.normal(size=3)
        plain = loss(y - design @ coef, tau, weights if weighted else 1.0)
        assert screened(coef) == pytest.approx(plain, rel=1e-12)


def test_bfgs_starts_where_it_is_told():
    assert_allclose(lq.bfgs_fit(X, Y, 0.5, start=R_COEF[0.5]).coef, R_COEF[0.5], atol=1e-7)


@pytest.mark.parametrize("wrong", [{"start": [1]}, {"start": [1, np.nan]}, {"tau": [0.1, 0.9]}])
def test_bfgs_refuses(wrong):
    with pytest.raises(lq.InputError, match=next(iter(wrong))):
        lq.bfgs_fit(X, Y, **wrong)


def test_the_three_methods_on_the_simulated_line():
    result = lq.compare("y ~ x", LINE)
    for tau, expected in R_COEF.items():
        assert_allclose(result.coef.loc[(tau, "lp")], expected, rtol=1e-12)
        assert_allclose(result.coef.loc[(tau, "bfgs")], expected, atol=0.005)
        assert_allclose(result.coef.loc[(tau, "ols")], np.linalg.lstsq(X, Y)[0], rtol=1e-12)
    assert len(json.loads(result.render("json"))) == 9
    assert "excess_loss" in repr(result)
    assert result._repr_html_().count("<table") == 2


def test_the_table_measures_its_own_coefficients_with_weights():
    weights = np.arange(100.0) % 5
    result = lq.compare("y ~ x", LINE, 0.3, weights=weights)
    best = result.coef.loc[(0.3, "lp")]
    for key, coef in result.coef.iterrows():
        residuals, row = Y - X @ coef, result.table.loc[key]
        assert row["check_loss"] == pytest.approx(loss(residuals, 0.3, weights))
        assert row["squared_loss"] == pytest.approx(weights @ residuals**2)
        excess = loss(residuals, 0.3, weights) - loss(Y - X @ best, 0.3, weights)
        assert row["excess_loss"] == pytest.approx(excess, abs=1e-11)
        assert row["coef_gap"] == (coef - best).abs().max()


def test_several_optima_are_reported():
    assert "not unique" in repr(lq.compare("y ~ 1", {"y": [1, 2, 3, 4]}, 0.5))


def test_the_printout_says_what_cvxpy_was_given(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3_000, 2)), columns=["y", "x"])
    assert "the whole LP, all 500 rows" in repr(lq.compare("y ~ x", data[:500], 0.5))
    result = lq.compare("y ~ x", data, 0.5)
    assert 2 < result.lp_rows[0.5] < 3_000
    assert f"the {result.lp_rows[0.5]:,} rows that screening kept" in repr(result)
    monkeypatch.setattr("highspy.Highs.run", lambda _: None)
    assert "so the simplex solved" in " ".join(lq.compare("y ~ x", data[:500], 0.5).notes)
