"""The rows that a fit works on, as the data gives them, and the proof of a vertex on them."""

from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers import kernels
from lpquant.solvers.constants import (
    DRIFT,
    EMPTY,
    IMBALANCE_LIMIT,
    LOWER,
    NORM,
    OPTIMAL,
    TABLE_LINES,
    UPPER,
    VERIFY,
    Band,
)
from lpquant.solvers.dense.descent import descend
from lpquant.solvers.dense.program import Program, Vertex
from lpquant.solvers.dense.simplex import run_pivots, simplex
from lpquant.solvers.dense.uniqueness import is_unique
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Certificate, Solution

# Rounds of checking and pivoting on, and how many come before rounding is suspected.
_MOST_ROUNDS, _PLAIN_ROUNDS = 12, 3


class Stalled(SolverError):
    """Rounding kept every vertex from passing the check. The last had this `coef` and `height`."""

    def __init__(self, coef: Floats, height: float) -> None:
        super().__init__(coef, height)
        self.coef, self.height = coef, height

    def __str__(self) -> str:
        return (
            "No solution passed the optimality check: the data is too close to degenerate for "
            "double precision. Look for extreme values and for columns that are nearly collinear."
        )


class Subset(NamedTuple):
    """Rows of the data. `numbers` is None if they are all there; `weights` is empty if none."""

    X: Floats
    y: Floats
    weights: Floats
    numbers: Indices | None

    @classmethod
    def of(cls, problem: Problem) -> "Subset":
        weights = ABSENT if problem.weights is None else problem.weights
        return cls(problem.X, problem.y, weights, None)


class Candidate(NamedTuple):
    """An optimum of some rows: the numbers of those on its plane, their sides, and its basis."""

    coef: Floats
    plane: Indices
    sides: Floats
    basis: Indices
    vertex: Vertex


class Screened(NamedTuple):
    """The rows outside this band around the plane `coef` were left out, and had this loss."""

    coef: Floats
    band: Band
    loss: float


class WorkingSet:
    """Some or all of a problem's rows, followed by its extra rows, and their program.

    `coef`, `fitted` and `loss` describe the current plane; `coef` is for the straightened columns.
    After `screen`, and until the plane moves, `loss` is that of all the data.
    """

    __slots__ = (
        *("X", "coef", "count", "fitted", "height", "loss", "numbers", "on_plane"),
        *("problem", "program", "screened", "straight", "tau", "vertex", "y"),
    )
    screened: Screened
    vertex: Vertex

    def __init__(self, problem: Problem, subset: Subset, tau: float, coef: Floats) -> None:
        X, y, weights, self.numbers = subset
        self.problem, self.tau, self.count, self.height = problem, tau, len(y), 0.0
        conditioner, extra = problem.conditioner, problem.extra
        if extra is not None:
            y = np.concatenate([y, extra.y])
            X = np.concatenate([X, extra.X], out=work_array(len(y), problem.p))
        self.X, self.y, self.straight = X, y, conditioner.straighten(X)
        table = work_array(TABLE_LINES, len(y))
        kernels.fill_bounds(table, weights, tau)
        linear, shift = np.zeros(problem.p), np.zeros(problem.p)
        if extra is not None:
            table[LOWER, self.count :], table[UPPER, self.count :] = extra.lower, extra.upper
            if extra.linear.size:
                linear = conditioner.apply(extra.linear[None])[0]
        columns = conditioner.whiten(self.straight, table[NORM])
        self.program = Program(columns, table, linear, 0.0, conditioner.precision, shift)
        self.fitted = work_array(len(y))
        self.place(coef)

    def add_screened(self, gradient: Floats, squared_duals: float) -> None:
        """Stand in for other rows by their Σ d·x, in the straightened columns, and their Σ d²."""
        self.program.linear += np.einsum("jk,k->j", self.problem.conditioner.last, gradient)
        self.program.screened_squares += squared_duals

    def place(self, coef: Floats) -> None:
        """Put the plane at `coef`, with residuals taken afresh from the data."""
        self.coef = coef
        self.loss, self.on_plane = kernels.measure(
            self.straight, self.y, coef, self.count, self.program.table, self.fitted
        )

    def solve(self, solver: str = "simplex", close: bool = True, canonical: bool = False) -> bool:
        """Reach a certified optimum of these rows. False if their program is unbounded.

        `canonical`: among several optima, the simplex takes the one that a slight, fixed tilt of
        the loss prefers. It depends on the data alone, not on units, row order or the path taken.
        """
        program, vertex, tail = self.program, None, kernels.tail_of(self.tau)
        if canonical and solver != "cvxpy":
            linear, program.linear = program.linear, program.linear.copy()
            kernels.tilt(program.table, program.screened_squares, program.precision, program.linear)
            vertex = descend(program, solver, tail, close)
            program.linear = linear
            if vertex is None and self.count < self.problem.n:
                return False
        return self.settle(vertex or descend(program, solver, tail, close))

    def settle(self, vertex: Vertex | None) -> bool:
        """Recompute a solver's vertex from the data, and pivot on until it passes the check."""
        program, conditioner = self.program, self.problem.conditioner
        for attempt in range(_MOST_ROUNDS):
            if vertex is None:
                return False
            if EMPTY not in vertex.basis.tolist():
                self.place(self._through(self.straight, conditioner.last, vertex, ABSENT))
                if self.certify(vertex):
                    return True
            if attempt >= _PLAIN_ROUNDS:
                program.precision *= 4.0  # Rounding alone can keep two vertices taking turns.
            vertex.refactor(program)
            vertex = simplex(program, vertex)
        raise Stalled(conditioner.from_straightened(self.coef), self.height)

    def certify(self, vertex: Vertex) -> bool:
        """Whether duals exist that prove the current plane optimal. The plane does not move."""
        self.vertex = vertex
        status = run_pivots(self.program, vertex, VERIFY)
        if status == OPTIMAL and vertex.imbalance > DRIFT * self.program.precision:
            vertex.refactor(self.program)
            status = run_pivots(self.program, vertex, VERIFY)
        return status == OPTIMAL and vertex.imbalance <= IMBALANCE_LIMIT

    def candidate(self) -> Candidate:
        """The little that a later working set needs to resume from this one's vertex."""
        numbers, vertex = self.row_numbers(), self.vertex
        plane = self.program.plane_rows(vertex)
        sides = self.program.residuals[plane]
        return Candidate(self.coef, numbers[plane], sides, numbers[vertex.basis], vertex)

    def certify_from(self, candidate: Candidate) -> bool:
        """`certify`, starting from the basis and the sides of a candidate at this plane."""
        numbers = self.row_numbers()
        _, here, there = np.intersect1d(numbers, candidate.plane, True, return_indices=True)
        self.program.residuals[here] = candidate.sides[there]
        basis = here[np.isin(numbers[here], candidate.basis)]
        self.height = float(np.abs(self.y[basis]).max(initial=0.0))
        return self.certify(candidate.vertex.resumed(self.program, basis))

    def row_numbers(self) -> Indices:
        """Each row's number in the data. Extra rows count down from −1."""
        numbers = np.arange(self.count) if self.numbers is None else self.numbers
        extras = len(self.y) - self.count
        return np.concatenate([numbers, -1 - np.arange(extras)]) if extras else numbers

    def whole_loss(self) -> float:
        """`loss`, with that of the extra rows and the linear term."""
        if (extra := self.problem.extra) is None:
            return self.loss
        loss = self.loss + extra.of_rows(self.program.residuals[self.count :]).sum()
        if extra.linear.size:
            loss -= np.dot(extra.linear, self.problem.conditioner.from_straightened(self.coef))
        return float(loss)

    def original_coef(self, correction: Floats = ABSENT) -> Floats:
        """The coefficients of the original columns, from the basis rows of the original data."""
        conditioner = self.problem.conditioner
        if conditioner.stages:
            return self._through(self.X, conditioner.matrix, self.vertex, correction)
        return self.coef

    def solution(self, fitted: Floats) -> Solution:
        """The solution at a vertex that is certified for all rows."""
        problem, program, vertex = self.problem, self.program, self.vertex
        basis, plane, duals = vertex.basis, vertex.basis, vertex.duals
        extra_residuals = extra_duals = correction = ABSENT
        if problem.extra is not None or self.on_plane != basis.size:
            plane, duals = program.plane_rows(vertex), program.duals(vertex)
            if problem.extra is not None:
                extra_residuals = program.residuals[self.count :].copy()
                extra_residuals[plane[plane >= self.count] - self.count] = 0.0
                extra_duals, plane = duals[self.count :].copy(), plane[plane < self.count]
            duals = duals[plane]
        if self.numbers is not None or problem.extra is not None:
            numbers = self.row_numbers()
            plane, basis = numbers[plane], numbers[basis]
        if problem.conditioner.stages:  # Straightening has rounded the rows, and so `fitted`.
            fitted, correction = ABSENT, np.empty(problem.p)
        solver, by_highs = "simplex", (0, 0)
        if vertex.lp_rows:
            given = min(vertex.lp_rows, problem.n or len(self.y))
            solver, by_highs = "cvxpy", (vertex.moves, given)
        certificate = Certificate(True, problem.n, vertex.imbalance, IMBALANCE_LIMIT, *by_highs)
        coef, unique = self.original_coef(correction), is_unique(program, vertex)
        rows = plane, duals, extra_residuals, extra_duals, fitted, correction, self.height
        return Solution(self.tau, coef, self.loss, basis, unique, solver, certificate, *rows)

    def _through(self, X: Floats, whitener: Floats, vertex: Vertex, correction: Floats) -> Floats:
        coef = np.empty(vertex.basis.size)
        self.height = kernels.solve_basis_rows(
            X, self.y, vertex.basis, vertex.edges, whitener, coef, correction
        )
        return coef
