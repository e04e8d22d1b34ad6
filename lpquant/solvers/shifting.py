"""A response less a plane near it: the same problem, with digits to spare for its residuals.

Rounding is judged against the size of the response. Where that dwarfs the residuals, as Unix time
does, rows that are merely near a plane would count as on it.
"""

import math
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.kernels import accurate_residuals
from lpquant.solvers.problem import Problem
from lpquant.solvers.rows import ArrayRows, Block
from lpquant.solvers.sharing import ChangedRows, StoredRows
from lpquant.solvers.solution import Solution

# A response this many times the usual residual leaves the residuals under eight digits.
HUGE = 1e6


def residual_parts(block: Block, coef: Floats) -> tuple[Floats, Floats]:
    """y − Xβ in twice the precision, as the sum of a high and a low part."""
    high, low = np.empty(block.y.size), np.empty(block.y.size)
    accurate_residuals(block.X, block.y, coef, high, low)
    return high, low


def residuals_of(block: Block, coef: Floats) -> Floats:
    """y − Xβ, rounded once."""
    return np.add(*residual_parts(block, coef))


def dwarfs_residuals(problem: Problem, solution: Solution) -> bool:
    """Whether the response is huge beside its mean residual. This takes no pass over the rows."""
    residual = solution.objective / problem.total_weight / min(solution.tau, 1.0 - solution.tau)
    return 0.0 < HUGE * residual < math.sqrt(problem.gram[-1, -1] / problem.n) < math.inf


def less_plane(problem: Problem, coef: Floats) -> Problem:
    """The problem of y − Xβ, whose optima are those of y less β."""
    rest = copy(problem)
    rest.start = np.zeros(problem.p)
    if isinstance(problem.rows, StoredRows):
        rest.rows = ChangedRows(problem.rows, partial(_less_plane, coef))
    else:
        rest.y = residuals_of(Block(problem.X, problem.y, ABSENT, 0), coef)
        rest.rows = ArrayRows(rest.X, rest.y, rest.weights)
    return rest


def _less_plane(coef: Floats, block: Block) -> Block:
    return replace(block, y=residuals_of(block, coef))


def moved(solution: Solution, origin: Problem, target: Problem, step: Floats) -> Solution:
    """A solution of `origin` as one of `target`, whose response is higher by X·step."""
    residuals = solution.residuals(origin) if origin.in_memory else ABSENT
    return solution._replace(
        coef=solution.coef + step, fitted=target.y - residuals, refined_residuals=residuals
    )
