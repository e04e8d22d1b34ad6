"""The results as Markdown."""

import os
import platform
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.cases import FLOOR_FOR_ANY_PEER, ROWS_FOR_ANY_PEER
from benchmarks.peers import PYTHON_MODULES
from benchmarks.race import EXACT, Race

_TITLES = {"main": "Fits", "variants": "Other quantiles and columns", "features": "Features"}
_LEGEND = (
    "A time is the best of several calls. Beside it stands the process's first call on that data, "
    "after a fit of 200 rows has loaded Numba. The ratio is the time of the fastest rival over "
    "lpquant's; a method of R counts only if it reaches the optimum. A peer that would take too "
    f"long, or is known to crash, is skipped. † marks a loss more than {EXACT:g} above the least. "
    "Memory is the peak resident size during one call, above what the process held before."
)


class Claim(NamedTuple):
    name: str
    measured: float
    limit: float
    detail: str = ""


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1e3)} ms"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _time(race: Race, contender: str) -> str:
    timing = race.timings[contender]
    if timing.seconds is None:
        return timing.note
    return duration(timing.seconds) + ("" if race.excess[contender] <= EXACT else " †")


def _memory(race: Race, contender: str) -> str:
    timing = race.timings[contender]
    if timing.seconds is None:
        return ""
    return "< 1" if timing.memory < 1e6 else f"{timing.memory / 1e6:,.0f}"


def _excess(race: Race, contender: str) -> str:
    if contender not in race.excess:
        return ""
    return "0" if abs(race.excess[contender]) < 1e-14 else f"{race.excess[contender]:.0e}"


def _verdict(met: bool, judged: bool) -> str:
    return ("met" if met else "**missed**") if judged else ""


def ratio_row(race: Race, judged: bool) -> list[str]:
    """Work, our best and first time, the rival, its time, the ratio, the floor and the verdict."""
    case, rival, ratio = race.case, race.rival, race.ratio
    given = "" if race.lp_rows is None else f", given {race.lp_rows:,} rows"
    first = race.timings["lpquant"].first
    ours = [case.name + given, _time(race, "lpquant"), duration(first) if first else ""]
    if rival is None or ratio is None:
        return [*ours, "", "", "", f"{case.floor:g}", ""]
    bound = "> " if race.timings[rival].at_least else ""
    verdict = _verdict(ratio >= case.floor, judged)
    return [*ours, rival, _time(race, rival), bound + figure(ratio), f"{case.floor:g}", verdict]


def _by_contender(races: list[Race], cell: Callable[[Race, str], str]) -> str:
    contenders = list(dict.fromkeys(name for race in races for name in race.timings))
    rows = (
        [race.case.name, *(cell(race, name) if name in race.timings else "" for name in contenders)]
        for race in races
    )
    return _markdown(["Work", *contenders], rows)


def _against_any(races: list[Race], judged: bool) -> str:
    rows = []
    for race in races:
        ours, peer = race.timings["lpquant"].seconds, race.fastest_exact
        if race.case.others and ours and peer and (theirs := race.timings[peer].seconds):
            ratio, large = theirs / ours, race.rows >= ROWS_FOR_ANY_PEER
            verdict = _verdict(ratio >= FLOOR_FOR_ANY_PEER, judged and large)
            floor = str(FLOOR_FOR_ANY_PEER) * large
            rows.append([race.case.name, peer, duration(theirs), figure(ratio), floor, verdict])
    return _markdown(["Work", "Peer", "Its time", "Ratio", "Floor", ""], rows)


def _against_rival(races: list[Race]) -> str:
    header = ["Work", "lpquant MB", "Rival's MB", "lpquant's excess loss", "Rival's excess loss"]
    rows = (
        [race.case.name]
        + [cell(race, name) for cell in (_memory, _excess) for name in ("lpquant", race.rival)]
        for race in races
        if race.rival
    )
    return _markdown(header, rows)


def _machine(peers: frozenset[str]) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    packages = dict.fromkeys(["lpquant", "numpy", "numba", *sorted(peers & set(PYTHON_MODULES))])
    return (
        f"{next(models, platform.processor())}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}. "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{package} {version(package)}" for package in packages)
        + "."
    )


def report(races: list[Race], claims: list[Claim], peers: frozenset[str], quick: bool) -> str:
    parts = [_machine(peers), _LEGEND]
    if quick:
        parts.append("**A quick run: the data are cut down, so no floor is judged.**")
    for table, title in _TITLES.items():
        if not (rows := [race for race in races if race.case.table == table]):
            continue
        header = [
            "Work",
            "lpquant",
            "First call",
            "Fastest rival",
            "Its time",
            "Ratio",
            "Floor",
            "",
        ]
        parts += [f"## {title}", _markdown(header, (ratio_row(race, not quick) for race in rows))]
        if table == "main":
            parts += ["### Against the fastest exact peer", _against_any(rows, not quick)]
            parts += ["### Time", _by_contender(rows, _time)]
            parts += ["### Peak memory, MB", _by_contender(rows, _memory)]
            parts += ["### Relative excess loss", _by_contender(rows, _excess)]
        else:
            parts.append(_against_rival(rows))
    if claims:
        cells = (
            [name, figure(measured), f"{limit:g}", detail, _verdict(measured <= limit, not quick)]
            for name, measured, limit, detail in claims
        )
        parts += [
            "## Scale and start-up",
            _markdown(["Claim", "Measured", "Limit", "From", ""], cells),
        ]
    return "\n\n".join(parts) + "\n"
