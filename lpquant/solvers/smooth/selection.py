"""Choose each term's λ by an estimate of the check loss on new rows.

A fit's loss on its own rows flatters it by about τ(1 − τ)/f for each degree of freedom, where f is
the residuals' density at zero. The search adds that back, as Mallows's Cp does, and halves λ from
a value that leaves the curve straight.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.loss import check_loss
from lpquant.solvers.smooth.additive import Additive, State, local_scales
from lpquant.solvers.smooth.solve import ROUGH, fit_curves

_MOST_HALVINGS = 24
# The search ends once it is worse than its best by the cost of this many degrees of freedom.
_PATIENCE = 6.0
# A degree of freedom is charged a multiple of its cost that grows with the logarithm of the rows.
# Among fits that predict about equally well, that picks the one without chance wiggles.
_LEAST_CAUTION, _CAUTION = 1.2, 0.25
# Residuals beyond this many times their median size do not count towards their scale.
_OUTLYING = 10.0
# So many rows near the curve weigh as much as the normal law, of whose 1/f a share always stays.
_ROWS_TO_TRUST, _LEAST_SHARE = 15, 0.1


class _Trial(NamedTuple):
    state: State
    loss: float
    df: int
    cost_of_df: float

    def risk(self, cost_of_df: float) -> float:
        return self.loss + cost_of_df * self.df


def choose_costs(
    data: Additive, tau: float, costs: Floats, terms: Sequence[np.ndarray], solver: str
) -> State:
    """A rough fit at the best costs. Each of `terms` marks curves that share one λ to be chosen."""
    costs = costs.copy()
    for term in terms:
        curves = [data.curves[c] for c in np.flatnonzero(term).tolist()]
        noise = np.sqrt(
            tau * (1.0 - tau) * max(np.square(data.weights[c.rows]).sum() for c in curves)
        )
        top = noise * max(own.stiff * own.unit for own in curves)
        costs[term] = [top / own.unit for own in curves]
    first = _try(data, tau, costs, solver, None)
    best = _walk(data, first, np.any(terms, axis=0), 0.5, solver, _PATIENCE)
    for term in terms if len(terms) > 1 else ():
        for factor in (2.0, 0.5):
            best = _walk(data, best, term, factor, solver, _PATIENCE / 2)
    return best.state


def _walk(
    data: Additive, start: _Trial, term: np.ndarray, factor: float, solver: str, patience: float
) -> _Trial:
    """Multiply some costs by a factor again and again, and return the best fit on the way."""
    trials, best = [start], start
    for _ in range(_MOST_HALVINGS):
        last = trials[-1].state
        if factor > 1.0 and all(last.held[c][0].all() for c in np.flatnonzero(term)):
            break
        costs = np.where(term, factor * last.costs, last.costs)
        trials.append(new := _try(data, last.tau, costs, solver, last))
        for _ in range(3):  # The scale comes from the best fit, which depends on the scale.
            risks = [own.risk(best.cost_of_df) for own in trials]
            best = trials[int(np.argmin(risks))]
        excess = new.risk(best.cost_of_df) - best.risk(best.cost_of_df)
        if not excess < patience * best.cost_of_df:
            break
    return best


def _try(data: Additive, tau: float, costs: Floats, solver: str, start: State | None) -> _Trial:
    state, weights = fit_curves(data, tau, costs, solver, start, ROUGH), data.weights
    df, residuals = state.linear.size + sum(data.freedom(state)), state.residuals
    loss, off = check_loss(residuals, tau, weights), residuals != 0.0
    if 2 * df > weights.size or not off.any():
        return _Trial(state, np.inf if 2 * df > weights.size else 0.0, df, 0.0)
    sparsity = _sparsity(residuals, tau, df) / (1.0 - df / weights.size) ** 2
    caution = max(_LEAST_CAUTION, _CAUTION * np.log(weights.size))
    cost = caution * tau * (1.0 - tau) * sparsity * np.square(weights).sum() / weights.sum()
    return _Trial(state, loss, df, cost)


def _sparsity(residuals: Floats, tau: float, df: int) -> float:
    """The mean of 1/f. With few rows near the curve, it leans on what normal errors would give."""
    normal, off = NormalDist(), residuals != 0.0
    z, limit = normal.inv_cdf, _OUTLYING * np.median(np.abs(residuals[off]))
    # For normal errors the mean loss is σφ, and 1/f is σ/φ.
    loss = check_loss(np.clip(residuals, -limit, limit), tau) / residuals.size
    if_normal, scales = loss / normal.pdf(z(tau)) ** 2, local_scales(residuals)
    if off.size - np.count_nonzero(off) > 2 * df + _ROWS_TO_TRUST:  # Ties have no density.
        return float(if_normal / off.mean())
    scaled = np.sort(np.delete(residuals / scales, np.flatnonzero(~off)[:df]))
    h = 0.5 * min(tau, 1.0 - tau)
    low, high = (scaled[int(share * scaled.size)] for share in (tau - h, tau + h))
    seen = scales.mean() * (high - low) / (z(tau + h) - z(tau - h)) / normal.pdf(z(tau))
    trust = 1.0 / (1.0 + _ROWS_TO_TRUST / (2.0 * h * scaled.size))
    return float(if_normal * max(seen / if_normal, _LEAST_SHARE) ** trust)
