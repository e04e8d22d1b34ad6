"""Smooth terms beside R's rqss and qgam, in CPU time.

    python -m benchmarks.smooth [--rscript PATH] [--held-out FOLDER] [--cache FOLDER]

--held-out compares the choice of λ with qgam's instead, which takes R some minutes. Its FOLDER
holds mcycle.csv, airquality.csv, cps1988.csv.gz and diamonds.csv.gz. --cache keeps R's answers.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq
from lpquant.solvers.loss import check_loss
from lpquant.validation.rscript import find_rscript

CENTILES = [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97]
ONE = "y ~ qss(x, lambda = 1)"
TWO = 'y ~ qss(x, lambda = 1) + qss(v, lambda = 1, constraint = "I")'
# A name, its ratio, and the least and the most that the ratio may be.
Row = tuple[str, float, float, float]


def ask_r(options: Any, data: pd.DataFrame, **asked: Any) -> dict[str, Any]:
    texts = {"asked.json": json.dumps(asked), "data.csv": data.to_csv(index=False)}
    folder = Path(options.cache, hashlib.sha256(str(texts).encode()).hexdigest()[:16])
    if not (folder / "answer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
        script = Path(__file__).with_suffix(".R")
        subprocess.run([find_rscript(options.rscript), script, folder], check=True)
    return json.loads((folder / "answer.json").read_text())


def seconds(run: Callable[[], Any], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def waves(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    x, v = rng.uniform(0, 10, (2, n))
    return pd.DataFrame({"x": x, "v": v, "y": np.sin(x) + np.sqrt(v) / 2 + rng.normal(0, 0.5, n)})


def speed(options: Any) -> Iterator[Row]:
    def ours(formula: str, n: int, runs: int = 3, **more: Any) -> float:
        return seconds(partial(lq.rq, formula, waves(n), **more), runs)

    def theirs(formula: str, n: int, runs: int = 1, tau: Any = 0.5) -> float:
        return ask_r(options, waves(n), peer="rqss", formula=formula, tau=tau, runs=runs)["seconds"]

    yield "rqss / ours, one term, 1,000 rows", theirs(ONE, 1000, 5) / ours(ONE, 1000, 9), 5, np.inf
    yield (
        "rqss / ours, one term, 10,000 rows",
        theirs(ONE, 10**4, 3) / ours(ONE, 10**4, 9),
        15,
        np.inf,
    )
    yield "rqss / ours, two terms, 3,000 rows", theirs(TWO, 3000) / ours(TWO, 3000), 30, np.inf
    yield "1,000,000 rows / 100,000", ours(ONE, 10**6, 2) / ours(ONE, 10**5), 0, 15
    for penalty in ("0.01", "0.001"):
        rough = f"y ~ qss(x, lambda = {penalty})"
        name = f"rqss / ours, 10,000 rows, {lq.rq(rough, waves(10**4)).edf:,} active knots"
        yield name, theirs(rough, 10**4) / ours(rough, 10**4, 1), 0, np.inf
    seven = theirs(ONE, 10**4, tau=CENTILES)
    for term in ("qss", "ps"):
        taken = ours(f"y ~ {term}(x)", 10**4, 1, tau=CENTILES, noncrossing=True)
        yield f"7 rqss at a given λ / 7 ordered {term}, λ chosen", seven / taken, 1, np.inf
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(1000), rng.normal(size=(1000, 14))])
    fit = partial(lq.rq_fit, X, X.sum(axis=1) + rng.normal(size=1000), noncrossing=True)
    many, few = (seconds(partial(fit, np.arange(1, k) / k), 2) for k in (100, 20))
    yield f"plain non-crossing, 99 tau ({many:.2f} s) / 19 tau", many / few, 0, 15


def held_out_sets(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each has y, x, perhaps v, and the `fold` in which a row is held out, or −1 for none."""
    rng, read = np.random.default_rng(0), lambda name: pd.read_csv(folder / name)
    wages, gems = read("cps1988.csv.gz"), read("diamonds.csv.gz")
    real = {
        "mcycle": read("mcycle.csv")[["accel", "times"]],
        "engel": np.log(lq.datasets.engel()[["foodexp", "income"]]),
        "airquality": read("airquality.csv")[["Ozone", "Temp", "Wind"]].dropna(),
        "cps1988": wages.assign(y=np.log(wages["wage"]))[["y", "experience", "education"]],
        "diamonds": np.log(gems[["price", "carat"]]),
    }
    for name, frame in real.items():
        frame, order = (
            frame.set_axis(list("yxv")[: frame.shape[1]], axis=1),
            rng.permutation(len(frame)),
        )
        yield name, frame.assign(fold=order % 4 if len(frame) < 1000 else -1 * (order < 2000))
    laws: dict[str, tuple[int, Callable[..., Any]]] = {
        "sine": (500, lambda x, v, e: np.sin(2 * np.pi * x) + 0.5 * e),
        "fanning": (1000, lambda x, v, e: np.sin(4 * x) + (0.1 + x) * e),
        "skewed growth": (2000, lambda x, v, e: (10 + 8 * np.sqrt(x)) * np.exp(0.15 * e)),
        "bump, t3": (
            1000,
            lambda x, v, e: 3 * np.exp(-200 * (x - 0.5) ** 2) + rng.standard_t(3, e.size),
        ),
        "straight": (200, lambda x, v, e: x + e),
        "two terms": (1000, lambda x, v, e: np.sin(6 * x) + 4 * (v - 0.5) ** 2 + 0.5 * e),
    }
    for name, (n, law) in laws.items():
        x, v = rng.random((2, n + 10**4))
        frame = pd.DataFrame({"y": law(x, v, rng.normal(size=x.size)), "x": x, "v": v})
        frame = frame if name == "two terms" else frame.drop(columns="v")
        yield name, frame.assign(fold=-1 * (frame.index < n))


def held_out(options: Any) -> Iterator[Row]:
    warnings.filterwarnings("ignore", ".*is extrapolated")
    found = []
    for name, data in held_out_sets(options.held_out):
        held, names = data["fold"] >= 0, [own for own in "xv" if own in data]
        for tau in (0.1, 0.5, 0.9):
            knots = {own: min(20, data[own].nunique() // 2) for own in names}
            formula = "y ~ " + " + ".join(f"s({own}, k = {k})" for own, k in knots.items())
            peer = ask_r(options, data, peer="qgam", formula=formula, tau=tau)
            best = check_loss((data["y"] - peer["predicted"])[held].to_numpy(), tau)
            for term in ("qss", "ps"):
                formula, loss, taken = (
                    "y ~ " + " + ".join(f"{term}({own})" for own in names),
                    0.0,
                    0.0,
                )
                for fold, rows in data[held].groupby("fold"):
                    start, fit = (
                        time.process_time(),
                        lq.rq(formula, data[data["fold"] != fold], tau),
                    )
                    taken += time.process_time() - start
                    loss += check_loss((rows["y"] - fit.predict(rows)).to_numpy(), tau)
                found.append((term, name, loss / best, taken, peer["seconds"]))
    table = pd.DataFrame(found, columns=["term", "data", "loss", "ours", "qgam"])
    print(table.pivot_table("loss", "data", "term").round(3), end="\n\n")
    for term, own in table.groupby("term"):
        yield f"{term}: held-out loss / qgam's", own["loss"].mean(), 0, 1.02
        yield f"{term}: qgam's time / ours", own["qgam"].sum() / own["ours"].sum(), 5, np.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript")
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--cache")
    options, missed = parser.parse_args(), False
    lq.rq("y ~ qss(x, lambda = 0.001)", waves(500))  # Loads the kernels.
    with tempfile.TemporaryDirectory() as folder:
        options.cache = options.cache or folder
        for name, ratio, least, most in (held_out if options.held_out else speed)(options):
            goal = f"at least {least}" if least else f"at most {most}" if most < np.inf else ""
            missed |= (miss := not least <= ratio <= most)
            print(f"{name:56}{ratio:8.3f}  {goal}{'  MISS' * miss}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
