"""The results of quantile regression, at one tau and at several."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lpquant.estimators.linear import LinearFit
from lpquant.estimators.linear_programs import state_model
from lpquant.estimators.mean_fit import LeastSquaresFit, least_squares
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import QUANTILE, Method, name_taus
from lpquant.inputs.model import Model
from lpquant.results.by_tau import AtSeveralTaus
from lpquant.results.maketables import MakeTablesSupport
from lpquant.results.protocol import UNIQUE, place_of
from lpquant.runtime.floats import Floats
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.solution import Certificate, Solution

if TYPE_CHECKING:
    import pandas as pd

    from lpquant.lp import LinearProgram


class QuantileResult(LinearFit):
    """What fits at one tau and at several have in common."""

    label, family = "Quantile regression", QUANTILE
    members: Sequence["QuantileFit"]

    def linear_program(self) -> "LinearProgram":
        """The model's whole cvxpy LP. Its minimum is the objective, with any penalty.

        For several tau, each variable has a column for each, and the minimum is their sum.

        Examples
        --------
        >>> import lpquant as lq
        >>> lp = lq.rq("foodexp ~ income", lq.datasets.engel()).linear_program()
        >>> round(float(lp.problem.solve(solver="HIGHS")), 4)
        8779.9663
        """
        self.model.require_rows("linear_program", "Use a sample of the rows")
        self.model.check_unchanged()
        return self._statement()

    def _statement(self) -> "LinearProgram":
        return state_model(self.model, self.tau)  # type: ignore[attr-defined]

    @property
    def solutions(self) -> list[Solution]:  # type: ignore[override]
        return [fit.solution for fit in self.members]

    @property
    def taus(self) -> tuple[float, ...]:  # type: ignore[override]
        return tuple(solution.tau for solution in self.solutions)

    @property
    def coefs(self) -> Floats:  # type: ignore[override]
        return np.array([solution.coef for solution in self.solutions])

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        from lpquant.inference.estimate import quantile_covariance

        if method.se in ("boot", "rank"):
            self.model.require_rows(f"se={method.se!r}", "Leave se out")
        problem, clusters = self.model.clustered(cluster)
        return quantile_covariance(problem, self.solutions, method, clusters)

    def refit(self, weights: Floats) -> Floats:
        return self.refitter()(weights[None])[0]

    def refitter(self) -> Callable[[Floats], Floats]:
        from lpquant.solvers.dense.nearby import reweighter

        if type(self).refit is not QuantileResult.refit:  # An estimator with a problem of its own.
            return super().refitter()
        plain = self.unconstrained
        each = [(reweighter(plain.problem, own.tau, own.coef), own.coef) for own in plain.solutions]

        def refit_each(weights: Floats) -> Floats:
            moves = np.stack([solve_for(weights) - coef for solve_for, coef in each], axis=1)
            return self.coefs + (moves if plain.slopes is None else moves @ plain.slopes.T)

        return refit_each

    def least_squares(self) -> LeastSquaresFit | None:
        self.model.check_unchanged()
        return least_squares(self.model)

    @property
    def optimum(self) -> str:
        tied = [solution.tau for solution in self.solutions if not solution.unique]
        return f"The optimum is not unique at {name_taus(tied)}" if tied else UNIQUE

    @property
    def quality(self) -> str:
        return "Check loss: " + ", ".join(f"{fit.objective:.8g}" for fit in self.members)

    def measures(self) -> list[dict[str, object]]:
        return [{"Pseudo R²": fit.pseudo_r2} for fit in self.members]


class QuantileFit(QuantileResult, MakeTablesSupport):
    """An exact fit at one tau, certified optimal on all rows.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
    >>> round(fit.objective, 4), fit.unique, fit.certificate.optimal
    (8779.9663, True, True)
    """

    saved_as = "linear"

    def __init__(self, model: Model, solution: Solution) -> None:
        self.model, self.solution = model, solution
        if not solution.kept_fitted.size:
            model.keep_own_rows()

    @property
    def tau(self) -> float:
        return self.solution.tau

    @property
    def members(self) -> Sequence["QuantileFit"]:  # type: ignore[override]
        return (self,)

    @staticmethod
    def together(fits: Sequence[Any]) -> "QuantileFits":
        """Fits of this kind at increasing tau, as one result."""
        return QuantileFits(fits)

    @property
    def objective(self) -> float:
        """The weighted check loss."""
        return self.solution.objective

    @property
    def unique(self) -> bool:
        """Whether no other coefficients reach the same loss."""
        return self.solution.unique

    @property
    def certificate(self) -> Certificate:
        return self.solution.certificate

    @property
    def solver(self) -> str:
        """What gave this optimum: "simplex", "br", "cvxpy" or, if sparse, "interior-point"."""
        return self.solution.solver

    @property
    def fitted(self) -> "pd.Series":
        return self.model.fitted(self.solution.coef, self.solution.fitted(self.model))

    @property
    def residuals(self) -> "pd.Series":
        """The response less the fitted values; exactly zero for the rows on the plane."""
        return self.model.residuals(self.solution.coef, self.solution.residuals(self.model))

    @property
    def dual(self) -> "pd.Series":
        """The dual a in [0, 1], as R gives it: 1 above the plane, 0 below, Xᵀw(a − (1−τ)) = 0."""
        dual = self.solution.dual(self.model)
        if self.model.weightless is not None:
            above = self.residuals.to_numpy()[~self.model.weightless.counted] > 0.0
            dual = self.model.with_weightless(dual, above)
        return self.model.label(dual, "dual")

    @property
    def basis(self) -> np.ndarray:
        """The positions, within `residuals`, of the rows that determine the coefficients."""
        rows, weightless = np.sort(self.solution.basis), self.model.weightless
        rows = rows[rows >= 0]
        return rows if weightless is None else np.flatnonzero(weightless.counted)[rows]

    @cached_property
    def pseudo_r2(self) -> float:
        """Koenker and Machado's R¹: the share of the intercept-only fit's loss that is removed."""
        baseline = solve(self.model.intercept_only(), [self.tau], "simplex")[0].objective
        return 1.0 - self.objective / baseline if baseline else math.nan

    @property
    def loglik(self) -> float:
        """The asymmetric Laplace log-likelihood, n·[log τ(1−τ) − 1 − log(objective / n)]."""
        if not self.objective:
            return math.inf
        n, tau = self.nobs, self.tau
        return n * (math.log(tau * (1.0 - tau)) - 1.0 - math.log(self.objective / n))

    @property
    def df_model(self) -> int:
        """The number of free coefficients."""
        return len(self.solution.coef)

    @property
    def aic(self) -> float:
        return -2.0 * self.loglik + 2.0 * self.df_model

    @property
    def bic(self) -> float:
        return -2.0 * self.loglik + math.log(self.nobs) * self.df_model


def at_each_tau(name: str) -> Any:
    """A property that gathers this member of each fit into a Series, by tau."""

    def gather(fits: "QuantileFits") -> "pd.Series":
        import pandas as pd

        values = [getattr(fit, name) for fit in fits]
        return pd.Series(values, pd.Index(fits.taus, name="tau"), name=name)

    return property(gather, doc=f"Each fit's `{name}`, as a Series by tau.")


class QuantileFits(QuantileResult, AtSeveralTaus):
    """Fits at several tau, in increasing order. Iterate over them, or pick one as `fits[0.5]`.

    Examples
    --------
    >>> import lpquant as lq
    >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.75])
    >>> fits.coef.loc["income"].round(4).tolist()
    [0.4741, 0.644]
    >>> fits[0.75].tau
    0.75
    """

    several, saved_as = True, "linear"

    def __init__(self, fits: Sequence[QuantileFit]) -> None:
        self.members, self.model = tuple(fits), fits[0].model

    @property
    def tau(self) -> tuple[float, ...]:
        return self.taus

    objective, unique, pseudo_r2 = map(at_each_tau, ["objective", "unique", "pseudo_r2"])
    loglik, aic, bic = map(at_each_tau, ["loglik", "aic", "bic"])

    @property
    def fitted(self) -> "pd.DataFrame":
        return self._by_tau([fit.fitted for fit in self])

    @property
    def residuals(self) -> "pd.DataFrame":
        return self._by_tau([fit.residuals for fit in self])

    def _by_tau(self, columns: list["pd.Series"]) -> "pd.DataFrame":
        import pandas as pd

        values = np.column_stack(columns)
        return pd.DataFrame(values, self.model.index, pd.Index(self.taus, name="tau"))

    def __getitem__(self, tau: float) -> QuantileFit:
        return self.members[place_of(self, tau)]
