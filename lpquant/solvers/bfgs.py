"""SciPy's BFGS on the check loss: a smooth method on a loss with kinks, so an approximation."""

import math
from dataclasses import dataclass

import numpy as np

from lpquant.runtime.floats import Floats, ignoring_underflow
from lpquant.runtime.progress import Progress, pulse
from lpquant.solvers.blocks import times
from lpquant.solvers.loss import check_loss
from lpquant.solvers.problem import Problem

# The loss is summed row by row over this many rows, or over this share of them if that is more.
_LEAST_NEAR_ROWS, _NEAR_SHARE = 1000, 1 / 64


@dataclass(frozen=True, eq=False)
class BfgsSolution:
    """Where BFGS stopped, and SciPy's own account of why."""

    coef: Floats
    objective: float
    success: bool
    status: int
    message: str
    iterations: int
    evaluations: int


@ignoring_underflow
def solve_bfgs(problem: Problem, tau: float, start: Floats | None = None) -> BfgsSolution:
    """Minimise the check loss from `start`, or from zero.

    The gradient is SciPy's finite difference. It averages across a kink, where a subgradient makes
    the line search fail sooner. SciPy's step and tolerance are absolute, so data far from 1 in size
    is measured in other units.
    """
    from scipy.optimize import minimize

    X, y, weights = problem.X, problem.y, problem.weights
    y_unit = _unit(y)
    coef_unit = y_unit / np.array([_unit(column) for column in X.T])
    loss_unit = y_unit * (1.0 if weights is None else weights.mean())

    loss = ScreenedLoss(problem, tau)
    first = np.zeros(problem.p) if start is None else start / coef_unit
    with Progress("BFGS"):
        result = minimize(lambda scaled: loss(scaled * coef_unit) / loss_unit, first, method="BFGS")
    coef = result.x * coef_unit
    return BfgsSolution(
        coef=coef,
        objective=check_loss(y - times(X, coef), tau, weights),
        success=bool(result.success),
        status=int(result.status),
        message=str(result.message),
        iterations=int(result.nit),
        evaluations=int(result.nfev),
    )


class ScreenedLoss:
    """The check loss as a function of the coefficients, quick near where it was last evaluated.

    With W the conditioner's matrix, a step δ moves residual i by at most ‖Wxᵢ‖·‖W⁻ᵀδ‖. So within a
    radius of a centre, most residuals keep their sign and their loss is one linear term. A finite
    difference then costs a pass over the other rows alone. Nothing is approximated.
    """

    def __init__(self, problem: Problem, tau: float) -> None:
        self._problem, self._tau = problem, tau
        self._near_count = max(_LEAST_NEAR_ROWS, int(_NEAR_SHARE * problem.n))
        conditioner, self._reach = problem.conditioner, np.empty(problem.n)
        conditioner.whiten(conditioner.straighten(problem.X), norms=self._reach)
        self._metric = np.linalg.inv(conditioner.matrix.T).astype(float)
        self._move_to(np.zeros(problem.p))

    def __call__(self, coef: Floats) -> float:
        pulse()
        if not math.hypot(*times(self._metric, coef - self._centre)) <= self._radius:
            self._move_to(coef)
        X, y, weights = self._near_rows
        far = self._far_loss - (self._far_slope * (coef - self._centre)).sum()
        return float(far) + check_loss(y - times(X, coef), self._tau, weights)

    def _move_to(self, centre: Floats) -> None:
        X, y, weights = self._problem.X, self._problem.y, self._problem.weights
        residuals = y - times(X, centre)
        with np.errstate(all="ignore"):
            distances = np.abs(residuals) / self._reach
        self._centre = centre
        self._radius = _nth_positive(distances, self._near_count)
        near = np.flatnonzero(~(distances > self._radius))
        self._near_rows = X[near], y[near], None if weights is None else weights[near]

        slopes = np.where(residuals < 0.0, self._tau - 1.0, self._tau)
        slopes[near] = 0.0
        if weights is not None:
            slopes *= weights
        self._far_loss, self._far_slope = (slopes * residuals).sum(), times(X.T, slopes)


def _nth_positive(values: Floats, n: int) -> float:
    """Rows on the plane do not count, or their number could leave a radius of zero."""
    n += int(np.count_nonzero(values == 0.0))
    return float(np.partition(values, n)[n]) if n < len(values) else math.inf


def _unit(values: Floats) -> float:
    """The power of 1024 nearest to the values' mean size."""
    return 1024.0 ** round(math.log(np.abs(values).mean() or 1.0, 1024))
