"""Read many files as one Dask DataFrame, and give each column one type that suits them all."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from dask import delayed
from dask.dataframe.utils import clear_known_categories

from lpquant.data.computing import compute
from lpquant.data.layout import NoRows, Request, match_names
from lpquant.data.reader import read_file
from lpquant.data.typed import UNNAMED_INDEX
from lpquant.data.values import convert_columns
from lpquant.errors import FileError

_TEXT = "string"
_NUMBERS = ["int64", "Int64", "UInt64", "float64"]  # Each takes the place of those before it.
_KINDS = dict.fromkeys(_NUMBERS, "numbers") | {"boolean": "logicals", "datetime64[us]": "dates"}
_KINDS |= {"category": "text", _TEXT: "text"}
_NULLABLE = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype(), "bool": pd.BooleanDtype()}
_PARTITION_BYTES = 2**28

Types = dict[str, Any]  # None stands for a column that has no values in a file.


def read_in_agreement(folder_keys: Mapping[str, Any], request: Request, is_parquet: bool) -> Any:
    """Partitions of the files that have rows, with a column for each key of their folders."""
    files = list(folder_keys)
    keys = pd.DataFrame(list(folder_keys.values()), files, dtype=object)
    keys.columns = match_names(list(keys), request)
    keys = convert_columns(keys, Request(wanted=()), None)
    keys = keys.astype({name: _type(column) or "float64" for name, column in keys.items()})
    alike = _alike_parquet(files, request) if is_parquet else None
    read, pieces, meta = alike or _surveyed(files, request)
    keys = keys[[name for name in keys if name not in meta]]
    meta = clear_known_categories(meta.join(keys.iloc[:0].reset_index(drop=True)))
    owned = [(piece, keys.loc[[piece[0]]]) for piece in pieces]
    rows = partial(_partition, read, list(meta))
    frame = dd.from_map(rows, owned, meta=meta, enforce_metadata=False, label="read")
    # If a wanted column is nowhere, all are kept, so that the formula's error can list them.
    keep_all = request.all_columns or not set(request.wanted) <= set(meta)
    return frame if keep_all else frame[[name for name in meta if name in request.wanted]]


def _partition(read: Any, names: list[str], owned: Any, columns: Any = None) -> pd.DataFrame:
    """Dask gives the `columns` that a computation needs."""
    piece, keys = owned
    names = names if columns is None else list(columns)
    frame = read(*piece, [name for name in names if name not in keys])
    return frame.assign(**{name: keys[name].array.repeat(len(frame)) for name in keys})[names]


def _alike_parquet(files: list[str], request: Request) -> Any:
    """Read by row groups and columns, with no survey. None unless all files have the same types."""
    pieces, layouts = [], set()
    for file in files:
        try:
            footer = pq.read_metadata(file)
        except (OSError, ValueError) as error:
            raise FileError(f"Cannot read '{file}': {error}") from error
        if footer.num_rows:
            own = footer.schema.to_arrow_schema()
            indexes = (own.pandas_metadata or {}).get("index_columns", [])
            if any(isinstance(index, dict) and index["name"] for index in indexes):
                return None  # A named range of numbers, which is in no column.
            schema = pa.schema(field for field in own if not UNNAMED_INDEX.match(field.name))
            stored = dict(zip(match_names(schema.names, request), schema.names, strict=True))
            layouts.add(frozenset(field for field in schema if request.uses(field.name)))
            groups = map(footer.row_group, range(footer.num_row_groups))
            ends = accumulate(group.total_byte_size for group in groups)
            runs = groupby(enumerate(ends), lambda group: group[1] // _PARTITION_BYTES)
            pieces += [(file, [n for n, _ in run], stored) for _, run in runs]
    if len(layouts) != 1:
        return None
    return _row_groups, pieces, _from_arrow(schema.empty_table().rename_columns(list(stored)))


def _row_groups(file: str, groups: list[int], stored: dict[str, str], names: list[str]) -> Any:
    with pq.ParquetFile(file) as opened:
        table = opened.read_row_groups(groups, [stored[name] for name in names])
    return _from_arrow(table).set_axis(names, axis=1)


def _from_arrow(table: Any) -> pd.DataFrame:
    """Whole numbers and logicals keep their type where some are missing."""
    for n, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            number = table[n].cast("float64" if field.type.scale else "int64")
            table = table.set_column(n, field.name, number)
    gaps = {own.type: _NULLABLE.get(str(own.type)) for own in table.columns if own.null_count}
    return table.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=gaps.get)


def _surveyed(files: list[str], request: Request) -> Any:
    """Read each file as `read_table` does, and once beforehand to find its types."""
    seen = compute([delayed(partial(_contents, request))(f) for f in files], "Checking the files")
    found = {file: own[0] for file, own in zip(files, seen, strict=True) if own}
    if not found:
        raise FileError(f"None of the files has any rows, from '{files[0]}' on.")
    if not request.decimal and len({own[1] for own in seen if own}) > 1:
        # One file's 1,5 tells what another's 1.200 means. A plain 1.5 is then an error.
        return _surveyed(files, replace(request, decimal=","))
    types = {}
    for name in dict.fromkeys(name for own in found.values() for name in own):
        if request.all_columns or name in request.wanted:
            types[name] = _agreed_type(name, found, name in request.labels)
        elif all(name in own for own in found.values()):
            types[name] = _TEXT
    text = [name for name in types if types[name] == _TEXT and request.uses(name)]
    meta = pd.DataFrame(columns=list(types)).astype(types)
    return _rows, [(file, replace(request, text=text), types) for file in found], meta


def _contents(request: Request, file: str) -> tuple[Types, bool] | None:
    """A file's types, and whether it shows decimal commas."""
    try:
        frame = read_file(file, request)
    except FileError as error:
        if isinstance(error.__cause__, NoRows):
            return None
        raise
    types = {str(name): _type(column) for name, column in frame.items()}
    return (types, frame.attrs.get("decimal") == ",") if len(frame) else None


def _rows(file: str, request: Request, types: Types, names: list[str]) -> pd.DataFrame:
    frame, types = read_file(file, request), {name: types[name] for name in names}
    found = {name: _type(frame[name]) for name in names if name in frame}
    if not all(name in found and _widest([found[name], own]) == own for name, own in types.items()):
        raise FileError(f"'{file}' has changed since it was first read. Read the files again.")
    columns = {name: frame[name] if found[name] else None for name in names}
    return pd.DataFrame(columns, frame.index).astype(types)


def _type(column: pd.Series) -> Any:
    if column.isna().all():
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeTZDtype("us", column.dtype.tz)
    content = pd.api.types.infer_dtype(column)
    if content in ("integer", "floating", "decimal", "mixed-integer-float"):
        # Whole numbers with gaps must not make floats of another file's long identifiers.
        own = column.convert_dtypes().dtype if column.hasnans else column.dtype
        whole = "UInt64" if str(own).lower() == "uint64" else "Int64" if column.hasnans else "int64"
        return whole if own.kind in "iu" else "float64"
    if content in ("datetime64", "datetime", "date"):
        return "datetime64[us]"
    return "boolean" if content == "boolean" else _TEXT


def _agreed_type(name: str, found: Mapping[str, Types], is_label: bool) -> Any:
    for file in (file for file, own in found.items() if name not in own):
        raise FileError(f"'{file}' has no column {name!r}, which other files have. Add it.")
    filled = {file: own[name] for file, own in found.items() if own[name]}
    kinds = {_KINDS.get(own, "times with an offset"): file for file, own in filled.items()}
    if len(kinds) > 1 and not is_label:
        (one, here), (other, there), *_ = kinds.items()
        raise FileError(
            f"Column {name!r} holds {one} in '{here}' but {other} in '{there}'. Correct one of "
            "them. If the column holds labels, use it in factor(), or name it in labels=."
        )
    return _widest([own[name] for own in found.values()])


def _widest(types: list[Any]) -> Any:
    """The type that holds the values of all of these."""
    own = set(filter(None, types))
    if own <= set(_NUMBERS):
        return max(own | {"Int64"} if None in types else own, key=_NUMBERS.index)
    if len(own) > 1 and not own & set(_KINDS):
        return pd.DatetimeTZDtype("us", "UTC")
    return own.pop() if len(own) == 1 else _TEXT
