"""The types of arrays, and the rounding of double precision."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

EPSILON = 2.0**-52
# A residual under this share of |y| + |x|·|β| is rounding: the row lies on the plane.
ROUNDING = 2.0**-46
# Under this share of the data's size, a number cannot be told from zero in twice the precision.
DOUBLED_ROUNDING = 2.0**20 * EPSILON**2

# Stands for an optional array in a kernel's one signature.
ABSENT: Floats = np.empty(0)

# A decorator. Tie-breakers and the tails of kernels underflow by design, whatever the caller has
# asked NumPy to raise.
ignoring_underflow = np.errstate(under="ignore")


def power_of_two(sizes: Floats) -> Floats:
    """A power of two near each size, and 1 for zero. Scaling by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])
