import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from lpquant.runtime.blas import _controller, one_blas_thread


def blas_threads(_=None):
    return {library["num_threads"] for library in _controller().select(user_api="blas").info()}


def overlap():
    before, second_is_in, first_is_out = blas_threads(), Event(), Event()

    @one_blas_thread
    def first(pool):
        waiting = pool.submit(second)
        second_is_in.wait(30)
        return waiting

    @one_blas_thread
    def second():
        second_is_in.set()
        first_is_out.wait(30)
        return blas_threads()

    with ThreadPoolExecutor(4) as pool:
        waiting = first(pool)
        first_is_out.set()
        assert waiting.result() <= {1}
        assert blas_threads() == before
        list(pool.map(one_blas_thread(blas_threads), range(200)))
    assert blas_threads() == before


def test_the_limit_lasts_until_the_last_of_overlapping_callers_is_done():
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, __file__], env=settings, check=True, timeout=100)


if __name__ == "__main__":
    overlap()
