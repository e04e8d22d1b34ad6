import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lpquant as lq

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "extensions.json").read_text())
X, y, w, R, r = (np.array(RECORDED[name]) for name in ("X", "y", "w", "R", "r"))
DATA = pd.DataFrame(X[:, 1:], columns=list("abcd")).assign(y=y, w=w)
FORMULA = "y ~ a + b + c + d"
TAUS = np.arange(1, 20) / 20
CROSS = Path(__file__).parents[1] / "hard_cases" / "cross.csv"


@pytest.mark.parametrize("case", RECORDED["constrained"])
def test_constraints_agree_with_r(case):
    weights = w if case["weighted"] else None
    texts = ["a <= 1.5", "b + c >= -0.3", "(Intercept) >= -10"]
    for fit in (
        lq.rq_fit(X, y, case["tau"], weights=weights, constraints=(R, r)),
        lq.rq(FORMULA, DATA, case["tau"], weights=weights, constraints=texts),
    ):
        np.testing.assert_allclose(fit.coef, case["coef"], atol=1e-5)
        assert (fit.solver, fit.certificate.lp_rows) == ("simplex", 0)


@pytest.mark.parametrize("case", RECORDED["lasso"])
def test_the_lasso_agrees_with_r_and_its_zeros_are_exact(case):
    fit = lq.rq(FORMULA, DATA, case["tau"], lasso=case["lasso"])
    np.testing.assert_allclose(fit.coef, case["coef"], atol=2e-5)
    assert (fit.coef == 0).tolist() == (np.abs(case["coef"]) < 1e-5).tolist()
    assert fit.df_model == np.count_nonzero(fit.coef)


@pytest.mark.parametrize(
    ("text", "loosen"), [("a <= {}", 1), ("-2*a >= -2*{}", 2), ("a == {}", 1), ("{} == a", -1)]
)
def test_a_shadow_price_is_the_slope_of_the_minimum(text, loosen):
    fit, moved = (lq.rq(FORMULA, DATA, constraints=text.format(cap)) for cap in (1.0, 1.000001))
    assert fit.coef["a"] == 1.0
    slope = (fit.objective - moved.objective) / 1e-6
    assert fit.constraints["shadow_price"].item() == pytest.approx(slope / loosen, rel=1e-6)


def test_the_fit_and_its_summary_report_the_constraints_and_no_errors():
    fit = lq.rq(FORMULA, DATA, constraints=["-4 <= a <= 1"])
    assert fit.binding == ["a <= 1"]
    assert fit.constraints["slack"].to_dict() == {"-4 <= a": 5.0, "a <= 1": 0.0}
    summary = fit.summary()
    assert summary.table["estimate"].tolist() == fit.coef.tolist()
    assert summary.table.drop(columns="estimate").isna().all(axis=None)
    assert "an inequality binds" in str(summary)
    assert all("Binding: a <= 1 (shadow price" in str(shown) for shown in (fit, summary))


def test_only_the_constraints_in_conflict_are_named():
    with pytest.raises(lq.InfeasibleError, match=r"conflict: a >= 1; b == 2; a \+ b <= 2.5\. No"):
        lq.rq(FORMULA, DATA, constraints=["a >= 1", "c <= 0", "b == 2", "a + b <= 2.5"])


def test_decimals_that_conflict_only_by_rounding_are_feasible():
    fit = lq.rq(FORMULA, DATA, constraints=["a >= 0.1", "b >= 0.2", "a + b <= 0.3"])
    assert fit.coef[["a", "b"]].tolist() == [0.1, 0.2]


def test_an_equality_identifies_a_full_set_of_dummies_but_an_inequality_does_not():
    data = DATA.assign(up=(DATA.a > 0) * 1.0, down=(DATA.a <= 0) * 1.0)
    fit = lq.rq("y ~ up + down", data, 0.31, constraints="up + down == 0")
    np.testing.assert_allclose(fit.fitted, lq.rq("y ~ up", data, 0.31).fitted)
    with pytest.raises(lq.CollinearError):
        lq.rq("y ~ up + down", data, constraints="up >= 0")


def test_uniqueness_is_judged_under_the_constraints():
    def unique(text):  # Every value from 2 to 3 is a median.
        return lq.rq_fit(np.ones(4), [1, 2, 3, 4], constraints=text).unique

    assert [unique("x0 <= 2"), unique("x0 <= 2.5"), unique("x0 == 2.5")] == [True, False, True]


def test_the_forms_of_lasso_agree():
    forms = [9, [9] * 4, [0, 9, 9, 9, 9], dict.fromkeys("dcba", 9), pd.Series(9, list("badc"))]
    coefs = [lq.rq(FORMULA, DATA, lasso=form).coef.tolist() for form in forms]
    assert all(coef == coefs[0] for coef in coefs)


def test_the_intercept_is_free_wherever_it_stands_and_nothing_else_is():
    assert lq.rq_fit(X[:, ::-1], y, 0.31, lasso=1e9).coef.tolist() == [0] * 4 + [np.sort(y)[24]]
    assert not lq.rq("y ~ 0 + a + b", DATA, lasso=1e9).coef.any()


def test_a_fit_survives_pickling():
    fit = lq.rq(FORMULA, DATA, lasso=9, constraints="a <= 1")
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_an_edit_to_a_large_matrix_is_noticed():
    large = np.tile(X, (100, 1))
    fit = lq.rq_fit(large, np.tile(y, 100), lasso=9)
    large[5, 2] += 1
    with pytest.raises(lq.InputError, match="has been changed"):
        fit.predict()


def test_no_penalty_is_the_plain_fit_with_its_errors():
    plain, fit = lq.rq(FORMULA, DATA), lq.rq(FORMULA, DATA, lasso=0)
    pd.testing.assert_frame_equal(fit.summary().table, plain.summary().table)


def test_a_wide_fit_prints_summarises_and_predicts():
    wide = np.random.default_rng(0).normal(size=(12, 40))
    fits = lq.rq_fit(wide, y[:12], [0.3, 0.6], lasso=2)
    assert "Lasso penalty" in repr(fits)
    assert fits.summary().table["std_error"].isna().all()
    np.testing.assert_allclose(fits.predict(wide), fits.fitted, atol=1e-12)
    np.testing.assert_allclose(fits.fitted + fits.residuals, np.tile(y[:12, None], 2))


@pytest.mark.parametrize(
    "options", [{"lasso": 5}, {"constraints": "a <= 1"}, {"noncrossing": True}]
)
def test_a_row_of_weight_zero_is_absent(options):
    data = DATA.assign(w=w * (DATA.index % 3 > 0))
    fits = [lq.rq(FORMULA, d, TAUS[::3], weights="w", **options) for d in (data, data[data.w > 0])]
    pd.testing.assert_frame_equal(fits[0].coef, fits[1].coef)


def test_quantiles_that_cross_are_put_in_order_at_a_cost():
    separate, joint = (lq.rq("y ~ a + b", DATA, TAUS, noncrossing=flag) for flag in (False, True))
    assert len(separate.crossings()) > 0
    assert joint.crossings().empty
    assert joint.objective.sum() > separate.objective.sum()
    assert {fit.solver for fit in joint} == {"simplex"}
    assert joint.summary().table["std_error"].equals(separate.summary().table["std_error"])


def test_quantiles_that_do_not_cross_are_the_separate_fits():
    separate, joint = (lq.rq("y ~ a", DATA, [0.1, 0.9], noncrossing=flag) for flag in (False, True))
    assert not joint.joint
    pd.testing.assert_frame_equal(joint.summary().table, separate.summary().table, check_exact=True)


def test_the_hard_case_ends_with_no_crossing():
    assert lq.rq("y ~ x", pd.read_csv(CROSS), TAUS, noncrossing=True).crossings().empty


def test_a_joint_fit_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("lpquant.solvers.extensions.joint.MOST_JOINT_COLUMNS", 9)
    with pytest.raises(lq.InputError, match="Use fewer tau"):
        lq.rq(FORMULA, DATA, TAUS, noncrossing=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noncrossing": True}, "needs several quantiles"),
        ({"noncrossing": "yes"}, "True or False"),
        ({"lasso": 1, "solver": "br"}, "plain fit only"),
        ({"lasso": 1, "solver": "fn"}, "solver must be one of"),
        ({"lasso": -1}, "not negative"),
        ({"lasso": True}, "size of the penalty"),
        ({"lasso": [1, 2]}, "each of the 5 terms"),
        ({"lasso": [1] * 5}, "intercept is never penalised"),
        ({"lasso": {"e": 1}}, "not a term"),
        ({"constraints": (R[:, 1:], r)}, "a column for each of the 5 terms"),
        ({"constraints": (R, r[1:])}, "r needs as many values"),
        ({"constraints": (R * np.nan, r)}, "NaN"),
        ({"constraints": R}, "a pair"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq(FORMULA, DATA, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_joint_fit_under_constraints_that_tie_huge_and_tiny_columns(seed):
    rng, n = np.random.default_rng(seed), 1_500
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 2)) * [1e9, 1e-9]])
    y, taus = rng.normal(size=n) * np.exp(rng.normal(size=n)), [0.1, 0.2, 0.25, 0.3, 0.5, 0.52, 0.9]
    rules = ["x2 >= 0", "x2 >= x1", "x0 + x1 >= 0", "x2 == 0"]
    fits = lq.rq_fit(X, y, taus, constraints=rules, noncrossing=True)
    same = lq.rq_fit(X[:, :2], y, taus, constraints=["x1 <= 0", rules[2]], noncrossing=True)
    assert fits.crossings().empty
    assert fits.objective.sum() == pytest.approx(same.objective.sum(), rel=1e-9)


def test_highs_is_spared_the_tied_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(8_000), rng.normal(size=(8_000, 2)).round()])
    y = (X.sum(axis=1) + np.exp(X[:, 1] / 2) * rng.normal(size=8_000)).round()
    fits, expected = (
        lq.rq_fit(X, y, np.arange(1, 10) / 10, noncrossing=True, solver=solver)
        for solver in ("cvxpy", "simplex")
    )
    assert fits.objective.sum() == pytest.approx(expected.objective.sum(), rel=1e-12)
    assert (
        0 < max(fit.certificate.lp_rows for fit in fits) < 1_000 < max((fits.residuals == 0).sum())
    )


@pytest.mark.parametrize("text", ["income >= 1e308", "1e-320 * income <= 0", "1e200 * income == 1"])
def test_a_constraint_beyond_double_precision_is_refused(text):
    with pytest.raises(lq.InputError, match="too far from 1"):
        lq.rq("foodexp ~ income", lq.datasets.engel(), constraints=text)
