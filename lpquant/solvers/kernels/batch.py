"""The pipeline's steps for many small fits in one call."""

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
    VECTOR,
    kernel,
    step,
)
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers import constants as c
from lpquant.solvers import kernels as k
from lpquant.solvers.constants import LOWER, NOISE, NORM, OPTIMAL, RESIDUAL, UPPER
from lpquant.solvers.kernels.products import add_dots

# With no Python between the steps, screening pays from this many rows, and so many a column.
_FEWEST_ROWS, _ROWS_PER_COLUMN = 200, 20
# Each failed round doubles the radius within which rows are kept, and the last ones keep all.
_SCREENED_ROUNDS, _MOST_ROUNDS = 3, 6
# A failure costs less here than in the pipeline, so a start keeps only this much of its share.
_OF_USUAL_SHARE = 0.8

# Whether to take Newton steps, from a plane that is far from the optimum or close to it.
_NONE, _FAR, _CLOSE = range(3)

# A member's X and y; its program's columns, table and linear term; its whitener and precision.
Member = tuple[Floats, Floats, Floats, Floats, Floats, Floats, float]
# The basis, its edges and its duals, and the coefficients.
Vertex = tuple[Indices, Floats, Floats, Floats]
CUBE = REAL[:, :, ::1]


@step
def _take(lines: Floats, rows: Indices) -> Floats:
    taken = np.empty((len(lines), rows.size))
    k.take_columns(lines, rows, taken)
    return taken


@step
def _note_sides(table: Floats, numbers: Indices, count: int, whole_table: Floats) -> None:
    """A row that ends on the plane must be checked on the side where the pivots left it."""
    for i in range(count):
        whole_table[RESIDUAL, numbers[i]] = table[RESIDUAL, i]


@step
def _descend(
    member: Member, vertex: Vertex, linear: Floats, tau: float, radius: float, rule: int, guess: int
) -> int:
    """Keep the rows within the radius, guess and screen among them, pivot, and note the sides."""
    _, _, columns, whole_table, _, whitener, precision = member
    basis, edges, duals, _ = vertex
    p, m = columns.shape
    table, linear, shift, tail = whole_table, linear.copy(), np.zeros(p), k.tail_of(tau)
    near, count, squares = np.arange(m), m, 0.0
    band = k.band_around(radius, tail, c.SHARE_KEPT)
    if radius < np.inf:
        count, squares = k.split_rows(columns, table, table[NORM], band, near, linear)
    kept = 0
    for i in range(count):  # Rows of weight zero go too.
        row = near[kept] = near[i]
        kept += table[UPPER, row] > table[LOWER, row]
    numbers = near[:kept].copy()

    while True:
        if kept < m:
            columns, table = _take(columns, near[:kept]), _take(table, near[:kept])
            # If all are on the plane, their tie-breakers are magnified to ordinary residuals.
            for i in range(kept if band[0] == band[1] == c.ALL_TIES else 0):
                table[RESIDUAL, i], table[NOISE, i] = table[RESIDUAL, i] / c.TINY, ROUNDING
        m, tail = kept, tail * m / max(count, 1)
        if guess == _NONE or m <= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * p) or abs(tail) * m < 1.0:
            break
        radius = k.smooth_guess(columns, table, linear, tail, guess == _CLOSE, shift)
        band, trial = k.band_around(radius, tail, c.SHARE_KEPT), linear.copy()
        count, screened_squares = k.split_rows(columns, table, table[NORM], band, near, trial)
        if not 0 < count <= c.MOST_SHARE_KEPT * m:
            break
        _note_sides(table, numbers, m, whole_table)
        for i in range(count):
            numbers[i] = numbers[near[i]]
        kept, linear, squares, guess = count, trial, squares + screened_squares, _CLOSE

    # The rows on the plane are the first basis. R's path has none, but an order of all the rows.
    count, r_path = 0, rule == c.BARRODALE_ROBERTS
    for i in range(m):
        near[count] = i
        count += r_path or (guess == _NONE and abs(table[RESIDUAL, i]) < c.ON_PLANE)
    first_basis, order = near[: 0 if r_path else count], near[: count if r_path else 0]
    k.enter_rows(columns, table, first_basis, basis, edges)
    if r_path:
        k.along_coefficients(whitener, edges)
    program, budget = (columns, table, linear, squares, precision), k.pivot_budget(p)
    status = k.pivot(*program, basis, edges, duals, shift, rule, order, budget)[0]
    _note_sides(table, numbers, m, whole_table)
    for j in range(p if status == OPTIMAL else 0):
        basis[j] = numbers[basis[j]]
    return status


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
    member: Member, vertex: Vertex, tau: float, radius: float, guess: int, wants_r_vertex: bool
) -> bool:
    """Solve and verify in turn, from the plane of the table's residuals. False if it fails."""
    X, y, columns, table, linear, whitener, precision = member
    basis, edges, duals, coef = vertex
    p, fitted, rule, tilted = basis.size, np.empty(y.size), c.STEEPEST_EDGE, linear.copy()
    if not wants_r_vertex:
        k.tilt(table, 0.0, precision, tilted)
    for attempt in range(1, _MOST_ROUNDS + 1):
        status = _descend(member, vertex, tilted, tau, radius, rule, guess)
        if status != OPTIMAL and radius == np.inf and guess == _NONE:
            break
        radius, guess = 2.0 * radius if attempt < _SCREENED_ROUNDS else np.inf, _NONE
        if status == OPTIMAL:
            height = k.solve_basis_rows(X, y, basis, edges, whitener, coef, coef[:0])
        _, on_plane = k.measure(X, y, coef, y.size, table, fitted)
        if status != OPTIMAL:
            continue
        state = columns, table, linear, 0.0, precision, basis, edges, duals, np.zeros(p)
        status, _, flat, imbalance = k.pivot(*state, c.VERIFY, basis[:0], k.pivot_budget(p))
        if status != OPTIMAL or not imbalance <= c.DRIFT * precision:
            if rule == c.BARRODALE_ROBERTS:
                break
        elif (flat or on_plane > p) and _needs_restating(table, basis, height, flat > 0):
            break
        elif flat and wants_r_vertex and rule != c.BARRODALE_ROBERTS:  # There may be several.
            rule, radius = c.BARRODALE_ROBERTS, np.inf
            for i in range(y.size):
                table[RESIDUAL, i] = 1.0
            k.measure(X, y, np.zeros(p), y.size, table, fitted)
        else:
            return True
    return False


@kernel(
    *(DESIGN, GIVEN_MATRIX, GIVEN_MATRIX, GIVEN_MATRIX, INTEGER[:, ::1], INDICES, GIVEN),
    *(VECTOR, FLAG, MATRIX, MATRIX, GIVEN, REAL, MATRIX, VECTOR, CUBE, CUBE, FLAG[::1]),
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
    at_start: Floats,
    room: Floats,
    coefs: Floats,
    duals: Floats,
    solved: np.ndarray,
) -> None:
    """Fit these members at each tau. One that needs more care is not marked `solved`.

    `all_y`, `all_weights` and `all_linear` have one line for all members, or one for each.
    `whitener` to `precision` are of the conditioned rows; if empty, each span gets its own.
    `at_start`, unless empty, is every member's table at `start`. `room` can hold any table.
    """
    p, conditioned = all_X.shape[1], whitener.size > 0
    basis, basis_duals, coef = np.empty(p, np.int64), np.empty(p), np.empty(p)
    vertex, least_squares = (basis, np.empty((p, p)), basis_duals, coef), np.zeros(p)
    radii = np.full(taus.size, np.inf)
    for m in members:
        first, last = spans[m, 0], spans[m, 1]
        X, y, n = all_X[first:last], all_y[m % len(all_y)][first:last], last - first
        weights = all_weights[m % len(all_weights)][first:last]
        table, linear = room[: c.TABLE_LINES * n].reshape(c.TABLE_LINES, n), np.zeros(p)
        for i in range(norms.size):
            table[NORM, i] = norms[i]
        if not conditioned:
            heaviest = 0.0 if weights.size else 1.0
            for weight in weights:
                heaviest = max(heaviest, weight)
            gram, whitener = np.zeros((p + 1, p + 1)), np.empty((p, p))
            in_range = k.cross_products(X, y, y[:0], gram) < c.LARGEST**2
            in_range &= c.SMALLEST <= heaviest <= c.LARGEST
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

        follows = m > 0 and first < spans[m - 1, 1] and solved[m - 1]
        for t in range(taus.size):
            k.fill_bounds(table, weights, taus[t])
            plane, guess = least_squares, _FAR
            if start.size:
                plane, guess = start, _CLOSE
            elif follows:
                plane, guess = coefs[m - 1, t], _NONE
            for j in range(p):
                coef[j] = plane[j]
            for i in range(at_start.shape[1]):
                table[RESIDUAL, i], table[NOISE, i] = at_start[RESIDUAL, i], at_start[NOISE, i]
            if not at_start.size:
                k.measure(X, y, coef, n, table, np.empty(n))
            share = _OF_USUAL_SHARE * k.share_within_error(taus[t], p / n)
            if start.size and share < 0.5 and (m == members[0] or not at_start.size):
                radii[t] = max(k.radius_holding(table, share * n), c.ALL_TIES)
            solved[m] = _fit(member, vertex, taus[t], radii[t], guess, wants_r_vertex)
            if not solved[m]:
                break
            for j in range(p):
                coefs[m, t, j] = coef[j]
            for i in range(n if duals.size else 0):
                duals[m, t, first + i] = table[UPPER if table[RESIDUAL, i] > 0.0 else LOWER, i]
            for j in range(p if duals.size else 0):
                duals[m, t, first + basis[j]] = basis_duals[j]
