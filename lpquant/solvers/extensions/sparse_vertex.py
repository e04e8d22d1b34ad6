"""The exact minimum of a sparse loss with a narrow structure, such as a curve or a run of fits.

An interior-point method finds the rows that lie on the plane. HiGHS's simplex starts from those,
on the dual program, and the vertex is then recomputed from its basis and checked.
"""

from collections.abc import Callable
from typing import Any

import highspy
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats, Indices, ignoring_underflow, power_of_two
from lpquant.runtime.progress import pulse
from lpquant.solvers.constants import IMBALANCE_LIMIT
from lpquant.solvers.loss import Loss
from lpquant.solvers.solution import Certificate, Solution
from lpquant.solvers.sparse import interior_kernels as kernels
from lpquant.solvers.sparse.interior_point import on_central_path, step_lengths
from lpquant.solvers.sparse.optimum import typical

# For weights W, the function that takes v to the δ with XᵀWXδ = Xᵀv, and to Xδ.
Newton = Callable[[Floats], Callable[[Floats], tuple[Floats, Floats]]]

_MOST_STEPS, _SHARE_OF_STEP = 150, 0.995
# The path is left when the gap is this share of the loss. The simplex does the rest.
_GAP = 1e-9
# The normal equations' diagonal is raised by this share, some fifty roundings.
_SHIFT = 1e-14
# HiGHS's tolerances are absolute, and these are its least. Typical residuals are given this size.
_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
_TYPICAL = 100.0
# Ties pass rounding on from row to row, so a residual may hold this many times its own.
INHERITED = 64.0
# An objective near zero is judged beside this share of the response's size.
_LEAST_SHARE = 1e-3


def follow_path(
    loss: Loss, newton: Newton, coef: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Nearly optimal coefficients, and how firmly each row lies on their plane. `X` is not read."""
    # A constraint's vast cost would set its dual far too high. So the path is centred as if no
    # cost were above the usual, and starts with an `excess` in u − v that the steps remove.
    n, usual, mu = (
        residuals.size,
        float(np.quantile(loss.upper - loss.lower, 0.45)),
        typical(residuals) or 1.0,
    )
    lower, upper = np.maximum(loss.lower, -usual), np.minimum(loss.upper, usual)
    widths = upper - lower
    u, v, s, t = point = on_central_path(residuals, widths, mu)
    point[2:] += [lower - loss.lower, loss.upper - upper]
    point[:2] = mu * widths / t, mu * widths / s
    weights, rhs, step, targets = np.empty(n), np.empty(n), np.empty((5, n)), np.empty((2, n))
    excess, total, firmness = u - v - residuals, 2.0 * widths.sum(), -np.abs(residuals)
    for _ in range(_MOST_STEPS):
        pulse()
        if not (gap := kernels.predictor(point, loss.lower, weights, rhs)) < np.inf:
            break
        firmness = weights.copy()
        if gap <= _GAP * mu * total:
            break
        try:
            solve, targets[:] = newton(weights), 0.0
        except (np.linalg.LinAlgError, RuntimeError, ValueError):  # Rounding has taken over.
            break
        rhs -= weights * excess
        kernels.direction(point, weights, solve(rhs)[1] + excess, targets, step)
        shrunk = kernels.gap_after(point, step, *step_lengths(step, 1.0)) / gap
        kernels.corrector(point, step, 0.0, weights, targets, rhs)
        aims = min(shrunk, 1.0) ** 3 * gap / total * widths / point[:1:-1]
        targets += aims
        rhs += weights * (aims[1] - aims[0])
        move, change = solve(rhs)
        if not np.isfinite(move).all():
            break
        kernels.direction(point, weights, change + excess, targets, step)
        primal, dual = step_lengths(step, _SHARE_OF_STEP)
        kernels.advance(point, step, primal, dual)
        coef, excess = coef + primal * move, (1.0 - primal) * excess
    return coef, firmness


def _newton_of(X: Any) -> Newton:
    import qdldl

    transposed = X.T.tocsr()

    def newton(weights: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
        gram = transposed @ X.multiply(weights[:, None])
        gram.setdiag((1.0 + _SHIFT) * gram.diagonal())
        solve = qdldl.Solver(sparse.triu(gram, format="csc"), upper=True).solve
        return lambda v: (move := solve(transposed @ v), X @ move)

    return newton


@ignoring_underflow
def minimize_sparse(loss: Loss, start: Floats, firmness: Floats | None = None) -> Solution:
    """The certified minimum, as `minimize` gives it. `X` is a CSR matrix of full rank.

    `firmness` ranks the rows as candidates for the basis, if `start` is next to the optimum.
    """
    columns = 1.0 / power_of_two(np.minimum(abs(loss.X).max(axis=0).toarray().ravel(), 0.75))
    sizes = power_of_two(abs(loss.X * columns).max(axis=1).toarray().ravel())
    X = (loss.X * columns / sizes[:, None]).tocsr()
    X.eliminate_zeros()
    linear = loss.linear * columns if loss.linear.size else np.zeros(start.size)
    scaled = Loss(X, loss.y / sizes, loss.lower * sizes, loss.upper * sizes, linear)
    coef = start / columns
    residuals = _residuals(scaled, coef)
    if firmness is None and np.count_nonzero(residuals == 0.0) >= 0.5 * coef.size and coef.any():
        firmness = -np.abs(residuals)
    elif firmness is None:
        least = ROUNDING * typical(scaled.upper - scaled.lower)  # A row may cost nothing.
        padded = scaled._replace(upper=scaled.upper + least)
        coef, firmness = follow_path(padded, _newton_of(X), coef, residuals)
    basis, idle, duals = _pivot(scaled, coef, firmness)

    factor = splu(sparse.vstack([X[basis], sparse.eye_array(coef.size).tocsr()[idle]], "csc"))
    for _ in range(3):  # Each further step removes the rounding of the last.
        coef = coef + factor.solve(np.append((scaled.y - X @ coef)[basis], np.zeros(idle.size)))
        duals[basis] -= factor.solve(duals @ X + linear, "T")[: basis.size]
    residuals, duals = _residuals(scaled, coef), np.clip(duals, scaled.lower, scaled.upper)
    residuals[basis], objective = 0.0, float(scaled.of_rows(residuals).sum())
    # What was taken for rounding must cost no more than that, even in a costly row.
    ignored = np.abs(scaled.y - X @ coef - residuals) @ np.abs(duals)
    usual = typical(scaled.upper - scaled.lower) or 1.0
    gap = (scaled.of_rows(residuals) - duals * residuals).sum() + ignored
    reach = np.abs(duals) @ abs(X) + np.abs(linear) + usual
    imbalance = max(
        (np.abs(duals @ X + linear) / reach).max(),
        gap / (objective + _LEAST_SHARE * np.abs(scaled.y).sum() * usual or 1.0),
    )
    if not imbalance <= IMBALANCE_LIMIT:
        raise SolverError(
            f"The answer failed the optimality check by {imbalance:.1e}. Look for extreme values."
        )
    margins = np.minimum(duals - scaled.lower, scaled.upper - duals)[basis]
    unique = not idle.size and bool((margins > IMBALANCE_LIMIT * usual).all())
    proof, none = Certificate(True, residuals.size, imbalance, IMBALANCE_LIMIT), basis[:0]
    found = Solution(0.5, coef * columns, 0.0, -1 - basis, unique, "simplex", proof, none, coef[:0])
    return found._replace(extra_residuals=residuals * sizes, extra_duals=duals / sizes)


def _residuals(loss: Loss, coef: Floats) -> Floats:
    residuals = loss.y - loss.X @ coef
    noise = INHERITED * ROUNDING * (np.abs(loss.y) + abs(loss.X) @ np.abs(coef) + typical(coef))
    return np.where(np.abs(residuals) <= noise, 0.0, residuals)


def _pivot(loss: Loss, coef: Floats, firmness: Floats) -> tuple[Indices, Indices, Floats]:
    """Maximise rᵀd over the duals that balance, from a basis of the firmest rows.

    Returns the basis, the coefficients that it leaves free, and the duals.
    """
    X, (n, p) = loss.X, loss.X.shape
    status: Any = highspy.HighsBasisStatus
    residuals = _residuals(loss, coef)
    highs, unit = highspy.Highs(), (typical(residuals) or _TYPICAL) / _TYPICAL
    for option in _OPTIONS.items():
        highs.setOptionValue(*option)
    highs.addRows(p, -loss.linear, -loss.linear, 0, [], [], [])
    highs.addCols(n, -residuals / unit, loss.lower, loss.upper, X.nnz, X.indptr, X.indices, X.data)
    above = np.where(residuals == 0.0, loss.upper < -loss.lower, residuals > 0.0)
    sides = np.where(above, status.kUpper, status.kLower)
    sides[np.argpartition(-firmness, p - 1)[:p]] = status.kBasic
    basis = highspy.HighsBasis()
    basis.col_status, basis.row_status, basis.alien = sides.tolist(), [status.kLower] * p, True
    highs.setBasis(basis)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:  # Too nearly singular a start.
        highs.clearSolver()
        highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise SolverError("The sparse simplex found no optimum. Look for extreme values.")
    basis = highs.getBasis()
    rows, idle = (
        np.flatnonzero(np.fromiter(map(int, own), int) == int(status.kBasic))
        for own in (basis.col_status, basis.row_status)
    )
    return rows, idle, np.array(highs.getSolution().col_value)
