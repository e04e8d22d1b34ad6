"""``lpquant check``."""

from typing import Annotated, Any

from typer import Exit

from lpquant.cli import options
from lpquant.cli.flags import Flag, Given, Group
from lpquant.cli.inputs import load, needs
from lpquant.cli.output import prepare_output, show
from lpquant.errors import InputError

EXAMPLES = """
  lpquant check engel "foodexp ~ income" --coef 81.48225,0.56018
  lpquant check wages.csv "log(wage) ~ education" --tau 0.1,0.9 --with-r
"""

AGAINST = Group(
    "What to check",
    coef=Flag(
        str,
        "FILE|LIST",
        'The coefficients: a CSV file as R writes it, "81.48,0.56" or "x=0.56,...".',
    ),
    with_r=Flag(bool, "", "Fit with your own R and quantreg, and compare."),
)
FOR_R = Group(
    "For --with-r",
    se=Flag(str, "NAME", "R's standard errors: nid (the default), iid or ker."),
    method=Flag(str, "NAME", "R's method, br or fn."),
    rscript=Flag(str, "PATH", "Rscript, if it is not on the PATH."),
    timeout=Flag(float, "SECONDS", "How long to wait for R."),
)


def run(
    file: options.File,
    formula: options.Formula,
    against: Annotated[Given, AGAINST],
    for_r: Annotated[Given, FOR_R],
    model: Annotated[Given, options.MODEL.only("tau", "weights", "subset")],
    output: Annotated[Given, options.OUTPUT],
    reading: Annotated[Given, options.ONE_FILE],
) -> None:
    """Check another tool's coefficients, or check lpquant against R.

    The exit status is 0 if they agree, 1 if they do not, and 2 for an error.
    """
    from lpquant import validation

    if len(against) != 1:
        raise InputError("Give either --coef, to check coefficients, or --with-r, to run R.")
    if "coef" in against:
        for_r.refuse("without --with-r")
    prepare_output(output, [file, against.get("coef", file)])
    data = load(file, needs(formula, model), reading)
    verdict: Any = (
        validation.check(formula, data, against["coef"], **{"tau": None} | model)
        if "coef" in against
        else validation.check_with_r(formula, data, **model, **for_r)
    )
    table = verdict.to_table()
    show(table, output, table.heading)
    if not verdict.ok:
        raise Exit(1)
