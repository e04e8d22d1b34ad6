"""Whether outcomes fell at or below their forecast quantile as often as tau says."""

import math

import numpy as np
from scipy.special import bdtr, bdtrc, stdtr

from lpquant.inference.clusters import FEWEST_CLUSTERS
from lpquant.inference.dependence import time_blocks
from lpquant.runtime.floats import Floats


def binomial_test(hits: np.ndarray, tau: float) -> float:
    """The exact p-value, twice the smaller tail. Right one-step forecasts have independent hits."""
    count, n = int(hits.sum()), hits.size
    return min(1.0, 2.0 * min(bdtr(count, n, tau), bdtrc(count - 1, n, tau))) if n else math.nan


def block_test(hits: np.ndarray, tau: float, ticks: Floats) -> float:
    """For hits that come together, as those of overlapping forecasts and of a panel do.

    The variance is that of their sums over blocks of time, as a multiple of the binomial one at
    the rate that was seen. That multiple, at least 1, is applied to the binomial variance at tau.
    """
    if np.unique(ticks).size < FEWEST_CLUSTERS:
        return math.nan
    blocks, rate = time_blocks(ticks), hits.mean()
    sums = np.bincount(blocks.codes, hits - rate)
    seen = hits.size * rate * (1.0 - rate) * (1.0 - 1.0 / blocks.count)
    multiple = max(sums @ sums / seen, 1.0) if seen else 1.0
    statistic = (rate - tau) / math.sqrt(multiple * tau * (1.0 - tau) / hits.size)
    return 2.0 * stdtr(blocks.count - 1, -abs(statistic))
