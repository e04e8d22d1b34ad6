"""The joint covariance of the coefficients at several tau, and what can be read from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import Floats

LARGEST_JOINT = 5_000
# A contrast with more than this share of its length in a blind direction is not estimable.
_IN_BLIND_DIRECTION = 1e-6
# A standard error under this share of the largest that a contrast of its length can have is zero.
_NO_VARIATION = 2.0**-32


@dataclass(frozen=True, eq=False)
class Spread:
    """The sampling variation of one fit: its covariance is FᵀF in conditioned coordinates.

    Attributes
    ----------
    factor : ndarray or None
        F, with a column for each coefficient. None if nothing can be estimated.
    blind : ndarray or None
        Orthonormal columns: the directions whose variance cannot be estimated.
    reason : str
        Why a standard error is NaN, should there be one.
    notes : sequence of str
        What the reader should know in any case.
    """

    factor: Floats | None
    blind: Floats | None = None
    reason: str = "the estimate does not vary under this method"
    notes: Sequence[str] = ()

    @classmethod
    def unavailable(cls, reason: str) -> "Spread":
        return cls(None, reason=reason)

    @cached_property
    def _root(self) -> Floats:
        """A factor with the same covariance and no more rows than columns."""
        assert self.factor is not None
        rows, columns = self.factor.shape
        return np.asarray(np.linalg.qr(self.factor, mode="r")) if rows > columns else self.factor

    def std_errors(self, contrasts: Floats) -> Floats:
        """The standard error of cᵀθ for each row c. NaN where it cannot be estimated."""
        if self.factor is None or not self.factor.any():
            return np.full(len(contrasts), np.nan)
        largest, lengths = np.abs(self._root).max(), _lengths(contrasts)
        errors = _lengths(contrasts @ self._root.T)
        lost = errors < _NO_VARIATION * largest * lengths
        if self.blind is not None:
            lost |= _lengths(contrasts @ self.blind) > _IN_BLIND_DIRECTION * lengths
        return np.where(lost, np.nan, errors)


def _lengths(rows: Floats) -> Floats:
    largest = np.fmax.reduce(np.abs(rows), axis=None, initial=0.0) or 1.0
    unit = rows / largest  # Squares of the raw values could overflow.
    return largest * np.sqrt(np.einsum("ij,ij->i", unit, unit))


@dataclass(frozen=True, eq=False)
class Covariance:
    """Fits k and l have the covariance bridge[k, l]·F_kᵀF_l, in conditioned coordinates.

    Attributes
    ----------
    spreads : sequence of Spread
        One for each fit. Their factors have the same number of rows.
    df : int
        The degrees of freedom of t and F statistics.
    bridge : ndarray or None
        None stands for all ones: the rows of the factors are draws or clusters that the fits share.
    """

    spreads: Sequence[Spread]
    df: int
    bridge: Floats | None = None

    def joint(self, contrasts: Floats, fits: Sequence[int] | None = None) -> Floats:
        """The covariance of the contrasts (rows) at each of the fits, ordered by fit first."""
        fits = range(len(self.spreads)) if fits is None else fits
        spreads, q = [self.spreads[k] for k in fits], len(contrasts)
        depth = max((len(s.factor) for s in spreads if s.factor is not None), default=1)
        loadings = np.hstack(
            [np.zeros((depth, q)) if s.factor is None else s.factor @ contrasts.T for s in spreads]
        )
        matrix = loadings.T @ loadings
        if self.bridge is not None:
            blocks = matrix.reshape(len(fits), q, len(fits), q)
            blocks *= self.bridge[np.ix_(fits, fits)][:, None, :, None]
        lost = np.isnan(np.concatenate([spread.std_errors(contrasts) for spread in spreads]))
        matrix[lost] = matrix[:, lost] = np.nan
        return matrix

    def difference_errors(self, contrasts: Floats, first: int, second: int) -> Floats:
        """The standard error of each contrast's difference between two fits."""
        q = len(contrasts)
        matrix = self.joint(contrasts, [first, second])
        apart = matrix.diagonal()[:q] + matrix.diagonal()[q:]
        variances = apart - 2 * matrix.diagonal(q)
        return np.sqrt(np.where(variances > 2.0**-46 * apart, variances, np.nan))


def brownian_bridge(taus: Sequence[float]) -> Floats:
    """The correlation of the scores τ − 1[u<0] between levels: min(τ, τ') − ττ', normalised."""
    levels = np.asarray(taus)
    deviations = np.sqrt(levels * (1 - levels))
    bridge = np.minimum.outer(levels, levels) - np.outer(levels, levels)
    return bridge / np.outer(deviations, deviations)


def check_joint_size(size: int) -> None:
    if size > LARGEST_JOINT:
        raise InputError(
            f"This needs the joint covariance of {size:,} coefficients, and the limit is "
            f"{LARGEST_JOINT:,}. Fit fewer values of tau."
        )
