"""cbind, and scale, poly, bs and ns, which learn from the fit's rows and replay on others."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lpquant.design.contrasts import Recurrence
from lpquant.design.limits import check_size
from lpquant.design.scope import Site, flag, whole
from lpquant.design.values import Basis, Logical, Misuse, Value, numbers

MAX_DEGREE = 25
MAX_SPLINE_COLUMNS = 1_000
_KNOTS_REMEDY = "Give knots = c(...) and Boundary.knots = c(low, high)"


def scale(
    site: Site, x: Value, center: Value | None = None, scale: Value | None = None
) -> np.ndarray:
    """Not formulaic's, where one missing value spoils all rows and large values overflow."""
    remedy = "Give the numbers, as in scale(x, center = 10, scale = 2)"
    values = site.column(x)
    if center is not None and not isinstance(center, Logical):
        values = values - _one_number(center, "center")
    elif flag(center, "center", True):
        values = values - site.remember("mean", lambda: site.observed(values).mean(), remedy)
    if scale is not None and not isinstance(scale, Logical):
        return values / _one_number(scale, "scale")
    if flag(scale, "scale", True):
        return values / site.remember("spread", lambda: _spread(site.observed(values)), remedy)
    return values


def _one_number(value: Value, name: str) -> float:
    if numbers(value).size != 1:
        raise Misuse(f"{name} must be TRUE, FALSE or one number")
    return numbers(value).item()


def _spread(x: np.ndarray) -> float:
    if np.ptp(x) == 0:
        raise Misuse("its values are all the same")
    largest = np.abs(x).max()  # divided out, so that squares neither overflow nor vanish
    return largest * np.sqrt(np.sum((x / largest) ** 2) / (x.size - 1))


def cbind(site: Site, *parts: Value, names: Sequence[str] = ()) -> Basis:
    """Columns side by side. `names` has each argument's keyword or column, or else is blank."""
    columns, suffixes = [], list[str]()
    for part, name in zip(parts, names, strict=True):
        if isinstance(part, Basis):
            columns.append(part.values)
            suffixes += part.suffixes if part.names else [""] * len(part.suffixes)
        else:
            columns.append(np.broadcast_to(numbers(part), site.index.shape))
            suffixes.append(name)
    check_size(len(site.index), len(suffixes), 2)
    # R would give several columns one name. Here those get their numbers.
    counts = Counter(suffixes)
    numbered = (name if counts[name] == 1 else f"{name}{k}" for k, name in enumerate(suffixes, 1))
    return Basis(np.column_stack(columns), tuple(numbered) if any(suffixes) else ())


def poly(site: Site, *xs: Value, degree: Value | None = None, raw: Value | None = None) -> Basis:
    """Powers, or polynomials orthonormal over the fit's rows; of several columns, products."""
    if len(xs) == 2 and not isinstance(xs[1], Basis) and numbers(xs[1]).ndim == 0:
        if degree is not None:
            raise Misuse("the degree is given twice")
        degree = xs[1]
        xs = xs[:1]
    elif len(xs) > 2 and not isinstance(xs[-1], Basis) and numbers(xs[-1]).ndim == 0:
        raise Misuse("name the options, as in degree = 2 and raw = TRUE")
    count = 1 if degree is None else whole(degree, "degree", 1, MAX_DEGREE)
    columns = [own for x in xs for own in (x.values.T if isinstance(x, Basis) else [x])]
    check_size(len(site.index), math.comb(len(columns) + count, count) - 1, 3)
    powers = [
        np.power.outer(site.column(x), np.arange(1, count + 1))
        if flag(raw, "raw")
        else _orthonormal(site, site.column(x), count, k)
        for k, x in enumerate(columns)
    ]
    if len(powers) == 1:
        return Basis(powers[0], Basis(powers[0]).suffixes)

    degrees: list[tuple[int, ...]] = [()]
    for _ in powers:  # in R's order, the first varying fastest
        degrees = [(*own, d) for d in range(count + 1) for own in degrees if sum(own) + d <= count]
    products = [
        math.prod(basis[:, d - 1] for basis, d in zip(powers, own, strict=True) if d)
        for own in degrees[1:]
    ]
    return Basis(np.column_stack(products), tuple(".".join(map(str, own)) for own in degrees[1:]))


def _orthonormal(site: Site, values: np.ndarray, degree: int, position: int) -> np.ndarray:
    def learn() -> tuple[float, float, Recurrence]:
        observed = site.observed(values)
        if np.unique(observed).size <= degree:
            raise Misuse("the degree must be less than the number of distinct values")
        # Standardised first: the recurrence loses digits far from zero, and overflows.
        middle, width = observed.mean(), np.ptp(observed)
        return middle, width, Recurrence.over((observed - middle) / width, degree)

    what = f"polynomials in column {position + 1}" if position else "polynomials"
    middle, width, polynomials = site.remember(what, learn, "Use raw = TRUE")
    return polynomials.at((values - middle) / width)


def bs(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Basis:
    """B-splines, continued as polynomials beyond the boundary knots."""
    values = site.column(x)
    power = 3 if degree is None else whole(degree, "degree", 1, MAX_DEGREE)
    skipped = 0 if flag(intercept, "intercept") else 1
    sequence = _knots(site, values, df, knots, Boundary_knots, power, power + 1 - skipped)
    low, high = sequence[[0, -1]]
    if beyond := np.count_nonzero((values < low) | (values > high)):
        site.cautions.append(
            f"{site.text} is extrapolated in {beyond:,} of {values.size:,} rows, which lie beyond "
            f"its boundary knots, {low:g} and {high:g}. Do not rely on the predictions there."
        )
    basis = _b_splines(values, sequence, power).toarray(order="F")[:, skipped:]
    basis[np.isnan(values)] = np.nan
    return Basis(basis)


def ns(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    Boundary_knots: Value | None = None,
) -> Basis:
    """Cubic splines with no curvature at the boundary knots, and linear beyond them."""
    from scipy.interpolate import BSpline

    values = site.column(x)
    skipped = 0 if flag(intercept, "intercept") else 1
    sequence = _knots(site, values, df, knots, Boundary_knots, 3, 2 - skipped)
    ends = sequence[[0, -1]]
    span = np.ptp(ends)  # the unit of the derivatives, which could otherwise overflow
    splines = BSpline(sequence / span, np.eye(sequence.size - 4)[:, skipped:], 3)
    curvature = splines(ends / span, nu=2)
    uncurved = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]

    inside = np.clip(values, *ends)
    basis = _b_splines(inside, sequence, 3)[:, skipped:] @ uncurved
    basis[np.isnan(values)] = np.nan
    slopes = splines(ends / span, nu=1) @ uncurved
    for beyond, slope in zip((values < inside, values > inside), slopes, strict=True):
        basis[beyond] += np.outer((values - inside)[beyond] / span, slope)
    return Basis(basis)


def _knots(
    site: Site,
    x: np.ndarray,
    df: Value | None,
    knots: Value | None,
    boundary: Value | None,
    degree: int,
    least_df: int,
) -> np.ndarray:
    """Return the whole knot sequence. `least_df` counts the columns with no interior knot."""
    if boundary is None:
        ends = site.remember("range", lambda: np.quantile(site.observed(x), [0, 1]), _KNOTS_REMEDY)
    else:
        ends = np.sort(numbers(boundary), axis=None)
    if ends.size != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise Misuse("it needs two distinct boundary knots")

    count = 0 if df is None else whole(df, "df", least_df, MAX_SPLINE_COLUMNS) - least_df
    if knots is not None:
        interior = np.sort(numbers(knots), axis=None)
        if df is not None and count != interior.size:
            raise Misuse(f"these knots give df = {interior.size + least_df}. Give df or knots")
        if interior.size > MAX_SPLINE_COLUMNS:
            raise Misuse(f"the limit is {MAX_SPLINE_COLUMNS:,} knots")
    elif count:
        interior = site.remember(
            "knots", lambda: _quantile_knots(site.observed(x), ends, count), _KNOTS_REMEDY
        )
    else:
        interior = np.empty(0)
    if not ((ends[0] < interior) & (interior < ends[1])).all():
        raise Misuse(f"the knots must lie strictly between {ends[0]:g} and {ends[1]:g}")
    return np.concatenate(
        [np.repeat(ends[0], degree + 1), interior, np.repeat(ends[1], degree + 1)]
    )


def _quantile_knots(x: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    inside = x[(ends[0] <= x) & (x <= ends[1])]
    if inside.size == 0:
        raise Misuse("no value lies between the boundary knots")
    knots = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    # Ties can put a knot on the boundary; R then moves it an eighth of the way to the next.
    between = knots[(ends[0] < knots) & (knots < ends[1])]
    if between.size == 0:
        raise Misuse("ties put every knot on the boundary. Give knots = c(...)")
    knots[knots == ends[0]] += (between[0] - ends[0]) / 8
    knots[knots == ends[1]] -= (ends[1] - between[-1]) / 8
    return knots


def _b_splines(x: np.ndarray, knots: np.ndarray, degree: int) -> Any:
    """Return a sparse matrix, in which the first knot stands in for a missing value."""
    from scipy.interpolate import BSpline

    check_size(x.size, knots.size - degree - 1, 2)  # the basis, and its place in the design
    return BSpline.design_matrix(np.nan_to_num(x, nan=knots[0]), knots, degree, extrapolate=True)
