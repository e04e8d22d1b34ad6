"""Claims about scale, shared cores and start-up, each measured against its limit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from math import nan
from time import perf_counter

from benchmarks.processes import Timing, workers
from benchmarks.race import LONGEST_WAIT, Settings
from benchmarks.tables import Claim, duration
from benchmarks.workloads import Workload, synthetic

_STATSMODELS_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.quantreg("foodexp ~ income", pandas.read_csv(sys.argv[1])).fit(0.5).summary())
"""
_COMMAND_LINE = "from lpquant.cli import main; main()"
_FIT = "import numpy, lpquant; x = numpy.random.default_rng(0).random(({}, 3)); "
_FIT += "fit = lpquant.rq_fit(x[:, :2], x[:, 2])"
_FIRST_USES = {
    "the first fit": (_FIT.format(200), 8),
    "then a large fit": (_FIT.format(100_000), 5),
    "then a bootstrap": (_FIT.format(200) + "; fit.summary(se='boot')", 5),
}


def _fits(work: Workload, processes: int, budget: float) -> list[Timing]:
    """Time the same fit in several processes at once."""
    with (
        workers(["lpquant"] * processes, "fit", work, budget) as started,
        ThreadPoolExecutor(processes) as pool,
    ):
        return list(pool.map(lambda worker: worker.time(LONGEST_WAIT), started))


def scaling(settings: Settings) -> list[Claim]:
    n = 20_000 if settings.quick else 1_000_000
    (small,) = _fits(synthetic(n, 10), 1, settings.budget)
    work = synthetic(10 * n, 10)
    (large,) = _fits(work, 1, 4 * settings.budget)
    short, long = small.seconds or nan, large.seconds or nan
    return [
        Claim(
            f"Time for {10 * n:,} × 10 over that for {n:,} × 10",
            long / short,
            12,
            f"{duration(long)} and {duration(short)}",
        ),
        Claim(
            f"The fit's own memory on {10 * n:,} × 10 over the size of X",
            large.memory / work.X.nbytes if large.seconds else nan,
            0.5,
            f"{large.memory / 1e6:,.0f} MB and {work.X.nbytes / 1e6:,.0f} MB",
        ),
    ]


def two_processes(settings: Settings) -> list[Claim]:
    """By mean times: the best time would be that of a moment when the other process paused."""
    claims = []
    for n, p in [(10_000, 10)] if settings.quick else [(1_000_000, 10), (20_000, 100)]:
        work = synthetic(n, p)
        alone, together = (
            max(timing.mean or nan for timing in _fits(work, processes, 3 * settings.budget))
            for processes in (1, 2)
        )
        name = f"Two processes at once on {n:,} × {p}: time over that alone"
        claims.append(
            Claim(name, together / alone, 3, f"{duration(together)} and {duration(alone)}")
        )
    return claims


def _process_seconds(code: str, *arguments: str, repeats: int = 3, **environment: str) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        subprocess.run(
            [sys.executable, "-c", code, *arguments],
            env=os.environ | environment,
            capture_output=True,
            check=True,
            timeout=3 * LONGEST_WAIT,
        )
        times.append(perf_counter() - start)
    return min(times)


def import_time(_: Settings) -> list[Claim]:
    seconds = _process_seconds("import lpquant")
    return [Claim("Seconds to start Python and `import lpquant`", seconds, 0.2)]


def command_line(settings: Settings) -> list[Claim]:
    if "statsmodels" not in settings.peers:
        return []
    ours = _process_seconds(_COMMAND_LINE, "fit", "engel", "foodexp ~ income")
    theirs = _process_seconds(_STATSMODELS_SCRIPT, str(files("lpquant.data") / "engel.csv"))
    name = "Time of `lpquant fit engel` over that of a statsmodels script"
    return [Claim(name, ours / theirs, 1, f"{duration(ours)} and {duration(theirs)}")]


def cold_compile(_: Settings) -> list[Claim]:
    """Each piece of work in turn, on a cache that holds only what the ones before it left."""
    claims = []
    with tempfile.TemporaryDirectory() as cache:
        for name, (code, limit) in _FIRST_USES.items():
            cold, warm = (_process_seconds(code, repeats=1, NUMBA_CACHE_DIR=cache) for _ in "12")
            detail = f"{duration(cold)} for the first process, {duration(warm)} for the next"
            claims.append(Claim(f"Seconds of compiling: {name}", cold - warm, limit, detail))
    return claims


CLAIMS: dict[str, Callable[[Settings], list[Claim]]] = {
    "scaling": scaling,
    "two processes": two_processes,
    "import": import_time,
    "command line": command_line,
    "compile": cold_compile,
}
