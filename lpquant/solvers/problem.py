"""The data of a fit, checked and conditioned once, and the loss that the fit minimises."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers import kernels
from lpquant.solvers.conditioning import condition
from lpquant.solvers.rows import ArrayRows, Block, Rows

# Squares of values within these limits neither overflow nor meet the solver's tie-breakers.
SMALLEST, LARGEST = 1e-120, 1e120
MOST_COLUMNS = 10_000


def check_loss(residuals: Floats, tau: float, weights: Floats | None = None) -> float:
    """Σ w·r·(τ − 1[r < 0]).

    Examples
    --------
    >>> check_loss(np.array([4.0, -2.0]), 0.25)
    2.5
    """
    losses = residuals * np.where(residuals < 0.0, tau - 1.0, tau)
    return float((losses if weights is None else weights * losses).sum())


class ExtraRows(NamedTuple):
    """Rows that state a penalty or a constraint. Each adds max(lower·r, upper·r) to the loss.

    A row of data is the case lower = w(τ − 1), upper = wτ. Extra rows are never screened out.
    """

    X: Floats
    y: Floats
    lower: Floats
    upper: Floats


class Problem:
    """Rows of data with positive weights, which any number of fits share.

    Attributes
    ----------
    X, y, weights : ndarray
        Empty if the rows are not in memory. `weights` is None if there are none.
    rows : Rows
        The same data in blocks.
    gram : ndarray
        The lower triangle of [X y]ᵀ[X y], unweighted, with the extra rows.
    start : ndarray
        The least-squares coefficients of the straightened columns, as a first guess.
    """

    __slots__ = (
        *("X", "conditioner", "extra", "gram", "n", "p"),
        *("rows", "start", "total_weight", "weights", "y"),
    )

    def __init__(
        self,
        X: Floats,
        y: Floats,
        weights: Floats | None = None,
        names: Sequence[str] | None = None,
        extra: ExtraRows | None = None,
        rows: Rows | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.extra = X, y, weights, extra
        self.rows: Rows = ArrayRows(X, y, weights) if rows is None else rows
        self.p = p = X.shape[1]
        if p > MOST_COLUMNS:
            raise InputError(f"The design has {p:,} columns. The limit is {MOST_COLUMNS:,}.")
        self.gram, trace, self.n, self.total_weight = self.survey()
        if self.n + (0 if extra is None else len(extra.y)) < p:
            raise InputError(
                f"Too few rows: {self.n:,} for {p:,} coefficients. Add rows or remove terms."
            )
        if not (trace < LARGEST**2 and min(self.gram.diagonal().tolist()) > SMALLEST**2):
            self._check_values(names)
        self.conditioner = conditioner = condition(self.gram, self._sum_over_rows, names)
        self.start = np.zeros(p)
        if trace < math.inf and not conditioner.stages:
            kernels.solve_normal_equations(conditioner.last, self.gram[p], self.start)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.rows, ArrayRows)

    def intercept_only(self) -> "Problem":
        """The same response and weights on a column of ones."""
        return Problem(np.ones((self.n, 1)), self.y, self.weights)

    def survey(self) -> tuple[Floats, float, int, float]:
        """One pass for the Gram matrix, its trace, the number of rows and their weight."""
        parts = self.rows.map(_survey_block)
        if self.extra is not None:
            gram, trace, _, _ = _survey_block(Block(self.extra.X, self.extra.y, ABSENT, 0))
            parts.append((gram, trace, 0, 0.0))
        if len(parts) == 1:
            return parts[0]
        with np.errstate(all="ignore"):
            grams, traces, counts, weights = zip(*parts, strict=True)
            return reduce(np.add, grams), sum(traces), sum(counts), sum(weights)

    def _sum_over_rows(self, task: Callable[[Floats], Floats]) -> Floats:
        parts = self.rows.map(lambda block: task(block.X))
        if self.extra is not None:
            parts.append(task(self.extra.X))
        return np.sum(parts, axis=0)

    def _check_values(self, names: Sequence[str] | None) -> None:
        labels = [*(names or [f"column {j} of X" for j in range(self.p)]), "y"]
        largest = np.max(self.rows.map(_largest_values), axis=0)
        for j, (label, size) in enumerate(zip(labels, largest, strict=True)):
            if not math.isfinite(size):
                column = self.y if j == self.p else self.X[:, j]
                raise not_finite(column, label)
            if 0.0 < size < SMALLEST or size > (1e300 if j == self.p else LARGEST):
                raise InputError(
                    f"The values of {label} reach {size:.3g}, too far from 1 for double "
                    "precision. Change its unit."
                )


def not_finite(values: Floats, label: str) -> InputError:
    """The error for the first NaN or infinity among `values`."""
    rows = np.flatnonzero(~np.isfinite(values))
    if not rows.size:
        return InputError(f"{label} holds NaN or an infinite value. Remove those rows.")
    what = "NaN" if np.isnan(values[rows[0]]) else "infinite"
    return InputError(
        f"{label} is {what} in row {rows[0]} (counting from 0). Remove or mend that row; "
        "a fit from a formula drops rows with missing values."
    )


def _survey_block(block: Block) -> tuple[Floats, float, int, float]:
    n, p = block.X.shape
    gram = np.zeros((p + 1, p + 1))
    trace = kernels.cross_products(block.X, block.y, ABSENT, gram)
    return gram, trace, n, float(block.weights.sum()) if block.weights.size else float(n)


def _largest_values(block: Block) -> Floats:
    return np.append(np.abs(block.X).max(axis=0, initial=0.0), np.abs(block.y).max(initial=0.0))
