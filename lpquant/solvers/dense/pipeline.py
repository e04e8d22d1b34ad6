"""The path of one fit: condition, guess, screen, solve, verify.

The first step is done once for all fits, by `Problem`. A small problem keeps all its rows, and so
needs only the last two.
"""

import math
from contextlib import suppress

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.constants import MOST_ROWS_FOR_R_VERTEX
from lpquant.solvers.dense import screening
from lpquant.solvers.dense.highs import MOST_ROWS_FOR_WHOLE_LP, solve_with_highs
from lpquant.solvers.dense.simplex import barrodale_roberts
from lpquant.solvers.dense.working_set import Stalled, Subset, WorkingSet
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# A check keeps the rows within this share of the screening radius: enough to mend a near miss.
_CHECKED_RADIUS = 1 / 16
# A start from a tau less than this away is close to the optimum.
_CLOSE_STEP = 0.1


class Unbounded(SolverError):
    """The linear term of a loss outweighs its rows, so that it falls without end."""


def fit(
    problem: Problem,
    solver: str,
    sample: Subset | None,
    keep_fitted: bool,
    tau: float,
    start: Floats | None = None,
    step: float = 1.0,
) -> Solution:
    """The certified optimum. `start` is from a tau `step` away; without a `sample`, all rows stay.

    Each failure doubles the share that is kept, so the loop ends at the latest with all the rows.
    """
    if sample is None:
        return _on_all_rows(problem, tau, solver, start, step < _CLOSE_STEP, keep_fitted)

    # 2. Guess: the start if it is close, or else the fit to a sample.
    share = screening.share_to_keep(problem, tau)
    if start is not None and (from_start := screening.share_after_step(problem, step)) < share:
        best, share = start, from_start
    else:
        working = WorkingSet(problem, sample, tau, problem.start if start is None else start)
        with suppress(Stalled):  # A guess needs no certificate.
            working.solve(close=False)
        best = working.coef

    fitted, least = work_array(problem.n) if keep_fitted else ABSENT, math.inf
    while True:
        # 3. Screen: keep the rows near the best plane so far.
        radius, next_share = screening.radius_holding(problem, sample, best, share), 2.0 * share
        working = screening.screen(problem, tau, best, radius, share)
        least = min(least, working.whole_loss())

        # 4. Solve on those rows.
        while working.count < problem.n and working.solve(solver, canonical=True) and share < 1.0:
            if not fitted.size and screening.extends_to_all(working):
                return working.solution(fitted)
            candidate = working.candidate()
            del working  # Fits that share the next pass need the memory.

            # 5. Verify on all rows.
            radius_checked = _CHECKED_RADIUS * radius
            working = screening.screen(problem, tau, candidate.coef, radius_checked, share, fitted)
            if working.certify_from(candidate):
                return working.solution(fitted)
            promising = (loss := working.whole_loss()) < least or math.inf in working.screened.band
            if loss < least:
                best, least = candidate.coef, loss
            share, radius = 2.0 * share, 2.0 * radius
            if not promising:
                break

        if working.count == problem.n:
            if not working.solve(solver, canonical=True):
                raise _no_optimum(problem)
            return working.solution(working.fitted[: fitted.size])
        share = max(share, next_share)


def _on_all_rows(
    problem: Problem, tau: float, solver: str, start: Floats | None, close: bool, keep_fitted: bool
) -> Solution:
    wants_r_vertex = (
        solver == "auto" and problem.n <= MOST_ROWS_FOR_R_VERTEX and problem.extra is None
    )
    start = np.zeros(problem.p) if solver == "br" else problem.start if start is None else start
    working = WorkingSet(problem, Subset.of(problem), tau, start)
    if solver == "br":
        solved = working.settle(barrodale_roberts(working.program, problem.conditioner.matrix))
    elif solver == "cvxpy" and (problem.n or len(working.y)) <= MOST_ROWS_FOR_WHOLE_LP:
        solved = working.settle(solve_with_highs(working.program))
    else:
        solved = working.solve(solver, close, canonical=not wants_r_vertex)
    if not solved:
        raise _no_optimum(problem)
    solution = working.solution(working.fitted[: problem.n] if keep_fitted else ABSENT)
    if wants_r_vertex and not solution.unique:
        return _on_all_rows(problem, tau, "br", None, False, keep_fitted)
    return solution._replace(solver=solver) if solver == "br" else solution


def _no_optimum(problem: Problem) -> SolverError:
    if problem.extra is not None and problem.extra.linear.size:
        return Unbounded("The loss has no minimum: its linear term outweighs its rows.")
    return SolverError(
        "No optimum was found: the columns are too nearly collinear for double precision. "
        "Remove or centre the columns that nearly repeat others."
    )
