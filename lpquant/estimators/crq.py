"""Quantile regression of a censored response."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from lpquant.design import as_frame
from lpquant.design.frames import row_name
from lpquant.design.sample import quantities
from lpquant.design.terms import expand
from lpquant.errors import FormulaError, InputError
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import REFITS, Method, check_choice, name_taus
from lpquant.inputs.arrays import as_floats, as_taus, is_single
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.results.by_tau import ByTau
from lpquant.results.protocol import by_tau
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.censored.powell import fit_powell, refit_powell
from lpquant.solvers.censored.rows import ConditionedRows
from lpquant.solvers.censored.survival import Walk, default_grid, walk_grid

_METHODS = {"Surv": ("peng-huang", "portnoy"), "Curv": ("powell",)}
_MOST_LEVELS = 100_000
# Peng and Huang's first level stands for zero. Up to here, or one step, that is within the grid.
_NEAR_ZERO = 0.01
# Over √n, the step of the bootstrap's grid: a fifth of the sampling error of the median's level.
_STEP_OF_DRAWS = 0.1


@explains_misplaced
@one_blas_thread
def crq(
    formula: str,
    data: Any,
    tau: float | Sequence[float] | np.ndarray = 0.5,
    *,
    method: str | None = None,
    grid: Any = None,
    **rows: Unpack[RowOptions],
) -> Any:
    """Fit the quantiles that a response would have if it were not censored.

    Parameters
    ----------
    formula : str
        Its left side is ``Surv(time, event)`` if each row has a censoring time of its own, seen
        only where it took effect; add ``type = "left"`` for censoring from below. It is
        ``Curv(y, point)`` if every row's limit is known; add ``ctype = "right"`` for a ceiling.
    data : DataFrame or dict of columns
    tau : float or sequence of float
    method : {"peng-huang", "portnoy", "powell"}, optional
        The first, the default, and the second are for ``Surv``. The third is for ``Curv``.
    grid : sequence of float, optional
        For ``Surv``: the increasing levels to walk through, counted from the uncensored end.
        The default has steps of 0.001 or less.
    weights, subset, frequencies, time, unit, step
        As in `rq`.

    Returns
    -------
    SurvivalFit or PowellFit

    Examples
    --------
    >>> trial = {"weeks": [6, 7, 9, 10, 13, 16, 20], "relapsed": [1, 1, 0, 1, 1, 0, 0]}
    >>> fits = crq("Surv(weeks, relapsed) ~ 1", trial, [0.25, 0.5, 0.75], method="portnoy")
    >>> fits.coef.loc["(Intercept)"].tolist()
    [7.0, 13.0, nan]
    """
    taus, several = as_taus(tau), not is_single(tau)
    if (censoring := expand(formula, ("",)).censoring) is None:
        raise FormulaError(
            "crq needs Surv(time, event) or Curv(y, point) on the left of the formula. For a "
            "response that is not censored, use rq."
        )
    method = _METHODS[censoring.kind][0] if method is None else method
    if isinstance(method, str):  # as R spells them
        method = method.lower().replace("penghuang", "peng-huang")
    check_choice(f"For {censoring.kind}, method", method, _METHODS[censoring.kind])
    if method == "powell" and grid is not None:
        raise InputError("grid does not apply to Powell's method, which fits each tau by itself.")

    model = Model.from_formula(formula, data, censored=True, **rows)
    assert model.design is not None
    evaluator = model.design.spec.evaluator(as_frame(data))
    with np.errstate(all="ignore"):
        marks = quantities(evaluator, censoring.mark, evaluator.value(censoring.mark))
    marks = np.broadcast_to(marks, len(evaluator.frame)).astype(float)
    with Progress("Fitting"):
        if method == "powell":
            points = model.design.align(marks, "The censoring point")
            return PowellFit(model, taus, several, censoring.side, points)
        events = _events(marks, censoring.mark.text, evaluator.frame.index)
        events = model.column(events, "The event")
        return SurvivalFit(model, taus, several, censoring.side, events, method, grid)


def _events(marks: Floats, name: str, index: Any) -> np.ndarray:
    """As in R, the coding is read from all the rows, whichever of them are fitted."""
    event = 2.0 if (marks == 2.0).any() and not (marks == 0.0).any() else 1.0
    if (wrong := (marks != event) & (marks != event - 1.0) & ~np.isnan(marks)).any():
        raise InputError(
            f"The event {name} must be TRUE or FALSE, 1 or 0, or 2 or 1, with the first for an "
            f"event, but {row_name(index, wrong)} has {marks[wrong][0]:g}. If it tells several "
            f"outcomes apart, name the event, as in {name} == {marks[wrong][0]:g}."
        )
    return marks == event


class CensoredFit(ByTau):
    """The solvers censor on one side. The other is its mirror image: −y at the level 1 − τ."""

    family = REFITS._replace(title="crq")
    censored: int

    def __init__(self, model: Model, taus: Sequence[float], several: bool, mirrored: bool) -> None:
        self.model, self.taus, self.several = model, tuple(taus), several
        self._sign = -1.0 if mirrored else 1.0

    @cached_property
    def _rows(self) -> ConditionedRows:
        return ConditionedRows(self.model.problem)

    def _mirrored(self, taus: Any) -> Floats:
        return np.array(taus) if self._sign > 0.0 else 1.0 - np.array(taus)

    def _count(self, censored: np.ndarray) -> int:
        if censored.all():
            raise InputError("Every row is censored, so no quantile is identified.")
        repeats = self.model.frequencies
        return int(censored.sum() if repeats is None else repeats[censored].sum())

    def _describe(self, side: str) -> str:
        share = self.censored / self.nobs
        return f"Censored from the {side}: {self.censored:,} rows ({share:.0%})"

    def measures(self) -> list[dict[str, object]]:
        return [{"Censored": self.censored} for _ in self.taus]


class SurvivalFit(CensoredFit):
    """What `crq` returns for ``Surv``. A quantile that the data does not identify is NaN.

    Attributes
    ----------
    method : str
    grid : ndarray
    censored : int
        The number of censored rows. Their `residuals` are those of the censoring times.
    """

    saved_as = "linear"

    def __init__(
        self,
        model: Model,
        taus: Sequence[float],
        several: bool,
        side: str,
        events: np.ndarray,
        method: str,
        grid: Any,
    ) -> None:
        super().__init__(model, taus, several, mirrored=side == "left")
        self.label = f"Censored quantile regression ({method.title()})"
        self.method, self._side, self._events = method, side, events
        self.censored, levels = self._count(~events), self._mirrored(taus)
        self.grid = default_grid(model.nobs) if grid is None else _checked_grid(grid)
        if levels.min() < self.grid[0] - ROUNDING or levels.max() > self.grid[-1] + ROUNDING:
            low, high = sorted(self._mirrored(self.grid[[0, -1]]))
            raise InputError(f"tau must lie within the grid, {low:g} to {high:g}. Widen the grid.")
        self.coefs = self.refit(model.problem.row_weights)

    def _walk(self, weights: Floats, until: float) -> Walk:
        y, portnoy = self._sign * self.model.y, self.method == "portnoy"
        return walk_grid(self._rows, y, self._events, weights, self.grid, portnoy, until)

    def refit(self, weights: Floats) -> Floats:
        levels = self._mirrored(self.taus)
        return self._sign * self._walk(weights, levels.max()).at(levels) + 0.0

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        """A coarser grid shifts all draws alike, which leaves their spread as it is."""
        twin, levels = copy(self), self._mirrored(self.taus)
        stride = int(_STEP_OF_DRAWS / np.sqrt(self.nobs) / np.diff(self.grid).max())
        coarse = self.grid[stride - 1 :: stride] if stride > 1 else self.grid
        if coarse.size > 1 and 10.0 * coarse[0] <= min(levels.min(), coarse[-1] - levels.max()):
            twin.grid = coarse
        return CensoredFit.covariance(twin, method, cluster)

    @cached_property
    @one_blas_thread
    def identified(self) -> tuple[float, float]:
        """The lowest and the highest tau on the grid that the data identifies. NaN if none."""
        levels = self._walk(self.model.problem.row_weights, self.grid[-1]).levels
        ends = np.clip(levels[[0, -1]], *self.grid[[0, -1]]) if levels.size else [np.nan] * 2
        low, high = np.sort(self._mirrored(ends)).round(8).tolist()
        return low, high

    @property
    def quality(self) -> str:
        return self._describe(self._side)

    @property
    def notes(self) -> list[str]:
        lost = [tau for tau, own in zip(self.taus, self.coefs, strict=True) if np.isnan(own[0])]
        if not lost:
            return []
        if np.isnan(self.identified[0]):
            return ["No quantile is identified: some level or range of the terms has no event."]
        end, limit = ("highest", 1) if self._side == "right" else ("lowest", 0)
        return [
            f"The coefficients are NaN at {name_taus(lost)}, where too many rows are censored. "
            f"The {end} quantile that the data identifies is {self.identified[limit]:.4g}."
        ]


def _checked_grid(grid: Any) -> Floats:
    if isinstance(grid, str):
        raise InputError("grid must be a list of levels. Leave it out for a fine one.")
    levels = np.array(as_floats(grid, "grid"))
    if levels.ndim != 1 or not (np.diff(levels) > 0).all() or not levels.size:
        raise InputError("grid must be a list of increasing levels, such as 0.01, 0.02, ..., 0.99.")
    inside = levels[(levels > 0.0) & (levels < 1.0)]
    if not (levels[0] >= 0.0 and levels[-1] <= 1.0 and 2 <= inside.size <= _MOST_LEVELS):
        raise InputError(f"grid must have from 2 to {_MOST_LEVELS:,} levels between 0 and 1.")
    first, step = inside[0], max(inside[1] - inside[0], 1.0 / _MOST_LEVELS)
    if first <= _NEAR_ZERO:
        return inside
    # Each level builds on all the lower ones, so a grid that starts late is continued downwards.
    return np.r_[first - step * np.arange(np.ceil(first / step - 1e-6) - 1, 0, -1), inside]


class PowellFit(CensoredFit):
    """What `crq` returns for ``Curv``: the lowest local minimum that many starts reached.

    `predict` gives the quantiles of the uncensored response. `fitted` stops at the censoring point.

    Attributes
    ----------
    censored : int
        The number of rows at their censoring point.
    """

    label, method, saved_as = "Censored quantile regression (Powell)", "powell", "linear"
    per_tau = ("_minima",)

    def __init__(
        self, model: Model, taus: Sequence[float], several: bool, side: str, points: Floats
    ) -> None:
        super().__init__(model, taus, several, mirrored=side == "right")
        assert model.design is not None
        self._side, self._points, y = side, points, model.design.y
        heights = self._sign * (y - points)
        heights[np.abs(heights) <= ROUNDING * np.abs(y)] = 0.0  # as in log(wage) at log(cap)
        if (wrong := heights < 0.0).any():
            where, other = ("below", "right") if side == "left" else ("above", "left")
            raise InputError(
                f"The response is {where} its censoring point in {row_name(model.index, wrong)}: "
                f"{y[wrong][0]:.12g} against {points[wrong][0]:.12g}. Check the point, or write "
                f'ctype = "{other}" if the response is censored from that side.'
            )
        self._heights = model.without_weightless(heights)
        self.censored = self._count(self._heights == 0.0)
        problem = self._rows, self._sign * model.y, self._heights, model.problem.row_weights
        self._minima = [fit_powell(*problem, level) for level in self._mirrored(taus)]
        self.coefs = self._sign * np.array([own.coef for own in self._minima]) + 0.0

    def refit(self, weights: Floats) -> Floats:
        problem = self._rows, self._sign * self.model.y, self._heights, weights
        starts = zip(self._mirrored(self.taus), self._minima, strict=True)
        return self._sign * np.array([refit_powell(*problem, *own) for own in starts])

    def _fitted(self) -> Floats:
        limited = np.maximum if self._side == "left" else np.minimum
        return limited(super()._fitted(), self._points[:, None])

    @property
    def objective(self) -> Any:
        """Powell's loss: the weighted check loss of the residuals."""
        return self._by_tau([own.loss for own in self._minima], "objective")

    @property
    def optimum(self) -> str:
        starts = min(own.starts for own in self._minima)
        checked = ", verified," if all(own.verified for own in self._minima) else ""
        return f"The optimum is local{checked} and the lowest from {starts:,} starts"

    @property
    def quality(self) -> str:
        losses = ", ".join(f"{own.loss:.10g}" for own in self._minima)
        return f"Powell's loss: {losses}. {self._describe(self._side)}"

    @property
    def notes(self) -> list[str]:
        way = "higher" if self._side == "left" else "lower"
        remarks = (
            [
                f"The {own.above:,} rows that are fitted clear of the censoring point do not "
                f"identify the coefficients: others fit as well. Try a {way} tau, or fewer terms."
            ]
            * (not own.spanned)
            + ["Too many rows are fitted at the censoring point to verify the optimum."]
            * (not own.verified)
            for own in self._minima
        )
        return by_tau(self, remarks)
