"""The same problem in other terms, where double precision would blur it as it is given.

A response far from zero, such as Unix time or a plane through a huge outlier, rounds so coarsely
that rows merely near a plane count as on it. Its residuals from a nearby plane, taken in twice the
precision, have the same optima less that plane, and digits to spare.

Weights can be so unequal that the duals of light rows drown in the rounding of heavy ones.
Multiplying a row by s and dividing its weight by s changes no loss, and conditioning then gives
the directions that light rows decide their own scale.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lpquant.runtime.floats import ABSENT, EPSILON, ROUNDING, Floats, Indices, power_of_two
from lpquant.solvers.blocks import Block, residuals_of, times
from lpquant.solvers.constants import FAR, LIGHT
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# The rounding in the data itself explains residuals up to this share of |y| + |x|·|β|.
_DATA_ROUNDING = 4.0 * EPSILON
# Under wide weights, a larger imbalance than this may be a light row's whole dual. An ordinary
# fit misses by about 1e-17.
_BALANCED = 1e-14
# Rows are scaled down no further than this, so that their squares cannot underflow.
_LEAST_SCALE = 2.0**-60


def is_far(problem: Problem, solution: Solution) -> bool:
    """Whether the plane is so far from zero that it dwarfs the median residual."""
    ties = solution.plane_rows.size - problem.p
    if solution.extra_residuals.size:
        ties += int(np.count_nonzero(solution.extra_residuals == 0.0))
    # Outliers inflate the mean residual, but then any harm done would show as ties.
    dwarfs_mean = solution.height * problem.total_weight > FAR * solution.objective
    if not (ties or dwarfs_mean or solution.correction.size):
        return False
    probe = problem.probe
    sizes = np.abs(solution.residuals_in(probe))
    terms = np.abs(probe.y) + times(np.abs(probe.X), np.abs(solution.coef))
    if (clear := sizes > ROUNDING * terms).any():
        sizes = sizes[clear]
    elif 2 * np.count_nonzero(sizes > _DATA_ROUNDING * terms) < sizes.size:
        sizes = np.abs(probe.y - _median(probe.y))  # The fit looks perfect. Is y itself far?
    sizes = sizes[sizes > 0.0]
    return bool(sizes.size and solution.height / FAR > _median(sizes))


def less_plane(problem: Problem, origin: Floats) -> Problem:
    """The problem of y − X·origin, whose optima are those of y less `origin`."""
    rest = problem.changed(lambda block: replace(block, y=residuals_of(block, origin)))
    rest.start = np.zeros(problem.p)
    if (extra := problem.extra) is not None:
        rest.extra = extra._replace(y=residuals_of(Block(extra.X, extra.y), origin))
    return rest


def moved(solution: Solution, step: Floats) -> Solution:
    """The solution for a response that is higher by X·step. The sum keeps all its digits."""
    coef, correction = _two_sum(solution.coef, step)
    if solution.correction.size:
        coef, correction = _two_sum(coef, correction + solution.correction)
    return solution._replace(coef=coef, correction=correction, kept_fitted=ABSENT)


def near_zero(
    problem: Problem, solutions: Sequence[Solution]
) -> tuple[Problem, Sequence[Solution], Floats]:
    """The same fits about a new origin of the coefficients, if they are far, and that origin."""
    middle = solutions[len(solutions) // 2]
    if not is_far(problem, middle):
        return problem, solutions, np.zeros(problem.p)
    origin = middle.coef
    return less_plane(problem, origin), [moved(fit, -origin) for fit in solutions], origin


def has_wide_weights(problem: Problem) -> bool:
    return problem.lightest < LIGHT * problem.heaviest


def light_rows_decide(problem: Problem, solutions: Sequence[Solution]) -> bool:
    """Whether some of these solutions rest on duals that have lost digits."""
    if any(solution.certificate.imbalance >= _BALANCED for solution in solutions):
        return True
    # Looking up a weight may cost a pass, but a row weighs at least as much as its dual.
    light = LIGHT * problem.heaviest
    small = np.hstack([fit.plane_rows[np.abs(fit.plane_duals) < light] for fit in solutions])
    doubtful = np.intersect1d(small, np.hstack([fit.basis for fit in solutions]))
    return bool(doubtful.size and _weights_of(problem, doubtful).min() < light)


def level_weights(problem: Problem) -> Problem:
    """The problem with its weights moved into the rows, by powers of two, which round nothing."""
    return problem.changed(partial(_levelled, problem.heaviest)).conditioned(problem.extra)


def from_level_weights(problem: Problem, solutions: Sequence[Solution]) -> list[Solution]:
    """Solutions of `level_weights(problem)` as those of `problem`."""
    plane = np.unique(np.hstack([fit.plane_rows for fit in solutions]))
    scales = _scales(_weights_of(problem, plane), problem.heaviest)
    duals = [fit.plane_duals * scales[np.searchsorted(plane, fit.plane_rows)] for fit in solutions]
    return [
        fit._replace(plane_duals=own, kept_fitted=ABSENT)
        for fit, own in zip(solutions, duals, strict=True)
    ]


def _median(values: Floats) -> float:
    return float(np.partition(values, values.size // 2)[values.size // 2])


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b rounded, and exactly what the rounding left out (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _scales(weights: Floats, heaviest: float) -> Floats:
    return np.maximum(power_of_two(weights) / power_of_two(np.array(heaviest)), _LEAST_SCALE)


def _levelled(heaviest: float, block: Block) -> Block:
    if not block.weights.size:  # A probe, which the new problem draws afresh.
        return block
    scales = _scales(block.weights, heaviest)
    return Block(block.X * scales[:, None], block.y * scales, block.weights / scales, block.first)


def _weights_of(problem: Problem, rows: Indices) -> Floats:
    """The weights of these rows, which are in order."""

    def task(block: Block) -> Floats:
        own = rows - block.first
        return block.weights[own[(own >= 0) & (own < len(block.y))]]

    return np.concatenate(problem.rows.map(task))
