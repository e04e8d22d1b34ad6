"""One BLAS thread for inference: its products are small, and must round alike everywhere."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded for the controller to find it.
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)
# The limit is one for the whole process. Two threads that each restored it could leave it on.
_owner = threading.Lock()


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function without the BLAS thread pool."""

    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if not _owner.acquire(blocking=False):
            return function(*arguments, **options)
        try:
            with _controller().limit(limits=1, user_api="blas"):
                return function(*arguments, **options)
        finally:
            _owner.release()

    return limited
