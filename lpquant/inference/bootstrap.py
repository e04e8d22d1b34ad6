"""Bootstrap covariances. Every tau is refitted on the same draws."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from lpquant.errors import LpquantError
from lpquant.inference.clusters import Clusters, cluster_sums
from lpquant.inference.covariance import Covariance, NotEstimable, Variance
from lpquant.inference.densities import adaptive_density_at_zero, heavily_tied
from lpquant.inference.frequencies import MOST_WRITTEN_OUT, merged
from lpquant.inference.methods import Method
from lpquant.inference.sums import column_norms, conditioned, dual_scores
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.progress import Progress
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.dense.batch import Batch
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Solution

# Draws are made in batches of about this many random numbers, each batch from its own stream.
_BATCH_NUMBERS, _LARGEST_BATCH = 2**17, 100
# Below this many entries in the design, threads only wait for each other.
_THREADED_SIZE = 20_000
# The weight of an undrawn row in a resample that lost a level: too small to move the other terms.
TRACE = 2.0**-20
LOST_LEVEL = (
    "lost a rare level, whose coefficient was then fitted to its original rows. Its standard error "
    "may be too small."
)


class Replicates(NamedTuple):
    """A line of coefficients for each draw, NaN if it has none; and how many draws lost a level."""

    coefs: Floats
    mended: int = 0


# From the random numbers of some draws to one fit's replicates.
Refit = Callable[[Floats], Replicates]


def bootstrap_variance(
    problem: Problem,
    solution: Solution,
    root: Floats,
    method: Method,
    clusters: Clusters | None,
) -> Variance:
    """The sample covariance of the replicates. The draws depend on the seed, but not on tau."""
    refit = refit_for(problem, solution, root, method.bootstrap, clusters)
    threaded = problem.n * problem.p >= _THREADED_SIZE
    title = f"Resampling at tau = {solution.tau:g}"
    batches = _resample(refit, method, problem.n, clusters, title, threaded)
    return _variance(problem, solution, batches, root)


def refit_covariance(
    refit: Callable[[Floats], Floats],
    coefs: Floats,
    weights: Floats,
    method: Method,
    clusters: Clusters | None,
) -> Covariance:
    """The bootstrap of any estimator: what `refit` makes of random multiples of the weights."""

    def batch(numbers: Floats) -> Replicates:
        found = np.full((len(numbers), coefs.size), np.nan)
        for line, multipliers in zip(found, numbers, strict=True):
            by_row = multipliers if clusters is None else multipliers[clusters.codes]
            with suppress(LpquantError):
                line[:] = refit(weights * by_row).ravel()
        return Replicates(found)

    n = weights.size if method.frequencies is None else int(method.frequencies.sum())
    batches = _resample(batch, method, n, clusters, "Resampling", threaded=False)
    draws = np.concatenate([own.coefs for own in batches]).reshape(-1, *coefs.shape)
    variances = []
    for moves in (draws - coefs).swapaxes(0, 1):
        units = np.nan_to_num(np.abs(moves)).max(axis=0)
        variances.append(_sample_variance(moves / np.where(units, units, 1.0), np.diag(units)))
    df = n - coefs.shape[1] if clusters is None else clusters.count - 1
    description = f"{method}, {clusters.count:,} clusters" if clusters else str(method)
    replicates = min(method.draws, df + 1 if clusters else method.draws)
    return Covariance(variances, df, ["boot"] * len(coefs), description, None, replicates)


def _resample(
    refit: Refit, method: Method, n: int, clusters: Clusters | None, title: str, threaded: bool
) -> list[Replicates]:
    width, draws = n if clusters is None else clusters.count, method.draws
    size = min(max(_BATCH_NUMBERS // n, 1), _LARGEST_BATCH)

    def run_batch(start: int) -> Replicates:
        generator, count = np.random.default_rng([method.seed, start]), min(size, draws - start)
        if method.frequencies is None or clusters is not None or method.bootstrap == "wild":
            replicates = refit(random_numbers(generator, method.bootstrap, count, width))
        else:
            replicates = refit(_of_repeats(generator, method.bootstrap, count, method.frequencies))
        progress.advance(count)
        return replicates

    starts = range(0, draws, size)
    with Progress(title, total=draws) as progress:
        return map_in_threads(run_batch, starts) if threaded else list(map(run_batch, starts))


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


def _of_repeats(generator: np.random.Generator, scheme: str, draws: int, counts: Floats) -> Floats:
    """The mean of the numbers of each row's repeats: the very same ones, unless they are many."""
    n = int(counts.sum())
    if n <= MOST_WRITTEN_OUT:
        starts = (counts.cumsum() - counts).astype(np.int64)
        return np.add.reduceat(random_numbers(generator, scheme, draws, n), starts, axis=1) / counts
    if scheme == "xy":
        return generator.multinomial(n, counts / n, draws) / counts
    return generator.standard_gamma(counts, (draws, counts.size)) / counts


def refit_for(
    problem: Problem, solution: Solution, root: Floats, scheme: str, clusters: Clusters | None
) -> Refit:
    """How one fit turns draws into replicates."""
    solved = merged(problem)
    batch = Batch(solved.X, solved.y, solved.weights, solved.conditioner)
    weights = solved.row_weights

    def refitter(**members: Any) -> Floats:
        return batch.solve([solution.tau], start=solution.coef, **members)[:, 0]

    if clusters is not None:
        return _gradient_refit(problem, solution, refitter, clusters)
    if scheme == "wild":
        return _wild_refit(problem, solution, refitter, weights, root)

    def reweigh(multipliers: Floats) -> Replicates:
        coefs = refitter(weights=multipliers * weights)
        lost = np.flatnonzero(np.isnan(coefs[:, 0]))
        if lost.size:  # Dropping these draws would leave none when many levels are rare.
            coefs[lost] = refitter(weights=np.maximum(multipliers[lost], TRACE) * weights)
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
    problem: Problem, solution: Solution, refitter: Callable[..., Floats], clusters: Clusters
) -> Refit:
    """Hagemann: minimise the loss less gᵀβ, g the sum of each cluster's gradient times its draw."""
    sums = -cluster_sums(problem, clusters, dual_scores(problem, solution))
    raw_sums = solve_triangular(problem.conditioner.matrix, sums.T, lower=True)
    return lambda draws: Replicates(refitter(linear=draws @ raw_sums.T))


def _variance(
    problem: Problem, solution: Solution, batches: Sequence[Replicates], root: Floats
) -> Variance:
    moves = np.concatenate([batch.coefs for batch in batches]) - solution.coef
    norms = column_norms(problem, root)
    moves[np.abs(moves) * norms <= ROUNDING * (norms @ np.abs(solution.coef))] = 0.0
    notes = []
    if mended := sum(batch.mended for batch in batches):
        notes.append(f"{mended:,} of {len(moves):,} bootstrap draws {LOST_LEVEL}")
    return _sample_variance(conditioned(problem, moves.T).T, problem.conditioner.matrix, notes)


def _sample_variance(moves: Floats, whitener: Floats, notes: Sequence[str] = ()) -> Variance:
    """From a row for each draw, in whitened coordinates. A draw with no solution is NaN."""
    solved = ~np.isnan(moves).any(axis=1)
    draws, kept = len(moves), int(np.sum(solved))
    failed = f"{draws - kept:,} of {draws:,} bootstrap draws had no solution"
    if kept < max(draws / 2, 2):
        return Variance.unavailable(failed)
    factor = np.zeros(moves.shape)
    factor[solved] = (moves[solved] - moves[solved].mean(axis=0)) / math.sqrt(kept - 1)
    if kept < draws:
        notes = [*notes, f"{failed} and were left out, so the standard errors may be too small."]
    reason = "every bootstrap draw gives the same estimate"
    return Variance(factor, whitener, reason=reason, notes=notes)
