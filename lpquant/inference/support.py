"""How many rows stand behind each coefficient, which the design and tau alone decide.

`nid` estimates each row's density from the gap between the fits at τ ± h. The gap at a row of
leverage ℓ is as steady as if 2h/ℓ rows lay within it. With few, it can nearly close, and that row's
density swamps all others.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import orth, solve_triangular

from lpquant.inference.bandwidth import inner_bandwidth
from lpquant.inference.covariance import NotEstimable
from lpquant.inference.frequencies import Repeated, counted
from lpquant.inference.sums import (
    IN_DIRECTION,
    RowValues,
    gram,
    remembered,
    squared_norms,
    straight_rows,
    weighted,
    whitened,
)
from lpquant.runtime.floats import ROUNDING, Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.constants import SMALLEST
from lpquant.solvers.problem import Problem

# The rows between the fits at τ ± h that nid needs within each level, and for each coefficient.
# With under four coefficients the gap has fewer ways to close, and each needs only 6p.
ROWS_NEEDED, _ROWS_PER_COLUMN = 20, 6
# Rows that hold this share of the information in some direction are a level, or as good as one.
WHOLE_LEVEL = 0.98
# Within this ratio of weights, sums can be whitened afterwards, which spares whitening each row.
_MILD_WEIGHTS = 1_000.0


class Support:
    """What the design and the weights say of the errors, for all tau at once.

    With z the whitened rows, A = Σ w·zzᵀ and J = Σ w²·zzᵀ. Both are I if there are no weights.
    """

    def __init__(self, problem: Problem, tested: Sequence[Floats] = ()) -> None:
        self.problem, self.tested = problem, tested

    def variance_shares(self, bread: Floats) -> Callable[[Floats, Block], Floats]:
        """From a block's whitened rows to their shares of the variance, if H⁻¹ is `bread`.

        There is a line for each coefficient or, if hypotheses are `tested`, for each of those.
        """
        influences = bread @ self.problem.conditioner.matrix
        if not self.tested:
            influences /= np.hypot.reduce(self.root.T @ influences, axis=0)
            return lambda Z, block: weighted(influences.T @ Z.T, block) ** 2
        bases = [solve_triangular(self.root.T, own) for own in self._spans(influences)]
        return lambda Z, block: np.array(
            [(weighted(basis.T @ Z.T, block) ** 2).mean(axis=0) for basis in bases]
        )

    def _spans(self, influences: Floats) -> list[Floats]:
        """For each hypothesis, a basis of its contrasts that are independent with variance one."""
        spans = (self.root.T @ influences @ contrasts.T for contrasts in self.tested)
        return [orth(own / np.fmax(np.hypot.reduce(own, axis=0), SMALLEST)) for own in spans]

    @cached_property
    def _grams(self) -> Floats:
        """J and A, from one pass."""
        problem, whiten, straight = (
            self.problem,
            whitened(self.problem),
            straight_rows(self.problem),
        )
        mild = problem.heaviest < _MILD_WEIGHTS * problem.lightest

        def both(block: Block) -> list[Floats]:
            rows, w = straight(block) if mild else whiten(block.X), block.weights
            return [gram(rows, counted(own, block, 0.5)) for own in (w, np.sqrt(w))]

        sums, whitener = np.sum(problem.rows.map(both), axis=0), problem.conditioner.last
        return whitener @ sums @ whitener.T if mild else sums

    @cached_property
    def root(self) -> Floats:
        """The lower triangular L with LLᵀ = J."""
        if self.problem.weights is None:
            return np.eye(self.problem.p)
        eigenvalues = np.linalg.eigvalsh(self._grams[0])
        if eigenvalues[0] <= ROUNDING * eigenvalues[-1]:
            raise NotEstimable("a few rows hold nearly all of the weight")
        return np.linalg.cholesky(self._grams[0])

    @cached_property
    def unweigher(self) -> Floats:
        """The M with MAMᵀ = I."""
        if self.problem.weights is None:
            return self.root
        return np.linalg.inv(np.linalg.cholesky(self._grams[1]))

    @cached_property
    def leverages(self) -> RowValues:
        """w·zᵀA⁻¹z, which sum to p."""
        problem = self.problem
        metric = None if problem.weights is None else self.unweigher
        norms = squared_norms(problem, metric)
        return remembered(problem, lambda block: weighted(norms(block), block))

    @cached_property
    def _to_fit_error(self) -> Floats:
        """The M for which ‖Mz‖² = zᵀA⁻¹JA⁻¹z: a fitted value's variance, if each row's is one."""
        return self.root.T @ self.unweigher.T @ self.unweigher

    @cached_property
    def effective_rows(self) -> float:
        """The number of rows of equal weight that would be as precise, after Kish."""
        problem = self.problem
        if problem.weights is None:
            return problem.n
        return problem.p * problem.total_weight / ((self.unweigher @ self.root) ** 2).sum()

    def thin(self, taus: Sequence[float]) -> list[bool]:
        """For each tau, whether too few rows stand behind some coefficient for `nid`.

        A test of many restrictions adds up the noise in their variances, and so needs more rows.
        """
        problem = self.problem
        bands = np.array([2 * inner_bandwidth(tau, problem.n) for tau in taus])
        if any(len(own) > 2 for own in self.tested):
            bands /= max(1, *(own.shape[1] - 1 for own in self._spans(problem.conditioner.matrix)))
        thin = bands * self.effective_rows < rows_needed(problem.p)
        if not thin.all():
            thin[~thin] = self._largest_shares(bands[~thin] / ROWS_NEEDED) > WHOLE_LEVEL
        return thin.tolist()

    def _largest_shares(self, limits: Floats) -> Floats:
        """The most of any direction's information that the rows above each leverage hold."""
        problem, metric = self.problem, self._to_fit_error
        norms, whiten = squared_norms(problem), whitened(problem)
        # No row with a smaller norm can pass a limit, which spares most of them the products.
        least = limits.min() / (1.0 if problem.weights is None else np.linalg.norm(metric, 2) ** 2)

        def grams(block: Block) -> list[Floats] | None:
            if not (rows := np.flatnonzero(norms(block) > least)).size:
                return None
            Z = whiten(block.X[rows])
            leverages = ((Z @ metric.T) ** 2).sum(axis=1)
            scale = np.sqrt(counted(weighted(np.ones(len(block.y)), block), block)[rows])
            return [gram(Z, scale * (leverages > limit)) for limit in limits]

        # Without weights the shares in all directions add up to the rows' leverage.
        few = problem.weights is None and problem.in_memory and not isinstance(problem, Repeated)
        if few and sum(problem.rows.map(lambda b: norms(b) @ (norms(b) > least))) < WHOLE_LEVEL:
            return np.zeros(limits.size)
        if not (parts := [part for part in problem.rows.map(grams) if part is not None]):
            return np.zeros(limits.size)
        return np.linalg.eigvalsh(self.unweigher @ np.sum(parts, axis=0) @ self.unweigher.T)[:, -1]

    def empty_tails(self, tau: float) -> Floats | None:
        """As `Variance.inestimable`: the levels in which no row is expected beyond the quantile."""
        directions = [own for rows, own in self._levels if rows_beyond(rows, tau) < 1]
        if not directions:
            return None
        moves = np.linalg.solve(self.problem.conditioner.matrix.T, np.transpose(directions))
        return np.linalg.qr(moves).Q / IN_DIRECTION

    @cached_property
    def _levels(self) -> list[tuple[int, Floats]]:
        """The rows in each level, and the change of the coefficients that moves those rows alone.

        A level is the rows on which a column is not zero. A run of columns that share no row is a
        factor, and the rows that they leave over are its reference level.
        """
        n, p, products = self.problem.n, self.problem.p, self.problem.gram
        counts = np.sum(self.problem.rows.map(lambda b: counted(b.X.T != 0, b).sum(axis=1)), axis=0)
        levels = list(zip(counts, np.eye(p), strict=True))
        if counts[0] < n:
            return levels
        # Beside a constant first column, Cauchy-Schwarz is exact for columns of 0 and one value.
        squares, sums = products.diagonal()[:p], products[:p, 0]
        bound = np.sqrt(squares) * np.sqrt(squares[0] * counts / n)
        binary = (counts < n) & (np.abs(sums) >= bound * (1.0 - n * ROUNDING))
        start = 1
        for j in range(2, p + 1):
            if j == p or products[j, start:j].any() or not binary[j]:
                if binary[start:j].all():
                    direction = np.eye(p)[0]
                    direction[start:j] = -sums[start:j] / squares[start:j]
                    levels.append((n - counts[start:j].sum(), direction))
                start = j
        return levels


def rows_needed(p: int) -> int:
    """How many rows `nid` needs between the fits at τ ± h."""
    return min(_ROWS_PER_COLUMN * p, ROWS_NEEDED) * p


def rows_beyond(rows: float, tau: float) -> float:
    """How many of these rows are expected on the emptier side of the quantile."""
    return round(rows * min(tau, 1 - tau), 9)  # 10·(1 − 0.9) falls just short of 1.
