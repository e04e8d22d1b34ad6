"""The data as points, with fitted curves or against their fitted values.

Quantiles run from dark to light and each method has its own kind of line, so neither
depends on hue.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lpquant.errors import InputError
from lpquant.report.figures import add_legend, check_color, label_axes, panels

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

OLS_COLOR = "#d55e00"
_MOST_VECTOR_POINTS = 5_000
_MOST_LEGEND_QUANTILES = 5
_STYLES: dict[str, dict[str, Any]] = {
    "quantile": {"linestyle": "-", "zorder": 3},
    # BFGS mostly lies on the exact line, where only its rings show.
    "bfgs": {"linestyle": ":", "marker": "o", "markerfacecolor": "white", "zorder": 4},
    "ols": {"linestyle": "--", "zorder": 5},
}


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted curve: an exact ``"quantile"``, its ``"bfgs"`` approximation, or ``"ols"``.

    ``label`` replaces the legend's entry, which is otherwise made from ``kind`` and ``tau``.
    ``band`` holds the lower and the upper ends of its intervals.

    Examples
    --------
    >>> Curve([0, 1], [5, 7], tau=0.5).name
    'τ = 0.5'
    """

    x: ArrayLike
    y: ArrayLike
    kind: Literal["quantile", "bfgs", "ols"] = "quantile"
    tau: float | None = None
    label: str | None = None
    band: tuple[ArrayLike, ArrayLike] | None = None

    def __post_init__(self) -> None:
        if self.kind not in _STYLES:
            raise InputError(f"kind must be one of {', '.join(_STYLES)}, not {self.kind!r}.")
        if (self.tau is None) != (self.kind == "ols"):
            raise InputError("A quantile or BFGS curve needs a tau, and an OLS curve has none.")

    @property
    def name(self) -> str:
        """The curve's label."""
        if self.label is not None:
            return self.label
        if self.kind == "ols":
            return "OLS"
        return f"{'BFGS, ' if self.kind == 'bfgs' else ''}τ = {self.tau:.12g}"


def plot_curves(
    x: ArrayLike,
    y: ArrayLike,
    curves: Sequence[Curve],
    *,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
    colors: Any = None,
    point_color: Any = None,
    note: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data with fitted curves.

    Parameters
    ----------
    x, y : array_like
        The points. Past 5,000, they are embedded as an image to keep SVG and PDF files small.
    curves : sequence of Curve
        The curves, each in order of x.
    xlabel, ylabel, title : str, optional
        Labels, shown as plain text.
    colors : colour, sequence or mapping, optional
        One colour for all curves, one for each tau in the order of ``curves``, or a mapping
        from some values of tau, and ``"ols"``, to colours.
    point_color : colour, optional
        The colour of the points.
    note : str, optional
        Lines above the legend.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> median = Curve([0, 2], [1, 5], tau=0.5)
    >>> ax = plot_curves([0, 1, 2], [1, 4, 5], [median], colors={0.5: "black"})
    >>> ax.lines[0].get_color()
    'black'
    """
    palette = _palette(curves, colors)
    ax, rising = _draw_points(ax, x, y, point_color)
    crowded = len(palette) > 2 * _MOST_LEGEND_QUANTILES
    lines = []
    for curve in curves:
        style = dict(_STYLES[curve.kind])
        style["linewidth"] = 1.1 if crowded and curve.tau else 1.8
        if curve.kind == "ols" and len(palette) == 1:
            style["linestyle"] = "-"
        if curve.kind == "bfgs":
            style |= {"markevery": 0.12, "markersize": 3.5 if crowded else 5.5}
        color = palette[curve.tau or "ols"]
        lines += ax.plot(*_pair(curve.x, curve.y), color=color, label=curve.name, **style)
        if curve.band is not None:
            ax.fill_between(curve.x, *curve.band, color=color, alpha=0.2, linewidth=0, zorder=2)
    if curves:
        _add_curve_legend(ax, curves, lines, _legend_place(np.size(x), rising), note)
    label_axes(ax, xlabel, ylabel, title)
    return ax


def plot_fitted(
    fitted: ArrayLike,
    observed: ArrayLike,
    *,
    xlabel: str | None = "Fitted",
    ylabel: str | None = "Observed",
    title: str | None = None,
    point_color: Any = None,
    note: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw observed against fitted values, for a model with no numeric regressor to plot.

    For a fit at tau, about that share of the points lies below the diagonal. The options are
    those of `plot_curves`.

    Examples
    --------
    >>> plot_fitted([1, 1, 3, 3], [0, 2, 2, 5]).get_xlabel()
    'Fitted'
    """
    ax, rising = _draw_points(ax, fitted, observed, point_color)
    values = np.asarray(fitted, dtype=float)
    ends = np.unique(values[np.isfinite(values)])[[0, -1]]
    level: dict[str, Any] = {"marker": "_", "markersize": 40} if ends[0] == ends[1] else {}
    (diagonal,) = ax.plot(ends, ends, color="black", linewidth=1.2, **level)
    place = _legend_place(values.size, rising)
    add_legend(ax, [(diagonal, "Observed = fitted")], loc=place, title=note)
    label_axes(ax, xlabel, ylabel, title)
    return ax


def _pair(x: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    across, up = np.asarray(x), np.asarray(y)
    if across.ndim != 1 or across.shape != up.shape or across.size == 0:
        raise InputError(
            f"A plot needs x and y of one length, not of shapes {across.shape} and {up.shape}."
        )
    return across, up


def _draw_points(ax: Axes | None, x: ArrayLike, y: ArrayLike, color: Any) -> tuple[Axes, bool]:
    """Draw the points, smaller and fainter the more there are, and say whether they rise."""
    across, up = _pair(x, y)
    decades = np.log10(across.size)
    # A solid cloud must stay lighter than the lightest curve.
    grey = f"{np.interp(decades, [2, 5], [0.55, 0.8]):.2f}"
    color = check_color(grey if color is None else color)
    (ax,) = panels(ax)
    points = ax.scatter(
        across,
        up,
        s=np.interp(decades, [1, 2, 4, 6], [40, 20, 5, 1.5]),
        alpha=float(np.interp(decades, [1, 2, 4, 6], [1, 0.8, 0.7, 0.6])),
        color=color,
        linewidths=0,
        rasterized=across.size > _MOST_VECTOR_POINTS,
    )
    if across.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    drawn: Any = np.ma.asarray(points.get_offsets())
    centred = drawn - drawn.mean(axis=0)
    return ax, bool((centred[:, 0] * centred[:, 1]).sum() >= 0)


def _legend_place(points: int, rising: bool) -> str:
    # matplotlib's search for the best place visits every point.
    if points <= _MOST_VECTOR_POINTS:
        return "best"
    return "upper left" if rising else "upper right"


def _palette(curves: Sequence[Curve], colors: Any) -> dict[float | str, Any]:
    """A colour for each tau and for OLS."""
    from matplotlib import colormaps
    from matplotlib.colors import is_color_like

    taus = list(dict.fromkeys(curve.tau for curve in curves if curve.tau is not None))
    shades = np.linspace(0, 0.66, len(taus)) if len(taus) > 1 else [0.25] * len(taus)
    palette: dict[float | str, Any] = {
        tau: colormaps["viridis"](shade) for tau, shade in zip(sorted(taus), shades, strict=True)
    }
    if any(curve.kind == "ols" for curve in curves):
        palette["ols"] = OLS_COLOR

    if colors is None:
        return palette
    if isinstance(colors, Mapping):
        chosen = dict(colors)
    elif is_color_like(colors) or isinstance(colors, str) or not np.iterable(colors):
        chosen = dict.fromkeys(palette, colors)
    else:
        colors = list(colors)
        keys = taus if len(colors) == len(taus) else [*taus, "ols"]
        if len(colors) != len(keys):
            raise InputError(f"colors has {len(colors)} colours for {len(taus)} quantiles.")
        chosen = dict(zip(keys, colors, strict=True))
    if unknown := [key for key in chosen if key not in palette]:
        raise InputError(f"colors names {unknown[0]!r}, but the plot has only {list(palette)}.")
    return palette | {key: check_color(color) for key, color in chosen.items()}


def _add_curve_legend(
    ax: Axes, curves: Sequence[Curve], lines: list[Any], place: str, note: str | None
) -> None:
    """List the quantiles from the top down, a few of them if there are many, then the methods."""
    from matplotlib.lines import Line2D

    taus = sorted({curve.tau for curve in curves if curve.tau is not None})
    listed = taus
    if len(taus) > _MOST_LEGEND_QUANTILES + 2:
        picks = np.linspace(0, len(taus) - 1, _MOST_LEGEND_QUANTILES).round().astype(int)
        listed = [taus[pick] for pick in picks]
    exact = {curve.tau for curve in curves if curve.kind == "quantile"}

    quantiles: dict[str, Artist] = {}
    methods: dict[str, Artist] = {}
    for curve, line in sorted(
        zip(curves, lines, strict=True), key=lambda pair: -(pair[0].tau or 0)
    ):
        if curve.kind == "ols":
            methods[curve.name] = line
        elif curve.kind == "bfgs" and curve.tau in exact:
            methods[curve.label or "BFGS"] = Line2D([], [], color="0.25", **_STYLES["bfgs"])
        elif curve.tau in listed:
            quantiles[curve.name] = line
    count = f"{len(taus)} quantiles" if len(listed) < len(taus) else None
    title = "\n".join(filter(None, [note, count])) or None
    entries = [(line, name) for name, line in (quantiles | methods).items()]
    add_legend(ax, entries, loc=place, title=title)
