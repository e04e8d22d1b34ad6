"""A grid as LaTeX that fits the page, with no package but booktabs.

Sizes are estimated in ems of Computer Modern, which is wider than most text faces. A table that is
too wide is set smaller, then as panels one above the other. One that is too long goes on in another
float. Nothing hides an overflow, so TeX still reports any that is left.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from lpquant.errors import warn
from lpquant.report.escaping import escape_latex, latex_needs, latex_numeral
from lpquant.report.layouts import Column, Grid
from lpquant.report.numerals import NUMERAL

PAGE_EMS = 32.5  # The text of LaTeX's article class is this wide or wider at 10, 11 and 12 points.
_PAGE_LINES = 36
_FRAME_LINES = 2.8  # a header and the rules
_WRAPPED_SPAN_LINES = 2
_GAP_EMS = 0.8
_NARROWEST_SHARE = 0.6  # of the line, so that the notes are not a thin strip
_HEADER_EMS = 7.0  # A longer header wraps, unless its column is wider.
_FLOATS_HELD = 16  # LaTeX gives up if many more are waiting for a page.
_EMS = dict.fromkeys(" .,:;'!fijlrtI()[]", 0.36) | dict.fromkeys("mwMW%=<>+-~≤≥", 0.9)
# What a number is made of: each sign's LaTeX and its width in ems. "9" is an exponent's digit.
_SIGNS = {
    "0": ("0", 0.5),
    ".": (".", 0.28),
    "(": ("(", 0.39),
    "-": ("{-}", 0.78),
    "*": ("{}^{*}", 0.46),
    "e": (r"{}\times 10^{-}", 2.9),
    "9": ("{}^{0}", 0.45),
}


class _Style(NamedTuple):
    """A size of type, how much more it holds across and down, and the ems at which text wraps."""

    command: str
    across: float
    down: float
    wrap: float


_STYLES = (
    _Style(r"\normalsize", 1.0, 1.0, 15.0),
    _Style(r"\footnotesize", 1.17, 1.2, 15.0),
    _Style(r"\footnotesize", 1.17, 1.2, 9.0),
    _Style(r"\scriptsize", 1.3, 1.5, 9.0),
)


@dataclass(frozen=True)
class _Set:
    """A column as LaTeX, with its width in ems and each cell's height in lines."""

    span: str
    side: str
    header: str
    cells: list[str]
    width: float
    heights: list[int]


def latex(grid: Grid, label: str | None, marked: Sequence[str], page: float) -> str:
    """One ``table`` float, or several. The first heading line is the caption."""
    writers = []
    for style in _STYLES:
        writers.append(_Writer(grid, marked, page, style))
        if writers[-1].parts == 1:
            break
    else:  # The smallest type is worth it only to keep the columns together.
        if len(writers[-1].panels) >= len(writers[-2].panels):
            writers.pop()
    return "\n".join(min(writers, key=lambda own: (len(own.panels), own.parts)).lines(label))


class _Writer:
    def __init__(self, grid: Grid, marked: Sequence[str], page: float, style: _Style) -> None:
        self.grid, self.marked, self.style, self.room = grid, marked, style, page * style.across
        self.rows = len(grid.columns[0].cells) if grid.columns else 0
        self.footer = self.rows if grid.footer_start is None else grid.footer_start
        columns = [self._set(column) for column in grid.columns]
        self.panels = _panels(columns[: grid.stubs], columns[grid.stubs :], self.room)
        # The columns spread to fill a box, so that the notes start at the table's left edge.
        self.share = min(
            max(1.1 * max(map(_width, self.panels)) / self.room, _NARROWEST_SHARE), 1.0
        )
        self.floats = self._floats()
        self.parts = sum(map(len, self.floats))

    def lines(self, label: str | None) -> Iterator[str]:
        grid = self.grid
        texts = [text for own in grid.columns for text in (own.span, own.name, *own.cells)]
        if needs := latex_needs(map(self._escape, [*grid.heading, *texts, *grid.notes])):
            warn(needs)
            yield f"% {needs}"
        for number, tabulars in enumerate(self.floats, 1):
            yield from [r"\clearpage"] * (number % _FLOATS_HELD == 0)
            yield from (r"\begin{table}[htbp]", r"\centering")
            if number == 1:
                yield from (rf"\caption{{{self._escape(line)}}}" for line in grid.heading[:1])
                yield from [] if label is None else [rf"\label{{{label}}}"]
            elif grid.heading:
                yield r"\tablename~\thetable{} (continued)\par"
            yield r"\smallskip" + self.style.command
            yield rf"\begin{{minipage}}{{{self.share:.2f}\linewidth}}\raggedright"
            yield rf"\setlength{{\tabcolsep}}{{{_GAP_EMS / 2}em}}"
            if number == 1:
                yield from (rf"{self._escape(line)}\par\smallskip" for line in grid.heading[1:])
            for panel, rows in tabulars:
                yield from self._tabular(panel, rows)
            if number == len(self.floats):
                yield from [r"\footnotesize"] * (self.style is _STYLES[0])
                yield from (rf"{self._escape(line)}\par" for line in grid.notes)
            yield from (r"\end{minipage}", r"\end{table}")

    def _floats(self) -> list[list[tuple[list[_Set], list[int]]]]:
        """For each float, its tabulars: a panel and some of its rows."""
        heading, notes = (
            sum(math.ceil(self._ems(text) / (self.share * self.room)) for text in texts)
            for texts in (self.grid.heading, self.grid.notes)
        )
        floats: list[list[tuple[list[_Set], list[int]]]] = [[]]
        page = _PAGE_LINES * self.style.down
        free = page - heading
        for panel in self.panels:
            entries = self._entries(panel)
            heights = [sum(max(own.heights[k] for own in panel) for k in rows) for rows in entries]
            heights[-1] += notes if panel is self.panels[-1] else 0
            frame = _FRAME_LINES + _WRAPPED_SPAN_LINES * any(own.span for own in panel)
            if floats[-1] and frame + sum(heights) > free:
                floats.append([])
                free = page - 1
            floats[-1].append((panel, []))
            free -= frame
            for rows, height in zip(entries, heights, strict=True):
                if height > free and floats[-1][-1][1]:
                    floats.append([(panel, [])])
                    free = page - 1 - frame
                floats[-1][-1][1].extend(rows)
                free -= height
        return floats

    def _entries(self, panel: list[_Set]) -> list[list[int]]:
        """Rows that stay together: an estimate and its error, or the foot. None that are blank."""
        values = panel[self.grid.stubs :] or panel
        entries: list[list[int]] = []
        for row in range(self.rows):
            if len(self.panels) > 1 and not any(own.cells[row] for own in values):
                continue
            if entries and (entries[-1][0] >= self.footer or not panel[0].cells[row]):
                entries[-1].append(row)
            else:
                entries.append([row])
        return entries or [[]]

    def _tabular(self, panel: list[_Set], rows: list[int]) -> Iterator[str]:
        sides = "".join(own.side for own in panel)
        yield rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{sides}}}"
        yield r"\toprule"
        if any(own.span for own in panel):
            yield from self._spanning_header(panel)
        yield _row([own.header for own in panel])
        yield r"\midrule"
        for before, row in zip([self.rows, *rows], rows, strict=False):
            yield from [r"\midrule"] * (before < self.footer <= row)
            yield _row([own.cells[row] for own in panel])
        yield from (r"\bottomrule", r"\end{tabular*}\par\medskip")

    def _spanning_header(self, panel: list[_Set]) -> list[str]:
        cells, rules, first = [], "", 1
        for span, members in groupby(panel, lambda own: own.span):
            under = list(members)
            room = sum(own.width for own in under) + _GAP_EMS * (len(under) - 1)
            name = self._wrapped(span, room, r"\centering")
            cells.append(rf"\multicolumn{{{len(under)}}}{{c}}{{{name}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + len(under) - 1}}}" if span else ""
            first += len(under)
        return [_row(cells), rules]

    def _set(self, column: Column) -> _Set:
        numerals = [NUMERAL.fullmatch(cell) if column.numeric else None for cell in column.cells]
        aligned = {row: found for row, found in enumerate(numerals[: self.footer]) if found}
        padded, width = _on_the_point(aligned)
        cells, heights, wrap = [], [1] * self.rows, self.style.wrap
        for row, (text, numeral) in enumerate(zip(column.cells, numerals, strict=True)):
            if row in padded:
                cells.append(padded[row])
                continue
            cells.append(f"${latex_numeral(numeral)}$" if numeral else self._wrapped(text, wrap))
            ems = self._ems(text)
            width = max(width, min(ems, wrap))
            heights[row] = 1 if ems <= wrap else math.ceil(1.35 * ems / wrap)
        words = [*column.name.split(), *column.span.split()]
        width = max([width, *(min(self._ems(word), wrap) for word in words)])
        width = max(width, min(self._ems(column.name), _HEADER_EMS))
        if not column.numeric:
            return _Set("", "l", self._wrapped(column.name, width), cells, width, heights)
        header = self._wrapped(column.name, width, r"\centering")
        return _Set(column.span, "c", header, cells, width, heights)

    def _wrapped(self, text: str, most: float, how: str = r"\raggedright") -> str:
        if self._ems(text) <= most:
            return self._escape(text)
        content = escape_latex(text, self.marked, breakable=True)
        return rf"\parbox[b]{{{most:.1f}em}}{{{how}\strut\hspace{{0pt}}{content}\strut}}"

    def _escape(self, text: str) -> str:
        return escape_latex(text, self.marked)

    def _ems(self, text: str) -> float:
        for markup in self.marked:  # A command sets about one sign.
            text = text.replace(markup, re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+", "M", markup)))
        return _ems(text)


def _ems(text: str) -> float:
    return sum(_EMS.get(sign, 0.76 if sign.isupper() else 0.53 * cell_len(sign)) for sign in text)


def _on_the_point(numerals: dict[int, re.Match[str]]) -> tuple[dict[int, str], float]:
    """Each number padded with phantoms to one width, with its units digit in one place."""
    shapes = {row: _signs(numeral) for row, numeral in numerals.items()}
    widest: list[Counter[str]] = [Counter(), Counter()]
    for shape in (distinct := dict.fromkeys(shapes.values())):
        widest = [most | Counter(side) for most, side in zip(widest, shape, strict=True)]
    padding = {
        shape: [_phantom(most - Counter(side)) for most, side in zip(widest, shape, strict=True)]
        for shape in distinct
    }
    cells = {
        row: f"${padding[shape][0]}{latex_numeral(numerals[row])}{padding[shape][1]}$"
        for row, shape in shapes.items()
    }
    return cells, sum(_SIGNS[sign][1] for sign in (widest[0] + widest[1]).elements())


def _signs(numeral: re.Match[str]) -> tuple[str, str]:
    """The signs up to the units digit, and those after it."""
    whole, point, decimals = numeral["mantissa"].partition(".")
    left = (numeral["before"] + whole).replace("NaN", "0000").replace("Inf", "00").replace("<", "-")
    power = "e" + "9" * len(str(abs(int(numeral["exponent"])))) if numeral["exponent"] else ""
    right = point + "0" * len(decimals) + power + "(" * len(numeral["after"]) + numeral["stars"]
    return re.sub("[0-9]", "0", left), right


def _phantom(signs: Counter[str]) -> str:
    content = "".join(_SIGNS[sign][0] for sign in signs.elements())
    content = content.replace("*}{}^{", "*")
    return rf"\phantom{{{content}}}" if content else ""


def _panels(stubs: list[_Set], columns: list[_Set], room: float) -> list[list[_Set]]:
    """The columns in panels that fit, each after the stubs. A model is parted only if it must."""
    pieces = []
    for _, members in groupby(columns, lambda own: own.span):
        model = list(members)
        for count in range(1, len(model) + 1):
            size = math.ceil(len(model) / count)
            parts = [model[first : first + size] for first in range(0, len(model), size)]
            if all(_width(stubs + part) <= room for part in parts):
                break
        pieces += parts
    panels = [list(stubs)]
    for piece in pieces:
        if len(panels[-1]) > len(stubs) and _width(panels[-1] + piece) > room:
            panels.append(list(stubs))
        panels[-1] += piece
    return panels


def _width(columns: list[_Set]) -> float:
    return sum(own.width + _GAP_EMS for own in columns)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
