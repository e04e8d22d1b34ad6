"""Large work arrays that are used again.

The system takes back the memory of a large array when it is freed, and mapping it in anew costs a
fit up to a third of its time.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np

# In 8-byte numbers. The allocator itself keeps smaller blocks, and 64 MB are kept here in all.
_LEAST_SIZE, _MOST_KEPT = 2**14, 2**23

# By capacity: each block, and the array that it was last lent as.
_blocks: dict[int, list[tuple[np.ndarray, weakref.ref[np.ndarray]]]] = {}
_lock = threading.Lock()


def work_array(*shape: int, dtype: type = float) -> Any:
    """Like `np.empty`, for 8-byte numbers. Its memory is lent again once no view of it is left."""
    if (size := math.prod(shape)) < _LEAST_SIZE:
        return np.empty(shape, dtype)
    # No thread waits for the lock, so a process that was forked while it was held cannot hang.
    if size > _MOST_KEPT // 2 or not _lock.acquire(blocking=False):
        return np.empty(shape, dtype)
    try:
        block = _idle_block(capacity := 1 << (size - 1).bit_length())
        loan: np.ndarray = np.frombuffer(block.data, dtype, size)  # Every view refers to this.
        _blocks.setdefault(capacity, []).append((block, weakref.ref(loan)))
    finally:
        _lock.release()
    return loan.reshape(shape)


def _idle_block(capacity: int) -> np.ndarray:
    kept = _blocks.get(capacity, [])
    for k in range(len(kept) - 1, -1, -1):  # The last used is likeliest to be in the cache.
        if kept[k][1]() is None:
            return kept.pop(k)[0]
    if capacity + sum(size * len(own) for size, own in _blocks.items()) > _MOST_KEPT:
        _blocks.clear()  # A block that is on loan lives on with its array.
    return np.empty(capacity)
