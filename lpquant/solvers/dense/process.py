"""The optimum at every tau, by parametric pivots outwards from the median.

The loss at τ is the loss at ½ plus (τ − ½)·Σ w·r, so a change of tau is a tilt by Σ w·z.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import ABSENT, ROUNDING, Floats, ignoring_underflow
from lpquant.runtime.progress import Progress
from lpquant.solvers.constants import ON_PLANE
from lpquant.solvers.dense.parametric import Path, at_solution, branch
from lpquant.solvers.dense.program import Vertex
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.dense.working_set import Subset, WorkingSet
from lpquant.solvers.loss import check_loss
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import has_wide_weights, level_weights, near_zero

MOST_CELLS, MOST_COLUMNS = 1_000_000, 200
# Knots closer than this, to each other or to 0 or 1, cannot be told apart.
_SAME_TAU = 1e-12
# A loss that turns unbounded this near to tau = 0 or 1 has reached that end, but for rounding.
_AT_END = 1e-9


class Process(NamedTuple):
    """coef[k] is optimal from knots[k] to knots[k + 1]. `objective` is the loss at each knot."""

    knots: Floats
    coef: Floats
    objective: Floats


class _Piece(NamedTuple):
    """A plane, optimal until tau is `until` away from ½, and Σ w·r there."""

    until: float
    coef: Floats
    residual_sum: float


def check_size(n: int, p: int) -> None:
    """Refuse a process that would take many minutes."""
    if n * p > MOST_CELLS or p > MOST_COLUMNS:
        raise InputError(
            f"The whole process is limited to {MOST_COLUMNS} columns and to {MOST_CELLS:,} cells "
            f"(rows times columns), but the design has {n:,} rows and {p:,} columns. Fit a grid "
            "instead, such as rq(formula, data, tau=np.arange(1, 100) / 100)."
        )


@ignoring_underflow
def solve_process(problem: Problem) -> Process:
    """Every tau at which the coefficients change, and the certified fits between them.

    Examples
    --------
    >>> process = solve_process(Problem(np.ones((4, 1)), np.array([3.0, 1.0, 3.0, 7.0])))
    >>> process.knots.tolist(), process.coef.ravel().tolist()
    ([0.0, 0.25, 0.75, 1.0], [1.0, 3.0, 7.0])
    """
    check_size(problem.n, problem.p)
    problem = level_weights(problem) if has_wide_weights(problem) else problem
    problem, (start,), origin = near_zero(problem, solve(problem, [0.5], "simplex"))
    median = at_solution(problem, start)
    with Progress("Following tau", total=1.0) as progress:
        below, above = (_half(branch(median), side, progress) for side in (-1.0, 1.0))
    knots = 0.5 + np.concatenate([-below[::-1, 0], [0.0], above[:, 0]])
    pieces = np.concatenate([below[::-1], above])
    residual_sums, coef = pieces[:, 1], pieces[:, 2:]

    # The least loss is piecewise linear in tau, with slope Σ w·r.
    rises = np.diff(knots) * residual_sums
    down, up = -np.cumsum(rises[: len(below)][::-1]), np.cumsum(rises[len(below) :])
    objective = np.maximum(median.loss + np.concatenate([down[::-1], [0.0], up]), 0.0)
    objective[[0, -1]] = _end_loss(problem, coef[0], 0.0), _end_loss(problem, coef[-1], 1.0)

    kept = np.flatnonzero(np.diff(knots) > _SAME_TAU)
    same = np.isclose(coef[kept[1:]], coef[kept[:-1]], rtol=ROUNDING, atol=0.0).all(axis=1)
    kept = kept[np.append(True, ~same)]
    ends = np.concatenate([[0], kept[1:], [-1]])
    return Process(knots[ends], origin + coef[kept], objective[ends])


def _half(whole: WorkingSet, side: float, progress: Progress) -> Floats:
    """A line for each plane from the median outwards: `until`, Σ w·r, then the coefficients."""
    lines, reached = [], 0.0
    for until, coef, residual_sum in _pieces(whole, side):
        lines.append(np.concatenate([[until, residual_sum], coef]))
        progress.advance(until - reached)
        reached = until
    return np.array(lines)


def _pieces(whole: WorkingSet, side: float) -> Iterator[_Piece]:
    """Pivot among the rows near the plane, and choose them anew before any other could cross it."""
    problem = whole.problem
    weights = problem.row_weights
    tilt = side * np.einsum("ji,i->j", whole.program.columns, weights)
    weighted_row = np.einsum("ij,i->j", whole.straight, weights)
    at, widening = 0.0, 1.0
    while True:
        window, radius = _window(whole, widening)
        anchor = whole.coef
        anchor_sum = np.einsum("i,i", weights, whole.program.residuals)
        path, widening = Path(window, tilt, at), 2.0 * widening
        while True:
            at, coef, basis = path.at, window.original_coef(), window.vertex.basis.copy()
            residual_sum = float(anchor_sum - np.einsum("j,j", weighted_row, window.coef - anchor))
            knot = path.cross(0.5 - _SAME_TAU)
            if knot is None or (not knot.bounded and radius == math.inf):
                if knot is not None and knot.at < 0.5 - _AT_END:
                    raise _lost(0.5 + side * knot.at)
                yield _Piece(0.5, coef, residual_sum)
                return
            # A row's residual changes by at most its norm times the length of the move.
            if not (knot.bounded and np.hypot.reduce(window.program.shift) < radius):
                break
            yield _Piece(knot.at, coef, residual_sum)
            widening = 1.0
        whole.program.linear = at * tilt
        if not whole.settle(Vertex(whole.program, window.row_numbers()[basis])):
            raise _lost(0.5 + side * at)


def _window(whole: WorkingSet, widening: float) -> tuple[WorkingSet, float]:
    """The rows within some distance |r|/ℓ of the plane, and that distance."""
    problem, program = whole.problem, whole.program
    count = widening * (2.0 * math.sqrt(problem.n * problem.p) + 20 * problem.p + whole.on_plane)
    if 3.0 * count > problem.n:
        return whole, math.inf
    radius = max(program.radius_holding(count), math.sqrt(ON_PLANE))
    near, rows = program.screened((radius, radius), np.maximum(program.norms, math.sqrt(ON_PLANE)))
    weights = ABSENT if problem.weights is None else problem.weights[rows]
    subset = Subset(problem.X[rows], problem.y[rows], weights, rows)
    window = WorkingSet(problem, subset, 0.5, whole.coef)
    window.program = near
    if not window.settle(Vertex(near, np.searchsorted(rows, whole.vertex.basis))):
        return whole, math.inf
    return window, radius


def _end_loss(problem: Problem, coef: Floats, tau: float) -> float:
    """The loss at tau = 0 or 1, which is exactly zero if the model has an intercept."""
    residuals = problem.y - np.einsum("ij,j->i", problem.X, coef)
    sizes = np.abs(problem.y) + np.einsum("ij,j->i", np.abs(problem.X), np.abs(coef))
    residuals[np.abs(residuals) <= ROUNDING * sizes] = 0.0
    return check_loss(residuals, tau, problem.weights) + 0.0


def _lost(tau: float) -> SolverError:
    return SolverError(
        f"The process could not be followed past tau = {tau:.6g} in double precision. Look for "
        "extreme values or weights, and for columns that are nearly collinear."
    )
