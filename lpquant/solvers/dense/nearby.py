"""Batches whose optima all lie near a known plane: other weights, or a window that slides.

One screening then serves many members. Only the rows with a small |r|/ℓ are kept, and the others
become a linear term. If the plane moves by θ in whitened coordinates, a residual changes by at
most ℓ‖θ‖. So while ‖θ‖ is within the least |r|/ℓ that was left out, no such row has changed
sides, and the certificate of the kept rows holds for all rows without a pass over them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lpquant.errors import LpquantError
from lpquant.runtime.floats import Floats, Indices
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers import kernels
from lpquant.solvers.blocks import Block
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.constants import SMALLEST
from lpquant.solvers.dense.batch import Batch
from lpquant.solvers.problem import Problem

# Screening pays for its steps in Python from this many rows in a window, and so many a column.
_FEWEST_ROWS, _ROWS_PER_COLUMN = 600, 60
# Small windows go to the threads in runs of this many, on any number of threads alike.
_RUN = 96
# A screening of n rows serves this many times √n windows, and its coordinates so many screenings.
_WINDOWS_PER_ROOT, _SCREENINGS = 1.5, 16


class _Screen:
    """Rows in the coordinates of a conditioner, which need not be their own."""

    def __init__(self, conditioner: Conditioner, X: Floats, y: Floats) -> None:
        self.conditioner, self.y = conditioner, y
        self.X, norms = conditioner.prepare(Block(X, y))
        self.norms, self._to_whitened = np.maximum(norms, SMALLEST), np.linalg.inv(conditioner.last)

    def split(
        self, plane: Floats, tau: float, count: int, rows: slice, first: int | None = None
    ) -> tuple[Indices, Floats, float]:
        """The rows to keep, `count` of them among the `first`; the others' duals; the radius."""
        residuals = self.y[rows] - self.X[rows] @ plane
        distances = np.abs(residuals) / self.norms[rows]
        count = min(count, distances[:first].size - 1)
        radius = np.partition(distances[:first], count)[count]
        kept, duals = np.flatnonzero(distances <= radius), np.where(residuals < 0.0, tau - 1, tau)
        duals[kept] = 0.0
        return kept, duals, radius

    def within(self, coefs: Floats, plane: Floats, radius: float) -> np.ndarray:
        """Whether each of these planes leaves the other rows on their sides. NaN does not."""
        return np.hypot.reduce((coefs - plane) @ self._to_whitened, axis=1) <= radius


def reweighter(problem: Problem, tau: float, coef: Floats) -> Callable[[Floats], Floats]:
    """From lines of weights to the optimum under each, NaN if it has none. `coef` is near them."""
    whole = partial(Batch(problem.X, problem.y, None, problem.conditioner).solve, [tau], start=coef)
    n, screen = problem.n, _Screen(problem.conditioner, problem.X, problem.y)
    plane, splits = problem.conditioner.to_straightened(coef), {}
    fewest = math.ceil(n * kernels.share_within_error(tau, problem.p / n))

    def solve(weights: Floats) -> Floats:
        coefs, left, count = np.empty((len(weights), coef.size)), np.arange(len(weights)), fewest
        while left.size and 8 * count < n:
            if count not in splits:
                splits[count] = screen.split(plane, tau, count, slice(None))
            kept, duals, radius = splits[count]
            own = weights if left.size == len(weights) else weights[left]
            found = Batch(screen.X[kept], screen.y[kept]).solve(
                [tau], weights=own[:, kept], linear=(own * duals) @ screen.X, start=plane
            )[:, 0]
            coefs[left] = problem.conditioner.from_straightened(found)
            left, count = left[~screen.within(found, plane, radius)], 3 * count
        if left.size:
            coefs[left] = whole(weights=weights[left])[:, 0]
        return coefs

    return solve


def solve_windows(batch: Batch, taus: Sequence[float], spans: Indices) -> Floats:
    """As `Batch.solve`, for spans whose ends never move back. No row affects an earlier span."""
    p = batch.X.shape[1]
    coefs, sizes = np.empty((len(spans), len(taus), p)), spans[:, 1] - spans[:, 0]
    large = sizes >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * p)

    def small_ones(run: Indices) -> None:
        coefs[run] = batch.solve(taus, spans=spans[run], solver="auto")

    def large_ones(t: int) -> None:
        coefs[large, t] = _slide(batch, taus[t], spans[large])

    small = np.flatnonzero(~large)
    map_in_threads(small_ones, [small[i : i + _RUN] for i in range(0, small.size, _RUN)])
    map_in_threads(large_ones, range(len(taus) if large.any() else 0))
    return coefs


def _slide(batch: Batch, tau: float, spans: Indices) -> Floats:
    """Fit one window on all of its rows, and go on by screening for as long as that holds."""
    coefs, done = np.full((len(spans), batch.X.shape[1]), np.nan), 0
    while done < len(spans):
        first, last = spans[done]
        start = coefs[done - 1] if done and not np.isnan(coefs[done - 1]).any() else None
        coefs[done] = batch.solve([tau], spans=spans[done : done + 1], start=start)[0, 0]
        done += 1
        if done == len(spans) or np.isnan(coefs[done - 1]).any():
            continue
        try:
            conditioner = Problem(batch.X[first:last], batch.y[first:last]).conditioner
        except LpquantError:
            continue
        at_once = math.ceil(_WINDOWS_PER_ROOT * math.sqrt(last - first))
        ahead = spans[done : done + _SCREENINGS * at_once]
        rows = slice(first, ahead[-1, 1])
        screen = _Screen(conditioner, batch.X[rows], batch.y[rows])
        weights = None if batch.weights is None else batch.weights[rows]
        plane = conditioner.to_straightened(coefs[done - 1])
        found = _follow(screen, weights, tau, ahead - first, plane, at_once)
        coefs[done : done + len(found)] = conditioner.from_straightened(found)
        done += len(found)
    return coefs


def _follow(
    screen: _Screen, weights: Floats | None, tau: float, spans: Indices, plane: Floats, at_once: int
) -> Floats:
    """The fits of the first spans, up to one for which screening fails even with many rows."""
    coefs, done, p = np.empty((len(spans), plane.size)), 0, plane.size
    # So many rows lie between two planes whose windows differ by `at_once` rows at each end.
    count = math.ceil(p * (2.0 + 2.5 * math.sqrt(2.0 * at_once * tau * (1.0 - tau))))
    while done < len(spans):
        first = spans[done, 0]
        starts, ends = (spans[done : done + at_once] - first).T
        if 2 * count > ends[0]:
            break
        rows = slice(first, first + ends[-1])
        kept, duals, radius = screen.split(plane, tau, count, rows, ends[0])
        X, w = screen.X[rows], None if weights is None else weights[rows]
        duals = duals if w is None else duals * w
        linear = duals[: ends[0]] @ X[: ends[0]] + _since(duals, X, ends) - _since(duals, X, starts)
        found = Batch(X[kept], screen.y[rows][kept], None if w is None else w[kept]).solve(
            [tau], spans=np.searchsorted(kept, np.column_stack([starts, ends])), linear=linear
        )[:, 0]
        held = int(np.argmin(np.append(screen.within(found, plane, radius), False)))
        coefs[done : done + held], done = found[:held], done + held
        plane = found[held - 1] if held else plane
        count = count if 2 * held > len(found) else math.ceil(1.5 * count)
    return coefs[:done]


def _since(duals: Floats, X: Floats, marks: Indices) -> Floats:
    """Σ d·x over the rows from the first of these marks up to each."""
    rows, sums = slice(marks[0], marks[-1]), np.zeros((marks[-1] - marks[0] + 1, X.shape[1]))
    np.cumsum(duals[rows, None] * X[rows], axis=0, out=sums[1:])
    return sums[marks - marks[0]]
