"""The linear program on the present knots, in which rows far from the curve are pooled.

Its columns are each fit's linear coefficients and its curves' coefficients, end to end. A pool is
the weighted mean of its rows, and has their loss as long as they all lie on one side.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lpquant.errors import InputError, LpquantError, SolverError
from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.solvers.constants import ON_PLANE
from lpquant.solvers.dense.program import Vertex
from lpquant.solvers.dense.simplex import simplex
from lpquant.solvers.dense.solve import minimize
from lpquant.solvers.dense.working_set import Subset, WorkingSet
from lpquant.solvers.loss import Loss
from lpquant.solvers.problem import Problem
from lpquant.solvers.smooth.additive import Additive, State
from lpquant.solvers.smooth.splines import Local
from lpquant.solvers.solution import Solution

# The dense simplex is the faster up to these columns, and these rows times their square.
_DENSE_COLUMNS, _DENSE_WORK = 150, 3 * 10**7
# Up to here it is the last resort.
_MOST_DENSE_CELLS = 3 * 10**7
# Up to here pivots from the last vertex are quicker than a new guess.
_MOST_CELLS_TO_PIVOT = 80_000
# The sparse program is in heights, not rises. An entry this large costs it as many digits.
# The dense simplex may then take this many times the work.
_STEEP, _FOR_STEEP = 1e6, 8.0
# Rows are pooled in a stretch of x for each knot, and in this many more.
_MORE_POOLS = 16

# Rows, columns and values.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class Program:
    """Rows are added in blocks, each of which is known by its slice.

    Constraints, and penalties as good as infinite, cost `price` a unit: an exact penalty.
    """

    def __init__(
        self, data: Additive, states: Sequence[State], probes: Sequence[Indices], price: float
    ) -> None:
        self.data, self.states, self.price, self.rows = data, states, price, 0
        parts = [part for state in states for part in (state.linear, *state.values)]
        self.start, edges = np.concatenate(parts), np.cumsum([0, *map(len, parts)]).tolist()
        slices, each = list(map(slice, edges, edges[1:])), 1 + len(data.curves)
        self.columns = [slices[k : k + each] for k in range(0, len(slices), each)]
        self._on_values: list[Entries] = []
        self._on_rises: list[Entries] = []
        self._parts: list[tuple[Floats, Floats, Floats]] = []
        self._data = [self._add_data(k) for k in range(len(states))]
        self._bands = [
            [self._add_bands(k, c) for c in range(len(data.curves))] for k in range(len(states))
        ]
        self._orders = [(self._add_order(k, own), own) for k, own in enumerate(probes)]

    def read(self, k: int, found: Solution) -> np.ndarray:
        """Put its part of the optimum into fit k, and mark the rows that are surely on it."""
        state, (block, places, shares) = self.states[k], self._data[k]
        residuals, bands = found.extra_residuals, self._bands[k]
        state.linear, *state.values = (found.coef[own] for own in self.columns[k])
        state.solution, state.duals = found, found.extra_duals[block][places] * shares
        state.held = [[residuals[rows] == 0.0 for rows, _ in own] for own in bands]
        roughness = [np.abs(residuals[rows]) @ (1.0 / scales) for (rows, scales), *_ in bands]
        state.penalty = float(state.costs @ roughness)
        return (residuals[block] == 0.0)[places] & (shares == 1.0)

    def loads(self, k: int, c: int, found: Solution) -> tuple[np.ndarray, list[Floats]]:
        """The duals that bear on a curve: their sum at each point, and those of its bands."""
        curve, duals = self.data.curves[c], found.extra_duals
        masses = np.bincount(curve.places, self.states[k].duals[curve.where])
        for pair, sign in ((k - 1, 1.0), (k, -1.0)):
            if 0 <= pair < len(self._orders):
                rows, probes = self._orders[pair]
                covered = probes[:, 1 + c] >= 0
                np.add.at(masses, probes[covered, 1 + c], sign * duals[rows][covered])
        return masses, [duals[rows] * scales for rows, scales in self._bands[k][c]]

    def _add_data(self, k: int) -> tuple[slice, Indices, Floats]:
        """Also returns each row's place in the block, and its share of that place's weight."""
        data, state, (linear, *columns) = self.data, self.states[k], self.columns[k]
        places, shares = np.arange(data.y.size), np.ones(data.y.size)
        weights: np.ndarray = data.weights
        lines: list[np.ndarray] = [data.y, *data.X.T]
        if state.apart is not None:
            places = _pools(state)
            weights = np.bincount(places, data.weights)
            shares = data.weights / weights[places]
            lines = [np.bincount(places, shares * line) for line in lines]
        rows, each = places + self.rows, np.arange(self.rows, self.rows + weights.size)
        for j, column in enumerate(lines[1:], linear.start):
            self._on_values.append((each, np.full(each.size, j), column))
        for curve, knots, own in zip(data.curves, state.knots, columns, strict=True):
            basis = curve.basis(knots).take(curve.places)
            _put(self._on_values, rows[curve.where], own.start, basis, shares[curve.where])
        block = self._block(lines[0], weights * (state.tau - 1.0), weights * state.tau)
        pins = np.array([own.start for own in columns])[list(data.pinned)]
        ones = np.ones(pins.size)
        self._on_values.append((self.rows + np.arange(pins.size), pins, ones))
        self._block(0.0 * ones, -ones, ones)
        return block, places, shares

    def _add_bands(self, k: int, c: int) -> list[tuple[slice, Floats]]:
        state, start, blocks = self.states[k], self.columns[k][1 + c].start + 1, []
        for band in self.data.curves[c].bands(state.knots[c], state.costs[c]):
            rows = self.rows + np.arange(band.first.size)
            _put(self._on_rises, rows, start, Local(band.first, band.values), 1.0)
            lower = np.maximum(band.lower / band.scales, -self.price)
            upper = np.minimum(band.upper / band.scales, self.price)
            blocks.append((self._block(np.zeros(rows.size), lower, upper), band.scales))
        return blocks

    def _add_order(self, k: int, probes: Indices) -> slice:
        """Hold fit k below the next. A probe is a row of data, then a point of each curve or −1."""
        rows, zeros = self.rows + np.arange(len(probes)), np.zeros(len(probes))
        X = Local(np.zeros(len(probes), np.int64), self.data.X[probes[:, 0]].T)
        for fit, sign in ((k, -1.0), (k + 1, 1.0)):
            linear, *columns = self.columns[fit]
            _put(self._on_values, rows, linear.start, X, sign)
            for c, (curve, points) in enumerate(zip(self.data.curves, probes.T[1:], strict=True)):
                basis = curve.basis(self.states[fit].knots[c]).take(points[points >= 0])
                _put(self._on_values, rows[points >= 0], columns[c].start, basis, sign)
        return self._block(zeros, zeros, zeros + self.price)

    def _block(self, y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> slice:
        self._parts.append((y, lower, upper))
        self.rows += y.size
        return slice(self.rows - y.size, self.rows)

    def solve(self, solver: str) -> tuple[Solution, bool]:
        """The optimum, and whether the price was high enough to hold every row that has it."""
        loss = Loss(None, *map(np.concatenate, zip(*self._parts, strict=True)))
        width, dense = self.start.size, partial(self._solve_dense, solver=solver)
        routes: list[Callable[[Loss], Solution]] = [dense, self._solve_sparse]
        allowed = _FOR_STEEP if self._is_steep() else 1.0
        is_large = width**2 > allowed * min(_DENSE_COLUMNS**2, _DENSE_WORK / self.rows)
        if width > _DENSE_COLUMNS and width * self.rows > _MOST_DENSE_CELLS:
            if solver != "auto":
                raise InputError(
                    f"{width:,} knots are too many for solver={solver!r}. Leave it out."
                )
            routes.pop(0)
        elif is_large and solver == "auto":
            routes.reverse()
        try:
            found = routes[0](loss)
        except LpquantError:
            if len(routes) == 1:
                raise
            found = routes[1](loss)
        residuals = found.extra_residuals
        costs = np.where(residuals > 0.0, loss.upper, loss.lower)[residuals != 0.0]
        return found, not (np.abs(costs) == self.price).any()

    def _is_steep(self) -> bool:
        return any(np.abs(values).max(initial=0.0) > _STEEP for *_, values in self._on_rises)

    def _solve_dense(self, loss: Loss, solver: str) -> Solution:
        """In each curve's first value and its rises."""
        curves = [own for columns in self.columns for own in columns[1:]]
        lines, start = np.zeros((self.start.size, self.rows)), self.start.copy()
        for rows, columns, values in self._on_values:
            np.add.at(lines.ravel(), columns * self.rows + rows, values)
        for own in curves:
            for j in range(own.stop - 1, own.start, -1):
                lines[j - 1] += lines[j]
            start[own][1:] = np.diff(start[own])
        for rows, columns, values in self._on_rises:
            lines[columns, rows] = values
        loss, found = loss._replace(X=lines.T), None
        solver = "simplex" if solver == "auto" else solver
        if start.any():
            with suppress(SolverError):  # Such as from a start that is zero but for rounding.
                near = solver == "simplex" and lines.size <= _MOST_CELLS_TO_PIVOT
                found = _pivot_from(loss, start) if near else minimize(loss, start, solver)
        found = found or minimize(loss, None, solver)
        for own in curves:
            found.coef[own] = np.cumsum(found.coef[own])
        return found

    def _solve_sparse(self, loss: Loss) -> Solution:
        from scipy import sparse

        from lpquant.solvers.extensions.sparse_vertex import minimize_sparse

        before = [(rows, columns - 1, -values) for rows, columns, values in self._on_rises]
        entries = zip(*self._on_values, *self._on_rises, *before, strict=True)
        rows, columns, values = map(np.concatenate, entries)
        X = sparse.csr_array((values, (rows, columns)), (self.rows, self.start.size))
        return minimize_sparse(loss._replace(X=X), self.start)


def _pivot_from(loss: Loss, start: Floats) -> Solution | None:
    """The certified optimum by pivots alone, from the last vertex."""
    problem = Problem.of(loss)
    working = WorkingSet(problem, Subset.of(problem), 0.5, start)
    vertex = Vertex(working.program, np.flatnonzero(np.abs(working.program.residuals) < ON_PLANE))
    return working.solution(ABSENT) if working.settle(simplex(working.program, vertex)) else None


def _put(entries: list[Entries], rows: Indices, start: int, basis: Local, factor: Any) -> None:
    for j, line in enumerate(basis.values, start):
        entries.append((rows, basis.first + j, factor * line))


def _pools(state: State) -> Indices:
    """Number the pools, two for each stretch of rows, and then the rows that stay apart."""
    n, stretches = state.residuals.size, _MORE_POOLS + state.knots[0].size
    places = np.repeat(np.arange(0, 2 * stretches, 2), 1 + n // stretches)[:n]
    places += state.residuals > 0.0
    apart = np.flatnonzero(state.apart)  # type: ignore[arg-type]
    places[apart] = 2 * stretches + np.arange(apart.size)
    return (np.cumsum(np.bincount(places) > 0) - 1)[places]
