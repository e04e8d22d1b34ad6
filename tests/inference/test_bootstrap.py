"""Each bootstrap, draw by draw, against the plain linear program."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from lpquant.inference.bootstrap import random_numbers, refit_for
from lpquant.inference.clusters import Clusters
from lpquant.inference.densities import adaptive_density_at_zero
from lpquant.inference.support import Support

TAU = 0.3


def sample(n):
    generator = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), generator.normal(5, 2, (n, 2))])
    return X, X.sum(axis=1) + generator.standard_t(3, n), generator.uniform(0.5, 2, n)


def replicates(fit, scheme, clusters=None):
    problem = fit.model.problem
    width = problem.n if clusters is None else clusters.count
    numbers = random_numbers(np.random.default_rng(1), scheme, 3, width)
    refit = refit_for(problem, fit.solution, Support(problem).root, scheme, clusters)
    return zip(numbers, refit(numbers).coefs, strict=True)


def optimum(X, y, weights, linear=None):
    beta = cp.Variable(X.shape[1])
    above, below = (cp.Variable(len(y), nonneg=True) for _ in range(2))
    loss = weights @ (TAU * above + (1 - TAU) * below) - (0 if linear is None else linear @ beta)
    cp.Problem(cp.Minimize(loss), [X @ beta + above - below == y]).solve(cp.HIGHS)
    return beta.value


@pytest.mark.parametrize("n", [80, 2700])  # Refitted in one call, and one by one.
@pytest.mark.parametrize("scheme", ["xy", "wxy"])
def test_reweighting(scheme, n):
    X, y, w = sample(n)
    for multipliers, coef in replicates(lq.rq_fit(X, y, TAU, weights=w), scheme):
        assert_allclose(coef, optimum(X, y, w * multipliers), rtol=1e-7)


def test_wild():
    X, y, w = sample(81)
    fit = lq.rq_fit(X, y, TAU, weights=w)
    u, leverages = w * fit.residuals.to_numpy(), (np.linalg.qr(X * w[:, None]).Q ** 2).sum(axis=1)
    sizes = np.abs(u + leverages * (TAU - (u < 0)) / adaptive_density_at_zero(u))
    for uniform, coef in replicates(fit, "wild"):
        drawn = w * fit.fitted.to_numpy() + np.where(uniform < TAU, -2 * TAU, 2 - 2 * TAU) * sizes
        assert_allclose(coef, optimum(X * w[:, None], drawn, np.ones(81)), rtol=1e-7)


def test_wild_gradient():
    X, y, w = sample(120)
    fit, codes = lq.rq_fit(X, y, TAU, weights=w), np.arange(120) % 20
    gradients = w * (1 - TAU - fit.dual.to_numpy())
    for draw, coef in replicates(fit, "gradient", Clusters(codes, 20)):
        assert_allclose(coef, optimum(X, y, w, X.T @ (draw[codes] * gradients)), rtol=1e-7)


def test_laws_of_the_draws():
    generator = np.random.default_rng(0)
    counts = random_numbers(generator, "xy", 2000, 50)
    assert (counts.sum(axis=1) == 50).all()
    assert_allclose(counts.var(), 49 / 50, rtol=0.03)
    mammen = random_numbers(generator, "gradient", 2000, 50)
    assert_allclose([np.mean(mammen**k) for k in (1, 2, 3)], [0, 1, 1], atol=0.03)


def test_density_from_order_statistics_is_that_of_all_rows():
    residuals = np.random.default_rng(0).standard_t(3, 2500)
    exact = adaptive_density_at_zero(residuals, most_points=2500)
    assert_allclose(adaptive_density_at_zero(residuals), exact, rtol=0.01)
