"""The data of a fit with its names: what joins a formula or arrays to the solvers."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np

from lpquant.errors import CollinearError, InputError
from lpquant.inputs.arrays import (
    as_design,
    as_frequencies,
    as_vector,
    check_finite,
    in_order_of,
    is_dask,
    name_of,
    rows_that_count,
    shared_index,
    with_names,
)
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Observations, Problem

if TYPE_CHECKING:
    import pandas as pd

    from lpquant.design import Design
    from lpquant.inference.clusters import Clusters

# A matrix up to this many cells is copied. A larger one is checked for edits before it is reused.
_COPIED_CELLS = 2**15
ONE_LABEL_EACH = "cluster must hold one label for each row, such as a number, a string or a date."

# A function of encoded rows: their design, their offset and their index.
OfRows = Callable[[Floats, Floats | None, "pd.Index"], Any]


class Weightless(NamedTuple):
    """The rows of weight zero, which are no part of the problem. `counted` marks the others."""

    counted: np.ndarray
    X: Floats
    y: Floats


class Model:
    """Checked arrays, with the names of their columns and the labels of their rows.

    `X`, `y` and `weights` hold the rows of positive weight, and `y` has the offset subtracted.
    """

    design: "Design | None" = None
    weightless: Weightless | None = None
    weights_name: str | None = None  # of the column, or of a named Series
    stated = ""  # the user's formula, if the design's was derived from it
    # For each of the problem's rows: how many it stands for, its time and its unit.
    frequencies: Floats | None = None
    ticks: Floats | None = None
    units: Floats | None = None
    borrows_X = False
    in_memory = True
    is_sparse = False
    absorbed: tuple[str, ...] = ()  # the factors after the formula's |
    _problem: Problem | None = None

    def __init__(
        self, X: Floats, y: Floats, weights: Floats | None, names: Sequence[str] | None, index: Any
    ) -> None:
        if weights is not None and (counted := rows_that_count(weights)) is not None:
            self.weightless = Weightless(counted, X[~counted], y[~counted])
            X, y, weights = X[counted], y[counted], weights[counted]
        self.X, self.y, self.weights, self.names, self._index = X, y, weights, names, index

    @classmethod
    def from_formula(cls, formula: str, data: Any, weights: Any = None, **rows: Any) -> "Model":
        """`rows` holds any other of the `RowOptions`, or of the options of `build_design`."""
        from lpquant.design import build_design

        if is_dask(data):
            raise InputError(
                "Only rq and ols take a Dask DataFrame. Load it with .compute(), or a sample of it "
                "with .sample(frac=0.01).compute()."
            )
        design = build_design(formula, data, weights=weights, **rows)
        y = design.y if design.offset is None else design.y - design.offset
        model = cls(design.X, y, design.weights, design.spec.terms, None)
        model.design, model.weights_name = design, name_of(weights)
        own = map(model.without_weightless, (design.frequencies, design.ticks, design.units))
        model.frequencies, model.ticks, model.units = own
        return model

    @classmethod
    def from_arrays(
        cls, X: Any, y: Any, weights: Any = None, *, frequencies: Any = None, **others: Any
    ) -> "Model":
        for name, value in others.items():
            if value is not None:
                raise InputError(
                    f"{name} needs a formula and its data, and does not apply to arrays."
                )
        table = X if type(X) is np.ndarray and X.dtype.names is None else with_names(X)
        matrix, names, index = as_design(table), None, None
        response = as_vector(y, "y", len(matrix))
        row_weights = None if weights is None else as_vector(weights, "weights", len(matrix))
        if frequencies is not None:
            shared_index(X=X, y=y, frequencies=frequencies)
            frequencies = as_frequencies(frequencies, len(matrix))
            row_weights = frequencies * (1.0 if row_weights is None else row_weights)
        if matrix is not X or type(y) is not np.ndarray:
            index = shared_index(X=X, y=y, weights=weights)
            names = tuple(map(str, table.columns)) if hasattr(table, "columns") else None
        if row_weights is not None and not row_weights.all():
            check_finite(matrix, response, names)  # While the rows still have their numbers.
        small = matrix.size <= _COPIED_CELLS
        model = cls(matrix.copy("K") if small else matrix, response, row_weights, names, index)
        model.borrows_X = not small and model.weightless is None
        if weights is not None:
            model.weights_name = name_of(weights)
        if frequencies is not None:
            model.frequencies = model.without_weightless(frequencies)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """Leave out an index that is a column of the user's, as the design does."""
        if self._index is None:
            return vars(self)
        from lpquant.design.frames import is_row_numbers, position_labels

        index = self._index if is_row_numbers(self._index) else position_labels(len(self._index))
        return vars(self) | {"_index": index}

    @classmethod
    def of(cls, model: "Model") -> Self:
        """A model of this class with the same members."""
        twin = object.__new__(cls)
        vars(twin).update(vars(model))
        return twin

    def __copy__(self) -> "Model":
        """Unlike a pickle, a copy in memory keeps everything."""
        return self.of(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        twin = object.__new__(type(self))
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    @property
    def problem(self) -> Problem:
        """The conditioned problem. Making it checks the rank."""
        if self._problem is None:
            try:
                self._problem = Problem(self.X, self.y, self.weights, self.names)
            except CollinearError as error:
                raise self.with_cause(error) from None
        return self._problem

    @problem.setter
    def problem(self, problem: Observations) -> None:
        """A penalised or constrained fit sets its bare observations, which may lack full rank."""
        self._problem = cast(Problem, problem)

    def intercept_only(self) -> Problem:
        """The same response and weights on a column of ones."""
        if self._problem is None:
            return Problem(np.ones((len(self.y), 1)), self.y, self.weights)
        return self._problem.intercept_only()

    def keep_own_rows(self) -> None:
        """Copy a borrowed matrix, for a fit that will work out its residuals from it later."""
        if self.borrows_X:
            self.X, self.borrows_X = self.X.copy("K"), False
            self.problem = self.problem.on_arrays(self.X, self.y, self.weights)

    def with_cause(self, error: CollinearError) -> CollinearError:
        """The error in the terms of the formula, if there is one."""
        if self.design is None:
            return error
        from lpquant.design.diagnosis import with_cause

        return with_cause(error, self.design.spec, self.X)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of any fit to this data should know about it."""
        return () if self.design is None else self.design.spec.notes

    @property
    def has_smooths(self) -> bool:
        return self.design is not None and bool(self.design.spec.model.smooths)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.names or (f"x{j}" for j in range(self.X.shape[1])))

    @property
    def nobs(self) -> int:
        return self.problem.n if self.frequencies is None else int(self.frequencies.sum())

    @property
    def dropped(self) -> int:
        return 0 if self.design is None else self.design.dropped

    @property
    def excluded(self) -> int:
        """How many rows of the data lie outside the subset."""
        return 0 if self.design is None else self.design.excluded

    @cached_property
    def intercept(self) -> int | None:
        """A formula's intercept, or the first column of a matrix that is constant and not zero."""
        if self.design is not None:
            return self.terms.index("(Intercept)") if self.design.spec.has_intercept else None
        X = self.X  # A few rows rule out most columns.
        candidates = np.flatnonzero((X[:64] == X[0]).all(axis=0) & (X[0] != 0.0)).tolist()
        return next((j for j in candidates if (X[:, j] == X[0, j]).all()), None)

    @property
    def index(self) -> "pd.Index":
        """The labels of all the rows, those of weight zero too."""
        import pandas as pd

        if self.design is not None:
            return self.design.index
        rows = len(self.y if self.weightless is None else self.weightless.counted)
        return pd.RangeIndex(rows) if self._index is None else self._index

    def label(self, values: Floats, name: str) -> "pd.Series":
        """Values for all the rows, under the data's index."""
        import pandas as pd

        return pd.Series(values, index=self.index, name=name, copy=True)

    def with_weightless(self, values: Floats, others: Floats | float) -> Floats:
        """Values for the problem's rows, with `others` in the places of the rows of weight zero."""
        if self.weightless is None:
            return values
        counted = self.weightless.counted
        merged = np.empty(counted.shape + values.shape[1:])
        merged[counted], merged[~counted] = values, others
        return merged

    def on_weightless(self, coef: Floats) -> Floats:
        assert self.weightless is not None
        return self.weightless.X @ coef

    def without_weightless(self, values: Any) -> Any:
        """Values for all the rows, if there are any, cut down to the problem's."""
        absent = self.weightless
        return values if values is None or absent is None else values[absent.counted]

    def fitted(self, coef: Floats, fitted: Floats) -> "pd.Series":
        """Extend the problem's fitted values to all the rows, and add the offset."""
        if self.weightless is not None:
            fitted = self.with_weightless(fitted, self.on_weightless(coef))
        offset = None if self.design is None else self.design.offset
        return self.label(fitted if offset is None else fitted + offset, "fitted")

    def residuals(self, coef: Floats, residuals: Floats) -> "pd.Series":
        """Extend the problem's residuals to all the rows."""
        if self.weightless is not None:
            others = self.weightless.y - self.on_weightless(coef)
            residuals = self.with_weightless(residuals, others)
        return self.label(residuals, "residual")

    def encode(self, newdata: Any = None) -> tuple[Floats, Floats | None, "pd.Index"]:
        """The design, the offset and the index of new rows, or else of the fit's own."""
        import pandas as pd

        if self.design is not None:
            design = self.design
            own = design.X, design.offset, design.index
            return own if newdata is None else design.spec.encode(newdata)
        if newdata is None:
            self.check_unchanged()
            others = 0.0 if self.weightless is None else self.weightless.X
            return self.with_weightless(self.X, others), None, self.index
        newdata = in_order_of(self.names, newdata) if self.names else with_names(newdata)
        X, p = as_design(newdata), self.X.shape[1]
        if np.ndim(newdata) == 1 and p > 1:
            X = X.T
        if X.shape[1] != p:
            raise InputError(f"The new data has {X.shape[1]} columns, but the fit has {p}.")
        for j in np.flatnonzero(np.isinf(X).any(axis=0)):
            row = np.isinf(X[:, j]).argmax()
            raise InputError(
                f"{self.terms[j]} is infinite in row {row} (counting from 0) of the new data. "
                "Remove that row, or make the value NaN."
            )
        labelled = hasattr(newdata, "iloc") and len(newdata) == len(X)
        return X, None, newdata.index if labelled else pd.RangeIndex(len(X))

    def encode_sparsely(self, newdata: Any = None) -> tuple[Any, Floats | None, "pd.Index"]:
        """As `encode`, but the design may be a SciPy sparse matrix."""
        return self.encode(newdata)

    def column(self, values: Any, what: str, copy: bool = True) -> np.ndarray:
        """A column name, Series or array, as one value for each of the problem's rows."""
        import pandas as pd

        from lpquant.design.frames import per_row

        if self.design is not None:
            aligned = self.design.align(values, what, copy)
        elif isinstance(values, str):
            raise InputError(f"A fit from arrays has no columns by name: give {what} as an array.")
        else:
            if self._index is None and isinstance(values, pd.Series):
                values = values.reset_index(drop=True)
            column = per_row(values, what, pd.DataFrame(index=self.index), None)
            if column.isna().any():
                raise InputError(f"{what} is missing in row {column.isna().idxmax()!r}.")
            aligned = column.to_numpy()
        return self.without_weightless(aligned)

    def default_cluster(self, se: str | None) -> Any:
        """The clusters that this method takes if it is given none."""
        return None

    def clustered(self, cluster: Any) -> tuple[Problem, "Clusters | None"]:
        """The problem whose blocks the clusters can be read from, and the clusters."""
        return self.problem, self.clusters(cluster)

    def clusters(self, cluster: Any) -> "Clusters | None":
        """The clusters, numbered in order of appearance so that their labels do not matter."""
        import pandas as pd

        from lpquant.inference.clusters import Clusters

        if cluster is None or isinstance(cluster, Clusters):
            return cluster
        labels = self.column(cluster, "cluster")
        try:
            codes, distinct = pd.factorize(labels)
        except (TypeError, ValueError) as error:
            raise InputError(ONE_LABEL_EACH) from error
        return Clusters(codes.astype(np.int64, copy=False), len(distinct))

    def bare_clusters(self, cluster: Any) -> Any:
        """The clusters as an argument that needs no column and holds no label of the user's."""
        clusters = self.clusters(cluster) if self.in_memory else None
        return clusters and self.with_weightless(clusters.codes.astype(float), -1.0)

    def map_rows(self, function: OfRows, newdata: Any = None, weightless: bool = True) -> Any:
        """`function` of what `encode` gives, lazily if `newdata` is a Dask DataFrame.

        `weightless` says whether the model's own rows include those of weight zero.
        """
        if is_dask(newdata):
            if self.design is None:
                raise InputError("A fit from arrays cannot predict on Dask. Fit from a formula.")
            from lpquant.design.partitioned import map_encoded

            return map_encoded(function, self.design.spec, newdata)
        X, offset, index = self.encode(newdata)
        if newdata is None and not weightless and self.weightless is not None:
            rows = self.weightless.counted
            X, offset, index = X[rows], None if offset is None else offset[rows], index[rows]
        return function(X, offset, index)

    def map_blocks(self, function: Callable[[Floats], Any]) -> list[Any]:
        """`function` of each block of the rows that were fitted."""
        return [function(self.X)]

    def titled(self, title: str) -> str:
        """A title, followed by the formula if there is one."""
        if self.design is None:
            return title
        return f"{title}: {self.stated or self.design.spec.formula}"

    def describe_rows(self) -> str:
        rows = f"Rows: {self.nobs:,} used, {self.dropped:,} dropped"
        rows += f", {self.excluded:,} outside the subset" if self.excluded else ""
        rows += "" if self.frequencies is None else f", from {len(self.y):,} with frequencies"
        return f"{rows}, weighted by {self.weighted_by}" if self.is_weighted else rows

    @property
    def is_weighted(self) -> bool:
        """Whether there are weights besides any frequencies."""
        counts = self.frequencies
        return self.weights is not None and (counts is None or bool((self.weights != counts).any()))

    @property
    def weighted_by(self) -> str:
        return self.weights_name or "the given weights"

    def require_rows(self, what: str, remedy: str = "Leave it out") -> None:
        """Refuse `what` unless the rows are in memory, as they are here."""

    def check_unchanged(self) -> None:
        """Raise if the caller has edited a matrix that was too large to copy."""
        if self.borrows_X and not self.problem.is_unchanged():
            raise InputError("X has been changed since the fit. Fit again, or fit on a copy of X.")
