"""The simplex's pivots.

The state is p basis rows and the inverse of their matrix. Its lines are the edges: moving along
edges[j] lowers the residual of slot j at unit rate and keeps the other basis rows on the plane.
"""

import math

import numpy as np

from lpquant.runtime.compiler import (
    FLAG,
    GIVEN,
    GIVEN_INDICES,
    GIVEN_MATRIX,
    INDICES,
    INTEGER,
    MATRIX,
    REAL,
    VECTOR,
    formula,
    kernel,
)
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers.constants import (
    BARRODALE_ROBERTS,
    EMPTY,
    IMPROVABLE,
    LOWER,
    NOISE,
    NORM,
    ON_PLANE,
    OPTIMAL,
    RESIDUAL,
    UNBOUNDED,
    UNFINISHED,
    UPPER,
    VERIFY,
)
from lpquant.solvers.kernels.line_search import find_stop
from lpquant.solvers.kernels.products import add_dots, combine, tie_breaker

# A row and an edge whose cosine is smaller than this are parallel, but for rounding.
_PARALLEL = 2.0**-38
# Edges whose slopes differ by less than this share are equally steep, and the first is taken.
_SAME_SLOPE = 1e-10


@kernel(MATRIX, VECTOR, REAL, REAL, FLAG, inner=True)
def slide(table: Floats, change: Floats, length: float, drift: float, keep_sides: bool) -> None:
    """Lower the residuals by length·change. A row that lands on the plane keeps its side.

    So does every row if `keep_sides`. Rounding so far is at most the row's noise plus drift·ℓ.
    """
    margin = 0.0 if 0.0 < length < ON_PLANE else 1.0  # Only tie-breakers move in such a step.
    for i in range(change.size):
        before = table[RESIDUAL, i]
        after = before - length * change[i]
        distance = after * math.copysign(1.0, before) if keep_sides else abs(after)
        tied = distance <= margin * (table[NOISE, i] + drift * table[NORM, i])
        table[RESIDUAL, i] = tie_breaker(i, before) if tied else after


@kernel(MATRIX, INTEGER, MATRIX, VECTOR, VECTOR, inner=True)
def _express(columns: Floats, row: int, edges: Floats, z: Floats, rates: Floats) -> None:
    """How fast each edge moves a row: rates = edges·z."""
    for j in range(z.size):
        z[j], rates[j] = columns[j, row], 0.0
    add_dots(edges, z, z.size, z.size, rates)


@kernel(MATRIX, INTEGER, VECTOR, VECTOR, VECTOR, inner=True)
def _exchange(edges: Floats, slot: int, rates: Floats, edge: Floats, squares: Floats) -> None:
    """Update the edges, and their squared lengths, for a new row in `slot` that has these rates."""
    p = rates.size
    for k in range(p):
        edge[k] = edges[slot, k] / rates[slot]
        edges[slot, k] = 0.0
    rates[slot] = -1.0
    for j in range(p):
        rate, square = rates[j], 0.0
        for k in range(p):
            edges[j, k] -= rate * edge[k]
            square += edges[j, k] * edges[j, k]
        squares[j] = square


@kernel(MATRIX, MATRIX, GIVEN_INDICES, INDICES, MATRIX)
def enter_rows(columns: Floats, table: Floats, rows: Indices, basis: Indices, edges: Floats) -> int:
    """Build a basis from the first independent `rows`. Returns the number of slots left empty."""
    p = basis.size
    z, rates, squares = np.empty(p), np.empty(p), np.empty(p)
    for j in range(p):
        basis[j], squares[j] = EMPTY, 1.0
        for k in range(p):
            edges[j, k] = j == k
    empty = p
    for position in range(rows.size):
        row = rows[position]
        if empty == 0 or row == EMPTY:
            continue
        _express(columns, row, edges, z, rates)
        slot, best = EMPTY, (_PARALLEL * table[NORM, row]) ** 2
        for j in range(p):
            if basis[j] == EMPTY and rates[j] * rates[j] > best * squares[j]:
                slot, best = j, rates[j] * rates[j] / squares[j]
        if slot != EMPTY:
            _exchange(edges, slot, rates, z, squares)
            basis[slot] = row
            empty -= 1
    return empty


@kernel(GIVEN_MATRIX, MATRIX, strict=True)
def along_coefficients(whitener: Floats, edges: Floats) -> None:
    """Turn the edges of an empty basis into W⁻¹, whose lines each change one coefficient."""
    for j in range(len(edges)):
        for column in range(j + 1):
            total = 0.0
            for k in range(column, j):
                total += whitener[j, k] * edges[k, column]
            edges[j, column] = (edges[j, column] - total) / whitener[j, j]


@formula
def pivot_budget(p: int) -> int:
    """The pivots between two inversions of the basis, which clear the rounding of its updates."""
    return 200 + 10 * p


@kernel(MATRIX, INDICES, VECTOR, VECTOR, REAL, INTEGER, inner=True)
def _choose_slot(
    table: Floats, basis: Indices, duals: Floats, squares: Floats, dual_noise: float, rule: int
) -> int:
    """The slot to leave by, empty slots first; or EMPTY if every dual is within its bounds."""
    filling = False
    for j in range(basis.size):
        filling |= basis[j] == EMPTY
    slot, best = EMPTY, -1.0
    for j in range(basis.size):
        row, length = basis[j], math.sqrt(squares[j])
        if row == EMPTY:
            fall, width = (abs(duals[j]) if abs(duals[j]) > dual_noise * length else 0.0), 1.0
        else:
            below, above = table[LOWER, row] - duals[j], duals[j] - table[UPPER, row]
            fall, width = (below if below > above else above), table[UPPER, row] - table[LOWER, row]
            if filling or fall <= dual_noise * length:
                continue
        # R scales each row by its weight, and takes the lowest slot among equals.
        steepness = fall / width if rule == BARRODALE_ROBERTS else fall / length
        if steepness > best * (1.0 + _SAME_SLOPE):
            slot, best = j, steepness
    return slot


@kernel(MATRIX, INTEGER, REAL, VECTOR, inner=True)
def _add_row(columns: Floats, row: int, dual: float, gradient: Floats) -> None:
    for j in range(gradient.size):
        gradient[j] += dual * columns[j, row]


@kernel(INDICES, INTEGER, INDICES, inner=True)
def _move_forward(order: Indices, row: int, basis: Indices) -> None:
    """The k-th row to fill a slot trades places with the k-th row of the order."""
    filled = 0
    for j in range(basis.size):
        filled += basis[j] != EMPTY
    for i in range(order.size):
        if order[i] == row:
            order[i], order[filled] = order[filled], row
            return


@kernel(
    MATRIX, MATRIX, GIVEN, REAL, REAL, INDICES, MATRIX, VECTOR, VECTOR, INTEGER, INDICES, INTEGER
)
def pivot(
    columns: Floats,
    table: Floats,
    linear: Floats,
    screened_squares: float,
    precision: float,
    basis: Indices,
    edges: Floats,
    duals: Floats,
    shift: Floats,
    rule: int,
    order: Indices,
    budget: int,
) -> tuple[int, int, int, float]:
    """Pivot at most `budget` times, from a plane that passes through the basis rows.

    `order` lists the rows for the Barrodale–Roberts path, and is empty for the other rules.
    Returns the status; the number of steps that moved the plane; the number of basis duals at a
    bound; and ‖Σ d·z‖ / ‖d‖.
    """
    p, m = columns.shape
    change, scratch, rows = np.empty(m), np.empty((2, m)), np.empty(m, np.int64)
    gradient, edge, rates, squares = np.empty(p), np.empty(p), np.empty(p), np.empty(p)

    # The gradient Σ d·z over all rows but the basis, each with the dual of its side.
    for i in range(m):
        change[i] = table[UPPER, i] if table[RESIDUAL, i] > 0.0 else table[LOWER, i]
    for j in range(p):
        gradient[j], squares[j] = linear[j], 0.0
        if basis[j] != EMPTY:
            change[basis[j]] = 0.0
        for k in range(p):
            squares[j] += edges[j, k] * edges[j, k]
    add_dots(columns, change, p, m, gradient)
    squared_duals = screened_squares
    for i in range(m):
        squared_duals += change[i] * change[i]
    dual_noise = precision * math.sqrt(squared_duals)

    status, moves, last_step, drift = UNFINISHED, 0, 0.0, 0.0
    for pivots in range(budget + 1):
        for j in range(p):
            rates[j] = 0.0
        add_dots(edges, gradient, p, p, rates)
        for j in range(p):
            duals[j] = -rates[j]
        slot = _choose_slot(table, basis, duals, squares, dual_noise, rule)
        if slot == EMPTY:
            status = OPTIMAL
        if slot == EMPTY or pivots == budget:
            break

        # Go downhill along that slot's edge, or forwards if it is flat.
        leaving, edge_length = basis[slot], math.sqrt(squares[slot])
        lower = 0.0 if leaving == EMPTY else table[LOWER, leaving]
        upper = 0.0 if leaving == EMPTY else table[UPPER, leaving]
        slack = dual_noise * edge_length
        sign = -1.0 if duals[slot] > upper + slack else 1.0
        fall = (lower - duals[slot] if sign > 0.0 else duals[slot] - upper) - slack
        stop = -1
        for _ in range(2 if fall <= 0.0 else 1):
            for k in range(p):
                edge[k] = sign * edges[slot, k]
            combine(columns, edge, p, m, change)
            for i in range(m):
                parallel = abs(change[i]) <= _PARALLEL * edge_length * table[NORM, i]
                change[i] = 0.0 if parallel else change[i]
            for j in range(p):
                if basis[j] != EMPTY:
                    change[basis[j]] = 0.0
            guess = last_step / edge_length
            stop = find_stop(table, change, fall, guess, order, scratch, rows)
            if stop >= 0:
                break
            sign = -sign
        if stop < 0:
            status = UNBOUNDED
            break
        entering = rows[stop]
        length = table[RESIDUAL, entering] / change[entering]
        last_step = length * edge_length
        if abs(table[RESIDUAL, entering]) > ON_PLANE:
            if rule == VERIFY:
                status = IMPROVABLE
                break
            moves += 1
            drift = max(drift, ROUNDING * last_step)
            for k in range(p):
                shift[k] += length * edge[k]

        # The rows passed change side, the entering row leaves the gradient, the leaving row joins.
        for k in range(stop + 1):
            row = rows[k]
            residual = table[RESIDUAL, row]
            old = table[UPPER, row] if residual > 0.0 else table[LOWER, row]
            new = table[LOWER, row] if residual > 0.0 else table[UPPER, row]
            _add_row(columns, row, (new if k < stop else 0.0) - old, gradient)
            after = residual - length * change[row]
            crossed = after != 0.0 and (after < 0.0) != (residual < 0.0)
            table[RESIDUAL, row] = after if crossed else tie_breaker(row, -residual)
            change[row] = 0.0
        if leaving != EMPTY:
            _add_row(columns, leaving, lower if sign > 0.0 else upper, gradient)
            table[RESIDUAL, leaving] = -sign * length
        elif order.size:
            _move_forward(order, entering, basis)
        slide(table, change, length, drift, True)
        _express(columns, entering, edges, edge, rates)
        _exchange(edges, slot, rates, edge, squares)
        basis[slot] = entering

    at_bound, imbalance = 0, 0.0
    if status == OPTIMAL:
        for j in range(p):
            lower, upper = table[LOWER, basis[j]], table[UPPER, basis[j]]
            slack = dual_noise * math.sqrt(squares[j])
            if duals[j] <= lower + slack or duals[j] >= upper - slack:
                duals[j] = lower if duals[j] - lower < upper - duals[j] else upper
                at_bound += 1
            _add_row(columns, basis[j], duals[j], gradient)
            squared_duals += duals[j] * duals[j]
        for j in range(p):
            imbalance += gradient[j] * gradient[j]
        imbalance = math.sqrt(imbalance / squared_duals) if imbalance else 0.0
    return status, moves, at_bound, imbalance
