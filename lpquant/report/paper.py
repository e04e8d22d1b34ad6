"""The table of a paper: a column a fit, with each estimate over its standard error."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from lpquant.errors import InputError
from lpquant.report.numerals import format_cell, format_fixed
from lpquant.report.table import Table

_STAR_LEVELS = (0.1, 0.05, 0.01)


def paper_table(
    tidy: pd.DataFrame,
    statistics: Mapping[Any, Mapping[str, object]] | None = None,
    *,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    decimals: int | None = None,
    heading: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Table:
    """Set fits side by side, as papers do.

    Parameters
    ----------
    tidy : DataFrame
        A row for each term of each fit, with ``column`` (the fit's label), ``term`` and
        ``estimate``, and optionally ``std_error`` and ``p_value``. Order is kept.
    statistics : mapping, optional
        For each label, the values to show at the foot of its column, by name.
    stars : bool or sequence of float
        Add a star for each of these levels that the p-value is below. True is 0.1, 0.05, 0.01.
    digits, decimals : int, optional
        The significant digits to show, 4 by default; or else the decimal places.
    heading, notes : sequence of str
        The lines above and below the table.

    Returns
    -------
    Table
        Its CSV and JSON are ``tidy`` at full precision, with a column for each statistic.

    Examples
    --------
    >>> tidy = pd.DataFrame(
    ...     {"column": ["Median", "OLS"], "term": "income", "estimate": [0.56018, 0.48518],
    ...      "std_error": [0.028277, 0.014366]}
    ... )
    >>> print(paper_table(tidy, {"Median": {"N": 235}, "OLS": {"N": 235}}, digits=3))
               Median        OLS
    ----------------------------
    income    0.560      0.485
             (0.0283)   (0.0144)
    ----------------------------
    N       235        235
    <BLANKLINE>
    Standard errors in parentheses.
    """
    levels = _star_levels(stars)
    write = _writer(digits, decimals)
    _check(tidy, needs_p_values=bool(levels))
    statistics = statistics or {}
    labels = list(dict.fromkeys(tidy["column"]))
    terms = list(dict.fromkeys(tidy["term"]))
    footer = list(dict.fromkeys(name for values in statistics.values() for name in values))
    with_errors = "std_error" in tidy

    cells = {}
    for row in tidy.to_dict("records"):
        earned = "*" * sum(row["p_value"] < level for level in levels)
        cells[row["column"], row["term"], 0] = write(row["estimate"]) + earned
        if row.get("std_error") is not None:
            cells[row["column"], row["term"], 1] = f"({write(row['std_error'])})"

    lines = [(term, line) for term in terms for line in range(1 + with_errors)]
    values = {name: [statistics.get(label, {}).get(name) for label in labels] for name in footer}
    body = pd.DataFrame(
        [[cells.get((label, *line), "") for label in labels] for line in lines]
        + [[write(value) for value in values[name]] for name in footer],
        index=[str(term) if line == 0 else "" for term, line in lines] + footer,
        columns=labels,
    )
    data = tidy.reset_index(drop=True)
    for name in footer:
        by_label = dict(zip(labels, values[name], strict=True))
        data[name] = pd.Series([by_label[label] for label in data["column"]], dtype=object)
    key = _key(with_errors, levels)
    return Table(body, heading, [*key, *notes], footer_rows=len(footer), data=data)


def _writer(digits: int | None, decimals: int | None) -> Callable[[Any], str]:
    if digits is not None and decimals is not None:
        raise InputError("Give digits or decimals, not both.")

    def write(value: Any) -> str:
        if decimals is not None and isinstance(value, float):
            return format_fixed(value, decimals)
        return format_cell(value, 4 if digits is None else digits)

    return write


def _star_levels(stars: bool | Sequence[float]) -> list[float]:
    if isinstance(stars, bool):
        return list(_STAR_LEVELS) if stars else []
    try:
        levels = sorted({float(level) for level in stars}, reverse=True)
    except (TypeError, ValueError):
        levels = [math.nan]
    if not all(0 < level < 1 for level in levels):
        raise InputError(f"stars must be True, False or levels between 0 and 1, not {stars!r}.")
    return levels


def _check(tidy: pd.DataFrame, needs_p_values: bool) -> None:
    needed = ["column", "term", "estimate"] + ["p_value"] * needs_p_values
    if absent := [name for name in needed if name not in tidy]:
        raise InputError(f"This table needs the column {absent[0]!r}, which the frame lacks.")
    repeats = tidy[tidy.duplicated(["column", "term"])]
    if len(repeats):
        label, term = repeats[["column", "term"]].iloc[0]
        raise InputError(f"Column {label!r} has the term {term!r} twice. Give each fit its label.")


def _key(with_errors: bool, levels: Sequence[float]) -> list[str]:
    key = ["Standard errors in parentheses."] if with_errors else []
    if levels:
        key.append(", ".join(f"{'*' * n} p < {level:g}" for n, level in enumerate(levels, 1)))
    return key
