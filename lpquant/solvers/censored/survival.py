"""Quantiles under random censoring from the right, by a walk up a grid of tau.

Each step minimises Σ cᵢ·(xᵢᵀβ − yᵢ)₊ − (Σ aᵢxᵢ)ᵀβ, which is `lp.censored_step`.

Peng and Huang (2008): c is the weight of an event, and 0 for a censored row. Each step adds to a
the rise of H(τ) = −log(1 − τ), times the weight that is still at or above the last plane.

Portnoy (2003): a = τ·w. Once the plane passes a censored row, at τᵢ, that row keeps the share
(τ − τᵢ) / (1 − τᵢ) of its weight as c. The rest lies above every plane.

Once a step has no minimum, the data identifies no higher quantile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.runtime.threads import in_background
from lpquant.solvers.censored.rows import ConditionedRows
from lpquant.solvers.constants import UNFINISHED

# A step in tau that is too small to matter, and large enough for the duals to show it.
_HAIR = 1e-9
# Beyond this many rows times squared columns a walk takes seconds, and must not block Ctrl-C.
_SLOW = 10**6


class Walk(NamedTuple):
    """The coefficients at the levels that were identified."""

    levels: Floats
    coefs: Floats

    def at(self, taus: Sequence[float] | Floats) -> Floats:
        """A row for each tau: linear between the levels, as in R, and NaN beyond the last."""
        if not self.levels.size:
            return np.full((len(taus), self.coefs.shape[1]), np.nan)
        taus = np.where(np.subtract(taus, self.levels[-1]) > ROUNDING, np.nan, taus)
        return np.column_stack([np.interp(taus, self.levels, own) for own in self.coefs.T])


def default_grid(rows: int) -> Floats:
    """Even steps that are small beside the sampling error of a level, √(τ(1 − τ) / n).

    With few rows the planes jump far, and more steps, which cost little, make it rare to miss one.
    """
    steps = 1000 * max(math.ceil(math.sqrt(rows) / 50), min(3000 // rows, 5))
    return np.arange(1, steps) / steps


def walk_grid(
    rows: ConditionedRows,
    y: Floats,
    events: np.ndarray,
    weights: Floats,
    grid: Floats,
    portnoy: bool,
    until: float,
) -> Walk:
    """Walk until a level is at `until` or beyond it, or is not identified."""
    from lpquant.solvers.censored.walk_kernel import walk

    weights = weights / weights.max()
    if portnoy and np.ptp(rows.X) == 0.0:
        grid = _around_jumps(y, events, weights)
        levels, ends = grid + 2.0 * _HAIR, np.r_[0.0, grid]  # At a jump, take the lower value.
    elif portnoy:
        levels, ends = grid, np.r_[0.0, grid]
    else:  # As in R, the step that starts at a level gives that level's plane.
        last = grid[-1] + min(grid[-1] - grid[-2], (1.0 - grid[-1]) / 2.0)
        levels, ends = grid, np.r_[grid, last]
    levels = levels[: np.searchsorted(levels, until - ROUNDING) + 1]

    lines = np.array([y, weights * events, weights * ~events, np.zeros(len(y))])
    coefs = np.full((len(levels), len(rows.columns)), np.nan)
    sums = np.einsum("ji,i->j", rows.columns, weights), float(np.einsum("i,i", weights, weights))
    program = rows.X, lines, rows.columns, rows.table(weights * events)

    def run(out: Floats) -> int:
        return walk(*program, rows.whitener, rows.precision, *sums, ends, portnoy, out)

    slow = rows.X.size * len(rows.columns) > _SLOW
    status, solved = in_background(run, coefs) if slow else run(coefs), ~np.isnan(coefs[:, 0])
    if status == UNFINISHED:
        raise SolverError(
            f"The step at tau = {levels[solved.sum()]:g} did not pass the optimality check. "
            "Centre the response and the columns, or try another grid."
        )
    count = int(solved.sum())
    if portnoy:
        count = _before_extrapolating(rows.X, y, lines[1] > 0.0, lines[2] > 0.0, coefs[:count])
    coefs = rows.conditioner.from_straightened(coefs[:count])
    return Walk(levels[:count], coefs)


def _before_extrapolating(
    X: Floats, y: Floats, events: np.ndarray, censored: np.ndarray, coefs: Floats
) -> int:
    """Portnoy stops at the first plane that has only censored rows above it. Count up to there."""
    if not (len(coefs) and censored.any()):
        return len(coefs)
    k, sizes = 0, np.abs(y) + np.abs(X) @ np.abs(coefs).max(axis=0)
    while k < len(coefs):
        above = y - X @ coefs[k] - ROUNDING * sizes
        witness = int(np.where(events, above, -np.inf).argmax())
        if above[witness] <= 0.0 and (above[censored] > 0.0).any():
            changes = (coefs[k:] != coefs[k]).any(axis=1)
            return k + int(np.r_[changes, True].argmax())
        # The highest event rules out the planes that follow, until one of them reaches it.
        reached = coefs[k + 1 :] @ X[witness] >= y[witness] - ROUNDING * sizes[witness]
        k += 1 + int(np.r_[reached, True].argmax())
    return len(coefs)


def _around_jumps(y: Floats, events: np.ndarray, weights: Floats) -> Floats:
    """A constant moves only where Kaplan and Meier's curve jumps. This grid has no error."""
    _, times = np.unique(y, return_inverse=True)
    dying, at_risk = np.bincount(times, weights * events), np.bincount(times, weights)[::-1]
    at_risk, jumps = np.cumsum(at_risk)[::-1], dying > 0.0
    reached = 1.0 - np.cumprod(1.0 - dying[jumps] / at_risk[jumps])
    grid = np.unique(np.r_[_HAIR, reached - _HAIR, reached + _HAIR])
    return grid[(grid > 0.0) & (grid < 1.0)]
