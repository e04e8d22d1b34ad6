"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lpquant.errors import InputError

Format = StrEnum("Format", ["text", "csv", "json", "markdown", "latex", "html"])

File = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="A CSV, TSV, Excel, Parquet, Stata, R, SPSS or SAS file; - for standard input; or one "
        "of the bundled data sets engel, seven_points and simulated_line.",
    ),
]
Formula = Annotated[
    str, Argument(metavar="FORMULA", help='In R\'s syntax, quoted: "log(wage) ~ age + region".')
]
Taus = Annotated[
    list[str] | None,
    Option("--tau", "-t", metavar="LIST", help="Quantiles: 0.1,0.5,0.9 or FROM:TO:STEP."),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="The column of weights.")]
OutputFormat = Annotated[Format, Option("--format", "-f", help="How to write the table.")]
Plot = Annotated[Path | None, Option(metavar="OUT", help="Write a plot as .png, .svg or .pdf.")]
PlotX = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Plot curves along this column, the others at their median."),
]
Sep = Annotated[str | None, Option(metavar="SIGN", help="The separator: a sign, tab or space.")]
Decimal = Annotated[str | None, Option(metavar="SIGN", help="The decimal mark: . or ,")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's encoding.")]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", help="The sheet or R data frame, by name or number."),
]
NoHeader = Annotated[
    bool, Option("--no-header", help="No row names the columns. Call them V1, V2, ...")
]


def parse_taus(texts: list[str] | None, default: list[float]) -> list[float]:
    """The quantiles of every --tau.

    Examples
    --------
    >>> parse_taus(["0.05,0.1:0.3:0.1", "0.9"], default=[0.5])
    [0.05, 0.1, 0.2, 0.3, 0.9]
    """
    from lpquant.inputs.arrays import as_taus

    taus = [tau for text in texts or () for part in text.split(",") for tau in _expand(part, text)]
    return as_taus(taus or default)


def one_or_several(taus: list[float]) -> float | list[float]:
    """A lone quantile as a number, for which the library returns a single fit."""
    return taus if len(taus) > 1 else taus[0]


def _expand(part: str, whole: str) -> list[float]:
    from decimal import Decimal as Exact  # So that 0.1 + 2 × 0.1 is 0.3.

    from lpquant.inputs.arrays import MOST_TAUS

    try:
        numbers = [Exact(text) for text in part.split(":")]
        if len(numbers) == 1:
            return [float(numbers[0])]
        first, last, step = numbers
        if step > 0 and 0 <= (steps := (last - first) / step) < MOST_TAUS:
            return [float(first + k * step) for k in range(int(steps) + 1)]
    except (ArithmeticError, ValueError):
        pass
    raise InputError(
        f"Cannot read --tau {whole!r}. Write numbers, as in 0.1,0.5,0.9, or a rising range of up "
        f"to {MOST_TAUS:,} values, as in 0.1:0.9:0.1."
    )


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set. The library's own defaults serve for the others."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value != []
    }


def refuse(reason: str, **options: Any) -> None:
    """Raise if any of these options is set."""
    for name in given(**options):
        raise InputError(f"--{name.replace('_', '-')} does not apply {reason}. Leave it out.")
