"""Fits with constraints, a lasso penalty or quantiles that may not cross."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from lpquant.errors import InputError
from lpquant.estimators.equalities import eliminate, equalities_of
from lpquant.estimators.linear import Unconstrained
from lpquant.estimators.linear_programs import check_noncrossing, state_model
from lpquant.estimators.mean_fit import LeastSquaresFit, least_squares
from lpquant.estimators.quantile_fits import QuantileFit, QuantileFits, QuantileResult, at_each_tau
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.methods import Method
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.inputs.constraints import as_constraints
from lpquant.inputs.model import Model
from lpquant.inputs.penalty import as_penalty
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.progress import Progress
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.extensions.noncrossing import uncross
from lpquant.solvers.extensions.separate import Extended
from lpquant.solvers.problem import Observations, Problem
from lpquant.solvers.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

    from lpquant.lp import LinearProgram

_MOST_NAMED = 10
_SELECTS = (
    "the lasso shrinks and selects the coefficients, so the usual standard errors and the "
    "bootstrap do not describe them"
)
_FIXED = "the constraints fix its value"
_AT_A_BOUND = (
    "an inequality binds, and at a bound the estimates are not normal. To hold the bound as "
    "known, write it as an equality"
)


class _Extended(QuantileResult):
    """The errors of extended fits, where theory gives them.

    Equalities leave a plain model in fewer coefficients. Inequalities that do not bind change
    nothing, and non-crossing fits have the large-sample law of the separate ones (Bondell, Reich
    and Wang, 2010). At a bound the estimates are not normal.
    """

    members: Sequence[Any]

    @property
    def equalities(self) -> list[str]:
        first = self.members[0]
        return list(compress(first._labels, equalities_of(first._constraints)))

    def _refusals(self) -> list[str | None]:
        """For each fit, why it has no standard errors."""
        first = self.members[0]
        if first._penalty.any():
            return [_SELECTS] * len(self.members)
        inequalities = ~equalities_of(first._constraints)
        binds = ((own.extra_residuals == 0.0)[inequalities].any() for own in self.solutions)
        return [_AT_A_BOUND if own else None for own in binds]

    @property
    def inference_refusal(self) -> str | None:  # type: ignore[override]
        return next(filter(None, self._refusals()), None)

    @cached_property
    def unconstrained(self) -> Unconstrained:
        model = self.model
        free, slopes, origin = eliminate(self.members[0]._constraints)
        if not free.size:
            raise InputError("The constraints fix every coefficient.")
        X, offset = (model.X, 0.0) if slopes is None else (model.X @ slopes, model.X @ origin)
        problem = Problem(X, model.y - offset, model.weights, [model.terms[j] for j in free])
        return Unconstrained(problem, solve(problem, self.taus), free.tolist(), offset, slopes)

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        from lpquant.inference.estimate import no_covariance, quantile_covariance

        clusters, refusals = self.model.clusters(cluster), self._refusals()
        df = max(self.nobs - len(self.model.terms), 1)
        if all(refusals):
            return no_covariance(str(refusals[0]), len(refusals), df, method.se)
        if method.se == "rank" and (any(refusals) or self.equalities or self.members[0].joint):
            raise InputError("se='rank' does not apply where a constraint acts. Use another se.")
        try:
            plain = self.unconstrained
        except InputError as error:
            reason = f"the data alone do not give these coefficients. {error}"
            return no_covariance(reason, len(refusals), df, method.se)
        if plain.slopes is not None:
            method = replace(method, tested=[own @ plain.slopes for own in method.tested])
        covariance = quantile_covariance(plain.problem, plain.solutions, method, clusters)
        if plain.slopes is not None:
            covariance = covariance.of(plain.slopes, _FIXED, bool(method.tested))
        variances = [
            own if refusal is None else Variance.unavailable(refusal)
            for own, refusal in zip(covariance.variances, refusals, strict=True)
        ]
        return replace(covariance, variances=variances)

    def least_squares(self) -> LeastSquaresFit | None:
        """Least squares on the same rows, of which a lasso fit may have too few."""
        self.model.check_unchanged()
        model = copy(self.model)
        try:
            model.problem = model.problem.conditioned()
            return least_squares(model)
        except InputError:
            return None


class ExtendedFit(_Extended, QuantileFit):
    """An exact fit with constraints, a penalty, or an order among its quantiles.

    `objective` is the check loss alone; what was minimised is `penalized_objective`. `joint` says
    whether the quantiles were fitted together because their separate fits cross.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel(), constraints="income <= 0.4")
    >>> float(fit.coef["income"]), fit.binding
    (0.4, ['income <= 0.4'])
    """

    saved_as = "linear"

    def __init__(
        self, model: Model, solution: Solution, extended: Extended, joint: bool = False
    ) -> None:
        super().__init__(model, solution)
        self._penalty, self._labels, self.joint = extended.penalty, extended.labels, joint
        self._constraints = extended.constraints

    @staticmethod
    def together(fits: Sequence[Any]) -> "ExtendedFits":
        return ExtendedFits(fits)

    @property
    def lasso(self) -> "pd.Series":
        """Each term's λ."""
        import pandas as pd

        return pd.Series(self._penalty, index=self.model.terms, name="lasso", copy=True)

    @property
    def penalty(self) -> float:
        """½Σλ|β|."""
        return 0.5 * float((self._penalty * np.abs(self.solution.coef)).sum())

    @property
    def penalized_objective(self) -> float:
        return self.objective + self.penalty

    @property
    def constraints(self) -> "pd.DataFrame":
        """A row for each constraint: whether it is `binding`, its `slack` and its `shadow_price`.

        The shadow price is the rate at which the minimum falls as the constraint is loosened, or
        for an equality as its right side is raised.
        """
        import pandas as pd

        residuals, prices = self.solution.extra_residuals, self.solution.extra_duals + 0.0
        columns = {"binding": residuals == 0.0, "slack": np.abs(residuals), "shadow_price": prices}
        return pd.DataFrame(columns, pd.Index(self._labels, name="constraint"), copy=True)

    @property
    def binding(self) -> list[str]:
        """The constraints that hold with equality."""
        return list(compress(self._labels, self.solution.extra_residuals == 0.0))

    @property
    def df_model(self) -> int:
        """The number of coefficients, less those that the penalty or the constraints fix."""
        if self.joint or self._labels:
            return len(self.basis)
        return int(np.count_nonzero((self._penalty == 0.0) | (self.solution.coef != 0.0)))

    @property
    def notes(self) -> list[str]:
        """What the penalty and the constraints did, in sentences."""
        notes, penalised = [], self.solution.coef[self._penalty > 0.0]
        if penalised.size:
            zeros = f"{np.count_nonzero(penalised == 0.0):,} of {penalised.size:,}"
            notes.append(f"Lasso penalty {self.penalty:.8g}; penalised terms at zero: {zeros}.")
        if self._labels:
            prices = self.solution.extra_duals[self.solution.extra_residuals == 0.0] + 0.0
            pairs = zip(self.binding[:_MOST_NAMED], prices, strict=False)
            named = "; ".join(f"{label} (shadow price {price:.6g})" for label, price in pairs)
            more = f"; and {prices.size - _MOST_NAMED:,} more" if prices.size > _MOST_NAMED else ""
            notes.append(f"Binding: {named}{more}." if named else "No constraint binds.")
        return notes

    def _statement(self) -> "LinearProgram":
        if self.joint:
            raise InputError(
                "This quantile was fitted jointly with the others, so it has no LP of its own. "
                "Call linear_program() on all the fits."
            )
        return state_model(self.model, self.tau, self._penalty, self._constraints)


class ExtendedFits(_Extended, QuantileFits):
    """Fits at several tau with constraints, a penalty, or an order among them."""

    saved_as = "linear"

    def __init__(self, fits: Sequence[ExtendedFit], noncrossing: bool = False) -> None:
        super().__init__(fits)
        self._noncrossing = noncrossing

    def _statement(self) -> "LinearProgram":
        one = self.members[0]
        return state_model(self.model, self.taus, one._penalty, one._constraints, self._noncrossing)

    @property
    def lasso(self) -> "pd.Series":
        return self.members[0].lasso

    penalty, penalized_objective = map(at_each_tau, ["penalty", "penalized_objective"])

    @property
    def constraints(self) -> "pd.DataFrame":
        """Each fit's table of constraints, indexed by tau and constraint."""
        import pandas as pd

        return pd.concat({fit.tau: fit.constraints for fit in self.members}, names=["tau"])

    @property
    def joint(self) -> bool:
        return self.members[0].joint

    @property
    def notes(self) -> list[str]:
        notes = [f"At tau = {fit.tau:g}: {note}" for fit in self.members for note in fit.notes]
        together = "The separate fits cross, so the quantiles were fitted jointly, in order."
        return [*notes, together] if self.joint else notes


@one_blas_thread
def fit_extended(
    model: Model, tau: Any, solver: str, constraints: Any, lasso: Any, noncrossing: Any
) -> Any:
    """Read the arguments of `rq` that extend the linear program, and fit it."""
    taus = as_taus(tau)
    check_noncrossing(noncrossing, taus)
    data = data_of(model)
    extended = Extended(data, as_penalty(lasso, model), *as_constraints(constraints, model.terms))
    fits = solve_extended(model, extended, taus, solver, bool(noncrossing))
    return fits[0] if is_single(tau) else ExtendedFits(fits, bool(noncrossing))


def data_of(model: Model) -> Observations:
    """The model's rows, checked for all but their rank."""
    if not len(model.y):
        raise InputError("There are no rows to fit.")
    return Observations(model.X, model.y, model.weights, model.names)


def solve_extended(
    model: Model, extended: Extended, taus: Sequence[float], solver: str, noncrossing: bool = False
) -> list[ExtendedFit]:
    """Fit each tau on its own, then together if they must not cross and do."""
    plain = not (extended.labels or extended.penalty.any())
    if noncrossing or not plain:
        refuse_r_path(solver)
    data = extended.data
    with Progress("Fitting"):
        model.problem = extended.problem if plain else data
        separate = (
            solve(extended.problem, taus, solver) if plain else extended.solve_each(taus, solver)
        )
        solutions = uncross(extended, separate, solver) if noncrossing else separate
    joint = any(new is not old for new, old in zip(solutions, separate, strict=True))
    return [ExtendedFit(model, own, extended, joint) for own in solutions]


def refuse_r_path(solver: str) -> None:
    if solver == "br":
        raise InputError(
            "solver='br' follows R's path for a plain fit only. With constraints, lasso or "
            "noncrossing, use 'auto', 'simplex' or 'cvxpy'."
        )
