"""``lpquant fit``."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lpquant.cli import options
from lpquant.cli.inputs import needs, opened
from lpquant.cli.options import given, refuse
from lpquant.cli.output import FOR_PROGRAMS, dropped_rows, prepare_plot, show
from lpquant.errors import InputError

Solver = Annotated[
    str | None, Option(metavar="NAME", help="auto (the default), simplex, br or cvxpy.")
]
Se = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Standard errors: auto (the default), nid, pooled, iid, ker, rank or boot.",
    ),
]
Level = Annotated[float | None, Option(help="The confidence level. The default is 0.95.")]
Cluster = Annotated[str | None, Option(metavar="COLUMN", help="Cluster the standard errors.")]
NoAdjust = Annotated[
    bool, Option("--no-adjust", help="For --cluster: do not adjust for the clusters' leverage.")
]
Bandwidth = Annotated[
    str | None, Option(metavar="NAME", help="hall-sheather (the default) or bofinger.")
]
Bootstrap = Annotated[
    str | None, Option(metavar="NAME", help="For --se boot: xy (the default), wxy or wild.")
]
Draws = Annotated[int | None, Option(help="For --se boot. The default is 200.")]
Seed = Annotated[int | None, Option(help="For --se boot. The default is 0.")]
By = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Fit each group on its own. May be repeated.")
]
Constraint = Annotated[
    list[str] | None, Option(metavar="TEXT", help='Such as "rm <= 4". May be repeated.')
]
Lasso = Annotated[float | None, Option(metavar="LAMBDA", help="The lasso penalty, as in R.")]
Noncrossing = Annotated[
    bool, Option("--noncrossing", help="Fit the quantiles jointly, so that they do not cross.")
]
Paper = Annotated[bool, Option("--paper", help="A column for each quantile, beside least squares.")]
Kind = StrEnum("Kind", ["curves", "coefficients", "fitted"])
PlotKind = Annotated[Kind | None, Option(metavar="KIND", help="curves, coefficients or fitted.")]
Term = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help='For --paper and plots of coefficients: show this term; "NAME as LABEL" renames it. '
        "May be repeated.",
    ),
]
Omit = Annotated[
    list[str] | None, Option(metavar="NAME", help="As --term, but leave this term out.")
]
OlsSe = Annotated[
    str | None, Option(metavar="NAME", help="The standard errors of OLS there, such as robust.")
]
Stars = Annotated[bool, Option("--stars", help="For --paper: mark p < 0.1, 0.05 and 0.01.")]
Decimals = Annotated[int | None, Option(help="For --paper: the decimal places to show.")]
Title = Annotated[str | None, Option(metavar="TEXT", help="For --paper: the caption.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Your Dask cluster, for a folder or a pattern.")
]


def fit(
    file: options.File,
    formula: options.Formula,
    tau: options.Taus = None,
    weights: options.Weights = None,
    solver: Solver = None,
    se: Se = None,
    level: Level = None,
    cluster: Cluster = None,
    no_adjust: NoAdjust = False,
    bandwidth: Bandwidth = None,
    bootstrap: Bootstrap = None,
    draws: Draws = None,
    seed: Seed = None,
    by: By = None,
    constraint: Constraint = None,
    lasso: Lasso = None,
    noncrossing: Noncrossing = False,
    format: options.OutputFormat = options.Format.text,
    paper: Paper = False,
    stars: Stars = False,
    decimals: Decimals = None,
    title: Title = None,
    term: Term = None,
    omit: Omit = None,
    ols_se: OlsSe = None,
    plot: options.Plot = None,
    plot_kind: PlotKind = None,
    plot_x: options.PlotX = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    scheduler: Scheduler = None,
) -> None:
    """Fit a quantile regression, and print it with standard errors.

    The default quantile is the median. FILE may also be a folder or a quoted pattern of Parquet or
    CSV files, which need not fit in memory.
    """
    estimator = given(
        tau=options.one_or_several(options.parse_taus(tau, [0.5])),
        weights=weights,
        solver=solver,
        constraints=constraint,
        lasso=lasso,
        noncrossing=noncrossing,
    )
    inference = given(
        se=se,
        level=level,
        cluster=cluster,
        bandwidth=bandwidth,
        bootstrap=bootstrap,
        draws=draws,
        seed=seed,
    )
    if no_adjust:
        inference["adjust"] = False
    if by:
        refuse("with --by", plot=plot, paper=paper)
    if not paper:
        refuse("without --paper", stars=stars, decimals=decimals, title=title)
    if plot is None:
        refuse("without --plot", plot_kind=plot_kind, plot_x=plot_x)
    if not paper and (plot is None or plot_x or plot_kind not in (None, "coefficients")):
        refuse("without --paper or a plot of coefficients", term=term, omit=omit, ols_se=ols_se)
    shown = given(terms=term and dict(map(_term_and_label, term)), omit=omit, ols_se=ols_se)
    layout = shown | given(stars=stars, decimals=decimals, title=title) if paper else None
    prepare_plot(plot)

    groups = [*(by or []), *given(cluster=cluster).values()]
    reading = given(sep=sep, decimal=decimal, encoding=encoding, sheet=sheet, no_header=no_header)
    in_memory_only = given(by=by, constraint=constraint, lasso=lasso, noncrossing=noncrossing)
    if se in ("boot", "rank"):
        in_memory_only[f"se {se}"] = True

    with opened(file, needs(formula, weights, groups), scheduler, in_memory_only, reading) as data:
        if by:
            _fit_groups(formula, data, by, estimator | inference, format)
            return

        from lpquant.estimators.rq import rq

        summary = rq(formula, data, **estimator).summary(**inference)
        try:
            _print(summary, format, layout)
        finally:  # Also if the pipe has closed, as `head` closes it.
            if plot is not None:
                _plot(summary, plot, plot_kind, plot_x, shown)


def _term_and_label(text: str) -> tuple[str, str | None]:
    term, _, label = text.partition(" as ")
    return term, label or None


def _print(summary: Any, format: str, paper_layout: dict[str, Any] | None) -> None:
    from lpquant.results.protocol import caveat_of
    from lpquant.results.tables import regression_table

    dropped = dropped_rows(summary.fit.dropped)
    if paper_layout is not None:
        show(regression_table(summary, **paper_layout), format, dropped)
        return
    table = summary.to_table()
    losses = ", ".join(f"{one.objective:.14g}" for one in summary.fit.members)
    table = replace(table, heading=[*table.heading, f"Check loss: {losses}"])
    show(table, format, [*dropped, *caveat_of(summary.fit)])


def _plot(summary: Any, path: Path, kind: str | None, x: str | None, shown: dict[str, Any]) -> None:
    from lpquant.report import save_figure
    from lpquant.results.plots import default_kind

    along = given(x=x)
    kind = kind or default_kind(summary.fit, along | shown)
    if kind == "coefficients":
        save_figure(summary.plot(**along, **shown), path)
    else:
        save_figure(summary.fit.plot(str(kind), **along), path)


def _fit_groups(
    formula: str, data: Any, by: list[str], settings: dict[str, Any], format: str
) -> None:
    from lpquant import rq_by
    from lpquant.report import Table

    rows = rq_by(formula, data, by, **settings)
    groups = list(rows.columns[: len(by)])
    failed = rows[rows["error"].notna()].drop_duplicates([*groups, "error"])
    reasons = [
        f"{', '.join(f'{name} = {row[name]}' for name in groups)} was not fitted: {row['error']}"
        for row in failed.to_dict("records")
    ]
    if rows["error"].notna().all():
        raise InputError(f"No group could be fitted. {reasons[0] if reasons else ''}")
    if format not in FOR_PROGRAMS:
        rows = rows[rows["error"].isna()].drop(columns="error")
    heading = [f"Quantile regression by {', '.join(by)}: {formula}"]
    show(Table(rows, heading, reasons), format)
