"""The optimality check, for an answer from any solver.

β minimises a `Loss` if and only if there are duals d, each `upper` above the plane, `lower` below
it and between the two on it, such that Xᵀd + linear = 0. The dense solver checks the same inside
its passes over the data, where the rows need not be in memory.
"""

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats, ignoring_underflow
from lpquant.solvers.constants import IMBALANCE_LIMIT
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Certificate, Solution


@ignoring_underflow
def certify(
    loss: Loss,
    coef: Floats,
    duals: Floats,
    *,
    tau: float,
    solver: str,
    unique: bool,
    rows: int | None = None,
) -> Solution:
    """The solution that `coef` is, if these duals prove it optimal. Otherwise `SolverError`.

    Parameters
    ----------
    loss : Loss
        Its first `rows` rows, by default all, are the data. The others are extra rows. The balance
        of a dense `X` is judged with its columns made orthonormal, and that of a sparse one with
        each at unit length, so centre any that nearly repeat others.
    coef : ndarray
        A vertex, to the last digits: a row is on the plane only if it misses it by rounding.
    duals : ndarray
        One for each row. Only those on the plane are read, since the signs decide the others.
    tau, solver, unique
        What the solution reports. Its `basis` is the rows on the plane with a dual inside its
        bounds, which at a degenerate vertex are fewer than the columns.

    Examples
    --------
    >>> loss = Loss.of_quantile(np.ones((3, 1)), np.array([1.0, 2.0, 9.0]), 0.5)
    >>> certify(loss, np.array([2.0]), np.zeros(3), tau=0.5, solver="mine", unique=True).objective
    4.0
    """
    X, y, lower, upper, _ = loss
    n, fitted = len(y) if rows is None else rows, X @ coef
    residuals = y - fitted
    on_plane = np.abs(residuals) <= ROUNDING * (np.abs(y) + abs(X) @ np.abs(coef))
    residuals[on_plane] = 0.0
    duals = np.where(on_plane, np.clip(duals, lower, upper), np.where(residuals > 0, upper, lower))
    imbalance = _imbalance(loss, duals)
    if not (imbalance <= IMBALANCE_LIMIT and np.isfinite(fitted).all()):
        raise SolverError(
            f"The answer of the {solver} solver failed the optimality check: its duals are out of "
            f"balance by {imbalance:.1e}. Look for extreme values and nearly collinear columns."
        )
    plane, inside = np.flatnonzero(on_plane[:n]), np.flatnonzero((lower < duals) & (duals < upper))
    return Solution(
        tau,
        coef,
        float(loss.of_rows(residuals)[:n].sum()),
        np.where(inside < n, inside, n - 1 - inside),
        unique,
        solver,
        Certificate(True, n, imbalance, IMBALANCE_LIMIT),
        plane,
        duals[plane],
        extra_residuals=residuals[n:],
        extra_duals=duals[n:],
        kept_fitted=fitted[:n],
    )


def _imbalance(loss: Loss, duals: Floats) -> float:
    """‖Σ d·z + linear‖ / ‖d‖, in coordinates z that do not depend on the columns' units."""
    linear = loss.linear if loss.linear.size else np.zeros(loss.X.shape[1])
    if isinstance(loss.X, np.ndarray):
        conditioner = Problem.of(loss).conditioner
        excess = duals @ conditioner.apply(loss.X) + conditioner.matrix @ linear
    else:
        sizes = np.sqrt(np.ones(len(duals)) @ loss.X.multiply(loss.X))
        excess = (duals @ loss.X + linear) / np.where(sizes > 0.0, sizes, 1.0)
    with np.errstate(divide="ignore"):
        return float(np.linalg.norm(excess) / np.linalg.norm(duals)) if excess.any() else 0.0
