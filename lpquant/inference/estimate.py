"""From quantile fits and a method to their covariance. What cannot be estimated gets a reason."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from lpquant.errors import SolverError
from lpquant.inference import densities, pooled
from lpquant.inference.bootstrap import bootstrap_variance
from lpquant.inference.clusters import (
    ENOUGH_CLUSTERS,
    UNEVEN,
    Clusters,
    ClusterSupport,
    cluster_influences,
)
from lpquant.inference.covariance import Covariance, NotEstimable, Variance, brownian_bridge
from lpquant.inference.frequencies import merged, repeated, rows_on_plane, written_out
from lpquant.inference.methods import Method, name_taus
from lpquant.inference.rank import rank_intervals
from lpquant.inference.sandwich import NO_DENSITY, iid_variance, inverse_hessian, sandwich_variance
from lpquant.inference.sums import (
    RowValues,
    dual_scores,
    plane_residuals,
    remembered,
    weighted,
)
from lpquant.inference.support import Support, rows_beyond
from lpquant.runtime.floats import Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.dense.screening import fits_at_once
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import near_zero
from lpquant.solvers.sharing import in_step
from lpquant.solvers.solution import Solution

Result = TypeVar("Result")

# With fewer rows beyond the quantile, the data says next to nothing about the tail's shape.
FEWEST_BEYOND = 5
_THIN = "few rows stand behind some coefficients"
_EMPTY_TAIL = "a level has so few rows that not one is expected beyond the quantile"


def quantile_covariance(
    problem: Problem, solutions: Sequence[Solution], method: Method, clusters: Clusters | None
) -> Covariance:
    """The joint covariance of fits to one problem. Rank inversion gives intervals instead."""
    taus, counts = [solution.tau for solution in solutions], method.frequencies
    if counts is not None and (method.se == "rank" or method.bootstrap == "wild"):
        what = "se='rank'" if method.se == "rank" else "The wild bootstrap"
        (problem, solutions), counts = written_out(problem, counts, taus, what), None
    problem, solutions, origin = near_zero(problem, solutions)
    problem = repeated(problem, counts)
    df = degrees_of_freedom(problem, clusters)
    if method.se == "rank":
        inverted = (_invert_ranks(problem, solution, method) for solution in solutions)
        bounds, variances = zip(*inverted, strict=True)
        intervals = origin[:, None] + np.array(bounds)
        return Covariance(variances, df, ["rank"] * len(taus), str(method), intervals=intervals)
    try:
        estimator = _Estimator(problem, solutions, method, clusters)
    except NotEstimable as obstacle:
        return no_covariance(str(obstacle), len(taus), df, method.se)
    found = in_step(problem.rows, estimator.variance, solutions, fits_at_once(problem) // 2)
    each = [estimator.qualified(*own) for own in zip(found, solutions, strict=True)]
    replicates = clusters.count if clusters else None
    if method.se == "boot":
        replicates = min(method.draws, replicates or method.draws)
    bridge = brownian_bridge(taus) if replicates is None else None
    names = [estimator.names[tau] for tau in taus]
    return Covariance(each, df, names, estimator.describe(), bridge, replicates)


def no_covariance(reason: str, fits: int, df: int, se: str) -> Covariance:
    return Covariance([Variance.unavailable(reason)] * fits, df, [se] * fits, "none")


class _Estimator:
    """What the fits at all tau share: the design's support, the choice of method and the scales."""

    def __init__(
        self,
        problem: Problem,
        solutions: Sequence[Solution],
        method: Method,
        clusters: Clusters | None,
    ) -> None:
        self.problem, self.method, self.support = problem, method, Support(problem, method.tested)
        self.root, taus = self.support.root, [solution.tau for solution in solutions]
        self.clusters = None if clusters is None else ClusterSupport(self.support, clusters)
        self.uneven = self.clusters is not None and not self.clusters.even()
        thin = [False] * len(taus)
        if method.se in ("auto", "nid", "cluster"):
            thin = self.support.thin(taus)
        if method.tested:  # Within one test, all fits take the same method.
            thin = [any(thin)] * len(taus)
        self.thin = dict(zip(taus, thin, strict=True))
        self.names = {tau: self._name(tau) for tau in taus}
        self._scales: pooled.Scales | Variance | None = None
        if "pooled" in self.names.values():
            median = [solution for solution in solutions if solution.tau == 0.5]
            self._scales = _or_reason(
                lambda: pooled.fit_scales(
                    self.support, (median or solve(merged(problem), [0.5], "simplex"))[0]
                )
            )

    def _name(self, tau: float) -> str:
        if self.method.se != "auto":
            return self.method.se
        if self.thin[tau] or self.uneven:
            return "pooled"
        return "nid" if self.clusters is None else "cluster"

    def describe(self) -> str:
        """Each method in use, where, and why `auto` took it."""
        parts = []
        for name in dict.fromkeys(sorted(self.names.values())):
            taus = [tau for tau, own in self.names.items() if own == name]
            part = str(replace(self.method, se=name))
            part += "" if self.clusters is None else f", {self.clusters.clusters.count:,} clusters"
            part += f", at {name_taus(taus)}" if len(taus) < len(self.names) else ""
            if name == "pooled" and self.method.se == "auto":
                part += f", as {UNEVEN if self.uneven else _THIN}"
            parts.append(part)
        return "; ".join(parts)

    def variance(self, solution: Solution) -> Variance:
        return _or_reason(partial(self._estimate, solution))

    def qualified(self, variance: Variance, solution: Solution) -> Variance:
        """The variance, less what the design cannot support, and with its warnings."""
        if variance.factor is None:
            return variance
        tau, name = solution.tau, self.names[solution.tau]
        if name == "pooled":
            variance = variance.without(self.support.empty_tails(tau), _EMPTY_TAIL)
        if self.clusters is not None:
            kurtosis = 1.0 / (tau * (1.0 - tau)) - 6.0
            effective = name == "pooled" or (self.uneven and name != "cluster")
            variance = self.clusters.restrict(variance, effective, kurtosis)
        return replace(variance, notes=[*self._warnings(solution), *variance.notes])

    def _estimate(self, solution: Solution) -> Variance:
        problem, method, root, tau = self.problem, self.method, self.root, solution.tau
        name, rule = self.names[tau], method.bandwidth
        check_estimable(problem, solution, by_default := method.se in ("auto", "pooled"))
        if name == "boot":
            clusters = self.clusters.clusters if self.clusters else None
            return bootstrap_variance(problem, solution, root, method, clusters)
        if name == "iid":
            return iid_variance(problem, tau, densities.sparsity(problem, solution, rule), root)
        if name == "pooled":
            return self._pooled(solution)
        if name == "nid":
            density = densities.difference_quotient(problem, solution, root, rule, by_default)
        elif name == "ker":
            density = densities.gaussian_kernel(problem, solution, rule)
        else:
            density = densities.uniform_kernel(problem, solution, rule)
        # These densities are of the scaled residuals w·u, and so w times too small.
        curvature = remembered(problem, lambda b: weighted(weighted(density(b), b), b))
        if self.clusters is None:
            return sandwich_variance(problem, tau, curvature, root)
        scores = partial(_sign_scores, solution)
        return self._clustered(scores, curvature, terms=2 if method.adjust else 1)

    def _pooled(self, solution: Solution) -> Variance:
        if not isinstance(self._scales, pooled.Scales):
            return self._scales or Variance(None)
        density = pooled.pooled_density(self.problem, solution, self._scales)
        if self.clusters is None:
            return pooled.pooled_variance(self.support, solution.tau, density)
        scores = dual_scores(self.problem, solution)
        return self._clustered(scores, lambda block: weighted(density.values(block), block))

    def _clustered(self, scores: RowValues, curvature: RowValues, **series: int) -> Variance:
        assert self.clusters is not None
        problem, clusters = self.problem, self.clusters.clusters
        bread, singular = inverse_hessian(problem, curvature, self.root)
        moves = cluster_influences(problem, clusters, scores, curvature, bread, **series)
        return Variance(moves, problem.conditioner.matrix).without(singular, NO_DENSITY)

    def _warnings(self, solution: Solution) -> list[str]:
        """Where a method may not hold its level."""
        se, notes = self.method.se, []
        if self.names[solution.tau] == "pooled":
            return cautions(self.problem, solution, about_rows=False)
        if self.thin[solution.tau] or self.uneven:
            notes.append(
                f"Do not rely on se={se!r} here: {UNEVEN if self.uneven else _THIN}, so its "
                "intervals can be far too narrow. The default, se='auto', allows for that."
            )
        elif self.clusters is not None and self.clusters.clusters.count < ENOUGH_CLUSTERS:
            count = self.clusters.clusters.count
            notes.append(f"With only {count} clusters, the intervals may be too narrow.")
        if se == "iid" and self.problem.weights is not None:
            notes.append(
                "With weights, se='iid' assumes that each error's scale is inversely proportional "
                "to its weight. That is wrong for sampling weights: use the default for those."
            )
        return notes + cautions(self.problem, solution, about_rows=not notes and se != "auto")


def _sign_scores(solution: Solution, block: Block) -> Floats:
    """w·(τ − 1[u ≤ 0]): Parente and Santos Silva count a row on the plane as below it."""
    return weighted(solution.tau - (plane_residuals(block, solution) <= 0), block)


def _invert_ranks(problem: Problem, solution: Solution, method: Method) -> tuple[Floats, Variance]:
    """The intervals, a row for each coefficient, and in place of a variance the notes on them."""

    def invert() -> Floats:
        check_estimable(problem, solution)
        root = None if method.iid else Support(problem).root
        weights = None if root is None else densities.rank_densities(problem, solution, root)
        return np.column_stack(rank_intervals(problem, solution, method.level, weights))

    only_intervals = "Rank inversion gives intervals only: the other columns are NaN."
    if isinstance(bounds := _or_reason(invert), Variance):
        notes = [only_intervals, f"The intervals are NaN: {bounds.reason}."]
        return np.full((problem.p, 2), np.nan), Variance(None, notes=notes)
    return bounds, Variance(None, notes=[only_intervals, *cautions(problem, solution)])


def _or_reason(estimate: Callable[[], Result]) -> Result | Variance:
    """An estimator's result, or the reason that it has none."""
    try:
        return estimate()
    except NotEstimable as obstacle:
        return Variance.unavailable(str(obstacle))
    except SolverError:
        return Variance.unavailable("a fit that this method needs could not be certified")


def check_estimable(problem: Problem, solution: Solution, by_default: bool = False) -> None:
    """Refuse the fits on which no method has any meaning, and by default those where none holds."""
    n, tau, on_plane = problem.n, solution.tau, rows_on_plane(problem, solution)
    if on_plane == n:
        raise NotEstimable("every row lies on the fitted plane")
    if rows_beyond(n, tau) < (FEWEST_BEYOND if by_default else 1):
        raise NotEstimable(
            f"tau is too far in the tail for {n:,} rows, as {n * min(tau, 1 - tau):.2g} are "
            f"expected beyond it and {FEWEST_BEYOND if by_default else 1} needed"
        )
    if by_default and densities.in_atom(problem, solution):
        raise NotEstimable(densities.ATOM)


def cautions(problem: Problem, solution: Solution, about_rows: bool = True) -> list[str]:
    """Why the large-sample theory behind R's methods may not hold for this fit."""
    notes = []
    if about_rows and rows_beyond(problem.n, solution.tau) < FEWEST_BEYOND * problem.p:
        notes.append(
            f"Fewer than {FEWEST_BEYOND} rows for each coefficient lie beyond the quantile, so "
            "the intervals are rough."
        )
    if densities.heavily_tied(problem, solution):
        notes.append(
            "Many rows lie exactly on the fitted plane, but the intervals assume a continuous "
            "response."
        )
    return notes


def degrees_of_freedom(problem: Problem, clusters: Clusters | None) -> int:
    return problem.n - problem.p if clusters is None else clusters.count - 1
