"""The simplex's driver: runs of pivots, short enough for Ctrl-C, with a bound on their number."""

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers import kernels
from lpquant.solvers.constants import (
    BARRODALE_ROBERTS,
    OPTIMAL,
    STEEPEST_EDGE,
    UNBOUNDED,
    UNFINISHED,
)
from lpquant.solvers.dense.program import Program, Vertex

NO_ROWS = np.empty(0, np.int64)

# Multiplications between two returns to Python: about a tenth of a second.
WORK_PER_RUN = 400_000_000
# Taking ties in R's order costs the square of their number.
_MOST_ROWS_IN_ORDER = 10_000


def run_pivots(program: Program, vertex: Vertex, rule: int) -> int:
    """Pivot from a plane through the vertex's rows, and return how that ended."""
    p, m = program.columns.shape
    order = np.arange(m) if rule == BARRODALE_ROBERTS and m <= _MOST_ROWS_IN_ORDER else NO_ROWS
    budget = kernels.pivot_budget(p)
    runs_between_refactors = 1 + budget * p * (m + 3 * p) // WORK_PER_RUN
    budget = 1 + budget // runs_between_refactors
    for run in range(1, 20 * runs_between_refactors):
        status, moves, vertex.flat, vertex.imbalance = kernels.pivot(
            program.columns,
            program.table,
            program.linear,
            program.screened_squares,
            program.precision,
            vertex.basis,
            vertex.edges,
            vertex.duals,
            program.shift,
            rule,
            order,
            budget,
        )
        vertex.moves += moves
        if status != UNFINISHED:
            return status
        pulse()
        if run % runs_between_refactors == 0:
            if rule == BARRODALE_ROBERTS:
                break  # That path can stall among ties.
            vertex.refactor(program)
    return UNFINISHED


def simplex(program: Program, vertex: Vertex | None = None) -> Vertex | None:
    """Pivot to the optimum from the current plane. None if the program is unbounded."""
    vertex = vertex or Vertex(program, NO_ROWS)
    return None if run_pivots(program, vertex, STEEPEST_EDGE) == UNBOUNDED else vertex


def barrodale_roberts(program: Program, whitener: Floats) -> Vertex | None:
    """Follow R's path from β = 0, whose first edges each change one original coefficient."""
    vertex = Vertex(program, NO_ROWS)
    kernels.along_coefficients(whitener, vertex.edges)
    if run_pivots(program, vertex, BARRODALE_ROBERTS) == OPTIMAL:
        return vertex
    vertex.refactor(program)
    return simplex(program, vertex)
