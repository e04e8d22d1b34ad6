"""What a penalised curve adds to the linear program. `heights` are its coefficients.

For qss these are its values at the distinct x, and for ps those of its cubic B-splines.
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from lpquant.lp.statements import LinearProgram, plus
from lpquant.runtime.floats import Floats


def with_qss(
    lp: LinearProgram, heights: Any, x: Floats, penalty: Any, slope: int, bend: int
) -> LinearProgram:
    """Add ½λ Σ |change of slope|. The slopes are variables, so that no gap of x divides."""
    slopes = cp.Variable((x.size - 1, *heights.shape[1:]), name="slopes")
    lp = plus(lp, [_differences(heights, 1) == sparse.diags_array(np.diff(x)) @ slopes])
    return _with_shape(lp, slopes, 1, penalty, slope, bend)


def with_ps(
    lp: LinearProgram, heights: Any, order: int, penalty: Any, slope: int, bend: int
) -> LinearProgram:
    """Add ½λ Σ |difference of this order|."""
    return _with_shape(lp, _differences(heights, 1), order - 1, penalty, slope, bend)


def _with_shape(
    lp: LinearProgram, slopes: Any, order: int, penalty: Any, slope: int, bend: int
) -> LinearProgram:
    """`slope` is 1 for increasing and −1 for decreasing, and `bend` likewise for convex."""
    lp = plus(lp, [slope * slopes >= 0] * abs(slope))
    if slopes.shape[0] == 1:
        return lp
    roughness = cp.sum(cp.abs(_differences(slopes, order)), axis=0)
    shaped = [bend * _differences(slopes, 1) >= 0] * abs(bend)
    return plus(lp, shaped, 0.5 * cp.sum(cp.multiply(penalty, roughness)))


def in_order_everywhere(
    lp: LinearProgram, linear: Any, curves: Sequence[tuple[np.ndarray, Any]]
) -> LinearProgram:
    """Require each quantile to lie below the next at every row, wherever each curve's x is moved.

    `linear` is the linear terms' part at each row. A curve is a 1 for each row that it covers, and
    its values at its corners or its Bézier points, between which a gap cannot be less.
    """
    gaps, constraints = cp.diff(linear, axis=1), []
    for covered, values in curves:
        least = cp.Variable((1, gaps.shape[1]), name="least_gap")
        constraints.append(cp.diff(values, axis=1) >= np.ones((values.shape[0], 1)) @ least)
        gaps = gaps + covered[:, None] @ least
    return plus(lp, [*constraints, gaps >= 0])


def _differences(values: Any, order: int) -> Any:
    return _differences(values[1:] - values[:-1], order - 1) if order else values
