"""The result of least squares."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lpquant.estimators.linear import LinearFit
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import MEAN, Method
from lpquant.inputs.model import Model
from lpquant.results.maketables import MakeTablesSupport
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.least_squares import LeastSquaresSolution, solve_least_squares, total_squares
from lpquant.solvers.problem import Problem

if TYPE_CHECKING:
    import pandas as pd


class LeastSquaresFit(LinearFit, MakeTablesSupport):
    """A least-squares fit of the conditional mean.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.ols("foodexp ~ income", lq.datasets.engel())
    >>> round(fit.r2, 4), fit.summary().table["std_error"].round(4).tolist()
    (0.8304, [15.9571, 0.0144])
    """

    label, family, saved_as = "Least squares", MEAN, "linear"

    def __init__(self, model: Model, solution: LeastSquaresSolution) -> None:
        self.model, self.solution = model, solution
        self.solutions, self.coefs = [solution], solution.coef[None, :]

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        from lpquant.inference.least_squares import least_squares_covariance

        problem, clusters = self.model.clustered(cluster)
        return least_squares_covariance(problem, self.solution.coef, method, clusters)

    def refit(self, weights: Floats) -> Floats:
        X, y, rows = self.model.X, self.model.y, weights > 0.0
        return solve_least_squares(Problem(X[rows], y[rows], weights[rows])).coef[None, :]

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
        self.model.check_unchanged()
        total = total_squares(self.model.problem, centred=(self.model.intercept is not None))
        return max(1.0 - self.objective / total, 0.0) if total else math.nan

    @property
    def adj_r2(self) -> float:
        """R², adjusted for the number of coefficients."""
        spare = self.nobs - len(self.model.terms)
        baseline = self.nobs - (self.model.intercept is not None)
        return 1.0 - (1.0 - self.r2) * baseline / spare if spare else math.nan

    @property
    def quality(self) -> str:
        return f"R²: {self.r2:.6g}"

    def measures(self) -> list[dict[str, object]]:
        return [{"R²": self.r2}]


def least_squares(model: Model) -> LeastSquaresFit:
    """Fit a model whose arrays are ready."""
    with Progress("Fitting"):
        return LeastSquaresFit(model, solve_least_squares(model.problem))
