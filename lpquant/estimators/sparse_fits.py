"""Fits of a sparse matrix, be it given or made of a formula's many-level factors."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from lpquant.errors import CollinearError, SolverError
from lpquant.estimators.extended import ExtendedFit
from lpquant.estimators.quantile_fits import QuantileFit
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.inputs.constraints import as_constraints
from lpquant.inputs.penalty import as_penalty
from lpquant.inputs.sparse import SparseModel
from lpquant.runtime.floats import ABSENT
from lpquant.runtime.progress import Progress
from lpquant.solvers.constants import MOST_ROWS_FOR_R_VERTEX
from lpquant.solvers.sparse.matrix import MatrixProblem, solve_lasso

# Up to this many columns, the dense solver takes no more than a few seconds.
_MOST_COLUMNS_FOR_DENSE = 1_000


def fit_sparse(model: SparseModel, tau: Any, solver: str, lasso: Any) -> Any:
    """The fit, or None if a formula is better served by the dense solver.

    That one explains collinearity in the formula's terms, and finds R's among several optima.
    """
    taus, penalty = as_taus(tau), as_penalty(lasso, model)
    data = model.matrix, model.y, model.weights, model.terms
    is_small = model.design is not None and len(penalty) <= _MOST_COLUMNS_FOR_DENSE
    try:
        with Progress("Fitting"):
            if penalty.any():
                solutions = [solve_lasso(*data, penalty, level, solver) for level in taus]
            else:
                problem = MatrixProblem(*data)
                solutions = [problem.solve(level, solver) for level in taus]
    except (CollinearError, SolverError):
        if is_small:
            return None
        raise
    wants_r_vertex = solver == "auto" and model.nobs <= MOST_ROWS_FOR_R_VERTEX and not penalty.any()
    if is_small and wants_r_vertex and not np.all([own.unique for own in solutions]):
        return None
    if lasso is None:
        fits = [QuantileFit(model, solution) for solution in solutions]
    else:
        constraints, labels = as_constraints(None, model.terms)
        parts: Any = SimpleNamespace(penalty=penalty, constraints=constraints, labels=labels)
        plain = (own._replace(extra_residuals=ABSENT, extra_duals=ABSENT) for own in solutions)
        fits = [ExtendedFit(model, solution, parts) for solution in plain]
    return fits[0] if is_single(tau) else fits[0].together(fits)
