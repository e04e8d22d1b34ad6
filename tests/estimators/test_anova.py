import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

DATA = pd.DataFrame(
    np.random.default_rng(0).normal(size=(151, 4)), columns=["y", "x1", "x2", "x10"]
)


def fit(terms, tau=0.4, data=DATA, **options):
    return lq.rq(f"y ~ {terms}", data, tau, **options)


@pytest.mark.parametrize("test", ["wald", "rank"])
def test_each_model_is_tested_against_the_largest(test):
    large, middle, small = fit("x1 + x2 + x10"), fit("x1 + x2"), fit("x1")
    table = lq.anova(small, large, middle, test=test).table
    assert list(table.index) == ["y ~ x1 + x2", "y ~ x1"]
    assert_allclose(table[1:], lq.anova(large, small, test=test).table)
    assert table["df_num"].tolist() == [1, 2]


@pytest.mark.parametrize("test", ["wald", "rank"])
def test_nesting_is_by_span_and_units_do_not_matter(test):
    expected = lq.anova(fit("x1"), fit("x1 + I(x1^2) + I(x1^3)"), test=test).table
    assert_allclose(lq.anova(fit("x1"), fit("poly(x1, 3)"), test=test).table, expected)
    moved = DATA.assign(x1=2000 + 10 * DATA.x1, y=1e-10 * DATA.y)
    cubic = fit("x1 + I(x1^2) + I(x1^3)", data=moved)
    assert_allclose(lq.anova(fit("x1", data=moved), cubic, test=test).table, expected, rtol=1e-5)


def test_equal_slopes_from_separate_fits_and_from_arrays():
    taus = [0.25, 0.5, 0.75]
    expected = lq.anova(fit("x1 + x2", taus)).table
    assert_allclose(lq.anova(*(fit("x1 + x2", tau) for tau in taus[::-1])).table, expected)
    X = np.column_stack([DATA.x1, np.ones(len(DATA)), DATA.x2])
    assert_allclose(lq.anova(lq.rq_fit(X, DATA.y, taus)).table, expected)


def test_a_statistic_that_cannot_be_estimated_says_why():
    result = lq.anova(fit("x1 + x2 + x10", [0.2, 0.4, 0.6, 0.8]), cluster=DATA.index % 6)
    assert result.table[["statistic", "p_value"]].isna().all(axis=None)
    assert "9 restrictions cannot be tested from 6 clusters" in str(result)
    assert "too far in the tail" in str(lq.anova(fit("x1", [0.5, 0.999])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lq.anova(fit("x1"), fit("x10 + x2")), "not nested"),
        (lambda: lq.anova(fit("x1"), fit("x1")), "not nested"),
        (lambda: lq.anova(fit("x1")), "two or more"),
        (lambda: lq.anova(fit("x1"), DATA), "Expected a fit"),
        (lambda: lq.anova(fit("x1", data=DATA[1:]), fit("x1 + x2")), "different rows"),
        (lambda: lq.anova(fit("x1", data=-DATA), fit("x1 + x2")), "same response"),
        (lambda: lq.anova(fit("x1", weights=DATA.x1**2), fit("x1 + x2")), "same weights"),
        (lambda: lq.anova(fit("x1", 0.5), fit("x1 + x2")), "both tau and the model"),
        (lambda: lq.anova(fit("x1"), lq.ols("y ~ x1 + x2", DATA)), "least squares"),
        (lambda: lq.anova(fit("x1"), fit("x1 + x2"), joint=False), "equal slopes"),
        (lambda: lq.anova(fit("x1"), fit("x1 + x2"), se="rank"), "test='rank'"),
        (lambda: lq.anova(fit("x1"), fit("x1 + x2"), test="rank", se="ker"), "does not apply"),
        (lambda: lq.anova(fit("x1", [0.3, 0.6]), test="rank"), "nested models"),
        (lambda: lq.anova(fit("0 + x1", [0.3, 0.6])), "needs an intercept"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lq.InputError, match=message):
        call()
