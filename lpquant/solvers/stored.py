"""What a fit does differently when its rows are not in memory."""

from copy import copy

import numpy as np

from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.problem import Problem
from lpquant.solvers.rows import ArrayRows, Block
from lpquant.solvers.screening import share_to_keep

# The fits that share a pass keep about this many numbers between them, half a gigabyte.
_MOST_CELLS_KEPT = 2**26


def fits_at_once(problem: Problem) -> int:
    """How many fits may share their passes before the rows that they keep fill the memory."""
    kept = min(share_to_keep(problem, 0.5), 1.0) * problem.n * (problem.p + 3)
    return max(int(_MOST_CELLS_KEPT / kept), 2)


def gathered(problem: Problem) -> Problem:
    """A small problem with its rows fetched into memory, under the same numbers."""
    parts = problem.rows.map(lambda block: (block.X, block.y, block.weights))
    X, y, weights = map(np.concatenate, zip(*parts, strict=True))
    whole = copy(problem)
    whole.X, whole.y, whole.weights = X, y, None if problem.weights is None else weights
    whole.rows = ArrayRows(X, y, whole.weights)
    return whole


def weights_of(problem: Problem, rows: Indices) -> Floats:
    """The weights of these rows, which are in order."""

    def task(block: Block) -> Floats:
        own = rows - block.first
        return block.weights[own[(own >= 0) & (own < len(block.y))]]

    return np.concatenate(problem.rows.map(task))


def on_ones(block: Block) -> Block:
    """The same response and weights on a column of ones."""
    return Block(np.ones((len(block.y), 1)), block.y, block.weights, block.first)
