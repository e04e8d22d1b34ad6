"""Predictions on new data, with confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError, warn
from lpquant.inference.bands import critical_value
from lpquant.inference.covariance import Covariance
from lpquant.inference.methods import check_flag, check_level
from lpquant.results.protocol import Estimate, covariance_of, map_rows, notes_on
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

_PARTS = ["estimate", "conf_low", "conf_high"]
# Within this share of a standard error any useful model is straight, and rounding is still far.
_STEP = 1e-4


@one_blas_thread
def predict(fit: Estimate, newdata: Any = None, **options: Any) -> Any:
    """What ``fit.predict()`` runs, for any kind of fit. The options are described there."""
    predictor = predictor_of(fit, **options)
    covariance = predictor.covariance
    found = map_rows(fit, predictor, newdata)
    if covariance is not None and isinstance(found, pd.DataFrame):
        lost = np.isnan(found[["conf_low"]].to_numpy()) > np.isnan(found[["estimate"]].to_numpy())
        missing = ["Intervals are NaN" if own else None for own in lost.any(axis=0)]
        found.attrs["notes"] = notes = notes_on(fit, covariance, missing)
        if any(missing):
            warn(" ".join(notes))
    return found


@one_blas_thread
def predictor_of(
    fit: Estimate,
    *,
    interval: str | bool | None = None,
    level: float | None = None,
    rearrange: bool = False,
    se: str | None = None,
    cluster: Any = None,
    **options: Any,
) -> "Predictor":
    """Check the options of ``predict``, and estimate the covariance if they ask for intervals."""
    wanted = wants_interval(interval, level=level, se=se, cluster=cluster, **options)
    check_flag("rearrange", rearrange)
    if rearrange and not fit.several:
        raise InputError("rearrange needs several quantiles. Fit with tau=[0.25, 0.75], say.")
    level = check_level(0.95 if level is None else level)
    if se == "rank":
        raise InputError("se='rank' gives intervals for coefficients only. Use another se.")
    if wanted and fit.model.absorbed:
        raise InputError(
            "Absorbed effects have no standard errors, so their predictions have no intervals. "
            "Leave interval out, or write the factors as terms."
        )
    covariance = covariance_of(fit, se, cluster, **options) if wanted else None
    taus = fit.taus if fit.several else None
    return Predictor(fit.predict_rows, fit.coefs, taus, rearrange, covariance, level)


@dataclass(frozen=True, eq=False)
class Predictor:
    """From encoded rows to their labelled predictions. It holds no data, so Dask can send it."""

    predict_rows: Callable[[Floats, Floats], Floats]
    coefs: Floats
    taus: tuple[float, ...] | None
    rearrange: bool = False
    covariance: Covariance | None = None
    level: float = 0.95

    def __call__(self, X: Floats, offset: Floats | None, index: pd.Index) -> Any:
        values = self.predict_rows(X, self.coefs)
        if offset is not None:
            values += offset if offset.ndim == 2 else offset[:, None]
        parts = [values]
        if self.covariance is not None:
            X = X.toarray() if hasattr(X, "toarray") else X
            margins = np.column_stack([self._margins(X, k) for k in range(len(self.coefs))])
            parts += [values - margins, values + margins]
        if self.rearrange:
            parts = [_sort_rows(part) for part in parts]
        return self._label(parts, index)

    def _margins(self, X: Floats, k: int) -> Floats:
        """Half the width of each interval of the k-th fit, by the delta method."""
        assert self.covariance is not None
        one = self.covariance.at(k)
        if self.predict_rows is not Estimate.predict_rows:
            scales = np.nan_to_num(one.std_errors(np.eye(self.coefs.shape[1]))[0])
            X = gradients(partial(self.predict_rows, X), self.coefs[k], scales)
        return (critical_value(one.dfs(X), self.level) * one.std_errors(X))[0]

    def _label(self, parts: list[Floats], index: pd.Index) -> pd.Series | pd.DataFrame:
        if self.taus is None:
            if len(parts) == 1:
                return pd.Series(parts[0][:, 0], index, name="estimate")
            return pd.DataFrame(np.hstack(parts), index, _PARTS)
        taus = pd.Index(self.taus, name="tau")
        columns = taus if len(parts) == 1 else pd.MultiIndex.from_product([_PARTS, taus])
        return pd.DataFrame(np.hstack(parts), index, columns)


def gradients(function: Callable[[Floats], Floats], coef: Floats, scales: Floats) -> Floats:
    """Central differences of a function that gives a column for each row of coefficients.

    Each step is a small share of that coefficient's scale, such as its standard error.
    """
    steps = _STEP * np.where(scales > 0.0, scales, np.where(coef != 0.0, np.abs(coef), 1.0))
    return (function(coef + np.diag(steps)) - function(coef - np.diag(steps))) / (2.0 * steps)


def wants_interval(interval: Any, **options: Any) -> bool:
    if interval is True or (isinstance(interval, str) and interval == "confidence"):
        return True
    if not (interval is None or interval is False or str(interval) == "none"):
        raise InputError(
            f"interval must be 'confidence' or None, not {interval!r}. For the range of a new "
            "observation, fit and predict two quantiles, such as tau=[0.05, 0.95]."
        )
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"predict has no use for {name} without an interval. Leave it out, or add "
                "interval='confidence'."
            )
    return False


def _sort_rows(values: Floats) -> Floats:
    """Sort the numbers in each row, and leave its NaNs where they are."""
    ordered = np.sort(values, axis=1)
    result = np.full(values.shape, np.nan)
    result[~np.isnan(values)] = ordered[~np.isnan(ordered)]
    return result
