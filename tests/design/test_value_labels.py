import json

import numpy as np
import pandas as pd
import pytest

import lpquant as lq

GRADES = {"primary": 8, "lower": 9, "upper": 12, "degree": 16}
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame({"grade": np.tile([8, 9, 12, 16], 10), "y": RNG.normal(size=40)})
LABELLED = PLAIN.assign(grade=pd.Categorical(np.tile(list(GRADES), 10), list(GRADES)))
LABELLED.attrs["value labels"] = json.dumps({"grade": GRADES})


@pytest.mark.parametrize(
    "term",
    [
        "as.numeric(grade)",
        "log(grade)",
        "I(grade == 9)",
        "I(grade > 9)",
        "I(grade %in% c(8, 16))",
        "ifelse(grade < 12, 0, grade)",
        "as.numeric(factor(grade))",
        "grade",
    ],
)
def test_arithmetic_sees_the_numbers_in_the_fit_and_in_new_data(term):
    fit = lq.ols(f"y ~ {term}", LABELLED)
    expected = lq.ols("y ~ factor(grade)" if term == "grade" else f"y ~ {term}", PLAIN)
    np.testing.assert_allclose(fit.coef, expected.coef)
    for new in (["degree", "lower"], [16, 9]):
        np.testing.assert_allclose(fit.predict({"grade": new}), expected.fitted.iloc[[3, 1]])


def test_a_label_can_still_be_named():
    fit = lq.ols('y ~ I(grade == "lower")', LABELLED)
    np.testing.assert_allclose(fit.coef, lq.ols("y ~ I(grade == 9)", PLAIN).coef)


def test_a_column_answers_to_rs_spelling_of_its_name():
    fit = lq.ols("y ~ arm...length", PLAIN.rename(columns={"grade": "arm length"}))
    np.testing.assert_allclose(fit.coef, lq.ols("y ~ grade", PLAIN).coef)


@pytest.mark.parametrize("formula", ["y ~ . - arm.length", "arm.length ~ . - y"])
def test_the_dot_knows_that_spelling_too(formula):
    assert len(lq.ols(formula, PLAIN.rename(columns={"grade": "arm length"})).coef) == 1
