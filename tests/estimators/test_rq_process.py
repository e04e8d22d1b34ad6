"""rq_process and its result."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import lpquant as lq

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "process.json").read_text())
ENGEL = lq.datasets.engel()


@pytest.fixture(scope="module")
def engel():
    return lq.rq_process("foodexp ~ income", ENGEL)


@pytest.mark.parametrize(
    "case", RECORDED["cases"], ids=lambda case: f"{case['data']}-{bool(case['weights'])}"
)
def test_agrees_with_r_as_a_function_of_tau(case):
    process = lq.rq_process("y ~ .", RECORDED["sets"][case["data"]], weights=case["weights"])
    knots, coef = np.array(case["knots"]), np.array(case["coef"])
    # R explores no further into the tails than 1/2n.
    edge = 0.5 / process.nobs
    inner = np.clip(knots, edge, 1 - edge)
    wide = np.diff(inner) > 1e-9
    middles = (inner[:-1] + inner[1:])[wide] / 2
    np.testing.assert_allclose(process.coef_at(middles).T, coef[:-1][wide], rtol=1e-8)
    np.testing.assert_allclose(process.objective_at(knots[1:-1]), case["objective"][1:-1], 1e-8)

    changes = knots[1:-1][~np.isclose(coef[1:-1], coef[:-2], rtol=1e-10, atol=0).all(axis=1)]
    own = process.breakpoints
    own, changes = (taus[(taus > edge) & (taus < 1 - edge)] for taus in (own, changes))
    np.testing.assert_allclose(own, changes, atol=1e-10)


def test_each_interval_includes_its_start():
    process = lq.rq_process("y ~ 1", {"y": [1.0, 2.0]})
    assert process(0.5).tolist() == [2.0]
    assert process([0.9, 0.1]).to_dict() == {0.1: {"(Intercept)": 1}, 0.9: {"(Intercept)": 2}}
    assert process.objective.to_dict() == {0.0: 0.0, 0.5: 0.5, 1.0: 0.0}
    assert process.tidy().to_numpy().tolist() == [
        [0.0, 0.5, "(Intercept)", 1.0],
        [0.5, 1.0, "(Intercept)", 2.0],
    ]


def test_offsets_factors_zero_weights_and_missing_values_are_as_in_rq():
    data = ENGEL.assign(w=np.arange(235) % 3, g=np.resize(list("abcd"), 235))
    data.loc[5, "income"] = np.nan
    formula, taus = "foodexp ~ log(income) + g + offset(income / 2)", [0.213, 0.771]
    process = lq.rq_process(formula, data, weights="w")
    fits = lq.rq(formula, data, taus, weights="w")
    assert (process.nobs, process.dropped) == (fits.nobs, 1)
    pd.testing.assert_frame_equal(process.coef_at(taus), fits.coef)
    pd.testing.assert_frame_equal(process.predict(tau=taus), fits.predict())
    pd.testing.assert_series_equal(process.predict(data, 0.213), fits[0.213].predict(data))


def test_prediction_defaults_to_every_interval(engel):
    expected = engel.coef.loc["(Intercept)"] + 500 * engel.coef.loc["income"]
    pd.testing.assert_series_equal(engel.predict({"income": [500]}).loc[0], expected.rename(0))


def test_rearrangement_is_the_quantile_function_of_the_predictions(engel):
    new, taus = {"income": [100.0, np.nan]}, [0.1, 0.3, 0.5, 0.7, 0.9]
    steps, lengths = engel.predict(new).loc[0].to_numpy(), np.diff(engel.breakpoints)
    assert (np.diff(steps) < 0).any()
    rearranged = engel.predict(new, taus, rearrange=True)
    expected = np.quantile(steps, taus, weights=lengths, method="inverted_cdf")
    np.testing.assert_allclose(rearranged.loc[0], expected)
    assert rearranged.loc[1].isna().all()


def test_editing_a_result_leaves_the_process_alone():
    process = lq.rq_process("y ~ 1", {"y": [1.0, 2.0]})
    breakpoints, coef = process.breakpoints, process.coef
    breakpoints[:] = coef.iloc[:] = 9.0
    assert process(0.2).tolist() == [1.0]


def test_printing(engel):
    assert "foodexp ~ income" in repr(engel)
    assert "0.560181" in repr(engel)
    small = lq.rq_process("y ~ 0 + `<b>`", {"y": [1.0, 2.0], "<b>": [1, 1]})
    assert "0.5 to 1" in repr(small)
    assert "<b>" not in small._repr_html_()


def test_the_plot_draws_steps(engel):
    (panel,) = engel.plot(terms="income")
    tau, estimate = panel.lines[0].get_xydata().T
    np.testing.assert_allclose(tau, engel.breakpoints.repeat(2)[1:-1])
    np.testing.assert_array_equal(estimate, engel.coef.loc["income"].repeat(2))
    plt.close(panel.figure)


def test_refusals(engel):
    with pytest.raises(lq.InputError, match="1,000,000 cells"):
        lq.rq_process("y ~ x", {"y": np.zeros(500_001), "x": np.arange(500_001)})
    with pytest.raises(lq.InputError, match="between 0 and 1"):
        engel.coef_at(50)
    with pytest.raises(lq.InputError, match="needs tau"):
        engel.predict(rearrange=True)
    with pytest.raises(lq.InputError, match="fewer rows"):
        engel.predict({"income": np.zeros(500_000)})


def test_a_coefficient_that_only_very_light_rows_decide():
    rng, taus = np.random.default_rng(0), [0.13, 0.37, 0.81]
    data = {"a": rng.normal(size=201), "k": np.arange(201) < 41, "y": rng.normal(size=201)}
    weights = np.where(data["k"], 1e-16, 1.0) * rng.uniform(1, 2, 201)
    coef = lq.rq_process("y ~ a + k", data, weights=weights).coef_at(taus)
    np.testing.assert_allclose(coef, lq.rq("y ~ a + k", data, taus, weights=weights).coef, 1e-9)
