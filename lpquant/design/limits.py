"""The limits on a design's size, checked before anything large is allocated."""

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.limits import has_room_for

MAX_COLUMNS = 10_000
# A sparse matrix is made dense, and a fit may hold this many arrays of that size while it works.
SPARSE_COPIES = 4
_FEW_LEVELS = 50


def check_levels(name: str, levels: int, rows: int | None = None) -> None:
    if rows is not None and levels > max(_FEW_LEVELS, 0.9 * rows):
        problem = f"{levels:,} levels in {rows:,} rows, nearly one for every row"
    elif levels > MAX_COLUMNS:
        problem = f"{levels:,} levels, and the limit is {MAX_COLUMNS:,}"
    else:
        return
    raise InputError(
        f"{name} has {problem}. If it is an identifier, leave it out of the formula; "
        "if it is a measurement, use it as a number."
    )


def check_size(rows: int, columns: int, copies: int = 1) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The design would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Use fewer interactions, or factors with fewer levels."
        )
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
