"""The lasso at many λ, each fit started at the one before, and their cross-validated loss."""

from collections.abc import Iterator

import numpy as np

from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.extensions.constraints import Constraints
from lpquant.solvers.extensions.lasso import column_slopes
from lpquant.solvers.extensions.separate import Extended
from lpquant.solvers.loss import check_loss
from lpquant.solvers.problem import Observations
from lpquant.solvers.solution import Solution

# At the very λ at which a term enters, it may be zero or not. The grid starts just above.
_MARGIN = 1.0001
# Columns in one unit seldom differ in spread by more than this factor.
_ALIKE = 3.0


def penalised(data: Observations, penalty: Floats) -> Extended:
    return Extended(data, penalty, Constraints.none(data.p))


def spreads(data: Observations, centred: bool) -> Floats:
    """Each column's weighted standard deviation, about zero unless `centred`; 1 if it has none."""
    shares = data.row_weights / data.total_weight
    found = np.array([np.sqrt(shares @ (x - centred * (shares @ x)) ** 2) for x in data.X.T])
    return np.where(found > ROUNDING * data.sizes, found, 1.0)


def share_a_unit(sizes: Floats) -> bool:
    """Whether columns of these spreads can take one λ without any being crowded out."""
    return bool(sizes.max() <= _ALIKE * sizes.min())


def default_grid(
    data: Observations, factors: Floats, sizes: Floats, tau: float, count: int
) -> Floats:
    """From a λ at which all penalised terms are zero, down in equal ratios.

    A column enters at a λ in proportion to its spread, `sizes`, over its factor. The grid reaches
    as far below the last column's turn as it would if all were alike.
    """
    chosen = factors > 0.0
    turns = sizes[chosen] / factors[chosen]
    depth = 1e-3 if data.n > 2 * data.p else 1e-2
    depth *= 1.0 if share_a_unit(turns) else turns.min() / turns.max()
    beyond_any_slope = (
        4.0 * np.linalg.norm(data.row_weights) * np.where(data.sizes, data.sizes, 1.0)
    )
    empty = penalised(data, beyond_any_slope * chosen).solve(tau, "simplex")
    largest = (2.0 * column_slopes(data, empty)[chosen] / factors[chosen]).max()
    largest = largest or (beyond_any_slope[chosen] / factors[chosen]).max()
    return _MARGIN * largest * np.geomspace(1.0, depth, count)


def walk(
    data: Observations, factors: Floats, grid: Floats, tau: float, solver: str
) -> Iterator[Solution]:
    """The optimum with the penalty λ·factors, for each λ of a falling grid."""
    start = np.zeros(data.p)
    for size in grid:
        solution = penalised(data, size * factors).solve(tau, solver, start)
        start = solution.coef
        yield solution


def held_out_losses(
    data: Observations, held: np.ndarray, factors: Floats, grid: Floats, tau: float, solver: str
) -> Iterator[float]:
    """The check loss on the rows that `held` marks, of each fit to the other rows."""
    weights = data.row_weights
    training = Observations(data.X[~held], data.y[~held], weights[~held], data.names)
    # The loss is a sum, so the same trade-off on fewer rows takes a smaller λ.
    share = training.total_weight / data.total_weight
    rows = Block(data.X[held], data.y[held])
    for solution in walk(training, factors, share * grid, tau, solver):
        yield check_loss(solution.residuals_in(rows), tau, weights[held])
