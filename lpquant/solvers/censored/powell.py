"""Powell's (1986) estimator for a response that is censored from below at known points c.

The loss Σ w·ρ(y − max(c, xᵀβ)) is not convex. For any set of rows, `lp.powell_majorant` lies above
it, and the two coincide where those are the rows that are fitted above their point. So minimising
it and updating the set lowers the loss, until the plane is a local minimum. Random moves of every
size then look for a lower one. A row's height is y − c.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers import kernels
from lpquant.solvers.censored.rows import ConditionedRows
from lpquant.solvers.constants import NOISE, RESIDUAL

# The search ends after so many failed moves in a row: _PATIENCE / rows, within these limits.
_PATIENCE, _LEAST_PATIENCE, _MOST_PATIENCE = 80_000, 30, 500
# A loss must fall by more than the rounding of its sum.
_LOWER = 1.0 - 1e-12
# Each row that is fitted at its point doubles the programs that verify a minimum.
_MOST_KINKS = 8


class LocalMinimum(NamedTuple):
    """`above` rows are fitted above their point, and `spanned` says whether they fix β."""

    coef: Floats
    loss: float
    above: int
    starts: int
    verified: bool
    spanned: bool


class Search:
    """Descents from any number of starts, and the best state that they have reached."""

    def __init__(self, rows: ConditionedRows, y: Floats, heights: Floats, weights: Floats) -> None:
        self.rows, self.y, self.heights = rows, y, heights
        self.unit = float(weights.max())
        self.weights, p = weights / self.unit, len(rows.columns)
        table, basis, edges = rows.table(self.weights), np.empty(p, np.int64), np.empty((p, p))
        kernels.measure(rows.X, y, np.zeros(p), 0, table, np.empty(len(y)))
        kernels.enter_rows(rows.columns, table, basis[:0], basis, edges)
        self.best: tuple[Any, ...] = table, basis, edges, np.zeros(p)
        self.loss, self.starts = math.inf, 0

    @property
    def clearance(self) -> Floats:
        """How far above its point the best plane is at each row, and zero within rounding."""
        table = self.best[0]
        clearance = self.heights - table[RESIDUAL]
        return np.where(np.abs(clearance) > table[NOISE] + 1e-200, clearance, 0.0)

    def descend(self, pulling: np.ndarray, tau: float) -> bool:
        """Start with these rows counted as above their point. Says whether the loss is lower."""
        from lpquant.solvers.censored.powell_kernel import descend

        rows, (table, basis, edges, coef) = self.rows, (own.copy() for own in self.best)
        program = rows.X, self.y, rows.columns, table, rows.whitener, rows.precision
        loss = descend(*program, basis, edges, coef, self.heights, self.weights, tau, pulling)
        self.starts += 1
        pulse()
        if improved := loss < self.loss * _LOWER:
            self.loss, self.best = loss, (table, basis, edges, coef)
        return improved

    def explore(self, tau: float, patience: int, largest: float) -> None:
        """Move the best plane by a fifth of a standard error up to `largest` of them."""
        generator, columns = np.random.default_rng(0), self.rows.columns
        spread = np.average(np.abs(self.best[0][RESIDUAL]), weights=self.weights)
        failures, clearance = 0, self.clearance
        while failures < patience and self.loss > 0.0:
            size = spread * 0.2 * (5.0 * largest) ** generator.random()
            move = np.einsum("j,ji->i", size * generator.standard_normal(len(columns)), columns)
            pulling, failures = clearance + move > 0.0, failures + 1
            if self.descend(pulling, tau):
                failures, clearance = 0, self.clearance

    def verify(self, tau: float) -> bool:
        """A row that is fitted at its point may go either way: try every choice of sides."""
        while True:
            clearance = self.clearance
            kinks = np.flatnonzero((clearance == 0.0) & (self.heights > 0.0))
            if not kinks.size:
                return True
            distinct, which = np.unique(self.rows.X[kinks], axis=0, return_inverse=True)
            few = len(distinct) <= _MOST_KINKS
            choices = product((True, False), repeat=len(distinct) if few else 1)
            for sides in map(np.array, choices):
                pulling = clearance > 0.0
                pulling[kinks] = sides[which] if few else sides
                if self.descend(pulling, tau):
                    break
            else:
                return few

    def minimum(self, tau: float) -> LocalMinimum:
        if self.loss == math.inf:
            raise SolverError("No start reached a minimum of Powell's loss. Centre the columns.")
        verified, above = self.verify(tau), self.clearance > 0.0
        columns = self.rows.columns[:, above & (self.weights > 0.0)]
        gram = np.einsum("ji,ki->jk", columns, columns)
        spanned = bool(np.linalg.matrix_rank(gram, hermitian=True) == len(columns))
        coef = self.rows.conditioner.from_straightened(self.best[-1])
        loss = self.loss * self.unit
        return LocalMinimum(coef, loss, columns.shape[1], self.starts, verified, spanned)


def fit_powell(
    rows: ConditionedRows, y: Floats, heights: Floats, weights: Floats, tau: float
) -> LocalMinimum:
    """Start from the fit that ignores censoring, from higher quantiles, and from random moves."""
    search, n = Search(rows, y, heights, weights), len(y)
    search.descend(np.ones(n, bool), tau)
    for share in (0.3, 0.6, 0.9):  # These are censored less, and cannot sink under all points.
        higher = Search(rows, y, heights, weights)
        higher.descend(np.ones(n, bool), tau + share * (1.0 - tau))
        search.descend(higher.clearance > 0.0, tau)
    patience = min(max(_PATIENCE // n, _LEAST_PATIENCE), _MOST_PATIENCE)
    search.explore(tau, patience, largest=4.0 * math.sqrt(n))
    return search.minimum(tau)


def refit_powell(
    rows: ConditionedRows,
    y: Floats,
    heights: Floats,
    weights: Floats,
    tau: float,
    start: LocalMinimum,
) -> Floats:
    """The minimum that a descent from another reaches, or NaN if either is not identified."""
    if start.spanned:
        search, plane = (
            Search(rows, y, heights, weights),
            rows.conditioner.to_straightened(start.coef),
        )
        search.descend(y - rows.X @ plane < heights, tau)
        if (found := search.minimum(tau)).spanned:
            return found.coef
    return np.full(len(start.coef), np.nan)
