"""Where fitted quantiles are out of order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.results.protocol import Estimate, map_rows
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import ROUNDING, Floats

# Rows examined at once, which bounds the memory taken by a long grid of tau.
_CHUNK = 4096
ADVICE_ON_CROSSINGS = "crossings() lists them, and predict(rearrange=True) puts them in order."
PredictRows = Callable[[Floats, Floats], Floats]


@one_blas_thread
def crossings(fit: Estimate, newdata: Any = None) -> pd.DataFrame:
    """What ``fits.crossings()`` runs: a row for each row of the data that has a crossing."""
    if len(fit.taus) < 2:
        raise InputError("Crossings need several quantiles. Fit with tau=[0.25, 0.75], say.")
    table = partial(_table, fit.predict_rows, fit.coefs, np.array(fit.taus))
    return map_rows(fit, table, newdata, weightless=False)


def _table(
    predict: PredictRows, coefs: Floats, taus: Floats, X: Floats, offset: Any, index: pd.Index
) -> pd.DataFrame:
    pairs, worst, gaps = _examine(predict, coefs, X, offset)
    rows = np.flatnonzero(pairs)
    columns = {"pairs": pairs, "tau_low": taus[worst], "tau_high": taus[worst + 1], "gap": gaps}
    return pd.DataFrame({name: values[rows] for name, values in columns.items()}, index[rows])


@one_blas_thread
def crossing_note(fit: Estimate) -> list[str]:
    """A sentence for a printed result, if the quantiles cross at a row of the fit."""
    if len(fit.taus) < 2:
        return []
    if fit.model.absorbed and not (hasattr(fit, "effects") and fit.model.in_memory):
        return []
    if fit.model.absorbed or fit.model.is_sparse:
        count = len(crossings(fit))
    else:
        count = sum(fit.model.map_blocks(partial(count_crossings, fit.predict_rows, fit.coefs)))
    if count and fit.model.frequencies is not None:
        crossed = _examine(fit.predict_rows, fit.coefs, fit.model.X)[0] > 0
        count = int(fit.model.frequencies @ crossed)
    return crossing_sentence(count, fit.model.nobs)


def count_crossings(predict: PredictRows, coefs: Floats, X: Floats) -> int:
    return int(np.count_nonzero(_examine(predict, coefs, X)[0]))


def crossing_sentence(count: int, rows: int) -> list[str]:
    return [f"The quantiles cross at {count:,} of {rows:,} rows."] * bool(count)


def rounding_of(predict: PredictRows, X: Floats, coefs: Floats) -> Floats:
    """The rounding in each prediction. A plane's is bounded from its terms; curves give theirs."""
    if hasattr(predict, "rounding"):
        return predict.rounding(X, coefs)
    if predict is Estimate.predict_rows:
        X, coefs = np.abs(X), np.abs(coefs)
    return ROUNDING * np.abs(predict(X, coefs))


def _examine(
    predict: PredictRows, coefs: Floats, X: Floats, offset: Floats | None = None
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """For each row: how many neighbouring fits are out of order, the worst pair, and its gap."""
    n = X.shape[0]
    pairs, worst, gaps = np.zeros(n, int), np.zeros(n, int), np.zeros(n)
    for start in range(0, n, _CHUNK):
        chunk = X[start : start + _CHUNK]
        # An offset that is the same in every fit cannot change their order.
        effects = offset[start : start + _CHUNK] if offset is not None and offset.ndim == 2 else 0.0
        values = predict(chunk, coefs) + effects
        fall = values[:, :-1] - values[:, 1:]
        rows = np.flatnonzero((fall > 0).any(axis=1))
        # Two fits through the same row meet there; rounding must not make them cross.
        rounding = rounding_of(predict, chunk[rows], coefs)
        rounding = rounding[:, 1:] + rounding[:, :-1]
        rounding += ROUNDING * (np.abs(values[rows, 1:]) + np.abs(values[rows, :-1]))
        fall = np.where(fall[rows] > rounding, fall[rows], 0.0)
        rows += start
        pairs[rows], worst[rows], gaps[rows] = (fall > 0).sum(1), fall.argmax(1), fall.max(1)
    return pairs, worst, gaps
