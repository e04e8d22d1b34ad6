"""Users' tables as pandas frames, and their columns and per-row arguments by name."""

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.advice import for_stata_prefix
from lpquant.design.columns import from_foreign, from_narwhals
from lpquant.errors import FormulaError, InputError

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
# The names under which pandas and Dask store an unnamed index in Arrow.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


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
        names = (name for name in table.columns if not _STORED_INDEX.fullmatch(str(name)))
        return pd.DataFrame({name: from_narwhals(table[name]) for name in names}, copy=False)
    lazy = hasattr(data, "collect") or hasattr(data, "compute")
    raise InputError(
        "The data must be a pandas or Polars DataFrame or a dict of columns, not a "
        f"{'lazy ' * lazy}{type(data).__name__}."
        + (" Load it with .collect() or .compute()." if lazy else "")
        + (" Read a file with lpquant.read_table." if isinstance(data, str) else "")
    )


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: from_foreign(column) for name, column in data.items()}
    lengths = {name: len(c) for name, c in columns.items() if not pd.api.types.is_scalar(c)}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"The data's columns must have one length, but {listed}.")
    try:
        return pd.DataFrame(columns, index=None if lengths or not columns else [0])
    except (TypeError, ValueError) as error:
        raise InputError(f"The data's columns do not form a table: {error}") from error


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
    raise FormulaError(f"The data has no column {name!r}. {_advice(str(name), columns)}")


def _advice(name: str, columns: pd.Index) -> str:
    """Without its prefix, Stata's i.year is the nearest name, and another model."""
    names, prefix = list(map(str, columns)), name.partition(".")[0] + "."
    if stata := for_stata_prefix(name):
        alike = [own for own in names if own.startswith(prefix)]
        return stata if name[len(prefix) :] in names else suggestion(name, alike) or stata
    return suggestion(name, names) or f"Its columns are: {listing(columns)}."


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
    if getattr(values, "shape", ())[1:] not in ((), (1,)):
        raise InputError(problem)
    try:
        if getattr(values, "shape", ())[1:]:
            values = np.ravel(values)
        values = from_foreign(values.tolist() if isinstance(values, pd.MultiIndex) else values)
        return pd.Series(values)
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error


def is_row_numbers(index: pd.Index) -> bool:
    """Whether these labels are pandas' own numbers. Any others are a column of the user's."""
    return index.name is None and index.dtype.kind in "iu"


def position_labels(rows: int) -> pd.Index:
    """Labels that no data has, so that pandas cannot align them with the wrong rows."""
    return "#" + pd.RangeIndex(rows).astype(str)
