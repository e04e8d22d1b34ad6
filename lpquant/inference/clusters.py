"""Groups of rows whose errors may depend on each other."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.sums import RowValues
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem
from lpquant.solvers.sharing import reduce_rows

FEWEST_CLUSTERS = 5
_ENOUGH_CLUSTERS = 30


@dataclass(frozen=True, eq=False)
class Clusters:
    """The cluster of each row, as a number from 0 to `count` − 1."""

    codes: Indices
    count: int

    def __post_init__(self) -> None:
        if self.count < FEWEST_CLUSTERS:
            raise InputError(
                f"Too few clusters: cluster has {self.count}, and clustered standard errors need "
                f"at least {FEWEST_CLUSTERS}. Cluster at a finer level, or leave cluster out."
            )

    def of(self, block: Block) -> Indices:
        """The codes of a block's rows."""
        return self.codes[block.first : block.first + len(block.y)]

    def notes(self, p: int) -> list[str]:
        """Warnings about the number of clusters, for a model with p coefficients."""
        notes = []
        if self.count < _ENOUGH_CLUSTERS:
            notes.append(f"With only {self.count} clusters, the intervals may be too narrow.")
        if self.count <= p:
            notes.append(
                "There are no more clusters than coefficients: do not rely on the standard error "
                "of a term that belongs to a single cluster."
            )
        return notes


def cluster_sums(problem: Problem, clusters: Clusters, scores: RowValues) -> Floats:
    """Σ s·z over the rows of each cluster: a row for each cluster."""
    conditioner = problem.conditioner

    def task(block: Block) -> tuple[Indices, Floats]:
        present, codes = np.unique(clusters.of(block), return_inverse=True)
        terms = conditioner.apply(block.X).T * scores(block)
        return present, np.column_stack([np.bincount(codes, column) for column in terms])

    return reduce_rows(problem.rows, task, partial(_add_by_cluster, clusters.count))[1]


def _add_by_cluster(count: int, parts: list[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    if len(parts) == 1:
        return parts[0]
    total, seen = np.zeros((count, parts[0][1].shape[1])), np.zeros(count, bool)
    for present, sums in parts:
        total[present] += sums
        seen[present] = True
    return np.flatnonzero(seen), total[seen]
