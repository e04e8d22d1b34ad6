"""Curves against the size of a penalty."""

from typing import Any

import pandas as pd

from lpquant.report.figures import add_legend, label_axes, panels

_MOST_NAMED = 10  # As many as matplotlib has colours.


def plot_path(
    curves: pd.DataFrame,
    chosen: float,
    ylabel: str,
    errors: Any = None,
    ax: Any = None,
    note: str | None = None,
) -> Any:
    """Draw each column against the index, λ, which falls from left to right.

    The curves that are largest at the `chosen` λ are named, and the others are grey. `errors` adds
    a band to the first, and `note` heads the legend.
    """
    (ax,), sizes = panels(ax), curves.index.to_numpy()
    ranked = curves.loc[chosen].abs().sort_values(ascending=False, kind="stable")
    named = ranked.index[:_MOST_NAMED]
    if len(others := curves.drop(columns=named).loc[:, lambda rest: rest.any()].columns):
        ax.plot(sizes, curves[others], color="0.8", linewidth=0.8)
    entries = [(ax.plot(sizes, curves[name], label=name)[0], name) for name in named]
    if errors is not None:
        first = curves.iloc[:, 0]
        ax.fill_between(sizes, first - errors, first + errors, alpha=0.2, linewidth=0)
    entries.append((ax.axvline(chosen, color="0.3", linestyle=":"), "Chosen λ"))
    if sizes.min() > 0.0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=sizes[sizes > 0.0].min(initial=sizes.max() or 1.0))
    ax.xaxis.set_inverted(True)
    label_axes(ax, "λ", ylabel, None)
    add_legend(ax, entries, title=note)
    return ax
