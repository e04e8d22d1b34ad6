"""A sparse problem, checked and conditioned once, and the choice of a route for each tau."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from lpquant.errors import CollinearError, InputError, SolverError
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import ABSENT, ROUNDING, Floats, Indices
from lpquant.solvers.conditioning import Conditioner
from lpquant.solvers.constants import LARGEST, SMALLEST
from lpquant.solvers.problem import Problem, not_finite
from lpquant.solvers.solution import Certificate, Solution
from lpquant.solvers.sparse.design import SparseDesign
from lpquant.solvers.sparse.highs import solve_by_highs
from lpquant.solvers.sparse.interior_point import solve_by_interior_point
from lpquant.solvers.sparse.least_squares import least_squares, rough_fit, within
from lpquant.solvers.sparse.normal_equations import NormalEquations
from lpquant.solvers.sparse.optimum import BALANCE_LIMIT, Optimum, SparseLoss, typical
from lpquant.solvers.sparse.screening import MOST_COLUMNS, solve_by_screening

# The rows of the sample that gives the first guess and, nearly always, proves the rank.
_SAMPLE_ROWS = 3_000
# Values this many times their spread within the units are taken from their units' medians.
_FAR = 1e4
# Shares of a column's squares that the columns before it leave: enough to need no closer look,
# and so little that a dummy is redundant.
_AMPLE, _NONE = 1e-5, 1e-10
# A regressor is absorbed if under this share of its length is left, as in R's lm.
_ABSORBED = 1e-7
# A unit's lower rows may miss the weight that makes its effect ambiguous by this share: rounding.
_WHOLE = 1e-12


class Absorbed(CollinearError):
    """The sparse columns and the units explain a dense `column`, with those `involved`."""

    def __init__(self, message: str, column: int = 0, involved: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.column, self.involved = column, involved


class SparseProblem:
    """Rows of data with positive weights, and after them any rows of a penalty.

    The dense columns must add to the rank of the others, which may be of any rank themselves.

    Parameters
    ----------
    costs : ndarray
        What each penalty's row costs on either side of the plane.
    redundant : int
        How many of the sparse columns are known to repeat others.
    """

    @one_blas_thread
    def __init__(
        self,
        design: SparseDesign,
        y: Floats,
        weights: Floats | None,
        names: Sequence[str],
        costs: Floats = ABSENT,
        redundant: int = 0,
    ) -> None:
        self.weights, self.costs, self.names, self.n = weights, costs, names, len(y) - costs.size
        self.given, self.given_y, self.design, self.y = design, y, design, y
        height = max(y.max(), -y.min())
        for j, size in enumerate([*design.sizes[: design.p], height]):
            values, name = (y, "y") if j == design.p else (design.dense[:, j], names[j])
            check_size(size, values, name)

        self._conditioner, self._medians = Conditioner.identity(design.p), dict[int, Floats]()
        equations, sample_y = self._sample()
        spreads = np.sqrt(np.square(equations.centred).mean(axis=0))
        is_far = design.sizes[: design.p] > _FAR * spreads
        self.free, ample = _independent_columns(equations, redundant)
        if height > _FAR * typical(np.diff(sample_y)[np.diff(equations.design.units) == 0]):
            self.y = self._less_medians(y, design.p)
        if is_far.any() or not ample:
            self._straighten(is_far)
            if design.q <= MOST_COLUMNS:
                self.free = _independent_columns(NormalEquations(design, np.ones(len(y))), 0)[0]
        if self.design is not design or self.y is not y:
            equations, sample_y = self._sample()
        self._start = rough_fit(equations, sample_y)

    def _sample(self) -> tuple[NormalEquations, Floats]:
        design, y = self.design, self.y
        if len(y) > 2 * _SAMPLE_ROWS and design.q <= MOST_COLUMNS:
            design, rows = design.sample(_SAMPLE_ROWS)
            y = y[rows]
        return NormalEquations(design, np.ones(len(y))), y

    def _less_medians(self, values: Floats, column: int) -> Floats:
        """Only the effects change, and values that are close to their median lose no digit."""
        design, half = self.given, np.broadcast_to(0.5, values.size)
        profile = SparseLoss(design, values, -half, half).profile(np.zeros(design.q), False)
        self._medians[column] = profile.coef[design.q :]
        return profile.residuals

    def _straighten(self, is_far: np.ndarray) -> None:
        """Check the dense columns' rank on all rows, and restate them if they nearly lack it."""
        design = self.design
        if not design.p:
            return
        X = design.dense.copy("F") if is_far.any() else design.dense
        for j in np.flatnonzero(is_far).tolist():
            X[:, j] = self._less_medians(design.dense[:, j], j)
        _check_rank(design, X, self.names)
        self._conditioner = Problem(X, self.y, None, self.names).conditioner
        if is_far.any() or self._conditioner.stages:
            self.design = replace(design, dense=np.asfortranarray(self._conditioner.straighten(X)))

    def _as_given(self, coef: Floats) -> Floats:
        p, q, coef = self.design.p, self.design.q, coef.copy()
        coef[:p] = self._conditioner.from_straightened(coef[:p])
        for j, medians in self._medians.items():
            coef[q:] += medians if j == p else -coef[j] * medians
        return coef + 0.0

    def loss(self, tau: float) -> SparseLoss:
        weights = 1.0 if self.weights is None else self.weights
        lower, upper = (np.broadcast_to(weights * cost, self.n) for cost in (tau - 1.0, tau))
        if self.costs.size:
            lower, upper = np.append(lower, -self.costs), np.append(upper, self.costs)
        return SparseLoss(self.design, self.y, lower, upper)

    @one_blas_thread
    def solve(self, tau: float, solver: str = "auto", absorbed: bool = True) -> Solution:
        """The certified optimum. With `absorbed` effects, `unique` is of the dense columns."""
        design, loss = self.design, self.loss(tau)
        slopes = np.arange(design.q) < (design.p if absorbed else design.q)
        optimum, name = self._optimum(loss, slopes, solver)
        coef, residuals, duals, imbalance, _, unique, lp_rows = optimum
        if unique and not absorbed:
            unique = not _has_ambiguous_effect(loss, residuals)
        n, plane = self.n, np.flatnonzero(residuals == 0.0)
        own = duals[plane]
        inside = plane[(loss.lower[plane] < own) & (own < loss.upper[plane])]
        return Solution(
            tau,
            self._as_given(coef),
            float(duals[:n] @ residuals[:n]),
            np.where(inside < n, inside, n - 1 - inside),
            unique,
            name,
            Certificate(True, n, imbalance, BALANCE_LIMIT, lp_rows=lp_rows),
            plane[plane < n],
            own[plane < n],
            extra_residuals=residuals[n:].copy(),
            extra_duals=duals[n:].copy(),
            kept_fitted=np.subtract(self.given_y[:n], residuals[:n], out=residuals[:n]),
        )

    def _optimum(self, loss: SparseLoss, slopes: np.ndarray, solver: str) -> tuple[Optimum, str]:
        design, coef, optimum, name = self.design, self._start, None, "simplex"
        with np.errstate(all="ignore"):  # A step that overflows ends its route.
            if design.q <= MOST_COLUMNS and design.all_in_units:
                optimum = solve_by_screening(loss, coef, self.free, slopes)
            if optimum is None:
                (optimum, coef), name = (
                    solve_by_interior_point(loss, coef, slopes),
                    "interior-point",
                )
            if optimum is None or solver == "cvxpy":
                start = coef if optimum is None else optimum.coef
                if by_highs := solve_by_highs(loss, start, slopes):
                    optimum, name = by_highs, "cvxpy"
        if optimum is None:
            raise SolverError(
                "No solution passed the optimality check. Look for extreme values and weights, "
                "and for columns that nearly repeat others."
            )
        return optimum, name

    @one_blas_thread
    def least_squares(self) -> tuple[Floats, Floats]:
        """The coefficients that minimise Σ w·r², and the residuals."""
        weights = np.ones(self.n) if self.weights is None else self.weights / self.weights.max()
        coef, residuals = least_squares(NormalEquations(self.design, weights), self.y)
        return self._as_given(coef), residuals


def check_size(size: float, values: Floats, name: str) -> None:
    """Refuse values whose largest `size` is not finite, or could not be squared."""
    if not np.isfinite(size):
        raise not_finite(values, name)
    if size and not SMALLEST < size < LARGEST:
        raise InputError(
            f"The values of {name} reach {size:.3g}, too far from 1 for double precision. "
            "Change its unit."
        )


def _independent_columns(equations: NormalEquations, redundant: int) -> tuple[Indices, bool]:
    """The dense columns with a basis of the sparse ones, and whether their rank is beyond doubt."""
    p, q = equations.design.p, equations.design.q
    if not 0 < q <= MOST_COLUMNS:
        return np.arange(q), False
    gram = equations.gram()
    sizes = np.sqrt(np.where(gram.diagonal() > 0.0, gram.diagonal(), 1.0))
    gram /= np.outer(sizes, sizes)
    free = np.arange(p)
    if q > p:
        _, order, rank, _ = lapack.dpstrf(gram[p:, p:], _NONE)
        free = np.append(free, np.sort(order[:rank]) + p - 1)
    factor, failed = lapack.dpotrf(gram[np.ix_(free[::-1], free[::-1])])
    ample = not failed and bool((factor.diagonal() ** 2 > _AMPLE).all())
    return free, ample and free.size >= q - redundant


def _check_rank(design: SparseDesign, X: Floats, names: Sequence[str]) -> None:
    """Raise for the first column of X that those before it and the rest of `design` explain."""
    triangle = np.zeros((design.p, design.p))
    triangle[: len(X)] = np.linalg.qr(within(design, X), mode="r")
    lengths = np.linalg.norm(X, axis=0)
    least = np.maximum(_ABSORBED * lengths, ROUNDING * np.linalg.norm(design.dense, axis=0) / 16)
    for j in np.flatnonzero(np.abs(triangle.diagonal()) <= least).tolist():
        shares = solve_triangular(triangle[:j, :j], triangle[:j, j]) if j else ABSENT
        involved = np.flatnonzero(np.abs(shares * triangle.diagonal()[:j]) > least[j]).tolist()
        others = "".join(f"{names[k]}, " for k in involved)
        raise Absorbed(
            f"The design is collinear: {names[j]} is a linear combination of {others}"
            f"{'and ' * bool(others)}the sparse columns. Remove one of these columns.",
            j,
            involved,
        )


def _has_ambiguous_effect(loss: SparseLoss, residuals: Floats) -> bool:
    """Whether some unit's effect, which is the lowest of its best values, could rise for free."""
    sums = loss.design.unit_sums
    slope = sums(np.where(residuals > 0.0, loss.upper, loss.lower))
    return bool((slope >= -_WHOLE * sums(loss.widths))[:-1].any())
