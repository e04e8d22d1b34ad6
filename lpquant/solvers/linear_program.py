"""The linear program that defines quantile regression.

Split each residual into its positive and its negative part, y − Xβ = u − v. Then

    minimise    τ·wᵀu + (1 − τ)·wᵀv
    subject to  Xβ + u − v = y,   u ≥ 0,   v ≥ 0.

At the optimum no row has both parts positive, so the objective is the weighted check loss.
"""

from typing import NamedTuple

import cvxpy as cp

from lpquant.runtime.floats import Floats


class LinearProgram(NamedTuple):
    """A cvxpy problem with its variables: the coefficients, and the two parts of the residuals."""

    problem: cp.Problem
    beta: cp.Variable
    positive: cp.Variable
    negative: cp.Variable


def state_program(X: Floats, y: Floats, cost_above: Floats, cost_below: Floats) -> LinearProgram:
    """The program in which a row costs τ·w for each unit above the plane, (1 − τ)·w below it."""
    n, p = X.shape
    beta = cp.Variable(p, name="beta")
    positive = cp.Variable(n, nonneg=True, name="positive")
    negative = cp.Variable(n, nonneg=True, name="negative")

    loss = cost_above @ positive + cost_below @ negative
    residuals_add_up = X @ beta + positive - negative == y

    problem = cp.Problem(cp.Minimize(loss), [residuals_add_up])
    return LinearProgram(problem, beta, positive, negative)
