"""A guess at a long run of non-crossing quantiles, by HiGHS on the sparse dual program.

The joint program that certifies the answer is dense, so each of its rounds costs the cube of the
run's length. Here a row of data or an ordering constraint is a variable with p or 2p entries: how
far its dual moves from that of the separate fits. Each round adds those that are on the wrong side.
"""

from collections.abc import Sequence

import highspy
import numpy as np

from lpquant.runtime.floats import Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers.dense.highs import FARTHEST
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

_MOST_ROUNDS = 60
# HiGHS's default, in units of the typical residual. A guess needs no more.
_TOLERANCE = 1e-7


def guess_order(
    problem: Problem, separate: Sequence[Solution]
) -> tuple[Floats, list[Indices]] | None:
    """The coefficients at each tau, and for each pair the rows that hold it in order."""
    n, p, count = problem.n, problem.p, len(separate)
    Z = problem.conditioner.apply(problem.X) * np.sqrt(n)
    norms = np.hypot.reduce(Z, axis=1) + _TOLERANCE
    weights = np.ones(n) if problem.weights is None else problem.weights / problem.weights.mean()
    duals = np.array([fit.dual(problem) for fit in separate])
    start = np.array([fit.residuals(problem) for fit in separate])
    unit = np.median(np.abs(start[start != 0.0]))
    gaps, start = np.diff(start, axis=0) / unit, start / unit

    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.addRows(count * p, np.zeros(count * p), np.zeros(count * p), 0, [], [], [])

    def add(fits: Indices, entries: Floats, gains: Floats, lower: Floats, upper: Floats) -> None:
        size, width = entries.shape
        places = (p * fits[:, None] + np.arange(width)).ravel()
        costs, firsts = -np.clip(gains, -FARTHEST, FARTHEST), width * np.arange(size)
        highs.addCols(size, costs, lower, upper, entries.size, firsts, places, entries.ravel())

    batch = max(4 * p, int(np.sqrt(n * p) / 4))  # The rows that a round adds to each quantile.
    free, held = np.zeros(start.shape, bool), np.zeros(gaps.shape, bool)
    wrong, crossed = _greatest(-np.abs(start) / norms, batch), gaps > _TOLERANCE
    depths = gaps
    for _ in range(_MOST_ROUNDS):
        k, i = np.nonzero(wrong)
        add(k, Z[i], start[k, i], -weights[i] * duals[k, i], weights[i] * (1.0 - duals[k, i]))
        crossed &= _greatest(np.where(crossed, depths / norms, 0.0), p)
        k, i = np.nonzero(crossed)
        add(k, np.hstack([-Z[i], Z[i]]), gaps[k, i], np.zeros(k.size), np.full(k.size, float(n)))
        free, held = free | wrong, held | crossed
        highs.run()
        pulse()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        steps = -np.reshape(highs.getSolution().row_dual, (count, p))
        residuals = start - steps @ Z.T
        depths = np.diff(residuals, axis=0)
        misses = np.where(free, 0.0, np.maximum(residuals * (1.0 - duals), -residuals * duals))
        wrong = (misses > _TOLERANCE) & _greatest(misses / norms, batch)
        crossed = ~held & (depths > _TOLERANCE)
        if not (wrong.any() or crossed.any()):
            moves = unit * np.sqrt(n) * steps @ problem.conditioner.matrix
            binding = held & (depths > -_TOLERANCE)
            return moves + [fit.coef for fit in separate], [*map(np.flatnonzero, binding)]
    return None


def _greatest(values: Floats, count: int) -> np.ndarray:
    """Mark the `count` greatest values in each line."""
    marked, first = np.zeros(values.shape, bool), max(values.shape[1] - count, 0)
    np.put_along_axis(marked, np.argpartition(values, first, axis=1)[:, first:], True, axis=1)
    return marked
