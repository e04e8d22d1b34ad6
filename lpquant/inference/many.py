"""`nid` for many small groups at once: the sums of `estimate.py`, on stacks of matrices.

Only the plain case is worked out here. A group with heavy ties, a nearly singular matrix or a
response far from zero gets NaN, and is left to the code for one fit.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lpquant.inference.bandwidth import inner_bandwidth
from lpquant.inference.estimate import FEWEST_BEYOND
from lpquant.inference.methods import Method
from lpquant.inference.sums import NEGLIGIBLE
from lpquant.inference.support import ROWS_NEEDED, WHOLE_LEVEL, rows_beyond, rows_needed
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers.dense.batch import Batch

# Entries of the designs in one stack, which then stays in the cache.
_CELLS = 2**16
# Plain sums keep ten digits of a quantity that is over this share of what it came from.
_CLEAR = 1e-6


def nid_fits(
    batch: Batch, spans: Indices, taus: Sequence[float], method: Method
) -> tuple[Floats, Floats, np.ndarray]:
    """Coefficients and standard errors by group, tau and term. For "auto", a thin group gets NaN.

    With them come, by group, the flags on which a summary's warnings depend.
    """
    sizes, p = spans[:, 1] - spans[:, 0], batch.X.shape[1]
    distinct, of_size = np.unique(sizes, return_inverse=True)

    def by_size(function: Any) -> Floats:
        return np.array([[function(tau, n) for tau in taus] for n in distinct.tolist()])[of_size]

    beyond, bands = by_size(lambda tau, n: rows_beyond(n, tau)), 2 * by_size(inner_bandwidth)
    h = by_size(lambda tau, n: inner_bandwidth(tau, n, method.bandwidth))
    plain = (beyond >= (FEWEST_BEYOND if method.se == "auto" else 1)).all(axis=1)
    plain &= (p < sizes) & (sizes * p <= _CELLS)
    if method.se == "auto":
        plain &= (bands * sizes[:, None] >= rows_needed(p)).all(axis=1)

    # The fits at each tau, then those at τ − h and those at τ + h.
    fits = np.full((len(spans), 3 * len(taus), p), np.nan)
    for n in np.unique(sizes[plain]):
        own = np.flatnonzero(plain & (sizes == n))
        levels, places = np.unique(taus + np.outer([0, -1, 1], h[own[0]]), return_inverse=True)
        fits[own] = batch.solve(levels.tolist(), spans=spans[own], solver="auto")[:, places.ravel()]
    plain &= ~np.isnan(fits).any(axis=(1, 2))

    coefs = fits[:, : len(taus)]
    errors, thin = np.full(coefs.shape, np.nan), np.zeros(bands.shape, bool)
    for own in _stacks(np.flatnonzero(plain), sizes * p):
        with np.errstate(all="ignore"):
            stack = _Stack(batch, spans[own])
            for k, tau in enumerate(taus):
                planes = fits[own, k :: len(taus)].swapaxes(0, 1)
                errors[own, k] = stack.std_errors(tau, h[own, k], *planes)
                thin[own, k] = stack.thin(bands[own, k])
    if method.se == "auto":
        errors[thin] = np.nan
    return coefs, errors, np.hstack([thin, beyond < FEWEST_BEYOND * p])


def _stacks(groups: Indices, cells: Indices) -> Iterator[Indices]:
    """Groups of like size together, so that little of a stack is padding."""
    groups = groups[np.argsort(-cells[groups], kind="stable")]
    while groups.size:
        stack, groups = np.split(groups, [_CELLS // cells[groups[0]]])
        yield stack


class _Stack:
    """Groups padded with rows of zeros. The symbols are those of `Support`, with z = Wx."""

    def __init__(self, batch: Batch, spans: Indices) -> None:
        self.n, p = spans[:, 1] - spans[:, 0], batch.X.shape[1]
        places = np.arange(self.n.max())
        self.real = places < self.n[:, None]
        rows = np.where(self.real, spans[:, :1] + places, 0)
        self.X, self.y = batch.X[rows] * self.real[..., None], batch.y[rows]
        self.w = self.real * (1.0 if batch.weights is None else batch.weights[rows])
        self.w /= self.w.max(axis=1, keepdims=True)
        # W makes J the identity.
        root = np.asarray(np.linalg.qr(self.w[..., None] * self.X, mode="r"))
        self.norms = np.hypot.reduce(root, axis=1)
        self.clear = (np.abs(root.diagonal(0, 1, 2)) > _CLEAR * self.norms).all(axis=1)
        self.clear &= ((self.w > _CLEAR) == self.real).all(axis=1)
        self.unroot = np.linalg.inv(np.where(self.clear[:, None, None], root, np.eye(p)))
        self.Z = np.where(self.clear[:, None, None], self.X @ self.unroot, 0.0)
        self.A = self._gram(self.w) + np.eye(p) * ~self.clear[:, None, None]

    def _gram(self, weights: Any) -> Floats:
        return (self.Z * weights[..., None]).swapaxes(1, 2) @ self.Z

    def _at(self, coefs: Floats) -> Floats:
        return (self.X @ coefs[..., None])[..., 0]

    def std_errors(self, tau: float, h: Floats, coef: Floats, low: Floats, high: Floats) -> Floats:
        """The roots of the diagonal of τ(1−τ)·H⁻¹JH⁻¹, with `difference_quotient`'s densities."""
        gaps = self.w * self._at(high - low)
        gap_length = np.hypot.reduce(gaps, axis=1)
        fit_length = (self.norms * np.maximum(abs(low), abs(high))).sum(axis=1)
        floor = (NEGLIGIBLE * gap_length + ROUNDING * fit_length) / np.sqrt(self.n)
        # In units of the gaps' length, so that no square overflows.
        densities = gap_length[:, None] / np.where(gaps > floor[:, None], gaps, np.inf)
        values, vectors = np.linalg.eigh(self._gram(np.nan_to_num(self.w**2 * densities)))
        lengths = np.hypot.reduce(self.unroot @ vectors / values[:, None], axis=2)

        clear = self.clear & (values[:, 0] > _CLEAR * values[:, -1])
        clear &= gap_length > _CLEAR * fit_length
        near = (NEGLIGIBLE * fit_length / np.sqrt(self.n))[:, None]
        # Neither `heavily_tied` nor `in_atom`.
        for plane, level, most in ((coef, tau, self.n / 20), (low, tau - h, np.inf)):
            tied = (self.real & (self.w * np.abs(self.y - self._at(plane)) <= near)).sum(axis=1)
            spare = np.minimum(most, 2 * np.sqrt(self.n * level * (1 - level)))
            clear &= (tied <= 2 * coef.shape[1] + spare) & (tied < self.n)
        scale = np.sqrt(tau * (1 - tau)) * gap_length / (2 * h)
        return np.where(clear[:, None], scale[:, None] * lengths, np.nan)

    def thin(self, bands: Floats) -> np.ndarray:
        """As `Support.thin`."""
        p, bread = self.X.shape[2], np.linalg.inv(self.A)
        thin = bands * p * self.w.sum(axis=1) / bread.trace(0, 1, 2) < rows_needed(p)
        if thin.all():
            return thin
        high = ((self.Z @ bread) ** 2).sum(axis=2) > bands[:, None] / ROWS_NEEDED
        unweigher = np.linalg.inv(np.linalg.cholesky(self.A))
        shares = np.linalg.eigvalsh(
            unweigher @ self._gram(self.w * high) @ unweigher.swapaxes(1, 2)
        )
        return thin | (shares[:, -1] > WHOLE_LEVEL)
