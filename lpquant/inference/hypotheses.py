"""Wald and rank tests. Each statistic is a quadratic form over its q restrictions, an F."""

import numpy as np
from scipy.linalg import null_space, solve_triangular
from scipy.linalg.lapack import dpstrf

from lpquant.inference.covariance import Covariance
from lpquant.inference.sums import NotEstimable, design_root, gram, rank_scores
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# A column lies in a span if no more than this share of its length is left outside.
_OUTSIDE_SPAN = 1e-6
# A correlation matrix with a pivot under this is singular.
_SINGULAR = 2.0**-40


def added_directions(small: Problem, large: Problem) -> Floats | None:
    """Orthonormal rows C such that the small model is the large one with Cθ = 0, if it is nested.

    This compares the spans of the two designs, not the names of their columns.
    """
    inner, outer = (problem.conditioner.apply(problem.X) for problem in (small, large))
    embedding = np.linalg.solve(gram(outer), outer.T @ inner)
    outside = np.linalg.norm(inner - outer @ embedding, axis=0)
    if (outside > _OUTSIDE_SPAN * np.linalg.norm(inner, axis=0)).any():
        return None
    return np.linalg.qr(embedding, mode="complete").Q[:, small.p :].T


def wald_statistic(values: Floats, covariance: Floats) -> float:
    """vᵀV⁻¹v / q."""
    variances = covariance.diagonal()
    if not (variances > 0).all():
        raise NotEstimable("the variance of a tested coefficient cannot be estimated")
    deviations = np.sqrt(variances)
    correlation = covariance / np.outer(deviations, deviations)
    root, order, rank, _ = dpstrf(correlation, tol=_SINGULAR, lower=True)
    if rank < len(values):
        raise NotEstimable(
            "the covariance of the restrictions is singular, as happens with more restrictions "
            "than clusters or bootstrap draws"
        )
    whitened = solve_triangular(root, (values / deviations)[order - 1], lower=True)
    return float(np.mean(whitened**2))


def equality_statistic(covariance: Covariance, thetas: Floats, contrasts: Floats) -> float:
    """The Wald statistic for each contrast (row) having the same value at every fit."""
    fits, q = len(thetas), len(contrasts)
    contrasts = np.linalg.qr(contrasts.T).Q.T  # The same hypothesis, well conditioned.
    blocks = covariance.joint(contrasts).reshape(fits, q, fits, q)
    of_steps = np.diff(np.diff(blocks, axis=0), axis=2).reshape((fits - 1) * q, -1)
    return wald_statistic(np.diff(thetas @ contrasts.T, axis=0).ravel(), of_steps)


def rank_statistic(
    small: Problem, solution: Solution, large: Problem, densities: Floats | None
) -> float:
    """rᵀE(EᵀE)⁻¹Eᵀr / (q·τ(1−τ)), for the rank scores r of the small model's fit.

    E spans the part of the large design that is orthogonal to the small one, under `densities`.
    """
    tau = solution.tau
    weights = np.ones(small.n) if small.weights is None else small.weights
    inner, outer = (
        problem.conditioner.apply(problem.X) * weights[:, None] for problem in (small, large)
    )
    overlap = inner.T @ (outer if densities is None else outer * densities[:, None])
    added = null_space(overlap, rcond=0.0)
    score = added.T @ (outer.T @ rank_scores(small, solution))
    lengths = design_root(large).T @ added
    return wald_statistic(score, tau * (1 - tau) * lengths.T @ lengths)
