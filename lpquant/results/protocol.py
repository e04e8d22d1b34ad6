"""What an estimator provides. Summaries, tests, prediction, tables and plots use nothing else."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from lpquant.errors import InputError, LpquantError
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import REFITS, Family, Method, name_taus
from lpquant.inputs.arrays import is_dask
from lpquant.inputs.model import Model, OfRows
from lpquant.runtime.floats import Floats

UNIQUE = "The optimum is unique"


class Estimate:
    """The result protocol. An estimator sets the attributes, and overrides what it does better.

    Attributes
    ----------
    label : str
        The estimator's name, such as "Quantile regression".
    model : Model
    taus : tuple of float
        Increasing. Empty for a fit of the mean.
    coefs : ndarray
        A row for each tau, or one for the mean; a column for each of the model's terms. Any
        further columns, such as those of a curve, serve predictions and are not reported.
    several : bool
        Whether results have a level for tau, as they do when tau was given as a list.
    family : Family
        The methods of standard errors that `covariance` provides. All others are refused.
    saved_as : str
        The kind of file that `save` writes: see `saving.py`. It is not inherited.
    """

    label: str
    model: Model
    taus: tuple[float, ...] = ()
    coefs: Floats
    several: bool = False
    family: Family = REFITS
    saved_as: str = ""

    @property
    def term_coefs(self) -> Floats:
        """The columns of `coefs` that are reported."""
        return self.coefs[:, : len(self.model.terms)]

    @staticmethod
    def predict_rows(X: Floats, coefs: Floats) -> Floats:
        """For encoded rows, a column of predictions for each row of `coefs`, without the offset."""
        return X @ coefs.T

    def row_effects(self, newdata: Any = None) -> Floats:
        """If the model absorbs effects, their sum in each row, with a column for each fit."""
        raise NotImplementedError

    def refit(self, weights: Floats) -> Floats:
        """`coefs` with these weights in place of the model's."""
        raise InputError(f"{self.label} cannot be refitted, so it has no bootstrap.")

    def refitter(self) -> Callable[[Floats], Floats]:
        """`refit` for each line of weights, which may hold zeros. It is NaN where it fails."""
        if type(self).refit is Estimate.refit:
            self.refit(np.empty(0))  # It refuses.

        def refit_each(weights: Floats) -> Floats:
            found = np.full((len(weights), *self.coefs.shape), np.nan)
            for own, line in zip(found, weights, strict=True):
                with suppress(LpquantError):
                    own[:] = self.refit(line)
            return found

        return refit_each

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        """The joint covariance of `coefs`, by one of the family's methods."""
        from lpquant.inference.bootstrap import refit_covariance

        model = self.model
        model.require_rows("The bootstrap")
        weights = np.ones(model.nobs) if model.weights is None else model.weights
        clusters = model.clusters(cluster)
        return refit_covariance(self.refit, self.coefs, weights, method, clusters)

    def least_squares(self) -> "Estimate | None":
        """The fit of the mean to show beside this one, if there is such a thing."""
        return None

    @property
    def optimum(self) -> str:
        """A sentence on the kind of optimum, such as `UNIQUE`, or nothing."""
        return ""

    @property
    def quality(self) -> str:
        """A line on how well it fits, to print under the coefficients, or nothing."""
        return ""

    @property
    def notes(self) -> list[str]:
        """What a reader of the coefficients must know."""
        return []

    def measures(self) -> list[dict[str, object]]:
        """For each fit, its rows at the foot of a paper's table."""
        return [{} for _ in self.coefs]

    def saved_parts(self) -> dict[str, Any]:
        """What its kind of file holds besides the formula, the coefficients and their errors."""
        return {}


def covariance_of(fit: Estimate, se: str | None, cluster: Any, **options: Any) -> Covariance:
    """Check a user's options against the estimator, and estimate the covariance."""
    from lpquant.results.sampling import Request

    purpose: dict[str, Any] = {
        name: options.pop(name) for name in ("level", "hypotheses") if name in options
    }
    given = {name: value for name, value in options.items() if value is not None}
    fit.model.check_unchanged()
    return Request(fit, se, given, purpose).covariance(cluster)


def map_rows(fit: Estimate, function: OfRows, newdata: Any = None, weightless: bool = True) -> Any:
    """As `Model.map_rows`, for a function that takes sparse rows too.

    Absorbed effects join the offset, which then has a column for each fit.
    """
    model = fit.model
    if model.is_sparse and not is_dask(newdata):
        X, offset, index = model.encode_sparsely(newdata)
        everything = weightless or newdata is not None or model.weightless is None
        rows = slice(None) if everything else model.weightless.counted  # type: ignore[union-attr]
        return function(X[rows], None if offset is None else offset[rows], index[rows])
    if not model.absorbed:
        return model.map_rows(function, newdata, weightless)
    effects = fit.row_effects(newdata)
    if newdata is None and not weightless and model.weightless is not None:
        effects = effects[model.weightless.counted]

    def with_effects(X: Floats, offset: Floats | None, index: Any) -> Any:
        return function(X, effects if offset is None else effects + offset[:, None], index)

    return model.map_rows(with_effects, newdata, weightless)


def place_of(fit: Estimate, tau: Any) -> int:
    """Which of the fits is at this tau."""
    if not fit.taus:
        raise NoSuchTau("A fit of the mean has no tau.")
    if isinstance(tau, Real) and 0 < tau < 1:  # type: ignore[operator]
        k = int(np.abs(np.subtract(fit.taus, float(tau))).argmin())
        if math.isclose(fit.taus[k], tau):
            return k
    levels = ", ".join(f"{own:g}" for own in fit.taus)
    raise NoSuchTau(f"There is no fit at tau = {tau!r}. The fits are at {levels}.")


class NoSuchTau(InputError, KeyError):
    """A tau that was not fitted."""

    __str__ = InputError.__str__


def caveat_of(fit: Estimate) -> list[str]:
    """The sentence on the optimum, unless there is nothing to beware of."""
    return [] if fit.optimum in ("", UNIQUE) else [f"{fit.optimum}."]


def title_of(fit: Estimate, where: bool = True) -> str:
    """Such as "Quantile regression at tau = 0.5: y ~ x"."""
    return fit.model.titled(
        fit.label + (f" at {name_taus(fit.taus)}" if where and fit.taus else "")
    )


def notes_on(fit: Estimate, covariance: Covariance, missing: Sequence[str | None]) -> list[str]:
    """Why values are NaN, and what else to know. `missing` names each fit's NaN values."""
    return by_tau(
        fit,
        (
            [f"{what}: {variance.reason.rstrip('.')}."] * bool(what) + list(variance.notes)
            for variance, what in zip(covariance.variances, missing, strict=True)
        ),
    )


def by_tau(fit: Estimate, remarks: Iterable[Sequence[str]]) -> list[str]:
    """Each fit's remarks, said once, with the values of tau that they concern."""
    places: dict[str, list[int]] = {}
    for k, own in enumerate(remarks):
        for remark in own:
            places.setdefault(remark, []).append(k)
    return [
        remark
        if len(where) == len(fit.coefs)
        else f"At {name_taus([fit.taus[k] for k in where])}: {remark}"
        for remark, where in places.items()
    ]
