"""The data of a fit, checked and conditioned once for any number of tau."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import ABSENT, Floats, ignoring_underflow
from lpquant.solvers import kernels
from lpquant.solvers.blocks import ArrayRows, Block, RowSource, gram_of
from lpquant.solvers.conditioning import Conditioner, condition
from lpquant.solvers.constants import LARGEST, SMALLEST
from lpquant.solvers.loss import Loss
from lpquant.solvers.sharing import ChangedRows, StoredRows

MOST_COLUMNS = 10_000
# The response is never squared, so it may be larger than a column, up to where its sums overflow.
_LARGEST_RESPONSE = 1e300
# Enough rows to tell the size of a typical residual, in all and from each stored block.
_PROBE_ROWS, _PROBE_ROWS_OF_BLOCK = 256, 64


class Observations:
    """Checked rows of data with positive weights, of any rank.

    Attributes
    ----------
    X, y, weights : ndarray
        Empty if the rows are not in memory. `weights` is None if there are none.
    rows : RowSource
        The same data in blocks.
    total_weight, lightest, heaviest : float
        The sum of the weights, and their range.
    """

    __slots__ = (
        *("X", "_probe", "_sums", "heaviest", "in_memory", "lightest", "n", "names", "p", "rows"),
        *("total_weight", "weights", "y"),
    )

    def __init__(
        self,
        X: Floats,
        y: Floats,
        weights: Floats | None = None,
        names: Sequence[str] | None = None,
        rows: RowSource | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.names, self.p = X, y, weights, names, X.shape[1]
        if self.p > MOST_COLUMNS:
            raise InputError(f"The design has {self.p:,} columns. The limit is {MOST_COLUMNS:,}.")
        self.in_memory = rows is None
        self.rows: RowSource = ArrayRows(X, y, weights) if rows is None else rows
        found = self._survey()
        self._sums, self.n, self.total_weight, self.lightest, self.heaviest, self._probe = found
        squares = self._squares().tolist()
        if self.n and not (sum(squares) < LARGEST**2 and min(squares) > SMALLEST**2):
            self._check_values()

    @property
    def sizes(self) -> Floats:
        """The norm of each column."""
        return np.sqrt(self._squares()[:-1])

    @property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def probe(self) -> Block:
        """A few rows from all over the data, which cost no pass."""
        return self._probe or Block(self.X, self.y).thinned(_PROBE_ROWS)

    def is_unchanged(self) -> bool:
        """Whether the arrays still give the sums that they gave at first."""
        return np.array_equal(self._survey()[0], self._sums, equal_nan=True)

    def columns(self, chosen: np.ndarray) -> "Observations":
        """The same rows with only the columns that are marked."""
        return Observations(self.X[:, chosen], self.y, self.weights, self._labels(chosen))

    def intercept_only(self) -> "Problem":
        """The same response and weights on a column of ones."""
        return self.changed(_on_ones).conditioned()

    def conditioned(self, extra: Loss | None = None) -> "Problem":
        """The problem of these rows, with these extra ones. It must have full rank."""
        rows = None if self.in_memory else self.rows
        return Problem(self.X, self.y, self.weights, self.names, extra, rows)

    def changed(self, change: Callable[[Block], Block]) -> Self:
        """A copy with each block changed. It keeps what was worked out from the old rows."""
        block = change(Block(self.X, self.y, ABSENT if self.weights is None else self.weights))
        twin = self.on_arrays(block.X, block.y, block.weights)
        if isinstance(self.rows, StoredRows):
            twin.in_memory, twin.rows = False, ChangedRows(self.rows, change)
            twin._probe = change(self.probe)
        return twin

    def on_arrays(self, X: Floats, y: Floats, weights: Any) -> Self:
        """A copy that reads its rows from these arrays."""
        twin = copy(self)
        twin.X, twin.y, twin.weights = X, y, None if self.weights is None else weights
        twin.in_memory, twin.rows, twin._probe = True, ArrayRows(X, y, twin.weights), None
        return twin

    @staticmethod
    def _sum_block(block: Block) -> Floats:
        """The squares of each column of [X y], then its products with y."""
        X, y = block.X, block.y
        with np.errstate(all="ignore"):
            own = np.einsum("i,i", y, y)
            return np.hstack([np.einsum("ij,ij->j", X, X), own, np.einsum("ij,i->j", X, y)])

    def _squares(self) -> Floats:
        return self._sums[: self.p + 1]

    def _survey(self) -> tuple[Floats, int, float, float, float, Block | None]:
        """The first pass: the sums, the number of rows, their weights, and the probe."""
        if isinstance(self.rows, ArrayRows) and len(self.rows.blocks) == 1:
            return _survey_block(self._sum_block, False, self.rows.blocks[0])
        parts = self.rows.map(partial(_survey_block, self._sum_block, not self.in_memory))
        sums, counts, weights, lightest, heaviest, probes = zip(*parts, strict=True)
        probe = None
        if not self.in_memory:
            X, y = np.vstack([one.X for one in probes]), np.hstack([one.y for one in probes])
            probe = Block(X, y).thinned(_PROBE_ROWS)
        with np.errstate(all="ignore"):
            total = reduce(np.add, sums)
        return total, sum(counts), sum(weights), min(lightest), max(heaviest), probe

    def _labels(self, chosen: Any = True) -> list[str]:
        columns = np.flatnonzero(np.broadcast_to(chosen, self.p)).tolist()
        return [self.names[j] if self.names else f"column {j} of X" for j in columns]

    def _check_values(self) -> None:
        largest = np.max(self.rows.map(_largest_values), axis=0)
        for j, (label, size) in enumerate(zip([*self._labels(), "y"], largest, strict=True)):
            if not math.isfinite(size):
                raise not_finite(self.y if j == self.p else self.X[:, j], label)
            if 0.0 < size < SMALLEST or size > (_LARGEST_RESPONSE if j == self.p else LARGEST):
                raise InputError(
                    f"The values of {label} reach {size:.3g}, too far from 1 for double "
                    "precision. Change its unit."
                )


class Problem(Observations):
    """Observations of full rank, with coordinates in which their columns are orthonormal.

    Attributes
    ----------
    extra : Loss or None
        What is added to the check loss: rows for a penalty or constraints, and a linear term.
        The passes over the data never screen these rows out.
    gram : ndarray
        The lower triangle of [X y]ᵀ[X y], unweighted, with the extra rows.
    conditioner : Conditioner
        The coordinates. If they are given, the rank is not checked.
    start : ndarray
        The least-squares coefficients of the straightened columns, as a first guess.
    """

    __slots__ = ("conditioner", "extra", "gram", "start")

    def __init__(
        self,
        X: Floats,
        y: Floats,
        weights: Floats | None = None,
        names: Sequence[str] | None = None,
        extra: Loss | None = None,
        rows: RowSource | None = None,
        conditioner: Conditioner | None = None,
    ) -> None:
        super().__init__(X, y, weights, names, rows)
        self.extra, self.gram, self.start = extra, self._sums, np.zeros(self.p)
        if conditioner is None and self.n + (0 if extra is None else len(extra.y)) < self.p:
            raise InputError(
                f"Too few rows: {self.n:,} for {self.p:,} coefficients. Add rows or remove terms."
            )
        if conditioner is None and extra is not None:
            with np.errstate(all="ignore"):
                self.gram = self.gram + self._sum_block(Block(extra.X, extra.y))
        self.conditioner = conditioner or condition(self.gram, self._sum_over_rows, names)
        products = self.gram[-1]
        if products[-1] < math.inf and not (conditioner or self.conditioner.stages):
            kernels.solve_normal_equations(self.conditioner.last, products, self.start)

    @classmethod
    def of(cls, loss: Loss, conditioner: Conditioner | None = None) -> "Problem":
        """The problem in which every row is an extra row, with costs of its own."""
        return cls(loss.X[:0], ABSENT, extra=loss, conditioner=conditioner)

    def with_extra(self, extra: Loss | None) -> "Problem":
        """The problem with other extra rows, in the same coordinates."""
        twin = copy(self)
        twin.extra = extra
        return twin

    @staticmethod
    def _sum_block(block: Block) -> Floats:
        return gram_of(block.X, block.y)

    def _squares(self) -> Floats:
        return self._sums.diagonal()

    @ignoring_underflow
    def _sum_over_rows(self, task: Callable[[Floats], Floats]) -> Floats:
        parts = self.rows.map(lambda block: task(block.X))
        if self.extra is not None:
            parts.append(task(self.extra.X))
        return np.sum(parts, axis=0)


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


def _survey_block(sum_block: Callable[[Block], Floats], stored: bool, block: Block) -> Any:
    n, w = len(block.y), block.weights
    weights = (float(w.sum()), w.min(), w.max()) if w.size else (float(n), math.inf, 0.0)
    return sum_block(block), n, *weights, block.thinned(_PROBE_ROWS_OF_BLOCK) if stored else None


def _largest_values(block: Block) -> Floats:
    return np.append(np.abs(block.X).max(axis=0, initial=0.0), np.abs(block.y).max(initial=0.0))


def _on_ones(block: Block) -> Block:
    return Block(np.ones((len(block.y), 1)), block.y, block.weights, block.first)
