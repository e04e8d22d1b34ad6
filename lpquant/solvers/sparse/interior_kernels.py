"""The arithmetic of an interior-point step, row by row.

A row's residual is u − v, and its dual lies s above its lower bound and t below its upper one.
All four stay positive. On the central path u·t = v·s = μ·(s + t), and at an optimum μ = 0.
"""

import numpy as np

from lpquant.runtime.compiler import GIVEN, MATRIX, REAL, VECTOR, kernel
from lpquant.runtime.floats import Floats
from lpquant.solvers.sparse.kernels import STRIDED


@kernel(MATRIX, STRIDED, VECTOR, VECTOR)
def predictor(point: Floats, lower: Floats, weights: Floats, rhs: Floats) -> float:
    """The weights and the right side of Newton's step towards μ = 0. Returns the gap."""
    u, v, s, t = point[0], point[1], point[2], point[3]
    gap = 0.0
    for i in range(u.size):
        weights[i] = s[i] * t[i] / (u[i] * s[i] + v[i] * t[i])
        gap += u[i] * t[i] + v[i] * s[i]
    for i in range(u.size):
        rhs[i] = lower[i] + s[i] + weights[i] * (u[i] - v[i])
    return gap


@kernel(MATRIX, GIVEN, GIVEN, MATRIX, MATRIX)
def direction(
    point: Floats, weights: Floats, change: Floats, targets: Floats, step: Floats
) -> None:
    """Δu, Δv and Δs for a change in the fitted values, then how fast u or v and s or t shrink.

    `targets` holds the aims for u·t over t, and for v·s over s.
    """
    u, v, s, t = point[0], point[1], point[2], point[3]
    for_u, for_v = targets[0], targets[1]
    du, dv, ds, primal, dual = step[0], step[1], step[2], step[3], step[4]
    for i in range(u.size):
        ds[i] = weights[i] * ((u[i] - for_u[i]) - (v[i] - for_v[i]) - change[i])
    for i in range(u.size):
        du[i] = for_u[i] - u[i] + u[i] * ds[i] / t[i]
    for i in range(u.size):
        dv[i] = for_v[i] - v[i] - v[i] * ds[i] / s[i]
    for i in range(u.size):
        primal[i] = max(-du[i] / u[i], -dv[i] / v[i])
    for i in range(u.size):
        dual[i] = abs(ds[i]) / (t[i] if ds[i] > 0.0 else s[i])


@kernel(MATRIX, MATRIX, REAL, REAL)
def gap_after(point: Floats, step: Floats, primal: float, dual: float) -> float:
    gap = 0.0
    for i in range(point.shape[1]):
        gap += (point[0, i] + primal * step[0, i]) * (point[3, i] - dual * step[2, i])
        gap += (point[1, i] + primal * step[1, i]) * (point[2, i] + dual * step[2, i])
    return gap


@kernel(MATRIX, MATRIX, REAL, GIVEN, MATRIX, VECTOR)
def corrector(
    point: Floats, step: Floats, mu: float, weights: Floats, targets: Floats, rhs: Floats
) -> None:
    """Aim at μ instead, less the products that the predictor left out (Mehrotra, 1992)."""
    s, t, for_u, for_v = point[2], point[3], targets[0], targets[1]
    du, dv, ds = step[0], step[1], step[2]
    for i in range(s.size):
        for_u[i] = (mu * (s[i] + t[i]) + du[i] * ds[i]) / t[i]
    for i in range(s.size):
        for_v[i] = (mu * (s[i] + t[i]) - dv[i] * ds[i]) / s[i]
    for i in range(s.size):
        rhs[i] += weights[i] * (for_v[i] - for_u[i])


@kernel(MATRIX, MATRIX, REAL, REAL)
def advance(point: Floats, step: Floats, primal: float, dual: float) -> None:
    for line in range(4):
        length = primal if line < 2 else dual * (1.0 if line == 2 else -1.0)
        values, change = point[line], step[np.uint64(min(line, 2))]
        for i in range(values.size):
            values[i] += length * change[i]
