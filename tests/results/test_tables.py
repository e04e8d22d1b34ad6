import json

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import lpquant as lq

ENGEL = lq.datasets.engel().assign(town=np.arange(235) % 30)
SIDES = ENGEL.assign(side=list("abcbc") * 47)
FORMULA = "foodexp ~ income"


def test_every_fit_has_the_same_tidy_columns():
    fits = [lq.rq(FORMULA, ENGEL), lq.rq(FORMULA, ENGEL, [0.1, 0.9]), lq.ols(FORMULA, ENGEL)]
    frames = [fit.tidy() for fit in fits]
    assert {tuple(frame.columns[:4]) for frame in frames} == {
        ("tau", "term", "estimate", "std_error")
    }
    assert [len(frame) for frame in frames] == [2, 4, 2]


def test_quantiles_stand_beside_least_squares():
    table = lq.regression_table(lq.rq(FORMULA, ENGEL, [0.1, 0.5]), stars=True)
    assert list(table.body.columns) == ["τ = 0.1", "τ = 0.5", "OLS"]
    # R gives 0.56018 (0.02828) for the median and 0.48518 (0.05199) for the mean.
    assert table.body.iloc[2:4, 1:].to_numpy().tolist() == [
        ["0.5602***", "0.4852***"],
        ["(0.02828)", "(0.05199)"],
    ]
    assert "nid" in table.to_latex()


def test_clusters_reach_least_squares_too():
    fit = lq.rq(FORMULA, ENGEL)
    rows = json.loads(lq.regression_table(fit, cluster="town").to_json())
    expected = [one.tidy(cluster="town")["std_error"] for one in (fit, lq.ols(FORMULA, ENGEL))]
    assert [row["std_error"] for row in rows] == np.concatenate(expected).tolist()


def test_columns_are_told_apart():
    low, high = (lq.rq(FORMULA, ENGEL, tau) for tau in (0.1, 0.9))
    other = lq.rq("log(foodexp) ~ income", ENGEL, 0.1)

    def headers(*fits, **options):
        return list(lq.regression_table(*fits, **options).body.columns)

    assert headers([low, high]) == ["τ = 0.1", "τ = 0.9", "OLS"]
    assert headers(low, other) == ["(1) τ = 0.1", "(2) OLS", "(3) τ = 0.1", "(4) OLS"]
    assert headers(low, other, labels=["Levels", "Logs"], ols=False) == ["Levels", "Logs"]
    assert "log(foodexp)" in repr(lq.regression_table(low, other))


def test_terms_are_chosen_ordered_and_labelled():
    fit = lq.rq("foodexp ~ income + I(income^2) + side", SIDES)
    terms = {"side": "Side", "I( income ^ 2 )": "Square", "income": None}
    shown = lq.regression_table(fit, terms=terms, ols=False).data
    assert shown["term"].tolist() == ["Side: b", "Side: c", "Square", "income"]
    assert shown["estimate"].tolist() == fit.coef.iloc[[3, 4, 2, 1]].tolist()
    panels = fit.plot(terms=terms, omit="sideb")
    assert [panel.get_title() for panel in panels] == ["Side: c", "Square", "income"]
    assert panels[0].lines[0].get_ydata() == fit.coef["sidec"]
    assert (
        panels[0].lines[1].get_ydata()[0]
        == lq.ols(fit.model.design.spec.formula, SIDES).coef["sidec"]
    )
    pyplot.close("all")


def test_omitted_controls_are_named_at_the_foot():
    fits = [lq.rq(formula, SIDES) for formula in (FORMULA, f"{FORMULA} + side")]
    table = lq.regression_table(fits, omit="side", ols=False, decimals=2, title="Food & pay")
    assert table.body.loc["side"].tolist() == ["No", "Yes"]
    assert table.body.iloc[2:4, 0].tolist() == ["0.56", "(0.03)"]
    assert "sideb" not in repr(table)
    assert "\\caption{Food \\& pay}\n\\label{tab:food}" in table.to_latex(label="tab:food")
    with pytest.raises(lq.InputError, match="label"):
        table.to_latex(label="}\\input{x")


def test_notes_speak_to_a_papers_reader():
    fits = lq.rq(FORMULA, ENGEL, [0.5, 0.52, 0.54, 0.56])
    assert "cross at" in repr(lq.regression_table(fits))
    assert "crossings()" not in repr(lq.regression_table(fits))
    assert lq.regression_table(fits, notes="Belgium, 1857.").notes[1:] == ["Belgium, 1857."]


def test_a_summary_keeps_its_own_errors():
    fit, options = lq.rq(FORMULA, ENGEL), {"se": "boot", "draws": 20, "cluster": "town"}
    summary = fit.summary(**options)
    assert repr(lq.regression_table(summary)) == repr(lq.regression_table(fit, **options))
    with pytest.raises(lq.InputError, match="se does not apply"):
        lq.regression_table(summary, se="ker")


@pytest.mark.parametrize(
    "wrong",
    [
        {"labels": ["a", "b"]},
        {"se": "rank"},
        {"ols": False, "ols_se": "robust"},
        {"terms": 3},
        {"terms": {"income": "a", "(Intercept)": "a"}},
        {"omit": ["income", "(Intercept)"]},
        {"decimals": -1},
        {"digits": 2, "decimals": 2},
    ],
)
def test_refusals(wrong):
    with pytest.raises(lq.InputError, match=list(wrong)[-1]):
        lq.regression_table(lq.rq(FORMULA, ENGEL), **wrong)


def test_maketables_reads_fits():
    maketables = pytest.importorskip("maketables")
    fit = lq.rq(FORMULA, ENGEL)
    table = maketables.ETable([fit, lq.ols(FORMULA, ENGEL)]).df
    median, mean = table.loc[("coef", "income")]
    assert (median.split(), mean.split()) == (["0.560***", "(0.028)"], ["0.485***", "(0.014)"])
    assert table.loc[("stats", "Observations")].tolist() == ["235", "235"]
    assert_allclose(fit.__maketables_coef_table__["se"], [19.25066, 0.02828], rtol=2e-4)


def test_omit_takes_labels_and_no_zero_has_a_sign():
    fits = [
        lq.rq(f"foodexp ~ I(-income * 1e6){more}", SIDES) for more in ("", "+side", "+side+town")
    ]
    omit = {"side": "Controls", "town": "Controls"}
    body = lq.regression_table(fits, omit=omit, ols=False, decimals=3).body
    assert body.loc["Controls"].tolist() == ["No", "Some", "Yes"]
    assert body.iloc[2].tolist() == ["0.000"] * 3


def test_what_one_fit_has_the_others_lack():
    plain, other = lq.rq(FORMULA, ENGEL), lq.rq(FORMULA, ENGEL, weights=ENGEL.town + 1)
    other.measures = lambda: [{"Town effects": "Yes"}]
    body = lq.regression_table(plain, other, ols=False).body
    assert body.index[4:7].tolist() == ["Town effects", "Weighted", "N"]
    assert body.iloc[4:6].to_numpy().tolist() == [["No", "Yes"], ["No", "town"]]


def test_the_long_layout_is_the_wide_one_turned():
    fits = {"A": lq.rq(FORMULA, ENGEL, [0.1, 0.5]), "B": lq.rq(FORMULA, ENGEL[:99], [0.5, 0.9])}
    wide, long = (lq.regression_table(fits, stars=True, layout=way) for way in ("wide", "long"))
    assert long.body.index[::2].tolist() == ["τ = 0.1", "τ = 0.5", "τ = 0.9", "OLS", "N"]
    assert long.body.loc["τ = 0.9", "B, income"] == wide.body.loc["income", "B, τ = 0.9"]
    assert long.body.loc["N", ["A, income", "B, income"]].tolist() == ["235", "99"]
    assert long.to_csv() == wide.to_csv()


def test_groups_are_columns_as_their_own_fits_would_be():
    data = SIDES.assign(half=np.where(np.arange(235) < 120, "a", "b"), w=1 + ENGEL.town % 2)
    data.loc[0, "half"] = "lone"
    formula, options = f"{FORMULA} + side", {"tau": [0.25, 0.75], "weights": "w"}
    table = lq.regression_table(lq.rq_by(formula, data, "half", se="ker", **options), omit="side")
    fits = {half: lq.rq(formula, data[data.half == half], **options) for half in "ab"}
    expected = lq.regression_table(fits, se="ker", omit="side", ols=False)
    assert table.body.equals(expected.body.drop(index="Pseudo R²"))
    assert any("half = lone was not fitted" in note for note in table.notes)
    with pytest.raises(lq.InputError, match="stars need standard errors"):
        lq.regression_table(lq.rq_by(formula, data, "half"), stars=True)
