"""The penalty ½λ|b| as an extra row with response zero, and which columns need to be fitted."""

import numpy as np

from lpquant.runtime.floats import EPSILON, Floats, power_of_two
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Observations
from lpquant.solvers.solution import Solution

# A penalty's row beside its column: large enough to count towards the rank, and far from overflow.
_ROW_SIZES = 1e-6, 1e24
# A cost this far above a row's weight is as good as infinite, and its square does not overflow.
_HIGHEST_COST = 1e30
# A column whose slope is within this share of ½λ may belong to another optimum, so it is fitted.
_NEARLY = 1e-6
_FEWEST_ENTRANTS = 10
# A coefficient that adds less than this share to the fitted values comes of rounding in the data.
_TRACE = 16.0 * EPSILON


def penalty_rows(data: Observations, penalty: Floats) -> Loss | None:
    """A row s·eⱼ with the costs ±λ/2s for each penalised column.

    The scale s makes it cost about as much as a row of data, so that no dual drowns the others.
    """
    columns = np.flatnonzero(penalty)
    if not columns.size:
        return None
    weight, sizes = data.total_weight / data.n, data.sizes[columns]
    sizes = np.where(sizes > 0.0, sizes, 1.0)
    with np.errstate(over="ignore"):
        scales = power_of_two(sizes * np.clip(penalty[columns] / weight / sizes, *_ROW_SIZES))
        costs = np.minimum(0.5 * penalty[columns] / scales, _HIGHEST_COST * weight)
    X = np.zeros((columns.size, data.p))
    X[np.arange(columns.size), columns] = scales
    return Loss(X, np.zeros(columns.size), -costs, costs)


def column_slopes(data: Observations, solution: Solution) -> Floats:
    """|Xᵀd|, the slope of the check loss. A coefficient is rightly zero while it is at most ½λ."""
    duals = data.row_weights * (solution.tau - (solution.residuals(data) <= 0.0))
    duals[solution.plane_rows] = solution.plane_duals
    return np.abs(duals @ data.X)


def first_columns(data: Observations, penalty: Floats, start: Floats | None) -> np.ndarray:
    """Mark the columns to fit first: those in use, or all that can matter if they are few."""
    if start is not None:
        return start != 0.0
    if 4 * data.p > data.n:
        return np.zeros(data.p, bool)
    return 0.5 * penalty <= np.linalg.norm(data.row_weights) * data.sizes


def entrants(
    data: Observations, penalty: Floats, solution: Solution, fitted: np.ndarray
) -> np.ndarray:
    """The columns left out that would lower the loss, most pressing first. At most half more."""
    waiting = np.flatnonzero(~fitted)
    if not waiting.size:
        return waiting
    excess = column_slopes(data, solution)[waiting] - 0.5 * (1.0 - _NEARLY) * penalty[waiting]
    waiting, excess = waiting[excess > 0.0], excess[excess > 0.0]
    order = np.argsort(-excess / data.sizes[waiting], kind="stable")
    return waiting[order[: max(_FEWEST_ENTRANTS, min(int(fitted.sum()), data.n) // 2)]]


def exact_zeros(data: Observations, penalty: Floats, coef: Floats, residuals: Floats) -> Floats:
    """Zero where a penalty's row is on the plane, or where only rounding in the data lifts it."""
    exact = coef.copy()
    exact[np.flatnonzero(penalty)[residuals == 0.0]] = 0.0
    shares = np.abs(exact) * data.sizes
    for j in np.flatnonzero((penalty > 0.0) & (shares > 0.0) & (shares < _TRACE * shares.sum())):
        others = np.abs(data.X) @ np.abs(exact)
        if np.abs(exact[j] * data.X[:, j]).max() < _TRACE * np.median(others):
            exact[j] = 0.0
    return exact
