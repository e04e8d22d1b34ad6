"""Solve a program in memory: guess, screen, solve the smaller program, and verify."""

import math
from dataclasses import replace

import numpy as np

from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.threads import in_background
from lpquant.solvers import kernels
from lpquant.solvers.constants import (
    ALL_TIES,
    MOST_SHARE_KEPT,
    NO_TIES,
    NOISE,
    ON_PLANE,
    SHARE_KEPT,
    TINY,
)
from lpquant.solvers.dense.highs import solve_with_highs
from lpquant.solvers.dense.program import Program, Vertex
from lpquant.solvers.dense.simplex import WORK_PER_RUN, simplex

_MOST_ROUNDS = 8
# With fewer columns, looking for a start's basis costs more than filling one.
_COLUMNS_TO_RESUME = 20
# Tie-breakers that come back from a magnified program stay this near their usual size.
_TIE_BREAKER_RANGE = 1e-15, 1e15


def descend(program: Program, solver: str, tail: float, close: bool) -> Vertex | None:
    """Move the plane to an optimal vertex. None if the program is unbounded.

    `solver` finishes the smallest program: HiGHS for "cvxpy", and otherwise the simplex. `tail` is
    as `kernels.tail_of` gives it. `close` says that the plane is near the optimum already.
    """
    p, m = program.columns.shape
    if m <= _most_rows(solver, p):
        if solver == "cvxpy":
            return solve_with_highs(program)
        # A start that is a vertex saves the p pivots that would fill a basis.
        if close and p >= _COLUMNS_TO_RESUME and (plane := program.plane_rows()).size <= p:
            return simplex(program, Vertex(program, plane))
        return simplex(program)
    if -ON_PLANE < program.residuals[0] < ON_PLANE and np.abs(program.residuals).max() < ON_PLANE:
        return _among_ties(program, solver)
    if abs(tail) * m >= 1.0:
        radius = _guess(program, tail, close)
        if vertex := _screen_and_solve(program, solver, tail, radius, program.norms.copy()):
            return vertex
    # Smoothing fails on an empty tail, and screening on mostly tied rows. The simplex does not.
    vertex = simplex(program)
    if vertex is None or solver != "cvxpy":
        return vertex
    reach = program.norms.copy()
    reach[vertex.basis] = math.inf
    radius = program.radius_holding(_most_rows(solver, p) / 3)
    return _screen_and_solve(program, solver, tail, radius, reach) or simplex(program)


def _most_rows(solver: str, p: int) -> int:
    """The size at which more screening would cost more than it saves."""
    return max(10 * p, 3_000 // p) if solver == "cvxpy" else kernels.most_rows_to_pivot(p)


def _guess(program: Program, tail: float, close: bool) -> float:
    """Move the plane near the optimum, and return the radius to screen at."""
    arguments = program.columns, program.table, program.linear, tail, close, program.shift
    if program.columns.size * program.linear.size < 10 * WORK_PER_RUN:
        return kernels.smooth_guess(*arguments)
    return in_background(lambda given: kernels.smooth_guess(*given), arguments)


def _among_ties(program: Program, solver: str) -> Vertex | None:
    """All rows are on the plane. Magnified, their tie-breakers are an ordinary program."""
    magnified = replace(program, table=program.table.copy(), shift=np.zeros(program.shift.size))
    magnified.residuals[:] /= TINY
    magnified.table[NOISE] = ROUNDING
    vertex = descend(magnified, solver, 0.5, close=False)
    if vertex is not None:
        sizes = np.clip(np.abs(magnified.residuals), *_TIE_BREAKER_RANGE)
        program.residuals[:] = np.copysign(TINY * sizes, magnified.residuals)
        vertex.moves = 0
    return vertex


def _screen_and_solve(
    program: Program, solver: str, tail: float, radius: float, reach: Floats
) -> Vertex | None:
    """Solve on the rows with |r| ≤ radius·reach, then on more while others change side.

    An infinite reach keeps a row in. None if that takes nearly all of the rows.
    """
    p, m = program.columns.shape
    last: Vertex | None = None
    for _ in range(_MOST_ROUNDS):
        smaller, rows = program.screened(kernels.band_around(radius, tail, SHARE_KEPT), reach)
        if last is not None and solver == "cvxpy" and rows.size <= 2 * _most_rows(solver, p):
            vertex = solve_with_highs(smaller)
        elif last is not None:
            vertex = simplex(smaller, last.resumed(smaller, np.searchsorted(rows, last.basis)))
        elif rows.size > MOST_SHARE_KEPT * m and (radius > ALL_TIES or rows.size == m):
            break
        else:
            vertex = descend(smaller, solver, tail * m / max(rows.size, 1), close=True)
        reach[rows] = math.inf
        if vertex is not None:
            before = program.residuals.copy()
            crossed = program.move(smaller.shift)
            wrong = crossed[reach[crossed] < math.inf]
            if wrong.size <= rows.size:
                program.residuals[rows] = smaller.residuals
                vertex.basis = rows[vertex.basis]
                if not wrong.size:
                    return vertex
                # Go on from this vertex, with the rows kept so far and those that crossed.
                reach[wrong], radius, last = math.inf, NO_TIES, vertex
                continue
            program.residuals[:] = before
            program.shift -= smaller.shift
        radius, last = max(1.5 * radius, program.radius_holding(2.5 * rows.size + p)), None
    return None
