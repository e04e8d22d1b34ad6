"""Least squares: the closed form β = (XᵀΩX)⁻¹XᵀΩy, refined to the last digit.

A matrix V with VᵀV ≈ (XᵀΩX)⁻¹ turns the formula into the step β ← β + VᵀV·XᵀΩ(y − Xβ). V only sets
how fast the steps shrink. Where they end is set by the residuals and the gradient, and those are
summed in twice the working precision, so even a large residual costs no digits. Ω holds the weights
over `unit`, a power of two near their mean.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import DOUBLED_ROUNDING, EPSILON, Floats, ignoring_underflow
from lpquant.solvers import kernels
from lpquant.solvers.blocks import Block, gram_of, residual_parts, residuals_of, times
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.problem import Problem

_MOST_STEPS = 30
# Above this condition number of XᵀΩX, its Cholesky factor is too coarse to refine from.
_WORST_GRAM = 1e9
# Above this condition number of X, as with one vast row, rounding the gradient swamps the step.
_WORST_GRADIENT = 1e8
# The share of the error that a step leaves is at most this many times the condition number, and
# with the conditioner's own V at least this much: it is only near orthonormal.
_CONTRACTION, _LEAST_CONTRACTION = 64 * EPSILON, 1e-7
_LEADING_BITS = np.uint64(2**64 - 2**27)


@dataclass(frozen=True, eq=False)
class LeastSquaresSolution:
    """The coefficients that minimise Σ w·(y − xᵀβ)²."""

    coef: Floats

    def residuals(self, problem: Problem) -> Floats:
        """y − Xβ for the problem's rows."""
        return np.concatenate(problem.rows.map(partial(residuals_of, coef=self.coef)))

    def squared_loss(self, problem: Problem) -> float:
        """Σ w·(y − xᵀβ)²."""
        return sum(problem.rows.map(lambda rows: _total(residuals_of(rows, self.coef) ** 2, rows)))


def total_squares(problem: Problem, centred: bool) -> float:
    """Σ w·(y − ȳ)² about the weighted mean, or Σ w·y²."""

    def moment(centre: float, power: int) -> float:
        return sum(problem.rows.map(lambda block: _total((block.y - centre) ** power, block)))

    mean = 0.0
    for _ in range(2 if centred else 0):  # The second round makes the mean of a constant exact.
        mean += moment(mean, 1) / problem.total_weight
    return moment(mean, 2)


@ignoring_underflow
def solve_least_squares(problem: Problem) -> LeastSquaresSolution:
    """Solve the normal equations, and refine until a further step would change no digit."""
    gram, unit = problem.gram, 2.0 ** round(math.log2(problem.total_weight / problem.n))
    if problem.weights is not None:
        parts = problem.rows.map(lambda rows: gram_of(rows.X, rows.y, np.sqrt(rows.weights / unit)))
        gram = np.sum(parts, axis=0)
    if not np.isfinite(gram).all():
        raise InputError("The response is too large to square in double precision. Rescale it.")
    norms = np.sqrt(gram.diagonal())
    whitener, contraction = _from_gram(gram[:-1, :-1]) or _from_rows(problem, unit)
    reach = np.hypot.reduce(whitener, axis=0)
    negligible = DOUBLED_ROUNDING * reach * norms[-1]
    by_gradient = (reach * norms[:-1]).max() < _WORST_GRADIENT

    coef = np.zeros(problem.p)
    if by_gradient:
        coef = times(whitener.T, times(whitener, gram[-1, :-1]))
    last_size = math.inf
    for _ in range(_MOST_STEPS):
        if by_gradient:
            step = times(whitener, _gradient(problem, coef, unit))
        else:
            step = _triangle(problem, coef, unit)[:, -1]
        coef = coef + times(whitener.T, step)
        size = math.hypot(*step)
        error = contraction * size * reach
        # Once β is right to its last digit, rounding it undoes each step, and they stop shrinking.
        if (error <= EPSILON * np.abs(coef) + negligible).all() or size > 0.5 * last_size:
            break
        last_size = size
    rounding = np.sum(norms * np.abs([*coef, 1.0]))
    if not size <= math.sqrt(EPSILON) * rounding:
        raise _too_uneven()
    return LeastSquaresSolution(np.where(np.abs(coef) <= negligible, 0.0, coef))


def _from_gram(lower: Floats) -> tuple[Floats, float] | None:
    """V by Cholesky, and the share of the error that a step leaves. None if that is too much."""
    norms = np.sqrt(lower.diagonal())
    with np.errstate(all="ignore"):
        cosines = np.tril(lower) / np.outer(norms, norms)
    if not np.isfinite(cosines).all():
        return None
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(cosines))
    except np.linalg.LinAlgError:
        return None
    condition = len(norms) * float(np.sum(inverse**2))
    return (inverse / norms, _CONTRACTION * condition) if condition < _WORST_GRAM else None


def _from_rows(problem: Problem, unit: float) -> tuple[Floats, float]:
    """V from the conditioned rows, which does not square the condition.

    Weights need a QR factorisation of those rows, and so do steps that are not by the gradient.
    """
    matrix = problem.conditioner.matrix
    growth = (np.hypot.reduce(matrix, axis=0) * np.sqrt(problem.gram.diagonal()[:-1])).max()
    if problem.weights is None and growth < _WORST_GRADIENT:
        return matrix, _LEAST_CONTRACTION + _CONTRACTION * growth
    try:
        inverse = np.linalg.inv(_triangle(problem, np.zeros(problem.p), unit)[:, :-1])
    except np.linalg.LinAlgError:
        raise _too_uneven() from None
    return np.einsum("ji,jk->ik", inverse, problem.conditioner.matrix), 1.0


def _triangle(problem: Problem, coef: Floats, unit: float) -> Floats:
    """[R Qᵀ√Ω·r], for the residuals r and √Ω·Z = QR. Its last column is the step."""
    triangles = problem.rows.map(partial(_block_triangle, problem.conditioner, coef, unit))
    return _heavy_first_qr(np.vstack(triangles))


def _block_triangle(conditioner: Conditioner, coef: Floats, unit: float, block: Block) -> Floats:
    rows = np.column_stack([conditioner.apply(block.X), residuals_of(block, coef)])
    if block.weights.size:
        rows *= np.sqrt(block.weights / unit)[:, None]
    return _heavy_first_qr(rows)


def _heavy_first_qr(rows: Floats) -> Floats:
    # In this order, Householder's method does not lose light rows in the rounding of heavy ones.
    order = np.argsort(-np.abs(rows[:, :-1]).max(axis=1), kind="stable")
    return np.asarray(np.linalg.qr(rows[order], mode="r"))[: rows.shape[1] - 1]


def _gradient(problem: Problem, coef: Floats, unit: float) -> Floats:
    """XᵀΩ(y − Xβ). The blocks' sums cancel, so they are added exactly."""
    parts = np.vstack(problem.rows.map(partial(_block_gradient, coef, unit)))
    return np.array([math.fsum(column) for column in parts.T.tolist()])


def _block_gradient(coef: Floats, unit: float, block: Block) -> Floats:
    high, low = residual_parts(block, coef)
    if block.weights.size:
        # The leading halves of two numbers multiply without rounding.
        weights = block.weights / unit
        weight, residual = _leading_half(weights), _leading_half(high)
        low = (high - residual + low) * weights + residual * (weights - weight)
        high = weight * residual
    gradient = np.empty((2, coef.size))
    kernels.accurate_gradient(block.X, high, low, gradient)
    return gradient


def _total(values: Floats, block: Block) -> float:
    return float((values * block.weights if block.weights.size else values).sum())


def _leading_half(values: Floats) -> Floats:
    return (values.view(np.uint64) & _LEADING_BITS).view(np.float64)


def _too_uneven() -> SolverError:
    return SolverError(
        "Least squares did not converge: the weighted columns are too close to collinear. "
        "Centre the columns, or narrow the range of the weights."
    )
