"""Least squares from a formula or from arrays."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lpquant.models.arrays import is_dask
from lpquant.models.maketables import MakeTablesSupport
from lpquant.models.misplaced import explains_misplaced
from lpquant.models.model import Model
from lpquant.runtime.progress import Progress
from lpquant.solvers.least_squares import LeastSquaresSolution, solve_least_squares, total_squares

if TYPE_CHECKING:
    import pandas as pd

    from lpquant.report import Table


class LeastSquaresFit(MakeTablesSupport):
    """A least-squares fit of the conditional mean.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.ols("foodexp ~ income", lq.datasets.engel())
    >>> round(fit.r2, 4), fit.summary().table["std_error"].round(4).tolist()
    (0.8304, [15.9571, 0.0144])
    """

    def __init__(self, model: Model, solution: LeastSquaresSolution) -> None:
        self.model, self.solution = model, solution

    @property
    def coef(self) -> "pd.Series":
        """The coefficients, by term."""
        import pandas as pd

        return pd.Series(self.solution.coef, index=self.model.terms, name="OLS", copy=True)

    @cached_property
    def _residuals(self) -> Any:
        self.model.check_unchanged()
        return self.solution.residuals(self.model.problem)

    @property
    def residuals(self) -> "pd.Series":
        """The response less the fitted values."""
        return self.model.residuals(self.solution.coef, self._residuals)

    @property
    def fitted(self) -> "pd.Series":
        """The fitted means, with the offset."""
        return self.model.fitted(self.solution.coef, self.model.y - self._residuals)

    @cached_property
    def objective(self) -> float:
        """The weighted sum of squared residuals."""
        self.model.check_unchanged()
        return self.solution.squared_loss(self.model.problem)

    @cached_property
    def r2(self) -> float:
        """R², as in R: measured about zero if there is no intercept. NaN if y does not vary."""
        total = total_squares(self.model.problem, centred=self.model.has_intercept)
        return max(1.0 - self.objective / total, 0.0) if total else math.nan

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the number of coefficients."""
        spare = self.nobs - len(self.model.terms)
        baseline = self.nobs - self.model.has_intercept
        return 1.0 - (1.0 - self.r2) * baseline / spare if spare else math.nan

    def _table(self) -> "Table":
        from lpquant.models.uncertainty import describe_rows
        from lpquant.report import Table

        design = self.model.design
        title = "Least squares" + (f": {design.spec.formula}" if design else "")
        body = self.coef.rename_axis("term").to_frame("estimate")
        notes = [f"R²: {self.r2:.6g}", *self.model.notes]
        return Table(body, [title, describe_rows(self.model)], notes)

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()


@explains_misplaced
def ols(formula: str, data: Any, *, weights: Any = None) -> LeastSquaresFit:
    """Fit the conditional mean by least squares, from a formula.

    Parameters
    ----------
    formula : str
        In R's syntax.
    data : DataFrame or dict of columns
        Rows with a missing value are dropped and counted.
    weights : str or array, optional
        Each squared residual is multiplied by its weight, as in R's ``lm``.

    Returns
    -------
    LeastSquaresFit

    Examples
    --------
    >>> import lpquant as lq
    >>> lq.ols("y ~ x", lq.datasets.seven_points()).coef.round(6).to_dict()
    {'(Intercept)': -9.665985, 'x': 0.62276}
    """
    if is_dask(data):
        from lpquant.models.partitioned import partitioned_ols

        return partitioned_ols(formula, data, weights)
    return least_squares(Model.from_formula(formula, data, weights))


def ols_fit(X: Any, y: Any, *, weights: Any = None) -> LeastSquaresFit:
    """Fit the conditional mean by least squares, from arrays.

    Parameters
    ----------
    X : array of shape (n, p)
        The whole design: no intercept is added. A DataFrame's columns name the coefficients.
    y : array of shape (n,)
    weights : array, optional

    Returns
    -------
    LeastSquaresFit

    Examples
    --------
    >>> ols_fit([[1, 0], [1, 1], [1, 2]], [1, 2, 6]).coef.tolist()
    [0.5, 2.5]
    """
    return least_squares(Model.from_arrays(X, y, weights))


def least_squares(model: Model) -> LeastSquaresFit:
    """Fit a model whose arrays are ready."""
    with Progress("Fitting"):
        return LeastSquaresFit(model, solve_least_squares(model.problem))
