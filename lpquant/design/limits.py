"""The limits on a design's size, checked before anything large is allocated."""

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.limits import has_room_for

MAX_COLUMNS = 10_000
# Of a design that stays sparse. Their names alone take a gigabyte.
MAX_SPARSE_COLUMNS = 5_000_000
# Where a sparse matrix is made dense, a fit may hold this many arrays of that size while it works.
SPARSE_COPIES = 4
_FEW_LEVELS = 50


def check_levels(
    name: str, levels: int, rows: int | None = None, most: int = MAX_SPARSE_COLUMNS
) -> None:
    if rows is not None and levels > max(_FEW_LEVELS, 0.9 * rows):
        problem = f"{levels:,} levels in {rows:,} rows, nearly one for every row"
    elif levels > most:
        problem = f"{levels:,} levels, and the limit is {most:,}"
    else:
        return
    raise InputError(
        f"{name} has {problem}. If it is an identifier, leave it out of the formula; "
        "if it is a measurement, use it as a number."
    )


def check_width(columns: int, most: int = MAX_SPARSE_COLUMNS) -> None:
    if columns > most:
        raise InputError(
            f"The design would have {columns:,} columns, and the limit is {most:,}. "
            "Use fewer interactions, or factors with fewer levels, or absorb one: y ~ x | id."
        )


def check_size(rows: int, columns: int, copies: int = 1) -> None:
    check_width(columns, MAX_COLUMNS)
    needed = 8 * rows * columns * copies
    if not has_room_for(needed):
        raise InputError(
            f"A design of {rows:,} rows and {columns:,} columns needs {needed / 1e9:,.1f} GB, "
            "more memory than is free. Use fewer terms, or pass the data as a Dask DataFrame."
        )


def zero_matrix(rows: int, columns: int) -> np.ndarray:
    """Allocate by columns, the order in which a frame holds its data."""
    check_size(rows, columns)
    return np.zeros((rows, columns), order="F")
