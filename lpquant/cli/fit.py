"""``lpquant fit``."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import lpquant
from lpquant.cli import options
from lpquant.cli.flags import Given
from lpquant.cli.inputs import opened
from lpquant.cli.output import FOR_PROGRAMS, dropped_rows, prepare_plot, show
from lpquant.errors import InputError

EXAMPLES = """
  lpquant fit engel "foodexp ~ income" --tau 0.1,0.5,0.9
  lpquant fit wages.csv "log(wage) ~ education + region" --cluster firm --format csv
"""


def run(
    file: options.File,
    formula: options.Formula,
    model: Annotated[Given, options.MODEL],
    errors: Annotated[Given, options.ERRORS],
    output: Annotated[Given, options.OUTPUT],
    paper: Annotated[Given, options.PAPER],
    plot: Annotated[Given, options.PLOT],
    terms: Annotated[Given, options.TERMS],
    reading: Annotated[Given, options.READING],
) -> None:
    """Fit a quantile regression, and print it with standard errors.

    The default quantile is the median. FILE may also be a folder or a quoted pattern of Parquet or
    CSV files, which need not fit in memory.
    """
    estimator = _estimator(formula, model)
    if "by" in model:
        plot.refuse("with --by")
        paper.refuse("with --by")
    figure = prepare_plot(plot)
    if not (for_paper := paper.pop("paper", False)):
        paper.refuse("without --paper")
        if figure is None or "x" in plot or plot.get("kind") not in (None, "coefficients"):
            terms.refuse("without --paper or a plot of coefficients")

    with opened(file, formula, reading, model, errors) as data:
        if "by" in model:
            _print_groups(estimator(formula, data, **model, **errors), formula, model["by"], output)
            return
        summary = estimator(formula, data, **model).summary(**errors)
        try:
            _print(summary, output, terms | paper if for_paper else None)
        finally:  # Also if the pipe has closed, as `head` closes it.
            if figure is not None:
                _plot(summary, figure, plot, terms)


def _estimator(formula: str, model: Given) -> Any:
    """The function that fits the model. Options that it does not take are refused."""
    name = options.estimator_for(formula, model)
    function = getattr(lpquant, "rq_by" if name == "rq" and "by" in model else name)
    for keyword in model.keys() - inspect.signature(function).parameters.keys():
        model.refuse("with --by" if name == "rq" else f"to {name}", keyword)
    return function


def _print(summary: Any, output: Given, paper_layout: dict[str, Any] | None) -> None:
    from lpquant.results.protocol import caveat_of

    dropped = dropped_rows(summary.fit.dropped)
    if paper_layout is not None:
        show(lpquant.regression_table(summary, **paper_layout), output, dropped)
        return
    table = summary.to_table()
    losses = ", ".join(f"{one.objective:.14g}" for one in getattr(summary.fit, "members", ()))
    quality = f"Check loss: {losses}" if losses else summary.fit.quality
    table = replace(table, heading=[*table.heading, *filter(None, [quality])])
    show(table, output, [*dropped, *caveat_of(summary.fit)])


def _plot(summary: Any, path: Path, plot: Given, terms: Given) -> None:
    from lpquant.report import save_figure
    from lpquant.results.plots import default_kind

    kind = plot.pop("kind", None) or default_kind(summary.fit, plot | terms)
    if kind == "coefficients":
        save_figure(summary.plot(**plot, **terms), path)
    else:
        save_figure(summary.fit.plot(kind, **plot), path)


def _print_groups(rows: Any, formula: str, by: list[str], output: Given) -> None:
    from lpquant.report import Table

    groups = list(rows.columns[: len(by)])
    failed = rows[rows["error"].notna()].drop_duplicates([*groups, "error"])
    reasons = [
        f"{', '.join(f'{name} = {row[name]}' for name in groups)} was not fitted: {row['error']}"
        for row in failed.to_dict("records")
    ]
    if rows["error"].notna().all():
        raise InputError(f"No group could be fitted. {reasons[0] if reasons else ''}")
    if output.get("format") not in FOR_PROGRAMS:
        rows = rows[rows["error"].isna()].drop(columns="error")
    heading = [f"Quantile regression by {', '.join(by)}: {formula}"]
    show(Table(rows, heading, reasons), output)
