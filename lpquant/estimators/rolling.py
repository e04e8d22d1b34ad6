"""Quantile forecasts from a window that moves through time."""

from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from lpquant.design import as_frame
from lpquant.design.build import assemble, sample_of
from lpquant.design.diagnosis import with_cause
from lpquant.design.evaluate import CALENDAR
from lpquant.design.layout import fill
from lpquant.design.sample import Sample, screen, take_sample
from lpquant.design.spec import Spec, learn_spec
from lpquant.design.subset import parse_condition
from lpquant.design.terms import Terms
from lpquant.design.timeline import Timeline, has_dated_index, looks_dated
from lpquant.errors import CollinearError, InputError, LpquantError
from lpquant.estimators.rq import Tau
from lpquant.inference.methods import check_flag, check_whole
from lpquant.inputs.arrays import as_taus, is_dask, is_single, name_of
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.row_options import RowOptions
from lpquant.results.forecasts import Forecasts
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats, Indices
from lpquant.runtime.progress import Progress
from lpquant.solvers.dense.batch import Batch
from lpquant.solvers.dense.nearby import solve_windows
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.problem import Problem

_MOST_STEPS = 10**9


class _Windows(NamedTuple):
    """Rows of the data in order of time. Window k fits `fitted[spans[k]]`, to forecast those of
    the `targets` that it `serves`."""

    fitted: Indices
    spans: Indices
    targets: Indices
    serves: Indices


@explains_misplaced
@one_blas_thread
def rq_rolling(
    formula: str,
    data: Any,
    tau: Tau = 0.5,
    *,
    window: int,
    horizon: int | None = None,
    expanding: bool = False,
    rearrange: bool = True,
    **rows: Unpack[RowOptions],
) -> Forecasts:
    """Forecast each row's quantiles from an exact fit to earlier rows only.

    Parameters
    ----------
    formula, data, tau, **rows
        As in `rq`. Whatever the formula learns, such as a scale or knots, it learns in each window.
        With `unit`, one fit at each time serves all units.
    window : int
        How many times each fit uses: the latest that have a complete row.
    horizon : int, optional
        A row is forecast from rows at least this many steps earlier. The default is 1, or as far
        as a ``lead`` in the response looks ahead.
    expanding : bool
        Keep all earlier rows. `window` is then the size of the first fit.
    rearrange : bool
        Sort each row's forecasts, so that they cannot cross.

    Returns
    -------
    Forecasts
        With `coef`, `forecast`, a `table` of each tau's check loss and hit rate, and `plot`.

    Examples
    --------
    >>> data = {"year": range(2001, 2007), "y": [1, 5, 2, 8, 3, None]}
    >>> rq_rolling("y ~ 1", data, window=3, time="year").forecast[0.5].to_dict()
    {3: 2.0, 4: 5.0, 5: 3.0}
    """
    taus = as_taus(tau)
    check_whole("window", window, 1, _MOST_STEPS)
    check_flag("expanding", expanding)
    check_flag("rearrange", rearrange)
    if is_dask(data):
        raise InputError("rq_rolling needs the rows in memory. Load them with .compute().")
    model, sample = sample_of(formula, as_frame(data), **rows)
    timeline = _timeline(sample)
    horizon = _horizon(model, sample, timeline, horizon, rows.get("subset"))
    windows = _windows(model, sample, timeline, window, horizon, expanding)
    path = _Path(learn_spec(formula, model, sample), sample, rows.get("weights"), taus, windows)

    labels, frame = timeline.labels.iloc[windows.targets], sample.evaluator.frame
    firsts = np.searchsorted(windows.serves, np.arange(len(windows.spans)))
    terms, columns = pd.Index(path.spec.terms, name="term"), pd.Index(taus, name="tau")
    coef = pd.DataFrame(
        path.coefs.reshape(len(firsts), -1),
        pd.Index(labels.array[firsts], name=timeline.calendar.time or frame.index.name),
        terms if is_single(tau) else pd.MultiIndex.from_product([columns, terms]),
    )
    values = np.sort(path.forecasts, axis=1) if rearrange else path.forecasts
    what = f"{'at first ' * expanding}{window:,} times, {'expanding' if expanding else 'rolling'}"
    heading = [
        f"Quantile forecasts: {formula}",
        f"Window: {what}. Horizon: {horizon:,}. Fits: {len(firsts):,} for each tau",
    ]
    if (weights := rows.get("weights")) is not None:
        heading[1] += f", weighted by {name_of(weights) or 'the given weights'}"
    notes = path.notes()
    if sample.evaluator.timeline is None and not has_dated_index(frame):
        notes.append("Without time=, the order of the rows was taken for the order in time.")
    forecast = pd.DataFrame(values, labels.index, columns)
    actual = pd.Series(path.actual, labels.index, name=path.spec.response)
    return Forecasts(coef, forecast, actual, timeline.of(windows.targets), horizon, heading, notes)


def _timeline(sample: Sample) -> Timeline:
    """The order of the rows stands for time only in data that holds nothing else that could."""
    evaluator = sample.evaluator
    frame, calendar = evaluator.frame, evaluator.calendar
    if evaluator.repeats is not None:
        raise InputError("frequencies repeat rows, but a time may not repeat. Use weights=.")
    if evaluator.timeline is not None or has_dated_index(frame):
        return evaluator.timeline or Timeline.read(frame, calendar)
    if calendar.unit is not None or any(looks_dated(column) for _, column in frame.items()):
        raise InputError(
            "Name the column of times with time=, so that no forecast sees the future."
        )
    count = len(frame)
    return Timeline(
        calendar, np.arange(float(count)), np.zeros(count, int), frame.index.to_series()
    )


def _horizon(model: Terms, sample: Sample, timeline: Timeline, given: Any, subset: Any) -> int:
    """A row can be fitted only once its response is known, and forecast only from what is."""
    evaluator, known = sample.evaluator, [*model.regressors, *model.offsets]
    if isinstance(subset, str):
        known.append(condition := parse_condition(subset))
        (own := replace(evaluator, memory={}, read={})).variables([condition])
        if _learns(own.memory):
            raise InputError(
                "The subset learns from all rows, later ones too. Write out its numbers."
            )
    for node in known:
        if evaluator.looks_ahead(node) > 0:
            raise InputError(f"{node.text} looks ahead, so a forecast cannot use it.")
    least = max(evaluator.looks_ahead(model.response), 1)
    if timeline.calendar.scale == "rows" and evaluator.looks_ahead(model.response) > 0:
        later = timeline.earlier(-least)  # A unit's next rows may be more times ahead than that.
        least = int((timeline.ticks[later] - timeline.ticks)[later >= 0].max(initial=least))
    if given is not None:
        check_whole("horizon", given, 1, _MOST_STEPS)
        if given < least:
            raise InputError(
                f"{model.response.text} is known only {least:,} steps later, so a horizon of "
                f"{given:,} would see the future. Leave horizon out."
            )
    return int(given or least)


def _learns(memory: dict[tuple[str, str], Any]) -> bool:
    return any(key != CALENDAR and key[1] != "value labels" for key in memory)


def _windows(
    model: Terms, sample: Sample, timeline: Timeline, size: int, horizon: int, expanding: bool
) -> _Windows:
    """A row is forecast if it has its regressors. It need not have its response yet."""
    ticks = timeline.ticks
    order = np.lexsort([timeline.units, ticks])[: np.count_nonzero(~np.isnan(ticks))]
    fitted = order if sample.counted is None else order[sample.counted[order]]
    right = {node.text: sample.values[node.text] for node in (*model.regressors, *model.offsets)}
    lacking = screen(right, len(ticks)).missing
    targets = order if lacking is None else order[~lacking[order]]
    targets = targets if sample.chosen is None else targets[sample.chosen[targets]]

    times, starts = np.unique(ticks[fitted], return_index=True)
    history = np.searchsorted(times, ticks[targets] - horizon, "right")
    if not (ready := history >= size).any():
        raise InputError(
            f"There is nothing to forecast: no row has a window of {size:,} times before it. The "
            f"most is {history.max(initial=0):,}."
        )
    targets, history = targets[ready], history[ready]
    _, firsts, serves = np.unique(ticks[targets], return_index=True, return_inverse=True)
    ends, starts = history[firsts], np.append(starts, fitted.size)
    spans = starts[np.column_stack([0 * ends if expanding else ends - size, ends])]
    return _Windows(fitted, spans, targets, serves)


class _Path:
    """The coefficients of each window, and the forecast and the response of each target.

    One design serves all windows where that is the same as a design for each. Otherwise, as when
    the formula learns from the data or a window lacks a level, the window gets its own.
    """

    def __init__(
        self, spec: Spec, sample: Sample, weights: Any, taus: list[float], windows: _Windows
    ) -> None:
        self.spec, self.sample, self.weights = spec, sample, weights
        self.taus, self.windows = taus, windows
        self.coefs = np.full((len(windows.spans), len(taus), len(spec.terms)), np.nan)
        self.forecasts = np.full((windows.targets.size, len(taus)), np.nan)
        self.actual = sample.y[windows.targets].astype(float)
        self.failures: list[LpquantError] = []
        self.recoded = 0
        if not _learns(spec.memory):
            with Progress("Fitting windows"):
                self._fit_together()
        left = np.flatnonzero(np.isnan(self.coefs).any(axis=(1, 2))).tolist()
        with Progress("Fitting windows", total=len(left)) as progress:
            for k in left:
                try:
                    self._fit_alone(k)
                except LpquantError as error:
                    self.failures.append(error)
                progress.advance()
        if len(self.failures) == len(self.coefs):
            raise type(first := self.failures[0])(f"No window can be fitted. {first}")

    def _fit_together(self) -> None:
        (fitted, spans, targets, serves), sample = self.windows, self.sample
        X, offset = _encode(self.spec, sample, fitted)
        weights = None if sample.weights is None else sample.weights[fitted]
        self.coefs = solve_windows(Batch(X, sample.y[fitted] - offset, weights), self.taus, spans)
        X, offset = _encode(self.spec, sample, targets)
        for t, coefs in enumerate(self.coefs.swapaxes(0, 1)):
            self.forecasts[:, t] = np.einsum("ij,ij->i", X, coefs[serves]) + offset

    def _fit_alone(self, k: int) -> None:
        (fitted, spans, targets, serves), model = self.windows, self.spec.model
        inside = np.zeros(len(self.sample.y), bool)
        inside[fitted[slice(*spans[k])]] = True
        fresh: Any = {"memory": {}, "read": {}, "cautions": [], "repeats": inside.astype(float)}
        sample = take_sample(model, replace(self.sample.evaluator, **fresh), self.weights, inside)
        design = assemble(spec := learn_spec(self.spec.formula, model, sample), sample)
        y = design.y if design.offset is None else design.y - design.offset
        try:
            problem = Problem(design.X, y, design.weights, spec.terms)
        except CollinearError as error:
            raise with_cause(error, spec, design.X) from None
        coefs = np.array([solution.coef for solution in solve(problem, self.taus)])
        places = pd.Index(self.spec.terms).get_indexer(spec.terms)
        self.coefs[k][:, places[places >= 0]] = coefs[:, places >= 0]
        self.recoded += spec.terms != self.spec.terms
        own = slice(*np.searchsorted(serves, [k, k + 1]))
        X, offset = _encode(spec, sample, targets[own])
        self.forecasts[own], self.actual[own] = (
            X @ coefs.T + offset[:, None],
            sample.y[targets[own]],
        )

    def notes(self) -> list[str]:
        notes, count = list(self.spec.notes), len(self.coefs)
        if self.failures:
            notes.append(
                f"{len(self.failures):,} of {count:,} windows have no fit, so their forecasts are "
                f"NaN. Of the first: {self.failures[0]}"
            )
        if self.recoded:
            notes.append(
                f"{self.recoded:,} of {count:,} windows lack a level of a factor. Their "
                "coefficients are coded by the levels that they have, and a row of another level "
                "has no forecast."
            )
        return notes


def _encode(spec: Spec, sample: Sample, rows: Indices) -> tuple[Floats, Floats]:
    """The design and the offset of these rows. One that the spec cannot encode is NaN."""
    evaluator, values = sample.evaluator, sample.values
    arrays = {text: own[rows] for text, own in spec.arrays(evaluator, values).items()}
    X, offset = fill(spec.blocks, arrays, None, rows.size), spec.offset(evaluator, values)
    offset = np.zeros(rows.size) if offset is None else offset[rows]
    lost = ~np.isfinite(X).all(axis=1) | ~np.isfinite(offset)
    for text in spec.levels:
        lost |= arrays[text] < 0
    X[lost] = np.nan
    return X, offset
