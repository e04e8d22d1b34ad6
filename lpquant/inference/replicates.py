"""Covariances from refits under other weights: a survey's replicates, or resampled blocks."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.bootstrap import LOST_LEVEL, TRACE
from lpquant.inference.clusters import Clusters
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.methods import check_choice, check_flag
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import Progress

_TYPES = {
    "brr": "balanced half-samples (BRR)",
    "fay": "Fay's half-samples",
    "sdr": "successive differences",
    "bootstrap": "bootstrap",
    "jk1": "jackknife (JK1)",
}
_WEIGHTS_AT_ONCE = 2**23
# So many rows, evenly spaced, show how the replicate weights were made.
_PROBED_ROWS = 4000
# Files round their weights, so two multiples of the full weight this close are the same.
_SAME_MULTIPLE = 0.01


class Replication(NamedTuple):
    """The variance is `scale`·Σ(b_k − centre)², where b_k is the fit under `weights`(k).

    The centre is the fit itself if `mse`, and otherwise the mean of the b_k.
    """

    weights: Callable[[int], Floats]
    size: int
    scale: float
    df: int
    se: str
    description: str
    mse: bool = False
    notes: Sequence[str] = ()


def replicate_covariance(
    refits: Callable[[Floats], Floats], coefs: Floats, weights: Floats, plan: Replication
) -> Covariance:
    """`refits` takes a line of weights for each replicate, and gives NaN for one with no fit."""
    found, mended, at_once = [], 0, 1 + _WEIGHTS_AT_ONCE // weights.size
    with Progress("Refitting", total=plan.size) as progress:
        for first in range(0, plan.size, at_once):
            lines = np.array([*map(plan.weights, range(first, min(first + at_once, plan.size)))])
            found.append(own := refits(lines))
            if (lost := np.isnan(own).any(axis=(1, 2))).any():
                own[lost] = refits(np.maximum(lines[lost], TRACE * weights))
            mended += int(lost.sum())
            progress.advance(len(lines))
    notes = [*plan.notes, *[f"{mended:,} of {plan.size:,} replicates {LOST_LEVEL}"] * bool(mended)]
    variances = [
        _variance(draws, coef, plan, notes)
        for draws, coef in zip(np.concatenate(found).swapaxes(0, 1), coefs, strict=True)
    ]
    names = [plan.se] * len(coefs)
    return Covariance(variances, plan.df, names, plan.description, None, plan.df + 1)


def _variance(draws: Floats, coef: Floats, plan: Replication, notes: Sequence[str]) -> Variance:
    if failed := np.isnan(draws).any(axis=1).sum():
        return Variance.unavailable(f"{failed:,} of {plan.size:,} replicates had no solution")
    moves = np.where(np.abs(draws - coef) > ROUNDING * np.abs(coef), draws - coef, 0.0)
    moves -= 0.0 if plan.mse else moves.mean(axis=0)
    units = np.abs(moves).max(axis=0)
    factor = math.sqrt(plan.scale) * moves / np.where(units, units, 1.0)
    reason = "every replicate gives the same estimate"
    return Variance(factor, np.diag(units), reason=reason, notes=notes)


def moving_blocks(times: Clusters, length: int, generator: np.random.Generator) -> Floats:
    """How often each row is drawn, in blocks of consecutive times that wrap around the end."""
    starts = generator.integers(times.count, size=-(-times.count // length))
    drawn = np.add.outer(starts, np.arange(length)).ravel()[: times.count] % times.count
    return np.bincount(drawn, minlength=times.count)[times.codes].astype(float)


def survey_replication(
    columns: Sequence[Floats], full: Floats, kind: Any, fay: Any, mse: Any
) -> Replication:
    """The plan for a survey's replicate weights, each of which takes the place of `full`."""
    count, probed = len(columns), slice(None, None, 1 + full.size // _PROBED_ROWS)
    multiples = np.array([own[probed] / full[probed] for own in columns])
    if not 0.5 < multiples.mean() < 2.0:
        raise InputError(
            f"The replicate weights are on average {multiples.mean():.3g} times the fit's own. "
            "Fit with the survey's full weights, and if the replicates are factors, multiply them "
            "by those weights."
        )
    check_flag("mse", mse := False if mse is None else mse)
    if fay is not None and not (isinstance(fay, Real) and 0 <= float(fay) < 1):
        raise InputError(f"fay must be at least 0 and less than 1, such as 0.5, not {fay!r}.")
    if told := (kind is not None or fay is not None):
        kind = "fay" if kind is None else kind.lower() if isinstance(kind, str) else kind
        check_choice("replicate_type", kind, _TYPES)
        if (kind == "fay") != (fay is not None):
            raise InputError("replicate_type='fay' needs fay=, such as 0.5, and no other takes it.")
    else:
        kind, fay = _recognise(multiples)
    scale = {
        "brr": 1 / count,
        "fay": 1 / (count * (1 - (fay or 0)) ** 2),
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
        "jk1": (count - 1) / count,
    }[kind]
    # Under any scheme, a total of one row has about its square as its variance.
    spread, notes = scale * count * np.mean((multiples - 1.0) ** 2), []
    if not 0.5 < spread < 2.0:
        notes.append(
            f"The replicate weights vary {math.sqrt(spread):.2g} times as much as is usual for "
            f"{_TYPES[kind]}. Check replicate_type against the survey's documentation."
        )
    name = _TYPES[kind] + f" with coefficient {fay or 0:g}" * (kind == "fay")
    description = f"{count:,} replicate weights, {name}{', as their values show' * (not told)}"
    sizes = np.linalg.svd(multiples, compute_uv=False)
    df = max(int(np.count_nonzero(sizes > 1e-5 * sizes[0])) - 1, 1)  # Their rank, as in R's survey.
    return Replication(columns.__getitem__, count, scale, df, "replicates", description, mse, notes)


def _recognise(multiples: Floats) -> tuple[str, float | None]:
    """The scheme, where the weights still show it. Calibration blurs them, and it must be told."""
    count, steps = len(multiples), np.abs(multiples - 1.0)

    def only(*values: float) -> bool:
        near = [np.abs(steps - value) < _SAME_MULTIPLE for value in values]
        return bool(np.logical_or.reduce(near).all())

    step = round(float(np.median(steps)), 3)
    if only(1.0):
        return "brr", None
    if 0.0 < step < 1.0 and only(step):
        return "fay", round(1.0 - step, 3)
    if only(0.0, math.sqrt(0.5)) and steps.max() > 0.5:
        return "sdr", None
    if only(1.0, 1 / (count - 1)) and ((multiples == 0.0).sum(axis=0) == 1).all():
        return "jk1", None
    if multiples.max() > 2.5 and 0.8 < np.mean(steps**2) < 1.25:
        return "bootstrap", None
    raise InputError(
        "The replicate weights do not show how they were made, which sets the size of the errors. "
        f"Give replicate_type: {', '.join(map(repr, _TYPES))}. The survey's documentation says."
    )
