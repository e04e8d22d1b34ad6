"""Stata's and SPSS's labelled columns, which are factors as terms and numbers in arithmetic."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.labels import level_text
from lpquant.design.values import Factor, Value


def with_numbers(
    value: Value, column: pd.Series, name: str, memory: dict[Any, Any], learn: bool
) -> Value:
    """Give each level the number that it labels. New data may hold either the one or the other."""
    key = (name, "value labels")
    own = _numbers_by_label(value, column) if isinstance(value, Factor) else {}
    if own and learn:
        memory[key] = own
    if not (known := memory.get(key, {}) | own):
        return value
    if isinstance(value, np.ndarray):
        labels = {number: label for label, number in known.items()}
        codes, numbers = pd.factorize(value, sort=True)
        return Factor(codes, [labels.get(n, level_text(n)) for n in numbers], numbers=numbers)
    if isinstance(value, Factor):
        return replace(value, numbers=np.array([known.get(n, np.nan) for n in value.levels]))
    return value


def _numbers_by_label(factor: Factor, column: pd.Series) -> dict[str, float]:
    """`read_table` leaves them on the labels, which outlast a merge, and in `attrs`, which outlast
    a change of type and a Parquet file."""
    known = json.loads(column.attrs.get("value labels", "{}")).get(str(column.name), {})
    if factor.levels and hasattr(factor.levels[0], "number"):
        known |= {str(n): n.number for n in factor.levels if hasattr(n, "number")}
    return known if known and known.keys() >= set(factor.levels) else {}
