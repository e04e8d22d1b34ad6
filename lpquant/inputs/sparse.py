"""A model whose design is a sparse matrix. Only what needs every cell makes it dense."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lpquant.design.limits import MAX_COLUMNS, SPARSE_COPIES
from lpquant.errors import InputError
from lpquant.inputs.arrays import as_floats, as_vector, name_of, shared_index
from lpquant.inputs.model import Model
from lpquant.runtime.floats import Floats
from lpquant.runtime.limits import has_room_for
from lpquant.solvers.problem import not_finite


class SparseModel(Model):
    """`matrix` holds the rows of positive weight."""

    is_sparse = True
    _dense: Floats | None = None

    @classmethod
    def from_arrays(cls, X: Any, y: Any, weights: Any = None, **others: Any) -> "SparseModel":
        for name in (name for name, value in others.items() if value is not None):
            raise InputError(
                f"{name} needs a formula and its data, and does not apply to a sparse X."
            )
        matrix = as_sparse(X)
        if not np.isfinite(matrix.data).all():
            j = np.searchsorted(matrix.indptr, np.isfinite(matrix.data).argmin(), "right") - 1
            raise not_finite(matrix[:, [j]].toarray()[:, 0], f"column {j} of X")
        response = as_vector(y, "y", matrix.shape[0])
        if not np.isfinite(response).all():
            raise not_finite(response, "y")
        row_weights = None if weights is None else as_vector(weights, "weights", len(response))
        model = cls(matrix, response, row_weights, None, shared_index(y=y, weights=weights))
        model.weights_name = name_of(weights)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_dense": None, "_problem": None}

    @property
    def matrix(self) -> Any:
        return vars(self)["X"]

    @property
    def X(self) -> Floats:
        if self._dense is None:
            self._dense = _densely(self.matrix)
        return self._dense

    @X.setter
    def X(self, matrix: Any) -> None:
        vars(self)["X"] = matrix

    def dense(self) -> Model:
        """The same as an ordinary model."""
        model = Model.of(self)
        model.X = self.X
        if self.weightless is not None:
            model.weightless = self.weightless._replace(X=_densely(self.weightless.X))
        if self.design is not None:
            model.design = replace(
                self.design,
                X=model.with_weightless(
                    self.X, 0.0 if model.weightless is None else model.weightless.X
                ),
            )
        return model

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.names or (f"x{j}" for j in range(self.matrix.shape[1])))

    @property
    def nobs(self) -> int:
        return len(self.y) if self.frequencies is None else super().nobs

    @cached_property
    def intercept(self) -> int | None:
        if self.design is not None:
            return 0 if self.design.spec.has_intercept else None
        full = np.flatnonzero(np.diff(self.matrix.indptr) == len(self.y)).tolist()
        return next((j for j in full if not np.ptp(self.matrix[:, [j]].data)), None)

    def encode(self, newdata: Any = None) -> tuple[Floats, Floats | None, pd.Index]:
        X, offset, index = self.encode_sparsely(newdata)
        return (_densely(X) if sparse.issparse(X) else X), offset, index

    def encode_sparsely(self, newdata: Any = None) -> tuple[Any, Floats | None, pd.Index]:
        """As `encode`, with a sparse design unless the new rows are a dense one."""
        if (design := self.design) is not None:
            own = design.X, design.offset, design.index
            X, offset, index = own if newdata is None else design.spec.encode(newdata, sparse=True)
            return X.tocsr() if sparse.issparse(X) else X, offset, index  # type: ignore[attr-defined]
        if newdata is None:
            X = self.matrix.tocsr()
            if self.weightless is not None:
                places = np.argsort(np.argsort(~self.weightless.counted, kind="stable"))
                X = sparse.vstack([X, self.weightless.X], "csr")[places]
            return X, None, self.index
        X, p = (
            as_sparse(newdata if sparse.issparse(newdata) else np.atleast_2d(newdata)),
            len(self.terms),
        )
        if X.shape[1] != p:
            raise InputError(f"The new data has {X.shape[1]} columns, but the fit has {p}.")
        if np.isinf(X.data).any():
            raise InputError("The new data has an infinite value. Remove its row, or make it NaN.")
        return (
            X.tocsr(),
            None,
            newdata.index if hasattr(newdata, "iloc") else pd.RangeIndex(X.shape[0]),
        )


def as_sparse(X: Any) -> Any:
    """A copy by compressed columns of floats, with no stored zero and no entry twice."""
    if X.ndim != 2 or not min(X.shape):
        raise InputError(f"X must have rows and at least one column, but its shape is {X.shape}.")
    matrix = sparse.csc_array(X if sparse.issparse(X) else as_floats(X, "X"), copy=True)
    matrix.data = as_floats(matrix.data, "X")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _densely(matrix: Any) -> Floats:
    n, p = matrix.shape
    if p > MAX_COLUMNS or not has_room_for(8 * n * p * SPARSE_COPIES):
        raise InputError(
            f"This needs the design as a dense matrix, and {n:,} rows by {p:,} columns are too "
            "many. For standard errors, absorb the large factors, as in y ~ x | id."
        )
    return matrix.toarray(order="F")
