"""One curve of an additive model: its basis, the rows that shape it, and the knots it lacks.

A curve's penalty and constraints are rows in its rises, the differences of its coefficients. A
slope is then one rise over one gap, and nearly tied x cost it no digits.
"""

from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import ROUNDING, Floats, Indices
from lpquant.solvers.smooth.splines import Local, basis_at, bezier_points

# A knot's price may pass its bound by this share of ½λ. The objective is then right to that share.
PRICE_TOLERANCE = 1e-9
_FIRST_KNOTS = 17
# At first, one end of a gap is knot enough if it is under this share of ½λ, or under its square.
_NEARLY_TIED = 1e-3
# A row that holds a curve convex is at least this large, so that its multiplier stays moderate.
_LEAST_SCALE = 0.03


class Shape(NamedTuple):
    """`slope` and `bend` are the signs that a curve's first and second derivatives must have.

    A curve of lines has no `segments`. A cubic one is penalised on differences of this `order`.
    """

    slope: int = 0
    bend: int = 0
    segments: int = 0
    order: int = 2


class Band(NamedTuple):
    """Rows with response zero on neighbouring rises, `scales` times their natural size."""

    first: Indices
    values: Floats
    scales: Floats
    lower: float
    upper: float


class Curve:
    """What both kinds of curve share. Its knots are positions in `grid`.

    Attributes
    ----------
    rows, places : ndarray
        The rows of data that it covers, and the point at which each lies. `where` is `rows`, as a
        slice if it can be.
    probes : slice
        The points at which two such curves must be in order, to be so everywhere.
    unit : float
        A λ of this size is 1 in the units of the rows that shape it.
    stiff : float
        A cost that leaves it nearly straight, over the standard deviation of the duals' sum.
    """

    grid: Floats
    probes: slice
    unit, stiff = 1.0, 0.5

    def __init__(self, x: Floats, rows: Indices, shape: Shape) -> None:
        self.x, self.rows, self.shape = x, rows, shape
        self.distinct, self.places = np.unique(x, return_inverse=True)
        self.where = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < rows.size else rows

    def basis(self, knots: Indices) -> Local:
        """At every point."""
        raise NotImplementedError

    def heights(self, knots: Indices, values: Floats) -> Floats:
        return self.basis(knots).times(values)

    def first_knots(self, cost: float) -> Indices:
        return np.arange(self.grid.size)

    def bands(self, knots: Indices, cost: float) -> list[Band]:
        """The penalty's rows, which cost `cost` a unit, then those of the constraints."""
        raise NotImplementedError

    def freedom(self, knots: Indices, held: list[np.ndarray]) -> int:
        """How many rises are free, given which rows of each band are zero."""
        raise NotImplementedError

    def _slope_band(self, sizes: Floats, scales: Floats) -> list[Band]:
        """Of a convex or concave curve, only the flattest end needs holding."""
        slope, bend, *_ = self.shape
        first = np.arange(sizes.size)
        first = first if not bend else first[:1] if slope == bend else first[-1:]
        values = (slope * scales / sizes)[None, first]
        return [Band(first, values, scales[first], 0.0, np.inf)] if slope else []


class Cubic(Curve):
    """Cubic B-splines on equal segments, with a penalty on differences of their coefficients."""

    def __init__(self, x: Floats, rows: Indices, shape: Shape) -> None:
        super().__init__(x, rows, shape)
        self.grid = np.arange(shape.segments + 3.0)
        self.breaks = np.linspace(self.distinct[0], self.distinct[-1], shape.segments + 1)
        own, more = basis_at(self.distinct, self.breaks, True), bezier_points(shape.segments)
        self._basis = Local(np.append(own.first, more.first), np.hstack([own.values, more.values]))
        self.probes = slice(self.distinct.size, None)
        self.stiff = 0.5 * (shape.segments / 3.0) ** (shape.order - 1)

    def basis(self, knots: Indices) -> Local:
        return self._basis

    def bands(self, knots: Indices, cost: float) -> list[Band]:
        def differences(order: int, sign: int, lower: float, upper: float) -> Band:
            ones, weights = np.ones(knots.size - order), np.diff(np.eye(order), order - 1)
            return Band(np.arange(ones.size), sign * weights * ones, ones, lower, upper)

        ones, bend = np.ones(knots.size - 1), self.shape.bend
        bends = [differences(2, bend, 0.0, np.inf)] if bend else []
        return [
            differences(self.shape.order, 1, -cost, cost),
            *self._slope_band(ones, ones),
            *bends,
        ]

    def freedom(self, knots: Indices, held: list[np.ndarray]) -> int:
        if len(held) == 1:
            return knots.size - 1 - int(held[0].sum())
        rises, bands = knots.size - 1, self.bands(knots, 1.0)
        rows = np.vstack([Local(band.first, band.values).dense(rises) for band in bands])
        return rises - int(np.linalg.matrix_rank(rows * np.concatenate(held)[:, None]))


class Lines(Curve):
    """Straight between the distinct x, with a penalty on each change of slope."""

    def __init__(self, x: Floats, rows: Indices, shape: Shape) -> None:
        super().__init__(x, rows, shape)
        self.grid, self.probes = self.distinct, slice(0, None)
        self.unit = float(self.grid[-1] - self.grid[0])
        self._gaps = np.diff(self.grid) / self.unit

    def basis(self, knots: Indices) -> Local:
        counts, at = np.diff(knots), self.grid[knots]
        counts[-1] += 1
        values = np.empty((2, self.grid.size))
        np.subtract(self.grid, np.repeat(at[:-1], counts), out=values[1])
        values[1] /= np.repeat(np.diff(at), counts)
        np.subtract(1.0, values[1], out=values[0])
        return Local(np.repeat(np.arange(counts.size), counts), values)

    def heights(self, knots: Indices, values: Floats) -> Floats:
        return np.interp(self.grid, self.grid[knots], values)

    def first_knots(self, cost: float) -> Indices:
        """A few, or all if the penalty is so light that the curve will visit most rows."""
        if not (self.shape.slope or self.shape.bend) and 2.0 * cost * self.grid.size < 1.0:
            apart = np.flatnonzero(self._gaps > _NEARLY_TIED * cost)
            return np.union1d(apart, [0, self.grid.size - 1])
        knots = np.linspace(0, self.grid.size - 1, _FIRST_KNOTS).astype(np.int64)
        at = (self.grid[knots] - self.grid[0]) / self.unit
        apart = np.minimum(at[2:] - at[1:-1], at[1:-1]) > _NEARLY_TIED**2
        return np.concatenate([[0], knots[1:-1][apart], knots[-1:]])

    def bands(self, knots: Indices, cost: float) -> list[Band]:
        gaps, bend = np.diff(self.grid[knots]) / self.unit, self.shape.bend
        sizes = np.maximum(gaps, min(cost, 1.0))  # Such a row costs about as much as one of data.
        scales = np.maximum(np.minimum(sizes[:-1], sizes[1:]), _LEAST_SCALE * abs(bend))
        values = np.array([-scales / gaps[:-1], scales / gaps[1:]])
        kinks = Band(np.arange(scales.size), values, scales, *self._bounds(cost))
        return [kinks, *self._slope_band(gaps, sizes)]

    def _bounds(self, cost: float) -> tuple[float, float]:
        return -np.inf if self.shape.bend < 0 else -cost, np.inf if self.shape.bend > 0 else cost

    def freedom(self, knots: Indices, held: list[np.ndarray]) -> int:
        pieces = np.append(0, np.cumsum(~held[0]))
        flat = pieces[self.bands(knots, 1.0)[1].first[held[1]]] if self.shape.slope else []
        return int(pieces[-1]) + 1 - np.unique(flat).size

    def lacking(
        self, knots: Indices, cost: float, masses: np.ndarray, duals: list[Floats], tolerance: float
    ) -> Indices:
        """The knots that would lower the objective: the most pressing of each run.

        `masses` sums the duals of the rows at each point, and `duals` are those of the bands. The
        price of a knot is the dual that its row of the penalty would need. Between two knots it
        is their line, plus the bending moment of a beam that is loaded with the masses.
        """
        counts, gaps, starts, sign = (
            knots[1:] - knots[:-1],
            self._gaps,
            knots[:-1],
            self.shape.slope,
        )

        def spread(per_segment: np.ndarray) -> np.ndarray:
            return per_segment.repeat(counts)

        left, right, held = (
            np.append(0.0, duals[0]),
            np.append(duals[0], 0.0),
            np.zeros(counts.size),
        )
        if sign:
            held[self.bands(knots, cost)[1].first] = duals[1]
        shear, lengths = np.cumsum(masses[:-1]), np.add.reduceat(gaps, starts)
        left += sign * held
        slopes = (np.add.reduceat(gaps * shear, starts) + right - left) / lengths
        steps = gaps * (spread(slopes) - shear)
        prices = np.cumsum(steps) - steps
        prices += spread(left - prices[starts])

        lower, upper = self._bounds(cost)
        choices = [prices]
        if held.any():
            least, most = (prices - upper, prices - lower)[::sign]
            shares = _falling(sign * least, sign * most, spread(held), spread(starts))
            choices = [prices - sign * share for share in shares]
        noise = ROUNDING * (np.abs(left) + np.abs(right) + lengths * (1.0 + np.abs(slopes)))
        slack = spread(tolerance * cost + noise)
        slack[starts] = np.inf
        excesses = (side for own in choices for side in (own - upper, lower - own))
        return np.concatenate([peaks(own, (own > slack).nonzero()[0]) for own in excesses])


def _falling(least: Floats, most: Floats, total: Floats, segment: Indices) -> list[Floats]:
    """A flat segment's multiplier may be used up anywhere along it: the soonest and latest ways.

    Complex numbers order by their real part first, so each segment starts afresh.
    """
    soonest = np.maximum.accumulate((1j * np.clip(least, 0.0, total) - segment)[::-1])[::-1]
    latest = np.minimum.accumulate(1j * np.clip(most, 0.0, total) - segment)
    return [soonest.imag, latest.imag]


def peaks(values: Floats, points: Indices) -> Indices:
    """Of each run of neighbouring points, the one with the greatest value."""
    if not points.size:
        return points
    is_start, own = np.ones(points.size, bool), values[points]
    is_start[1:] = points[1:] != points[:-1] + 1
    # Complex numbers order by their real part first, and the imaginary one says where that was.
    return np.maximum.reduceat(own + 1j * points, is_start.nonzero()[0]).imag.astype(np.int64)
