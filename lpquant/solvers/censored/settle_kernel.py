"""One program of a sequence, solved from the last one's basis. Only `crq` compiles this."""

import numpy as np

from lpquant.runtime.compiler import (
    DESIGN,
    GIVEN,
    INDICES,
    MATRIX,
    REAL,
    VECTOR,
    announced_compile,
    kernel,
)
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers import constants as c
from lpquant.solvers import kernels as k
from lpquant.solvers.constants import OPTIMAL

_MOST_RUNS_OF_PIVOTS = 100
# X, y, the whitened columns, the table, the whitener and its precision; basis, edges, coefficients.
PROGRAM = DESIGN, GIVEN, MATRIX, MATRIX, MATRIX, REAL, INDICES, MATRIX, VECTOR


with announced_compile():

    @kernel(*PROGRAM, VECTOR, REAL, VECTOR, inner=True)
    def settle(
        X: Floats,
        y: Floats,
        columns: Floats,
        table: Floats,
        whitener: Floats,
        precision: float,
        basis: Indices,
        edges: Floats,
        coef: Floats,
        linear: Floats,
        squares: float,
        shift: Floats,
    ) -> int:
        """Pivot until the plane is optimal for residuals that were measured on the data."""
        duals, rule, budget = np.empty(basis.size), c.STEEPEST_EDGE, k.pivot_budget(basis.size)
        for _ in range(_MOST_RUNS_OF_PIVOTS):
            state = columns, table, linear, squares, precision, basis, edges, duals, shift
            status, moves, _, imbalance = k.pivot(*state, rule, basis[:0], budget)
            if status == c.UNBOUNDED:
                return status
            if status != OPTIMAL or imbalance > c.DRIFT * precision:
                k.enter_rows(columns, table, basis.copy(), basis, edges)
            if status == OPTIMAL and moves == 0 and imbalance <= c.IMBALANCE_LIMIT:
                return status
            for row in basis:
                if row == c.EMPTY:
                    return c.UNFINISHED
            k.solve_basis_rows(X, y, basis, edges, whitener, coef, coef[:0])
            k.measure(X, y, coef, 0, table, np.empty(y.size))
        return c.UNFINISHED
