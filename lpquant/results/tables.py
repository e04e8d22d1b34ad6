"""Fits as the columns of a paper's table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.methods import check_choice
from lpquant.report import Table, paper_table
from lpquant.results.exhibits import Exhibit, exhibits, is_mean, named_fits
from lpquant.results.protocol import Estimate
from lpquant.results.summary import Summary, for_least_squares, summarize
from lpquant.results.term_choice import as_names, choose_terms, coefficients_of, marked_in


def regression_table(
    *fits: Any,
    labels: Sequence[str] | None = None,
    terms: str | Sequence[str] | Mapping[str, str | None] | None = None,
    omit: str | Sequence[str] | Mapping[str, str | None] | None = None,
    title: str | None = None,
    notes: str | Sequence[str] | None = None,
    ols: bool = True,
    ols_se: str | None = None,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    decimals: int | None = None,
    layout: str = "wide",
    **inference: Any,
) -> Table:
    """Set quantiles or models side by side, each estimate over its standard error.

    Parameters
    ----------
    *fits : fit, Summary or the frame from `rq_by`
        Or one list of them, or one mapping from labels to them. Each tau of each is a column.
    labels : sequence of str, optional
        A name for each fit, to head its columns. Any label, title or note may be `Latex`.
    terms : sequence of str or mapping, optional
        The coefficients to show, in order, or a mapping from them to their labels. A term of the
        formula, such as a factor, stands for all its coefficients.
    omit : str, sequence of str or mapping, optional
        Controls to leave out, or a mapping from them to labels. A row at the foot says which
        columns have each. Controls with one label share a row.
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
    layout : {"wide", "long"}
        "long" runs tau down the rows, with a column for each term of each model.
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
    check_choice("layout", layout, ["wide", "long"])
    names, given = named_fits(fits, labels)
    summaries = _summaries(given, ols, ols_se, inference)
    pairs = list(zip(names, summaries, strict=True))
    if ols and not any(map(is_mean, summaries)):
        pairs = _with_least_squares(pairs, ols_se)
    shown = [own for name, one in pairs for own in exhibits(name, one)]
    if stars and not all("p_value" in own.rows for own in shown):
        raise InputError("stars need standard errors. Give rq_by an se, such as se='auto'.")
    columns = list(_columns(shown))
    headers, omit = _headers(columns), omit if isinstance(omit, Mapping) else as_names(omit, "omit")

    rows = pd.concat([own.rows for own in columns], ignore_index=True)
    rows.insert(0, "column", pd.Index(headers).repeat([len(own.rows) for own in columns]))
    rows = choose_terms(rows, [own.terms for own in shown], terms, omit)
    statistics = dict(zip(headers, _statistics(columns, omit), strict=True))

    responses = list(dict.fromkeys(own.response for own in shown))
    heading = [] if title is None else [str(title)]
    heading += [f"Response: {responses[0]}"] if len(responses) == 1 and responses[0] else []
    models = _model_names(columns)
    one_estimator = len({own.estimator for own in columns}) == 1
    if notes is None:
        notes = _notes(columns, models)
        if one_estimator and layout == "wide" and any(own.name for own in shown):
            notes.append(f"All columns: {columns[0].estimator}.")  # The headers are labels alone.
    style: dict[str, Any] = {"stars": stars, "digits": digits, "decimals": decimals}
    style |= {"heading": heading, "notes": [notes] if isinstance(notes, str) else notes}
    spans = list(zip(models, (own.estimator for own in columns), strict=True))
    table = paper_table(rows, statistics, **style)
    if layout == "long":
        place = dict(zip(headers, spans, strict=True))
        table = replace(_long(rows, statistics, place, style), data=table.data)
    elif not one_estimator:
        kept = [spans[headers.index(header)] for header in table.body.columns]
        table = replace(table, spans=kept if any(name for name, _ in kept) else ())
    return replace(table, marked=marked_in(names, terms, omit, title, notes))


class _Column(NamedTuple):
    of: Exhibit
    estimator: str
    rows: pd.DataFrame
    measures: dict[str, object]


def _columns(shown: list[Exhibit]) -> Iterator[_Column]:
    for own in shown:
        by_tau = own.rows.groupby("tau", sort=False, dropna=False)
        for (_, rows), measures in zip(by_tau, own.measures(), strict=True):
            tau = rows["tau"].iloc[0]
            yield _Column(own, "OLS" if np.isnan(tau) else f"τ = {tau:.12g}", rows, measures)


def _summaries(
    given: Sequence[Any], ols: bool, ols_se: str | None, inference: Mapping[str, Any]
) -> list[Any]:
    """Summarise the fits. Beside quantiles, least squares takes only the level and the clusters."""
    fits = [one for one in given if isinstance(one, Estimate)]
    if inference and not fits:
        raise InputError(
            f"{next(iter(inference))} does not apply to a summary or to the result of rq_by, "
            "which has its own."
        )
    methods = [one.se if isinstance(one, Summary) else None for one in given]
    methods += [one.attrs.get("se") for one in given if isinstance(one, pd.DataFrame)]
    if "rank" in (inference.get("se"), *methods):
        raise InputError("This table shows standard errors, which se='rank' does not give.")
    for_means = dict(inference)
    if not all(map(is_mean, fits)):
        for_means = for_least_squares(inference) | {"se": None}
    if ols_se is not None:
        only_groups = all(isinstance(one, pd.DataFrame) for one in given)
        adds_mean = ols and not only_groups and not any(map(is_mean, given))
        if not (adds_mean or any(map(is_mean, fits))) or for_means.get("se") is not None:
            raise InputError("ols_se does not apply without least squares, or beside its se.")
        for_means["se"] = ols_se
    elif not all(map(is_mean, given)):
        for_means["se"] = for_means.get("se") or for_least_squares(inference)["se"]
    return [
        summarize(one, **(for_means if is_mean(one) else inference))
        if isinstance(one, Estimate)
        else one
        for one in given
    ]


def _with_least_squares(named: list[tuple[str, Any]], se: str | None) -> list[tuple[str, Any]]:
    """Follow each run of fits of one model with its least-squares fit."""
    means = [one.beside(se) if isinstance(one, Summary) else None for _, one in named]
    shown = []
    for (name, summary), mean, following in zip(named, means, [*means[1:], None], strict=True):
        shown.append((name, summary))
        if mean and not (following and mean.table["estimate"].equals(following.table["estimate"])):
            shown.append((name, mean))
    return shown


def _headers(columns: list[_Column]) -> list[str]:
    """Name each column by its label and its estimator, and number them if that is not enough."""
    alike = len({own.estimator for own in columns}) == 1
    headers = [
        own.of.name
        if alike and own.of.name
        else f"{own.of.name}, {own.estimator}".removeprefix(", ")
        for own in columns
    ]
    if len(set(headers)) < len(headers):
        return [f"({number}) {header}" for number, header in enumerate(headers, 1)]
    return headers


def _model_names(columns: list[_Column]) -> list[str]:
    """The name above each column: its label, or else its model's number if there are several."""
    numbers, number, seen, last = [], 0, set[str](), None
    for own in columns:
        model = (own.of.name, own.of.response, own.of.terms, own.of.weights)
        if model != last or own.estimator in seen:
            number, seen, last = number + 1, set(), model
        seen.add(own.estimator)
        numbers.append(number)
    names = {k: own.of.name for k, own in zip(numbers, columns, strict=True)}
    if number > 1 and (len(set(names.values())) < number or "" in names.values()):
        names = {k: f"({k}) {name}" if name else f"Model {k}" for k, name in names.items()}
    return [names[k] for k in numbers]


def _notes(columns: list[_Column], models: list[str]) -> list[str]:
    """Each note once, with the models that it concerns if that is not all of them."""
    concerns: dict[str, dict[str, None]] = {}
    for own, model in zip(columns, models, strict=True):
        for note in own.of.notes:
            concerns.setdefault(note, {})[model] = None
    return [
        note if len(names) == len(set(models)) else f"{note.rstrip('.')} ({'; '.join(names)})."
        for note, names in concerns.items()
    ]


def _statistics(columns: list[_Column], omit: Any) -> list[dict[str, object]]:
    """Each column's rows at the foot: what its model is and has, N, then how well it fits."""
    controls: dict[str, list[str]] = {}
    for term in as_names(omit, "omit"):
        label = omit[term] if isinstance(omit, Mapping) else None
        controls.setdefault(str(label or term), []).append(term)
    # What one fit says that it has, such as an absorbed factor, the others lack.
    features = [name for own in columns for name, has in own.measures.items() if has == "Yes"]
    shown = [own.of for own in columns]
    several_responses = len({own.response for own in shown}) > 1
    several_estimators = len({own.of.label for own in columns if own.estimator != "OLS"}) > 1
    weighted = any(own.weights for own in shown)

    def rows_of(own: Exhibit, measures: dict[str, object]) -> dict[str, object]:
        rows: dict[str, object] = {"Response": own.response} if several_responses else {}
        rows |= {"Estimator": own.label} if several_estimators else {}
        for label, terms in controls.items():
            has = [bool(coefficients_of(own.terms, term)) for term in terms]
            rows[label] = "Yes" if all(has) else "Some" if any(has) else "No"
        rows |= {name: "No" for name in features if name not in rows}
        rows |= {"Weighted": own.weights or "No"} if weighted else {}
        return rows | measures

    return [rows_of(own.of, own.measures) for own in columns]


def _long(
    rows: pd.DataFrame,
    statistics: dict[str, dict[str, object]],
    place: dict[str, tuple[str, str]],
    style: dict[str, Any],
) -> Table:
    """Tau down the rows. A statistic that changes with tau is a column, and the others the foot."""
    cells: list[dict[str, Any]] = []
    feet: dict[Any, dict[str, object]] = {}
    for model in dict.fromkeys(name for name, _ in place.values()):
        own = {header: statistics[header] for header in place if place[header][0] == model}
        first = next(iter(own.values()))
        foot = {
            name: first[name]
            for name in first
            if all(s.get(name) == first[name] for s in own.values())
        }
        records: list[Any] = rows[rows["column"].isin(own)].to_dict("records")
        feet |= {(model, row["term"]): foot for row in records}
        plain = {"std_error": None, "p_value": np.nan} if "std_error" in rows else {}
        records += [
            {"column": header, "term": name, "estimate": value} | plain
            for header, values in own.items()
            for name, value in values.items()
            if name not in foot and not header.endswith("OLS")
        ]
        cells += [
            row | {"column": (model, row["term"]), "term": place[row["column"]][1]}
            for row in records
        ]
    # The columns keep the models' order, though the rows go by tau, with least squares last.
    columns = list(dict.fromkeys(row["column"] for row in cells))
    tidy = pd.DataFrame(cells, dtype=object).sort_values("tau", kind="stable")
    table = paper_table(tidy, feet, **style)
    body = table.body[columns].set_axis([", ".join(filter(None, own)) for own in columns], axis=1)
    return replace(table, body=body, spans=columns)
