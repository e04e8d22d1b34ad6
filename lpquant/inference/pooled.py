"""The densities of a thin design, where each row must borrow from the others.

Row i has the density f_i = g·k_i/s_i at its quantile:

- s_i is its scale, from a log-linear model of the median fit's absolute residuals.
- g is the density that all rows share once their residuals are divided by their scales.
- k_i is a kernel weight of mean one, for what that model misses. It is shrunk to one where few
  rows could average out its noise, and as the rows grow the whole tends to Powell's estimator.

The noise of each part is known, which gives each coefficient its own degrees of freedom, after
Satterthwaite. The constants were chosen on the tuning designs of the coverage study.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from lpquant.inference.covariance import NotEstimable, Variance
from lpquant.inference.densities import TIED
from lpquant.inference.frequencies import counted, rows_on_plane
from lpquant.inference.order import values_of
from lpquant.inference.sandwich import inverse_hessian
from lpquant.inference.sums import (
    NEGLIGIBLE,
    RowValues,
    along,
    gram_over_rows,
    plane_residuals,
    remembered,
    squared_norms,
    sum_over_rows,
    total,
    weighted,
    whitened,
)
from lpquant.inference.support import Support
from lpquant.runtime.floats import Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# A level's scale is pulled to the common one as if by this many more rows.
_PRIOR_ROWS = 2.0
# In the model of the scale, a residual counts for at most this many median residuals.
_LARGEST_RESIDUAL = 3.0
_SCORING_STEPS = 4
# How far to each side of the quantile 100 rows look, in normal scores. It narrows as n^(−1/5).
_WINDOW = 0.8
# The kernel's width as a share of that window, and how firmly its noise is shrunk.
_KERNEL_WIDTH, _KERNEL_SHRINKAGE = 0.7, 4.0
# More order statistics on one side than this add nothing.
_MOST_SPACINGS = 100
# Spacings and scales tend to be large in the very samples in which the error is, so that t is less
# spread than if they were independent of it. This share of their noise counts.
_NOISE_THAT_COUNTS = 0.5
_NODES, _NODE_WEIGHTS = (np.add(np.polynomial.legendre.leggauss(40), [[1], [0]])) / 2


class Scales(NamedTuple):
    """Each row's s_i; the same without its own residual; and the variance of one row's vote."""

    fitted: RowValues
    left_out: RowValues
    noise: float
    leverages: RowValues  # The larger of each row's weighted and unweighted leverage.


class Density(NamedTuple):
    """Each row's f_i, with what its noise depends on."""

    values: RowValues
    scales: Scales
    slope: float
    shared_df: float
    kernel_shares: RowValues
    kernel_noise: float


def fit_scales(support: Support, median: Solution) -> Scales:
    """Fisher scoring for E min(|e|/s, c) = constant, with log s linear in the columns.

    Rows on the median plane say nothing of the scale. Leaving them out is the usual n − p.
    """
    problem = support.problem
    sizes = remembered(problem, lambda block: np.abs(plane_residuals(block, median)))
    zeros, leverages = rows_on_plane(problem, median), squared_norms(problem)
    under_weights = support.leverages
    if zeros == problem.n:
        raise NotEstimable(TIED)
    (typical,) = values_of(problem, sizes).quantiles([(1 + zeros / problem.n) / 2])

    def clipped(logs: RowValues, block: Block) -> Floats:
        return np.minimum(sizes(block) / typical, _LARGEST_RESIDUAL * np.exp(logs(block)))

    def mean(values: RowValues) -> float:
        return total(problem, values) / (problem.n - zeros)

    def votes(logs: RowValues, block: Block) -> Floats:
        return clipped(logs, block) / (usual * np.exp(logs(block))) - (sizes(block) > 0)

    def step(logs: RowValues, block: Block) -> Floats:
        prior = _PRIOR_ROWS * leverages(block) * logs(block)
        return (votes(logs, block) - prior) * _damping(leverages(block))

    theta = np.zeros(problem.p)
    logs = along(problem, theta)
    usual = mean(partial(clipped, logs))
    for _ in range(_SCORING_STEPS):
        theta = theta + sum_over_rows(problem, partial(step, logs))
        logs = remembered(problem, along(problem, theta))

    def left_out(block: Block) -> Floats:
        own = leverages(block) * _damping(leverages(block)) * votes(logs, block)
        return typical * np.exp(logs(block) - own)

    return Scales(
        remembered(problem, lambda block: typical * np.exp(logs(block))),
        remembered(problem, left_out),
        mean(lambda block: votes(logs, block) ** 2),
        lambda block: np.maximum(leverages(block), under_weights(block)),
    )


def _damping(leverages: Floats) -> Floats:
    """A level's rows over its votes, which lack the row on the plane and include the prior's."""
    return 1.0 / (1.0 + (_PRIOR_ROWS - 1.0) * leverages)


def pooled_density(problem: Problem, solution: Solution, scales: Scales) -> Density:
    """f_i = g·k_i/s_i."""
    residuals = remembered(problem, partial(plane_residuals, solution=solution))
    window = _WINDOW * (problem.n / 100) ** -0.2
    slope, noise = _normal_slope(problem, lambda b: residuals(b) / scales.left_out(b), window)
    shared = 1.0 / (slope * _normal_fit(solution.tau, problem.p / problem.n).sparsity)

    def kernel(block: Block) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            distances = residuals(block) / (_KERNEL_WIDTH * window * slope * scales.fitted(block))
            return np.exp(-0.5 * distances**2) * (distances != 0)

    bells = remembered(problem, kernel)
    sums = problem.rows.map(lambda b: ((own := counted(bells(b), b)).sum(), own @ bells(b)))
    mass, squares = np.sum(sums, axis=0)
    if not squares:
        raise NotEstimable(TIED)
    mean = mass / (problem.n - rows_on_plane(problem, solution))
    kernel_noise = squares / (mass * mean) - 1.0

    def shares(block: Block) -> Floats:
        return 1.0 / (1.0 + _KERNEL_SHRINKAGE * kernel_noise**2 * scales.leverages(block))

    def densities(block: Block) -> Floats:
        relative = bells(block) / mean - (residuals(block) != 0)
        return shared * (1.0 + shares(block) * relative) / scales.fitted(block)

    shared_df = 1.0 / (2.0 * noise)
    return Density(remembered(problem, densities), scales, slope, shared_df, shares, kernel_noise)


def _normal_slope(problem: Problem, residuals: RowValues, window: float) -> tuple[float, float]:
    """The slope at zero of the residuals' normal Q-Q plot, and its squared relative error.

    The rows on the plane are a flat step in that plot, and are passed over. The geometric mean of
    the slopes on its two sides is right, to first order, also where the plot bends.
    """
    n = problem.n
    tallies = problem.rows.map(
        lambda b: counted(np.array([(r := residuals(b)) < 0, r <= 0]), b).sum(axis=1)
    )
    below, not_above = np.sum(tallies, axis=0).astype(np.int64)

    def score(rank: Floats) -> Floats:
        return ndtri((rank + 0.625) / (n + 0.25))  # Blom's

    sides = []
    for edge, outwards in ((below, -1), (not_above - 1, 1)):
        end = np.clip(round(n * ndtr(score(edge) + outwards * window) - 0.5), 0, n - 1)
        if (count := outwards * (end - edge)) > 0:
            sides.append(np.rint(np.linspace(edge, end, min(count, _MOST_SPACINGS) + 1)))
    if not sides:
        raise NotEstimable(TIED)
    found = values_of(problem, residuals).order_statistics(np.concatenate(sides).astype(np.int64))
    values = np.split(found, [len(sides[0])])
    slopes = np.array(
        [np.mean(np.diff(v) / np.diff(score(s))) for v, s in zip(values, sides, strict=False)]
    )
    if slopes.min() <= NEGLIGIBLE * slopes.max():
        raise NotEstimable(TIED)
    counts = np.array([np.ptp(side) for side in sides])
    weights = np.sqrt(counts) / np.sqrt(counts).sum()
    noise = weights**2 @ (1.0 / counts)
    # The logarithm of a mean of m exponential spacings is too small by 1/2m.
    return math.exp(weights @ (np.log(slopes) + 0.5 / counts) - noise / 2), noise


class _NormalFit(NamedTuple):
    sparsity: float
    score_variance: float
    bias: float


@cache
def _normal_fit(tau: float, on_plane: float) -> _NormalFit:
    """How a fit behaves on standard normal errors, when this share p/n of the rows is on its plane.

    Left out, those rows would have errors in an interval [low, high], across which their scores
    run from τ − 1 to τ (El Karoui and others, 2013). Its mass is p/n, and the mean score is zero.
    As p/n falls, the three values tend to the usual 1/φ(z_τ), τ(1−τ) and 0.
    """
    tail = min(tau, 1.0 - tau)

    def high_of(low: float) -> float:
        return float(ndtri(min(ndtr(low) + on_plane, 1.0 - NEGLIGIBLE)))

    def errors(low: float) -> Floats:
        return low + (high_of(low) - low) * _NODES

    low = brentq(lambda low: _NODE_WEIGHTS @ ndtr(errors(low)) - tail, -1e12, ndtri(tail))
    high = high_of(low)
    inside = np.linspace(max(low, -8.0), high, 201)  # The normal law has no mass below −8.
    scores = tail - 1.0 + ((inside[1:] + inside[:-1]) / 2 - low) / (high - low)
    squares = (
        ndtr(low) * (1 - tail) ** 2 + np.diff(ndtr(inside)) @ scores**2 + ndtr(-high) * tail**2
    )
    bias = high - tail * (high - low) - ndtri(tail)
    return _NormalFit(
        (high - low) / on_plane, squares * (1.0 - on_plane), bias if tau < 0.5 else -bias
    )


def pooled_variance(support: Support, tau: float, density: Density) -> Variance:
    """H⁻¹JH⁻¹ for independent rows, plus the square of the bias of a crowded tail."""
    problem, scales = support.problem, density.scales
    n, whitener, leverages = problem.n, problem.conditioner.matrix, squared_norms(problem)
    normal = _normal_fit(tau, problem.p / n)
    bread, _ = inverse_hessian(problem, lambda b: weighted(density.values(b), b), support.root)

    def score_deviations(block: Block) -> Floats:
        # A small level's scores cannot balance exactly, and are off by τ − ½ on average.
        unbalanced = (tau - 0.5) ** 2 * np.maximum(leverages(block) - problem.p / n, 0.0)
        return weighted(np.sqrt(normal.score_variance + unbalanced), block)

    # A root that is symmetric where J = I ties the fits at several tau in any coordinates alike.
    unroot = np.linalg.inv(support.root)
    values, vectors = np.linalg.eigh(unroot @ gram_over_rows(problem, score_deviations) @ unroot.T)
    meat_root = (vectors * np.sqrt(values)) @ vectors.T @ support.root.T
    shift = sum_over_rows(problem, lambda b: weighted(density.values(b) * scales.fitted(b), b))
    factor = np.vstack([meat_root, normal.bias * density.slope * shift]) @ bread

    whiten, shares_of = whitened(problem), support.variance_shares(bread)

    def noises(block: Block) -> tuple[Floats, Floats]:
        shares = shares_of(Z := whiten(block.X), block)
        of_scales = (shares - 1.0 / n) * counted(_damping(leverages(block)), block) @ Z
        return of_scales, shares**2 @ counted(density.kernel_shares(block) ** 2, block)

    of_scales, of_kernel = (np.sum(own, 0) for own in zip(*problem.rows.map(noises), strict=True))
    noise = _NOISE_THAT_COUNTS * scales.noise * (of_scales**2).sum(axis=1)
    df = 1.0 / (
        _NOISE_THAT_COUNTS / density.shared_df + 2.0 * (noise + density.kernel_noise * of_kernel)
    )
    return Variance(factor, whitener, df=df, shared_df=density.shared_df)
