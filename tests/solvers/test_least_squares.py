from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpquant.errors import InputError
from lpquant.solvers.least_squares import solve_least_squares
from lpquant.solvers.problem import Problem


def fit(X, y, weights=None):
    return solve_least_squares(Problem(X, y, weights)).coef


def exact(X, y, weights=None):
    """The normal equations, by Gauss-Jordan elimination in rational arithmetic."""
    rational = np.vectorize(Fraction, otypes=[object])
    rows = rational(np.column_stack([X, y]))
    system = (rows[:, :-1].T * (1 if weights is None else rational(weights))) @ rows
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize(("low", "high", "degree", "noise"), [(-9, -3, 10, 0.01), (0, 20, 5, 1e7)])
def test_polynomials_as_hard_as_those_of_nist(low, high, degree, noise):
    rng = np.random.default_rng(degree)
    x = rng.uniform(low, high, 60)
    X, y = np.vander(x, degree + 1, increasing=True), np.sin(x) + noise * rng.normal(size=60)
    np.testing.assert_allclose(fit(X, y), exact(X, y), rtol=1e-12)


@given(
    seed=st.integers(0, 10**6),
    centre=st.sampled_from([0.0, 2000.0]),
    unit=st.sampled_from([1e-12, 1.0, 1e12]),
    noise=st.sampled_from([0.0, 1.0, 1e8]),
    weight_unit=st.sampled_from([None, 1e-100, 1.0, 1e100]),
    weight_decades=st.sampled_from([1, 12]),
)
def test_a_cubic_equals_rational_arithmetic(seed, centre, unit, noise, weight_unit, weight_decades):
    rng = np.random.default_rng(seed)
    x = centre + rng.uniform(-20, 20, 15)
    X = np.vander(x, 4, increasing=True) * [1, unit, 1, 1 / unit]
    y = unit * (np.polyval(rng.normal(size=4), x - centre) + noise * rng.normal(size=15))
    weights = weight_unit and weight_unit * 10 ** rng.uniform(-weight_decades, 0, 15)
    np.testing.assert_allclose(fit(X, y, weights), exact(X, y, weights), rtol=1e-11)


def test_one_row_with_nearly_all_the_weight():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(12, 3)), rng.normal(size=12), np.ones(12)
    weights[7] = 1e20
    np.testing.assert_allclose(fit(X, y, weights), exact(X, y, weights), rtol=1e-10)


@pytest.mark.parametrize("size", [1e6, 1e9, 1e13, 1e18])
def test_one_vast_row(size):
    rng = np.random.default_rng(0)
    X, y = np.column_stack([np.ones(20), rng.normal(size=(20, 3))]), rng.normal(size=20)
    X[4, 1:] *= size
    np.testing.assert_allclose(fit(X, y), exact(X, y), rtol=1e-11)


def test_an_exact_zero_is_zero():
    X = np.vander(np.random.default_rng(1).normal(size=30), 3, increasing=True)
    assert fit(X, np.full(30, 0.1)).tolist() == [0.1, 0, 0]
    assert fit(X, np.zeros(30)).tolist() == [0, 0, 0]


def test_blocks_give_the_answer_of_their_one_pattern_on_any_threads(monkeypatch):
    rng = np.random.default_rng(2)
    X, y = np.vander(2000 + rng.normal(size=20), 3), rng.normal(size=20)
    answers = []
    for threads in "13":
        monkeypatch.setenv("LPQUANT_NUM_THREADS", threads)
        answers.append(fit(np.repeat(X, 6000, axis=0), np.repeat(y, 6000)))
    np.testing.assert_array_equal(*answers)
    np.testing.assert_allclose(answers[0], exact(X, y), rtol=1e-12)


def test_a_response_whose_square_overflows_is_refused():
    with pytest.raises(InputError, match="Rescale"):
        fit(np.ones((3, 1)), np.array([1e200, 0, 1]))
