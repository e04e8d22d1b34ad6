"""Large work arrays that are used again.

The system takes back the memory of a large array when it is freed, and mapping it in anew costs a
fit up to a third of its time.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np

# The allocator itself keeps smaller blocks than these. Idle blocks are kept up to a total.
_LEAST_BYTES, _MOST_IDLE_BYTES = 2**17, 2**26

_idle: list[np.ndarray] = []  # The longest idle comes first.
_lock = threading.Lock()


def work_array(*shape: int, dtype: type = np.float64) -> Any:
    """Like `np.empty`, for 8-byte numbers. Its memory is lent again once no view of it is left."""
    size = math.prod(shape)
    # No thread waits for the lock, so neither a finalizer nor a forked process can deadlock.
    if not _LEAST_BYTES <= 8 * size <= _MOST_IDLE_BYTES // 2 or not _lock.acquire(blocking=False):
        return np.empty(shape, dtype)
    try:
        capacity = 1 << (size - 1).bit_length()
        fitting = [k for k, block in enumerate(_idle) if block.size == capacity]
        block = _idle.pop(fitting[-1]) if fitting else np.empty(capacity)
    finally:
        _lock.release()
    loan: np.ndarray = np.frombuffer(block.data, dtype, size)  # Every view refers to this array.
    weakref.finalize(loan, _give_back, block).atexit = False  # type: ignore[misc]
    return loan.reshape(shape)


def _give_back(block: np.ndarray) -> None:
    if _lock.acquire(blocking=False):
        try:
            _idle.append(block)
            while sum(idle.nbytes for idle in _idle) > _MOST_IDLE_BYTES:
                del _idle[0]
        finally:
            _lock.release()
