"""No pickle holds a column that the user did not name."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpquant as lq
from lpquant.errors import InputError

SECRET_NUMBER = 123456.789


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    block = np.c_[rng.normal(size=(60, 2)), np.full(60, SECRET_NUMBER)]  # its columns are views
    frame = pd.DataFrame(block, columns=["y", "x", "SECRET_pay"], copy=False).assign(
        g=pd.Categorical(["a", "b"] * 30, ["a", "b", "SECRET level"]),
        name=[f"SECRET {k}" for k in range(60)],
        firm=np.arange(60) % 10,
    )
    frame.loc[3, "y"] = np.nan
    frame.attrs["source"] = "SECRET"
    return frame.set_axis(pd.Index([f"SECRET id {k:02}" for k in range(60)], name="patient"))


def used(fit):
    """Fill whatever a fit keeps for later."""
    str(fit), fit.summary(cluster="firm"), fit.plot(), fit.residuals
    return fit


def on_dask(data):
    return dd.from_pandas(data, npartitions=2)


RESULTS = {
    "rq": lambda data: used(lq.rq("y ~ x + g", data)),
    "dot": lambda data: lq.rq(
        "y ~ . - name - firm - pay", data.rename(columns={"SECRET_pay": "pay"})
    ),
    "several": lambda data: lq.rq("y ~ x", data, [0.2, 0.8], weights=data["firm"]),
    "lasso": lambda data: lq.rq("y ~ x", data, lasso=1.0),
    "ols": lambda data: used(lq.ols("y ~ x", data)),
    "arrays": lambda data: lq.rq_fit(data.dropna()[["x"]], data["y"].dropna()),
    "summary": lambda data: lq.rq("y ~ x", data).summary(cluster=data["firm"]),
    "process": lambda data: lq.rq_process("y ~ x", data),
    "path": lambda data: lq.lasso_path("y ~ x", data, lambdas=2, select="bic"),
    "groups": lambda data: lq.rq_by("y ~ x", data, "firm"),
    "comparison": lambda data: lq.compare("y ~ x", data),
    "dask": lambda data: lq.rq("y ~ x + g", on_dask(data), [0.2, 0.8]),
    "dask summary": lambda data: lq.ols("y ~ x", on_dask(data)).summary(cluster=on_dask(data).firm),
}


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
def test_nothing_else_is_in_a_pickle(data, make):
    result = make(data)
    stored = pickle.dumps(result)
    assert b"SECRET" not in stored
    assert np.float64(SECRET_NUMBER).tobytes() not in stored
    assert str(pickle.loads(stored)) == str(result)


def test_clusters_by_name_need_the_fit_in_memory(data):
    fit = lq.rq("y ~ x + g", data)
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    expected = fit.summary(cluster="firm").table
    with pytest.raises(InputError, match=r"pickled fit.*'firm'.*to_numpy"):
        loaded.summary(cluster="firm")
    assert_allclose(loaded.summary(cluster=data["firm"].to_numpy()).table, expected)
    assert_allclose(copy.deepcopy(fit).summary(cluster="firm").table, expected)
    assert_array_equal(loaded.plot().lines[0].get_data(), fit.plot().lines[0].get_data())


def test_a_pickled_summary_keeps_its_clusters(data):
    summary = lq.rq("y ~ x", data, weights="firm").summary(cluster="firm")
    loaded = pickle.loads(pickle.dumps(summary))
    assert str(lq.regression_table(loaded)) == str(lq.regression_table(summary))


def test_row_numbers_stay_and_other_labels_align_with_nothing(data):
    def residuals(frame):
        return pickle.loads(pickle.dumps(lq.rq("y ~ x", frame))).residuals

    numbered = data.reset_index(drop=True)[::-1]
    pd.testing.assert_series_equal(residuals(numbered), lq.rq("y ~ x", numbered).residuals)
    assert list(residuals(numbered.rename_axis("id")).index[-4:]) == ["#55", "#57", "#58", "#59"]


def test_a_pickled_fit_on_dask_predicts_and_says_what_it_lacks(data):
    fit = lq.rq("y ~ x + g", on_dask(data))
    loaded = pickle.loads(pickle.dumps(fit))
    assert_array_equal(loaded.predict(data), fit.predict(data))
    for needs_rows in (loaded.summary, lambda: loaded.residuals):
        with pytest.raises(InputError, match="holds none of the data"):
            needs_rows()
