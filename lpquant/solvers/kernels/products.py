"""Small dense products. A matrix is held as `columns[j, i]`, so that loops over rows vectorise."""

import math

import numpy as np

from lpquant.runtime.compiler import (
    GIVEN,
    GIVEN_MATRIX,
    INTEGER,
    MATRIX,
    REAL,
    VECTOR,
    formula,
    kernel,
)
from lpquant.runtime.floats import EPSILON, Floats
from lpquant.solvers.constants import TINY

# A squared length under this is too near underflow to be divided by.
_VANISHED = 1e-280


@kernel(GIVEN_MATRIX, GIVEN, INTEGER, INTEGER, VECTOR, inner=True)
def combine(columns: Floats, coef: Floats, count: int, size: int, out: Floats) -> None:
    """out = Σ coef[j]·columns[j], over the first `count` columns and `size` rows."""
    for i in range(size):
        out[i] = 0.0
    for group in range(count // 4):
        j = 4 * group
        a, b, c, d = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        for i in range(size):
            out[i] += (
                a * columns[j, i]
                + b * columns[j + 1, i]
                + c * columns[j + 2, i]
                + d * columns[j + 3, i]
            )
    for j in range(count - count % 4, count):
        a = coef[j]
        for i in range(size):
            out[i] += a * columns[j, i]


@kernel(GIVEN_MATRIX, GIVEN, INTEGER, INTEGER, VECTOR, inner=True)
def add_dots(columns: Floats, vector: Floats, count: int, size: int, out: Floats) -> None:
    """out[j] += columns[j]·vector, over the first `count` columns and `size` rows."""
    for group in range(count // 4):
        j = 4 * group
        a = b = c = d = 0.0
        for i in range(size):
            a += vector[i] * columns[j, i]
            b += vector[i] * columns[j + 1, i]
            c += vector[i] * columns[j + 2, i]
            d += vector[i] * columns[j + 3, i]
        out[j] += a
        out[j + 1] += b
        out[j + 2] += c
        out[j + 3] += d
    for j in range(count - count % 4, count):
        a = 0.0
        for i in range(size):
            a += vector[i] * columns[j, i]
        out[j] += a


@kernel(GIVEN_MATRIX, MATRIX)
def inverse_factor(gram: Floats, whitener: Floats) -> float:
    """Fill the lower triangular W with W·gram·Wᵀ = I, a row at a time (inverse Cholesky).

    Returns the largest norm of a row of W once the columns are scaled to unit length: how much W
    magnifies rounding. It is infinite if `gram` is not safely positive definite.
    """
    p = whitener.shape[0]
    overlaps = np.empty(p)
    largest = 0.0
    for j in range(p):
        for k in range(p):
            overlaps[k] = whitener[j, k] = 0.0
        add_dots(whitener, gram[j], j, j, overlaps)
        remainder = gram[j, j]
        for k in range(j):
            remainder -= overlaps[k] * overlaps[k]
        if not _VANISHED < remainder < math.inf:
            return math.inf
        combine(whitener, overlaps, j, j, whitener[j])
        whitener[j, j] = -1.0
        scale = -1.0 / math.sqrt(remainder)
        squared_norm = 0.0
        for k in range(j + 1):
            whitener[j, k] *= scale
            squared_norm += whitener[j, k] * gram[k, k] * whitener[j, k]
        if squared_norm > largest:
            largest = squared_norm
    return math.sqrt(largest)


@formula
def precision_after(magnification: float) -> float:
    """The relative rounding in rows that were whitened with this magnification."""
    return EPSILON * (16.0 + 2.0 * magnification)


@kernel(GIVEN_MATRIX, GIVEN, VECTOR)
def solve_normal_equations(whitener: Floats, right_side: Floats, out: Floats) -> None:
    """out = WᵀW·right_side, which solves gram·out = right_side."""
    p = out.size
    half = np.empty(p)
    for j in range(p):
        half[j] = 0.0
    add_dots(whitener, right_side, p, p, half)
    combine(whitener, half, p, p, out)


@kernel(INTEGER, inner=True)
def uniform(key: int) -> float:
    """A number in [0, 1) that looks random and depends on `key` alone."""
    bits = np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53  # type: ignore[return-value]


@kernel(INTEGER, REAL, inner=True)
def tie_breaker(row: int, side: float) -> float:
    """The residual that a row on the plane keeps, with the sign of `side`."""
    return math.copysign(TINY * (2.0**-20 + uniform(row)), side)
