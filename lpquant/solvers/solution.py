"""A certified optimum, from any solver."""

from typing import NamedTuple, Protocol

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers.blocks import Block, residuals_of


class Certificate(NamedTuple):
    """The proof that a fit is optimal: duals that match every residual's sign and balance.

    Attributes
    ----------
    optimal : bool
        Always true, since a fit that fails the check is an error.
    rows : int
        The rows that were checked: all of them.
    imbalance : float
        ‖Σ dᵢzᵢ‖ / ‖d‖, for the duals d and the rows z of the design made orthonormal.
    tolerance : float
        The largest imbalance that passes.
    finishing_pivots : int
        For the cvxpy solver, the pivots that were needed where HiGHS stopped short.
    lp_rows : int
        How many rows cvxpy was given, `rows` at most; 0 if it did not solve.
    """

    optimal: bool
    rows: int
    imbalance: float
    tolerance: float
    finishing_pivots: int = 0
    lp_rows: int = 0


class Arrays(Protocol):
    """The rows of data that a solution is of, such as a `Problem`."""

    X: Floats
    y: Floats
    weights: Floats | None


class Solution(NamedTuple):
    """The optimum at one tau. It needs no array with a value for each row.

    Attributes
    ----------
    objective : float
        The check loss of the data, without the extra rows.
    basis : ndarray
        The rows that determine the coefficients. Extra rows count down from −1.
    plane_rows, plane_duals : ndarray
        The rows of data with residual zero, and their duals in [w(τ−1), wτ].
    extra_residuals, extra_duals : ndarray
        Those of all the extra rows.
    kept_fitted : ndarray
        The fitted values, if the solver had them at hand. Otherwise they are computed when asked.
    correction : ndarray
        What rounding took from `coef`, where the residuals would show it; otherwise empty.
    height : float
        The largest |y| in the basis, which sets the size of the plane's rounding.
    """

    tau: float
    coef: Floats
    objective: float
    basis: Indices
    unique: bool
    solver: str
    certificate: Certificate
    plane_rows: Indices
    plane_duals: Floats
    extra_residuals: Floats = ABSENT
    extra_duals: Floats = ABSENT
    kept_fitted: Floats = ABSENT
    correction: Floats = ABSENT
    height: float = 0.0

    def fitted(self, data: Arrays) -> Floats:
        """Xβ. The caller must not write to it."""
        if self.kept_fitted.size:
            return self.kept_fitted
        return 0.0 - self.residuals_in(Block(data.X, np.zeros(len(data.y))))

    def residuals(self, data: Arrays) -> Floats:
        """y − Xβ, exactly zero on the plane."""
        kept = self.kept_fitted
        residuals = data.y - kept if kept.size else self.residuals_in(Block(data.X, data.y))
        residuals[self.plane_rows] = 0.0
        return residuals

    def residuals_in(self, block: Block) -> Floats:
        """y − Xβ for any rows, taken in twice the precision."""
        residuals = residuals_of(block, self.coef)
        if self.correction.size:
            residuals -= np.einsum("ij,j->i", block.X, self.correction)
        return residuals

    def dual(self, data: Arrays) -> Floats:
        """The dual as R gives it: 1 above the plane, 0 below, and in between on it."""
        dual = (self.residuals(data) > 0.0).astype(float)
        weights = 1.0 if data.weights is None else data.weights[self.plane_rows]
        dual[self.plane_rows] = np.clip(self.plane_duals / weights + (1.0 - self.tau), 0.0, 1.0)
        return dual
