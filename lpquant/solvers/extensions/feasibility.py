"""Whether constraints can all hold, decided without the data, and which are in conflict if not."""

import numpy as np
from scipy.linalg import qr

from lpquant.runtime.floats import Floats, Indices, power_of_two
from lpquant.solvers.dense.solve import minimize
from lpquant.solvers.extensions.constraints import Constraints, unit_scales

# A column that the others explain up to this share adds no freedom.
_DEPENDENT = 1e-11
_BALANCING_ROUNDS = 20


def conflict(constraints: Constraints) -> Indices:
    """Constraints that cannot all hold, though they can without any one. Empty if all can."""
    suspects = _proof(constraints)
    for row in suspects.tolist():
        others = suspects[suspects != row]
        if row in suspects and (smaller := _proof(constraints.take(others))).size:
            suspects = others[smaller]
    return suspects


def _proof(constraints: Constraints) -> Indices:
    """Minimise the violations. If some remain, the rows with a dual are a Farkas certificate."""
    R = constraints.R[:, constraints.R.any(axis=0)]
    if not R.size:
        return np.flatnonzero(constraints.broken(constraints.r))
    row_scales, column_scales = _balance(R)
    R = R * column_scales
    triangle, order = qr(R * row_scales[:, None], mode="r", pivoting=True)
    pivots = np.abs(triangle.diagonal())
    R = R[:, order[: np.count_nonzero(pivots > _DEPENDENT * pivots[0])]]
    rows = constraints._replace(R=R).as_rows(row_scales, 1.0)
    least = minimize(rows)
    if not constraints.broken(least.extra_residuals).any():
        return np.empty(0, np.int64)
    return np.flatnonzero(least.extra_duals)


def _balance(R: Floats) -> tuple[Floats, Floats]:
    """Scales for the rows and the columns that bring the entries near 1, whatever their units."""
    present = R != 0.0
    logs = np.log2(np.abs(R), where=present, out=np.zeros(R.shape))
    in_row, in_column = np.maximum(present.sum(axis=1), 1), present.sum(axis=0)
    columns = np.zeros(R.shape[1])
    for _ in range(_BALANCING_ROUNDS):
        rows = (logs.sum(axis=1) - present @ columns) / in_row
        columns = (logs.sum(axis=0) - rows @ present) / in_column
    column_scales = power_of_two(np.exp2(-columns))
    return unit_scales(R * column_scales), column_scales
