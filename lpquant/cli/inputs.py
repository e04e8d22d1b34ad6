"""From the FILE argument to a frame."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lpquant.cli.flags import Given
from lpquant.cli.startup import resume_collector
from lpquant.errors import FileError, InputError

if TYPE_CHECKING:
    import pandas as pd


def needs(formula: str, *options: Given) -> dict[str, Any]:
    """Tell a reader which columns will be used, and which of them only name groups."""
    from lpquant.design import factor_columns, formula_columns, has_dot

    flags = [(flag, value) for given in options for _, flag, value in given.flags()]
    numbers = [
        *formula_columns(formula),
        *(name for f, value in flags for name in f.numbers(value)),
    ]
    groups = [name for flag, value in flags for name in flag.labels(value)]
    return {
        "columns": list(dict.fromkeys([*numbers, *groups])),
        "all_columns": has_dot(formula),
        "labels": [*factor_columns(formula), *(name for name in groups if name not in numbers)],
    }


def load(file: str, wanted: dict[str, Any], reading: Given) -> pd.DataFrame:
    """Read a file, or else the bundled data set of that name."""
    from lpquant.data import read_table
    from lpquant.data.datasets import BUNDLED
    from lpquant.data.partitions import is_partitioned

    resume_collector()
    path = os.path.expanduser(file)
    if file in BUNDLED and not os.path.isfile(path):
        reading.refuse("to a bundled data set")
        return BUNDLED[file]()
    if is_partitioned(path):
        raise FileError(f"{file!r} is a folder or a pattern, which only `lpquant fit` takes.")
    if file != "-" and not os.path.exists(path):
        raise FileError(
            f"There is no file {file!r}. Check the path, or name a bundled data set: "
            f"{', '.join(BUNDLED)}."
        )
    return read_table(file, row_numbers=True, **wanted, **reading)


@contextmanager
def opened(file: str, formula: str, reading: Given, *options: Given) -> Iterator[Any]:
    """As `load`, but a folder or a pattern is a Dask DataFrame, on the cluster if one is named."""
    from lpquant.data.datasets import BUNDLED
    from lpquant.data.partitions import connect, is_partitioned, read_partitions

    wanted = needs(formula, *options)
    if file in BUNDLED or not is_partitioned(file):
        reading.refuse("to one file, only to a folder or a pattern", "scheduler")
        yield load(file, wanted, reading)
        return
    for given in options:
        for keyword, flag, value in given.flags():
            if flag.in_memory:
                given.refuse("to a folder or a pattern", keyword)
            if keyword == "se" and value in ("boot", "rank"):
                raise InputError(
                    f"--se {value} does not apply to a folder or a pattern. Leave it out."
                )
    resume_collector()
    with connect(reading.pop("scheduler", None)):
        yield read_partitions(file, **wanted, **reading)
