"""The optimum over all knots, by generating the few knots, rows and constraints that matter.

Each round solves the program on the present knots, and checks its answer against the whole
problem: that pooled rows kept their side, that no other knot has a price beyond ½λ, and that no
curves cross. What fails is added. The round in which nothing fails is the certificate.
"""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise

import numpy as np

from lpquant.errors import SolverError
from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers.smooth.additive import Additive, State
from lpquant.solvers.smooth.curves import PRICE_TOLERANCE, Lines, peaks
from lpquant.solvers.smooth.program import Program

# A start, or a fit on the way to choosing λ, may lack knots whose price is this share too high.
ROUGH = 0.1
# From here on a sample gives the start, and far rows are pooled.
_MANY_ROWS = 2_500
# Idle knots are dropped only in the first rounds, so that the later ones cannot cycle.
_ROUNDS_THAT_DROP, _MOST_ROUNDS = 30, 500
# After its first rounds a fit moves no more than one to this many times the rows would err.
_SETTLED = 2.0, 16.0
# Up to these, tied rows are no degeneracy, and the share that changed side is no large move.
_FEW_TIES, _FEW_CHANGES = 8, 0.005
# The first price of a constraint, in units of the total weight, and the factor by which it rises.
_PRICE, _RISE = 4.0 * np.pi, 32.0


def fit_curves(
    data: Additive,
    tau: float,
    costs: Floats,
    solver: str = "auto",
    start: State | None = None,
    tolerance: float = PRICE_TOLERANCE,
) -> State:
    """The optimum at one tau. `start` is a fit to the same data under other costs."""
    state, n = copy(start) if start else data.first_state(tau, costs), data.y.size
    state.costs = costs
    if n > _MANY_ROWS and start:
        data.screen(state, 2.0 * n)
    elif n > _MANY_ROWS and sum(map(len, state.knots)) < data.sample.y.size < n / 2:
        stiffer = costs * np.sqrt(n / data.sample.y.size)  # In step with the sample's noise.
        rough = fit_curves(data.sample, tau, stiffer, solver, None, ROUGH)
        pairs = zip(data.curves, data.sample.curves, rough.knots, strict=True)
        knots = [np.searchsorted(own.grid, small.grid[at]) for own, small, at in pairs]
        state = State(tau, costs, knots, rough.values, rough.linear)
        state.residuals = data.residuals(state)
        data.screen(state, data.sample.y.size)
    _settle(data, [state], [], solver, tolerance)
    return state


def uncross(data: Additive, separate: Sequence[State], solver: str) -> list[State]:
    """The joint optimum whose curves are in order, from the separate fits in order of tau."""
    states = list(separate)
    probes = [np.empty((0, 1 + len(data.curves)), np.int64) for _ in states[1:]]
    while changed := [k for k in range(len(probes)) if _add_probes(data, states, probes, k)]:
        ends = [-1, *(k for k, own in enumerate(probes) if not own.size), len(probes)]
        for before, last in pairwise(ends):  # Each run of fits that constraints now link.
            if any(before < k < last for k in changed):
                run = states[before + 1 : last + 1] = list(map(copy, states[before + 1 : last + 1]))
                for state in run:
                    data.screen(state, 2.0 * data.y.size)
                held = probes[before + 1 : last]
                _settle(data, run, held, solver, PRICE_TOLERANCE)
                probes[before + 1 : last] = held
    return states


def _settle(
    data: Additive, states: Sequence[State], probes: list[Indices], solver: str, tolerance: float
) -> None:
    price, last, fits = _PRICE * data.weights.sum(), np.inf, range(len(states))
    proof: list[Floats] = []
    for done in range(_MOST_ROUNDS):
        pulse()
        program = Program(data, states, probes, price)
        found, is_held = program.solve(solver)
        if not is_held:
            price *= _RISE
            continue

        changed_side = [_check_sides(data, states[k], program.read(k, found)) for k in fits]
        crossed = [_add_probes(data, states, probes, k) for k in fits[:-1]]
        objective = sum(float(state.duals @ state.residuals) + state.penalty for state in states)
        if proof and not any([*changed_side, *crossed]):
            bound, size = np.sum(np.dot(proof, data.y)), np.sum(np.abs(proof) @ np.abs(data.y))
            if objective - bound <= tolerance * objective + ROUNDING * size:
                for state, duals in zip(states, proof, strict=True):
                    state.duals = duals
                return
        lacking = {
            (k, c): curve.lacking(
                states[k].knots[c], states[k].costs[c], *program.loads(k, c, found), tolerance
            )
            for k in fits
            for c, curve in enumerate(data.curves)
            if isinstance(curve, Lines)
        }
        if not any([*changed_side, *crossed, *map(len, lacking.values())]):
            return

        # Rows that are tied on the curve have duals that jump about, and point to idle knots
        # without end. Those of a shaken response settle, and bound the objective of this one too.
        ties = sum(np.count_nonzero(state.residuals == 0.0) for state in states)
        if lacking and ties > program.start.size + _FEW_TIES and not (len(proof) or data.is_shaken):
            _settle(data.shaken, states, probes, solver, tolerance)
            proof = [state.duals for state in states]
            continue
        drop = done < _ROUNDS_THAT_DROP and abs(objective - last) > PRICE_TOLERANCE * objective
        last = objective
        for (k, c), new in lacking.items():
            _move_knots(data, states[k], c, new, drop)
        is_calm = len(states) == 1 and changed_side[0] <= _FEW_CHANGES * data.y.size
        if done < len(_SETTLED) and is_calm and states[0].apart is not None:
            data.screen(states[0], _SETTLED[done] * data.y.size)
    raise SolverError("No optimal curves were found. Look for extreme values, or raise lambda.")


def _check_sides(data: Additive, state: State, on_plane: np.ndarray) -> int:
    """Update the residuals. Count the pooled rows that changed side, and keep those apart."""
    before, residuals = state.residuals, data.residuals(state)
    residuals[on_plane | (np.abs(residuals) <= _rounding(data, state))] = 0.0
    state.residuals = residuals
    if state.apart is None:
        return 0
    wrong = np.where(before > 0.0, residuals < 0.0, residuals > 0.0) & ~state.apart
    state.apart = state.apart | wrong
    return int(np.count_nonzero(wrong))


def _rounding(data: Additive, state: State) -> float:
    sizes = data.sizes @ np.abs(state.linear) + sum(np.abs(own).max() for own in state.values)
    return float(ROUNDING * sizes)


def _move_knots(data: Additive, state: State, c: int, new: Indices, drop: bool) -> None:
    grid, old = data.curves[c].grid, state.knots[c]
    idle = np.concatenate([[False], state.held[c][0] & drop, [False]])
    knots = np.union1d(old[~idle], new)
    state.knots = [*state.knots[:c], knots, *state.knots[c + 1 :]]
    state.values[c] = np.interp(grid[knots], grid[old], state.values[c])


def _add_probes(data: Additive, states: Sequence[State], probes: list[Indices], k: int) -> bool:
    """Hold fit k below the next where they cross most deeply, and say whether they cross.

    They must be in order at every row of data, wherever in its range each curve's x is moved.
    """
    low, high = states[k], states[k + 1]
    lowest = np.dot(data.X, high.linear - low.linear) + _rounding(data, low) + _rounding(data, high)
    at, gaps = np.full((data.y.size, 1 + len(data.curves)), -1), []
    at[:, 0] = np.arange(data.y.size)
    for c, curve in enumerate(data.curves):
        below, above = (curve.heights(own.knots[c], own.values[c]) for own in (low, high))
        gaps.append((above - below)[curve.probes])
        lowest[curve.where] += gaps[c].min()
        at[curve.where, 1 + c] = curve.probes.start + gaps[c].argmin()
    if lowest.min() >= 0.0:
        return False
    _, deepest = np.unique(lowest[crossed := np.flatnonzero(lowest < 0.0)], return_index=True)
    new = [at[crossed[deepest[: 2 * data.X.shape[1]]]]]
    for c, (curve, gap) in enumerate(zip(data.curves, gaps, strict=True)):
        row = curve.rows[lowest[curve.where].argmin()]
        points = peaks(-gap, np.flatnonzero(gap - gap.min() + lowest[row] < 0.0))
        new.append(np.tile(at[row], (points.size, 1)))
        new[-1][:, 1 + c] = curve.probes.start + points
    count, probes[k] = len(probes[k]), np.unique(np.vstack([probes[k], *new]), axis=0)
    return len(probes[k]) > count
