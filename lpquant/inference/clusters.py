"""Groups of rows whose errors may depend on each other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.covariance import Variance
from lpquant.inference.frequencies import counted
from lpquant.inference.sums import RowValues, straight_rows, weighted, whitened
from lpquant.inference.support import Support
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem
from lpquant.solvers.sharing import reduce_rows

FEWEST_CLUSTERS = 5
ENOUGH_CLUSTERS = 30
UNEVEN = "the clusters or their weights are uneven"
# Clusters are even if none has more leverage than this, or than this many times their mean.
_SMALL_LEVERAGE, _TIMES_THE_MEAN = 0.15, 2.5
# Weights are even if they leave the rows this share of their precision.
_EVEN_WEIGHTS = 2 / 3
# A cluster with this much leverage in some direction decides it alone. A contrast rests on such
# directions if this share of its length lies in them.
_ALONE, _RESTS_ON = 0.99, 0.2
# The jackknife's series ends at a term of this relative size, or after so many terms.
_SMALL_TERM, _MOST_TERMS = 0.02, 12
# A heavy cluster's score is in both the error and its estimate, which keeps t from straying as far
# as Satterthwaite's count expects. The coverage study's tuning designs ask for this much more.
_SPARE_DF = 2.5


@dataclass(frozen=True, eq=False)
class Clusters:
    """The cluster of each row, as a number from 0 to `count` − 1.

    They are `plain` if their sums go into another estimator, which brings its own corrections.
    """

    codes: Indices
    count: int
    plain: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.count < FEWEST_CLUSTERS:
            raise InputError(
                f"Too few clusters: cluster has {self.count}, and clustered standard errors need "
                f"at least {FEWEST_CLUSTERS}. Cluster at a finer level, or leave cluster out."
            )

    def of(self, block: Block) -> Indices:
        """The codes of a block's rows."""
        return self.codes[block.first : block.first + len(block.y)]


class ClusterSupport:
    """How evenly the clusters stand behind each coefficient, by the design and the weights."""

    def __init__(self, support: Support, clusters: Clusters) -> None:
        self.support, self.problem, self.clusters = support, support.problem, clusters

    @cached_property
    def _leverages(self) -> Floats:
        of_rows = self.support.leverages
        return cluster_totals(self.problem, self.clusters, lambda block: [of_rows(block)])[:, 0]

    def even(self, small: float = _SMALL_LEVERAGE) -> bool:
        """Whether no cluster or row weighs so much that the published sandwich would fail."""
        most = max(small, _TIMES_THE_MEAN * self._leverages.mean())
        even_weights = self.support.effective_rows >= _EVEN_WEIGHTS * self.problem.n
        return even_weights and self._leverages.max() <= most

    def restrict(self, variance: Variance, effective: bool, kurtosis: float = 0.0) -> Variance:
        """Mark what rests on a single cluster, and if asked count the effective clusters."""
        if effective:
            squares, fourth_powers = self._concentration
            counts = 1.0 / np.maximum(
                squares + min(kurtosis, 0.0) / 2 * fourth_powers, 1 / self.clusters.count
            )
            variance = replace(variance, df=counts + np.minimum(counts - 1.0, _SPARE_DF))
        reason = "the estimate rests on a single cluster, whose error no other can measure"
        return variance.without(self._lone_directions, reason)

    @cached_property
    def _concentration(self) -> tuple[Floats, Floats]:
        """For each coefficient, the sum of the squared shares of its variance: by cluster, by row.

        The inverse of the first is the effective number of clusters (Carter, Schnepel and
        Steigerwald, 2017). The second says how much of that is due to single rows.
        """
        problem, support = self.problem, self.support
        shares_of = support.variance_shares(support.unweigher.T @ support.unweigher)
        whiten = whitened(problem)

        def shares(block: Block) -> Floats:
            own = shares_of(whiten(block.X), block)
            return np.vstack([own, own**2])

        by_cluster, by_row = np.hsplit(cluster_totals(problem, self.clusters, shares), 2)
        return (by_cluster**2).sum(axis=0), by_row.sum(axis=0)

    @cached_property
    def _lone_directions(self) -> Floats | None:
        """As `Variance.inestimable`: the changes of the fit that only one cluster would feel."""
        heavy = self._leverages >= _ALONE
        if not heavy.any():
            return None
        clusters, unweigher, whiten = self.clusters, self.support.unweigher, whitened(self.problem)

        def roots(block: Block) -> dict[int, Floats]:
            codes = clusters.of(block)
            rows = np.flatnonzero(heavy[codes])
            rows = rows[np.argsort(codes[rows], kind="stable")]
            scale = np.sqrt(counted(weighted(np.ones(codes.size), block), block))[rows, None]
            present, starts = np.unique(codes[rows], return_index=True)
            pieces = np.split(scale * whiten(block.X[rows]) @ unweigher.T, starts[1:])
            return {g: _shortened(own) for g, own in zip(present, pieces, strict=False)}

        parts, directions = self.problem.rows.map(roots), []
        for g in np.flatnonzero(heavy).tolist():
            own = np.vstack([part[g] for part in parts if g in part])
            _, values, vectors = np.linalg.svd(own, full_matrices=False)
            directions.extend(vectors[values**2 >= _ALONE] @ unweigher)
        return np.linalg.qr(np.transpose(directions)).Q / _RESTS_ON if directions else None


def _shortened(rows: Floats) -> Floats:
    """Rows with the same Gram matrix, and no more of them than columns."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def cluster_influences(
    problem: Problem,
    clusters: Clusters,
    scores: RowValues,
    curvature: RowValues,
    bread: Floats,
    terms: int = _MOST_TERMS,
) -> Floats:
    """How far leaving out each cluster would move the fit: (H − H_g)⁻¹s_g, a row for each.

    That inverse does not exist for a cluster with its own coefficient, so it is summed as the
    series m + H⁻¹H_g·m + …, where m = H⁻¹s_g. One term is the published sandwich, which overlooks
    that each cluster draws the fit towards itself and so shrinks its own score.
    """
    straight, whitener = straight_rows(problem), problem.conditioner.last

    def drawn(moves: Floats, block: Block) -> Floats:
        codes = clusters.of(block)
        return curvature(block) * sum(
            x * m[codes] for x, m in zip(straight(block).T, moves, strict=True)
        )

    total = term = cluster_sums(problem, clusters, scores) @ bread
    for _ in range(terms - 1):
        term = cluster_sums(problem, clusters, partial(drawn, whitener.T @ term.T)) @ bread
        total = total + term
        if (np.hypot.reduce(term) <= _SMALL_TERM * np.hypot.reduce(total)).all():
            break
    return total


def cluster_sums(problem: Problem, clusters: Clusters, scores: RowValues) -> Floats:
    """Σ s·z over the rows of each cluster: a row for each cluster."""
    straight = straight_rows(problem)

    def products(block: Block) -> Iterable[Floats]:
        own = scores(block)
        return (column * own for column in straight(block).T)

    return cluster_totals(problem, clusters, products) @ problem.conditioner.last.T


def cluster_totals(
    problem: Problem, clusters: Clusters, lines: Callable[[Block], Iterable[Floats]]
) -> Floats:
    """The sum of each line of values over the rows of each cluster: a row for each cluster."""

    def task(block: Block) -> tuple[Indices, Floats]:
        codes = clusters.of(block)
        present = np.flatnonzero(np.bincount(codes))
        totals = [np.bincount(codes, counted(own, block))[present] for own in lines(block)]
        return present, np.column_stack(totals)

    return reduce_rows(problem.rows, task, partial(_add_by_cluster, clusters.count))[1]


def _add_by_cluster(count: int, parts: list[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    if len(parts) == 1:
        return parts[0]
    total, seen = np.zeros((count, parts[0][1].shape[1])), np.zeros(count, bool)
    for present, sums in parts:
        total[present] += sums
        seen[present] = True
    return np.flatnonzero(seen), total[seen]
