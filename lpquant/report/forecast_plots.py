"""Quantiles through time: the fan chart, and the paths of the coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lpquant.report.figures import add_legend, check_color, label_axes, panels

_DASHES = ("-", "--", ":", "-.")


def plot_fan(
    times: np.ndarray,
    quantiles: np.ndarray,
    taus: Sequence[float],
    actual: np.ndarray,
    labels: tuple[str, str, str | None],
    color: Any,
    ax: Any = None,
) -> Any:
    """Shade between the quantiles from the outermost pair inwards, and draw the outcomes."""
    from matplotlib.colors import to_rgb

    (ax,), pairs, entries = panels(ax), len(taus) // 2, list[tuple[Any, str]]()
    for k in range(pairs):
        tint = 1.0 - (1.0 - np.array(to_rgb(check_color(color)))) * 0.6 * (k + 1) / (pairs + 0.5)
        band = ax.fill_between(times, quantiles[:, k], quantiles[:, -1 - k], color=tint, lw=0)
        entries.append((band, f"τ {taus[k]:g} to {taus[-1 - k]:g}"))
    if len(taus) % 2:
        (line,) = ax.plot(times, quantiles[:, pairs], color=check_color(color), linewidth=1.2)
        entries.append((line, f"τ {taus[pairs]:g}"))
    entries.append((ax.plot(times, actual, ".", color="0.15", markersize=3)[0], "Outcome"))
    label_axes(ax, *labels)
    _shorten_dates(ax, times)
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4)
    return ax


def plot_paths(
    times: np.ndarray,
    paths: np.ndarray,
    taus: Sequence[float],
    terms: Sequence[str],
    xlabel: str,
    color: Any,
    ax: Any = None,
) -> np.ndarray:
    """A panel for each term, with a line for each tau. `paths` is indexed by time, tau and term."""
    axes, shades = panels(ax, len(terms)), np.linspace(1.0, 0.4, len(taus))
    for panel, term, own in zip(axes, terms, paths.T, strict=True):
        lines = [
            panel.plot(times, path, _DASHES[k % 4], color=check_color(color), alpha=shades[k])[0]
            for k, path in enumerate(own)
        ]
        label_axes(panel, xlabel, None, term)
        _shorten_dates(panel, times)
    add_legend(axes[-1], [(line, f"τ {tau:g}") for line, tau in zip(lines, taus, strict=True)])
    return np.array(axes)


def _shorten_dates(ax: Any, times: np.ndarray) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
