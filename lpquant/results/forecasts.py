"""Forecast quantiles beside what then happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.frames import listing
from lpquant.design.timeline import Timeline
from lpquant.errors import InputError
from lpquant.inference.backtest import binomial_test, block_test
from lpquant.inference.methods import check_choice
from lpquant.report.forecast_plots import plot_fan, plot_paths
from lpquant.results.result import Result


class Forecasts(Result):
    """What `rq_rolling` returns.

    Attributes
    ----------
    forecast : DataFrame
        A column for each tau and a row for each row that was forecast, under the data's index and
        in order of time.
    actual, time : Series
        The response of those rows, which is NaN while it is unknown, and their times.
    coef : DataFrame
        The coefficients that served each time. For several tau, ``coef[0.1]`` holds one tau's.
    table : DataFrame
        For each tau: the `forecasts` whose outcome is known, their mean `check_loss`, the
        `hit_rate` of outcomes at or below them, and the `p_value` of a test that this is tau.
    horizon : int
    """

    def __init__(
        self,
        coef: pd.DataFrame,
        forecast: pd.DataFrame,
        actual: pd.Series,
        timeline: Timeline,
        horizon: int,
        heading: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        self.coef, self.forecast, self.actual, self.horizon = coef, forecast, actual, horizon
        self.time, self._timeline = timeline.labels.rename(coef.index.name), timeline
        errors = actual.to_numpy()[:, None] - forecast.to_numpy()
        known, taus = np.isfinite(errors).all(axis=1), forecast.columns.to_numpy()
        errors, ticks = errors[known], timeline.ticks[known]
        hits, count = errors <= 0.0, len(errors) or np.nan
        independent = horizon == 1 and timeline.calendar.unit is None
        columns = {
            "forecasts": len(errors),
            "check_loss": (errors * (taus - hits)).sum(axis=0) / count,
            "hit_rate": hits.sum(axis=0) / count,
            "p_value": [
                binomial_test(own, tau) if independent else block_test(own, tau, ticks)
                for own, tau in zip(hits.T, taus, strict=True)
            ],
        }
        test = "exact binomial" if independent else "t over blocks of time"
        heading = [*heading, f"Test that the hit rate is tau: {test}"]
        super().__init__(pd.DataFrame(columns, forecast.columns), heading, notes)

    @property
    def loss(self) -> pd.Series:
        """The mean check loss of each tau."""
        return self.table["check_loss"]

    @property
    def hit_rate(self) -> pd.Series:
        """The share of the outcomes at or below each tau's forecast."""
        return self.table["hit_rate"]

    def plot(
        self, kind: str = "fan", *, unit: Any = None, ax: Any = None, color: Any = "#0072b2"
    ) -> Any:
        """Draw a fan chart of the forecasts with the outcomes, or the coefficients through time.

        Parameters
        ----------
        kind : {"fan", "coefficients"}
        unit : optional
            For the fan chart of a panel, the unit to show.
        ax : matplotlib axes, optional
            For the coefficients, one for each term.
        color : matplotlib colour

        Returns
        -------
        Axes, or for the coefficients an array of them

        Examples
        --------
        >>> import lpquant as lq
        >>> data = {"t": range(40), "y": [k * 7 % 11 for k in range(40)]}
        >>> lq.rq_rolling("y ~ 1", data, [0.1, 0.5, 0.9], window=15, time="t").plot().get_ylabel()
        'y'
        """
        check_choice("kind", kind, ["fan", "coefficients"])
        timeline, taus = self._timeline, self.forecast.columns
        times, xlabel = timeline.for_an_axis(), str(self.coef.index.name or "")
        if unit is not None and (kind != "fan" or timeline.calendar.unit is None):
            raise InputError("unit applies to the fan chart of a panel. Leave it out.")
        if kind == "coefficients":
            firsts = np.unique(timeline.ticks, return_index=True)[1]
            terms = self.coef.columns.get_level_values("term").unique()
            paths = self.coef.to_numpy().reshape(firsts.size, len(taus), len(terms))
            return plot_paths(times[firsts], paths, taus, terms, xlabel, color, ax)
        rows: Any = slice(None)
        if timeline.calendar.unit is not None:
            if unit not in (names := timeline.unit_names.tolist()):
                raise InputError(f"Give the unit to show, one of {listing(names)}.")
            rows = timeline.units == names.index(unit)
        forecast, actual = self.forecast.to_numpy()[rows], self.actual.to_numpy()[rows]
        labels = xlabel, str(self.actual.name), None if unit is None else str(unit)
        return plot_fan(times[rows], forecast, taus, actual, labels, color, ax)
