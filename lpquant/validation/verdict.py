"""Whether given coefficients minimise the check loss.

With the optimum's duals d, any plane with residuals e has the excess loss Σ [w·ρ(e) − d·e]. No
term is negative, and a row that stays on its side adds exactly zero, however far out it lies. So
the excess needs no difference of two losses, in which one outlier would drown it.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import EPSILON, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.loss import Loss, check_loss
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import is_far
from lpquant.solvers.solution import Solution

# A row is on a plane if it misses by these shares of a typical residual and of its own terms.
_OF_RESIDUAL, _OF_TERMS = 1e-8, 1e-13
# Where the response dwarfs its residuals, the share of the terms is only that of 15 digits.
_OF_FAR_TERMS = 2.0**-48
# A dual within this share of its bound is at the bound.
_AT_BOUND = 1e-9
# Round numbers, such as a simulation's true values, agree by chance: one needs this many digits.
_LEAST_DIGITS = 3
# Rounding may cost this share of the loss, and more only if all have as many digits as tools print.
_SMALL_EXCESS, _PRINTED_DIGITS = 0.01, 6
# A radius is widened by this factor, so that a number just halfway may round either way.
_HALFWAY = 1.000001


class Verdict(StrEnum):
    """What holds for a set of coefficients. Each member equals its text."""

    SAME = "same optimum"
    OTHER = "another optimum"
    ROUNDED = "equal to the digits given"
    NOT_OPTIMAL = "not optimal"


class Judgement(NamedTuple):
    """`too_coarse`: the optimum rounds to these coefficients, but they have too few digits."""

    verdict: Verdict
    excess_loss: float
    coef_gap: float
    too_coarse: bool


def is_within(other: Floats, coef: Floats, radii: Floats) -> bool:
    """Whether `other` rounds to `coef`."""
    return bool((np.abs(other - coef) <= _HALFWAY * radii + 8 * EPSILON * abs(coef)).all())


@np.errstate(all="ignore")
def rounding_verdict(
    coef: Floats, radii: Floats, excess: float, typical_loss: float, most_excess: float = np.inf
) -> tuple[Verdict, bool]:
    """For numbers that an optimum rounds to: the verdict, and whether they are too coarse."""
    digits = 1.0 + np.log10(np.abs(coef) / (1.999 * radii))
    cheap = digits.max() >= _LEAST_DIGITS and excess <= _SMALL_EXCESS * typical_loss
    printed = digits.min() >= _PRINTED_DIGITS and excess <= most_excess
    return (Verdict.ROUNDED, False) if cheap or printed else (Verdict.NOT_OPTIMAL, True)


class Optimum:
    """A certified solution, as the measure of other coefficients."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution = problem, solution
        self._residuals = solution.residuals(problem)
        tau, plane = solution.tau, solution.plane_rows
        weights = problem.row_weights
        upper, lower = weights * tau, weights * (tau - 1.0)
        duals = np.where(self._residuals > 0.0, upper, lower)
        duals[plane] = solution.plane_duals
        # What a row adds to the excess for each unit that it lies above a plane, and below it.
        costs = np.array([upper - duals, duals - lower])
        self._costs = np.where(costs > _AT_BOUND * np.minimum(upper, -lower), costs, 0.0)

        terms = np.einsum("ij,j->i", np.abs(problem.X), np.abs(solution.coef))
        typical_terms = _typical(terms[terms > 0.0]) or _typical(np.abs(problem.y))
        typical_residual = _typical(np.abs(self._residuals))
        far = solution.objective > 0.0 and is_far(problem, solution)
        of_terms = _OF_FAR_TERMS if far else _OF_TERMS
        self._slack = _OF_RESIDUAL * typical_residual + of_terms * (terms + typical_terms)
        # Many right digits of a far response prove nothing, so the loss itself must be near the
        # least, or near that of the optimum as double precision holds it.
        self._most_excess = np.inf
        if far:
            own = self._excess(self._residuals_of(solution.coef))
            self._most_excess = _SMALL_EXCESS * self.typical_loss + 2.0 * own

    @property
    def typical_loss(self) -> float:
        """The loss with the outliers drawn in: a yardstick that they cannot stretch."""
        residuals = self._residuals
        reach = 100.0 * _typical(np.abs(residuals[residuals != 0.0]))
        return check_loss(residuals.clip(-reach, reach), self.solution.tau, self.problem.weights)

    @np.errstate(all="ignore")
    def judge(self, coef: Floats, radii: Floats | None = None) -> Judgement:
        """The verdict on coefficients, each of which may be rounded by up to its radius."""
        residuals = self._residuals_of(coef)
        excess = self._excess(residuals)
        verdict, too_coarse = Verdict.NOT_OPTIMAL, False
        if excess <= self._most_excess and self._is_optimal(residuals):
            basis = self.solution.basis
            same = self.solution.unique or (np.abs(residuals[basis]) <= self._slack[basis]).all()
            verdict = Verdict.SAME if same else Verdict.OTHER
        elif radii is not None and self._has_optimum_within(coef, radii):
            limits = self.typical_loss, self._most_excess
            verdict, too_coarse = rounding_verdict(coef, radii, excess, *limits)
        gap = float(np.abs(coef - self.solution.coef).max())
        return Judgement(verdict, excess, gap, too_coarse)

    def _residuals_of(self, coef: Floats) -> Floats:
        return residuals_of(Block(self.problem.X, self.problem.y), np.array(coef))

    def _excess(self, residuals: Floats) -> float:
        excess = (self._costs_at(residuals) * np.abs(residuals)).sum()
        return float(np.nan_to_num(excess, nan=np.inf, posinf=np.inf))

    def _costs_at(self, residuals: Floats) -> Floats:
        return np.where(residuals > 0.0, self._costs[0], self._costs[1])

    def _is_optimal(self, residuals: Floats) -> bool:
        """Complementary slackness: no row lies on a side where it would add to the excess."""
        free = self._costs_at(residuals) == 0.0
        return bool(((np.abs(residuals) <= self._slack) | free & np.isfinite(residuals)).all())

    def _has_optimum_within(self, coef: Floats, radii: Floats) -> bool:
        if is_within(self.solution.coef, coef, radii):
            return True
        # An optimum in the box would be this near to every row that pins the plane.
        reach = np.einsum("ij,j->i", np.abs(self.problem.X), _HALFWAY * radii)
        residuals = self._residuals_of(coef)
        shrunk = np.sign(residuals) * np.maximum(np.abs(residuals) - reach, 0.0)
        if self.solution.unique or not self._is_optimal(shrunk):
            return False
        nearest = self._drawn_into(coef - radii, coef + radii)
        return is_within(nearest, coef, radii) and self._is_optimal(self._residuals_of(nearest))

    def _drawn_into(self, low: Floats, high: Floats) -> Floats:
        """The fit with a penalty for leaving a box. If the box holds an optimum, it is one."""
        problem, p = self.problem, self.problem.p
        sizes = problem.sizes / np.sqrt(problem.n)
        X = np.vstack([np.diag(sizes), np.diag(-sizes)])
        y = np.concatenate([sizes * low, -sizes * high])
        price = np.full(2 * p, problem.total_weight / problem.n)
        walls = Loss(X, y, np.zeros(2 * p), price)
        boxed = problem.conditioned(walls)
        return solve(boxed, [self.solution.tau], "simplex")[0].coef


def _typical(sizes: Floats) -> float:
    """The lower median, which half of the values cannot raise."""
    return float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0
