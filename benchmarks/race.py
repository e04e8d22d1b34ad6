"""Times lpquant and the peers on one case, and compares their answers."""

import math
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.cases import EXPECTED_SECONDS, Case
from benchmarks.peers import APART_MODULES, PYTHON_MODULES, R_PACKAGES, peer_of
from benchmarks.processes import Timing, workers
from benchmarks.tasks import loss, lpquant_call
from benchmarks.workloads import Workload

EXACT = 1e-6  # The excess loss up to which an interior-point answer counts as the optimum.
LONGEST_WAIT = 60


@dataclass(frozen=True)
class Settings:
    peers: frozenset[str]
    rscript: str
    data: Path | None
    quick: bool
    patience: float
    peer_python: str = sys.executable

    @property
    def budget(self) -> float:
        """The seconds for which a call is repeated."""
        return 0.02 if self.quick else 0.3


@dataclass(frozen=True)
class Race:
    """`excess` is each contender's loss over the least, minus 1. `lp_rows` is cvxpy's share."""

    case: Case
    timings: dict[str, Timing]
    excess: dict[str, float]
    lp_rows: int | None
    rows: int

    @property
    def rival(self) -> str | None:
        """The fastest contender of the baseline that reached the optimum, or ran out of time."""
        return min(self._rival_seconds, key=self._rival_seconds.__getitem__, default=None)

    @property
    def _rival_seconds(self) -> dict[str, float]:
        return {
            name: seconds
            for name, timing in self.timings.items()
            if name in self.case.baseline
            and (seconds := timing.seconds or timing.at_least)
            and (name[:2] != "R " or self.excess.get(name, 0) <= EXACT)
        }

    @property
    def fastest_exact(self) -> str | None:
        """The fastest peer in any language that reached the optimum."""
        exact = [name for name, over in self.excess.items() if name != "lpquant" and over <= EXACT]
        return min(exact, key=lambda name: self.timings[name].seconds or math.inf, default=None)

    @property
    def ratio(self) -> float | None:
        ours = self.timings["lpquant"].seconds
        return self._rival_seconds[self.rival] / ours if ours and self.rival else None


def installed(peers: list[str], rscript: str, peer_python: str = sys.executable) -> frozenset[str]:
    """The peers that can run here. Each other one gets a notice."""

    def is_installed(peer: str) -> bool:
        if peer in PYTHON_MODULES:
            return find_spec(PYTHON_MODULES[peer]) is not None
        if peer in APART_MODULES:
            check = [peer_python, "-c", f"import {APART_MODULES[peer]}"]
            return bool(shutil.which(peer_python)) and not _exit_status(check)
        check = [rscript, "-e", "find.package(commandArgs(TRUE))", R_PACKAGES[peer]]
        return bool(shutil.which(rscript)) and not _exit_status(check)

    found = frozenset(filter(is_installed, peers))
    for peer in sorted(set(peers) - found):
        remedy = (
            f"Give --rscript an Rscript that has {R_PACKAGES[peer]}"
            if peer in R_PACKAGES
            else f"Give --peer-python a Python that has {peer}"
            if peer in APART_MODULES
            else 'Install it with: pip install ".[bench]"'
        )
        print(f"Skipping {peer}, which was not found. {remedy}", file=sys.stderr)
    return found


def _exit_status(command: list[str]) -> int:
    return subprocess.run(command, capture_output=True, timeout=LONGEST_WAIT).returncode


def race(case: Case, work: Workload, settings: Settings) -> Race:
    entered = [
        name
        for name in ("lpquant", *case.baseline, *case.others)
        if peer_of(name) in {"lpquant", *settings.peers}
    ]
    timings = {name: Timing(note="skipped") for name in entered}
    running = [name for name in entered if not _is_hopeless(name, case, work, settings.patience)]
    programs = settings.rscript, settings.peer_python
    with workers(running, case.task, work, settings.budget, *programs) as started:
        ours = timings["lpquant"] = started[0].time(LONGEST_WAIT)
        # A rival that is cut off still proves the floor, if it was given long enough.
        enough = min(1.25 * case.floor * (ours.seconds or 0), LONGEST_WAIT)
        for name, worker in zip(running[1:], started[1:], strict=True):
            limit = max(1.5 * settings.patience, enough if name in case.baseline else 0)
            timings[name] = worker.time(limit)
    losses = {
        name: loss(case.task, work, timing.coef)
        for name, timing in timings.items()
        if timing.coef is not None
    }
    least = min(filter(math.isfinite, losses.values()), default=math.nan)
    # An interior-point answer can be below the optimum by breaking a constraint a little.
    least = losses.get("lpquant", least) if case.task == "constraints" else least
    lp_rows = lpquant_call("cvxpy", work)().certificate.lp_rows if case.task == "cvxpy" else None
    excess = {name: value / least - 1 for name, value in losses.items()}
    return Race(case, timings, excess, lp_rows, len(work.y))


def _is_hopeless(contender: str, case: Case, work: Workload, patience: float) -> bool:
    n, p = work.X.shape
    if contender == "R pfnb" and n < 1_000:  # It corrupts R's memory on so few rows.
        return True
    if contender not in EXPECTED_SECONDS or case.baseline == (contender,):
        return False
    return EXPECTED_SECONDS[contender](n, p) * len(work.taus) > patience
