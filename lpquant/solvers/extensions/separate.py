"""Fits with a penalty, constraints or both, at one tau at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from lpquant.errors import InfeasibleError, InputError
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.extensions import lasso
from lpquant.solvers.extensions.constraints import Constraints, Unmet, enforce, unit_scales
from lpquant.solvers.extensions.joint import JointProgram
from lpquant.solvers.extensions.rows import Data, stacked, with_rows
from lpquant.solvers.pipeline import solve
from lpquant.solvers.problem import ExtraRows, Problem
from lpquant.solvers.solution import Solution

Result = TypeVar("Result")

_ATTEMPTS, _STIFFENING, _MOST_STIFFENINGS = 2, 1024.0, 12
# How nearly each column must balance. The multipliers of a joint fit keep fewer digits.
_BALANCED, _JOINTLY_BALANCED = 1e-7, 1e-3


@dataclass(eq=False)
class Extended:
    """Minimise the check loss plus ½Σλ|β| under the constraints, which `labels` name.

    In the solutions, `extra_residuals` is r − Rβ and `extra_duals` holds the multipliers.
    """

    data: Data
    penalty: Floats
    constraints: Constraints
    labels: Sequence[str] = ()
    # The sizes at which the constraints help to choose the coordinates, once they have had to.
    stiffness: Floats | None = None

    @cached_property
    def problem(self) -> Problem:
        """The data and the penalty's rows, conditioned. Equalities may make up for lost rank."""
        if self.stiffness is not None:
            return self._conditioned_with(self.stiffness)
        try:
            return self.data.conditioned(lasso.penalty_rows(self.data, self.penalty))
        except InputError:
            if not self.constraints.equal.any():
                raise
        return self._conditioned_with(np.zeros(self.constraints.r.size))

    def solve(self, tau: float, solver: str, start: Floats | None = None) -> Solution:
        """Fit a growing set of columns until the duals prove that the others are zero."""
        data, penalty = self.data, self.penalty
        always = (penalty == 0.0) | self.constraints.R.any(axis=0)
        chosen, least = always | lasso.first_columns(data, penalty, start), np.inf
        chosen[0] |= not chosen.any()
        while True:
            some = self._columns(chosen)._solve(
                tau, solver, None if start is None else start[chosen]
            )
            start = np.zeros(data.p)
            start[chosen] = some.coef
            entrants = lasso.entrants(data, penalty, some, chosen)
            if not entrants.size:
                return some._replace(coef=start)
            loss = some.objective + 0.5 * float(penalty @ np.abs(start))
            # Idle columns leave only while the loss falls, so that the sets cannot go in a circle.
            if np.count_nonzero(chosen) > data.n and loss < least * (1.0 - 1e-9):
                chosen, least = always | (start != 0.0), loss
            chosen[entrants] = True

    def tidy(self, solution: Solution) -> Solution:
        """Make the zeros exact, and keep only the constraints among the extra rows."""
        count = np.count_nonzero(self.penalty)
        of_penalty, residuals = np.split(solution.extra_residuals, [count])
        coef = lasso.exact_zeros(self.data, self.penalty, solution.coef, of_penalty)
        # A coefficient that is nothing to the data may still be needed by a constraint.
        needed = self.constraints.R[self.constraints.broken_by(coef)].any(axis=0)
        coef = np.where(needed, solution.coef, coef)
        return solution._replace(
            coef=coef,
            extra_residuals=residuals,
            extra_duals=solution.extra_duals[count:],
        )

    def _columns(self, chosen: np.ndarray) -> "Extended":
        if chosen.all():
            return self
        constraints = self.constraints._replace(R=self.constraints.R[:, chosen])
        return replace(
            self,
            data=self.data.columns(chosen),
            penalty=self.penalty[chosen],
            constraints=constraints,
        )

    def _solve(self, tau: float, solver: str, start: Floats | None) -> Solution:
        if solver != "cvxpy" or not self.constraints.r.size:
            return self.insist(lambda own: own._enforce(tau, solver, start))
        # The usual first guess shies away from a one-sided row, and HiGHS would then be given many
        # rows, several times over. The simplex finds the few that matter.
        guess = self._solve(tau, "simplex", start)
        return self.insist(lambda own: JointProgram(own).solve([guess], [], solver, close=True)[0])

    def _enforce(self, tau: float, solver: str, start: Floats | None) -> Solution:
        def solve_rows(problem: Problem) -> Solution:
            return solve(problem, [tau], solver, None if start is None else [start])[0]

        weights = self.data.row_weights
        solution = enforce(self.problem, self.constraints, weights, solve_rows, _ATTEMPTS)
        assert solution is not None  # No rows are screened out of its program.
        if self.stiffness is not None:
            duals = self.data.row_weights * (solution.dual(self.data) - (1.0 - tau))
            self.check_balance(duals @ self.data.X, self.constraints, solution, self.problem.extra)
        return self.tidy(solution)

    def check_balance(
        self, pull: Floats, constraints: Constraints, solution: Solution, rows: ExtraRows | None
    ) -> None:
        """Check the duals once more, column by column, in the data's own coordinates.

        A stiff constraint shrinks the data along it, so that the solver may not have felt its pull.
        `pull` is Xᵀd over the rows of data that are not among the extra `rows`.
        """
        X = constraints.R if rows is None else np.vstack([rows.X, constraints.R])
        strongest = np.resize(np.linalg.norm(self.data.row_weights) * self.data.sizes, pull.size)
        duals = solution.extra_duals
        share = _BALANCED if pull.size == self.data.p else _JOINTLY_BALANCED
        # Each multiplier carries the rounding of the largest.
        terms = np.abs(duals[-len(constraints.r) :, None] * constraints.R)
        rounding = ROUNDING * terms.max() * constraints.R.any(axis=0)
        allowed = share * (strongest + np.abs(duals) @ np.abs(X)) + rounding
        if (np.abs(pull + duals @ X) > allowed).any():
            raise Unmet(np.zeros(self.constraints.r.size, bool))

    def insist(self, fit: Callable[["Extended"], Result]) -> Result:
        """Fit, and while constraints do not hold, give them more say in the coordinates.

        Constraints such as a ≥ 0 and a + b ≥ 1 are parallel in the data's coordinates if b's column
        is far larger than a's. They come apart as their rows grow to match their shadow prices.
        """
        own, scales = self, np.zeros(self.constraints.r.size)
        for attempt in range(_MOST_STIFFENINGS):
            try:
                return fit(own)
            except Unmet as unmet:
                suspects = unmet.suspects
            if not attempt:
                self._check_feasible()
            current = unit_scales(own.problem.conditioner.apply(self.constraints.R))
            scales = np.where(suspects, _STIFFENING * current, scales)
            own = replace(self, stiffness=scales)
            try:
                if not (suspects.any() and own.problem):
                    break
            except InputError:
                break
        raise Unmet(suspects)

    def _conditioned_with(self, scales: Floats) -> Problem:
        """The problem in coordinates that the constraints, times these scales, help to choose."""
        sizes = np.where(self.data.sizes > 0.0, self.data.sizes, 1.0)
        for_rank = self.constraints.equal * unit_scales(self.constraints.R / sizes)
        rows = lasso.penalty_rows(self.data, self.penalty)
        helpers = self.constraints.as_rows(np.maximum(scales, for_rank), 1.0)
        return with_rows(self.data.conditioned(stacked(rows, helpers)), rows)

    def _check_feasible(self) -> None:
        from lpquant.solvers.extensions.feasibility import conflict

        names = [self.labels[row] for row in conflict(self.constraints)]
        if len(names) == 1:
            raise InfeasibleError(f"The constraint {names[0]} cannot hold. Change or remove it.")
        if names:
            raise InfeasibleError(
                f"These constraints are in conflict: {'; '.join(names)}. No coefficients satisfy "
                "them all, so loosen or remove one."
            )
