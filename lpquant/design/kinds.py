"""What each column held at the fit, so that new data is read in the same way or refused."""

import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from lpquant.design.dates import Dates, parse_dates
from lpquant.design.values import Basis, Factor, Value, is_missing, read_column
from lpquant.errors import InputError

_DATE_TEXT = re.compile(r"\d{4}-\d\d-\d\d")
# What may stand for each kind in new data. Numbers and text meet as the levels of a factor.
_STAND_INS = {
    "numbers": ("numbers", "text"),
    "text": ("numbers", "text", "dates as text"),
    "dates as text": ("text", "dates as text", "dates"),
    "dates": ("text", "dates as text", "dates"),
    "durations": ("durations",),
    "a matrix": ("a matrix",),
}


@dataclass(frozen=True)
class Kind:
    """Logicals count as numbers here, and categories as text."""

    name: str
    zone: tzinfo | None = None
    columns: tuple[str, ...] = ()  # of a matrix

    def __post_init__(self) -> None:
        if self.name not in _STAND_INS:  # as in a saved model that another program wrote
            raise ValueError("a column is of an unknown kind")

    @classmethod
    def of(cls, column: pd.Series, value: Value) -> "Kind":
        if isinstance(value, Dates):
            return cls("dates", value.zone)
        if isinstance(value, Basis):
            return cls("a matrix", columns=value.suffixes)
        if isinstance(value, Factor):
            dated = len(value.levels) > 0 and all(map(_DATE_TEXT.match, value.levels))
            return cls("dates as text" if dated else "text")
        kind = column.dtype.kind
        timed = kind == "m" or (kind == "O" and pd.api.types.infer_dtype(column) == "timedelta")
        return cls("durations" if timed else "numbers")

    def read(self, column: pd.Series, name: str) -> Value:
        """Read a column of new data as this kind."""
        if isinstance(column.dtype, pd.CategoricalDtype) and "text" not in self.name:
            column = column.astype(object)
        value = read_column(column, name)
        given = Kind.of(column, value)
        if given == self:
            return value
        if is_missing(value).all():
            return self._missing(len(column))
        if given.name not in _STAND_INS[self.name]:
            example = " Give dates, or text like '2020-12-31'." * ("dates" in self.name)
            raise InputError(
                f"Column {name!r} holds {given.name}, but at the fit it held {self.name}.{example}"
            )
        if isinstance(value, Basis):
            return self._as_matrix(value, name)
        try:
            return self._as_dates(value) if self.name == "dates" else value
        except ValueError as error:
            raise InputError(f"Column {name!r} held dates at the fit, but {error}.") from None

    def _missing(self, rows: int) -> Value:
        if self.columns:
            return Basis(np.full((rows, len(self.columns)), np.nan), self.columns)
        values = np.full(rows, np.nan)
        return Dates(values, self.zone) if self.name == "dates" else values

    def _as_dates(self, value: Value) -> Dates:
        if isinstance(value, Factor):
            parsed = parse_dates(value.levels, self.zone)
            value = Dates(value.lookup(parsed.values, np.nan), parsed.zone)
        assert isinstance(value, Dates)
        if self.zone is None and value.zone is not None:
            raise ValueError(
                f"without a time zone, and these are in {value.zone}. Give them by the fit's "
                "clock, as with .dt.tz_convert(zone).dt.tz_localize(None)"
            )
        return value.in_zone(self.zone)

    def _as_matrix(self, value: Basis, name: str) -> Basis:
        """Match the columns by name, or by position if they have none."""
        if sorted(value.suffixes) == sorted(self.columns):
            return Basis(value.values[:, [*map(value.suffixes.index, self.columns)]], self.columns)
        if len(value.suffixes) != len(self.columns) or (value.names and self.columns[0] != "1"):
            raise InputError(
                f"The matrix {name!r} has the columns {', '.join(value.suffixes)}, but at the fit "
                f"it had {', '.join(self.columns)}."
            )
        return Basis(value.values, self.columns)
