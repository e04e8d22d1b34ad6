"""Many small fits in one call. Only fits by group import this, so only they pay to compile it."""

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    GIVEN,
    INDICES,
    MATRIX,
    REAL,
    announced_compile,
    kernel,
)
from lpquant.runtime.floats import EPSILON, Floats, Indices
from lpquant.solvers.kernels.accurate import solve_basis_rows
from lpquant.solvers.kernels.dense import inverse_factor, solve_normal_equations
from lpquant.solvers.kernels.passes import cross_products, measure, whiten
from lpquant.solvers.kernels.pivots import enter_rows, pivot
from lpquant.solvers.kernels.steps import fill_bounds
from lpquant.solvers.layout import (
    BARRODALE_ROBERTS,
    EMPTY,
    NORM,
    OPTIMAL,
    STEEPEST_EDGE,
    TABLE_LINES,
    VERIFY,
)

# Each limit is within what a single fit handles with no special care.
_LARGEST_SQUARES, _MOST_MAGNIFICATION, _MOST_IMBALANCE = 1e200, 2000.0, 1e-12

with announced_compile():

    @kernel(MATRIX, MATRIX, strict=True)
    def _along_coefficients(whitener: Floats, edges: Floats) -> None:
        """Turn the identity into W⁻¹, whose rows each change one original coefficient."""
        for j in range(len(edges)):
            for column in range(len(edges)):
                total = 0.0
                for k in range(j):
                    total += whitener[j, k] * edges[k, column]
                edges[j, column] = (edges[j, column] - total) / whitener[j, j]

    @kernel(DESIGN, GIVEN, GIVEN, INDICES, INDICES, GIVEN, REAL[:, :, ::1])
    def fit_plain_groups(
        all_X: Floats,
        all_y: Floats,
        all_weights: Floats,
        bounds: Indices,
        groups: Indices,
        taus: Floats,
        coefs: Floats,
    ) -> None:
        """Write `coefs[group, k]` where the optimum at `taus[k]` is certified and has no ties."""
        p = all_X.shape[1]
        budget = 200 + 10 * p
        basis, edges, whitener = np.empty(p, np.int64), np.empty((p, p)), np.empty((p, p))
        coef, duals, linear, shift = np.empty(p), np.empty(p), np.zeros(p), np.zeros(p)
        for group in groups:
            rows = slice(bounds[group], bounds[group + 1])
            X, y, weights = all_X[rows], all_y[rows], all_weights[rows]
            n, gram = y.size, np.zeros((p + 1, p + 1))
            in_range = cross_products(X, y, y[:0], gram) < _LARGEST_SQUARES
            for j in range(p + 1):
                in_range &= gram[j, j] > 1.0 / _LARGEST_SQUARES
            magnification = inverse_factor(gram, whitener) if in_range else np.inf
            if not magnification <= _MOST_MAGNIFICATION:
                continue
            precision = EPSILON * (16.0 + 2.0 * magnification)
            columns, table, fitted = np.empty((p, n)), np.empty((TABLE_LINES, n)), np.empty(n)
            whiten(X, whitener, columns, 0, table[NORM])
            program = (columns, table, linear, 0.0, precision, basis, edges, duals, shift)
            order = np.arange(n)

            for k in range(taus.size):
                for rule in (STEEPEST_EDGE, BARRODALE_ROBERTS):
                    from_zero = rule == BARRODALE_ROBERTS
                    solve_normal_equations(whitener, linear if from_zero else gram[p], coef)
                    fill_bounds(table, weights, taus[k])
                    measure(X, y, coef, n, table, fitted)
                    enter_rows(columns, table, order[:0], basis, edges)
                    if from_zero:
                        _along_coefficients(whitener, edges)
                    found = pivot(*program, rule, order[: n * from_zero], budget)[0] == OPTIMAL
                    for row in basis:
                        found &= row != EMPTY
                    if not found:
                        break
                    solve_basis_rows(X, y, basis, edges, whitener, coef)
                    _, on_plane = measure(X, y, coef, n, table, fitted)
                    status, _, flat, imbalance = pivot(*program, VERIFY, order[:0], budget)
                    if not (status == OPTIMAL and on_plane == p and imbalance <= _MOST_IMBALANCE):
                        break
                    if from_zero or not flat:  # A dual at its bound means several optima.
                        for j in range(p):
                            coefs[group, k, j] = coef[j]
                        break
