"""Absorbed effects, against the same model with dummies, the plain LP and fixest's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lpquant as lq

FORMULA, DUMMIES = "y ~ x + z | id + year", "y ~ x + z + factor(id) + factor(year)"
SLOPES = ["x", "z"]


def make(units=40, rows=7, seed=0, spread=0.0):
    random = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * rows), rows)
    effect, n = random.normal(size=units)[unit], units * rows
    x, z = random.uniform(0, 2, n) + 0.3 * abs(effect), random.normal(size=n)
    y = x - z + effect + np.sin(year) + (1 + spread * x) * random.normal(size=n)
    columns = {"y": y, "x": x, "z": z, "id": unit + 100, "year": year + 2000}
    return pd.DataFrame(columns | {"w": random.uniform(0.5, 2, n), "secret": "hidden-value"})


@pytest.fixture(scope="module")
def data():
    return make().sample(frac=0.9, random_state=0)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_it_is_the_fit_with_dummies(data, weights, solver):
    fits = lq.rq(FORMULA, data, [0.31, 0.77], weights=weights, solver=solver)
    plain = lq.rq(DUMMIES, data, [0.31, 0.77], weights=weights)
    assert fits.objective.tolist() == pytest.approx(plain.objective.tolist(), 1e-12)
    assert fits.unique.all()
    assert np.allclose(fits.coef, plain.coef.loc[SLOPES], rtol=1e-10)
    assert np.allclose(fits.aic, plain.aic)
    assert np.allclose(fits.pseudo_r2, plain.pseudo_r2)
    assert fits.linear_program().problem.solve(solver="HIGHS") == pytest.approx(sum(fits.objective))
    fit = fits[0.31]
    assert fit.effects["year"].iloc[0] == 0.0
    by_hand = data[SLOPES] @ fit.coef + sum(data[f].map(fit.effects[f]) for f in ("id", "year"))
    for fitted in (fit.fitted, fit.predict(), fit.predict(data), data.y - fit.residuals):
        assert np.allclose(fitted, by_hand, rtol=0, atol=1e-12)
    duals = (fit.dual - 0.69) * (data.w if weights else 1.0)
    assert duals.groupby(data.id).sum().abs().max() < 1e-12


@pytest.mark.parametrize(
    "relabel",
    [
        lambda ids: ids.map("unit {}".format),
        lambda ids: ids.astype("category"),
        lambda ids: ids.astype("Int64") * 10**15,
        lambda ids: (ids - 120).astype("int8") * 6,
        lambda ids: ids / 7,
        lambda ids: pd.to_datetime(ids, unit="D"),
        lambda ids: ids.map(lambda own: own if own % 2 else f"{own}"),
        lambda ids: ids.map(lambda own: (own // 5, own % 5)),
    ],
)
def test_labels_of_any_type(data, relabel):
    other = data.assign(id=relabel(data.id))
    fit, plain = lq.rq(FORMULA, other, 0.31), lq.rq(FORMULA, data, 0.31)
    assert np.allclose(fit.predict(other[:9]), plain.fitted[:9])
    assert set(fit.effects["id"].index) == set(other.id)


def test_combinations_nesting_and_the_dot(data):
    data = data.assign(region=data.id % 3, cell=data.id % 3 * 10_000 + data.year)
    fit = lq.rq("y ~ . - w - secret - cell | id + year + region^year + factor(region)", data, 0.31)
    assert list(fit.coef.index) == SLOPES
    assert fit.objective == pytest.approx(lq.rq("y ~ x + z | id + cell", data, 0.31).objective)
    assert fit.effects["region^year"].index.names == ["region", "year"]
    assert not fit.effects["region"].any()
    assert np.allclose(fit.predict(data), fit.fitted)


def test_missing_values_zero_weights_and_offsets(data):
    holes = data.assign(
        id=data.id.where(data.id != 100), w=data.w * (data.id != 101) * (data.x < 2)
    )
    fit = lq.rq("y ~ x + offset(z) | id + year", holes, 0.31, weights="w")
    clean = lq.rq("I(y - z) ~ x | id + year", holes.dropna().query("w > 0"), 0.31, weights="w")
    assert fit.objective == pytest.approx(clean.objective)
    assert fit.dropped == (data.id <= 101).sum()
    assert np.allclose(fit.fitted, fit.predict(data[data.id > 101]))
    assert np.allclose(fit.fitted + fit.residuals, data.y[data.id > 101])


def test_predictions_that_the_fit_cannot_make(data):
    fit, row = lq.rq(FORMULA, data), {"x": [1.0], "z": [0.0], "year": [2001]}
    assert fit.predict(row | {"id": [105.0]})[0] == fit.predict(row | {"id": ["105"]})[0]
    assert np.isnan(fit.predict(row | {"id": [None]})[0])
    with pytest.raises(lq.InputError, match="id has the level '7' in row 0, which the fit did not"):
        fit.predict(row | {"id": [7]})
    with pytest.raises(lq.InputError, match="no intervals"):
        fit.predict(interval=True)
    apart = lq.rq(FORMULA, data.assign(year=data.year + 10 * (data.id > 120)))
    assert apart.effects["year"][[2000, 2010]].tolist() == [0.0, 0.0]
    with pytest.raises(lq.InputError, match="No rows of the fit link"):
        apart.predict(row | {"id": [130]})


@pytest.mark.parametrize("fit", [lq.rq, lq.ols, lq.mmqr])
@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("log(id)", r"log\(id\) does not vary within id"),
        ("I(year - id/3)", r"effects of id and year absorb I\(year"),
        ("I(x + id/3)", r"linear combination of x and the effects"),
    ],
)
def test_an_absorbed_regressor_is_named(data, fit, term, message):
    with pytest.raises(lq.CollinearError, match=message):
        fit(f"y ~ x + z + {term} | id + year", data)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: lq.rq(FORMULA, data, constraints="x <= 0"),
        lambda data: lq.rq(FORMULA, data, [0.2, 0.8], noncrossing=True),
        lambda data: lq.rq(FORMULA, data, solver="br"),
        lambda data: lq.rq_by(FORMULA, data, "secret"),
        lambda data: lq.rq_process(FORMULA, data),
        lambda data: lq.lasso_path(FORMULA, data),
    ],
)
def test_what_cannot_absorb_says_so(data, call):
    with pytest.raises(lq.InputError, match=r"factor\(id\)"):
        call(data)


@pytest.mark.parametrize("formula", ["y ~ x | id | z", "y ~ x | id*year", "y ~ x + (1 | id)"])
def test_other_uses_of_the_bar_are_refused(data, formula):
    with pytest.raises(lq.FormulaError, match="not supported"):
        lq.rq(formula, data)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares(data, weights):
    fit, plain = lq.ols(FORMULA, data, weights=weights), lq.ols(DUMMIES, data, weights=weights)
    assert (fit.r2, fit.adj_r2) == pytest.approx((plain.r2, plain.adj_r2))
    assert np.allclose(fit.predict(data), plain.fitted)
    for se in ("iid", "hc0", "robust"):
        assert np.allclose(fit.summary(se).table, plain.summary(se).table.loc[SLOPES])
    # fixest leaves the effects that lie within the clusters out of the count of coefficients.
    theirs, n = plain.summary("cluster", cluster="id").table["std_error"][SLOPES], len(data)
    expected = theirs * np.sqrt((n - len(plain.coef)) / (n - 2 - 7))
    assert np.allclose(fit.summary("cluster").table["std_error"], expected)


@pytest.mark.parametrize("lasso", [{"id": 1.5}, {"id": 1.5, "year": 4, "z": 30}, 20])
def test_the_lasso_reaches_the_plain_lp(data, lasso):
    fit = lq.rq(FORMULA, data, 0.4, lasso=lasso, weights="w")
    plain = lq.linear_program(FORMULA, data, 0.4, lasso=lasso, weights="w").problem
    assert fit.penalized_objective == pytest.approx(plain.solve(solver="HIGHS"), 1e-10)
    assert np.allclose(fit.predict(data), fit.fitted)
    assert ("(Intercept)" in fit.coef) == (fit.lasso["year"] > 0)


def test_effects_shrunk_to_zero_leave_the_pooled_fit(data):
    fit = lq.rq("y ~ x + log(id) | id", data, 0.31, lasso={"id": 1e3})
    assert not fit.effects["id"].any()
    assert np.allclose(fit.coef, lq.rq("y ~ x + log(id)", data, 0.31).coef)
    assert fit.summary(draws=10).table["std_error"].notna().all()


def test_the_sandwich_agrees_with_the_bootstrap_over_units():
    fit = lq.rq(FORMULA, make(300, 6), 0.7)
    summary, resampled = fit.summary(), fit.summary("boot", bootstrap="xy", draws=100)
    assert "300 clusters by id" in summary.to_text()
    assert "biased" in summary.to_text()
    assert np.allclose(summary.table["std_error"], resampled.table["std_error"], rtol=0.25)
    scaled = lq.rq("I(1e30 * y) ~ x + z | id + year", make(300, 6)[::-1], 0.7).summary()
    assert np.allclose(scaled.table["statistic"], summary.table["statistic"], rtol=1e-3)


def test_tables_tests_plots_and_pickles(data):
    fits, pooled = lq.rq(FORMULA, data, [0.25, 0.75]), lq.rq("y ~ x + z", data)
    (line,) = [
        own for own in lq.regression_table(fits, pooled).to_text().splitlines() if "id eff" in own
    ]
    assert line.split()[2:] == ["Yes"] * 3 + ["No"] * 2
    t = fits[0.25].summary().table.loc["z", "statistic"]
    smaller = lq.rq("y ~ x | id + year", data, 0.25)
    assert lq.anova(smaller, fits[0.25]).table["statistic"].iloc[0] == pytest.approx(t**2, 0.05)
    assert lq.anova(fits).table["df_num"].tolist() == [2]
    with pytest.raises(lq.InputError, match="absorb the same factors"):
        lq.anova(lq.rq("y ~ x", data, 0.25), fits[0.25])
    assert len(fits.crossings()) == (fits.fitted[0.25] > fits.fitted[0.75] + 1e-9).sum()
    assert [panel.get_title() for panel in fits.plot()] == SLOPES
    stored = pickle.dumps(fits.summary())
    assert b"hidden-value" not in stored
    assert pickle.loads(stored).fit.summary().table.equals(fits.summary().table)


def test_compare_and_check(data):
    fit, table = lq.rq(FORMULA, data, 0.31), lq.compare(FORMULA, data, 0.31).table.loc[0.31]
    assert table.loc["lp", "check_loss"] == pytest.approx(fit.objective)
    assert table.loc["bfgs", "coef_gap"] < 0.01
    assert table.loc["ols", "squared_loss"] == pytest.approx(lq.ols(FORMULA, data).objective)
    assert lq.check(FORMULA, data, fit.coef, 0.31).verdict == "same optimum"
    assert lq.check(FORMULA, data, fit.coef.round(4), 0.31).verdict == "equal to the digits given"
    wrong = lq.check(FORMULA, data, [1.5, -1.0], 0.31)
    held = lq.rq("I(y - 1.5*x + z) ~ factor(id) + factor(year)", data, 0.31)
    assert not wrong.optimal
    assert wrong.excess_loss == pytest.approx(held.objective - fit.objective)


def test_the_command_line(data, tmp_path):
    from lpquant.cli import app

    data.assign(id=data.id.map("u{}".format)).to_csv(path := tmp_path / "panel.csv", index=False)
    result = CliRunner().invoke(app, ["fit", str(path), FORMULA, "--tau", "0.31"])
    assert f"{lq.rq(FORMULA, data, 0.31).objective:.8f}"[:9] in result.output
    assert "clusters by id" in result.output


def test_the_jackknife_is_its_formula_and_lessens_the_bias():
    data = make(3_000, 8, spread=1.0).sample(frac=1, random_state=0)
    fit, truth = lq.rq(FORMULA, data, 0.8), 1 + 0.8416
    halves = [lq.rq(FORMULA, data[(data.year < 2004) == own], 0.8).coef for own in (True, False)]
    corrected = fit.jackknife("year").coef
    assert np.allclose(corrected, 2 * fit.coef - sum(halves) / 2, atol=1e-3)
    assert abs(corrected["x"] - truth) < 0.6 * abs(fit.coef["x"] - truth)


@pytest.mark.parametrize("weights", [None, "w"])
def test_mmqr_is_two_least_squares_and_a_quantile(data, weights):
    fit = lq.mmqr(FORMULA, data, [0.2, 0.7], weights=weights)
    location = lq.ols(DUMMIES, data, weights=weights)
    scale = lq.ols(DUMMIES, data.assign(y=location.residuals.abs()), weights=weights)
    q = lq.quantile(location.residuals / scale.fitted, 0.7, weights=data.w if weights else None)
    assert np.allclose(fit.coef[0.7], (location.coef + q * scale.coef)[SLOPES])
    assert np.allclose(fit.predict(data)[0.7], location.fitted + q * scale.fitted)
    plain = lq.mmqr(DUMMIES, data, [0.2, 0.7], weights=weights).summary(cluster="id").table
    assert lq.regression_table(fit).body.shape[1] == 3
    errors = fit.summary().table["std_error"]
    assert np.allclose(errors, plain["std_error"][errors.index])
