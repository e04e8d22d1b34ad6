"""The loss that every solver minimises: rows with their own costs, and a linear term.

    L(β) = Σ max(lowerᵢ·rᵢ, upperᵢ·rᵢ) − linearᵀβ,   where r = y − Xβ and lower ≤ 0 ≤ upper.

A row of data has lower = w(τ − 1) and upper = wτ. A penalty is a row with response zero, a
constraint is a row with one cost, and rows that are known to keep their side are a linear term.
"""

from typing import Any, NamedTuple

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats


class Loss(NamedTuple):
    """The parts of L. `X` is an array or a SciPy sparse matrix. `linear` is empty if it is zero."""

    X: Any
    y: Floats
    lower: Floats
    upper: Floats
    linear: Floats = ABSENT

    @classmethod
    def of_quantile(cls, X: Any, y: Floats, tau: float, weights: Floats | None = None) -> "Loss":
        """The check loss of rows of data."""
        weights = np.ones(len(y)) if weights is None else weights
        return cls(X, y, weights * (tau - 1.0), weights * tau)

    def of_rows(self, residuals: Floats) -> Floats:
        """Each row's loss at these residuals."""
        return np.maximum(self.lower * residuals, self.upper * residuals)


def stacked(*parts: Loss | None) -> Loss | None:
    """The sum of dense losses, with their rows in order. None if there are none."""
    if not (present := [part for part in parts if part is not None]):
        return None
    *rows, linears = zip(*present, strict=True)
    terms = [linear for linear in linears if linear.size]
    return Loss(*map(np.concatenate, rows))._replace(linear=np.sum(terms, 0) if terms else ABSENT)


def check_loss(residuals: Floats, tau: float, weights: Floats | None = None) -> float:
    """Σ w·r·(τ − 1[r < 0]).

    Examples
    --------
    >>> check_loss(np.array([4.0, -2.0]), 0.25)
    2.5
    """
    losses = residuals * np.where(residuals < 0.0, tau - 1.0, tau)
    return float((losses if weights is None else weights * losses).sum())
