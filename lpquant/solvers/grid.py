"""Many quantiles: walk outward from the middle, each fit starting where its neighbours point."""

from collections.abc import Callable, Sequence

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# Fits at tau, from a start that is carried over from a tau so far away.
Fit = Callable[[float, Floats | None, float], Solution]

# What a start of unknown origin counts as.
_USUAL_STEP = 0.02
# A fit on fewer cells is mostly Python, which threads do not speed up. On more, it threads itself.
_CELLS_FOR_THREADS = range(50_000, 4_000_000)


def walk(
    fit: Fit, problem: Problem, taus: Sequence[float], starts: Sequence[Floats] | None
) -> list[Solution]:
    """The fits at all taus, in their order."""
    if problem.conditioner.stages:  # Starts are in the original columns, not the straightened.
        return [fit(tau, None, 1.0) for tau in taus]
    if starts is not None:
        return [fit(tau, start, _USUAL_STEP) for tau, start in zip(taus, starts, strict=True)]

    def outward(levels: Sequence[float]) -> list[Solution]:
        found: list[Solution] = []
        for tau in levels:
            found.append(fit(tau, *_extrapolated(found, tau)))
        return found

    ordered = sorted(set(taus))
    middle = len(ordered) // 2
    halves = [ordered[:middle][::-1], ordered[middle:]]
    threaded = problem.n * problem.p in _CELLS_FOR_THREADS
    lower, upper = map_in_threads(outward, halves) if threaded else map(outward, halves)
    by_tau = {solution.tau: solution for solution in lower + upper}
    return [by_tau[tau] for tau in taus]


def _extrapolated(found: list[Solution], tau: float) -> tuple[Floats | None, float]:
    """A start on the line through the last two fits, in logit τ, where tails are near straight."""
    if len(found) < 2:
        return None, 1.0
    before, last = found[-2:]
    logits = [np.log(level / (1.0 - level)) for level in (before.tau, last.tau, tau)]
    reach = (logits[2] - logits[1]) / (logits[1] - logits[0] or np.inf)
    if not 0.0 < reach < 3.0:
        return None, 1.0
    return last.coef + reach * (last.coef - before.coef), abs(tau - last.tau) * reach
