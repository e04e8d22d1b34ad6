"""A real cluster of two worker processes on loopback."""

import io
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import lpquant as lq
from lpquant.cli import main
from lpquant.errors import InputError

TAUS = [0.25, 0.5]


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture
def folder(table, tmp_path):
    dd.from_pandas(table, npartitions=9).to_parquet(tmp_path / "rows", write_index=False)
    return tmp_path / "rows"


def test_the_command_line_on_a_cluster(cluster, table, folder, capsys):
    arguments = ["fit", str(folder), "y ~ x + g", "--cluster", "firm", "--format", "csv"]
    before = cluster.scheduler.n_tasks
    assert main([*arguments, "--scheduler", cluster.scheduler_address]) == 0
    assert cluster.scheduler.n_tasks > before
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_frame_equal(printed, lq.rq("y ~ x + g", table).tidy(cluster="firm"), rtol=1e-6)


def test_an_error_on_a_worker_reaches_the_caller(cluster, folder):
    with Client(cluster), pytest.raises(InputError, match="weights must be finite"):
        lq.rq("x ~ 1", dd.read_parquet(folder), weights="y")


def test_a_worker_that_ends_during_the_fit(cluster, table, folder, tmp_path):
    visits, caller = tmp_path / "visits", os.getpid()

    def end_in_third_pass(partition):
        if (partition["g"] == "rare").any():
            with visits.open("a") as log:
                print(os.getpid(), file=log)
            if len(visits.read_text().split()) == 3 and os.getpid() != caller:
                os._exit(1)
        return partition

    frame = dd.read_parquet(folder)
    frame = frame.map_partitions(end_in_third_pass, meta=frame.head(0))
    with Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        fits = lq.rq("y ~ x", frame, TAUS, weights="w")
        summary = fits.summary()

    processes = [int(line) for line in visits.read_text().split()]
    assert processes[2] in workers
    assert processes[2] not in processes[3:]
    expected = lq.rq("y ~ x", table, TAUS, weights="w")
    assert_frame_equal(fits.coef, expected.coef, rtol=1e-8, atol=0)
    assert_frame_equal(summary.table, expected.summary().table, rtol=1e-6)


def test_a_merge_on_a_cluster(cluster):
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"y": rng.normal(size=900), "key": rng.integers(40, size=900)})
    right = pd.DataFrame({"key": range(40), "z": rng.normal(size=40)})
    with Client(cluster):
        merged = dd.from_pandas(left, npartitions=4).merge(dd.from_pandas(right, npartitions=3))
        fit = lq.rq("y ~ z", merged)
    assert fit.objective == pytest.approx(lq.rq("y ~ z", left.merge(right)).objective, rel=1e-12)
