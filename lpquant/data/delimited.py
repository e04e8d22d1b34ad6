"""Split delimited text into rows and columns."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from statistics import mode
from typing import Any

import pandas as pd

from lpquant.data.layout import HEADER_ROWS, Request, as_table, count_matches, find_header, is_data
from lpquant.data.numbers import EITHER_WAY, as_integers, long_columns, looks_numeric
from lpquant.data.values import MISSING, convert_columns
from lpquant.errors import FileError

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_BYTES = 2**20
_TYPED_ROWS = 1000
_COMMENT_MARK = re.compile(r"^#+ +(?!of )")
_ONE_LINE = re.compile(r'(?:[^"\r\n]|"[^"\r\n]*")*+\r?\n')
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,0*[1-9][0-9]*")
# Before 3.1, pandas' default parser can be wrong in the last digit; since then the option warns.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@dataclass(frozen=True)
class _Split:
    """The first rows of a file as one separator splits them."""

    sep: str
    header: list[str]
    header_row: int
    header_text: str
    body: list[list[str]]

    def merit(self, request: Request) -> tuple[int, bool, bool, int]:
        width = len(self.header)
        splits = width > 1 and not is_data(self.header)
        fitting = sum(0 <= len(row) - width <= 1 for row in self.body)
        regular = splits and 2 * fitting >= len(self.body)
        # A wrong separator cuts numbers apart, or leaves them joined to their neighbours.
        in_numbers = sum(len(c.rstrip(",")) for row in self.body for c in row if looks_numeric(c))
        matches = count_matches(self.header, request.wanted) * request.header
        return matches, regular, splits and self.sep != " " and request.header, in_numbers


def read_delimited(content: bytes, path: str | None, request: Request) -> pd.DataFrame:
    """The table, indexed by its rows' numbers. `content` is UTF-8, as is any file at `path`."""
    if b"\0" in content:
        raise FileError("It is not text. Save it as CSV, or give its --encoding.")
    sample = content[:_SAMPLE_BYTES].decode(errors="ignore")
    split = split_top(sample, request)
    if is_data(split.header) and not count_matches(split.header, request.wanted):
        raise FileError("It has no header. Add one, or give --no-header for the names V1, V2, ...")
    if split.sep == " " and 0 < max(map(len, split.body), default=0) < len(split.header):
        raise FileError("It has more names than cells in any row. Quote names with spaces.")
    header = [""] * _has_row_names(split, sample) + split.header
    mark = request.decimal or ("," if _has_decimal_commas(split) else ".")
    as_text = [] if request.decimal else _maybe_thousands(split, len(header))
    as_text += [n for n, cell in enumerate(header) if count_matches([cell], request.text)]
    try:
        body = _read_body(content, path, split, len(header), as_text, mark)
    except pd.errors.ParserError as error:
        if long_row := re.search(r"fields in line (\d+)", str(error)):
            raise _too_long(split.header_row + int(long_row[1]), len(header)) from error
        raise FileError(f"A quotation mark may be unclosed ({str(error).strip()}).") from error
    body.index = pd.RangeIndex(len(body)) + split.header_row + 1
    if (overflows := body.iloc[:, len(header) :].notna().any(axis=1)).any():
        raise _too_long(overflows.idxmax(), len(header))
    return convert_columns(as_table(body, header, request), replace(request, sep=split.sep), mark)


def split_top(text: str, request: Request, most_lines: int | None = HEADER_ROWS) -> _Split:
    """The first rows, as split by the separator that suits them best."""
    lines = list(islice(io.StringIO(text, newline=""), most_lines))
    splits = [_split(lines, sep, request) for sep in request.sep or _SEPARATORS]
    return max(splits, key=lambda each: each.merit(request))


def _split(lines: list[str], sep: str, request: Request) -> _Split:
    stripped = (line.strip() if sep == " " else line for line in lines)
    reader = csv.reader(stripped, delimiter=sep, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    comment = "#" if request.header else r"#+\s"  # A first row may start with #N/A.
    comments = [n for n in range(len(rows)) if re.match(comment, lines[ends[n]])]
    plain = [n for n, row in enumerate(rows) if any(row) and n not in comments]
    width = max((len(rows[n]) for n in plain), default=0)
    for row in (rows[n] for n in comments):  # NumPy's savetxt writes its header as a comment.
        names = re.findall(r"[^\s,;|]+", " ".join(row).lstrip("#"))
        if len(names) == width and (len(row) < width or row[0] == "#"):
            row[:] = names  # NumPy does not put its separator between the names.
        elif row[0] == "#" and len(row) > width:
            del row[0]
        elif row[0] != "#" and not count_matches(row[:1], request.wanted):
            wanted = count_matches(names[:1], request.wanted)
            row[0] = row[0].lstrip("# ") if wanted else _COMMENT_MARK.sub("", row[0])
    if request.header or not plain:
        start = find_header(rows, request.wanted, comments) + 1
        header = rows[start - 1]
    else:
        start, usual = plain[0], mode(len(rows[n]) for n in reversed(plain))
        header = [f"V{n + 1}" for n in range(usual)]
    body = [row for row in rows[start:] if any(row)]
    return _Split(sep, header, start, "".join(lines[: ends[start]]), body)


def _has_row_names(split: _Split, text: str) -> bool:
    """R's write.table starts each row with a name, which has no cell in the header."""
    longer = all(len(row) == len(split.header) + 1 and row[-1] for row in split.body[:-1])
    names = [row[0] for row in split.body]
    quoted = text.startswith('"', len(split.header_text))
    counted = names == [str(number + 1) for number in range(len(names))]
    return len(names) > 1 and longer and (quoted or counted or not is_data(names))


def _read_body(
    content: bytes, path: str | None, split: _Split, width: int, as_text: list[int], mark: str
) -> pd.DataFrame:
    def read(source: str | None = None, low_memory: bool = False, **options: Any) -> pd.DataFrame:
        file = io.BytesIO(content)
        file.seek(len(split.header_text.encode()))
        return pd.read_csv(
            source or file,
            skiprows=1 if source else 0,
            compression=None,
            low_memory=low_memory,
            decimal=mark,
            sep=r"\s+" if split.sep == " " else split.sep,
            names=range(max([width, *map(len, split.body)])),
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            **EXACT_FLOATS | {"dtype": dict.fromkeys(as_text, str)} | options,
        )

    body = None
    if len(content) > _SAMPLE_BYTES:
        # Blocks are twice as fast, but pandas warns if they disagree, so all get the first's types.
        # It uses several threads, but only on a path, where it might skip titles wrongly.
        with suppress(ValueError):
            top = read(nrows=_TYPED_ROWS)
            types = {n: _block_type(column) for n, column in top.items()}
            body = read(_ONE_LINE.fullmatch(split.header_text) and path, True, dtype=types)
            body = as_integers(body, list(top.select_dtypes(int)))
    body = read() if body is None else body
    if long := long_columns(body):
        for n, cells in read(dtype=str, usecols=long).items():
            body[n] = body[n] if cells.str.contains("[.eE]", na=False).any() else cells
    return body


def _block_type(top: pd.Series) -> Any:
    """A few levels are read fastest as categories, and many slowest."""
    return float if top.dtype.kind in "if" else "category" if top.nunique() < 100 else str


def _has_decimal_commas(split: _Split) -> bool:
    """Whether pandas should read decimal commas. A column that it cannot read so stays text."""
    cells = (cell for row in split.body for cell in row if not EITHER_WAY.fullmatch(cell))
    return split.sep == ";" and any(map(_DECIMAL_COMMA.fullmatch, cells))


def _maybe_thousands(split: _Split, width: int) -> list[int]:
    """The columns that pandas must leave as text, because their 1.234 might mean 1234."""
    has_commas = split.sep == ";" or any("," in cell for row in split.body for cell in row)
    columns = zip_longest(*split.body, [""] * width, fillvalue="")
    return [
        n
        for n, column in enumerate([cell for cell in own if cell not in MISSING] for own in columns)
        if all(map(EITHER_WAY.fullmatch, column)) and (has_commas or "." in "".join(column))
    ]


def _too_long(row: object, width: int) -> FileError:
    return FileError(
        f"Row {row} has more cells than the header's {width}. "
        "Put quotes around cells that hold the separator, or give the right --sep."
    )
