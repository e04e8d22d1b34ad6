"""A SciPy sparse matrix, with or without the lasso: find its structure, and fit what can matter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lpquant.errors import CollinearError, InputError
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats, Indices, power_of_two
from lpquant.solvers.solution import Solution
from lpquant.solvers.sparse.design import Compressed, SparseDesign
from lpquant.solvers.sparse.kernels import longest_disjoint_run
from lpquant.solvers.sparse.normal_equations import NormalEquations
from lpquant.solvers.sparse.problem import SparseProblem, check_size
from lpquant.solvers.sparse.uniqueness import undetermined

if TYPE_CHECKING:
    from scipy.sparse import csc_array

# A column with more than this share of its rows filled is held densely.
_DENSE = 0.3
# A column whose |Xᵀd| is within this share of ½λ may belong to another optimum, so it is fitted.
_NEARLY = 1e-6
# One within this share is likely to be needed in a later round, so it is fitted at once.
_CLOSE = 0.04
_FEWEST_ENTRANTS, _MOST_NAMED = 200, 12


class MatrixProblem:
    """The loss of y on X plus ½ Σ λⱼ|βⱼ|.

    If `slopes` is given, only so many first columns must add to the rank and be unique.
    """

    @one_blas_thread
    def __init__(
        self,
        X: "csc_array",
        y: Floats,
        weights: Floats | None,
        names: Sequence[str],
        penalty: Floats | None = None,
        slopes: int | None = None,
    ) -> None:
        from scipy import sparse

        n, p = X.shape
        penalised = np.empty(0, np.int64) if penalty is None else np.flatnonzero(penalty)
        counts, sizes = np.diff(X.indptr), _by_column(np.maximum, X, np.abs(X.data))
        if not n:
            raise InputError("There are no rows to fit.")
        for j in (int(sizes.argmax()), int(np.where(sizes > 0.0, sizes, np.inf).argmin())):
            check_size(sizes[j], X.data, names[j])
        is_dummy = (counts > 0) & (_by_column(np.add, X, X.data != 1.0) == 0.0)
        is_dummy[: slopes or 0], self.absorbed = False, bool(slopes)
        units = _disjoint_run(X, is_dummy & (counts < n))

        # A penalty is a row s·eⱼ with response zero, where s is like the column's own values.
        self.scales = np.where(is_dummy, 1.0, power_of_two(sizes))[penalised]
        self.penalised, costs = penalised, np.empty(0)
        if penalty is not None and penalised.size:
            rows = (self.scales, (np.arange(penalised.size), penalised))
            X = sparse.vstack([X, sparse.csc_array(rows, (penalised.size, p))], "csc")
            y, costs = np.pad(y, (0, penalised.size)), 0.5 * penalty[penalised] / self.scales

        codes, entries = np.full(len(y), units.size, np.uint32), X.indptr[units]
        if units.size:
            members = X.indices[entries[0] : X.indptr[units[-1] + 1]]
            codes[members] = np.repeat(np.arange(units.size), X.indptr[units + 1] - entries)
        # An intercept beside all dummies but one is the missing dummy in other coordinates.
        ones = np.flatnonzero(is_dummy & (counts == n))[:1]
        self.has_base = bool(
            ones.size and units.size and not penalised.size and (codes == units.size).any()
        )
        units = np.append(units, ones) if self.has_base else units

        kinds = np.where(counts > _DENSE * n if slopes is None else np.arange(p) < slopes, 0, 1)
        kinds[units] = 2
        dense, rest = np.flatnonzero(kinds == 0), np.flatnonzero(kinds == 1)
        self.order = np.concatenate([dense, rest, units])
        others = Compressed.of(X[:, rest].tocsr())
        design = SparseDesign(X[:, dense].toarray("F"), others, rest.size, codes, units.size)
        if rest.size and slopes is None:
            self._check_rank(design, names)
        self.problem = SparseProblem(design, y, weights, [names[j] for j in dense.tolist()], costs)

    def _check_rank(self, design: SparseDesign, names: Sequence[str]) -> None:
        others = replace(design, dense=design.dense[:, :0])
        is_open = undetermined(
            NormalEquations(others, np.ones(len(design))), np.ones(others.shape[1], bool)
        )
        if (involved := np.sort(self.order[design.p :][is_open])).size:
            *first, last = (names[j] for j in involved[-_MOST_NAMED:])
            listed = "..., " * (involved.size > _MOST_NAMED) + ", ".join(first)
            raise CollinearError(
                f"The design is collinear: {last} is zero in every row, or a linear combination of "
                f"{listed or 'others'}. Remove it."
            )

    def in_order(self, found: Floats) -> Floats:
        """Coefficients of the `problem` as those of X."""
        coef, found = np.empty(found.size), found.copy()
        if self.has_base:
            found[self.problem.design.q : -1] -= found[-1]
        coef[self.order] = found
        return coef

    def solve(self, tau: float, solver: str = "auto") -> Solution:
        solution = self.problem.solve(tau, solver, self.absorbed)
        coef = self.in_order(solution.coef)
        coef[self.penalised[solution.extra_residuals == 0.0]] = 0.0
        return solution._replace(coef=coef)


def solve_lasso(
    X: "csc_array",
    y: Floats,
    weights: Floats | None,
    names: Sequence[str],
    penalty: Floats,
    tau: float,
    solver: str = "auto",
) -> Solution:
    """Fit some columns, and add those with |Xᵀd| > ½λ for the duals d, until there are none."""
    n, p = X.shape
    row_weights = np.ones(n) if weights is None else weights
    limits = 0.5 * (1.0 - _NEARLY) * penalty
    reach = max(tau, 1.0 - tau) * (row_weights @ abs(X))
    can_matter = ~(reach < limits) | (penalty == 0.0)
    chosen = can_matter if can_matter.sum() <= max(n // 2, _FEWEST_ENTRANTS) else penalty == 0.0
    chosen[reach.argmax()] |= not chosen.any()
    lengths, least = np.sqrt(_by_column(np.add, X, X.data**2)), np.inf
    while True:
        columns = np.flatnonzero(chosen)
        labels = [names[j] for j in columns.tolist()]
        solution = MatrixProblem(X[:, columns], y, weights, labels, penalty[columns]).solve(
            tau, solver
        )
        coef = np.zeros(p)
        coef[columns] = solution.coef
        duals = row_weights * (tau - (y <= solution.kept_fitted))
        duals[solution.plane_rows] = solution.plane_duals
        excess = np.abs(duals @ X) - limits
        if not (excess[~chosen] > 0.0).any():
            return solution._replace(coef=coef)
        objective = solution.objective + 0.5 * float(penalty @ np.abs(coef))
        is_close = excess >= -_CLOSE * limits
        if objective < (1.0 - _NEARLY) * least:  # Idle columns leave only then, so none can cycle.
            chosen, least = chosen & is_close, objective
        waiting = np.flatnonzero(~chosen & is_close)
        waiting = waiting[np.argsort(-excess[waiting] / lengths[waiting], kind="stable")]
        chosen[waiting[: max(_FEWEST_ENTRANTS, min(6 * columns.size, n // 2))]] = True


def _by_column(operation: np.ufunc, X: "csc_array", values: np.ndarray) -> Floats:
    """Reduce a value for each entry to one for each column, which is zero if it has no entries."""
    filled, reduced = np.diff(X.indptr) > 0, np.zeros(X.shape[1])
    reduced[filled] = operation.reduceat(values, X.indptr[:-1][filled], dtype=float)
    return reduced


def _disjoint_run(X: "csc_array", is_dummy: np.ndarray) -> Indices:
    """The longest run of neighbouring dummies of which no two share a row, as a factor's are."""
    starts, rows = X.indptr.astype(np.uint32), X.indices.astype(np.uint32)
    first, last = longest_disjoint_run(starts, rows, is_dummy.astype(np.uint32), X.shape[0])
    return np.arange(first, last if last > first + 1 else first)
