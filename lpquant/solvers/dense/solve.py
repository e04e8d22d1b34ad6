"""The way in to the dense solver: fit, and fit again in other terms where rounding calls for it."""

from collections.abc import Sequence
from contextvars import Context

import numpy as np

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import Floats, ignoring_underflow
from lpquant.solvers import restating
from lpquant.solvers.constants import MOST_ROWS_FOR_R_VERTEX
from lpquant.solvers.dense.grid import fit_each
from lpquant.solvers.dense.working_set import Stalled
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

SOLVERS = ("auto", "simplex", "br", "cvxpy")


def solve(
    problem: Problem,
    taus: Sequence[float],
    solver: str = "auto",
    starts: Sequence[Floats] | None = None,
) -> list[Solution]:
    """The certified optimum at each tau. `starts` are coefficients near the answers."""
    check_solver(solver)
    if problem.in_memory and problem.weights is None:
        # A new context has NumPy's default of ignoring underflow, and costs a small fit less.
        return Context().run(_refined, problem, taus, solver, starts)
    return _with_any_weights(problem, taus, solver, starts)


def check_solver(solver: object) -> None:
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise InputError(f"solver must be one of {', '.join(map(repr, SOLVERS))}, not {solver!r}.")


def minimize(loss: Loss, start: Floats | None = None, solver: str = "simplex") -> Solution:
    """The certified minimum of any dense loss of full rank, or `Unbounded` if it has none.

    All rows count as extra rows, so `extra_residuals` and `extra_duals` have a value for each.

    Examples
    --------
    >>> loss = Loss.of_quantile(np.ones((3, 1)), np.array([1.0, 2.0, 9.0]), 0.5)
    >>> best = minimize(loss._replace(linear=np.array([1.0])))
    >>> best.coef, best.extra_residuals
    (array([9.]), array([-8., -7.,  0.]))
    """
    return solve(Problem.of(loss), [0.5], solver, None if start is None else [start])[0]


@ignoring_underflow
def _with_any_weights(
    problem: Problem, taus: Sequence[float], solver: str, starts: Sequence[Floats] | None
) -> list[Solution]:
    if problem.n <= MOST_ROWS_FOR_R_VERTEX and not problem.in_memory:
        parts = problem.rows.map(lambda block: (block.X, block.y, block.weights))
        problem = problem.on_arrays(*map(np.concatenate, zip(*parts, strict=True)))
    wide = restating.has_wide_weights(problem)
    try:
        solutions = _refined(problem, taus, solver, starts)
        if not (wide and restating.light_rows_decide(problem, solutions)):
            return solutions
    except SolverError:
        if not wide:
            raise
    levelled = restating.level_weights(problem)
    return restating.from_level_weights(problem, _refined(levelled, taus, solver, starts))


def _refined(
    problem: Problem, taus: Sequence[float], solver: str, starts: Sequence[Floats] | None
) -> list[Solution]:
    """Iterative refinement: where a plane is far from zero, fit its residuals and add the two."""
    found = fit_each(problem, taus, solver, starts)
    if len(found) == 1 and not _is_blurred(problem, found[0]):
        return found
    waiting = [k for k, fit in enumerate(found) if _is_blurred(problem, fit)]
    while waiting:  # One origin nearly always serves every tau. It always serves its own.
        first = found[waiting[0]]
        rest = restating.less_plane(problem, first.coef)
        again = dict(zip(waiting, fit_each(rest, [taus[k] for k in waiting], solver), strict=True))
        for k, fit in again.items():
            if k == waiting[0] and isinstance(fit, Stalled):
                raise fit
            if k == waiting[0] or not _is_blurred(rest, fit):
                found[k] = restating.moved(fit, first.coef)._replace(height=found[k].height)
        waiting = [k for k in waiting[1:] if _is_blurred(rest, again[k])]
    return found


def _is_blurred(problem: Problem, fit: Solution | Stalled) -> bool:
    return isinstance(fit, Stalled) or restating.is_far(problem, fit)
