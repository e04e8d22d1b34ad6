"""The data as blocks of rows. Every pass of a fit is a task that is mapped over the blocks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.kernels import accurate_residuals, cross_products

Result = TypeVar("Result")

# Blocks depend on the shape alone, so that sums round alike on any number of threads.
_FEWEST_CELLS, _MOST_CELLS, _USUAL_BLOCKS = 2**18, 2**21, 8


@dataclass(slots=True, eq=False)
class Block:
    """Consecutive rows. `weights` is empty if there are none; `first` is the first row's number.

    `prepared` keeps what one pass works out for the next, where the block lives that long.
    """

    X: Floats
    y: Floats
    weights: Floats = field(default_factory=lambda: ABSENT)
    first: int = 0
    prepared: tuple[Floats, Floats] | None = None

    def thinned(self, count: int) -> "Block":
        """A copy of up to `count` rows, evenly spaced, without their weights."""
        every = slice(None, None, 1 + len(self.y) // count)
        return Block(self.X[every].copy(), self.y[every].copy())


class RowSource(Protocol):
    """A source of blocks, in memory or not."""

    def map(self, task: Callable[[Block], Result]) -> list[Result]:
        """Run a task on each block, and return the results in the order of the rows."""
        ...


class ArrayRows:
    """Arrays in memory, cut into blocks for the threads."""

    __slots__ = ("blocks",)

    def __init__(self, X: Floats, y: Floats, weights: Floats | None) -> None:
        w = ABSENT if weights is None else weights
        if X.size < 2 * _FEWEST_CELLS:
            self.blocks = [Block(X, y, w, 0)]
            return
        count = max(min(X.size // _FEWEST_CELLS, _USUAL_BLOCKS), X.size // _MOST_CELLS)
        size = -(-len(y) // (count - count % 2))
        self.blocks = [
            Block(X[i : i + size], y[i : i + size], w[i : i + size], i)
            for i in range(0, len(y), size)
        ]

    def map(self, task: Callable[[Block], Result]) -> list[Result]:
        return map_in_threads(task, self.blocks)


def times(matrix: Floats, vector: Floats) -> Floats:
    """The product without BLAS, whose rounding depends on its threads."""
    return np.einsum("ij,j->i", matrix, vector)


def gram_of(X: Floats, y: Floats | None = None, row_scale: Floats = ABSENT) -> Floats:
    """The lower triangle of AᵀA, for A = [X y] with its rows scaled. No `y` counts as zeros."""
    gram = np.zeros((X.shape[1] + 1,) * 2)
    cross_products(X, np.zeros(len(X)) if y is None else y, row_scale, gram)
    return gram


def residual_parts(block: Block, coef: Floats) -> tuple[Floats, Floats]:
    """y − Xβ in twice the precision, as the sum of a high and a low part."""
    high, low = np.empty(block.y.size), np.empty(block.y.size)
    accurate_residuals(block.X, block.y, coef, high, low)
    return high, low


def residuals_of(block: Block, coef: Floats) -> Floats:
    """y − Xβ, rounded once."""
    return np.add(*residual_parts(block, coef))
