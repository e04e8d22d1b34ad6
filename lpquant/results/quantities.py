"""Functions of the coefficients with their uncertainty, by the delta method."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from lpquant.errors import InputError
from lpquant.inference.bands import critical_value
from lpquant.inference.covariance import Covariance, row_lengths
from lpquant.inference.methods import check_level
from lpquant.inputs.coefficient_text import Reader
from lpquant.inputs.constraint_text import TermNames
from lpquant.report import plot_coefficients
from lpquant.results.plots import weighting_note
from lpquant.results.protocol import (
    Estimate,
    caveat_of,
    covariance_of,
    notes_on,
    place_of,
    title_of,
)
from lpquant.results.result import Result
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"])


class Quantities(Result):
    """What ``contrast`` and ``margins`` return.

    Attributes
    ----------
    table : DataFrame
        A summary's columns, indexed by ``term``. For several tau, ``tau`` comes before it, and
        any ``at`` and ``by`` after it.
    se : str
    level : float
    """

    def __init__(
        self,
        fit: Estimate,
        errors: tuple[Covariance, float],
        what: str,
        labels: pd.Index,
        estimates: Floats,
        gradients: Floats,
        across: bool = False,
    ) -> None:
        """`gradients` are by quantity, fit and coefficient, and `estimates` by fit and quantity."""
        covariance, self.level = errors
        self.se, self._labels = covariance.se, labels
        self._legend: dict[str, Any] = {"label": fit.label, "note": weighting_note(fit.model)}
        self._taus = () if across else fit.taus
        lost: Any
        defined: Any = np.isfinite(estimates) & np.isfinite(gradients).all(axis=2).T
        gradients = np.where(defined.T[..., None], gradients, 0.0)
        if across:
            defined = defined.all(axis=0, keepdims=True)
            gradients[~defined[0]] = 0.0
            deviations = row_lengths(covariance.across_fits(gradients).T)[None]
            dfs = covariance.dfs_across_fits(gradients)[None]
            lost = (np.isnan(deviations) & defined & gradients.any(axis=2).T).any(axis=1)
        else:
            each = [(covariance.at(k), gradients[:, k]) for k in range(len(estimates))]
            deviations = np.vstack([one.std_errors(own) for one, own in each])
            dfs = np.vstack([one.dfs(own) for one, own in each])
            lost = (np.isnan(deviations) & defined).any(axis=1)
        estimates, deviations = np.where(defined, [estimates, deviations], np.nan)
        values = t_tests(estimates, deviations, dfs, self.level)

        notes = notes_on(fit, covariance, ["A standard error is NaN" * bool(own) for own in lost])
        if not defined.all():
            notes.append("An estimate is NaN where its function has no value or no slope.")
        index = labels if across or not fit.several else _under_each(fit.taus, labels)
        heading = [what, title_of(fit), fit.model.describe_rows()]
        heading += [f"Standard errors: {covariance.description}"]
        heading += [describe_intervals(covariance, dfs, self.level)]
        table = pd.DataFrame(values.reshape(-1, len(COLUMNS)), index, COLUMNS)
        super().__init__(table, heading, [*notes, *caveat_of(fit), *fit.model.notes])

    def plot(self, *, terms: Any = None, color: Any = None, ax: Any = None) -> Any:
        """Draw each quantity against tau with its intervals, and return an Axes for each.

        Parameters
        ----------
        terms : str or sequence of str, optional
            The titles of the panels to draw. The default is all.
        color : colour, optional
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each quantity.
        """
        if not self._taus:
            raise InputError("These quantities have no tau to be plotted against.")
        names = self._labels.names[1:]
        titles = [
            ", ".join([term, *(f"{name} = {own}" for name, own in zip(names, rest, strict=True))])
            for term, *rest in self._labels.to_frame().itertuples(index=False)
        ]
        tidy = self.table.reset_index(drop=True).assign(
            tau=np.repeat(self._taus, len(titles)), term=titles * len(self._taus)
        )
        return plot_coefficients(
            tidy, terms=terms, level=self.level, color=color, ax=ax, **self._legend
        )


def _under_each(taus: Sequence[float], labels: pd.Index) -> pd.Index:
    if labels.nlevels == 1:
        return pd.MultiIndex.from_product([taus, labels], names=["tau", "term"])
    rows = labels[np.tile(np.arange(len(labels)), len(taus))].to_frame(index=False)
    rows.insert(0, "tau", np.repeat(taus, len(labels)))
    return pd.MultiIndex.from_frame(rows)


def errors_of(
    fit: Estimate,
    covariance: Covariance | None = None,
    /,
    se: str | None = None,
    level: float = 0.95,
    cluster: Any = None,
    **options: Any,
) -> tuple[Covariance, float]:
    """The covariance, unless a summary has it already, and the confidence level."""
    if se == "rank":
        raise InputError("se='rank' gives intervals for coefficients only. Use another se.")
    level = check_level(level)
    return covariance or covariance_of(fit, se, cluster, **options), level


def reader_of(fit: Estimate) -> Reader:
    return Reader(TermNames(fit.model.terms), fit.coefs, partial(place_of, fit))


def listed(given: Sequence[Any]) -> list[Any]:
    """Arguments that were given one by one, or as lists."""
    return [one for own in given for one in (own if isinstance(own, list | tuple) else [own])]


@one_blas_thread
def contrast(
    fit: Estimate, texts: Sequence[Any], options: dict[str, Any], known: Covariance | None = None
) -> Quantities:
    """What ``fit.contrast()`` runs. The options are described there."""
    named: dict[str, Any] = {}
    for own in listed(texts):
        named |= own if isinstance(own, dict) else {str(own): own}
    if not named:
        raise InputError("contrast needs an expression in the terms, such as 'a - 2*b'.")
    reader = reader_of(fit)
    found = [reader.read(text, equation=False)[0] for text in named.values()]
    estimates = np.column_stack([own.value for own in found])
    gradients = np.array([own.gradient for own in found])
    labels, errors = pd.Index(list(map(str, named)), name="term"), errors_of(fit, known, **options)
    return Quantities(fit, errors, "Contrasts", labels, estimates, gradients, found[0].across)


@np.errstate(over="ignore")  # A statistic past the largest float is infinite.
def t_tests(estimates: Floats, errors: Floats, dfs: Floats, level: float) -> Floats:
    """The values of `COLUMNS`, along a new last axis."""
    statistics, margins = estimates / errors, critical_value(dfs, level) * errors
    p_values = 2 * stdtr(dfs, -np.abs(statistics))
    columns = [estimates, errors, statistics, p_values, estimates - margins, estimates + margins]
    return np.stack(columns, axis=-1)


def describe_intervals(covariance: Covariance, dfs: Floats, level: float) -> str:
    if covariance.description == "none" or not dfs.size:
        return "Intervals: none"
    counts = " to ".join(dict.fromkeys(f"{df:,.0f}" for df in (dfs.min(), dfs.max())))
    effective = "effective " * bool(dfs.min() < covariance.df - 0.5)
    return f"Intervals: {100 * level:g}%, t on {counts} {effective}degrees of freedom"
