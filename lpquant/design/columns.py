"""Columns from Polars, Arrow, NumPy and lists, as pandas columns that hold the same values."""

from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError

EXACT_IN_A_FLOAT = 2**53


def from_foreign(column: Any) -> Any:
    """Make a column something that pandas reads faithfully. A matrix becomes a column of rows."""
    if isinstance(column, np.ndarray):
        if column.ndim == 2:
            rows = np.array(column)
            return rows[:, 0] if rows.shape[1] == 1 else pd.Series(list(rows), dtype=object).array
        return column if column.ndim else column.item()
    if isinstance(column, pd.DataFrame):
        if column.shape[1] == 1:
            return column.iloc[:, 0]
        return pd.Series(column.to_dict("records"), column.index, dtype=object)
    if isinstance(column, list | tuple):
        # pandas would make floats of whole numbers with a gap, and merge long identifiers.
        gapped = pd.api.types.infer_dtype(column, skipna=False) in ("integer-na", "mixed-integer")
        whole = gapped and pd.api.types.infer_dtype(column) in ("integer", "integer-na")
        return _whole_numbers(column) if whole else column
    if isinstance(column, pd.Series) or pd.api.types.is_scalar(column):
        return column

    import narwhals as nw

    if _is_arrow(column):
        return _from_arrow(column).array
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return from_narwhals(series).array
    if not hasattr(column, "__len__"):
        raise InputError(f"A column must be an array or a list, not a {type(column).__name__}.")
    return column


def _whole_numbers(values: Any) -> Any:
    present = [None if pd.isna(value) else int(value) for value in values]
    try:
        return pd.array(present, dtype="Int64")
    except (OverflowError, TypeError):
        return np.array(present, dtype=object)


def from_narwhals(column: Any) -> pd.Series:
    """Convert through NumPy, since Polars' `to_pandas` needs pyarrow."""
    import narwhals as nw

    if _is_arrow(column.to_native()):
        return _from_arrow(column.to_native())
    dtype = column.dtype
    if dtype == nw.Enum:
        return pd.Series(pd.Categorical(column.to_list(), categories=dtype.categories))
    if dtype in (nw.String, nw.Categorical):  # one Python string a level, not one a row
        text = column.cast(nw.String)
        distinct = text.drop_nulls().unique().to_list()
        levels = [*distinct, None]
        codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64)
        return pd.Series(np.array(levels, dtype=object)[codes.to_numpy()], dtype=object)
    if dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        floats = column.cast(nw.Float64).to_numpy()
        long = (np.abs(floats) >= EXACT_IN_A_FLOAT).any()
        return pd.Series(column.to_list(), dtype=object) if long else pd.Series(floats, copy=True)
    if dtype in (nw.Int64, nw.UInt64) and column.null_count():
        values, gaps = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, gaps, copy=True))
    values = pd.Series(column.to_numpy(), copy=True)
    if dtype == nw.Datetime and dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return values


def _is_arrow(column: Any) -> bool:
    return type(column).__module__.startswith("pyarrow") and hasattr(column, "null_count")


def _from_arrow(column: Any) -> pd.Series:
    import pyarrow as pa

    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    mapper = nullable.get if column.null_count else None
    return column.to_pandas(types_mapper=mapper, date_as_object=False).copy()
