"""The check loss of a curve, minimised by a sequence of linear programs (Madsen, 1975).

Each step is `lp.linearised_step`: the residuals regressed on the curve's derivatives, within a box
that grows while the loss falls as predicted and shrinks when it does not. A point is returned only
if that program finds no way down from it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import EPSILON, Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.loss import Loss, check_loss
from lpquant.solvers.problem import Problem

_MOST_STEPS = 400
# The descent ends when a step promises less than this share of the loss.
_CONVERGED = 1e-12
# The first-order conditions: within this share of a typical residual, the loss falls by under that.
_NEAR, _STATIONARY = 1e-3, 1e-7
# A central difference is most accurate over this share of the curve's range: about ε^⅓.
_DIFFERENCE = 1e-5
# Derivatives that are collinear to this share are so within the error of their differences.
_COLLINEAR = 1e-8
# Least squares only finds a start, for which this many rows are enough.
_ROWS_FOR_START = 2_000


class Descent(NamedTuple):
    """Where a descent ended. `winding`: the linearisation misled it while far from the end."""

    coef: Floats
    loss: float
    derivatives: Floats
    differences: Floats
    stationary: bool
    stalled: bool
    winding: bool


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """`curve` maps rows and parameters to values. The weights are positive."""

    curve: Callable[[Floats, Floats], Floats]
    X: Floats
    y: Floats
    weights: Floats
    tau: float
    lower: Floats
    upper: Floats

    def minimize(self, start: Floats, names: tuple[str, ...], thorough: bool = True) -> Descent:
        """Descend from the start and, if that is hard going, from least squares' answer too."""
        ends = [self._past_kinks(self._descend(start))]
        if thorough and (ends[0].winding or self._flaw(ends[0], names)):
            ends.append(self._past_kinks(self._descend(self._least_squares(start))))
        ends.sort(key=lambda end: end.loss)
        for end in ends:
            if not self._flaw(end, names):
                return end
        where = ", ".join(
            f"{n} = {value:.6g}" for n, value in zip(names, ends[0].coef, strict=True)
        )
        raise SolverError(
            f"No optimum was found at tau = {self.tau:g}. The search ended at {where}, where "
            f"{self._flaw(ends[0], names)}. Try a start that is nearer to the data, bounds on the "
            "parameters, or a curve with fewer of them."
        )

    def _flaw(self, end: Descent, names: tuple[str, ...]) -> str:
        free = np.flatnonzero((self.lower < end.coef) & (end.coef < self.upper))
        columns = end.derivatives[:, free]
        sizes = np.abs(columns).max(axis=0)
        moved = sizes * end.differences[free]
        for j in free[moved <= 100.0 * EPSILON * np.abs(self.y).mean()]:
            return f"the curve does not depend on {names[j]}"
        if free.size > 1:
            _, values, vectors = np.linalg.svd(np.linalg.qr(columns / sizes, mode="r"))
            if values[-1] < _COLLINEAR * values[0]:
                alike = ", ".join(names[j] for j in free[np.abs(vectors[-1]) > 0.01])
                return f"the data cannot tell apart the effects of {alike}"
        return "" if end.stationary else "the loss was still falling"

    def _at(self, coef: Floats) -> tuple[Floats, float]:
        fitted = self.curve(self.X, coef)
        loss = check_loss(self.y - fitted, self.tau, self.weights)
        return fitted, loss if np.isfinite(loss) else np.inf

    def _descend(self, coef: Floats) -> Descent:
        fitted, loss = self._at(coef)
        total, spread = self.weights.sum(), np.abs(self.y - self.y.mean()).mean() or 1.0
        rounding = 4.0 * EPSILON * np.einsum("i,i", self.weights, np.abs(self.y))
        sizes = np.where(coef == 0.0, 1.0, np.abs(coef))
        differences, scales = _DIFFERENCE * sizes, np.zeros(len(coef))
        radius, moved, winding, stalled = 4.0 * max(loss / total, spread), True, False, False
        for _ in range(_MOST_STEPS):
            if moved:
                derivatives = self._derivatives(coef, fitted, differences)
                # A unit of the box moves the curve by one unit of y, along any parameter.
                effects = np.einsum("i,ij->j", self.weights, np.abs(derivatives)) / total
                scales, sizes = np.maximum(effects, 0.5 * scales), np.maximum(sizes, np.abs(coef))
                used, reach = differences, np.minimum(spread / effects, 10.0 * sizes)
                differences = _DIFFERENCE * np.maximum(reach, _DIFFERENCE * np.abs(coef))
            linearised = derivatives, np.where(scales > 0.0, scales, 1.0), self.y - fitted, coef
            trial, length, least = self._step(*linearised, radius)
            if stalled := (promised := loss - least) <= _CONVERGED * loss + rounding:
                break
            trial_fitted, trial_loss = self._at(trial)
            achieved = (loss - trial_loss) / promised
            winding |= achieved < 0.0 and promised > 0.01 * loss
            if achieved < 0.25:
                radius = length / 4.0
            elif achieved > 0.5:
                radius = max(radius, 2.5 * length)
            if moved := achieved > 0.0:
                coef, fitted, loss = trial, trial_fitted, trial_loss
            pulse()
        if stalled and radius < (near := _NEAR * loss / total):
            promised = loss - self._step(*linearised, near)[2]
        stationary = stalled and promised <= _STATIONARY * loss + rounding
        return Descent(coef, loss, derivatives, used, stationary, stalled, winding)

    def _derivatives(self, coef: Floats, fitted: Floats, differences: Floats) -> Floats:
        """Central differences, but one-sided at a bound or the edge of the curve's domain."""
        derivatives = np.empty((len(self.y), len(coef)), order="F")
        for j, shift in enumerate(np.diag(differences)):
            ends = []
            for end in np.clip([coef - shift, coef + shift], self.lower, self.upper):
                values = self.curve(self.X, end)
                ends.append((values, end[j]) if np.isfinite(values).all() else (fitted, coef[j]))
            (low, start), (high, stop) = ends
            derivatives[:, j] = (high - low) / (stop - start or 1.0)
        return derivatives

    def _step(
        self, derivatives: Floats, scales: Floats, residuals: Floats, coef: Floats, radius: float
    ) -> tuple[Floats, float, float]:
        """The linearised optimum within the box and the bounds, its distance, and its loss."""
        p, to_lower, to_upper = (
            len(coef),
            (self.lower - coef) * scales,
            (self.upper - coef) * scales,
        )
        walls = np.r_[np.maximum(to_lower, -radius), np.minimum(to_upper, radius)]
        # No scaled column pulls harder than the total weight, so this cost holds the step inside.
        cost = np.repeat([2.0 * self.weights.sum(), 0.0], p)
        box = Loss(np.tile(np.eye(p), (2, 1)), walls, -cost[::-1], cost)
        problem = Problem(derivatives / scales, residuals, self.weights, extra=box)
        solution = solve(problem, [self.tau], "simplex", [np.zeros(p)])[0]
        step, at_wall = solution.coef, solution.extra_residuals == 0.0
        trial = np.clip(coef + step / scales, self.lower, self.upper)
        trial = np.where(at_wall[:p] & (to_lower >= -radius), self.lower, trial)
        trial = np.where(at_wall[p:] & (to_upper <= radius), self.upper, trial)
        return trial, float(np.abs(step).max()), solution.objective

    def _past_kinks(self, end: Descent) -> Descent:
        """A curve such as pmax(x − k, 0) has no derivative at a row: descend on each side of it."""
        for j in range(len(end.coef) if end.stalled and not end.stationary else 0):
            shift = np.diag(end.differences)[j]
            above, below = np.clip([end.coef + shift, end.coef - shift], self.lower, self.upper)
            sides = [
                replace(self, lower=np.where(shift, above, self.lower))._descend(above),
                replace(self, upper=np.where(shift, below, self.upper))._descend(below),
            ]
            if all(side.stationary for side in sides):
                return min([*sides, end], key=lambda own: own.loss)._replace(stationary=True)
        return end

    def _least_squares(self, start: Floats) -> Floats:
        from scipy.optimize import least_squares

        rows = slice(None, None, 1 + len(self.y) // _ROWS_FOR_START)
        X, y, roots = self.X[rows], self.y[rows], np.sqrt(self.weights[rows] / self.weights.max())
        roots, sizes = roots / (y.std() or 1.0), np.where(start == 0.0, 1.0, np.abs(start))
        bounds = self.lower / sizes, self.upper / sizes
        try:
            found = least_squares(
                lambda coef: roots * (y - self.curve(X, coef * sizes)), start / sizes, bounds=bounds
            )
        except (ValueError, np.linalg.LinAlgError):  # It met a value that is not finite.
            return start
        coef = np.clip(found.x * sizes, self.lower, self.upper)
        return coef if self._at(coef)[1] < np.inf else start
