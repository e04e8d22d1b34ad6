"""Passes over the rows of the original data, a tile at a time."""

import math

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    GIVEN,
    GIVEN_MATRIX,
    INDICES,
    INTEGER,
    MATRIX,
    PAIR,
    REAL,
    VECTOR,
    kernel,
)
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers.constants import LOWER, NOISE, ON_PLANE, RESIDUAL, UPPER, Band
from lpquant.solvers.kernels.products import add_dots, tie_breaker, uniform
from lpquant.solvers.kernels.tiles import (
    TILE,
    add_gram,
    evaluate,
    load_tile,
    multiply_lower,
    new_tile,
)

# Added to each squared norm, so that a row of zeros does not divide by zero.
_LEAST_SQUARE = 1e-60


@kernel(DESIGN, GIVEN, GIVEN, MATRIX)
def cross_products(X: Floats, y: Floats, row_scale: Floats, gram: Floats) -> float:
    """Add the lower triangle of AᵀA to `gram`, for A = [X y] with its rows scaled if asked.

    Returns the trace, which is finite only if all of the data is.
    """
    n, p = X.shape
    tile = new_tile(p + 1)
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        for i in range(size):
            tile[p, i] = y[np.uint64(start + i)]
        if row_scale.size:
            for j in range(p + 1):
                for i in range(size):
                    tile[j, i] *= row_scale[np.uint64(start + i)]
        add_gram(tile, size, gram)
    trace = 0.0
    for j in range(p + 1):
        trace += gram[j, j]
    return trace


@kernel(DESIGN, GIVEN_MATRIX, MATRIX, INTEGER, VECTOR)
def whiten(X: Floats, whitener: Floats, columns: Floats, offset: int, norms: Floats) -> None:
    """Write the norms of the rows z = Wx, and z in `columns` from `offset` on, if given."""
    n, p = X.shape
    tile = new_tile(p)
    z, squares = new_tile(4), np.empty(TILE)
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        for i in range(size):
            squares[i] = _LEAST_SQUARE
        for j in range(p):
            if j % 4 == 0:
                multiply_lower(tile, size, whitener, j, z)
            line = z[j % 4]
            for i in range(size):
                squares[i] += line[i] * line[i]
            for i in range(size if columns.size else 0):
                columns[j, np.uint64(offset + start + i)] = line[i]
        for i in range(size):
            norms[np.uint64(start + i)] = math.sqrt(squares[i])


@kernel(GIVEN, GIVEN, INTEGER, REAL, REAL, INDICES, VECTOR)
def draw_rows(
    norms: Floats,
    weights: Floats,
    first: int,
    base_rate: float,
    leverage_rate: float,
    drawn: Indices,
    sample_weights: Floats,
) -> int:
    """Draw each row with chance w·(base_rate + leverage_rate·ℓ²), and weigh it by the inverse."""
    count = 0
    for i in range(norms.size):
        weight = weights[i] if weights.size else 1.0
        chance = weight * (base_rate + leverage_rate * norms[i] * norms[i])
        if uniform(first + i) < chance:
            drawn[count] = i
            sample_weights[count] = weight / chance if chance < 1.0 else weight
            count += 1
    return count


@kernel(DESIGN, INDICES, MATRIX)
def take_rows(X: Floats, rows: Indices, out: Floats) -> None:
    """out = X[rows]. NumPy's `take` would first copy all of an X that is not in C order."""
    for k in range(rows.size):
        for j in range(X.shape[1]):
            out[k, j] = X[np.uint64(rows[k]), j]


@kernel(DESIGN, GIVEN, GIVEN, INTEGER, MATRIX, VECTOR)
def measure(
    X: Floats, y: Floats, coef: Floats, counted: int, table: Floats, fitted: Floats
) -> tuple[float, int]:
    """Recompute a program's residuals from the data. Rows on the plane keep their side.

    Returns the loss of the first `counted` rows and the number of rows on the plane.
    """
    n, p = X.shape
    tile = new_tile(p)
    values, magnitude = np.empty(TILE), np.empty(TILE)
    loss, on_plane = 0.0, 0
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        evaluate(tile, coef, size, values, magnitude)
        tile_loss = 0.0
        for i in range(size):
            row = np.uint64(start + i)
            fitted[row] = values[i]
            residual = y[row] - values[i]
            noise = ROUNDING * (abs(y[row]) + magnitude[i])
            if abs(residual) <= noise + ON_PLANE:
                residual = tie_breaker(start + i, table[RESIDUAL, row])
                on_plane += 1
            elif start + i < counted:
                tile_loss += residual * table[LOWER + (residual > 0.0) * (UPPER - LOWER), row]
            table[RESIDUAL, row] = residual
            table[NOISE, row] = noise
        loss += tile_loss
    return loss, on_plane


@kernel(DESIGN, GIVEN, GIVEN, GIVEN, REAL, GIVEN, PAIR, VECTOR, INDICES, VECTOR)
def sweep(
    X: Floats,
    y: Floats,
    weights: Floats,
    norms: Floats,
    tau: float,
    coef: Floats,
    band: Band,
    fitted: Floats,
    near: Indices,
    gradient: Floats,
) -> tuple[int, float, float]:
    """List the rows with r/ℓ inside the band, and add Σ d·x over the others to `gradient`.

    A row's dual is d = w·(τ − 1[r < 0]). Returns the number of rows listed, the loss of all rows,
    and Σ d² over the rows that were summed. `fitted` is filled unless it is empty.
    """
    n, p = X.shape
    tile = new_tile(p)
    values, magnitude, duals = np.empty(TILE), np.empty(TILE), np.empty(TILE)
    count, loss, squared_duals = 0, 0.0, 0.0
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        load_tile(X, start, size, tile)
        evaluate(tile, coef, size, values, magnitude)
        for i in range(size if fitted.size else 0):
            fitted[np.uint64(start + i)] = values[i]
        for i in range(size):
            duals[i] = weights[np.uint64(start + i)] if weights.size else 1.0
        tile_loss = 0.0
        for i in range(size):
            row = np.uint64(start + i)
            residual = y[row] - values[i]
            noise = ROUNDING * (abs(y[row]) + magnitude[i]) + ON_PLANE
            dual = duals[i] * (tau if residual > 0.0 else tau - 1.0)
            tile_loss += dual * residual if abs(residual) > noise else 0.0
            radius = band[1] if residual > 0.0 else band[0]
            duals[i] = dual if abs(residual) > noise + radius * norms[row] else 0.0
            squared_duals += duals[i] * duals[i]
        loss += tile_loss
        for i in range(size):
            near[np.uint64(count)] = start + i
            count += duals[i] == 0.0
        add_dots(tile, duals, p, size, gradient)
    return count, loss, squared_duals
