"""Many small refits in one call. Only the bootstrap imports this, so only it pays to compile it."""

import numpy as np

from lpquant.runtime.compiler import (
    INTEGER,
    MATRIX,
    REAL,
    announced_compile,
    kernel,
)
from lpquant.runtime.floats import Floats
from lpquant.solvers.kernels.pivots import enter_rows, pivot
from lpquant.solvers.layout import LOWER, OPTIMAL, STEEPEST_EDGE, UPPER

with announced_compile():

    @kernel(MATRIX, MATRIX, REAL, MATRIX, INTEGER, MATRIX)
    def pivot_reweighted(
        columns: Floats,
        table: Floats,
        precision: float,
        weights: Floats,
        budget: int,
        shifts: Floats,
    ) -> None:
        """For each line of weights, the move to the optimum; NaN if `budget` pivots miss it."""
        p, n = columns.shape
        basis, rows = np.empty(p, np.int64), np.empty(n, np.int64)
        edges, duals, linear = np.empty((p, p)), np.empty(p), np.zeros(p)
        for draw in range(weights.shape[0]):
            m = 0
            for i in range(n):
                rows[m] = i
                m += weights[draw, i] > 0.0
            kept, own, shift = np.empty((p, m)), np.empty((table.shape[0], m)), shifts[draw]
            for j in range(p):
                shift[j] = 0.0
                for k in range(m):
                    kept[j, k] = columns[j, np.uint64(rows[k])]
            for line in range(table.shape[0]):
                for k in range(m):
                    own[line, k] = table[line, np.uint64(rows[k])]
            for k in range(m):
                own[LOWER, k] *= weights[draw, np.uint64(rows[k])]
                own[UPPER, k] *= weights[draw, np.uint64(rows[k])]
            enter_rows(kept, own, rows[:0], basis, edges)
            status, _, _, _ = pivot(
                kept,
                own,
                linear,
                0.0,
                precision,
                basis,
                edges,
                duals,
                shift,
                STEEPEST_EDGE,
                rows[:0],
                budget,
            )
            if status != OPTIMAL:
                for j in range(p):
                    shift[j] = np.nan
