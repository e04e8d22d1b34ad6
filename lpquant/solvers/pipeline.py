"""The path of every fit: condition, guess, screen, solve, verify."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.descent import SIMPLEX, Method, band_around, tail_of
from lpquant.solvers.grid import walk
from lpquant.solvers.problem import Problem
from lpquant.solvers.refinement import with_refinement, with_stored_refinement
from lpquant.solvers.screening import (
    Request,
    Sweep,
    draw_sample,
    radius_holding,
    share_after_step,
    share_to_keep,
    sweep,
)
from lpquant.solvers.selection import Selection, Stalled, Taken
from lpquant.solvers.simplex import barrodale_roberts
from lpquant.solvers.solution import Solution, solution_of
from lpquant.solvers.stored import fits_at_once, gathered
from lpquant.solvers.weighting import with_wide_weights

SOLVERS = ("auto", "simplex", "br", "cvxpy")
# Up to here, "auto" returns R's vertex when there are several optima. R itself turns slow beyond.
MOST_ROWS_FOR_R_VERTEX = 5_000

# A fit that asks for sweeps one by one, so that several fits can share a pass over the rows.
Fitting = Generator[Request, Sweep, Solution]


def solve(
    problem: Problem,
    taus: Sequence[float],
    solver: str = "auto",
    starts: Sequence[Floats] | None = None,
) -> list[Solution]:
    """The certified optimum at each tau. `starts` are coefficients near the answers."""
    if solver not in SOLVERS:
        raise InputError(f"solver must be one of {', '.join(map(repr, SOLVERS))}, not {solver!r}.")
    if problem.n <= MOST_ROWS_FOR_R_VERTEX and not problem.in_memory:
        problem = gathered(problem)
    if problem.weights is None:
        return _solve(problem, taus, solver, starts)
    return with_wide_weights(partial(_solve, taus=taus, solver=solver, starts=starts), problem)


def _solve(
    problem: Problem, taus: Sequence[float], solver: str, starts: Sequence[Floats] | None
) -> list[Solution]:
    if not problem.in_memory:
        return with_stored_refinement(partial(_on_stored_rows, solver), problem, taus)
    plain = _fitter(solver, problem, warm=len(taus) > 4 or starts is not None)
    fit = partial(with_refinement, plain, partial(_fitter, solver), problem)
    return [fit(taus[0])] if len(taus) == 1 and starts is None else walk(fit, problem, taus, starts)


def _on_stored_rows(
    solver: str, problem: Problem, sample: Taken, taus: Sequence[float]
) -> list[Solution]:
    fittings = [_on_screened_rows(problem, sample, solver, tau) for tau in taus]
    size = fits_at_once(problem)
    groups = (fittings[i : i + size] for i in range(0, len(fittings), size))
    return [solution for group in groups for solution in _in_shared_passes(problem, group)]


def _fitter(solver: str, problem: Problem, warm: bool = False) -> Callable[..., Solution]:
    """A function that fits rows in memory at a tau, and from a start if it is given one."""
    if solver != "br" and _worth_screening(problem, warm):
        return partial(_screened_alone, problem, draw_sample(problem), solver)
    return partial(_on_all_rows, problem, solver)


def _worth_screening(problem: Problem, warm: bool) -> bool:
    return problem.n > MOST_ROWS_FOR_R_VERTEX and share_to_keep(problem, 0.5) < (
        0.5 if warm else 0.35
    )


def method_of(solver: str) -> tuple[Method, str]:
    if solver != "cvxpy":
        return SIMPLEX, "simplex"
    from lpquant.solvers.highs import CVXPY

    return CVXPY, solver


def _on_all_rows(
    problem: Problem, solver: str, tau: float, start: Floats | None = None, step: float = 1.0
) -> Solution:
    weights = ABSENT if problem.weights is None else problem.weights
    everything = Taken(problem.X, problem.y, weights, None)
    small = problem.n <= MOST_ROWS_FOR_R_VERTEX and problem.extra is None
    wants_r_vertex = solver == "auto" and small
    if solver == "br":
        selection, name = Selection(problem, everything, tau, np.zeros(problem.p)), solver
        solved = selection.settle(barrodale_roberts(selection.program, problem.conditioner.matrix))
    else:
        method, name = method_of(solver)
        selection = Selection(problem, everything, tau, problem.start if start is None else start)
        solved = selection.solve(method, step < 0.1, method is SIMPLEX and not wants_r_vertex)
    if not solved:
        raise _no_optimum()
    solution = solution_of(selection, name, selection.loss, selection.fitted[: problem.n])
    if wants_r_vertex and not solution.unique:
        return _on_all_rows(problem, "br", tau)
    return solution


def _screened_alone(problem: Problem, *arguments: Any) -> Solution:
    return _in_shared_passes(problem, [_on_screened_rows(problem, *arguments)])[0]


def _on_screened_rows(
    problem: Problem,
    sample: Taken,
    solver: str,
    tau: float,
    start: Floats | None = None,
    step: float = 1.0,
) -> Fitting:
    """Screen around a guess, solve the rows that are kept, and check the answer on all rows.

    A failure doubles the share that is kept, so the loop ends at the latest with all of them.
    """
    method, name = method_of(solver)
    share = share_to_keep(problem, tau)
    if start is not None and (share_from_start := share_after_step(problem, step)) < share:
        best, share = start, share_from_start
    else:
        best = _guess(problem, sample, tau, problem.start if start is None else start)
    fitted = np.empty(problem.n) if problem.in_memory else ABSENT

    best_loss, candidate = math.inf, None
    while True:
        if candidate is None:
            radius = radius_holding(problem, sample, best, share)
            request = Request(tau, best, band_around(radius, tail_of(tau), share), ABSENT)
        else:  # A check. The few rows that it keeps are enough to mend a near miss.
            request = Request(
                tau, candidate.coef, band_around(radius / 16, tail_of(tau), share), fitted
            )
        swept = yield request
        selection = swept.selection(problem, request)
        if candidate is not None and selection.certify_from(candidate):
            return solution_of(selection, name, swept.loss, fitted)

        loss = swept.loss + selection.loss_of_extra_rows()
        if improved := loss < best_loss:
            best, best_loss = request.coef, loss
        everything = selection.count == problem.n
        promising = improved or everything or candidate is None or math.inf in request.band
        solved = promising and selection.solve(method, close=True, canonical=method is SIMPLEX)
        if everything:
            if not solved:
                raise _no_optimum()
            return solution_of(selection, name, selection.loss, selection.fitted[: fitted.size])
        if candidate is not None or not solved:
            share, radius = 2.0 * share, 2.0 * radius
        candidate = selection.candidate() if solved and share < 1.0 else None
        del swept, selection  # Other fits need the memory before the next pass.


def _guess(problem: Problem, sample: Taken, tau: float, start: Floats) -> Floats:
    selection = Selection(problem, sample, tau, start)
    with suppress(Stalled):  # A guess needs no certificate.
        selection.solve(SIMPLEX, close=False)
    return selection.coef


def _in_shared_passes(problem: Problem, fittings: list[Fitting]) -> list[Solution]:
    solutions: dict[int, Solution] = {}
    requests = {k: next(fitting) for k, fitting in enumerate(fittings)}
    while requests:
        sweeps = sweep(problem, list(requests.values()))
        for k in list(requests):
            try:
                requests[k] = fittings[k].send(sweeps.pop(0))
            except StopIteration as finished:
                solutions[k] = finished.value
                del requests[k]
    return [solutions[k] for k in range(len(fittings))]


def _no_optimum() -> SolverError:
    return SolverError(
        "No optimum was found: the columns are too nearly collinear for double precision. "
        "Remove or centre the columns that nearly repeat others."
    )
