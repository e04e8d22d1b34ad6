"""qss and ps. In the design they leave only their x and its level: the fit chooses the basis."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lpquant.design import factors
from lpquant.design.dates import Dates
from lpquant.design.scope import Rows, Site, whole
from lpquant.design.terms import Terms
from lpquant.design.values import Basis, Factor, Logical, Misuse, Value, numbers
from lpquant.errors import FormulaError

MOST_SEGMENTS, _SEGMENTS, _MOST_LEVELS = 500, 30, 200
_SLOPES, _BENDS = {"": 0, "I": 1, "D": -1}, {"": 0, "V": 1, "C": -1}
# R's names for the signs of the slope and of its change.
_CONSTRAINTS = {b + s or "N": (_SLOPES[s], _BENDS[b]) for b in _BENDS for s in _SLOPES}


class Smooth(NamedTuple):
    """A smooth term's options. `penalty` is λ, or NaN if the fit is to choose it."""

    text: str
    penalty: float
    slope: int
    bend: int
    segments: int
    order: int
    is_date: int
    levels: tuple[str, ...]

    @classmethod
    def of(cls, text: str, memory: Mapping[tuple[str, str], Any]) -> "Smooth":
        penalty, *counts = memory[text, "options"].tolist()
        return cls(text, penalty, *map(int, counts), tuple(memory.get((text, "by"), ())))  # type: ignore[call-arg, arg-type]


def qss(
    site: Site,
    x: Value,
    constraint: Value | None = None,
    lambda_: Value | None = None,
    *,
    by: Value | None = None,
) -> Basis:
    """Straight between the distinct x, with the penalty ½λ Σ |change of slope|."""
    return _smooth(site, x, constraint, lambda_, by, 0, 2)


def ps(
    site: Site,
    x: Value,
    *,
    constraint: Value | None = None,
    lambda_: Value | None = None,
    by: Value | None = None,
    segments: Value | None = None,
    order: Value | None = None,
) -> Basis:
    """Cubic B-splines, with the penalty ½λ Σ |difference of their coefficients|."""
    count = _SEGMENTS if segments is None else whole(segments, "segments", 1, MOST_SEGMENTS)
    differences = 3 if order is None else whole(order, "order", 1, 3)
    return _smooth(site, x, constraint, lambda_, by, count, differences)


def _smooth(
    site: Site, x: Value, constraint: Any, penalty: Any, by: Any, segments: int, order: int
) -> Basis:
    values = site.column(x)
    name = "N" if constraint is None else "".join(factors.texts(constraint))
    if name not in _CONSTRAINTS:
        raise Misuse(f"constraint must be one of {', '.join(map(repr, _CONSTRAINTS))}")
    given = np.array(np.nan) if penalty is None else numbers(penalty)
    if penalty is not None and not (given.size == 1 and 0.0 <= given.item() < np.inf):
        raise Misuse("lambda must be one finite number, 0 or more")
    options = [given.item(), *_CONSTRAINTS[name], segments, order, isinstance(x, Dates)]
    site.remember("options", lambda: np.array(options, float), "")
    codes = np.zeros(values.size) if by is None else _level_codes(site, by)
    if site.knows("ranges") and site.rows is Rows.OTHER:
        _check_range(site, values, codes)
    return Basis(values[:, None] if by is None else np.column_stack([values, codes]))


def _level_codes(site: Site, by: Value) -> np.ndarray:
    if not (site.knows("by") or isinstance(by, Factor | Logical)):
        raise Misuse("by must be a factor or text. For a curve at each value, write by = factor(g)")
    factor = factors.as_factor(by, site.text)
    if factor.codes.shape != site.index.shape:
        raise Misuse("by must be a column, without quotes")
    levels = site.remember("by", lambda: factors.used_levels(factor, site.text), "")
    if len(levels) > _MOST_LEVELS:
        raise Misuse(f"by has {len(levels):,} levels, and the limit is {_MOST_LEVELS}")
    codes = factors.with_levels(factor, levels).codes
    if (unseen := (codes < 0) & (factor.codes >= 0)).any():
        raise _no_curve(factor.levels[factor.codes[unseen.argmax()]])
    return np.where(codes < 0, np.nan, codes)


def _check_range(site: Site, x: np.ndarray, codes: np.ndarray) -> None:
    """The fit leaves each level's range in memory: NaN if none of its rows counted."""
    known, ranges = ~np.isnan(codes), np.reshape(site.memory[site.text, "ranges"], (-1, 2))
    low, high = ranges[codes[known].astype(int)].T
    if np.isnan(low).any():
        raise _no_curve(site.memory[site.text, "by"][int(codes[known][np.isnan(low).argmax()])])
    if beyond := np.count_nonzero((x[known] < low) | (x[known] > high)):
        site.cautions.append(
            f"{site.text} is extrapolated in {beyond:,} of {x.size:,} rows, which lie beyond the "
            "data's range. The curves go on straight there, and may cross. Do not rely on them."
        )


def _no_curve(level: str) -> Misuse:
    return Misuse(f"the fit has no curve for the level {level!r}, which it did not see")


def check_smooths(model: Terms, allowed: bool) -> None:
    if not (smooths := Counter(model.smooths)):
        return
    uses, terms = Counter(node for term in model.terms for node in term), set(model.terms)
    for node, count in smooths.items():
        if not allowed:
            raise FormulaError(
                f"{node.text} is a penalised curve, which only rq fits, on data in memory and "
                "without absorbed effects. For a spline of fixed flexibility, write ns(x, df = 4)."
            )
        if count > 1 or uses[node] > 1 or (node,) not in terms:
            raise FormulaError(
                f"{node.text} must be a term by itself. For a curve at each level of a factor, "
                "give it by = g."
            )
