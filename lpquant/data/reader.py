"""Read a table from the file a user has."""

import os
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from lpquant.data.delimited import read_delimited
from lpquant.data.layout import Request, match_names
from lpquant.data.r_files import read_r
from lpquant.data.sources import Source, decode, read_bytes, regular_file, unpack
from lpquant.data.spss_sas import read_sas, read_spss
from lpquant.data.typed import read_parquet, read_stata
from lpquant.data.workbooks import read_workbook
from lpquant.errors import FileError, LpquantError

# How each format's files start, its reader, and the options that apply to it.
_FORMATS: dict[str, tuple[bytes, Any, str]] = {
    "Parquet": (rb"PAR1", read_parquet, ""),
    "Stata": (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", read_stata, ""),
    "Excel": (rb"PK\x03\x04|\xd0\xcf\x11\xe0", read_workbook, "decimal sheet header"),
    "R": (rb"RD[ABX][23]\n|[BX]\n\0|A\n[23]\n[0-9]{6}\n", read_r, "encoding sheet"),
    "SPSS": (rb"\$FL[23]", read_spss, "encoding"),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", read_sas, "encoding"),
    "text": (rb"", None, "sep decimal encoding header"),
}


def read_table(
    path: Source,
    *,
    columns: Iterable[str] | None = None,
    all_columns: bool = False,
    labels: Iterable[str] = (),
    text: Iterable[str] = (),
    header: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    row_numbers: bool = False,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Stata, R, SPSS or SAS file, or say what leaves it in doubt.

    Parameters
    ----------
    path : str, Path or open file
        The file, which may be compressed. ``"-"`` is standard input.
    columns : sequence of str, optional
        The columns you will use. They locate the header and the sheet, and set the spelling
        of their names. The others are returned too, but a doubt in them leaves them as text
        and is no error. The default is to use every column.
    all_columns : bool
        Every other column will be used as well, as by the formula ``y ~ .``.
    labels : sequence of str
        Columns that name groups, and so may mix numbers with words.
    text : sequence of str
        Columns of a text file to keep as they are written, such as postcodes.
    header : bool
        False if no row names the columns. They are then ``V1``, ``V2``, ... as in R.
    sep : str, optional
        The separator: one character, ``"tab"`` or ``"space"``.
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    sheet : str or int, optional
        The sheet of a workbook, or the data frame of an R file, by name or counting from 1.
    row_numbers : bool
        Index the rows by their numbers in the file, so that later messages point there.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO(b"Survey of 2024\\n\\nIncome;Food exp\\n1.200,50;310,5\\n980;NA\\n")
    >>> read_table(file, columns=["income", "food.exp"])
       income  food.exp
    0  1200.5     310.5
    1   980.0       NaN
    """
    options = header, sep, decimal, encoding, sheet, row_numbers
    return read_file(path, Request(columns, all_columns, labels, text, *options))


def read_file(path: Source, request: Request) -> pd.DataFrame:
    try:
        frame = _read(path, request)
        return frame if request.row_numbers else frame.reset_index(drop=True)
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        if isinstance(error, LpquantError) and not isinstance(error, FileError):
            raise
        name = f"'{path}'" if isinstance(path, str | os.PathLike) else "the file"
        if isinstance(error, MemoryError):
            raise FileError(f"{name} does not fit in memory. Read it with Dask instead.") from error
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise FileError(f"Cannot read {name}: {cause}") from error


def _read(path: Source, request: Request) -> pd.DataFrame:
    stored = read_bytes(path)
    content = unpack(stored)
    kind = next(kind for kind, (start, *_) in _FORMATS.items() if re.match(start, content))
    _, read, options = _FORMATS[kind]
    for option in ("sep", "decimal", "encoding", "sheet", "header"):
        if getattr(request, option) != getattr(Request, option) and option not in options:
            flag = option.replace("header", "no-header")
            raise FileError(f"--{flag} does not apply to {kind} files. Leave it out.")
    if kind == "text":
        content = decode(content, request.encoding).encode()
        return read_delimited(content, regular_file(path) if content == stored else None, request)
    frame = read(content, request)
    frame = frame.set_axis(match_names(list(map(str, frame)), request), axis=1)
    return frame if kind == "Excel" else frame.set_axis(frame.index + 1)
