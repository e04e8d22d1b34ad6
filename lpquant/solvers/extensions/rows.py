"""Problems that differ from a plain one in their extra rows or their conditioning."""

import copy
from collections.abc import Sequence

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import ABSENT, EPSILON, Floats
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.problem import LARGEST, MOST_COLUMNS, SMALLEST, ExtraRows, Problem
from lpquant.solvers.rows import ArrayRows


class Data(Problem):
    """Checked rows of any rank and any width. A penalty or a constraint may yet identify them.

    Attributes
    ----------
    sizes : ndarray
        The norm of each column.
    row_weights : ndarray
        The weights, or ones.
    """

    def __init__(
        self, X: Floats, y: Floats, weights: Floats | None, names: Sequence[str] | None = None
    ) -> None:
        self.X, self.y, self.weights, self.extra = X, y, weights, None
        self.n, self.p = X.shape
        if self.p > MOST_COLUMNS:
            raise InputError(f"The design has {self.p:,} columns. The limit is {MOST_COLUMNS:,}.")
        if not self.n:
            raise InputError("There are no rows to fit.")
        self.names = tuple(names or (f"column {j} of X" for j in range(self.p)))
        self.rows = ArrayRows(X, y, weights)
        self.row_weights = np.ones(self.n) if weights is None else weights
        self.gram, _, _, self.total_weight = self.survey()
        self.sizes = np.sqrt(self.gram[0])
        usual = (self.sizes > SMALLEST) & (self.sizes < LARGEST)
        if not (usual.all() and np.isfinite(self.gram).all()):
            self._check_values(self.names)

    def survey(self) -> tuple[Floats, float, int, float]:
        """In place of the Gram matrix, only its diagonal and its last line: enough to see edits."""
        X, y = self.X, self.y
        with np.errstate(all="ignore"):
            unit = np.abs(y).max() or 1.0
            sums = np.array([np.einsum("ij,ij->j", X, X), np.einsum("ij,i->j", X, y / unit)])
            return sums, float(sums[0].sum()), self.n, float(self.row_weights.sum())

    @property
    def conditioner(self) -> Conditioner:  # type: ignore[override]
        """The identity, since the columns alone cannot always be made orthonormal."""
        identity = np.eye(self.p)
        return Conditioner((), identity, identity, EPSILON)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the conditioner, but with the sums that would reveal an edit."""
        return Data, (self.X, self.y, self.weights, self.names), (None, {"gram": self.gram})

    def columns(self, chosen: np.ndarray) -> "Data":
        """The same rows with only the columns that are marked."""
        if chosen.all():
            return self
        names = [self.names[j] for j in np.flatnonzero(chosen)]
        return Data(self.X[:, chosen], self.y, self.weights, names)

    def conditioned(self, extra: ExtraRows | None) -> Problem:
        return Problem(self.X, self.y, self.weights, self.names, extra)


class OnlyExtraRows(Problem):
    """A program whose rows all state their own costs, in coordinates that are chosen already."""

    def __init__(self, rows: ExtraRows, conditioner: Conditioner) -> None:
        self.X, self.y, self.weights, self.n, self.p = rows.X[:0], ABSENT, None, 0, rows.X.shape[1]
        self.extra, self.conditioner = rows, conditioner


def stacked(*parts: ExtraRows | None) -> ExtraRows | None:
    """All of the rows, in order. None if there are none."""
    present = [part for part in parts if part is not None and len(part.y)]
    return ExtraRows(*map(np.concatenate, zip(*present, strict=True))) if present else None


def with_rows(problem: Problem, extra: ExtraRows | None) -> Problem:
    """The problem with other extra rows, in the same coordinates."""
    restated = copy.copy(problem)
    restated.extra = extra
    return restated


def power_of_two(sizes: Floats) -> Floats:
    """A power of two near each size, and 1 for zero. Scaling a row by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])
