"""Wald and rank tests. Each statistic is a quadratic form over its q restrictions, an F."""

from statistics import fmean, harmonic_mean
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, qr, solve_triangular
from scipy.special import fdtrc

from lpquant.inference.covariance import Covariance, NotEstimable, row_lengths
from lpquant.inference.densities import rank_densities
from lpquant.inference.estimate import check_estimable
from lpquant.inference.sums import IN_DIRECTION, conditioned, dual_scores, gram
from lpquant.inference.support import Support
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem
from lpquant.solvers.restating import near_zero
from lpquant.solvers.solution import Solution

# A restriction with less than this share of its standard error apart from the others repeats them.
_SINGULAR = 2.0**-36


class FTest(NamedTuple):
    statistic: float
    df_num: int
    df_den: float

    @property
    def p_value(self) -> float:
        return float(fdtrc(self.df_num, self.df_den, self.statistic))


def wald_test(
    covariance: Covariance, which: int, restrictions: Floats, values: Floats, df: float | None
) -> FTest:
    """Test that these combinations of the coefficients, whose estimates are `values`, are zero.

    `restrictions` is indexed by restriction, fit and coefficient, and `which` is its place among
    the hypotheses that the covariance was made for. A noisy covariance makes the statistic too
    large, the more so the more restrictions there are: from clusters or draws it is Hotelling's T².
    `df` replaces the nominal degrees of freedom of a covariance that claims no noise.
    """
    q, replicates = len(values), covariance.replicates
    if replicates is not None and q >= replicates:
        raise NotEstimable(
            f"{q:,} restrictions cannot be tested from {replicates:,} clusters or bootstrap draws. "
            "Test fewer restrictions, or if the draws are the limit take more"
        )
    statistic = _mean_square(covariance.across_fits(restrictions), values)
    used = [own for k, own in enumerate(covariance.variances) if restrictions[:, k].any()]
    effective = harmonic_mean([covariance.df if own.df is None else own.df[which] for own in used])
    effective = round(min(effective, covariance.df), 9)
    if replicates is not None:
        left = min(replicates - q, effective)
        return FTest(statistic * left / (left + q - 1), q, left)
    if not (shared := fmean(1.0 / own.shared_df for own in used)):
        return FTest(statistic, q, covariance.df if df is None else df)
    # What eases the noise of the shared density for one t does not ease it for many restrictions.
    return FTest(statistic, q, 1.0 / (1.0 / effective + shared * (1.0 - 1.0 / q) / 2))


def _mean_square(root: Floats, values: Floats) -> float:
    """vᵀ(RᵀR)⁻¹v / q."""
    deviations = row_lengths(root.T)
    if not (deviations > 0).all():
        raise NotEstimable("the variance of a tested coefficient cannot be estimated")
    triangle = qr(root / deviations, mode="r", check_finite=False)[0][: len(values)]
    if len(triangle) < len(values) or np.abs(triangle.diagonal()).min() < _SINGULAR:
        raise NotEstimable("the covariance of the restrictions is singular")
    return float(np.mean(solve_triangular(triangle, values / deviations, trans="T") ** 2))


def nesting(small: Problem, offset: Floats, large: Problem) -> tuple[Floats, Floats] | None:
    """The R and r for which the small model, plus an offset, is the large one with Rβ = r.

    None if it is not nested. This compares the spans of the designs, not the names of the columns.
    """
    inner, outer = (problem.conditioner.apply(problem.X) for problem in (small, large))
    inner = np.column_stack([inner, offset])
    embedding = np.linalg.solve(gram(outer), outer.T @ inner)
    outside = row_lengths((inner - outer @ embedding).T)
    if small.p >= large.p or (outside > IN_DIRECTION * row_lengths(inner.T)).any():
        return None
    added = np.linalg.qr(embedding[:, :-1], mode="complete").Q[:, small.p :].T
    return added @ conditioned(large, np.eye(large.p)), added @ embedding[:, -1]


def rank_test(small: Problem, solution: Solution, large: Problem, iid: bool) -> FTest:
    """rᵀE(EᵀE)⁻¹Eᵀr / (q·τ(1−τ)), for the rank scores r of the small model's fit.

    E spans the part of the large design that is orthogonal to the small one: under each row's
    density, unless the errors are `iid`.
    """
    small, (solution,), _ = near_zero(small, [solution])
    check_estimable(small, solution)
    tau, weights = solution.tau, np.ones(small.n) if small.weights is None else small.weights
    inner, outer = (problem.conditioner.apply(problem.X) for problem in (small, large))
    densities = 1.0 if iid else rank_densities(small, solution, Support(small).root)
    added = null_space(inner.T @ (outer * (weights**2 * densities)[:, None]), rcond=0.0)
    score = np.concatenate(small.rows.map(dual_scores(small, solution))) @ outer @ added
    root = np.sqrt(tau * (1 - tau)) * Support(large).root.T @ added
    return FTest(_mean_square(root, score), large.p - small.p, large.n - large.p)
