"""Coefficients with their standard errors, tests and intervals."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from lpquant.errors import InputError
from lpquant.inference.bands import critical_value, uniform_critical_value
from lpquant.inference.covariance import Spread, check_joint_size
from lpquant.inference.estimate import cautions, rank_bounds
from lpquant.inference.methods import check_draws, check_level
from lpquant.models.crossings import note_on_crossings
from lpquant.models.results import Result
from lpquant.models.uncertainty import Estimates, Uncertainty, assess, describe_rows
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"])
_MOST_TERMS_NAMED = 5


class Summary(Result):
    """A fit's coefficients with their uncertainty. It is what ``fit.summary()`` returns.

    Attributes
    ----------
    table : DataFrame
        ``estimate``, ``std_error``, ``statistic``, ``p_value``, ``conf_low`` and ``conf_high``,
        indexed by term, or by (tau, term) for several tau.
    se : str
        The method that was used.
    level : float
    df : int
        The degrees of freedom of t: n − p, or one less than the number of clusters.
    heading, notes : tuple of str
    fit, cluster
        What was summarised, and the clusters as they were given.
    """

    def __init__(self, fit: Any, cluster: Any, uncertainty: Uncertainty, level: float) -> None:
        self.fit, self.cluster = fit, cluster
        self._uncertainty, self._estimates = uncertainty, uncertainty.estimates
        self.se, self.level, self.df = uncertainty.method.se, level, uncertainty.covariance.df
        self._terms = pd.Index(self._estimates.model.terms, name="term")
        errors = uncertainty.std_errors(uncertainty.term_contrasts)
        values = _test(self._estimates.coefs, errors, self.df, level)
        if self.se == "rank" and not self._estimates.refusal:
            values[..., -2:], notes = _invert_ranks(uncertainty, level)
        else:
            notes = uncertainty.notes([self._name_missing(line) for line in errors])
        if self._estimates.several:
            notes += filter(None, [note_on_crossings(self._estimates)])
        table = pd.DataFrame(values.reshape(-1, len(COLUMNS)), self._index(), COLUMNS)
        super().__init__(table, _heading(uncertainty, level), [*notes, *self._estimates.notes])

    def __getstate__(self) -> dict[str, Any]:
        """A pickled fit has no column of clusters, and a Series of them has the user's index."""
        clusters = self._uncertainty.clusters
        return vars(self) | {"cluster": clusters and self._estimates.model.bare_clusters(clusters)}

    @cached_property
    @one_blas_thread
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients; for several tau, of all of them jointly."""
        index, uncertainty = self._index(), self._uncertainty
        check_joint_size(len(index))
        return pd.DataFrame(uncertainty.covariance.joint(uncertainty.term_contrasts), index, index)

    def tidy(self) -> pd.DataFrame:
        """``tau``, ``term`` and the table's columns. For least squares ``tau`` is NaN."""
        tidy = super().tidy()
        if not self._estimates.several:
            tidy.insert(0, "tau", (self._estimates.taus or [np.nan])[0])
        return tidy

    def plot(self, **options: Any) -> Any:
        """Draw each coefficient against tau. See `lpquant.models.plots.plot_summary`."""
        from lpquant.models.plots import plot_summary

        return plot_summary(self, **options)

    @one_blas_thread
    def difference(self, tau: float, baseline: float) -> Result:
        """Each coefficient at ``tau`` less its value at ``baseline``, with its uncertainty.

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.75])
        >>> fits.summary().difference(0.75, 0.25).table.loc["income"].round(4).iloc[:2].tolist()
        [0.1699, 0.0306]
        """
        self._need_joint("A difference")
        first, second = self._position(tau), self._position(baseline)
        if first == second:
            raise InputError(f"A difference needs two values of tau, not {tau} twice.")
        uncertainty, coefs = self._uncertainty, self._estimates.coefs
        errors = uncertainty.covariance.difference_errors(uncertainty.term_contrasts, first, second)
        values = _test(coefs[first] - coefs[second], errors, self.df, self.level)
        title = f"Coefficients at tau = {tau:.12g} less those at tau = {baseline:.12g}"
        notes = list(self.notes)
        if missing := self._name_missing(errors):
            notes.insert(0, f"{missing}: the difference has no variance that can be estimated.")
        return Result(pd.DataFrame(values, self._terms, COLUMNS), [title, *self.heading[1:]], notes)

    @one_blas_thread
    def uniform_bands(self, *, draws: int = 20_000, seed: int = 0) -> Result:
        """Intervals that cover a term's coefficients at every tau at once, at the summary's level.

        Parameters
        ----------
        draws, seed : int
            The size and the seed of the simulation that finds each term's critical value.

        Returns
        -------
        Result
            Its table has ``estimate``, ``std_error``, ``critical_value``, ``conf_low`` and
            ``conf_high``, indexed by (tau, term).

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.5, 0.75])
        >>> fits.summary().uniform_bands().table["critical_value"].round(1).unique()
        array([2.4])
        """
        self._need_joint("A uniform band")
        check_draws(draws, seed)
        check_joint_size(len(self._estimates.solutions))
        critical = [
            uniform_critical_value(self._uncertainty.covariance, contrast, self.level, draws, seed)
            for contrast in self._uncertainty.term_contrasts
        ]
        table = self.table[["estimate", "std_error"]].copy()
        table["critical_value"] = np.tile(critical, len(self._estimates.solutions))
        margins = table["critical_value"] * table["std_error"]
        table["conf_low"], table["conf_high"] = (table["estimate"] + s * margins for s in (-1, 1))
        bands = f"Bands: {100 * self.level:g}% for each term, over all values of tau at once"
        return Result(table, [*self.heading[:-1], bands], self.notes)

    def _index(self) -> pd.Index:
        if not self._estimates.several:
            return self._terms
        return pd.MultiIndex.from_product(
            [self._estimates.taus, self._terms], names=["tau", "term"]
        )

    def _name_missing(self, errors: Floats) -> str | None:
        missing = np.flatnonzero(np.isnan(errors))
        if missing.size in (0, errors.size):
            return "The standard errors are NaN" if missing.size else None
        names = ", ".join(map(str, self._terms[missing[:_MOST_TERMS_NAMED]]))
        more = missing.size - _MOST_TERMS_NAMED
        return f"The standard error is NaN for {names}{f' and {more} more' if more > 0 else ''}"

    def _need_joint(self, what: str) -> None:
        if len(self._estimates.solutions) < 2:
            raise InputError(f"{what} needs several quantiles. Fit with tau=[0.25, 0.75], say.")
        if self.se == "rank":
            raise InputError(f"{what} needs a covariance, which se='rank' lacks. Use another se.")

    def _position(self, tau: Any) -> int:
        return self.fit.taus.index(self.fit[tau].tau)


@one_blas_thread
def summarize(
    fit: Any,
    se: str | None = None,
    *,
    level: float = 0.95,
    cluster: Any = None,
    seed: int | None = None,
    **options: Any,
) -> Summary:
    """What ``fit.summary()`` runs, for any kind of fit. The options are described there."""
    level = check_level(level)
    return Summary(
        fit, cluster, assess(Estimates.of(fit), se, cluster, seed=seed, **options), level
    )


def _test(estimates: Floats, errors: Floats, df: int, level: float) -> Floats:
    """The values of `COLUMNS`, along a new last axis."""
    statistics, margins = estimates / errors, critical_value(df, level) * errors
    p_values = 2 * stdtr(df, -np.abs(statistics))
    columns = [estimates, errors, statistics, p_values, estimates - margins, estimates + margins]
    return np.stack(columns, axis=-1)


def _invert_ranks(uncertainty: Uncertainty, level: float) -> tuple[Floats, list[str]]:
    estimates, problem = uncertainty.estimates, uncertainty.estimates.model.problem
    bounds = np.full((len(estimates.solutions), problem.p, 2), np.nan)
    remarks: list[Sequence[str]] = []
    for k, solution in enumerate(estimates.solutions):
        found = rank_bounds(problem, solution, level, uncertainty.method.iid)
        if isinstance(found, Spread):
            remarks.append([f"The intervals are NaN: {found.reason}."])
        else:
            bounds[k] = np.column_stack(found)
            remarks.append(cautions(problem, solution))
    only_intervals = "Rank inversion gives intervals only: the other columns are NaN."
    return bounds, [only_intervals, *estimates.by_tau(remarks)]


def _heading(uncertainty: Uncertainty, level: float) -> list[str]:
    estimates, model = uncertainty.estimates, uncertainty.estimates.model
    formula = "" if model.design is None else f": {model.design.spec.formula}"
    rows = describe_rows(model)
    if estimates.taus is None:
        title = f"Least squares{formula}"
    else:
        title = f"Quantile regression at {estimates.name()}{formula}"
        rows += f". {_describe_uniqueness(estimates)}"
    if estimates.refusal:
        return [title, rows, "Standard errors: none", "Intervals: none"]
    intervals = (
        f"Intervals: {100 * level:g}%, t on {uncertainty.covariance.df:,} degrees of freedom"
    )
    return [title, rows, f"Standard errors: {uncertainty.describe()}", intervals]


def _describe_uniqueness(estimates: Estimates) -> str:
    tied = [k for k, solution in enumerate(estimates.solutions) if not solution.unique]
    if not tied:
        return "The optimum is unique"
    return "The optimum is not unique" + (
        f" at {estimates.name(tied)}" if estimates.several else ""
    )
