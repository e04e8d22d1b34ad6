import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import lpquant as lq
from lpquant import lp
from lpquant.solvers.loss import check_loss

R = json.loads((Path(__file__).parents[1] / "reference" / "censored.json").read_text())
TRIAL = pd.DataFrame(R["trial"]).assign(capped=lambda d: d.time.clip(upper=1.8))
SURV, CURV = "Surv(time, dead) ~ x + z", 'Curv(capped, 1.8, ctype = "right") ~ x + z'
MODELS = [(SURV, "peng-huang"), (SURV, "portnoy"), (CURV, "powell")]


@pytest.mark.parametrize("case", R["walks"], ids=lambda c: f"{c['method']} {c['formula']}")
def test_the_coefficients_are_rs_on_its_grid(case):
    options = {"method": case["method"], "grid": case["grid"]}
    weights = "w" if case["weighted"] else None
    fits = lq.crq(case["formula"], TRIAL, case["tau"], weights=weights, **options)
    # R's Peng-Huang has several answers at some levels, by the order of the rows.
    assert np.abs(np.array(case["coefs"]) - fits.coefs).max(axis=2).min(axis=0).max() < 1e-6


def test_peng_huang_is_the_sequence_of_plain_programs():
    grid, accrued, at_risk = np.arange(1, 8) / 10, 0.0, 1.0
    fits = lq.crq(SURV, TRIAL, grid[:-1], grid=grid, weights="w")
    X, y, w, dead = fits.model.X, TRIAL.time.values, TRIAL.w.values, TRIAL.dead.values
    for rise, coef in zip(np.diff(-np.log1p(-grid)), fits.coefs, strict=True):
        accrued = accrued + w * at_risk * rise
        step = lp.censored_step(X, y, w * dead, accrued)
        step.problem.solve(solver="HIGHS")
        np.testing.assert_allclose(coef, step.beta.value, atol=1e-7)
        at_risk = np.where(
            dead, 1 - np.abs(step.problem.constraints[0].dual_value) / w, y > X @ coef
        )


def test_portnoy_on_a_constant_is_kaplan_meier():
    times, reached = (np.array(R["kaplan_meier"][key]) for key in ("time", "reached"))
    taus = np.arange(1, 999) / 1000
    expected = np.append(times, np.nan)[np.searchsorted(reached, taus)]
    fits = lq.crq("Surv(ceiling(12 * time), dead) ~ 1", TRIAL, taus, method="portnoy", weights="w")
    np.testing.assert_array_equal(fits.coefs[:, 0], expected)


@pytest.mark.parametrize("discrete", [False, True])
def test_without_censoring_the_fit_is_rqs(discrete):
    x, e = np.random.default_rng(1).standard_normal((2, 3001))
    data = {"x": x.round(), "y": (x + e).round()} if discrete else {"x": x, "y": x + e}
    for tau in (0.1, 0.5, 0.9):
        best = lq.rq("y ~ x", data, tau).objective
        portnoy = lq.crq("Surv(y, TRUE) ~ x", data, tau, method="portnoy")
        assert check_loss(portnoy.residuals.values, tau) == pytest.approx(best, rel=1e-12)
        assert lq.crq("Curv(y, -99) ~ x", data, tau).objective == pytest.approx(best, rel=1e-12)
        residuals, step = lq.crq("Surv(y, 1) ~ x", data, tau).residuals, 1 / 2000
        assert np.mean(residuals < -1e-9) - 2 * step <= tau <= np.mean(residuals < 1e-9) + 2 * step


@pytest.mark.parametrize("method", ["peng-huang", "portnoy"])
def test_a_quantile_that_is_not_identified_is_nan(method):
    data = TRIAL.assign(g=TRIAL.x > 0.5, dead=TRIAL.time < 1.8)
    highest = data.groupby("g").dead.mean().min()
    fits = lq.crq("Surv(capped, dead) ~ g", data, [0.3, 0.9], method=method)
    assert np.isnan(fits.coefs).tolist() == [[False] * 2, [True] * 2]
    assert fits.identified[1] == pytest.approx(highest, abs=0.003)
    assert f"highest quantile that the data identifies is {fits.identified[1]}" in str(fits)
    assert fits.summary(draws=20).table.std_error.isna().tolist() == [False] * 2 + [True] * 2
    mirror = lq.crq('Surv(-capped, dead, type = "left") ~ g', data, [0.1, 0.7], method=method)
    np.testing.assert_allclose(mirror.coefs, -fits.coefs[::-1])
    assert mirror.identified[0] == pytest.approx(1 - fits.identified[1])


def test_a_grid_that_starts_late_is_continued_downwards():
    late, whole = (lq.crq(SURV, TRIAL, grid=np.arange(k, 90) / 100).coefs for k in (30, 1))
    np.testing.assert_allclose(late, whole)


@pytest.mark.parametrize("case", R["powell"], ids=lambda c: f"{c['side']} {c['tau']}")
def test_powells_loss_is_a_local_minimum_and_not_above_rs(case):
    data, tau, sign = pd.DataFrame(case["data"]), case["tau"], 1 if case["side"] == "left" else -1
    fit = lq.crq(f'Curv(y, point, ctype = "{case["side"]}") ~ x + z', data, tau)
    X, y, points, tau = fit.model.X, sign * data.y.values, sign * data.point.values, tau
    tau = tau if sign > 0 else 1 - tau

    def loss(coef):
        return check_loss(y - np.maximum(points, X @ coef), tau)

    coef = sign * fit.coefs[0]
    assert fit.objective == pytest.approx(loss(coef), rel=1e-12)
    assert fit.objective == pytest.approx(check_loss(fit.residuals.values, fit.tau), rel=1e-12)
    assert fit.objective <= loss(sign * np.array(case["coef"])) * (1 + 1e-11)
    majorant = lp.powell_majorant(X, y, tau, np.ones(len(y)), (y > points) & (X @ coef > points))
    majorant.problem.solve(solver="HIGHS")
    assert loss(majorant.beta.value) == pytest.approx(fit.objective, rel=1e-8)
    assert "local, verified" in str(fit)


def test_powell_gives_no_errors_where_nothing_is_identified():
    data = TRIAL.assign(g=TRIAL.x > 0.5, y=np.where(TRIAL.x > 0.5, 0, TRIAL.time.clip(lower=0)))
    summary = lq.crq("Curv(y, 0) ~ g", data).summary(draws=5)
    assert summary.table.std_error.isna().all()
    assert "do not identify" in str(summary)


@pytest.mark.parametrize(("formula", "method"), MODELS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-12, 12))
def test_order_units_and_repeats_do_not_matter(formula, method, seed, power):
    unit, options = 10.0**power, {"tau": [0.213, 0.417], "method": method}
    expected = lq.crq(formula, TRIAL, weights=TRIAL.w * unit, **options).coefs
    rows = TRIAL.loc[TRIAL.index.repeat(TRIAL.w)].sample(frac=1, random_state=seed)
    rows = rows.assign(time=rows.time * unit, capped=rows.capped * unit, x=rows.x / unit)
    found = lq.crq(formula.replace("1.8", f"1.8 * {unit}"), rows, **options).coefs
    np.testing.assert_allclose(found / [unit, unit**2, unit], expected, rtol=1e-8)


def test_each_coding_of_the_event_and_each_way_to_leave_out_rows():
    expected = lq.crq(SURV, TRIAL.iloc[5:]).coefs
    data = TRIAL.assign(one=TRIAL.dead * 1, two=TRIAL.dead + 1, keep=TRIAL.index >= 5)
    data["gaps"] = data.two.where(data.keep)
    for formula, options in [
        ("Surv(time, one) ~ x + z", {"subset": "keep"}),
        ("survival::Surv(event = two, time) ~ x + z", {"weights": data.keep * 1.0}),
        ("Surv(time, gaps) ~ x + z", {}),
        ("Surv(time, gaps == 2) ~ . - w - dead - capped - one - two - keep", {}),
    ]:
        np.testing.assert_allclose(lq.crq(formula, data, **options).coefs, expected)
    with pytest.raises(lq.InputError, match="Every row is censored"):
        lq.crq("Surv(time, two) ~ x", data, subset="two == 1")


@pytest.mark.parametrize(("formula", "method"), MODELS)
def test_the_result_does_what_rqs_does(formula, method, tmp_path):
    fits, new = lq.crq(formula, TRIAL, [0.4, 0.2], method=method), {"x": [0.5], "z": [0.0]}
    assert [one.tau for one in fits] == [0.2, 0.4]
    pd.testing.assert_series_equal(fits[0.4].coef, lq.crq(formula, TRIAL, 0.4, method=method).coef)
    np.testing.assert_allclose(fits.residuals[0.2], fits[0.2].residuals)
    options = {"draws": 20, "cluster": np.arange(200) % 25}
    summary = fits.summary(**options)
    assert summary.df == 24
    assert summary.table.equals(pickle.loads(pickle.dumps(fits)).summary(**options).table)
    statistic = summary.test("z[0.2] = 0").table.statistic.item()
    assert statistic == pytest.approx(summary.table.statistic[0.2, "z"] ** 2)
    assert "Censored" in lq.regression_table(summary).to_text()
    assert len(summary.plot()) == 3
    pyplot.close("all")
    summary.save(tmp_path / "fit.json")
    loaded = lq.load(tmp_path / "fit.json")
    expected = fits.predict(new, interval=True, **options)
    pd.testing.assert_frame_equal(loaded.predict(new, interval=True), expected)
    for own in (fits, loaded):
        with pytest.raises(lq.InputError, match="no centile or score"):
            own.score(TRIAL)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("time ~ x", {}, "use rq"),
        ("Surv(time, w) ~ x", {}, "must be TRUE or FALSE"),
        ("Surv(time, dead * 2) ~ x", {}, "must be TRUE or FALSE"),
        ("Surv(x, time, dead) ~ x", {}, "delayed entry"),
        ("Surv(time) ~ x", {}, "do not fit Surv"),
        (SURV, {"method": "powell"}, "For Surv, method must be"),
        (SURV, {"grid": [0.2, 0.1]}, "increasing"),
        (SURV, {"grid": [0.1, 0.2]}, "within the grid"),
        (CURV, {"grid": [0.1, 0.2]}, "does not apply"),
        ("Curv(capped, 1.8) ~ x", {}, 'ctype = "right"'),
        ("Surv(time, dead) ~ x | w", {}, "absorbed only by"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.crq(formula, TRIAL, **options)


@pytest.mark.parametrize("estimator", [lq.rq, lq.ols, lq.rq_process, lq.mmqr])
@pytest.mark.parametrize("formula", [SURV, CURV])
def test_other_estimators_point_to_crq(estimator, formula):
    with pytest.raises(lq.FormulaError, match="crq"):
        estimator(formula, TRIAL)
