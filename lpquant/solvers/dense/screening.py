"""The passes that spare a large fit most of its rows (Portnoy and Koenker, 1997)."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers import kernels
from lpquant.solvers.blocks import Block
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.constants import MOST_ROWS_FOR_R_VERTEX, NORM, TABLE_LINES, Band
from lpquant.solvers.dense.working_set import Screened, Subset, WorkingSet
from lpquant.solvers.problem import Problem

# The fits that share a pass keep about this many numbers between them, half a gigabyte.
_MOST_CELLS_KEPT = 2**26
# This share of a band's radius leaves the rows outside it far more room than rounding needs.
_SURELY_WITHIN = 0.99


def sample_size(problem: Problem) -> float:
    """The size that balances the work on the sample with the work on the rows that are kept."""
    return 1.5 * (problem.n**2 * problem.p) ** (1 / 3)


def share_to_keep(problem: Problem, tau: float) -> float:
    """The share of the rows that may lie between the sample's plane and the optimum."""
    return kernels.share_within_error(tau, problem.p / sample_size(problem))


def share_after_step(problem: Problem, step: float) -> float:
    """The same for a guess that is carried over from the optimum at a tau `step` away."""
    columns_per_row = problem.p / problem.n
    return 14.0 * math.sqrt(step * columns_per_row) + 0.3 * step + 14.0 * columns_per_row


def is_worth_screening(problem: Problem, warm: bool) -> bool:
    """Whether few enough rows would be kept. `warm` fits have starts, and so keep fewer still."""
    most = 0.5 if warm else 0.35
    return problem.n > MOST_ROWS_FOR_R_VERTEX and share_to_keep(problem, 0.5) < most


def fits_at_once(problem: Problem) -> int:
    """How many fits may share their passes before the rows that they keep fill the memory."""
    kept = min(share_to_keep(problem, 0.5), 1.0) * problem.n * (problem.p + 3)
    return max(int(_MOST_CELLS_KEPT / kept), 2)


def radius_holding(problem: Problem, sample: Subset, coef: Floats, share: float) -> float:
    """The distance |r|/ℓ from the plane that holds this share of the rows, judged on the sample."""
    rows = len(sample.y)
    if share >= 1.0 or not rows:
        return math.inf
    every = slice(None, None, 1 + int(rows * share / 200))
    y, straight = sample.y[every].copy(), problem.conditioner.straighten(sample.X[every])
    table = np.ones((TABLE_LINES, len(y)))
    problem.conditioner.whiten(straight, table[NORM])
    kernels.measure(straight, y, coef, 0, table, np.empty(len(y)))
    # The sample's own plane passes through p of its rows.
    return kernels.radius_holding(table, (share + problem.p / rows) * len(y))


def draw_sample(problem: Problem) -> Subset:
    """Draw half of the sample evenly and half by leverage, so that no rare level is missed."""
    if drawn := getattr(problem.rows, "sample", None):
        return Subset(drawn.X, drawn.y, drawn.weights, None)
    rate = 0.5 * sample_size(problem) / problem.total_weight
    task = partial(_draw, problem.conditioner, rate, rate * problem.n / problem.p)
    return _joined(problem.rows.map(task))


def screen(
    problem: Problem, tau: float, coef: Floats, radius: float, share: float, fitted: Floats = ABSENT
) -> WorkingSet:
    """One pass that keeps the rows with |r|/ℓ ≤ radius, about `share` of them, and sums the others.

    It also fills `fitted`, unless that is empty.
    """
    band = kernels.band_around(radius, kernels.tail_of(tau), share)
    parts = problem.rows.map(partial(_screen_block, problem.conditioner, tau, coef, band, fitted))
    subsets, gradients, squares, losses = zip(*parts, strict=True)
    working = WorkingSet(problem, _joined(subsets), tau, coef)
    working.add_screened(np.sum(gradients, 0), sum(squares))
    working.screened, working.loss = Screened(coef, band, sum(losses) - working.loss), sum(losses)
    return working


def extends_to_all(working: WorkingSet) -> bool:
    """Whether the optimum of the kept rows needs no pass to verify it. If so, complete its `loss`.

    A move δ of the whitened plane changes a residual by at most ℓ·‖δ‖. While that is within the
    band, every row that was left out has kept its side, and so its dual.
    """
    problem, (guess, band, loss) = working.problem, working.screened
    move = np.linalg.solve(problem.conditioner.last.T, working.coef - guess)
    fall = float(np.einsum("j,j", working.program.linear, move))
    within = np.hypot.reduce(move) < _SURELY_WITHIN * min(band) and fall < 0.5 * loss
    if not within or problem.extra is not None:
        return False
    working.loss += loss - fall
    return True


def _draw(conditioner: Conditioner, base_rate: float, leverage_rate: float, block: Block) -> Subset:
    _, norms = conditioner.prepare(block)
    drawn, weights = work_array(norms.size, dtype=np.int64), work_array(norms.size)
    count = kernels.draw_rows(
        norms, block.weights, block.first, base_rate, leverage_rate, drawn, weights
    )
    return _take(block, drawn[:count])._replace(weights=weights[:count].copy())


def _screen_block(
    conditioner: Conditioner, tau: float, coef: Floats, band: Band, fitted: Floats, block: Block
) -> tuple[Subset, Floats, float, float]:
    straight, norms = conditioner.prepare(block)
    near, gradient = work_array(norms.size, dtype=np.int64), np.zeros(coef.size)
    fitted = fitted[block.first : block.first + norms.size]
    count, loss, squared_duals = kernels.sweep(
        straight, block.y, block.weights, norms, tau, coef, band, fitted, near, gradient
    )
    return _take(block, near[:count]), gradient, squared_duals, loss


def _take(block: Block, rows: Indices) -> Subset:
    X = work_array(rows.size, block.X.shape[1])
    kernels.take_rows(block.X, rows, X)
    weights = block.weights[rows] if block.weights.size else ABSENT
    return Subset(X, block.y[rows], weights, rows + block.first)


def _joined(parts: Sequence[Subset]) -> Subset:
    if len(parts) == 1:
        return parts[0]
    matrices, *vectors = zip(*parts, strict=True)
    X = work_array(sum(map(len, matrices)), matrices[0].shape[1])
    return Subset(np.concatenate(matrices, out=X), *map(np.concatenate, vectors))
