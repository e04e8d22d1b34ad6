"""Fits with a penalty, constraints or both, at one tau at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from lpquant.errors import InfeasibleError, InputError
from lpquant.runtime.floats import ABSENT, ROUNDING, Floats
from lpquant.solvers.dense.highs import MOST_ROWS_FOR_WHOLE_LP
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.extensions import lasso
from lpquant.solvers.extensions.constraints import Constraints, Unmet, enforce, pinned, unit_scales
from lpquant.solvers.extensions.feasibility import conflict
from lpquant.solvers.loss import Loss, stacked
from lpquant.solvers.problem import Observations, Problem
from lpquant.solvers.solution import Solution

Result = TypeVar("Result")

# Prices to try in one set of coordinates; how much a constraint then grows; and how many times.
_ATTEMPTS, _GROWTH, _MOST_RESCALINGS = 2, 1024.0, 12
# A loss has fallen only if it fell by more than this share, which rounding cannot explain.
_PROGRESS = 1e-9
# How nearly each column must balance. The multipliers of a joint fit keep fewer digits.
_BALANCED, _JOINTLY_BALANCED = 1e-7, 1e-3


@dataclass(eq=False)
class Extended:
    """Minimise the check loss plus ½Σλ|β| under the constraints, which `labels` name.

    In the solutions, `extra_residuals` is r − Rβ and `extra_duals` holds the multipliers.
    """

    data: Observations
    penalty: Floats
    constraints: Constraints
    labels: Sequence[str] = ()
    # If set, the constraints are conditioned along with the data, each times its scale.
    row_scales: Floats | None = None

    @cached_property
    def problem(self) -> Problem:
        """The data and the penalty's rows, conditioned. Equalities may make up for lost rank."""
        if self.row_scales is not None:
            return self._conditioned_with(self.row_scales)
        try:
            return self.data.conditioned(lasso.penalty_rows(self.data, self.penalty))
        except InputError:
            if not self.constraints.equal.any():
                raise
        return self._conditioned_with(np.zeros(self.constraints.r.size))

    def solve_each(self, taus: Sequence[float], solver: str) -> list[Solution]:
        """The fit at each tau. As in a plain grid, fitted values never outgrow the design."""
        fits = (self.solve(tau, solver) for tau in taus)
        return [
            fit._replace(kept_fitted=ABSENT) if len(taus) > self.data.p else fit for fit in fits
        ]

    def solve(self, tau: float, solver: str, start: Floats | None = None) -> Solution:
        """Fit a growing set of columns until the duals prove that the others are zero."""
        data, penalty = self.data, self.penalty
        always = (penalty == 0.0) | self.constraints.R.any(axis=0)
        chosen, least = always | lasso.first_columns(data, penalty, start), np.inf
        chosen[0] |= not chosen.any()
        if solver == "cvxpy" and data.p <= data.n <= MOST_ROWS_FOR_WHOLE_LP:
            chosen[:] = True
        while True:
            some = self._columns(chosen)._solve(
                tau, solver, None if start is None else start[chosen]
            )
            start, correction = np.zeros(data.p), np.zeros(data.p if some.correction.size else 0)
            start[chosen], correction[chosen[: correction.size]] = some.coef, some.correction
            some = some._replace(coef=start, correction=correction)
            entrants = lasso.entrants(data, penalty, some, chosen)
            if not entrants.size:
                return some
            loss = some.objective + 0.5 * float(penalty @ np.abs(start))
            # Idle columns leave only while the loss falls, so that the sets cannot go in a circle.
            if np.count_nonzero(chosen) > data.n and loss < least * (1.0 - _PROGRESS):
                chosen, least = always | (start != 0.0), loss
            chosen[entrants] = True

    def tidy(self, solution: Solution) -> Solution:
        """Make the zeros exact, and keep only the constraints among the extra rows."""
        count = np.count_nonzero(self.penalty)
        of_penalty, residuals = np.split(solution.extra_residuals, [count])
        coef = lasso.exact_zeros(self.data, self.penalty, solution.coef, of_penalty)
        coef = pinned(coef, self.constraints.R, self.constraints.r, residuals == 0.0)
        # A coefficient that is nothing to the data may still be needed by a constraint.
        needed = self.constraints.R[self.constraints.broken_by(coef)].any(axis=0)
        coef = np.where(needed, solution.coef, coef)
        duals = solution.extra_duals[count:]
        return solution._replace(coef=coef, extra_residuals=residuals, extra_duals=duals)

    def _columns(self, chosen: np.ndarray) -> "Extended":
        if chosen.all():
            return self
        constraints = self.constraints._replace(R=self.constraints.R[:, chosen])
        data, penalty = self.data.columns(chosen), self.penalty[chosen]
        return replace(self, data=data, penalty=penalty, constraints=constraints)

    def _solve(self, tau: float, solver: str, start: Floats | None) -> Solution:
        return self.with_rescaling(lambda own: own._enforce(tau, solver, start))

    def _enforce(self, tau: float, solver: str, start: Floats | None) -> Solution:
        def solve_rows(problem: Problem) -> Solution:
            return solve(problem, [tau], solver, None if start is None else [start])[0]

        weights = self.data.row_weights
        solution = enforce(self.problem, self.constraints, weights, solve_rows, _ATTEMPTS)
        assert solution is not None  # No rows are screened out of its program.
        if self.row_scales is not None:
            duals = self.data.row_weights * (solution.dual(self.data) - (1.0 - tau))
            self.check_balance(duals @ self.data.X, self.constraints, solution, self.problem.extra)
        return self.tidy(solution)

    def check_balance(
        self, gradient: Floats, constraints: Constraints, solution: Solution, rows: Loss | None
    ) -> None:
        """Check the duals once more, column by column, in the data's own coordinates.

        A scaled-up constraint shrinks the data along it, where the solver may then miss a slope.
        `gradient` is Xᵀd over the rows of data that are not among the extra `rows`.
        """
        X = constraints.R if rows is None else np.vstack([rows.X, constraints.R])
        strongest = np.resize(
            np.linalg.norm(self.data.row_weights) * self.data.sizes, gradient.size
        )
        duals = solution.extra_duals
        share = _BALANCED if gradient.size == self.data.p else _JOINTLY_BALANCED
        # Each multiplier carries the rounding of the largest.
        terms = np.abs(duals[-len(constraints.r) :, None] * constraints.R)
        rounding = ROUNDING * terms.max() * constraints.R.any(axis=0)
        allowed = share * (strongest + np.abs(duals) @ np.abs(X)) + rounding
        if (np.abs(gradient + duals @ X) > allowed).any():
            raise Unmet(np.zeros(self.constraints.r.size, bool))

    def with_rescaling(self, fit: Callable[["Extended"], Result]) -> Result:
        """Fit, and while constraints do not hold, fit again with them scaled up in conditioning.

        Constraints such as a ≥ 0 and a + b ≥ 1 are parallel in the data's coordinates if b's column
        is far larger than a's. They come apart as their rows grow to match their shadow prices.
        """
        own, scales = self, np.zeros(self.constraints.r.size)
        for attempt in range(_MOST_RESCALINGS):
            try:
                return fit(own)
            except Unmet as unmet:
                suspects = unmet.suspects
            if not attempt:
                self._check_feasible()
            current = unit_scales(own.problem.conditioner.apply(self.constraints.R))
            scales = np.where(suspects, _GROWTH * current, scales)
            own = replace(self, row_scales=scales)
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
        return self.data.conditioned(stacked(rows, helpers)).with_extra(rows)

    def _check_feasible(self) -> None:
        names = [self.labels[row] for row in conflict(self.constraints)]
        if len(names) == 1:
            raise InfeasibleError(f"The constraint {names[0]} cannot hold. Change or remove it.")
        if names:
            raise InfeasibleError(
                f"These constraints are in conflict: {'; '.join(names)}. No coefficients satisfy "
                "them all, so loosen or remove one."
            )
