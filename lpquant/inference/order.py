"""Quantiles and spread of a value for each row, exact whether or not the rows are in memory."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lpquant.inference.frequencies import Repeated
from lpquant.inference.sums import NEGLIGIBLE, RowValues
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem


def values_of(problem: Problem, values: RowValues) -> "HeldValues | RepeatedValues | StoredValues":
    """A value for each row, in memory if the rows are."""
    if isinstance(problem, Repeated):
        return RepeatedValues(np.concatenate(problem.rows.map(values)), problem.counts)
    if problem.in_memory:
        return HeldValues(np.concatenate(problem.rows.map(values)))
    return StoredValues(problem, values)


class HeldValues(NamedTuple):
    """The statistics of values in memory."""

    values: Floats

    def quantiles(self, levels: Sequence[float]) -> Floats:
        return np.quantile(self.values, levels)

    def order_statistics(self, ranks: Indices) -> Floats:
        return np.sort(self.values)[ranks]

    def deviation(self) -> float:
        return self.values.std(ddof=1)

    def distances_from(self, centre: float) -> "HeldValues":
        return HeldValues(np.abs(self.values - centre))

    def near_zero(self, count: int) -> tuple[int, Floats]:
        """The number of zeros, and other values, in order, among them the `count` nearest zero."""
        others = self.values[self.values != 0]
        return self.values.size - others.size, others


class RepeatedValues(NamedTuple):
    """The same statistics, of values that each occur so many times."""

    values: Floats
    counts: Floats

    def quantiles(self, levels: Sequence[float]) -> Floats:
        return _interpolated(self.order_statistics, int(self.counts.sum()), levels)

    def order_statistics(self, ranks: Indices) -> Floats:
        order = np.argsort(self.values)
        return self.values[order[np.searchsorted(self.counts[order].cumsum(), ranks, "right")]]

    def deviation(self) -> float:
        values, counts = self
        squares = counts @ (values - np.average(values, weights=counts)) ** 2
        return math.sqrt(squares / (counts.sum() - 1))

    def distances_from(self, centre: float) -> "RepeatedValues":
        return self._replace(values=np.abs(self.values - centre))

    def near_zero(self, count: int) -> tuple[int, Floats]:
        values, counts = self
        zeros = int(counts[values == 0].sum())
        last = np.array([min(zeros + count, counts.sum()) - 1])
        (reach,) = self.distances_from(0.0).order_statistics(last)
        near = (values != 0) & (np.abs(values) <= reach * (1 + 2 * NEGLIGIBLE))
        return zeros, np.repeat(values[near], np.minimum(counts[near], count).astype(np.int64))


def _interpolated(in_order: Callable[[Indices], Floats], n: int, levels: Sequence[float]) -> Floats:
    positions = (n - 1) * np.array(levels)
    ranks = np.floor(positions).astype(np.int64)
    below, above = in_order(np.concatenate([ranks, np.minimum(ranks + 1, n - 1)])).reshape(2, -1)
    return below + (positions - ranks) * (above - below)


class StoredValues(NamedTuple):
    """The same statistics, of values that each pass works out afresh."""

    problem: Problem
    values: RowValues

    def quantiles(self, levels: Sequence[float]) -> Floats:
        return _interpolated(self.order_statistics, self.problem.n, levels)

    def order_statistics(self, ranks: Indices) -> Floats:
        return order_statistics(*self, ranks)

    def deviation(self) -> float:
        problem, values = self
        sizes, means, squares = np.array(problem.rows.map(partial(_moments, values))).T
        between = (sizes * (means - np.average(means, weights=sizes)) ** 2).sum()
        return math.sqrt((squares.sum() + between) / (problem.n - 1))

    def distances_from(self, centre: float) -> "StoredValues":
        problem, values = self
        return StoredValues(problem, lambda block: np.abs(values(block) - centre))

    def near_zero(self, count: int) -> tuple[int, Floats]:
        problem, values = self
        zeros = sum(problem.rows.map(lambda block: int(np.count_nonzero(values(block) == 0))))
        last = np.array([min(zeros + count, problem.n) - 1])
        (reach,) = order_statistics(*self.distances_from(0.0), last)

        def within_reach(block: Block) -> Floats:
            own = values(block)
            return own[(own != 0) & (np.abs(own) <= reach * (1 + 2 * NEGLIGIBLE))]

        return zeros, np.concatenate(problem.rows.map(within_reach))


def order_statistics(problem: Problem, values: RowValues, ranks: Indices) -> Floats:
    """sorted(values)[ranks], in two passes that send few of the values.

    First each block of m rows sends every √m-th of its sorted values. These marks bound each wanted
    statistic from both sides, and the second pass fetches what lies between the bounds.
    """
    marks, spans = zip(*problem.rows.map(partial(_marks, values)), strict=True)
    order = np.argsort(joined := np.concatenate(marks))
    # A mark ends a span of its block's values, so at least this many values are no larger.
    at_least = np.cumsum(np.concatenate(spans)[order])
    # Smaller values can also hide in the one unfinished span of each block.
    slack = sum(int(own.max(initial=0)) for own in spans)
    highs = joined[order[np.searchsorted(at_least, ranks + 1)]]
    safe = np.searchsorted(at_least, ranks - slack, side="right")
    lows = np.append(-np.inf, joined[order])[safe]

    found = zip(*problem.rows.map(partial(_between, values, lows, highs)), strict=True)
    statistics = []
    for rank, parts in zip(ranks, found, strict=True):
        smaller, distinct, counts = zip(*parts, strict=True)
        order = np.argsort(candidates := np.concatenate(distinct))
        passed = sum(smaller) + np.cumsum(np.concatenate(counts)[order])
        statistics.append(candidates[order[np.searchsorted(passed, rank + 1)]])
    return np.array(statistics)


def _marks(values: RowValues, block: Block) -> tuple[Floats, Indices]:
    ordered = np.sort(values(block))
    step = max(math.isqrt(ordered.size), 1)
    ends = np.minimum(np.arange(step, ordered.size + step, step), ordered.size)
    return ordered[ends - 1], np.diff(ends, prepend=0)


def _between(
    values: RowValues, lows: Floats, highs: Floats, block: Block
) -> list[tuple[int, Floats, Indices]]:
    """For each pair of bounds: how many values lie below, and a tally of those within."""
    own = values(block)
    return [
        (
            int(np.count_nonzero(own < low)),
            *np.unique(own[(low <= own) & (own <= high)], return_counts=True),
        )
        for low, high in zip(lows, highs, strict=True)
    ]


def _moments(values: RowValues, block: Block) -> tuple[int, float, float]:
    own = values(block)
    mean = own.mean() if own.size else 0.0
    return own.size, mean, ((own - mean) ** 2).sum()
