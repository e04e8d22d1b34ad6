"""The walk up a grid that `survival.py` describes, with no Python between its steps."""

import math

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    FLAG,
    GIVEN,
    MATRIX,
    REAL,
    VECTOR,
    announced_compile,
    kernel,
    step,
)
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers import constants as c
from lpquant.solvers import kernels as k
from lpquant.solvers.censored.settle_kernel import settle
from lpquant.solvers.constants import LOWER, NORM, ON_PLANE, OPTIMAL, RESIDUAL
from lpquant.solvers.kernels.products import add_dots

# A band holds at least this many rows a column. A step costs this many times a screening, per row.
_ROWS_PER_COLUMN, _COST_OF_STEP = 12, 7.0

# The lines of a walk's `rows`. A row of data is an event or is censored: its weight is in one of
# those two lines. DEFERRED is Portnoy's w / (1 − τᵢ) for a censored row that was crossed at τᵢ.
RESPONSE, EVENT, CENSORED, DEFERRED = range(4)


@step
def _screen(table: Floats, radius: float, near: Indices, rows: Floats, below: Floats) -> int:
    """List the rows within the radius. `below` gets the lines of `rows` for those under it."""
    count = 0
    for i in range(near.size):
        near[np.uint64(count)] = i
        count += abs(table[RESIDUAL, i]) <= radius * table[NORM, i]
    for line in range(EVENT, DEFERRED + 1):
        for i in range(near.size):
            below[line, i] = rows[line, i] if table[RESIDUAL, i] < -radius * table[NORM, i] else 0.0
    return count


with announced_compile():

    @kernel(DESIGN, MATRIX, MATRIX, MATRIX, MATRIX, REAL, VECTOR, REAL, GIVEN, FLAG, MATRIX)
    def walk(
        all_X: Floats,
        all_rows: Floats,
        all_columns: Floats,
        all_table: Floats,
        whitener: Floats,
        precision: float,
        total: Floats,
        squares: float,
        grid: Floats,
        portnoy: bool,
        coefs: Floats,
    ) -> int:
        """Fill coefs[j] with the plane of the step from grid[j], until a step has no optimum.

        `total` is Σ w·z and `squares` is Σ w². Only the rows within a radius of the plane are
        pivoted on. The others cannot change side while the plane has moved less than that, since
        |zᵀθ| ≤ ℓ‖θ‖, so each step is exact for all rows. Returns the last step's status.
        """
        p, n = all_columns.shape
        basis, edges, coef = np.empty(p, np.int64), np.empty((p, p)), np.zeros(p)
        near, below, fitted = np.empty(n, np.int64), np.empty((4, n)), np.empty(n)
        accrued, tilt, linear = np.zeros(p), np.zeros(p), np.empty(p)
        k.tilt(all_table, squares, precision, tilt)
        j, wanted = 0, float(n)
        while j < len(coefs):
            # Screen at the last plane. The far rows below it become sums.
            for i in range(p if j else 0):
                coef[i] = coefs[j - 1, i]
            k.measure(all_X, all_rows[RESPONSE], coef, 0, all_table, fitted)
            radius = max(k.radius_holding(all_table, wanted), c.ALL_TIES)
            m, far = _screen(all_table, radius, near, all_rows, below), np.zeros((4, p))
            for line in range(EVENT, DEFERRED + 1):
                add_dots(all_columns, below[line], p, n, far[line])
            X, columns = np.empty((m, p)), np.empty((p, m))
            rows, table = np.empty((4, m)), np.empty((c.TABLE_LINES, m))
            k.take_rows(all_X, near[:m], X)
            k.take_columns(all_columns, near[:m], columns)
            k.take_columns(all_rows, near[:m], rows)
            k.take_columns(all_table, near[:m], table)
            on_plane, count = np.empty(m, np.int64), 0
            for i in range(m):
                on_plane[count] = i
                count += abs(table[RESIDUAL, i]) < ON_PLANE
            k.enter_rows(columns, table, on_plane[:count], basis, edges)

            first, shift, passed, left = j, np.zeros(p), np.empty(m), np.zeros(p)
            while j < len(coefs) and (j == first or m < n or n < 4 * _ROWS_PER_COLUMN * p):
                start, tau = grid[j], grid[j + 1]
                if portnoy:  # A crossed row keeps (τ − τᵢ) / (1 − τᵢ) of its weight.
                    for i in range(m):
                        deferred = rows[DEFERRED, i]
                        kept = rows[CENSORED, i] - (1.0 - tau) * deferred if deferred else 0.0
                        table[LOWER, i] = -rows[EVENT, i] - kept
                    for i in range(p):
                        kept = far[CENSORED, i] - (1.0 - tau) * far[DEFERRED, i]
                        linear[i] = tau * total[i] - far[EVENT, i] - kept + tilt[i]
                else:  # By the last step's duals, the events that have left sum to `accrued`.
                    for i in range(m):
                        passed[i] = rows[CENSORED, i] if table[RESIDUAL, i] < -ON_PLANE else 0.0
                    for i in range(p):
                        left[i] = accrued[i] + far[CENSORED, i]
                    add_dots(columns, passed, p, m if j else 0, left)
                    hazard = math.log((1.0 - start) / (1.0 - tau))
                    for i in range(p):
                        left[i] = accrued[i] + hazard * (total[i] - left[i])
                        linear[i] = left[i] - far[EVENT, i] + tilt[i]
                program = X, rows[RESPONSE], columns, table, whitener, precision
                status = settle(*program, basis, edges, coef, linear, squares, shift)
                moved = 0.0
                for i in range(p):
                    moved += shift[i] * shift[i]
                if m == n and status != OPTIMAL:
                    return status
                if m < n and (status != OPTIMAL or math.sqrt(moved) > radius):
                    break
                for i in range(p):
                    coefs[j, i], accrued[i] = coef[i], left[i]
                for i in range(m if portnoy else 0):
                    if table[RESIDUAL, i] < -ON_PLANE and rows[CENSORED, i] > rows[DEFERRED, i]:
                        before = rows[RESPONSE, i] if j else 0.0
                        for column in range(p if j else 0):
                            before -= X[i, column] * coefs[j - 1, column]
                        before = max(before, 0.0)  # τᵢ is where the residual, if linear, is zero.
                        crossing = start + (tau - start) * before / (before - table[RESIDUAL, i])
                        rows[DEFERRED, i] = rows[CENSORED, i] / (1.0 - crossing)
                j += 1

            for i in range(m):
                all_rows[DEFERRED, near[i]] = rows[DEFERRED, i]
                all_table[RESIDUAL, near[i]] = table[RESIDUAL, i]
            # The band is right when the steps within it cost as much as making it.
            if j == first:
                wanted = 2.0 * max(wanted, m)
            else:
                wanted *= 1.3 if _COST_OF_STEP * (j - first) * m < n else 0.7
                wanted = max(min(wanted, 0.25 * n), _ROWS_PER_COLUMN * p)
        return OPTIMAL
