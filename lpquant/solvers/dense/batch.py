"""Many problems that differ a little, without the cost of Python for each.

Groups, bootstraps, replicate weights, rolling windows and censored grids are all batches. One
kernel fits the members in turn, and hands any that needs more care to `solve`.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lpquant.errors import InputError, LpquantError
from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers import kernels
from lpquant.solvers.blocks import gram_of
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.constants import LARGEST, MOST_ROWS_FOR_R_VERTEX, SMALLEST, TABLE_LINES
from lpquant.solvers.dense.simplex import WORK_PER_RUN
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem

_NO_MATRIX = np.empty((0, 0))
# A fit takes about as long as (p + this)² multiplications for each of its rows.
_OVERHEAD = 20
# Rounding alone leaves a singular Gram matrix a magnification above this.
_SINGULAR = 1e6


class _Members(NamedTuple):
    """The first three have a line for each member, or one line for all."""

    y: Floats
    weights: Floats
    linear: Floats
    spans: Indices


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
        count = max((len(own) for own in (spans, weights, y, linear) if own is not None), default=1)
        rows = np.full((count, 2), [0, len(self.y)]) if spans is None else spans
        own = _lines(y, self.y), _lines(weights, self.weights)
        no_term = np.zeros(self.X.shape[1])
        members = _Members(*own, _lines(linear, no_term), np.array(rows, np.int64, order="C"))
        # The kernel does not check its bounds.
        assert 0 <= members.spans.min(initial=0) <= members.spans.max(initial=0) <= len(self.y)
        assert {members.y.shape[1], members.weights.shape[1] or len(self.y)} == {len(self.y)}
        out = np.empty((0, 0, 0)) if duals is None else duals
        coefs, solved = self._together(members, spans is None, taus, start, solver, out)
        coefs[~solved] = np.nan
        for k in np.flatnonzero(~solved).tolist():
            own_weights = members.weights[k % len(members.weights)]
            with suppress(LpquantError):
                if spans is not None or not self._loses_rank(own_weights):
                    coefs[k] = self._alone(members, k, taus, solver, out)
            pulse()
        return coefs

    @cached_property
    def _conditioned(self) -> tuple[Conditioner, Floats, Floats, Floats]:
        conditioner = self._conditioner or Problem(self.X, self.y).conditioner
        straight, norms = conditioner.straighten(self.X), np.empty(len(self.y))
        return conditioner, straight, conditioner.whiten(straight, norms), norms

    def _together(
        self,
        members: _Members,
        all_rows: bool,
        taus: Sequence[float],
        start: Floats | None,
        solver: str,
        duals: Floats,
    ) -> tuple[Floats, np.ndarray]:
        """The kernel's coefficients, and whom it solved. Its runs are short enough for Ctrl-C."""
        from lpquant.solvers.kernels.batch import fit_members

        X, (n, p), r_vertex = self.X, self.X.shape, solver == "auto" and not members.linear.any()
        plane = ABSENT if start is None else np.array(start, float)
        shared: tuple[Any, ...] = _NO_MATRIX, _NO_MATRIX, ABSENT, 0.0, _NO_MATRIX
        if all_rows:  # They are conditioned once, and measured once if the members start alike.
            conditioner, X, columns, norms = self._conditioned
            linear = np.ascontiguousarray(conditioner.straighten(members.linear))
            members, at_start = members._replace(linear=linear), _NO_MATRIX
            plane = conditioner.to_straightened(plane) if plane.size else plane
            if plane.size and len(members.y) == 1:
                (at_start := work_array(TABLE_LINES, n)).fill(1.0)
                kernels.measure(X, members.y[0], plane, 0, at_start, work_array(n))
            shared = np.array(conditioner.last), columns, norms, conditioner.precision, at_start

        # `solve` is the better for a large problem of its own, and for one that takes seconds.
        sizes = members.spans[:, 1] - members.spans[:, 0]
        most = n if all_rows and solver != "auto" else MOST_ROWS_FOR_R_VERTEX
        most = min(most, WORK_PER_RUN // p**2) if solver in ("auto", "simplex") else 0
        chosen = np.flatnonzero((p <= sizes) & (sizes <= most))
        longest = int(sizes.max(initial=1, where=sizes <= most))
        at_once = 1 + WORK_PER_RUN // (len(taus) * longest * (p + _OVERHEAD) ** 2)

        coefs, solved = np.zeros((sizes.size, len(taus), p)), np.zeros(sizes.size, bool)
        room = work_array(TABLE_LINES * longest)
        task = np.array(taus, float), plane, r_vertex, *shared, room, coefs, duals, solved
        for first in range(0, chosen.size, at_once):
            arguments: Any = X, *members, chosen[first : first + at_once], *task
            fit_members(*arguments)
            pulse()
        return conditioner.from_straightened(coefs) if all_rows else coefs, solved

    def _loses_rank(self, weights: Floats) -> bool:
        """Whether well-conditioned rows lack a column without those of weight zero.

        Resamples often lose a rare level, and `solve` would take far longer to say so.
        """
        if self._conditioned[0].stages or weights.all():
            return False
        p, gram = self.X.shape[1], gram_of(self.X, self.y, np.sign(weights))
        return kernels.inverse_factor(gram, np.empty((p, p))) > _SINGULAR

    def _alone(
        self, members: _Members, k: int, taus: Sequence[float], solver: str, duals: Floats
    ) -> list[Floats]:
        y, weights, linear = (lines[k % len(lines)] for lines in members[:3])
        rows = np.arange(*members.spans[k])
        rows = rows[weights[rows] > 0.0] if weights.size else rows
        extra = Loss(self.X[:0], ABSENT, ABSENT, ABSENT, linear) if linear.any() else None
        problem = Problem(
            self.X[rows], y[rows], weights[rows] if weights.size else None, extra=extra
        )
        if weights.size and not SMALLEST <= problem.heaviest <= LARGEST:
            raise InputError("The weights are too far from 1 for double precision.")
        solutions = solve(problem, taus, solver)
        for t, fit in enumerate(solutions if duals.size else ()):
            duals[k, t, rows] = problem.row_weights * (fit.dual(problem) - (1.0 - fit.tau))
        return [fit.coef for fit in solutions]


def _lines(each: Floats | None, common: Floats | None) -> Floats:
    """A line for each member, or else one for all."""
    lines = each if each is not None else ABSENT[None] if common is None else common[None]
    return np.ascontiguousarray(lines, float)
