"""Each member of a batch is the fit that it would be alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from benchmarks.workloads import synthetic
from lpquant.solvers.dense import batch as driver
from lpquant.solvers.dense.batch import Batch
from lpquant.solvers.dense.solve import minimize
from lpquant.solvers.loss import Loss, check_loss

TAUS = [0.05, 0.5, 0.75]


@pytest.fixture
def in_the_kernel(monkeypatch):
    monkeypatch.setattr(driver, "solve", None)


@pytest.mark.parametrize("solver", ["auto", "simplex"])
@pytest.mark.parametrize("kind", ["normal", "integer", "0/1"])
@pytest.mark.parametrize(("width", "step"), [(40, 40), (40, 1), (400, 7)])
def test_groups_and_rolling_windows_break_ties_as_single_fits_do(width, step, kind, solver):
    work = synthetic(width + 20 * step, 3, kind)
    spans = np.arange(20)[:, None] * step + [0, width]
    coefs = Batch(work.X, work.y).solve(TAUS, spans=spans, solver=solver)
    for (first, last), own in zip(spans, coefs, strict=True):
        X, y = work.X[first:last], work.y[first:last]
        if np.linalg.matrix_rank(X) < 3:
            assert np.isnan(own).all()
        else:
            assert_allclose(own.T, lq.rq_fit(X, y, TAUS, solver=solver).coef, 1e-13, 1e-14)


@pytest.mark.parametrize("kind", ["normal", "integer", "skewed"])
@pytest.mark.parametrize("n", [60, 700, 12_000])
def test_resampled_weights_reach_the_least_loss(n, kind, in_the_kernel):
    work, rng = synthetic(n, 4, kind), np.random.default_rng(n)
    X, y, weights = work.X, work.y, rng.poisson(1.0, (6, n)) * 1.0
    coefs = Batch(X, y).solve([0.3], weights=weights, start=lq.rq_fit(X, y, 0.3).coef.to_numpy())
    for (coef,), w in zip(coefs, weights, strict=True):
        least = lq.rq_fit(X, y, 0.3, weights=w).objective
        assert check_loss(y - X @ coef, 0.3, w) == pytest.approx(least, rel=1e-12)


@pytest.mark.parametrize("solver", ["simplex", "cvxpy"])
@pytest.mark.parametrize("years", [False, True])
def test_other_responses_and_linear_terms_with_their_duals(years, solver):
    work, rng = synthetic(300, 3), np.random.default_rng(0)
    X = np.vander(2000 + 10 * work.X[:, 1], 3, increasing=True) if years else work.X
    ys, linear = work.y + rng.normal(size=(4, 300)), rng.normal(size=(4, 300)) @ X / 3
    duals = np.zeros((4, 1, 300))
    coefs = Batch(X, work.y).solve([0.4], y=ys, linear=linear, duals=duals, solver=solver)
    for (coef,), (dual,), y, term in zip(coefs, duals, ys, linear, strict=True):
        best = minimize(Loss.of_quantile(X, y, 0.4)._replace(linear=term))
        assert_allclose(X @ coef, X @ best.coef, atol=1e-7)
        assert_allclose(dual, best.extra_duals, atol=1e-7)


def test_a_member_without_an_optimum_is_nan():
    X, y = np.column_stack([np.ones(30), np.arange(30) < 2]), np.arange(30.0) ** 1.5
    weights = np.array([np.ones(30), np.arange(30) >= 2, np.ones(30)])
    coefs = Batch(X, y).solve([0.3], weights=weights, linear=np.array([[0, 0], [0, 0], [99, 0]]))
    assert np.isnan(coefs).all(axis=(1, 2)).tolist() == [False, True, True]


def test_a_far_response_is_handed_over():
    work = synthetic(600, 3)
    far = 1.7e9 + 1e-3 * work.y
    spans = np.array([[0, 300], [300, 600]])
    coefs, near = (Batch(work.X, y).solve(TAUS, spans=spans) for y in (far, far - 1.7e9))
    assert_allclose(coefs[..., 1:], near[..., 1:], rtol=1e-11)


def test_weights_beyond_double_precision_give_no_fit():
    work, spans = synthetic(90, 2), np.array([[0, 30], [30, 60], [60, 90]])
    coefs = Batch(work.X, work.y, np.repeat([1e-200, 1.0, 1e200], 30)).solve([0.3], spans=spans)
    assert np.isnan(coefs).all(axis=(1, 2)).tolist() == [True, False, True]


def test_a_member_that_leaves_out_a_vast_outlier():
    work, weights = synthetic(100, 3), np.arange(100.0)[None] % 7
    X = work.X.copy()
    X[0, 2] = 1e14
    expected = lq.rq_fit(X, work.y, 0.3, weights=weights[0]).coef
    assert_allclose(Batch(X, work.y).solve([0.3], weights=weights)[0, 0], expected, rtol=1e-12)
