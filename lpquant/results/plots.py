"""The plots of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError, warn
from lpquant.inference.methods import check_flag
from lpquant.report import Curve, label_ticks, plot_coefficients, plot_curves, plot_fitted
from lpquant.report.figures import label_axes, panels
from lpquant.results.exhibits import Exhibit, exhibits, failures, is_mean, named_fits
from lpquant.results.prediction import predictor_of, wants_interval
from lpquant.results.profiles import (
    Profile,
    axis_choices,
    has_lags,
    observed,
    offset_of,
    profile,
    variables,
)
from lpquant.results.protocol import Estimate, map_rows, notes_on
from lpquant.results.term_choice import choose_terms, marked_in

_LABELS = ("xlabel", "ylabel", "title", "point_color")
_OPTIONS = {
    "curves": ("x", "at", "ols", "interval", "rearrange", "colors", *_LABELS),
    "coefficients": ("terms", "omit", "ols", "ols_se", "uniform", "color"),
    "fitted": _LABELS,
}


def plot(
    *fits: Any,
    kind: str = "coefficients",
    labels: Sequence[str] | None = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw several models or groups in one figure.

    Parameters
    ----------
    *fits : fit, Summary or the frame from `rq_by`
        Or one list of them, or one mapping from labels to them.
    kind : {"coefficients", "curves", "fitted"}
        Coefficients have a panel for each term, and in it a line for each model. The other kinds
        have a panel for each fit, on the same scales.
    labels : sequence of str, optional
        A name for each fit.
    ax : sequence of Axes, optional
        Where to draw, one for each panel.
    **options
        As in ``fit.plot``. With several models, ``color`` is a list, and least squares is drawn
        only with ``ols=True``.

    Returns
    -------
    array of Axes

    Examples
    --------
    >>> import lpquant as lq
    >>> engel = lq.datasets.engel()
    >>> groups = lq.rq_by("foodexp ~ income", engel, engel.income > 900, [0.25, 0.75], se="auto")
    >>> [len(panel.collections) for panel in lq.plot(groups, terms="income")]
    [2]
    """
    names, given = named_fits(fits, labels)
    if len(given) > 1 and not any(names):
        names = [f"Model {number}" for number in range(1, len(given) + 1)]
    if kind == "coefficients":
        return _coefficients(names, given, ax, options)
    if not all(isinstance(one, Estimate) for one in given):
        raise InputError(
            f"A plot of kind {kind!r} takes fits. A summary or the result of rq_by has only a "
            "plot of coefficients."
        )
    axes = panels(ax, len(given), scale=1.5)  # Each holds a legend.
    for panel, name, one in zip(axes, names, given, strict=True):
        plot_fit(one, kind, ax=panel, **options)
        if name and "title" not in options:
            held = panel.get_title()
            label_axes(panel, None, None, f"{name}. {held}" if held else name)
    if len({(panel.get_xlabel(), panel.get_ylabel()) for panel in axes}) == 1:
        x, y = np.array([(panel.get_xlim(), panel.get_ylim()) for panel in axes]).swapaxes(0, 1)
        for panel in axes:
            panel.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    return np.array(axes, dtype=object)


def plot_fit(fit: Any, kind: str | None = None, *, ax: Any = None, **options: Any) -> Any:
    """What ``fit.plot()`` runs, for any kind of fit. The options are described there."""
    options = {name: value for name, value in options.items() if value is not None}
    if kind is None:
        kind = default_kind(fit, options)
        if kind == "coefficients" and hasattr(ax, "plot") and not options:
            kind = "curves"  # One Axes has no room for a panel a term.
    if not isinstance(kind, str) or kind not in _OPTIONS:
        raise InputError(f"kind must be one of {', '.join(_OPTIONS)}, not {kind!r}.")
    if kind == "coefficients":
        return _coefficients([""], [fit], ax, options)
    if kind == "curves":
        return _curves(fit, ax, **options)
    _check_options(kind, options)
    return _fitted(fit, ax, **options)


def default_kind(fit: Any, options: Iterable[str] = ()) -> str:
    """The plot that shows most of this fit, among those that the options ask for."""
    asked = set(options)
    if asked & {"x", "at", "colors", "interval", "rearrange"}:
        return "curves"
    if asked & {"terms", "omit", "color", "ols_se", "uniform", "se", "level", "cluster"}:
        return "coefficients"
    if len(axis_choices(fit.model)) == 1 == variables(fit.model).shape[1] and not (
        fit.model.absorbed or has_lags(fit.model)
    ):
        return "curves"
    return "coefficients" if len(fit.taus) > 1 else "fitted"


def draw_curves(
    fit: Any,
    lines: Sequence[tuple[Any, Any, float | None]],
    x: str | None,
    at: Mapping[str, Any] | None,
    *,
    ax: Any = None,
    **style: Any,
) -> Any:
    """Draw the data, and a curve for each (coefficients, kind, tau)."""
    for name in style.keys() - {"colors", *_LABELS}:
        raise InputError(f"{name} does not apply to this plot, which takes colors and labels.")
    along = _profile(fit.model, x, at)
    curves = [
        Curve(along.grid, _predicted(fit, along.X, along.offset, coef), kind, tau)
        for coef, kind, tau in lines
    ]
    return _draw(fit.model, along, curves, [], ax=ax, **style)


def _profile(model: Any, x: str | None, at: Any) -> Profile:
    if has_lags(model):
        raise InputError("A model with lags has no curve along one column. Use kind='fitted'.")
    model.check_unchanged()
    if model.absorbed:
        raise InputError(
            "With absorbed effects every level has a curve of its own. Draw a fit's plot of kind "
            "'coefficients' or 'fitted'."
        )
    return profile(model, x, at)


def _draw(model: Any, along: Profile, curves: list[Curve], notes: list[str], **style: Any) -> Any:
    response, y = observed(model)
    labels: dict[str, Any] = {"xlabel": along.name, "ylabel": response, "title": along.title}
    labels["note"] = "\n".join(filter(None, [weighting_note(model), *notes])) or None
    ax = plot_curves(along.points, y[along.order], curves, **labels | style)
    if along.ticks:
        label_ticks(ax, along.ticks)
    return ax


def weighting_note(model: Any) -> str | None:
    """What a legend says of a weighted fit."""
    return f"Weighted by {model.weighted_by}" if model.is_weighted else None


def _predicted(fit: Any, X: np.ndarray, offset: np.ndarray | None, coef: Any) -> np.ndarray:
    predict_rows = getattr(fit, "predict_rows", Estimate.predict_rows)
    return predict_rows(X, np.atleast_2d(coef))[:, 0] + (0.0 if offset is None else offset.ravel())


def _check_options(kind: str, options: Iterable[str]) -> None:
    for name in options:
        if name not in _OPTIONS[kind]:
            raise InputError(
                f"{name} does not apply to a plot of kind {kind!r}, which takes ax, "
                f"{', '.join(_OPTIONS[kind])}."
            )


def _curves(
    fit: Any,
    ax: Any,
    x: str | None = None,
    at: Any = None,
    ols: bool = True,
    interval: Any = None,
    rearrange: bool = False,
    **options: Any,
) -> Any:
    style = {name: options.pop(name) for name in _OPTIONS["curves"] if name in options}
    banded = wants_interval(interval)
    _check_options("curves", options.keys() & set(_OPTIONS["coefficients"]) if banded else options)
    if not (fit.taus or ols):
        raise InputError("ols=False would leave nothing of a least-squares fit to draw.")
    along = _profile(fit.model, x, at)
    predictor = predictor_of(fit, interval=interval, rearrange=rearrange, **options)
    found = predictor(along.X, along.offset, pd.RangeIndex(len(along.X)))
    # By fit: the estimate, and with intervals their two ends.
    parts = found.to_numpy().reshape(len(along.X), -1, len(fit.coefs)).T
    curves = [
        Curve(along.grid, y, "quantile" if tau else "ols", tau, band=tuple(ends) or None)
        for (y, *ends), tau in zip(parts, fit.taus or [None], strict=True)
    ]
    if banded and (lost := np.isnan(parts[:, 1]).any(axis=1)).any():
        missing = ["Intervals are NaN" if own else None for own in lost]
        warn(" ".join(notes_on(fit, predictor.covariance, missing)))  # type: ignore[arg-type]
    if fit.taus and ols and (mean := fit.least_squares()) is not None:
        curves.append(Curve(along.grid, _predicted(fit, along.X, along.offset, mean.coef), "ols"))
    notes = ["Rearranged"] * rearrange + [f"{100 * predictor.level:g}% intervals"] * banded
    return _draw(fit.model, along, curves, notes, ax=ax, **style)


def _fitted(fit: Any, ax: Any, **style: Any) -> Any:
    if len(taus := fit.taus) > 1:
        raise InputError(f"A plot of fitted values takes one tau, as in fits[{taus[0]}].plot().")
    fit.model.check_unchanged()
    response, y = observed(fit.model)
    offset = map_rows(fit, lambda _, own, __: own, None, False) if fit.model.absorbed else None
    fitted = _predicted(
        fit, fit.model.X, offset_of(fit.model) if offset is None else offset, fit.coefs
    )
    title = f"τ = {taus[0]:.12g}" if taus else "OLS"
    labels = {"xlabel": f"Fitted {response}", "ylabel": response, "title": title}
    return plot_fitted(fitted, y, ax=ax, note=weighting_note(fit.model), **labels | style)


def _coefficients(names: list[Any], given: Sequence[Any], ax: Any, options: dict[str, Any]) -> Any:
    """Each fit, summary or group as a line in each term's panel."""
    inference = {name: own for name, own in options.items() if name not in _OPTIONS["coefficients"]}
    fits = any(isinstance(one, Estimate) for one in given)
    _check_options(
        "coefficients", inference.keys() & set(_OPTIONS["curves"]) if fits else inference
    )
    if any(map(is_mean, given)):
        raise InputError("A least-squares fit has no tau to plot its coefficients against.")
    frames = [one for one in given if isinstance(one, pd.DataFrame)]
    uniform, ols_se = options.get("uniform", False), options.get("ols_se")
    ols = options.get("ols", ols_se is not None or not (frames or len(given) > 1))
    check_flag("uniform", uniform)
    if ols_se is not None and not ols:
        raise InputError("ols_se does not apply without least squares.")
    if frames and (uniform or ols):
        raise InputError(
            "The result of rq_by has no uniform bands and no least squares. Fit each group with rq."
        )
    for reason in (reason for frame in frames for reason in failures(frame)):
        warn(reason)

    shown, means = [], []
    for name, one in zip(names, given, strict=True):
        one = one.summary(**inference) if isinstance(one, Estimate) else one  # type: ignore[attr-defined]
        own = exhibits(name, one)
        shown += [replace(own[0], rows=one.uniform_bands().tidy())] if uniform else own
        means += [one.beside(ols_se) if ols else None] * len(own)
    return _draw_coefficients(shown, means, ax, marked_in(names, options.get("terms")), options)


def _draw_coefficients(
    shown: list[Exhibit], means: list[Any], ax: Any, marked: list[str], options: dict[str, Any]
) -> Any:
    # Weights that all share are named once, and others beside their model.
    alike = len({own.weighting for own in shown}) == 1
    names = [
        f"{own.name or own.label}{'' if alike or not own.weighting else f', {own.weighting}'}"
        for own in shown
    ]
    if len(set(names)) < len(names):
        raise InputError(f"Two models have one name, among {names}. Give each its own in labels.")
    if len(levels := {own.level for own in shown if "conf_low" in own.rows}) > 1:
        raise InputError("The intervals differ in their level. Give every summary the same one.")

    def chosen(rows: dict[str, Any]) -> Any:
        stacked = pd.concat(rows, names=["model"]).reset_index("model").reset_index(drop=True)
        terms = [own.terms for own in shown]
        return choose_terms(stacked, terms, options.get("terms"), options.get("omit"))

    quantiles = chosen({name: own.rows for name, own in zip(names, shown, strict=True)})
    beside = {name: own.tidy() for name, own in zip(names, means, strict=True) if own is not None}
    weighting = shown[0].weighting if alike else ""
    return plot_coefficients(
        quantiles,
        chosen(beside) if beside else None,
        level=min(levels, default=None),  # type: ignore[type-var]
        color=options.get("color"),
        band="uniform band" if options.get("uniform") else "interval",
        note=weighting.replace("w", "W", 1) or None,
        marked=marked,
        ax=ax,
    )


def plot_summary(summary: Any, *, ax: Any = None, **options: Any) -> Any:
    """Draw each coefficient against tau, with the summary's intervals: ``summary.plot()``.

    Parameters
    ----------
    summary : Summary
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each term.
    **options
        ``terms``, ``omit``, ``ols`` and ``ols_se``, as in `regression_table`; ``color``; and
        ``uniform=True`` for bands that hold at every tau at once.

    Returns
    -------
    array of Axes

    Examples
    --------
    >>> from lpquant import datasets, rq
    >>> summary = rq("foodexp ~ income", datasets.engel(), tau=[0.25, 0.75]).summary("boot")
    >>> [panel.get_title() for panel in plot_summary(summary, terms={"income": "Income"})]
    ['Income']
    """
    return _coefficients([""], [summary], ax, options)
