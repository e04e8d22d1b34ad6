"""Tiles: a few hundred rows at a time, held by column and worked on four columns at once."""

import numpy as np
from numba import types

from lpquant.runtime.compiler import (
    DESIGN,
    GIVEN,
    GIVEN_MATRIX,
    INTEGER,
    MATRIX,
    REAL,
    VECTOR,
    kernel,
)
from lpquant.runtime.floats import Floats
from lpquant.solvers.kernels.machine import prefetch, reals_at, transpose_four

TILE = 256
# The padding keeps a tile's lines out of each other's cache sets.
_PADDED_TILE = TILE + 8
_AHEAD = 16_384  # How many bytes ahead of the rows being read to prefetch.

Four = tuple[float, float, float, float]
_FOUR = types.UniTuple(REAL, 4)


@kernel(INTEGER, inner=True)
def new_tile(count: int) -> Floats:
    """Room for `count` columns, then columns of zeros up to a multiple of four."""
    lines = (count + 3) // 4 * 4
    room = np.empty(lines * _PADDED_TILE + 8)
    skip = -(np.int64(room.ctypes.data) // 8) % 8  # Vector loads must not straddle cache lines.
    for i in range(count * _PADDED_TILE, room.size):
        room[i] = 0.0
    return room[skip : skip + lines * _PADDED_TILE].reshape(lines, _PADDED_TILE)


@kernel(DESIGN, INTEGER, INTEGER, MATRIX, inner=True)
def load_tile(X: Floats, start: int, size: int, tile: Floats) -> None:
    """Copy rows of X into the columns of a tile, and start to fetch the rows that follow.

    Most of a large fit's time goes here, so both of NumPy's orders have a fast path.
    """
    p, (row_step, column_step) = X.shape[1], X.strides
    first, done = np.int64(X.ctypes.data) + start * row_step, 0
    if row_step == 8:
        for j in range(p):
            address = first + j * column_step
            for i in range(0, size, 8):
                prefetch(address + 8 * (TILE + i))
            column = reals_at(address)
            for i in range(size):
                tile[j, i] = column[i]
        return
    if column_step == 8 and p >= 4:
        done, line_step = size - size % 4, 8 * _PADDED_TILE
        for i in range(0, done, 4):
            rows, target = first + i * row_step, np.int64(tile.ctypes.data) + 8 * i
            for group in range((p + 3) // 4):
                j = min(4 * group, p - 4)
                prefetch(rows + _AHEAD + 32 * j)
                prefetch(rows + _AHEAD + 32 * j + 64)
                transpose_four(rows + 8 * j, row_step, target + j * line_step, line_step)
    for j in range(p):
        for i in range(done, size):
            tile[j, np.uint64(i)] = X[np.uint64(start + i), j]


@kernel(MATRIX, INTEGER, INTEGER, inner=True)
def _cells(tile: Floats, j: int, i: int) -> Four:
    k, row = np.uint64(j), np.uint64(i)
    one = np.uint64(1)
    return tile[k, row], tile[k + one, row], tile[k + one + one, row], tile[k + np.uint64(3), row]


@kernel(GIVEN, INTEGER, inner=True)
def _entries(vector: Floats, j: int) -> Four:
    """Four entries from j on, with zeros past the end."""
    left = vector.size - j
    return (
        vector[j],
        vector[j + 1] if left > 1 else 0.0,
        vector[j + 2] if left > 2 else 0.0,
        vector[j + 3] if left > 3 else 0.0,
    )


@kernel(_FOUR, _FOUR, inner=True)
def _dot(a: Four, b: Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel(_FOUR, REAL, _FOUR, inner=True)
def _plus(sums: Four, scale: float, x: Four) -> Four:
    a, b, c, d = sums
    return a + scale * x[0], b + scale * x[1], c + scale * x[2], d + scale * x[3]


@kernel(MATRIX, INTEGER, MATRIX, inner=True)
def add_gram(tile: Floats, size: int, gram: Floats) -> None:
    """Add the cross products of a tile's columns to the lower triangle of `gram`."""
    p = len(gram)
    for j in range(0, p, 4):
        for k in range(0, j + 1, 4):
            a = b = c = d = (0.0, 0.0, 0.0, 0.0)
            for i in range(size):
                left, right = _cells(tile, j, i), _cells(tile, k, i)
                a, b = _plus(a, left[0], right), _plus(b, left[1], right)
                c, d = _plus(c, left[2], right), _plus(d, left[3], right)
            sums = a + b + c + d
            for row in range(j, min(j + 4, p)):
                for column in range(k, min(k + 4, row + 1)):
                    gram[row, column] += sums[4 * (row - j) + column - k]


@kernel(MATRIX, INTEGER, GIVEN_MATRIX, INTEGER, MATRIX, inner=True)
def multiply_lower(tile: Floats, size: int, lower: Floats, j: int, out: Floats) -> None:
    """Lines j to j + 3 of lower·tile, for a lower triangular matrix."""
    last = len(lower) - 1
    for line in range(4):
        for i in range(size):
            out[line, i] = 0.0
    for k in range(0, j + 1, 4):
        a, b = _entries(lower[j], k), _entries(lower[min(j + 1, last)], k)
        c, d = _entries(lower[min(j + 2, last)], k), _entries(lower[min(j + 3, last)], k)
        for i in range(size):
            x = _cells(tile, k, i)
            out[0, i] += _dot(a, x)
            out[1, i] += _dot(b, x)
            out[2, i] += _dot(c, x)
            out[3, i] += _dot(d, x)


@kernel(MATRIX, GIVEN, INTEGER, VECTOR, VECTOR, inner=True)
def evaluate(tile: Floats, coef: Floats, size: int, fitted: Floats, magnitude: Floats) -> None:
    """x·β for each row of a tile, and |x|·|β|, which sets the size of its rounding."""
    for i in range(size):
        fitted[i] = magnitude[i] = 0.0
    for j in range(0, coef.size, 4):
        b = _entries(coef, j)
        for i in range(size):
            x = _cells(tile, j, i)
            fitted[i] += _dot(b, x)
            magnitude[i] += (
                abs(b[0] * x[0]) + abs(b[1] * x[1]) + abs(b[2] * x[2]) + abs(b[3] * x[3])
            )
