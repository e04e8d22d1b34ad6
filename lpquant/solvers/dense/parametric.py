"""Follow the optimum while the loss is tilted by a growing linear term.

Under the term −λ·directionᵀθ the plane stays where it is and the basis duals move linearly, until
one of them reaches a bound. Just past that knot, the ordinary simplex makes the pivot.
"""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers.constants import LOWER, UPPER
from lpquant.solvers.dense.program import Vertex
from lpquant.solvers.dense.simplex import simplex
from lpquant.solvers.dense.working_set import Subset, WorkingSet
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# How far past its bound a dual is pushed, in units of the rounding that the simplex forgives.
_OVERSHOOT = 3.0
# With more tied rows than this for each column, a search beats changing their sides one by one.
_MANY_TIES = 30
# Further steps in λ for a vertex that cannot be certified right at its knot.
_NUDGES = (1e-12, 1e-11, 1e-10, 1e-9)


class Knot(NamedTuple):
    """Where a plane stops being optimal. Unless `bounded`, no other plane takes over."""

    at: float
    bounded: bool


def at_solution(problem: Problem, solution: Solution) -> WorkingSet:
    """All rows, with the plane at the solution."""
    working = WorkingSet(problem, Subset.of(problem), solution.tau, problem.start)
    working.settle(Vertex(working.program, solution.basis))
    return working


def branch(working: WorkingSet) -> WorkingSet:
    """A working set of the same rows whose plane moves independently."""
    twin, program = copy.copy(working), working.program
    twin.program = replace(program, table=program.table.copy(), shift=program.shift.copy())
    twin.fitted, twin.vertex = np.empty_like(working.fitted), copy.copy(working.vertex)
    for name in ("basis", "edges", "duals"):  # `deepcopy` takes ten times as long.
        setattr(twin.vertex, name, getattr(twin.vertex, name).copy())
    return twin


class Path:
    """The optima as λ grows from `at`, where the working set's vertex must be certified."""

    def __init__(self, working: WorkingSet, direction: Floats, at: float) -> None:
        program = working.program
        self.working, self.direction, self.at = working, direction, at
        self._basis_since = at
        self._origin = program.linear - at * direction
        self._length = float(np.hypot.reduce(direction))
        largest = np.maximum(-program.table[LOWER], program.table[UPPER])
        self._dual_norm = math.sqrt(program.screened_squares + np.square(largest).sum())
        self._pivots = 0

    def cross(self, end: float) -> Knot | None:
        """Go on to the next plane, and certify it. None if this one is optimal up to `end`."""
        working, program = self.working, self.working.program
        start = working.coef
        if working.on_plane > _MANY_TIES * self.direction.size:
            self._skip_ties(end)
        while True:
            self._basis_since, beyond = self._next_bound()
            if beyond >= end:
                return None
            self._tilt(beyond)
            working.vertex.moves, shift = 0, program.shift.copy()
            vertex = simplex(program, working.vertex)
            if vertex is None:
                return Knot(self._basis_since, bounded=False)
            if self._refactor_if_due(vertex) or vertex.moves:
                bounded = self._settle(shift)
                moved = vertex is not working.vertex or vertex.moves
                changes = np.abs(working.coef - start) > ROUNDING * np.abs(start)
                if (moved and changes.any()) or not bounded:
                    return Knot(self._basis_since, bounded)
            pulse()

    def _settle(self, shift: Floats) -> bool:
        """Certify the vertex, or else one that is reached afresh from a little further on.

        Extreme leverage needs duals clear of their bounds, and near ties a basis chosen anew.
        `shift` is the program's at the plane that was last certified.
        """
        working, program = self.working, self.working.program
        vertex: Vertex | None = working.vertex
        certified, precision = working.coef, program.precision
        for nudge in _NUDGES:
            try:
                return working.settle(vertex)
            except SolverError:
                program.precision, program.shift = precision, shift.copy()
                self._tilt(self.at + nudge)
                working.place(certified)
                vertex = simplex(program)
        return working.settle(vertex)

    def _tilt(self, at: float) -> None:
        self.at = at
        self.working.program.linear = self._origin + at * self.direction

    def _next_bound(self) -> tuple[float, float]:
        """The λ at which a basis dual next reaches a bound, and a λ at which that shows."""
        program, vertex = self.working.program, self.working.vertex
        rates = np.einsum("jk,k->j", vertex.edges, self.direction)
        rounding = program.precision * np.sqrt(np.einsum("jk,jk->j", vertex.edges, vertex.edges))
        bounds = program.table[np.where(rates > 0.0, LOWER, UPPER), vertex.basis]
        room, speeds = np.abs(vertex.duals - bounds), np.abs(rates)
        steps = np.divide(
            room + _OVERSHOOT * self._dual_norm * rounding,
            speeds,
            out=np.full(rates.size, math.inf),
            where=speeds > self._length * rounding,
        )
        slot = steps.argmin()
        if steps[slot] == math.inf:
            return math.inf, math.inf
        # A dual that is at its bound already got there at the last knot.
        reached = self.at + room[slot] / speeds[slot] if room[slot] else self._basis_since
        return float(reached), max(float(self.at + steps[slot]), math.nextafter(self.at, math.inf))

    def _refactor_if_due(self, vertex: Vertex) -> bool:
        """Clear the rounding in the edges, as often as that costs less than the pivots do."""
        p, m = self.working.program.columns.shape
        self._pivots += 1
        if self._pivots * m < p * p:
            return False
        self._pivots = 0
        vertex.refactor(self.working.program)
        return True

    def _skip_ties(self, end: float) -> None:
        """Close in on the λ at which a plane with many rows on it stops being optimal."""
        working, table = self.working, self.working.program.table
        # About the change in λ that takes one row from one side to the other.
        typical_row = np.mean((table[UPPER] - table[LOWER]) * working.program.norms)
        shortest = float(typical_row) / (self._length * self.direction.size)
        good, stride, growth = self.at, 8.0 * shortest, 4.0
        while stride > shortest:
            if good + stride < end and self._holds_at(good + stride):
                self._basis_since = good = self.at
            else:
                growth = 0.5
            stride *= growth
        if not self._holds_at(good):
            self._settle(working.program.shift.copy())

    def _holds_at(self, at: float) -> bool:
        self._tilt(at)
        self.working.vertex.refactor(self.working.program)
        return self.working.certify(self.working.vertex)
