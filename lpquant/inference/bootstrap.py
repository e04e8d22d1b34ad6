"""Bootstrap covariances. Every tau is refitted on the same draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from lpquant.inference.clusters import Clusters, cluster_sums
from lpquant.inference.covariance import Spread
from lpquant.inference.densities import adaptive_density_at_zero, heavily_tied
from lpquant.inference.sums import NotEstimable, column_norms, conditioned, rank_scores
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import Progress
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.dense.batch import Batch
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

SCHEMES = {
    "xy": "pairs bootstrap",
    "wxy": "exponential-weights bootstrap",
    "wild": "wild bootstrap",
    "gradient": "wild gradient bootstrap",
}

# Draws are made in batches of about this many random numbers, each batch from its own stream.
_BATCH_NUMBERS, _LARGEST_BATCH = 2**17, 100
# Below this many entries in the design, threads only wait for each other.
_THREADED_SIZE = 20_000
# The weight of an undrawn row in a resample that lost a level: too small to move the other terms.
_TRACE = 2.0**-20


class Replicates(NamedTuple):
    """A line of coefficients for each draw, NaN if it has none; and how many draws lost a level."""

    coefs: Floats
    mended: int = 0


# From the random numbers of some draws to one fit's replicates.
Refit = Callable[[Floats], Replicates]


def bootstrap_spread(
    problem: Problem,
    solution: Solution,
    root: Floats,
    scheme: str,
    draws: int,
    seed: int,
    clusters: Clusters | None,
) -> Spread:
    """The sample covariance of the replicates. The draws depend on the seed, but not on tau."""
    refit = refit_for(problem, solution, root, scheme, clusters)
    width = problem.n if clusters is None else clusters.count
    size = min(max(_BATCH_NUMBERS // problem.n, 1), _LARGEST_BATCH)

    def run_batch(start: int) -> Replicates:
        generator = np.random.default_rng([seed, start])
        replicates = refit(random_numbers(generator, scheme, min(size, draws - start), width))
        progress.advance(len(replicates.coefs))
        return replicates

    starts = range(0, draws, size)
    threaded = problem.n * problem.p >= _THREADED_SIZE
    with Progress(f"Resampling at tau = {solution.tau:g}", total=draws) as progress:
        batches = map_in_threads(run_batch, starts) if threaded else list(map(run_batch, starts))
    return _spread(problem, solution, batches, root)


def random_numbers(generator: np.random.Generator, scheme: str, draws: int, width: int) -> Floats:
    """A line for each draw, with a number for each row or cluster."""
    if scheme == "xy":
        picks = generator.integers(width, size=(draws, width))
        picks += width * np.arange(draws)[:, None]
        return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
    if scheme == "wxy":
        return generator.standard_exponential((draws, width))
    uniform = generator.random((draws, width))
    if scheme == "wild":
        return uniform
    root5 = math.sqrt(5)  # Mammen's two points: mean 0, variance 1 and third moment 1.
    return np.where(uniform < (5 + root5) / 10, (1 - root5) / 2, (1 + root5) / 2)


def refit_for(
    problem: Problem, solution: Solution, root: Floats, scheme: str, clusters: Clusters | None
) -> Refit:
    """How one fit turns draws into replicates."""
    batch, weights = (
        Batch(problem.X, problem.y, problem.weights, problem.conditioner),
        problem.row_weights,
    )

    def refitter(**members: Any) -> Floats:
        return batch.solve([solution.tau], start=solution.coef, **members)[:, 0]

    if clusters is not None:
        return _gradient_refit(problem, solution, refitter, weights, clusters)
    if scheme == "wild":
        return _wild_refit(problem, solution, refitter, weights, root)

    def reweigh(multipliers: Floats) -> Replicates:
        coefs = refitter(weights=multipliers * weights)
        lost = np.flatnonzero(np.isnan(coefs[:, 0]))
        if lost.size:  # Dropping these draws would leave none when many levels are rare.
            coefs[lost] = refitter(weights=np.maximum(multipliers[lost], _TRACE) * weights)
        return Replicates(coefs, lost.size)

    return reweigh


def _wild_refit(
    problem: Problem,
    solution: Solution,
    refitter: Callable[..., Floats],
    weights: Floats,
    root: Floats,
) -> Refit:
    """Feng, He and Hu: y* = xᵀβ + v·|u|, with u corrected for leverage and v of τ-quantile zero."""
    if heavily_tied(problem, solution):
        raise NotEstimable("the wild bootstrap cannot move the many rows on the fitted plane")
    tau, residuals = solution.tau, solution.residuals(problem)
    fitted, scaled = problem.y - residuals, weights * residuals
    whitened = solve_triangular(root, problem.conditioner.apply(problem.X).T, lower=True)
    leverages = ((whitened * weights) ** 2).sum(axis=0)
    corrected = scaled + leverages * (tau - (scaled < 0)) / adaptive_density_at_zero(scaled)
    sizes = np.abs(corrected) / weights
    below, above = fitted - 2 * tau * sizes, fitted + 2 * (1 - tau) * sizes
    return lambda uniforms: Replicates(refitter(y=np.where(uniforms < tau, below, above)))


def _gradient_refit(
    problem: Problem,
    solution: Solution,
    refitter: Callable[..., Floats],
    weights: Floats,
    clusters: Clusters,
) -> Refit:
    """Hagemann: minimise the loss less gᵀβ, g the sum of each cluster's gradient times its draw."""
    gradients = -weights * rank_scores(problem, solution)
    sums = cluster_sums(
        problem, clusters, lambda block: gradients[block.first : block.first + len(block.y)]
    )
    raw_sums = solve_triangular(problem.conditioner.matrix, sums.T, lower=True)
    return lambda draws: Replicates(refitter(linear=draws @ raw_sums.T))


def _spread(
    problem: Problem, solution: Solution, batches: Sequence[Replicates], root: Floats
) -> Spread:
    coefs = np.concatenate([batch.coefs for batch in batches])
    solved = ~np.isnan(coefs[:, 0])
    draws, kept, mended = len(coefs), int(solved.sum()), sum(batch.mended for batch in batches)
    if kept < max(draws / 2, 2):
        return Spread.unavailable(f"{draws - kept:,} of {draws:,} bootstrap draws had no solution")

    moves = coefs[solved] - solution.coef
    norms = column_norms(problem, root)
    moves[np.abs(moves) * norms <= ROUNDING * (norms @ np.abs(solution.coef))] = 0.0
    factor = np.zeros((draws, problem.p))
    factor[solved] = conditioned(problem, (moves - moves.mean(axis=0)).T).T / math.sqrt(kept - 1)

    notes = []
    if mended:
        notes.append(
            f"{mended:,} of {draws:,} bootstrap draws lost a rare level, whose coefficient was "
            "then fitted to its original rows. Its standard error may be too small."
        )
    if kept < draws:
        notes.append(
            f"{draws - kept:,} of {draws:,} bootstrap draws had no solution and were left out, "
            "so the standard errors may be too small."
        )
    return Spread(factor, reason="every bootstrap draw gives the same estimate", notes=notes)
