"""The cores and the memory that this process may use, in a container or a batch job too.

Linux sets such limits on control groups. Libraries such as joblib and Dask read a container's, but
a batch job's memory limit is on a nested group, so the whole chain of groups is read here.
"""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The cores that were granted: by OpenMP's convention, which joblib's workers and PBS follow, by
# Slurm and by Grid Engine.
_GRANTS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS")
# A request this small is granted without asking the system, which takes longer than a small fit.
_SMALL_BYTES = 2**27
# Address space for the stacks and heaps of the threads that will work on the memory.
_WORKSPACE_BYTES = 2**28


@cache
def usable_cores() -> int:
    """The least of the cores that the process may run on, its quota, and its scheduler's grant."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *(int(os.environ[n]) for n in _GRANTS if os.getenv(n, "").isdecimal())]
    for group in _groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():
                limits.append(math.ceil(int(quota) / int(period)))
    return max(min(limits), 1)


def free_bytes() -> int:
    """The machine's available memory, or less if a limit leaves less."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        match _words(group, "memory.max", "memory.limit_in_bytes"):
            case [limit] if limit.isdecimal():
                words = _words(group, "memory.stat")
                used = dict(zip(words[::2], words[1::2], strict=True))
                # Cached files count as free, since the system gives them up on demand.
                free = min(free, int(limit) - int(used.get("anon", used.get("total_rss", 0))))
    return free


def has_room_for(size: int) -> bool:
    """Whether so many bytes are free, and within any cap on the process, such as ulimit's."""
    if size <= _SMALL_BYTES:
        return True
    try:
        return size <= free_bytes() and np.empty(size + _WORKSPACE_BYTES, np.uint8).size > 0
    except MemoryError:
        return False


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in version 1 or 2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / folder for folder in (own, *own.parents))


def _words(group: Path, *files: str) -> list[str]:
    """The contents of those of the files that can be read."""
    readable = [group / name for name in files if os.access(group / name, os.R_OK)]
    return [word for path in readable for word in path.read_text().split()]
