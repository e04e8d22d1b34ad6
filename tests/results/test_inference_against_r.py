"""Summaries, predictions and tests against the output recorded by reference/inference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import stdtrit

import lpquant as lq
from lpquant.inference.bandwidth import bandwidth

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "inference.json").read_text())
MADE = pd.DataFrame(RECORDED["made"])
RTOL = 1e-5


def load(name, weighted):
    data = lq.datasets.engel() if name == "engel" else MADE.copy()
    row = np.arange(1, len(data) + 1)
    if "g" not in data:
        data["g"] = row % 31
    return data, 1 + (row * 0.618034) % 1 if weighted else None


@pytest.fixture(
    scope="module",
    # Barro's data may not be shipped: benchmarks/public_data.py checks those records.
    params=[model for model in RECORDED["models"] if model["data"] != "barro"],
    ids=lambda model: model["data"] + "-weighted" * model["weighted"],
)
def case(request):
    """What R recorded, the data, and the large and small models at every tau and by OLS."""
    recorded = request.param
    data, weights = load(recorded["data"], recorded["weighted"])
    taus = [fit["tau"] for fit in recorded["fits"]]
    fits = {size: lq.rq(recorded[size], data, taus, weights=weights) for size in ("large", "small")}
    return {**recorded, "rows": data, "weights": weights, "at": fits}


def each_fit(case):
    return zip(case["fits"], case["at"]["large"], case["at"]["small"], strict=True)


def assert_tests_agree(result, expected):
    """R's p-values are one less a probability, so their error is absolute."""
    table, expected = result.table.to_numpy(), np.atleast_2d(expected)
    assert_allclose(table[:, :3], expected[:, :3], rtol=RTOL)
    assert_allclose(table[:, 3], expected[:, 3], rtol=10 * RTOL, atol=1e-14)


@pytest.mark.parametrize("bandwidth", ["hall-sheather", "bofinger"])
@pytest.mark.parametrize("se", ["iid", "nid", "ker"])
def test_standard_errors(case, se, bandwidth):
    table = case["at"]["large"].summary(se, bandwidth=bandwidth).table
    for recorded in case["fits"]:
        expected = recorded["errors"][f"{se} {bandwidth}"]
        assert_allclose(table.loc[recorded["tau"], "std_error"], expected, rtol=RTOL)


def test_nid_table_and_covariance(case):
    for recorded, fit, _ in each_fit(case):
        summary, expected = fit.summary("nid"), np.array(recorded["table"])
        assert_allclose(summary.table.iloc[:, :3], expected[:, :3], rtol=RTOL)
        assert_allclose(summary.table["p_value"], expected[:, 3], rtol=10 * RTOL, atol=1e-14)
        scale = np.outer(expected[:, 1], expected[:, 1])
        assert_allclose(summary.cov / scale, recorded["cov"] / scale, atol=RTOL)


def least_loss_at(value, j, fit):
    """The least loss with coefficient j held at a value, by HiGHS on the dual program."""
    X, y, w = fit.model.X, fit.model.y, fit.model.weights
    bounds = np.outer(np.ones(len(y)) if w is None else w, [fit.tau - 1, fit.tau])
    others = np.delete(X, j, axis=1).T
    return -linprog(value * X[:, j] - y, A_eq=others, b_eq=np.zeros(len(others)), bounds=bounds).fun


def critical_slope(j, fit, iid):
    """The slope of that loss at which the 95% rank test starts to reject."""
    X, y, w, tau = fit.model.X, fit.model.y, fit.model.weights, fit.tau
    scaled, densities = X if w is None else X * w[:, None], np.ones(len(y))
    if not iid:
        h = bandwidth(tau, len(y))
        gaps = scaled @ np.diff(lq.rq_fit(X, y, [tau - h, tau + h], weights=w).coef).ravel()
        densities = np.where(gaps > 1e-9, 1 / gaps, 0)
    left = np.linalg.inv(scaled.T @ (scaled * densities[:, None]))[j]
    length = np.linalg.norm(scaled @ left / left[j])
    return stdtrit(len(y) - X.shape[1], 0.975) * np.sqrt(tau * (1 - tau)) * length


@pytest.mark.parametrize(("key", "iid"), [("rank", True), ("rank_non_iid", False)])
def test_rank_intervals(case, key, iid):
    """With ties, R starts to interpolate at a point that its path picks.

    Where the bounds then differ, the test must accept ours. R's either lies on the same straight
    piece of the loss, where the test cannot tell the two apart, or is one that the test rejects.
    """
    for recorded, fit, _ in each_fit(case):
        expected = np.array(recorded[key], dtype=float)
        expected[np.abs(expected) > 1e308] *= np.inf
        bounds = fit.summary("rank", iid=iid).table[["conf_low", "conf_high"]].to_numpy()
        apart = ~np.isclose(bounds, expected, rtol=RTOL, atol=0)
        has_ties = not fit.unique or (case["data"], case["weighted"]) == ("engel", True)
        assert apart.sum() <= (2 if has_ties else 0)
        for j, side in np.argwhere(apart):
            points, step = np.linspace(bounds[j, side], expected[j, side], 101, retstep=True)
            losses = [least_loss_at(point, j, fit) for point in points[[0, 1, -2, -1]]]
            ours, _, theirs = np.abs(np.diff(losses) / step)
            assert ours < critical_slope(j, fit, iid)
            assert theirs == pytest.approx(ours, rel=1e-5) or theirs > critical_slope(j, fit, iid)


def test_nid_on_small_values_is_what_r_tends_to_on_large_ones():
    """On a small response, R's absolute tolerance moves its standard errors."""
    model = next(one for one in RECORDED["models"] if one["data"] == "made" and not one["weighted"])
    for recorded in model["fits"]:
        fit = lq.rq(model["large"], MADE.assign(y=MADE["y"] / 1e9), recorded["tau"])
        errors = 1e9 * fit.summary("nid").table["std_error"]
        assert_allclose(errors, recorded["errors"]["nid hall-sheather"], rtol=RTOL)
        usual = lq.rq(model["large"], MADE, recorded["tau"]).summary("nid").table["std_error"]
        assert_allclose(errors, usual, rtol=1e-9)


def test_prediction_intervals(case):
    for recorded, fit, _ in each_fit(case):
        predicted = fit.predict(case["rows"].head(3), interval="confidence", level=0.9, se="nid")
        assert_allclose(predicted, recorded["prediction"], rtol=RTOL)


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("wald", {"se": "nid"}),
        ("wald_ker", {"se": "ker"}),
        ("rank_test", {"test": "rank"}),
        ("rank_test_non_iid", {"test": "rank", "iid": False}),
    ],
)
def test_nested_models(case, key, options):
    for recorded, large, small in each_fit(case):
        assert_tests_agree(lq.anova(small, large, **options), recorded[key])


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("slopes", {"se": "nid"}),
        ("slopes_ker", {"se": "ker"}),
        ("each_slope", {"joint": False, "se": "nid"}),
    ],
)
def test_equal_slopes(case, key, options):
    assert_tests_agree(lq.anova(case["at"]["large"], **options), case[key])


def test_goodness_of_fit(case):
    # R leaves the weights out of the likelihood.
    names = ["pseudo_r2"] if case["weighted"] else ["pseudo_r2", "loglik", "aic", "bic"]
    for recorded, fit, _ in each_fit(case):
        assert_allclose([getattr(fit, n) for n in names], [recorded[n] for n in names], rtol=1e-10)


def test_least_squares(case):
    large, small = (
        lq.ols(case[size], case["rows"], weights=case["weights"]) for size in ("large", "small")
    )
    recorded = case["ols"]
    calls = {
        "iid": [{}],
        "hc1": [{"se": "robust"}, {"se": "hc1"}],
        "cluster": [{"cluster": "g"}],
        **{name: [{"se": name}] for name in ("hc0", "hc2", "hc3")},
    }
    for name, spellings in calls.items():
        for options in spellings:
            errors = large.summary(**options).table["std_error"]
            assert_allclose(errors, recorded["errors"][name], rtol=1e-9)
    predicted = large.predict(case["rows"].head(3), interval="confidence")
    assert_allclose(predicted, recorded["prediction"], rtol=1e-9)
    assert_tests_agree(lq.anova(small, large), recorded["nested"])


@pytest.mark.parametrize("scheme", RECORDED["bootstrap"])
def test_bootstraps_agree_in_distribution(scheme):
    """A standard deviation from 4,000 draws is within about 1.3% of its limit."""
    summary = lq.rq("y ~ a + b + k", MADE, 0.3).summary("boot", draws=4000, bootstrap=scheme)
    assert_allclose(summary.table["std_error"], RECORDED["bootstrap"][scheme], rtol=0.05)
