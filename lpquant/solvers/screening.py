"""The passes that spare a large fit most of its rows (Portnoy and Koenker, 1997)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers import kernels
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.layout import NORM, TABLE_LINES, Band
from lpquant.solvers.problem import Problem
from lpquant.solvers.rows import Block
from lpquant.solvers.selection import Selection, Taken


class Request(NamedTuple):
    """Keep the rows with r/ℓ in the band around the plane `coef`. Fill `fitted` unless empty."""

    tau: float
    coef: Floats
    band: Band
    fitted: Floats


class Sweep(NamedTuple):
    """The rows that were kept, Σ d·x and Σ d² over the others, and the loss of all."""

    taken: Taken
    gradient: Floats
    squared_duals: float
    loss: float

    def selection(self, problem: Problem, request: Request) -> Selection:
        selection = Selection(problem, self.taken, request.tau, request.coef)
        selection.program.linear = np.einsum("jk,k->j", problem.conditioner.last, self.gradient)
        selection.program.screened_squares = self.squared_duals
        return selection


def sample_size(problem: Problem) -> float:
    """The size that balances the work on the sample with the work on the rows that are kept."""
    return 1.5 * (problem.n**2 * problem.p) ** (1 / 3)


def share_to_keep(problem: Problem, tau: float) -> float:
    """The share of the rows that may lie between the sample's plane and the optimum."""
    columns_per_row = problem.p / sample_size(problem)
    return 9.0 * math.sqrt(tau * (1.0 - tau) * columns_per_row) + 14.0 * columns_per_row


def share_after_step(problem: Problem, step: float) -> float:
    """The same for a guess that is carried over from the optimum at a tau `step` away."""
    columns_per_row = problem.p / problem.n
    return 14.0 * math.sqrt(step * columns_per_row) + 0.3 * step + 14.0 * columns_per_row


def radius_holding(problem: Problem, sample: Taken, coef: Floats, share: float) -> float:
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


def draw_sample(problem: Problem) -> Taken:
    """Draw half of the sample evenly and half by leverage, so that no rare level is missed."""
    rate = 0.5 * sample_size(problem) / problem.total_weight
    task = partial(_draw, problem.conditioner, rate, rate * problem.n / problem.p)
    return _joined(problem.rows.map(task))


def sweep(problem: Problem, requests: Sequence[Request]) -> list[Sweep]:
    """Answer all the requests in one pass over the rows."""
    answers = problem.rows.map(partial(_sweep_block, problem.conditioner, requests))
    sweeps = []
    for parts in zip(*answers, strict=True):
        taken, gradients, squares, losses = zip(*parts, strict=True)
        sweeps.append(Sweep(_joined(taken), np.sum(gradients, 0), sum(squares), sum(losses)))
    return sweeps


def _draw(conditioner: Conditioner, base_rate: float, leverage_rate: float, block: Block) -> Taken:
    _, norms = conditioner.prepare(block)
    drawn, weights = np.empty(norms.size, np.int64), np.empty(norms.size)
    count = kernels.draw_rows(
        norms, block.weights, block.first, base_rate, leverage_rate, drawn, weights
    )
    return _take(block, drawn[:count])._replace(weights=weights[:count].copy())


def _sweep_block(
    conditioner: Conditioner, requests: Sequence[Request], block: Block
) -> list[Sweep]:
    straight, norms = conditioner.prepare(block)
    near = np.empty(norms.size, np.int64)
    sweeps = []
    for tau, coef, band, fitted in requests:
        gradient, fitted = np.zeros(coef.size), fitted[block.first : block.first + norms.size]
        count, loss, squared_duals = kernels.sweep(
            straight, block.y, block.weights, norms, tau, coef, band, fitted, near, gradient
        )
        sweeps.append(Sweep(_take(block, near[:count]), gradient, squared_duals, loss))
    return sweeps


def _take(block: Block, rows: Indices) -> Taken:
    X = np.empty((rows.size, block.X.shape[1]))
    kernels.take_rows(block.X, rows, X)
    weights = block.weights[rows] if block.weights.size else ABSENT
    return Taken(X, block.y[rows], weights, rows + block.first)


def _joined(parts: Sequence[Taken]) -> Taken:
    return parts[0] if len(parts) == 1 else Taken(*map(np.concatenate, zip(*parts, strict=True)))
