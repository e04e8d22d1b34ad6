"""What tests, contrasts and effects cost beside their summary, and errors beside fits by group.

    python -m benchmarks.after_the_fit [--cpu]

Each figure is a ratio of the least times in one run. The exit status is 1 if one is over its limit.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq
from lpquant.report import Table

# A name, the call, the call that it is set beside, and the limit of their ratio.
Row = tuple[str, Callable[[], Any], Callable[[], Any], float]
_SECONDS = 1.0


def sample(rows: int) -> pd.DataFrame:
    generator = np.random.default_rng(16)
    data = pd.DataFrame(generator.standard_normal((rows, 3)), columns=["a", "b", "c"])
    data["x"], data["g"] = generator.uniform(1, 9, rows), generator.choice(list("pqrst"), rows)
    return data.assign(y=data["a"] + np.log(data["x"]) + generator.standard_normal(rows))


def after_a_fit(where: str, fit: Any, term: str, *variables: str) -> Iterator[Row]:
    yield f"test, {where}", partial(fit.test, f"{term} = 1"), fit.summary, 2
    yield f"contrast, {where}", partial(fit.contrast, f"1 / {term}"), fit.summary, 2
    for name in variables:
        yield f"margins of {name}, {where}", partial(fit.margins, name), fit.summary, 2


def by_group(name: str, sizes: np.ndarray, tau: Any) -> Iterator[Row]:
    data = sample(sizes.sum()).assign(group=np.arange(len(sizes)).repeat(sizes))
    fit = partial(lq.rq_by, "y ~ a + x", data, "group", tau)
    for se, limit in (("nid", 6), ("auto", math.inf)):
        yield f"rq_by, {se}, 1,000 groups of {name}", partial(fit, se=se), fit, limit


def rows() -> Iterator[Row]:
    for term in ("income", "log(income)"):
        fit = lq.rq(f"foodexp ~ {term}", lq.datasets.engel())
        yield from after_a_fit(f"Engel on {term}", fit, term, "income")
    fit = lq.rq("y ~ a * g + b + c + x + I(x^2)", sample(1_000_000), 0.9)
    yield from after_a_fit("a million rows", fit, "b", "x", "a", "g")
    yield from by_group("50 rows", np.full(1000, 50), 0.5)
    yield from by_group("200 rows", np.full(1000, 200), 0.5)
    yield from by_group("30 to 129 rows, 3 τ", 30 + np.arange(1000) % 100, [0.25, 0.5, 0.75])


def least_times(calls: list[Callable[[], Any]], clock: Callable[[], float]) -> np.ndarray:
    """The calls take turns, so that both meet the same load."""
    times: list[list[float]] = []
    while len(times) < 2 or np.sum(times[1:]) < _SECONDS:
        marks = [clock(), *((call(), clock())[1] for call in calls)]
        times.append(np.diff(marks).tolist())
    return np.min(times, axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    asked = parser.parse_args()
    clock, found = time.process_time if asked.cpu else time.perf_counter, {}
    for name, call, beside, limit in rows():
        if asked.only in name:
            own, base = 1000 * least_times([call, beside], clock)
            found[name] = {"ms": own, "beside, ms": base, "ratio": own / base, "limit": limit}
    table = pd.DataFrame(found).T.rename_axis("case")
    print(Table(table.round(2)).to_markdown())
    return int((table["ratio"] > table["limit"]).any())


if __name__ == "__main__":
    sys.exit(main())
