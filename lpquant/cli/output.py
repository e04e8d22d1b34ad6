"""What the commands write: the result to standard output, all else to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lpquant.cli.flags import Given
from lpquant.errors import InputError, LpquantError

if TYPE_CHECKING:
    from lpquant.comparison import Comparison
    from lpquant.report import Table

FOR_PROGRAMS = ("csv", "json")
_ENDINGS = {".csv": "csv", ".json": "json", ".md": "markdown", ".tex": "latex", ".html": "html"}
_ENDINGS |= {".txt": "text", "": "text"}


def say(message: str) -> None:
    """Write one line to standard error."""
    printable = "".join(sign if sign.isprintable() else " " for sign in message)
    print(f"lpquant: {printable.strip()}", file=sys.stderr)


def prepare_output(output: Given, read: Sequence[str], *written: Path | None) -> None:
    """Before any work, refuse a file that cannot or must not be written, and settle the format."""
    taken = [Path(os.path.expanduser(name)) for name in read]
    for path in (Path(os.path.expanduser(own)) for own in (output.get("output"), *written) if own):
        if not os.path.isdir(path.parent):
            raise InputError(f"Cannot write '{path}': there is no folder '{path.parent}'.")
        if any(_same_file(path, other) for other in taken):
            raise InputError(f"This command also reads or writes '{path}'. Choose another name.")
        taken.append(path)
    if "output" in output and "format" not in output:
        if (ending := output["output"].suffix.lower()) not in _ENDINGS:
            known = ", ".join(filter(None, _ENDINGS))
            raise InputError(f"End the name of --output in one of {known}, or give --format.")
        output["format"] = _ENDINGS[ending]


def _same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def show(
    table: Table | Comparison,
    output: Given,
    essentials: Iterable[str] = (),
    more: Sequence[Table] = (),
) -> None:
    """Write a table, and `more` below it.

    CSV and JSON have no place for its notes, or for its heading's essentials.
    """
    format = output.get("format", "text")
    text = "\n\n".join(own.render(format) for own in (table, *more))
    if "output" in output:
        from lpquant.data.model_files import write

        write(output["output"], f"{text}\n")
    else:
        _print(text)
    if format in FOR_PROGRAMS:
        for note in dict.fromkeys([*essentials, *table.notes]):
            say(note)


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader has all it wants, as `head` does. Typer ends quietly.
        raise
    except OSError as error:
        sys.stdout = None  # Or Python tries the write again as it ends.
        raise LpquantError(f"Cannot write the result: {error.strerror}.") from error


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
