"""Every operator and function that a formula may use, with R's meaning."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from lpquant.design import bases, factors, lags, smooths
from lpquant.design.dates import Dates, parse_dates
from lpquant.design.limits import MAX_COLUMNS
from lpquant.design.scope import Rows, Site, flag, whole
from lpquant.design.values import (
    Factor,
    Logical,
    Misuse,
    Value,
    is_missing,
    is_words,
    merged,
    numbers,
)

Function = Callable[..., Any]
_SUMMARY_REMEDY = "Compute the number first and write it in the formula"


def _logical(truth: np.ndarray, missing: np.ndarray | bool = False) -> Logical:
    return Logical(np.where(missing, np.nan, truth))


def _elementwise(function: Function) -> Function:
    return lambda x: function(numbers(x))


def _arithmetic(function: Function) -> Function:
    return lambda a, b: function(*map(numbers, _in_one_zone(a, b)))


def _in_one_zone(a: Value, b: Value) -> tuple[Value, Value]:
    """Beside time stamps, a plain date is read on their clock."""
    if isinstance(a, Dates) and isinstance(b, Dates):
        return a.in_zone(b.zone), b.in_zone(a.zone)
    return a, b


def _dates_of(text: Factor) -> Dates:
    dates = parse_dates(text.levels)
    return Dates(text.lookup(dates.values, np.nan), dates.zone)


def _comparison(function: Function) -> Function:
    def compare(site: Site, a: Value, b: Value) -> Logical:
        if isinstance(a, Dates) or isinstance(b, Dates):
            a, b = _in_one_zone(*(_dates_of(x) if isinstance(x, Factor) else x for x in (a, b)))
        missing = is_missing(a) | is_missing(b)
        if not (is_words(a) or is_words(b)):
            a, b = numbers(a), numbers(b)
            return _logical(function(a, b), is_missing(a) | is_missing(b))
        if function not in (np.equal, np.not_equal):
            raise Misuse("text and factors are compared with ==, != or %in% only")
        left, right = (factors.as_factor(side, site.text) for side in (a, b))
        recoded = factors.with_levels(right, left.levels)
        return _logical(function(left.codes, recoded.codes), missing)

    return compare


def _is_in(x: Value, table: Value) -> Logical:
    if isinstance(x, Dates) and isinstance(table, Factor):
        table = _dates_of(table)
    x, table = _in_one_zone(x, table)
    if not (is_words(x) or is_words(table)):
        return _logical(np.isin(numbers(x), numbers(table)))
    wanted, factor = set(factors.texts(table)), factors.as_factor(x, "The left side of %in%")
    return _logical(factor.lookup([level in wanted for level in factor.levels], False))


def _not(x: Value) -> Logical:
    return _logical(numbers(x) == 0, is_missing(x))


def _and(a: Value, b: Value) -> Logical:
    """One FALSE settles the answer, even if the other side is missing."""
    false = (numbers(a) == 0) | (numbers(b) == 0)
    return _logical(~false, ~false & (is_missing(a) | is_missing(b)))


def seq(
    start: Value, to: Value, by: Value | None = None, *, length_out: Value | None = None
) -> np.ndarray:
    if any(numbers(value).size != 1 for value in (start, to, by) if value is not None):
        raise Misuse("a sequence runs between two numbers. For a product of columns, write a * b")
    first, last = numbers(start).item(), numbers(to).item()
    if length_out is not None:
        if by is not None:
            raise Misuse("give by or length.out, not both")
        return np.linspace(first, last, whole(length_out, "length.out", 1, MAX_COLUMNS))
    step = np.copysign(1.0, last - first) if by is None else numbers(by).ravel()[0]
    steps = (last - first) / step + 1e-10  # so that rounding does not lose the last value
    if not 0 <= steps < MAX_COLUMNS:
        raise Misuse(f"a sequence must have from 1 to {MAX_COLUMNS:,} values")
    return np.clip(first + step * np.arange(int(steps) + 1), *sorted([first, last]))


def combine(*items: Value) -> Value:
    if sum(is_missing(item).size for item in items) > MAX_COLUMNS:
        raise Misuse(f"a list holds at most {MAX_COLUMNS:,} values")
    if any(isinstance(item, Factor) for item in items):
        names = [name for item in items for name in factors.texts(item)]
        return merged(Factor(np.arange(len(names)), names, is_text=True))
    values = np.concatenate([numbers(item).ravel() for item in items])
    return Logical(values) if all(isinstance(item, Logical) for item in items) else values


def ifelse(site: Site, test: Value, yes: Value, no: Value) -> Value:
    chosen, missing = numbers(test) != 0, is_missing(test)
    if is_words(yes) or is_words(no) or (isinstance(yes, Factor) and isinstance(no, Factor)):
        a, b = (factors.as_factor(branch, site.text) for branch in (yes, no))
        levels = list(dict.fromkeys([*a.levels, *b.levels]))
        codes = np.where(chosen, *(factors.with_levels(f, levels).codes for f in (a, b)))
        return Factor(np.where(missing, -1, codes), levels, is_text=True)
    values = np.where(missing, np.nan, np.where(chosen, numbers(yes), numbers(no)))
    return Logical(values) if isinstance(yes, Logical) and isinstance(no, Logical) else values


def log(x: Value, base: Value | None = None) -> np.ndarray:
    if base is None:
        return np.log(numbers(x))
    if numbers(base).ndim == 0 and (exact := {2: np.log2, 10: np.log10}.get(numbers(base).item())):
        return exact(numbers(x))
    return np.log(numbers(x)) / np.log(numbers(base))


def round_to(x: Value, digits: Value | None = None) -> np.ndarray:
    """Take the nearer of the two candidates, as R documents: 0.15 gives 0.1, not NumPy's 0.2."""
    places = 0 if digits is None else whole(digits, "digits", -15, 15)
    if places == 0:
        return np.rint(numbers(x))
    values, unit = numbers(x), 10.0**places
    below, above = np.floor(values * unit), np.ceil(values * unit)
    short, over = values - below / unit, above / unit - values
    return np.where((short < over) | ((short == over) & (below % 2 == 0)), below, above) / unit


def as_date(x: Value) -> Dates:
    x = _dates_of(x) if isinstance(x, Factor) else x
    return Dates(np.floor(x.on_the_clock() if isinstance(x, Dates) else numbers(x)))


def _parallel(missing_wins: Function, missing_loses: Function) -> Function:
    def extreme(first: Value, *others: Value, na_rm: Value | None = None) -> np.ndarray:
        function = missing_loses if flag(na_rm, "na.rm") else missing_wins
        return reduce(function, map(numbers, others), numbers(first))

    return extreme


def _summary(function: Function) -> Function:
    def summarise(site: Site, x: Value, *, na_rm: Value | None = None) -> np.ndarray:
        values = numbers(x)
        if not flag(na_rm, "na.rm", True) and np.isnan(values).any() and site.rows is Rows.ALL:
            raise Misuse("it has missing values. Use na.rm = TRUE")
        return site.remember("value", lambda: function(site.observed(values)), _SUMMARY_REMEDY)

    return summarise


def quantile(
    site: Site, x: Value, probs: Value | None = None, na_rm: Value | None = None
) -> np.ndarray:
    shares = np.linspace(0, 1, 5) if probs is None else numbers(probs)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise Misuse("probs must be a list of numbers from 0 to 1")
    return _summary(partial(np.quantile, q=shares))(site, x, na_rm=na_rm)


def _variance(x: np.ndarray) -> float:
    if x.size < 2:
        raise Misuse("it needs two values or more")
    return x.var(ddof=1)


PREFIX_OPERATORS: dict[str, Function] = {
    "(": lambda x: x,
    "+": _elementwise(np.positive),
    "-": _elementwise(np.negative),
    "!": _not,
}
OPERATORS: dict[str, Function] = {
    "+": _arithmetic(np.add),
    "-": _arithmetic(np.subtract),
    "*": _arithmetic(np.multiply),
    "/": _arithmetic(np.divide),
    "^": _arithmetic(np.power),
    "%%": _arithmetic(np.mod),
    "%/%": _arithmetic(np.floor_divide),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "&": _and,
    "|": lambda a, b: _not(_and(_not(a), _not(b))),
    "%in%": _is_in,
    ":": seq,
}

_SAME_IN_NUMPY = "sqrt exp expm1 log2 log10 log1p abs sign floor trunc sin cos tan sinh cosh tanh"
_NUMPY_NAMES = {name: name for name in _SAME_IN_NUMPY.split()} | {
    "ceiling": "ceil",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
}
SUMMARIES: dict[str, Function] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "range": _summary(partial(np.quantile, q=[0, 1])),
    "sum": _summary(np.sum),
    "var": _summary(_variance),
    "sd": _summary(lambda x: np.sqrt(_variance(x))),
    "quantile": quantile,
}
# The parameters that may be columns. Any other is an option, the same for all rows.
COLUMN_PARAMETERS = {"x", "a", "b", "base", "test", "yes", "no", "by"}
FUNCTIONS: dict[str, Function] = {
    **{name: _elementwise(getattr(np, own)) for name, own in _NUMPY_NAMES.items()},
    **PREFIX_OPERATORS,
    "I": lambda x: x,
    "offset": _elementwise(np.asarray),
    "log": log,
    "round": round_to,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "ifelse": ifelse,
    "is.na": lambda x: _logical(is_missing(x)),
    "c": combine,
    "seq": seq,
    **SUMMARIES,
    "as.numeric": factors.as_numeric,
    "as.double": factors.as_numeric,
    "as.integer": lambda site, x: np.trunc(factors.as_numeric(site, x)),
    "as.logical": lambda x: _not(_not(x)),
    "as.character": factors.as_character,
    "as.Date": as_date,
    "factor": factors.factor,
    "ordered": lambda site, x, levels=None, labels=None: factors.factor(site, x, levels, labels),
    "as.ordered": factors.keep_or_make_factor,
    "as.factor": factors.keep_or_make_factor,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "cut": factors.cut,
    "lag": lags.lag,
    "lead": lags.lead,
    "diff": lags.diff,
    "scale": bases.scale,
    "cbind": bases.cbind,
    "poly": bases.poly,
    "polym": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "qss": smooths.qss,
    "ps": smooths.ps,
    # As statsmodels' users write them.
    **{f"np.{own}": _elementwise(getattr(np, own)) for own in [*_NUMPY_NAMES.values(), "log"]},
    "np.square": _elementwise(np.square),
    "np.power": OPERATORS["^"],
    "np.minimum": _arithmetic(np.minimum),
    "np.maximum": _arithmetic(np.maximum),
    "np.where": ifelse,
    "C": factors.categorical,
    "Treatment": factors.treatment,
}
