"""Errors for time series, strata and two-way clusters, from any estimator's clustered covariance.

Such a covariance is FᵀF, where row g of F is how far cluster g moves the fit. Strata centre those
rows, Newey and West's estimator sums them over a moving window, and two-way clusters combine three
such factors. None needs to know the estimator.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.clusters import FEWEST_CLUSTERS, Clusters
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.sums import NEGLIGIBLE
from lpquant.runtime.floats import Floats, Indices

# T times make this many times T^⅔ blocks: the rate at which the errors of a test from too short
# blocks and from too few are balanced. The constant gives 10 blocks of 200 times, each long
# enough for forecasts that overlap by four.
_BLOCKS = 0.3
# The rule for the bandwidth grows without end as the autocorrelation nears 1.
_MOST_CORRELATION = 0.97
_NEGATIVE = (
    "The two-way covariance was negative in some direction. There it was set to the mean of the "
    "two one-way covariances."
)


def count_blocks(times: int) -> int:
    return max(round(_BLOCKS * times ** (2 / 3)), FEWEST_CLUSTERS)


def periods(ticks: Floats) -> tuple[Floats, Clusters]:
    """The distinct times, and the rows of each as a cluster."""
    times, codes = np.unique(ticks, return_inverse=True)
    if times.size < FEWEST_CLUSTERS:
        raise InputError(
            f"Errors that allow for serial correlation need {FEWEST_CLUSTERS} times or more, and "
            f"there are {times.size}. Name a method for independent rows, such as se='nid'."
        )
    return times, Clusters(codes, times.size, plain=True)


def time_blocks(ticks: Floats) -> Clusters:
    """A few long runs of time. Rows that are correlated seldom fall in different ones."""
    _, each = periods(ticks)
    count = count_blocks(each.count)
    return Clusters(each.codes * count // each.count, count)


def _each_factor(covariance: Covariance, change: Callable[[Floats], Floats]) -> list[Variance]:
    return [
        own if own.factor is None else replace(own, factor=change(own.factor))
        for own in covariance.variances
    ]


def newey_west(
    by_time: Covariance, times: Floats, lags: int | None, df: int, inflation: float
) -> Covariance:
    """Σ_st (1 − |s − t|/(L + 1))₊·f_s f_tᵀ: the squares of the sums over all windows of L + 1."""
    rule = " (Andrews's rule)" * (lags is None)
    if lags is None:
        lags = max((_andrews_lags(own) for own in by_time.variances), default=0)
    if np.median(np.diff(times)) > 1:  # The times are irregular, so a lag counts rows.
        times = np.arange(times.size, dtype=float)
    # A window's sum changes only where a time enters or leaves it.
    changes = np.union1d(times, times + lags + 1)
    entered, left = (np.searchsorted(times, changes[:-1] - k, "right") for k in (0, lags + 1))
    shares = np.sqrt(inflation * np.diff(changes) / (lags + 1))[:, None]

    def window_sums(moves: Floats) -> Floats:
        totals = np.vstack([np.zeros(moves.shape[1]), moves.cumsum(axis=0)])
        return shares * (totals[entered] - totals[left])

    variances = [replace(own, df=None, notes=()) for own in _each_factor(by_time, window_sums)]
    description = f"Newey-West (hac), {lags:,} lag{'s' * (lags != 1)}{rule}"
    return Covariance(variances, df, ["hac"] * len(variances), description)


def _andrews_lags(variance: Variance) -> int:
    """Andrews (1991) for an AR(1), on each coefficient's influence, so that no unit matters."""
    if variance.factor is None or variance.whitener is None:
        return 0
    moves = variance.factor @ variance.whitener
    moves = moves[:, moves.any(axis=0)]
    if not moves.size:
        return 0
    moves /= np.abs(moves).max(axis=0)
    correlations = (moves[1:] * moves[:-1]).sum(axis=0) / (moves**2).sum(axis=0)
    rho = np.clip(correlations, -_MOST_CORRELATION, _MOST_CORRELATION)
    alpha = np.mean((2 * rho / (1 - rho**2)) ** 2)
    return min(math.floor(1.1447 * (alpha * len(moves)) ** (1 / 3)), len(moves) - 1)


@dataclass(frozen=True, eq=False)
class Strata:
    """The stratum of each cluster, and how many clusters were drawn in each stratum.

    Some that were drawn may have no row in the fit. They count, with a total of zero.
    """

    clusters: Clusters
    codes: Indices
    sizes: Indices

    @property
    def df(self) -> int:
        return max(self.clusters.count - self.sizes.size, 1)

    def __str__(self) -> str:
        return f"{self.clusters.count:,} clusters in {self.sizes.size:,} strata"

    def centred(self, clustered: Covariance) -> Covariance:
        """Σ_h n_h/(n_h − 1)·Σ_g (f_g − f̄_h)(f_g − f̄_h)ᵀ, for sampling with replacement."""
        sizes, inflation = self.sizes[:, None], np.sqrt(self.sizes / (self.sizes - 1))[:, None]
        absent = sizes - np.bincount(self.codes)[:, None]

        def about_means(moves: Floats) -> Floats:
            means = np.column_stack([np.bincount(self.codes, own) for own in moves.T]) / sizes
            present = inflation[self.codes] * (moves - means[self.codes])
            return np.vstack([present, inflation * np.sqrt(absent) * means])

        share = self.df / (self.clusters.count - 1)
        variances = [
            replace(own, df=None if own.df is None else np.maximum(share * own.df, 1.0))
            for own in _each_factor(clustered, about_means)
        ]
        return replace(clustered, variances=variances, df=self.df, replicates=self.df + 1)

    def resample(self, generator: np.random.Generator) -> Floats:
        """Rao and Wu's multipliers of the rows: n_h − 1 clusters from each stratum, scaled up."""
        sizes, starts = self.sizes, self.sizes.cumsum() - self.sizes
        picks = np.repeat(starts, sizes - 1) + generator.integers(np.repeat(sizes, sizes - 1))
        order = np.argsort(self.codes, kind="stable")
        strata, places = self.codes[order], np.empty_like(order)
        places[order] = starts[strata] + np.arange(order.size) - np.searchsorted(strata, strata)
        drawn = np.bincount(picks, minlength=sizes.sum())[places]
        return (drawn * (sizes / (sizes - 1))[self.codes])[self.clusters.codes]


def two_way(ways: Sequence[Covariance], floored: bool) -> Covariance:
    """V₁ + V₂ − V₁₂ (Cameron, Gelbach and Miller, 2011), where the first way has fewer clusters.

    V₁₂ should exceed neither of the others, so the result should be at least their mean. If
    `floored` it is raised to that in every direction, and otherwise only where it is negative.
    """
    each = zip(*(way.variances for way in ways), strict=True)
    return replace(ways[0], variances=[_two_way(own, floored) for own in each])


def _two_way(ways: Sequence[Variance], floored: bool) -> Variance:
    first, second, _ = ways
    if lacking := [own for own in ways if own.factor is None or not own.factor.any()]:
        return lacking[0]
    one, other, both = (_factor_for(first, own) for own in ways)
    left, sizes, right = np.linalg.svd(np.vstack([one, other]), full_matrices=False)
    seen = sizes > NEGLIGIBLE * sizes[0]
    left, sizes, right = left[:, seen], sizes[seen], right[seen]
    # In coordinates where V₁ + V₂ = I, each eigenvalue is the share of that sum which is left.
    overlap = both @ right.T / sizes
    shares, vectors = np.linalg.eigh(np.eye(sizes.size) - overlap.T @ overlap)
    negative = shares <= 0.0
    shares = np.maximum(shares, 0.5) if floored else np.where(negative, 0.5, shares)
    factor = left @ (vectors * np.sqrt(shares)) @ vectors.T @ (sizes[:, None] * right)
    notes = [*first.notes, *[_NEGATIVE] * bool(negative.any() and not floored)]
    found = replace(first, factor=factor, notes=notes)
    alike = np.array_equal(first.whitener, second.whitener)  # type: ignore[arg-type]
    return found.without(second.inestimable, second.reason) if alike else found


def _factor_for(target: Variance, own: Any) -> Floats:
    """A variance's factor, for use with the whitener of another."""
    assert target.whitener is not None
    if np.array_equal(own.whitener, target.whitener):
        return own.factor
    scales = np.abs(target.whitener).max(axis=0)
    scales[scales == 0.0] = 1.0
    return own.factor @ (own.whitener / scales) @ np.linalg.pinv(target.whitener / scales)
