"""Exact quantile regression with absorbed effects, which a lasso may shrink."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lpquant.errors import CollinearError
from lpquant.estimators.panel import effects as panel
from lpquant.estimators.panel.jackknife import JackknifeFit
from lpquant.estimators.panel.mean import PanelMeanFit
from lpquant.estimators.panel_program import panel_penalties, refuse_options, state_panel
from lpquant.estimators.quantile_fits import QuantileFit, QuantileFits, QuantileResult, at_each_tau
from lpquant.inference.covariance import Covariance, NotEstimable, Variance
from lpquant.inference.methods import REFITS, Family, Method
from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.results.protocol import Estimate
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.solution import Solution

if TYPE_CHECKING:
    from lpquant.lp import LinearProgram

# With fewer rows than this on a unit's emptier side, the bias can exceed a twentieth of what
# separates a slope from the median's. docs/panels.md has the measurements.
_FEW_ROWS_BEYOND = 10
# Under "robust", a factor with no more rows a level than this still groups the scores, since the
# duals of each level sum to zero.
_SHORT = 50
_SELECTS = "the lasso shrinks and selects the slopes, so no standard error describes them"


class _Panel(panel.WithEffects, QuantileResult):
    members: Sequence["PanelFit"]

    @property
    def effect_values(self) -> list[Sequence[Floats]]:  # type: ignore[override]
        return [fit._effects for fit in self.members]

    @property
    def _lasso(self) -> Floats:
        """λ for each term, and then for each factor."""
        return self.members[0]._penalties

    @property
    def shrunk(self) -> list[int]:  # type: ignore[override]
        return np.flatnonzero(self._lasso[len(self.model.terms) :]).tolist()

    @property
    def family(self) -> Family:  # type: ignore[override]
        from lpquant.inference.panel import PANEL

        return REFITS._replace(title="a fit with a lasso") if self._lasso.any() else PANEL

    @property
    def inference_refusal(self) -> str | None:  # type: ignore[override]
        return _SELECTS if self._lasso[: len(self.model.terms)].any() else None

    @property
    def lasso(self) -> pd.Series:
        """Each term's λ, and each absorbed factor's."""
        names = [*self.model.terms, *self.model.absorbed]
        return pd.Series(self._lasso, names, name="lasso", copy=True)

    def refit(self, weights: Floats) -> Floats:
        model, p = self.model, len(self.model.terms)
        if self._lasso.any():
            solutions = _solve_with_lasso(model, weights, self._lasso, self.taus, "auto")
        else:
            solutions = list(map(panel.reweighted(model, weights).solve, self.taus))
        return np.array([solution.coef[:p] for solution in solutions])

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        from lpquant.inference.clusters import ENOUGH_CLUSTERS, Clusters
        from lpquant.inference.estimate import no_covariance
        from lpquant.inference.panel import slope_variance

        model = self.model
        if not model.terms:
            return panel.without_slopes(self, method)
        if self.inference_refusal:
            return no_covariance(self.inference_refusal, len(self.taus), 1, method.se)
        if method.se == "boot":
            return panel.named_clusters(model, Estimate.covariance(self, method, cluster), cluster)
        design, clusters = model.sparse.design, model.clusters(cluster)
        if clusters is None:
            short = design.unit_count >= max(ENOUGH_CLUSTERS, model.nobs / _SHORT)
            codes = design.units.astype(np.int64) if short else np.arange(model.nobs)
            clusters = Clusters(codes, int(codes.max()) + 1)

        def variance(solution: Solution) -> Variance:
            try:
                return slope_variance(
                    design, model, solution, model.factors.rank(), method, clusters
                )
            except NotEstimable as obstacle:
                return Variance.unavailable(str(obstacle))

        with Progress("Estimating standard errors"):
            covariance = panel.by_clusters(list(map(variance, self.solutions)), method, clusters)
        return panel.named_clusters(model, covariance, cluster)

    def least_squares(self) -> PanelMeanFit | None:
        return None if self.shrunk else PanelMeanFit(self.model)

    def jackknife(self, time: Any = None) -> JackknifeFit:
        """The slopes less their bias in a short panel, by the split-panel jackknife.

        Parameters
        ----------
        time : str, Series or array, optional
            What orders the rows of each level of the first factor. The default is the fit's
            `time`, or else their order in the data.

        Returns
        -------
        JackknifeFit
            Its `coef` is twice the fit's, less the mean of those from each unit's earlier and later
            half. Its `summary` is a bootstrap over the units.

        Examples
        --------
        >>> import lpquant as lq
        >>> data = {"id": [1] * 6 + [2] * 6, "x": [0, 1, 2, 3, 4, 5] * 2}
        >>> data["y"] = [2 * x + 10 * unit for x, unit in zip(data["x"], data["id"])]
        >>> lq.rq("y ~ x | id", data).jackknife().coef.to_dict()
        {'x': 2.0}
        """
        return JackknifeFit(self, time)

    @property
    def optimum(self) -> str:
        return super().optimum.replace("optimum is not", "slopes are not")

    @property
    def notes(self) -> list[str]:
        model = self.model
        if self._lasso.any():
            penalties = ", ".join(f"{fit.penalty:.8g}" for fit in self.members)
            return [f"Lasso penalty: {penalties}."]
        f = int(np.argmax(model.factors.counts))
        rows = model.nobs / model.factors.counts[f]
        tail = min(min(tau, 1.0 - tau) for tau in self.taus)
        if not model.terms or rows * tail >= _FEW_ROWS_BEYOND or model.factors.counts[f] < rows:
            return []
        return [
            f"With {rows:.3g} rows for each {model.absorbed[f]}, a slope whose regressor changes "
            "the spread of the response is biased towards its value at the centre, which the "
            f"intervals do not allow for. Compare jackknife(), mmqr, or "
            f"lasso={{{model.absorbed[f]!r}: λ}}."
        ]

    def _statement(self) -> "LinearProgram":
        return state_panel(self.model, self.tau, self._lasso)  # type: ignore[attr-defined]


class PanelFit(_Panel, QuantileFit):
    """An exact fit with absorbed effects. `coef` holds the slopes, of which `unique` speaks.

    Examples
    --------
    >>> import lpquant as lq
    >>> data = {"id": list("aaabbb"), "x": [0, 1, 2, 0, 1, 2], "y": [1, 3, 5, 11, 13, 99]}
    >>> fit = lq.rq("y ~ x | id", data, tau=0.25)
    >>> fit.coef.to_dict(), fit.effects["id"].to_dict()
    ({'x': 2.0}, {'a': 1.0, 'b': 11.0})
    """

    saved_as = "absorbed"

    def __init__(self, model: AbsorbedModel, solution: Solution, penalties: Floats) -> None:
        self.model, self._penalties = model, penalties
        slopes, self._effects = panel.split_coef(model, solution.coef, self.shrunk)
        self.solution = solution._replace(coef=slopes)

    @property
    def members(self) -> Sequence["PanelFit"]:  # type: ignore[override]
        return (self,)

    @staticmethod
    def together(fits: Sequence[Any]) -> "PanelFits":
        return PanelFits(fits)

    @property
    def fitted(self) -> pd.Series:
        return self._labelled_rows(self.solution.kept_fitted, "fitted")

    @property
    def residuals(self) -> pd.Series:
        return self._labelled_rows(self.solution.residuals(self.model), "residual")

    @property
    def penalty(self) -> float:
        """½Σλ|b|, over the slopes and the effects."""
        sizes = [*np.abs(self.solution.coef), *(np.abs(own).sum() for own in self._effects)]
        return 0.5 * float(self._penalties @ sizes)

    @property
    def penalized_objective(self) -> float:
        return self.objective + self.penalty

    @property
    def df_model(self) -> int:
        """The number of free slopes and effects, less those that a lasso holds at zero."""
        p, shrunk = len(self.model.terms), self.shrunk
        free = [f for f in range(len(self._effects)) if f not in shrunk]
        slopes = np.count_nonzero((self._penalties[:p] == 0.0) | (self.solution.coef != 0.0))
        kept = sum(np.count_nonzero(self._effects[f]) for f in shrunk)
        return int(slopes + kept + self.model.factors.rank(free))


class PanelFits(_Panel, QuantileFits):
    """Fits with absorbed effects at several tau. Each has effects of its own."""

    saved_as = "absorbed"

    penalty, penalized_objective = map(at_each_tau, ["penalty", "penalized_objective"])


def fit_panel(
    model: AbsorbedModel, tau: Any, solver: str, constraints: Any, lasso: Any, noncrossing: Any
) -> PanelFit | PanelFits:
    """What `rq` runs for a formula with a |."""
    refuse_options(model, constraints, noncrossing, solver)
    taus, penalties = as_taus(tau), panel_penalties(lasso, model)
    with Progress("Fitting"):
        if penalties.any():
            solutions = _solve_with_lasso(model, model.weights, penalties, taus, solver)
        else:
            solutions = [model.sparse.solve(level, solver) for level in taus]
    fits = [PanelFit(model, solution, penalties) for solution in solutions]
    return fits[0] if is_single(tau) else PanelFits(fits)


def _by_column(model: AbsorbedModel, penalties: Floats, shares: Sequence[Any]) -> Floats:
    """λ for each column of the model's sparse design, times each level's share."""
    p = len(model.terms)
    effects = [size * share for size, share in zip(penalties[p:], shares, strict=True)]
    return np.concatenate([penalties[:p], model.factors.joined(effects)])


def _solve_with_lasso(
    model: AbsorbedModel,
    weights: Floats | None,
    penalties: Floats,
    taus: Sequence[float],
    solver: str,
) -> list[Solution]:
    """Under a bootstrap's weights, a level that counts twice has twice the penalty."""
    from lpquant.solvers.sparse.matrix import MatrixProblem

    factors, X, y = model.factors, model.factors.design(model.X).matrix(), model.y
    shares = [np.bincount(own, weights) / np.bincount(own, model.weights) for own in factors.codes]
    if weights is not None and not weights.all():
        X, y, weights = X[weights > 0.0], y[weights > 0.0], weights[weights > 0.0]
    names = [*model.terms, *["an effect"] * sum(factors.counts)]
    try:
        by_column = _by_column(model, penalties, shares)
        problem = MatrixProblem(X.tocsc(), y, weights, names, by_column, len(model.terms))
    except CollinearError as error:
        raise model.with_cause(error) from None
    return [problem.solve(tau, solver) for tau in taus]
