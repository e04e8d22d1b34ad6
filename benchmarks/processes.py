"""Runs each contender in a process of its own, with a time limit, and watches its memory."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import numpy as np
import psutil

from benchmarks.peers import APART_MODULES, R_PACKAGES, peer_of
from benchmarks.workloads import GROUP_ROWS, LASSO, SLOPE_CAP, Workload

HERE = Path(__file__).parent
START_SECONDS = 120  # Room for the first compile.
POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Timing:
    """The best, the mean and the first time of a contender, or in `note` why there is none.

    `memory` is the peak of resident bytes during the first call, above what was held before it.
    `at_least` is the time limit, for a contender that ran into it.
    """

    seconds: float | None = None
    mean: float | None = None
    first: float | None = None
    memory: int = 0
    coef: np.ndarray | None = None
    note: str = ""
    at_least: float | None = None


class Worker:
    """The process of one contender: see worker.py."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.log = log
        with log.open("w") as errors:
            self.process = psutil.Popen(
                command,
                cwd=HERE.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.ready = False

    def wait_until_ready(self) -> None:
        with suppress(TimeoutError, EOFError):
            self._reply(START_SECONDS)
            self.ready = True

    def time(self, limit: float) -> Timing:
        """Time the contender and end its process, whose exit would slow the next one."""
        timing = self._time(limit)
        self.kill()
        self.process.wait()
        return timing

    def _time(self, limit: float) -> Timing:
        if not self.ready:
            return self._failure()
        before = self.process.memory_info().rss
        print(file=self.process.stdin, flush=True)
        try:
            first, peak = self._reply(limit, POLL_SECONDS)
        except TimeoutError:
            return Timing(note=f"> {limit:.0f} s", at_least=limit)
        except EOFError:
            return self._failure()
        times = first[:1]
        with suppress(TimeoutError, EOFError):  # R sometimes crashes on a repeat.
            times, _ = self._reply(limit)
        return Timing(times.min(), times.mean(), first[0], max(peak - before, 0), first[1:])

    def _reply(self, limit: float, poll: float | None = None) -> tuple[np.ndarray, int]:
        """The numbers on the next line that begins with "@", and the peak memory until then."""
        replies = (line for line in self.process.stdout if line.startswith("@"))
        deadline, peak = monotonic() + limit, 0
        with ThreadPoolExecutor(1) as reader:
            reply = reader.submit(next, replies, None)
            while not reply.done():
                wait([reply], poll or limit)
                with suppress(psutil.Error):
                    peak = max(peak, self.process.memory_info().rss)
                if not reply.done() and monotonic() >= deadline:
                    self.kill()
                    raise TimeoutError
        if (line := reply.result()) is None:
            raise EOFError
        return np.array(line.replace("NA", "nan").split()[1:], float), peak

    def _failure(self) -> Timing:
        said = " ".join(self.log.read_text(errors="replace").split())[-200:]
        print(f"  {self.log.stem} failed: {said or 'it crashed'}", file=sys.stderr)
        return Timing(note="failed")

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in (*self.process.children(recursive=True), self.process):
                process.kill()


@contextmanager
def workers(
    contenders: list[str],
    task: str,
    work: Workload,
    budget: float,
    rscript: str = "Rscript",
    peer_python: str = sys.executable,
) -> Iterator[list[Worker]]:
    """Start the contenders together. All are loaded and idle before any is timed."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, with_table = Path(name), task in ("formula", "nid")
        with (folder / "workload.pickle").open("wb") as file:
            pickle.dump(
                work if with_table else Workload(work.X, work.y, work.taus), file, protocol=5
            )
        if any(peer_of(contender) in R_PACKAGES for contender in contenders):
            _save_for_r(folder, work, with_table)
        started = []
        for contender in contenders:
            python = peer_python if peer_of(contender) in APART_MODULES else sys.executable
            program = [python, "-m", "benchmarks.worker"]
            if peer_of(contender) in R_PACKAGES:
                program = [rscript, str(HERE / "worker.R")]
            command = [*program, name, task, contender, str(budget)]
            started.append(Worker(command, folder / f"{contender}.log"))
            stack.enter_context(started[-1].process)
            stack.callback(started[-1].kill)
        for worker in started:
            worker.wait_until_ready()
        yield started


def _save_for_r(folder: Path, work: Workload, with_table: bool) -> None:
    settings = [GROUP_ROWS, LASSO, SLOPE_CAP]
    for name, values in {"X": work.X, "y": work.y, "taus": work.taus, "settings": settings}.items():
        np.asarray(values, float).ravel(order="F").tofile(folder / name)
    if with_table:
        (folder / "formula").write_text(work.table()[0] + "\n")
        if work.frame is not None:
            work.frame.to_csv(folder / "frame.csv", index=False)
