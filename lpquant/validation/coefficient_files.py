"""Read a file of coefficients, keeping each number as the text that it was written in."""

import csv
import re
from typing import Any

import pandas as pd

from lpquant.data.delimited import split_top
from lpquant.data.layout import NoRows, Request
from lpquant.data.sources import decode, read_bytes, unpack
from lpquant.errors import FileError

_NUMBER = re.compile(r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|NA|NaN|-?Inf")


def read_coefficients(source: Any) -> pd.DataFrame:
    """Read what R's write.csv, write.csv2 and write.table, or pandas' to_csv, have written.

    The index holds the row names, if there are any.
    """
    try:
        rows = _split(decode(unpack(read_bytes(source))))
    except NoRows:
        rows = []
    except (OSError, EOFError, csv.Error, FileError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise FileError(f"Cannot read the coefficients in '{source}': {cause}.") from error
    if not rows:
        raise FileError(f"There are no coefficients in '{source}'.")
    header = rows.pop(0) if _is_header(rows) else None
    width = len(rows[0]) if rows else 0
    if header is not None and len(header) == width - 1:  # write.table leaves the corner out.
        header = ["", *header]
    if not rows or any(len(row) != width for row in [*rows, header or rows[0]]):
        raise FileError(f"'{source}' is not a table of coefficients. Write it with write.csv.")
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    has_row_names = not _is_number(rows[0][0]) if header is None else header[0] == ""
    if not has_row_names:
        return frame
    names = frame.iloc[:, 0]
    frame = frame.iloc[:, 1:]
    return frame if names.str.isdigit().all() else frame.set_axis(names.tolist())


def _split(text: str) -> list[list[str]]:
    lines = text.split()
    # write.csv2 without row names: one column, whose commas are decimal marks.
    sep = ";" if lines[:1] == ['"x"'] and all(map(_is_number, lines[1:])) else None
    split = split_top(text, Request(header=False, sep=sep), most_lines=None)
    rows = [[cell.strip() for cell in row] for row in split.body]
    if split.sep == ",":
        return rows
    return [[c.replace(",", ".") if _is_number(c) else c for c in row] for row in rows]


def _is_header(rows: list[list[str]]) -> bool:
    first = rows[0]
    return first[0] in ("", "term") or not _is_number(first[-1]) or len(first) < len(rows[-1])


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None
