"""A design [X | S | U]: dense columns, sparse columns, and the dummies of one large factor.

No two columns of U share a row, so the solvers can eliminate them. Their levels are the *units*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.sparse import kernels
from lpquant.solvers.sparse.kernels import Codes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A sample is runs of this many rows in the order of the units, so that few units are cut.
_RUN = 256


class Compressed(NamedTuple):
    """The rows of S, each with its columns in order."""

    starts: Codes
    columns: Codes
    values: Floats

    @classmethod
    def of(cls, matrix: "csr_array") -> "Compressed":
        matrix.sum_duplicates()
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)

    def take(self, rows: np.ndarray) -> "Compressed":
        first = self.starts[rows].astype(np.int64)
        lengths = self.starts[rows + 1] - first
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(starts[-1]) + np.repeat(first - starts[:-1], lengths)
        return Compressed(starts.astype(np.uint32), self.columns[entries], self.values[entries])


@dataclass(eq=False)
class SparseDesign:
    """The matrix, with coefficients in the order X, S, U.

    Attributes
    ----------
    dense : ndarray
        X, in Fortran order.
    sparse, sparse_width
        S, and its number of columns.
    units, unit_count
        Each row's unit, or `unit_count` if it has none. Every unit has a row.
    """

    dense: Floats
    sparse: Compressed
    sparse_width: int
    units: Codes
    unit_count: int

    @classmethod
    def of_factors(cls, X: Floats, codes: Sequence[Codes], counts: Sequence[int]) -> "SparseDesign":
        """X and a dummy for every level of each factor. The last factor gives the units."""
        n, others = len(X), len(codes) - 1
        columns = np.empty((n, others), np.uint32)
        for f in range(others):
            np.add(codes[f], sum(counts[:f]), out=columns[:, f])
        starts = np.arange(n + 1, dtype=np.uint32)
        starts *= others
        sparse = Compressed(starts, columns.ravel(), np.broadcast_to(1.0, n * others))
        return cls(np.asfortranarray(X), sparse, sum(counts[:-1]), codes[-1], counts[-1])

    def __len__(self) -> int:
        return len(self.units)

    @property
    def p(self) -> int:
        return self.dense.shape[1]

    @property
    def q(self) -> int:
        """The number of columns that are left once the units are eliminated."""
        return self.p + self.sparse_width

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.q + self.unit_count

    @cached_property
    def by_unit(self) -> tuple[Codes, Codes]:
        """The rows in the order of their units, and where each unit's rows start."""
        ends, order = np.zeros(self.unit_count + 3, np.uint32), np.empty(len(self), np.uint32)
        kernels.sort_by_unit(self.units, ends, order)
        return order, ends

    @property
    def all_in_units(self) -> bool:
        return bool(self.by_unit[1][self.unit_count] == len(self))

    def times(self, coef: Floats, out: Floats | None = None) -> Floats:
        """A·coef. With only the first q coefficients, the units' effects are zero."""
        product = np.dot(self.dense, coef[: self.p], out=out)
        effects = np.append(coef[self.q :], 0.0) if coef.size > self.q else ABSENT
        kernels.add_product(*self.sparse, coef[self.p : self.q], self.units, effects, product)
        return product

    def residuals(self, y: Floats, coef: Floats, out: Floats | None = None) -> Floats:
        product = self.times(coef, out)
        return np.subtract(y, product, out=product)

    def transposed(self, v: Floats, with_units: bool = True) -> Floats:
        """Aᵀv, or its first q entries."""
        sums = np.zeros(self.q + with_units * (self.unit_count + 1))
        sums[: self.p] = v @ self.dense
        kernels.add_transposed(*self.sparse, self.units, v, sums[self.p : self.q], sums[self.q :])
        return sums[:-1] if with_units else sums

    def sparse_sums(self, v: Floats) -> Floats:
        sums = np.zeros(self.sparse_width)
        kernels.add_transposed(*self.sparse, self.units, v, sums, ABSENT)
        return sums

    def unit_sums(self, v: Floats) -> Floats:
        """The sum of v in each unit, and last in the rows that have none."""
        sums = np.zeros(self.unit_count + 1)
        kernels.add_transposed(*self.sparse, self.units, v, ABSENT, sums)
        return sums

    def add_effects(self, effects: Floats, sums: Floats) -> None:
        kernels.add_product(*self.sparse, ABSENT, self.units, np.append(effects, 0.0), sums)

    def absolute_sparse(self) -> "SparseDesign":
        """The design with |S| for S."""
        values = self.sparse.values
        sparse = self.sparse._replace(values=np.abs(values) if values.strides[0] else values)
        return replace(self, sparse=sparse)

    @cached_property
    def sizes(self) -> Floats:
        """The largest absolute value in each of the first q columns."""
        sizes, (_, columns, values) = np.ones(self.q), self.sparse
        sizes[: self.p] = np.maximum(self.dense.max(axis=0), -self.dense.min(axis=0))
        if values.strides[0]:
            sizes[self.p :] = 0.0
            np.maximum.at(sizes[self.p :], columns, np.abs(values))
        return sizes

    def take(self, rows: np.ndarray) -> "SparseDesign":
        """Some rows, for products only: a unit may be left without a row."""
        dense = self.dense.T.take(rows, axis=1).T
        return replace(self, dense=dense, sparse=self.sparse.take(rows), units=self.units[rows])

    def sample(self, size: int) -> tuple["SparseDesign", np.ndarray]:
        """The design of about so many rows, in whole units where it can, and those rows."""
        firsts = np.linspace(0, len(self) - _RUN, size // _RUN).astype(np.int64)
        rows = self.by_unit[0][(firsts[:, None] + np.arange(_RUN)).ravel()].astype(np.int64)
        part = self.take(rows)
        units = np.cumsum(np.diff(part.units, prepend=part.units[0]) > 0, dtype=np.uint32)
        count = int(units[-1]) + int(part.units[-1] < self.unit_count)
        return replace(part, units=units, unit_count=count), rows

    def differences(self, rows: np.ndarray, others: np.ndarray) -> Floats:
        """The first q columns of some rows less those of others, as a dense matrix."""
        sparse = np.zeros((rows.size, self.sparse_width))
        for chosen, sign in ((rows, 1.0), (others, -1.0)):
            kernels.add_rows(*self.sparse, chosen.astype(np.uint32), sign, sparse)
        columns = self.dense.T
        return np.hstack([(columns.take(rows, 1) - columns.take(others, 1)).T, sparse])

    def sparse_matrix(self) -> "csr_array":
        """S, for SciPy."""
        from scipy.sparse import csr_array

        starts, columns, values = self.sparse
        parts = np.array(values), columns.astype(np.int32), starts.astype(np.int32)
        return csr_array(parts, (len(self), self.sparse_width))

    def matrix(self) -> Any:
        """The whole design, for SciPy and cvxpy."""
        from scipy.sparse import csr_array, hstack

        n = len(self)
        dummies = csr_array((np.ones(n), self.units, np.arange(n + 1)), (n, self.unit_count + 1))
        return hstack([csr_array(self.dense), self.sparse_matrix(), dummies[:, :-1]], format="csr")
