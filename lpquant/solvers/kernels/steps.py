"""Work on a conditioned program between pivots: moving the plane, Newton steps and screening."""

import math

import numpy as np

from lpquant.runtime.compiler import (
    FLAG,
    GIVEN,
    INDICES,
    MATRIX,
    PAIR,
    REAL,
    VECTOR,
    formula,
    kernel,
)
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.constants import ALL_TIES, LOWER, NORM, RESIDUAL, SHARE_KEPT, UPPER, Band
from lpquant.solvers.kernels.pivots import slide
from lpquant.solvers.kernels.products import (
    add_dots,
    combine,
    inverse_factor,
    solve_normal_equations,
    uniform,
)
from lpquant.solvers.kernels.tiles import TILE, add_gram, new_tile

# Added to the Hessian, as a share of its mean diagonal, for directions with no row in the band.
_RIDGE = 0.003
_MOST_NEWTON_STEPS, _MOST_TRIALS = 12, 12
# A tilt is this many times the rounding in the duals.
_TILT = 3_000.0
# A sample with this many rows inside a radius tells their share well enough.
_ROWS_INSIDE = 60


@kernel(MATRIX, GIVEN, REAL)
def fill_bounds(table: Floats, weights: Floats, tau: float) -> None:
    """Give the rows their dual bounds w(τ − 1) and wτ. Until measured, each counts as above."""
    for i in range(table.shape[1]):
        weight = weights[i] if i < weights.size else 1.0
        table[RESIDUAL, i] = 1.0
        table[LOWER, i], table[UPPER, i] = weight * (tau - 1.0), weight * tau


@kernel(MATRIX, REAL, REAL, VECTOR)
def tilt(table: Floats, screened_squares: float, precision: float, linear: Floats) -> None:
    """Add a linear term in a fixed direction, just large enough to decide between equal optima."""
    squared_duals = screened_squares
    for i in range(table.shape[1]):
        squared_duals -= table[LOWER, i] * table[UPPER, i]
    for j in range(linear.size):
        linear[j] -= _TILT * precision * math.sqrt(squared_duals / (j + math.pi))


@formula
def most_rows_to_pivot(p: int) -> int:
    """The size at which more screening would cost more than it saves the simplex."""
    return 6 * p if 6 * p * p > 8_000 else 8_000 // p


@formula
def share_within_error(tau: float, columns_per_row: float) -> float:
    """The share of the rows that may lie between the planes of a sample and of its population."""
    return 9.0 * math.sqrt(tau * (1.0 - tau) * columns_per_row) + 14.0 * columns_per_row


@formula
def tail_of(tau: float) -> float:
    """The share of the rows on the emptier side of the optimum; negative if that is above it."""
    return tau if tau <= 0.5 else tau - 1.0


@formula
def band_around(radius: float, tail: float, share: float) -> Band:
    """The band that holds `share` of the rows, with the whole of a tail that is much smaller."""
    if abs(tail) > 0.3 * share:
        return radius, radius
    return (math.inf, radius) if tail > 0.0 else (radius, math.inf)


@kernel(MATRIX, REAL)
def radius_holding(table: Floats, count: float) -> float:
    """The distance |r|/ℓ within which about `count` rows lie, by bisection on a sample of them."""
    m = table.shape[1]
    if count >= m:
        return math.inf
    size = min(m, 64 + int(_ROWS_INSIDE * m / count))
    distances = np.empty(size)
    for k in range(size):
        row = np.uint64((k + (uniform(k) if size < m else 0.5)) * (m / size))
        distances[k] = abs(table[RESIDUAL, row]) / table[NORM, row]
    low, high = 1e-290, 1e290  # From under any tie-breaker to over any residual.
    for _ in range(15):
        middle, inside = math.sqrt(low) * math.sqrt(high), 0
        for k in range(size):
            inside += distances[k] <= middle
        low, high = (middle, high) if inside * m < count * size else (low, middle)
    return high


@kernel(MATRIX, MATRIX, GIVEN, INDICES)
def move(columns: Floats, table: Floats, step: Floats, crossed: Indices) -> int:
    """Move the plane by `step`, and list the rows that changed side. Ties keep theirs."""
    p, m = columns.shape
    change, before = np.empty(m), np.empty(m)
    combine(columns, step, p, m, change)
    for i in range(m):
        before[i] = table[RESIDUAL, i]
    slide(table, change, 1.0, 0.0, False)
    count = 0
    for i in range(m):
        crossed[np.uint64(count)] = i
        count += (before[i] < 0.0) != (table[RESIDUAL, i] < 0.0)
    return count


@kernel(MATRIX, MATRIX, GIVEN, PAIR, INDICES, VECTOR)
def split_rows(
    columns: Floats, table: Floats, norms: Floats, band: Band, near: Indices, linear: Floats
) -> tuple[int, float]:
    """List the rows with r / norms inside the band, and add Σ d·z over the others to `linear`.

    Returns the number of rows listed and Σ d² over the others.
    """
    p, m = columns.shape
    duals = np.empty(m)
    squared_duals = 0.0
    for i in range(m):
        residual = table[RESIDUAL, i]
        dual = table[UPPER, i] if residual > 0.0 else table[LOWER, i]
        radius = band[1] if residual > 0.0 else band[0]
        duals[i] = dual if abs(residual) > radius * norms[i] else 0.0
        squared_duals += duals[i] * duals[i]
    add_dots(columns, duals, p, m, linear)
    count = 0
    for i in range(m):
        near[np.uint64(count)] = i
        radius = band[1] if table[RESIDUAL, i] > 0.0 else band[0]
        count += abs(table[RESIDUAL, i]) <= radius * norms[i]
    return count, squared_duals


@kernel(MATRIX, INDICES, MATRIX)
def take_columns(lines: Floats, rows: Indices, out: Floats) -> None:
    """out = lines[:, rows], which picks rows of data from a program's columns or table."""
    for j in range(len(lines)):
        for k in range(rows.size):
            out[j, k] = lines[j, np.uint64(rows[k])]


@kernel(MATRIX, VECTOR, VECTOR, REAL, VECTOR, inner=True)
def _smooth_duals(
    table: Floats, sharpness: Floats, change: Floats, length: float, duals: Floats
) -> float:
    """The smoothed duals after a step, which pass linearly through the band. Returns d·change."""
    total = 0.0
    for i in range(duals.size):
        share = 0.5 + sharpness[i] * (table[RESIDUAL, i] - length * change[i])
        share = 0.0 if share < 0.0 else share
        share = 1.0 if share > 1.0 else share
        duals[i] = table[LOWER, i] + share * (table[UPPER, i] - table[LOWER, i])
        total += duals[i] * change[i]
    return total


@kernel(MATRIX, MATRIX, VECTOR, MATRIX, inner=True)
def _band_hessian(columns: Floats, table: Floats, sharpness: Floats, hessian: Floats) -> None:
    """The smoothed loss's Hessian, to which only the rows inside the band contribute."""
    p, m = columns.shape
    tile, roots = new_tile(p), np.empty(TILE)
    rows = np.empty(TILE, np.int64)
    size = 0
    for i in range(m):
        rows[size] = i
        size += abs(table[RESIDUAL, i]) * sharpness[i] < 0.5
        if size == TILE or i == m - 1:
            for k in range(size):
                row = np.uint64(rows[k])
                roots[k] = math.sqrt(sharpness[row] * (table[UPPER, row] - table[LOWER, row]))
            for j in range(p):
                for k in range(size):
                    tile[j, k] = roots[k] * columns[j, np.uint64(rows[k])]
            add_gram(tile, size, hessian)
            size = 0
    trace = 0.0
    for j in range(p):
        trace += hessian[j, j]
    for j in range(p):
        hessian[j, j] += _RIDGE * trace / p


@kernel(MATRIX, MATRIX, GIVEN, REAL, VECTOR, inner=True)
def _newton_step(
    columns: Floats, table: Floats, linear: Floats, band: float, shift: Floats
) -> float:
    """One damped Newton step on the loss smoothed over |r| < band·ℓ. Returns the step's length."""
    p, m = columns.shape
    sharpness, duals, change = np.empty(m), np.empty(m), np.empty(m)
    hessian, root = np.empty((p, p)), np.empty((p, p))
    descent, direction = np.empty(p), np.empty(p)
    for i in range(m):
        sharpness[i] = 0.5 / (band * table[NORM, i])
        change[i] = 0.0
    for j in range(p):
        descent[j] = linear[j]
        for k in range(p):
            hessian[j, k] = 0.0
    _smooth_duals(table, sharpness, change, 0.0, duals)
    add_dots(columns, duals, p, m, descent)
    _band_hessian(columns, table, sharpness, hessian)
    if inverse_factor(hessian, root) == math.inf:
        return 0.0
    solve_normal_equations(root, descent, direction)
    combine(columns, direction, p, m, change)
    first_fall = linear_fall = squared_length = 0.0
    for j in range(p):
        first_fall += descent[j] * direction[j]
        linear_fall += linear[j] * direction[j]
        squared_length += direction[j] * direction[j]

    # Bracket the point where the loss stops falling, then close in on it.
    short, short_fall, long, long_fall, length = 0.0, first_fall, math.inf, 0.0, 1.0
    for _ in range(_MOST_TRIALS):
        fall = linear_fall + _smooth_duals(table, sharpness, change, length, duals)
        if abs(fall) <= 0.2 * first_fall:
            short = length
            break
        if fall > 0.0:
            short, short_fall = length, fall
        else:
            long, long_fall = length, fall
        share = short_fall / (short_fall - long_fall)
        length = 3.0 * length if long == math.inf else short + (long - short) * (0.05 + 0.8 * share)
    else:
        if long == math.inf and short_fall > 0.0 and linear_fall > 0.0:
            return 0.0  # The linear term of the screened rows falls without end.
    slide(table, change, short, 0.0, False)
    for j in range(p):
        shift[j] += short * direction[j]
    return short * math.sqrt(squared_length)


@kernel(MATRIX, MATRIX, GIVEN, REAL, FLAG, VECTOR)
def smooth_guess(
    columns: Floats, table: Floats, linear: Floats, tail: float, close: bool, shift: Floats
) -> float:
    """Newton steps on a smoothed loss whose band narrows. Returns the radius to screen at."""
    p, m = columns.shape
    # A band wider than the tail would push the plane out of the data.
    final_count = max(min(SHARE_KEPT, abs(tail)) * m, 2.0 * p)
    count = final_count if close else max(m / 2, final_count)
    last_band = math.inf
    for _ in range(_MOST_NEWTON_STEPS):
        band, is_final = radius_holding(table, count), count == final_count
        if band < ALL_TIES or (is_final and close and band < 0.2 * last_band < math.inf):
            break  # The band is closing in on rows that are tied.
        typical_change = _newton_step(columns, table, linear, band, shift) / math.sqrt(p)
        last_band = band
        if typical_change < 0.7 * band and is_final:
            break
        if typical_change < 8.0 * band:
            count = max(count / 4, final_count)
    return max(radius_holding(table, max(SHARE_KEPT * m, 3.0 * p)), ALL_TIES)
