"""Numbers and dates as people and spreadsheets write them."""

import re
from typing import Any

import numpy as np
import pandas as pd

_CURRENCY = r"[$€£¥₹]"
# A column of such cells reads as decimals or as thousands, with nothing to tell which.
EITHER_WAY = re.compile(r"\s*[-+]?([1-9][0-9]{0,2}[.,][0-9]{3}|[0-9]{1,3})\s*")
NUMBER_LIKE = re.compile(rf"\s*[-+−(<>]?{_CURRENCY}?\s?[.,]?[0-9][0-9.,'’\s]*([eE][-+]?[0-9]+)?")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
# What comes before the year in 31/12/2024, 31 Dec 2024 and Dec 31, 2024.
DAY = rf"(?:[0-9][0-9]?(?:[-/.][0-9][0-9]?[-/.]|[- ]?{_MONTH}[- ]?)|{_MONTH} [0-9][0-9]?, )"
DATE = rf"(?:{DAY}[0-9]{{2,4}}|[0-9]{{4}}[-/.][0-9][0-9]?[-/.][0-9][0-9]?)(?:[ T].*)?"
LONG = 2**53  # From here on, floats merge neighbouring whole numbers.


def long_columns(frame: pd.DataFrame) -> list[Any]:
    """The columns of floats that may have been whole numbers with more digits."""
    return [n for n, c in frame.items() if c.dtype == float and (abs(c.to_numpy()) >= LONG).any()]


def as_integers(frame: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """Make integers of those of the columns whose floats are all whole."""
    floats = ((name, frame[name].to_numpy()) for name in names if frame[name].dtype == float)
    whole = [name for name, x in floats if (x == np.rint(x)).all() and (abs(x) < LONG).all()]
    return frame.astype(dict.fromkeys(whole, "int64"))


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in some notation."""
    return bool(NUMBER_LIKE.fullmatch(cell.strip().rstrip("%€)")))


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Read strings with this decimal mark. A cell that is no such number gives NaN."""
    if not cells.str.match("[^A-Za-z]*[0-9]|[-+−]?[Ii]nf").any():  # words: usual, and quick
        return pd.Series(np.nan, index=cells.index)
    other = "," if decimal == "." else "."
    group = f"[{other} '’\u00a0\u202f\u2009]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    number = rf"[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"

    text = cells.str.replace("−", "-")
    if sum(text.str.contains(sign, regex=False).any() for sign in _CURRENCY[1:-1]) == 1:
        text = text.str.replace(f"[ \u00a0]?{_CURRENCY}[ \u00a0]?", "", regex=True)
    text = text.str.replace(r"^\(([0-9.,]+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)
    if percent := text.str.endswith("%").all():
        text = text.str[:-1].str.strip()
    valid = text[text.str.fullmatch(rf"(?:{number}|[-+]?[Ii]nf)")]
    plain = valid.str.replace(group, "", regex=True).str.replace(decimal, ".")
    values = plain.astype(object).astype(float).reindex(cells.index)
    return values / 100 if percent else values
