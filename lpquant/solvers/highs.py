"""Solve a conditioned program as the cvxpy LP, with HiGHS, and read off its vertex."""

import warnings

import cvxpy as cp
import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.runtime.threads import in_background
from lpquant.solvers.descent import Method
from lpquant.solvers.layout import LOWER, ON_PLANE, TINY, UPPER
from lpquant.solvers.linear_program import state_program
from lpquant.solvers.program import Program, Vertex
from lpquant.solvers.simplex import simplex

# HiGHS's tolerances are absolute. They apply to residuals and costs of typical size one.
_TOLERANCE = 1e-9
_FARTHEST = 1e7
# On more than this HiGHS can take seconds, and it does not listen for Ctrl-C.
_SLOW_CELLS = 30_000


def solve_with_highs(program: Program, _: Vertex | None = None) -> Vertex | None:
    """HiGHS's vertex. Where its tolerance stopped short, pivots finish; `moves` counts them."""
    norms = program.norms
    distances = program.residuals / norms
    unit = _typical(distances)
    above, below = program.table[UPPER] * norms, -program.table[LOWER] * norms
    cost_unit = _typical(above + below)
    # Only the side of a far row matters, and an outlier of 1e15 would swamp the others.
    targets = np.clip(distances / unit, -_FARTHEST, _FARTHEST)

    plain = state_program(
        (program.columns / norms).T, targets, above / cost_unit, below / cost_unit
    )
    screened_rows = (program.linear / cost_unit) @ plain.beta
    loss = plain.problem.objective.expr - screened_rows
    problem = cp.Problem(cp.Minimize(loss), plain.problem.constraints)
    if not (
        _solved(problem) if program.columns.size < _SLOW_CELLS else in_background(_solved, problem)
    ):
        return simplex(program)  # It confirms that the program is unbounded, or else solves it.

    program.move(unit * np.asarray(plain.beta.value))
    duals = -cost_unit * problem.constraints[0].dual_value
    share_above = (duals + below) / np.maximum(above + below, TINY)
    gaps = np.abs(np.asarray((plain.positive - plain.negative).value))
    on_plane = np.flatnonzero(gaps <= _TOLERANCE)
    inside_first = np.argsort(np.abs(share_above[on_plane] - 0.5), kind="stable")
    vertex = Vertex(program, on_plane[inside_first])
    program.move(vertex.step_to_basis(program))
    tied = np.abs(program.residuals) < ON_PLANE
    sides = np.where(share_above > 0.5, TINY, -TINY)
    np.copysign(program.residuals, sides, out=program.residuals, where=tied)
    return simplex(program, vertex)


def _typical(values: Floats) -> float:
    sizes = np.abs(values)
    sizes = sizes[sizes > ON_PLANE**0.8]
    return float(np.median(sizes)) if sizes.size else 1.0


def _solved(problem: cp.Problem) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of inaccuracy, which the certificate rules out.
        try:
            problem.solve(
                solver=cp.HIGHS,
                highs_options={"solver": "simplex"},
                primal_feasibility_tolerance=_TOLERANCE,
                dual_feasibility_tolerance=_TOLERANCE,
            )
        except (cp.SolverError, ValueError):
            return False
    return bool(problem.status == cp.OPTIMAL)


CVXPY = Method(solve_with_highs, 10, 3_000)
