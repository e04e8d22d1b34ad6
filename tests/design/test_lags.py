import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lpquant as lq
from lpquant.design import build_design


def column(term, data, **rows):
    design = build_design(f"x ~ 0 + {term}", data, **rows)
    return design.spread(design.X).squeeze()


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 9)), unique=True), st.integers(-3, 3)
)
def test_a_lag_is_the_value_of_that_unit_at_that_time(places, k):
    places = [*places, ("c", 0), *[("c", -k)] * bool(k)]
    data = pd.DataFrame(places, columns=["u", "t"]).assign(x=np.arange(len(places)) ** 2.0)
    values = dict(zip(places, data.x, strict=True))
    expected = [values.get((u, t - k), np.nan) for u, t in places]
    assert_array_equal(column(f"lag(x, {k})", data, time="t", unit="u"), expected)
    assert_array_equal(column(f"lead(x, {-k})", data, time="t", unit="u"), expected)


TIMES = {
    **{f: pd.date_range("2019-11-29", periods=30, freq=f) for f in ("D", "W", "2W", "4W", "15min")},
    **{f: pd.date_range("2019-11-29", periods=30, freq=f) for f in ("MS", "ME", "BME", "QE", "YS")},
    **{f"period {f}": pd.period_range("2019", periods=30, freq=f) for f in "DWMQY"},
    "hours, as the clocks change": pd.date_range("2021-10-30 12:00", None, 30, "h", "Europe/Paris"),
    "days, as the clocks change": pd.date_range("2021-10-20 09:00", None, 30, "D", "Europe/Paris"),
    "text": pd.date_range("2019-01-31", periods=30, freq="ME").astype(str),
    "quarters as text": pd.period_range("2019", periods=30, freq="Q").astype(str),
    "months as text": pd.period_range("2019", periods=30, freq="M").astype(str),
    "years as floats": pd.Index(np.arange(1990.0, 2020.0)),
    "categories": pd.CategoricalIndex(np.arange(30)),
}


@pytest.mark.parametrize("kind", TIMES)
def test_each_calendar_keeps_its_gap(kind):
    data = pd.DataFrame({"t": TIMES[kind], "x": np.arange(30.0)}).drop(7)
    data = data.sample(frac=1, random_state=0)
    expected = (data.x - 1).mask(data.x.isin([0, 8]))
    assert_array_equal(column("lag(x)", data, time="t"), expected)
    if isinstance(TIMES[kind], pd.DatetimeIndex | pd.PeriodIndex):
        assert_array_equal(column("lag(x)", data.set_index("t")), expected)


def test_steps_that_the_user_gives():
    days = pd.DataFrame({"t": pd.bdate_range("2024-01-01", periods=20), "x": np.arange(20.0)})
    assert "step='rows'" in str(lq.ols("x ~ lag(x)", days, time="t"))
    for step, missing in ((None, 5), ("weekday", 2), ("rows", 1)):
        assert np.isnan(column("lag(x)", days.drop(7), time="t", step=step)).sum() == missing
    for step in (5, 0.25):
        found = column("diff(x)", days.assign(t=1900 + step * days.x), time="t", step=step)
        assert_array_equal(found[1:], 1.0)


def test_several_lags_differences_and_factors():
    data = pd.DataFrame({"t": range(9), "x": np.arange(9.0) ** 3, "g": list("abcabcabb")})
    design = build_design("x ~ lag(x, 1:2) + diff(x, 2) + diff(x, 1, 2) + lag(g)", data, time="t")
    x = data.x
    expected = [x.shift(1), x.shift(2), x.diff(2), x.diff().diff(), data.g.shift() == "b"]
    assert_array_equal(design.X[:, 1:6], np.column_stack(expected)[2:])
    assert design.spec.terms[1:3] == ("lag(x, 1:2)1", "lag(x, 1:2)2")


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    times = pd.date_range("2000", periods=80, freq="MS")
    return pd.DataFrame({"t": times, "y": rng.normal(size=80), "x": rng.normal(size=80)})


def test_the_subset_comes_after_the_lags(series):
    fit = lq.rq("y ~ lag(y, 1:3)", series, time="t", subset="t >= '2002-01-01'")
    assert (fit.nobs, fit.dropped) == (56, 0)


def test_prediction_keeps_the_fit_s_step(series, tmp_path):
    fit = lq.rq("lead(y, 2) ~ x + lag(y)", series, time="t")
    fit.save(tmp_path / "model.json")
    new = pd.DataFrame({"t": ["2031-03-01", "2031-02-01", "2031-06-01"], "y": [1, 2, 3], "x": 5})
    for model in (fit, lq.load(tmp_path / "model.json")):
        assert_allclose(model.predict(new), [fit.coef @ [1, 5, 2], np.nan, np.nan])
        with pytest.warns(RuntimeWarning, match="must bring its own history"):
            assert model.predict(new.iloc[[0, 2]]).isna().all()


@pytest.mark.parametrize(
    ("times", "rows", "message"),
    [
        ([1, 2, 3, 4], {}, "order of the rows is not taken for time"),
        ([1, 2, 2, 3], {"time": "t"}, "The time 2 of t is repeated, in row 1 and row 2"),
        ([1, 2, 2, 3], {"time": "t", "unit": "u"}, "the same u"),
        ([1, 1.5, 2, 2.5], {"time": "t"}, "step=0.25"),
        ([5, 10, 15, 20], {"time": "t"}, "step=5"),
        ([5, 10, 15, 21], {"time": "t", "step": 5}, "21 of t is not a whole number of steps"),
        ([201911, 201912, 202001, 202002], {"time": "t"}, "dates written as numbers"),
        (list("abcd"), {"time": "t"}, "must be numbers or dates"),
        ([1, 2, 3, 4], {"time": "t", "step": "month"}, "the step is in months"),
        ([1, 2, 3, 4], {"time": [1, 2, 3, 4]}, "a column's name"),
    ],
)
def test_mistakes_are_named(times, rows, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq("x ~ lag(x)", pd.DataFrame({"t": times, "x": [1, 5, 2, 7], "u": 0}), **rows)


def test_dask_is_refused(series):
    lazy = dd.from_pandas(series, npartitions=2)
    for rows in ({"time": "t"}, {}):
        with pytest.raises(lq.InputError, match="Dask"):
            lq.rq("y ~ lag(y)", lazy, **rows)
    with pytest.raises(lq.InputError, match="all rows at once"):
        lq.rq("y ~ lag(y)", series, time="t").predict(lazy)
