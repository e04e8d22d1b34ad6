"""The usual, robust and clustered covariances of least squares."""

import math
from dataclasses import replace

import numpy as np

from lpquant.inference.clusters import (
    ENOUGH_CLUSTERS,
    UNEVEN,
    Clusters,
    ClusterSupport,
    cluster_influences,
)
from lpquant.inference.covariance import Covariance, NotEstimable, Variance
from lpquant.inference.estimate import degrees_of_freedom, no_covariance
from lpquant.inference.frequencies import counted, repeated
from lpquant.inference.methods import Method
from lpquant.inference.sums import NEGLIGIBLE, column_norms, gram_over_rows, weighted
from lpquant.inference.support import Support
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.problem import Problem

# Each squared residual is divided by this power of 1 − leverage.
_LEVERAGE_POWERS = {"hc2": 1, "hc3": 2}
# Up to this leverage of a cluster, CR1 holds its level on the effective degrees of freedom.
_BEARABLE_LEVERAGE = 0.35


def least_squares_covariance(
    problem: Problem, coef: Floats, method: Method, clusters: Clusters | None
) -> Covariance:
    """σ²A⁻¹ for "iid", else A⁻¹(Σ ssᵀ)A⁻¹: A = Σ w·xxᵀ, and s = w·u·x by row or by cluster."""
    problem = repeated(problem, method.frequencies)
    support, df = Support(problem, method.tested), degrees_of_freedom(problem, clusters)
    try:
        deviation = _residual_deviation(support, coef)
        if clusters is not None:
            se, variance = _clustered(ClusterSupport(support, clusters), coef, method.se)
            description = f"{replace(method, se=se)}, {clusters.count:,} clusters"
            description = description.replace(" (CR1)", "") if clusters.plain else description
            description += f", as {UNEVEN}" * (se == "jackknife" != method.se)
            return Covariance([variance], df, [se], description, replicates=clusters.count)
        se = method.se
        if se == "auto":
            se = "hc3" if support.thin([0.5])[0] else "hc1"
    except NotEstimable as obstacle:
        return no_covariance(str(obstacle), 1, df, method.se)
    factor = deviation * support.unweigher if se == "iid" else _robust(support, coef, se)
    notes = []
    if se == "iid" and problem.weights is not None:
        notes.append(
            "With weights, se='iid' assumes that each error's variance is inversely proportional "
            "to its weight. That is wrong for sampling weights: use se='robust' for those."
        )
    variance = Variance(factor, problem.conditioner.matrix, notes=notes)
    return Covariance([variance], df, [se], str(replace(method, se=se)))


def _residual_deviation(support: Support, coef: Floats) -> float:
    problem = support.problem
    squares = problem.rows.map(lambda b: counted(weighted(residuals_of(b, coef) ** 2, b), b).sum())
    length, sizes = math.sqrt(sum(squares)), column_norms(problem, np.linalg.inv(support.unweigher))
    if problem.n == problem.p or length <= ROUNDING * (sizes @ np.abs(coef)):
        raise NotEstimable("every row lies on the fitted plane")
    return length / math.sqrt(problem.n - problem.p)


def _robust(support: Support, coef: Floats, se: str) -> Floats:
    problem, power = support.problem, _LEVERAGE_POWERS.get(se)
    leverages = support.leverages if power else None

    def scores(block: Block) -> Floats:
        values = weighted(residuals_of(block, coef), block)
        if leverages and power:
            left = 1 - leverages(
                block
            )  # A row with its own coefficient has no residual to inflate.
            values /= np.where(left > NEGLIGIBLE, left, np.inf) ** (power / 2)
        return values

    values, vectors = np.linalg.eigh(gram_over_rows(problem, scores))
    meat_root = (vectors * np.sqrt(np.where(values > ROUNDING * values[-1], values, 0))).T
    correction = problem.n / (problem.n - problem.p) if se == "hc1" else 1.0
    return math.sqrt(correction) * meat_root @ support.unweigher.T @ support.unweigher


def _clustered(clustered: ClusterSupport, coef: Floats, se: str) -> tuple[str, Variance]:
    problem, clusters, unweigher = (
        clustered.problem,
        clustered.clusters,
        clustered.support.unweigher,
    )
    n, count = problem.n, clusters.count
    free_to_choose = se == "auto" and not clusters.plain
    jackknife = se == "jackknife" or (free_to_choose and not clustered.even(_BEARABLE_LEVERAGE))
    moves = cluster_influences(
        problem,
        clusters,
        lambda block: weighted(residuals_of(block, coef), block),
        lambda block: weighted(np.ones(len(block.y)), block),
        unweigher.T @ unweigher,
        **({} if jackknife else {"terms": 1}),
    )
    notes, effective = [], jackknife or (se == "auto" and not clustered.even())
    if not jackknife:
        if not clusters.plain:
            moves *= math.sqrt(count / (count - 1) * (n - 1) / (n - problem.p))
        if count < ENOUGH_CLUSTERS or not clustered.even(_BEARABLE_LEVERAGE):
            notes.append("With few or uneven clusters, the intervals may be too narrow.")
    variance = Variance(moves, problem.conditioner.matrix, notes=notes)
    return "jackknife" if jackknife else "cluster", clustered.restrict(variance, effective)
