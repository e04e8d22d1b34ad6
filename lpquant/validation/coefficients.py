"""Coefficients in the forms that users have them, with the precision that their digits show."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.design.frames import listing
from lpquant.errors import InputError
from lpquant.inputs.arrays import as_floats, as_taus
from lpquant.runtime.floats import Floats
from lpquant.validation.coefficient_files import read_coefficients
from lpquant.validation.names import match_terms

# The headings of the estimates in the tables of R, broom, statsmodels, Stata and lpquant.
_ESTIMATES = ("estimate", "value", "coefficients", "coefficient", "coef", "coef.", "b")
_TAU_LABEL = re.compile(r"(?:tau\W*?|q\W*?)?(0?\.\d+|\d(?:\.\d+)?e-\d+)")
# R labels a column with its tau rounded to three decimals.
_LABEL_ROUNDING = 0.0005001
# A number of this many digits was not rounded for print, so neither were those beside it.
_UNROUNDED_DIGITS = 12


class Given(NamedTuple):
    """Coefficients in the model's order, and the most by which rounding may have moved each."""

    tau: float
    coef: Floats
    radii: Floats


class _Column(NamedTuple):
    names: list[str] | None
    cells: list[Any]
    tau: float | None = None


def read_given(coef: Any, terms: Sequence[str], tau: Any) -> tuple[list[Given], list[float]]:
    """The coefficients for each tau in increasing order, and the labels of any other columns."""
    columns = _columns(coef, terms)
    pairs = _pair(columns, tau)
    chosen = {column.tau for column in pairs.values()}
    others = [column.tau for column in columns if column.tau and column.tau not in chosen]
    return [_in_order(pairs[level], level, terms) for level in sorted(pairs)], others


def _columns(coef: Any, terms: Sequence[str]) -> list[_Column]:
    if isinstance(coef, str) and not os.path.exists(coef) and (typed := _typed(coef)):
        return [typed]
    if isinstance(coef, str | os.PathLike) or hasattr(coef, "read"):
        coef = read_coefficients(coef)
    elif isinstance(coef, ValuesView | Iterator):
        coef = list(coef)
    elif not isinstance(coef, pd.Series | pd.DataFrame):  # A fit of lpquant or statsmodels.
        tau = getattr(coef, "tau", getattr(coef, "q", None))
        coef = getattr(coef, "coef", getattr(coef, "params", coef))
        coef = {tau: coef} if isinstance(tau, float) else coef
    if isinstance(coef, pd.DataFrame):
        return _frame_columns(coef, terms)
    if isinstance(coef, pd.Series):
        return [_Column(_row_names(coef.index), list(coef.to_numpy()))]
    if isinstance(coef, Mapping):
        if coef and all(isinstance(level, float) for level in coef):
            return [c._replace(tau=t) for t, own in coef.items() for c in _columns(own, terms)]
        return [_Column(list(map(str, coef)), list(coef.values()))]
    # Objects keep each number as it is; a NumPy array keeps its precision.
    array = np.asarray(coef, dtype=None if hasattr(coef, "dtype") else object)
    if array.ndim > 2:
        raise InputError(f"coef must have one column for each tau; its shape is {array.shape}.")
    return _frame_columns(pd.DataFrame(np.atleast_1d(array), dtype=array.dtype), terms)


def _typed(text: str) -> _Column | None:
    """Read "81.5, 0.56" or "(Intercept)=81.5, income=0.56". A name may hold commas."""
    number = r"[-+−]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
    cells = re.split(r"[,;\s]+", text.strip("[] \n"))
    if all(re.fullmatch(number, cell) for cell in cells):
        return _Column(None, cells)
    *pieces, rest = re.split(rf"=\s*({number})\s*(?:[,;](?![^()]*\))|$)", text)
    return None if rest or not pieces else _Column([*map(str.strip, pieces[::2])], pieces[1::2])


def _frame_columns(frame: pd.DataFrame, terms: Sequence[str]) -> list[_Column]:
    headings = {str(label).casefold(): k for k, label in enumerate(frame.columns)}
    estimate = next((headings[name] for name in _ESTIMATES if name in headings), None)
    if frame.empty:
        return [_Column(None, [])]
    if frame.index.nlevels > 1:  # The table of a summary at several tau.
        return _frame_columns(frame.reset_index(), terms)
    if len(frame) == 1 < len(terms) == frame.shape[1]:
        return _frame_columns(frame.T, terms)
    if frame.shape[1] == len(terms) and all(map(_tau_of, frame.index)):
        return _frame_columns(frame.T, terms)
    if "term" in headings or (_row_names(frame.index) is None and _holds_names(frame)):
        frame = frame.set_axis(frame.iloc[:, headings.get("term", 0)].astype(str))
        others = [k for k in range(frame.shape[1]) if k != headings.get("term", 0)]
    else:
        others = list(range(frame.shape[1]))

    def column(rows: pd.DataFrame, k: int, tau: float | None) -> _Column:
        return _Column(_row_names(rows.index), list(rows.iloc[:, k].to_numpy()), tau)

    if estimate is None:
        return [column(frame, k, _tau_of(frame.columns[k])) for k in others]
    if "tau" not in headings:
        return [column(frame, estimate, None)]
    taus = np.array([_tau_of(cell) or math.nan for cell in frame.iloc[:, headings["tau"]]])
    # Rows without a tau are those of least squares.
    return [column(frame[taus == t], estimate, t) for t in np.unique(taus[taus > 0]).tolist()]


def _holds_names(frame: pd.DataFrame) -> bool:
    first = frame.iloc[0, 0]
    return frame.shape[1] > 1 and isinstance(first, str) and _decimal(first) is None


def _row_names(index: pd.Index) -> list[str] | None:
    return None if pd.api.types.is_integer_dtype(index) else list(map(str, index))


def _tau_of(label: Any) -> float | None:
    match = _TAU_LABEL.fullmatch(str(label).strip().casefold())
    return float(match[1]) if match else None


def _pair(columns: list[_Column], tau: Any) -> dict[float, _Column]:
    """Give each tau its column: by label where there are labels, and otherwise in order."""
    labels = [column.tau for column in columns if column.tau is not None]
    labelled = bool(labels) and len(labels) == len(columns)
    if tau is None:
        tau = labels if labelled else 0.5
    taus = as_taus(tau)
    if not labelled:
        in_order = as_floats(tau, "tau").ravel().tolist()
        if not len(columns) == len(in_order) == len(taus):
            raise InputError(
                f"coef has {len(columns)} column(s) for {len(taus)} value(s) of tau. "
                "Give one column for each tau, with a row for each term."
            )
        return dict(zip(in_order, columns, strict=True))
    if len(set(labels)) < len(labels):
        raise InputError("Two sets of coefficients are labelled with the same tau. Keep one.")
    pairs = {}
    for level in taus:
        distances = np.abs(np.array(labels) - level)
        if distances.min() > _LABEL_ROUNDING:
            raise InputError(
                f"There are no coefficients for tau = {level:g}, only for "
                f"{', '.join(f'{label:g}' for label in labels)}. Give one of those as tau."
            )
        pairs[level] = columns[distances.argmin()]
    return pairs


def _in_order(column: _Column, tau: float, terms: Sequence[str]) -> Given:
    cells = column.cells
    if column.names is not None:
        zero = [not _decimal(cell) for cell in cells]
        cells = [cells[k] for k in match_terms(column.names, terms, zero)]
    elif len(cells) != len(terms):
        raise InputError(
            f"coef has {len(cells)} values, but the model has {len(terms)}: {listing(terms)}. "
            "Give them in that order, or by name."
        )
    numbers = []
    for term, cell in zip(terms, cells, strict=True):
        if (number := _decimal(cell)) is None:
            raise InputError(f"The coefficient of {term} is {cell!s:.40}, not a finite number.")
        numbers.append(number)
    # A single-precision number was rounded once more, when it was stored.
    stored = [abs(np.spacing(cell)) if isinstance(cell, np.floating) else 0.0 for cell in cells]
    return Given(tau, np.array(numbers, dtype=float), _radii(numbers) + np.array(stored))


def _decimal(cell: Any) -> Decimal | None:
    """The number with the digits it was given in. A float has the fewest that identify it."""
    try:
        number = Decimal(str(cell).replace("−", "-"))
    except InvalidOperation:
        return None
    if not (number.is_finite() and math.isfinite(number)):
        return None
    return number if isinstance(cell, str | Decimal) else number.normalize()


def _radii(numbers: Iterable[Decimal]) -> Floats:
    """Half a unit of each number's last digit, counting the trailing zeros that were left off."""
    shapes = [(n.adjusted(), int(n.as_tuple().exponent)) if n else None for n in numbers]
    most_digits = max([2, *(first - last + 1 for first, last in filter(None, shapes))])
    finest = min([0, *(last for _, last in filter(None, shapes))])

    def last_place(first: int, last: int) -> int:
        if most_digits >= _UNROUNDED_DIGITS:
            return min(last, max(first - most_digits + 1, finest))
        return min(last, max(first - most_digits + 1, 0))

    return np.array([0.5 * 10.0 ** (last_place(*shape) if shape else finest) for shape in shapes])
