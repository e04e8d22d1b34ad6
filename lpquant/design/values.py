"""The kinds of value that a formula computes with, and how a column becomes one.

Numbers are plain NumPy arrays, of no dimension for a constant. NaN marks a missing value.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from lpquant.design.columns import EXACT_IN_A_FLOAT
from lpquant.design.dates import Dates
from lpquant.design.frames import row_name
from lpquant.design.labels import level_text
from lpquant.errors import InputError

_NUMBER_LIKE = re.compile(r"\s*[-+−]?[$€£]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*%?\s*")
_NUMBER_TYPES = {"integer", "integer-na", "floating", "mixed-integer-float", "decimal", "empty"}
# How many numbers written as text still pass for categories: any such as "2.5", and codes.
_MOST_GRADES, _MOST_CODES = 5, 100
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Logical:
    values: np.ndarray  # 0, 1 or NaN


@dataclass(frozen=True)
class LongIntegers:
    """Whole numbers with gaps, too long for floats to tell apart. A factor reads `exact`."""

    values: np.ndarray
    exact: pd.Series


@dataclass(frozen=True)
class Basis:
    """Several columns: a matrix in the data, or those of one call, such as poly(x, 2)."""

    values: np.ndarray
    names: tuple[str, ...] = ()

    @property
    def suffixes(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(1, self.values.shape[1] + 1)))


@dataclass(frozen=True)
class Factor:
    """Positions in `levels`, with -1 for missing. Plain text has its levels in no order yet."""

    codes: np.ndarray
    levels: Sequence[str]
    is_text: bool = False
    numbers: np.ndarray | None = None  # what each level stands for, if the levels are value labels

    def lookup(self, per_level: Sequence[float] | np.ndarray, missing: float) -> np.ndarray:
        """Spread one value for each level over the rows."""
        return np.append(np.asarray(per_level, dtype=type(missing)), missing)[self.codes]


Value: TypeAlias = np.ndarray | LongIntegers | Logical | Dates | Basis | Factor


class Misuse(Exception):
    """A function cannot take its arguments. The evaluator adds where in the formula it stands."""


def read_column(column: pd.Series, name: str) -> Value:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and dtype.isnative:
        return column.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return labelled(column.array.codes, dtype.categories)
    content = pd.api.types.infer_dtype(column) if dtype == np.dtype(object) else None
    try:
        if dtype.kind == "b" or content == "boolean":
            return Logical(_floats(column))
        if dtype.kind in "iu" and not column.hasnans:
            return column.to_numpy(dtype=f"{dtype.kind}8")  # exact, for long identifiers
        if dtype.kind in "fiu" or content in _NUMBER_TYPES or str(dtype).startswith("decimal"):
            values = _floats(column)
            long = dtype.kind != "f" and (np.abs(values) >= EXACT_IN_A_FLOAT).any()
            return LongIntegers(values, column) if long else values
        if dtype.kind == "M" or content in ("date", "datetime", "datetime64"):
            return Dates.of(column)
        if isinstance(dtype, pd.PeriodDtype):
            return Dates.of(column.dt.start_time)
        if dtype.kind == "m" or content == "timedelta":
            return _floats(pd.to_timedelta(column) / _DAY)
        if dtype.kind == "c" or content == "complex":
            raise TypeError("complex numbers")
        if is_matrix(column):
            return _matrix(column)
        codes, uniques = pd.factorize(column)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"Column {name!r} must hold real numbers, text, logicals or dates ({error})."
        ) from error
    if len(uniques) == 0:
        return np.full(len(column), np.nan)
    return labelled(codes, uniques, is_text=True)


def _floats(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=float, na_value=np.nan)


def is_matrix(column: pd.Series) -> bool:
    """Whether each cell is a row of a matrix: a list, an array, or a dict by column."""
    if column.dtype.kind != "O":
        return False
    present = (cell for cell in column.array if not (np.isscalar(gap := pd.isna(cell)) and gap))
    return isinstance(next(present, None), list | np.ndarray | dict)


def _matrix(column: pd.Series) -> Basis:
    present = column.notna().to_numpy()
    rows, names = column[present].tolist(), tuple[str, ...]()
    if isinstance(rows[0], dict):
        table = pd.DataFrame(rows)
        rows, names = table.to_numpy(dtype=float, na_value=np.nan), tuple(map(str, table))
    elif len(set(map(len, rows))) > 1 or not len(rows[0]):
        raise ValueError("its lists differ in length or are empty, so they are no matrix")
    values = np.full((len(column), len(rows[0])), np.nan, order="F")
    values[present] = rows
    return Basis(values, names)


def labelled(codes: np.ndarray, levels: pd.Index | np.ndarray, is_text: bool = False) -> Factor:
    """Name the levels, and merge those that get the same name, such as 1 and "1"."""
    if pd.api.types.infer_dtype(levels) == "string":
        return Factor(codes, levels.tolist(), is_text)
    if levels.dtype.kind in "iu":  # Distinct whole numbers have distinct names.
        return Factor(codes, list(map(str, levels.tolist())), is_text)
    return merged(Factor(codes, [level_text(level) for level in levels], is_text))


def merged(factor: Factor) -> Factor:
    positions, distinct = pd.factorize(np.array(factor.levels, dtype=object))
    return Factor(factor.lookup(positions, -1), distinct.tolist(), factor.is_text)


def is_words(value: Value) -> bool:
    """Whether the value is text or a factor, with no numbers behind its levels."""
    return isinstance(value, Factor) and value.numbers is None


def numbers(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        if value.numbers is None:
            raise Misuse("it needs numbers, but is given text or a factor")
        return value.lookup(value.numbers, np.nan)
    if isinstance(value, Basis):
        raise Misuse("it needs one column, but is given several")
    if isinstance(value, Logical | Dates | LongIntegers):
        value = value.values
    return np.asarray(value, dtype=float)


def is_missing(value: Value) -> np.ndarray:
    if isinstance(value, Factor):
        return value.codes < 0
    if isinstance(value, Basis):
        return np.isnan(value.values).any(axis=1)
    return np.isnan(numbers(value))


def refuse_numbers_as_text(text: Factor, name: str, index: pd.Index) -> None:
    """Stop a column of measurements that was read as text from becoming a factor."""
    is_number = np.array([_NUMBER_LIKE.fullmatch(level) is not None for level in text.levels])
    distinct_numbers, words = int(is_number.sum()), int((~is_number).sum())
    if distinct_numbers == 0:
        return
    remedy = f"If its values are categories, write factor({name})."
    if words:
        stray = text.lookup(~is_number, False)
        rare = stray.sum() <= 0.1 * (text.codes >= 0).sum()
        if rare or distinct_numbers > max(_MOST_GRADES, 2 * words):
            word = text.levels[text.codes[np.argmax(stray)]]
            raise InputError(
                f"Column {name} holds numbers, but {row_name(index, stray)} has {word!r}. "
                f"Correct it or mark it as missing. {remedy}"
            )
    elif distinct_numbers > (_MOST_CODES if all(map(str.isdigit, text.levels)) else _MOST_GRADES):
        example = text.levels[0]
        raise InputError(
            f"Column {name} holds numbers stored as text, such as {example!r}. "
            f"Convert it to numbers. {remedy}"
        )
