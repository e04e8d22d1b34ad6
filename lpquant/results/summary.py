"""Coefficients with their standard errors, tests and intervals."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.bands import uniform_critical_value
from lpquant.inference.covariance import Covariance, row_lengths
from lpquant.inference.methods import OF_SURVEYS, check_draws, check_level
from lpquant.inputs.sampling import ways_of
from lpquant.report import Table
from lpquant.results.crossings import ADVICE_ON_CROSSINGS, crossing_note
from lpquant.results.hypotheses import joint_test
from lpquant.results.margins import margins
from lpquant.results.plots import plot_summary
from lpquant.results.printing import terms_to_print
from lpquant.results.protocol import (
    Estimate,
    caveat_of,
    covariance_of,
    notes_on,
    place_of,
    title_of,
)
from lpquant.results.quantities import COLUMNS, Quantities, contrast, describe_intervals, t_tests
from lpquant.results.result import Result
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

_MOST_TERMS_NAMED = 5


class Summary(Result):
    """A fit's coefficients with their uncertainty. It is what ``fit.summary()`` returns.

    Attributes
    ----------
    table : DataFrame
        ``estimate``, ``std_error``, ``statistic``, ``p_value``, ``conf_low`` and ``conf_high``,
        indexed by term, or by (tau, term) for several tau.
    se : str
        The method that was used. It is "auto" if that differs between the values of tau.
    level : float
    df : int
        The nominal degrees of freedom of t: n − p, or one less than the number of clusters.
    heading, notes : tuple of str
    fit, cluster
        What was summarised, and the clusters as they were given.
    """

    def __init__(
        self,
        fit: Estimate,
        cluster: Any,
        covariance: Covariance,
        level: float,
        options: dict[str, Any],
    ) -> None:
        self.fit, self.cluster, self.covariance, self.level = fit, cluster, covariance, level
        self.se, self.df, self._options = covariance.se, covariance.df, options
        self._terms = _term_index(fit.model.terms).copy()
        self._each = np.eye(len(self._terms), fit.coefs.shape[1])
        errors, self._dfs = covariance.std_errors(self._each), covariance.dfs(self._each)
        values = t_tests(fit.term_coefs, errors, self._dfs, level)
        missing = [self._name_missing(line) for line in errors]
        if covariance.intervals is not None:
            values[..., -2:], missing = covariance.intervals, [None] * len(errors)
        self._remarks = [*notes_on(fit, covariance, missing), *fit.notes, *fit.model.notes]
        self._crossing = crossing_note(fit)
        notes = [*self._remarks, *(f"{note} {ADVICE_ON_CROSSINGS}" for note in self._crossing)]
        table = pd.DataFrame(values.reshape(-1, len(COLUMNS)), self._index(), COLUMNS)
        rows = ". ".join(filter(None, [fit.model.describe_rows(), fit.optimum]))
        method = f"Standard errors: {covariance.description}"
        intervals = describe_intervals(covariance, self._dfs, level)
        super().__init__(table, [title_of(fit), rows, method, intervals], notes)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled fit has no column of clusters, and a Series of them has the user's index."""
        ways = ways_of(self.cluster)
        if len(ways) > 1 or any(self._options.get(name) is not None for name in OF_SURVEYS):
            return vars(self) | {"cluster": None, "_options": {"design": "lost"}}
        return vars(self) | {"cluster": self.fit.model.bare_clusters(ways[0] if ways else None)}

    def _asked(self) -> dict[str, Any]:
        """The options that this summary was made with."""
        if "design" in self._options:
            raise InputError("A pickle does not keep the survey's design. Summarise the fit again.")
        return {**self._options, "cluster": self.cluster}

    @property
    def dfs(self) -> pd.Series:
        """The degrees of freedom of each row's t, which `df` bounds."""
        return pd.Series(self._dfs.ravel(), self.table.index, name="df", copy=True)

    @cached_property
    @one_blas_thread
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients; for several tau, of all of them jointly."""
        return pd.DataFrame(self.covariance.matrix(self._each), self._index(), self._index())

    def tidy(self) -> pd.DataFrame:
        """``tau``, ``term`` and the table's columns. For least squares ``tau`` is NaN."""
        tidy = super().tidy()
        if not self.fit.several:
            tidy.insert(0, "tau", (self.fit.taus or [np.nan])[0])
        return tidy

    plot = plot_summary

    @property
    def paper_notes(self) -> list[str]:
        """The method and the cautions, as they stand under a paper's table."""
        whose = "the quantiles" if self.fit.taus else "OLS"
        method = f"Standard errors of {whose}: {self.covariance.description}."
        return [method, *self._remarks, *self._crossing, *caveat_of(self.fit)]

    def beside(self, se: str | None = None) -> "Summary | None":
        """Least squares on the same rows, at the same level, with errors that are as robust."""
        if (mean := self.fit.least_squares()) is None:
            return None
        asked = for_least_squares(self._asked() | {"se": self.se}, se)
        return summarize(mean, level=self.level, **asked)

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
        coefs, first, second = self.fit.coefs, *(place_of(self.fit, t) for t in (tau, baseline))
        if first == second:
            raise InputError(f"A difference needs two values of tau, not {tau} twice.")
        combinations = np.zeros((len(self._each), *coefs.shape))
        combinations[:, first], combinations[:, second] = self._each, -self._each
        errors = row_lengths(self.covariance.across_fits(combinations).T)
        dfs = self.covariance.dfs_across_fits(combinations)
        values = t_tests(self._each @ (coefs[first] - coefs[second]), errors, dfs, self.level)
        title = f"Coefficients at tau = {tau:.12g} less those at tau = {baseline:.12g}"
        notes = list(self.notes)
        if missing := self._name_missing(errors):
            notes.insert(0, f"{missing}: the difference has no variance that can be estimated.")
        heading = [title, *self.heading[1:-1], describe_intervals(self.covariance, dfs, self.level)]
        return Result(pd.DataFrame(values, self._terms, COLUMNS), heading, notes)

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
        critical = [
            uniform_critical_value(self.covariance, contrast, self.level, draws, seed)
            for contrast in self._each
        ]
        table = self.table[["estimate", "std_error"]].copy()
        table["critical_value"] = np.tile(critical, len(self.fit.taus))
        reach = table["critical_value"] * table["std_error"]
        table["conf_low"], table["conf_high"] = (table["estimate"] + s * reach for s in (-1, 1))
        bands = f"Bands: {100 * self.level:g}% for each term, over all values of tau at once"
        return Result(table, [*self.heading[:-1], bands], self.notes)

    def test(self, *hypotheses: Any, joint: bool = False) -> Result:
        """As ``fit.test`` with this summary's options. A bootstrap is not run again."""
        return joint_test(self.fit, hypotheses, joint, self._asked(), self.covariance)

    def contrast(self, *expressions: Any) -> Quantities:
        """As ``fit.contrast``, with this summary's errors and level."""
        options = {"se": self.se, "level": self.level}
        return contrast(self.fit, expressions, options, self.covariance)

    def margins(
        self,
        *variables: Any,
        at: Any = None,
        by: Any = None,
        newdata: Any = None,
        weights: Any = None,
    ) -> Quantities:
        """As ``fit.margins``, with this summary's errors and level."""
        options = {"se": self.se, "level": self.level}
        return margins(self.fit, variables, at, by, newdata, weights, options, self.covariance)

    def save(self, path: Any) -> None:
        """Save the fit with these standard errors. See ``fit.save``."""
        from lpquant.results.saving import save

        save(self.fit, path, self.covariance)

    def __repr__(self) -> str:
        return self._shortened().to_text()

    def _repr_html_(self) -> str:
        return self._shortened().to_html()

    def _shortened(self) -> Table:
        shown, hidden = terms_to_print(self.fit.model, "table")
        rows = self.table[np.tile(shown, len(self.fit.coefs))]
        return Table(rows, self.heading, [*hidden, *self.notes])

    def _index(self) -> pd.Index:
        if not self.fit.several:
            return self._terms
        return pd.MultiIndex.from_product([self.fit.taus, self._terms], names=["tau", "term"])

    def _name_missing(self, errors: Floats) -> str | None:
        missing = np.flatnonzero(np.isnan(errors))
        if missing.size in (0, errors.size):
            return "The standard errors are NaN" if missing.size else None
        names = ", ".join(map(str, self._terms[missing[:_MOST_TERMS_NAMED]]))
        more = missing.size - _MOST_TERMS_NAMED
        return f"The standard error is NaN for {names}{f' and {more} more' if more > 0 else ''}"

    def _need_joint(self, what: str) -> None:
        if len(self.fit.taus) < 2:
            raise InputError(f"{what} needs several quantiles. Fit with tau=[0.25, 0.75], say.")
        if self.se == "rank":
            raise InputError(f"{what} needs a covariance, which se='rank' lacks. Use another se.")


@one_blas_thread
def summarize(
    fit: Estimate,
    se: str | None = None,
    *,
    level: float = 0.95,
    cluster: Any = None,
    **options: Any,
) -> Summary:
    """What ``fit.summary()`` runs, for any kind of fit. The options are described there."""
    level = check_level(level)
    covariance = covariance_of(fit, se, cluster, level=level, **options)
    return Summary(fit, cluster, covariance, level, {"se": se, **options})


def for_least_squares(asked: Mapping[str, Any], se: str | None = None) -> dict[str, Any]:
    """Of the options for quantiles, those that say how the rows were drawn, and a method."""
    shared = ("level", "cluster", "lags", *OF_SURVEYS)
    found = {name: asked[name] for name in shared if asked.get(name) is not None}
    implied = found.keys() & {"replicates", "lags"}
    return found | {"se": se or (None if implied else as_robust(asked.get("se")))}


@lru_cache(maxsize=1)
def _term_index(terms: tuple[str, ...]) -> pd.Index:
    """Making an index of text takes a tenth of a small summary's time, and loops repeat it."""
    return pd.Index(terms, name="term")


def as_robust(se: str | None) -> str:
    """The method for least squares that assumes no more than this one for quantiles."""
    return se if se in ("iid", "cluster", "hac") else "auto"
