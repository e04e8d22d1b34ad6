import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import lpquant as lq

FORMULA, CONDITION = "log(y) ~ x + g", "y > 0 & g != 'c' & age >= 30"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "y": rng.exponential(size=300)})
    frame = frame.assign(g=rng.choice(list("abc"), 300), age=rng.uniform(18, 70, 300))
    frame.loc[::11, "y"], frame.loc[::13, "x"], frame.loc[::17, "age"] = 0.0, np.nan, np.nan
    return frame.assign(firm=np.arange(300) % 40, half=np.arange(300) % 2)


def mask(data):
    return (data.y > 0) & (data.g != "c") & (data.age >= 30)


@pytest.mark.parametrize("fit", [lq.rq, lq.ols])
def test_text_and_masks_give_the_fit_of_those_rows(data, fit):
    chosen = mask(data)
    expected = fit(FORMULA, data[chosen])
    for subset in (CONDITION, chosen, chosen.to_numpy(), chosen.tolist(), chosen[::-1]):
        found = fit(FORMULA, data, subset=subset)
        assert_series_equal(found.residuals, expected.residuals)
        assert_frame_equal(*(one.summary(cluster="firm").table for one in (found, expected)))
        assert found.dropped == expected.dropped > 0
    assert f"{(~chosen).sum()} outside the subset" in str(found)


def test_every_function_of_a_formula_takes_it(data):
    rows = data[mask(data)]
    for function in (lq.rq_process, lq.compare, lq.lasso_path):
        found, expected = function(FORMULA, data, subset=CONDITION), function(FORMULA, rows)
        assert np.array_equal(found.coef, expected.coef)
    fit = lq.rq(FORMULA, rows)
    assert lq.check(FORMULA, data, fit.coef, subset=CONDITION).optimal
    stated = lq.linear_program(FORMULA, data, subset=CONDITION).problem
    assert stated.solve(solver="HIGHS") == pytest.approx(fit.objective)
    by_half = lq.rq_by(FORMULA, data, "half", subset=CONDITION, cluster="firm")
    assert_frame_equal(by_half, lq.rq_by(FORMULA, rows, "half", cluster="firm"))


def test_on_dask(data):
    lazy, expected = dd.from_pandas(data, npartitions=3), lq.rq(FORMULA, data, subset=CONDITION)
    for subset in (CONDITION, mask(lazy)):
        found = lq.rq(FORMULA, lazy, subset=subset)
        assert_series_equal(found.coef, expected.coef)
        assert found.model.describe_rows() == expected.model.describe_rows()
    with pytest.raises(lq.InputError, match="from all rows at once"):
        lq.rq(FORMULA, lazy, subset="age > median(age)")


def test_variables_are_computed_from_all_rows_as_in_r(data):
    scaled = data.assign(z=(data.x - data.x.mean()) / data.x.std())
    found, expected = (
        lq.ols("y ~ scale(x)", data, subset="x > 0"),
        lq.ols("y ~ z", scaled[data.x > 0]),
    )
    assert found.coef.tolist() == pytest.approx(expected.coef.tolist())


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("age = 3", "subset='age = 3' cannot be read"),
        ("age > 3 and x > 0", "Write it with ==, &"),
        ("agee > 3", "Did you mean 'age'"),
        ("age", "true or false for each row"),
        (np.arange(300), "true or false for each row"),
        ([True, False], "2 values for 300 rows"),
        ("age > 100", "true of none"),
    ],
)
def test_mistakes_are_named(data, subset, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq("y ~ x", data, subset=subset)
