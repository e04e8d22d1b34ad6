"""Sums over blocks of rows, in conditioned coordinates.

As in R, the row-scaled data (wx, wy) of a weighted quantile regression is treated as an unweighted
sample. Everything here goes through `problem.rows.map`, so the rows need not be in memory.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from lpquant.runtime.floats import ABSENT, ROUNDING, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.kernels import cross_products
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# One number for each row of a block.
RowValues = Callable[[Block], Floats]

# A length under this share of the lengths it came from cannot be told from zero.
NEGLIGIBLE = 2.0**-26


class NotEstimable(Exception):
    """A standard error cannot be estimated. The message becomes the reason for its NaN."""


def weighted(values: Floats, block: Block) -> Floats:
    """Multiply a value for each row of a block by the row's weight."""
    return values * block.weights if block.weights.size else values


def scaled_residuals(block: Block, solution: Solution) -> Floats:
    """w·(y − Xβ), exactly zero on the fitted plane."""
    residuals = residuals_of(block, solution.coef)
    on_plane = solution.plane_rows - block.first
    residuals[on_plane[(on_plane >= 0) & (on_plane < residuals.size)]] = 0.0
    return weighted(residuals, block)


def rank_scores(problem: Problem, solution: Solution) -> Floats:
    """The dual less 1 − τ: τ above the plane, τ − 1 below, and on it what makes Σ w·s·x zero.

    Tied rows can share that balance in many ways, among which the solver's path chooses. These
    are the smallest such scores, which depend on the data alone, as mid-ranks do.
    """
    scores, rows = solution.dual(problem) - (1 - solution.tau), solution.plane_rows
    if rows.size > problem.p:
        weights = 1.0 if problem.weights is None else problem.weights[rows, None]
        span = np.linalg.qr(weights * problem.conditioner.apply(problem.X[rows])).Q
        scores[rows] = span @ (scores[rows] @ span)
    return scores


def gram(Z: Floats, row_scale: Floats = ABSENT) -> Floats:
    """Σ s²·zzᵀ over the rows z of Z. An empty `row_scale` stands for ones."""
    p = Z.shape[1]
    lower = np.zeros((p + 1, p + 1))
    cross_products(Z, np.zeros(len(Z)), row_scale, lower)
    return lower[:p, :p] + np.tril(lower[:p, :p], -1).T


def gram_over_rows(problem: Problem, row_scale: RowValues) -> Floats:
    """Σ s²·zzᵀ over all rows."""
    conditioner = problem.conditioner
    parts = problem.rows.map(lambda block: gram(conditioner.apply(block.X), row_scale(block)))
    return np.sum(parts, axis=0)


def design_root(problem: Problem) -> Floats:
    """The lower triangular L with LLᵀ = J = Σ w²·zzᵀ."""
    design = gram_over_rows(problem, lambda block: block.weights)
    eigenvalues = np.linalg.eigvalsh(design)
    if eigenvalues[0] <= ROUNDING * eigenvalues[-1]:
        raise NotEstimable("a few rows hold nearly all of the weight")
    return cholesky(design, lower=True)


def conditioned(problem: Problem, coef: Floats) -> Floats:
    """The θ with β = Wᵀθ, for a vector β or for each column of a matrix."""
    return solve_triangular(
        problem.conditioner.matrix, coef, lower=True, trans="T", check_finite=False
    )


def column_norms(problem: Problem, root: Floats) -> Floats:
    """The length of each column of the design whose Gram matrix in Z has this root."""
    columns = solve_triangular(problem.conditioner.matrix, root, lower=True, check_finite=False)
    return np.hypot.reduce(columns, axis=1)
