from concurrent.futures import ThreadPoolExecutor

from lpquant.runtime.blas import _controller, one_blas_thread


def blas_threads(_=None):
    return {library["num_threads"] for library in _controller().select(user_api="blas").info()}


def test_the_limit_holds_inside_and_is_lifted_after_overlapping_calls():
    before, limited = blas_threads(), one_blas_thread(blas_threads)
    assert limited() <= {1}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(limited, range(200)))
    assert blas_threads() == before
