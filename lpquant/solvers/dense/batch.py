"""Many problems that differ a little, without the cost of Python for each.

Groups, bootstraps, replicate weights, rolling windows and censored grids are all batches. One
kernel fits the members in turn, and hands any that needs more care to `solve`.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from lpquant.errors import LpquantError
from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.constants import MOST_ROWS_FOR_R_VERTEX, OPTIMAL, UNFINISHED
from lpquant.solvers.dense.simplex import WORK_PER_RUN
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem

_NO_MATRIX = np.empty((0, 0))
# A fit takes about this many multiplications for each of its rows times its columns squared.
_WORK_PER_FIT = 10


class Batch:
    """Rows from which the members of any number of batches are made. Threads may share it.

    `conditioner` is that of all the rows, if a `Problem` has it already.

    Examples
    --------
    >>> batch = Batch(np.ones((5, 1)), np.array([1.0, 2.0, 4.0, 8.0, 16.0]))
    >>> batch.solve([0.5], spans=np.array([[0, 3], [1, 4], [2, 5]])).ravel()
    array([2., 4., 8.])
    >>> batch.solve([0.5], weights=np.array([[9.0, 1, 1, 1, 1], [0, 0, 0, 1, 2]])).ravel()
    array([ 1., 16.])
    """

    def __init__(
        self,
        X: Floats,
        y: Floats,
        weights: Floats | None = None,
        conditioner: Conditioner | None = None,
    ) -> None:
        self.X, self.y, self.weights, self._conditioner = X, y, weights, conditioner

    def solve(
        self,
        taus: Sequence[float],
        *,
        spans: Indices | None = None,
        weights: Floats | None = None,
        y: Floats | None = None,
        linear: Floats | None = None,
        start: Floats | None = None,
        solver: str = "simplex",
        duals: Floats | None = None,
    ) -> Floats:
        """Certified coefficients by member, tau and column; NaN for a member that has no optimum.

        Parameters
        ----------
        spans : ndarray, optional
            For each member, its first row and one past its last. The default is all the rows.
        weights, y : ndarray, optional
            For each member, a value for each of all the rows. Rows of weight zero are absent.
        linear : ndarray, optional
            For each member, the term of `Loss`: linearᵀβ is taken off its loss.
        start : ndarray, optional
            A plane near every optimum. Otherwise a member starts at the basis of the one before,
            if their rows overlap.
        solver : str
            As in `solve`, which would choose the same vertex among several optima.
        duals : ndarray, optional
            Zeros by member, tau and row, to be filled with the duals in [w(τ − 1), wτ].
        """
        from lpquant.solvers.kernels.batch import fit_members

        (n, p), shared = self.X.shape, spans is None
        count = max((len(own) for own in (spans, weights, y, linear) if own is not None), default=1)
        spans = (
            np.tile([0, n], (count, 1)) if spans is None else np.array(spans, np.int64, order="C")
        )
        y, weights = _lines(y, self.y), _lines(weights, self.weights)
        linear = _lines(linear, np.zeros(p))
        coefs, statuses = np.full((count, len(taus), p), np.nan), np.full(count, UNFINISHED)

        X, own_linear, own_start, rows = (
            self.X,
            linear,
            start,
            (_NO_MATRIX, _NO_MATRIX, ABSENT, 0.0),
        )
        if shared:
            conditioner, X, columns, norms = self._conditioned
            own_linear = np.ascontiguousarray(conditioner.straighten(linear))
            own_start = None if start is None else conditioner.to_straightened(start)
            rows = np.array(conditioner.last), columns, norms, conditioner.precision
        sizes = spans[:, 1] - spans[:, 0]
        work = _WORK_PER_FIT * len(taus) * p * p * sizes
        suits = (
            (sizes >= p) & (work <= 10 * WORK_PER_RUN * len(taus)) & (solver in ("auto", "simplex"))
        )
        if solver == "auto" or not shared:  # `solve` screens a large problem more cheaply.
            suits &= sizes <= MOST_ROWS_FOR_R_VERTEX
        members = np.flatnonzero(suits)
        runs = np.flatnonzero(np.diff(np.cumsum(work[members]) // WORK_PER_RUN)) + 1
        r_vertex = solver == "auto" and not linear.any()
        plane = ABSENT if own_start is None else np.array(own_start, float)
        out = coefs, np.empty((0, 0, 0)) if duals is None else duals, statuses
        for run in np.split(members, runs):
            given = X, y, weights, own_linear, spans, run, np.array(taus, float), plane, r_vertex
            fit_members(*given, *rows, *out)
            pulse()
        if shared:
            coefs = conditioner.from_straightened(coefs)

        coefs[statuses != OPTIMAL] = np.nan
        for k in np.flatnonzero(statuses == UNFINISHED):
            span, own_duals = np.arange(*spans[k]), None if duals is None else duals[k]
            own_y, own_weights, term = (lines[k % len(lines)] for lines in (y, weights, linear))
            with suppress(LpquantError):
                coefs[k] = self._alone(span, own_y, own_weights, term, taus, solver, own_duals)
            pulse()
        return coefs

    @cached_property
    def _conditioned(self) -> tuple[Conditioner, Floats, Floats, Floats]:
        conditioner = self._conditioner or Problem(self.X, self.y).conditioner
        straight, norms = conditioner.straighten(self.X), np.empty(len(self.y))
        return conditioner, straight, conditioner.whiten(straight, norms), norms

    def _alone(
        self,
        rows: Indices,
        y: Floats,
        weights: Floats,
        linear: Floats,
        taus: Sequence[float],
        solver: str,
        duals: Floats | None,
    ) -> list[Floats]:
        rows = rows[weights[rows] > 0.0] if weights.size else rows
        extra = Loss(self.X[:0], ABSENT, ABSENT, ABSENT, linear) if linear.any() else None
        problem = Problem(
            self.X[rows], y[rows], weights[rows] if weights.size else None, None, extra
        )
        solutions = solve(problem, taus, solver)
        for fit, out in zip(solutions, () if duals is None else duals, strict=False):
            out[rows] = problem.row_weights * (fit.dual(problem) - (1.0 - fit.tau))
        return [fit.coef for fit in solutions]


def _lines(each: Floats | None, common: Floats | None) -> Floats:
    """A line for each member, or else one for all."""
    lines = each if each is not None else ABSENT[None] if common is None else common[None]
    return np.ascontiguousarray(lines, float)
