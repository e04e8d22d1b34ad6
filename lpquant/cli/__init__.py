"""The ``lpquant`` command. Each command imports what it needs when it runs, to start quickly."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from lpquant import __version__
from lpquant.cli import check, compare, fit, predict
from lpquant.cli.flags import GroupedHelp, with_groups
from lpquant.cli.interrupts import end_soon_after_ctrl_c
from lpquant.cli.output import say
from lpquant.cli.startup import pause_collector
from lpquant.errors import LpquantError

__all__ = ["app", "main"]

# 1 is left for `check` to say that the coefficients are wrong, as `diff` and `grep` do.
ERROR_STATUS = 2

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (fit, predict, compare, check):
    name = module.__name__.rpartition(".")[2]
    app.command(name, cls=GroupedHelp, epilog=module.EXAMPLES)(with_groups(module.run))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lpquant {__version__}")
        raise typer.Exit


@app.callback()
def _lpquant(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact quantile regression.

    Try: lpquant fit engel "foodexp ~ income" --tau 0.1,0.5,0.9
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        pause_collector()
        end_soon_after_ctrl_c()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal keeps its own encoding, in which there may be no τ.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return app(arguments or ["--help"], prog_name="lpquant", standalone_mode=False) or 0
    except typer.TyperException as error:
        say(f"error: {error.format_message()}")
    except LpquantError as error:
        say(f"error: {error}")
    except MemoryError:
        say("error: Out of memory. Split the data into a folder of files, and name the folder.")
    return ERROR_STATUS


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    say(f"warning: {message}")
