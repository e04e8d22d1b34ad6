"""Parquet and Stata files, which record their own names, types and missing values."""

import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lpquant.data.layout import Request
from lpquant.data.numbers import long_columns
from lpquant.errors import import_extra

UNNAMED_INDEX = re.compile(r"__null_dask_index__|__index_level_[0-9]+__")


class Label(str):
    """A value label. Formulas look for the `number` that it stands for."""

    number: float


def read_parquet(content: bytes, request: Request) -> pd.DataFrame:
    import_extra("pyarrow", "parquet")
    frame = pd.read_parquet(io.BytesIO(content))
    if long := long_columns(frame):
        exact = pd.read_parquet(io.BytesIO(content), columns=long, dtype_backend="numpy_nullable")
        frame = frame.assign(**{n: exact[n].array for n in long if exact[n].dtype.kind != "f"})
    named = [n for n in frame.index.names if n and not (UNNAMED_INDEX.match(str(n)) or n in frame)]
    return frame.reset_index(named).reset_index(drop=True)


def read_stata(content: bytes, request: Request) -> pd.DataFrame:
    with pd.read_stata(io.BytesIO(content), iterator=True) as reader:
        frame = reader.read(convert_dates=False, convert_categoricals=False, preserve_dtypes=False)
        label_sets = reader.value_labels()
        # pandas has no public way to a variable's format, or to the name of its labels.
        formats, names = (
            dict(zip(frame, n, strict=True)) for n in (reader._fmtlist, reader._lbllist)
        )
    for name, format in formats.items():  # Years, quarters, months and weeks stay Stata's numbers.
        if (found := re.match("%-?(t?d|tc)", format)) and frame[name].dtype.kind in "if":
            frame[name] = as_dates(frame[name], "1960-01-01", 0.001 if found[1] == "tc" else 86_400)
    return with_labels(frame.replace("", None), {n: label_sets.get(names[n], {}) for n in names})


def as_dates(counts: Any, origin: str, seconds_each: float) -> np.ndarray:
    microseconds = np.round(np.asarray(counts, dtype=float) * (seconds_each * 1e6))
    return np.datetime64(origin, "us") + microseconds.astype("timedelta64[us]")


def with_labels(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
    """Make a factor of each variable whose values all have labels, unlike an age with only 99."""
    numbers = {}
    for name, own in labels.items():
        if own and frame[name].count() and frame[name].dropna().isin(list(own)).all():
            codes, values = pd.factorize(frame[name], sort=True)
            uses = Counter(map(own.get, values))
            told_apart = {v: f"{own[v]} ({str(v).removesuffix('.0')})" for v in values}
            levels = [Label(own[v] if uses[own[v]] == 1 else told_apart[v]) for v in values]
            if values.dtype.kind in "iuf":
                for level, value in zip(levels, values, strict=True):
                    level.number = float(value)
                numbers[name] = {level: level.number for level in levels}
            frame[name] = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))
    if numbers:  # As one string, since pandas copies attrs deeply at every step.
        frame.attrs["value labels"] = json.dumps(numbers)
    return frame
