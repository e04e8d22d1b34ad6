"""The estimator, against scikit-learn's checks and its own QuantileRegressor."""

import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import lpquant as lq

pytest.importorskip("sklearn")

from sklearn import clone, linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lpquant.sklearn import QuantileRegressor


@parametrize_with_checks([QuantileRegressor(), QuantileRegressor(0.4, alpha=0.01)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def sample(n=80, p=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, 1.0 + X[:, 0] + rng.normal(size=n), rng.uniform(0.0, 2.0, n)


@pytest.mark.parametrize("alpha", [0.0, 0.05])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_equals_scikit_learn(alpha, fit_intercept, weighted):
    X, y, weights = sample()
    weights[:5] = 0.0
    if not fit_intercept:
        X[:, 1] = 2.0
    settings = {"quantile": 0.31, "alpha": alpha, "fit_intercept": fit_intercept}
    theirs = linear_model.QuantileRegressor(**settings).fit(X, y, weights if weighted else None)
    for given in (X, sparse.csr_array(X)):
        ours = QuantileRegressor(**settings).fit(given, y, weights if weighted else None)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
        np.testing.assert_allclose(ours.predict(given), theirs.predict(X), atol=1e-9)
        assert ((ours.coef_ == 0) == (theirs.coef_ == 0)).all()


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("outlier", [1.0, 1e15])
def test_redundant_columns_get_zero(unit, outlier):
    X, y, _ = sample(p=2)
    X[0] *= outlier
    a, b = X.T
    redundant = np.column_stack([0 * a, a * unit, np.full(len(a), 3.0), b, a - 2 * b])
    full, ours = QuantileRegressor().fit(X, y), QuantileRegressor().fit(redundant, y)
    np.testing.assert_allclose(ours.coef_, [0, full.coef_[0] / unit, 0, full.coef_[1], 0], 1e-9)


def test_more_columns_than_rows():
    X, y, _ = sample(n=5, p=9)
    np.testing.assert_allclose(QuantileRegressor().fit(X, y).predict(X), y)


def test_every_dummy_in_a_pipeline():
    labels, y = np.repeat(["a", "b", "c"], 3)[:, None], np.arange(9.0)
    model = make_pipeline(OneHotEncoder(), QuantileRegressor()).fit(labels, y)
    assert model.predict([["a"], ["b"], ["c"]]).tolist() == [1.0, 4.0, 7.0]


def test_grid_search():
    X, y, _ = sample()
    grid = {"quantileregressor__alpha": [0.0, 10.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), QuantileRegressor()), grid).fit(X, y)
    assert search.best_params_ == {"quantileregressor__alpha": 0.0}


@pytest.mark.parametrize(
    "setting",
    [
        {"quantile": 1.0},
        {"alpha": -1},
        {"solver": "x"},
        {"fit_intercept": "no"},
        {"solver_options": {"tol": 1}},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(lq.InputError, match=next(iter(setting))):
        QuantileRegressor(**setting).fit(*sample())


def test_a_missing_scikit_learn_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "lpquant.sklearn")
    with pytest.raises(ImportError, match=r"pip install .*\[sklearn\]"):
        importlib.import_module("lpquant.sklearn")


@pytest.mark.parametrize("solver", ["highs", "highs-ds", "highs-ipm"])
def test_a_call_written_for_scikit_learn(solver):
    X, y, _ = sample()
    settings = {"quantile": 0.31, "alpha": 0.01, "solver": solver, "solver_options": None}
    theirs = linear_model.QuantileRegressor(**settings).fit(X, y)
    np.testing.assert_allclose(QuantileRegressor(**settings).fit(X, y).coef_, theirs.coef_, 0, 1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_pickled_by_the_first_release():
    """0.1.0 made QuantileRegressor(0.9, alpha=0.01, solver="simplex"), fitted to Engel's data."""
    stored = Path(__file__).with_name("reference") / "estimator_0.1.0.pickle"
    old, engel = pickle.loads(stored.read_bytes()), lq.datasets.engel()
    X, y = engel[["income"]], engel["foodexp"]
    np.testing.assert_allclose(old.predict(X), 67.35087208 + 0.68629948 * X["income"], rtol=1e-8)
    np.testing.assert_allclose(clone(old).fit(X, y).predict(X), old.predict(X), rtol=1e-14)
    assert repr(old) == "QuantileRegressor(alpha=0.01, quantile=0.9, solver='simplex')"


def test_a_sparse_matrix_too_large_to_fit_densely_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("lpquant.runtime.limits.free_bytes", lambda: 10**9)
    with pytest.raises(lq.InputError, match="more memory than is free"):
        QuantileRegressor(solver="simplex").fit(
            sparse.eye(100_000, 1_000, format="csr"), np.zeros(100_000)
        )


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"fit_intercept": False}])
def test_a_list_of_quantiles_is_predicted_in_order(options):
    from sklearn.metrics import d2_pinball_score

    generator, quantiles = np.random.default_rng(9), [0.9, 0.1, 0.5]
    X = generator.uniform(1, 2, (80, 2))
    X, y = X[:, [0, 1, 1]] * [1, 1, 0], X[:, 0] ** 4 * generator.normal(size=80)
    model = QuantileRegressor(quantiles, **options).fit(X, y)
    each = [QuantileRegressor(own, **options).fit(X, y) for own in quantiles]
    np.testing.assert_allclose(model.coef_, [own.coef_ for own in each], atol=1e-12)
    new = np.vstack([X, -9 * X])
    lines = np.column_stack([own.predict(new) for own in each])
    assert (lines[:, 0] < lines[:, 1]).any()
    np.testing.assert_allclose(model.predict(new), np.sort(lines)[:, [2, 0, 1]], atol=1e-12)
    shares = [d2_pinball_score(y, model.predict(X)[:, k], alpha=q) for k, q in enumerate(quantiles)]
    assert model.score(X, y) == pytest.approx(np.mean(shares))
