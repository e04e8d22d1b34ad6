"""From fits and a method to their covariance. What cannot be estimated gets a reason."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from lpquant.errors import SolverError
from lpquant.inference import densities
from lpquant.inference.bootstrap import bootstrap_spread
from lpquant.inference.clusters import Clusters
from lpquant.inference.covariance import Covariance, Spread, brownian_bridge
from lpquant.inference.methods import Method
from lpquant.inference.sandwich import iid_spread, sandwich_spread
from lpquant.inference.sums import NotEstimable, design_root
from lpquant.runtime.floats import Floats
from lpquant.solvers.dense.screening import fits_at_once
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import near_zero
from lpquant.solvers.sharing import in_step
from lpquant.solvers.solution import Solution

Result = TypeVar("Result")


def quantile_covariance(
    problem: Problem, solutions: Sequence[Solution], method: Method, clusters: Clusters | None
) -> Covariance:
    """The joint covariance of fits to one problem, by any method but rank inversion."""
    df = degrees_of_freedom(problem, clusters)
    problem, solutions, _ = near_zero(problem, solutions)
    try:
        root = design_root(problem)
    except NotEstimable as obstacle:
        return Covariance([Spread.unavailable(str(obstacle))] * len(solutions), df)

    def spread(solution: Solution) -> Spread:
        rule = method.bandwidth
        if method.se == "boot":
            scheme, draws, seed = method.bootstrap, method.draws, method.seed
            return bootstrap_spread(problem, solution, root, scheme, draws, seed, clusters)
        if method.se == "iid":
            return iid_spread(solution.tau, densities.sparsity(problem, solution, rule), root)
        if method.se == "nid":
            density = densities.difference_quotient(problem, solution, root, rule)
        elif method.se == "ker":
            density = densities.gaussian_kernel(problem, solution, rule)
        else:
            density = densities.uniform_kernel(problem, solution, rule)
        return sandwich_spread(problem, solution, density, root, clusters, method.adjust)

    shared_rows = method.se == "boot" or clusters is not None
    bridge = None if shared_rows else brownian_bridge([solution.tau for solution in solutions])
    at_once = fits_at_once(problem) // 2 if method.se == "nid" else len(solutions)
    spreads = in_step(problem.rows, lambda fit: attempt(spread, problem, fit), solutions, at_once)
    return Covariance(spreads, df, bridge)


def rank_bounds(
    problem: Problem, solution: Solution, level: float, iid: bool
) -> tuple[Floats, Floats] | Spread:
    """Rank-inversion intervals, or the reason that there are none."""
    from lpquant.inference.rank import rank_intervals

    problem, (solution,), origin = near_zero(problem, [solution])

    def invert(fit: Solution) -> tuple[Floats, Floats]:
        weights = None if iid else densities.rank_densities(problem, fit, design_root(problem))
        low, high = rank_intervals(problem, fit, level, weights)
        return origin + low, origin + high

    return attempt(invert, problem, solution)


def attempt(
    estimate: Callable[[Solution], Result], problem: Problem, solution: Solution
) -> Result | Spread:
    """An estimator's result, or the reason that it has none."""
    try:
        check_estimable(problem, solution)
        return estimate(solution)
    except NotEstimable as obstacle:
        return Spread.unavailable(str(obstacle))
    except SolverError:
        return Spread.unavailable("a fit that this method needs could not be certified")


def check_estimable(problem: Problem, solution: Solution) -> None:
    """Refuse the fits on which no method has any meaning."""
    if len(solution.plane_rows) == problem.n:
        raise NotEstimable("every row lies on the fitted plane")
    if _tail_rows(problem, solution) < 1:
        raise NotEstimable(
            f"tau is too far in the tail for {problem.n:,} rows, as not one is expected beyond it"
        )


def cautions(problem: Problem, solution: Solution) -> list[str]:
    """Why the large-sample theory behind every method may not hold for this fit."""
    notes = []
    if _tail_rows(problem, solution) < 5 * problem.p:
        notes.append(
            "Fewer than 5 rows for each coefficient lie beyond the quantile, so the intervals "
            "are rough."
        )
    if densities.heavily_tied(problem, solution):
        notes.append(
            "Many rows lie exactly on the fitted plane, but the intervals assume a continuous "
            "response."
        )
    return notes


def degrees_of_freedom(problem: Problem, clusters: Clusters | None) -> int:
    return problem.n - problem.p if clusters is None else clusters.count - 1


def _tail_rows(problem: Problem, solution: Solution) -> float:
    # Rounded, since 10·(1 − 0.9) falls just short of 1.
    return round(problem.n * min(solution.tau, 1 - solution.tau), 9)
