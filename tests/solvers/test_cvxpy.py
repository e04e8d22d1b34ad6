"""cvxpy's part: the LP that defines each estimator, and what HiGHS is given of it."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import highspy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from benchmarks.workloads import synthetic

TAUS = [0.3, 0.4, 0.45]
ESTIMATORS = {
    "plain": {},
    "constraints": {"constraints": ["x1 <= 0.5", "x0 + x2 == 1"]},
    "lasso": {"lasso": 8.0},
    "noncrossing": {"noncrossing": True},
    "all": {"constraints": "x1 <= 0.5", "lasso": 0.5, "noncrossing": True},
}
each_estimator = pytest.mark.parametrize("options", ESTIMATORS.values(), ids=ESTIMATORS)


def fitted(n, **options):
    work = synthetic(n, 3, "crossing")
    return lq.rq_fit(work.X, work.y, TAUS, **options)


def minimised(fits):
    return np.sum(getattr(fits, "penalized_objective", fits.objective))


@each_estimator
@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_each_route_reaches_the_minimum_of_its_linear_program(options, solver):
    fits = fitted(120, solver=solver, weights=np.arange(120) % 4, **options)
    lp = fits.linear_program()
    assert lp.problem.solve(solver="HIGHS") == pytest.approx(minimised(fits), rel=1e-9)
    assert (lp.beta.shape, lp.positive.shape) == ((3, 3), (120, 3))
    if getattr(fits, "joint", False):
        with pytest.raises(lq.InputError, match="on all the fits"):
            fits[0.4].linear_program()
    else:
        least = fits[0.4].linear_program().problem.solve(solver="HIGHS")
        assert least == pytest.approx(minimised(fits[0.4]), rel=1e-9)


def test_a_formula_with_the_options_of_rq():
    engel, formula = lq.datasets.engel(), "foodexp ~ income + offset(income / 10)"
    options = {"tau": 0.3, "weights": "income", "constraints": "income <= 0.2", "lasso": 3}
    fit = lq.rq(formula, engel, **options)
    for lp in (
        lq.linear_program(formula, engel, **options),
        lq.linear_program(formula, data=engel, **options),
        lq.linear_program(formula=formula, data=engel, **options),
    ):
        assert lp.problem.solve(solver="HIGHS") == pytest.approx(fit.penalized_objective, rel=1e-9)
        assert_allclose(lp.beta.value, fit.coef, rtol=1e-9)
    with pytest.raises(lq.InputError, match="a formula and its data"):
        lq.linear_program(formula)


@each_estimator
@pytest.mark.parametrize("n", [300, 20_000])
def test_highs_does_the_work(n, options):
    fits, by_simplex = fitted(n, solver="cvxpy", **options), fitted(n, **options)
    assert minimised(fits) == pytest.approx(minimised(by_simplex), rel=1e-12)
    for fit, other in zip(fits, by_simplex, strict=True):
        assert fit.solver == "cvxpy"
        # Rows that screening missed may join in a few pivots, but the whole LP needs none.
        assert fit.certificate.finishing_pivots == 0 or n > 2_000
        assert fit.certificate.lp_rows == n if n <= 2_000 else 3 < fit.certificate.lp_rows < n
        assert (other.solver, other.certificate.lp_rows) == ("simplex", 0)


@each_estimator
def test_a_fit_names_the_simplex_if_highs_fails(options, monkeypatch):
    expected = minimised(fitted(100, **options))
    monkeypatch.setattr(highspy.Highs, "run", lambda _: highspy.HighsStatus.kError)
    fits = fitted(100, solver="cvxpy", **options)
    assert {(fit.solver, fit.certificate.lp_rows) for fit in fits} == {("simplex", 0)}
    assert minimised(fits) == pytest.approx(expected, rel=1e-12)


def test_the_warning_filters_are_never_touched(monkeypatch):
    fitted(100, solver="cvxpy", constraints="x1 <= 0")  # Imports may add filters of their own.
    before, seen, run = list(warnings.filters), [], highspy.Highs.run
    monkeypatch.setattr(highspy.Highs, "run", lambda h: seen.append(warnings.filters[:]) or run(h))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: fitted(n, solver="cvxpy", constraints="x1 <= 0"), range(50, 56)))
    assert len(seen) >= 18
    assert all(filters == before for filters in [*seen, warnings.filters])


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("taus", [np.arange(0.05, 1, 0.05), np.linspace(0.05, 0.95, 19)])
def test_crossing_quantiles_of_a_response_that_is_mostly_zero(taus, solver):
    data = pd.read_csv(Path(__file__).parents[1] / "hard_cases" / "noncrossing_zeros.csv")
    fits = lq.rq("y ~ ns(inc, 4) + f", data, taus, noncrossing=True, solver=solver)
    assert fits.objective.sum() == pytest.approx(651705.5796579823, rel=1e-12)  # The plain LP's.
    assert fits.crossings().empty
