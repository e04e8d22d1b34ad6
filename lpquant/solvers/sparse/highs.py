"""Any sparse design as the cvxpy LP, solved by HiGHS: on request, and as the last resort."""

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.dense.highs import MOST_ROWS_FOR_WHOLE_LP
from lpquant.solvers.loss import Loss
from lpquant.solvers.sparse.interior_point import project
from lpquant.solvers.sparse.normal_equations import NormalEquations
from lpquant.solvers.sparse.optimum import Optimum, SparseLoss, typical
from lpquant.solvers.sparse.uniqueness import has_free_direction

# HiGHS's tolerances are absolute. They apply to residuals and costs of typical size one.
_TOLERANCE = 1e-9
# Only the side of a row this far away matters, and an outlier of 1e15 would swamp the others.
_FARTHEST = 1e7
# Each further round looks this much closer at the last one's plane.
_MAGNIFICATION, _MOST_ROUNDS = 1e4, 6


def solve_by_highs(loss: SparseLoss, coef: Floats, slopes: np.ndarray) -> Optimum | None:
    """The proved optimum. The rows far from the plane of `coef` keep their side, if many."""
    design, n = loss.design, len(loss.y)
    sizes = np.concatenate([design.sizes, np.ones(design.unit_count)])
    sizes[sizes == 0.0] = 1.0
    A, cost = design.matrix().multiply(1.0 / sizes).tocsr(), typical(loss.widths)
    coef, _, residuals, _, _ = loss.profile(coef, with_duals=False)
    unit = typical(residuals) or 1.0
    count = MOST_ROWS_FOR_WHOLE_LP + 2 * design.shape[1]
    for _ in range(_MOST_ROUNDS):
        distances = np.abs(residuals) / unit
        near = distances <= max(np.sort(distances)[min(count, n) - 1], np.sqrt(_TOLERANCE))
        duals = np.where(residuals > 0.0, loss.upper, loss.lower)
        targets = np.clip(residuals[near] / unit, -_FARTHEST, _FARTHEST)
        lower, upper = loss.lower[near] / cost, loss.upper[near] / cost
        part = Loss(A[near], targets, lower, upper, (duals * ~near / cost) @ A)
        count *= 2
        if (answer := _solved(part)) is None:
            continue
        coef, duals[near] = coef + unit * answer[0] / sizes, cost * answer[1]
        weights = np.zeros(n)
        weights[near] = loss.widths[near] * (np.abs(targets - part.X @ answer[0]) <= _TOLERANCE)
        if optimum := project(loss, NormalEquations(design, weights), coef, duals):
            asked, whole = np.pad(slopes, (0, design.unit_count)), Loss(A, loss.y, *loss.bounds)
            on_plane = optimum.residuals == 0.0
            is_free = has_free_direction(whole, on_plane, optimum.duals, asked, _lowest)
            return optimum._replace(unique=not is_free, lp_rows=int(near.sum()))
        residuals = design.residuals(loss.y, coef)
        unit /= _MAGNIFICATION if near.all() else 1.0
    return None


def _solved(loss: Loss) -> tuple[Floats, Floats] | None:
    """HiGHS's coefficients and duals."""
    from lpquant import lp

    program = lp.weighted_deviations(loss.X, loss.y, loss.upper, -loss.lower)
    if loss.linear.size:
        program = lp.with_linear_term(program, loss.linear)
    if not lp.solve_with_highs(program.problem, _TOLERANCE):
        return None
    return np.asarray(program.beta.value), -program.problem.constraints[0].dual_value


def _lowest(loss: Loss) -> Floats:
    answer = _solved(loss)
    return np.zeros(loss.X.shape[1]) if answer is None else answer[0]
