"""The loops over a sparse design. Indices are unsigned, which spares Numba a test of each sign."""

import math

import numpy as np
from numba import types

from lpquant.runtime.compiler import (
    FLAG,
    GIVEN,
    INTEGER,
    MATRIX,
    REAL,
    VECTOR,
    kernel,
)
from lpquant.runtime.floats import EPSILON, Floats

Codes = np.typing.NDArray[np.uint32]
CODES, GIVEN_CODES = types.uint32[::1], types.Array(types.uint32, 1, "C", readonly=True)
# One number broadcast to all rows costs no memory.
STRIDED = types.Array(REAL, 1, "A", readonly=True)
# A matrix by compressed rows: where each row starts, and the column and value of each entry.
CSR = GIVEN_CODES, GIVEN_CODES, STRIDED
# Up to this many rows, comparing all pairs finds a quantile sooner than partitioning does.
_FEW = 16


@kernel(*CSR, GIVEN, GIVEN_CODES, GIVEN, VECTOR)
def add_product(
    starts: Codes, columns: Codes, values: Floats, coef: Floats,
    units: Codes, effects: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Add S·coef, and each row's effect if any are given."""
    if coef.size:
        for i in range(sums.size):
            total = sums[i]
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * coef[columns[k]]
            sums[i] = total
    if effects.size:
        for i in range(sums.size):
            sums[i] += effects[units[i]]


@kernel(*CSR, GIVEN_CODES, STRIDED, VECTOR, VECTOR)
def add_transposed(
    starts: Codes, columns: Codes, values: Floats, units: Codes, v: Floats,
    by_column: Floats, by_unit: Floats,
) -> None:  # fmt: skip
    """Add Sᵀv, and the sum of v in each unit. Either may be left empty."""
    if by_column.size:
        for i in range(v.size):
            for k in range(starts[i], starts[i + 1]):
                by_column[columns[k]] += values[k] * v[i]
    if by_unit.size:
        for i in range(v.size):
            by_unit[units[i]] += v[i]


@kernel(GIVEN_CODES, CODES, CODES)
def sort_by_unit(units: Codes, ends: Codes, order: Codes) -> None:
    """A counting sort. Afterwards unit u has the rows order[ends[u] : ends[u + 1]]."""
    for unit in units:
        ends[unit + 2] += 1
    for u in range(2, ends.size):
        ends[u] += ends[u - 1]
    for i in range(units.size):
        order[ends[units[i] + 1]] = i
        ends[units[i] + 1] += 1


@kernel(*CSR, GIVEN_CODES, REAL, MATRIX)
def add_rows(
    starts: Codes, columns: Codes, values: Floats, rows: Codes, sign: float, matrix: Floats
) -> None:
    """Add some rows of S, with a sign, to those of a dense matrix."""
    for i in range(rows.size):
        for k in range(starts[rows[i]], starts[rows[i] + 1]):
            matrix[i, columns[k]] += sign * values[k]


@kernel(GIVEN_CODES, GIVEN_CODES, STRIDED, STRIDED, VECTOR, VECTOR, CODES, FLAG)
def unit_quantiles(
    order: Codes, ends: Codes, lower: Floats, upper: Floats,
    residuals: Floats, duals: Floats, pivots: Codes, with_duals: bool,
) -> float:  # fmt: skip
    """Find each unit's pivot, the lowest row whose residual is a best effect for the unit.

    Returns the units' loss about their pivots. The duals sum to zero in each unit.
    """
    longest = np.int64(0)
    for u in range(pivots.size):
        longest = max(longest, np.int64(ends[u + 1] - ends[u]))
    heights, widths = np.empty(longest), np.empty(longest)
    loss = 0.0
    for u in range(pivots.size):
        first, last = ends[u], ends[u + 1]
        size, needed = np.uint64(0), 0.0
        for k in range(first, last):
            i = order[k]
            heights[size], widths[size] = residuals[i], upper[i] - lower[i]
            needed += upper[i]
            size += np.uint64(1)
        # The rows up to the effect must give up all that the duals hold at their upper bounds.
        slack = EPSILON * (4.0 + size) * needed
        rest, effect = needed - slack, -math.inf
        while size > _FEW:
            a, b, c = heights[0], heights[size >> np.uint64(1)], heights[size - np.uint64(1)]
            middle, under, level = max(min(a, b), min(max(a, b), c)), 0.0, 0.0
            for j in range(size):
                under += widths[j] * (heights[j] < middle)
                level += widths[j] * (heights[j] == middle)
            side = -1.0 if under >= rest else 1.0
            if side > 0.0:
                rest, effect = rest - under - level, middle
            kept = np.uint64(0)
            for j in range(size if rest > 0.0 else np.uint64(0)):
                heights[kept], widths[kept] = heights[j], widths[j]
                kept += np.uint64(side * heights[j] > side * middle)
            size = kept
        best = math.inf
        for j in range(size):
            reached = 0.0
            for m in range(size):
                reached += widths[m] if heights[m] <= heights[j] else 0.0
            best = min(best, heights[j] if reached >= rest else math.inf)
            effect = max(effect, heights[j])
        effect = min(effect, best)

        excess, ties, pivot = 0.0, 0, order[first]
        for k in range(first, last):
            i = order[k]
            residual = residuals[i] - effect
            above, below = upper[i], lower[i]
            dual = above * (residual > 0.0) + below * (residual <= 0.0)
            loss, excess = loss + dual * residual, excess + dual
            ties += residual == 0.0
            pivot = i if residual == 0.0 else pivot
            if with_duals:
                duals[i] = dual
        if with_duals and excess < -2.0 * slack:
            for k in range(first, last if ties > 1 else first):
                i = order[k]
                if residuals[i] == effect and i != pivot:
                    if excess + upper[i] - lower[i] >= -2.0 * slack:
                        pivot = i
                        break
                    duals[i], excess = upper[i], excess + upper[i] - lower[i]
            duals[pivot] = min(lower[pivot] - excess, upper[pivot])
        pivots[u] = pivot
    return loss


@kernel(GIVEN, GIVEN, STRIDED, STRIDED, REAL)
def doubtful_rows(
    residuals: Floats, duals: Floats, lower: Floats, upper: Floats, radius: float
) -> np.ndarray:
    """The rows off the plane that are within a radius of it, or whose dual is off its bound."""
    rows, count = np.empty(residuals.size + 1, np.int64), np.uint64(0)
    for i in range(residuals.size):
        r, rows[count] = residuals[i], i
        agrees = (r > radius) & (duals[i] == upper[i]) | (r < -radius) & (duals[i] == lower[i])
        count += np.uint64(not (agrees | (r == 0.0)))
    return rows[:count]


@kernel(GIVEN, STRIDED, GIVEN_CODES, GIVEN_CODES, GIVEN, VECTOR)
def centre(
    column: Floats, weights: Floats, units: Codes, pivots: Codes, totals: Floats, out: Floats
) -> None:
    """A column less its weighted mean in each unit.

    It is taken from the pivot's value first, so a pivot of any weight cancels exactly.
    """
    origins, means = np.zeros(totals.size), np.zeros(totals.size)
    for u in range(pivots.size):
        origins[u] = column[pivots[u]]
    for i in range(column.size):
        out[i] = column[i] - origins[units[i]]
        means[units[i]] += weights[i] * out[i]
    for u in range(totals.size):
        means[u] /= totals[u]
    for i in range(column.size):
        out[i] -= means[units[i]]


@kernel(GIVEN_CODES, GIVEN_CODES, STRIDED, CODES)
def heaviest_rows(order: Codes, ends: Codes, weights: Floats, pivots: Codes) -> None:
    for u in range(pivots.size):
        pivot, most = order[ends[u]], -1.0
        for k in range(ends[u], ends[u + 1]):
            pivot = order[k] if weights[order[k]] > most else pivot
            most = max(most, weights[order[k]])
        pivots[u] = pivot


@kernel(*CSR, GIVEN_CODES, GIVEN_CODES, GIVEN_CODES, STRIDED, GIVEN, MATRIX)
def add_centred_gram(
    starts: Codes, columns: Codes, values: Floats, order: Codes, ends: Codes,
    pivots: Codes, weights: Floats, totals: Floats, gram: Floats,
) -> None:  # fmt: skip
    """Add Σ w·zzᵀ − ccᵀ/Σw for each unit, where z is a row less its pivot and c = Σ w·z."""
    width = np.uint32(len(gram))
    z, places = np.empty(width), np.empty(width, np.uint32)
    c, touched, seen = np.zeros(width), np.empty(width, np.uint32), np.zeros(width, np.bool_)
    for u in range(totals.size):
        count = 0
        for i in order[ends[u] : ends[u + 1]]:
            a, a_end, b, b_end, size = np.int64(starts[i]), starts[i + 1], np.int64(0), 0, 0
            if u < pivots.size:
                b, b_end = starts[pivots[u]], starts[pivots[u] + 1]
            while weights[i] > 0.0 and (a < a_end or b < b_end):
                own = columns[np.uint64(a)] if a < a_end else width
                other = columns[np.uint64(b)] if b < b_end else width
                value = values[np.uint64(a)] if own <= other else 0.0
                value -= values[np.uint64(b)] if other <= own else 0.0
                a, b = a + (own <= other), b + (other <= own)
                z[np.uint64(size)], places[np.uint64(size)] = value, min(own, other)
                size += value != 0.0
            for j in range(size):
                for k in range(size):
                    gram[places[j], places[k]] += weights[i] * z[j] * z[k]
                c[places[j]] += weights[i] * z[j]
                if not seen[places[j]]:
                    touched[count], seen[places[j]], count = places[j], True, count + 1
        for j in range(count if u < pivots.size else 0):
            share = c[touched[j]] / totals[u]
            for k in range(count):
                gram[touched[j], touched[k]] -= share * c[touched[k]]
        for j in range(count):
            c[touched[j]], seen[touched[j]] = 0.0, False


@kernel(GIVEN_CODES, GIVEN_CODES, CODES, CODES)
def connect(first: Codes, second: Codes, members: Codes, roots: Codes) -> None:
    """For each level of `second`, the lowest level that `first` links it to, by union–find.

    `roots` starts as 0, 1, ... `members` gets a level of `second` within each of `first`.
    """
    for i in range(first.size):
        members[first[i]] = second[i]
    for i in range(first.size):
        a, b = second[i], members[first[i]]
        while roots[a] != roots[b]:
            if roots[a] < roots[b]:
                a, b = b, a
            roots[a], a = roots[b], roots[a]
    for level in range(roots.size):
        roots[level] = roots[roots[level]]


@kernel(GIVEN_CODES, GIVEN_CODES, GIVEN_CODES, INTEGER)
def longest_disjoint_run(starts: Codes, rows: Codes, allowed: Codes, n: int) -> tuple[int, int]:
    """The longest range of `allowed` columns of which no two have an entry in one row."""
    after, first, best = np.zeros(n, np.uint32), 0, (0, 0)
    for j in range(allowed.size):
        for k in range(starts[j], starts[j + 1]):
            first, after[rows[k]] = max(first, after[rows[k]]), j + 1
        first = first if allowed[j] else j + 1
        best = (first, j + 1) if j + 1 - first > best[1] - best[0] else best
    return best
