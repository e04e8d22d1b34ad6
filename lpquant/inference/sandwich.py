"""Sandwich covariances H⁻¹·(variance of the score)·H⁻¹ of a quantile regression, H = Σ f·xxᵀ."""

import math

import numpy as np

from lpquant.inference.clusters import Clusters, cluster_sums
from lpquant.inference.covariance import Spread
from lpquant.inference.sums import RowValues, gram_over_rows, scaled_residuals, weighted
from lpquant.runtime.floats import Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# An eigenvalue of H under this share of the largest is rounding.
_SINGULAR = 2.0**-42
_NO_DENSITY = (
    "the density of the response cannot be estimated, as happens with a tied response, a rare "
    "level or a tau far in the tail"
)


def iid_spread(tau: float, sparsity: float, root: Floats) -> Spread:
    """τ(1−τ)·s²·J⁻¹, for J = LLᵀ with L = `root`."""
    return Spread(math.sqrt(tau * (1 - tau)) * sparsity * np.linalg.inv(root))


def sandwich_spread(
    problem: Problem,
    solution: Solution,
    densities: RowValues,
    root: Floats,
    clusters: Clusters | None,
    adjust: bool,
) -> Spread:
    """τ(1−τ)·H⁻¹JH⁻¹; with clusters, H⁻¹(Σ s_g·s_gᵀ)H⁻¹, s_g the sum of (τ − 1[u<0])·x over g."""
    tau = solution.tau
    hessian = gram_over_rows(problem, lambda block: weighted(np.sqrt(densities(block)), block))
    bread, blind = _invert(hessian, root)

    def scores(block: Block) -> Floats:
        return weighted(np.where(scaled_residuals(block, solution) < 0, tau - 1, tau), block)

    if clusters is None:
        factor = math.sqrt(tau * (1 - tau)) * root.T @ bread
    else:
        factor = cluster_sums(problem, clusters, scores) @ bread
        if adjust:
            factor += _own_pull(problem, clusters, densities, factor) @ bread
    return Spread(factor) if blind is None else Spread(factor, blind, _NO_DENSITY)


def _own_pull(problem: Problem, clusters: Clusters, densities: RowValues, moves: Floats) -> Floats:
    """H_g·m_g: the score that cluster g hides by pulling the fit its own way, by m_g = H⁻¹s_g.

    Adding it back gives (H − H_g)⁻¹s_g, the effect of leaving the cluster out, to first order.
    That whole inverse would not exist for a cluster with its own coefficient.
    """
    conditioner = problem.conditioner

    def hidden(block: Block) -> Floats:
        shifts = np.einsum("ij,ij->i", conditioner.apply(block.X), moves[clusters.of(block)])
        return weighted(weighted(densities(block) * shifts, block), block)

    return cluster_sums(problem, clusters, hidden)


def _invert(hessian: Floats, root: Floats) -> tuple[Floats, Floats | None]:
    """H⁻¹, and the directions in which H is singular, if any.

    The pseudo-inverse is taken where J is the identity. A row with its own coefficient and no
    density then drops out, and the other coefficients get the errors of the fit without it.
    """
    whitener = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(whitener @ hessian @ whitener.T)
    directions = whitener.T @ vectors
    seen = values > _SINGULAR * values[-1]
    inverse = (directions[:, seen] / values[seen]) @ directions[:, seen].T
    return inverse, None if seen.all() else np.linalg.qr(directions[:, ~seen]).Q
