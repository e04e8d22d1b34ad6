"""Dates and time stamps as days since 1970. One with a time zone counts as the instant it is."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Dates:
    """With a zone the days are those of UTC, and the zone says how a clock shows them."""

    values: np.ndarray
    zone: tzinfo | None = None

    @classmethod
    def of(cls, column: Any) -> "Dates":
        if column.dtype == np.dtype(object):
            zones = {getattr(moment, "tzinfo", None) for moment in column.dropna()}
            if len(zones) > 1 and None not in zones:
                column = pd.to_datetime(column, utc=True)
        moments = pd.DatetimeIndex(column)
        return cls(_days(moments.tz_convert(None) if moments.tz else moments), moments.tz)

    def on_the_clock(self) -> np.ndarray:
        """The days by the local clock, on which midnight is a whole number."""
        if self.zone is None:
            return self.values
        local = self._moments().tz_localize("UTC").tz_convert(self.zone)
        return _days(local.tz_localize(None)).reshape(self.values.shape)

    def in_zone(self, zone: tzinfo | None) -> "Dates":
        """The same instants. Times that have no zone yet are read on that zone's clock."""
        if zone is None or self.zone is not None:
            return Dates(self.values, zone or self.zone)
        local = self._moments().tz_localize(zone, "NaT", nonexistent="shift_forward")
        if (local.isna() & ~np.isnan(self.values).ravel()).any():
            raise ValueError(f"a time without a zone occurs twice in {zone}, as the clocks go back")
        return Dates(_days(local.tz_convert(None)).reshape(self.values.shape), zone)

    def _moments(self) -> pd.DatetimeIndex:
        ticks = np.round(self.values.ravel() * _MICROSECONDS_A_DAY)
        return pd.DatetimeIndex(ticks.astype("datetime64[us]"))


def parse_dates(texts: Any, zone: tzinfo | None = None) -> Dates:
    """Read text like 2020-12-31 or 2020-12-31 08:00+01:00. Raise ValueError at any other."""
    texts = pd.Series(texts, dtype=object).str.strip()
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    # pandas would take a bare number, such as 2020, for a year.
    if (wrong := moments.isna() | ~texts.str.match(r"\d{4}[-/]\d|\d{8}")).any():
        raise ValueError(f"{texts[wrong].iloc[0]!r} is not a date like '2020-12-31'")
    days = _days(pd.DatetimeIndex(moments).tz_convert(None))
    zoned = texts.str.contains(r"\d[T ]\d.*(?:Z|[-+]\d[\d:]*)$").to_numpy(dtype=bool)
    if zone is None and zoned.any():
        zone = pd.Timestamp(texts[zoned].iloc[0]).tz
    days[~zoned] = Dates(days[~zoned]).in_zone(zone).values
    return Dates(days, zone)


def _days(moments: pd.DatetimeIndex) -> np.ndarray:
    return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
