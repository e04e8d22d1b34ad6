"""How far to go along an edge: to a weighted quantile of the points where rows cross the plane."""

import math

import numpy as np

from lpquant.runtime.compiler import INDICES, INTEGER, MATRIX, REAL, VECTOR, kernel
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.constants import LOWER, ON_PLANE, RESIDUAL, UPPER
from lpquant.solvers.kernels.products import uniform

_FEW_CROSSINGS = 24
# Crossings this close, relatively, count as one on the Barrodale–Roberts path.
_SAME_POINT = 1e-9
# A sum in another order must also end the fall, so it has to be exceeded by this share.
_MARGIN = 1e-9


@kernel(MATRIX, VECTOR, REAL, REAL, inner=True)
def _far_enough(table: Floats, change: Floats, fall: float, length: float) -> float:
    """A step just long enough to end the loss's `fall`, sought from the guess `length`.

    These sums vectorise, and they leave few crossings to select among.
    """
    enough = math.inf
    for _ in range(5 if length > 0.0 and change.size > 4 * _FEW_CROSSINGS else 0):
        rise, count = 0.0, 0
        for i in range(change.size):
            residual = table[RESIDUAL, i]
            speed = change[i] if residual > 0.0 else -change[i]
            crosses = abs(residual) < length * speed
            rise += speed * (table[UPPER, i] - table[LOWER, i]) if crosses else 0.0
            count += crosses
        if rise > fall * (1.0 + _MARGIN) and count:
            enough = length
            if count < _FEW_CROSSINGS or rise < 2.0 * fall:
                break
        elif enough < 4.0 * length:
            break
        length *= 1.5 * fall / rise if rise > 0.2 * fall else 8.0
    return enough


@kernel(MATRIX, INDICES, INTEGER, INTEGER, inner=True)
def _swap(scratch: Floats, rows: Indices, first: int, second: int) -> None:
    a, b = np.uint64(first), np.uint64(second)
    scratch[0, a], scratch[0, b] = scratch[0, b], scratch[0, a]
    scratch[1, a], scratch[1, b] = scratch[1, b], scratch[1, a]
    rows[a], rows[b] = rows[b], rows[a]


@kernel(MATRIX, INDICES, INTEGER, REAL, inner=True)
def _select(scratch: Floats, rows: Indices, count: int, fall: float) -> int:
    """Quickselect by weight. The partition has no branches, and splits equal points in two."""
    points, rises = scratch[0], scratch[1]
    low, high, stop = 0, count, -1
    while low < high:
        chosen = low + int(uniform(high) * (high - low))
        middle, rise = low, 0.0
        _swap(scratch, rows, chosen, high - 1)
        point = points[high - 1]
        for k in range(low, high - 1):
            before = (points[k] < point) | ((points[k] == point) & (k % 2 == 1))
            rise += rises[k] * before
            _swap(scratch, rows, k, middle)
            middle += before
        _swap(scratch, rows, middle, high - 1)
        if rise + rises[middle] >= fall:
            stop, high = middle, middle
        else:
            fall -= rise + rises[middle]
            low = middle + 1
    return stop


@kernel(MATRIX, INDICES, INTEGER, REAL, inner=True)
def _select_one_by_one(scratch: Floats, rows: Indices, count: int, fall: float) -> int:
    """The same, with equal points in the order that reproduces R's vertices.

    Take the first of the nearest crossings, and put the last of the list in its place.
    """
    for left in range(count, 0, -1):
        nearest, bound = 0, math.inf
        for k in range(left):
            if scratch[0, k] < bound:
                nearest, bound = k, scratch[0, k] * (1.0 - _SAME_POINT)
        fall -= scratch[1, nearest]
        _swap(scratch, rows, nearest, left - 1)
        if fall <= 0.0:
            for k in range(count // 2):
                _swap(scratch, rows, k, count - 1 - k)
            return count - left
    return -1


@kernel(MATRIX, VECTOR, REAL, REAL, INDICES, MATRIX, INDICES, inner=True)
def find_stop(
    table: Floats,
    change: Floats,
    fall: float,
    guess: float,
    order: Indices,
    scratch: Floats,
    rows: Indices,
) -> int:
    """Find the first crossing beyond which the loss no longer falls.

    Residuals move by −change for each unit of the step, and the loss starts to fall at rate `fall`.
    If an `order` of the rows is given, it settles ties in place of the tie-breakers.
    Returns k, where rows[k] stops the step and rows[:k] are passed; or −1 if nothing stops it.
    """
    limit, tied = _far_enough(table, change, fall, guess), False
    while True:
        count = 0
        for i in range(change.size):
            row = np.uint64(order[i] if tied else i)
            residual = table[RESIDUAL, row]
            rows[np.uint64(count)] = row
            count += abs(residual) < limit * (change[row] * math.copysign(1.0, residual))
        for k in range(count):
            row = np.uint64(rows[k])
            at_once = order.size and abs(table[RESIDUAL, row]) < ON_PLANE
            scratch[0, k] = 0.0 if at_once else table[RESIDUAL, row] / change[row]
            scratch[1, k] = abs(change[row]) * (table[UPPER, row] - table[LOWER, row])
        if tied:
            return _select_one_by_one(scratch, rows, count, fall)
        stop = _select(scratch, rows, count, fall)
        for k in range(count if order.size and stop >= 0 else 0):
            gap = abs(scratch[0, k] - scratch[0, stop])
            tied |= k != stop and gap <= _SAME_POINT * scratch[0, stop]
        # Tie-breakers can set a limit that leaves other rows on the plane out of the list.
        if not (order.size and stop >= 0 and (tied or limit < ON_PLANE)):
            return stop
        limit, tied = math.inf, True
