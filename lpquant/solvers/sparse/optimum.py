"""A sparse loss, its profile over the units, and the check that every route's answer must pass."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import ABSENT, EPSILON, ROUNDING, Floats, Indices
from lpquant.solvers.sparse import kernels
from lpquant.solvers.sparse.design import SparseDesign
from lpquant.solvers.sparse.kernels import Codes

# Right duals balance to a few roundings of their column's total. Wrong ones miss by a row's share.
BALANCE_LIMIT = 1e-11
# So many rows tell the size of a typical value.
_PROBE_ROWS = 1_000
# Terms this many times the largest response cancel so far that the residuals prove nothing.
_MOST_CANCELLATION = 1e7
# Rows that a product takes at a time where it needs a copy of them.
_BLOCK = 2**16


def typical(values: Floats) -> float:
    """The median size of some of the values that are not zero, or zero if all are."""
    sizes = np.abs(values[:: 1 + values.size // _PROBE_ROWS])
    if not (sizes := sizes[sizes > 0.0]).size:
        sizes = np.abs(values[values != 0.0])
    return float(np.partition(sizes, sizes.size // 2)[sizes.size // 2]) if sizes.size else 0.0


class Profile(NamedTuple):
    """The first q coefficients with the best effects for them. Each pivot's residual is zero."""

    coef: Floats
    loss: float
    residuals: Floats
    duals: Floats
    pivots: Codes


class Optimum(NamedTuple):
    """Coefficients and duals. They prove each other optimal unless rows are `wrong`."""

    coef: Floats
    residuals: Floats
    duals: Floats
    imbalance: float
    wrong: Indices
    unique: bool = True
    lp_rows: int = 0

    @property
    def is_proved(self) -> bool:
        return not self.wrong.size and self.imbalance <= BALANCE_LIMIT


@dataclass(eq=False)
class SparseLoss:
    """Σ max(lower·r, upper·r), where r = y − A·coef."""

    design: SparseDesign
    y: Floats
    lower: Floats
    upper: Floats
    widths: Floats = field(init=False)

    def __post_init__(self) -> None:
        varies = self.upper.strides[0]
        width = self.upper - self.lower if varies else self.upper[0] - self.lower[0]
        self.widths = np.broadcast_to(width, len(self.y))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.lower, self.upper

    def sample(self, size: int) -> "SparseLoss":
        design, rows = self.design.sample(size)
        return SparseLoss(design, self.y[rows], self.lower[rows], self.upper[rows])

    def profile(self, coef: Floats, with_duals: bool = True, out: Profile | None = None) -> Profile:
        """One pass: each unit's effect is a quantile of its residuals. `out` lends its arrays."""
        design, coef = self.design, coef[: self.design.q]
        residuals = design.residuals(self.y, coef, out and out.residuals)
        duals = out.duals if out else np.empty(len(design) * with_duals)
        pivots = np.empty(design.unit_count, np.uint32)
        loss = kernels.unit_quantiles(
            *design.by_unit, *self.bounds, residuals, duals, pivots, with_duals
        )
        effects = residuals[pivots]
        design.add_effects(-effects, residuals)
        return Profile(np.concatenate([coef, effects]), loss, residuals, duals, pivots)

    def check(self, coef: Floats, duals: Floats) -> Optimum:
        """Whether these duals, which are within their bounds, prove the first q of `coef` optimal.

        They must balance every column, the units' too, and be at the bound on the side of every
        row that is off the plane. Each effect is the lowest of its best values.
        """
        design = self.design
        coef, _, residuals, _, pivots = self.profile(coef, with_duals=False)
        # The most that rounding can add to a residual. A row of zeros inherits that of the others.
        inherited = max(typical(self.y), typical(coef[design.q :]))
        height = max(self.y.max(), -self.y.min())
        terms = np.abs(coef[: design.q]) * design.sizes
        if not terms.max(initial=0.0) <= _MOST_CANCELLATION * height:
            return Optimum(coef, residuals, duals, np.inf, np.empty(0, np.int64))
        largest = height + terms.sum()
        close = kernels.doubtful_rows(
            residuals, duals, self.lower, self.upper, ROUNDING * (2.0 * largest + inherited)
        )
        rounding = inherited + self._terms(close, coef)
        if design.unit_count:
            own = np.minimum(design.units[close], design.unit_count - 1)
            rounding += self._terms(pivots[own], coef) * (own == design.units[close])
        residuals[close[np.abs(residuals[close]) <= ROUNDING * rounding]] = 0.0
        off = residuals[close]
        bounds = np.where(off > 0.0, self.upper[close], self.lower[close])
        wrong = close[
            (off != 0.0) & (np.abs(duals[close] - bounds) > ROUNDING * self.widths[close])
        ]
        excess = np.abs(design.transposed(duals))
        imbalance = np.divide(excess, self._totals, out=excess, where=excess != 0.0).max(
            initial=0.0
        )
        return Optimum(coef, residuals, duals, float(imbalance), wrong)

    def without_traces(self, coef: Floats) -> Floats:
        """The first q coefficients, with zero for any whose part in every row is rounding."""
        coef = coef[: self.design.q]
        return np.where(
            np.abs(coef) * self.design.sizes < 4.0 * EPSILON * typical(self.y), 0.0, coef
        )

    @cached_property
    def _totals(self) -> Floats:
        """The range within which each column's Σ d·a lies."""
        design, totals = self.design, np.zeros(self.design.p)
        for first in range(0, len(design), _BLOCK):
            rows = slice(first, first + _BLOCK)
            totals += np.ascontiguousarray(self.widths[rows]) @ np.abs(design.dense[rows])
        sparse = design.absolute_sparse().sparse_sums(self.widths)
        return np.concatenate([totals, sparse, design.unit_sums(self.widths)[:-1]])

    def _terms(self, rows: np.ndarray, coef: Floats) -> Floats:
        if not rows.size:
            return ABSENT
        part = self.design.take(rows).absolute_sparse()
        np.abs(part.dense, out=part.dense)
        return np.abs(self.y[rows]) + part.times(np.abs(coef[: part.q]))
