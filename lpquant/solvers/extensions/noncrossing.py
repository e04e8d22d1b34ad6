"""Quantiles that are ordered at every row of the data (Bondell, Reich and Wang, 2010).

    minimise    the sum of the losses at τ₁ < τ₂ < …
    subject to  xᵢᵀ(βₖ₊₁ − βₖ) ≥ 0   for every row i and every k.

Few of these constraints bind. Starting from the separate fits, each round adds the worst of those
that are broken, and solves jointly each run of quantiles that constraints now link. Once none is
broken, the optimum under some of the constraints is the optimum under all.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lpquant.errors import CollinearError, SolverError
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.runtime.limits import has_room_for
from lpquant.runtime.progress import pulse
from lpquant.solvers.dense.highs import MOST_ROWS_FOR_WHOLE_LP
from lpquant.solvers.dense.screening import draw_sample, sample_size
from lpquant.solvers.extensions.joint import WORK_ARRAYS, JointProgram
from lpquant.solvers.extensions.separate import Extended
from lpquant.solvers.problem import Observations
from lpquant.solvers.restating import moved, near_zero
from lpquant.solvers.solution import Solution

# With this many times the rows of a sample, a joint fit to the sample is worth having as a start.
_WORTH_SAMPLING = 15
# From this many quantiles on, the joint program is solved as a sparse one. With many rows that
# takes more quantiles, since fewer of them cross.
_LONG_RUN = 15
# Up to here the dense program then settles the last digits, at a cost that grows as their cube.
_MOST_DENSE_COLUMNS = 400
# cvxpy is given the whole joint program up to this many rows over all quantiles: a few seconds.
_MOST_WHOLE_ROWS = 6_000


def uncross(extended: Extended, separate: Sequence[Solution], solver: str) -> list[Solution]:
    """The joint optimum, from the separate fits in order of tau. Those, if they do not cross."""
    _, starts, origin = near_zero(extended.problem, separate)
    if not any(_crossed(extended.data.X, a.coef, b.coef).size for a, b in pairwise(starts)):
        return list(separate)
    found = extended.with_rescaling(lambda own: _jointly(own, origin, starts, solver))
    return [
        own if new is start else extended.tidy(moved(new, origin) if origin.any() else new)
        for own, start, new in zip(separate, starts, found, strict=True)
    ]


def _jointly(
    extended: Extended, origin: Floats, separate: Sequence[Solution], solver: str
) -> list[Solution]:
    n, count = extended.data.n, len(separate)
    whole = solver == "cvxpy" and n <= min(MOST_ROWS_FOR_WHOLE_LP, _MOST_WHOLE_ROWS / count)
    joint = JointProgram(extended, origin, whole)
    data = joint.data
    if whole:
        return joint.solve(separate, [np.unique(data.X, axis=0)] * (count - 1), solver, close=False)
    order = _Order(data.X, joint.norms, separate)
    plain = not (extended.penalty.any() or extended.constraints.r.size)
    long = count >= max(_LONG_RUN, np.sqrt(data.n) / 12)
    guessed = (
        plain and long and has_room_for(32 * WORK_ARRAYS * count * data.n) and order.guess(joint)
    )
    if (
        guessed
        and count * data.p > _MOST_DENSE_COLUMNS
        and solver != "cvxpy"
        and order.is_ordered()
    ):
        return order.solutions
    if not guessed and data.n > _WORTH_SAMPLING * sample_size(data):
        X, y, weights, _ = draw_sample(extended.problem)
        with suppress(CollinearError, SolverError):  # The sample only saves time.
            sampled = replace(extended, data=Observations(X, y, weights))
            order.settle(JointProgram(sampled, origin), "simplex")
    order.settle(joint, solver, close=guessed)
    return order.solutions


class _Order:
    """The fits so far, and for each pair of neighbours the rows at which they are held in order."""

    def __init__(self, X: Floats, norms: Floats, separate: Sequence[Solution]) -> None:
        self.X, self.norms, self.solutions = X, norms, list(separate)
        self.rows = [np.empty(0, np.int64) for _ in separate[1:]]

    def guess(self, joint: JointProgram) -> bool:
        """Start from the optimum of the sparse program, unless rounding defeats it."""
        from lpquant.solvers.extensions.long_run import solve_run

        try:
            solutions, self.rows = solve_run(joint, self.solutions)
        except SolverError:
            return False
        for first, last in _linked_runs(self.rows):
            if first < last:
                self.solutions[first : last + 1] = solutions[first : last + 1]
        return True

    def is_ordered(self) -> bool:
        return not any(_crossed(self.X, a.coef, b.coef).size for a, b in pairwise(self.solutions))

    def settle(self, joint: JointProgram, solver: str, close: bool = False) -> None:
        """Solve and add constraints in turn, until no quantiles cross.

        `close`: the fits are next to the optimum.
        """
        pairs = range(len(self.rows))
        changed = [k for k in pairs if self.rows[k].size or self._add_rows(k)]
        while changed:
            for first, last in _linked_runs(self.rows):
                if any(first <= k < last for k in changed):
                    run, held = slice(first, last + 1), [self.X[i] for i in self.rows[first:last]]
                    self.solutions[run] = joint.solve(self.solutions[run], held, solver, close)
                    pulse()
            changed, close = [k for k in pairs if self._add_rows(k)], True

    def _add_rows(self, k: int) -> bool:
        """Hold a pair in order at the distinct rows where it crosses most deeply, if any."""
        lower, higher = self.solutions[k].coef, self.solutions[k + 1].coef
        crossed = np.setdiff1d(_crossed(self.X, lower, higher), self.rows[k], assume_unique=True)
        heights = self.X[crossed] @ (higher - lower) / self.norms[crossed]
        _, distinct = np.unique(heights, return_index=True)
        self.rows[k] = np.append(self.rows[k], crossed[distinct[: 2 * lower.size]])
        return bool(crossed.size)


def _crossed(X: Floats, lower: Floats, higher: Floats) -> Indices:
    """The rows at which the lower quantile lies above the higher by more than rounding."""
    fall = X @ (lower - higher)
    rows = np.flatnonzero(fall > 0.0)
    return rows[fall[rows] > ROUNDING * (np.abs(X[rows]) @ (np.abs(lower) + np.abs(higher)))]


def _linked_runs(ordered_at: Sequence[Indices]) -> list[tuple[int, int]]:
    """The first and the last quantile of each run that constraints join. It may be of one."""
    ends = [-1, *(k for k, rows in enumerate(ordered_at) if not rows.size), len(ordered_at)]
    return [(before + 1, last) for before, last in pairwise(ends)]
