"""Fits on a Dask DataFrame. They differ from others only in what has a value for each row."""

import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lpquant.estimators.mean_fit import LeastSquaresFit
from lpquant.estimators.partitioned import lazy
from lpquant.estimators.partitioned.model import PartitionedModel, needs_memory
from lpquant.estimators.quantile_fits import QuantileFit, QuantileFits
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.inputs.row_options import RowOptions
from lpquant.results.fit import Fit
from lpquant.runtime.progress import Progress
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.least_squares import solve_least_squares
from lpquant.solvers.solution import Solution


def partitioned_rq(
    formula: str, data: Any, tau: Any, rows: RowOptions, solver: str, **refused: Any
) -> QuantileFit | QuantileFits:
    """`rq` on a Dask DataFrame. Any option among `refused` that is set is an error."""
    for name, value in refused.items():
        if value is not None and value is not False:
            raise needs_memory(name)
    if solver == "br":
        raise needs_memory("solver='br'")
    taus = as_taus(tau)
    with Progress("Fitting"):
        model = PartitionedModel(formula, data, **rows)
        fits = [PartitionedFit(model, own, taus) for own in solve(model.problem, taus, solver)]
    return fits[0] if is_single(tau) else PartitionedFits(fits)


def partitioned_ols(formula: str, data: Any, rows: RowOptions) -> LeastSquaresFit:
    """`ols` on a Dask DataFrame."""
    with Progress("Fitting"):
        model = PartitionedModel(formula, data, **rows)
        return PartitionedLeastSquares(model, solve_least_squares(model.problem))


class _OnPartitions(Fit):
    model: PartitionedModel

    def summary(self, se: str | None = None, **options: Any) -> Any:
        with Progress("Estimating standard errors"):
            return super().summary(se, **options)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        from lpquant.results.plots import default_kind

        given = [name for name, value in options.items() if value is not None]
        if (kind or default_kind(self, given)) not in ("curves", "fitted"):
            return super().plot(kind, **options)
        shown = copy(self)
        shown.model = self.model.with_sample()
        ax = Fit.plot(shown, kind, **options)
        if (points := len(shown.model.design.y)) < self.nobs:
            note = f"Points: {points:,} of {self.nobs:,} rows"
            ax.text(0.99, 0.01, note, transform=ax.transAxes, ha="right", va="bottom", size="small")
        return ax


class _OneSolution(_OnPartitions):
    solution: Any

    @property
    def fitted(self) -> Any:
        return lazy.row_values(self.model, lazy.fitted, [self.solution.coef], "fitted")

    @property
    def residuals(self) -> Any:
        return lazy.row_values(self.model, lazy.residuals, [self.solution.coef], "residual")


class PartitionedLeastSquares(_OneSolution, LeastSquaresFit):
    """A `LeastSquaresFit` whose `fitted` and `residuals` are Dask Series."""

    saved_as = "linear"


class PartitionedFit(_OneSolution, QuantileFit):
    """A `QuantileFit` whose `fitted`, `residuals` and `dual` are Dask Series."""

    saved_as = "linear"

    def __init__(self, model: PartitionedModel, solution: Solution, taus: Sequence[float]) -> None:
        super().__init__(model, solution)
        self._fitted_together = taus

    @cached_property
    def pseudo_r2(self) -> float:
        with Progress("Fitting the intercept alone"):
            baseline = self.model.baseline_loss(self.tau, self._fitted_together)
        return 1.0 - self.objective / baseline if baseline else math.nan

    @property
    def dual(self) -> Any:
        return lazy.duals(self.model, self.solution)

    @cached_property
    def basis(self) -> np.ndarray:
        return self.model.positions(np.sort(self.solution.basis))

    @property
    def df_model(self) -> int:
        return len(self.solution.basis)


class PartitionedFits(_OnPartitions, QuantileFits):
    """`QuantileFits` whose `fitted` and `residuals` are Dask DataFrames."""

    saved_as = "linear"

    @property
    def fitted(self) -> Any:
        return self._at_each_tau(lazy.fitted)

    @property
    def residuals(self) -> Any:
        return self._at_each_tau(lazy.residuals)

    def _at_each_tau(self, values: Any) -> Any:
        coefs = [fit.solution.coef for fit in self]
        return lazy.row_values(self.model, values, coefs, pd.Index(self.taus, name="tau"))
