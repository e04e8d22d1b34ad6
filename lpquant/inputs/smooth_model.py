"""A model with smooth terms: its linear columns, its curves, and how they predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from lpquant.design.smooths import Smooth
from lpquant.design.spec import Spec
from lpquant.errors import CollinearError, InputError
from lpquant.inputs.model import Model
from lpquant.runtime.floats import ROUNDING, Floats, power_of_two
from lpquant.solvers.problem import Observations, Problem
from lpquant.solvers.smooth.additive import Additive
from lpquant.solvers.smooth.curves import Cubic, Curve, Lines, Shape
from lpquant.solvers.smooth.splines import Local, basis_at

# The other terms hold a curve's constant if they leave under this share of its squares.
_SPANNED = 1e-9


class Place(NamedTuple):
    """One curve: its term, the column of the design that holds its x, and its level."""

    term: Smooth
    column: int
    level: int

    @property
    def name(self) -> str:
        return self.term.text + (f": {self.term.levels[self.level]}" if self.term.levels else "")

    def rows(self, X: Floats) -> np.ndarray:
        return (
            np.flatnonzero(X[:, self.column + 1] == self.level)
            if self.term.levels
            else np.arange(len(X))
        )


def layout_of(spec: Spec) -> tuple[list[int], list[Place]]:
    """The linear columns of the design, and a place for each level of each smooth term."""
    places, linear = [], spec.linear_columns
    for block in (block for block in spec.blocks if block.start not in linear):
        term = Smooth.of(block.parts[0].variable, spec.memory)
        places += [Place(term, block.start, k) for k in range(len(term.levels) or 1)]
    return linear, places


@dataclass(frozen=True, eq=False)
class Splines:
    """Predicts encoded rows. The coefficients are the linear ones, then those of each curve."""

    linear: Sequence[int]
    places: Sequence[Place]
    knots: Sequence[Floats]

    @property
    def columns(self) -> list[slice]:
        sizes = (
            k.size + 2 * bool(p.term.segments) for p, k in zip(self.places, self.knots, strict=True)
        )
        edges = np.cumsum([len(self.linear), *sizes]).tolist()
        return list(map(slice, edges, edges[1:]))

    def basis(self, c: int, x: Floats) -> Local:
        return basis_at(x, self.knots[c], bool(self.places[c].term.segments))

    def matrix(self, X: Floats) -> Any:
        """The sparse design whose product with the coefficients is the prediction."""
        from scipy import sparse

        parts = [sparse.csr_array(X[:, self.linear])]
        for c, (place, own) in enumerate(zip(self.places, self.columns, strict=True)):
            first, values = self.basis(c, X[rows := place.rows(X), place.column])
            at = np.tile(rows, len(values)), np.add.outer(np.arange(len(values)), first).ravel()
            parts.append(sparse.csr_array((values.ravel(), at), (len(X), own.stop - own.start)))
        return sparse.hstack(parts, "csr")

    def rounding(self, X: Floats, coefs: Floats) -> Floats:
        """A curve's heights are sums of its rises, so each has the rounding of the largest."""
        sizes = np.abs(coefs)
        curves = sum(sizes[:, own].max(axis=1) for own in self.columns)
        return ROUNDING * (np.abs(X[:, self.linear]) @ sizes[:, : len(self.linear)].T + curves)

    def __call__(self, X: Floats, coefs: Floats) -> Floats:
        values, curves = self.matrix(X) @ coefs.T, np.zeros(len(X), int)
        for place in self.places:
            curves[place.rows(X)] += 1
        lacks_a_curve = curves < len({place.column for place in self.places})
        values[lacks_a_curve | np.isnan(X).any(axis=1)] = np.nan
        return values


class SmoothModel(Model):
    """`X` holds each smooth term's x and level, and `terms` names the linear columns only."""

    splines: Splines

    def __init__(self, model: Model, **others: Any) -> None:
        for name in (name for name, value in others.items() if value is not None):
            raise InputError(f"{name} does not apply to a formula with qss or ps. Leave it out.")
        vars(self).update(vars(model))
        assert self.design is not None
        spec = self.design.spec
        self.problem = Observations(self.X, self.y, self.weights, spec.terms)
        self.linear, places = layout_of(spec)
        self.names, self.places = [spec.terms[j] for j in self.linear], []
        for place in places:
            x = self.X[place.rows(self.X), place.column]
            ranges = spec.memory.setdefault((place.term.text, "ranges"), np.empty((0, 2)))
            ends = [x.min(), x.max()] if x.size else [np.nan, np.nan]
            spec.memory[place.term.text, "ranges"] = np.vstack([ranges, ends])
            self.places += [place] * bool(x.size)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.names or ())

    @property
    def penalties(self) -> Floats:
        """Each curve's λ, or NaN if it is to be chosen."""
        return np.array([place.term.penalty for place in self.places])

    def on_weightless(self, coef: Floats) -> Floats:
        assert self.weightless is not None
        return self.splines(self.weightless.X, coef[None])[:, 0]


class Prepared:
    """The model's rows as the solver takes them: sorted, near zero, and with weights near 1."""

    def __init__(self, model: SmoothModel, weights: Floats | None) -> None:
        X, x = model.X, model.X[:, model.places[0].column]
        self.order = np.argsort(x)
        if not np.diff(x[self.order]).all():
            self.order = np.lexsort((model.y, x))
        if weights is not None:
            self.order = self.order[weights[self.order] > 0.0]
        X, y = X.T.take(self.order, axis=1).T, model.y[self.order]
        weights = np.ones(y.size) if weights is None else weights[self.order]
        self.weight, self.intercept = float(power_of_two(weights.mean() * 0.75)), model.intercept
        linear, self.height = X[:, model.linear], 0.0
        self.origin = np.zeros(linear.shape[1])
        if self.intercept is not None:
            self.origin[1:], self.height = linear[0, 1:], float(np.median(y[:: 1 + y.size // 999]))
        linear -= self.origin
        curves = [_curve(place, X) for place in model.places]
        pinned, anchors = _identify(model, linear, curves)
        self.data = Additive(
            linear, y - self.height, weights / self.weight, curves, pinned, anchors
        )
        # What turns a curve's ½λ, as the solver takes it, into λ.
        self.units = np.array([2.0 * self.weight * curve.unit for curve in curves])

    def linear_coef(self, centred: Floats) -> Floats:
        coef = centred.copy()
        if self.intercept is not None:
            coef[self.intercept] += self.height - self.origin @ centred
        return coef


def _curve(place: Place, X: Floats) -> Curve:
    term, rows = place.term, place.rows(X)
    x, shape = X[rows, place.column], Shape(term.slope, term.bend, term.segments, term.order)
    if not x.size or x.min() == x.max():
        raise InputError(f"{place.name} has only one distinct value, and a curve needs more.")
    curve = (Cubic if term.segments else Lines)(x, rows, shape)
    if curve.distinct.size < term.order:
        raise InputError(f"{place.name} has only two distinct values. Make it a linear term.")
    return curve


def _identify(model: SmoothModel, X: Floats, curves: list[Curve]) -> tuple[list[bool], np.ndarray]:
    """Check that the data tell apart all that is not penalised. See `Additive` for the results."""
    columns, names, pinned, ends = list(X.T), list(model.terms), [], []
    for place, curve in zip(model.places, curves, strict=True):
        covered = np.zeros(len(X))
        covered[curve.where] = 1.0
        pinned.append(
            (model.intercept is not None and bool(covered.all())) or _is_spanned(covered, columns)
        )
        if not pinned[-1]:
            columns, names = [*columns, covered], [*names, f"the level of {place.name}"]
    for place, curve in zip(model.places, curves, strict=True):
        u = (curve.x - curve.distinct[0]) / (curve.distinct[-1] - curve.distinct[0])
        ends += curve.rows[[u.argmin(), u.argmax(), np.abs(u - 0.5).argmin()]].tolist()
        for power in range(1, curve.shape.order):
            columns, names = [*columns, np.zeros(len(X))], [*names, place.name]
            columns[-1][curve.where] = u**power
    free = np.array(columns).T
    try:
        Problem(free, np.ones(len(X)), None, names)
    except CollinearError as error:
        raise CollinearError(f"{error} A curve includes its own straight line.") from None
    rows = np.arange(len(X))
    for j, swapped in enumerate(lapack.dgetrf(free, overwrite_a=True)[1]):
        rows[[j, swapped]] = rows[[swapped, j]]
    return pinned, np.append(rows[: len(columns)], ends)


def _is_spanned(column: Floats, columns: list[Floats]) -> bool:
    if not columns:
        return False
    A = np.array(columns).T
    A /= power_of_two(np.abs(A).max(axis=0))
    left = column - A @ np.linalg.lstsq(A, column)[0]
    return bool(left @ left < _SPANNED * column.sum())
