"""Each kind of input that breaks other solvers, judged in rational arithmetic."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from benchmarks.judge import faults
from benchmarks.problems import random_problem
from benchmarks.workloads import synthetic

FILES = Path(__file__).parents[1] / "hard_cases"
ANSWERS = json.loads((FILES / "answers.json").read_text())
each_solver = pytest.mark.parametrize("solver", ["auto", "cvxpy"])


def certified(X, y, tau, solver, weights=None):
    fit = lq.rq_fit(X, y, tau, weights=weights, solver=solver)
    assert faults(fit, X, y, tau, weights) == []
    return fit


def line(n=200):
    work = synthetic(n, 2)
    return work.X, work.y


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_problems(first):
    """`python -m benchmarks.stress --seed N` runs one of them alone."""
    found = {}
    for seed in range(first, first + 50):
        problem = random_problem(seed)
        if len(problem.y) <= 2_000:
            X, y, tau, weights = problem.X, problem.y, problem.tau, problem.weights
            fit = lq.rq_fit(X, y, tau, weights=weights, solver=problem.solver)
            found[seed] = faults(fit, X, y, tau, weights)
    assert {seed: wrong for seed, wrong in found.items() if wrong} == {}


FOUND = {
    288: "wide weights and an outlier in x",
    4755: "a large perfect fit in HiGHS",
    13169: "a plane through an outlier, on a cubic in years",
    13488: "a dual at its bound after R's path on Unix time",
    18170: "full rank under an outlier in x",
    7218: "wide weights on R's path",
    16741: "a light row with an outlier in x",
}


@pytest.mark.parametrize("seed", FOUND, ids=FOUND.values())
def test_problem_that_the_stress_test_found(seed):
    problem = random_problem(seed)
    certified(problem.X, problem.y, problem.tau, problem.solver, problem.weights)


@each_solver
@pytest.mark.parametrize("x_unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("y_unit", [1e-12, 1, 1e12])
def test_units(x_unit, y_unit, solver):
    X, y = line()
    fit = certified(X * [1, x_unit], y * y_unit, 0.75, solver)
    assert_allclose(fit.coef * [1, x_unit] / y_unit, lq.rq_fit(X, y, 0.75).coef, rtol=1e-13)


@each_solver
@pytest.mark.parametrize("n", [120, 20_000])
def test_cubic_in_calendar_years(n, solver):
    rng = np.random.default_rng(n)
    year = rng.integers(1990, 2026, n).astype(float)
    y = np.sin(year / 6) + rng.normal(size=n)
    fit = certified(np.vander(year, 4, increasing=True), y, 0.3, solver)
    assert_allclose(fit.objective, lq.rq_fit(np.vander(year - 2008, 4), y, 0.3).objective, 1e-9)


@each_solver
def test_one_minute_of_unix_time(solver):
    X, y = line()
    stamps = X * [1, 30] + [0, 1.7e9]
    fit = certified(stamps, y, 0.75, solver)
    assert_allclose(fit.coef.iloc[1], lq.rq_fit(stamps - [0, 1.7e9], y, 0.75).coef.iloc[1], 1e-12)


@each_solver
@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("size", [1e15, -1e15, 1e200])
def test_an_outlier_in_y_does_not_move_the_fit(n, size, solver):
    X, y = line(n)
    before = lq.rq_fit(X, y, 0.75)
    y[np.argmax(np.sign(size) * np.asarray(before.residuals))] = size
    assert_allclose(lq.rq_fit(X, y, 0.75, solver=solver).coef, before.coef, rtol=1e-13)


@each_solver
@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("size", [1e6, -1e15])
def test_outlier_in_x(n, size, solver):
    X, y = line(n)
    X[7, 1] = size
    certified(X, y, 0.5, solver)


@each_solver
@pytest.mark.parametrize("n", [40, 20_000])
@pytest.mark.parametrize("tau", [1e-6, 1 - 1e-6])
def test_extreme_tau_gives_an_envelope(n, tau, solver):
    fit = certified(*line(n), tau, solver)
    assert np.all(np.sign(0.5 - tau) * np.asarray(fit.residuals) >= 0)


@each_solver
@pytest.mark.parametrize("n", [60, 20_000])
@pytest.mark.parametrize("levels", [2, 5], ids=["0/1", "rating"])
def test_discrete_data(n, levels, solver):
    table = np.random.default_rng(n).integers(levels, size=(n, 5)).astype(float)
    X = np.column_stack([np.ones(n), table[:, 1:]])
    certified(X, np.minimum(table[:, 0] + table[:, 1], levels - 1), 0.5, solver)


@each_solver
def test_repeated_rows(solver):
    X, y = line(30)
    fit = certified(np.tile(X, (400, 1)), np.tile(y, 400), 0.3, solver)
    assert_allclose(fit.coef, lq.rq_fit(X, y, 0.3).coef, rtol=1e-13)


@each_solver
@pytest.mark.parametrize("p", [1, 2, 7])
def test_as_many_rows_as_columns(p, solver):
    X, y = np.random.default_rng(p).normal(size=(p, p)), np.arange(1.0, p + 1)
    fit = certified(X, y, 0.2, solver)
    assert_allclose(fit.coef, np.linalg.solve(X, y), rtol=1e-11)
    assert (fit.objective, fit.unique) == (0, True)


@each_solver
@pytest.mark.parametrize("coef", [[0, 0], [3, 0], [0.1, 0.7]], ids=["zero", "constant", "line"])
def test_every_row_on_the_plane(coef, solver):
    X, _ = line()
    fit = certified(X, X @ coef, 0.4, solver)
    assert_allclose(fit.coef, coef, rtol=1e-13)
    assert fit.unique


@each_solver
def test_a_level_with_one_row_in_a_sorted_file(solver):
    n, lone = 200_000, 123_457
    X, y = line(n)
    order = np.argsort(y)
    X = np.column_stack([X[order], np.arange(n) == lone])
    assert lone in certified(X, y[order], 0.9, solver).basis


@each_solver
@pytest.mark.parametrize("name", ANSWERS)
def test_file_with_an_exact_answer(name, solver):
    answer = ANSWERS[name]
    data = pd.DataFrame(np.genfromtxt(FILES / f"{name}.csv", delimiter=",", names=True))
    weights = data.pop("w") if "w" in data else None
    fit = lq.rq("y ~ .", data, answer["tau"], weights=weights, solver=solver)
    assert fit.unique == answer["unique"]
    # The files hold decimals, whose rounding to binary moves a perfect fit off its rows.
    rounding = 1e-15 * data["y"].abs().median() * len(data)
    assert_allclose(fit.objective, answer["objective"], rtol=1e-9, atol=rounding)
    if answer["unique"] or solver == "auto":
        assert_allclose(fit.coef, answer["coef"], rtol=1e-9)


@each_solver
@pytest.mark.parametrize("n", [300, 60_000])
def test_a_huge_constant_in_y_moves_only_the_intercept(n, solver):
    rng = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    y = 2.0**40 + X.sum(axis=1) + rng.normal(size=n)
    shifted, centred = (lq.rq_fit(X, y - shift, 0.3, solver=solver) for shift in (0, 2.0**40))
    assert_allclose(shifted.coef[1:], centred.coef[1:], rtol=1e-12)
    assert_allclose(shifted.objective, centred.objective, rtol=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_noise_at_the_level_of_rounding(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(400), rng.normal(size=(400, 5))])
    coef = rng.normal(size=6)
    y = X @ coef + 10.0 ** rng.uniform(-14.5, -12) * rng.normal(size=400)
    assert_allclose(lq.rq_fit(X, y, rng.choice([1e-6, 0.1, 0.5])).coef, coef, atol=1e-11)


def test_a_face_on_which_rounding_picks_the_vertex_of_r():
    """R gives kindB 39963 or 45231, as the unit of age changes. Both are optima, and so is ours."""
    data, formula = pd.read_csv(FILES / "other_vertex.csv"), "y ~ age + rep + kind"
    fit = lq.rq(formula, data)
    assert not fit.unique
    assert_allclose(fit.coef, [170324.1436, -6.767279, -51563.3110, 45231, 82519.0880], rtol=1e-5)
    assert lq.check(formula, data, [170324.1436, -6.767279, -51563.3110, 39962.5740, 82519.0880])
