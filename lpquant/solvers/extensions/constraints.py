"""Linear constraints as extra rows, by an exact penalty.

The constraint aᵀβ ≥ r is the row (a, r) that costs M·max(r − aᵀβ, 0). An optimum of that loss which
breaks no constraint is an optimum under the constraints, and its duals are the shadow prices. Such
an optimum exists once M is above every shadow price, so M is raised until the constraints hold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats, power_of_two
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.loss import Loss, stacked
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# M rises in moderate steps: the larger it is, the fewer digits the other duals keep.
_RISE = 32.0


class Constraints(NamedTuple):
    """Rβ ≥ r row by row, and Rβ = r in the rows that `equal` marks."""

    R: Floats
    r: Floats
    equal: np.ndarray

    @classmethod
    def none(cls, p: int) -> "Constraints":
        return cls(np.empty((0, p)), np.empty(0), np.empty(0, bool))

    def take(self, rows: np.ndarray) -> "Constraints":
        return Constraints(self.R[rows], self.r[rows], self.equal[rows])

    def as_rows(self, scales: Floats, price: float) -> Loss:
        """Each constraint times its scale, with this price on each unit by which it is broken."""
        upper = np.full(len(self.r), price)
        lower = np.where(self.equal, -upper, 0.0)
        return Loss(self.R * scales[:, None], self.r * scales, lower, upper)

    def about(self, origin: Floats) -> "Constraints":
        """The constraints on β − origin."""
        return self._replace(r=residuals_of(Block(self.R, self.r), origin))

    def broken(self, residuals: Floats) -> np.ndarray:
        """Mark those that fail, given r − Rβ with exact zeros."""
        return np.where(self.equal, residuals != 0.0, residuals > 0.0)

    def broken_by(self, coef: Floats) -> np.ndarray:
        """Mark those that fail at these coefficients by more than rounding."""
        residuals = self.r - self.R @ coef
        noise = 2.0 * ROUNDING * (np.abs(self.r) + np.abs(self.R) @ np.abs(coef))
        return self.broken(np.where(np.abs(residuals) <= noise, 0.0, residuals))


def unit_scales(rows: Floats) -> Floats:
    """The factors that bring the largest entry of each row near 1."""
    return 1.0 / power_of_two(np.abs(rows).max(axis=1, initial=0.0))


class Unmet(SolverError):
    """The constraints could not be made to hold. `suspects` marks those broken or binding."""

    def __init__(self, suspects: np.ndarray) -> None:
        super().__init__(
            "No solution met the constraints: they are too nearly in conflict for double "
            "precision. Loosen those that nearly contradict each other, or centre the columns."
        )
        self.suspects = suspects


def enforce(
    problem: Problem,
    constraints: Constraints,
    weights: Floats,
    solve: Callable[[Problem], Solution | None],
    attempts: int,
) -> Solution | None:
    """The optimum of a problem under constraints; None if `solve` finds no lower bound.

    The last of its `extra_residuals` are r − Rβ, and the last `extra_duals` are the multipliers.
    `weights` are those of the data. So many `attempts` are made, each with a higher M.
    """
    if not constraints.r.size:
        return solve(problem)
    own = slice(-constraints.r.size, None)
    scales = unit_scales(problem.conditioner.apply(constraints.R))
    # In orthonormal coordinates the slope of the check loss is at most ‖w‖ in any direction.
    price = 4.0 * float(np.linalg.norm(weights))
    suspects = np.zeros(constraints.r.size, bool)
    for rise in range(attempts):
        rows = constraints.as_rows(scales, price * _RISE**rise)
        extra = stacked(problem.extra, rows) or rows
        try:
            solution = solve(problem.with_extra(extra))
        except SolverError as error:
            raise Unmet(suspects if rise else ~suspects) from error
        if solution is None:
            return None
        residuals, duals = solution.extra_residuals.copy(), solution.extra_duals.copy()
        active = residuals[own] == 0.0
        coef = pinned(solution.coef, extra.X, extra.y, (residuals == 0.0) & (extra.y == 0.0))
        coef = pinned(coef, constraints.R, constraints.r, active)
        broken = constraints.broken(residuals[own]) | constraints.broken_by(coef)
        # One that holds at a low price is left alone: rescaling it would only cost digits.
        strained = broken | (np.abs(duals[own]) > rows.upper / _RISE**2)
        suspects = strained if (strained & ~broken).any() else active | broken
        if not broken.any():
            multipliers = _multipliers(problem.conditioner, rows, active, duals[own])
            # With a multiplier at M, optima that break a constraint may tie with this one.
            if solution.unique or (np.abs(multipliers) < 0.5 * rows.upper).all():
                residuals[own], duals[own] = residuals[own] / scales, multipliers * scales
                return solution._replace(coef=coef, extra_residuals=residuals, extra_duals=duals)
    raise Unmet(suspects)


def _multipliers(conditioner: Conditioner, rows: Loss, active: np.ndarray, duals: Floats) -> Floats:
    """Duals with the same Σ d·z as the solver's, in which M has left no trace.

    Where active constraints depend on each other, the solver may put one dual at M and let the
    others cancel it. Non-negative least squares restates that sum with independent rows.
    """
    if (np.abs(duals) < rows.upper).all():
        return duals
    from scipy.optimize import nnls

    normals = conditioner.apply(rows.X[active]).T
    two_sided = rows.lower[active] < 0.0
    total = normals @ (duals[active] / rows.upper[active])
    try:
        shares = nnls(np.hstack([normals, -normals[:, two_sided]]), total)[0]
    except RuntimeError:  # It ran out of steps. The solver's duals are valid too.
        return duals
    signed, negative = np.split(shares, [normals.shape[1]])
    signed[two_sided] -= negative
    multipliers = np.zeros(duals.size)
    multipliers[active] = signed * rows.upper[active]
    return multipliers


def pinned(coef: Floats, A: Floats, b: Floats, holding: np.ndarray) -> Floats:
    """The coefficients, with each that a row of Aβ = b fixes by itself set exactly to it."""
    alone = np.flatnonzero(holding)[np.count_nonzero(A[holding], axis=1) == 1]
    _, columns = np.nonzero(A[alone])
    exact = coef.copy()
    exact[columns] = b[alone] / A[alone, columns]
    return exact + 0.0  # No negative zeros.
