import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import lpquant as lq

R = json.loads((Path(__file__).parents[1] / "reference" / "sampling.json").read_text())
DATA, FORMULA = pd.DataFrame(R["data"]), "y ~ x + z"
SURVEY = {"strata": "stratum", "cluster": "psu"}


def errors(fit, **options):
    return fit.summary(**options).table["std_error"].to_numpy()


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("hac", {"time": "t"}, {"se": "hac", "lags": 4}),
        ("hac_adjusted", {"time": "t", "weights": "w"}, {"lags": 7, "adjust": True}),
        ("driscoll_kraay", {"time": "year", "unit": "firm"}, {"se": "hac", "lags": 2}),
        ("two_way", {}, {"cluster": ["firm", "year"]}),
        ("strata", {"weights": "w"}, SURVEY),
        ("strata_of_rows", {"weights": "w"}, {"strata": "stratum"}),
        (
            "domain",
            {"weights": "w", "subset": "three < 3 | stratum > 6"},
            {"strata": "stratum", "cluster": "three"},
        ),
    ],
)
def test_least_squares_equals_r_in_any_order_of_the_rows(name, rows, options):
    fit = lq.ols(FORMULA, DATA.sample(frac=1, random_state=1), **rows)
    assert_allclose(errors(fit, **options), R["mean"][name], rtol=1e-9)


@pytest.mark.parametrize("kind", R["replicates"])
def test_replicates_equal_r_and_their_type_is_recognised(kind):
    recorded = R["replicates"][kind]
    table = pd.DataFrame(recorded["weights"]).add_prefix("rep")
    fit = lq.rq(FORMULA, DATA.join(table), 0.7, weights="w")
    told = {"replicate_type": kind, "fay": 0.3 if kind == "fay" else None}
    for options in ({"replicates": list(table), **told}, {"replicates": "rep*"}):
        summary = fit.summary(**options)
        assert_allclose(summary.table["std_error"], recorded["quantile"]["errors"], rtol=1e-8)
        assert (summary.df, summary.notes) == (recorded["quantile"]["df"], ())
    assert_allclose(summary.beside().table["std_error"], recorded["mean"]["errors"], rtol=1e-8)
    found = errors(fit, replicates=table.to_numpy(), mse=True)
    assert_allclose(found, recorded["mse"]["errors"], rtol=1e-8)


def test_screened_refits_are_those_of_all_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(30_000), rng.normal(2000, 10, 30_000)])
    y = X[:, 1] + rng.standard_t(3, 30_000)
    # The last weights move the plane far beyond the rows that are kept.
    lines = np.vstack([rng.poisson(1.0, (3, 30_000)), 1.0 + (y > X[:, 1]), 1 + 99 * (y > X[:, 1])])
    lines *= rng.uniform(0.9, 1.1, 30_000)
    expected = [lq.rq_fit(X, y, [0.3, 0.9], weights=line).coefs for line in lines]
    assert_allclose(lq.rq_fit(X, y, [0.3, 0.9]).refitter()(lines), expected, rtol=1e-8)


def test_refits_keep_equalities_and_absorbed_effects():
    weights = np.array(R["replicates"]["fay"]["weights"])
    fixed = lq.rq(FORMULA, DATA, weights="w", constraints="z == 1")
    offset = lq.rq("y ~ x + offset(z)", DATA, weights="w")
    assert_allclose(errors(fixed, replicates=weights)[:2], errors(offset, replicates=weights))
    for fit in (lq.rq, lq.ols):
        absorbed, dummies = (
            errors(fit(f"{FORMULA} {rest}", DATA, weights="w"), replicates=weights)
            for rest in ("| year", "+ factor(year)")
        )
        assert_allclose(absorbed, dummies[1:3], rtol=1e-7)
    assert np.isnan(errors(lq.rq(FORMULA, DATA, weights="w", lasso=1), replicates=weights)).all()


DEPENDENT = [
    ({"time": "t"}, {}),
    ({"time": "t"}, {"se": "hac"}),
    ({"time": "t"}, {"bootstrap": "block", "draws": 30}),
    ({"time": "year", "unit": "firm"}, {}),
    ({"weights": "w"}, SURVEY),
    ({}, {"cluster": ["firm", "year"]}),
]


@pytest.mark.parametrize(("rows", "options"), DEPENDENT)
def test_neither_the_order_of_the_rows_nor_units_matter(rows, options):
    other = DATA.sample(frac=1, random_state=2).assign(x=lambda d: d.x * 1e6, w=lambda d: d.w / 50)
    first, second = (lq.rq(FORMULA, own, [0.31, 0.63], **rows) for own in (DATA, other))
    expected = errors(first, **options) / np.tile([1, 1e6, 1], 2)
    assert_allclose(errors(second, **options), expected, rtol=1e-6)
    assert 0 < lq.anova(first, **options).table["p_value"].item() < 1


@pytest.mark.parametrize(("rows", "options"), DEPENDENT)
def test_other_estimators_gain_them(rows, options):
    for fit in (lq.mmqr(FORMULA, DATA, **rows), lq.rq(f"{FORMULA} | three", DATA, **rows)):
        ratios = errors(fit, **options)[-2:] / errors(lq.rq(FORMULA, DATA, **rows), **options)[1:]
        assert ((ratios > 0.4) & (ratios < 2.5)).all()


def test_what_time_and_unit_make_the_default():
    series, panel = lq.rq(FORMULA, DATA, time="t"), lq.rq(FORMULA, DATA, time="year", unit="firm")
    assert "blocks of time" in str(series.summary())
    assert "blocks of time" in str(series.summary().beside())
    assert "block bootstrap" in str(series.summary(se="boot", draws=10))
    assert_frame_equal(panel.summary().table, lq.rq(FORMULA, DATA).summary(cluster="firm").table)
    assert_frame_equal(series.summary("nid").table, lq.rq(FORMULA, DATA).summary("nid").table)
    assert_frame_equal(pickle.loads(pickle.dumps(series)).summary().table, series.summary().table)
    few = lq.rq(FORMULA, DATA.assign(u=DATA.t % 3, s=DATA.t // 3), time="s", unit="u")
    assert "blocks of time" in str(few.summary())


def test_newey_west_weighs_pairs_by_their_distance_in_time():
    data = DATA[(DATA.t < 100) | (DATA.t > 102)]
    fit = lq.ols("y ~ 1", data, time="t")
    kernel = np.maximum(1 - np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2)) / 6, 0)
    expected = np.sqrt(fit.residuals @ kernel @ fit.residuals) / len(data)
    assert_allclose(errors(fit, lags=5), expected)


def test_the_bootstraps_of_a_mean_tend_to_the_closed_forms():
    survey, series = lq.ols("y ~ 1", DATA, weights="w"), lq.ols("y ~ 1", DATA, time="t")
    found = errors(survey, se="boot", draws=1500, **SURVEY)
    assert_allclose(found, errors(survey, **SURVEY), rtol=0.08)
    assert_allclose(errors(series, block=8, draws=1500), errors(series, lags=7), rtol=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"se": "hac", "cluster": "firm"}, "cluster does not apply with se='hac'"),
        ({"se": "nid", "lags": 3}, "lags applies to se='hac'"),
        ({"lags": -1}, "lags must be a whole number from 0"),
        ({"block": 1000}, "block must be a whole number from 1 to 120"),
        ({"fay": 0.5}, "fay applies to replicates="),
        ({"replicates": ["w", "w"], **SURVEY}, "strata does not apply with replicates="),
        ({"replicates": ["w", "x"]}, "The replicate weight x must hold numbers"),
        ({"replicates": ["three", "year"]}, "times the fit's own"),
        ({"replicates": np.outer(DATA.w, [0.7, 1.1, 1.2])}, "Give replicate_type"),
        ({"replicates": ["w", "w"], "replicate_type": "fay"}, "needs fay="),
        ({"replicates": "rep*"}, "matches 0"),
        ({"strata": "firm", "cluster": "psu"}, "stratum 1 has a single cluster"),
        ({"strata": "stratum", "se": "iid"}, "assumes independent rows"),
        ({"cluster": ["firm", "year", "psu"]}, "one or two"),
    ],
)
def test_no_option_is_ignored(options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq(FORMULA, DATA, weights="w").summary(**options)
