"""Every route of the sparse solver against the plain LP, and the laws that they must obey."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.panel_problems import Panel, faults, plain_loss
from lpquant import lp
from lpquant.errors import CollinearError
from lpquant.solvers.loss import check_loss
from lpquant.solvers.sparse import normal_equations
from lpquant.solvers.sparse.matrix import MatrixProblem, solve_lasso
from lpquant.solvers.sparse.problem import SparseProblem


def workers(n, levels, seed=0, tau=0.3):
    random = np.random.default_rng(seed)
    codes = [np.unique(random.integers(0, k, n), return_inverse=True)[1] for k in levels]
    X = random.normal(size=(n, 3))
    y = X.sum(axis=1) + sum(np.sin(own) for own in codes) + random.standard_t(3, n)
    return Panel(X, y, None, [own.astype(np.uint32) for own in codes], tau)


def fit(case, solver="auto"):
    return SparseProblem(case.design(), case.y, case.weights, list("abc")).solve(case.tau, solver)


def assert_optimal(case, solution):
    """Strong duality, in plain SciPy."""
    A, duals = case.design().matrix(), solution.dual(case) - (1 - case.tau)
    assert np.abs(duals @ A).max() < 1e-9
    assert check_loss(case.y - A @ solution.coef, case.tau) == pytest.approx(duals @ case.y, 1e-11)
    assert solution.objective == pytest.approx(duals @ case.y, 1e-11)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_all_routes_reach_the_plain_lp_and_agree_on_uniqueness(first):
    assert [fault for seed in range(first, first + 20) for fault in faults(seed)] == []


@pytest.mark.parametrize(
    ("levels", "tau", "solver"),
    [
        ((12, 5_000), 0.5, "simplex"),
        ((5, 40), 0.3, "simplex"),
        ((25_000,), 0.9, "simplex"),
        ((300, 5_000), 0.5, "interior-point"),
    ],
)
def test_large_panels(levels, tau, solver):
    solution = fit(case := workers(50_000, levels, tau=tau))
    assert solution.solver == solver
    assert_optimal(case, solution)


def test_a_large_tied_panel():
    case = workers(20_000, (6, 2_000))
    case = case._replace(X=1.0 * (case.X > 0), y=case.y.round())
    assert_optimal(case, fit(case))


def test_conjugate_gradients(monkeypatch):
    monkeypatch.setattr(normal_equations, "_MOST_OF_GRAPH", 0)
    monkeypatch.setattr(normal_equations, "_EXTRA_ENTRIES", 50)
    solution = fit(case := workers(4_000, (200, 600)))
    assert solution.solver == "interior-point"
    assert_optimal(case, solution)


@pytest.mark.parametrize("levels", [(5, 100), (150, 200)])
def test_vast_effects_offsets_and_outliers_change_nothing(levels):
    case = workers(1_500, levels)
    case = case._replace(X=(case.X * 64).round() / 64, y=(case.y * 1024).round() / 1024)
    plain, unit = fit(case), case.codes[-1]
    far = fit(case._replace(X=case.X + 2.0**30 * unit[:, None], y=case.y + 2.0**40 * (unit == 7)))
    assert far.objective == pytest.approx(plain.objective, 1e-12)
    assert far.coef[:3] == pytest.approx(plain.coef[:3], 1e-10)
    highest = np.argsort(plain.residuals(case))[-3:]
    case.y[highest] = 1e15
    assert fit(case).coef[:3] == pytest.approx(plain.coef[:3], 1e-10)


@pytest.mark.parametrize("levels", [(5, 100), (150, 200)])
def test_a_cubic_in_calendar_years(levels):
    case = workers(1_500, levels)
    age = (10 * case.X[:, :1]).round()
    centred, raw = (fit(case._replace(X=(age + origin) ** [1, 2, 3])) for origin in (0, 2000))
    assert raw.objective == pytest.approx(centred.objective, 1e-11)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([(4, 60), (130, 140)]))
def test_weights_are_repeats_in_any_order(seed, levels):
    case, random = workers(600, levels, seed), np.random.default_rng(seed)
    counts = random.integers(1, 4, 600)
    rows = random.permutation(np.repeat(np.arange(600), counts))
    repeated = Panel(case.X[rows], -case.y[rows], None, [c[rows] for c in case.codes], 0.7)
    weighted = fit(case._replace(weights=1.0 * counts))
    assert weighted.objective == pytest.approx(fit(repeated).objective, 1e-12)


def test_least_squares_is_that_of_the_dummies():
    case = workers(500, (7, 9, 60))
    weights = np.random.default_rng(1).lognormal(size=500)
    coef, residuals = SparseProblem(case.design(), case.y, weights, list("abc")).least_squares()
    A = case.design().matrix().toarray()
    expected = np.linalg.lstsq(A * weights[:, None] ** 0.5, case.y * weights**0.5)[0]
    assert coef[:3] == pytest.approx(expected[:3], 1e-11)
    assert residuals == pytest.approx(case.y - A @ expected, abs=1e-11)
    assert A @ coef == pytest.approx(A @ expected, abs=1e-11)


def test_cvxpy_gets_the_whole_of_a_small_panel():
    solution = fit(case := workers(400, (5, 50)), "cvxpy")
    assert solution.certificate.lp_rows == 400
    assert solution.objective == pytest.approx(plain_loss(case), 1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_any_sparse_matrix_with_and_without_the_lasso(seed):
    random = np.random.default_rng(seed)
    n, p, tau = 150, [10, 40, 600][seed % 3], [0.5, 0.2][seed % 2]
    dummies = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 9)))[:, 1:]
    columns = sparse.random_array((n, p), density=0.08, rng=random)
    X = sparse.hstack([np.ones((n, 1)), dummies, columns.sign() if seed % 4 else columns], "csc")
    y = (X @ random.normal(size=X.shape[1]) + random.normal(size=n)).round(seed % 5 * 3)
    weights, names = random.uniform(0.5, 2, n), list(map(str, range(X.shape[1])))
    for size in [0.0, 0.5, 3.0, 1e3][p > n :]:
        penalty = size * (np.arange(X.shape[1]) > 0)
        if size:
            solution = solve_lasso(X, y, weights, names, penalty, tau)
        else:
            solution = MatrixProblem(X, y, weights, names).solve(tau)
        plain = lp.with_lasso(lp.quantile_regression(X, y, tau, weights), penalty)
        found = check_loss(y - X @ solution.coef, tau, weights) + 0.5 * penalty @ abs(solution.coef)
        assert found == pytest.approx(plain.problem.solve(solver="HIGHS"), 1e-10)


def test_a_repeated_sparse_column_is_named():
    X = sparse.random_array((200, 6), density=0.1, rng=np.random.default_rng(0), format="csc")
    X = sparse.hstack([X, X[:, [1]] - X[:, [4]]], "csc")
    with pytest.raises(CollinearError, match=r"g is .* combination of b, e\."):
        MatrixProblem(X, np.arange(200.0), None, list("abcdefg"))
