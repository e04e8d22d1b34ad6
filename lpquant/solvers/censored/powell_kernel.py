"""The descent that `powell.py` describes, with no Python between its programs."""

import math

import numpy as np

from lpquant.runtime.compiler import (
    FLAG,
    GIVEN,
    REAL,
    announced_compile,
    kernel,
)
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.censored.settle_kernel import PROGRAM, settle
from lpquant.solvers.constants import LOWER, NOISE, OPTIMAL, RESIDUAL, UPPER

_MOST_MAJORANTS = 1_000


with announced_compile():

    @kernel(*PROGRAM, GIVEN, GIVEN, REAL, FLAG[::1])
    def descend(
        X: Floats,
        y: Floats,
        columns: Floats,
        table: Floats,
        whitener: Floats,
        precision: float,
        basis: Indices,
        edges: Floats,
        coef: Floats,
        heights: Floats,
        weights: Floats,
        tau: float,
        pulling: np.ndarray,
    ) -> float:
        """Minimise convex majorants of Powell's loss until the last one touches it. NaN if not.

        `heights` is y less the censoring point. Only a row that is `pulling`, as one is that is
        fitted above its point, gains from a higher plane. Returns the loss.
        """
        linear, shift = np.zeros(basis.size), np.zeros(basis.size)
        for _ in range(_MOST_MAJORANTS):
            for i in range(y.size):
                table[LOWER, i] = weights[i] * (tau - 1.0)
                table[UPPER, i] = weights[i] * tau if pulling[i] and heights[i] > 0.0 else 0.0
            program = X, y, columns, table, whitener, precision
            if settle(*program, basis, edges, coef, linear, 0.0, shift) != OPTIMAL:
                break
            loss, changed = 0.0, 0
            for i in range(y.size):
                clearance = heights[i] - table[RESIDUAL, i]
                flips = (clearance > 0.0) != pulling[i] and abs(clearance) > table[NOISE, i]
                pulling[i] ^= flips
                changed += flips and heights[i] > 0.0
                residual = min(table[RESIDUAL, i], heights[i])
                loss += weights[i] * residual * (tau if residual > 0.0 else tau - 1.0)
            if not changed:
                return loss
        return math.nan
