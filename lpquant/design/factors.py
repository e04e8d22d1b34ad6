"""The functions of a formula that make and rearrange factors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from lpquant.design.dates import Dates
from lpquant.design.frames import listing
from lpquant.design.labels import english_order
from lpquant.design.limits import MAX_COLUMNS, check_levels
from lpquant.design.scope import Rows, Site, flag, whole
from lpquant.design.values import (
    Factor,
    Logical,
    LongIntegers,
    Misuse,
    Value,
    labelled,
    merged,
    numbers,
)

_LEVELS_REMEDY = "Compute it as a column of the data first"


def as_factor(value: Value, name: str) -> Factor:
    """Give each distinct value a level. Text is left unsorted, for `in_order` to sort."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, Logical):
        return Factor(np.nan_to_num(value.values, nan=-1).astype(np.intp), ["FALSE", "TRUE"])
    if isinstance(value, LongIntegers):
        codes, distinct = pd.factorize(value.exact, sort=True)
        check_levels(name, len(distinct))
        return labelled(codes, distinct)
    values = value if isinstance(value, np.ndarray) else numbers(value)
    codes, distinct = pd.factorize(values.ravel(), sort=True)
    check_levels(name, len(distinct))
    if isinstance(value, Dates):
        clock = Dates(distinct, value.zone).on_the_clock()
        moments = np.round(clock * 86_400).astype("datetime64[s]").astype(str)
        distinct = np.array([m.removesuffix("T00:00:00").replace("T", " ") for m in moments])
    return labelled(codes.reshape(values.shape), distinct)


def with_levels(factor: Factor, levels: Sequence[str]) -> Factor:
    """Recode to the given levels; any other becomes missing."""
    if list(levels) == list(factor.levels):
        return Factor(factor.codes.astype(np.intp, copy=False), levels)
    position = {level: code for code, level in enumerate(levels)}
    return Factor(factor.lookup([position.get(level, -1) for level in factor.levels], -1), levels)


def used_levels(factor: Factor, name: str, rows: int | None = None) -> list[str]:
    """List the levels that occur, in their order; for text that is the alphabet's."""
    occurs = np.zeros(len(factor.levels) + 1, dtype=bool)
    occurs[factor.codes] = True
    used = np.flatnonzero(occurs[:-1])
    check_levels(name, len(used), rows)
    levels = [factor.levels[code] for code in used.tolist()]
    return sorted(levels, key=english_order) if factor.is_text else levels


def in_order(value: Value, name: str) -> Factor:
    factor = as_factor(value, name)
    return with_levels(factor, used_levels(factor, name))


def keep_or_make_factor(site: Site, x: Value) -> Factor:
    """R's as.factor which, unlike factor, keeps the unused levels of a factor."""
    return x if isinstance(x, Factor) and not x.is_text else in_order(x, site.text)


def texts(value: Value) -> list[str]:
    """Read an option such as c("a", "b") or 1:3 as the names of levels."""
    factor = as_factor(value, "A list of levels")
    return [factor.levels[code] for code in np.ravel(factor.codes) if code >= 0]


def factor(
    site: Site,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    *,
    ordered: Value | None = None,
) -> Factor:
    flag(ordered, "ordered")  # `layout` chooses the contrasts
    result = in_order(x, site.text)
    found = result.levels
    if levels is not None:
        wanted = texts(levels)
        if len(set(wanted)) < len(wanted):
            raise Misuse("a level is listed twice")
        if site.rows is Rows.ALL and found and not set(found) & set(wanted):
            raise Misuse(f"none of these levels is in the data, which has {listing(found)}")
        result = with_levels(result, wanted)
    elif labels is not None:
        result = _with_fitted_levels(site, result)
    return result if labels is None else _relabelled(result, labels)


def _with_fitted_levels(site: Site, factor: Factor) -> Factor:
    """Fix the levels at the fit, where the result depends on their positions."""
    levels = site.remember("levels", lambda: factor.levels, _LEVELS_REMEDY)
    if unseen := set(used_levels(factor, site.text)) - set(levels):
        raise Misuse(f"the fit did not see the level {listing(sorted(unseen))}")
    return with_levels(factor, levels)


def _relabelled(factor: Factor, labels: Value) -> Factor:
    names = texts(labels)
    if len(names) != len(factor.levels):
        raise Misuse(f"it has {len(names)} labels for {len(factor.levels)} levels")
    return merged(Factor(factor.codes, names))


def relevel(site: Site, x: Value, ref: Value) -> Factor:
    """Put a level first. As in R, a number counts along the levels and text names one."""
    factor = in_order(x, site.text)
    if not isinstance(ref, np.ndarray):
        return _reference_first(site, factor, ref)
    levels = site.remember("levels", lambda: factor.levels, 'Name the level, as in ref = "2"')
    position = whole(ref, 'ref, unless it names a level in quotes like "4",', 1, len(levels))
    return _reference_first(site, factor, Factor(np.array(position - 1), levels))


def _reference_first(site: Site, factor: Factor, reference: Value) -> Factor:
    names = texts(reference)
    if len(names) != 1:
        raise Misuse("the reference must be one level")
    if names[0] not in factor.levels and site.rows is not Rows.OTHER:
        raise Misuse(f"{names[0]!r} is not among the levels {listing(factor.levels)}")
    return with_levels(factor, list(dict.fromkeys([*names, *factor.levels])))


def categorical(
    site: Site, x: Value, contrast: Value | None = None, *, levels: Value | None = None
) -> Factor:
    """C(g) and statsmodels' C(g, Treatment("b")). `layout` applies any other contrast."""
    result = factor(site, x, levels)
    return result if contrast is None else _reference_first(site, result, contrast)


def treatment(reference: Value) -> Value:
    return reference


def cut(
    site: Site,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
) -> Value:
    values, edges = numbers(x), np.sort(numbers(breaks), axis=None)
    if edges.size == 1:
        count = whole(breaks, "the number of intervals", 2, MAX_COLUMNS)
        edges = site.remember(
            "breaks",
            lambda: _even_breaks(site.observed(values), count),
            "Give them, as in breaks = c(0, 10, 20)",
        )
    if not (2 <= edges.size <= MAX_COLUMNS + 1 and (edges[1:] > edges[:-1]).all()):
        raise Misuse(
            f"the breaks must be distinct numbers that make 1 to {MAX_COLUMNS:,} intervals"
        )
    closed_right, closed_ends = flag(right, "right", True), flag(include_lowest, "include.lowest")

    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    if closed_ends:
        codes = np.where(
            values == edges[0], 0, np.where(values == edges[-1], edges.size - 2, codes)
        )
    codes = np.where(codes < edges.size - 1, codes, -1)

    digits = 3 if dig_lab is None else whole(dig_lab, "dig.lab", 1, 17)
    intervals = Factor(codes, _interval_names(edges, digits, closed_right, closed_ends))
    if isinstance(labels, Logical) and not flag(labels, "labels"):
        return np.where(codes < 0, np.nan, codes + 1.0)
    return intervals if labels is None else _relabelled(intervals, labels)


def _even_breaks(x: np.ndarray, count: int) -> np.ndarray:
    """Equal intervals, with the outer limits moved out by 0.1% of the range, as R documents."""
    edges = np.linspace(x.min(), x.max(), count + 1)
    edges[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000
    return edges


def _interval_names(edges: np.ndarray, digits: int, right: bool, closed_ends: bool) -> list[str]:
    for precision in range(digits, 18):
        ends = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    if (ends[0], ends[-1]) == ("-Inf", "Inf"):
        ends[-1] = " Inf"  # R pads the two to one width
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed_ends and right:
        names[0] = "[" + names[0][1:]
    elif closed_ends:
        names[-1] = names[-1][:-1] + "]"
    return names


def interaction(
    site: Site,
    *values: Value,
    drop: Value | None = None,
    sep: Value | None = None,
    lex_order: Value | None = None,
) -> Factor:
    """One level for each combination that occurs, the first factor varying fastest."""
    flag(drop, "drop")  # a fit drops the unused levels in any case, as R's does
    joints, lexical = ["."] if sep is None else texts(sep), flag(lex_order, "lex.order")
    if len(joints) != 1:
        raise Misuse("sep must be one piece of text")
    result, *others = (in_order(value, site.text) for value in values)
    for other in others:
        fast, slow = (other, result) if lexical else (result, other)
        size = len(fast.levels)
        absent = (fast.codes < 0) | (slow.codes < 0)
        codes, pairs = pd.factorize(
            np.where(absent, np.nan, slow.codes * size + fast.codes).ravel(), sort=True
        )
        check_levels(site.text, len(pairs))
        names = ([fast.levels[p % size], slow.levels[p // size]] for p in map(int, pairs))
        result = merged(Factor(codes, [joints[0].join(n[::-1] if lexical else n) for n in names]))
    return result


def as_character(site: Site, x: Value) -> Factor:
    result = as_factor(x, site.text)
    return Factor(result.codes, result.levels, is_text=True)


def as_numeric(site: Site, x: Value) -> np.ndarray:
    """As in R: text is read as numbers, and a factor gives the positions of its levels."""
    if site.knows("levels"):  # a factor at the fit, whatever new data store it as
        x = in_order(x, site.text)
    if not isinstance(x, Factor) or x.numbers is not None:
        return numbers(x)
    if x.is_text:
        parsed = pd.to_numeric(pd.Series(x.levels, dtype=object), errors="coerce")
        return x.lookup(parsed.to_numpy(dtype=float), np.nan)
    codes = _with_fitted_levels(site, x).codes
    return np.where(codes < 0, np.nan, codes + 1.0)
