"""Predictions on new data, with confidence intervals."""

from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError, warn
from lpquant.inference.bands import critical_value
from lpquant.inference.methods import check_flag, check_level
from lpquant.models.crossings import is_lazy
from lpquant.models.uncertainty import Estimates, Uncertainty, assess
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

_PARTS = ["estimate", "conf_low", "conf_high"]


@one_blas_thread
def predict(
    fit: Any,
    newdata: Any = None,
    *,
    interval: str | bool | None = None,
    level: float | None = None,
    rearrange: bool = False,
    se: str | None = None,
    cluster: Any = None,
    **options: Any,
) -> pd.Series | pd.DataFrame:
    """What ``fit.predict()`` runs, for any kind of fit. The options are described there."""
    estimates = Estimates.of(fit)
    wanted = _wants_interval(interval, level=level, se=se, cluster=cluster, **options)
    check_flag("rearrange", rearrange)
    if rearrange and not estimates.several:
        raise InputError("rearrange needs several quantiles. Fit with tau=[0.25, 0.75], say.")
    if is_lazy(estimates, newdata):
        if wanted:
            raise InputError("interval does not apply to a Dask DataFrame. Give newdata in memory.")
        from lpquant.models.partitioned import lazy

        return lazy.predictions(estimates, newdata, rearrange)
    X, offset, index = estimates.model.encode(newdata)
    values = X @ estimates.coefs.T
    if offset is not None:
        values += offset[:, None]

    parts = [values]
    notes: list[str] = []
    if wanted:
        level = check_level(0.95 if level is None else level)
        if se == "rank":
            raise InputError("se='rank' gives intervals for coefficients only. Use another se.")
        margins, notes = _margins(assess(estimates, se, cluster, **options), X, level)
        parts += [values - margins, values + margins]
    if rearrange:
        parts = [_sort_rows(part) for part in parts]
    return _label(parts, index, estimates, notes)


def _wants_interval(interval: Any, **options: Any) -> bool:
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


def _margins(uncertainty: Uncertainty, X: Floats, level: float) -> tuple[Floats, list[str]]:
    """Half the width of each interval, and the notes on them."""
    complete = ~np.isnan(X).any(axis=1)
    errors = np.full((len(uncertainty.estimates.solutions), len(X)), np.nan)
    if complete.any():
        conditioner = uncertainty.estimates.model.conditioner
        errors[:, complete] = uncertainty.std_errors(conditioner.apply(X[complete]))
    failed = np.isnan(errors[:, complete]).any(axis=1)
    notes = uncertainty.notes(["Intervals are NaN" if own else None for own in failed])
    if failed.any():
        warn(" ".join(notes))
    return critical_value(uncertainty.covariance.df, level) * errors.T, notes


def _sort_rows(values: Floats) -> Floats:
    """Sort the numbers in each row, and leave its NaNs where they are."""
    ordered = np.sort(values, axis=1)
    result = np.full(values.shape, np.nan)
    result[~np.isnan(values)] = ordered[~np.isnan(ordered)]
    return result


def _label(
    parts: list[Floats], index: pd.Index, estimates: Estimates, notes: list[str]
) -> pd.Series | pd.DataFrame:
    taus = pd.Index(estimates.taus or [], name="tau")
    if len(parts) == 1:
        if estimates.several:
            return pd.DataFrame(parts[0], index, taus)
        return pd.Series(parts[0][:, 0], index, name="estimate")
    columns = pd.MultiIndex.from_product([_PARTS, taus]) if estimates.several else _PARTS
    frame = pd.DataFrame(np.hstack(parts), index, columns)
    frame.attrs["notes"] = notes
    return frame
