import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lpquant.inference.order import StoredValues, order_statistics
from lpquant.runtime.floats import ABSENT
from lpquant.solvers.blocks import Block
from lpquant.solvers.problem import Problem


class Pieces:
    def __init__(self, pieces):
        self.blocks = [Block(np.ones((len(y), 1)), y, ABSENT, 0) for y in pieces]

    def map(self, task):
        return [task(block) for block in self.blocks]


@given(
    seed=st.integers(0, 10**6),
    sizes=st.lists(st.integers(0, 400), min_size=1, max_size=7).filter(lambda own: sum(own) > 1),
    digits=st.sampled_from([0, 1, 12]),
    ordered=st.booleans(),
)
def test_stored_values_have_the_statistics_of_the_whole(seed, sizes, digits, ordered):
    y = np.random.default_rng(seed).standard_cauchy(sum(sizes)).round(digits)
    y = np.sort(y) if ordered else y
    problem = Problem(np.ones((0, 1)), ABSENT, rows=Pieces(np.split(y, np.cumsum(sizes)[:-1])))
    values, levels = StoredValues(problem, lambda block: block.y), [0, 0.25, 0.5, 0.75, 1]

    ranks = np.arange(0, y.size, 13)
    assert_array_equal(order_statistics(*values, ranks), np.sort(y)[ranks])
    assert_allclose(values.quantiles(levels), np.quantile(y, levels), rtol=1e-13, atol=1e-15)
    assert values.deviation() == pytest.approx(y.std(ddof=1), rel=1e-12)
    zeros, near = values.near_zero(5)
    assert zeros == (y == 0).sum()
    assert_array_equal(np.sort(np.abs(near))[:5], np.sort(np.abs(y[y != 0]))[:5])
