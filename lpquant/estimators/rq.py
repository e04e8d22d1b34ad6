"""Exact quantile regression from a formula or from arrays."""

from collections.abc import Sequence
from typing import Any, Unpack, cast, overload

import numpy as np

from lpquant.errors import CollinearError
from lpquant.estimators.quantile_fits import QuantileFit, QuantileFits
from lpquant.inputs.arrays import (
    as_levels,
    as_taus,
    as_vector,
    check_solver,
    is_dask,
    is_single,
)
from lpquant.inputs.formulas import model_of, model_of_arrays
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import ArrayRowOptions, RowOptions
from lpquant.runtime.progress import Progress
from lpquant.solvers.dense.solve import solve

Taus = Sequence[float] | np.ndarray
Tau = float | Taus

# A smaller fit ends before a progress line could appear, and would notice the cost of one.
_CELLS_FOR_PROGRESS = 10_000


class ArrayOptions(ArrayRowOptions, total=False):
    solver: str
    constraints: Any
    lasso: Any
    noncrossing: bool


class Options(ArrayOptions, RowOptions, total=False):
    pass


@overload
def rq(formula: str, data: Any, tau: float = ..., **options: Unpack[Options]) -> QuantileFit: ...
@overload
def rq(formula: str, data: Any, tau: Taus, **options: Unpack[Options]) -> QuantileFits: ...
@explains_misplaced
def rq(
    formula: str,
    data: Any,
    tau: Tau = 0.5,
    *,
    solver: str = "auto",
    constraints: Any = None,
    lasso: Any = None,
    noncrossing: bool = False,
    **rows: Unpack[RowOptions],
) -> Any:
    """Fit a quantile regression exactly, from a formula.

    Parameters
    ----------
    formula : str
        In R's syntax, such as ``"log(wage) ~ education + I(experience^2) + region"``.
        ``qss(x)`` and ``ps(x)`` are penalised curves.
        Factors after a bar, as in ``"y ~ x | id + year"``, are absorbed: see the fit's `effects`.
    data : DataFrame or dict of columns
        From pandas, Polars or Dask. Rows with a missing value are dropped and counted.
    tau : float or sequence of float
        The quantile levels, strictly between 0 and 1.
    weights : str or array, optional
        Each row's loss is multiplied by its weight. A row of weight zero is an absent row.
    subset : str or mask, optional
        The rows to fit, such as ``"age >= 18 & state == 'NY'"``. As in R, the formula's
        variables are computed first, from all rows, and so are lags.
    frequencies : str or array, optional
        How many equal rows each row stands for. The results are those of the repeated rows.
    time, unit : str, optional
        The columns that place each row in a time series or a panel. They define ``lag``, ``lead``
        and ``diff``, and the default standard errors then allow for dependence.
    step : str or number, optional
        One step of time, if the times do not show it: a number, a name such as "month", or
        "rows" to count rows, as for trading days.
    solver : {"auto", "simplex", "br", "cvxpy"}
        All reach the same loss. Among several optima "br" returns R's, and so does "auto" up to
        5,000 rows. "cvxpy" gives HiGHS the whole LP up to 2,000 rows, and the screened one above.
    constraints : str, list of str or (R, r), optional
        Linear constraints on the coefficients, such as ``["rm <= 4", "a + b == 1"]``, or a matrix
        and a vector that mean ``R @ coef >= r``.
    lasso : float, sequence or dict, optional
        Adds ½λ|b| to the loss for each coefficient but the intercept, as R does. One λ for all
        terms, one for each, or some by name.
    noncrossing : bool
        Fit several tau jointly, so that their quantiles are in order at every row of the data.

    Returns
    -------
    QuantileFit, or QuantileFits for a sequence of tau

    Examples
    --------
    >>> import lpquant as lq
    >>> lq.rq("foodexp ~ income", lq.datasets.engel(), tau=0.5).coef.round(6).to_dict()
    {'(Intercept)': 81.482247, 'income': 0.560181}
    """
    as_taus(tau)  # A mistyped option should not wait for a large design.
    check_solver(solver)
    if is_dask(data):
        from lpquant.estimators.partitioned import partitioned_rq

        extensions = {"constraints": constraints, "lasso": lasso, "noncrossing": noncrossing}
        return partitioned_rq(formula, data, tau, rows, solver, **extensions)
    model = model_of(formula, data, lasso, sparse=True, smooth=True, **rows)
    return fit_model(model, tau, solver, constraints, lasso, noncrossing)


@overload
def rq_fit(X: Any, y: Any, tau: float = ..., **options: Unpack[ArrayOptions]) -> QuantileFit: ...
@overload
def rq_fit(X: Any, y: Any, tau: Taus, **options: Unpack[ArrayOptions]) -> QuantileFits: ...
@explains_misplaced
def rq_fit(
    X: Any,
    y: Any,
    tau: Tau = 0.5,
    *,
    weights: Any = None,
    frequencies: Any = None,
    solver: str = "auto",
    constraints: Any = None,
    lasso: Any = None,
    noncrossing: bool = False,
) -> Any:
    """Fit a quantile regression exactly, from arrays.

    Parameters
    ----------
    X : array of shape (n, p)
        The whole design: no intercept is added. A DataFrame's columns name the coefficients. A
        SciPy sparse matrix stays sparse.
    y : array of shape (n,)
    tau, weights, frequencies, solver, constraints, lasso, noncrossing
        As in `rq`.

    Returns
    -------
    QuantileFit, or QuantileFits for a sequence of tau

    Examples
    --------
    >>> rq_fit([[1, 0], [1, 1], [1, 2], [1, 3], [1, 4]], [1, 3, 5, 7, 90]).coef.tolist()
    [1.0, 2.0]
    """
    model = model_of_arrays(X, y, weights, frequencies=frequencies)
    return fit_model(model, tau, solver, constraints, lasso, noncrossing)


def fit_model(
    model: Model,
    tau: Tau,
    solver: str = "auto",
    constraints: Any = None,
    lasso: Any = None,
    noncrossing: bool = False,
) -> Any:
    """Fit a model whose arrays are ready."""
    check_solver(solver)
    if model.has_smooths:
        from lpquant.estimators.smooth import fit_smooth

        return fit_smooth(model, tau, solver, noncrossing, constraints=constraints, lasso=lasso)
    if model.absorbed:
        from lpquant.estimators.panel.quantiles import fit_panel

        return fit_panel(cast(Any, model), tau, solver, constraints, lasso, noncrossing)
    if model.is_sparse:
        from lpquant.estimators.sparse_fits import fit_sparse

        plain = constraints is None and noncrossing is False and solver in ("auto", "cvxpy")
        if plain and (fit := fit_sparse(cast(Any, model), tau, solver, lasso)) is not None:
            return fit
        model = cast(Any, model).dense()
    if constraints is not None or lasso is not None or noncrossing is not False:
        from lpquant.estimators.extended import fit_extended

        try:
            return fit_extended(model, tau, solver, constraints, lasso, noncrossing)
        except CollinearError as error:
            raise model.with_cause(error) from None
    taus = as_taus(tau)
    if type(tau) is float and model.X.size < _CELLS_FOR_PROGRESS:
        return QuantileFit(model, solve(model.problem, taus, solver)[0])
    with Progress("Fitting"):
        solutions = solve(model.problem, taus, solver)
    if is_single(tau):
        return QuantileFit(model, solutions[0])
    return QuantileFits([QuantileFit(model, solution) for solution in solutions])


def quantile(y: Any, tau: Tau = 0.5, *, weights: Any = None, frequencies: Any = None) -> Any:
    """The value that minimises the check loss: the intercept-only fit.

    It is always one of the values of `y`, never an interpolation.

    Parameters
    ----------
    y : array of shape (n,)
    tau : float or sequence of float
    weights, frequencies : array, optional

    Returns
    -------
    float, or an array in the order of `tau`

    Examples
    --------
    >>> quantile(range(11))
    5.0
    """
    ones = np.ones(len(as_vector(y, "y")))
    fits = fit_model(Model.from_arrays(ones, y, weights, frequencies=frequencies), tau)
    if is_single(tau):
        return float(fits.solution.coef[0])
    values = np.array([fit.solution.coef[0] for fit in fits])
    return values[np.searchsorted(fits.taus, as_levels(tau))]
