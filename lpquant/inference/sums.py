"""Values for each row and sums over blocks of rows, in whitened coordinates z = Wx.

Everything here goes through `problem.rows.map`, so the rows need not be in memory. A function that
is sent to the blocks holds the conditioner, but never the problem.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtrs

from lpquant.inference.frequencies import counted, counts_of
from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.blocks import Block, gram_of
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# One number for each row of a block.
RowValues = Callable[[Block], Floats]

# A length under this share of the lengths it came from cannot be told from zero.
NEGLIGIBLE = 2.0**-26
# A vector has a part in some direction if that part is more than this share of its length.
IN_DIRECTION = 1e-6


def weighted(values: Any, block: Block) -> Floats:
    """Multiply a value for each row of a block by the row's weight."""
    return values * block.weights if block.weights.size else values


def remembered(problem: Problem, values: RowValues) -> RowValues:
    """The same values, worked out once if the rows are in memory."""
    if not problem.in_memory:
        return values
    found: dict[int, Floats] = {}

    def recall(block: Block) -> Floats:
        if block.first not in found:
            found[block.first] = values(block)
        return found[block.first]

    return recall


def plane_residuals(block: Block, solution: Solution) -> Floats:
    """y − Xβ, exactly zero on the fitted plane."""
    residuals = solution.residuals_in(block)
    residuals[_on_plane(block, solution)[0]] = 0.0
    return residuals


def scaled_residuals(block: Block, solution: Solution) -> Floats:
    """w·(y − Xβ). R's methods treat the rows (wx, wy) as an unweighted sample."""
    return weighted(plane_residuals(block, solution), block)


def _on_plane(block: Block, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """The places in the block of its rows on the plane, and which of the plane's rows they are."""
    rows = solution.plane_rows - block.first
    here = (rows >= 0) & (rows < len(block.y))
    return rows[here], here


def dual_scores(problem: Problem, solution: Solution) -> RowValues:
    """The duals: wτ above the plane, w(τ − 1) below, and on it what makes Σ d·x zero.

    Tied rows can share that balance in many ways, among which the solver's path chooses. These
    are the smallest such scores, which depend on the data alone, as mid-ranks do.
    """
    counts = counts_of(problem, solution.plane_rows)
    tau, duals = solution.tau, solution.plane_duals / counts
    if duals.size > problem.p:

        def tied_rows(block: Block) -> tuple[Floats, Floats, np.ndarray]:
            rows, here = _on_plane(block, solution)
            weights = block.weights[rows] if block.weights.size else np.ones(rows.size)
            return block.X[rows], weights, np.flatnonzero(here)

        X, weights, places = map(np.concatenate, zip(*problem.rows.map(tied_rows), strict=True))
        roots = np.sqrt(counts[places])
        span = np.linalg.qr((roots * weights)[:, None] * whitened(problem)(X)).Q
        duals[places] = weights / roots * (span @ (duals[places] * roots / weights @ span))

    def scores(block: Block) -> Floats:
        values = weighted(tau - (solution.residuals_in(block) < 0), block)
        rows, here = _on_plane(block, solution)
        values[rows] = duals[here]
        return values

    return scores


def whitened(problem: Problem) -> Callable[[Floats], Floats]:
    """From rows x to rows z."""
    return problem.conditioner.apply


def straight_rows(problem: Problem) -> Callable[[Block], Floats]:
    """A block's rows, such that sums of them can be whitened afterwards by `conditioner.last`."""
    conditioner = problem.conditioner
    return lambda block: conditioner.prepare(block)[0] if conditioner.stages else block.X


def squared_norms(problem: Problem, metric: Floats | None = None) -> RowValues:
    """‖Mz‖². Without M, that is the unweighted leverage."""
    conditioner = problem.conditioner
    if metric is None:
        return remembered(problem, lambda block: conditioner.prepare(block)[1] ** 2)
    return lambda block: ((metric @ conditioner.apply(block.X).T) ** 2).sum(axis=0)


def along(problem: Problem, theta: Floats) -> RowValues:
    """zᵀθ."""
    straight, coef = straight_rows(problem), theta @ problem.conditioner.last
    return lambda block: straight(block) @ coef


def total(problem: Problem, values: RowValues) -> float:
    """Σ v over all rows."""
    return sum(problem.rows.map(lambda block: counted(values(block), block).sum()))


def sum_over_rows(problem: Problem, values: RowValues) -> Floats:
    """Σ v·z over all rows."""
    straight = straight_rows(problem)
    parts = problem.rows.map(lambda block: counted(values(block), block) @ straight(block))
    return problem.conditioner.last @ sum(parts)


def gram(Z: Floats, row_scale: Floats = ABSENT) -> Floats:
    """Σ s²·zzᵀ over the rows z of Z. An empty `row_scale` stands for ones."""
    p = Z.shape[1]
    lower = gram_of(Z, row_scale=row_scale)
    whole = lower[:p, :p] + lower[:p, :p].T
    np.fill_diagonal(whole, lower.diagonal()[:p])
    return whole


def gram_over_rows(problem: Problem, row_scale: RowValues) -> Floats:
    """Σ s²·zzᵀ over all rows."""
    whiten = whitened(problem)
    parts = problem.rows.map(lambda b: gram(whiten(b.X), counted(row_scale(b), b, 0.5)))
    return np.sum(parts, axis=0)


def conditioned(problem: Problem, coef: Floats) -> Floats:
    """The θ with β = Wᵀθ, for a vector β or for each column of a matrix."""
    return dtrtrs(problem.conditioner.matrix, coef, lower=True, trans=1)[0]


def column_norms(problem: Problem, root: Any) -> Floats:
    """The length of each column of the design whose Gram matrix in Z has this root."""
    return np.hypot.reduce(dtrtrs(problem.conditioner.matrix, root, lower=True)[0], axis=1)
