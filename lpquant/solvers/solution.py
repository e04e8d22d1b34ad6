"""A certified optimum."""

from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers.problem import Problem
from lpquant.solvers.selection import IMBALANCE_LIMIT, Selection
from lpquant.solvers.uniqueness import is_unique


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
    """

    optimal: bool
    rows: int
    imbalance: float
    tolerance: float
    finishing_pivots: int


class Solution(NamedTuple):
    """The optimum at one tau. `objective` is the check loss of the data, without extra rows.

    `plane_rows` are the rows with residual zero, and `plane_duals` their duals in [w(τ−1), wτ].
    In `basis`, extra rows count down from −1. `fitted` is empty if the rows are not in memory.
    `refined_residuals` are there if they are more accurate than y less `fitted`.
    """

    tau: float
    coef: Floats
    objective: float
    basis: Indices
    unique: bool
    solver: str
    certificate: Certificate
    fitted: Floats
    plane_rows: Indices
    plane_duals: Floats
    extra_residuals: Floats
    extra_duals: Floats
    refined_residuals: Floats = ABSENT

    def residuals(self, problem: Problem) -> Floats:
        """y − Xβ, exactly zero on the plane."""
        if self.refined_residuals.size:
            return self.refined_residuals.copy()
        residuals = problem.y - self.fitted
        residuals[self.plane_rows] = 0.0
        return residuals

    def dual(self, problem: Problem) -> Floats:
        """The dual as R gives it: 1 above the plane, 0 below, and in between on it."""
        dual = (self.residuals(problem) > 0.0).astype(float)
        weights = 1.0 if problem.weights is None else problem.weights[self.plane_rows]
        dual[self.plane_rows] = np.clip(self.plane_duals / weights + (1.0 - self.tau), 0.0, 1.0)
        return dual


def solution_of(selection: Selection, solver: str, loss: float, fitted: Floats) -> Solution:
    """Read a solution off a selection whose vertex is certified for all rows."""
    problem, tau, vertex = selection.problem, selection.tau, selection.vertex
    plane, duals = basis, _ = vertex.basis, vertex.duals
    extra_residuals = extra_duals = ABSENT
    if problem.extra is not None:
        duals = selection.duals(np.arange(len(selection.y)))
        residuals = selection.program.residuals.copy()
        plane = selection.plane_rows()
        residuals[plane] = 0.0
        extra_residuals, extra_duals = residuals[selection.count :], duals[selection.count :]
        plane = plane[plane < selection.count]
        duals = duals[plane]
    elif selection.on_plane != basis.size:
        plane = selection.plane_rows()
        duals = selection.duals(plane)
    if selection.numbers is not None or problem.extra is not None:
        numbers = selection.row_numbers()
        plane, basis = numbers[plane], numbers[basis]
    finishing = vertex.moves if solver == "cvxpy" else 0
    certificate = Certificate(True, problem.n, vertex.imbalance, IMBALANCE_LIMIT, finishing)
    coef, unique = selection.original_coef(), is_unique(selection)
    rows = fitted, plane, duals, extra_residuals, extra_duals
    return Solution(tau, coef, loss, basis, unique, solver, certificate, *rows)
