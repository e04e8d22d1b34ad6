"""A formula's variables on one frame, and which of its rows can be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.absorbed import Grouping, read_groupings
from lpquant.design.dates import Dates
from lpquant.design.evaluate import Evaluator
from lpquant.design.frames import per_row, row_name
from lpquant.design.limits import check_size
from lpquant.design.subset import chosen_rows
from lpquant.design.syntax import Node
from lpquant.design.terms import Terms
from lpquant.design.timeline import read_units
from lpquant.design.values import (
    Basis,
    Factor,
    Logical,
    Value,
    is_missing,
    numbers,
    read_column,
    refuse_numbers_as_text,
)
from lpquant.errors import FormulaError, InputError


@dataclass(frozen=True)
class Sample:
    """Values for all rows of the frame. A mask is None where it would hold every row."""

    evaluator: Evaluator
    values: dict[str, Value]
    y: np.ndarray
    weights: np.ndarray | None
    complete: np.ndarray | None
    counted: np.ndarray | None  # complete, and of positive weight
    chosen: np.ndarray | None = None  # by the subset. No other row counts as complete.
    absorbed: Sequence[Grouping] = ()


def take_sample(model: Terms, evaluator: Evaluator, weights: Any, subset: Any = None) -> Sample:
    frame = evaluator.frame
    check_size(len(frame), len(model.variables) - 1)
    values = evaluator.variables(model.variables)
    y = quantities(evaluator, model.response, values[model.response.text])
    chosen = None if subset is None else chosen_rows(subset, evaluator)
    w = None if weights is None else read_weights(weights, frame, chosen)
    if evaluator.repeats is not None:
        w = evaluator.repeats if w is None else w * evaluator.repeats

    absorbed = read_groupings(model.absorbed, evaluator)
    others: dict[str, Value] = {f"| {own.name}": Factor(own.codes, ()) for own in absorbed}
    others |= _places(evaluator)
    flaws = screen(values | others | ({} if w is None else {"the weights": w}), len(frame))
    if chosen is not None:
        flaws = Flaws(~chosen if flaws.missing is None else flaws.missing | ~chosen, flaws.suspects)
    used = {node.text for node in (model.response, *model.regressors, *model.offsets)}
    absent = unusable_rows(
        {text: value for text, value in values.items() if text in used},
        flaws,
        frame.index,
        weightless=None if w is None else w == 0,
    )
    complete = None if absent is None else ~absent
    counted = complete if w is None else (w > 0) if complete is None else complete & (w > 0)
    return Sample(evaluator, values, y, w, complete, counted, chosen, absorbed)


def _places(evaluator: Evaluator) -> dict[str, np.ndarray]:
    """The time or unit of each row, which is NaN if the row must be dropped for lack of it."""
    if evaluator.timeline is not None:
        return {"the time": evaluator.timeline.ticks}
    if (unit := evaluator.calendar.unit) is not None:
        return {"the unit": np.where(read_units(evaluator.frame, unit)[0] < 0, np.nan, 0.0)}
    return {}


def quantities(evaluator: Evaluator, node: Node, value: Value) -> np.ndarray:
    """Return a variable that has to be one column of numbers, without copying it."""
    if isinstance(value, Factor):
        evaluator.blame_stray_word(node)
        example = f", such as {value.levels[0]!r}" if value.levels else ""
        raise InputError(f"{node.text} must be numbers, but holds text or categories{example}.")
    if isinstance(value, Basis):
        raise FormulaError(f"{node.text} must be one column of numbers.")
    return value if isinstance(value, np.ndarray) else numbers(value)


@dataclass(frozen=True)
class Flaws:
    missing: np.ndarray | None
    suspects: tuple[str, ...]  # the variables that may hold an infinite value


def screen(values: Mapping[str, Value], rows: int) -> Flaws:
    """Find the missing values. A clean column costs one reading and no mask."""
    suspects = tuple(text for text, value in values.items() if not _is_clean(value))
    if not suspects:
        return Flaws(None, ())
    missing = np.zeros(rows, dtype=bool)
    for text in suspects:
        missing |= is_missing(values[text])
    return Flaws(missing, suspects)


def _is_clean(value: Value) -> bool:
    if isinstance(value, Factor):
        return bool(value.codes.min(initial=0) >= 0)
    array = value if isinstance(value, np.ndarray) else value.values
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def unusable_rows(
    values: Mapping[str, Value], flaws: Flaws, index: pd.Index, weightless: np.ndarray | None = None
) -> np.ndarray | None:
    """Mark the rows to drop. An infinite value is an error, unless its row is absent anyway."""
    absent = flaws.missing
    if absent is None:
        return None
    for text in flaws.suspects:
        value = values.get(text)
        if value is None or isinstance(value, Factor | Logical):
            continue
        infinite = np.isinf(value if isinstance(value, np.ndarray) else value.values)
        infinite = (infinite.any(axis=1) if infinite.ndim == 2 else infinite) & ~absent
        if (wrong := infinite if weightless is None else infinite & ~weightless).any():
            raise InputError(
                f"{text} is infinite in {row_name(index, wrong)}. "
                "Leave that row out, or mark the value as missing."
            )
        absent = absent | infinite
    return absent if absent.any() else None


def read_weights(
    weights: Any, frame: pd.DataFrame, chosen: np.ndarray | None, what: str = "weights"
) -> np.ndarray:
    value = read_column(per_row(weights, what, frame, None), what)
    if isinstance(value, Factor):
        refuse_numbers_as_text(value, weights if isinstance(weights, str) else what, frame.index)
    if isinstance(value, Factor | Dates | Basis):
        raise InputError(f"{what} must be numbers, not text, categories or dates.")
    w = numbers(value) if chosen is None else np.where(chosen, numbers(value), np.nan)
    if (wrong := (w < 0) | np.isinf(w)).any():
        raise InputError(
            f"{what} must be finite and not negative, but {row_name(frame.index, wrong)} "
            f"has {w[wrong][0]:g}."
        )
    if what == "frequencies" and (wrong := w % 1 > 0).any():
        raise InputError(
            f"frequencies must be whole numbers, but {row_name(frame.index, wrong)} has "
            f"{w[wrong][0]:g}. Give sampling weights as weights=."
        )
    return w
