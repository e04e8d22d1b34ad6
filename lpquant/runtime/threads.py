"""Independent tasks on several cores. Results keep their order, whatever the number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from lpquant.errors import InputError
from lpquant.runtime.limits import usable_cores
from lpquant.runtime.progress import pulse

Item = TypeVar("Item")
Result = TypeVar("Result")

# The passes are bound by memory, which more threads than this do not help.
_MOST_THREADS = 8
_state = threading.local()


def thread_count() -> int:
    """LPQUANT_NUM_THREADS, or else the cores that this process may use."""
    asked = os.environ.get("LPQUANT_NUM_THREADS")
    if not asked:
        return min(usable_cores(), _MOST_THREADS)
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"LPQUANT_NUM_THREADS must be a whole number from 1 up, not {asked!r}.")
    return int(asked)


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="lpquant")


def map_in_threads(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """[task(item) for item in items]. The caller works too, so it never waits for a busy core."""
    if len(items) == 1:
        return [task(items[0])]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))
    nested = getattr(_state, "working", False)

    def work() -> None:
        _state.working = True
        try:
            for position in waiting:
                results[position] = task(items[position])
                pulse()
        finally:
            _state.working = nested
            deque(waiting, maxlen=0)  # After an error or Ctrl-C the other threads stop too.

    spare = 0 if nested else thread_count() - 1
    others = [_pool(spare, os.getpid()).submit(work) for _ in range(min(spare, len(items) - 1))]
    work()
    for other in others:
        if not other.cancel():
            other.result()
    return results


def in_background(task: Callable[[Item], Result], item: Item) -> Result:
    """task(item), while this thread stays free for progress and Ctrl-C, which abandons the task."""
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(task(item))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while wait([outcome], timeout=0.1).not_done:
        pulse()
    return outcome.result()
