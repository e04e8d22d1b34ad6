import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import lpquant as lq
from lpquant import lp
from lpquant.solvers.loss import check_loss

CURVES = json.loads((Path(__file__).parents[1] / "reference" / "censored.json").read_text())[
    "curves"
]
DECAY, DATA, START = CURVES[3]["formula"], pd.DataFrame(CURVES[3]["data"]), CURVES[3]["start"]


@pytest.mark.parametrize("case", CURVES, ids=lambda case: case["formula"])
def test_the_loss_is_not_above_rs(case):
    fits = lq.nlrq(case["formula"], case["data"], case["tau"], start=case["start"])
    for fit, loss in zip(fits, case["loss"], strict=True):
        assert fit.objective == pytest.approx(check_loss(fit.residuals.values, fit.tau), rel=1e-12)
        assert fit.objective <= loss * (1 + 1e-11)


@pytest.mark.parametrize("case", CURVES[:3], ids=lambda case: case["formula"])
@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e9])
def test_curves_start_themselves_in_any_units(case, unit):
    data = pd.DataFrame(case["data"])
    expected = lq.nlrq(case["formula"], data, start=case["start"]).objective
    found = lq.nlrq(case["formula"], {"x": data.x / unit, "y": data.y * unit}).objective
    assert found == pytest.approx(expected * unit, rel=1e-9)


@pytest.mark.parametrize("most", [np.inf, 0.2])
def test_the_plain_program_finds_no_way_down(most):
    fit = lq.nlrq(DECAY, DATA, 0.3, start={"a": 1, "b": 0.1}, bounds={"b": (None, most)})
    (a, b), x = fit.coef, DATA.x.values
    jacobian = np.exp(-b * x)[:, None] * np.column_stack([x**0, -a * x])
    box = np.full(2, -1.0), np.array([1.0, min(1.0, most - b)])
    step = lp.linearised_step(jacobian, fit.residuals.values, 0.3, np.ones(len(x)), *box)
    assert step.problem.solve(solver="HIGHS") == pytest.approx(fit.objective, rel=1e-8)
    assert (b == most) == ("b is at a bound" in str(fit)) == (most == 0.2)


def test_a_linear_curve_is_rqs_fit():
    data = DATA.assign(g=np.where(DATA.index % 2, "one", "two"))
    formula = 'log(y + 9) ~ a + b * x / max(x) + ifelse(g == "two", c, 0)'
    fit = lq.nlrq(formula, data, 0.33, start={"a": 0, "b": 0, "c": 0})
    expected = lq.rq("log(y + 9) ~ I(x / max(x)) + g", data, 0.33)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(data[:3]), expected.predict(data[:3]), rtol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_a_broken_stick_may_end_at_a_kink(seed):
    x = np.repeat(np.arange(11.0), 5)
    data = {
        "x": x,
        "y": 2 * np.maximum(x - 5, 0) + np.random.default_rng(seed).normal(size=55) - (x == 5),
    }
    fit = lq.nlrq("y ~ a + b * pmax(x - k, 0)", data, start={"a": 0, "b": 1, "k": 4.5})
    for k in fit.coef["k"] + np.array([-1e-3, 0, 1e-3]):
        assert fit.objective <= lq.rq(f"y ~ pmax(x - {k}, 0)", data).objective * (1 + 1e-6)


def test_a_function_is_its_formula_and_exact_data_is_fitted_exactly():
    def decay(x, a, b, floor=0.0):
        return floor + a * np.exp(-b * x)

    fit = lq.nlrq(decay, DATA.rename(columns={"y": "mass"}), start=START, response="mass")
    pd.testing.assert_series_equal(fit.coef, lq.nlrq(DECAY, DATA, start=START).coef, rtol=1e-10)
    exact = lq.nlrq(decay, {"x": DATA.x, "y": decay(DATA.x, 3, 0.25)}, start=START)
    np.testing.assert_allclose(exact.coef, [3, 0.25], rtol=1e-12)
    with pytest.raises(lq.InputError, match="function cannot be saved"):
        fit.save("never.json", errors=False)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 99))
def test_weights_are_repeats_in_any_order(seed):
    weights = np.random.default_rng(seed).integers(0, 4, len(DATA))
    repeated = DATA.loc[DATA.index.repeat(weights)].sample(frac=1, random_state=seed)
    expected = lq.nlrq(DECAY, repeated, 0.37, start=START).objective
    fit = lq.nlrq(DECAY, DATA, 0.37, start=START, weights=weights * 1e-8)
    assert fit.objective == pytest.approx(expected * 1e-8, rel=1e-10)


def test_the_result_does_what_rqs_does(tmp_path):
    fits, new = lq.nlrq(DECAY, DATA, [0.25, 0.75], start=START), {"x": [0.0, None]}
    options = {"draws": 10, "cluster": np.arange(80) % 20}
    summary = pickle.loads(pickle.dumps(fits)).summary(**options)
    bands = fits.predict(new, interval=True, **options)
    # At x = 0 the curve is a.
    np.testing.assert_allclose(bands["conf_low"].iloc[0], summary.table.conf_low[:, "a"])
    assert bands.iloc[1].isna().all()
    assert fits.score(DATA).values * 80 == pytest.approx(fits.objective.values)
    assert len(fits.plot().lines) == 2
    pyplot.close("all")
    summary.save(tmp_path / "fit.json")
    loaded = lq.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.predict(new, interval=True), bands)
    assert DECAY in str(loaded[0.25])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (DECAY, {}, "needs start"),
        (DECAY, {"start": [1, 2]}, "must map"),
        (DECAY, {"start": {"a": 1}}, "If it is a parameter"),
        (DECAY, {"start": START | {"c": 1}}, "no parameter"),
        (DECAY, {"start": START, "bounds": {"b": (2, 3)}}, "start of b"),
        (DECAY, {"start": START, "bounds": {"c": (2, 3)}}, "bounds names"),
        (DECAY, {"start": START, "response": "y"}, "applies to a function"),
        ("y ~ log(a - x)", {"start": {"a": 1}}, "not finite in"),
        ("y ~ eval(a) * x", {"start": {"a": 1}}, "cannot take a parameter"),
        ("y ~ a * open(x)", {"start": {"a": 1}}, "not among the functions"),
        ("y ~ a * b * x", {"start": START}, "cannot tell apart the effects of a, b. Try"),
        ("y ~ a * x + 0 * b", {"start": START}, "does not depend on b. Try"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(lq.LpquantError, match=message):
        lq.nlrq(formula, DATA, **options)
