"""One large factor and a few other columns: guess, screen the units, solve, verify.

Given the other coefficients, each unit's effect is set by one pivot row, so the loss is a convex
function of those q coefficients alone. It has a kink wherever a row passes its unit's pivot.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lpquant.errors import InputError, SolverError
from lpquant.runtime.floats import Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers.dense.solve import minimize
from lpquant.solvers.loss import Loss
from lpquant.solvers.sparse.optimum import Optimum, Profile, SparseLoss, typical
from lpquant.solvers.sparse.uniqueness import are_pinned, has_free_direction

# Beyond this many columns, the interior-point method is quicker than the dense solver.
MOST_COLUMNS = 120
# Rows for each column: in the band that gives the curvature, and in the program that is solved.
_BAND_ROWS, _KEPT_ROWS = 60, 14
# Up to so many rows, all are kept. Above the second number, a sample gives the first guess.
_SMALL, _LARGE = 300, 40_000
_MOST_NEWTON_STEPS, _MOST_ROUNDS = 15, 8
# A direction with less than this share of a column's curvature gets that much.
_RIDGE = 1e-8
# The guess is close once a step is this share of the kept rows' mean residual.
_CLOSE = 0.4
# A dual that can move by no more than this share of its range is held by its pivot's bound.
_NO_ROOM = 1e-13


class Kinks(NamedTuple):
    """Rows near their pivots, nearest first: z is a row less its pivot, and r its residual."""

    rows: Indices
    z: Floats
    r: Floats


def solve_by_screening(
    loss: SparseLoss, start: Floats, free: Indices, slopes: np.ndarray
) -> Optimum | None:
    """The proved optimum over the `free` columns. None if too many rows are tied or too few near.

    `slopes` marks the columns whose uniqueness is asked.
    """
    n = len(loss.y)
    if n <= _SMALL or not free.size:
        centre = loss.profile(start)
        near = np.arange(n * bool(free.size))
    elif guess := _guess(loss, start, free):
        centre, kinks = guess
        near = kinks.rows[: _rows_to_keep(n, free.size)]
    else:
        return None
    count = near.size
    for _ in range(_MOST_ROUNDS):
        try:
            if (optimum := _solve_near(loss, centre, near, free, slopes)) is None:
                return None
        except (InputError, SolverError):  # These rows leave some direction without a bound.
            optimum = None
        more = np.empty(0, np.int64)
        if optimum is not None:
            more = optimum.wrong
            if optimum.is_proved and not optimum.unique:  # A far row may yet pin the slopes.
                tied = np.flatnonzero(optimum.residuals == 0.0)
                pivots = centre.pivots[loss.design.units[tied]]
                more = np.setdiff1d(tied[tied != pivots], near)
            if optimum.is_proved and not more.size:
                return optimum
        if not 0 < more.size <= count:
            if near.size == n:
                return None
            count *= 3
            more = _nearest(centre.residuals, count)
        near = np.union1d(near, more)
    return None


def _most_crowded(n: int) -> float:
    """With more columns for units than this, the interior-point method is quicker on all rows."""
    return np.inf if n <= _SMALL else min(50.0 + np.sqrt(n) / 3.0, 400.0)


def _rows_to_keep(n: int, q: int) -> int:
    return int(_KEPT_ROWS * q + 0.25 * np.sqrt(n * q))


def _guess(loss: SparseLoss, coef: Floats, free: Indices) -> tuple[Profile, Kinks] | None:
    """Newton steps, until one moves the residuals by less than the radius that will be kept."""
    n, q = len(loss.y), free.size
    if n > _LARGE:
        if (rough := _guess(loss.sample(n // 10), coef, free)) is None:
            return None
        coef = rough[0].coef
    kept = _rows_to_keep(n, q)
    centre = loss.profile(coef)
    for attempt in range(_MOST_NEWTON_STEPS):
        pulse()
        rows = _nearest(centre.residuals, _BAND_ROWS * q + 3 * kept)
        pivots = centre.pivots[loss.design.units[rows]]
        z, r = loss.design.differences(rows, pivots)[:, free], centre.residuals[rows]
        if not attempt and r.size > _SMALL and _are_tied(r):
            return None
        if not r.any():
            return centre, Kinks(rows, z, r)

        # Each kink changes the slope by as much dual as the row can trade with its pivot.
        room = np.where(r > 0.0, loss.upper[pivots], loss.lower[pivots]) - centre.duals[pivots]
        jumps = np.minimum(np.abs(room), loss.widths[rows]) + _RIDGE * loss.widths[rows]
        hessian = (z.T * (jumps / (2.0 * np.abs(r).max()))) @ z
        diagonal = hessian.diagonal()
        np.fill_diagonal(hessian, np.where(diagonal > 0.0, (1.0 + _RIDGE) * diagonal, np.inf))
        whitener = lapack.dtrtri(lapack.dpotrf(hessian, lower=True)[0], lower=True)[0]
        step = np.zeros(loss.design.q)
        step[free] = whitener.T @ (whitener @ loss.design.transposed(centre.duals, False)[free])

        leverage = np.sqrt(np.square(z @ whitener.T).sum(axis=1))
        distance = np.divide(np.abs(r), leverage, out=np.full(r.size, np.inf), where=leverage > 0)
        nearest = np.argsort(distance)
        radius = np.abs(r[nearest[:kept]]).mean()
        if r.size <= kept or typical(z @ step[free]) < _CLOSE * radius:
            break
        before, coef = centre.loss, centre.coef[: step.size]
        for length in (1.0, 0.3, 0.05):
            centre = loss.profile(coef + length * step, out=centre)
            if centre.loss < before:
                break
        else:
            centre = loss.profile(coef, out=centre)
            break
    else:
        return None
    return centre, Kinks(rows[nearest], z, r)


def _are_tied(residuals: Floats) -> bool:
    """Whether most values repeat, to single precision. Discrete data has no curvature to go by."""
    return np.unique((residuals / (typical(residuals) or 1.0)).round(7)).size < residuals.size / 2


def _nearest(residuals: Floats, count: int) -> Indices:
    """About so many rows with the least residuals, of those that are not zero."""
    stride = 1 + count // 200
    sizes = np.abs(residuals[::stride])
    sizes = sizes[sizes > 0.0]
    rank = count // stride
    radius = np.partition(sizes, rank)[rank] if rank < sizes.size else np.inf
    return np.flatnonzero((residuals <= radius) & (residuals >= -radius) & (residuals != 0.0))


def _solve_near(
    loss: SparseLoss, centre: Profile, near: Indices, free: Indices, slopes: np.ndarray
) -> Optimum | None:
    """Solve for the changes in the duals of the near rows and their pivots, and check all rows.

    A unit with one near row is a single row, the difference from its pivot, since the two duals
    change by opposite amounts. A unit with more keeps its pivot's row and a column for its effect.
    """
    design, duals = loss.design, centre.duals.copy()
    pivots = centre.pivots[design.units[near]]
    near, pivots = near[near != pivots], pivots[near != pivots]
    heads, unit, members = np.unique(pivots, return_inverse=True, return_counts=True)
    crowded, alone = np.flatnonzero(members > 1), members[unit] == 1
    if crowded.size > _most_crowded(len(design)):
        return None
    rows, m, q = np.concatenate([near, heads[crowded]]), near.size, free.size
    lower, upper = loss.lower[rows] - duals[rows], loss.upper[rows] - duals[rows]
    pairs, partners = np.flatnonzero(alone), pivots[alone]
    lower[pairs] = np.maximum(lower[pairs], duals[partners] - loss.upper[partners])
    upper[pairs] = np.minimum(upper[pairs], duals[partners] - loss.lower[partners])

    X, y = np.zeros((rows.size, q + crowded.size)), np.zeros(rows.size)
    X[:m, :q] = design.differences(near, pivots)[:, free]
    X[np.flatnonzero(~alone), q + np.searchsorted(crowded, unit[~alone])] = 1.0
    X[m:, q:], y[:m] = np.eye(crowded.size), loss.y[near] - loss.y[pivots]
    linear, start = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    linear[:q], start[:q] = design.transposed(duals, False)[free], centre.coef[free]

    coef, unique = np.zeros(design.q), True
    if q:
        live = upper - lower > _NO_ROOM * loss.widths[rows]
        reduced = Loss(X[live], y[live], lower[live], upper[live], linear)
        solution = minimize(reduced, start)
        coef[free], changes = solution.coef[:q], np.zeros(rows.size)
        changes[live] = solution.extra_duals
        for chosen, change in ((rows, changes), (partners, -changes[pairs])):
            duals[chosen] = np.clip(duals[chosen] + change, loss.lower[chosen], loss.upper[chosen])
    optimum = loss.check(coef, duals)
    if q and optimum.is_proved:
        asked = np.concatenate([slopes[free], np.zeros(crowded.size, bool)])
        on_plane = solution.extra_residuals == 0.0
        unique = are_pinned(reduced, solution.extra_duals, asked) or not has_free_direction(
            reduced, on_plane, solution.extra_duals, asked, lambda cone: minimize(cone).coef
        )
    return optimum._replace(unique=unique)
