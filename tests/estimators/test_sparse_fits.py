"""Sparse matrices and many-level factors give what their dense forms give, without being dense."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import QuantileRegressor as Theirs

import lpquant as lq
from lpquant.design import build_design
from lpquant.sklearn import QuantileRegressor


def frame(levels, rows, seed=0):
    random = np.random.default_rng(seed)
    n = levels * rows
    unit, x = np.arange(n) % levels, random.normal(size=n)
    columns = {"y": x + np.sin(unit) + random.normal(size=n), "x": x, "id": unit}
    return pd.DataFrame(columns | {"g": random.choice(list("abc"), n), "w": random.uniform(size=n)})


@pytest.mark.parametrize("right", ["x + g + factor(id)", "0 + factor(id) + x:g", "x * factor(id)"])
def test_a_many_level_factor(right):
    data = frame(210, 7)
    data.loc[3, "w"], data.loc[5, "x"] = 0.0, np.nan
    fits, dense = (
        lq.rq(f"y ~ {right}", data, [0.3, 0.6], weights="w", solver=solver)
        for solver in ("auto", "simplex")
    )
    assert fits.model.is_sparse
    assert not dense.model.is_sparse
    assert fits.unique.all()
    for name in ("coef", "objective", "fitted", "residuals", "aic", "pseudo_r2"):
        assert np.allclose(getattr(fits, name), getattr(dense, name), rtol=1e-8, atol=1e-10)
    assert np.allclose(fits.predict(data), dense.predict(data), equal_nan=True)
    assert fits.crossings().index.equals(dense.crossings().index)
    assert len(repr(fits).splitlines()) < 30


def test_errors_and_options_are_those_of_the_dense_design():
    data, formula = frame(205, 9), "y ~ x + factor(id)"
    fit, dense = lq.rq(formula, data, 0.3), lq.rq(formula, data, 0.3, solver="simplex")
    summary = fit.summary()
    assert np.allclose(summary.table, dense.summary().table, equal_nan=True, rtol=1e-6)
    assert len(repr(summary).splitlines()) < 30
    assert lq.rq(formula, data, 0.3, constraints="x <= 0.5").coef["x"] == 0.5
    assert fit.linear_program().problem.solve(solver="HIGHS") == pytest.approx(fit.objective)
    with pytest.raises(lq.CollinearError, match="collinear"):
        lq.rq(f"{formula} + sin(id)", data)


def test_more_levels_than_a_dense_design_could_have():
    data = frame(30_000, 3)
    lq.rq("y ~ x + factor(id)", frame(300, 21))  # Compiling takes memory too.
    tracemalloc.start()
    fit = lq.rq("y ~ x + factor(id)", data, 0.4)
    predicted, peak = fit.predict(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert fit.objective == pytest.approx(lq.rq("y ~ x | id", data, 0.4).objective, 1e-12)
    assert np.allclose(predicted, pickle.loads(pickle.dumps(fit)).fitted)
    with pytest.raises(lq.InputError, match=r"absorb the large factors, as in y ~ x \| id"):
        fit.summary()


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array])
@pytest.mark.parametrize("lasso", [None, 2.0])
def test_a_sparse_matrix(kind, lasso):
    data = frame(20, 9)
    X, weights = build_design("y ~ x * g + factor(id)", data).X, data.w * (data.w > 0.05)
    fit, dense = (lq.rq_fit(own, data.y, 0.3, weights=weights, lasso=lasso) for own in (kind(X), X))
    assert np.allclose(fit.coef, dense.coef)
    assert ((fit.coef == 0) == (dense.coef == 0)).all()
    assert np.allclose(fit.predict(kind(X)), dense.fitted)
    assert np.allclose(fit.predict(), fit.predict(X))
    assert (fit.unique, fit.df_model) == (dense.unique, dense.df_model)
    least = fit.linear_program().problem.solve(solver="HIGHS")
    assert least == pytest.approx(getattr(fit, "penalized_objective", fit.objective))


def test_a_sparse_matrix_with_a_gap():
    with pytest.raises(lq.InputError, match="column 1 of X is NaN in row 2"):
        lq.rq_fit(sparse.csr_array([[1, 0], [1, 2], [1, np.nan]]), [1, 2, 3])


@pytest.mark.parametrize(("columns", "alpha"), [(150, 0.0), (600, 0.0), (12_000, 0.003)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_scikit_learns_objective(columns, alpha, fit_intercept):
    random = np.random.default_rng(columns)
    X = sparse.random_array((300, columns), density=0.01, rng=random, format="csr")
    y = X[:, :50] @ np.full(50, 5.0) + random.normal(size=300)

    def objective(kind):
        model = kind(quantile=0.5, alpha=alpha, fit_intercept=fit_intercept).fit(X, y)
        return np.abs(y - model.predict(X)).mean() / 2 + alpha * np.abs(model.coef_).sum()

    assert objective(QuantileRegressor) == pytest.approx(objective(Theirs), 1e-9, 1e-10)
