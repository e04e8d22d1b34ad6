"""Seeded panels of every awkward kind, and the plain LP's answer to each.

`python -m benchmarks.panel_problems 3000` checks so many against each route of the sparse solver,
or against those of `ROUTES` that follow the number.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lpquant import lp
from lpquant.errors import CollinearError
from lpquant.runtime.floats import EPSILON, Floats
from lpquant.solvers.sparse import problem as sparse_problem
from lpquant.solvers.sparse.design import SparseDesign

ROUTES = ("auto", "interior-point", "cvxpy")


class Panel(NamedTuple):
    """The last factor has the most levels."""

    X: Floats
    y: Floats
    weights: Floats | None
    codes: list[np.ndarray]
    tau: float

    def design(self, X: Floats | None = None) -> SparseDesign:
        counts = [int(codes.max()) + 1 for codes in self.codes]
        return SparseDesign.of_factors(self.X if X is None else X, self.codes, counts)


def panel(seed: int) -> Panel:
    random = np.random.default_rng(seed)
    units, rows, p = random.choice([3, 12, 40, 120]), random.choice([2, 4, 5, 10]), seed % 4
    lengths = np.full(units, rows) if seed % 3 else random.integers(1, 3 * rows, units)
    unit = np.repeat(np.arange(units), lengths)
    n, period = unit.size, np.concatenate([np.arange(length) for length in lengths])
    others = {
        "year": period % 6,
        "firm": np.where(random.random(n) < 0.3, random.integers(0, 1 + units // 3, n), unit // 4),
        "nested": unit // 3,
        "disconnected": 3 * (unit % 3) + random.integers(0, 3, n),
    }
    chosen = [others[name] for name in random.permutation(list(others))[: random.integers(4)]]
    X = random.normal(size=(n, p))
    kind = random.choice(["continuous", "continuous", "tied", "decimal", "0/1", "outliers"])
    if kind in ("tied", "0/1"):
        X = 1.0 * (X > 0.0)
    y = X.sum(axis=1) + random.normal(size=units)[unit] + random.standard_t(3, n)
    if kind in ("tied", "decimal"):
        X, y = X.round(1), y.round(int(kind == "decimal"))
    elif kind == "0/1":
        y = 1.0 * (y > 0.5)
    elif kind == "outliers":
        y[random.integers(0, n, 2)] *= 1e5
    weights = [None, None, random.integers(1, 4, n) * 1.0, random.lognormal(0, 2, n)]
    order = random.permutation(n) if random.random() < 0.5 else np.arange(n)
    codes = [np.unique(f[order], return_inverse=True)[1].astype(np.uint32) for f in [*chosen, unit]]
    tau = random.choice([0.5, 0.5, 0.25, 0.3, 0.9, 0.02, random.uniform(0.05, 0.95)])
    return Panel(X[order], y[order], weights[random.integers(4)], codes, float(tau))


def plain_loss(case: Panel) -> float:
    weights = np.ones(len(case.y)) if case.weights is None else case.weights
    program = lp.quantile_regression(case.design().matrix(), case.y, case.tau, weights)
    assert lp.solve_with_highs(program.problem, 1e-10)
    return float(program.problem.value)


def faults(
    seed: int, solvers: Counter[str] | None = None, routes: Sequence[str] = ROUTES
) -> list[str]:
    """How each route departs from the plain LP. Odd seeds are solved in extreme units."""
    case, found, answers = panel(seed), [], []
    p, random = case.X.shape[1], np.random.default_rng(seed)
    units = 2.0 ** random.integers(-200, 200, p + 2) if seed % 2 else np.ones(p + 2)
    weights = None if case.weights is None else case.weights * units[-1]
    matrix = case.design().matrix().toarray()
    has_rank = np.linalg.matrix_rank(matrix) == np.linalg.matrix_rank(matrix[:, p:]) + p
    try:
        design = case.design(case.X * units[:p])
        problem = sparse_problem.SparseProblem(design, case.y * units[p], weights, list("abc"))
    except CollinearError:
        return [f"{seed}: refused"] if has_rank else []
    best, screened = plain_loss(case), sparse_problem.MOST_COLUMNS
    rounding = 16 * EPSILON * np.abs(case.y * (1 if weights is None else case.weights)).sum()
    for route in routes:
        sparse_problem.MOST_COLUMNS = -1 if route == "interior-point" else screened
        try:
            fit = problem.solve(case.tau, "cvxpy" if route == "cvxpy" else "auto")
        finally:
            sparse_problem.MOST_COLUMNS = screened
        coef = fit.coef / units[p] * np.pad(units[:p], (0, fit.coef.size - p), constant_values=1)
        residuals = case.y - matrix @ coef
        loss = np.sum(
            residuals * (case.tau - (residuals < 0)) * (1 if weights is None else case.weights)
        )
        stated = fit.objective / units[p] / (1.0 if weights is None else units[-1])
        if not np.allclose([loss, stated], best, rtol=1e-10, atol=rounding):
            found.append(f"{seed}, {route}: loss {loss!r} or {stated!r}, not {best!r}")
        answers.append((fit.unique, coef[:p]))
        if solvers is not None:
            solvers[f"{route} by {fit.solver}"] += 1
    # Each route judges uniqueness in its own way, and takes its own of several optima.
    claims, slopes = zip(*answers, strict=True)
    if not has_rank or len(set(claims)) > 1 or (claims[0] and not np.allclose(slopes, slopes[0])):
        found.append(f"{seed}: rank {has_rank}, unique {claims}, slopes {slopes}")
    return found


if __name__ == "__main__":
    used = Counter[str]()
    failures = [
        fault
        for seed in range(int(sys.argv[1]))
        for fault in faults(seed, used, sys.argv[2:] or ROUTES)
    ]
    print(*failures, dict(used), f"{len(failures)} faults", sep="\n")
    sys.exit(bool(failures))
