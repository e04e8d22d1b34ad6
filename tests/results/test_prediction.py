from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpquant as lq

ENGEL = lq.datasets.engel()
NEW = pd.DataFrame({"income": [50.0, np.nan, 1000.0]}, index=list("abc"))


@pytest.fixture(scope="module")
def fits():
    return lq.rq("foodexp ~ income", ENGEL, [0.1, 0.5, 0.9])


def test_labels_and_missing_values(fits):
    predicted = fits.predict(NEW, interval="confidence")
    assert predicted["estimate"].equals(fits.predict(NEW))
    assert predicted.loc["b"].isna().all()
    assert_allclose(predicted["estimate"].loc["c"], [1, 1000] @ fits.coef)
    alone = fits[0.5].predict(NEW, interval="confidence")
    assert_allclose(predicted.xs(0.5, axis=1, level="tau"), alone)
    assert fits.predict(NEW[:0], interval="confidence").shape == (0, 9)


def test_without_new_data_the_rows_are_those_of_the_fit():
    data = ENGEL.assign(w=ENGEL.index % 3)
    fit = lq.rq("foodexp ~ log(income) + offset(income)", data, weights="w")
    assert_allclose(fit.predict(), fit.fitted)
    assert_allclose(fit.predict(interval="confidence"), fit.predict(data, interval="confidence"))


@pytest.mark.parametrize("options", [{}, {"se": "boot", "seed": 3}, {"cluster": ENGEL.index % 40}])
def test_the_interval_at_zero_is_that_of_the_intercept(options):
    fit = lq.rq_fit(np.column_stack([np.ones(235), ENGEL.income]), ENGEL.foodexp)
    predicted = fit.predict([[1, 0]], interval="confidence", level=0.8, **options)
    expected = fit.summary(level=0.8, **options).table[predicted.columns]
    assert_allclose(predicted, expected[:1])


def test_rearranging_sorts(fits):
    plain = fits.predict(NEW, interval="confidence")
    ordered = fits.predict(NEW, interval="confidence", rearrange=True)
    assert not plain["estimate"].loc["a"].is_monotonic_increasing
    for part in ("estimate", "conf_low", "conf_high"):
        assert_array_equal(ordered[part], np.sort(plain[part], axis=1))
    assert list(fits.crossings(NEW).index) == ["a"]


@pytest.mark.parametrize("unit", [1e-10, 1.0, 1e10])
def test_crossings_against_exact_arithmetic(unit):
    generator = np.random.default_rng(5)
    x, y = generator.normal(size=41), generator.normal(size=41)
    fits = lq.rq("y ~ x", {"x": x, "y": unit * y}, np.arange(1, 20) / 20)
    xs, ys = [Fraction(value) for value in x], [Fraction(value) for value in y]
    lines = [
        [ys[i] + (ys[j] - ys[i]) * (at - xs[i]) / (xs[j] - xs[i]) for at in xs]
        for i, j in (fit.basis for fit in fits)
    ]
    expected = [row for row, at in enumerate(zip(*lines, strict=True)) if list(at) != sorted(at)]
    assert list(fits.crossings().index) == expected
    assert f"cross at {len(expected)} of 41 rows" in str(fits)


def test_quantiles_that_do_not_cross_get_no_note(fits):
    assert fits.crossings().empty
    assert "cross" not in str(fits.summary())


def test_a_row_of_weight_zero_is_no_crossing():
    data = pd.concat([ENGEL.assign(w=1), NEW[:1].assign(foodexp=40, w=0)])
    fits = lq.rq("foodexp ~ income", data, [0.1, 0.9], weights="w")
    assert fits.crossings().empty
    assert list(fits.crossings(data).index) == ["a"]


def test_an_interval_that_cannot_be_estimated_says_why():
    fit = lq.rq("foodexp ~ income", ENGEL, 0.999)
    with pytest.warns(RuntimeWarning, match="too far in the tail") as caught:
        predicted = fit.predict(NEW, interval="confidence")
    assert caught[0].filename == __file__
    assert predicted["conf_low"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0.9}, "no use for level"),
        ({"se": "ker"}, "no use for se"),
        ({"interval": "prediction"}, "two quantiles"),
        ({"interval": "confidence", "se": "rank"}, "coefficients only"),
        ({"rearrange": True}, "several quantiles"),
    ],
)
def test_no_option_is_ignored(fits, options, message):
    with pytest.raises(lq.InputError, match=message):
        fits[0.5].predict(NEW, **options)


def test_an_edited_matrix_is_an_error():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    fit = lq.rq_fit(X, X[::-1, 0])
    X[7, 1] += 1
    for call in (fit.summary, fit.predict):
        with pytest.raises(lq.InputError, match="changed since the fit"):
            call()


def test_an_infinite_value_in_a_new_matrix_is_named():
    fit = lq.rq_fit([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    with pytest.raises(lq.InputError, match="x1 is infinite in row 1"):
        fit.predict([[1, 0], [1, np.inf]])
