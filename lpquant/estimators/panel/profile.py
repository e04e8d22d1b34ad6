"""The check loss as a function of the slopes alone, with the best effects for them."""

import numpy as np

from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.solution import Solution
from lpquant.solvers.sparse.problem import SparseProblem


def best_effects(model: AbsorbedModel, slopes: Floats, tau: float) -> tuple[Floats, Floats]:
    """The residuals and the duals, in [τ − 1, τ], of the best fit with these slopes."""
    y = residuals_of(Block(model.X, model.y), np.array(slopes)) if slopes.size else model.y
    design, redundant = model.factors.design(model.X[:, :0]), len(model.absorbed) - 1
    solution: Solution = SparseProblem(design, y, model.weights, (), redundant=redundant).solve(tau)
    rows = Block(design.dense, y, model.weights)  # type: ignore[arg-type]
    return solution.residuals(rows), solution.dual(rows) - (1.0 - tau)  # type: ignore[arg-type]


@one_blas_thread
def bfgs_slopes(model: AbsorbedModel, tau: float) -> Floats:
    """Where SciPy's BFGS stops on that function, from zero. Its gradient is −Xᵀd."""
    from scipy.optimize import minimize

    problem = model.within
    shares = problem.row_weights / problem.total_weight
    unit = shares @ np.abs(problem.y) or 1.0
    to_slopes = problem.conditioner.matrix.T * unit * np.sqrt(problem.n)

    def loss(coordinates: Floats) -> tuple[Floats, Floats]:
        residuals, duals = best_effects(model, to_slopes @ coordinates, tau)
        return shares * duals @ residuals / unit, -(shares * duals) @ problem.X @ to_slopes / unit

    return to_slopes @ minimize(loss, np.zeros(problem.p), jac=True, method="BFGS").x
