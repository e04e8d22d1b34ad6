"""Quantiles by the method of moments (Machado and Santos Silva, 2019).

In y = xᵀβ + (xᵀγ)·ε, least squares gives the location β, least squares of the absolute residuals
gives the scale γ, and the coefficients at tau are β + q·γ for the quantile q of ε. Absorbed effects
enter both. The influence functions are those of Rios-Avila's article on the Stata command mmqreg.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from lpquant.errors import CollinearError, InputError
from lpquant.estimators.mean_fit import least_squares
from lpquant.estimators.panel import effects as panel
from lpquant.estimators.panel.jackknife import JackknifeFit
from lpquant.estimators.panel.mean import PanelMeanFit
from lpquant.inference.bandwidth import inner_bandwidth
from lpquant.inference.clusters import Clusters, ClusterSupport
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.methods import Method
from lpquant.inference.panel import PANEL
from lpquant.inference.support import Support
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.inputs.formulas import model_of
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.results.fit import Fit
from lpquant.results.protocol import place_of
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.least_squares import solve_least_squares
from lpquant.solvers.problem import Problem

# A fitted scale under this share of the mean one is that of rows which the location fits exactly.
_NO_SCALE = 1e-9


class _Moments(NamedTuple):
    """β and γ with any effects after them, and for each row y − xᵀβ and xᵀγ."""

    location: Floats
    scale: Floats
    residuals: Floats
    scales: Floats
    weights: Floats

    @property
    def informative(self) -> np.ndarray:
        """The rows that tell something of ε, as a unit's only row does not."""
        return np.abs(self.scales) > _NO_SCALE * np.abs(self.scales).mean()

    def quantiles(self, taus: Any) -> Floats:
        rows = self.informative
        if not rows.any():
            raise InputError("The location fits every row exactly, so there is no scale to fit.")
        errors, weights = self.residuals[rows] / self.scales[rows], self.weights[rows]
        return np.quantile(errors, taus, weights=weights, method="inverted_cdf")


class MomentFit(Fit):
    """What `mmqr` returns.

    Attributes
    ----------
    q : float or Series
        The quantiles of the standardised error.
    """

    saved_as = "linear"
    label = "Quantile regression by moments"
    family = PANEL._replace(title="mmqr")

    @one_blas_thread
    def __init__(self, model: Model, taus: Sequence[float], several: bool) -> None:
        self.model, self.taus, self.several = model, tuple(taus), several
        self._p = len(model.terms)
        self._moments = self._estimate(
            np.ones(model.nobs) if model.weights is None else model.weights
        )
        self._q, self.coefs = self._moments.quantiles(taus), self._coefs_of(self._moments)
        self.q = pd.Series(self._q, pd.Index(taus, name="tau")) if several else float(self._q[0])

    @property
    def location(self) -> pd.Series:
        """β: the coefficients of the mean."""
        return pd.Series(
            self._moments.location[: self._p], self.model.terms, name="location", copy=True
        )

    @property
    def scale(self) -> pd.Series:
        """γ: the coefficients of the mean absolute residual."""
        return pd.Series(self._moments.scale[: self._p], self.model.terms, name="scale", copy=True)

    def __getitem__(self, tau: float) -> "MomentFit":
        return type(self)(self.model, [self.taus[place_of(self, tau)]], False)

    def _least_squares(self, weights: Floats, y: Floats | None) -> tuple[Floats, Floats]:
        """The coefficients and residuals of y, or of the response, in the rows that have weight."""
        model, rows = self.model, weights > 0.0
        problem = Problem(
            model.X[rows], model.y[rows] if y is None else y, weights[rows], model.names
        )
        solution = solve_least_squares(problem)
        return solution.coef, solution.residuals(problem)

    def _estimate(self, weights: Floats) -> _Moments:
        location, residuals = self._least_squares(weights, None)
        scale, rest = self._least_squares(weights, np.abs(residuals))
        scales = np.abs(residuals) - rest
        return _Moments(location, scale, residuals, scales, weights[weights > 0.0])

    def _coefs_of(self, moments: _Moments) -> Floats:
        location, scale = moments.location[: self._p], moments.scale[: self._p]
        return location + np.outer(moments.quantiles(self.taus), scale)

    def refit(self, weights: Floats) -> Floats:
        return self._coefs_of(self._estimate(weights))

    def _regressors(self) -> Problem:
        return self.model.problem

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        if not self._p:
            return panel.without_slopes(self, method)
        if method.se == "boot":
            return super().covariance(method, cluster)
        problem, (_, scale, residuals, scales, weights) = self._regressors(), self._moments
        clusters = self.model.clusters(cluster) or Clusters(np.arange(problem.n), problem.n)
        shares, rows = weights / weights.sum(), self._moments.informative
        Z = problem.conditioner.apply(problem.X)
        loadings = (shares[:, None] * Z) @ np.linalg.inv((Z.T * shares) @ Z)
        # |ν| allows for the estimation of β once its two signs are reweighted to balance.
        above = residuals >= 0.0
        spread = (
            2.0 * residuals * (above - shares[rows] @ above[rows] / shares[rows].sum()) - scales
        )
        errors = np.divide(residuals, scales, out=np.zeros(problem.n), where=rows)
        whitened_scale = np.linalg.solve(problem.conditioner.matrix.T, scale[: self._p])
        support, variances = ClusterSupport(Support(problem, method.tested), clusters), []
        for tau, q in zip(self.taus, self._q, strict=True):
            h = inner_bandwidth(tau, int(rows.sum()), method.bandwidth)
            sparsity = np.ptp(self._moments.quantiles([tau - h, tau + h])) / (2.0 * h)
            own = residuals + q * spread
            of_q = sparsity * (tau - (errors <= q)) * rows / shares[rows].sum() - own / (
                shares @ scales
            )
            influences = loadings * own[:, None] + np.outer(shares * of_q, whitened_scale)
            sums: Any = np.column_stack(
                [np.bincount(clusters.codes, line) for line in influences.T]
            )
            variances.append(support.restrict(Variance(sums, problem.conditioner.matrix), True))
        return panel.by_clusters(variances, method, clusters)

    def least_squares(self) -> Any:
        return least_squares(self.model)

    def jackknife(self, time: Any = None) -> JackknifeFit:
        """The slopes less their bias in a short panel, as for a fit of `rq`."""
        return JackknifeFit(self, time)

    @property
    def notes(self) -> list[str]:
        moments = self._moments
        count = np.count_nonzero(moments.informative & (moments.scales < 0.0))
        note = (
            f"The fitted scale is negative in {count:,} of {self.nobs:,} rows, against the model."
        )
        return [note] * bool(count)


class PanelMomentFit(panel.WithEffects, MomentFit):
    """A fit of `mmqr` with absorbed effects."""

    saved_as = "absorbed"

    @property
    def effect_values(self) -> list[list[Floats]]:  # type: ignore[override]
        location, scale, *_ = self._moments
        return [panel.split_coef(self.model, location + q * scale)[1] for q in self._q]

    def _least_squares(self, weights: Floats, y: Floats | None) -> tuple[Floats, Floats]:
        return panel.reweighted(self.model, weights, y).least_squares()

    def _regressors(self) -> Problem:
        return self.model.within

    def least_squares(self) -> Any:
        return PanelMeanFit(self.model)

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        return panel.named_clusters(self.model, super().covariance(method, cluster), cluster)


@explains_misplaced
def mmqr(formula: str, data: Any, tau: Any = 0.5, **rows: Unpack[RowOptions]) -> MomentFit:
    """Fit quantiles of a location–scale model by the moments of Machado and Santos Silva.

    Absorbed effects shift both the location and the scale. The estimator is no linear program: it
    assumes that only those two depend on the regressors, and that the errors have a variance.

    Parameters
    ----------
    formula, data, tau, **rows
        As in `rq`.

    Returns
    -------
    MomentFit
        With `coef`, `location`, `scale`, `summary()` and, if any are absorbed, `effects`.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.mmqr("foodexp ~ income", lq.datasets.engel(), tau=0.9)
    >>> [round(float(part["income"]), 3) for part in (fit.location, fit.scale, fit.coef)]
    [0.485, 0.108, 0.639]
    """
    taus, model = as_taus(tau), model_of(formula, data, **rows)
    if model.frequencies is not None:
        raise InputError("mmqr does not take frequencies. Repeat the rows in the data.")
    if model.intercept is None and not model.absorbed:
        raise InputError("mmqr needs an intercept or absorbed effects, to hold the mean scale.")
    kind = PanelMomentFit if model.absorbed else MomentFit
    try:
        with Progress("Fitting"):
            return kind(model, taus, not is_single(tau))
    except CollinearError as error:
        raise model.with_cause(error) from None
