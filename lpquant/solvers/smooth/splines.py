"""B-splines: lines between any knots, or cubics on equal segments. Both go straight on outside."""

from typing import NamedTuple

import numpy as np

from lpquant.runtime.floats import Floats, Indices

# A segment's four B-splines, in powers of the position within it, and at its Bézier points.
_POWERS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6.0
_BEZIER = np.array([[1, 0, 0, 0], [4, 4, 2, 1], [1, 2, 4, 4], [0, 0, 0, 1]]) / 6.0


class Local(NamedTuple):
    """The basis at some points: the first coefficient of each, and a line for each that counts."""

    first: Indices
    values: Floats

    def times(self, coef: Floats) -> Floats:
        return sum(line * coef[k:][self.first] for k, line in enumerate(self.values))  # type: ignore[return-value]

    def dense(self, size: int) -> Floats:
        matrix = np.zeros((self.first.size, size))
        columns = np.add.outer(np.arange(len(self.values)), self.first)
        matrix[np.arange(self.first.size), columns] = self.values
        return matrix

    def take(self, points: Indices) -> "Local":
        return Local(self.first[points], self.values.take(points, axis=1))


def basis_at(x: Floats, knots: Floats, cubic: bool) -> Local:
    """Lines have a coefficient for each knot, the height there. Cubics have two more."""
    first = np.clip(np.searchsorted(knots, x, "right") - 1, 0, knots.size - 2)
    share = (x - knots[first]) / np.diff(knots)[first]
    if not cubic:
        return Local(first, np.array([1.0 - share, share]))
    u = np.clip(share, 0.0, 1.0)
    beyond = share - u
    powers = [np.ones(u.size), share, u * (u + 2.0 * beyond), u * u * (u + 3.0 * beyond)]
    return Local(first, _POWERS @ powers)


def bezier_points(segments: int) -> Local:
    """The control points of each cubic segment. A curve never falls below the least of them."""
    first = np.append(np.repeat(np.arange(segments), 3), segments - 1)
    return Local(first, np.hstack([np.tile(_BEZIER[:, :3], segments), _BEZIER[:, 3:]]))
