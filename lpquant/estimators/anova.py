"""Tests of nested models at one tau, and of equal slopes across tau."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.estimators.linear import LinearFit, Unconstrained
from lpquant.estimators.quantile_fits import QuantileFit
from lpquant.inference.covariance import check_joint_size
from lpquant.inference.frequencies import written_out
from lpquant.inference.hypotheses import FTest, nesting, rank_test
from lpquant.inference.methods import check_choice, check_flag, name_taus
from lpquant.inputs.model import Model
from lpquant.results.hypotheses import run_tests, wald_tests
from lpquant.results.protocol import Estimate
from lpquant.results.result import Result
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats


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
        Nested models, in any order: each is tested against the largest. A fit under equality
        constraints is nested in the fit without them. Or one model at several tau, as a
        ``QuantileFits`` or as separate fits.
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
    fits, options = _checked(fits), {"se": se, "cluster": cluster, **options}
    if len({tau for fit in fits for tau in fit.taus}) > 1:
        if test == "rank":
            raise InputError("The rank test is for nested models at one tau. Use test='wald'.")
        return _equal_slopes(fits[0] if len(fits) == 1 else _across_tau(fits), joint, options)
    if not joint:
        raise InputError("joint=False is for equal slopes across tau, not for nested models.")
    large, *smaller = sorted(fits, key=lambda fit: -fit.unconstrained.problem.p)
    return (_rank_tests if test == "rank" else _nested_tests)(large, smaller, options)


def _checked(fits: Sequence[Any]) -> Any:
    """One fit at several tau, or separate linear fits that share their rows."""
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    for fit in fits:
        if not isinstance(fit, Estimate):
            raise InputError(f"Expected a fit from rq or ols, not a {type(fit).__name__}.")
        if len(fits) > 1 and fit.several:
            raise InputError(
                "Pass one fit at several tau, or several fits at one tau each: fits[0.5]."
            )
        if len(fits) > 1 and not isinstance(fit, LinearFit):
            raise InputError(f"{fit.label} cannot be tested against another fit.")
        if len(fits) > 1 and (refusal := getattr(fit, "inference_refusal", None)):
            raise InputError(f"These fits cannot be tested: {refusal}.")
    if sum(len(fit.coefs) for fit in fits) < 2:
        raise InputError("anova needs two or more nested fits, or one fit at several tau.")
    if len({bool(fit.taus) for fit in fits}) > 1:
        raise InputError("anova cannot test least squares against a quantile fit. Use compare.")
    first, *others = {id(fit.model): fit.model for fit in fits}.values()
    for model in others:
        for own in (first, model):
            own.require_rows("anova of separate fits", "Test one fit at several tau")
            own.check_unchanged()
        _check_same_rows(first, model)
    return fits


def _check_same_rows(one: Model, other: Model) -> None:
    if one.nobs != other.nobs:
        raise InputError(
            f"The fits use different rows: {one.nobs:,} and {other.nobs:,}. Drop the rows with a "
            "missing value in any of the models first."
        )
    if not np.array_equal(one.y, other.y):
        raise InputError("The fits must have the same response and offset, on the same rows.")
    weights = [np.ones(len(one.y)) if own.weights is None else own.weights for own in (one, other)]
    if not np.array_equal(weights[0], weights[1]):
        raise InputError("The fits must have the same weights.")
    if not np.array_equal(one.frequencies, other.frequencies):  # type: ignore[arg-type]
        raise InputError("The fits must have the same frequencies.")
    if set(one.absorbed) != set(other.absorbed) or not (one.terms and other.terms):
        raise InputError(
            "The fits must absorb the same factors, and each have a slope. To test a factor, "
            "write it as a term."
        )


def _across_tau(fits: Sequence[QuantileFit]) -> Estimate:
    first = fits[0].unconstrained
    others = [fit.unconstrained for fit in fits if fit.model is not fits[0].model]
    if len({fit.tau for fit in fits}) < len(fits) or not all(
        np.array_equal(own.problem.X, first.problem.X) for own in others
    ):
        raise InputError(
            "The fits differ in both tau and the model, or repeat a tau. Test nested models at "
            "one tau, or one model at several."
        )
    return fits[0].together(sorted(fits, key=lambda fit: fit.tau))


def _equal_slopes(fit: Estimate, joint: bool, options: dict[str, Any]) -> Result:
    if refusal := getattr(fit, "inference_refusal", None):
        raise InputError(f"These fits cannot be tested: {refusal}.")
    model, (count, p) = fit.model, fit.coefs.shape
    free = fit.unconstrained.free if isinstance(fit, LinearFit) else range(p)
    intercept = model.intercept
    slopes = [j for j in free if j != intercept]
    if (intercept is None and not model.absorbed) or not slopes:
        raise InputError("The test of equal slopes needs an intercept and at least one slope.")
    groups = {"all slopes": slopes} if joint else {model.terms[j]: [j] for j in slopes}
    size = len(slopes) if joint else 1
    check_joint_size(size * count)
    steps = np.diff(np.eye(count), axis=0)
    hypotheses: dict[str, Any] = {
        label: (np.kron(steps, np.eye(p)[columns]).reshape(-1, count, p), 0.0)
        for label, columns in groups.items()
    }
    title = f"Wald test of equal slopes at {name_taus(fit.taus)}: {_label(fit)}"
    df = model.nobs * count - size * (count - 1)  # As R counts them.
    return wald_tests(fit, hypotheses.items(), "slopes", title, options, df)


def _nested_tests(large: LinearFit, smaller: Sequence[LinearFit], options: Any) -> Result:
    hypotheses = [(_label(small), _restrictions(small, large)) for small in smaller]
    where = f"at {name_taus(large.taus)}" if large.taus else "for least squares"
    title = f"Wald test {where} against {_label(large)}"
    return wald_tests(large, hypotheses, "model", title, options)


def _rank_tests(large: LinearFit, smaller: Sequence[LinearFit], options: Any) -> Result:
    check_flag("iid", iid := options.pop("iid", True))
    if large.model.absorbed:
        raise InputError("The rank test does not apply with absorbed effects. Use test='wald'.")
    if not large.taus:
        raise InputError("The rank test is for quantile regressions. Use test='wald'.")
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} does not apply to the rank test. Use test='wald'.")
    tests: list[tuple[str, int, Callable[[], FTest]]] = []
    tied, outer = False, _row_by_row(large).problem
    for small in smaller:
        q, inner = len(_restrictions(small, large)[0]), _row_by_row(small)
        tests.append(
            (_label(small), q, partial(rank_test, inner.problem, inner.solutions[0], outer, iid))
        )
        tied |= len(inner.solutions[0].plane_rows) > inner.problem.p
    table, notes = run_tests(tests, outer.n - outer.p, "model")
    if tied:
        notes.append("Rows that are tied on the fitted plane share their scores, as mid-ranks do.")
    title = f"Rank test at {name_taus(large.taus)} against {_label(large)}"
    scores = f"Scores: tau, {'iid' if iid else 'non-iid'} errors"
    return Result(table, [title, large.model.describe_rows(), scores], notes)


def _row_by_row(fit: LinearFit) -> Unconstrained:
    plain, counts = fit.unconstrained, fit.model.frequencies
    if counts is None:
        return plain
    problem, solutions = written_out(plain.problem, counts, fit.taus, "The rank test")
    return plain._replace(problem=problem, solutions=solutions)


def _restrictions(small: LinearFit, large: LinearFit) -> tuple[Floats, Floats]:
    """The R and r for which the small model is the large one with Rβ = r."""
    inner, outer = small.unconstrained, large.unconstrained
    found = nesting(
        inner.problem, np.zeros(inner.problem.n) + inner.offset - outer.offset, outer.problem
    )
    if found is None:
        raise InputError(
            f"The models are not nested: {_label(large)} must contain {_label(small)} and add to "
            "it. Compare other models by their aic."
        )
    restrictions = np.zeros((len(found[0]), *large.coefs.shape))
    restrictions[:, 0, outer.free] = found[0]
    return restrictions, found[1]


def _label(fit: Estimate) -> str:
    model, under = fit.model, getattr(fit, "equalities", [])
    text = " + ".join(model.terms) if model.design is None else model.design.spec.formula
    return f"{text} with {', '.join(under)}" if under else text
