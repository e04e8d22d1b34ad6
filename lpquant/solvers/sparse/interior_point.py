"""Any sparse design: a primal–dual interior-point method, and an exact finish.

The iterates only come near an optimum, but they soon show which rows lie on its plane. Projecting
on that face, with the duals of the other rows at their bounds, then gives an exact one (Mehrotra
and Ye, 1993). Among several optima it lies in the middle, not at a vertex.
"""

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers.sparse import interior_kernels as kernels
from lpquant.solvers.sparse.normal_equations import NormalEquations
from lpquant.solvers.sparse.optimum import Optimum, SparseLoss, typical
from lpquant.solvers.sparse.uniqueness import undetermined

_MOST_STEPS, _MOST_PROJECTIONS, _REFINEMENTS = 200, 12, 3
# A step goes this share of the way to the nearest bound.
_SHARE_OF_STEP = 0.995
# The predictor takes all the slack of a dual that ends at its bound, and none of another. A share
# between these two tells nothing yet.
_UNDECIDED = 0.25, 0.75
# From this share of the first μ on, every step tries to finish.
_LATE = 1e-11
# A first μ under this share of the response would be mostly rounding.
_LEAST_MU = 1e-9


def solve_by_interior_point(
    loss: SparseLoss, start: Floats, slopes: np.ndarray
) -> tuple[Optimum | None, Floats]:
    """The proved optimum, unless rounding hides it, and the last coefficients."""
    coef, _, residuals, _, _ = loss.profile(start, with_duals=False)
    # Outliers must not set the scale, unless the optimum turns out to lie as far away as they do.
    for first_mu in (typical(residuals), np.abs(residuals).max()):
        first_mu = max(first_mu, _LEAST_MU * typical(loss.y)) or 1.0
        optimum, last = _follow_path(loss, coef.copy(), residuals, first_mu, slopes)
        if optimum:
            return optimum, last
    return None, last if loss.profile(last, False).loss < loss.profile(coef, False).loss else coef


def _follow_path(
    loss: SparseLoss, coef: Floats, residuals: Floats, first_mu: float, slopes: np.ndarray
) -> tuple[Optimum | None, Floats]:
    design, n = loss.design, len(loss.y)
    point, total = on_central_path(residuals, loss.widths, first_mu), 2.0 * loss.widths.sum()
    weights, rhs, step, targets = np.empty(n), np.empty(n), np.empty((5, n)), np.empty((2, n))
    projections = 0
    for _ in range(_MOST_STEPS):
        pulse()
        gap = kernels.predictor(point, loss.lower, weights, rhs)
        if not gap < np.inf:
            break
        equations, targets[:] = NormalEquations(design, weights), 0.0
        kernels.direction(point, weights, equations.solve(rhs)[1], targets, step)

        taken = step[4]
        undecided = ((taken > _UNDECIDED[0]) & (taken < _UNDECIDED[1])).any()
        if not undecided or gap < _LATE * first_mu * total:
            on_plane = taken < 0.5
            bounds = np.where(step[2] > 0.0, loss.upper, loss.lower)
            duals = np.where(on_plane, loss.lower + point[2], bounds)
            face = NormalEquations(design, weights * on_plane)
            if optimum := project(loss, face, coef, duals):
                return optimum._replace(unique=not undetermined(face, slopes).any()), coef
            if (projections := projections + 1) == _MOST_PROJECTIONS:
                break

        shrunk = kernels.gap_after(point, step, *step_lengths(step, 1.0)) / gap
        kernels.corrector(point, step, min(shrunk, 1.0) ** 3 * gap / total, weights, targets, rhs)
        move, change = equations.solve(rhs)
        kernels.direction(point, weights, change, targets, step)
        primal, dual = step_lengths(step, _SHARE_OF_STEP)
        if not np.isfinite(move).all():
            break
        kernels.advance(point, step, primal, dual)
        coef += primal * move
    return None, coef


def project(loss: SparseLoss, face: NormalEquations, coef: Floats, duals: Floats) -> Optimum | None:
    """Put the plane through the rows that weigh in `face`, and let their duals restore balance."""
    design, weights = loss.design, face.weights
    for _ in range(_REFINEMENTS):
        for _ in range(2):  # The second step removes the rounding of the first.
            coef = coef + face.solve(weights * design.residuals(loss.y, coef))[0]
        duals = duals - weights * face.solve(duals)[1]
        optimum = loss.check(loss.without_traces(coef), np.clip(duals, loss.lower, loss.upper))
        if optimum.is_proved:
            return optimum
    return None


def on_central_path(residuals: Floats, widths: Floats, mu: float) -> Floats:
    """The lines u, v, s and t that have these residuals. The duals do not balance yet."""
    sizes = np.abs(residuals)
    small = 2.0 * mu / (sizes + 2.0 * mu + np.hypot(sizes, 2.0 * mu))
    s, t = np.where(residuals > 0.0, [1.0 - small, small], [small, 1.0 - small])
    return np.array([mu / t, mu / s, widths * s, widths * t])


def step_lengths(step: Floats, share: float) -> tuple[float, float]:
    """The primal and the dual length of a step that goes at most this share of the way to zero."""
    return share / max(step[3].max(), share), share / max(step[4].max(), share)
