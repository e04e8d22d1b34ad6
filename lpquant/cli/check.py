"""``lpquant check``."""

from typing import Annotated, Any

from typer import Exit, Option

from lpquant.cli import options
from lpquant.cli.inputs import load, needs
from lpquant.cli.options import given, refuse
from lpquant.cli.output import show
from lpquant.errors import InputError

Coef = Annotated[
    str | None,
    Option(
        metavar="FILE|LIST",
        help='The coefficients: a CSV file as R writes it, "81.48,0.56" or "x=0.56,...".',
    ),
]
WithR = Annotated[bool, Option("--with-r", help="Fit with your own R and quantreg, and compare.")]
Se = Annotated[
    str | None, Option(metavar="NAME", help="For --with-r: nid (the default), iid or ker.")
]
Method = Annotated[str | None, Option(metavar="NAME", help="For --with-r: R's method, br or fn.")]
Rscript = Annotated[
    str | None, Option(metavar="PATH", help="For --with-r: Rscript, if it is not on the PATH.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="For --with-r: how long to wait for R.")
]


def check(
    file: options.File,
    formula: options.Formula,
    coef: Coef = None,
    with_r: WithR = False,
    tau: options.Taus = None,
    weights: options.Weights = None,
    se: Se = None,
    method: Method = None,
    rscript: Rscript = None,
    timeout: Timeout = None,
    format: options.OutputFormat = options.Format.text,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
) -> None:
    """Check another tool's coefficients, or check lpquant against R.

    The exit status is 0 if they agree, 1 if they do not, and 2 for an error.
    """
    from lpquant import validation

    if with_r == (coef is not None):
        raise InputError("Give either --coef, to check coefficients, or --with-r, to run R.")
    for_r = given(se=se, method=method, rscript=rscript, timeout=timeout)
    if not with_r:
        refuse("without --with-r", **for_r)
    model = given(tau=tau and options.one_or_several(options.parse_taus(tau, [])), weights=weights)
    reading = given(sep=sep, decimal=decimal, encoding=encoding, sheet=sheet, no_header=no_header)
    data = load(file, needs(formula, weights), reading)
    verdict: Any = (
        validation.check_with_r(formula, data, **model, **for_r)
        if with_r
        else validation.check(formula, data, coef, **{"tau": None} | model)
    )
    table = verdict.to_table()
    show(table, format, table.heading)
    if not verdict.ok:
        raise Exit(1)
