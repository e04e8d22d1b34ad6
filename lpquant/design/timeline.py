"""Where each row stands in time: `time=`, `unit=` and `step=` as whole steps on a calendar."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.design.dates import Dates, parse_dates
from lpquant.design.frames import resolve_column, row_name
from lpquant.design.values import Factor, LongIntegers, read_column
from lpquant.errors import InputError

# Each step that has a name, as a size on a scale.
STEPS = {
    "rows": ("rows", 1),
    "hour": ("microseconds", 3600e6),
    "day": ("days", 1),
    "weekday": ("weekdays", 1),
    "week": ("weeks", 1),
    "month": ("months", 1),
    "quarter": ("quarters", 1),
    "year": ("years", 1),
}
# Dates at least this many days apart, each in a month of its own, name their months.
_MONTHLY_GAP = 20
# A time within this share of a step is on it, as 2001.083 is on the months of 2001.
_OFF_STEP = 0.02
_QUARTER_OR_MONTH = r"^\s*(\d{4})[- :]?([QqMm])(\d\d?)\s*$"


class Calendar(NamedTuple):
    """The columns of time and unit, and the step. With no `scale`, the data decides the step."""

    time: str | None = None
    unit: str | None = None
    scale: str = ""
    size: float = 1.0

    @classmethod
    def of(cls, time: Any, unit: Any, step: Any) -> "Calendar":
        for what, name in (("time", time), ("unit", unit)):
            if not isinstance(name, str | None):
                raise InputError(f"{what} must be a column's name, not a {type(name).__name__}.")
        if step is None:
            return cls(time, unit)
        if isinstance(step, str) and step in STEPS:
            return cls(time, unit, *STEPS[step])
        if isinstance(step, Real) and 0 < float(step) < np.inf:
            return cls(time, unit, "numbers", float(step))
        raise InputError(
            f"step must be a positive number or one of {', '.join(map(repr, STEPS))}, not {step!r}."
        )

    def texts(self) -> list[str]:
        """The form in which a model remembers it, and a saved one stores it."""
        return [self.time or "", self.unit or "", self.scale, repr(float(self.size))]

    @classmethod
    def from_texts(cls, texts: list[str]) -> "Calendar":
        time, unit, scale, size = texts
        return cls(time or None, unit or None, scale, float(size))


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's time in steps from the first, NaN if it or the unit is missing; and its unit."""

    calendar: Calendar
    ticks: np.ndarray
    units: np.ndarray
    labels: pd.Series
    unit_names: Any = None  # what each number in `units` stands for

    @classmethod
    def read(cls, frame: pd.DataFrame, calendar: Calendar) -> "Timeline":
        labels, (units, names) = _times(frame, calendar.time), read_units(frame, calendar.unit)
        codes, distinct = pd.factorize(labels)
        moments = _moments(pd.Series(distinct), name := calendar.time or "the index")
        if not calendar.scale and len(distinct):
            scale, size = _usual_step(distinct, moments, name)
            calendar = calendar._replace(scale=scale, size=size)
        ticks = np.append(_ticks(moments, calendar, distinct), np.nan)[codes]
        timeline = cls(calendar, np.where(units < 0, np.nan, ticks), units, labels, names)
        timeline._refuse_repeats(name)
        return timeline

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows by unit and time, a key for each that increases, and the distinct times."""
        rows = np.flatnonzero(~np.isnan(self.ticks))
        times, ranks = np.unique(self.ticks[rows], return_inverse=True)
        keys = self.units[rows] * times.size + ranks
        order = np.argsort(keys, kind="stable")
        return rows[order], keys[order], times

    def earlier(self, steps: int) -> np.ndarray:
        """For each row, the row of its unit that many steps before it, or −1."""
        (rows, keys, times), found = self._sorted, np.full(len(self.ticks), -1)
        if self.calendar.scale == "rows":
            places = np.arange(rows.size) - steps
            exists = (places >= 0) & (places < rows.size)
        else:
            wanted = self.ticks[rows] - steps
            ranks = np.searchsorted(times, wanted)
            sought = self.units[rows] * times.size + ranks
            places = np.searchsorted(keys, sought)
            exists = times.take(ranks, mode="clip") == wanted
            exists &= keys.take(places, mode="clip") == sought
        sources = rows.take(places, mode="clip")
        found[rows] = np.where(exists & (self.units[sources] == self.units[rows]), sources, -1)
        return found

    def of(self, rows: np.ndarray) -> "Timeline":
        labels = self.labels.iloc[rows]
        return replace(self, ticks=self.ticks[rows], units=self.units[rows], labels=labels)

    def for_an_axis(self) -> np.ndarray:
        """The times as numbers or dates that can be plotted."""
        if not self.calendar.scale:
            return self.ticks
        moments = _moments(self.labels, "time")
        if not isinstance(moments, Dates):
            return moments
        return np.rint(moments.on_the_clock() * 86_400e3).astype("datetime64[ms]")

    def _refuse_repeats(self, name: str) -> None:
        rows, keys, _ = self._sorted
        for k in np.flatnonzero(keys[1:] == keys[:-1])[:1]:
            first, second = (np.arange(len(self.ticks)) == row for row in rows[k : k + 2])
            index, unit = self.labels.index, self.calendar.unit
            raise InputError(
                f"The time {self.labels.iloc[rows[k]]} of {name} is repeated, in "
                f"{row_name(index, first)} and {row_name(index, second)}"
                + (f", which have the same {unit}. " if unit else ". For a panel, give unit=. ")
                + "Each unit may have one row at each step of time."
            )


def has_dated_index(frame: pd.DataFrame) -> bool:
    return isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)


def looks_dated(column: pd.Series) -> bool:
    """Whether a column seems to hold times, by its name or its first value."""
    first = "".join(column.dropna().iloc[:1].astype(str)) if column.dtype.kind in "OM" else ""
    named = str(column.name).lower() in ("time", "date", "period", "year", "quarter", "month", "t")
    return named or bool(re.match(rf"\d{{4}}[-/]\d|{_QUARTER_OR_MONTH}", first))


def read_units(frame: pd.DataFrame, unit: str | None) -> tuple[np.ndarray, Any]:
    """A number for each row's unit, or −1 if it is missing; and the units' names."""
    if unit is None:
        return np.zeros(len(frame), np.int64), None
    try:
        codes, names = pd.factorize(_column_or_level(frame, unit), sort=True)
    except TypeError as error:
        raise InputError(f"Column {unit!r} must hold labels, such as text or numbers.") from error
    return codes.astype(np.int64, copy=False), names


def _column_or_level(frame: pd.DataFrame, name: str) -> pd.Series:
    if name in frame.index.names and name not in frame.columns:
        return pd.Series(frame.index.get_level_values(name), frame.index)
    return frame[resolve_column(frame, name)]


def _times(frame: pd.DataFrame, name: str | None) -> pd.Series:
    if name is not None:
        return _column_or_level(frame, name)
    if not has_dated_index(frame):
        raise InputError(
            "The order of the rows is not taken for time. Name the column of times with time=, or "
            "give the data an index of dates or periods."
        )
    return frame.index.to_series()


def _moments(times: pd.Series, name: str) -> Dates | np.ndarray:
    """Dates, or numbers that keep all their digits."""
    if isinstance(times.dtype, pd.CategoricalDtype):
        times = times.astype(times.dtype.categories.dtype)
    value = read_column(times, name)
    if isinstance(value, Factor):
        parts = times.astype(str).str.extract(_QUARTER_OR_MONTH)
        if parts.notna().all(axis=None):
            months = (parts[2].astype(int) - 1) * np.where(parts[1].str.lower() == "q", 3, 1) + 1
            times = parts[0] + months.map("-{:02}-01".format)
        try:
            return parse_dates(times.astype(str))
        except ValueError as error:
            raise InputError(f"The times in {name} must be numbers or dates: {error}.") from None
    if isinstance(value, LongIntegers):
        return value.exact.to_numpy(np.int64)
    if isinstance(value, Dates) or (isinstance(value, np.ndarray) and np.isfinite(value).all()):
        return value
    raise InputError(f"The times in {name} must be finite numbers, dates or periods.")


def _usual_step(distinct: Any, moments: Dates | np.ndarray, name: str) -> tuple[str, float]:
    """One for whole numbers, a period's own length, and for dates the longest step that fits."""
    if not isinstance(moments, Dates):
        if (moments % 1).any():
            raise InputError(
                f"The times in {name} are not whole numbers. Give their step, such as step=0.25, "
                "or step='rows' to count rows."
            )
        _refuse_dates_as_numbers(moments, name)
        return "numbers", 1.0
    if isinstance(distinct.dtype, pd.PeriodDtype):
        moments = Dates.of(pd.period_range(distinct[0], periods=8).start_time)
    days = np.sort(moments.on_the_clock())
    if (days % 1).any() and np.diff(np.floor(days)).min(initial=1) == 0:
        scale = "microseconds"
    elif (gaps := np.diff(np.floor(days))).min(initial=_MONTHLY_GAP) < _MONTHLY_GAP:
        scale = "days"
    else:  # Every fourth week is a step of its own, and does not name the months.
        own_months = np.diff(np.sort(_on_scale(moments, "months"))).all()
        scale = "months" if own_months and (gaps != 28).any() else "days"
    return scale, float(np.gcd.reduce(np.diff(_on_scale(moments, scale))) or 1)


def _refuse_dates_as_numbers(times: np.ndarray, name: str) -> None:
    """As numbers, 202012 and 202101 are 89 steps apart, and every January would lose its lag."""
    months = times // 100 if times.min() >= 10**7 else times
    dated = (months // 100 >= 1600) & (months // 100 < 2400) & np.isin(months % 100, range(1, 13))
    if dated.all() and np.ptp(times) >= 70:
        raise InputError(
            f"The times in {name}, such as {times[0]:.0f}, look like dates written as numbers. "
            "Convert them to dates, or give step='rows' to count rows."
        )


def _on_scale(moments: Dates, scale: str) -> np.ndarray:
    if scale == "microseconds":  # As days in a float, times are good to a microsecond or so.
        return 10 * np.rint(moments.values * 86_400e5).astype(np.int64)
    days = np.floor(moments.on_the_clock()).astype(np.int64)
    dates = days.astype("datetime64[D]")
    if scale == "weekdays":
        if not np.is_busday(dates).all():
            raise InputError(f"step is 'weekday', but {dates[~np.is_busday(dates)][0]} is not one.")
        return np.busday_count(np.datetime64(0, "D"), dates)
    if scale in ("days", "weeks"):
        return days if scale == "days" else (days + 3) // 7  # from Monday
    months = dates.astype("datetime64[M]").astype(np.int64)
    return months // {"months": 1, "quarters": 3, "years": 12}[scale]


def _ticks(moments: Dates | np.ndarray, calendar: Calendar, labels: Any) -> np.ndarray:
    name, dated = calendar.time or "the index", isinstance(moments, Dates)
    values = moments.values if isinstance(moments, Dates) else moments
    if calendar.scale == "rows" or not len(labels):
        return np.unique(values, return_inverse=True)[1]
    if dated == (calendar.scale == "numbers"):
        kinds = ("dates", "a number") if dated else ("numbers", f"in {calendar.scale}")
        raise InputError(f"The times in {name} are {kinds[0]}, but the step is {kinds[1]}.")
    if isinstance(moments, Dates):
        values = _on_scale(moments, calendar.scale)
    steps = (values - values.min()) / calendar.size
    if (off := np.abs(steps - np.rint(steps)) > _OFF_STEP).any():
        raise InputError(
            f"The time {labels[off.argmax()]} of {name} is not a whole number of steps after the "
            f"first, {labels[values.argmin()]}."
        )
    return np.rint(steps)
