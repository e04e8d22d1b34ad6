"""Each coefficient against tau, beside its least-squares estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.report.figures import add_legend, check_color, label_axes, panels
from lpquant.report.scatter_plots import OLS_COLOR

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Each model has its own marker and line too, so that a figure reads without colour.
_COLORS = ("#1f4e79", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MARKERS = "os^Dv<>p"
_LINES = ("-", "-.", (0, (1, 1)), (0, (6, 1)))
_DODGE = 0.08  # of the axis, between models that have one tau each
_MOST_PANELS = 64
_INTERVAL = ["conf_low", "conf_high"]


def plot_coefficients(
    quantiles: pd.DataFrame,
    ols: pd.DataFrame | None = None,
    *,
    terms: str | Sequence[str] | None = None,
    level: float | None = None,
    color: Any = None,
    label: str = "Quantile regression",
    band: str = "interval",
    note: str | None = None,
    marked: Sequence[str] = (),
    ax: Any = None,
) -> Any:
    """Draw a panel for each term: its estimate against tau, with a band, and the OLS estimate.

    Parameters
    ----------
    quantiles : DataFrame
        ``tau``, ``term`` and ``estimate``, and for a band ``conf_low`` and ``conf_high``.
        With a column ``model``, each of its values has a line, 8 at most.
    ols : DataFrame, optional
        The same without ``tau``. The terms may be its index.
    terms : str or sequence of str, optional
        The terms to draw, 64 at most. The default is all of them.
    level : float, optional
        The intervals' confidence level, for the legend.
    color : colour or sequence, optional
        The colour of the estimates and their band, or one for each model.
    label, band, note : str, optional
        For the legend: the name of a lone model, the kind of band, and a line above them.
    marked : sequence of Latex
        The names of terms and models whose maths is to be set.
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each term. The default is a new figure.

    Returns
    -------
    array of Axes
        One for each term; or ``ax`` itself, if that was a single Axes.

    Examples
    --------
    >>> tidy = pd.DataFrame({"tau": [0.25, 0.75], "term": "income", "estimate": [0.47, 0.64]})
    >>> [panel.get_title() for panel in plot_coefficients(tidy)]
    ['income']
    """
    chosen = _choose_terms(list(dict.fromkeys(quantiles["term"])), terms)
    models = list(dict.fromkeys(quantiles["model"])) if "model" in quantiles else [label]
    styles = _styles(models, color)
    if ols is not None and "term" not in ols:
        ols = ols.rename_axis("term").reset_index()
    percent = "" if level is None else f"{100 * level:g}% "

    axes = panels(ax, len(chosen))
    maths = {name: name for name in marked}  # pandas has made plain text of them.
    legend: dict[str, Artist] = {}
    for panel, term in zip(axes, chosen, strict=True):
        paths, means = (_by_model(rows, term, label) for rows in (quantiles, ols))
        legend |= _draw_panel(panel, paths, means, styles, percent, band)
        label_axes(panel, "τ", None, maths.get(term, term))

    order = sorted(legend, key=lambda name: (name not in models, name.startswith("OLS")))
    entries = [(legend[name], maths.get(name, name)) for name in order]
    if ax is None:
        # As many in a row as the figure's width holds.
        entry_inches = 0.6 + 0.07 * np.mean([len(name) for name in order])
        most = max(int(axes[0].figure.bbox.width / axes[0].figure.dpi / entry_inches), 1)
        across = math.ceil(len(order) / math.ceil(len(order) / most))
        add_legend(axes[0].figure, entries, loc="outside lower center", ncols=across, title=note)
    else:
        add_legend(axes[0], entries, title=note)
    return ax if ax is axes[0] else np.array(axes, dtype=object)


def _choose_terms(known: list[str], terms: str | Sequence[str] | None) -> list[str]:
    chosen = known if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in chosen if term not in known]:
        raise InputError(f"The fit has no term {unknown[0]!r}. Its terms are {known}.")
    if not 1 <= len(chosen) <= _MOST_PANELS:
        raise InputError(
            f"A plot holds 1 to {_MOST_PANELS} terms, not {len(chosen)}. "
            "Choose some with terms= or, on the command line, --term."
        )
    return chosen


def _styles(models: list[str], color: Any) -> dict[str, dict[str, Any]]:
    from matplotlib.colors import is_color_like

    if len(models) > len(_COLORS):
        raise InputError(
            f"A plot holds {len(_COLORS)} models or groups, not {len(models):,}. Choose some."
        )
    colors = _COLORS[: len(models)] if color is None else color
    if is_color_like(color) or not isinstance(colors, list | tuple):
        colors = [color] * len(models)
    if len(colors) != len(models):
        raise InputError(f"color has {len(colors)} colours for {len(models)} models.")
    return {
        model: {"color": check_color(own), "marker": _MARKERS[k], "ls": _LINES[k % len(_LINES)]}
        for k, (model, own) in enumerate(zip(models, colors, strict=True))
    }


def _by_model(rows: pd.DataFrame | None, term: str, label: str) -> dict[Any, pd.DataFrame]:
    if rows is None or (rows := rows[rows["term"] == term]).empty:
        return {}
    return dict(list(rows.groupby("model", sort=False))) if "model" in rows else {label: rows}


def _draw_panel(
    ax: Axes,
    paths: dict[str, pd.DataFrame],
    means: dict[str, pd.DataFrame],
    styles: dict[str, dict[str, Any]],
    percent: str,
    band: str,
) -> dict[str, Artist]:
    """Draw one term, and return its legend entries."""
    from matplotlib.patches import Patch

    several = len(styles) > 1
    taus = {tau for path in paths.values() for tau in path["tau"]}
    dodged = several and len(taus) == 1
    drawn: dict[str, Artist] = {}
    bands = []
    for model, path in paths.items():
        path, style = path.sort_values("tau"), styles[model]
        shift = _DODGE * (list(styles).index(model) - (len(styles) - 1) / 2) if dodged else 0.0
        tau = path["tau"].to_numpy(dtype=float) + shift
        marks = style if len(tau) <= 25 else style | {"marker": ""}
        (drawn[model],) = ax.plot(tau, path["estimate"], markersize=3.5, **marks)
        ends = path.reindex(columns=_INTERVAL).to_numpy(dtype=float).T
        points = np.column_stack([np.tile(tau, 2), ends.ravel()])
        ax.update_datalim(points[np.isfinite(points[:, 1])])
        bands.append((tau, ends, {"color": style["color"], "alpha": 0.22}))
    for model, mean in means.items():
        color = styles[model]["color"] if several else OLS_COLOR
        line = ax.axhline(mean["estimate"].iloc[0], color=color, linestyle="--")
        drawn[f"OLS, {model}" if several else "OLS"] = line
        for end in mean.reindex(columns=_INTERVAL).to_numpy(dtype=float)[0]:
            if np.isfinite(end) and not several:
                drawn[f"OLS {percent}interval"] = ax.axhline(end, color=color, ls=":", lw=1.2)

    # Fix the view on all that is finite, so that an unbounded interval runs off the panel.
    ax.autoscale()
    bottom, top = ax.get_ylim()
    ax.set(xlim=(0, 1), ylim=(bottom, top))
    if dodged:
        ax.set(xlim=min(taus) + np.array([-0.5, 0.5]) * _DODGE * (len(styles) + 1), xticks=[*taus])
    for tau, ends, shade in bands:
        low, high = np.clip(ends, bottom, top)
        if np.isnan(high - low).all():
            continue
        if len(tau) > 1:
            ax.fill_between(tau, low, high, linewidth=0, **shade)
        else:
            ax.vlines(tau, low, high, linewidth=8, **shade)
        key = shade | {"color": "0.3"} if several else shade
        drawn[f"{percent}{band}".capitalize()] = Patch(linewidth=0, **key)
    if bottom < 0 < top:
        ax.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    return drawn
