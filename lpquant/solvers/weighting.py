"""Weights so unequal that the duals of light rows drown in the rounding of heavy ones."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem
from lpquant.solvers.rows import Block
from lpquant.solvers.sharing import ChangedRows, StoredRows
from lpquant.solvers.solution import Solution
from lpquant.solvers.stored import weights_of

# A basis row lighter than this share of the heaviest row has lost that many digits of its dual.
_LIGHT = 1e-4
_BALANCED = 1e-12
_MOST_HALVINGS = 60


def with_wide_weights(
    solve: Callable[[Problem], list[Solution]], problem: Problem
) -> list[Solution]:
    """Solve; and if light rows turn out to decide the fit, solve again with the rows scaled.

    Multiplying a row by s and dividing its weight by s changes no loss, and powers of two do so
    without rounding. Conditioning then gives the directions that light rows decide their own scale.
    """
    if isinstance(problem.rows, StoredRows):
        return _on_stored_rows(solve, problem, problem.rows)
    weights = problem.weights
    assert weights is not None
    light = _LIGHT * weights.max(initial=0.0)
    try:
        solutions = solve(problem)
        if weights.min(initial=light) >= light or all(
            _is_sharp(s, weights, light) for s in solutions
        ):
            return solutions
    except SolverError:
        if weights.min(initial=light) >= light:
            raise
    scales = _scales(weights, weights.max())
    X, y = problem.X * scales[:, None], problem.y * scales
    return [
        s._replace(
            fitted=s.fitted / scales,
            refined_residuals=s.refined_residuals / scales[: s.refined_residuals.size],
            plane_duals=s.plane_duals * scales[s.plane_rows],
        )
        for s in solve(Problem(X, y, weights / scales, extra=problem.extra))
    ]


def _is_sharp(solution: Solution, weights: Floats, light: float) -> bool:
    basis = solution.basis[solution.basis >= 0]
    return solution.certificate.imbalance < _BALANCED and bool((weights[basis] >= light).all())


def _on_stored_rows(
    solve: Callable[[Problem], list[Solution]], problem: Problem, rows: StoredRows
) -> list[Solution]:
    """The same, where looking up a weight costs a pass."""
    heaviest = rows.heaviest()
    light = _LIGHT * heaviest
    with suppress(SolverError):
        solutions = solve(problem)
        # A row weighs at least as much as its dual, which nearly always settles the matter.
        small = [s.plane_rows[np.abs(s.plane_duals) < light] for s in solutions]
        doubtful = np.intersect1d(np.hstack(small), np.hstack([s.basis for s in solutions]))
        if not doubtful.size or weights_of(problem, doubtful).min() >= light:
            return solutions
    scaled = ChangedRows(rows, partial(_scaled_block, heaviest))
    solutions = solve(Problem(problem.X, problem.y, problem.weights, rows=scaled))
    plane = np.unique(np.hstack([s.plane_rows for s in solutions]))
    scales = _scales(weights_of(problem, plane), heaviest)
    return [
        s._replace(plane_duals=s.plane_duals * scales[np.searchsorted(plane, s.plane_rows)])
        for s in solutions
    ]


def _scales(weights: Floats, heaviest: float) -> Floats:
    halvings = np.frexp(heaviest)[1] - np.frexp(weights)[1]
    return np.ldexp(1.0, -np.minimum(halvings, _MOST_HALVINGS))


def _scaled_block(heaviest: float, block: Block) -> Block:
    scales = _scales(block.weights, heaviest)
    return Block(block.X * scales[:, None], block.y * scales, block.weights / scales, block.first)
