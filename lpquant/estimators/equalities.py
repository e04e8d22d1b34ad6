"""Equality constraints, solved for some of the coefficients."""

import numpy as np

from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.extensions.constraints import Constraints

# With all rows and columns of the constraints at one size, an entry under this is rounding.
_ROUNDING = 1e-11


def equalities_of(constraints: Constraints) -> np.ndarray:
    """Mark the equalities, and the pairs of opposite inequalities in which R's users write them."""
    rows = np.column_stack([constraints.R, constraints.r]) + 0.0
    opposites = {(0.0 - row).tobytes() for row in rows}
    return constraints.equal | np.array([row.tobytes() in opposites for row in rows], bool)


def eliminate(constraints: Constraints) -> tuple[Indices, Floats | None, Floats]:
    """The free coefficients γ, and N and β₀ such that β = β₀ + Nγ. N is None if all are free."""
    from scipy.linalg import qr, solve_triangular

    equal = equalities_of(constraints) & constraints.R.any(axis=1)
    R, r, p = constraints.R[equal], constraints.r[equal], constraints.R.shape[1]
    origin = np.zeros(p)
    if not r.size:
        return np.arange(p), None, origin
    units = np.where(R.any(axis=0), np.abs(R).max(axis=0), 1.0)
    sizes = np.abs(R / units).max(axis=1)
    # Of equal pivots the last is taken, so that an intercept stays free if it can.
    Q, T, order = qr((R / units / sizes[:, None])[:, ::-1], mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(T.diagonal()) > _ROUNDING)
    fixed, free = np.split(p - 1 - order, [rank])
    links = -solve_triangular(T[:rank, :rank], T[:rank, rank:])
    links[np.abs(links) < _ROUNDING] = 0.0
    slopes = np.eye(p)[:, free]
    slopes[fixed] = links * units[free] / units[fixed, None]
    origin[fixed] = solve_triangular(T[:rank, :rank], r / sizes @ Q[:, :rank]) / units[fixed]
    return np.sort(free), slopes[:, np.argsort(free)], origin
