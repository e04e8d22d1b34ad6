"""The rows that a fit works on, as the data gives them, and the proof of a vertex on them."""

from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers import kernels
from lpquant.solvers.descent import Method, descend, tail_of
from lpquant.solvers.layout import EMPTY, LOWER, NORM, ON_PLANE, OPTIMAL, TABLE_LINES, UPPER, VERIFY
from lpquant.solvers.problem import Problem
from lpquant.solvers.program import Program, Vertex
from lpquant.solvers.simplex import run_pivots, simplex

# The most by which the duals of a certified fit miss Σ d·z = 0, as a share of ‖d‖.
IMBALANCE_LIMIT = 1e-9
_MOST_ROUNDS = 12


class Stalled(SolverError):
    """Rounding kept every vertex from passing the check. `coef` is the last one tried."""

    def __init__(self, coef: Floats) -> None:
        super().__init__(coef)
        self.coef = coef

    def __str__(self) -> str:
        return (
            "No solution passed the optimality check: the data is too close to degenerate for "
            "double precision. Look for extreme values and for columns that are nearly collinear."
        )


class Taken(NamedTuple):
    """Rows of the data. `numbers` is None if they are all there; `weights` is empty if none."""

    X: Floats
    y: Floats
    weights: Floats
    numbers: Indices | None


class Candidate(NamedTuple):
    """An optimum of some rows: the numbers of those on its plane, their sides, and its basis."""

    coef: Floats
    plane: Indices
    sides: Floats
    basis: Indices
    moves: int


class Selection:
    """Some or all of a problem's rows, followed by its extra rows, and their program.

    `coef`, `fitted` and `loss` describe the current plane; `coef` is for the straightened columns.
    """

    __slots__ = (
        *("X", "coef", "count", "fitted", "loss", "numbers", "on_plane"),
        *("problem", "program", "straight", "tau", "vertex", "y"),
    )
    vertex: Vertex

    def __init__(self, problem: Problem, taken: Taken, tau: float, coef: Floats) -> None:
        X, y, weights, self.numbers = taken
        self.problem, self.tau, self.count = problem, tau, len(y)
        conditioner, extra = problem.conditioner, problem.extra
        if extra is not None:
            X, y = np.concatenate([X, extra.X]), np.concatenate([y, extra.y])
        self.X, self.y, self.straight = X, y, conditioner.straighten(X)
        table = np.empty((TABLE_LINES, len(y)))
        kernels.fill_bounds(table, weights, tau)
        if extra is not None:
            table[LOWER, self.count :], table[UPPER, self.count :] = extra.lower, extra.upper
        columns = conditioner.whiten(self.straight, table[NORM])
        linear, shift = np.zeros(problem.p), np.zeros(problem.p)
        self.program = Program(columns, table, linear, 0.0, conditioner.precision, shift)
        self.fitted = np.empty(len(y))
        self.place(coef)

    def place(self, coef: Floats) -> None:
        """Put the plane at `coef`, with residuals taken afresh from the data."""
        self.coef = coef
        self.loss, self.on_plane = kernels.measure(
            self.straight, self.y, coef, self.count, self.program.table, self.fitted
        )

    def solve(self, method: Method, close: bool, canonical: bool = False) -> bool:
        """Reach a certified optimum of these rows. False if their program is unbounded.

        `canonical`: among several optima, take the one that a slight, fixed tilt of the loss
        prefers. It depends on the data alone, not on units, row order or the path taken.
        """
        program, vertex = self.program, None
        if canonical:
            linear = program.linear
            program.linear = linear - program.tilt()
            vertex = descend(program, method, tail_of(self.tau), close)
            program.linear = linear
            if vertex is None and self.count < self.problem.n:
                return False
        return self.settle(vertex or descend(program, method, tail_of(self.tau), close))

    def settle(self, vertex: Vertex | None) -> bool:
        """Recompute a solver's vertex from the data, and pivot on until it passes the check."""
        program = self.program
        for attempt in range(_MOST_ROUNDS):
            if vertex is None:
                return False
            if EMPTY not in vertex.basis.tolist():
                self.place(self._through(self.straight, self.problem.conditioner.last, vertex))
                if self.certify(vertex):
                    return True
            if attempt >= 3:
                program.precision *= 4.0  # Rounding alone can keep two vertices taking turns.
            vertex.refactor(program)
            vertex = simplex(program, vertex)
        coef = self.coef
        for stage in reversed(self.problem.conditioner.stages):
            coef = np.einsum("jk,j->k", stage, coef)
        raise Stalled(coef)

    def certify(self, vertex: Vertex) -> bool:
        """Whether duals exist that prove the current plane optimal. The plane does not move."""
        self.vertex = vertex
        status = run_pivots(self.program, vertex, VERIFY)
        if status == OPTIMAL and vertex.imbalance > 100.0 * self.program.precision:
            vertex.refactor(self.program)  # The updates have cost the duals some digits.
            status = run_pivots(self.program, vertex, VERIFY)
        return status == OPTIMAL and vertex.imbalance <= IMBALANCE_LIMIT

    def candidate(self) -> Candidate:
        """The little that a later selection needs to resume from this one's vertex."""
        numbers, plane, vertex = self.row_numbers(), self.plane_rows(), self.vertex
        sides = self.program.residuals[plane]
        return Candidate(self.coef, numbers[plane], sides, numbers[vertex.basis], vertex.moves)

    def certify_from(self, candidate: Candidate) -> bool:
        """`certify`, starting from the basis and the sides of a candidate at this plane."""
        numbers = self.row_numbers()
        _, here, there = np.intersect1d(numbers, candidate.plane, True, return_indices=True)
        self.program.residuals[here] = candidate.sides[there]
        vertex = Vertex(self.program, here[np.isin(numbers[here], candidate.basis)])
        vertex.moves = candidate.moves
        return self.certify(vertex)

    def row_numbers(self) -> Indices:
        """Each row's number in the data. Extra rows count down from −1."""
        numbers = np.arange(self.count) if self.numbers is None else self.numbers
        extras = len(self.y) - self.count
        return np.concatenate([numbers, -1 - np.arange(extras)]) if extras else numbers

    def plane_rows(self) -> Indices:
        """The rows whose residual is zero."""
        on_plane = np.abs(self.program.residuals) < ON_PLANE
        on_plane[self.vertex.basis] = True
        return np.flatnonzero(on_plane)

    def duals(self, rows: Indices) -> Floats:
        """The dual of each of these rows, which are in order and include the basis."""
        table = self.program.table
        duals = np.where(self.program.residuals[rows] > 0.0, table[UPPER, rows], table[LOWER, rows])
        duals[np.searchsorted(rows, self.vertex.basis)] = self.vertex.duals
        return duals

    def loss_of_extra_rows(self) -> float:
        if self.problem.extra is None:
            return 0.0
        _, _, lower, upper = self.problem.extra
        residuals = self.program.residuals[self.count :]
        return float(np.maximum(lower * residuals, upper * residuals).sum())

    def original_coef(self) -> Floats:
        """The coefficients of the original columns, from the basis rows of the original data."""
        conditioner = self.problem.conditioner
        if conditioner.stages:
            return self._through(self.X, conditioner.matrix, self.vertex)
        return self.coef

    def _through(self, X: Floats, whitener: Floats, vertex: Vertex) -> Floats:
        coef = np.empty(vertex.basis.size)
        kernels.solve_basis_rows(X, self.y, vertex.basis, vertex.edges, whitener, coef)
        return coef
