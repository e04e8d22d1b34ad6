import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import lpquant as lq

FORMULA, TAUS = "foodexp ~ log(income) + side", [0.25, 0.5, 0.75]
FIT = f"fit data.csv '{FORMULA}' -t .25,.5,.75"
DATA = lq.datasets.engel().assign(side=list("abbab") * 47, w=1 + np.arange(235) % 3)
DATA["ward"] = ["1", "2", "2b", "1", "2b"] * 47


@pytest.fixture(autouse=True)
def _data(run):
    DATA.to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("flags", "ask"),
    [
        ("--test sideb --test 'log(income) = 400'", lambda f: f.test("sideb", "log(income) = 400")),
        ("--equal-slopes --se ker --level 0.9", lambda f: lq.anova(f, se="ker")),
        ("--contrast '2 * sideb' --level 0.9", lambda f: f.contrast("2 * sideb", level=0.9)),
        (
            "--margins income --at income=500,900 --at side=b --margins-by ward",
            lambda f: f.margins("income", at={"income": [500, 900], "side": ["b"]}, by="ward"),
        ),
    ],
)
def test_answers_are_the_librarys(run, flags, ask):
    expected = ask(lq.rq(FORMULA, DATA, TAUS))
    assert json.loads(run(f"{FIT} {flags} -f json").out) == json.loads(expected.to_json())
    text = run(f"{FIT} {flags}").out
    assert text.index("(Intercept)") < text.index(expected.heading[0])


def test_a_subset_may_name_columns_that_the_formula_does_not(run):
    found = json.loads(run(f"""{FIT} --subset "ward != '2b' & w > 1" -f json""").out)
    alone = lq.rq(FORMULA, DATA.query("ward != '2b' and w > 1"), TAUS)
    assert_allclose([row["estimate"] for row in found], alone.tidy()["estimate"])


def test_output_takes_its_format_from_the_name_and_spares_the_data(run):
    assert run(f"{FIT} -o fit.tex").out == ""
    assert Path("fit.tex").read_text("utf-8") == run(f"{FIT} -f latex").out
    before = Path("data.csv").read_bytes()
    for flag in ("--output", "--save"):
        assert run(f"{FIT} {flag} ./data.csv").status == 2
    assert run(f"{FIT} --paper --term none -o data2.csv").status == 2
    assert (Path("data.csv").read_bytes(), Path("data2.csv").exists()) == (before, False)


def test_a_saved_model_predicts_new_rows(run):
    run(f"{FIT} --se ker --save m.json")
    Path("new.csv").write_text("id,income,side,foodexp\n007,800,b,560\n008,,a,1\n009,900,a,9\n")
    result = run("predict m.json new.csv --interval --level 0.8 --centile --keep id -f csv")
    found = pd.read_csv(io.StringIO(result.out), dtype={"id": str}).set_index("id")
    fits, new = lq.rq(FORMULA, DATA, TAUS), pd.read_csv("new.csv")
    assert found.index.tolist() == ["007", "008", "009"]
    assert found.columns[[0, 4, 9]].tolist() == ["estimate_0.25", "conf_low_0.5", "centile"]
    assert_allclose(found.iloc[:, :9], fits.predict(new, interval=True, level=0.8, se="ker"))
    assert_allclose(found["centile"], fits.centile(new))
    assert "1 row with a missing value" in result.err
    Path("bare.csv").write_text("income,side\n800,b\n")
    assert run("predict m.json bare.csv -f csv").out.splitlines()[1].startswith("2,")
    assert "foodexp" in run("predict m.json bare.csv --centile").err


def test_groups_go_into_the_table_and_the_plot_with_their_weights(run):
    line = "fit data.csv 'foodexp ~ income' -t .25,.75 --by side --weights w"
    assert "Weighted by w" in run(line).out
    groups = lq.rq_by("foodexp ~ income", DATA, "side", [0.25, 0.75], weights="w", se="auto")
    assert run(f"{line} --paper --plot a.png").out == f"{lq.regression_table(groups)}\n"
    assert [text.get_text() for text in pyplot.gcf().legends[0].get_texts()][:2] == ["a", "b"]


def test_labels_may_be_latex_and_plots_take_their_options(run):
    flags = r"--paper --long --latex-labels --omit 'side as $\gamma$' -f latex"
    assert "\n$\\gamma$ & Yes" in run(f"{FIT} {flags} --plot a.png --plot-uniform").out
    assert "95% uniform band" in [text.get_text() for text in pyplot.gcf().legends[0].get_texts()]
    assert run(f"{FIT} --plot a.png --plot-interval --plot-rearrange --level 0.8").status == 0
    assert pyplot.gca().get_legend().get_title().get_text() == "Rearranged\n80% intervals"
    assert run(f"{FIT} --margins income --plot a.png").status == 0
    assert [panel.get_title() for panel in pyplot.gcf().axes] == ["income"]


def test_codes_that_were_text_stay_text_among_new_rows(run):
    DATA.replace({"ward": {"1": "01"}}).to_csv("data.csv", index=False)
    run("fit data.csv 'foodexp ~ factor(ward)' --save m.json")
    Path("new.csv").write_text("ward\n2\n01\n")
    found = pd.read_csv(io.StringIO(run("predict m.json new.csv -f csv").out))
    assert_allclose(found["estimate"].iloc[0], DATA.query("ward == '2'")["foodexp"].median())


def test_a_switch_chooses_the_estimator_and_refuses_what_it_lacks(run):
    found = json.loads(run(f"{FIT} --mmqr --weights w -f json").out)
    assert found == lq.mmqr(FORMULA, DATA, TAUS, weights="w").tidy().to_dict("records")
    assert "--lasso does not apply to mmqr" in run(f"{FIT} --mmqr --lasso 1").err
