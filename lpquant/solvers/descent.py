"""Solve a program in memory: guess, screen, solve the smaller program, and verify."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers import kernels
from lpquant.solvers.layout import NOISE, ON_PLANE, TINY, Band
from lpquant.solvers.program import Program, Vertex
from lpquant.solvers.simplex import simplex

_MOST_NEWTON_STEPS = 12
_MOST_ROUNDS = 8
_SHARE_KEPT = 1 / 6
# A radius that holds the rows on the plane, and no others.
_TIED = ON_PLANE**0.9


class Method(NamedTuple):
    """What solves the smallest program, and how small that is: so many rows, or so many cells."""

    solve: Callable[[Program, Vertex | None], Vertex | None]
    rows_per_column: int
    cells: int

    def most_rows(self, p: int) -> int:
        return max(self.rows_per_column * p, self.cells // p)


SIMPLEX = Method(simplex, 6, 8_000)


def tail_of(tau: float) -> float:
    """The share of the rows on the emptier side of the optimum; negative if that is above it."""
    return tau if tau <= 0.5 else tau - 1.0


def band_around(radius: float, tail: float, share: float) -> Band:
    """The band that holds `share` of the rows, with the whole of a tail that is much smaller."""
    if abs(tail) > 0.3 * share:
        return radius, radius
    return (math.inf, radius) if tail > 0.0 else (radius, math.inf)


def descend(program: Program, method: Method, tail: float, close: bool) -> Vertex | None:
    """Move the plane to an optimal vertex. None if the program is unbounded.

    `tail` is as `tail_of` gives it. `close` says that the plane is near the optimum already.
    """
    p, m = program.columns.shape
    if m <= method.most_rows(p):
        return method.solve(program, None)
    if -ON_PLANE < program.residuals[0] < ON_PLANE and np.abs(program.residuals).max() < ON_PLANE:
        return _among_ties(program, method)
    if abs(tail) * m >= 1.0:
        radius = _guess(program, tail, close)
        if vertex := _screen_and_solve(program, method, tail, radius, program.norms.copy()):
            return vertex
    # Smoothing fails on an empty tail, and screening on mostly tied rows. The simplex does not.
    vertex = simplex(program)
    if vertex is None or method is SIMPLEX:
        return vertex
    reach = program.norms.copy()
    reach[vertex.basis] = math.inf
    radius = program.radius_holding(method.most_rows(p) / 3)
    return _screen_and_solve(program, method, tail, radius, reach) or simplex(program)


def _among_ties(program: Program, method: Method) -> Vertex | None:
    """All rows are on the plane. Magnified, their tie-breakers are an ordinary program."""
    magnified = replace(program, table=program.table.copy(), shift=np.zeros(program.shift.size))
    magnified.residuals[:] /= TINY
    magnified.table[NOISE] = ROUNDING
    vertex = descend(magnified, method, 0.5, close=False)
    if vertex is not None:
        sizes = np.clip(np.abs(magnified.residuals), 1e-15, 1e15)
        program.residuals[:] = np.copysign(TINY * sizes, magnified.residuals)
        vertex.moves = 0
    return vertex


def _screen_and_solve(
    program: Program, method: Method, tail: float, radius: float, reach: Floats
) -> Vertex | None:
    """Solve on the rows with |r| ≤ radius·reach, then on more while others change side.

    An infinite reach keeps a row in. None if that takes nearly all of the rows.
    """
    p, m = program.columns.shape
    basis, moves = None, 0
    for _ in range(_MOST_ROUNDS):
        smaller, rows = program.screened(band_around(radius, tail, _SHARE_KEPT), reach)
        if basis is not None:
            solve = method.solve if rows.size <= 2 * method.most_rows(p) else simplex
            vertex = solve(smaller, Vertex(smaller, np.searchsorted(rows, basis)))
        elif rows.size > 0.8 * m and (radius > _TIED or rows.size == m):
            break
        else:
            vertex = descend(smaller, method, tail * m / max(rows.size, 1), close=True)
        reach[rows] = math.inf
        if vertex is not None:
            before = program.residuals.copy()
            crossed = program.move(smaller.shift)
            wrong = crossed[reach[crossed] < math.inf]
            if wrong.size <= rows.size:
                program.residuals[rows] = smaller.residuals
                basis = vertex.basis = rows[vertex.basis]
                moves = vertex.moves = vertex.moves + moves
                if not wrong.size:
                    return vertex
                reach[wrong], radius = math.inf, TINY**1.05
                continue
            program.residuals[:] = before
            program.shift -= smaller.shift
        radius, basis = max(1.5 * radius, program.radius_holding(2.5 * rows.size + p)), None
    return None


def _guess(program: Program, tail: float, close: bool) -> float:
    """Newton steps on a smoothed loss whose band narrows. Returns the radius to screen at."""
    p, m = program.columns.shape
    # A band wider than the tail would push the plane out of the data.
    final_count = max(min(_SHARE_KEPT, abs(tail)) * m, 2 * p)
    count = final_count if close else max(m / 2, final_count)
    last_band = math.inf
    for _ in range(_MOST_NEWTON_STEPS):
        band = program.radius_holding(count)
        if band < _TIED or (count == final_count and close and band < 0.2 * last_band < math.inf):
            break  # The band is closing in on rows that are tied.
        length = kernels.newton_step(
            program.columns, program.table, program.linear, band, program.shift
        )
        pulse()
        typical_change, last_band = length / math.sqrt(p), band
        if typical_change < 0.7 * band and count == final_count:
            break
        if typical_change < 8.0 * band:
            count = max(count / 4, final_count)
    return max(program.radius_holding(max(_SHARE_KEPT * m, 3 * p)), _TIED)
