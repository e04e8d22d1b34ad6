"""Critical values of t, for one estimate and for a whole grid of tau at once."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from lpquant.inference.covariance import Covariance
from lpquant.runtime.floats import Floats

_BATCH = 10_000
_MOST_EXACT = 1_000


def critical_value(df: Any, level: float) -> Any:
    """The c with P(|t| ≤ c) = level, for a number of degrees of freedom or an array of them."""
    if np.size(df) <= _MOST_EXACT:
        return -stdtrit(df, (1 - level) / 2)
    # For many predictions a table serves: log c is so smooth in 1/df that it keeps seven digits.
    table = np.linspace(1 / np.max(df), 1 / np.min(df), _MOST_EXACT)
    return np.exp(np.interp(1 / df, table, np.log(-stdtrit(1 / table, (1 - level) / 2))))


def uniform_critical_value(
    covariance: Covariance, contrast: Floats, level: float, draws: int, seed: int
) -> float:
    """The `level` quantile of the largest |t| of one contrast over the fits, by simulation."""
    matrix = covariance.matrix(contrast[None, :])
    known = matrix.diagonal() > 0
    df = covariance.dfs(contrast[None, :])[known].min(initial=covariance.df)
    pointwise = float(critical_value(df, level))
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
    largest /= np.sqrt(generator.chisquare(df, draws) / df)
    return max(float(np.quantile(largest, level)), pointwise)
