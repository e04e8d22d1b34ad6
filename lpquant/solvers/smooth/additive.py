"""The data of an additive model, and a fit to it at one tau."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers.smooth.curves import Curve
from lpquant.solvers.solution import Solution

# Neighbouring rows share a scale in blocks of this many.
_BLOCK = 64
# The rows that stay apart reach this many standard errors to either side of the curve.
_REACH = 2.5
_MOST_SHARE_APART = 0.6
# Ties are broken by this share of the response: far above rounding, and far below its steps.
_SHAKE = 1e-7


@dataclass(eq=False)
class State:
    """A fit at one tau, on its way to the optimum. The lists have an entry for each curve.

    Attributes
    ----------
    costs : ndarray
        ½λ, in each curve's unit.
    apart : ndarray or None
        Marks the rows that the program takes one by one; None for all. The others are pooled.
    held : list
        Marks the rows of each band that are zero.
    solution : Solution
        Of the last program, for its certificate.
    """

    tau: float
    costs: Floats
    knots: list[Indices]
    values: list[Floats]
    linear: Floats
    residuals: Floats = field(default_factory=lambda: ABSENT)
    duals: Floats = field(default_factory=lambda: ABSENT)
    apart: np.ndarray | None = None
    held: list[list[np.ndarray]] = field(default_factory=list)
    penalty: float = 0.0
    solution: Solution = field(init=False)


@dataclass(eq=False)
class Additive:
    """Rows in the order of the first curve's x, with weights whose mean is near 1.

    Attributes
    ----------
    X : ndarray
        The linear columns.
    pinned : sequence of bool
        Which curves start at zero, because the other terms already hold their constant.
    anchors : ndarray
        Rows that determine all that is not penalised, with each curve's ends. Every sample and
        every pooled program has them, and so has full rank.
    """

    X: Floats
    y: Floats
    weights: Floats
    curves: Sequence[Curve]
    pinned: Sequence[bool]
    anchors: Indices
    is_shaken: bool = False

    def first_state(self, tau: float, costs: Floats) -> State:
        knots = [own.first_knots(cost) for own, cost in zip(self.curves, costs, strict=True)]
        return State(
            tau, costs, knots, [np.zeros(k.size) for k in knots], np.zeros(self.X.shape[1])
        )

    @cached_property
    def sizes(self) -> Floats:
        return np.abs(self.X).max(axis=0)

    @cached_property
    def shaken(self) -> "Additive":
        """The same rows, with their ties broken."""
        sizes = np.abs(self.y[self.y != 0.0])
        reach = _SHAKE * (np.median(sizes) if sizes.size else 1.0)
        shakes = np.random.default_rng(0).uniform(-reach, reach, self.y.size)
        return replace(self, y=self.y + shakes, is_shaken=True)

    @cached_property
    def sample(self) -> "Additive":
        """A share of the rows that shrinks as they grow, weighted to stand for all."""
        n = self.y.size
        chosen = np.random.default_rng(0).random(n) < min(0.25, 3.0 * n**-0.3)
        chosen[self.anchors] = True
        place, curves = np.cumsum(chosen) - 1, []
        for own in self.curves:
            kept = chosen[own.rows]
            curves.append(type(own)(own.x[kept], place[own.rows[kept]], own.shape))
        weights = self.weights[chosen] * (n / chosen.sum())
        return Additive(
            self.X[chosen], self.y[chosen], weights, curves, self.pinned, place[self.anchors]
        )

    def residuals(self, state: State) -> Floats:
        residuals = self.y - np.dot(self.X, state.linear)
        for curve, knots, values in zip(self.curves, state.knots, state.values, strict=True):
            residuals[curve.where] -= curve.heights(knots, values)[curve.places]
        return residuals

    def freedom(self, state: State) -> list[int]:
        """Each curve's degrees of freedom."""
        parts = zip(self.curves, state.knots, state.held, self.pinned, strict=True)
        return [curve.freedom(knots, held) + (not pinned) for curve, knots, held, pinned in parts]

    def screen(self, state: State, rows: float) -> None:
        """Keep apart the rows whose side is in doubt, if the fit is as good as one to `rows`."""
        n, columns = self.y.size, state.linear.size + sum(knots.size for knots in state.knots)
        error = np.sqrt(state.tau * (1.0 - state.tau) * columns / rows)
        share, state.apart = 2.0 * _REACH * error + 2.0 * columns / rows, None
        share += np.count_nonzero(state.residuals == 0.0) / n
        if share < _MOST_SHARE_APART:
            sizes = np.abs(state.residuals) / local_scales(state.residuals)
            state.apart = sizes <= np.partition(sizes, int(share * n))[int(share * n)]
            state.apart[self.anchors] = True


def local_scales(residuals: Floats) -> Floats:
    """The size of the residuals in each row's block. Square roots tame the outliers."""
    roots, count = np.sqrt(np.abs(residuals)), max(residuals.size // _BLOCK, 1)
    edges = np.arange(count + 1) * roots.size // count
    sizes = edges[1:] - edges[:-1]
    means = np.add.reduceat(roots, edges[:-1]) / sizes
    return np.repeat(np.where(means > 0.0, means, means.max() or 1.0) ** 2, sizes)
