"""Several quantiles as one program, whose coefficients are theirs end to end.

Each quantile brings only the rows near its plane. The others are taken to keep their side, which
makes their loss linear, and that is checked on all rows before a solution is returned.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import ABSENT, EPSILON, ROUNDING, Floats
from lpquant.runtime.limits import has_room_for
from lpquant.solvers.blocks import Block
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.dense.highs import solve_with_highs
from lpquant.solvers.dense.simplex import simplex
from lpquant.solvers.dense.working_set import Stalled, Subset, WorkingSet
from lpquant.solvers.extensions.constraints import Constraints, Unmet, enforce
from lpquant.solvers.extensions.separate import Extended
from lpquant.solvers.loss import Loss, check_loss, stacked
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import less_plane, moved
from lpquant.solvers.solution import Solution

# The joint program is dense. These keep it within minutes and within a few gigabytes.
MOST_JOINT_COLUMNS, MOST_JOINT_CELLS = 2_000, 10**8
_ATTEMPTS = 4
# Coefficients that differ by under this share of the largest plane differ by the rounding of sums
# in twice the precision.
_SAME_COEFFICIENT = 2.0**10 * EPSILON**2
# A joint fit holds up to this many arrays with a value for each quantile and row.
WORK_ARRAYS = 8


class JointProgram:
    """Solves runs of neighbouring quantiles together, under some of the ordering constraints.

    Starts and solutions are measured from `origin`. Planes are held as coefficients of the
    straightened columns, a row for each quantile. If `whole`, HiGHS is given every row.
    """

    def __init__(self, extended: Extended, origin: Floats, whole: bool = False) -> None:
        self.whole = whole
        self.extended, self.constraints = extended, extended.constraints.about(origin)
        self.data = less_plane(extended.problem, origin) if origin.any() else extended.problem
        self.conditioner = self.data.conditioner
        self.straight, self.norms = self.conditioner.prepare(Block(self.data.X, self.data.y))

    def solve(
        self, starts: Sequence[Solution], ordered_at: Sequence[Floats], solver: str, close: bool
    ) -> list[Solution]:
        """The optimum at the taus of `starts`, with each pair in order at its rows of the design.

        `close`: the starts are next to the optimum, so that very few rows may be enough.
        """
        data, taus = self.data, np.array([start.tau for start in starts])
        _check_size(len(taus), data.p, 0)
        if not has_room_for(8 * WORK_ARRAYS * len(taus) * data.n):
            raise InputError(
                f"A joint fit of {len(taus):,} quantiles to {data.n:,} rows needs more memory than "
                "is free. Use fewer tau, or predict(rearrange=True)."
            )
        constraints = self._constraints(ordered_at)
        planes = np.array([self.conditioner.to_straightened(start.coef) for start in starts])
        residuals = self._residuals(planes)
        duals = data.row_weights * (taus[:, None] - (residuals < 0.0))
        distances = np.abs(residuals) / self.norms
        count = 3 * data.p if close else int(6 * data.p + 2.0 * np.sqrt(data.n * data.p))
        near = _nearest(distances, data.n if self.whole else count)
        while True:
            _check_size(len(taus), data.p, int(near.sum()) + len(constraints.r))
            problem, far = self._problem(taus, near), np.where(near, 0.0, duals)
            found = self._solve_near(problem, constraints, far, planes, solver)
            if found is not None:
                joint, reached = found
                wrong = ~near & (np.sign(self._residuals(reached)) != np.sign(residuals))
                if not wrong.any():
                    return self.split(joint, taus, near, reached)
                if np.count_nonzero(wrong) <= np.count_nonzero(near):
                    near, planes = near | wrong, reached
                    continue
            elif near.all():
                raise SolverError("No joint optimum was found: the columns are nearly collinear.")
            count *= 3
            near |= _nearest(distances, count)

    def _residuals(self, planes: Floats) -> Floats:
        """A row for each quantile, with exact zeros on its plane."""
        residuals = self.data.y - planes @ self.straight.T
        noise = ROUNDING * (np.abs(self.data.y) + np.abs(planes) @ np.abs(self.straight).T)
        return np.where(np.abs(residuals) <= noise, 0.0, residuals)

    def _constraints(self, ordered_at: Sequence[Floats]) -> Constraints:
        """The user's constraints on each quantile, then the ordering constraints."""
        own, size = self.constraints, len(ordered_at) + 1
        steps = np.diff(np.eye(size), axis=0)
        ordering = [np.kron(step, rows) for step, rows in zip(steps, ordered_at, strict=True)]
        count = sum(map(len, ordering))
        return Constraints(
            np.vstack([np.kron(np.eye(size), own.R), *ordering]),
            np.append(np.tile(own.r, size), np.zeros(count)),
            np.append(np.tile(own.equal, size), np.zeros(count, bool)),
        )

    def _problem(self, taus: Floats, near: np.ndarray) -> Problem:
        """Each quantile's rows of data and of the penalty, in a diagonal block of their own."""
        data, blocks = self.data, []
        for tau, rows in zip(taus, near, strict=True):
            own = Loss.of_quantile(data.X[rows], data.y[rows], tau, data.row_weights[rows])
            blocks.append(stacked(own, data.extra) or own)
        matrices, *vectors = zip(*blocks, strict=True)
        one, identity = self.conditioner, np.eye(len(taus))
        last, matrix, *stages = (np.kron(identity, W) for W in (one.last, one.matrix, *one.stages))
        return Problem.of(
            Loss(block_diag(*matrices), *map(np.concatenate, vectors)),
            Conditioner(tuple(stages), last, matrix, one.precision),
        )

    def _solve_near(
        self, problem: Problem, constraints: Constraints, far: Floats, planes: Floats, solver: str
    ) -> tuple[Solution, Floats] | None:
        """The optimum and its planes if the other rows have the duals `far`. None if unbounded."""
        reached, screened = planes.flatten(), ((far @ self.straight).ravel(), np.vdot(far, far))

        def solve_rows(priced: Problem) -> Solution | None:
            nonlocal reached
            try:
                origin, working = ABSENT, self._solve_once(priced, reached, screened, solver)
            except Stalled as stalled:  # A plane near zero has met the rounding of its neighbours.
                origin, rest = stalled.coef, less_plane(priced, stalled.coef)
                working = self._solve_once(rest, rest.start, screened, solver)
            if working is None:
                return None
            reached, solution = working.coef, working.solution(ABSENT)
            if origin.size:
                reached = reached + priced.conditioner.to_straightened(origin)
                solution = moved(solution, origin)
            # A plane that is zero must not pick up the rounding of its neighbours' coefficients.
            in_use = reached.reshape(planes.shape).any(axis=1, keepdims=True)
            coefs = np.where(in_use, solution.coef.reshape(planes.shape), 0.0)
            return solution._replace(coef=_snapped(coefs, self.data.sizes).ravel())

        weights, own = self.data.row_weights * len(planes), len(self.extended.constraints.r)
        try:
            joint = enforce(problem, constraints, weights, solve_rows, _ATTEMPTS)
        except Unmet as unmet:  # Name the user's constraints, at whichever quantile they failed.
            by_quantile = unmet.suspects[: len(planes) * own].reshape(len(planes), own)
            raise Unmet(np.logical_or.reduce(by_quantile)) from unmet
        if joint is not None and self.extended.row_scales is not None:
            self.extended.check_balance(
                (far @ self.data.X).ravel(), constraints, joint, problem.extra
            )
        return None if joint is None else (joint, reached.reshape(planes.shape))

    def _solve_once(
        self, problem: Problem, start: Floats, screened: tuple[Floats, Any], solver: str
    ) -> WorkingSet | None:
        working = WorkingSet(problem, Subset.of(problem), 0.5, start)
        working.add_screened(*screened)
        if solver == "cvxpy" and not self.whole:  # Ties can put too many rows near for HiGHS.
            solved = working.solve(solver)
        else:
            solved = working.settle((solve_with_highs if self.whole else simplex)(working.program))
        return working if solved else None

    def split(
        self, joint: Solution, taus: Floats, near: np.ndarray, planes: Floats
    ) -> list[Solution]:
        """Each quantile's part of the joint solution."""
        data, extended = self.data, self.extended
        penalised, constrained = np.count_nonzero(extended.penalty), len(extended.constraints.r)
        firsts = np.append(0, np.cumsum(near.sum(axis=1) + penalised))
        in_basis = np.isin(np.arange(joint.extra_duals.size), -1 - joint.basis)
        solutions, corrections = [], joint.correction.reshape(len(taus), -1)
        lp_rows = min(joint.certificate.lp_rows, data.n)
        for k, (tau, coef) in enumerate(zip(taus, joint.coef.reshape(planes.shape), strict=True)):
            rows = np.flatnonzero(near[k])
            own, of_penalty = np.split(np.arange(firsts[k], firsts[k + 1]), [rows.size])
            extra = np.append(of_penalty, firsts[-1] + k * constrained + np.arange(constrained))
            on_plane = joint.extra_residuals[own] == 0.0
            residuals = data.y - self.straight @ planes[k]
            residuals[rows[on_plane]] = 0.0
            part = joint._replace(
                tau=float(tau),
                coef=coef,
                objective=check_loss(residuals, tau, data.weights),
                basis=rows[in_basis[own]],
                certificate=joint.certificate._replace(rows=data.n, lp_rows=lp_rows),
                correction=corrections[k],
                plane_rows=rows[on_plane],
                plane_duals=joint.extra_duals[own[on_plane]],
                extra_residuals=joint.extra_residuals[extra],
                extra_duals=joint.extra_duals[extra],
            )
            solutions.append(part)
        return solutions


def _snapped(coefs: Floats, sizes: Floats) -> Floats:
    """Make a coefficient zero, or its neighbour's, where twice the precision cannot tell."""
    noise = _SAME_COEFFICIENT * (np.abs(coefs) @ sizes).max()
    before = np.zeros(sizes.size)
    for coef in coefs:
        coef[(np.abs(coef) * sizes < noise) & (sizes > 0.0)] = 0.0
        np.copyto(coef, before, where=(np.abs(coef - before) * sizes < noise) & (sizes > 0.0))
        before = coef
    return coefs


def _nearest(distances: Floats, count: int) -> np.ndarray:
    """Mark the `count` least distances in each row, with any that tie."""
    last = min(count, distances.shape[1]) - 1
    return distances <= np.partition(distances, last, axis=1)[:, last : last + 1]


def _check_size(quantiles: int, p: int, rows: int) -> None:
    columns = quantiles * p
    if quantiles > 1 and (columns > MOST_JOINT_COLUMNS or columns * rows > MOST_JOINT_CELLS):
        raise InputError(
            f"{quantiles:,} neighbouring quantiles of {p:,} coefficients cross, which is too large "
            f"for one joint fit: the limits are {MOST_JOINT_COLUMNS:,} coefficients and "
            f"{MOST_JOINT_CELLS:,} cells. Use fewer tau, or predict(rearrange=True)."
        )
