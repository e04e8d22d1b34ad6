"""One table, in every format."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.report import layouts
from lpquant.report.escaping import escape_spreadsheet, one_line
from lpquant.report.latex import PAGE_EMS, latex
from lpquant.report.numerals import format_cell

FORMATS = ("text", "csv", "json", "markdown", "latex", "html")
_LEAST_EMS = 15
_LATEX_LABEL = re.compile(r"[A-Za-z0-9:._-]+")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A frame with lines above and below it, ready to print, paste or save.

    Text, Markdown, HTML and LaTeX are for people: they round, and show the heading and notes.
    CSV and JSON are for programs: they hold the rows alone, at full precision.

    Parameters
    ----------
    body : DataFrame
        The rows. The index is shown too, unless it is unnamed and holds whole numbers.
    heading, notes : sequence of str
        The lines above and below the rows.
    digits : int
        The significant digits to show. A ``p_value`` column shows three.
    footer_rows : int
        How many of the last rows stand below a rule.
    data : DataFrame, optional
        For a body of numbers that are already text: the frame to write as CSV and JSON.
    spans : sequence of pairs of str, optional
        For LaTeX and HTML, each column's header in two rows: the name that it shares with its
        neighbours, and its own.
    marked : sequence of str
        Passages that are LaTeX already.

    Examples
    --------
    >>> body = pd.DataFrame({"term": ["(Intercept)", "x"], "estimate": [81.482247, 0.5601806]})
    >>> table = Table(body, heading=["Median regression"])
    >>> print(table)
    Median regression
    <BLANKLINE>
    term          estimate
    ----------------------
    (Intercept)  81.4822
    x             0.560181
    >>> print(table.render("csv"))
    term,estimate
    (Intercept),81.482247
    x,0.5601806
    """

    body: pd.DataFrame
    heading: Sequence[str] = ()
    notes: Sequence[str] = ()
    _: KW_ONLY
    digits: int = 6
    footer_rows: int = 0
    data: pd.DataFrame | None = None
    spans: Sequence[tuple[str, str]] = ()
    marked: Sequence[str] = ()

    def render(self, format: str = "text") -> str:
        """Write the table as text, csv, json, markdown, latex or html, with no final newline."""
        if format not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}.")
        return getattr(self, f"to_{format}")()

    def to_text(self) -> str:
        """Write the table as plain text."""
        return layouts.text(self._grid())

    def to_markdown(self) -> str:
        """Write the table as a Markdown pipe table."""
        return layouts.markdown(self._grid())

    def to_html(self) -> str:
        """Write the table as an HTML fragment."""
        return layouts.html(self._grid(self.spans))

    def to_latex(self, label: str | None = None, *, width: float = PAGE_EMS) -> str:
        """Write a LaTeX float that fits the page. The document must load booktabs.

        Parameters
        ----------
        label : str, optional
            A name to refer to it by.
        width : float
            The width of the text in ems, which is points over the size of the type. The default
            suits the article class. Margins of an inch give 39 at 12 points and 46 at 10.
        """
        if not (isinstance(width, int | float) and width >= _LEAST_EMS):
            raise InputError(f"width must be {_LEAST_EMS} ems or more, not {width!r}.")
        if label is not None and not (isinstance(label, str) and _LATEX_LABEL.fullmatch(label)):
            raise InputError(
                f"label must be letters, digits and :._-, as in 'tab:1', not {label!r}."
            )
        marked = sorted(filter(None, _lines(self.marked)), key=len, reverse=True)
        return latex(self._grid(self.spans), label, marked, width)

    def to_csv(self) -> str:
        """Write the rows as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
        names, rows = self._records()
        return "\n".join(_csv_line(row) for row in [names, *rows])

    def to_json(self) -> str:
        """Write a JSON list with an object a row. NaN is null; infinity is ``"Infinity"``."""
        names, rows = self._records()
        records = [dict(zip(names, map(_json_value, row), strict=True)) for row in rows]
        return json.dumps(records, indent=2, allow_nan=False, default=str)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _grid(self, spans: Sequence[tuple[str, str]] = ()) -> layouts.Grid:
        labels, values = _split(self.body)
        columns = [self._column(name, cells, _holds_numbers(cells)) for name, cells in labels]
        columns += [
            self._column(name, cells, self.data is not None or _holds_numbers(cells))
            for name, cells in values
        ]
        for k, (span, name) in enumerate(spans, len(labels)):
            columns[k] = replace(columns[k], span=one_line(span), name=one_line(name))
        # Without an index, the columns up to the term's name the rows.
        stubs = len(labels) or next(
            (k for k, own in enumerate(columns, 1) if own.name == "term"), 1
        )
        footer_start = len(self.body) - self.footer_rows if self.footer_rows else None
        return layouts.Grid(_lines(self.heading), columns, _lines(self.notes), footer_start, stubs)

    def _column(self, name: str, cells: list[Any], numeric: bool) -> layouts.Column:
        shown = [one_line(format_cell(cell, self.digits, name)) for cell in cells]
        return layouts.Column(one_line(name), shown, numeric)

    def _records(self) -> tuple[list[str], list[tuple[Any, ...]]]:
        labels, values = _split(self.body if self.data is None else self.data)
        names = [name or "term" for name, _ in labels] + [name for name, _ in values]
        if len(set(names)) < len(names):
            raise InputError(f"The table's columns {names} repeat a name. Rename one of them.")
        return names, list(zip(*(cells for _, cells in labels + values), strict=True))


_NamedCells = list[tuple[str, list[Any]]]


def _split(frame: pd.DataFrame) -> tuple[_NamedCells, _NamedCells]:
    """The index levels that say something, and the columns, as plain Python values."""
    index = frame.index
    counts_rows = index.name is None and (index.empty or pd.api.types.is_integer_dtype(index))
    labels = [
        ("" if name is None else str(name), _plain(index.get_level_values(level)))
        for level, name in enumerate([] if counts_rows else index.names)
    ]
    return labels, [(str(name), _plain(column)) for name, column in frame.items()]


def _plain(values: pd.Series | pd.Index) -> list[Any]:
    if pd.api.types.is_datetime64_any_dtype(values):
        values = values.astype("string")  # Dates without a time of day print without one.
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values.tolist()]
    return [None if cell is pd.NA or cell is pd.NaT else cell for cell in cells]


def _holds_numbers(cells: list[Any]) -> bool:
    return all(cell is None or type(cell) in (int, float) for cell in cells)


def _lines(lines: Sequence[str]) -> list[str]:
    return [one_line(line) for line in ([lines] if isinstance(lines, str) else lines)]


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _csv_line(row: Sequence[Any]) -> str:
    line = io.StringIO()
    # The writer's own line ending, CRLF, makes it quote a cell that holds either character.
    csv.writer(line).writerow(None if _is_nan(cell) else escape_spreadsheet(cell) for cell in row)
    return line.getvalue().removesuffix("\r\n")


def _json_value(value: object) -> object:
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return None if _is_nan(value) else value
