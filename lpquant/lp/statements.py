"""The linear program that defines quantile regression, and what each estimator adds to it.

Split each residual into its positive and its negative part, y − Xβ = u − v. Then

    minimise    τ·wᵀu + (1 − τ)·wᵀv
    subject to  Xβ + u − v = y,   u ≥ 0,   v ≥ 0.

At the optimum no row has both parts positive, so the objective is the weighted check loss.
For several tau each variable has a column for each, and the objective is the sum of their losses.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from lpquant.runtime.floats import Floats


class LinearProgram(NamedTuple):
    """A cvxpy problem with its variables: the coefficients, and the two parts of the residuals."""

    problem: cp.Problem
    beta: cp.Variable
    positive: cp.Variable
    negative: cp.Variable


def quantile_regression(
    X: Any, y: Floats, tau: float | Sequence[float], weights: Floats
) -> LinearProgram:
    """A row costs τ·w for each unit above the plane, and (1 − τ)·w for each unit below it."""
    levels = np.asarray(tau)
    above, below = np.multiply.outer(weights, levels), np.multiply.outer(weights, 1.0 - levels)
    return weighted_deviations(X, y, above, below)


def weighted_deviations(X: Any, y: Floats, cost_above: Floats, cost_below: Floats) -> LinearProgram:
    """The program in which each row has its own two costs. `X` may be sparse."""
    beta = cp.Variable((X.shape[1], *cost_above.shape[1:]), name="beta")
    positive = cp.Variable(cost_above.shape, nonneg=True, name="positive")
    negative = cp.Variable(cost_below.shape, nonneg=True, name="negative")

    loss = cp.vdot(cost_above, positive) + cp.vdot(cost_below, negative)
    residuals_add_up = X @ beta + positive - negative == _at_each_tau(y, beta)

    return LinearProgram(
        cp.Problem(cp.Minimize(loss), [residuals_add_up]), beta, positive, negative
    )


def censored_step(X: Floats, y: Floats, costs: Floats, accrued: Floats) -> LinearProgram:
    """A step of Peng and Huang or of Portnoy: minimise Σ cᵢ(xᵢᵀβ − yᵢ)₊ − Σ aᵢxᵢᵀβ."""
    return with_linear_term(weighted_deviations(X, y, np.zeros(len(y)), costs), accrued @ X)


def powell_majorant(
    X: Floats, y: Floats, tau: float, weights: Floats, pulling: np.ndarray
) -> LinearProgram:
    """Powell's loss, up to a constant, while just these rows are uncensored in data and fit."""
    return weighted_deviations(X, y, tau * weights * pulling, (1.0 - tau) * weights)


def linearised_step(
    jacobian: Floats, residuals: Floats, tau: float, weights: Floats, least: Floats, most: Floats
) -> LinearProgram:
    """A step of a nonlinear fit: its residuals regressed on its derivatives, within a box."""
    lp = quantile_regression(jacobian, residuals, tau, weights)
    return plus(lp, [lp.beta >= least, lp.beta <= most])


def with_lasso(lp: LinearProgram, penalty: Floats) -> LinearProgram:
    """Add ½ Σ λⱼ|βⱼ| to the loss."""
    return plus(lp, cost=0.5 * cp.sum(penalty @ cp.abs(lp.beta)))


def with_linear_term(lp: LinearProgram, linear: Floats) -> LinearProgram:
    """Take linearᵀβ off the loss, as rows do that are known to keep their side of the plane."""
    return plus(lp, cost=-linear @ lp.beta)


def with_constraints(lp: LinearProgram, R: Floats, r: Floats, equal: np.ndarray) -> LinearProgram:
    """Require Rβ ≥ r, and Rβ = r in the rows that `equal` marks."""
    slack = R @ lp.beta - _at_each_tau(r, lp.beta)
    return plus(lp, [slack >= 0, slack[equal] <= 0] if equal.any() else [slack >= 0])


def without_crossing(lp: LinearProgram, X: Floats) -> LinearProgram:
    """Require that at each of these rows, each quantile lies at or below the next."""
    return plus(lp, [X @ lp.beta[:, :-1] <= X @ lp.beta[:, 1:]])


def plus(lp: LinearProgram, constraints: Sequence[Any] = (), cost: Any = 0.0) -> LinearProgram:
    objective = cp.Minimize(lp.problem.objective.expr + cost)
    return lp._replace(problem=cp.Problem(objective, [*lp.problem.constraints, *constraints]))


def _at_each_tau(values: Floats, beta: cp.Variable) -> Floats:
    return np.multiply.outer(values, np.ones(beta.shape[1:]))
