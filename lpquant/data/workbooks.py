"""Read the right sheet of an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache, partial, reduce
from typing import Any
from xml.etree.ElementTree import XML

import pandas as pd

from lpquant.data.layout import HEADER_ROWS, Request, as_table, choose_table, find_header, trim_rows
from lpquant.data.values import convert_columns
from lpquant.errors import FileError, import_extra

_FORMULA = rb'<c r="([A-Z]+)([0-9]+)"([^>]*)><f(?: [^>]*)?(?:/>|>[^<]*</f>)(<v)?>?([^<]*)'


def read_workbook(content: bytes, request: Request) -> pd.DataFrame:
    """The table, indexed by its rows' numbers in the sheet."""
    calamine = import_extra("python_calamine", "excel")
    book = calamine.load_workbook(io.BytesIO(content))
    titles = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    sheets = cache(partial(book.get_sheet_by_name, load_merged_cells=True))
    title = choose_table(titles, lambda title: _top_rows(sheets(title)), request)
    top = _top_rows(sheets(title))
    place = find_header(top, request.wanted) if request.header or not top else -1
    header = top[place] if request.header else [f"V{n + 1}" for n in range(len(top[0]))]
    body = pd.DataFrame(_rows(sheets(title))[place + 1 :], columns=range(len(header)))
    body.index += place + 2

    used = {n for n, name in enumerate(header) if request.uses(name)}
    for row, column in _uncalculated(content, title):
        if row > place + 1 and column in used:
            raise FileError(
                f"Column {header[column]!r}, row {row}: the formula has no stored value. "
                "Open the workbook in a spreadsheet program, calculate it and save it."
            )
    last_row = cache(lambda: trim_rows(body).index[-1])  # A note below the table may be merged.
    for (first, left), (last, right) in sheets(title).merged_cell_ranges:
        hidden = used.intersection(range(left + (first == last), right + 1))
        if hidden and place < first < last_row():
            raise FileError(
                f"Column {header[min(hidden)]!r}, row {first + 1}: merged cells hold one value "
                "for several places. Unmerge them, and give each its value."
            )
    return convert_columns(as_table(body, header, request), request, None)


def _rows(sheet: Any, most: int | None = None) -> list[list[Any]]:
    rows = sheet.to_python(False, most, preserve_errors=True, empty_as_none=True)
    return [[_plain(cell) for cell in row] for row in rows]


def _plain(cell: Any) -> Any:
    """Excel has only floats. An error such as #DIV/0! becomes its text."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return getattr(cell, "value", cell)


def _top_rows(sheet: Any) -> list[list[str]]:
    return [["" if c is None else str(c) for c in row] for row in _rows(sheet, HEADER_ROWS)]


def _uncalculated(content: bytes, title: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that a script wrote, which calamine cannot tell."""
    if not (content.startswith(b"PK") and b"xl/_rels/workbook.xml.rels" in content):
        return
    archive = zipfile.ZipFile(io.BytesIO(content))
    book = archive.read("xl/workbook.xml")
    sheet = next(s for s in XML(book).iterfind(".//{*}sheet") if s.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    parts = {part.get("Id"): part for part in XML(archive.read("xl/_rels/workbook.xml.rels"))}
    path = "xl/" + parts[key].attrib["Target"].removeprefix("/xl/")
    formulas = re.findall(_FORMULA, archive.read(path))
    # XlsxWriter stores 0 for every formula, and asks Excel to calculate them.
    zeros = b"fullCalcOnLoad" in book and all(value == b"0" for *_, value in formulas)
    for letters, row, kind, stored, value in formulas:
        if zeros or not (stored and (value.strip(b" />") or b't="str"' in kind)):
            yield int(row), reduce(lambda n, letter: 26 * n + letter - ord("@"), letters, 0) - 1
