"""The exact linear program, BFGS and least squares, side by side."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from time import perf_counter
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.estimators.rq import fit_model
from lpquant.inputs.arrays import as_taus
from lpquant.inputs.formulas import model_of
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.report import Table
from lpquant.results.plots import draw_curves
from lpquant.runtime.progress import Progress
from lpquant.solvers.bfgs import solve_bfgs
from lpquant.solvers.least_squares import LeastSquaresSolution, solve_least_squares
from lpquant.solvers.loss import check_loss

DEFAULT_TAUS = (0.1, 0.5, 0.9)
_CURVE_KINDS = {"lp": "quantile", "bfgs": "bfgs"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. Both frames are indexed by (tau, method).

    Attributes
    ----------
    coef : DataFrame
        A column for each term.
    table : DataFrame
        ``check_loss`` and ``squared_loss``, both weighted; ``excess_loss``, the check loss above
        the LP's; ``coef_gap``, the largest absolute difference from the LP's coefficients; and
        ``seconds``, the solver's time without imports, compiling or building the design.
    not_unique : tuple of float
        The quantiles with several optima, where a gap in coefficients need not be an error.
    lp_rows : dict
        By tau, how many rows cvxpy was given; 0 if HiGHS failed and the simplex solved instead.
    """

    coef: pd.DataFrame
    table: pd.DataFrame
    not_unique: tuple[float, ...]
    lp_rows: dict[float, int]
    model: Model = field(repr=False)

    @property
    def dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self.model.dropped

    @property
    def notes(self) -> list[str]:
        """What solved the LP, and how to read the gaps."""
        taus = ", ".join(f"{tau:.12g}" for tau in self.not_unique)
        tied = f"The optimum is not unique at tau = {taus}, so a coef_gap need not be an error."
        gaps = "excess_loss and coef_gap are measured from the LP."
        return [*_describe_lp(self.lp_rows, len(self.model.y)), gaps] + [tied] * bool(taus)

    def render(self, format: str = "text") -> str:
        """Write two tables as text, markdown, latex or html; or their join as csv or json."""
        if format in ("csv", "json"):
            clashes = {name: f"{name} (term)" for name in (*self.table, "tau", "method")}
            return Table(self.table.join(self.coef.rename(columns=clashes))).render(format)
        design = self.model.design
        title = "The exact LP, BFGS and least squares" + (
            f": {design.spec.formula}" if design else ""
        )
        coef = pd.DataFrame(
            {
                method: self.coef.xs(method, level="method").stack(future_stack=True)
                for method in self.coef.index.unique("method")
            }
        ).rename_axis(["tau", "term"])
        losses = self.table.assign(seconds=[float(f"{time:.2g}") for time in self.table["seconds"]])
        tables = Table(coef, [title, self.model.describe_rows()]), Table(losses, (), self.notes)
        return "\n\n".join(table.render(format) for table in tables)

    def plot(
        self, x: str | None = None, *, at: Mapping[str, Any] | None = None, **options: Any
    ) -> Any:
        """Draw the points, the exact lines, the BFGS lines and the least-squares line.

        Parameters
        ----------
        x : str, optional
            The variable along the axis. The default is the first numeric one.
        at : mapping, optional
            Values for the other variables. The default is each one's median or commonest level.
        **options
            ``ax``, ``colors``, ``point_color``, ``xlabel``, ``ylabel`` and ``title``.

        Returns
        -------
        matplotlib Axes
        """
        lines = [
            (coef, _CURVE_KINDS[method], tau)
            for (tau, method), coef in self.coef.iterrows()
            if method in _CURVE_KINDS
        ]
        lines.append((self.coef.xs("ols", level="method").iloc[0], "ols", None))
        return draw_curves(self, lines, x, at, **options)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html")


@explains_misplaced
def compare(
    formula: str, data: Any, tau: Any = DEFAULT_TAUS, **rows: Unpack[RowOptions]
) -> Comparison:
    """Fit by the exact LP in cvxpy, by BFGS on the check loss, and by least squares.

    cvxpy is given the whole LP up to 2,000 rows, and above that the rows that screening keeps.

    Parameters
    ----------
    formula : str
    data : DataFrame or dict of columns
    tau : float or sequence of float
    **rows
        `weights`, `subset` and the other options for the rows, as in `rq`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from lpquant import datasets
    >>> compare("y ~ x", datasets.simulated_line(), tau=0.9).coef.round(2)
                (Intercept)     x
    tau method
    0.9 lp             5.68  1.97
        bfgs           5.68  1.97
        ols            5.00  2.05
    """
    taus = as_taus(tau)
    model = model_of(formula, data, **rows)
    if not model.terms:
        raise InputError("The formula has no slopes to compare, only absorbed effects.")
    least_squares, bfgs, residuals_at = (_for_slopes if model.absorbed else _for_columns)(model)
    _load_solvers()

    coefs, measures, not_unique, lp_rows = {}, {}, [], {}
    with Progress("Comparing", total=2 * len(taus)) as progress:
        mean, mean_seconds = _timed(least_squares)
        for level in taus:
            exact, exact_seconds = _timed(partial(fit_model, model, level, solver="cvxpy"))
            progress.advance()
            near, near_seconds = _timed(partial(bfgs, level))
            progress.advance()
            lp_rows[level] = exact.certificate.lp_rows
            not_unique += [] if exact.unique else [level]
            for method, coef, residuals, seconds in (
                ("lp", exact.solution.coef, exact.solution.residuals(model), exact_seconds),
                ("bfgs", near, residuals_at(near, level), near_seconds),
                ("ols", mean[0], mean[1], mean_seconds),
            ):
                coefs[level, method] = coef
                measures[level, method] = _measure(coef, residuals, exact) | {"seconds": seconds}

    index = pd.MultiIndex.from_tuples(measures, names=["tau", "method"])
    return Comparison(
        coef=pd.DataFrame(coefs.values(), index, list(model.terms)),
        table=pd.DataFrame(measures.values(), index),
        not_unique=tuple(not_unique),
        lp_rows=lp_rows,
        model=model,
    )


def _describe_lp(lp_rows: dict[float, int], n: int) -> list[str]:
    given, notes = sorted({count for count in lp_rows.values() if count}), []
    if given == [n]:
        notes.append(f"cvxpy was given the whole LP, all {n:,} rows.")
    elif given:
        counts = " to ".join(f"{count:,}" for count in sorted({given[0], given[-1]}))
        notes.append(
            f"cvxpy was given the {counts} rows that screening kept, and its answer was checked "
            f"on all {n:,}."
        )
    if failed := ", ".join(f"{tau:.12g}" for tau, count in lp_rows.items() if not count):
        notes.append(f"HiGHS found no optimum at tau = {failed}, so the simplex solved the LP.")
    return notes


def _for_columns(model: Any) -> Any:
    """Least squares with its residuals, BFGS at a tau, and the residuals of any coefficients."""
    problem = model.problem

    def least_squares() -> Any:
        mean = solve_least_squares(problem)
        return mean.coef, mean.residuals(problem)

    return (
        least_squares,
        lambda tau: solve_bfgs(problem, tau).coef,
        lambda coef, _: LeastSquaresSolution(coef).residuals(problem),
    )


def _for_slopes(model: Any) -> Any:
    """The same with absorbed effects. BFGS moves the slopes, and gets the best effects for them."""
    from lpquant.estimators.panel.profile import best_effects, bfgs_slopes

    problem = model.sparse

    def least_squares() -> Any:
        coef, residuals = problem.least_squares()
        return coef[: len(model.terms)], residuals

    return least_squares, partial(bfgs_slopes, model), lambda *at: best_effects(model, *at)[0]


def _measure(coef: np.ndarray, residuals: np.ndarray, exact: Any) -> dict[str, float]:
    weights = exact.model.weights
    is_exact = np.array_equal(coef, exact.solution.coef)
    loss = exact.objective if is_exact else check_loss(residuals, exact.tau, weights)
    return {
        "check_loss": loss,
        "excess_loss": max(loss - exact.objective, 0.0),  # Only rounding can make it negative.
        "squared_loss": float(np.sum(residuals**2 * (1.0 if weights is None else weights))),
        "coef_gap": float(np.abs(coef - exact.solution.coef).max()),
    }


def _timed(solve: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return solve(), perf_counter() - start


@cache
def _load_solvers() -> None:
    """Run each solver once on five rows, so that no time includes an import or a compile."""
    model = Model.from_arrays(np.vander(np.arange(5.0), 2), np.array([0.0, 3, 1, 7, 5]), None)
    fit_model(model, 0.4, solver="cvxpy")
    solve_bfgs(model.problem, 0.4)
    solve_least_squares(model.problem)
