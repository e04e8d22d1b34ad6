"""The chart: how many times as long as lpquant each peer takes."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.peers import peer_of
from benchmarks.race import Race

# Peer: label, marker and a colour of the Okabe-Ito palette.
_STYLES = {
    "R": ("R quantreg, fastest exact method", "o", "#0072B2"),
    "pinball-qr": ("pinball-qr", "v", "#56B4E9"),
    "pyfixest": ("pyfixest", "P", "#999999"),
    "pyqreg2": ("pyqreg2", "s", "#E69F00"),
    "conquer": ("conquer (approximate)", "D", "#009E73"),
    "statsmodels": ("statsmodels", "^", "#CC79A7"),
    "scikit-learn": ("scikit-learn", "x", "#D55E00"),
    "cvxpy": ("plain cvxpy LP", "+", "#000000"),
}


def save_chart(races: list[Race], path: Path) -> None:
    figure = Figure(figsize=(8.5, 1.8 + 0.32 * len(races)), layout="constrained")
    ax = figure.subplots()
    for peer, (label, marker, colour) in _STYLES.items():
        points = [
            (timing.seconds / ours, row)
            for row, race in enumerate(races)
            if (ours := race.timings["lpquant"].seconds)
            for name, timing in race.timings.items()
            if peer_of(name) == peer and timing.seconds and (peer != "R" or name == race.rival)
        ]
        if points:
            size, layer = (90, 2) if peer == "R" else (28, 3)
            ratios, rows = zip(*points, strict=True)
            ax.scatter(ratios, rows, size, colour, marker=marker, label=label, zorder=layer)
    ax.axvline(1, color="0.3", linewidth=1)
    ax.set(xscale="log", xlabel="Time as a multiple of lpquant's (log scale)")
    ax.xaxis.set_major_formatter("{x:,g}×")
    ax.set_yticks(range(len(races)), [race.case.name for race in races])
    ax.set_ylim(len(races) - 0.5, -0.5)
    ax.grid(color="0.9", zorder=0)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.collections:
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=150)
