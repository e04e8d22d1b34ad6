"""Confidence intervals that invert the rank-score test (Koenker, 1994).

The least loss with β_j held at t is convex and piecewise linear in t, and its slope is the test's
score. So the kink t_K at which the slope passes a critical value λ is the β_j of a single fit, of
the loss less λ·β_j. Parametric pivots from there give the slopes on both sides and the kink before.
None of these depends on which basis describes a plane, and so none on the order of the rows.
"""

import math

import numpy as np

from lpquant.inference.bands import critical_value
from lpquant.inference.covariance import NotEstimable
from lpquant.inference.rank_path import has_several_paths, last_change
from lpquant.inference.sums import gram
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.dense.parametric import Path, at_solution, branch
from lpquant.solvers.dense.working_set import WorkingSet
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# Below this many cells in the design, the time goes to Python and threads only get in the way.
_CELLS_FOR_THREADS = 50_000
# Values of the test statistic that are closer than this count as one.
_SAME_SLOPE = 1e-10


@one_blas_thread
def rank_intervals(
    problem: Problem, solution: Solution, level: float, densities: Floats | None = None
) -> tuple[Floats, Floats]:
    """The lower and upper bound for each coefficient; infinite where the test never rejects.

    Parameters
    ----------
    problem, solution
        A fit whose rows are in memory.
    level : float
        The confidence level.
    densities : ndarray, optional
        For errors that are not iid: the positive density of each weighted row at its quantile.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
    >>> low, high = rank_intervals(fit.model.problem, fit.solution, 0.9)
    >>> low.round(4).tolist(), high.round(4).tolist()
    ([53.2592, 0.487], [114.0116, 0.602])
    """
    if problem.n <= problem.p:
        raise NotEstimable("there are no more rows than coefficients")
    fit, tau = at_solution(problem, solution), solution.tau
    # β_j is column j of W times θ. Only the direction of that column matters.
    axes = (problem.conditioner.matrix / np.hypot.reduce(problem.conditioner.matrix, axis=0)).T
    spreads = math.sqrt(tau * (1.0 - tau)) * _score_lengths(fit, axes, densities)
    critical = critical_value(problem.n - problem.p, level)

    with Progress("Inverting the rank test", total=2 * problem.p) as progress:

        def bounds(j: int) -> list[float]:
            tilt = spreads[j] * axes[j]
            found = [_bound(fit, tau, j, side * tilt, critical, side) for side in (-1, 1)]
            progress.advance(2)
            return found

        terms = range(problem.p)
        large = problem.n * problem.p > _CELLS_FOR_THREADS
        low, high = np.array(map_in_threads(bounds, terms) if large else [*map(bounds, terms)]).T
    return np.minimum(low, solution.coef), np.maximum(high, solution.coef)


def _score_lengths(fit: WorkingSet, axes: Floats, densities: Floats | None) -> Floats:
    """√q: the length of what is left of each weighted column after regressing it on the others."""
    Z, weights = fit.program.columns.T, fit.problem.weights
    weights = np.ones(len(Z)) if weights is None else weights
    largest = weights.max()
    scale = weights / largest
    plain = gram(Z, scale)
    metric = plain if densities is None else gram(Z, scale * np.sqrt(densities / densities.max()))
    try:
        leftovers = np.linalg.solve(metric, axes.T)
    except np.linalg.LinAlgError:
        leftovers = np.full(metric.shape, np.nan)
    leftovers /= np.einsum("jk,kj->j", axes, leftovers)
    squares = np.einsum("kj,kj->j", leftovers, plain @ leftovers)
    if not (squares > 0.0).all():
        raise NotEstimable("too few rows carry nearly all of the weight")
    return largest * np.sqrt(squares)


def _bound(
    fit: WorkingSet, tau: float, j: int, direction: Floats, critical: float, side: int
) -> float:
    """One end of the interval. `direction` is scaled so that λ is the test statistic |T|."""
    tilted = branch(fit)
    tilted.program.linear = critical * direction
    if not tilted.solve():
        return side * math.inf
    kink = float(tilted.original_coef()[j])

    inwards = Path(branch(tilted), -direction, -critical)
    accepted = inwards.cross(0.0)
    if accepted is None or not accepted.bounded:
        return kink  # The statistic leaps past the critical value at the estimate itself.
    while (same := inwards.cross(min(accepted.at + _SAME_SLOPE, 0.0))) and same.bounded:
        pass  # Several pivots at one slope pass through points that are no kinks.
    kink_before = float(inwards.working.original_coef()[j])
    if has_several_paths(inwards.working):
        change = last_change(fit.problem, tau, j, float(fit.original_coef()[j]), kink)
        kink_before = side * max(side * kink_before, side * change)
    rejected = Path(tilted, direction, critical).cross(math.inf)
    below, above = -accepted.at, math.inf if rejected is None else rejected.at
    share = (critical - below) / (above - below) if above > below else 1.0
    return kink_before + share * (kink - kink_before)
