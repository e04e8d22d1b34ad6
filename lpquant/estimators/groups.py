"""One quantile regression for each group of rows, in one tidy frame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.design import as_frame, formula_columns, has_dot, resolve_column
from lpquant.design.build import bind
from lpquant.design.diagnosis import with_cause
from lpquant.design.evaluate import Evaluator
from lpquant.design.frames import per_row
from lpquant.design.scope import Rows
from lpquant.design.subset import chosen_rows
from lpquant.design.syntax import is_call
from lpquant.design.terms import expand
from lpquant.errors import CollinearError, FormulaError, InputError, LpquantError
from lpquant.estimators.rq import Tau, fit_model
from lpquant.inference.many import nid_fits
from lpquant.inference.methods import (
    OF_SURVEYS,
    OF_TIME,
    QUANTILE,
    Method,
    check_choice,
    check_level,
    choose_method,
)
from lpquant.inputs.arrays import as_taus, rows_that_count
from lpquant.inputs.group_designs import Batch, Failure, Grouped
from lpquant.inputs.model import Model
from lpquant.inputs.sampling import ways_of
from lpquant.results.crossings import ADVICE_ON_CROSSINGS, count_crossings, crossing_sentence
from lpquant.results.exhibits import about_groups
from lpquant.results.protocol import Estimate
from lpquant.results.quantities import COLUMNS, t_tests
from lpquant.results.term_choice import formula_terms
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Indices
from lpquant.runtime.progress import Progress
from lpquant.solvers.dense import batch as batches
from lpquant.solvers.dense.solve import SOLVERS, solve
from lpquant.solvers.problem import Problem

_STACKS_PAY_FROM = 4  # groups


class _Outcome(NamedTuple):
    """One group's results. `values` has a part for each tau, and in each a row for each term."""

    terms: tuple[str | None, ...]
    values: Any
    nobs: int
    error: str | None = None
    note: str | None = None


def rq_by(
    formula: str,
    data: Any,
    by: Any,
    tau: Tau = 0.5,
    *,
    weights: Any = None,
    subset: Any = None,
    frequencies: Any = None,
    time: str | None = None,
    unit: str | None = None,
    step: str | float | None = None,
    solver: str = "auto",
    constraints: Any = None,
    lasso: Any = None,
    noncrossing: bool = False,
    se: str | None = None,
    level: float | None = None,
    cluster: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit each group on its own, with the result that `rq` gives on that group's rows.

    Parameters
    ----------
    formula, data, tau, weights, subset, frequencies, time, unit, step
    solver, constraints, lasso, noncrossing
        As in `rq`. A ``.`` in the formula leaves out the columns of `by`.
    by : str, list of str, Series or array
        The columns that name the groups, or a label for each row. A missing label is a label.
    se, level, cluster, **options
        As in ``fit.summary()``. Any of them asks for standard errors.

    Returns
    -------
    DataFrame
        The groups' columns, sorted; ``tau``, ``term`` and ``estimate``; on request the summary's
        other columns; ``nobs``; ``error``; and with standard errors the summary's ``note``.
        A group that cannot be fitted has one row for each tau, with the reason in ``error``.
        A group column that has one of these names gets the prefix ``by_``.

    Examples
    --------
    >>> data = {"g": list("aaab"), "x": [0, 1, 2, 0], "y": [1, 3, 5, 9]}
    >>> fits = rq_by("y ~ x", data, "g")
    >>> fits[["g", "tau", "term", "estimate"]]
       g  tau         term  estimate
    0  a  0.5  (Intercept)       1.0
    1  a  0.5            x       2.0
    2  b  0.5          NaN       NaN
    >>> fits["error"].iloc[2]
    'Too few rows: 1 for 2 coefficients. Add rows or remove terms.'
    """
    taus, frame = as_taus(tau), as_frame(data)
    check_choice("solver", solver, SOLVERS)
    asked = {"se": se, "level": level if level is None else check_level(level), **options}
    asked = {name: value for name, value in asked.items() if value is not None}
    wants_errors = bool(asked) or cluster is not None
    if not len(frame):
        raise InputError("The data has no rows.")

    named = {"weights": weights, "cluster": cluster}
    keys, key_columns = _keys(frame, by)
    estimator = (taus if len(taus) > 1 else taus[0], solver, constraints, lasso, noncrossing)
    rows = {"frequencies": frequencies, "time": time, "unit": unit, "step": step}
    if any(own is not None for own in rows.values()) or _has_structure(formula, asked, cluster):
        rows |= {"weights": weights, "subset": subset}
        errors = asked | {"cluster": cluster} if wants_errors else None
        unused = [key for key in key_columns if str(key) not in formula_columns(formula)]
        frame = frame.drop(columns=unused) if has_dot(formula) else frame
        labels, outcomes, terms = _fit_apart(formula, frame, keys, rows, estimator, errors)
        tidy = _tidy(labels, outcomes, taus, wants_errors)
        tidy.attrs = about_groups(formula, terms, se, level, **named)
        return tidy
    method = choose_method(se, QUANTILE, clustered=cluster is not None, **options)
    order, sizes = _sort(keys) if subset is None else _sort_subset(keys, subset, frame)
    starts = sizes.cumsum() - sizes
    if cluster is not None:
        cluster = _in_order(per_row(cluster, "cluster", frame, None), order)
    if weights is not None and not isinstance(weights, str):
        weights = _in_order(per_row(weights, "weights", frame, None), order)
    frame = _columns_in_use(formula, frame, weights, key_columns)
    grouped = Grouped(formula, _in_order(frame, order), weights, sizes, starts)

    plain = partial(_fit_plain, taus, solver)
    fit: Callable[[Batch], Iterable[_Outcome]]
    fit = partial(_together, taus, plain) if solver == "auto" else partial(_one_by_one, plain)
    extended = constraints is not None or lasso is not None or noncrossing is not False
    if wants_errors or extended:
        in_full = partial(_fit_in_full, estimator, asked if wants_errors else None, cluster)
        fit = partial(_one_by_one, in_full)
        if method.se in ("nid", "auto") and solver == "auto" and cluster is None and not extended:
            method = replace(method, level=asked.get("level", method.level))
            fit = partial(_together_with_errors, taus, method, in_full)
    terms = {}
    outcomes = _fit_groups(grouped, partial(_noting_terms, terms, fit))
    if extended and all(outcome.error for outcome in outcomes):
        # A mistake in these options is raised by a fit of all rows too.
        fit_model(Model.from_formula(formula, grouped.frame, weights), *estimator)
    labels = keys.iloc[starts if order is None else order[starts]]
    tidy = _tidy(labels, outcomes, taus, wants_errors)
    tidy.attrs = about_groups(formula, terms, se, level, **named)
    return tidy


def _has_structure(formula: str, asked: dict[str, Any], cluster: Any) -> bool:
    """Whether a group needs more of its data than the arrays that a batch holds."""
    serial = asked.get("se") == "hac" or asked.get("bootstrap") == "block"
    nodes = (node for own in expand(formula, ("",)).variables for node in own.walk())
    lagged = any(is_call(node, "lag", "lead", "diff") for node in nodes)
    listed = cluster is not None and ways_of(cluster)[0] is not cluster
    return serial or lagged or listed or bool(asked.keys() & {*OF_SURVEYS, *OF_TIME})


def _fit_apart(
    formula: str,
    frame: pd.DataFrame,
    keys: pd.DataFrame,
    rows: dict[str, Any],
    estimator: tuple[Any, ...],
    errors: dict[str, Any] | None,
) -> tuple[pd.DataFrame, list[_Outcome], dict[str, dict[str, None]]]:
    """`rq` on each group's own frame. What goes wrong in every group is the caller's to mend."""
    order, sizes = _sort(keys)
    groups = np.split(np.arange(len(frame)) if order is None else order, sizes.cumsum()[:-1])
    outcomes, failures, terms = [], [], dict[str, dict[str, None]]()

    def within(group: Indices, what: str, value: Any) -> Any:
        if what == "cluster" and value is not None:
            return [within(group, "a cluster", own) for own in ways_of(value)]
        if isinstance(value, pd.Index | list | tuple) and what == "replicates":
            return [within(group, "a replicate", own) for own in value]
        if what == "replicates" and not isinstance(value, str):
            return np.asarray(value)[group]
        return value if np.ndim(value) == 0 else per_row(value, what, frame, group)

    for group in groups:
        try:
            own = {what: within(group, what, value) for what, value in rows.items()}
            fits = fit_model(Model.from_formula(formula, frame.iloc[group], **own), *estimator)
        except LpquantError as error:
            failures.append(error)
            outcomes.append(_Outcome((None,), None, 0, str(error)))
            continue
        asked = errors and {what: within(group, what, value) for what, value in errors.items()}
        outcomes.append(_outcome(fits, asked, (), failures))
        _noting_terms(terms, bool, fits.model.design)
    if len(failures) == len(groups):
        raise failures[0]
    return keys.iloc[[group[0] for group in groups]], outcomes, terms


def _noting_terms(terms: dict[str, dict[str, None]], fit: Any, batch: Any) -> Any:
    """Fit the batch, and gather the coefficients that each term of the formula has in it."""
    for term, names in formula_terms(batch.spec, batch.spec.terms).items():
        terms.setdefault(term, {}).update(dict.fromkeys(names))
    return fit(batch)


def _keys(frame: pd.DataFrame, by: Any) -> tuple[pd.DataFrame, list[Any]]:
    """The labels of each row, and the columns of the frame that they came from."""
    # A list with more items than there are columns holds labels, not names.
    is_names = isinstance(by, list | tuple) and not len(by) == len(frame) > frame.shape[1]
    if is_names or pd.api.types.is_scalar(by):
        names = by if is_names else [by]
        if by is None or not names:
            raise InputError("by must name at least one column. For a single fit, use rq.")
        columns = list(dict.fromkeys(resolve_column(frame, name) for name in names))
        return frame[columns], columns
    name = getattr(by, "name", None)
    return per_row(by, "by", frame, None).to_frame(name or "group"), []


def _columns_in_use(formula: str, frame: pd.DataFrame, weights: Any, keys: list[Any]) -> Any:
    """Only these need sorting. A dot leaves out the keys that are not named besides."""
    named = [weights] if isinstance(weights, str) else []
    if has_dot(formula):
        named += formula_columns(formula)
        return frame.drop(columns=[key for key in keys if str(key) not in named])
    named += bind(formula, frame, weights)[1]
    return frame[list(dict.fromkeys(resolve_column(frame, name) for name in named))]


def _sort(keys: pd.DataFrame) -> tuple[Indices | None, Indices]:
    """The order that puts the groups one after another, or None if they are; and their sizes."""
    try:
        groups = keys.reset_index(drop=True).groupby(list(keys), dropna=False, observed=True)
        codes = groups.ngroup().to_numpy()
    except TypeError as error:
        raise InputError(
            f"by must hold labels, such as text, numbers or dates: {error}."
        ) from error
    sizes = np.bincount(codes)
    if (codes[1:] >= codes[:-1]).all():
        return None, sizes
    # NumPy sorts 16-bit integers by radix, several times as fast.
    return np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable"), sizes


def _sort_subset(keys: pd.DataFrame, subset: Any, frame: pd.DataFrame) -> tuple[Indices, Indices]:
    """As `_sort`, with the rows outside the subset left out of the order."""
    chosen = np.flatnonzero(chosen_rows(subset, Evaluator(frame, (), {}, Rows.ALL)))
    if not chosen.size:
        raise InputError("No rows are left to fit: the subset is true of none.")
    order, sizes = _sort(keys.iloc[chosen])
    return _in_order(chosen, order), sizes


def _in_order(rows: Any, order: Indices | None) -> Any:
    return rows if order is None else rows.take(order)


def _fit_groups(grouped: Grouped, fit: Callable[[Batch], Iterable[_Outcome]]) -> list[_Outcome]:
    count = len(grouped.sizes)
    outcomes: list[Any] = [None] * count
    with Progress("Fitting groups", total=count) as progress:
        for batch in grouped.batches(np.arange(count)):
            if isinstance(batch, Failure):
                if not progress.done:
                    _raise_if_common(grouped, batch.error)
                outcomes[batch.group] = _Outcome((None,), None, 0, str(batch.error))
                progress.advance()
                continue
            for group, outcome in zip(batch.groups, fit(batch), strict=True):
                outcomes[group] = outcome
                progress.advance()
    if not any(outcome.nobs for outcome in outcomes) and (common := grouped.error_of(None)):
        raise common
    return outcomes


def _raise_if_common(grouped: Grouped, error: InputError) -> None:
    """A mistake in the formula is the caller's to mend, and no group's fault."""
    others = (None, len(grouped.sizes) - 1)
    if isinstance(error, FormulaError) and all(
        str(grouped.error_of(k)) == str(error) for k in others
    ):
        raise error


def _attempt(fit: Callable[[Batch, slice], _Outcome], batch: Batch, rows: slice) -> _Outcome:
    try:
        return fit(batch, rows)
    except LpquantError as error:
        if isinstance(error, CollinearError):
            error = with_cause(error, batch.spec, batch.X[rows])
        return _Outcome((None,), None, rows.stop - rows.start, str(error))


def _one_by_one(fit: Callable[[Batch, slice], _Outcome], batch: Batch) -> Iterator[_Outcome]:
    return (_attempt(fit, batch, rows) for rows in batch.spans())


def _together(
    taus: list[float], fit: Callable[[Batch, slice], _Outcome], batch: Batch
) -> Iterator[_Outcome]:
    """The groups in one call. `fit` says why any that is left has no fit."""
    spans = np.column_stack([batch.bounds[:-1], batch.bounds[1:]])
    coefs = batches.Batch(batch.X, batch.y, batch.weights).solve(taus, spans=spans, solver="auto")
    left: Any = np.isnan(coefs).any(axis=(1, 2)).tolist()
    for rows, own, is_left in zip(batch.spans(), coefs, left, strict=True):
        size = rows.stop - rows.start
        yield (
            _attempt(fit, batch, rows)
            if is_left
            else _Outcome(batch.spec.terms, [own.ravel()], size)
        )


@one_blas_thread
def _together_with_errors(
    taus: list[float], method: Method, fit: Callable[[Batch, slice], _Outcome], batch: Batch
) -> list[_Outcome]:
    """`nid` for the groups at once. `fit` takes those that need more care."""
    if len(batch.groups) < _STACKS_PAY_FROM:
        return list(_one_by_one(fit, batch))
    spans, terms = np.column_stack([batch.bounds[:-1], batch.bounds[1:]]), batch.spec.terms
    problems, sizes = batches.Batch(batch.X, batch.y, batch.weights), np.diff(batch.bounds)
    coefs, errors, flags = nid_fits(problems, spans, taus, method)
    values = np.empty((*coefs.shape, len(COLUMNS)))
    for size in np.unique(sizes):
        own = sizes == size
        values[own] = t_tests(coefs[own], errors[own], size - len(terms), method.level)
    left: Any = np.isnan(errors).any(axis=(1, 2)).tolist()

    remarks: dict[bytes, list[str]] = {}  # Groups with the same flags get the same warnings.
    outcomes = []
    for k, rows in enumerate(batch.spans()):
        if left[k]:
            outcomes.append(_attempt(fit, batch, rows))
            continue
        if (key := flags[k].tobytes()) not in remarks:
            example = fit_model(_model_of(batch, rows), taus, "auto", None, None, False)
            notes = example.summary(method.se).notes
            remarks[key] = [note for note in notes if ADVICE_ON_CROSSINGS not in note]
        size = rows.stop - rows.start
        count = len(taus) > 1 and count_crossings(Estimate.predict_rows, coefs[k], batch.X[rows])
        crossing = [f"{own} {ADVICE_ON_CROSSINGS}" for own in crossing_sentence(count, size)]
        note = " ".join([*remarks[key], *crossing, *batch.spec.notes]) or None
        outcomes.append(_Outcome(terms, [values[k].reshape(-1, len(COLUMNS))], size, None, note))
    return outcomes


def _model_of(batch: Batch, rows: slice, index: Any = None) -> Model:
    weights = None if batch.weights is None else batch.weights[rows]
    return Model(np.asfortranarray(batch.X[rows]), batch.y[rows], weights, batch.spec.terms, index)


def _fit_plain(taus: list[float], solver: str, batch: Batch, rows: slice) -> _Outcome:
    """The coefficients alone, without the cost of the objects that `rq` returns."""
    weights = None if batch.weights is None else batch.weights[rows]
    if weights is not None:
        rows_that_count(weights)
    problem = Problem(batch.X[rows], batch.y[rows], weights, batch.spec.terms)
    return _Outcome(batch.spec.terms, [one.coef for one in solve(problem, taus, solver)], problem.n)


def _fit_in_full(
    estimator: tuple[Any, ...],
    asked: dict[str, Any] | None,
    cluster: pd.Series | None,
    batch: Batch,
    rows: slice,
) -> _Outcome:
    labels = None if cluster is None else cluster.iloc[batch.rows[rows]]
    model = _model_of(batch, rows, None if labels is None else labels.index)
    asked = None if asked is None else asked | {"cluster": labels}
    return _outcome(fit_model(model, *estimator), asked, batch.spec.notes, [])


def _outcome(
    fits: Any, asked: dict[str, Any] | None, notes: Iterable[str], failures: list[LpquantError]
) -> _Outcome:
    model, estimates = fits.model, fits.coefs.ravel()
    if asked is None:
        return _Outcome(model.terms, [estimates], model.nobs)
    try:
        summary = fits.summary(**asked)
        values, note = summary.table.to_numpy(), " ".join([*summary.notes, *notes])
    except LpquantError as error:  # The estimates stand without their errors.
        failures.append(error)
        values = np.full((len(estimates), len(COLUMNS)), np.nan)
        values[:, 0], note = estimates, str(error)
    return _Outcome(model.terms, [values], model.nobs, None, note or None)


def _tidy(
    labels: pd.DataFrame, outcomes: list[_Outcome], taus: list[float], with_errors: bool
) -> pd.DataFrame:
    names = list(COLUMNS) if with_errors else ["estimate"]
    terms, values, nobs, errors, notes = zip(*outcomes, strict=True)
    widths = np.array([len(own) for own in terms])
    owners = np.repeat(np.arange(len(outcomes)), widths * len(taus))
    absent = [np.full((len(taus), len(names)) if with_errors else len(taus), np.nan)]
    stacked = np.concatenate([part for own in values for part in own or absent])
    columns = {
        "tau": np.repeat(np.tile(taus, len(outcomes)), widths.repeat(len(taus))),
        "term": _texts([term for own in terms for term in own * len(taus)]),
        **dict(zip(names, stacked.reshape(len(owners), -1).T, strict=True)),
        "nobs": np.array(nobs)[owners],
        "error": _texts(errors).take(owners),
        **({"note": _texts(notes).take(owners)} if with_errors else {}),
    }
    groups = {}
    for name, column in labels.items():
        while name in columns or name in groups:
            name = f"by_{name}"
        groups[name] = column.array.take(owners)
    return pd.DataFrame(groups | columns)


def _texts(texts: Any) -> Any:
    """pandas' own type for text, which before version 3 is object."""
    filled = [np.nan if text is None else text for text in texts]
    return pd.Series(filled, dtype=pd.Series([""]).dtype).array
