"""Every argument, option and estimator of the command line.

A new option is one `Flag` in a group here: those of `MODEL` go to the estimator, and those of
`ERRORS` to ``summary``. An estimator refuses the options that its function does not take.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from lpquant.cli import values
from lpquant.cli.flags import Flag, Group, named

Format = StrEnum("Format", ["text", "csv", "json", "markdown", "latex", "html"])
Kind = StrEnum("Kind", ["curves", "coefficients", "fitted"])

_TIME = "Time series and panels"
_SURVEY = "Surveys and counts"
_OTHERS = "Censored, nonlinear and moment estimators"

File = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="A CSV, TSV, Excel, Parquet, Stata, R, SPSS or SAS file; - for standard input; or one "
        "of the bundled data sets engel, seven_points and simulated_line.",
    ),
]
Formula = Annotated[
    str,
    Argument(
        metavar="FORMULA",
        help='In R\'s syntax, quoted: "log(wage) ~ age + region". For fit, ps(age) is a smooth '
        'term, and "y ~ x | firm + year" absorbs those factors.',
    ),
]


def estimator_for(formula: str, model: dict[str, Any]) -> str:
    """The function of lpquant that fits this formula. It may pop a switch that only chooses it."""
    from lpquant.design.curves import SELF_STARTING
    from lpquant.design.terms import split_formula

    if model.pop("mmqr", False):
        return "mmqr"
    response, right = split_formula(formula)
    if getattr(response, "function", "") in ("Surv", "Curv"):
        return "crq"
    if "start" in model or getattr(right[0] if right else "", "opener", "")[:-1] in SELF_STARTING:
        return "nlrq"
    return "rq"


MODEL = Group(
    "The model",
    tau=Flag(
        list[str],
        "LIST",
        "Quantiles: 0.1,0.5,0.9 or FROM:TO:STEP.",
        names="--tau -t",
        read=values.parse_taus,
    ),
    weights=Flag(str, "COLUMN", "The column of weights.", numbers=named),
    subset=Flag(
        str,
        "CONDITION",
        """Fit only these rows, as in "age >= 18 & state == 'NY'".""",
        numbers=values.numbers_in_condition,
        labels=values.labels_in_condition,
    ),
    frequencies=Flag(
        str,
        "COLUMN",
        "How many equal rows each row stands for.",
        numbers=named,
        in_memory=True,
        under=_SURVEY,
    ),
    time=Flag(
        str,
        "COLUMN",
        "The dates or periods. They define lag, lead and diff, and the standard errors then allow "
        "for serial correlation.",
        labels=named,
        in_memory=True,
        under=_TIME,
    ),
    unit=Flag(
        str,
        "COLUMN",
        "The units of a panel. A lag stays within one, and they are the clusters.",
        labels=named,
        in_memory=True,
        under=_TIME,
    ),
    step=Flag(
        str,
        "STEP",
        "One step of --time, if the times do not show it: a number, a name such as month, or rows "
        "to count rows, as for trading days.",
        read=values.number_or_name,
        under=_TIME,
    ),
    by=Flag(
        list[str],
        "COLUMN",
        "Fit each group on its own. May be repeated.",
        labels=named,
        in_memory=True,
    ),
    constraints=Flag(
        list[str],
        "TEXT",
        'Such as "rm <= 4". May be repeated.',
        names="--constraint",
        in_memory=True,
    ),
    lasso=Flag(float, "LAMBDA", "The lasso penalty, as in R.", in_memory=True),
    noncrossing=Flag(
        bool, "", "Fit the quantiles jointly, so that they do not cross.", in_memory=True
    ),
    method=Flag(
        str,
        "NAME",
        'For "Surv(time, event) ~ x": peng-huang (the default) or portnoy. For '
        '"Curv(y, point) ~ x": powell.',
        under=_OTHERS,
    ),
    grid=Flag(
        list[str],
        "LIST",
        "For Surv: the levels, as FROM:TO:STEP.",
        read=values.parse_taus,
        under=_OTHERS,
    ),
    start=Flag(
        list[str],
        "NAME=VALUE",
        'Make NAME a parameter of a curve such as "y ~ a * x^b". Repeat it for each.',
        read=values.starts,
        in_memory=True,
        under=_OTHERS,
    ),
    bounds=Flag(
        list[str],
        "NAME=LOW,HIGH",
        "Bound a curve's parameter, as in b=0,inf. May be repeated.",
        names="--bound",
        read=values.settings,
        under=_OTHERS,
    ),
    mmqr=Flag(
        bool,
        "",
        "Machado and Santos Silva's quantiles by moments, for a panel with few rows in each unit.",
        under=_OTHERS,
    ),
    solver=Flag(str, "NAME", "auto (the default), simplex, br or cvxpy. All are exact."),
)

ERRORS = Group(
    "Standard errors",
    se=Flag(
        str,
        "NAME",
        "auto (the default) takes nid where enough rows stand behind every coefficient, and "
        "pooled elsewhere. nid lets the errors' spread differ by row, and estimates each row's "
        "density from fits at two nearby quantiles. pooled estimates it from all rows together, "
        "which suits small samples, rare levels and far tails. ker uses a kernel on the residuals. "
        "iid assumes one distribution for all errors. rank gives intervals alone, by inverting a "
        "rank test. boot is the bootstrap. hac is Newey and West's, for a time series.",
    ),
    level=Flag(float, "NUMBER", "The confidence level. The default is 0.95."),
    cluster=Flag(
        list[str],
        "COLUMN",
        "Cluster the standard errors. Give it twice to cluster two ways.",
        read=values.one_or_list,
        labels=named,
    ),
    strata=Flag(
        str,
        "COLUMN",
        "A survey's strata, within which --cluster names the sampling units.",
        labels=named,
        in_memory=True,
        under=_SURVEY,
    ),
    replicates=Flag(
        list[str],
        "COLUMNS",
        "A survey's replicate weights: 'repwt*', where * is a number, or names with commas.",
        read=lambda typed: values.one_or_list(",".join(typed).split(",")),
        numbers=lambda names: () if isinstance(names, str) else names,
        in_memory=True,
        under=_SURVEY,
    ),
    replicate_type=Flag(
        str,
        "NAME",
        "brr, fay, sdr, bootstrap or jk1, if the weights' values do not show it.",
        under=_SURVEY,
    ),
    fay=Flag(float, "NUMBER", "The coefficient of Fay's replicates, such as 0.5.", under=_SURVEY),
    mse=Flag(
        bool, "", "Measure the replicates about the estimate, not about their mean.", under=_SURVEY
    ),
    lags=Flag(int, "N", "For --se hac. The default is Andrews's rule.", under=_TIME),
    block=Flag(int, "N", "For --bootstrap block: the times in a block.", under=_TIME),
    adjust=Flag(
        bool,
        "",
        "For --cluster: do not adjust for the clusters' leverage.",
        names="--no-adjust",
        read=lambda _: False,
    ),
    bandwidth=Flag(str, "NAME", "For the density: hall-sheather (the default) or bofinger."),
    bootstrap=Flag(
        str,
        "NAME",
        "For --se boot: xy (the default) resamples rows, wxy gives every row a random weight, "
        "wild keeps the rows and perturbs their residuals, and block resamples runs of time.",
    ),
    draws=Flag(int, "N", "For --se boot. The default is 200."),
    seed=Flag(int, "N", "For --se boot. The default is 0."),
)

QUESTIONS = Group(
    "Tests and effects",
    test=Flag(
        list[str],
        "TEXT",
        'Test "a = b", "a[0.9] = a[0.1]" or a whole factor. Repeat it for one joint test.',
    ),
    equal_slopes=Flag(bool, "", "Test that the slopes are the same at every quantile."),
    contrast=Flag(list[str], "TEXT", 'Estimate "a - 2*b" or "-a / (2*b)". May be repeated.'),
    margins=Flag(
        list[str],
        "COLUMN",
        "Its average effect, through all the terms that use it. May be repeated.",
    ),
    at=Flag(
        list[str],
        "COLUMN=LIST",
        "For --margins: at these values, as in age=30,40. May be repeated.",
        read=values.settings,
    ),
    by=Flag(
        list[str],
        "COLUMN",
        "For --margins: average within these groups. May be repeated.",
        names="--margins-by",
        labels=named,
    ),
)

OUTPUT = Group(
    "Output",
    format=Flag(
        Format,
        "NAME",
        "text (the default), markdown, latex, html, csv or json.",
        names="--format -f",
    ),
    output=Flag(
        Path,
        "OUT",
        "Write to this file. Its ending, such as .csv or .tex, sets the format.",
        names="--output -o",
    ),
)
SAVE = Group(
    OUTPUT.heading,
    save=Flag(Path, "MODEL", "Save the model as JSON, for lpquant predict. It holds no rows."),
)

PAPER = Group(
    "A table for a paper",
    paper=Flag(bool, "", "A column for each quantile, beside least squares."),
    stars=Flag(bool, "", "Mark p < 0.1, 0.05 and 0.01."),
    decimals=Flag(int, "N", "The decimal places to show."),
    title=Flag(str, "TEXT", "The caption."),
    layout=Flag(
        bool, "", "Run the quantiles down the rows.", names="--long", read=lambda _: "long"
    ),
)

TERMS = Group(
    "For --paper and plots of coefficients",
    terms=Flag(
        list[str],
        "NAME",
        'Show this term; "NAME as LABEL" renames it. May be repeated.',
        names="--term",
        read=values.terms_and_labels,
    ),
    omit=Flag(
        list[str],
        "NAME",
        'Leave this term out; "NAME as LABEL" names its Yes/No row. May be repeated.',
        read=values.terms_and_labels,
    ),
    latex_labels=Flag(bool, "", "The labels and the title are LaTeX, and may hold maths."),
    ols_se=Flag(str, "NAME", "The standard errors of OLS, such as robust."),
)

PLOT = Group(
    "A plot",
    path=Flag(Path, "OUT", "Write a plot as .png, .svg or .pdf.", names="--plot"),
    kind=Flag(Kind, "KIND", "curves, coefficients or fitted.", names="--plot-kind", read=str),
    x=Flag(
        str,
        "COLUMN",
        "Plot curves along this column, the others at their median.",
        names="--plot-x",
    ),
    interval=Flag(bool, "", "Shade the curves' confidence bands.", names="--plot-interval"),
    rearrange=Flag(
        bool, "", "Sort the curves, so that they cannot cross.", names="--plot-rearrange"
    ),
    uniform=Flag(
        bool, "", "Coefficients' bands that hold at every quantile at once.", names="--plot-uniform"
    ),
)

READING = Group(
    "Reading FILE",
    sep=Flag(str, "SIGN", "The separator: a sign, tab or space."),
    decimal=Flag(str, "SIGN", "The decimal mark: . or ,"),
    encoding=Flag(str, "NAME", "The file's encoding."),
    sheet=Flag(str, "NAME", "The sheet or R data frame, by name or number."),
    header=Flag(
        bool,
        "",
        "No row names the columns. Call them V1, V2, ...",
        names="--no-header",
        read=lambda _: False,
    ),
    scheduler=Flag(str, "ADDRESS", "Your Dask cluster, for a folder or a pattern."),
)
ONE_FILE = READING.only("sep", "decimal", "encoding", "sheet", "header")
