"""Among several optima, how often is lpquant's vertex the one that R quantreg returns?

python -m benchmarks.vertices RSCRIPT    # on small designs of whole numbers, and with factors
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lpquant as lq
from benchmarks.problems import RandomProblem, random_problem

R_BATCH, R_BATCH_SECONDS = 50, 10
# Scaling every weight, and so X and y, changes only R's rounding. Yet it can change R's vertex.
WEIGHT_SCALES = (1, 3, 0.7, 1.1, 1.7, 0.9)


def compare_with_r(
    rscript: str,
    tied: dict[int, np.ndarray],
    problem_of: Callable[[int], RandomProblem] = random_problem,
) -> None:
    """Print the share of agreement. `tied` holds lpquant's coefficients by seed."""
    problems = [problem_of(seed) for seed in tied]
    runs = [list(r_vertices(rscript, problems, scale)) for scale in WEIGHT_SCALES]
    agrees, repeats, steady = {}, [], []
    for (seed, ours), problem, theirs, *again in zip(tied.items(), problems, *runs, strict=True):
        same = _same(problem, ours, theirs)
        if same or (theirs.size and _loss(problem, theirs) <= _loss(problem, ours) * (1 + 1e-9)):
            agrees[seed] = same
            repeats.append([_same(problem, theirs, other) for other in again])
            if all(repeats[-1]):
                steady.append(seed)
    print(f"{len(tied)} problems have several optima. The vertex is R's on")
    for seeds, which in [
        (list(agrees), "that R solves"),
        (steady, "on which R keeps its own vertex when all weights are rescaled"),
    ]:
        count = sum(agrees[seed] for seed in seeds)
        print(f"  {count} of the {len(seeds)} {which} ({count / max(len(seeds), 1):.1%})")
    if repeats:
        print(f"R repeats its own vertex in {np.mean(repeats):.1%} of the rescaled fits.")
    print(
        "Seeds on which R is steady and lpquant differs:",
        [seed for seed in steady if not agrees[seed]],
    )


def _same(problem: RandomProblem, coef: np.ndarray, other: np.ndarray) -> bool:
    typical = np.median(np.abs(problem.y)) or np.abs(problem.y).mean()
    allowed = 1e-7 * typical + 1e-11 * np.abs(problem.X) @ np.abs(coef)
    return other.size > 0 and bool(np.all(np.abs(problem.X @ (coef - other)) <= allowed))


def _loss(problem: RandomProblem, coef: np.ndarray) -> float:
    residuals = problem.y - problem.X @ coef
    return np.average(residuals * (problem.tau - (residuals < 0)), weights=problem.weights)


def r_vertices(rscript: str, problems: list[RandomProblem], scale: float) -> Iterator[np.ndarray]:
    """R's coefficients with the weights times `scale`; none where it refuses, crashes or hangs."""
    while problems:
        batch = problems[:R_BATCH]
        try:
            printed = subprocess.run(
                [rscript, Path(__file__).with_name("vertices.R")],
                input="".join(_line_for_r(problem, scale) for problem in batch).encode(),
                capture_output=True,
                timeout=R_BATCH_SECONDS + sum(problem.X.size for problem in batch) * 1e-4,
            ).stdout
        except subprocess.TimeoutExpired as expired:
            printed = expired.stdout or b""
        lines = printed.decode().splitlines()
        lines += [""] * (len(lines) < len(batch))
        yield from (np.array(line.split(), float) for line in lines)
        problems = problems[len(lines) :]


def _line_for_r(problem: RandomProblem, scale: float) -> str:
    weights = np.ones_like(problem.y) if problem.weights is None else problem.weights
    numbers = np.concatenate(
        [[problem.tau, len(weights)], scale * weights, problem.y, *problem.X.T]
    )
    return " ".join(map(float.hex, numbers)) + "\n"


def _whole_number_problem(seed: int) -> RandomProblem:
    """12 to 44 rows of small whole numbers. Every other response is whole too."""
    rng = np.random.default_rng([seed, 1])
    while True:
        n, p = 4 * rng.integers(3, 12), rng.integers(2, 6)
        X = rng.integers(0, rng.choice([2, 3, 5]), (n, p)).astype(float)
        X[:, 0] = 1
        if np.linalg.matrix_rank(X) == p:
            break
    y = (X @ rng.normal(size=p) + 2 * rng.normal(size=n)).round(3 * (seed % 2)) + 0.0
    return RandomProblem(X, y, float(rng.choice([0.25, 0.5, 0.75])), None, "auto", ())


def _factor_problem(seed: int) -> RandomProblem:
    """As real data often is: 20 to 400 rows, a continuous response and regressor, two factors."""
    rng = np.random.default_rng([seed, 2])
    while True:
        n, levels = rng.integers(20, 400), rng.integers(2, 6, 2)
        dummies = [rng.integers(count, size=(n, 1)) == np.arange(1, count) for count in levels]
        X = np.column_stack([np.ones(n), rng.uniform(18, 80, n).round(1), *dummies])
        if np.linalg.matrix_rank(X) == X.shape[1]:
            break
    y = (X @ rng.normal(size=X.shape[1]) + 5 * rng.lognormal(size=n)).round(3)
    return RandomProblem(X, y, float(rng.choice([0.25, 0.5, 0.5, 0.75])), None, "auto", ())


if __name__ == "__main__":
    for problem_of, count in [(_whole_number_problem, 4_000), (_factor_problem, 1_000)]:
        print(problem_of.__doc__)
        fits = [lq.rq_fit(q.X, q.y, q.tau) for q in map(problem_of, range(count))]
        tied = {seed: fit.coef.to_numpy() for seed, fit in enumerate(fits) if not fit.unique}
        compare_with_r(sys.argv[1], tied, problem_of)
