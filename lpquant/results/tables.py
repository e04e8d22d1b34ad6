"""Fits as the columns of a paper's table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from lpquant.errors import InputError
from lpquant.inputs.model import Model
from lpquant.report import Table, paper_table
from lpquant.results.profiles import response_name
from lpquant.results.protocol import Estimate
from lpquant.results.summary import Summary, as_robust, summarize
from lpquant.results.term_choice import as_names, choose_terms, coefficients_of


def regression_table(
    *fits: Any,
    labels: Sequence[str] | None = None,
    terms: str | Sequence[str] | Mapping[str, str | None] | None = None,
    omit: str | Sequence[str] | None = None,
    title: str | None = None,
    notes: str | Sequence[str] | None = None,
    ols: bool = True,
    ols_se: str | None = None,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    decimals: int | None = None,
    **inference: Any,
) -> Table:
    """Set quantiles or models side by side, each estimate over its standard error.

    Parameters
    ----------
    *fits : QuantileFit, QuantileFits, LeastSquaresFit or the Summary of one
        Or one list of them. Each tau of each fit is a column.
    labels : sequence of str, optional
        A name for each fit, to head its columns.
    terms : sequence of str or mapping, optional
        The coefficients to show, in order, or a mapping from them to their labels. A term of the
        formula, such as a factor, stands for all its coefficients.
    omit : str or sequence of str, optional
        Controls to leave out. A row at the foot says which columns have each.
    title : str, optional
        The first line, and LaTeX's caption.
    notes : str or sequence of str, optional
        Your own lines below the table, in place of the methods and the cautions.
    ols : bool
        Add least squares after each model, unless a least-squares fit is among `fits`.
    ols_se : str, optional
        The standard errors of least squares, such as "hc3". By default they are as robust as
        those of the quantiles.
    stars : bool or sequence of float
        A star for each of these levels that the p-value is below. True is 0.1, 0.05 and 0.01.
    digits, decimals : int, optional
        The significant digits to show, 4 by default; or else the decimal places.
    **inference
        The options of ``summary``, such as ``se`` and ``cluster``. A Summary keeps its own.

    Returns
    -------
    Table
        Print it, or call ``to_latex``, ``to_markdown``, ``to_html``, ``to_csv`` or ``to_json``.

    Examples
    --------
    >>> import lpquant as lq
    >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.75])
    >>> lq.regression_table(fits).body.loc["income"].to_dict()
    {'τ = 0.25': '0.4741', 'τ = 0.75': '0.6440', 'OLS': '0.4852'}
    """
    summaries = _summaries(_checked(fits, labels), ols, ols_se, inference)
    shown = list(zip(labels or [""] * len(summaries), summaries, strict=True))
    if ols and not any(_is_mean(summary.fit) for summary in summaries):
        shown = _with_least_squares(shown, ols_se)
    columns = [
        _Column(name, summary.fit.model, f"τ = {tau:.12g}" if tau else "OLS", measures)
        for name, summary in shown
        for tau, measures in zip(summary.fit.taus or [0], summary.fit.measures(), strict=True)
    ]
    headers, models = _headers(columns, labels is not None), [own.model for own in columns]

    rows = pd.concat([summary.tidy() for _, summary in shown], ignore_index=True)
    rows.insert(0, "column", pd.Index(headers).repeat([len(model.terms) for model in models]))
    omitted = as_names(omit, "omit")
    rows = choose_terms(rows, models, terms, omitted)

    responses = list(dict.fromkeys(map(response_name, models)))
    weighted = any(model.weights is not None for model in models)
    absorbed = list(dict.fromkeys(name for model in models for name in model.absorbed))
    statistics = {
        header: _statistics(column, omitted, absorbed, len(responses) > 1, weighted)
        for header, column in zip(headers, columns, strict=True)
    }
    heading = [] if title is None else [str(title)]
    heading += [f"Response: {responses[0]}"] if len(responses) == 1 else []
    if notes is None:
        notes = list(dict.fromkeys(note for _, own in shown for note in own.paper_notes))
    return paper_table(
        rows,
        statistics,
        stars=stars,
        digits=digits,
        decimals=decimals,
        heading=heading,
        notes=[notes] if isinstance(notes, str) else notes,
    )


class _Column(NamedTuple):
    name: str
    model: Model
    estimator: str
    measures: dict[str, object]


def _is_mean(fit: Any) -> bool:
    return isinstance(fit, Estimate) and not fit.taus


def _checked(fits: Sequence[Any], labels: Sequence[str] | None) -> Sequence[Any]:
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    if not fits or not all(isinstance(fit, Estimate | Summary) for fit in fits):
        raise InputError("A regression table takes fits from rq or ols, or their summaries.")
    if labels is not None and (isinstance(labels, str) or len(labels) != len(fits)):
        raise InputError(f"labels must be a list with one name for each of the {len(fits)} fits.")
    return fits


def _summaries(
    given: Sequence[Any], ols: bool, ols_se: str | None, inference: Mapping[str, Any]
) -> list[Summary]:
    """Summarise the fits. Beside quantiles, least squares takes only the level and the clusters."""
    fits = [one for one in given if not isinstance(one, Summary)]
    if inference and not fits:
        raise InputError(f"{next(iter(inference))} does not apply to a summary, which has its own.")
    if "rank" in (inference.get("se"), *(one.se for one in given if isinstance(one, Summary))):
        raise InputError("This table shows standard errors, which se='rank' does not give.")
    for_means = dict(inference)
    if not all(map(_is_mean, fits)):
        for_means = {name: inference[name] for name in ("level", "cluster") if name in inference}
    if ols_se is not None:
        adds_mean = ols and not any(_is_mean(getattr(one, "fit", one)) for one in given)
        if not (adds_mean or any(map(_is_mean, fits))) or for_means.get("se") is not None:
            raise InputError("ols_se does not apply without least squares, or beside its se.")
        for_means["se"] = ols_se
    elif not all(_is_mean(getattr(one, "fit", one)) for one in given):
        for_means.setdefault("se", as_robust(inference.get("se")))
    return [
        summarize(one, **(for_means if _is_mean(one) else inference))
        if isinstance(one, Estimate)
        else one
        for one in given
    ]


def _with_least_squares(named: list[tuple[str, Summary]], se: str | None) -> list[tuple[str, Any]]:
    """Follow each run of fits of one model with its least-squares fit."""
    means = [summary.beside(se) for _, summary in named]
    shown = []
    for (name, summary), mean, following in zip(named, means, [*means[1:], None], strict=True):
        shown.append((name, summary))
        if mean and not (following and mean.table["estimate"].equals(following.table["estimate"])):
            shown.append((name, mean))
    return shown


def _headers(columns: list[_Column], labelled: bool) -> list[str]:
    """Name each column by its label and its estimator, and number them if that is not enough."""
    estimators, names = [own.estimator for own in columns], [str(own.name) for own in columns]
    if not labelled:
        headers = estimators
    elif len(set(estimators)) == 1:
        headers = names
    else:
        headers = [f"{name}, {how}" for name, how in zip(names, estimators, strict=True)]
    if max(Counter(headers).values()) > 1:
        return [f"({number}) {header}" for number, header in enumerate(headers, 1)]
    return headers


def _statistics(
    column: _Column,
    omitted: Sequence[str],
    absorbed: Sequence[str],
    name_response: bool,
    name_weights: bool,
) -> dict[str, object]:
    model = column.model
    rows: dict[str, object] = {"Response": response_name(model)} if name_response else {}
    rows |= {term: "Yes" if coefficients_of(model, term) else "No" for term in omitted}
    rows |= {f"{name} effects": "Yes" if name in model.absorbed else "No" for name in absorbed}
    if name_weights:
        rows["Weighted"] = "No" if model.weights is None else model.weights_name or "Yes"
    return rows | {"N": model.nobs} | column.measures
