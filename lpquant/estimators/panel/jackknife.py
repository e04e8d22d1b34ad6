"""The split-panel jackknife (Dhaene and Jochmans, 2015), which removes a bias of order 1/T."""

from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import CollinearError, InputError
from lpquant.estimators.panel.effects import named_clusters
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import Method
from lpquant.results.fit import Fit
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress


class JackknifeFit(Fit):
    """Corrected slopes. They come with no effects, so they predict nothing.

    Attributes
    ----------
    uncorrected
        The fit that was corrected.
    """

    def __init__(self, fit: Any, time: Any) -> None:
        self.uncorrected, self.model, self.taus, self.several = (
            fit,
            fit.model,
            fit.taus,
            fit.several,
        )
        self.label = f"{fit.label}, split-panel jackknife"
        if not self.model.absorbed or getattr(fit, "lasso", np.zeros(0)).any():
            raise InputError("The jackknife is for absorbed effects that no lasso shrinks.")
        self._halves = _halves(fit.model, time)
        weights = np.ones(fit.nobs) if fit.model.weights is None else fit.model.weights
        try:
            with Progress("Fitting the halves"):
                self.coefs = self._corrected(fit.coefs, weights)
        except CollinearError as error:
            cause = fit.model.with_cause(error)
            raise CollinearError(f"Half of each unit's rows cannot be fitted. {cause}") from None

    def _corrected(self, coefs: Floats, weights: Floats) -> Floats:
        halves = [self.uncorrected.refit(weights * rows) for rows in self._halves]
        return 2.0 * coefs - np.mean(halves, axis=0)

    def refit(self, weights: Floats) -> Floats:
        return self._corrected(self.uncorrected.refit(weights), weights)

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        return named_clusters(self.uncorrected.model, super().covariance(method, cluster), cluster)

    def row_effects(self, newdata: Any = None) -> Floats:
        raise InputError("The jackknife corrects the slopes only. Predict from the fit itself.")


def _halves(model: Any, time: Any) -> list[np.ndarray]:
    """Mark each unit's earlier and later rows. Of an odd number, the middle one is in both."""
    units = model.factors.codes[0]
    moments = model.ticks if time is None else model.column(time, "time")
    moments = np.arange(units.size) if moments is None else moments
    try:
        by_unit = pd.Series(moments).groupby(units)
        ranks, counts = by_unit.rank(method="first").to_numpy(), np.bincount(units)[units]
    except TypeError:
        raise InputError("time must hold values that have an order, such as years.") from None
    return [2 * ranks <= counts + 1, 2 * ranks >= counts + 1]
