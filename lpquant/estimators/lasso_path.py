"""The lasso over a range of λ, with one of them chosen by cross-validation or BIC."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, TypeVar, Unpack

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.estimators.extended import ExtendedFit, data_of, refuse_r_path
from lpquant.inference.methods import check_choice
from lpquant.inputs.arrays import as_floats, check_solver, one_tau
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.penalty import as_penalty
from lpquant.inputs.row_options import RowOptions
from lpquant.report import plot_path
from lpquant.results.plots import weighting_note
from lpquant.results.result import Result
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.solvers.constants import SMALLEST
from lpquant.solvers.extensions import path
from lpquant.solvers.problem import Observations

Item = TypeVar("Item")
MOST_LAMBDAS = 1_000
_USUAL_LAMBDAS, _USUAL_FOLDS = 40, 5


class LassoPath(Result):
    """Exact lasso fits from the largest λ to the smallest.

    Attributes
    ----------
    table : DataFrame
        Indexed by λ: ``nonzero`` (the coefficients in use), ``check_loss``, ``bic``, and after
        cross-validation ``cv_loss`` (the mean check loss of held-out rows) and ``cv_std_error``.
    lasso : float
        The chosen λ.
    best : QuantileFit
        The fit to all rows at that λ.
    fits : tuple of QuantileFit
        The fit at each λ.
    factors : Series
        Each term's multiple of λ.
    """

    def __init__(
        self,
        fits: Sequence[ExtendedFit],
        table: pd.DataFrame,
        select: str,
        factors: Floats,
        spreads: Floats,
    ) -> None:
        chosen = _choose(table, select, fits[0].nobs, len(fits[0].model.terms))
        self.fits, self.best, self.lasso = tuple(fits), fits[chosen], float(table.index[chosen])
        model, self._select, self._spreads = self.best.model, select, spreads
        self.factors = pd.Series(factors, model.terms, name="factor")
        title = model.titled(f"Lasso path at tau = {self.best.tau:g}")
        how = {"cv": "cross-validation", "bic": "BIC"}[select]
        notes = [f"Chosen by {how}: lasso = {self.lasso:.6g}."]
        if not np.isin(factors, (0.0, 1.0)).all():
            notes.append("Each term's penalty is that times its entry in .factors.")
        if chosen == len(fits) - 1 and self.lasso and chosen:
            notes.append("That is the smallest value tried, so a smaller one may do better.")
        super().__init__(table, [title, model.describe_rows()], [*notes, *model.notes])

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients: a row for each term and a column for each λ."""
        values = np.column_stack([fit.solution.coef for fit in self.fits])
        return pd.DataFrame(values, self.best.model.terms, self.table.index)

    def plot(self, kind: str = "coefficients", *, ax: Any = None) -> Any:
        """Draw the path against λ, with the chosen λ marked, and return the axes.

        Parameters
        ----------
        kind : {"coefficients", "score"}
            Each penalised coefficient, times its column's standard deviation so that they can be
            compared; or the score that chose λ.
        ax : Axes, optional

        Examples
        --------
        >>> import lpquant as lq
        >>> lq.lasso_path("foodexp ~ income", lq.datasets.engel()).plot().get_xlabel()
        'λ'
        """
        check_choice("kind", kind, ["coefficients", "score"])
        draw = partial(plot_path, ax=ax, note=weighting_note(self.best.model))
        if kind == "coefficients":
            curves = self.coef.mul(self._spreads, axis=0)[self.factors.to_numpy() > 0.0].T
            return draw(curves, self.lasso, "Effect of one standard deviation")
        if self._select == "bic":
            return draw(self.table[["bic"]], self.lasso, "BIC")
        curves, errors = self.table[["cv_loss"]], self.table["cv_std_error"]
        return draw(curves, self.lasso, "Check loss of held-out rows", errors)


@explains_misplaced
def lasso_path(
    formula: str,
    data: Any,
    tau: float = 0.5,
    *,
    lambdas: Any = _USUAL_LAMBDAS,
    select: str = "cv",
    folds: int | None = None,
    seed: int | None = None,
    factors: Any = None,
    solver: str = "auto",
    **rows: Unpack[RowOptions],
) -> LassoPath:
    """Fit the lasso over a range of λ, and choose one.

    Parameters
    ----------
    formula, data, tau, solver, **rows
        As in `rq`, with one tau.
    lambdas : int or sequence of float
        The values of λ, or how many to spread from the first at which every penalised term is zero
        down to a thousandth of it (a hundredth, with at most two rows for each term).
    select : {"cv", "bic"}
        Choose by the check loss of held-out rows, or by BIC.
    folds, seed : int, optional
        For "cv": the number of folds, by default 5, and the seed that deals the rows into them.
    factors : sequence or dict, optional
        Each term's share of λ, in the forms that `rq` takes for `lasso`. By default it is the
        column's standard deviation, so that units do not matter. It is 1 if you list the values of
        λ, or if those deviations are all within a factor of 3.

    Returns
    -------
    LassoPath

    Examples
    --------
    >>> import lpquant as lq
    >>> path = lq.lasso_path("foodexp ~ income", lq.datasets.engel(), lambdas=[1e6, 10])
    >>> path.table["nonzero"].tolist(), path.lasso
    ([1, 2], 10.0)
    """
    model = Model.from_formula(formula, data, **rows)
    if model.frequencies is not None:
        raise InputError("lasso_path deals out single rows, so it does not take frequencies.")
    if select == "cv" and not (model.ticks is None and model.units is None):
        raise InputError("Folds of single rows ignore time and unit. Use select='bic'.")
    return _fit_path(model, tau, lambdas, select, folds, seed, factors, solver)


def lasso_path_fit(
    X: Any,
    y: Any,
    tau: float = 0.5,
    *,
    weights: Any = None,
    lambdas: Any = _USUAL_LAMBDAS,
    select: str = "cv",
    folds: int | None = None,
    seed: int | None = None,
    factors: Any = None,
    solver: str = "auto",
) -> LassoPath:
    """The same as `lasso_path`, from arrays as in `rq_fit`.

    Examples
    --------
    >>> X = [[1, 0], [1, 1], [1, 2], [1, 3], [1, 4]]
    >>> lasso_path_fit(X, [1, 3, 5, 7, 90], lambdas=[0.1], select="bic").best.coef.tolist()
    [1.0, 2.0]
    """
    model = Model.from_arrays(X, y, weights)
    return _fit_path(model, tau, lambdas, select, folds, seed, factors, solver)


@one_blas_thread
def _fit_path(
    model: Model,
    tau: float,
    lambdas: Any,
    select: str,
    folds: int | None,
    seed: int | None,
    factors: Any,
    solver: str,
) -> LassoPath:
    tau = one_tau(tau, "The lasso path")
    check_solver(solver)
    refuse_r_path(solver)
    model.problem = data = data_of(model)
    shares = as_penalty(1.0 if factors is None else factors, model, "factors")
    if not shares.any():
        raise InputError("No term is penalised, so there is no path. Add a term, or use rq.")
    if shares[shares > 0.0].min() < SMALLEST:
        raise InputError(f"factors must be 0 or at least {SMALLEST:g}. Rescale them.")
    spreads = path.spreads(data, centred=model.intercept is not None)
    if factors is None and np.ndim(lambdas) == 0 and not path.share_a_unit(spreads[shares > 0.0]):
        shares *= spreads
    held_out = _folds(select, folds, seed, data.n)
    grid = _grid(lambdas, data, shares, spreads, tau)
    with Progress("Fitting the path", total=grid.size * (1 + len(held_out))) as progress:
        solutions = _counted(path.walk(data, shares, grid, tau, solver), progress)
        losses = [
            _counted(path.held_out_losses(data, held, shares, grid, tau, solver), progress)
            for held in held_out
        ]
    fits = [
        ExtendedFit(model, solution, path.penalised(data, size * shares))
        for size, solution in zip(grid, solutions, strict=True)
    ]
    columns = [(fit.df_model, fit.objective, fit.bic) for fit in fits]
    table = pd.DataFrame(columns, pd.Index(grid, name="lasso"), ["nonzero", "check_loss", "bic"])
    if held_out:
        sizes = np.array([data.row_weights[held].sum() for held in held_out])
        means = np.array(losses) / sizes[:, None]
        table["cv_loss"] = mean = np.average(means, axis=0, weights=sizes)
        variance = np.average((means - mean) ** 2, axis=0, weights=sizes)
        table["cv_std_error"] = np.sqrt(variance / (len(sizes) - 1))
    return LassoPath(fits, table, select, shares, spreads)


def _counted(items: Iterable[Item], progress: Progress) -> list[Item]:
    done = []
    for item in items:
        done.append(item)
        progress.advance()
    return done


def _grid(lambdas: Any, data: Observations, shares: Floats, spreads: Floats, tau: float) -> Floats:
    if _is_whole(lambdas, 2, MOST_LAMBDAS):
        return path.default_grid(data, shares, spreads, tau, int(lambdas))
    grid = as_floats(lambdas, "lambdas")
    if grid.ndim != 1 or not 0 < grid.size <= MOST_LAMBDAS:
        raise InputError(f"lambdas must be a list of values or a count, up to {MOST_LAMBDAS:,}.")
    if not (np.isfinite(grid) & (grid >= 0.0)).all():
        raise InputError("lambdas must be finite and not negative.")
    return np.unique(grid)[::-1]


def _folds(select: str, folds: int | None, seed: int | None, n: int) -> list[np.ndarray]:
    """Mark the rows of each fold. BIC has none."""
    check_choice("select", select, ["cv", "bic"])
    if select == "bic":
        if folds is not None or seed is not None:
            raise InputError("folds and seed are for select='cv'. Leave them out for BIC.")
        return []
    count = _USUAL_FOLDS if folds is None else folds
    if not _is_whole(count, 2, n):
        raise InputError(f"folds must be a whole number from 2 to the {n:,} rows, not {count!r}.")
    if seed is not None and not _is_whole(seed, 0, math.inf):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    dealt = np.random.default_rng(seed or 0).permutation(n) % count
    return [dealt == fold for fold in range(count)]


def _is_whole(value: Any, least: int, most: float) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


def _choose(table: pd.DataFrame, select: str, n: int, p: int) -> int:
    """The largest λ whose score is the least, but for rounding."""
    if select == "cv":
        scores = table["cv_loss"].to_numpy()
        return int(np.argmax(scores <= scores.min() * (1.0 + 1e-12)))
    # BIC falls without end as a fit comes to pass through every row, so such fits do not compete.
    sizes = table["nonzero"].to_numpy()
    most = p if 2 * p < n else max(n / math.log(n + 1), sizes.min())
    scores = np.where(sizes <= most, table["bic"], np.inf)
    return int(np.argmax(scores <= scores.min() + 1e-12 * n))
