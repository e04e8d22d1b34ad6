"""A short run of benchmarks/fuzz_inputs.py."""

from random import Random

import pytest

from benchmarks.fuzz_inputs import coefficient_case, dialect_case, file_case, formula_case
from lpquant.errors import LpquantError


@pytest.mark.filterwarnings("error", "ignore:.* is extrapolated", "ignore:.*Intervals are NaN")
@pytest.mark.parametrize(
    ("make", "count"),
    [(formula_case, 1000), (file_case, 100), (dialect_case, 150), (coefficient_case, 100)],
)
def test_damaged_input_is_read_or_refused(make, count):
    random, accepted = Random(0), 0
    for _ in range(count):
        try:
            make(random)()
        except LpquantError:
            continue
        accepted += 1
    assert count / 20 < accepted < count
