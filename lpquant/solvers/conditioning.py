"""A change of coordinates that makes the columns near orthonormal, and the rank check with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lpquant.errors import CollinearError
from lpquant.runtime.buffers import work_array
from lpquant.runtime.floats import EPSILON, Floats, ignoring_underflow
from lpquant.runtime.threads import map_in_threads
from lpquant.solvers import kernels
from lpquant.solvers.blocks import Block, gram_of
from lpquant.solvers.constants import HARMLESS_MAGNIFICATION

# A column is redundant if the ones before it explain all but the inverse of this share of it.
_SINGULAR = 1e13
_SINGULAR_WITH_OUTLIERS = 1e28
# A stage may magnify rounding this much. Beyond it the diagonal is raised, at first by this share.
_MOST_MAGNIFICATION, _FIRST_SHIFT = 1e7, 1e-13
_MOST_STAGES = 8
# An error names the columns that have more than this share in a collinear one.
_INVOLVED = 1e-7
_NO_COLUMNS = np.empty((0, 0))

# Sums a function of the rows of the design over all blocks.
SumOverRows = Callable[[Callable[[Floats], Floats]], Floats]


@dataclass(slots=True, eq=False)
class Conditioner:
    """The map from a row x to z = Wx, where W is `matrix`. Coefficients map back by β = Wᵀθ.

    A design that is nearly collinear, such as a cubic in calendar years, is first straightened by
    `stages` that run in twice the working precision. `last` then finishes in plain arithmetic.
    `precision` is the relative rounding that is left in z.
    """

    stages: tuple[Floats, ...]
    last: Floats
    matrix: Floats
    precision: float

    @classmethod
    def identity(cls, p: int) -> "Conditioner":
        return cls((), np.eye(p), np.eye(p), EPSILON)

    def straighten(self, X: Floats) -> Floats:
        """The rows that the solver works on: X itself, unless it is nearly collinear."""
        return _through_stages(self.stages, X) if self.stages else X

    def from_straightened(self, coef: Floats) -> Floats:
        """Coefficients of the straightened columns, along the last axis, as those of X."""
        for stage in reversed(self.stages):
            coef = np.einsum("jk,...j->...k", stage, coef)
        return coef

    def to_straightened(self, coef: Floats) -> Floats:
        """The inverse of `from_straightened`, for one plane."""
        for stage in self.stages:
            from scipy.linalg import solve_triangular  # It is slow to import, and seldom needed.

            coef = solve_triangular(stage.T, coef)
        return coef

    def apply(self, X: Floats) -> Floats:
        """Z = XWᵀ, in Fortran order."""
        return self.whiten(self.straighten(X), np.empty(len(X))).T

    def whiten(self, straight: Floats, norms: Floats) -> Floats:
        """Zᵀ for rows that are straightened already. Their norms ℓ = ‖z‖ go to `norms`."""
        columns = work_array(len(self.last), len(straight))
        if straight.size * len(self.last) < 2**21:
            kernels.whiten(straight, self.last, columns, 0, norms)
            return columns
        size = -(-len(straight) // 8)

        def whiten_part(i: int) -> None:
            kernels.whiten(straight[i : i + size], self.last, columns, i, norms[i : i + size])

        map_in_threads(whiten_part, range(0, len(straight), size))
        return columns

    def prepare(self, block: Block) -> tuple[Floats, Floats]:
        """A block's straightened rows and their norms, worked out once."""
        if block.prepared is None:
            straight, norms = self.straighten(block.X), work_array(len(block.y))
            kernels.whiten(straight, self.last, _NO_COLUMNS, 0, norms)
            block.prepared = straight, norms
        return block.prepared


def condition(gram: Floats, sum_over_rows: SumOverRows, names: Sequence[str] | None) -> Conditioner:
    """Whiten by the Cholesky factor of XᵀX, the lower triangle of all but `gram`'s last line."""
    p = len(gram) - 1
    whitener = np.empty((p, p))
    magnification = kernels.inverse_factor(gram, whitener)
    if magnification <= HARMLESS_MAGNIFICATION:
        return Conditioner((), whitener, whitener, kernels.precision_after(magnification))
    names = names or [f"column {j}" for j in range(p)]
    try:
        return _in_stages(gram, sum_over_rows, names, _SINGULAR)
    except CollinearError:
        # One huge row makes any columns look alike. Judge the rank with all rows at one size.
        logs, counts = sum_over_rows(_log_sizes)
        level = partial(_level_rows, np.exp(logs / np.maximum(counts, 1.0)))

        def sum_over_level_rows(task: Callable[[Floats], Floats]) -> Floats:
            return sum_over_rows(lambda X: task(level(X)))

        _in_stages(sum_over_level_rows(gram_of), sum_over_level_rows, names, _SINGULAR)
        return _in_stages(gram, sum_over_rows, names, _SINGULAR_WITH_OUTLIERS)


@ignoring_underflow
def _in_stages(
    gram: Floats, sum_over_rows: SumOverRows, names: Sequence[str], singular: float
) -> Conditioner:
    """Shifted Cholesky QR: each stage takes about six digits off the condition number."""
    p = len(names)
    sizes = np.sqrt(gram.diagonal()[:p])
    stages: tuple[Floats, ...] = ()
    matrix, whitener = np.eye(p), np.empty((p, p))
    for _ in range(_MOST_STAGES):
        magnification = kernels.inverse_factor(gram, whitener)
        finished = magnification <= HARMLESS_MAGNIFICATION
        # A column that has vanished stays as it is, and counts as magnified without end.
        vanished = gram.diagonal()[:p] == 0.0
        shift = _FIRST_SHIFT
        while magnification > _MOST_MAGNIFICATION:
            shifted = gram[:p, :p] + np.diag(shift * gram.diagonal()[:p] + vanished)
            magnification, shift = kernels.inverse_factor(shifted, whitener), 10.0 * shift
        if not finished:  # Columns that do no harm stay as they are, with their exact zeros.
            growth = np.einsum("jk,k,jk->j", whitener, gram.diagonal()[:p], whitener)
            whitener = np.where(
                (growth > (0.1 * HARMLESS_MAGNIFICATION) ** 2)[:, None], whitener, np.eye(p)
            )
        matrix = np.einsum("ij,jk->ik", whitener, matrix)
        shares = np.abs(matrix) * sizes
        redundant = vanished | (shares.max(axis=1) > singular)
        if redundant.any():
            raise _collinear(int(redundant.argmax()), shares, names)
        if finished:
            return Conditioner(stages, whitener, matrix, kernels.precision_after(magnification))
        stages += (whitener.copy(),)
        gram = sum_over_rows(partial(_staged_gram, stages))
    raise _collinear(int(shares.max(axis=1).argmax()), shares, names)


def _through_stages(stages: tuple[Floats, ...], X: Floats) -> Floats:
    zeros, low = np.zeros(len(X)), np.empty(len(X))
    for stage in stages:
        columns = X.T.copy()
        for j in np.flatnonzero((stage != np.eye(len(stage))).any(axis=1)):
            kernels.accurate_residuals(X[:, : j + 1], zeros, -stage[j, : j + 1], columns[j], low)
            columns[j] += low
        X = columns.T
    return X


def _staged_gram(stages: tuple[Floats, ...], X: Floats) -> Floats:
    return gram_of(_through_stages(stages, X))


def _log_sizes(X: Floats) -> Floats:
    present = X != 0.0
    return np.array([np.log(np.where(present, np.abs(X), 1.0)).sum(axis=0), present.sum(axis=0)])


def _level_rows(typical: Floats, X: Floats) -> Floats:
    relative = X / typical
    return relative / np.abs(relative).max(axis=1, initial=EPSILON**8, keepdims=True)


def _collinear(column: int, shares: Floats, names: Sequence[str]) -> CollinearError:
    involved = np.flatnonzero(shares[column, :column] > _INVOLVED * shares[column, column])
    if not involved.size:
        return CollinearError(f"{names[column]} is zero in every row that is fitted. Remove it.")
    others = ", ".join(names[j] for j in involved[:12]) + (", ..." if involved.size > 12 else "")
    return CollinearError(
        f"The design is collinear: {names[column]} is a linear combination of {others}. "
        "Remove one of these columns."
    )
