"""An approximate quantile regression by BFGS, to set beside the exact one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inputs.arrays import as_floats, one_tau
from lpquant.inputs.model import Model
from lpquant.report import Table, format_number
from lpquant.solvers.bfgs import solve_bfgs


@dataclass(frozen=True, eq=False, repr=False)
class BfgsFit:
    """Where BFGS stopped. It has passed no optimality check, so it offers no inference.

    Attributes
    ----------
    coef : Series
    tau : float
    objective : float
        The weighted check loss at `coef`.
    success, status, message
        SciPy's verdict. At a kink of the loss it usually reports a loss of precision, however
        near the optimum it is.
    iterations, evaluations : int
        The steps taken, and the evaluations of the loss.
    rows : str
        The rows that were used, and their weights, in words.
    """

    coef: pd.Series
    tau: float
    objective: float
    success: bool
    status: int
    message: str
    iterations: int
    evaluations: int
    rows: str = ""

    def to_table(self) -> Table:
        """The coefficients, ready to print."""
        loss = format_number(self.objective)
        return Table(
            self.coef.rename_axis("term").to_frame("estimate"),
            [f"BFGS approximation at tau = {self.tau:.12g}, check loss {loss}", self.rows],
            [f"SciPy stopped after {self.iterations} iterations: {self.message}"],
        )

    def __repr__(self) -> str:
        return self.to_table().to_text()

    def _repr_html_(self) -> str:
        return self.to_table().to_html()


def bfgs_fit(
    X: Any, y: Any, tau: float = 0.5, *, weights: Any = None, start: Any = None
) -> BfgsFit:
    """Approximate a quantile regression with SciPy's BFGS. `rq_fit` is exact, and faster.

    Parameters
    ----------
    X : array_like
        The whole design: no intercept is added.
    y : array_like
    tau : float
        One quantile, between 0 and 1.
    weights : array_like, optional
    start : array_like, optional
        The coefficients to start from. The default is zero.

    Returns
    -------
    BfgsFit

    Examples
    --------
    >>> median = bfgs_fit([[1]] * 11, range(11))
    >>> round(float(median.coef.iloc[0]), 3)
    5.0
    """
    tau = one_tau(tau, "bfgs_fit")
    model = Model.from_arrays(X, y, weights)
    solution = solve_bfgs(model.problem, tau, None if start is None else _as_start(start, model))
    labelled: dict[str, Any] = {"coef": pd.Series(solution.coef, index=list(model.terms))}
    return BfgsFit(tau=tau, rows=model.describe_rows(), **vars(solution) | labelled)


def _as_start(start: Any, model: Model) -> np.ndarray:
    if isinstance(start, pd.Series) and set(start.index) == set(model.terms):
        start = start[list(model.terms)]
    values = np.atleast_1d(as_floats(start, "start"))
    if values.shape != (len(model.terms),) or not np.isfinite(values).all():
        raise InputError(f"start must be {len(model.terms)} finite numbers, one for each column.")
    return values
