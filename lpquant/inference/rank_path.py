"""Where R starts to interpolate a rank interval when the fit with β_j held fixed is not unique.

That happens to `y ~ x` whenever nτ is a whole number. The restricted fit can then change its basis
between two kinks of the loss, and R interpolates from the last such change. Which changes occur
depends on which of the optima is followed: R's vertex at the estimate, kept while it is optimal.
"""

import math

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import (
    BARRODALE_ROBERTS,
    LOWER,
    MOST_ROWS_FOR_R_VERTEX,
    NOISE,
    OPTIMAL,
    TINY,
    UPPER,
)
from lpquant.solvers.dense.parametric import at_solution
from lpquant.solvers.dense.simplex import run_pivots
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.dense.working_set import WorkingSet
from lpquant.solvers.problem import Problem

# The walk stays this share of its length away from the kinks at its two ends.
_MARGIN = 1e-6
# A dual this close to a bound, as a share of its range, is at the bound.
_AT_BOUND = 1e-7
# With a smaller share of distinct responses, rounding would choose R's vertex.
_CONTINUOUS = 0.75


def has_several_paths(past_knot: WorkingSet) -> bool:
    """Whether two duals met their bounds at the knot just crossed, with no tied rows to blame."""
    problem, vertex = past_knot.problem, past_knot.vertex
    if problem.n > MOST_ROWS_FOR_R_VERTEX or past_knot.on_plane > problem.p:
        return False
    lower, upper = past_knot.program.table[[LOWER, UPPER]][:, vertex.basis]
    room = np.minimum(vertex.duals - lower, upper - vertex.duals) / (upper - lower)
    if np.count_nonzero(room < _AT_BOUND) < 2:
        return False
    return np.unique(problem.y).size > _CONTINUOUS * problem.n


def last_change(problem: Problem, tau: float, j: int, estimate: float, kink: float) -> float:
    """The last β_j before `kink` at which a row meets the restricted fit.

    Tied rows would make the path arbitrary, so if there are any on it the answer is `estimate`.
    """
    order = np.lexsort((*problem.X.T, problem.y))  # So that the order of the rows cannot matter.
    X, y = problem.X[order], problem.y[order]
    weights = None if problem.weights is None else problem.weights[order]
    span = kink - estimate
    start = estimate + _MARGIN * span
    restricted = Problem(np.delete(X, j, axis=1), y - start * X[:, j], weights)
    selection = at_solution(restricted, solve(restricted, [tau], "br")[0])
    share = _last_meeting(selection, span * X[:, j])
    return start + share * span if share else estimate


def _last_meeting(selection: WorkingSet, fall: Floats) -> float:
    """Lower the response by s·fall, one meeting at a time. The last s short of 1, or 0 at a tie."""
    program, vertex = selection.program, selection.vertex
    residuals, noise = program.residuals, program.table[NOISE]
    share = 0.0
    while np.count_nonzero(np.abs(residuals) <= noise) <= vertex.basis.size + bool(share):
        plane_fall = np.einsum("j,jk->k", fall[vertex.basis], vertex.edges)
        rates = fall - np.einsum("k,ki->i", plane_fall, program.columns)
        rates[vertex.basis] = 0.0
        nearing = np.flatnonzero(np.sign(rates) == np.sign(residuals))
        steps = residuals[nearing] / rates[nearing]
        step = steps.min(initial=math.inf)
        if share + step > 1.0 - 2.0 * _MARGIN:
            return share
        if share + step == share:
            break
        share += float(step)
        row = nearing[steps.argmin()]
        residuals -= step * rates
        residuals[row] = math.copysign(TINY, -rates[row])
        if run_pivots(program, vertex, BARRODALE_ROBERTS) != OPTIMAL:
            break
    return 0.0
