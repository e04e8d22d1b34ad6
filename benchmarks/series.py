"""Rolling forecasts against R's rq.fit.br in a loop, and the cost of a step and of replicates.

    python -m benchmarks.series [--data FOLDER] [--rscript PATH] [--cpu]

FOLDER holds epex.csv.gz, the German power prices and point forecasts of PostForecasts.jl, whose
examples give a mean check loss of 4.768. The exit status is 1 if any row misses.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq

PUBLISHED_LOSS, DECILES = 4.768, np.arange(1, 10) / 10
R_LOOP = """
suppressMessages(library(quantreg)); options(warn = -1)
hours <- split(d <- read.csv(commandArgs(TRUE)[1]), d$hour)
times <- system.time(for (h in hours) {
  X <- cbind(1, as.matrix(h[c("f1", "f2", "f3", "f4")]))
  for (t in 183:nrow(h)) {
    x <- X[t - 182:1, ]; y <- h$price[t - 182:1]
    for (tau in 1:9 / 10) rq.fit.br(x, y, tau)
  }
})
cat(times[c("elapsed", "user.self")])
"""

# What was measured, and whether it holds.
Row = tuple[str, bool]
Timer = Callable[[Callable[[], Any], int], float]


def epex(seconds: Timer, path: Path, rscript: str | None, cpu: bool) -> Iterator[Row]:
    hours = [own for _, own in pd.read_csv(path).groupby("hour")]

    def mean_loss() -> float:
        formula = "price ~ f1 + f2 + f3 + f4"
        each = (lq.rq_rolling(formula, own, DECILES, window=182, time="date") for own in hours)
        return float(np.mean([own.loss for own in each]))

    loss = mean_loss()
    yield f"epex: mean check loss {loss:.5f}", round(loss, 3) == PUBLISHED_LOSS
    if rscript:
        printed = subprocess.run([rscript, "-", path], input=R_LOOP, text=True, capture_output=True)
        own, peer = seconds(mean_loss, 3), float(printed.stdout.split()[cpu])
        yield (
            f"epex: {own:.2f} s against {peer:.2f} s, {peer / own:.1f}x (floor 10)",
            peer > 10 * own,
        )


def simulated(n: int, p: int) -> tuple[pd.DataFrame, str]:
    generator = np.random.default_rng(n)
    data = pd.DataFrame(generator.standard_normal((n, p - 1))).add_prefix("x")
    formula = f"y ~ {' + '.join(data)}"
    return data.assign(y=data.sum(axis=1) + generator.standard_normal(n), t=np.arange(n)), formula


def steps(seconds: Timer, p: int, window: int = 5_000, count: int = 5_000) -> Row:
    """The step bears its share of the whole call. The cold fit is from arrays, with no formula."""
    data, formula = simulated(window + count, p)
    X, y = np.column_stack([np.ones(window), data.iloc[:window, : p - 1]]), data["y"].to_numpy()
    cold = seconds(lambda: lq.rq_fit(X, y[:window]), 30)
    step = seconds(lambda: lq.rq_rolling(formula, data, window=window, time="t"), 5) / count
    times = f"a step takes {1e6 * step:.0f} µs and a cold fit {1e6 * cold:.0f} µs"
    return f"{window:,} × {p}: {times}, {cold / step:.0f}x (floor 20)", cold > 20 * step


def replicates(seconds: Timer, n: int = 1_000_000, count: int = 80) -> Row:
    """Fay's half-samples of 2,000 clusters."""
    (data, formula), generator = simulated(n, 10), np.random.default_rng(0)
    weights, clusters = generator.uniform(1, 3, n), np.arange(n) // 500
    factors = generator.choice([0.5, 1.5], (count, clusters.max() + 1))
    data = data.assign(w=weights, **{f"r{k}": weights * f[clusters] for k, f in enumerate(factors)})
    fit, one = (
        lq.rq(formula, data, weights="w"),
        seconds(lambda: lq.rq(formula, data, weights="w"), 3),
    )
    ratio = seconds(lambda: fit.summary(replicates="r*"), 2) / one
    return f"{count} replicates on {n:,} × 10: {ratio:.1f} times one fit (at most 30)", ratio < 30


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of epex.csv.gz")
    parser.add_argument("--rscript", help="an Rscript with quantreg; without it, R is not timed")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    asked = parser.parse_args()
    clock = time.process_time if asked.cpu else time.perf_counter

    def seconds(call: Callable[[], Any], runs: int) -> float:
        times = []
        for _ in range(runs):
            start = clock()
            call()
            times.append(clock() - start)
        return min(times)

    rows = (
        [*epex(seconds, asked.data / "epex.csv.gz", asked.rscript, asked.cpu)] if asked.data else []
    )
    rows += [*(steps(seconds, p) for p in (2, 5, 10)), replicates(seconds)]
    for figures, holds in rows:
        print(figures, *["miss"] * (not holds), sep=" | ")
    return int(not all(holds for _, holds in rows))


if __name__ == "__main__":
    sys.exit(main())
