"""Solve AᵀWA·δ = Aᵀv for a sparse design A and any weights W ≥ 0.

The units' block is diagonal. Eliminating it leaves the Gram matrix of the other columns, centred
within the units. That is factored if it is small, and left to conjugate gradients if not. It may
be singular, as nested factors make it: δ is then one of the solutions.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lpquant.errors import SolverError
from lpquant.runtime.floats import Floats
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers.sparse import kernels
from lpquant.solvers.sparse.design import SparseDesign

# The diagonal is raised by this share, some fifty roundings, or by more if the factor fails.
_SHIFTS = 1e-14, 1e-12, 1e-9, 1e-6
# The most columns to factor densely: for the graph of a few factors, and for any other matrix.
_MOST_OF_GRAPH, _MOST_OF_ANY = 1_500, 8_000
_ENTRIES_OF_GRAPH = 3
_THREADS_PAY_FROM = 50_000  # rows
# A preconditioner holds a spanning forest and this many more entries. More would fill its factor.
_EXTRA_ENTRIES = 2_500
# Every caller refines, so conjugate gradients need only gain these digits, within so many steps.
_GAIN, _MOST_STEPS = 1e-7, 1_000


def is_factored(design: SparseDesign) -> bool:
    """Whether the Gram matrix is held and factored densely."""
    is_graph = design.sparse.columns.size <= _ENTRIES_OF_GRAPH * len(design)
    return design.sparse_width <= (_MOST_OF_GRAPH if is_graph else _MOST_OF_ANY)


class NormalEquations:
    """The equations for one set of weights.

    Attributes
    ----------
    totals : ndarray
        The weight of each unit. It is infinite where nothing is to be divided by it.
    centred : ndarray
        The dense columns less their weighted means in the units.
    """

    def __init__(self, design: SparseDesign, weights: Floats) -> None:
        self.design, self.weights = design, weights
        self.totals = design.unit_sums(weights)
        self.totals[self.totals == 0.0] = self.totals[-1] = np.inf
        self._pivots = np.empty(design.unit_count, np.uint32)
        kernels.heaviest_rows(*design.by_unit, weights, self._pivots)
        self.centred = np.empty(design.dense.shape, order="F")
        by_unit = weights, design.units, self._pivots, self.totals
        self._each_column(
            lambda j: kernels.centre(design.dense[:, j], *by_unit, self.centred[:, j])
        )

    def _each_column(self, task: Callable[[int], Any]) -> list[Any]:
        columns = range(self.design.p)
        many = len(self.design) >= _THREADS_PAY_FROM and columns
        return map_in_threads(task, columns) if many else list(map(task, columns))

    def solve(self, v: Floats) -> tuple[Floats, Floats]:
        """δ and Aδ."""
        design, weights = self.design, self.weights
        means, rest = (design.unit_sums(v) / self.totals)[:-1], np.zeros(len(v))
        design.add_effects(-means, rest)
        rest *= weights
        rest += v
        step = self._solve_centred(design.transposed(rest, False)) if design.q else np.empty(0)
        change = design.times(step)
        effects = means - (design.unit_sums(weights * change) / self.totals)[:-1]
        design.add_effects(effects, change)
        return np.concatenate([step, effects]), change

    def gram(self) -> Floats:
        """The centred Gram matrix, in full."""
        design, p = self.design, self.design.p
        block = np.zeros((design.sparse_width,) * 2)
        if block.size:
            kernels.add_centred_gram(
                *design.sparse, *design.by_unit, self._pivots, self.weights, self.totals, block
            )
        if not p:
            return block
        gram = np.empty((design.q,) * 2)
        gram[p:, p:], gram[:p] = block, self._border()
        gram[p:, :p] = gram[:p, p:].T
        return gram

    def _border(self) -> Floats:
        """The lines of the Gram matrix that belong to the dense columns."""

        def line(j: int) -> Floats:
            weighted = self.weights * self.centred[:, j]
            return np.append(np.dot(weighted, self.centred), self.design.sparse_sums(weighted))

        return np.reshape(self._each_column(line), (self.design.p, self.design.q))

    @cached_property
    def _solve_centred(self) -> Callable[[Floats], Floats]:
        if is_factored(self.design):
            return _cholesky(self.gram())
        return _conjugate_gradients(self._sparse_block(), self._border())

    def _sparse_block(self) -> Any:
        """What `add_centred_gram` gives, as a sparse matrix."""
        from scipy import sparse

        design, n = self.design, len(self.design)
        S = design.sparse_matrix()
        origins = sparse.vstack([S[self._pivots], sparse.csr_array((1, S.shape[1]))], "csr")
        Z = S - origins[design.units]
        shape = n, design.unit_count + 1
        sums = sparse.csr_array((self.weights, design.units, np.arange(n + 1)), shape).T.tocsr() @ Z
        means = sparse.diags_array(1.0 / self.totals) @ sums
        return Z.T.tocsr() @ (sparse.diags_array(self.weights) @ Z) - sums.T.tocsr() @ means


def _cholesky(gram: Floats) -> Callable[[Floats], Floats]:
    present = gram.diagonal() > 0.0
    diagonal = np.where(present, gram.diagonal(), 1.0)
    absent = np.flatnonzero(~present)
    gram[absent], gram[:, absent] = 0.0, 0.0
    for shift in _SHIFTS:
        np.fill_diagonal(gram, (1.0 + shift) * diagonal)
        factor, failed = lapack.dpotrf(gram.T, lower=True, clean=False)
        if not failed:
            return lambda rhs: lapack.dpotrs(factor, present * rhs, lower=True)[0]
    raise SolverError("The normal equations overflow. Look for extreme values and weights.")


def _conjugate_gradients(block: Any, border: Floats) -> Callable[[Floats], Floats]:
    """Precondition by the factor of the largest entries.

    Near an optimum the weight gathers on the rows of a vertex, whose graph is nearly a forest.
    Each entry that is left out is added to the diagonal, which keeps the matrix positive definite
    (Ajiz and Jennings, 1984).
    """
    import qdldl
    from scipy import sparse
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.sparse.linalg import LinearOperator, cg

    p, q = border.shape
    diagonal = np.concatenate([border.diagonal(), block.diagonal()])
    present, shift = diagonal > 0.0, _SHIFTS[1] * diagonal
    border = border * present

    edges = sparse.triu(block, 1, "csr")
    sizes = abs(edges)
    forest = minimum_spanning_tree(-sizes) != 0.0
    others = sizes - sizes * forest
    largest = np.sort(others.data)[-_EXTRA_ENTRIES - 1 :]
    least = largest[0] if largest.size > _EXTRA_ENTRIES else 0.0
    kept = edges * (forest + (others > least))
    dropped = sizes - abs(kept)
    raised = np.where(present, diagonal + shift, 1.0)
    raised[p:] += dropped.sum(axis=0) + dropped.sum(axis=1)
    upper = sparse.vstack([np.triu(border, 1), sparse.hstack([sparse.csr_array((q - p, p)), kept])])
    factor = qdldl.Solver((upper + sparse.diags_array(raised)).tocsc(), upper=True)

    def times(x: Floats) -> Floats:
        return np.concatenate([border @ x, block @ x[p:] + x[:p] @ border[:, p:]]) + shift * x

    operator = partial(LinearOperator, (q, q), dtype=float)
    options = {"rtol": _GAIN, "maxiter": _MOST_STEPS, "M": operator(factor.solve)}
    return lambda rhs: cg(operator(times), present * rhs, **options)[0]
