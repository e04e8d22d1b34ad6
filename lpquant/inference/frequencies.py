"""Rows that each stand for several equal ones, as if they had been written out.

A solver needs only the product of weight and frequency. Inference must tell them apart, so it
gets a `Repeated` problem, whose `n`, weights and coordinates are those of the repeated rows. A
value for a row is that of one repeat, and every sum over rows goes through `counted`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import Floats
from lpquant.solvers.blocks import ArrayRows, Block
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# The most rows that are written out, for the few methods that treat each repeat differently.
MOST_WRITTEN_OUT = 2**20


@dataclass(slots=True, eq=False)
class _RepeatedBlock(Block):
    counts: Floats = field(kw_only=True)


class Repeated(Problem):
    """`merged` is the problem that was solved, in which each weight is times the row's count."""

    def __init__(self, merged: Problem, counts: Floats) -> None:
        X, y, roots = merged.X, merged.y, np.sqrt(counts)
        super().__init__(X * roots[:, None], y * roots, None, merged.names)
        self.merged, self.counts, self.X, self.y = merged, counts, X, y
        self.n, self.total_weight = int(counts.sum()), merged.total_weight
        weights = merged.row_weights / counts
        self.weights = None if (weights == 1.0).all() else weights
        self.rows = rows = ArrayRows(X, y, self.weights)
        rows.blocks = [
            _RepeatedBlock(b.X, b.y, b.weights, b.first, counts=counts[b.first :][: len(b.y)])
            for b in rows.blocks
        ]


def repeated(problem: Problem, counts: Floats | None) -> Problem:
    return problem if counts is None else Repeated(problem, counts)


def merged(problem: Problem) -> Problem:
    """The problem to give a solver."""
    return problem.merged if isinstance(problem, Repeated) else problem


def counted(values: Any, block: Block, power: float = 1.0) -> Any:
    """A value for each row of a block, times this power of the row's count."""
    return values * block.counts**power if isinstance(block, _RepeatedBlock) else values


def counts_of(problem: Problem, rows: np.ndarray) -> Floats:
    return problem.counts[rows] if isinstance(problem, Repeated) else np.ones(len(rows))


def rows_on_plane(problem: Problem, solution: Solution) -> int:
    rows = solution.plane_rows
    return int(problem.counts[rows].sum()) if isinstance(problem, Repeated) else len(rows)


def written_out(
    problem: Problem, counts: Floats, taus: Sequence[float], what: str
) -> tuple[Problem, Sequence[Solution]]:
    """The repeated rows themselves, and their fits."""
    if counts.sum() > MOST_WRITTEN_OUT:
        raise InputError(
            f"{what} treats each repeat of a row on its own, so the frequencies may sum to "
            f"{MOST_WRITTEN_OUT:,} at most. Use another method."
        )
    rows = np.repeat(np.arange(counts.size), counts.astype(np.int64))
    weights = (problem.row_weights / counts)[rows]
    whole = Problem(problem.X[rows], problem.y[rows], None if (weights == 1.0).all() else weights)
    return whole, solve(whole, taus)
