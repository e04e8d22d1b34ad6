"""One BLAS thread for inference: its products are small, and must round alike everywhere."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded for the controller to find it.
from threadpoolctl import ThreadpoolController

from lpquant.runtime.floats import ignoring_underflow

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)
_lock, _callers = threading.Lock(), set[int]()
_handed_over = ExitStack()


@contextmanager
def _limited() -> Iterator[None]:
    """Hold the limit for this caller, whichever of several overlapping callers ends first.

    Some libraries have a limit for each thread. Others have one for the whole process, which only
    the thread that set it can lift: if that caller ends early, a spare thread takes its place.
    """
    if (caller := threading.get_ident()) in _callers:
        yield
        return
    with _lock:
        first, own = not _callers, _set_limit(ExitStack())
        _callers.add(caller)
    try:
        yield
    finally:
        with _lock:
            _callers.remove(caller)
            own.close()
            if first and _callers:
                _spare_thread(os.getpid()).submit(_set_limit, _handed_over).result()
            elif not (first or _callers):
                _spare_thread(os.getpid()).submit(_handed_over.close).result()


def _set_limit(holder: ExitStack) -> ExitStack:
    holder.enter_context(_controller().limit(limits=1, user_api="blas"))
    return holder


@cache
def _spare_thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="lpquant")


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function without the BLAS thread pool, and with underflow ignored."""
    return _limited()(ignoring_underflow(function))
