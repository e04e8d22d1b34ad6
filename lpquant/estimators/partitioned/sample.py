"""An even sample of the rows, drawn in the first pass so that a fit needs no pass of its own."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from lpquant.solvers.blocks import Block
from lpquant.solvers.dense.screening import sample_size
from lpquant.solvers.problem import Problem

# A sample may fall short of its size, and miss the data's spread in any direction, by this share.
_SHORTFALL = 0.25


def draw_evenly(partitions: int, block: Block) -> list[Block]:
    """A partition's part of the sample, supposing that the others are as long.

    Each row weighs as much as those that it stands for. Weighted rows are not drawn evenly.
    """
    n, p = block.X.shape
    if block.weights.size or not n:
        return []
    whole: Any = SimpleNamespace(n=n * partitions, p=p)
    count = min(n, 1 + int(sample_size(whole) / partitions))
    rows = np.sort(np.random.default_rng(n).choice(n, count, replace=False, shuffle=False))
    return [Block(block.X[rows], block.y[rows], np.full(count, n / count))]


def if_typical(parts: list[Block], problem: Problem) -> Block | None:
    """The whole sample, unless it lacks rows or, as with a rare level, some direction of X."""
    if sum(len(part.y) for part in parts) <= (1.0 - _SHORTFALL) * sample_size(problem):
        return None
    X, y, weights = map(np.concatenate, zip(*((b.X, b.y, b.weights) for b in parts), strict=True))
    Z = problem.conditioner.apply(X) * np.sqrt(weights)[:, None]
    spreads = np.linalg.eigvalsh(Z.T @ Z)
    return Block(X, y, weights) if np.abs(spreads - 1.0).max() < _SHORTFALL else None
