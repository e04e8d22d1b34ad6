"""The linear program in conditioned coordinates, as the solvers see it."""

from dataclasses import dataclass

import numpy as np

from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers import kernels
from lpquant.solvers.constants import EMPTY, LOWER, NORM, ON_PLANE, RESIDUAL, UPPER, Band


@dataclass(slots=True, eq=False)
class Program:
    """Minimise Σ max(lower·r, upper·r) − linearᵀθ, where the residuals r fall by Zθ.

    Attributes
    ----------
    columns : ndarray
        Zᵀ.
    table : ndarray
        Each row's residual at the current plane, its bounds, its norm and its rounding.
    linear, screened_squares
        Σ d·z and Σ d² over the rows that were screened out, whose duals d are fixed.
    precision : float
        The relative rounding in z.
    shift : ndarray
        How far the plane has moved since the program was made.
    """

    columns: Floats
    table: Floats
    linear: Floats
    screened_squares: float
    precision: float
    shift: Floats

    def move(self, step: Floats) -> Indices:
        """Move the plane, and return the rows that changed side."""
        crossed = work_array(self.table.shape[1], dtype=np.int64)
        self.shift += step
        return crossed[: kernels.move(self.columns, self.table, step, crossed)]

    def radius_holding(self, count: float) -> float:
        """The distance |r|/ℓ from the plane within which about `count` rows lie."""
        return kernels.radius_holding(self.table, count)

    def screened(self, band: Band, reach: Floats) -> tuple["Program", Indices]:
        """The program of the rows with r/reach in the band, and those rows."""
        near, linear = work_array(reach.size, dtype=np.int64), self.linear.copy()
        count, squares = kernels.split_rows(self.columns, self.table, reach, band, near, linear)
        rows = near[:count]
        columns, table = work_array(linear.size, count), work_array(len(self.table), count)
        kernels.take_columns(self.columns, rows, columns)
        kernels.take_columns(self.table, rows, table)
        squares += self.screened_squares
        return Program(columns, table, linear, squares, self.precision, np.zeros(linear.size)), rows

    def plane_rows(self, vertex: "Vertex | None" = None) -> Indices:
        """The rows whose residual is zero."""
        on_plane = np.abs(self.residuals) < ON_PLANE
        if vertex is not None:
            on_plane[vertex.basis] = True
        return np.flatnonzero(on_plane)

    def duals(self, vertex: "Vertex") -> Floats:
        """Each row's dual: that of its side, or the vertex's for a basis row."""
        duals = np.where(self.residuals > 0.0, self.table[UPPER], self.table[LOWER])
        duals[vertex.basis] = vertex.duals
        return duals

    @property
    def residuals(self) -> Floats:
        return self.table[RESIDUAL]

    @property
    def norms(self) -> Floats:
        return self.table[NORM]


class Vertex:
    """The basis rows, the inverse of their matrix, and what the last pivots found out about them.

    `flat` counts the basis duals at a bound; `imbalance` is ‖Σ d·z‖ / ‖d‖; `moves` counts the
    pivots that moved the plane. `lp_rows` is how many rows cvxpy had, if the pivots began at its
    answer.
    """

    __slots__ = ("basis", "duals", "edges", "flat", "imbalance", "lp_rows", "moves")

    def __init__(self, program: Program, rows: Indices) -> None:
        """Fill the basis with the first independent `rows`. Other slots stay empty."""
        p = program.linear.size
        self.basis, self.edges, self.duals = np.empty(p, np.int64), np.empty((p, p)), np.empty(p)
        self.flat, self.imbalance, self.moves, self.lp_rows = 0, 0.0, 0, 0
        kernels.enter_rows(program.columns, program.table, rows, self.basis, self.edges)

    def resumed(self, program: Program, rows: Indices) -> "Vertex":
        """The same vertex in another program, where its basis is these rows."""
        twin = Vertex(program, rows)
        twin.moves, twin.lp_rows = self.moves, self.lp_rows
        return twin

    def refactor(self, program: Program) -> None:
        """Invert the basis afresh, which clears the rounding of many updates."""
        rows = self.basis.copy()
        kernels.enter_rows(program.columns, program.table, rows, self.basis, self.edges)

    def step_to_basis(self, program: Program) -> Floats:
        """The move that puts the plane through the basis rows."""
        residuals = np.where(self.basis == EMPTY, 0.0, program.residuals[self.basis])
        return np.einsum("j,jk->k", residuals, self.edges)
