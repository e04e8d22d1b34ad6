"""Fit from Parquet files that are never in memory at once, beside Dask's plain read-and-sum.

python -m benchmarks.out_of_core                      # 50 million rows, 4 GB in a temporary folder
python -m benchmarks.out_of_core --rows 5000000 --tau 0.1 0.5 0.9 --se nid
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback

import lpquant as lq
from benchmarks.tasks import load_kernels

REGRESSORS = [f"x{j}" for j in range(1, 10)]
FORMULA = "y ~ " + " + ".join(REGRESSORS)
FULL_ROWS, FILE_ROWS = 50_000_000, 500_000
MOST_BYTES, MOST_PASSES, MOST_READINGS = 1.5e9, 5, 3.5


def write_files(folder: Path, rows: int) -> None:
    """Heavy-tailed errors that widen with x1. Every slope is 1 at the median."""
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        rng, size = np.random.default_rng(number), min(FILE_ROWS, rows - start)
        X = rng.normal(size=(len(REGRESSORS), size))
        y = 1 + X.sum(axis=0) + (1 + 0.5 * np.abs(X[0])) * rng.standard_t(3, size)
        table = pd.DataFrame({"y": y, **dict(zip(REGRESSORS, X, strict=True))})
        table.to_parquet(folder / f"{number}.parquet", use_dictionary=False)


class Meter(Callback):
    """Counts what Dask's local scheduler computes, and the bytes of the arrays it hands back."""

    passes = sent = 0

    def _finish(self, graph: Any, state: dict[str, Any], failed: bool) -> None:
        self.passes += 1
        self.sent += _array_bytes(list(state["cache"].values()))


def _array_bytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_array_bytes, value))
    return getattr(value, "nbytes", 0)


def timed(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    with Meter() as meter:
        start, used = perf_counter(), process_time()
        result = work()
        times = {"seconds": perf_counter() - start, "cpu": process_time() - used}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return result, {**times, "passes": meter.passes, "sent": meter.sent, "peak": peak}


def read_and_sum(folder: Path) -> dict[str, float]:
    """The better of two, so that the files are as warm as they are for the fit."""
    runs = [timed(lambda: dd.read_parquet(folder).sum().compute())[1] for _ in range(2)]
    return min(runs, key=lambda run: run["seconds"])


def fit(folder: Path, taus: list[float], se: str | None) -> dict[str, dict[str, float]]:
    load_kernels()
    fits, cost = timed(lambda: lq.rq(FORMULA, dd.read_parquet(folder), taus))
    print(fits, *(own.certificate for own in fits), sep="\n", end="\n\n", flush=True)
    return {"rq": cost} | ({f"summary, {se}": timed(lambda: fits.summary(se))[1]} if se else {})


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that the peak of memory is this function's own, with the interpreter and its imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.out_of_core",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rows", type=int, default=FULL_ROWS)
    parser.add_argument("--tau", type=float, nargs="+", default=[0.5])
    parser.add_argument("--se", choices=["nid", "ker", "iid"], help="also time this summary")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="lpquant-") as name:
        in_new_process(write_files, Path(name), options.rows)
        reading = in_new_process(read_and_sum, Path(name))
        costs = in_new_process(fit, Path(name), options.tau, options.se)

    print("| Work | Seconds | × read and sum | CPU seconds | Passes | MB to client | Peak GB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for work, cost in {"read and sum": reading, **costs}.items():
        print(
            f"| {work} | {cost['seconds']:.1f} | {cost['seconds'] / reading['seconds']:.1f} "
            f"| {cost['cpu']:.1f} | {cost['passes']} | {cost['sent'] / 1e6:.0f} "
            f"| {cost['peak'] / 1e9:.2f} |"
        )
    if options.rows != FULL_ROWS or len(options.tau) > 1:
        return 0
    cost = costs["rq"]
    claims = {
        f"at most {MOST_BYTES / 1e9:g} GB": cost["peak"] <= MOST_BYTES,
        f"at most {MOST_PASSES} passes": cost["passes"] <= MOST_PASSES,
        f"at most {MOST_READINGS} readings": cost["seconds"] <= MOST_READINGS * reading["seconds"],
    }
    print()
    for claim, met in claims.items():
        print(f"{claim}: {'met' if met else 'MISSED'}")
    return 0 if all(claims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
