"""The options that say what the rows of the data are, which every estimator takes alike.

An estimator declares ``**rows: Unpack[RowOptions]``, wears `explains_misplaced`, and passes them on
with ``Model.from_formula(formula, data, **rows)``.
"""

from typing import Any, TypedDict


class ArrayRowOptions(TypedDict, total=False):
    """Those that make sense without a formula."""

    weights: Any
    frequencies: Any


class RowOptions(ArrayRowOptions, total=False):
    """`rq` describes each."""

    subset: Any
    time: str | None
    unit: str | None
    step: str | float | None
