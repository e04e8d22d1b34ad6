"""Fits with penalised curves: qss and ps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lpquant.errors import InputError
from lpquant.estimators.extended import refuse_r_path
from lpquant.estimators.linear_programs import check_noncrossing
from lpquant.estimators.quantile_fits import QuantileFit, QuantileFits, QuantileResult, at_each_tau
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import Family, Method
from lpquant.inputs.arrays import as_taus, is_single
from lpquant.inputs.model import Model
from lpquant.inputs.smooth_model import Prepared, SmoothModel, Splines
from lpquant.results.curves import Curves
from lpquant.results.protocol import Estimate
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats, ignoring_underflow
from lpquant.runtime.progress import Progress
from lpquant.solvers.loss import check_loss
from lpquant.solvers.smooth.additive import State
from lpquant.solvers.smooth.curves import Cubic
from lpquant.solvers.smooth.selection import choose_costs
from lpquant.solvers.smooth.solve import fit_curves, uncross

if TYPE_CHECKING:
    from lpquant.lp import LinearProgram

CURVES = Family(
    "a fit with smooth terms",
    {"auto": "penalised sandwich", "boot": "boot"},
    "auto",
    {"robust": "auto"},
)
# The errors of a curve of lines are worked out on this many knots for each degree of freedom.
_KNOTS_PER_DF, _FEWEST_KNOTS, _MOST_KNOTS = 2, 24, 400
# λ is chosen to this many digits, so that the printed value gives the same fit.
_DIGITS = 4


class _Smooth(Curves, QuantileResult):
    """What fits with smooth terms share, at one tau and at several."""

    family = CURVES
    model: SmoothModel
    members: Sequence["SmoothFit"]
    _noncrossing = False

    @property
    def splines(self) -> Splines:  # type: ignore[override]
        return self.model.splines

    def _smoothing(self) -> list[tuple[Floats, Sequence[int]]]:
        return [(fit._lambdas, fit._dfs) for fit in self.members]

    @property
    def unconstrained(self) -> Any:
        raise InputError("anova does not apply to fits with smooth terms. Use fit.test().")

    def least_squares(self) -> None:
        return None

    @property
    def optimum(self) -> str:
        return ""

    @property
    def notes(self) -> list[str]:
        notes = []
        for c, place in enumerate(self.model.places):
            penalties = dict.fromkeys if place.term.penalty >= 0.0 else list
            values = ", ".join(penalties(f"{fit._lambdas[c]:.12g}" for fit in self.members))
            chosen = " (chosen from the data)" * bool(np.isnan(place.term.penalty))
            dfs = ", ".join(str(fit._dfs[c]) for fit in self.members)
            notes.append(f"{place.name}: lambda {values}{chosen}; degrees of freedom {dfs}.")
        together = "The separate curves cross, so they were fitted jointly, in order."
        return notes + [together] * any(fit.joint for fit in self.members)

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        from lpquant.inference.curves import Penalised, curve_covariance

        if method.se == "boot":
            return Estimate.covariance(self, method, cluster)
        model, first = self.model, self.members[0]
        coarse = replace(model.splines, knots=first._coarse)
        blocks = [
            Penalised.of(coarse.columns[c], knots, model.splines.knots[c], place.term, pinned)
            for c, (place, knots, pinned) in enumerate(
                zip(model.places, first._coarse, first._pinned, strict=True)
            )
        ]
        fits = [(fit.tau, fit.solution.residuals(model), fit._dfs) for fit in self.members]
        weights, clusters = model.problem.row_weights, model.clusters(cluster)
        return curve_covariance(coarse.matrix(model.X), weights, blocks, fits, clusters)

    def refit(self, weights: Floats) -> Floats:
        """At the same λ, and each tau on its own. The curves are read off at this fit's knots."""
        rows, splines = Prepared(self.model, weights), self.model.splines
        states = [fit_curves(rows.data, fit.tau, fit._lambdas / rows.units) for fit in self.members]
        return np.array([_coefficients(rows, state, splines) for state in states])

    def _statement(self) -> "LinearProgram":
        from lpquant.estimators.smooth_programs import state_smooth

        if not self._noncrossing and any(fit.joint for fit in self.members):
            raise InputError(
                "This quantile was fitted jointly with the others, so it has no LP of its own. "
                "Call linear_program() on all the fits."
            )
        lambdas = np.array([fit._lambdas for fit in self.members]).T
        own = lambdas if self.several else lambdas[:, 0]
        return state_smooth(self.model, self.tau, own, self._noncrossing)  # type: ignore[attr-defined]


class SmoothFit(_Smooth, QuantileFit):
    """An exact fit with smooth terms, certified optimal over all knots.

    `objective` is the check loss alone; what was minimised is `penalized_objective`. `coef` holds
    the linear terms, and `smooths` each curve's λ and degrees of freedom.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.rq("foodexp ~ qss(income, lambda = 500)", lq.datasets.engel())
    >>> round(fit.penalized_objective, 4), fit.edf
    (8212.3128, 6)
    """

    saved_as = "curves"

    def __init__(
        self, model: SmoothModel, rows: Prepared, state: State, coarse: list[Floats], joint: bool
    ) -> None:
        data, residuals = rows.data, np.empty(rows.order.size)
        residuals[rows.order] = state.residuals
        on_plane, n = np.flatnonzero(state.residuals == 0.0), residuals.size
        proof = state.solution.certificate
        solution = state.solution._replace(
            tau=state.tau,
            coef=_coefficients(rows, state, model.splines),
            objective=check_loss(residuals, state.tau, model.weights),
            basis=rows.order[on_plane],
            certificate=proof._replace(rows=n, lp_rows=min(proof.lp_rows, n)),
            plane_rows=rows.order[on_plane],
            plane_duals=state.duals[on_plane] * rows.weight,
            extra_residuals=residuals[:0],
            extra_duals=residuals[:0],
            kept_fitted=model.y - residuals,
            correction=residuals[:0],
        )
        super().__init__(model, solution)
        self.penalty, self.joint = state.penalty * rows.weight, joint
        self._dfs, self._pinned, self._coarse = data.freedom(state), data.pinned, coarse
        given = model.penalties
        self._lambdas = np.where(np.isnan(given), _rounded(state.costs * rows.units), given)

    @staticmethod
    def together(fits: Sequence[Any]) -> "SmoothFits":
        return SmoothFits(fits)

    @property
    def unique(self) -> bool:
        raise AttributeError("Whether the optimum is unique is not worked out for smooth terms.")

    @property
    def penalized_objective(self) -> float:
        return self.objective + self.penalty

    @property
    def edf(self) -> int:
        """The linear terms and the curves' degrees of freedom: as a rule, the rows on the fit."""
        return len(self.model.terms) + sum(self._dfs)

    df_model = edf


class SmoothFits(_Smooth, QuantileFits):
    """Fits with smooth terms at several tau."""

    saved_as = "curves"

    def __init__(self, fits: Sequence[SmoothFit], noncrossing: bool = False) -> None:
        super().__init__(fits)
        self._noncrossing = noncrossing

    penalty, penalized_objective, edf = map(at_each_tau, ["penalty", "penalized_objective", "edf"])

    @property
    def joint(self) -> bool:
        return any(fit.joint for fit in self.members)


@one_blas_thread
@ignoring_underflow
def fit_smooth(plain: Model, tau: Any, solver: str, noncrossing: Any, **others: Any) -> Any:
    """Fit each tau, with λ chosen where it is not given, then jointly if they must not cross."""
    taus = as_taus(tau)
    check_noncrossing(noncrossing, taus)
    refuse_r_path(solver)
    model = SmoothModel(plain, **others)
    rows = Prepared(model, model.weights)
    with Progress("Fitting"):
        separate = [_fit_one(model, rows, own, solver) for own in taus]
        states = uncross(rows.data, separate, solver) if noncrossing else separate

    knots, coarse, dfs = [], [], np.max([rows.data.freedom(state) for state in states], axis=0)
    for c, curve in enumerate(rows.data.curves):
        count = np.clip(_KNOTS_PER_DF * dfs[c], _FEWEST_KNOTS, _MOST_KNOTS)
        coarse.append(curve.breaks if isinstance(curve, Cubic) else _spread(curve.grid, count))
        bends = [] if isinstance(curve, Cubic) else [curve.grid[own.knots[c]] for own in states]
        knots.append(np.unique(np.concatenate([coarse[c], *bends])))
    model.splines = Splines(model.linear, model.places, knots)
    fits = [
        SmoothFit(model, rows, state, coarse, state is not alone)
        for state, alone in zip(states, separate, strict=True)
    ]
    return fits[0] if is_single(tau) else SmoothFits(fits, bool(noncrossing))


def _fit_one(model: SmoothModel, rows: Prepared, tau: float, solver: str) -> State:
    given, start = model.penalties, None
    if np.isnan(given).any():
        columns = np.array([place.column for place in model.places])
        terms = [columns == column for column in np.unique(columns[np.isnan(given)])]
        start = choose_costs(rows.data, tau, given / rows.units, terms, solver)
        given = np.where(np.isnan(given), _rounded(start.costs * rows.units), given)
    return fit_curves(rows.data, tau, given / rows.units, solver, start)


def _rounded(lambdas: Floats) -> Floats:
    return np.array([float(f"{own:.{_DIGITS}g}") for own in lambdas])


def _spread(grid: Floats, count: int) -> Floats:
    """Knots that are spread evenly over the distinct x, or all of those if they are fewer."""
    return np.unique(
        np.interp(np.linspace(0, grid.size - 1, min(count, grid.size)), np.arange(grid.size), grid)
    )


def _coefficients(rows: Prepared, state: State, splines: Splines) -> Floats:
    parts = [rows.linear_coef(state.linear)]
    for curve, at, values, knots in zip(
        rows.data.curves, state.knots, state.values, splines.knots, strict=True
    ):
        parts.append(
            values if isinstance(curve, Cubic) else np.interp(knots, curve.grid[at], values)
        )
    return np.concatenate(parts)
