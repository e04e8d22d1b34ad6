"""The plots of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.report import Curve, label_ticks, plot_coefficients, plot_curves, plot_fitted
from lpquant.results.profiles import axis_choices, observed, offset_of, profile, variables
from lpquant.results.protocol import Estimate, map_rows
from lpquant.results.term_choice import choose_terms

_LABELS = ("xlabel", "ylabel", "title", "point_color")
_OPTIONS = {
    "curves": ("x", "at", "ols", "colors", *_LABELS),
    "coefficients": ("terms", "omit", "ols", "ols_se", "color"),
    "fitted": _LABELS,
}


def plot_fit(fit: Any, kind: str | None = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw a fit. This is what ``fit.plot()`` calls.

    Parameters
    ----------
    fit : QuantileFit, QuantileFits or LeastSquaresFit
    kind : {"curves", "coefficients", "fitted"}, optional
        The data with the fitted curves; each coefficient against tau; or observed against fitted
        values. The default is curves if `x` or `at` is given or the model has one variable and it
        is numeric, else coefficients for several tau or if their options are given, else fitted.
    ax : Axes, optional
        Where to draw. For coefficients, one Axes for each term.
    **options
        For curves: ``x``, the variable along the axis (by default the first numeric one);
        ``at``, a mapping with values for the others (by default each one's median or commonest
        level); and ``colors``.
        For coefficients: the options of ``summary`` and of `plot_summary`.
        For both: ``ols=False`` leaves least squares out.
        For curves and fitted: ``xlabel``, ``ylabel``, ``title`` and ``point_color``.

    Returns
    -------
    Axes, or an array of them for coefficients

    Examples
    --------
    >>> from lpquant import datasets, rq
    >>> fits = rq("foodexp ~ log(income)", datasets.engel(), tau=[0.25, 0.75])
    >>> [line.get_label() for line in plot_fit(fits).lines]
    ['τ = 0.25', 'τ = 0.75', 'OLS']
    >>> [panel.get_title() for panel in plot_fit(fits, "coefficients", se="ker")]
    ['(Intercept)', 'log(income)']
    """
    options = {name: value for name, value in options.items() if value is not None}
    if kind is None:
        kind = default_kind(fit, options)
        if kind == "coefficients" and hasattr(ax, "plot") and not options:
            kind = "curves"  # One Axes has no room for a panel a term.
    if not isinstance(kind, str) or kind not in _OPTIONS:
        raise InputError(f"kind must be one of {', '.join(_OPTIONS)}, not {kind!r}.")
    if kind == "coefficients":
        return _coefficients(fit, ax, **options)
    _check_options(kind, options)
    return _curves(fit, ax, **options) if kind == "curves" else _fitted(fit, ax, **options)


def default_kind(fit: Any, options: Iterable[str] = ()) -> str:
    """The plot that shows most of this fit, among those that the options ask for."""
    asked = set(options)
    if asked & {"x", "at", "colors"}:
        return "curves"
    if asked & {"terms", "omit", "color", "ols_se", "se", "level", "cluster"}:
        return "coefficients"
    if (
        len(axis_choices(fit.model)) == 1 == variables(fit.model).shape[1]
        and not fit.model.absorbed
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
    _check_options("curves", style)
    model = fit.model
    model.check_unchanged()
    if model.absorbed:
        raise InputError(
            "With absorbed effects every level has a curve of its own. Draw a fit's plot of kind "
            "'coefficients' or 'fitted'."
        )
    along = profile(model, x, at)
    response, y = observed(model)
    labels = {"xlabel": along.name, "ylabel": response, "title": along.title}
    curves = [
        Curve(along.grid, _predicted(fit, along.X, along.offset, coef), kind, tau)
        for coef, kind, tau in lines
    ]
    ax = plot_curves(along.points, y[along.order], curves, ax=ax, **labels | style)
    if along.ticks:
        label_ticks(ax, along.ticks)
    return ax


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
    fit: Any, ax: Any, x: str | None = None, at: Any = None, ols: bool = True, **style: Any
) -> Any:
    if not fit.taus:
        if not ols:
            raise InputError("ols=False would leave nothing of a least-squares fit to draw.")
        return draw_curves(fit, [(fit.coef, "ols", None)], x, at, ax=ax, **style)
    lines: list[Any] = [
        (own, "quantile", tau) for own, tau in zip(fit.coefs, fit.taus, strict=True)
    ]
    if ols and (mean := fit.least_squares()) is not None:
        lines.append((mean.coef, "ols", None))
    return draw_curves(fit, lines, x, at, ax=ax, **style)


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
    return plot_fitted(fitted, y, ax=ax, **labels | style)


def _coefficients(fit: Any, ax: Any, **options: Any) -> Any:
    for name in options.keys() & set(_OPTIONS["curves"]) - {"ols"}:
        raise InputError(f"{name} does not apply to a plot of kind 'coefficients'.")
    drawing = {name: options.pop(name) for name in _OPTIONS["coefficients"] if name in options}
    return plot_summary(fit.summary(**options), ax=ax, **drawing)


def plot_summary(summary: Any, *, ax: Any = None, **options: Any) -> Any:
    """Draw each coefficient against tau, with the summary's intervals: ``summary.plot()``.

    Parameters
    ----------
    summary : Summary
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each term.
    **options
        ``terms``, ``omit``, ``ols`` and ``ols_se``, as in `regression_table`; and ``color``.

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
    _check_options("coefficients", options)
    fit, ols, ols_se = summary.fit, options.get("ols", True), options.get("ols_se")
    if not fit.taus:
        raise InputError("A least-squares fit has no tau to plot its coefficients against.")
    if ols_se is not None and not ols:
        raise InputError("ols_se does not apply without least squares.")

    def chosen(summary: Any) -> Any:
        return choose_terms(summary.tidy(), [fit.model], options.get("terms"), options.get("omit"))

    mean = summary.beside(ols_se) if ols else None
    return plot_coefficients(
        chosen(summary),
        None if mean is None else chosen(mean),
        level=summary.level,
        color=options.get("color"),
        ax=ax,
    )
