"""Least squares on a sparse design, and the columns that its other columns leave unexplained."""

from dataclasses import replace

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import EPSILON, Floats
from lpquant.solvers.sparse.design import SparseDesign
from lpquant.solvers.sparse.normal_equations import NormalEquations
from lpquant.solvers.sparse.optimum import SparseLoss, typical

_MOST_REFINEMENTS, _MOST_CLIPPINGS = 20, 30
# A step that changes the fit by this share of the response is rounding. One that has stopped
# shrinking must be under the second share.
_SETTLED, _STALLED = 16.0 * EPSILON, 1e-9
# A rough fit lets a residual count as at most so many typical ones.
_OUTLYING = 10.0


def least_squares(equations: NormalEquations, y: Floats) -> tuple[Floats, Floats]:
    """Coefficients that minimise Σ w·r², refined until a step is rounding, and the residuals."""
    weights, coef, residuals = equations.weights, np.zeros(equations.design.shape[1]), y.copy()
    size = last = np.abs(y).max()
    for attempt in range(_MOST_REFINEMENTS):
        step, change = equations.solve(weights * residuals)
        coef += step
        residuals -= change
        moved = np.abs(change).max()
        if moved <= _SETTLED * size or (attempt and 0.5 * last < moved < _STALLED * size):
            return coef, residuals
        last = moved
    raise SolverError("Least squares did not converge: some columns nearly repeat others.")


def within(design: SparseDesign, columns: Floats, weights: Floats | None = None) -> Floats:
    """The residuals of these columns from the sparse columns and the units."""
    weights = np.ones(len(design)) if weights is None else weights
    equations = NormalEquations(replace(design, dense=design.dense[:, :0]), weights)
    residuals = np.empty(columns.shape, order="F")
    for j, column in enumerate(columns.T):
        residuals[:, j] = least_squares(equations, column)[1]
    return residuals


def rough_fit(equations: NormalEquations, y: Floats) -> Floats:
    """The first q coefficients of a robust fit: least squares of clipped residuals, repeated."""
    design, half, last = equations.design, np.broadcast_to(0.5, y.size), np.inf
    medians, coef = SparseLoss(design, y, -half, half), np.zeros(design.q)
    for _ in range(_MOST_CLIPPINGS):
        residuals = medians.profile(coef, with_duals=False).residuals
        limit = _OUTLYING * typical(residuals)
        if not 0.0 < limit < 0.8 * last:
            break
        clipped, last = np.clip(residuals, -limit, limit), limit
        coef += equations.solve(clipped)[0][: design.q]
        if np.array_equal(clipped, residuals):
            break
    return coef
