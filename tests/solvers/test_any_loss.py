"""The general loss: its dense solver, and the certificate for another solver's answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from lpquant import SolverError, lp
from lpquant.solvers.certificate import certify
from lpquant.solvers.dense.pipeline import Unbounded
from lpquant.solvers.dense.solve import minimize, solve
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem

REPORT = {"tau": 0.5, "solver": "cvxpy", "unique": True}


def random_loss(seed, n=80, p=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.7)
    lower, upper = -rng.random(n), rng.random(n) * (rng.random(n) < 0.8)
    return Loss(X, rng.normal(size=n), lower, upper, rng.normal(size=p))


def by_highs(loss):
    """The least loss, a vertex to full precision, and HiGHS's duals."""
    stated = lp.weighted_deviations(loss.X, loss.y, loss.upper, -loss.lower)
    stated = lp.with_linear_term(stated, loss.linear)
    least = stated.problem.solve(solver="HIGHS")
    basis = np.argsort(np.abs(loss.y - loss.X @ stated.beta.value))[: loss.linear.size]
    coef = np.linalg.solve(loss.X[basis], loss.y[basis])
    return least, coef, -stated.problem.constraints[0].dual_value


@pytest.mark.parametrize("solver", ["simplex", "cvxpy"])
@pytest.mark.parametrize(("seed", "n"), [(0, 30), (1, 80), (2, 80), (3, 2_500)])
def test_the_minimum_is_that_of_the_plain_program(seed, n, solver):
    loss = random_loss(seed, n)
    best, (_, coef, duals) = minimize(loss, solver=solver), by_highs(loss)
    assert_allclose(best.coef, coef, rtol=1e-10)
    assert_allclose(best.extra_duals, duals, atol=1e-7)
    assert best.solver == solver


def test_a_linear_term_on_screened_rows_is_a_change_of_tau():
    rng, none = np.random.default_rng(0), np.empty(0)
    X = np.column_stack([np.ones(30_000), rng.normal(size=(30_000, 2))])
    y = X.sum(axis=1) + rng.normal(size=30_000)
    extra = Loss(X[:0], none, none, none, 0.01 * X.sum(axis=0))
    (tilted,), (plain,) = solve(Problem(X, y, extra=extra), [0.5]), solve(Problem(X, y), [0.51])
    assert_allclose(tilted.coef, plain.coef, rtol=1e-13)


def test_a_loss_without_a_minimum():
    with pytest.raises(Unbounded):
        minimize(random_loss(0)._replace(linear=np.full(4, 1e3)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("seed", range(3))
def test_an_optimum_of_another_solver_passes_and_the_next_vertex_fails(seed, form):
    loss = random_loss(seed)
    least, coef, duals = by_highs(loss)
    units = np.array([1e-9, 1.0, 1e9, 1.0])
    scaled = loss._replace(X=form(loss.X * units), linear=loss.linear * units)
    solution = certify(scaled, coef / units, duals, rows=70, **REPORT)
    extra_loss = loss.of_rows(loss.y - loss.X @ coef)[70:].sum()
    assert solution.objective + extra_loss - loss.linear @ coef == pytest.approx(least, rel=1e-9)
    assert (solution.certificate.rows, solution.basis.size, solution.extra_duals.size) == (
        70,
        4,
        10,
    )

    _, other, other_duals = by_highs(loss._replace(linear=loss.linear + 3.0))
    for wrong in [(other, other_duals), (coef * (1 + 1e-9), duals), (coef, 0.99 * duals)]:
        with pytest.raises(SolverError, match="failed the optimality check"):
            certify(scaled, wrong[0] / units, wrong[1], **REPORT)
