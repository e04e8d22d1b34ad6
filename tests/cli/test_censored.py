import io

import numpy as np
import pandas as pd
import pytest

import lpquant as lq

SURV, POWER = "Surv(foodexp, income < 1500) ~ income", "foodexp ~ a * income^b"
GRID, START = np.arange(1, 100) / 100, {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("formula", "typed", "estimator", "options"),
    [
        (SURV, "--method portnoy --grid .01:.99:.01", lq.crq, {"method": "portnoy", "grid": GRID}),
        ("Curv(pmax(foodexp, 400), 400) ~ income", "", lq.crq, {}),
        (
            POWER,
            "--start a=1,b=1 --bound b=.9,inf",
            lq.nlrq,
            {"start": START, "bounds": {"b": (0.9, None)}},
        ),
        ("foodexp ~ SSmicmen(income, Vm, K)", "", lq.nlrq, {}),
    ],
)
def test_the_formula_chooses_the_estimator(run, formula, typed, estimator, options):
    lq.datasets.engel().to_csv("food.csv", index=False)
    fit = estimator(formula, lq.datasets.engel(), **options)
    printed = run(f"fit food.csv '{formula}' {typed} --draws 5 --save m.json -f csv").out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).estimate, fit.coef)
    printed = run("predict m.json food.csv -f csv").out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).estimate, fit.predict())


def test_options_of_other_estimators_are_refused(run):
    assert "--lasso does not apply to crq" in run(f"fit engel '{SURV}' --lasso 1").err
    assert "--method does not apply to rq" in run("fit engel foodexp~income --method powell").err
