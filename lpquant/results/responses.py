"""Observed responses against the fit: where each lies in its distribution, and their loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design import as_frame
from lpquant.design.frames import per_row
from lpquant.design.sample import quantities, read_weights, screen, unusable_rows
from lpquant.errors import InputError
from lpquant.inputs.arrays import as_vector, shared_index
from lpquant.inputs.model import Model
from lpquant.results.crossings import PredictRows, rounding_of
from lpquant.results.protocol import Estimate
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats

# Predictions that are held at once.
_CELLS = 2**18


def encode_with_response(
    model: Model, data: Any, y: Any, effects: Callable[[Any], Floats] | None = None
) -> tuple[Floats, Floats, pd.Index]:
    """The encoded rows; their response less any offset and `effects`, in columns; their index."""
    if data is None:
        model.require_rows("This", "Give it data in memory")
    if model.design is None:
        if (data is None) != (y is None):
            raise InputError("A fit from arrays takes new rows as X and y together.")
        shared_index(X=data, y=y)
        X, _, index = model.encode(data)
        if y is None:
            y = model.with_weightless(model.y, model.weightless.y if model.weightless else 0.0)
        return X, as_vector(y, "y", len(X))[:, None], index
    if y is not None:
        raise InputError("The formula gives the response, so leave y out.")
    if model.design.spec.model.censoring:
        raise InputError("A censored response has no centile or score. Use predict().")
    frame = None if data is None else as_frame(data)
    (X, offset, index), y, spec = model.encode(frame), model.design.y, model.design.spec
    if frame is not None:
        node, evaluator = spec.model.response, spec.evaluator(frame)
        values = evaluator.variables([node])
        y = quantities(evaluator, node, values[node.text]).astype(float)
        unusable_rows(values, screen(values, len(frame)), index)
    y = (y if offset is None else y - offset)[:, None]
    return X, y - effects(frame) if effects and model.absorbed else y, index


@one_blas_thread
def centile(fit: Estimate, data: Any, y: Any) -> pd.Series:
    """What ``fits.centile()`` runs: linear between each row's sorted quantiles."""
    if len(fit.taus) < 2:
        raise InputError("A centile needs several quantiles. Fit with tau=[0.03, 0.5, 0.97], say.")
    X, y, index = encode_with_response(fit.model, data, y, fit.row_effects)
    taus, coefs, found = np.array(fit.taus), fit.coefs, np.empty(len(y))
    for rows in _chunks(len(y), len(taus)):
        gaps = np.sort(_gaps(fit.predict_rows, coefs, X[rows], y[rows]), axis=1)
        below, not_above = (gaps < 0.0).sum(axis=1), (gaps <= 0.0).sum(axis=1)
        # The neighbours of the response, or the first and the last quantile that equal it.
        ends = np.clip([not_above - 1, below], 0, len(taus) - 1)
        low, high = gaps[np.arange(len(gaps)), ends]
        share = np.divide(low, low - high, out=np.full(len(gaps), 0.5), where=low < high)
        between = taus[ends[0]] + share * (taus[ends[1]] - taus[ends[0]])
        cases = [np.isnan(gaps[:, -1]), not_above == 0, below == len(taus)]
        found[rows] = np.select(cases, [np.nan, 0.0, 1.0], between)
    centiles = pd.Series(found, index, name="centile")
    under, over = np.count_nonzero(found == 0.0), np.count_nonzero(found == 1.0)
    centiles.attrs["notes"] = [
        f"The centile is 0 for {under:,} rows below the quantile at tau = {taus[0]:g}, and 1 for "
        f"{over:,} above that at {taus[-1]:g}. The fits do not say how far beyond they lie."
    ] * bool(under or over)
    return centiles


@one_blas_thread
def process_centile(model: Model, knots: Floats, coefs: Floats, data: Any) -> pd.Series:
    """The length of the tau whose quantiles lie below the response, and half of those on it."""
    X, y, index = encode_with_response(model, data, None)
    lengths, found = np.diff(knots), np.empty(len(y))
    for rows in _chunks(len(y), len(coefs)):
        signs = np.sign(_gaps(Estimate.predict_rows, coefs, X[rows], y[rows]))
        below, above = (1.0 - signs) @ lengths, (1.0 + signs) @ lengths
        found[rows] = below / (below + above)
    return pd.Series(found, index, name="centile")


@one_blas_thread
def score(fit: Estimate, data: Any, y: Any, weights: Any) -> Any:
    """What ``fit.score()`` runs."""
    model, coefs, taus = fit.model, fit.coefs, np.array(fit.taus)
    X, y, index = encode_with_response(model, data, y, fit.row_effects)
    if weights is not None:
        table = pd.DataFrame(index=index)
        if model.design is not None and data is None:
            weights = model.design.per_row(weights, "weights")
        elif model.design is not None:
            weights = per_row(weights, "weights", as_frame(data), None).to_numpy()
        shares = read_weights(weights, table, None)
    elif data is None and model.weights is not None:
        shares = model.with_weightless(model.weights, 0.0)
    else:
        shares = np.ones(len(y))
    total, weight = np.zeros(len(coefs)), 0.0
    for rows in _chunks(len(y), len(coefs)):
        residuals = y[rows] - fit.predict_rows(X[rows], coefs)
        kept = ~np.isnan(residuals).any(axis=1) & (shares[rows] > 0.0)
        residuals, own = residuals[kept], shares[rows][kept]
        total += own @ (residuals * (taus - (residuals < 0.0)) if taus.size else residuals**2)
        weight += own.sum()
    if not weight:
        raise InputError("There is no complete row of positive weight to score.")
    if fit.several:
        return pd.Series(total / weight, pd.Index(taus, name="tau"), name="score")
    return float(total[0] / weight)


def _chunks(rows: int, fits: int) -> list[slice]:
    size = 1 + _CELLS // fits
    return [slice(start, start + size) for start in range(0, rows, size)]


def _gaps(predict: PredictRows, coefs: Floats, X: Floats, y: Floats) -> Floats:
    """Each quantile less the response, and exactly zero where only rounding parts them."""
    gaps = predict(X, coefs) - y
    gaps[np.abs(gaps) <= rounding_of(predict, X, coefs)] = 0.0
    return gaps
