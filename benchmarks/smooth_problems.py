"""Seeded problems with smooth terms, each checked against its plain LP.

python -m benchmarks.smooth_problems [COUNT] [FIRST_SEED]
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq

CONSTRAINTS = ["N", "N", "N", "I", "D", "V", "C", "VI", "VD", "CI", "CD"]
# HiGHS's own accuracy on the plain LP, as a share of the objective of a flat fit.
AGREEMENT = 1e-7


def problem(seed: int, rows: int | None = None) -> tuple[str, pd.DataFrame, dict[str, Any]]:
    """A formula, its data and the options of `rq`."""
    rng = np.random.default_rng(seed)
    n = rows or int(rng.choice([12, 30, 60, 150]))
    data = pd.DataFrame({"z": rng.normal(size=n), "g": np.resize(["a", "b"], n)})
    y, terms = rng.standard_t(3, n) * 0.3, []
    for name in ["x", "v"][: rng.choice([1, 1, 2])]:
        u, kind = rng.random(n), rng.choice(["plain", "tied", "near", "dates", "skewed"])
        y += np.sin(rng.uniform(1, 9) * u)
        tied = np.append(np.arange(6) // 2 / 3, np.round(u[6:], 1))
        values = {"plain": u, "tied": tied, "skewed": np.exp(6 * u) / 100}
        values["near"] = tied + rng.integers(0, 3, n) * 10.0 ** rng.integers(-12, -5)
        data[name] = values.get(
            kind, pd.Timestamp("2020") + pd.to_timedelta(900 * u, "D").round("h")
        )
        penalty = rng.choice([0.0, 1e5, *10.0 ** rng.uniform(-3, 1, 8)])
        if kind == "near":  # HiGHS cannot follow slopes of 1e12 in the plain LP.
            penalty = max(penalty, 1e-3)
        function = rng.choice(["qss", "qss", "ps"])
        penalty *= 900 if kind == "dates" and function == "qss" and penalty < 1e5 else 1
        options = f"lambda = {penalty:.6g}, constraint = '{rng.choice(CONSTRAINTS)}'"
        options += ", by = g" * (rng.random() < 0.2)
        options += f", segments = 8, order = {rng.integers(1, 4)}" * (function == "ps")
        terms.append(f"{function}({name}, {options})")
    data["y"] = np.round(2 * y) if rng.random() < 0.2 else y
    terms += [["z"], ["z", "g"], [], [], ["0"]][rng.integers(5)]
    fitting: dict[str, Any] = {"tau": float(rng.choice([0.05, 0.25, 0.5, 0.5, 0.9]))}
    if rng.random() < 0.3:
        fitting = {"tau": [0.3, 0.4, 0.5, 0.9], "noncrossing": True}
    if rng.random() < 0.3:
        fitting["weights"] = rng.exponential(size=n) * np.append(
            np.ones(8), rng.random(n - 8) > 0.1
        )
    return "y ~ " + " + ".join(terms), data, fitting


def miss(seed: int, rows: int | None = None) -> float:
    """How far the fit's objective is from the plain LP's minimum."""
    formula, data, options = problem(seed, rows)
    fit = lq.rq(formula, data, **options)
    tight = {f"{side}_feasibility_tolerance": 1e-9 for side in ("primal", "dual")}
    plain = fit.linear_program().problem.solve(solver="HIGHS", small_matrix_value=1e-12, **tight)
    return float(np.sum(fit.penalized_objective) - plain) / np.abs(data["y"]).sum()


def main(count: int = 2_000, first: int = 0, rows: int | None = None) -> int:
    failures = 0
    for seed in range(first, first + count):
        try:
            found: Any = miss(seed, rows)
        except Exception as error:
            found = repr(error)
        if isinstance(found, str) or not abs(found) <= AGREEMENT:
            failures += 1
            print(seed, problem(seed, rows)[0], found, flush=True)
    print(f"{count - failures:,} of {count:,} agree with the plain LP.")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
