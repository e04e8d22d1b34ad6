"""The speed and the scale of absorbed effects and sparse designs.

    python -m benchmarks.panels [--rscript Rscript] [--only TEXT]

lpquant's time is that of the public call from a frame. R's is that of rq.fit.sfn on a ready matrix.
Each is the least of several runs. The exit status is 1 if any row misses its floor.
"""

import argparse
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import lpquant as lq

TAU, SLOPES = 0.3, [f"x{j}" for j in range(5)]
# The share of the rows in which a worker is not at the usual firm.
MOBILITY = 0.2
# Name: rows, units, the second factor's levels, its kind, the formula's end, and the least ratio.
RACES = {
    "20,000 rows, 2,000 units, 12 years": (20_000, 2_000, 12, "", "| id + other", 10),
    "200,000 rows, 20,000 units, 12 years": (200_000, 20_000, 12, "", "| id + other", 80),
    "1,000,000 rows, 100,000 units, 12 years": (10**6, 10**5, 12, "", "| id + other", 250),
    "200,000 rows, 20,000 units, tied": (200_000, 20_000, 1, "tied", "| id", 20),
    "100,000 rows, 15,000 workers, 1,000 firms": (10**5, 15_000, 1_000, "firm", "| id + other", 5),
    "factor(id), 10,000 rows, 1,000 levels": (10_000, 1_000, 1, "", "+ factor(id)", 3),
}
Row = tuple[str, str, bool]


def panel(n: int, units: int, levels: int, kind: str = "") -> pd.DataFrame:
    """Unbalanced and in the order of the units, with x correlated with the effects and t₃ noise."""
    random = np.random.default_rng([n, units])
    unit, other = np.sort(random.integers(0, units, n)), random.integers(0, levels, n)
    if kind == "firm":
        other = np.where(
            random.random(n) < MOBILITY, other, random.integers(0, levels, units)[unit]
        )
    effect = random.normal(size=units)[unit]
    X = random.normal(size=(len(SLOPES), n)) + 0.5 * effect
    X = 1.0 * (X > 0.0) if kind == "tied" else X
    y = X.sum(axis=0) + effect + random.normal(size=levels)[other]
    y += (1.0 + 0.3 * np.abs(X[0])) * random.standard_t(3, n)
    columns = {"y": y.round() if kind == "tied" else y, "id": unit, "other": other}
    return pd.DataFrame(columns | dict(zip(SLOPES, X, strict=True)))


def fitter(frame: pd.DataFrame, end: str = "| id + other") -> Callable[[], Any]:
    return partial(lq.rq, f"y ~ {' + '.join(SLOPES)} {end}", frame, TAU)


def timed(call: Callable[[], Any], least_runs: int = 3) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < least_runs or sum(times) < 1.0:
        start, result = time.perf_counter(), call()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_r(frame: pd.DataFrame, rscript: str) -> list[float]:
    """R's seconds and loss."""
    n = len(frame)
    codes = (np.unique(frame[name], return_inverse=True)[1] for name in ("id", "other"))
    units, others = (sparse.csr_array((np.ones(n), own, np.arange(n + 1))) for own in codes)
    X = sparse.hstack([sparse.csr_array(frame[SLOPES].to_numpy()), others[:, 1:], units], "csr")
    with TemporaryDirectory() as folder:
        frame["y"].to_numpy().tofile(f"{folder}/y")
        for name, kind in {"data": float, "indices": np.int32, "indptr": np.int32}.items():
            getattr(X, name).astype(kind).tofile(f"{folder}/{name}")
        command = [rscript, str(Path(__file__).with_suffix(".R")), folder, str(TAU)]
        return list(map(float, subprocess.check_output(command, text=True).split()[-2:]))


def race(name: str, rscript: str | None) -> Iterator[Row]:
    *shape, end, floor = RACES[name]
    frame = panel(*shape)
    seconds, fit = timed(fitter(frame, end))
    if rscript is None:
        yield name, f"{1e3 * seconds:.1f} ms", True
        return
    theirs, loss = in_r(frame, rscript)
    figures = f"{1e3 * seconds:.1f} ms, R {1e3 * theirs:,.0f} ms, ratio {theirs / seconds:.1f}"
    excess = loss / fit.objective - 1.0
    holds = theirs / seconds >= floor and excess > -1e-12
    yield name, f"{figures} (floor {floor}), R's excess loss {excess:.0e}", holds


def ten_million() -> Iterator[Row]:
    small = timed(fitter(panel(10**6, 10**5, 12)))[0]
    frame = panel(10**7, 10**6, 12)
    large = timed(fitter(frame), 2)[0]
    yield (
        "ten million rows",
        f"{large:.2f} s, {large / small:.1f} times a million",
        large <= 12 * small,
    )
    tracemalloc.start()
    fitter(frame)()
    share = tracemalloc.get_traced_memory()[1] / frame.memory_usage().sum()
    tracemalloc.stop()
    yield "ten million rows", f"at most {share:.2f} times the data's memory", share < 2.0


def many_firms() -> Iterator[Row]:
    seconds = timed(fitter(panel(10**6, 150_000, 20_000, "firm")), 1)[0]
    yield "1,000,000 rows, 150,000 workers, 20,000 firms", f"{seconds:.1f} s", seconds < 60.0


def scikit_learn() -> Iterator[Row]:
    from sklearn.linear_model import QuantileRegressor as Theirs

    from lpquant.sklearn import QuantileRegressor

    for columns, density in ((2_000, 0.01), (12_000, 0.002), (12_000, 0.01)):
        random = np.random.default_rng(0)
        X = sparse.random_array((1_500, columns), density=density, rng=random, format="csc")
        y = X[:, :30] @ np.full(30, 3.0) + random.normal(size=1_500)
        for alpha in (0.01, 0.002, 0.001, 0.0005)[: 3 if columns * density > 100 else 4]:
            ours, fit = timed(partial(QuantileRegressor(alpha=alpha).fit, X, y), 2)
            theirs = timed(partial(Theirs(alpha=alpha).fit, X, y), 1)[0]
            name = f"scikit-learn, 1,500 × {columns:,}, {density:.1%} filled, alpha {alpha}"
            figures = f"{ours:.3f} s against {theirs:.3f} s, {np.count_nonzero(fit.coef_)} kept"
            yield name, figures, ours < theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="an Rscript with quantreg; without it, R is not timed")
    parser.add_argument("--only", default="", help="the rows whose name holds this")
    asked = parser.parse_args()
    parts = {f"race {name}": partial(race, name, asked.rscript) for name in RACES}
    parts |= {"ten million": ten_million, "many firms": many_firms, "scikit-learn": scikit_learn}
    missed = False
    for name, figures, holds in (row for key in parts if asked.only in key for row in parts[key]()):
        print(name, figures, *["miss"] * (not holds), sep=" | ", flush=True)
        missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
