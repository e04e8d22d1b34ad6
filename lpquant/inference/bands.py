"""Critical values of t, for one estimate and for a whole grid of tau at once."""

import numpy as np
from scipy.special import stdtrit

from lpquant.inference.covariance import Covariance
from lpquant.runtime.floats import Floats

_BATCH = 10_000


def critical_value(df: int, level: float) -> float:
    """The c with P(|t| ≤ c) = level."""
    return float(-stdtrit(df, (1 - level) / 2))


def uniform_critical_value(
    covariance: Covariance, contrast: Floats, level: float, draws: int, seed: int
) -> float:
    """The `level` quantile of the largest |t| of one contrast over the fits, by simulation."""
    matrix = covariance.joint(contrast[None, :])
    known = matrix.diagonal() > 0
    pointwise = critical_value(covariance.df, level)
    if known.sum() < 2:
        return pointwise
    deviations = np.sqrt(matrix.diagonal()[known])
    values, vectors = np.linalg.eigh(
        matrix[np.ix_(known, known)] / np.outer(deviations, deviations)
    )
    # The symmetric root does not depend on the signs that the eigenvectors happen to get.
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T

    generator = np.random.default_rng(seed)
    sizes = [min(_BATCH, draws - start) for start in range(0, draws, _BATCH)]
    largest = np.concatenate(
        [np.abs(generator.standard_normal((size, len(root))) @ root).max(axis=1) for size in sizes]
    )
    largest /= np.sqrt(generator.chisquare(covariance.df, draws) / covariance.df)
    return max(float(np.quantile(largest, level)), pointwise)
