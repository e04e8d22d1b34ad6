"""Users' tables as pandas frames, and their columns and per-row arguments by name."""

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import FormulaError, InputError

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def as_frame(data: Any) -> pd.DataFrame:
    """Return the data as a pandas frame; a pandas frame is returned as it is.

    Parameters
    ----------
    data : pandas or Polars DataFrame, Arrow table, record array or dict of columns

    Examples
    --------
    >>> as_frame({"x": [1, 2, 3]}).shape
    (3, 1)
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _from_mapping(data)

    import narwhals as nw

    table = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({c.name: _from_narwhals(c) for c in table.iter_columns()}, copy=False)
    lazy = hasattr(data, "collect") or hasattr(data, "compute")
    raise InputError(
        "The data must be a pandas or Polars DataFrame or a dict of columns, not a "
        f"{'lazy ' * lazy}{type(data).__name__}."
        + (" Load it with .collect() or .compute()." if lazy else "")
        + (" Read a file with lpquant.read_table." if isinstance(data, str) else "")
    )


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _from_foreign(column) for name, column in data.items()}
    lengths = {name: len(c) for name, c in columns.items() if not pd.api.types.is_scalar(c)}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The data's columns must have one length, but {listed}.")
    try:
        return pd.DataFrame(columns, index=None if lengths or not columns else [0])
    except (TypeError, ValueError) as error:
        raise InputError(f"The data's columns do not form a table: {error}") from error


def _from_foreign(column: Any) -> Any:
    """Make a column something that pandas reads faithfully."""
    if isinstance(column, np.ndarray):
        return column if column.ndim else column.item()
    if isinstance(column, pd.Series | list | tuple) or pd.api.types.is_scalar(column):
        return column

    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_narwhals(series).array
    if not hasattr(column, "__len__"):
        raise InputError(f"A column must be an array or a list, not a {type(column).__name__}.")
    return column


def _from_narwhals(column: Any) -> pd.Series:
    """Convert through NumPy, since `to_pandas` needs pyarrow."""
    import narwhals as nw

    if column.dtype == nw.Enum:
        return pd.Series(pd.Categorical(column.to_list(), categories=column.dtype.categories))
    if column.dtype in (nw.String, nw.Categorical):  # one Python string a level, not one a row
        text = column.cast(nw.String)
        distinct = text.drop_nulls().unique().to_list()
        levels = [*distinct, None]
        codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64)
        return pd.Series(np.array(levels, dtype=object)[codes.to_numpy()], dtype=object)
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        column = column.cast(nw.Float64)
    elif column.dtype == nw.Datetime:
        column = column.dt.replace_time_zone(None)  # keep the local clock; NumPy would give UTC
    return pd.Series(column.to_numpy(), copy=True)


def snapshot(data: Any) -> pd.DataFrame:
    """Return a frame that the caller's later edits cannot reach."""
    frame = as_frame(data)
    return frame.copy(deep=not _COPIES_ON_WRITE) if frame is data else frame


def resolve_column(frame: Any, name: Hashable) -> Hashable:
    """Return the label of the frame's one column of that name, or suggest the nearest.

    Parameters
    ----------
    frame : DataFrame
    name : str
        A column labelled with a number answers to that number as text, too, and one such as
        ``arm length`` to R's ``arm.length``.

    Examples
    --------
    >>> resolve_column(as_frame({"income": [1]}), "incme")
    Traceback (most recent call last):
    ...
    lpquant.errors.FormulaError: The data has no column 'incme'. Did you mean 'income'?
    """
    columns = frame.columns
    if not pd.api.types.is_hashable(name):
        raise InputError(f"A column is named by text, not by a {type(name).__name__}.")
    if isinstance(columns, pd.MultiIndex):
        raise InputError("The data's columns have several header rows. Give each a single name.")
    if columns.is_unique and name in columns:
        return name
    matches = [label for label in columns if str(label) == str(name)]
    if not matches and "." in str(name):
        matches = [label for label in columns if _dotted(label) == _dotted(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"The data has {len(matches)} columns named {name!r}. Rename all but one.")
    if isinstance(frame, pd.DataFrame) and name in frame.index.names:
        raise FormulaError(f"{name!r} is the data's index, not a column. Use data.reset_index().")
    advice = suggestion(str(name), map(str, columns)) or f"Its columns are: {listing(columns)}."
    raise FormulaError(f"The data has no column {name!r}. {advice}")


def _dotted(name: Hashable) -> str:
    """A name as R's read.csv spells it, but for the number of dots in a row."""
    return re.sub(r"\W+", ".", str(name))


def suggestion(name: str, choices: Iterable[str]) -> str:
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold()[:200], folded, n=1)
    return f"Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def listing(items: Iterable[Any], most: int = 12) -> str:
    texts = [repr(str(item)) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if texts[most:] else "")


def row_name(index: pd.Index, where: np.ndarray) -> str:
    """Name the first row of a mask by its label, and by its position if labels repeat."""
    position = int(np.argmax(where))
    (label,) = index[position : position + 1].tolist()
    return f"row {label}" if index.is_unique else f"row {label} (position {position})"


def per_row(values: Any, what: str, frame: pd.DataFrame, kept: np.ndarray | None) -> pd.Series:
    """Take a column name, Series or array to the kept rows of the frame (all, if None)."""
    index = frame.index if kept is None else frame.index[kept]
    if isinstance(values, str):
        values = frame[resolve_column(frame, values)]
    elif isinstance(values, pd.Series):
        if not values.index.equals(frame.index):
            return _by_label(values, what, index, frame.index.is_unique)
    else:
        values = _as_series(values, what)
        if len(values) not in (len(frame), len(index)):
            raise InputError(f"{what} has {len(values):,} values for {len(frame):,} rows of data.")
    return (values if len(values) == len(index) else values.iloc[kept]).set_axis(index)


def _by_label(values: pd.Series, what: str, index: pd.Index, labels_unique: bool) -> pd.Series:
    if values.index.equals(index):
        return values
    remedy = "Give it the data's index, or pass .to_numpy() to match by position."
    if not (labels_unique and values.index.is_unique):
        raise InputError(f"{what} cannot be matched to the rows, as index labels repeat. {remedy}")
    comparable = values.index.nlevels == index.nlevels
    positions = values.index.get_indexer(index) if comparable else np.full(len(index), -1)
    if (positions < 0).any():
        raise InputError(f"{what} has no entry for {row_name(index, positions < 0)}. {remedy}")
    return values.iloc[positions]


def _as_series(values: Any, what: str) -> pd.Series:
    problem = f"{what} must be a column name, or an array with one value for each row."
    if isinstance(values, Mapping | set) or not hasattr(values, "__len__"):
        raise InputError(problem)
    try:
        values = _from_foreign(values.tolist() if isinstance(values, pd.MultiIndex) else values)
        if getattr(values, "shape", ())[1:] == (1,):
            values = np.ravel(values)
        return pd.Series(values)
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
