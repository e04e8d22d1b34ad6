"""Average effects of the data's variables, through whatever terms the formula makes of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.design import Spec, as_frame, factor_columns, resolve_column
from lpquant.design.effects import Outcome, Variable, repeated
from lpquant.design.frames import listing, per_row, suggestion
from lpquant.design.sample import read_weights
from lpquant.design.terms import names_in
from lpquant.design.values import Basis, Factor, Logical, Value, numbers
from lpquant.errors import InputError
from lpquant.inference.covariance import Covariance
from lpquant.inputs.model import Model
from lpquant.results.prediction import gradients
from lpquant.results.protocol import Estimate
from lpquant.results.quantities import COLUMNS, Quantities, errors_of, listed
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats, Indices

MOST_EFFECTS = 100_000
# Rows worked out at once, which keeps their arrays in the cache and bounds the memory.
_CHUNK = 2**15


class _Rows(NamedTuple):
    """The rows to average over. Within each group the `shares` sum to one."""

    frame: pd.DataFrame
    shares: Floats
    groups: Indices
    labels: list[tuple[Any, ...]]

    def average(self, values: Callable[[pd.DataFrame], Iterator[Floats]]) -> Floats:
        """By matrix, group and column, the means of matrices that have a line for each row."""
        total: Any = 0.0
        for start in range(0, len(self.frame), _CHUNK):
            rows = slice(start, start + _CHUNK)
            chunk = self.frame if len(self.frame) <= _CHUNK else self.frame.iloc[rows]
            total = total + np.array([self._sums(own, rows) for own in values(chunk)])
        return total

    def _sums(self, values: Floats, rows: slice) -> Floats:
        shares, count = self.shares[rows], len(self.labels)
        if count == 1:
            return (shares @ values)[None]
        return np.transpose([np.bincount(self.groups[rows], shares * v, count) for v in values.T])


class _Effect(NamedTuple):
    """A variable's slope, for which its `spread` sets the steps, or its `values` less the first."""

    variable: Variable
    terms: list[str]
    values: Value | None = None
    spread: float = 1.0

    def average(self, rows: _Rows, outcome: Outcome) -> Floats:
        """A row for each term and group."""
        variable, values = self.variable, self.values

        def each(frame: pd.DataFrame) -> Iterator[Floats]:
            if values is None:
                yield variable.slopes(frame, outcome, self.spread)
                return
            encode = variable.encoder(frame, outcome)
            yield from (encode(repeated(values, k, len(frame))) for k in range(len(self.terms) + 1))

        if values is not None and variable.spec.model.right_names == (variable.name,):
            one = _Rows(rows.frame.iloc[:1], np.ones(1), rows.groups, [()])  # All rows are alike.
            means = one.average(each).repeat(len(rows.labels), axis=1)
        else:
            means = rows.average(each)
        if not np.isfinite(means).all():
            raise InputError(f"The model has no finite prediction at a value of {variable.name}.")
        return np.vstack(list(means if values is None else means[1:] - means[0]))


@one_blas_thread
def margins(
    fit: Estimate,
    variables: Sequence[Any],
    at: Mapping[str, Any] | None,
    by: Any,
    newdata: Any,
    weights: Any,
    options: dict[str, Any],
    known: Covariance | None = None,
) -> Quantities:
    """What ``fit.margins()`` runs. The options are described there."""
    model = fit.model
    if model.design is None:
        raise InputError("margins needs a fit from a formula. For a fit from arrays, use contrast.")
    if model.design.spec.has_lags:
        raise InputError(
            "With lags, an effect is spread over time and has no one margin. Use contrast, as in "
            "contrast('x + lag(x)') for the effect of a lasting change."
        )
    spec, linear = model.design.spec, fit.predict_rows is Estimate.predict_rows
    asked: dict[str, Any] = {}
    absorbed = names_in(chain(*spec.model.absorbed))
    for own in listed(variables) or [name for name in spec.variables if name not in absorbed]:
        asked |= own if isinstance(own, Mapping) else {str(own): None}
    if not isinstance(at := {} if at is None else at, Mapping):
        raise InputError(f"at must map variables to values, as in at={{'age': 40}}, not {at!r}.")
    _check_variables(spec, asked, at)
    rows, by_names = _rows(model, spec, newdata, weights, by)
    seen = rows.frame if newdata is None or not model.in_memory else _rows(model, spec)[0].frame
    effects = [_effect(Variable(spec, name, linear), own, seen) for name, own in asked.items()]
    grids = [list(own) if pd.api.types.is_list_like(own) else [own] for own in at.values()]
    count = math.prod([len(rows.labels), sum(len(own.terms) for own in effects), *map(len, grids)])
    if not 0 < count <= MOST_EFFECTS:
        raise InputError(f"That makes {count:,} effects. Ask for 1 to {MOST_EFFECTS:,}.")
    settings = {own: _set(rows, spec, dict(zip(at, own, strict=True))) for own in product(*grids)}

    errors = errors_of(fit, known, **options)
    work = partial(_linear, fit.coefs) if linear else partial(_nonlinear, fit, errors[0])
    found = [[work(effect, own) for own in settings.values()] for effect in effects]
    estimates, slopes = (
        np.concatenate([_by_term([part[i] for part in own], len(rows.labels)) for own in found])
        for i in range(2)
    )
    terms = [term for effect in effects for term in effect.terms]
    labels = [(term, *own, *group) for term, own, group in product(terms, settings, rows.labels)]
    what = f"Average effects on {spec.response}, over {len(rows.frame):,} rows"
    if weights is None:
        weights = newdata is None and model.weights is not None
    what += "" if weights is False else ", weighted"
    return Quantities(fit, errors, what, _index(labels, list(at), by_names), estimates.T, slopes)


def _check_variables(spec: Spec, asked: Mapping[str, Any], at: Mapping[str, Any]) -> None:
    if not asked:
        raise InputError("The model has no variable, so it has no effects.")
    for name in asked.keys() & names_in(chain(*spec.model.absorbed)):
        raise InputError(f"{name} is absorbed, so its effects have no errors. See fit.effects.")
    for name in (*asked, *at):
        if name not in spec.variables:
            hint = suggestion(str(name), spec.variables) or f"They are {listing(spec.variables)}."
            raise InputError(
                f"{name!r} is not among the columns that the model's terms use. {hint}"
            )


def _rows(
    model: Model, spec: Spec, newdata: Any = None, weights: Any = None, by: Any = None
) -> tuple[_Rows, list[str]]:
    """The complete rows of positive weight, and the names of what groups them."""
    assert model.design is not None
    column: Callable[[Any, str], pd.Series]
    if newdata is None:
        model.require_rows("margins", "Give newdata, such as a sample of the rows")
        frame, column = model.design.frame, model.design.per_row
        shares = model.with_weightless(model.weights, 0.0) if model.weights is not None else None
        shares = np.ones(len(frame)) if shares is None else shares
    else:
        frame = as_frame(newdata)
        column = partial(per_row, frame=frame, kept=None)
        shares = 1.0 - np.isnan(spec.encode(frame)[0]).any(axis=1)
    if weights is not None:
        given = 1.0 if weights is False else read_weights(column(weights, "weights"), frame, None)
        shares = np.where(shares > 0.0, given, 0.0)
    if not (kept := shares > 0.0).any():
        raise InputError("There is no complete row of positive weight to average over.")
    rows = slice(None) if kept.all() else kept
    frame, shares = frame if kept.all() else frame[kept], shares[rows] / np.nanmax(shares)
    if by is None:
        return _Rows(frame, shares / shares.sum(), np.empty(0, int), [()]), []

    is_names = isinstance(by, list | tuple) and 0 < len(by) < len(kept)
    keys = {
        str(own if isinstance(own, str) else getattr(own, "name", None) or "group"): column(
            own, "by"
        ).array[rows]
        for own in (by if is_names else [by])
    }
    grouped = pd.DataFrame(keys).groupby(list(keys), dropna=False, observed=True)
    groups, labels = grouped.ngroup().to_numpy(), grouped.size().index.to_frame()
    shares = shares / np.bincount(groups, shares)[groups]
    return _Rows(frame, shares, groups, list(labels.itertuples(False, None))), list(keys)


def _set(rows: _Rows, spec: Spec, setting: dict[str, Any]) -> _Rows:
    """The same rows, with these values in all of them."""
    if not setting:
        return rows
    frame = rows.frame.copy(deep=False)
    for name, value in setting.items():
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise InputError(f"at must give {name!r} a value or a list of them, not {value!r}.")
        is_text = isinstance(value, str)  # One level is far quicker to read than a text a row.
        own = (
            pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [value]) if is_text else value
        )
        frame[resolve_column(frame, name)] = own
    if np.isnan(spec.encode(frame.iloc[:1])[0]).any():
        raise InputError(f"The model has no prediction at {setting}.")
    return rows._replace(frame=frame)


def _effect(variable: Variable, values: Any, frame: pd.DataFrame) -> _Effect:
    """Levels, and numbers that are all 0 or 1, are compared. Other numbers have a slope."""
    name, spec = variable.name, variable.spec
    if values is not None:
        names, value = variable.given(
            list(values) if pd.api.types.is_list_like(values) else [values]
        )
    elif spec.kinds[name].columns:
        raise InputError(f"{name} is a matrix, whose columns have no one effect. Use contrast.")
    elif "text" in spec.kinds[name].name:
        names, value = variable.levels(frame)
    elif isinstance(value := variable.read(frame), Logical):
        names, value = variable.given([False, True])
    elif isinstance(value, Factor | Basis) or name in factor_columns(spec.formula):
        names, value = variable.levels(frame)
    else:
        return _of_numbers(variable, numbers(value))
    return _Effect(variable, [f"{name}: {level} - {names[0]}" for level in names[1:]], value)


def _of_numbers(variable: Variable, x: Floats) -> _Effect:
    name, spec, unit = variable.name, variable.spec, np.array([0.0, 1.0])
    if variable.is_straight or (np.ptp(x) == 1.0 and np.isin(x, unit).all()):
        return _Effect(variable, [name], unit)
    for node in variable.nodes:
        if node.text in spec.levels:
            raise variable.has_no_slope(f"through {node.text}")
    return _Effect(variable, [name], None, np.abs(x - x.mean()).mean() or abs(x[0]) or 1.0)


def _linear(coefs: Floats, effect: _Effect, rows: _Rows) -> tuple[Floats, Floats]:
    """The estimates by effect and fit, and their gradients: the average change of the design."""
    columns = effect.variable.columns
    means = effect.average(rows, lambda X, o: X if o is None else np.column_stack([X, o]))
    change = np.zeros((len(means), coefs.shape[1]))
    change[:, columns], of_offset = means[:, : len(columns)], means[:, len(columns) :].sum(axis=1)
    return change @ coefs.T + of_offset[:, None], change[:, None].repeat(len(coefs), axis=1)


def _nonlinear(
    fit: Estimate, covariance: Covariance, effect: _Effect, rows: _Rows
) -> tuple[Floats, Floats]:
    def effects(coefs: Floats) -> Floats:
        return effect.average(
            rows, lambda X, o: fit.predict_rows(X, coefs) + (0.0 if o is None else o[:, None])
        )

    scales = np.nan_to_num(covariance.std_errors(np.eye(fit.coefs.shape[1])))
    slopes = [gradients(effects, *own) for own in zip(fit.coefs, scales, strict=True)]
    return effects(fit.coefs), np.stack(slopes, axis=1)


def _by_term(settings: list[Floats], groups: int) -> Floats:
    """From each setting's rows by term and group, rows by term, setting and group."""
    if len(settings) == 1:
        return settings[0]
    shape = settings[0].shape[1:]
    return np.stack([own.reshape(-1, groups, *shape) for own in settings], 1).reshape(-1, *shape)


def _index(labels: list[tuple[Any, ...]], at: list[str], by: list[str]) -> pd.Index:
    if not at and not by:
        return pd.Index([term for (term,) in labels], name="term")
    names = ["term"]
    for prefix, name in [*product(["at_"], at), *product(["by_"], by)]:
        names.append(prefix + name if name in ("tau", *names, *COLUMNS) else name)
    return pd.MultiIndex.from_tuples(labels, names=names)
