"""crq and nlrq against R's quantreg: speed, Powell's loss, and the uis and mroz data.

    python -m benchmarks.censored [--data FOLDER] [--only speed|powell|data]

FOLDER holds uis.csv (from R's quantreg) and mroz.csv (from R's wooldridge). Times are CPU seconds,
so set LPQUANT_NUM_THREADS=1. Rscript must be on the PATH. The exit status is 1 if any row misses.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq
from lpquant.solvers.loss import check_loss

TERMS, TAUS = "x1 + x2 + x3 + x4", [0.2, 0.4, 0.6, 0.8]
SURV, CURV = f"Surv(time, event) ~ {TERMS}", f"Curv(hours, zero) ~ {TERMS}"
CURVE = "y ~ Asym / (1 + exp((xmid - x) / scal))"
UIS = "Surv(log(TIME), CENSOR) ~ ND1 + ND2 + TREAT + FRAC + RACE + AGE"
MROZ = "Curv(hours, zero) ~ nwifeinc + educ + exper + age + kidslt6"
# Losses that differ by less than this share are the same sum, rounded differently.
SAME = 1e-10

# What was measured, and whether it holds.
Row = tuple[str, bool]


def in_r(tasks: list[tuple[str, pd.DataFrame]], runs: int = 1) -> list[dict[str, Any]]:
    listed = [{"call": call, "data": data.to_dict("list"), "runs": runs} for call, data in tasks]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "tasks.json").write_text(json.dumps(listed))
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(path)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def seconds(call: Callable[[], Any], runs: int = 5) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def simulated(n: int) -> pd.DataFrame:
    """About 30% of `time`, and of `hours`, is censored."""
    generator = np.random.default_rng(n)
    data = pd.DataFrame(generator.standard_normal((n, 4)), columns=TERMS.split(" + "))
    latent, limits = data.sum(axis=1) + generator.standard_normal(n), generator.normal(1.4, 1.5, n)
    x = generator.uniform(1.0, 25.0, n)
    y = 10.0 / (1.0 + np.exp((12.0 - x) / 2.0)) * generator.normal(1.0, 0.1, n)
    censored = {"time": np.minimum(latent, limits), "event": latent <= limits}
    return data.assign(**censored, hours=np.maximum(latent + 1.2, 0.0), zero=0.0, x=x, y=y)


def speed() -> Iterator[Row]:
    """R walks its whole grid, so lpquant is asked for a tau at the top of its finer one."""
    whole, start = [*TAUS, 0.999], {"Asym": 8, "xmid": 10, "scal": 3}
    walks = {name: f'crq({SURV}, data = d, method = "{name}")' for name in ("PengHuang", "Portnoy")}
    cases: list[tuple[str, int, float, str, Callable[[Any], Any]]] = [
        (name, n, floor, walks[name], partial(lq.crq, SURV, tau=whole, method=name))
        for name, floors in (("PengHuang", (10, 20)), ("Portnoy", (3, 10)))
        for n, floor in zip((2_000, 10_000), floors, strict=True)
    ]
    summary = f"summary({walks['PengHuang']}, 1:4 / 5, R = 200)"
    powell = f'crq({CURV}, data = d, tau = 0.5, method = "Powell")'
    curve = f"nlrq({CURVE}, d, start = list(Asym = 8, xmid = 10, scal = 3))"
    cases += [
        ("Summary, 200 draws", 1_000, 10, summary, lambda d: lq.crq(SURV, d, TAUS).summary()),
        ("Powell", 2_000, 20, powell, partial(lq.crq, CURV)),
        ("nlrq", 10_000, 10, curve, partial(lq.nlrq, CURVE, start=start)),
    ]
    for name, n, floor, call, ours in cases:
        data = simulated(n)
        own = seconds(partial(ours, data), runs=2 if call == summary else 5)
        peer = in_r([(call, data)], runs=3 if own < 0.03 else 1)[0]["seconds"]
        times = f"{1e3 * own:,.0f} ms against {1e3 * peer:,.0f} ms"
        yield f"{name}, {n:,} rows: {times}, {peer / own:.1f}x (floor {floor})", peer >= floor * own
    for name in walks:
        fit = partial(lq.crq, SURV, tau=whole, method=name, grid=np.arange(1, 1000) / 1000)
        small, large = (seconds(partial(fit, simulated(n)), runs=3) for n in (10_000, 100_000))
        yield (
            f"{name}, 100,000 rows over 10,000: {large / small:.1f} (most 15)",
            large <= 15 * small,
        )


def powell_losses() -> Iterator[Row]:
    problems = []
    for seed in range(200):
        generator = np.random.default_rng(seed)
        n, p = generator.choice([30, 60, 100, 200, 500]), generator.integers(1, 6)
        X = generator.standard_normal((n, p))
        X[:, 0] = X[:, 0] > 0.25 if seed % 3 == 0 else X[:, 0]
        errors = (1.0 + 0.3 * np.abs(X[:, 0])) * generator.standard_t(4, n)
        y = np.maximum(generator.uniform(-0.3, 1.2) + X.sum(axis=1) / np.sqrt(p) + errors, 0.0)
        data = pd.DataFrame(X).add_prefix("x").assign(hours=y, zero=0.0)
        formula = f"Curv(hours, zero) ~ {' + '.join(data.columns[:p])}"
        problems.append((formula, data, float(generator.choice([0.25, 0.5, 0.75, 0.9]))))
    yield _against_powell("200 seeded problems", problems)


def _against_powell(name: str, problems: list[tuple[str, pd.DataFrame, float]]) -> Row:
    call = 'coef(crq({}, data = d, tau = {}, method = "Powell"))'
    answers, ratios = in_r([(call.format(f, tau), data) for f, data, tau in problems]), []
    for (formula, data, tau), answer in zip(problems, answers, strict=True):
        fit = lq.crq(formula, data, tau)
        if answer["value"] is not None and None not in answer["value"]:
            fitted = np.maximum(fit.model.X @ answer["value"], 0.0)
            ratios.append(fit.objective / check_loss(fit.model.y - fitted, tau) - 1.0)
    lower, higher = (sum(sign * ratio > SAME for ratio in ratios) for sign in (-1, 1))
    counts = f"below R's in {lower} and above it in {higher} of the {len(ratios)} that R solves"
    return f"Powell's loss on {name}: {counts}", not higher


def public_data(folder: Path) -> Iterator[Row]:
    uis, mroz = (pd.read_csv(folder / f"{name}.csv") for name in ("uis", "mroz"))
    mroz = mroz.dropna(axis=1).assign(zero=0.0)
    yield _against_powell("mroz", [(MROZ, mroz, tau) for tau in (0.5, 0.6, 0.75, 0.9)])

    call = f'crq({UIS}, data = d, method = "PengHuang", grid = 1:499 / 500)$sol[2:8, 1:400]'
    orders = [uis, *(uis.sample(frac=1, random_state=seed) for seed in range(3))]
    first, *others = (np.transpose(own["value"]) for own in in_r([(call, d) for d in orders]))
    grid = np.arange(1, 500) / 500
    ours, *rs = (
        np.abs(coefs - first).max(axis=1) < 1e-6
        for coefs in (lq.crq(UIS, uis, grid[:400], grid=grid).coefs, *others)
    )
    agree = f"{ours.sum()} of 400 levels; R on shuffled rows at {[int(own.sum()) for own in rs]}"
    holds = ours[[124, 249]].all()  # R does not equal itself everywhere, but does at 0.25 and 0.5.
    yield f"Peng-Huang on uis is R's to 1e-6 at {agree}", holds

    steps = np.array(in_r([(f'crq({UIS}, data = d, method = "Portnoy")$sol', uis)])[0]["value"])
    fits = lq.crq(UIS, uis, steps[0, 1:-1], method="portnoy", grid=steps[0])
    gaps = np.abs(fits.coefs - steps[1:-1, 1:-1].T)
    same = f"R's to 1e-6 at {(gaps.max(axis=1) < 1e-6).sum()} of {len(gaps)} levels"
    worst = np.max(gaps.ravel() / fits.summary().table["std_error"].to_numpy())
    yield f"Portnoy on uis is {same}, and within {worst:.2f} standard errors", worst <= 0.25


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=["speed", "powell", "data"])
    asked = parser.parse_args()
    parts = {"speed": speed, "powell": powell_losses}
    parts |= {"data": partial(public_data, asked.data)} if asked.data else {}
    missed = False
    for name, part in parts.items():
        for line, holds in part() if asked.only in (None, name) else ():
            print(line + ("" if holds else "  MISS"), flush=True)
            missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
