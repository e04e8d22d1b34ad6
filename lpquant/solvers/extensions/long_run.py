"""A long run of non-crossing quantiles as one sparse program.

Each quantile is tied only to its neighbours, so the normal equations are banded, and a step of the
interior-point method takes time in proportion to the run's length. Rows are held in two stacks:
a line of residuals for each quantile, then a line of overlaps for each pair.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers.extensions.joint import JointProgram
from lpquant.solvers.extensions.sparse_vertex import INHERITED, follow_path, minimize_sparse
from lpquant.solvers.loss import Loss
from lpquant.solvers.solution import Solution

_MOST_ROUNDS = 12
# What a unit of overlap costs, in units of the weights' norm. Multipliers stay far below it.
_PRICE = 4.0


def solve_run(
    joint: JointProgram, separate: Sequence[Solution]
) -> tuple[list[Solution], list[Indices]]:
    """The certified joint optimum, and for each pair the rows that hold it in order."""
    data, count, taus = joint.data, len(separate), np.array([fit.tau for fit in separate])
    (n, p), whitener = data.X.shape, joint.conditioner.last * np.sqrt(data.n)
    Z, weight = joint.straight @ whitener.T, data.total_weight / n
    weights, norms = data.row_weights / weight, np.maximum(np.hypot.reduce(Z, axis=1), ROUNDING)
    price = _PRICE * np.linalg.norm(weights) * np.sqrt(n) / np.maximum(norms, 1.0)
    lower = np.vstack([np.outer(taus - 1.0, weights), np.zeros((count - 1, n))])
    upper = np.vstack([np.outer(taus, weights), np.tile(price, (count - 1, 1))])
    y = np.vstack([np.tile(data.y, (count, 1)), np.zeros((count - 1, n))])
    planes = np.array([joint.conditioner.to_straightened(fit.coef) for fit in separate])
    coef, size = np.linalg.solve(whitener.T, planes.T).T, min(n, int(8 * p + 5 * np.sqrt(n * p)))

    def residuals_at(coef: Floats) -> Floats:
        residuals = y - _with_steps(coef) @ Z.T
        noise = INHERITED * ROUNDING * (np.abs(y) + np.abs(coef).max() * norms)
        return np.where(np.abs(residuals) <= noise, 0.0, residuals)

    def far_duals(residuals: Floats, near: np.ndarray) -> tuple[Floats, Floats]:
        duals = np.where(near, 0.0, np.where(residuals > 0.0, upper, lower))
        return duals, _gathered(duals @ Z)

    # The interior-point method takes as many rows from each line, and more if others change side.
    start, firmness = residuals_at(coef), np.zeros(y.shape)
    while True:
        distances = np.vstack([np.abs(start[:count]), -start[count:]]) / norms
        distances[count:, np.argsort(-norms)[: size // 2]] = -np.inf  # Planes cross at the edge.
        at = np.arange(len(y))[:, None], np.argpartition(distances, size - 1, axis=1)[:, :size]
        near = np.zeros(y.shape, bool)
        near[at] = True
        sides = np.vstack([start[:count], -np.ones((count - 1, n))])
        newton = partial(_newton, Z[at[1]], far_duals(sides, near)[1])
        part = Loss(None, y[at].ravel(), lower[at].ravel(), upper[at].ravel())
        reached, firm = follow_path(part, newton, coef.ravel(), start[at].ravel())
        residuals = residuals_at(reached.reshape(count, p))
        wrong = ~near & ((residuals > 0.0) != (sides > 0.0))
        if size == n or np.count_nonzero(wrong) <= count * p // 8:
            break
        size = min(n, 3 * size)

    # The simplex finishes on the rows that are nearest to that plane.
    firmness[at] = firm.reshape(len(y), size)
    cut = np.quantile(firm, max(1.0 - 2 * count * p / firm.size, 0.0))
    near, sides = (firmness >= cut) | wrong | (residuals == 0.0), residuals.copy()
    near[count:] |= residuals[count:] > 0.0
    for _ in range(_MOST_ROUNDS):
        lines, rows = np.nonzero(near)
        X = _rows_of(Z[rows], lines, count)
        loss = Loss(X, y[near], lower[near], upper[near], far_duals(sides, near)[1])
        found = minimize_sparse(loss, reached, firmness[near])
        reached, residuals = found.coef, residuals_at(found.coef.reshape(count, p))
        wrong = ~near & (residuals != 0.0) & ((residuals > 0.0) != (sides > 0.0))
        if not wrong.any():
            break
        firmness[:] = 0.0
        firmness[lines[-1 - found.basis], rows[-1 - found.basis]], near = 1.0, near | wrong
    if wrong.any() or (residuals[count:] > 0.0).any():
        raise SolverError("The sparse program of these quantiles was not settled.")
    planes = reached.reshape(count, p) @ whitener
    coefs = joint.conditioner.from_straightened(planes)
    whole = found._replace(coef=coefs.ravel(), extra_duals=found.extra_duals * weight)
    binding = near[count:] & (residuals[count:] == 0.0)
    return joint.split(whole, taus, near[:count], planes), [*map(np.flatnonzero, binding)]


def _with_steps(coef: Floats) -> Floats:
    """Each line's coefficients: the quantiles', then their steps from one to the next."""
    return np.vstack([coef, np.diff(coef, axis=0)])


def _gathered(sums: Floats) -> Floats:
    """The transpose of `_with_steps`, flattened."""
    own, steps = np.split(sums, [(len(sums) + 1) // 2])
    return (own - np.diff(steps, axis=0, prepend=0.0, append=0.0)).ravel()


def _rows_of(Z: Floats, lines: Indices, count: int) -> Any:
    """The sparse rows that these rows of the design make in these lines."""
    (size, p), each = Z.shape, sparse.csr_array(_with_steps(np.eye(count)))
    columns = (p * lines[:, None] + np.arange(p)).ravel()
    rows = sparse.csr_array(
        (Z.ravel(), columns, p * np.arange(size + 1)), (size, p * each.shape[0])
    )
    return rows @ sparse.kron(each, sparse.eye_array(p), "csr")


def _newton(Z: Floats, linear: Floats, weights: Floats) -> Any:
    """`Z` holds each line's rows."""
    (lines, size, p), count = Z.shape, (len(Z) + 1) // 2
    grams = (Z * weights.reshape(lines, size, 1)).swapaxes(1, 2) @ Z
    # Each quantile's columns of the matrix from its own block down, then sheared into a band.
    tall = np.zeros((count, 3 * p, p))
    tall[:, :p], tall[:-1, p : 2 * p] = grams[:count], -grams[count:]
    tall[:-1, :p] += grams[count:]
    tall[1:, :p] += grams[count:]
    band = tall[:, np.add.outer(np.arange(2 * p), np.arange(p)), np.arange(p)]
    factor = cholesky_banded(band.swapaxes(0, 1).reshape(2 * p, -1), lower=True)

    def solve(v: Floats) -> tuple[Floats, Floats]:
        sums = _gathered((v.reshape(lines, 1, size) @ Z)[:, 0]) + linear
        move = cho_solve_banded((factor, True), sums)
        return move, (Z @ _with_steps(move.reshape(count, p))[:, :, None]).ravel()

    return solve
