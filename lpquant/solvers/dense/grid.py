"""Many quantiles of one problem, which share a sample and either their passes or their starts."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.dense import pipeline
from lpquant.solvers.dense.screening import draw_sample, fits_at_once, is_worth_screening
from lpquant.solvers.dense.working_set import Stalled
from lpquant.solvers.problem import Problem
from lpquant.solvers.sharing import in_step

# How far away in tau a start of unknown origin counts as.
_USUAL_STEP = 0.02
# A fit on fewer cells is mostly Python, which threads do not speed up. On more, it threads itself.
_CELLS_FOR_THREADS = range(50_000, 4_000_000)
# A line through two fits is followed for at most this many times their distance.
_FARTHEST_REACH = 3.0


def fit_each(
    problem: Problem, taus: Sequence[float], solver: str, starts: Sequence[Floats] | None = None
) -> list[Any]:
    """The `Solution` at each tau, or else the `Stalled` that stopped it."""
    warm = len(taus) > 4 or starts is not None
    screened = not problem.in_memory or (solver != "br" and is_worth_screening(problem, warm))
    sample = draw_sample(problem) if screened else None
    # Fitted values come free with the last check, and are kept while they are smaller than X.
    keep_fitted = problem.in_memory and len(taus) <= problem.p
    if len(taus) == 1 and starts is None:
        return [_attempt(problem, solver, sample, keep_fitted, taus[0])]
    fit = partial(_attempt, problem, solver, sample, keep_fitted)
    if not problem.in_memory:
        return in_step(problem.rows, fit, taus, fits_at_once(problem))
    # Starts are in the original columns, so they are of no use for straightened ones.
    if problem.conditioner.stages:
        return list(map(fit, taus))
    if starts is not None:
        return list(map(fit, taus, starts, repeat(_USUAL_STEP)))

    ordered, outward = sorted(set(taus)), partial(_outward, fit)
    middle = len(ordered) // 2
    halves = [ordered[:middle][::-1], ordered[middle:]]
    threaded = problem.n * problem.p in _CELLS_FOR_THREADS
    lower, upper = map_in_threads(outward, halves) if threaded else map(outward, halves)
    return list(map((lower | upper).get, taus))


def _attempt(*arguments: Any) -> Any:
    try:
        return pipeline.fit(*arguments)
    except Stalled as stalled:
        return stalled


def _outward(fit: Callable[..., Any], taus: Sequence[float]) -> dict[float, Any]:
    found: dict[float, Any] = {}
    for k, tau in enumerate(taus):
        earlier = taus[max(k - 2, 0) : k]
        found[tau] = fit(tau, *_extrapolated(earlier, [found[t].coef for t in earlier], tau))
    return found


def _extrapolated(
    taus: Sequence[float], coefs: Sequence[Floats], tau: float
) -> tuple[Floats | None, float]:
    """A start on the line through two fits, in logit τ, where tails are near straight.

    With it comes how far away in tau it counts as.
    """
    if len(taus) < 2:
        return None, 1.0
    logits = [np.log(level / (1.0 - level)) for level in (*taus, tau)]
    reach = (logits[2] - logits[1]) / (logits[1] - logits[0] or np.inf)
    if not 0.0 < reach < _FARTHEST_REACH:
        return None, 1.0
    return coefs[1] + reach * (coefs[1] - coefs[0]), abs(tau - taus[1]) * reach
