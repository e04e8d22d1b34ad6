"""Solve a conditioned program as the cvxpy LP, with HiGHS, and read off its vertex."""

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import ALL_TIES, LOWER, ON_PLANE, TINY, UPPER
from lpquant.solvers.dense.program import Program, Vertex
from lpquant.solvers.dense.simplex import simplex

# Up to here HiGHS takes under a second on the usual designs, and is given every row.
MOST_ROWS_FOR_WHOLE_LP = 2_000
# HiGHS's tolerances are absolute. They apply to residuals and costs of typical size one.
_TOLERANCE = 1e-9
# Only the side of a row beyond this matters, and an outlier of 1e15 would swamp the others.
FARTHEST = 1e7


def solve_with_highs(program: Program) -> Vertex | None:
    """HiGHS's vertex. Where its tolerance stopped short, pivots finish; `moves` counts them.

    If HiGHS finds no optimum, the simplex solves the program or confirms that it is unbounded, and
    the vertex has no `lp_rows`.
    """
    from lpquant import lp  # cvxpy takes a second to import.

    norms = program.norms
    distances = program.residuals / norms
    unit = _typical(distances)
    above, below = program.table[UPPER] * norms, -program.table[LOWER] * norms
    cost_unit = _typical(above + below)
    rows, targets = (program.columns / norms).T, np.clip(distances / unit, -FARTHEST, FARTHEST)
    stated = lp.weighted_deviations(rows, targets, above / cost_unit, below / cost_unit)
    stated = lp.with_linear_term(stated, program.linear / cost_unit)
    if not lp.solve_with_highs(stated.problem, _TOLERANCE):
        return simplex(program)

    program.move(unit * np.asarray(stated.beta.value))
    duals = -cost_unit * stated.problem.constraints[0].dual_value
    share_above = (duals + below) / np.maximum(above + below, TINY)
    gaps = np.abs(np.asarray((stated.positive - stated.negative).value))
    on_plane = np.flatnonzero(gaps <= _TOLERANCE)
    inside_first = np.argsort(np.abs(share_above[on_plane] - 0.5), kind="stable")
    vertex = Vertex(program, on_plane[inside_first])
    vertex.lp_rows = len(targets)
    program.move(vertex.step_to_basis(program))
    tied = np.abs(program.residuals) < ON_PLANE
    sides = np.where(share_above > 0.5, 1.0, -1.0)
    np.copysign(program.residuals, sides, out=program.residuals, where=tied)
    return simplex(program, vertex)


def _typical(values: Floats) -> float:
    sizes = np.abs(values)
    sizes = sizes[sizes > ALL_TIES]
    return float(np.median(sizes)) if sizes.size else 1.0
