"""Fits to resampled data, each started at the fit to the whole sample."""

import numpy as np

from lpquant.runtime.floats import ABSENT, ROUNDING, Floats
from lpquant.solvers.descent import SIMPLEX, descend, tail_of
from lpquant.solvers.layout import LOWER, NOISE, RESIDUAL, TINY, UPPER
from lpquant.solvers.problem import Problem
from lpquant.solvers.program import Program
from lpquant.solvers.selection import Selection, Taken
from lpquant.solvers.solution import Solution


class Refitter:
    """Conditions the rows once for any number of draws, which threads may share."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self._problem, self._solution = problem, solution
        everything = Taken(problem.X, problem.y, ABSENT, None)
        self._program = Selection(problem, everything, solution.tau, np.zeros(problem.p)).program
        self._program.table[NOISE] = ROUNDING * (np.abs(problem.y) + np.abs(solution.fitted))
        self._program.table[RESIDUAL] = self._broken_ties(solution.residuals(problem))

    def coef(
        self, weights: Floats | None = None, y: Floats | None = None, linear: Floats | None = None
    ) -> Floats | None:
        """The optimum with other weights, another response, or the term −linearᵀβ in the loss.

        None if the rows of positive weight lack full rank, or the loss has no lower bound.
        """
        problem, whole = self._problem, self._program
        whitener = problem.conditioner.matrix
        columns, table = whole.columns, whole.table.copy()
        if y is not None:
            table[RESIDUAL] = self._broken_ties(y - self._solution.fitted)
        weights = problem.weights if weights is None else weights
        if weights is not None:
            table[LOWER] *= weights
            table[UPPER] *= weights
            if not weights.all():
                rows = np.flatnonzero(weights)
                columns, table = columns.take(rows, axis=1), table.take(rows, axis=1)
        pull = whole.linear if linear is None else np.einsum("jk,k->j", whitener, linear)
        program = Program(columns, table, pull, 0.0, whole.precision, np.zeros(problem.p))
        program.linear = pull - program.tilt()
        tail = tail_of(self._solution.tau)
        if table.shape[1] < problem.p or descend(program, SIMPLEX, tail, close=True) is None:
            return None
        return self._solution.coef + np.einsum("jk,j->k", whitener, program.shift)

    def reweighted(self, weights: Floats) -> Floats:
        """`coef` for each line of weights, with NaN for None. Small problems share one call."""
        whole, (draws, n), p = self._program, weights.shape, self._problem.p
        shifts = np.full((draws, p), np.nan)
        if n * p <= SIMPLEX.cells:
            from lpquant.solvers.kernels.resampling import pivot_reweighted

            pivot_reweighted(whole.columns, whole.table, whole.precision, weights, 20 * p, shifts)
        whitener = self._problem.conditioner.matrix
        coefs = self._solution.coef + np.einsum("dj,jk->dk", shifts, whitener)
        for draw in np.flatnonzero(np.isnan(shifts[:, 0])):
            coefs[draw] = self.coef(weights=weights[draw])
        return coefs

    def _broken_ties(self, residuals: Floats) -> Floats:
        tied = np.flatnonzero(np.abs(residuals) <= self._program.table[NOISE])
        residuals[tied] = TINY * np.sin(1.0 + tied)
        return residuals
