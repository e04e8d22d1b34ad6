"""Sandwich covariances H⁻¹·(variance of the score)·H⁻¹ of a quantile regression, H = Σ w·f·zzᵀ."""

import math

import numpy as np

from lpquant.inference.covariance import Variance
from lpquant.inference.sums import IN_DIRECTION, RowValues, gram_over_rows
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem

# An eigenvalue of H under this share of the largest is rounding.
_SINGULAR = 2.0**-42
NO_DENSITY = (
    "the density of the response cannot be estimated, as happens with a tied response, a rare "
    "level or a tau far in the tail"
)


def iid_variance(problem: Problem, tau: float, sparsity: float, root: Floats) -> Variance:
    """τ(1−τ)·s²·J⁻¹, for J = LLᵀ with L = `root`."""
    factor = math.sqrt(tau * (1 - tau)) * sparsity * np.linalg.inv(root)
    return Variance(factor, problem.conditioner.matrix)


def sandwich_variance(problem: Problem, tau: float, curvature: RowValues, root: Floats) -> Variance:
    """τ(1−τ)·H⁻¹JH⁻¹, where `curvature` gives each row's w·f."""
    bread, singular = inverse_hessian(problem, curvature, root)
    factor = math.sqrt(tau * (1 - tau)) * root.T @ bread
    return Variance(factor, problem.conditioner.matrix).without(singular, NO_DENSITY)


def inverse_hessian(
    problem: Problem, curvature: RowValues, root: Floats
) -> tuple[Floats, Floats | None]:
    """H⁻¹, and as `Variance.inestimable` the directions in which H is singular, if any.

    The pseudo-inverse is taken where J is the identity. A row with its own coefficient and no
    density then drops out, and the other coefficients get the errors of the fit without it.
    """
    hessian = gram_over_rows(problem, lambda block: np.sqrt(curvature(block)))
    whitener = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(whitener @ hessian @ whitener.T)
    directions = whitener.T @ vectors
    seen = values > _SINGULAR * values[-1]
    inverse = (directions[:, seen] / values[seen]) @ directions[:, seen].T
    return inverse, None if seen.all() else np.linalg.qr(directions[:, ~seen]).Q / IN_DIRECTION
