import numpy as np

from lpquant.runtime import buffers
from lpquant.runtime.buffers import work_array


def test_memory_is_lent_again_only_once_no_view_of_it_is_left():
    first = work_array(300, 400)
    address, view = first.ctypes.data, first.T[5:][0]
    del first
    second = work_array(300, 400)
    assert not np.shares_memory(second, view)
    del view
    assert work_array(119_000, dtype=np.int64).ctypes.data == address


def test_idle_memory_is_bounded():
    arrays = [work_array(2**21) for _ in range(10)]
    arrays.clear()
    assert 0 < sum(block.nbytes for own in buffers._blocks.values() for block, _ in own) <= 2**26
