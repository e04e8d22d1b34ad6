"""Whether a certified optimum is the only one."""

import numpy as np

from lpquant.runtime.floats import EPSILON, ROUNDING, Floats
from lpquant.solvers.constants import LOWER, NOISE, NORM, RESIDUAL, TABLE_LINES, TINY, UPPER
from lpquant.solvers.dense.program import Program, Vertex
from lpquant.solvers.dense.simplex import simplex

# Cosines under this are rounding.
_NEGLIGIBLE = 1e-9
# Its multiples, less their whole parts, make tie-breakers that are all well apart.
_GOLDEN = 0.6180339887498949


def is_unique(program: Program, vertex: Vertex) -> bool:
    """Every optimum agrees with the duals of this one, so look for a direction that does.

    A row on the plane must stay there if its dual is strictly inside its bounds, and may leave
    only to the side whose bound its dual has reached.
    """
    if not vertex.flat:
        return True
    plane = program.plane_rows(vertex)
    if plane.size == vertex.basis.size:
        return False
    ties = np.setdiff1d(plane, vertex.basis, assume_unique=True)
    rises = vertex.duals == program.table[UPPER, vertex.basis]
    flat = rises | (vertex.duals == program.table[LOWER, vertex.basis])
    free_edges = (vertex.edges * np.where(rises, -1.0, 1.0)[:, None])[flat]
    free_edges /= np.linalg.norm(free_edges, axis=1, keepdims=True)
    towards_wrong_side = program.columns[:, ties] * (
        np.sign(program.residuals[ties]) / program.norms[ties]
    )
    room = -np.einsum("jk,ki->ji", free_edges, towards_wrong_side)
    room[np.abs(room) < _NEGLIGIBLE] = 0.0
    return not _has_direction(room[:, (room < 0.0).any(axis=0)])


def _has_direction(room: Floats) -> bool:
    """Whether some t ≥ 0 with Σt = 1 has roomᵀt ≥ 0: the simplex minimises the violations."""
    if (room >= 0.0).all(axis=1).any():
        return True
    size = len(room)
    columns = np.hstack([room / np.linalg.norm(room, axis=0), np.eye(size), np.ones((size, 1))])
    table = np.zeros((TABLE_LINES, columns.shape[1]))
    table[RESIDUAL] = -TINY * (1.0 + np.arange(columns.shape[1]) * _GOLDEN % 1.0)
    table[UPPER], table[NORM], table[NOISE] = 1.0, 1.0, ROUNDING
    table[RESIDUAL, -1], table[LOWER, -1] = 1.0, -1.0
    columns = np.ascontiguousarray(columns)
    program = Program(columns, table, np.zeros(size), 0.0, 64 * EPSILON, np.zeros(size))
    simplex(program)
    return bool(program.residuals.max() < _NEGLIGIBLE)
