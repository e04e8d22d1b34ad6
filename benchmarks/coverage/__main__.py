"""How often default intervals cover the truth and default tests reject it, in seeded samples.

    python -m benchmarks.coverage [--samples 1000] [--only TEXT] [--se nid] [--jobs 2]

Each module of this folder offers `INTERVALS`, `TESTS` or both. An interval design's `trial` returns
a summary and the true values of some of its terms. A test design's `trial` returns a p-value, under
the hypothesis or under an alternative. The exit status is 1 if any design misses.
"""

import argparse
import pkgutil
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import coverage
from lpquant.report import Table

LEAST_COVERAGE, MOST_COVERAGE, MOST_WIDTH, MOST_SIZE = 91.0, 99.0, 1.6, 9.0


def designs(kind: str, only: str) -> list[Any]:
    names = [own.name for own in pkgutil.iter_modules(coverage.__path__) if own.name != "__main__"]
    modules = (import_module(f"{coverage.__name__}.{name}") for name in names)
    return [
        design
        for module in modules
        for design in getattr(module, kind, [])
        if only in f"{module.__name__} {kind.lower()} {design}"
    ]


def generators(design: Any, samples: int) -> Iterator[np.random.Generator]:
    return (np.random.default_rng([zlib.crc32(str(design).encode()), k]) for k in range(samples))


def cover(samples: int, options: dict[str, Any], design: Any) -> list[dict[str, Any]]:
    """A row for each watched term. A NaN interval is a miss unless the design allows it."""
    found, methods = [], []
    for generator in generators(design, samples):
        summary, truths = design.trial(generator, **options)
        rows = summary.table.loc[list(truths), ["estimate", "conf_low", "conf_high"]].to_numpy()
        found.append(rows - np.array(list(truths.values()))[:, None])
        methods.append(summary.se)
    results = []
    for term, (errors, low, high) in zip(truths, np.transpose(found, (1, 2, 0)), strict=True):
        given = ~np.isnan(low)
        counted = given if getattr(design, "may_refuse", False) else np.ones(samples, bool)
        row = {"design": str(design), "term": term, "method": pd.Series(methods).mode()[0]}
        row |= {"NaN %": 100 * np.mean(~given), "coverage %": np.nan, "width": np.nan}
        if given.mean() > 0.1:
            row["coverage %"] = 100 * np.mean(((low <= 0) & (high >= 0))[counted])
            needed = 2 * np.quantile(np.abs(errors[given]), 0.95)
            row["width"] = np.median((high - low)[given]) / needed
        least = getattr(design, "least_coverage", {}).get(term, LEAST_COVERAGE)
        holds = least <= row["coverage %"] <= MOST_COVERAGE and row["width"] <= MOST_WIDTH
        refused = np.isnan(row["width"]) and getattr(design, "may_refuse", False)
        tuned = "tuning" if getattr(design, "tuning", False) else "held out"
        results.append(row | {"use": tuned, "verdict": "" if holds or refused else "miss"})
    return results


def reject(samples: int, options: dict[str, Any], design: Any) -> list[dict[str, Any]]:
    """The size on all the samples, and the power on a fifth as many."""
    null, other = (
        np.array([design.trial(own, effect, **options) for own in generators(design, count)])
        for effect, count in ((False, samples), (True, max(samples // 5, 1)))
    )
    size, lost = 100 * np.mean(null < 0.05), 100 * np.mean(np.isnan(null))
    holds = size <= MOST_SIZE and (not lost or getattr(design, "may_refuse", False))
    row = {"design": str(design), "NaN %": lost, "size %": size}
    return [row | {"power %": 100 * np.mean(other < 0.05), "verdict": "" if holds else "miss"}]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", default="", help="the designs whose module or name holds this")
    parser.add_argument("--se", help="a method in place of the default")
    parser.add_argument("--jobs", type=int, default=1)
    asked = parser.parse_args()
    options, missed = {"se": asked.se} if asked.se else {}, False
    with ProcessPoolExecutor(asked.jobs) as pool:
        for kind, run in (("INTERVALS", cover), ("TESTS", reject)):
            parts = pool.map(partial(run, asked.samples, options), designs(kind, asked.only))
            if rows := [row for part in parts for row in part]:
                frame = pd.DataFrame(rows).set_index("design")
                missed |= any(frame["verdict"])
                for name in frame.select_dtypes(float):
                    digits = 2 if name == "width" else 1
                    frame[name] = ["" if np.isnan(x) else f"{x:.{digits}f}" for x in frame[name]]
                print(Table(frame).to_markdown(), end="\n\n", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
