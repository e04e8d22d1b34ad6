"""Least squares with absorbed effects."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lpquant.estimators.mean_fit import LeastSquaresFit
from lpquant.estimators.panel.effects import (
    WithEffects,
    named_clusters,
    reweighted,
    split_coef,
    without_slopes,
)
from lpquant.inference.covariance import Covariance
from lpquant.inference.estimate import no_covariance
from lpquant.inference.least_squares import least_squares_covariance
from lpquant.inference.methods import MEAN, Method
from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.least_squares import LeastSquaresSolution

# HC2 and HC3 would need each row's leverage on the effects.
_METHODS = {se: name for se, name in MEAN.names.items() if se not in ("hc2", "hc3")}


class PanelMeanFit(WithEffects, LeastSquaresFit):
    """The within estimator. Its errors count the effects as the R package fixest does."""

    saved_as = "absorbed"

    family = MEAN._replace(names=_METHODS)

    def __init__(self, model: AbsorbedModel) -> None:
        with Progress("Fitting"):
            coef, self._residuals = model.sparse.least_squares()
        slopes, effects = split_coef(model, coef)
        super().__init__(model, LeastSquaresSolution(slopes))
        self.effect_values = [effects]

    def refit(self, weights: Floats) -> Floats:
        return reweighted(self.model, weights).least_squares()[0][None, : len(self.model.terms)]

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        model, clusters = self.model, self.model.clusters(cluster)
        if not model.terms:
            return without_slopes(self, method)
        spare, effects = model.nobs - len(model.terms), model.factors.rank()
        if spare <= effects:
            return no_covariance("every row lies on the fitted plane", 1, 1, method.se)
        if clusters is None:
            method = replace(method, se="hc1") if method.se == "auto" else method
        else:  # Effects within a cluster cost it no degrees of freedom.
            crossed = [f for f, own in enumerate(model.nested_in(clusters.codes)) if not own]
            effects = max(model.factors.rank(crossed), 1)
        plain = least_squares_covariance(model.within, self.coefs[0], method, clusters)
        if (variance := plain.variances[0]).factor is not None and plain.methods[0] != "hc0":
            variance = replace(
                variance, factor=variance.factor * math.sqrt(spare / (spare - effects))
            )
        df = plain.df - effects * (clusters is None)
        return named_clusters(model, replace(plain, variances=[variance], df=df), cluster)

    @property
    def residuals(self) -> pd.Series:
        return self._labelled_rows(self._residuals, "residual")

    @property
    def fitted(self) -> pd.Series:
        return self._labelled_rows(self.model.y - self._residuals, "fitted")

    @cached_property
    def objective(self) -> float:
        weights = 1.0 if self.model.weights is None else self.model.weights
        return float(np.sum(weights * self._residuals**2))

    @cached_property
    def r2(self) -> float:
        """R², with the effects among the regressors."""
        y, weights = self.model.y, self.model.weights
        deviations = y - np.average(y, weights=weights)
        total = np.sum((1.0 if weights is None else weights) * deviations**2)
        return max(1.0 - self.objective / float(total), 0.0) if np.ptp(y) else math.nan

    @property
    def adj_r2(self) -> float:
        spare = self.nobs - len(self.model.terms) - self.model.factors.rank()
        return 1.0 - (1.0 - self.r2) * (self.nobs - 1) / spare if spare > 0 else math.nan
