"""Tests of nested models at one tau, and of equal slopes across tau."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from lpquant.errors import InputError
from lpquant.inference.covariance import check_joint_size
from lpquant.inference.densities import rank_densities
from lpquant.inference.estimate import check_estimable
from lpquant.inference.hypotheses import (
    added_directions,
    equality_statistic,
    rank_statistic,
    wald_statistic,
)
from lpquant.inference.methods import check_choice, check_flag
from lpquant.inference.sums import NotEstimable, conditioned, design_root
from lpquant.models.model import Model
from lpquant.models.results import Result
from lpquant.models.uncertainty import Estimates, Uncertainty, assess, describe_rows
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.solvers.restating import near_zero

# A row of the table: its label, the number of restrictions, and how to compute the statistic.
Hypothesis = tuple[str, int, Callable[[], float]]


@one_blas_thread
def anova(
    *fits: Any,
    test: str = "wald",
    joint: bool = True,
    se: str | None = None,
    cluster: Any = None,
    **options: Any,
) -> Result:
    """Test nested models at one tau, or whether the slopes are the same at several tau.

    Parameters
    ----------
    *fits : QuantileFit, QuantileFits or LeastSquaresFit
        Nested models, in any order: each is tested against the largest. Or one model at several
        tau, as a ``QuantileFits`` or as separate fits.
    test : {"wald", "rank"}
        The rank test, with the tau score, is for nested quantile regressions. Its one option is
        ``iid=False``, which allows for heteroskedasticity.
    joint : bool
        For equal slopes: False tests each slope by itself.
    se, cluster, **options
        The Wald test's covariance, as in ``summary``.

    Returns
    -------
    Result
        Its table has an F ``statistic``, ``df_num``, ``df_den`` and ``p_value`` for each test.

    Examples
    --------
    >>> import lpquant as lq
    >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.5, 0.75])
    >>> lq.anova(fits).table.round(4)
                statistic  df_num  df_den  p_value
    slopes
    all slopes    15.5567       2     703      0.0
    """
    check_choice("test", test, ["wald", "rank"])
    check_flag("joint", joint)
    members = _members(fits)
    if len({tuple(member.taus or ()) for member in members}) > 1:
        if test == "rank":
            raise InputError("The rank test is for nested models at one tau. Use test='wald'.")
        return _equal_slopes(assess(_across_tau(members), se, cluster, **options), joint)
    if not joint:
        raise InputError("joint=False is for equal slopes across tau, not for nested models.")
    large, *smaller = sorted(members, key=lambda member: -member.model.problem.p)
    if test == "rank":
        return _rank_tests(large, smaller, se=se, cluster=cluster, **options)
    return _wald_tests(assess(large, se, cluster, **options), smaller)


def _members(fits: Sequence[Any]) -> list[Estimates]:
    """The single fits among the arguments, checked to share their rows."""
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    if len(fits) > 1 and any(Estimates.of(fit).several for fit in fits):
        raise InputError("Pass one fit at several tau, or several fits at one tau each: fits[0.5].")
    singles = fits[0] if len(fits) == 1 and Estimates.of(fits[0]).several else fits
    members = [Estimates.of(fit) for fit in singles]
    if len(members) < 2:
        raise InputError("anova needs two or more nested fits, or one fit at several tau.")
    if len({member.taus is None for member in members}) > 1:
        raise InputError("anova cannot test least squares against a quantile fit. Use compare.")
    for member in members:
        if member.refusal:
            raise InputError(f"These fits cannot be tested: {member.refusal.rstrip('.')}.")
    first, *others = {id(member.model): member.model for member in members}.values()
    for model in others:
        for own in (first, model):
            own.require_rows("anova of separate fits", "Test one fit at several tau")
        model.check_unchanged()
        _check_same_rows(first, model)
    first.check_unchanged()
    return members


def _check_same_rows(first: Model, second: Model) -> None:
    one, other = first.problem, second.problem
    if one.n != other.n:
        raise InputError(
            f"The fits use different rows: {one.n:,} and {other.n:,}. Drop the rows with a "
            "missing value in any of the models first."
        )
    if not np.array_equal(one.y, other.y):
        raise InputError("The fits must have the same response and offset, on the same rows.")
    weights = [np.ones(one.n) if p.weights is None else p.weights for p in (one, other)]
    if not np.array_equal(weights[0], weights[1]):
        raise InputError("The fits must have the same weights.")


def _across_tau(members: Sequence[Estimates]) -> Estimates:
    solutions = sorted((member.solutions[0] for member in members), key=lambda fit: fit.tau)
    taus, model = [solution.tau for solution in solutions], members[0].model
    others = [member.model.problem for member in members if member.model is not model]
    if len(set(taus)) < len(taus) or not all(np.array_equal(p.X, model.problem.X) for p in others):
        raise InputError(
            "The fits differ in both tau and the model, or repeat a tau. Test nested models at "
            "one tau, or one model at several."
        )
    return replace(members[0], solutions=solutions, taus=taus, several=True)


def _equal_slopes(uncertainty: Uncertainty, joint: bool) -> Result:
    estimates, model = uncertainty.estimates, uncertainty.estimates.model
    _check_has_covariance(uncertainty)
    slopes, steps = _slope_columns(model), len(estimates.solutions) - 1
    groups = {"all slopes": slopes} if joint else {model.terms[j]: [j] for j in slopes}
    size = len(slopes) if joint else 1
    check_joint_size(size * (steps + 1))
    thetas = conditioned(model.problem, estimates.coefs.T).T
    statistic = partial(equality_statistic, uncertainty.covariance, thetas)
    hypotheses = [
        (label, size * steps, partial(statistic, uncertainty.term_contrasts[columns]))
        for label, columns in groups.items()
    ]
    independent = uncertainty.clusters is None
    df = model.problem.n * (steps + 1) - size * steps if independent else uncertainty.covariance.df
    title = f"Wald test of equal slopes at {estimates.name()}: {_label(model)}"
    return _wald_result(uncertainty, hypotheses, df, "slopes", title)


def _slope_columns(model: Model) -> list[int]:
    slopes = list(range(model.problem.p))
    if model.has_intercept:
        named = model.design is not None or "(Intercept)" in model.terms
        spans = [] if named else np.ptp(model.problem.X, axis=0)
        del slopes[list(model.terms).index("(Intercept)") if named else int(np.argmin(spans))]
    if not model.has_intercept or not slopes:
        raise InputError("The test of equal slopes needs an intercept and at least one slope.")
    return slopes


def _wald_tests(uncertainty: Uncertainty, smaller: Sequence[Estimates]) -> Result:
    _check_has_covariance(uncertainty)
    large, covariance = uncertainty.estimates, uncertainty.covariance
    theta = conditioned(large.model.problem, large.coefs[0])

    def statistic(contrasts: Floats) -> float:
        return wald_statistic(contrasts @ theta, covariance.joint(contrasts))

    restrictions = [_restrictions(small, large) for small in smaller]
    hypotheses = [
        (_label(small.model), len(contrasts), partial(statistic, contrasts))
        for small, contrasts in zip(smaller, restrictions, strict=True)
    ]
    where = "for least squares" if large.taus is None else f"at {large.name()}"
    title = f"Wald test {where} against {_label(large.model)}"
    return _wald_result(uncertainty, hypotheses, covariance.df, "model", title)


def _rank_tests(
    large: Estimates, smaller: Sequence[Estimates], iid: bool = True, **others: Any
) -> Result:
    check_flag("iid", iid)
    if large.taus is None:
        raise InputError("The rank test is for quantile regressions. Use test='wald'.")
    for name, value in others.items():
        if value is not None:
            raise InputError(f"{name} does not apply to the rank test. Use test='wald'.")
    problem = large.model.problem

    def statistic(small: Estimates) -> float:
        inner, (solution,), _ = near_zero(small.model.problem, small.solutions)
        check_estimable(inner, solution)
        densities = None if iid else rank_densities(inner, solution, design_root(inner))
        return rank_statistic(inner, solution, problem, densities)

    hypotheses = [
        (_label(small.model), len(_restrictions(small, large)), partial(statistic, small))
        for small in smaller
    ]
    table, notes = _run(hypotheses, problem.n - problem.p, "model")
    if any(len(small.solutions[0].plane_rows) > small.model.problem.p for small in smaller):
        notes.append("Rows that are tied on the fitted plane share their scores, as mid-ranks do.")
    title = f"Rank test at {large.name()} against {_label(large.model)}"
    scores = f"Scores: tau, {'iid' if iid else 'non-iid'} errors"
    return Result(table, [title, describe_rows(large.model), scores], notes)


def _restrictions(small: Estimates, large: Estimates) -> Floats:
    inner, outer = small.model.problem, large.model.problem
    contrasts = added_directions(inner, outer) if inner.p < outer.p else None
    if contrasts is None:
        raise InputError(
            f"The models are not nested: {_label(large.model)} must contain "
            f"{_label(small.model)} and add to it. Compare other models by their aic."
        )
    return contrasts


def _check_has_covariance(uncertainty: Uncertainty) -> None:
    if uncertainty.method.se == "rank":
        raise InputError("se='rank' gives no covariance for a Wald test. Use test='rank'.")


def _wald_result(
    uncertainty: Uncertainty, hypotheses: Sequence[Hypothesis], df: int, name: str, title: str
) -> Result:
    table, notes = _run(hypotheses, df, name)
    errors = uncertainty.std_errors(uncertainty.term_contrasts)
    lost = [bool(notes) and np.isnan(own).any() for own in errors]
    notes += uncertainty.notes(["Standard errors are NaN" if own else None for own in lost])
    rows = describe_rows(uncertainty.estimates.model)
    return Result(table, [title, rows, f"Covariance: {uncertainty.describe()}"], notes)


def _run(hypotheses: Sequence[Hypothesis], df: int, name: str) -> tuple[pd.DataFrame, list[str]]:
    rows, notes = [], []
    for label, restrictions, compute in hypotheses:
        try:
            statistic = compute()
        except NotEstimable as obstacle:
            statistic = np.nan
            notes.append(f"The statistic is NaN for {label}: {obstacle}.")
        rows.append((statistic, restrictions, df, fdtrc(restrictions, df, statistic)))
    index = pd.Index([label for label, _, _ in hypotheses], name=name)
    return pd.DataFrame(rows, index, ["statistic", "df_num", "df_den", "p_value"]), notes


def _label(model: Model) -> str:
    return " + ".join(model.terms) if model.design is None else model.design.spec.formula
