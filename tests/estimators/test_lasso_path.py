import numpy as np
import pandas as pd
import pytest

import lpquant as lq


def sparse_model(n, p):
    rng = np.random.default_rng(3)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, 1 + 3 * X[:, 1] - 2 * X[:, 2] + 0.5 * rng.standard_t(4, n), rng.uniform(1, 2, n)


X, y, w = sparse_model(120, 8)


def test_each_fit_of_the_path_is_the_fit_from_scratch():
    path = lq.lasso_path_fit(X, y, 0.3, weights=w, lambdas=12, select="bic")
    for size, fit in zip(path.table.index, path.fits, strict=True):
        alone = lq.rq_fit(X, y, 0.3, weights=w, lasso=size)
        assert fit.penalized_objective == pytest.approx(alone.penalized_objective, rel=1e-12)
    assert path.best.bic == path.table["bic"].min()
    assert path.coef[path.lasso].tolist() == path.best.coef.tolist()


def test_the_path_starts_where_the_first_term_enters():
    first = lq.lasso_path_fit(X, y, 0.31, lambdas=3, select="bic").table.index[0]
    assert [lq.rq_fit(X, y, 0.31, lasso=first * k).df_model for k in (1, 0.999)] == [1, 2]


def test_leaving_one_out_gives_the_loss_of_separate_fits():
    n, total = 14, 0.0
    path = lq.lasso_path_fit(X[:n], y[:n], 0.3, weights=w[:n], lambdas=[3.0], folds=n)
    for i in range(n):
        rest = np.delete(np.arange(n), i)
        size = 3.0 * w[rest].sum() / w[:n].sum()
        miss = y[i] - X[i] @ lq.rq_fit(X[rest], y[rest], 0.3, weights=w[rest], lasso=size).coef
        total += w[i] * miss * (0.3 - (miss < 0))
    assert path.table["cv_loss"].item() == pytest.approx(total / w[:n].sum())


@pytest.mark.parametrize("select", ["cv", "bic"])
def test_the_true_terms_are_found_among_more_columns_than_rows(select):
    best = lq.lasso_path_fit(*sparse_model(60, 150)[:2], lambdas=15, select=select).best
    assert best.coef.abs().nlargest(2).index.tolist() == ["x1", "x2"]
    assert best.df_model < 30


def test_units_do_not_matter_and_the_seed_does():
    path = lq.lasso_path_fit(X, y, 0.31, lambdas=8)
    scaled = lq.lasso_path_fit(X * 1e7, y * 1e-9, 0.31, lambdas=8)
    assert scaled.lasso == pytest.approx(path.lasso * 1e7)
    np.testing.assert_allclose(scaled.table["cv_loss"], path.table["cv_loss"] * 1e-9)
    assert not lq.lasso_path_fit(X, y, 0.31, lambdas=8, seed=1).table.equals(path.table)


def test_a_term_with_no_factor_is_never_penalised():
    data = pd.DataFrame({"y": y, "a": X[:, 1], "b": X[:, 2]})
    path = lq.lasso_path("y ~ a + b", data, lambdas=3, factors={"a": 1})
    assert (path.coef.iloc[:, 0] == 0).tolist() == [False, True, False]
    assert "Chosen by cross-validation" in repr(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": [0.2, 0.5]}, "one tau"),
        ({"select": "aic"}, "'cv' or 'bic'"),
        ({"select": "bic", "folds": 3}, "for select='cv'"),
        ({"folds": 1}, "from 2 to the 120 rows"),
        ({"seed": -1}, "seed must be"),
        ({"lambdas": 0.5}, "list of values or a count"),
        ({"lambdas": [1, -1]}, "not negative"),
        ({"factors": 0}, "No term is penalised"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.lasso_path_fit(X, y, **options)


def test_factors_that_would_overflow_the_grid_are_refused():
    with pytest.raises(lq.InputError, match="factors"):
        lq.lasso_path("foodexp ~ income", lq.datasets.engel(), factors=1e-320)
