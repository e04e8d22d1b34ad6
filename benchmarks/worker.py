"""Times one Python contender in a process of its own. worker.R is its twin.

Arguments: the folder that holds the workload, the task, the contender and the seconds to repeat
for. It prints "@" when it is ready and waits for a line. Then it makes one call, prints "@", the
seconds and the coefficients, and at last "@" and the times of all calls.
"""

import pickle
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.peers import peer_call, peer_of
from benchmarks.workloads import Workload, warm_up


def repeated(call: Callable[[], Any], first: float, budget: float) -> list[float]:
    """The times of calls until the budget is spent: two at least, unless the first was slow."""
    times, end = [first], perf_counter() + budget
    while first < 1 + budget and (len(times) < 2 or perf_counter() < end):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return times


def coefficients(result: Any) -> np.ndarray:
    return np.ravel(getattr(result, "coef", result), order="F")


def call_of(contender: str, task: str, work: Workload) -> Callable[[], Any]:
    if peer_of(contender) != "lpquant":
        return peer_call(contender, work)
    from benchmarks.tasks import lpquant_call  # A peer's own environment cannot import this.

    return lpquant_call(task if contender == "lpquant" else "fit", work)


def main(folder: str, task: str, contender: str, budget: str) -> None:
    warnings.simplefilter("ignore")
    with Path(folder, "workload.pickle").open("rb") as file:
        workload = pickle.load(file)
    small, call = (call_of(contender, task, work) for work in (warm_up(workload), workload))
    coefficients(small())
    print("@", flush=True)
    input()
    start = perf_counter()
    result = call()
    first = perf_counter() - start
    print("@", first, *coefficients(result), flush=True)
    print("@", *repeated(call, first, float(budget)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
