"""Adding a huge constant to the response, such as Unix time, moves only the intercept."""

import numpy as np
import pandas as pd
import pytest

import lpquant as lq

EPOCH, TAUS = 1.7e9, [0.13, 0.14, 0.15, 0.16]


@pytest.fixture(scope="module")
def frames():
    rng, n = np.random.default_rng(0), 6_001
    far = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "g": np.arange(n) % 50})
    far["y"] = EPOCH + 0.01 * (far["a"] + np.exp(far["a"] / 2) * rng.normal(size=n))
    return far, far.assign(y=far["y"] - EPOCH)  # That subtraction is exact.


@pytest.mark.parametrize(
    "coef",
    [
        lambda data: lq.rq("y ~ a + b", data, TAUS, constraints="a <= 0.003").coef,
        lambda data: lq.rq("y ~ a + b", data, TAUS, lasso=10).coef,
        lambda data: lq.rq("y ~ a + b", data, TAUS, noncrossing=True).coef,
        lambda data: lq.lasso_path("y ~ a + b", data, lambdas=3).coef,
        lambda data: lq.rq_process("y ~ a + b", data[:1500]).coef_at(TAUS),
    ],
    ids=["constraints", "lasso", "noncrossing", "path", "process"],
)
def test_coefficients(frames, coef):
    far, near = (coef(data).to_numpy() for data in frames)
    np.testing.assert_allclose(far[1:], near[1:], rtol=1e-9)
    np.testing.assert_allclose(far[0], near[0] + EPOCH, rtol=1e-15)


def test_residuals_of_a_penalised_fit(frames):
    far, near = (lq.rq("y ~ a + b", data, lasso=10) for data in frames)
    np.testing.assert_allclose(far.residuals, near.residuals, atol=1e-14)
    np.testing.assert_allclose(far.fitted, near.fitted + EPOCH, rtol=1e-15)


@pytest.mark.parametrize(
    "options", [{}, {"se": "rank"}, {"se": "boot"}, {"se": "boot", "cluster": "g"}]
)
def test_intervals(frames, options):
    far, near = (lq.rq("y ~ a + b", data, 0.37).summary(**options).table for data in frames)
    np.testing.assert_allclose(far[1:], near[1:], rtol=1e-8)
    assert far["conf_low"].iloc[0] == pytest.approx(near["conf_low"].iloc[0] + EPOCH, rel=1e-15)


@pytest.mark.parametrize("solver", ["simplex", "cvxpy"])
@pytest.mark.parametrize("noncrossing", [False, True])
@pytest.mark.parametrize("rows", [400, 6_001])
@pytest.mark.parametrize(
    ("formula", "rules", "lasso"),
    [
        ("y ~ a + b", lambda origin: f"(Intercept) <= {origin - 2**-6!r}", 3),
        ("y ~ 0 + odd + even + a", lambda _: "odd - even >= 0.004", None),
        ("y ~ 0 + odd + even + a + b", lambda origin: f"odd == {origin!r}", {"a": 30, "b": 300}),
    ],
    ids=["bounded intercept", "no intercept", "fixed level"],
)
def test_no_free_intercept(frames, formula, rules, lasso, rows, noncrossing, solver):
    far, near = (
        lq.rq(
            formula,
            data[:rows].assign(odd=data.g % 2, even=1 - data.g % 2),
            TAUS,
            constraints=rules(origin),
            lasso=lasso,
            noncrossing=noncrossing,
            solver=solver,
        )
        for data, origin in zip(frames, (EPOCH, 0.0), strict=True)
    )
    np.testing.assert_allclose(far.penalized_objective, near.penalized_objective, rtol=1e-11)
    np.testing.assert_allclose(far.coef.loc["a"], near.coef.loc["a"], rtol=1e-9)
    np.testing.assert_allclose(far.residuals, near.residuals, atol=1e-13)


@pytest.mark.parametrize("noise", [1e-5, 1e-3])
@pytest.mark.parametrize("missing", [0, 3], ids=["clean", "zeros for missing times"])
def test_a_regressor_that_is_unix_time_too(noise, missing):
    rng = np.random.default_rng(1)
    sent, a = EPOCH + rng.integers(0, 10**5, 500), rng.normal(size=500)
    y = sent + noise * (a + rng.normal(size=500))
    y[:missing] = 0.0
    X = np.column_stack([sent, a])
    far = lq.rq_fit(X, y, 0.4, constraints="x0 >= 1")
    near = lq.rq_fit(X, y - sent, 0.4, constraints="x0 >= 0")
    assert far.coef["x1"] == pytest.approx(near.coef["x1"], rel=1e-9)


@pytest.mark.parametrize("noise", [1.0, 1e-2])
def test_check_passes_the_optimum_and_no_large_excess(frames, noise):
    data = frames[1].assign(y=EPOCH + noise * frames[1]["y"])
    fit = lq.rq("y ~ a + b", data)
    assert lq.check("y ~ a + b", data, fit.coef).verdict == "same optimum"
    assert lq.check("y ~ a + b", data, [f"{value:.15g}" for value in fit.coef])
    for wrong in (np.add(fit.coef, [0.02 * noise, 0, 0]), fit.coef * [1, 3, 1]):
        result = lq.check("y ~ a + b", data, wrong)
        assert result.excess_loss > 0.5 * result.objective
        assert not result
    data["y"] += 0.4
    printed = [f"{value:.6e}" for value in lq.rq("y ~ a + b", data).coef]
    assert not lq.check("y ~ a + b", data, printed)
