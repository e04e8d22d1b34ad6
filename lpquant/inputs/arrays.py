"""Users' arrays and quantile levels, as the solvers need them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import LARGEST, SMALLEST
from lpquant.solvers.dense.solve import check_solver as check_solver
from lpquant.solvers.problem import not_finite

MOST_TAUS = 10_000
# Beyond this, 1 − τ has too few digits left to tell a tail from the maximum.
_NEAREST_TO_THE_ENDS = 1e-12
# np.arange errs by up to half an epsilon a step. This covers 1,000 steps, and spares 1/3.
_TYPED_STEPS, _DRIFT_OF_A_GRID = 1e6, 1e-13
_FLOAT = np.dtype(np.float64)


def is_dask(data: Any) -> bool:
    """Whether this is a Dask collection, told without loading Dask."""
    return hasattr(type(data), "__dask_graph__")


def name_of(column: Any) -> str | None:
    """The name of a column that was given by name or as a named Series."""
    name = column if isinstance(column, str) else getattr(column, "name", None)
    return None if name is None or name == "" else str(name)


def as_taus(tau: Any) -> list[float]:
    """One level or a sequence of them, sorted and without repeats."""
    if type(tau) is float:
        return [_checked_tau(as_typed(tau))]
    return sorted(set(as_levels(tau)))


def as_levels(tau: Any) -> list[float]:
    """One level or a sequence of them, in the order given."""
    levels = as_floats(tau, "tau")
    if levels.ndim > 1 or not 0 < levels.size <= MOST_TAUS:
        raise InputError(f"tau must be a number, or a list of 1 to {MOST_TAUS:,} numbers.")
    if np.asarray(tau).dtype == np.float32:  # whose 0.15 is a double's 0.150000006
        levels = levels.astype(np.float32).astype(str).astype(float)
    return [_checked_tau(as_typed(level)) for level in levels.ravel().tolist()]


def as_typed(tau: float) -> float:
    """The short decimal that is meant, such as 0.15 for np.arange's 0.15000000000000002."""
    short = (tau * _TYPED_STEPS + 0.5) // 1.0 / _TYPED_STEPS  # `round` is slow, by way of text.
    return short if 0.0 < short < 1.0 and abs(short - tau) <= _DRIFT_OF_A_GRID else tau


def one_tau(tau: Any, what: str) -> float:
    """The level of something that takes no sequence of them."""
    level, *_ = as_taus(tau)
    if not is_single(tau):
        raise InputError(f"{what} takes one tau, not a sequence. Call it once for each.")
    return level


def is_single(tau: Any) -> bool:
    return isinstance(tau, float) or np.ndim(tau) == 0


def _checked_tau(tau: float) -> float:
    if _NEAREST_TO_THE_ENDS <= tau <= 1.0 - _NEAREST_TO_THE_ENDS:
        return tau
    if 0.0 < tau < 1.0:
        raise InputError(f"tau is {tau!r}, which is within {_NEAREST_TO_THE_ENDS} of 0 or 1.")
    hint = f" For percentile {tau:g}, use {tau / 100:g}." if 1.0 < tau < 100.0 else ""
    raise InputError(f"tau must lie strictly between 0 and 1, but it is {tau:g}.{hint}")


def as_floats(values: Any, what: str) -> Floats:
    """An array of float64, which is `values` itself if it is one already."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.aligned:
        return values
    if is_dask(values):
        raise InputError(
            f"{what} must be in memory: load it with .compute(). For larger data, give rq or ols "
            "a formula and a Dask DataFrame."
        )
    if hasattr(values, "toarray"):
        from lpquant.design.limits import SPARSE_COPIES, check_size

        check_size(values.shape[0], math.prod(values.shape[1:]), SPARSE_COPIES)
    try:
        if hasattr(values, "toarray"):
            values = values.toarray()
        elif hasattr(values, "iloc") and values.isna().to_numpy().any():
            values = values.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
        elif np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, _FLOAT, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must hold real numbers only: {error}.") from error


def with_names(X: Any) -> Any:
    """A table with named columns as a pandas frame, and anything else as it is."""
    is_records = isinstance(X, np.ndarray) and X.dtype.names is not None
    is_mapping = isinstance(X, Mapping) and not hasattr(X, "toarray")  # SciPy's DOK is a dict
    if is_dask(X) or not (is_records or is_mapping or hasattr(X, "columns")):
        return X
    from lpquant.design.frames import as_frame

    return as_frame(X)


def in_order_of(names: Sequence[str], newdata: Any) -> Any:
    """New rows with their columns matched to `names`, if they have names of their own."""
    newdata = with_names(newdata)
    if not hasattr(newdata, "iloc"):
        return newdata
    if newdata.ndim == 1:  # A Series is a row if it is labelled by column.
        labels = newdata.index
        by_position = labels.dtype.kind in "iu" and set(map(str, labels)) != set(names)
        if len(names) == 1 or by_position:
            return newdata
        newdata = newdata.to_frame().T
    newdata = newdata.rename(columns=str)
    if tuple(newdata.columns) == tuple(names):
        return newdata
    if missing := [name for name in names if name not in newdata.columns]:
        raise InputError(f"The new data has no column {missing[0]!r}.")
    return newdata[list(names)]


def is_sparse(X: Any) -> bool:
    """Whether this is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(X, "tocsc")


def as_design(X: Any) -> Floats:
    """A matrix with a row for each observation. A vector is one column."""
    X = as_floats(X, "X")
    if X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2 or not X.shape[1]:
        raise InputError(f"X must have rows and at least one column, but its shape is {X.shape}.")
    return X


def as_vector(values: Any, what: str, rows: int | None = None) -> Floats:
    """A copy with one value for each row."""
    vector = as_floats(values, what)
    if vector.ndim != 1:
        if vector.shape[1:] != (1,):
            raise InputError(f"{what} must be one column of numbers; its shape is {vector.shape}.")
        vector = vector[:, 0]
    if rows is not None and len(vector) != rows:
        raise InputError(f"{what} has {len(vector):,} values, but there are {rows:,} rows.")
    return vector.copy()


def check_finite(X: Floats, y: Floats, names: Sequence[str] | None = None) -> None:
    """Name the first NaN or infinity. A `Problem` does this within its first pass."""
    for j in np.flatnonzero(~np.isfinite(X).all(axis=0)).tolist():
        raise not_finite(X[:, j], names[j] if names else f"column {j} of X")
    if not np.isfinite(y).all():
        raise not_finite(y, "y")


def as_frequencies(frequencies: Any, rows: int) -> Floats:
    counts = as_vector(frequencies, "frequencies", rows)
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise InputError(
            "frequencies must be whole numbers, 0 or more. Give sampling weights as weights=."
        )
    return counts


def rows_that_count(weights: Floats) -> np.ndarray | None:
    """Check the weights, and mark the rows whose weight is not zero. None if that is all rows."""
    least, most = weights.min(initial=np.inf), weights.max(initial=0.0)
    if not most < np.inf:
        raise not_finite(weights, "weights")
    if least < 0.0:
        raise InputError(
            f"weights must not be negative, but the weight in row {weights.argmin()} "
            f"(counting from 0) is {least:g}."
        )
    if weights.size and not SMALLEST <= most <= LARGEST:
        raise InputError(
            f"The largest of the weights is {most:g}. Rescale them."
            if most
            else "All weights are zero, so no rows are left to fit."
        )
    return weights > 0.0 if least == 0.0 else None


def shared_index(**arguments: Any) -> Any:
    """The index of the pandas objects among the arguments, which must agree; or None."""
    index, owner = None, ""
    for name, values in arguments.items():
        if not hasattr(values, "iloc"):
            continue
        if index is None:
            index, owner = values.index, name
        elif not index.equals(values.index):
            raise InputError(
                f"{owner} and {name} have different indexes, so their rows may not correspond. "
                "Align them, or pass .to_numpy() to match rows by position."
            )
    return index
