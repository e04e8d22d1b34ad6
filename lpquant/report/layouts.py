"""Lay a grid of finished strings out as text, Markdown or HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len

from lpquant.report.escaping import escape_html, escape_markdown, escape_markdown_paragraph
from lpquant.report.numerals import NUMERAL


@dataclass(frozen=True)
class Column:
    """A column of unescaped strings. Numbers are set to the right, anything else to the left.

    Neighbours with the same ``span`` stand under one header.
    """

    name: str
    cells: Sequence[str]
    numeric: bool
    span: str = ""


@dataclass(frozen=True)
class Grid:
    """All that a table shows. A rule is drawn above the row ``footer_start``, if there is one.

    The first ``stubs`` columns name the rows.
    """

    heading: Sequence[str]
    columns: Sequence[Column]
    notes: Sequence[str]
    footer_start: int | None
    stubs: int


def text(grid: Grid) -> str:
    """Plain text, with numbers lined up on the decimal point."""
    columns = []
    for column in grid.columns:
        cells = _align_points(column.cells) if column.numeric else column.cells
        columns.append(_pad([column.name, *cells], column.numeric))
    lines = ["  ".join(row) for row in zip(*columns, strict=True)]
    if lines:
        rule = "-" * cell_len(lines[0])
        lines = [lines[0], rule, *_with_footer_rule(lines[1:], grid, rule)]
    blocks = (grid.heading, [line.rstrip() for line in lines], grid.notes)
    return "\n\n".join("\n".join(block) for block in blocks if block)


def markdown(grid: Grid) -> str:
    """A pipe table between paragraphs."""
    columns = []
    for column in grid.columns:
        escaped = [escape_markdown(cell) for cell in (column.name, "---", *column.cells)]
        name, blank, *cells = _pad(escaped, column.numeric)
        dashes = "-" * (len(blank) - 1)
        columns.append([name, f"{dashes}:" if column.numeric else f":{dashes}", *cells])
    table = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    heading = map(escape_markdown_paragraph, grid.heading)
    notes = map(escape_markdown_paragraph, grid.notes)
    return "\n\n".join(filter(None, [*heading, table, *notes]))


def html(grid: Grid) -> str:
    """An HTML fragment. Its classes stop MathJax from typesetting a name such as ``$x$``."""

    def row(tag: str, cells: Sequence[str], style: str = "") -> str:
        sides = ("right" if column.numeric else "left" for column in grid.columns)
        content = "".join(
            f'<{tag} style="text-align: {side}; padding: 0.2em 0.6em">{escape_html(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr{style}>{content}</tr>"

    def paragraph(lines: Sequence[str]) -> list[str]:
        return [f"<p>{'<br>'.join(map(escape_html, lines))}</p>"] if lines else []

    spans = "".join(
        f'<th colspan="{len(list(under))}" style="text-align: center">{escape_html(span)}</th>'
        for span, under in groupby(column.span for column in grid.columns)
    )
    above = f"<tr>{spans}</tr>" if any(column.span for column in grid.columns) else ""
    body = [
        row("td", cells, ' style="border-top: 1px solid"' if number == grid.footer_start else "")
        for number, cells in enumerate(zip(*(column.cells for column in grid.columns), strict=True))
    ]
    return "\n".join(
        [
            '<div class="lpquant tex2jax_ignore mathjax_ignore">',
            *paragraph(grid.heading),
            '<table style="border-collapse: collapse">',
            f"<thead>{above}{row('th', [column.name for column in grid.columns])}</thead>",
            "<tbody>",
            *body,
            "</tbody>",
            "</table>",
            *paragraph(grid.notes),
            "</div>",
        ]
    )


def _with_footer_rule(rows: list[str], grid: Grid, rule: str) -> list[str]:
    if grid.footer_start is None:
        return rows
    return [*rows[: grid.footer_start], rule, *rows[grid.footer_start :]]


def _pad(cells: Sequence[str], to_right: bool) -> list[str]:
    widths = [cell_len(cell) for cell in cells]
    widest = max(widths)
    gaps = (" " * (widest - width) for width in widths)
    return [gap + cell if to_right else cell + gap for gap, cell in zip(gaps, cells, strict=True)]


def _align_points(cells: Sequence[str]) -> list[str]:
    """Pad on the right so that, once set to the right, the units digits line up."""
    tails = [
        len(re.sub(r"^[(<-]*([0-9]+|Inf|NaN)", "", cell)) if NUMERAL.fullmatch(cell) else None
        for cell in cells
    ]
    longest = max((tail for tail in tails if tail is not None), default=0)
    return [
        cell if tail is None else cell + " " * (longest - tail)
        for cell, tail in zip(cells, tails, strict=True)
    ]
