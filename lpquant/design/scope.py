"""What a function in a formula may learn from the data, and how it reads its options."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lpquant.design.frames import row_name
from lpquant.design.timeline import Timeline
from lpquant.design.values import Factor, Misuse, Value, numbers

T = TypeVar("T")
# Under frequencies, a transform learns from its column repeated, up to this length.
_MOST_REPEATED = 50_000_000


class Rows(Enum):
    """Which rows a formula is being evaluated on."""

    ALL = auto()  # those of a fit in memory
    EXAMPLES = auto()  # some of a partitioned frame's, among them every level
    OTHER = auto()  # new data, or one partition


@dataclass(frozen=True)
class Site:
    """One call in a formula, with the fit's memory of what each call learned."""

    text: str
    memory: dict[tuple[str, str], Any]
    rows: Rows
    index: pd.Index
    cautions: list[str]  # about these rows, for whoever predicts on them
    timeline: Callable[[], Timeline]
    repeats: np.ndarray | None = None  # how often each row counts when something is learned

    def remember(self, what: str, learn: Callable[[], T], remedy: str) -> T:
        """Learn from all rows at the fit, and give the same answer ever after."""
        key = (self.text, what)
        if key not in self.memory:
            if self.rows is not Rows.ALL:
                raise Misuse(
                    f"it takes its {what} from all rows at once, which a Dask DataFrame "
                    f"does not allow. {remedy}"
                )
            self.memory[key] = learn()
        return self.memory[key]

    def knows(self, what: str) -> bool:
        return (self.text, what) in self.memory

    def observed(self, x: np.ndarray) -> np.ndarray:
        """Return the values to learn from: those that are not missing."""
        present = self.column(x)[~np.isnan(x)]
        if self.repeats is not None:
            repeats = np.nan_to_num(self.repeats[~np.isnan(x)])
            if repeats.sum() > _MOST_REPEATED:
                raise Misuse(
                    f"it cannot learn from frequencies that sum to more than {_MOST_REPEATED:,}. "
                    "Write out its numbers or knots, or for poly use raw = TRUE"
                )
            present = np.repeat(present, repeats.astype(np.int64))
        if present.size == 0:
            raise Misuse("all of its values are missing")
        return present

    def column(self, value: Value) -> np.ndarray:
        """Return one number for each row, none of them infinite."""
        x = numbers(value)
        if x.shape != self.index.shape:
            raise Misuse("it needs a column of the data")
        if np.isinf(x).any():
            raise Misuse(f"it is given an infinite value in {row_name(self.index, np.isinf(x))}")
        return x


def flag(value: Value | None, name: str, default: bool = False) -> bool:
    if value is None:
        return default
    if isinstance(value, Factor) or numbers(value).tolist() not in (0, 1):
        raise Misuse(f"{name} must be TRUE or FALSE")
    return bool(numbers(value))


def whole(value: Value, name: str, least: int, most: int) -> int:
    number = numbers(value)
    if number.size != 1 or not least <= number.item() <= most or number.item() % 1:
        raise Misuse(f"{name} must be a whole number from {least} to {most:,}")
    return int(number.item())
