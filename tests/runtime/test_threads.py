"""The numbers do not depend on how many threads there are."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lpquant as lq
from benchmarks.workloads import synthetic
from lpquant.runtime.threads import in_background

DIGESTS = """
import hashlib, numpy as np, lpquant as lq
from benchmarks.workloads import synthetic
for n, p, kind in [(300_000, 8, "normal"), (100_000, 6, "integer"), (6_000, 80, "Fortran")]:
    work = synthetic(n, p, kind)
    for fit in lq.rq_fit(work.X, work.y, [0.1, 0.5, 0.55]):
        numbers = np.hstack([fit.coef, fit.objective, fit.unique, fit.basis, fit.dual])
        print(hashlib.sha256(numbers).hexdigest())
"""


def digests(threads):
    counts = dict.fromkeys(["LPQUANT_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
    return subprocess.run(
        [sys.executable, "-c", DIGESTS],
        cwd=Path(__file__).parents[2],
        env=os.environ | counts,
        capture_output=True,
        check=True,
        timeout=300,
    ).stdout.split()


def test_one_and_two_threads_give_the_same_bits():
    alone = digests("1")
    assert len(alone) == 9
    assert digests("2") == alone


def test_fits_in_the_callers_threads_do_not_disturb_each_other():
    def coef(n):
        work = synthetic(n, 6)
        return lq.rq_fit(work.X, work.y, 0.3).coef.tolist()

    sizes = [50, 500, 5_000, 100_000] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(coef, sizes)) == list(map(coef, sizes))


def test_a_background_task_returns_its_result_or_its_error():
    assert in_background(abs, -3) == 3
    with pytest.raises(TypeError):
        in_background(abs, "three")
