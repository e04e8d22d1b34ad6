"""Limits of containers and batch jobs, on made-up trees of control groups."""

import pytest

from lpquant.runtime import limits

TREES = {
    "container": {
        "self": "0::/",
        "cpu.max": "250000 100000",
        "memory.max": "9000",
        "memory.stat": "anon 2000\nfile 5000",
    },
    "batch job": {
        "self": "0::/slurm/job/step",
        "slurm/job/cpu.max": "300000 100000",
        "slurm/job/memory.max": "9000",
        "slurm/job/memory.stat": "anon 2000",
        "slurm/job/step/cpu.max": "max 100000",
        "slurm/job/step/memory.max": "max",
    },
    "version 1": {
        "self": "4:memory:/job\n2:cpu,cpuacct:/docker/hidden\n1:pids:/",
        "cpu,cpuacct/cpu.cfs_quota_us": "300000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/job/memory.limit_in_bytes": "9000",
        "memory/job/memory.stat": "rss 1\ntotal_rss 2000",
    },
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name in limits._GRANTS:
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize("tree", TREES)
def test_control_groups(machine, tree):
    for name, text in TREES[tree].items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(text + "\n")
    assert (limits.usable_cores.__wrapped__(), limits.free_bytes()) == (3, 7000)


def test_a_schedulers_grant(machine, monkeypatch):
    assert limits.usable_cores.__wrapped__() == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert limits.usable_cores.__wrapped__() == 4
