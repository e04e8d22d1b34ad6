"""Estimates of the density of the response at the fitted quantile, or of its reciprocal."""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from lpquant.inference.bandwidth import bandwidth, inner_bandwidth
from lpquant.inference.covariance import NotEstimable
from lpquant.inference.frequencies import merged, rows_on_plane
from lpquant.inference.order import values_of
from lpquant.inference.sums import (
    NEGLIGIBLE,
    RowValues,
    column_norms,
    conditioned,
    scaled_residuals,
    weighted,
)
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

TIED = "too many residuals are tied to estimate the density of the response"
ATOM = (
    "the quantile sits inside an atom of the response, where the estimate moves in jumps and no "
    "interval holds its level. Name a method, such as se='boot', for a rough figure"
)


def heavily_tied(problem: Problem, solution: Solution) -> bool:
    """Whether the response has an atom at the quantile, and so no density there."""
    return rows_on_plane(problem, solution) > 2 * problem.p + problem.n / 20


def in_atom(problem: Problem, solution: Solution) -> bool:
    """Whether more rows are tied on the plane than two standard errors of the quantile span."""
    span = 2 * math.sqrt(problem.n * solution.tau * (1 - solution.tau))
    return rows_on_plane(problem, solution) > 2 * problem.p + span


def difference_quotient(
    problem: Problem, solution: Solution, root: Floats, rule: str, refuse_atoms: bool = False
) -> RowValues:
    """Hendricks and Koenker's f = 2h / xᵀ(β(τ+h) − β(τ−h)), and zero where those two fits cross.

    R takes 2⁻²⁶ off the gap, whatever its units. Here a gap counts as zero when it is under that
    share of the typical gap, or within the rounding of the two fits.
    """
    tau, h = solution.tau, inner_bandwidth(solution.tau, problem.n, rule)
    lower, upper = solve(merged(problem), [tau - h, tau + h], starts=[solution.coef] * 2)
    # A fit that straddles the edge between two atoms has no ties itself, but its neighbours do.
    if refuse_atoms and in_atom(problem, lower) and in_atom(problem, upper):
        raise NotEstimable(ATOM)
    step = upper.coef - lower.coef
    gap_length = np.hypot.reduce(root.T @ conditioned(problem, step))
    fit_length = column_norms(problem, root) @ np.maximum(abs(lower.coef), abs(upper.coef))
    floor = (NEGLIGIBLE * gap_length + ROUNDING * fit_length) / math.sqrt(problem.n)

    def densities(block: Block) -> Floats:
        gaps = weighted(np.einsum("ij,j->i", block.X, step), block)
        return 2 * h / np.where(gaps > floor, gaps, np.inf)

    return densities


def gaussian_kernel(problem: Problem, solution: Solution, rule: str) -> RowValues:
    """Powell's f = φ(u/c)/c, with c set by the smaller of the residuals' sd and IQR/1.34."""
    width = _normal_span(problem, solution, rule) * residual_scale(problem, solution, "silverman")
    return lambda block: normal_density(scaled_residuals(block, solution), width)


def uniform_kernel(problem: Problem, solution: Solution, rule: str) -> RowValues:
    """Parente and Santos Silva's f = 1[|u| ≤ c]/2c, with c set by the residuals' MAD."""
    width = _normal_span(problem, solution, rule) * residual_scale(problem, solution, "mad")
    return lambda block: (np.abs(scaled_residuals(block, solution)) <= width) / (2 * width)


def normal_density(values: Floats, width: float | Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(-0.5 * (values / width) ** 2) / (math.sqrt(2 * math.pi) * width)


def _normal_span(problem: Problem, solution: Solution, rule: str) -> float:
    h = inner_bandwidth(solution.tau, problem.n, rule)
    return float(ndtri(solution.tau + h) - ndtri(solution.tau - h))


def residual_scale(problem: Problem, solution: Solution, kind: str) -> float:
    """The "mad" or "silverman" scale of the residuals."""
    residuals = values_of(problem, partial(scaled_residuals, solution=solution))
    low, median, high = residuals.quantiles([0.25, 0.5, 0.75])
    if kind == "mad":
        (scale,) = residuals.distances_from(median).quantiles([0.5])
    else:
        with np.errstate(over="ignore"):  # A vast outlier leaves the choice to the quartiles.
            scale = min(residuals.deviation(), (high - low) / 1.34)
    if scale <= NEGLIGIBLE * abs(median):
        raise NotEstimable(TIED)
    return float(scale)


def sparsity(problem: Problem, solution: Solution, rule: str) -> float:
    """1/f under iid errors: the slope of the quantile function of the residuals nearest zero."""
    n, p = problem.n, problem.p
    count = max(p + 1, math.ceil(n * bandwidth(solution.tau, n, rule))) + 1
    everything = values_of(problem, partial(scaled_residuals, solution=solution))
    zeros, residuals = everything.near_zero(count)
    if count > residuals.size:
        raise NotEstimable(
            f"the iid method needs {count:,} residuals other than zero, not {residuals.size:,}"
        )
    sizes = np.abs(residuals)
    reach = np.partition(sizes, count - 1)[count - 1]
    # Among those that only rounding tells from the last, the first rows are taken.
    inside, level = sizes < reach * (1 - NEGLIGIBLE), np.abs(sizes - reach) <= reach * NEGLIGIBLE
    nearest = np.sort(np.append(residuals[inside], residuals[level & ~inside])[:count])
    levels = (zeros + np.arange(1, count + 1)) / (n - p)
    (line,) = solve(Problem(np.column_stack([np.ones(count), levels]), nearest), [0.5])
    if line.coef[1] * np.ptp(levels) <= NEGLIGIBLE * np.median(np.abs(nearest)):
        raise NotEstimable(TIED)
    return float(line.coef[1])


def adaptive_density_at_zero(residuals: Floats, most_points: int = 1000) -> float:
    """Silverman's adaptive kernel estimate, from evenly spaced order statistics if n is large."""
    n, ordered = residuals.size, np.sort(residuals)
    quarter = math.ceil(n / 4)
    quartile_range = ordered[n - quarter] - ordered[quarter - 1]
    if quartile_range <= NEGLIGIBLE * abs(ordered[n // 2]):
        raise NotEstimable(TIED)
    with np.errstate(over="ignore"):
        width = 0.9 * n**-0.2 * min(ordered.std(), quartile_range / 1.34)
    size = min(n, most_points)
    points = ordered[(2 * np.arange(size) + 1) * n // (2 * size)]
    pilot = normal_density(np.subtract.outer(points, points), width).mean(axis=1)
    widths = width * np.sqrt(np.exp(np.log(pilot).mean()) / pilot)
    return float(normal_density(points, widths).mean())


def rank_densities(problem: Problem, solution: Solution, root: Floats) -> Floats:
    """The positive row weights of the rank statistics that allow for heteroskedasticity."""
    quotient = difference_quotient(problem, solution, root, "hall-sheather")
    densities = np.concatenate(problem.rows.map(quotient))
    if not densities.any():
        raise NotEstimable("the fits at tau - h and tau + h coincide")
    return np.maximum(densities, 2.0**-35 * np.median(densities[densities > 0]))
