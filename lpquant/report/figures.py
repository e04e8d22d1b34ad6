"""What all plots share: their axes, their text and their files. matplotlib loads on first use."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lpquant.errors import InputError
from lpquant.report.escaping import Latex, one_line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# Each kind of file, and the metadata to leave out so that the same plot gives the same bytes.
_FILE_KINDS: dict[str, dict[str, None]] = {
    ".png": {},
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}
_PANEL_INCHES = (3.4, 2.7)


def check_figure_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that `save_figure` could not write, before any work is spent on the plot.

    Examples
    --------
    >>> check_figure_path("engel.pdf").name
    'engel.pdf'
    """
    target = Path(os.path.expanduser(path))
    if target.suffix.lower() not in _FILE_KINDS:
        raise InputError(f"Cannot save a plot as '{target}'. End the name in .png, .svg or .pdf.")
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot save the plot: there is no folder '{target.parent}'. Create it.")
    if os.path.isdir(target):
        raise InputError(f"Cannot save the plot: '{target}' is a folder. Choose another name.")
    return target


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    """Write a plot as PNG, SVG or PDF. No display is needed.

    Parameters
    ----------
    figure : Figure, Axes or array of Axes
        A figure, or whatever a plot returned.
    path : str or Path
        The file to write. Its suffix sets the format.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     save_figure(Figure(), f"{folder}/empty.svg")
    """
    import matplotlib

    target = check_figure_path(path)
    metadata = _FILE_KINDS[target.suffix.lower()]
    try:
        # Journals refuse the Type 3 fonts that matplotlib embeds by default.
        with matplotlib.rc_context({"svg.hashsalt": "lpquant", "pdf.fonttype": 42}):
            np.ravel(figure)[0].figure.savefig(target, dpi=200, metadata=metadata)
    except OSError as error:
        raise InputError(f"Cannot save the plot as '{target}': {error.strerror}.") from error


def panels(ax: Any, count: int = 1, scale: float = 1.0) -> list[Axes]:
    """The caller's axes, checked, or a new figure of ``count`` panels, enlarged by `scale`."""
    from matplotlib.axes import Axes

    if ax is None:
        return _new_panels(count, scale)
    given = list(np.ravel(ax))
    if not all(isinstance(panel, Axes) for panel in given):
        raise InputError(f"ax must be matplotlib axes, not {type(ax).__name__}.")
    if len(given) < count or (count == 1 and len(given) > 1):
        raise InputError(f"This plot has {count} panel(s), but ax holds {len(given)}.")
    return given[:count]


def _new_panels(count: int, scale: float) -> list[Axes]:
    from matplotlib import pyplot

    across = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    width, height = (scale * inches for inches in _PANEL_INCHES)
    size = None if count == 1 else (width * across, height * down + 0.3)
    figure = pyplot.figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(down, across, number + 1) for number in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def check_color(color: Any) -> Any:
    """Return a colour that matplotlib knows, or raise."""
    from matplotlib.colors import is_color_like

    if not is_color_like(color):
        raise InputError(f"{color!r} is not a colour. Give a name such as 'red', or '#0072b2'.")
    return color


def label_axes(ax: Axes, xlabel: str | None, ylabel: str | None, title: str | None) -> None:
    """Write the labels that are given, as plain text."""
    for write, text in ((ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel), (ax.set_title, title)):
        if text is not None:
            _set_literally(write(""), text)


def label_ticks(ax: Axes, ticks: Mapping[float, str]) -> None:
    """Name places along the horizontal axis, as plain text."""
    ax.set_xticks(list(ticks), [one_line(label) for label in ticks.values()])
    for text in ax.get_xticklabels():
        _set_literally(text, text.get_text())
        text.set(rotation=30, ha="right", rotation_mode="anchor")


def add_legend(owner: Any, entries: Sequence[tuple[Artist, str]], **options: Any) -> None:
    """Add a legend to axes or a figure, with its labels as plain text."""
    # The labels go in afterwards, as matplotlib hides one that starts with an underscore.
    legend = owner.legend(
        [handle for handle, _ in entries],
        [" "] * len(entries),
        fontsize="small",
        title_fontsize="small",
        handlelength=2.8,
        edgecolor="none",
        **options,
    )
    legend.get_title().set(parse_math=False, usetex=False)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        _set_literally(text, label)


def _set_literally(text: Text, content: str) -> None:
    if isinstance(content, Latex):
        from matplotlib.mathtext import MathTextParser

        try:  # Now, or it fails only when the figure is saved.
            MathTextParser("path").parse(str(content))
        except ValueError as error:
            raise InputError(
                f"matplotlib cannot set the maths in the label {content!r}."
            ) from error
    text.set(text=one_line(str(content)), parse_math=isinstance(content, Latex), usetex=False)
