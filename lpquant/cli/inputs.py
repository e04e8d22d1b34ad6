"""From the FILE argument to a frame."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lpquant.cli.options import refuse
from lpquant.cli.startup import resume_collector
from lpquant.errors import FileError

if TYPE_CHECKING:
    import pandas as pd


def needs(formula: str, weights: str | None, groups: Sequence[str] = ()) -> dict[str, Any]:
    """Tell a reader which columns will be used, and which of them only name groups."""
    from lpquant.design import factor_columns, formula_columns, has_dot

    numbers = [*formula_columns(formula), *([] if weights is None else [weights])]
    return {
        "columns": list(dict.fromkeys([*numbers, *groups])),
        "all_columns": has_dot(formula),
        "labels": [*factor_columns(formula), *(name for name in groups if name not in numbers)],
    }


def load(file: str, wanted: dict[str, Any], reading: dict[str, Any]) -> pd.DataFrame:
    """Read a file, or else the bundled data set of that name."""
    from lpquant.data import read_table
    from lpquant.data.datasets import BUNDLED
    from lpquant.data.partitions import is_partitioned

    resume_collector()
    path = os.path.expanduser(file)
    if file in BUNDLED and not os.path.isfile(path):
        refuse("to a bundled data set", **reading)
        return BUNDLED[file]()
    if is_partitioned(path):
        raise FileError(f"{file!r} is a folder or a pattern, which only `lpquant fit` takes.")
    if file != "-" and not os.path.exists(path):
        raise FileError(
            f"There is no file {file!r}. Check the path, or name a bundled data set: "
            f"{', '.join(BUNDLED)}."
        )
    return read_table(file, row_numbers=True, **wanted, **_for_reader(**reading))


@contextmanager
def opened(
    file: str,
    wanted: dict[str, Any],
    scheduler: str | None,
    in_memory_only: dict[str, Any],
    reading: dict[str, Any],
) -> Iterator[Any]:
    """As `load`, but a folder or a pattern is a Dask DataFrame, on the cluster if one is named."""
    from lpquant.data.datasets import BUNDLED
    from lpquant.data.partitions import connect, is_partitioned, read_partitions

    if file in BUNDLED or not is_partitioned(file):
        refuse("to one file, only to a folder or a pattern", scheduler=scheduler)
        yield load(file, wanted, reading)
        return
    refuse("to a folder or a pattern", **in_memory_only)
    resume_collector()
    with connect(scheduler):
        yield read_partitions(file, **wanted, **_for_reader(**reading))


def _for_reader(no_header: bool = False, **reading: str) -> dict[str, Any]:
    return {**reading, "header": False} if no_header else reading
