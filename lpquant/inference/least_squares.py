"""The usual, robust and clustered covariances of least squares."""

import math

import numpy as np
from scipy.linalg import cholesky

from lpquant.inference.clusters import Clusters, cluster_sums
from lpquant.inference.covariance import Spread
from lpquant.inference.sums import (
    NEGLIGIBLE,
    column_norms,
    gram_over_rows,
    weighted,
)
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.problem import Problem

# Each squared residual is divided by this power of 1 − leverage.
_LEVERAGE_POWERS = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}


def least_squares_spread(
    problem: Problem, coef: Floats, se: str, clusters: Clusters | None
) -> Spread:
    """σ²A⁻¹ for "iid", else A⁻¹(Σ ssᵀ)A⁻¹: A = Σ w·xxᵀ, and s = w·u·x by row or by cluster."""
    n, p, conditioner = problem.n, problem.p, problem.conditioner
    design = gram_over_rows(problem, lambda block: np.sqrt(block.weights))
    root = cholesky(design, lower=True)
    whitener = np.linalg.inv(root)

    def squared_loss(block: Block) -> float:
        return weighted(residuals_of(block, coef) ** 2, block).sum()

    residual_length = math.sqrt(sum(problem.rows.map(squared_loss)))
    if n == p or residual_length <= ROUNDING * (column_norms(problem, root) @ np.abs(coef)):
        return Spread.unavailable("every row lies on the fitted plane")
    if se == "iid":
        return Spread(residual_length / math.sqrt(n - p) * whitener)

    def scores(block: Block) -> Floats:
        values = weighted(residuals_of(block, coef), block)
        if power := _LEVERAGE_POWERS.get(se):
            leverages = weighted(((conditioner.apply(block.X) @ whitener.T) ** 2).sum(1), block)
            # A row with its own coefficient has no residual to inflate.
            values /= np.where(1 - leverages > NEGLIGIBLE, 1 - leverages, np.inf) ** (power / 2)
        return values

    if clusters is None:
        values, vectors = np.linalg.eigh(gram_over_rows(problem, scores))
        meat_root = (vectors * np.sqrt(np.where(values > ROUNDING * values[-1], values, 0))).T
        correction = n / (n - p) if se == "hc1" else 1.0
    else:
        meat_root = cluster_sums(problem, clusters, scores)
        correction = clusters.count / (clusters.count - 1) * (n - 1) / (n - p)
    return Spread(math.sqrt(correction) * meat_root @ whitener.T @ whitener)
