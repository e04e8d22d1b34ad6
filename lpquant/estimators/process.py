"""The whole quantile regression process: the coefficients as a step function of tau."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.methods import check_flag
from lpquant.inputs.arrays import as_taus, as_typed, is_single
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.report import Table, plot_coefficients
from lpquant.results.plots import weighting_note
from lpquant.results.prediction import Predictor
from lpquant.results.protocol import Estimate
from lpquant.results.responses import process_centile
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.dense.process import Process, check_size, solve_process

MOST_PREDICTIONS = 100_000_000
_MOST_PRINTED_INTERVALS = 12
_PRINTED_TAUS = (0.1, 0.25, 0.5, 0.75, 0.9)


@explains_misplaced
def rq_process(formula: str, data: Any, **rows: Unpack[RowOptions]) -> "QuantileProcess":
    """Fit a quantile regression at every tau, exactly.

    Parameters
    ----------
    formula, data, **rows
        As in `rq`. The design may have up to 200 columns and 1,000,000 cells.

    Returns
    -------
    QuantileProcess

    Examples
    --------
    >>> import lpquant as lq
    >>> process = lq.rq_process("y ~ 1", {"y": [3.0, 1.0, 3.0, 7.0]})
    >>> process.breakpoints.tolist(), process.coef.loc["(Intercept)"].tolist()
    ([0.0, 0.25, 0.75, 1.0], [1.0, 3.0, 7.0])
    """
    model = Model.from_formula(formula, data, **rows)
    check_size(*model.X.shape)  # Before the design is conditioned, which is slow if it is huge.
    return QuantileProcess(model, solve_process(model.problem))


class QuantileProcess:
    """Coefficients that are constant between breakpoints in tau. `len` counts the intervals.

    Attributes
    ----------
    nobs, dropped : int
        The rows that were fitted, and those left out for a missing value.

    Examples
    --------
    >>> import lpquant as lq
    >>> process = lq.rq_process("foodexp ~ income", lq.datasets.engel())
    >>> process.coef_at(0.5).round(6).to_dict()
    {'(Intercept)': 81.482247, 'income': 0.560181}
    >>> round(process.objective_at(0.5), 4)
    8779.9663
    """

    def __init__(self, model: Model, process: Process) -> None:
        knots = np.array([as_typed(knot) for knot in process.knots.tolist()])
        self.model, self._process = model, process._replace(knots=knots)
        self.nobs, self.dropped = model.nobs, model.dropped

    @property
    def breakpoints(self) -> Floats:
        """0, each tau at which the coefficients change, and 1."""
        return self._process.knots.copy()

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each term, and a column for each interval, named by the tau where it starts."""
        return _by_tau(self._process.coef.T, self.model.terms, self._process.knots[:-1])

    @property
    def objective(self) -> pd.Series:
        """The least weighted check loss at each breakpoint. It is linear in between."""
        index = pd.Index(self.breakpoints, name="tau")
        return pd.Series(self._process.objective, index, name="objective", copy=True)

    def coef_at(self, tau: Any) -> Any:
        """The coefficients at one tau, as a Series, or at several, with a column for each."""
        taus = as_taus(tau)
        frame = _by_tau(self._process.coef[self._intervals(taus)].T, self.model.terms, taus)
        return frame.iloc[:, 0] if is_single(tau) else frame

    __call__ = coef_at

    def objective_at(self, tau: Any) -> Any:
        """The least weighted check loss at one tau, or a Series for several."""
        taus = as_taus(tau)
        losses = np.interp(taus, self._process.knots, self._process.objective)
        if is_single(tau):
            return float(losses[0])
        return pd.Series(losses, pd.Index(taus, name="tau"), name="objective")

    @one_blas_thread
    def predict(self, newdata: Any = None, tau: Any = None, *, rearrange: bool = False) -> Any:
        """Predict conditional quantiles.

        Parameters
        ----------
        newdata : DataFrame or dict of columns, optional
            The default is the rows of the fit. A row with a missing value gets NaN.
        tau : float or sequence of float, optional
            The default is every interval, as in `coef`.
        rearrange : bool
            Sort each row's whole step function first, so that it cannot fall as tau rises.

        Returns
        -------
        Series for one tau, or DataFrame with a column for each
        """
        check_flag("rearrange", rearrange)
        if rearrange and tau is None:
            raise InputError("rearrange gives each row its own breakpoints, so it needs tau=.")
        knots, coef, _ = self._process
        taus = knots[:-1] if tau is None else np.array(as_taus(tau))
        if rearrange:
            predictor = Predictor(partial(_rearranged, knots, taus), coef, tuple(taus))
        else:
            predictor = Predictor(Estimate.predict_rows, coef[self._intervals(taus)], tuple(taus))
        X, offset, index = self.model.encode(newdata)
        if (count := len(X) * max(len(taus), rearrange * len(self))) > MOST_PREDICTIONS:
            raise InputError(
                f"That takes {count:,} predictions, and the limit is {MOST_PREDICTIONS:,}. "
                + ("Give fewer rows." if rearrange else "Give fewer rows, or a few values of tau.")
            )
        single = tau is not None and is_single(tau)
        return (replace(predictor, taus=None) if single else predictor)(X, offset, index)

    def tidy(self) -> pd.DataFrame:
        """A row for each interval and term: `tau`, `tau_end`, `term` and `estimate`."""
        knots, coef, _ = self._process
        count, p = coef.shape
        ends = {"tau": knots[:-1].repeat(p), "tau_end": knots[1:].repeat(p)}
        return pd.DataFrame(ends | {"term": self.model.terms * count, "estimate": coef.ravel()})

    def plot(
        self, *, terms: str | Sequence[str] | None = None, color: Any = None, ax: Any = None
    ) -> Any:
        """Draw each coefficient against tau, and return an Axes for each.

        Parameters
        ----------
        terms : str or sequence of str, optional
            The terms to draw. The default is all of them.
        color : colour, optional
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each term.
        """
        starts = self.tidy()
        ends = starts.assign(tau=np.nextafter(starts["tau_end"], 0.0))
        steps, note = pd.concat([starts, ends]), weighting_note(self.model)
        return plot_coefficients(steps, terms=terms, color=color, note=note, ax=ax)

    def centile(self, data: Any = None) -> pd.Series:
        """The share of tau at which each row's quantile lies below its response. Ties count half.

        Examples
        --------
        >>> import lpquant as lq
        >>> process = lq.rq_process("y ~ 1", {"y": [3.0, 1.0, 3.0, 7.0]})
        >>> process.centile({"y": [0, 2, 3, 9]}).tolist()
        [0.0, 0.25, 0.5, 1.0]
        """
        return process_centile(self.model, self._process.knots, self._process.coef, data)

    def save(self, path: Any) -> None:
        """Refuse: neighbouring planes of the process meet in the rows of the data."""
        raise InputError(
            "The whole process cannot be saved, because the rows of the data could be read from "
            "it. Save a grid of tau from rq."
        )

    def __len__(self) -> int:
        return len(self._process.coef)

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()

    def _intervals(self, taus: Sequence[float] | Floats) -> Indices:
        return np.searchsorted(self._process.knots, taus, side="right") - 1

    def _table(self) -> Table:
        knots, coef, _ = self._process
        heading = [
            self.model.titled("Quantile regression process"),
            f"{self.model.describe_rows()}. Intervals of tau: {len(self):,}",
        ]
        if len(self) <= _MOST_PRINTED_INTERVALS:
            labels = [f"{start:.6g} to {end:.6g}" for start, end in pairwise(knots)]
            body = pd.DataFrame(coef, pd.Index(labels, name="tau"), self.model.terms)
            return Table(body, heading, self.model.notes)
        body = self.coef_at(_PRINTED_TAUS).rename(columns=lambda tau: f"tau = {tau:g}")
        notes = ["Every interval is in .coef, and its ends are in .breakpoints.", *self.model.notes]
        return Table(body.rename_axis(index="term", columns=None), heading, notes)


def _rearranged(knots: Floats, taus: Floats, X: Floats, coef: Floats) -> Floats:
    """Quantiles of each row's predictions, which are weighted by their intervals' lengths."""
    lengths, values = np.diff(knots), np.empty((len(X), len(taus)))
    for x, row in zip(X, values, strict=True):
        steps = coef @ x
        order = np.argsort(steps)
        ends = np.cumsum(lengths[order[:-1]])
        row[:] = steps[order[np.searchsorted(ends, taus, side="right")]]
    return values


def _by_tau(values: Floats, index: Any, taus: Sequence[float] | Floats) -> pd.DataFrame:
    return pd.DataFrame(values, index, pd.Index(np.array(taus), name="tau"), copy=True)
