"""What the commands write: the result to standard output, all else to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lpquant.cli.flags import Given
from lpquant.errors import LpquantError

if TYPE_CHECKING:
    from lpquant.comparison import Comparison
    from lpquant.report import Table

FOR_PROGRAMS = ("csv", "json")


def say(message: str) -> None:
    """Write one line to standard error."""
    printable = "".join(sign if sign.isprintable() else " " for sign in message)
    print(f"lpquant: {printable.strip()}", file=sys.stderr)


def show(table: Table | Comparison, output: Given, essentials: Iterable[str] = ()) -> None:
    """Print a table. CSV and JSON have no place for its notes, or for its heading's essentials."""
    format = output.get("format", "text")
    text = table.render(format)
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader has all it wants, as `head` does. Typer ends quietly.
        raise
    except OSError as error:
        sys.stdout = None  # Or Python tries the write again as it ends.
        raise LpquantError(f"Cannot write the result: {error.strerror}.") from error
    if format in FOR_PROGRAMS:
        for note in (*essentials, *table.notes):
            say(note)


def dropped_rows(count: int) -> list[str]:
    """The line that reports dropped rows, if there are any."""
    return [f"Dropped {count:,} row{'s' * (count > 1)} with a missing value."] if count else []


def prepare_plot(plot: Given) -> Any:
    """Take the plot's path out of its options, and refuse now one that could not be saved."""
    if "path" not in plot:
        return plot.refuse("without --plot")
    import matplotlib

    from lpquant.report import check_figure_path

    matplotlib.use("Agg")  # No display is needed.
    return check_figure_path(plot.pop("path"))
