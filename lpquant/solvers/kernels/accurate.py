"""Sums of products carried in twice the working precision (Ogita, Rump and Oishi's Dot2)."""

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    GIVEN,
    GIVEN_MATRIX,
    INDICES,
    MATRIX,
    REAL,
    VECTOR,
    kernel,
)
from lpquant.runtime.floats import DOUBLED_ROUNDING, EPSILON, ROUNDING, Floats, Indices
from lpquant.solvers.kernels.machine import fused_multiply_add
from lpquant.solvers.kernels.products import combine
from lpquant.solvers.kernels.tiles import TILE, load_tile, new_tile

_MOST_REFINEMENTS = 12
# A term may be noise if its length over all rows is under this share of each basis row's y.
_HARMLESS_TO_DROP = 2.0**-38


@kernel(REAL, REAL, REAL, REAL, inner=True, strict=True)
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b, as a rounded sum and the errors that rounding left out."""
    product = a * b
    total = high + product
    part = total - high
    sum_error = (high - (total - part)) + (product - part)
    return total, low + (sum_error + fused_multiply_add(a, b, -product))


@kernel(DESIGN, GIVEN, GIVEN, VECTOR, VECTOR, strict=True)
def accurate_residuals(X: Floats, y: Floats, coef: Floats, high: Floats, low: Floats) -> None:
    """y − Xβ as the sum high + low. Only the first `coef.size` columns are used."""
    n = X.shape[0]
    tile = new_tile(X.shape[1])
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        for i in range(size):
            row = np.uint64(start + i)
            high[row], low[row] = y[row], 0.0
        for j in range(coef.size):
            slope = -coef[j]
            for i in range(size):
                row = np.uint64(start + i)
                high[row], low[row] = _add_product(high[row], low[row], slope, tile[j, i])


@kernel(DESIGN, GIVEN, GIVEN, MATRIX, strict=True)
def accurate_gradient(X: Floats, high: Floats, low: Floats, out: Floats) -> None:
    """Xᵀ(high + low), as the sum out[0] + out[1]."""
    n, p = X.shape
    tile = new_tile(p)
    # One running sum for each place in the tile, so that the loop over rows vectorises.
    sums, errors = new_tile(p), new_tile(p)
    for j in range(p):
        for i in range(TILE):
            sums[j, i] = errors[j, i] = 0.0
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        for j in range(p):
            for i in range(size):
                row, x = np.uint64(start + i), tile[j, i]
                error = errors[j, i] + x * low[row]
                sums[j, i], errors[j, i] = _add_product(sums[j, i], error, x, high[row])
    for j in range(p):
        total = error = 0.0
        for i in range(TILE):
            total, error = _add_product(total, error + errors[j, i], 1.0, sums[j, i])
        out[0, j], out[1, j] = total, error


@kernel(DESIGN, GIVEN, INDICES, MATRIX, GIVEN_MATRIX, VECTOR, VECTOR, strict=True)
def solve_basis_rows(
    X: Floats,
    y: Floats,
    basis: Indices,
    edges: Floats,
    whitener: Floats,
    coef: Floats,
    correction: Floats,
) -> float:
    """The β that passes through the basis rows, refined until it no longer changes.

    `edges` and `whitener` give an approximate inverse of those rows. A coefficient too small to be
    told from zero even in twice the precision becomes zero. So does one that is only the rounding
    in y, such as 0.3 − 0.1 − 0.2, which would break some ties and leave others.
    `correction`, unless empty, gets what rounding left out. Returns the largest |y| in the basis.
    """
    p = basis.size
    residuals, step, change = np.empty(p), np.empty(p), np.empty(p)
    for j in range(p):
        coef[j] = 0.0
    least = np.inf
    for slot in range(p):
        if 0.0 < abs(y[basis[slot]]) < least:
            least = abs(y[basis[slot]])
    for _ in range(_MOST_REFINEMENTS):
        largest = 0.0
        for slot in range(p):
            high, low = y[basis[slot]], 0.0
            for j in range(p):
                high, low = _add_product(high, low, -coef[j], X[basis[slot], j])
            residuals[slot] = high + low
            if abs(y[basis[slot]]) > largest:
                largest = abs(y[basis[slot]])
        combine(edges, residuals, p, p, step)
        combine(whitener, step, p, p, change)
        settled = True
        for j in range(p):
            reach = 0.0
            for k in range(j, p):
                reach += abs(whitener[k, j])
            refined = coef[j] + change[j]
            if abs(refined) <= DOUBLED_ROUNDING * largest * reach:
                refined = 0.0
            if correction.size:
                correction[j] = change[j] - (refined - coef[j]) if refined else 0.0
            settled = settled and refined == coef[j]
            coef[j] = refined
        if settled:
            break

    for j in range(p):
        if 0.0 < abs(coef[j]) <= _HARMLESS_TO_DROP * least * whitener[j, j]:
            terms, needed = 0.0, False  # The coefficient is a sum over the basis rows' y.
            for slot in range(p):
                response, share = abs(y[basis[slot]]), 0.0
                for k in range(j, p):
                    share += edges[slot, k] * whitener[k, j]
                terms += abs(share) * response
                needed |= 0.0 < 0.25 * ROUNDING * response < abs(coef[j] * X[basis[slot], j])
            if abs(coef[j]) <= 2.0 * EPSILON * terms and not needed:
                coef[j] = 0.0
    return largest
