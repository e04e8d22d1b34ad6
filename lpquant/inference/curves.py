"""The covariance of a fit with penalised curves.

Each L1 penalty is replaced by the quadratic one S that leaves its curve a few more degrees of
freedom. With H = Σ w·f·bbᵀ + S, the covariance is H⁻¹(the scores' variance + S')H⁻¹. The prior's
share S' stands for the bias of smoothing, so that bands hold their level on average along a curve.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, eigh
from scipy.optimize import brentq

from lpquant.inference.bandwidth import inner_bandwidth
from lpquant.inference.clusters import Clusters
from lpquant.inference.covariance import Covariance, NotEstimable, Variance, brownian_bridge
from lpquant.inference.sandwich import NO_DENSITY
from lpquant.runtime.floats import Floats
from lpquant.solvers.smooth.splines import basis_at

# The logarithm of a penalty's weight, beside the data's, stays within this reach.
_REACH = 21.0
# The residuals' scale along a curve has this many degrees of freedom times the rows' cube root.
_SCALE_DF = 0.9
# Residuals under this share of their median size count as that large, so that a logarithm exists.
_SMALL = 0.2
_FEWEST_ROWS = 10
# Errors are those of a curve this much freer, since λ and the knots were picked from the data.
_FREER = 1.6
_ROUGH = "the curves have too many degrees of freedom for the rows. Raise lambda"


class Penalised(NamedTuple):
    """A curve's columns, its quadratic penalty's root, and what carries it to the fit's knots."""

    columns: slice
    root: Floats
    carry: Floats
    pinned: bool

    @classmethod
    def of(
        cls, columns: slice, knots: Floats, finer: Floats, term: Any, pinned: bool
    ) -> "Penalised":
        each = np.eye(columns.stop - columns.start)
        if term.segments:
            return cls(columns, np.diff(each, term.order, axis=0), each, pinned)
        gaps = np.diff(knots)[:, None] / np.ptp(knots)
        root = np.diff(np.diff(each, axis=0) / gaps, axis=0) / np.sqrt(gaps[1:] + gaps[:-1])
        return cls(columns, root, basis_at(finer, knots, False).dense(knots.size).T, pinned)


def curve_covariance(
    B: Any,
    weights: Floats,
    blocks: Sequence[Penalised],
    fits: Sequence[tuple[float, Floats, Sequence[int]]],
    clusters: Clusters | None,
) -> Covariance:
    """`B` is the sparse design. Each fit is its tau, its residuals, and its curves' freedom."""
    weights, p = weights / weights.mean(), blocks[0].columns.start
    kept = np.ones(B.shape[1], bool)
    kept[[own.columns.start for own in blocks if own.pinned]] = False
    sizes = np.sqrt(_gram(B, weights).diagonal())
    sizes[p:] = sizes[p:].max()
    whitener = (block_diag(np.eye(p), *(own.carry for own in blocks)) / sizes[:, None])[kept]
    design, variances = _Design((B / sizes).tocsr(), blocks, kept), []
    for tau, residuals, dfs in fits:
        try:
            factor = _factor(design, weights, tau, residuals, dfs, clusters)
            variances.append(Variance(factor, whitener, reason="it is zero by convention"))
        except NotEstimable as reason:
            variances.append(Variance.unavailable(str(reason)))
    methods, name = ["auto"] * len(fits), "penalised sandwich"
    if clusters:
        name = f"{name}, {clusters.count:,} clusters"
        return Covariance(variances, clusters.count - 1, methods, name, None, clusters.count)
    df = max(weights.size - p - max(sum(fit[2]) for fit in fits), 1)
    return Covariance(variances, df, methods, name, brownian_bridge([fit[0] for fit in fits]))


class _Design(NamedTuple):
    B: Any
    blocks: Sequence[Penalised]
    kept: np.ndarray

    def smoother(self, weights: Floats, dfs: Sequence[float]) -> tuple[Floats, Floats]:
        """H⁻¹ and the root of S, without the columns that are pinned."""
        gram, roots = _gram(self.B, weights), [np.empty((0, self.blocks[0].columns.start))]
        for own, df in zip(self.blocks, dfs, strict=True):
            roots.append(_root_with(gram[own.columns, own.columns], own.root, df + own.pinned))
        root = block_diag(*roots)[:, self.kept]
        return np.linalg.inv(gram[np.ix_(self.kept, self.kept)] + root.T @ root), root


def _factor(
    design: _Design,
    weights: Floats,
    tau: float,
    residuals: Floats,
    dfs: Sequence[int],
    clusters: Clusters | None,
) -> Floats:
    n, df = weights.size, design.blocks[0].columns.start + sum(dfs)
    if n - df < max(_FEWEST_ROWS, df) or any(
        d > len(b.carry) for d, b in zip(dfs, design.blocks, strict=True)
    ):
        raise NotEstimable(_ROUGH)
    density = _densities(design, tau, residuals, df)
    unit = density.mean()
    inverse, root = design.smoother(weights * density / unit, [_FREER * own + 1 for own in dfs])
    B, spread = design.B[:, design.kept], tau * (1.0 - tau)
    if clusters:
        scores = weights * (tau - (residuals < 0.0) - tau * (residuals == 0.0))
        sums = sparse.csr_array((scores, (clusters.codes, np.arange(n)))) @ B
        noise = sums.toarray() * math.sqrt(clusters.count / (clusters.count - 1) * n / (n - df))
    else:
        values, vectors = np.linalg.eigh(_gram(B, weights * weights))
        noise = np.sqrt(spread * np.maximum(values, 0.0))[:, None] * vectors.T
    prior = math.sqrt(spread * np.square(weights).mean()) * root
    return np.vstack([noise, prior]) @ inverse / unit


def _densities(design: _Design, tau: float, residuals: Floats, df: int) -> Floats:
    """Each row's density at zero: that of the scaled residuals, over a smoothly varying scale."""
    off, n, normal = residuals != 0.0, residuals.size, NormalDist()
    if np.count_nonzero(off) < _FEWEST_ROWS:
        raise NotEstimable(NO_DENSITY)
    logs = np.log(np.abs(residuals) / np.median(np.abs(residuals[off])) + _SMALL)
    logs -= logs[off].mean()
    dfs = [_SCALE_DF * (n / len(design.blocks)) ** (1 / 3)] * len(design.blocks)
    B, counted = design.B[:, design.kept], np.where(off, 1.0, 1.0 / n)
    scales = np.exp(B @ (design.smoother(counted, dfs)[0] @ ((counted * logs) @ B)))
    # The fit draws a row to itself for each degree of freedom. Those say nothing of the density.
    scaled = np.delete(residuals / scales, np.flatnonzero(~off)[:df])
    h = inner_bandwidth(tau, scaled.size)
    low, high = np.quantile(scaled, [tau - h, tau + h])
    if not high > low:
        raise NotEstimable(NO_DENSITY)
    z = normal.inv_cdf  # A difference of quantiles, less its bias under normal errors.
    return normal.pdf(z(tau)) * (z(tau + h) - z(tau - h)) / (high - low) / scales


def _root_with(gram: Floats, root: Floats, df: float) -> Floats:
    """The multiple of a penalty's root under which a smoother has this trace, or the nearest."""
    if not root.size:
        return root
    root = root * math.sqrt(np.trace(gram) / np.median(np.square(root).sum(axis=1)) / len(root))
    shares = np.clip(eigh(gram, gram + root.T @ root, eigvals_only=True), 0.0, 1.0)

    def excess(log_weight: float) -> float:
        return float((shares / (shares + math.exp(log_weight) * (1.0 - shares))).sum() - df)

    ends = -_REACH if excess(-_REACH) <= 0.0 else _REACH if excess(_REACH) >= 0.0 else None
    return root * math.exp(0.5 * (ends or brentq(excess, -_REACH, _REACH)))


def _gram(B: Any, weights: Floats) -> Floats:
    return (B.T @ B.multiply(weights[:, None])).toarray()
