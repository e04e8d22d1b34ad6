"""Which rows `subset=` chooses: by a condition in the formula's language, or by a mask."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.evaluate import NAMED_CONSTANTS, Evaluator
from lpquant.design.expressions import parse_variable
from lpquant.design.frames import per_row
from lpquant.design.syntax import Node, scan
from lpquant.design.terms import names_in
from lpquant.design.values import Logical, read_column
from lpquant.errors import FormulaError, InputError

_EXAMPLE = """such as "age >= 18 & state == 'NY'\""""


def parse_condition(text: str) -> Node:
    try:
        items = scan(text).items
        if not items or "~" in items:
            raise FormulaError("It is not a condition.")
        return parse_variable(items)
    except FormulaError as error:
        raise FormulaError(
            f"subset={text[:80]!r} cannot be read. {error} Write it with ==, &, | and !, "
            f"{_EXAMPLE}."
        ) from None


def subset_columns(subset: Any, frame: pd.DataFrame | None = None) -> tuple[str, ...]:
    """The columns that a condition names. T, F and pi count if the frame has them."""
    names = names_in([parse_condition(subset)]) if isinstance(subset, str) else ()
    present = () if frame is None else frame.columns
    return tuple(name for name in names if name not in NAMED_CONSTANTS or name in present)


def chosen_rows(subset: Any, evaluator: Evaluator) -> np.ndarray:
    """Mark the rows of the subset. As in R, one whose condition is missing is left out."""
    frame = evaluator.frame
    if isinstance(subset, str):
        node = parse_condition(subset)
        # What the condition learns, such as a median, is no part of the model's encoding.
        own = replace(evaluator, columns=subset_columns(subset, frame), memory={}, read={})
        value = own.variables([node])[node.text]
        evaluator.timeline = own.timeline
    else:
        value = read_column(per_row(subset, "subset", frame, None), "subset")
    if isinstance(value, Logical):
        return value.values == 1.0
    if isinstance(value, np.ndarray) and np.isnan(value).all():  # an empty column has no type
        return np.zeros(len(frame), dtype=bool)
    raise InputError(
        f"subset must be true or false for each row: a condition {_EXAMPLE}, or a mask. "
        "Compare a column of 0 and 1 with == 1, and select by position with data.iloc."
    )
