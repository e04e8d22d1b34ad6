import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import lpquant as lq
from benchmarks.smooth_problems import AGREEMENT, miss
from lpquant.solvers.loss import check_loss

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "smooth.json").read_text())
# rqss stops its interior-point method about this near the optimum.
AS_R = 1e-4


def waves(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(-3, 3, n), rng.normal(size=n), rng.choice(["a", "b"], n)
    y = np.sin(x) + z + (g == "b") + rng.normal(0, 0.5, n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y})


DATA = waves(200)


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["formula"])
def test_the_objective_is_rs(case):
    fit = lq.rq(case["formula"], case["data"], case["tau"], weights="w")
    assert fit.penalized_objective == pytest.approx(case["objective"], rel=AS_R)


@pytest.mark.parametrize("seed", range(25))
def test_the_objective_is_the_plain_lps(seed):
    assert abs(miss(seed)) <= AGREEMENT


@pytest.mark.parametrize("seed", range(25, 37))
@pytest.mark.parametrize("limit", ["solve._MANY_ROWS", "program._DENSE_COLUMNS"])
def test_pooled_rows_and_the_sparse_route_reach_it_too(seed, limit, monkeypatch):
    monkeypatch.setattr(f"lpquant.solvers.smooth.{limit}", 60 if "ROWS" in limit else 0)
    monkeypatch.setattr("lpquant.solvers.smooth.additive._REACH", 0.3)
    assert abs(miss(seed, 100)) <= AGREEMENT


def test_the_objective_is_that_of_the_curve_that_is_predicted():
    fit, x = lq.rq("y ~ qss(x, lambda = 0.5) + z", DATA, 0.3), np.sort(DATA["x"])
    slopes = np.diff(fit.predict({"x": x, "z": 0 * x})) / np.diff(x)
    assert fit.penalty == pytest.approx(0.25 * np.abs(np.diff(slopes)).sum())
    assert fit.objective == pytest.approx(check_loss((DATA["y"] - fit.predict(DATA)).values, 0.3))
    assert fit.edf == (fit.residuals == 0).sum()


def test_ps_without_a_penalty_is_a_plain_fit_to_b_splines():
    knots = DATA["x"].min() + np.ptp(DATA["x"]) * np.arange(-3, 9) / 5
    plain = lq.rq_fit(BSpline.design_matrix(DATA["x"], knots, 3, True).toarray(), DATA["y"])
    fit = lq.rq("y ~ ps(x, lambda = 0, segments = 5)", DATA)
    assert fit.objective == pytest.approx(plain.objective)


@pytest.mark.parametrize(("term", "plain"), [("qss", "x"), ("ps", "poly(x, 2)")])
def test_a_huge_lambda_leaves_what_is_not_penalised(term, plain):
    fit = lq.rq(f"y ~ {term}(x, lambda = 1e200)", DATA)
    assert fit.penalized_objective == pytest.approx(lq.rq(f"y ~ {plain}", DATA).objective)


def test_a_low_quantile_of_many_distinct_x_is_not_the_median():
    fit = lq.rq("y ~ qss(x, lambda = 1) + z", waves(10_000), 0.05)
    assert (fit.residuals < 0).mean() <= 0.05 <= (fit.residuals <= 0).mean()


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.sampled_from(["qss", "ps"]), st.integers(-30, 30), st.integers(-30, 30))
def test_units_and_row_order_do_not_change_the_chosen_curve(term, of_x, of_y):
    other = DATA.assign(x=DATA["x"] * 10.0**of_x, y=DATA["y"] * 10.0**of_y)[::-1]
    fit, scaled = (lq.rq(f"y ~ {term}(x) + z", own, 0.37) for own in (DATA, other))
    assert scaled.fitted[::-1].values / 10.0**of_y == pytest.approx(fit.fitted.values)


@pytest.mark.parametrize("constraint", ["N", "I"])
def test_a_response_that_is_mostly_ties_reaches_the_plain_lp(constraint):
    fit = lq.rq(f"pmax(round(y), 0) ~ qss(x, '{constraint}', 0.2)", DATA, 0.3)
    assert fit.penalized_objective == pytest.approx(fit.linear_program().problem.solve("HIGHS"))


def test_the_printed_lambda_gives_the_same_fit():
    fit = lq.rq("y ~ qss(x) + z", DATA)
    penalty = f"{fit.lambdas['qss(x)']:g}"
    assert f"lambda {penalty} (chosen" in str(fit.summary())
    again = lq.rq(f"y ~ qss(x, lambda = {penalty}) + z", DATA)
    assert again.penalized_objective == pytest.approx(fit.penalized_objective, rel=1e-12)


def test_weights_act_as_repeats_and_by_as_separate_fits():
    formula, counts = "y ~ qss(x, 'I', 0.3, by = g)", np.arange(200) % 3
    repeated = DATA.loc[DATA.index.repeat(counts)].groupby("g")
    apart = sum(lq.rq("y ~ qss(x, 'I', 0.3)", own).penalized_objective for _, own in repeated)
    fit = lq.rq(formula, DATA, weights=counts)
    assert fit.penalized_objective == pytest.approx(apart)
    assert fit.fitted.values == pytest.approx(fit.predict().values)


@pytest.mark.parametrize("term", ["qss(x, lambda = 0.05)", "ps(x, lambda = 0.05)"])
def test_ordered_curves_do_not_cross_between_the_data(term):
    formula, taus = f"y ~ {term}", [0.4, 0.45, 0.5, 0.55]
    grid = {"x": np.linspace(DATA["x"].min(), DATA["x"].max(), 5000)}
    assert len(lq.rq(formula, DATA, taus).crossings(grid))
    assert lq.rq(formula, DATA, taus, noncrossing=True).crossings(grid).empty


@pytest.mark.parametrize("term", ["qss", "ps"])
def test_beyond_the_data_a_curve_goes_straight_on_with_a_warning(term):
    with pytest.warns(RuntimeWarning, match="extrapolated in 3 of 3 rows"):
        far = lq.rq(f"y ~ {term}(x)", DATA).predict({"x": [4, 5, 6]})
    assert far[2] - far[1] == pytest.approx(far[1] - far[0])


def test_errors_margins_and_bands_are_near_the_truth():
    fit = lq.rq("y ~ ps(x) + z + g", waves(2000))
    assert fit.summary().table.loc["z", "std_error"] == pytest.approx(0.627 / 2000**0.5, rel=0.2)
    effect = fit.margins("x").table.loc["x"]
    assert effect["conf_low"] < np.sin(3) / 3 < effect["conf_high"]
    x = np.linspace(-2.9, 2.9, 50)
    band = fit.predict({"x": x, "z": 0, "g": "a"}, interval=True)
    assert ((band["conf_low"] < np.sin(x)) & (np.sin(x) < band["conf_high"])).mean() > 0.8
    assert (band["conf_high"] - band["conf_low"]).median() < 0.2


def test_a_saved_chart_predicts_and_plots(tmp_path):
    fits = lq.rq("y ~ qss(x, by = g) + ps(z)", DATA, [0.1, 0.5, 0.9], noncrossing=True)
    fits.save(tmp_path / "chart.json")
    loaded = lq.load(tmp_path / "chart.json")
    pd.testing.assert_frame_equal(*(own.predict(DATA, interval=True) for own in (fits, loaded)))
    pd.testing.assert_frame_equal(fits.smooths, loaded.smooths)
    pd.testing.assert_series_equal(fits.centile(DATA), loaded.centile(DATA))
    loaded[0.5].save(tmp_path / "median.json")
    assert [len(panel.collections) for panel in fits.plot()] == [4, 4, 4]
    plt.close("all")


def test_a_long_run_of_plain_quantiles_reaches_the_dense_optimum(monkeypatch):
    arguments = "y ~ x + z", DATA[:80], np.arange(1, 30) / 30
    dense = lq.rq(*arguments, noncrossing=True)
    monkeypatch.setattr("lpquant.solvers.extensions.noncrossing._MOST_DENSE_COLUMNS", 0)
    monkeypatch.setattr("lpquant.solvers.extensions.joint.MOST_JOINT_COLUMNS", 0)
    fits = lq.rq(*arguments, noncrossing=True)
    assert fits.objective.sum() == pytest.approx(fits.linear_program().problem.solve("HIGHS"))
    assert fits.objective.sum() == pytest.approx(dense.objective.sum(), rel=1e-12)
    assert fits.joint
    assert fits.crossings().empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lq.ols("y ~ qss(x)", DATA), "only rq fits"),
        (lambda: lq.rq_process("y ~ ps(x)", DATA), "only rq fits"),
        (lambda: lq.rq_by("y ~ ps(x)", DATA, "g"), "only rq fits"),
        (lambda: lq.rq("y ~ qss(x) | g", DATA), "without absorbed effects"),
        (lambda: lq.rq("y ~ qss(x)", DATA, lasso=1), "lasso does not apply"),
        (lambda: lq.rq("y ~ qss(x) * g", DATA), "by = g"),
        (lambda: lq.rq("y ~ qss(x) + x", DATA), "its own straight line"),
        (lambda: lq.rq("y ~ qss(x, lambda = -1)", DATA), "0 or more"),
        (lambda: lq.rq("y ~ qss(x, 'U')", DATA), "constraint must be one of"),
        (lambda: lq.rq("y ~ qss(x, by = z)", DATA), "must be a factor"),
        (lambda: lq.rq("y ~ qss(0 * x)", DATA), "only one distinct value"),
        (lambda: lq.rq("y ~ qss(x, by = g)", DATA).predict({"x": [0], "g": "c"}), "no curve for"),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(lq.InputError, match=message):
        call()
