import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import binom

import lpquant as lq

TAUS = [0.13, 0.51, 0.87]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": pd.period_range("2000", periods=60, freq="Q")})
    frame = frame.assign(x=rng.normal(size=60).cumsum(), w=rng.uniform(1, 2, 60))
    frame["g"] = np.where(np.arange(60) > 50, "c", rng.choice(list("ab"), 60))
    return frame.assign(y=frame.x + rng.normal(size=60))


@pytest.mark.filterwarnings("ignore:.*extrapolated")
@pytest.mark.parametrize("expanding", [False, True])
@pytest.mark.parametrize("right", ["x + offset(w)", "scale(x) + ns(w, 2)", "poly(x, 2) + g"])
def test_each_forecast_is_that_of_rq_on_its_window(data, right, expanding):
    options = {"window": 44, "horizon": 2, "expanding": expanding, "time": "t", "weights": "w"}
    found = lq.rq_rolling(f"y ~ {right}", data.sample(frac=1, random_state=0), TAUS, **options)
    assert found.forecast.index.tolist() == list(range(45, 60))
    for row in found.forecast.index:
        fit = lq.rq(f"y ~ {right}", data[0 if expanding else row - 45 : row - 1], TAUS, weights="w")
        coef = found.coef.loc[data.t[row]].dropna()
        assert_allclose(coef, fit.coefs.ravel(), rtol=1e-7)
        if "g" in right and row in (51, 52):  # a level that the window has not seen
            assert found.forecast.loc[row].isna().all()
        else:
            expected = fit.predict(data.loc[[row]], rearrange=True)
            assert_allclose(found.forecast.loc[[row]], expected, rtol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ lag(y) + x", "lead(y, 3) ~ y + bs(x, 4)"])
def test_no_forecast_sees_a_later_row(data, formula):
    changed = data.copy()
    changed.loc[50:, ["x", "y"]] *= -3.0
    first, second = (
        lq.rq_rolling(formula, own, TAUS, window=40, time="t") for own in (data, changed)
    )
    assert_frame_equal(first.forecast.loc[:49], second.forecast.loc[:49], check_exact=True)
    assert first.forecast.index[-1] == 59


@pytest.mark.parametrize("kind", ["smooth", "tied", "trend", "burst"])
def test_screened_windows_reach_the_optimum(kind):
    rng, n, size = np.random.default_rng(1), 1700, 800
    x, noise, w = rng.normal(size=n), rng.standard_t(3, n), rng.uniform(1, 3, n)
    x = {"tied": x.round(), "trend": 2000 + np.arange(n) / 50}.get(kind, x)
    y = x + {"tied": noise.round(), "burst": noise + 9 * (np.arange(n) > 1000)}.get(kind, noise)
    frame = pd.DataFrame({"t": range(n), "x": x, "y": y, "w": w})
    found = lq.rq_rolling("y ~ x + I(x^2)", frame, 0.3, window=size, time="t", weights="w")
    X = np.vander(x, 3, increasing=True)
    for end in range(size, n, 13):
        rows = slice(end - size, end)
        errors = y[rows] - X[rows] @ found.coef.loc[end]
        optimum = lq.rq_fit(X[rows], y[rows], 0.3, weights=w[rows]).objective
        assert w[rows] @ (errors * (0.3 - (errors < 0))) == pytest.approx(optimum, rel=1e-9)


def test_the_table_and_the_plots(data):
    found = lq.rq_rolling("y ~ x", data.set_index("t"), TAUS, window=20)
    errors = found.actual - found.forecast[0.13]
    hits = (errors <= 0).sum()
    p_value = 2 * min(binom.cdf(hits, 40, 0.13), binom.sf(hits - 1, 40, 0.13), 0.5)
    loss = np.maximum(0.13 * errors, -0.87 * errors).mean()
    assert_allclose(found.table.loc[0.13], [40, loss, hits / 40, p_value])
    assert_allclose(found.plot().lines[0].get_ydata(), found.forecast[0.51])
    assert_allclose(found.plot("coefficients")[1].lines[2].get_ydata(), found.coef[0.87]["x"])
    pyplot.close("all")


def test_a_panel_is_fitted_together_and_by_group(data):
    panel = pd.concat([data.assign(u="a"), data.assign(u="b", y=data.y**2)], ignore_index=True)
    found = lq.rq_rolling("y ~ x", panel, 0.51, window=50, time="t", unit="u")
    assert_allclose(found.coef.iloc[0], lq.rq("y ~ x", panel[panel.t < data.t[50]], 0.51).coef)
    assert_allclose(found.plot(unit="b").lines[1].get_ydata(), data.y[50:] ** 2)
    pyplot.close("all")
    options = {"time": "t", "subset": "x < 3"}
    groups = lq.rq_by("y ~ lag(y)", panel, "u", se="hac", weights=panel.w.to_numpy(), **options)
    expected = lq.rq("y ~ lag(y)", data, weights="w", **options).tidy("hac")
    assert_allclose(groups[["estimate", "std_error"]][:2], expected[["estimate", "std_error"]])


def test_a_window_without_a_fit_says_why(data):
    found = lq.rq_rolling("y ~ I(1 * (g == 'c'))", data, window=20, time="t")
    assert found.forecast[0.5].notna().tolist() == [False] * 32 + [True] * 8
    assert "32 of 40 windows have no fit" in str(found)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lead(x)", {}, "looks ahead"),
        ("y ~ lag(w, -1:1)", {}, "looks ahead"),
        ("lead(y, 4) ~ x", {"horizon": 1}, "would see the future"),
        ("y ~ x", {"subset": "x > mean(x)"}, "learns from all rows"),
        ("y ~ x", {"time": None}, "Name the column of times"),
        ("y ~ x", {"window": 60}, "nothing to forecast"),
        ("y ~ x", {"window": 1}, "No window can be fitted"),
        ("y ~ x | g", {}, "absorbed only by"),
    ],
)
def test_refusals(data, formula, options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq_rolling(formula, data, **{"window": 20, "time": "t"} | options)
