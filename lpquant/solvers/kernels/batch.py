"""The pipeline's steps for many small fits in one call. Only batches import and compile this."""

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    FLAG,
    GIVEN,
    GIVEN_MATRIX,
    INDICES,
    INTEGER,
    MATRIX,
    REAL,
    announced_compile,
    kernel,
    step,
)
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers import constants as c
from lpquant.solvers import kernels as k
from lpquant.solvers.constants import LOWER, NORM, OPTIMAL, RESIDUAL, UNBOUNDED, UNFINISHED, UPPER
from lpquant.solvers.kernels.products import add_dots

# With no Python between the steps, screening pays from this many rows, and so many a column.
_FEWEST_ROWS, _ROWS_PER_COLUMN = 200, 20
# How often a vertex is checked on all rows, with more pivots in between.
_MOST_CHECKS = 3

# A member's X and y; its program's columns, table and linear term; its whitener and precision.
Member = tuple[Floats, Floats, Floats, Floats, Floats, Floats, float]
# The basis, its edges and its duals, and the coefficients.
Vertex = tuple[Indices, Floats, Floats, Floats]


@step
def _take(lines: Floats, rows: Indices) -> Floats:
    taken = np.empty((len(lines), rows.size))
    k.take_columns(lines, rows, taken)
    return taken


@step
def _descend(
    member: Member, vertex: Vertex, linear: Floats, tail: float, close: bool, r_path: bool
) -> int:
    """Guess, screen and pivot, and record each row's side. A `tail` of zero screens nothing."""
    _, _, columns, whole_table, _, whitener, precision = member
    basis, edges, duals, _ = vertex
    p, n = columns.shape
    near, numbers, shift = np.empty(n, np.int64), np.empty(n, np.int64), np.zeros(p)
    table, m, squares = whole_table, 0, 0.0
    for i in range(n):
        numbers[m] = i
        m += table[UPPER, i] > table[LOWER, i]
    if m < n:
        columns, table = _take(columns, numbers[:m]), _take(table, numbers[:m])
    while m > _FEWEST_ROWS and m > _ROWS_PER_COLUMN * p and abs(tail) * m >= 1.0:
        radius, trial = k.smooth_guess(columns, table, linear, tail, close, shift), linear.copy()
        band = k.band_around(radius, tail, c.SHARE_KEPT)
        count, screened_squares = k.split_rows(columns, table, table[NORM], band, near, trial)
        if not 0 < count <= c.MOST_SHARE_KEPT * m:
            break
        for i in range(m):
            whole_table[RESIDUAL, numbers[i]] = table[RESIDUAL, i]
        for i in range(count):
            numbers[i] = numbers[near[i]]
        columns, table = _take(columns, near[:count]), _take(table, near[:count])
        linear, squares, tail = trial, squares + screened_squares, tail * m / count
        m, close = count, True

    # The rows on the plane are the first basis. R's path has none, but an order of all the rows.
    count = 0
    for i in range(m):
        near[count] = i
        count += r_path or abs(table[RESIDUAL, i]) < c.ON_PLANE
    rule, first_basis, order = c.STEEPEST_EDGE, near[:count], near[:0]
    if r_path:
        rule, first_basis, order = c.BARRODALE_ROBERTS, order, first_basis
    k.enter_rows(columns, table, first_basis, basis, edges)
    if r_path:
        k.along_coefficients(whitener, edges)
    program, budget = (columns, table, linear, squares, precision), k.pivot_budget(p)
    status = k.pivot(*program, basis, edges, duals, shift, rule, order, budget)[0]
    for i in range(m):
        whole_table[RESIDUAL, numbers[i]] = table[RESIDUAL, i]
    for j in range(p if status == OPTIMAL else 0):
        basis[j] = numbers[basis[j]]
    return status


@step
def _verify(member: Member, vertex: Vertex, tilted: Floats, canonical: bool) -> tuple[int, bool]:
    """Check the vertex on all rows, and pivot on if screening or rounding has misled.

    Returns the status, and whether a dual is at its bound, which may mean several optima.
    """
    X, y, columns, table, linear, whitener, precision = member
    basis, edges, duals, coef = vertex
    p, fitted = basis.size, np.empty(y.size)
    state, budget = (0.0, precision, basis, edges, duals, np.zeros(p)), k.pivot_budget(p)
    for check in range(_MOST_CHECKS):
        height = k.solve_basis_rows(X, y, basis, edges, whitener, coef, coef[:0])
        _, on_plane = k.measure(X, y, coef, y.size, table, fitted)
        found = k.pivot(columns, table, linear, *state, c.VERIFY, basis[:0], budget)
        status, flat, imbalance = found[0], found[2] > 0, found[3]
        if status != OPTIMAL or imbalance > c.DRIFT * precision:
            if k.enter_rows(columns, table, basis.copy(), basis, edges):
                break
        elif (flat or on_plane > p) and _needs_restating(table, basis, height, flat):
            break
        elif check or not (flat and canonical):  # Among optima, the tilt chooses on all rows.
            return OPTIMAL, flat
        if k.pivot(columns, table, tilted, *state, c.STEEPEST_EDGE, basis[:0], budget)[0]:
            break
    return UNFINISHED, False


@step
def _needs_restating(table: Floats, basis: Indices, height: float, flat: bool) -> bool:
    """Whether ties may come of a far response, or a dual at its bound of a light row."""
    small, off_plane, heaviest = 0, 0, 0.0
    for i in range(table.shape[1]):
        size = abs(table[RESIDUAL, i])
        off_plane += size > c.ON_PLANE
        small += c.ON_PLANE < size < height / c.FAR
        heaviest = max(heaviest, table[UPPER, i] - table[LOWER, i])
    light = False
    for row in basis:
        light |= table[UPPER, row] - table[LOWER, row] < c.LIGHT * heaviest
    return (flat and light) or 4 * small >= off_plane


@step
def _fit(
    member: Member,
    vertex: Vertex,
    weights: Floats,
    tau: float,
    start: Floats,
    close: bool,
    screens: bool,
    wants_r_vertex: bool,
) -> int:
    """One fit from the plane `start`, and again along R's path if that decides among optima."""
    X, y, _, table, linear, _, precision = member
    fitted, r_path = np.empty(y.size), False
    while True:
        k.fill_bounds(table, weights, tau)
        k.measure(X, y, start, y.size, table, fitted)
        tilted, tail = linear.copy(), k.tail_of(tau) if screens else 0.0
        if not wants_r_vertex:
            k.tilt(table, 0.0, precision, tilted)
        status = _descend(member, vertex, tilted, tail, close, r_path)
        if status == OPTIMAL:
            status, flat = _verify(member, vertex, tilted, not wants_r_vertex)
            if r_path or not (flat and wants_r_vertex):
                return status
            start, r_path = np.zeros(start.size), True
        elif not screens:
            return UNBOUNDED if status == UNBOUNDED else UNFINISHED
        screens = False


with announced_compile():

    @kernel(
        *(DESIGN, GIVEN_MATRIX, GIVEN_MATRIX, GIVEN_MATRIX, INTEGER[:, ::1], INDICES, GIVEN),
        *(REAL[::1], FLAG, MATRIX, MATRIX, GIVEN, REAL, REAL[:, :, ::1], REAL[:, :, ::1], INDICES),
    )
    def fit_members(
        all_X: Floats,
        all_y: Floats,
        all_weights: Floats,
        all_linear: Floats,
        spans: Indices,
        members: Indices,
        taus: Floats,
        start: Floats,
        wants_r_vertex: bool,
        whitener: Floats,
        columns: Floats,
        norms: Floats,
        precision: float,
        coefs: Floats,
        duals: Floats,
        statuses: Indices,
    ) -> None:
        """Fit these members at each tau. The status of one that needs more care is UNFINISHED.

        `all_y`, `all_weights` and `all_linear` have one line for all members, or one for each.
        `whitener` to `precision` are of the conditioned rows; if empty, each span gets its own.
        """
        p, conditioned = all_X.shape[1], whitener.size > 0
        basis, basis_duals, coef = np.empty(p, np.int64), np.empty(p), np.empty(p)
        vertex, least_squares = (basis, np.empty((p, p)), basis_duals, coef), np.zeros(p)
        for m in members:
            first, last = spans[m, 0], spans[m, 1]
            X, y, n = all_X[first:last], all_y[m % len(all_y)][first:last], last - first
            weights = all_weights[m % len(all_weights)][first:last]
            table, linear = np.empty((c.TABLE_LINES, n)), np.zeros(p)
            for i in range(norms.size):
                table[NORM, i] = norms[i]
            if not conditioned:
                gram, whitener = np.zeros((p + 1, p + 1)), np.empty((p, p))
                in_range = k.cross_products(X, y, y[:0], gram) < c.LARGEST**2
                for j in range(p + 1):
                    in_range &= gram[j, j] > c.SMALLEST**2
                magnification = k.inverse_factor(gram, whitener) if in_range else np.inf
                if not magnification <= c.HARMLESS_MAGNIFICATION:
                    continue
                columns, precision = np.empty((p, n)), k.precision_after(magnification)
                k.whiten(X, whitener, columns, 0, table[NORM])
                k.solve_normal_equations(whitener, gram[p], least_squares)
            add_dots(whitener, all_linear[m % len(all_linear)], p, p, linear)
            member = X, y, columns, table, linear, whitener, precision

            close = start.size > 0
            follows = not close and m > 0 and first < spans[m - 1, 1] and statuses[m - 1] == OPTIMAL
            for t in range(taus.size):
                plane = start if close else coefs[m - 1, t] if follows else least_squares
                screens = not follows
                status = _fit(
                    member, vertex, weights, taus[t], plane, close, screens, wants_r_vertex
                )
                statuses[m] = status
                if status != OPTIMAL:
                    break
                for j in range(p):
                    coefs[m, t, j] = coef[j]
                for i in range(n if duals.size else 0):
                    duals[m, t, first + i] = table[UPPER if table[RESIDUAL, i] > 0.0 else LOWER, i]
                for j in range(p if duals.size else 0):
                    duals[m, t, first + basis[j]] = basis_duals[j]
