"""The process is optimal at every tau, on data of every kind."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lpquant as lq
from lpquant.solvers.dense.process import solve_process
from lpquant.solvers.loss import check_loss
from lpquant.solvers.problem import Problem


def sample(seed, n, p, kind="continuous"):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    y = X[:, -1] + rng.normal(size=n)
    outliers = np.append([1e12, -1e12], y[2:])
    years = rng.integers(1990, 2020, (n, 1)) ** np.arange(4.0)
    return {
        "continuous": (X, y),
        "integers": (X.round(), y.round()),
        "tenths": (X.round(), y.round() * 0.1),
        "mostly zero": (X, np.maximum(y - 1, 0)),
        "constant": (X, np.full(n, 3.0)),
        "outliers": (X, outliers),
        "no intercept": (X[:, 1:].round(), y),
        "rare level": (np.column_stack([X, np.arange(n) < 2]), y),
        "cubic in years": (years, y),
    }[kind]


def assert_matches_single_fits(X, y, weights=None):
    knots, coef, objective = solve_process(Problem(X, y, weights))
    assert (knots[0], knots[-1]) == (0, 1)
    assert (np.diff(knots) > 0).all()
    assert (coef[1:] != coef[:-1]).any(axis=1).all()
    rng = np.random.default_rng(0)
    some = np.append(rng.integers(len(coef), size=8), [0, len(coef) - 1])
    taus = np.append(rng.uniform(size=8), (knots[some] + knots[some + 1]) / 2)
    for fit in lq.rq_fit(X, y, taus, weights=weights):
        own = coef[np.searchsorted(knots, fit.tau) - 1]
        assert np.interp(fit.tau, knots, objective) == pytest.approx(fit.objective, rel=1e-8)
        if fit.unique:
            np.testing.assert_allclose(own, fit.coef, rtol=1e-9, atol=1e-12)
        else:
            assert check_loss(y - X @ own, fit.tau, weights) == pytest.approx(fit.objective)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [40, 1500])
@pytest.mark.parametrize(
    "kind",
    [
        *("continuous", "integers", "tenths", "mostly zero", "constant", "outliers"),
        *("no intercept", "rare level", "cubic in years"),
    ],
)
def test_matches_single_fits(kind, n, weighted):
    weights = np.random.default_rng(1).lognormal(0, 2, n) if weighted else None
    assert_matches_single_fits(*sample(n, n, 3, kind), weights)


@pytest.mark.parametrize(("n", "p"), [(300, 40), (1000, 5), (4, 4), (1, 1)])
def test_shapes(n, p):
    rng = np.random.default_rng(p)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    assert_matches_single_fits(X, rng.normal(size=n))


@pytest.mark.parametrize("seed", range(40))
def test_decimal_ties_leave_no_spurious_breakpoints(seed):
    X, y = sample(seed, 150, 6, "integers")
    whole, tenths = (solve_process(Problem(X, y * unit)) for unit in (1.0, 0.1))
    np.testing.assert_allclose(tenths.knots, whole.knots, atol=1e-11)


@pytest.mark.parametrize("kind", ["continuous", "integers", "no intercept"])
def test_both_neighbours_reach_the_plain_lps_loss_at_a_breakpoint(kind):
    X, y = sample(3, 14, 3, kind)
    knots, coef, objective = solve_process(Problem(X, y))
    for k, tau in enumerate(knots[1:-1]):
        least = lq.linear_program(X, y, tau).problem.solve(solver="HIGHS")
        losses = [objective[k + 1], *(check_loss(y - X @ own, tau) for own in coef[k : k + 2])]
        assert losses == pytest.approx([least] * 3, rel=1e-8)
    assert objective[0] == pytest.approx(check_loss(y - X @ coef[0], 0.0))
    assert objective[-1] == pytest.approx(check_loss(y - X @ coef[-1], 1.0))


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=1, max_size=120))
def test_an_intercept_alone_gives_the_weighted_distribution(rows):
    y, weights = np.array(rows, float).T.copy()
    knots, coef, _ = solve_process(Problem(np.ones((len(y), 1)), y, weights))
    assert coef[:, 0].tolist() == sorted(set(y))
    shares = [weights[y <= value].sum() / weights.sum() for value in coef[:, 0]]
    np.testing.assert_allclose(knots[1:], shares, atol=1e-13)


@given(st.integers(0, 10**6), st.sampled_from([1e-10, 1e10]), st.sampled_from([1e-9, 1e9]))
def test_units_order_and_reflection(seed, y_unit, x_unit):
    X, y = sample(seed, 30, 3)
    units = np.array([1, x_unit, 1 / x_unit])
    plain = solve_process(Problem(X, y))
    changed = solve_process(Problem(X[::-1] * units, -y_unit * y[::-1], np.full(30, x_unit)))
    np.testing.assert_allclose(1 - changed.knots[::-1], plain.knots, atol=1e-12)
    np.testing.assert_allclose(changed.coef[::-1] * units / -y_unit, plain.coef, rtol=1e-8)
    np.testing.assert_allclose(changed.objective[::-1] / (y_unit * x_unit), plain.objective)


def test_memory_grows_with_the_rows_not_their_square():
    problem = Problem(*sample(0, 3000, 2))
    tracemalloc.start()
    try:
        solve_process(problem)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1000 * problem.n
