"""A problem's rows in the form that the kernels take."""

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import LOWER, NORM, RESIDUAL, TABLE_LINES
from lpquant.solvers.problem import Problem


class ConditionedRows:
    """The straightened rows `X`, their whitened `columns`, and the map between the two."""

    def __init__(self, problem: Problem) -> None:
        self.conditioner = conditioner = problem.conditioner
        self.X, self._norms = conditioner.straighten(problem.X), np.empty(problem.n)
        self.columns = conditioner.whiten(self.X, self._norms)
        self.whitener, self.precision = np.array(conditioner.last), conditioner.precision

    def table(self, costs_below: Floats) -> Floats:
        """A program's table. Until they are measured, all rows count as above the plane."""
        table = np.zeros((TABLE_LINES, len(self.X)))
        table[RESIDUAL], table[LOWER], table[NORM] = 1.0, -costs_below, self._norms
        return table
