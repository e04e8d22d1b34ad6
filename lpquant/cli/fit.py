"""``lpquant fit``."""

import inspect
from dataclasses import replace
from typing import Annotated, Any

import lpquant
from lpquant.cli import options
from lpquant.cli.flags import Given
from lpquant.cli.inputs import opened
from lpquant.cli.output import FOR_PROGRAMS, dropped_rows, prepare_output, prepare_plot, show
from lpquant.errors import InputError
from lpquant.inputs.row_options import RowOptions

EXAMPLES = """
  lpquant fit engel "foodexp ~ income" --tau 0.1,0.5,0.9
  lpquant fit wages.csv "log(wage) ~ education + region" --cluster firm --output fit.csv
  lpquant fit wages.csv "log(wage) ~ poly(education, 2)" --margins education
  lpquant fit wages.csv "log(wage) ~ education" -t 0.1,0.9 --equal-slopes
  lpquant fit wages.csv "log(wage) ~ education" -t 0.1,0.5,0.9 --by region \\
      --paper --stars --output wages.tex --plot wages.pdf
"""
_FOR_CURVES = {"x", "interval", "rearrange"}


def run(
    file: options.File,
    formula: options.Formula,
    model: Annotated[Given, options.MODEL],
    errors: Annotated[Given, options.ERRORS],
    questions: Annotated[Given, options.QUESTIONS],
    output: Annotated[Given, options.OUTPUT],
    saving: Annotated[Given, options.SAVE],
    paper: Annotated[Given, options.PAPER],
    plot: Annotated[Given, options.PLOT],
    terms: Annotated[Given, options.TERMS],
    reading: Annotated[Given, options.READING],
) -> None:
    """Fit a quantile regression, and print it with standard errors.

    The default quantile is the median. FILE may also be a folder or a quoted pattern of Parquet or
    CSV files, which need not fit in memory.
    """
    from lpquant.report import save_figure

    estimator = _estimator(formula, model)
    figure = prepare_plot(plot)
    prepare_output(output, [file], figure, saving.get("save"))
    for_paper = paper.pop("paper", False)
    _check_questions(questions, output, for_paper)
    # With nothing else asked of it, the plot is of the margins.
    of_margins = "margins" in questions and not plot
    if not for_paper:
        paper.refuse("without --paper")
        curves = plot.keys() & _FOR_CURVES or plot.get("kind") not in (None, "coefficients")
        if figure is None or curves or of_margins:
            terms.refuse("without --paper or a plot of coefficients")
    if terms.pop("latex_labels", False):
        _mark_as_latex(terms, paper)
    if "by" in model:
        for given in (questions, saving):
            given.refuse("with --by")
        if plot.get("kind") == "coefficients":
            del plot["kind"]
        plot.refuse("with --by, whose plot is of the coefficients")
        if (for_paper or figure) and not errors:
            errors["se"] = "auto"
    layout = terms | paper if for_paper else None

    with opened(
        file, _columns_of(formula, estimator, model), reading, model, errors, questions
    ) as data:
        if "by" in model:
            groups = estimator(formula, data, **model, **errors)
            table = _table_of_groups(groups, model, output, layout)
            if figure:
                save_figure(lpquant.plot(groups, **terms), figure)
            show(table, output)
            return
        summary = estimator(formula, data, **model).summary(**errors)
        answers = _answers(summary, questions, errors)
        try:
            _print(summary, list(answers.values()), output, layout)
        finally:  # Also if the pipe has closed, as `head` closes it.
            if saving:
                summary.save(saving["save"])
            if figure:
                drawn = (
                    answers["margins"].plot() if of_margins else _plot(summary, plot, terms, errors)
                )
                save_figure(drawn, figure)


def _estimator(formula: str, model: Given) -> Any:
    """The function that fits the model. Options that it does not take are refused."""
    name = options.estimator_for(formula, model)
    function = getattr(lpquant, "rq_by" if name == "rq" and "by" in model else name)
    takes = set(inspect.signature(function).parameters)
    if "rows" in takes:
        takes |= RowOptions.__optional_keys__
    for keyword in model.keys() - takes:
        model.refuse("with --by" if name == "rq" and "by" in model else f"to {name}", keyword)
    return function


def _columns_of(formula: str, estimator: Any, model: Given) -> str:
    """A linear formula that names the same columns."""
    from lpquant.design.curves import FormulaCurve

    is_curve = estimator.__name__ == "nlrq"
    return FormulaCurve(formula, model.get("start", ())).design_formula if is_curve else formula


def _check_questions(questions: Given, output: Given, for_paper: bool) -> None:
    if "margins" not in questions:
        questions.refuse("without --margins", "at", "by")
    tables = len(questions.keys() - {"at", "by"}) + for_paper
    if tables > 1 and output.get("format") in FOR_PROGRAMS:
        raise InputError(
            "CSV and JSON hold one table. Give only one of --test, --equal-slopes, --contrast, "
            "--margins and --paper, or choose another format."
        )


def _mark_as_latex(terms: Given, paper: Given) -> None:
    for labels in (terms.get("terms", {}), terms.get("omit", {})):
        labels.update({term: label and lpquant.Latex(label) for term, label in labels.items()})
    if "title" in paper:
        paper["title"] = lpquant.Latex(paper["title"])


def _answers(summary: Any, questions: Given, errors: Given) -> dict[str, Any]:
    """The result of each test or effect that was asked for."""
    answers = {}
    if "test" in questions:
        answers["test"] = summary.test(*questions["test"])
    if "equal_slopes" in questions:
        if len(summary.fit.taus) < 2:
            raise InputError("--equal-slopes needs several quantiles, such as --tau 0.25,0.75.")
        covariance = {name: value for name, value in errors.items() if name != "level"}
        answers["equal_slopes"] = lpquant.anova(summary.fit, **covariance)
    if "contrast" in questions:
        answers["contrast"] = summary.contrast(*questions["contrast"])
    if "margins" in questions:
        where = {name: questions.get(name) for name in ("at", "by")}
        answers["margins"] = summary.margins(*questions["margins"], **where)
    return answers


def _print(summary: Any, answers: list[Any], output: Given, layout: dict[str, Any] | None) -> None:
    """The coefficients and then the answers. CSV and JSON hold an answer in their place."""
    from lpquant.results.protocol import caveat_of

    essentials = dropped_rows(summary.fit.dropped)
    if layout is not None:
        table = lpquant.regression_table(summary, **layout)
    else:
        table = summary.to_table()
        losses = ", ".join(f"{one.objective:.14g}" for one in getattr(summary.fit, "members", ()))
        quality = f"Check loss: {losses}" if losses else summary.fit.quality
        table = replace(table, heading=[*table.heading, *filter(None, [quality])])
        essentials += caveat_of(summary.fit)
    more = [answer.to_table() for answer in answers]
    if more and output.get("format") in FOR_PROGRAMS:
        table = more.pop()
    show(table, output, essentials, more)


def _plot(summary: Any, plot: Given, terms: Given, errors: Given) -> Any:
    from lpquant.results.plots import default_kind

    kind = plot.pop("kind", None) or default_kind(summary.fit, plot | terms)
    if kind == "coefficients":
        return summary.plot(**plot, **terms)
    return summary.fit.plot(kind, **plot, **(errors if "interval" in plot else {}))


def _table_of_groups(rows: Any, model: Given, output: Given, layout: dict[str, Any] | None) -> Any:
    from lpquant.report import Table
    from lpquant.results.exhibits import failures, group_names, method_of_groups

    if layout is not None:
        return lpquant.regression_table(rows, **layout)
    heading = [f"Quantile regression by {', '.join(model['by'])}: {rows.attrs['formula']}"]
    heading += [f"Rows where {model['subset']}"] if "subset" in model else []
    heading += [f"Weighted by {model['weights']}"] if "weights" in model else []
    heading += [line.rstrip(".") for line in method_of_groups(rows)]
    reasons = failures(rows)
    if output.get("format") not in FOR_PROGRAMS:
        rows = rows[rows["error"].isna()].drop(columns="error")
        if "note" in rows:
            reasons += (
                (group_names(rows) + ": " + rows.pop("note").astype(object))
                .dropna()
                .unique()
                .tolist()
            )
    return Table(rows, heading, reasons)
