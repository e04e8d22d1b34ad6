"""What `rq`, `rq_fit` and `quantile` take and return."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpquant as lq
from benchmarks.workloads import synthetic


@pytest.fixture
def arrays():
    work = synthetic(90, 3)
    return work.X, work.y


@pytest.fixture
def frame(arrays):
    X, y = arrays
    columns = {"y": y, "a": X[:, 1], "b": X[:, 2], "w": 1.0 + np.arange(90) % 3}
    return pd.DataFrame(columns, index=np.arange(90)[::-1] + 100)


@pytest.mark.parametrize("solver", ["auto", "simplex", "br", "cvxpy"])
def test_the_median_of_0_to_10_is_exactly_5(solver):
    fit = lq.rq_fit(np.ones((11, 1)), np.arange(11), solver=solver)
    assert (fit.coef.item(), fit.objective, fit.unique, list(fit.basis)) == (5, 15, True, [5])
    assert_array_equal(fit.dual, [0] * 5 + [0.5] + [1] * 5)


def test_quantile():
    assert lq.quantile(range(11)) == 5
    assert lq.quantile([1, 2, 30], weights=[1, 1, 5]) == 30
    assert_array_equal(lq.quantile(range(11), [0.2, 0.8]), [2, 8])


@pytest.mark.parametrize("solver", ["simplex", "br", "cvxpy"])
def test_the_fit_names_its_solver(arrays, solver):
    assert lq.rq_fit(*arrays, solver=solver).solver == solver


def test_a_formula_fit_is_the_array_fit_with_labels(arrays, frame):
    fit = lq.rq("y ~ a + b", frame, 0.3, weights="w")
    assert_allclose(fit.coef, lq.rq_fit(*arrays, 0.3, weights=frame["w"].to_numpy()).coef, 1e-14)
    assert list(fit.coef.index) == ["(Intercept)", "a", "b"]
    assert (fit.tau, fit.nobs, fit.dropped) == (0.3, 90, 0)
    pd.testing.assert_series_equal(fit.fitted + fit.residuals, frame["y"], check_names=False)


def test_rows_with_missing_values_are_dropped_and_counted(frame):
    frame.iloc[3, 0] = frame.iloc[8, 1] = frame.iloc[9, 3] = np.nan
    fit = lq.rq("y ~ a + b", frame, weights="w")
    assert (fit.nobs, fit.dropped) == (87, 3)
    assert fit.residuals.index.equals(frame.dropna().index)
    assert_array_equal(fit.coef, lq.rq("y ~ a + b", frame.dropna(), weights="w").coef)


def test_a_row_of_weight_zero_is_an_absent_row(arrays):
    X, y = arrays
    kept = np.arange(90) % 4 > 0
    fit, absent = lq.rq_fit(X, y, 0.3, weights=kept * 1.0), lq.rq_fit(X[kept], y[kept], 0.3)
    assert fit.nobs == absent.nobs
    assert_allclose(fit.coef, absent.coef, rtol=1e-14)
    assert_allclose([fit.objective, fit.aic], [absent.objective, absent.aic], rtol=1e-14)


def test_several_tau_are_sorted_and_looked_up_by_value(frame):
    fits = lq.rq("y ~ a + b", frame, [0.9, 0.1, 0.3])
    assert list(fits.coef.columns) == [fit.tau for fit in fits] == [0.1, 0.3, 0.9]
    assert_allclose(fits[0.3].coef, lq.rq("y ~ a + b", frame, 0.3).coef, rtol=1e-14)
    assert_array_equal(fits.coef[0.9], fits[0.9].coef)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda values: values.astype(np.int16),
        lambda values: values.astype(np.float32),
        lambda values: values.astype(">f8"),
        lambda values: values.repeat(2, axis=0)[::2],
        lambda values: values[::-1].copy()[::-1],
        lambda values: pd.DataFrame(values).squeeze(),
    ],
)
def test_any_kind_of_array(arrays, convert):
    X, y = ((100 * values).round() for values in arrays)
    weights = 1.0 + np.arange(90) % 3
    fit = lq.rq_fit(convert(X), convert(y), 0.3, weights=convert(weights))
    assert_allclose(fit.coef, lq.rq_fit(X, y, 0.3, weights=weights).coef, rtol=1e-14)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("n", [50, 30_000])
def test_the_callers_arrays_and_random_state_are_left_alone(n, solver):
    work = synthetic(n, 4, "integer")
    given = [work.X, work.y, np.arange(n) % 3.0]
    before = pickle.dumps([given, np.random.get_state()])  # noqa: NPY002
    lq.rq_fit(work.X, work.y, [0.2, 0.5], weights=given[2], solver=solver)
    assert pickle.dumps([given, np.random.get_state()]) == before  # noqa: NPY002
    assert all(values.flags.writeable for values in given)


@pytest.mark.parametrize(
    "member", ["coef", "objective", "residuals", "fitted", "dual", "pseudo_r2"]
)
@pytest.mark.parametrize("n", [50, 300_000])
def test_later_edits_to_the_data_never_change_a_fit(n, member):
    work = synthetic(n, 3)
    expected = getattr(lq.rq_fit(work.X.copy(), work.y.copy()), member)
    fit = lq.rq_fit(work.X, work.y)
    work.X[n // 3, 1] += 100
    work.y[n // 2] -= 100
    try:
        actual = getattr(fit, member)
    except lq.LpquantError:
        assert member not in ("coef", "objective")
    else:
        assert_array_equal(actual, expected)


def test_fits_survive_pickling(arrays, frame):
    for fit, new in [(lq.rq("y ~ log(a) + b", frame), frame), (lq.rq_fit(*arrays), arrays[0])]:
        copy = pickle.loads(pickle.dumps(fit))
        for member in ("coef", "objective", "residuals", "dual", "basis", "unique"):
            assert_array_equal(getattr(copy, member), getattr(fit, member))
        assert_array_equal(copy.predict(new), fit.predict(new))
    fits = lq.rq("y ~ a", frame, [0.2, 0.8])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits)).coef, fits.coef)


def test_quantiles_come_in_the_order_of_tau():
    assert lq.quantile(range(11), [0.9, 0.1, 0.9, 0.5]).tolist() == [9.0, 1.0, 9.0, 5.0]


def test_a_model_knows_the_name_of_its_weights():
    data = lq.datasets.engel().assign(w=2.0)
    given = ["w", data["w"], data["w"].to_numpy(), None]
    names = [lq.rq("foodexp ~ income", data, weights=w).model.weights_name for w in given]
    assert names == ["w", "w", None, None]
    assert lq.rq_fit(data[["income"]], data["foodexp"], weights=data["w"]).model.weights_name == "w"


@pytest.mark.parametrize(
    "grid",
    [np.arange(0.05, 1, 0.05), np.arange(0.95, 0.01, -0.05), np.float32(np.arange(1, 20) / 20)],
)
def test_a_computed_grid_of_tau_is_found_as_typed(grid):
    data, typed = lq.datasets.engel().assign(g=1), [k / 20 for k in range(1, 20)]
    fits, process = lq.rq("foodexp ~ income", data, grid), lq.rq_process("foodexp ~ income", data)
    for frame in (fits.coef, fits.predict(), process.coef_at(grid), process.predict(tau=grid)):
        assert list(frame.columns) == typed
    for tidy in (fits.tidy(), lq.rq_by("foodexp ~ income", data, "g", grid)):
        assert tidy["tau"].unique().tolist() == typed
    assert lq.quantile(range(1, 22), grid).tolist() == [round(20 * t) + 1 for t in grid.tolist()]


def test_other_tau_are_left_as_they_are():
    taus = (1e-9, 1 / 3, 0.5 + 1e-11)
    assert lq.rq_fit(np.ones(5), range(5), taus).taus == taus
