"""Quantile regression on a curve that is nonlinear in its parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from lpquant.design import as_frame, resolve_column
from lpquant.design.curves import Curve, FormulaCurve, FunctionCurve
from lpquant.design.frames import row_name
from lpquant.design.terms import names_in
from lpquant.errors import FormulaError, InputError
from lpquant.inference.methods import REFITS
from lpquant.inputs.arrays import as_floats, as_taus, is_dask, is_single
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.results.by_tau import ByTau
from lpquant.results.protocol import by_tau
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.nonlinear import CurveProblem
from lpquant.solvers.problem import Observations


@explains_misplaced
@one_blas_thread
def nlrq(
    formula: str | Callable[..., Any],
    data: Any,
    tau: float | Sequence[float] | np.ndarray = 0.5,
    *,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    response: str | None = None,
    **rows: Unpack[RowOptions],
) -> "NonlinearFit":
    """Fit a curve with named parameters to a conditional quantile.

    Parameters
    ----------
    formula : str or function
        Such as ``"y ~ a * exp(-b * x)"``, whose right side is arithmetic. Or a function such as
        ``lambda x, a, b: a * np.exp(-b * x)``, whose arguments name columns and parameters.
    data : DataFrame or dict of columns
    tau : float or sequence of float
    start : dict
        Each parameter's name and first value. ``SSlogis``, ``SSmicmen`` and ``SSasymp`` need none.
    bounds : dict, optional
        The least and the greatest value of some parameters, as in ``{"b": (0, None)}``.
    response : str, optional
        For a function, the column to fit. The default is "y".
    weights, subset, frequencies, time, unit, step
        As in `rq`.

    Returns
    -------
    NonlinearFit
        A local optimum that meets the first-order conditions. Otherwise `SolverError` is raised.

    Examples
    --------
    >>> import lpquant as lq
    >>> fit = lq.nlrq("foodexp ~ a * income^b", lq.datasets.engel(), start={"a": 1, "b": 1})
    >>> fit.coef.round(3).to_dict()
    {'a': 2.006, 'b': 0.836}
    """
    taus, first = as_taus(tau), _by_name(start, "start", (), "{'a': 1, 'b': 0.5}")
    if callable(formula):
        curve: Curve = FunctionCurve(formula, first, "y" if response is None else str(response))
    elif response is not None:
        raise InputError("response applies to a function. A formula has it on its left side.")
    else:
        curve = FormulaCurve(formula, first)
    if not curve.parameters:
        raise InputError("nlrq needs start, with each parameter's first value: start={'a': 1}.")
    if not is_dask(data):
        _require_columns(curve, data := as_frame(data))
    model = Model.from_formula(curve.design_formula, data, **rows)
    model.problem = Observations(model.X, model.y, model.weights, model.names)
    model.names, model.stated = curve.parameters, curve.stated
    if len(model.y) < len(curve.parameters):
        raise InputError(f"Too few rows: {len(model.y):,} for {len(curve.parameters)} parameters.")

    lower, upper = _bounds(bounds, curve.parameters)
    for name, least, most in zip(curve.parameters, lower, upper, strict=True):
        if name in first and not (least <= first[name] <= most and np.isfinite(first[name])):
            raise InputError(f"The start of {name} must be a number from {least:g} to {most:g}.")
    if isinstance(curve, FormulaCurve) and len(first) < len(curve.parameters):
        first = curve.self_start(model.X, model.y) | first
    for name in (name for name in curve.parameters if name not in first):
        raise InputError(f"start has no value for {name!r}, and this curve cannot find one.")
    coef = np.clip([first[name] for name in curve.parameters], lower, upper)
    if (wrong := ~np.isfinite(curve(model.X, coef[None])[:, 0])).any():
        wrong = model.with_weightless(wrong.astype(float), 0.0) > 0.0
        raise InputError(
            f"At the start, the curve is not finite in {row_name(model.index, wrong)}. Choose "
            "a start at which it is defined in every row."
        )
    with Progress("Fitting"):
        return NonlinearFit(model, taus, not is_single(tau), curve, coef, lower, upper)


def _require_columns(curve: Curve, frame: Any) -> None:
    for name in set(names_in(curve.columns)) - {"pi", "T", "F"}:
        try:
            resolve_column(frame, name)
        except FormulaError as error:
            raise FormulaError(f"{error} If it is a parameter, give it a value in start.") from None


def _by_name(given: Any, what: str, shape: tuple[int, ...], example: str) -> dict[str, Any]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{what} must map the parameters' names to values, as in {example}.")
    found = {}
    for name, value in {} if given is None else given.items():
        if shape and isinstance(value, tuple | list):
            value = [np.nan if end is None else end for end in value]
        found[name] = as_floats(value, f"{what}[{name!r}]")
        if found[name].shape != shape:
            raise InputError(f"{what} gives {name} the value {value!r}. Write it as in {example}.")
    return found


def _bounds(bounds: Any, parameters: tuple[str, ...]) -> tuple[Floats, Floats]:
    lower, upper = np.full(len(parameters), -np.inf), np.full(len(parameters), np.inf)
    for name, (least, most) in _by_name(bounds, "bounds", (2,), "{'b': (0, None)}").items():
        if name not in parameters:
            raise InputError(f"bounds names {name!r}. The parameters are {', '.join(parameters)}.")
        j = parameters.index(name)
        lower[j], upper[j] = np.fmax(least, -np.inf), np.fmin(most, np.inf)
        if not lower[j] < upper[j]:
            raise InputError(
                f"The lower bound of {name} must be below the upper one. To fix a parameter, "
                "write its value in the curve."
            )
    return lower, upper


class NonlinearFit(ByTau):
    """What `nlrq` returns. `coef` holds the parameters, and `start` where they began."""

    label, saved_as, per_tau = "Nonlinear quantile regression", "nonlinear", ("_losses",)
    family = REFITS._replace(title="nlrq")
    optimum = "The optimum is local, and meets the first-order conditions"

    def __init__(
        self,
        model: Model,
        taus: Sequence[float],
        several: bool,
        curve: Curve,
        start: Floats,
        lower: Floats,
        upper: Floats,
    ) -> None:
        self.model, self.taus, self.several = model, tuple(taus), several
        self._curve = self.predict_rows = curve  # type: ignore[method-assign]
        self._bounds, self.start = (
            (lower, upper),
            dict(zip(model.terms, start.tolist(), strict=True)),
        )
        ends = self._minimize(model.problem.row_weights, [start] * len(taus), thorough=True)
        self.coefs, self._losses = np.array([end.coef for end in ends]), [end.loss for end in ends]

    @np.errstate(all="ignore")  # A trial may leave the curve's domain, and is then turned down.
    def _minimize(self, weights: Floats, starts: Any, thorough: bool) -> list[Any]:
        rows = slice(None) if weights.all() else weights > 0.0
        data = self._curve.values, self.model.X[rows], self.model.y[rows], weights[rows]
        return [
            CurveProblem(*data, tau, *self._bounds).minimize(start, self.model.terms, thorough)
            for tau, start in zip(self.taus, starts, strict=True)
        ]

    def refit(self, weights: Floats) -> Floats:
        return np.array([end.coef for end in self._minimize(weights, self.coefs, thorough=False)])

    @property
    def objective(self) -> Any:
        """The weighted check loss."""
        return self._by_tau(self._losses, "objective")

    @property
    def quality(self) -> str:
        return "Check loss: " + ", ".join(f"{loss:.10g}" for loss in self._losses)

    @property
    def notes(self) -> list[str]:
        held = (self.coefs == self._bounds[0]) | (self.coefs == self._bounds[1])
        names = (np.compress(own, self.model.terms) for own in held)
        remark = "{} is at a bound, where its standard error, test and interval do not hold."
        return by_tau(self, ([remark.format(name) for name in own] for own in names))

    def measures(self) -> list[dict[str, object]]:
        return [{"Check loss": loss} for loss in self._losses]

    def saved_parts(self) -> dict[str, Any]:
        if not isinstance(self._curve, FormulaCurve):
            raise InputError("A Python function cannot be saved. Write the curve as a formula.")
        assert self.model.design is not None
        return {"curve": self._curve.formula, "columns": self.model.design.spec.terms}
