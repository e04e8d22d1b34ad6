"""Where fitted quantiles are out of order."""

from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.models.arrays import is_dask
from lpquant.models.uncertainty import Estimates
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import ROUNDING, Floats

# Rows examined at once, which bounds the memory taken by a long grid of tau.
_CHUNK = 4096


@one_blas_thread
def crossings(fits: Any, newdata: Any = None) -> pd.DataFrame:
    """What ``fits.crossings()`` runs: a row for each row of the data that has a crossing."""
    estimates = Estimates.of(fits)
    if len(estimates.solutions) < 2:
        raise InputError("Crossings need several quantiles. Fit with tau=[0.25, 0.75], say.")
    if is_lazy(estimates, newdata):
        from lpquant.models.partitioned import lazy

        return lazy.crossings(estimates, newdata)
    X, _, index = estimates.model.encode(newdata)
    if newdata is None and (weightless := estimates.model.weightless) is not None:
        X, index = X[weightless.counted], index[weightless.counted]
    return crossing_table(X, index, estimates.coefs, np.array(estimates.taus))


def is_lazy(estimates: Estimates, newdata: Any) -> bool:
    """Whether the rows to predict at are those of a Dask DataFrame."""
    return not estimates.model.problem.in_memory if newdata is None else is_dask(newdata)


def crossing_table(X: Floats, index: pd.Index, coefs: Floats, taus: Floats) -> pd.DataFrame:
    pairs, worst, gaps = _examine(X, coefs)
    rows = np.flatnonzero(pairs)
    columns = {"pairs": pairs, "tau_low": taus[worst], "tau_high": taus[worst + 1], "gap": gaps}
    return pd.DataFrame({name: values[rows] for name, values in columns.items()}, index[rows])


def crossing_note(fits: Any) -> str | None:
    """A sentence for a printed result if the quantiles cross at a row of the fit, else None."""
    return note_on_crossings(Estimates.of(fits))


@one_blas_thread
def note_on_crossings(estimates: Estimates) -> str | None:
    problem, coefs = estimates.model.problem, estimates.coefs
    if len(coefs) < 2:
        return None
    count = sum(problem.rows.map(lambda block: np.count_nonzero(_examine(block.X, coefs)[0])))
    if not count:
        return None
    return (
        f"The quantiles cross at {count:,} of {problem.n:,} rows. crossings() lists them, and "
        "predict(rearrange=True) puts them in order."
    )


def _examine(X: Floats, coefs: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
    """For each row: how many neighbouring fits are out of order, the worst pair, and its gap."""
    falls, sizes = -np.diff(coefs, axis=0).T, (np.abs(coefs[1:]) + np.abs(coefs[:-1])).T
    pairs, worst, gaps = np.zeros(len(X), int), np.zeros(len(X), int), np.zeros(len(X))
    for start in range(0, len(X), _CHUNK):
        chunk = X[start : start + _CHUNK]
        fall = chunk @ falls
        rows = np.flatnonzero((fall > 0).any(axis=1))
        # Two fits through the same row meet there; rounding must not make them cross.
        fall = np.where(fall[rows] > ROUNDING * (np.abs(chunk[rows]) @ sizes), fall[rows], 0.0)
        rows += start
        pairs[rows], worst[rows], gaps[rows] = (fall > 0).sum(1), fall.argmax(1), fall.max(1)
    return pairs, worst, gaps
