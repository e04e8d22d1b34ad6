"""The joint covariance of the coefficients at several tau, and what can be read from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import Floats

LARGEST_JOINT = 5_000
# A standard error under this share of the largest that a contrast of its length can have is zero.
_NO_VARIATION = 2.0**-32


class NotEstimable(Exception):
    """A standard error cannot be estimated. The message becomes the reason for its NaN."""


@dataclass(frozen=True, eq=False)
class Variance:
    """The sampling variance of one fit's coefficients, as a square root: (FW)ᵀ(FW).

    The two factors are kept apart because W alone carries the units and the collinearity of the
    columns. Rounding can then be told from variance in F.

    Attributes
    ----------
    factor, whitener : ndarray or None
        F and W. None if nothing can be estimated.
    inestimable : ndarray or None
        B, such that a contrast c has no standard error if ‖BᵀWc‖ > ‖Wc‖.
    reason : str
        Why a standard error is NaN, should there be one.
    notes : sequence of str
        What the reader should know in any case.
    df : ndarray or None
        Each coefficient's degrees of freedom, where they differ from the nominal ones. In a
        covariance that was made for joint tests, each hypothesis's.
    shared_df : float
        The degrees of freedom of an estimate that scales all the standard errors alike.
    """

    factor: Floats | None
    whitener: Floats | None = None
    inestimable: Floats | None = None
    reason: str = "the estimate does not vary under this method"
    notes: Sequence[str] = ()
    df: Floats | None = None
    shared_df: float = math.inf

    @classmethod
    def unavailable(cls, reason: str) -> "Variance":
        return cls(None, reason=reason)

    def without(self, directions: Floats | None, reason: str) -> "Variance":
        """The same, with more that is `inestimable`."""
        if directions is None or self.factor is None:
            return self
        if self.inestimable is not None:
            directions = np.hstack([self.inestimable, directions])
            reason = f"{self.reason}; or {reason}"
        return replace(self, inestimable=directions, reason=reason)

    def of(self, contrasts: Floats, fixed: str, tests: bool) -> "Variance":
        """The variance of these rows times the coefficients. `fixed` explains a row of zeros.

        `tests` says whether it was made for joint tests.
        """
        if self.whitener is None:
            return self
        reason = fixed if self.inestimable is None else f"{self.reason}; or {fixed}"
        whitener, df = self.whitener @ contrasts.T, self.df if tests else self.df_of(contrasts)
        return replace(self, whitener=whitener, df=df, reason=reason)

    @cached_property
    def _square_factor(self) -> Floats:
        """A factor with the same covariance and no more rows than columns."""
        assert self.factor is not None
        rows, columns = self.factor.shape
        tall = rows > 2 * columns
        return np.asarray(np.linalg.qr(self.factor, mode="r")) if tall else self.factor

    def std_errors(self, contrasts: Floats) -> Floats:
        """The standard error of cᵀβ for each row c. NaN where it cannot be estimated."""
        if self.factor is None or self.whitener is None or not self.factor.any():
            return np.full(len(contrasts), np.nan)
        whitened = contrasts @ self.whitener.T
        errors, lengths = row_lengths(whitened @ self._square_factor.T), row_lengths(whitened)
        lost = errors <= _NO_VARIATION * np.abs(self._square_factor).max() * lengths
        if self.inestimable is not None:
            lost |= row_lengths(whitened @ self.inestimable) > lengths
        return np.where(lost, np.nan, errors)

    def df_of(self, contrasts: Floats) -> Floats | None:
        """The coefficients' harmonic mean, each weighted by the variance that it brings to cᵀβ."""
        if self.df is None or self.whitener is None:
            return None
        parts = np.abs(contrasts) * row_lengths((self._square_factor @ self.whitener).T)
        with np.errstate(invalid="ignore"):
            shares = (parts / row_lengths(parts)[:, None]) ** 2
        return 1.0 / np.fmax(shares @ (1.0 / self.df), 1.0 / self.df.max())


def row_lengths(rows: Floats) -> Floats:
    """The Euclidean norm of each row, where the squares of the raw values could overflow."""
    largest = np.fmax.reduce(np.abs(rows), axis=None, initial=0.0) or 1.0
    unit = rows / largest
    return largest * np.sqrt(np.einsum("ij,ij->i", unit, unit))


@dataclass(frozen=True, eq=False)
class Covariance:
    """The fits k and l have the covariance bridge[k, l]·(FW)_kᵀ(FW)_l.

    Attributes
    ----------
    variances : sequence of Variance
        One for each fit.
    df : int
        The nominal degrees of freedom of t and F statistics.
    methods : sequence of str
        The name of each fit's method.
    description : str
        The methods in words, with their options.
    bridge : ndarray or None
        None stands for all ones: the rows of the factors are draws or clusters that the fits share.
    replicates : int or None
        How many such draws or clusters there are.
    intervals : ndarray or None
        From a method that gives them in place of variances: by fit, coefficient and end.
    """

    variances: Sequence[Variance]
    df: int
    methods: Sequence[str]
    description: str
    bridge: Floats | None = None
    replicates: int | None = None
    intervals: Floats | None = None

    @property
    def se(self) -> str:
        """The method, or "auto" if that differs between the fits."""
        return self.methods[0] if len(set(self.methods)) == 1 else "auto"

    def at(self, k: int) -> "Covariance":
        """That of the k-th fit alone."""
        return replace(self, variances=[self.variances[k]], methods=[self.methods[k]], bridge=None)

    def of(self, contrasts: Floats, fixed: str, tests: bool) -> "Covariance":
        """As `Variance.of`, at every fit."""
        return replace(self, variances=[own.of(contrasts, fixed, tests) for own in self.variances])

    def std_errors(self, contrasts: Floats) -> Floats:
        """A row for each fit, a column for each contrast."""
        return np.array([own.std_errors(contrasts) for own in self.variances])

    def dfs(self, contrasts: Floats) -> Floats:
        """The degrees of freedom that go with `std_errors`."""
        dfs = np.full((len(self.variances), len(contrasts)), float(self.df))
        for line, own in zip(dfs, self.variances, strict=True):
            if (effective := own.df_of(contrasts)) is not None:
                np.minimum(line, effective, out=line)
        return dfs

    def matrix(self, contrasts: Floats) -> Floats:
        """The covariance of the contrasts (rows) at every fit, ordered by fit first."""
        fits, q = len(self.variances), len(contrasts)
        check_joint_size(fits * q)
        loadings = np.hstack([self._loadings(k, contrasts) for k in range(fits)])
        matrix = loadings.T @ loadings
        if self.bridge is not None:
            blocks = matrix.reshape(fits, q, fits, q)
            blocks *= self.bridge[:, None, :, None]
        lost = np.isnan(self.std_errors(contrasts).ravel())
        matrix[lost] = matrix[:, lost] = np.nan
        return matrix

    def across_fits(self, combinations: Floats) -> Floats:
        """A square root of the covariance of Σ_k c_kᵀβ_k.

        `combinations` is indexed by combination, fit and coefficient. The root has a column for
        each, which is NaN if it cannot be estimated.
        """
        used = np.flatnonzero(combinations.any(axis=(0, 2)))
        parts = np.zeros((used.size, self._depth, len(combinations)))
        for part, k in zip(parts, used.tolist(), strict=True):
            rows = np.flatnonzero(combinations[:, k].any(axis=1))
            part[:, rows] = self._loadings(k, combinations[rows, k])
        if self.bridge is None:
            root = parts.sum(axis=0)
        else:
            mixing = np.linalg.cholesky(self.bridge[np.ix_(used, used)])
            root = np.tensordot(mixing.T, parts, 1).reshape(-1, len(combinations))
        apart = np.hypot.reduce(self._errors_by_fit(combinations), axis=0)
        root[:, ~(row_lengths(root.T) > _NO_VARIATION * apart)] = np.nan
        return root

    def dfs_across_fits(self, combinations: Floats) -> Floats:
        """The degrees of freedom that go with `across_fits`: a harmonic mean over the fits."""
        errors = self._errors_by_fit(combinations)
        dfs = [own.df_of(combinations[:, k]) for k, own in enumerate(self.variances)]
        with np.errstate(invalid="ignore"):
            shares = (errors / np.hypot.reduce(errors, axis=0)) ** 2
        noise = sum(
            own / (self.df if df is None else df) for own, df in zip(shares, dfs, strict=True)
        )
        return 1.0 / np.fmax(noise, 1.0 / self.df)

    def _errors_by_fit(self, combinations: Floats) -> Floats:
        """The standard error of each fit's part in each combination."""
        errors = np.zeros(combinations.shape[1::-1])
        for k, own in enumerate(self.variances):
            if (rows := np.flatnonzero(combinations[:, k].any(axis=1))).size:
                errors[k, rows] = own.std_errors(combinations[rows, k])
        return errors

    @cached_property
    def _depth(self) -> int:
        return max((len(own.factor) for own in self.variances if own.factor is not None), default=1)

    def _loadings(self, k: int, contrasts: Floats) -> Floats:
        """FWc for each contrast at one fit, with zeros added to make every F equally tall."""
        own, loadings = self.variances[k], np.zeros((self._depth, len(contrasts)))
        if own.factor is not None and own.whitener is not None:
            loadings[: len(own.factor)] = own.factor @ (own.whitener @ contrasts.T)
        return loadings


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
