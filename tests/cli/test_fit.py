import io
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq
from lpquant.results import summary

FORMULA = "foodexp ~ income"
FIT = f"fit engel '{FORMULA}'"
R_MEDIAN = [81.4822474, 0.56018055]
ENGEL = lq.datasets.engel().assign(w=1 + np.arange(235) % 3, town=np.arange(235) % 30)


def rows(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def test_text_shows_the_summary_and_the_loss(run):
    result = run(FIT)
    assert (result.status, result.err) == (0, "")
    for shown in ("0.560181", "0.0282772", "235 used", "Check loss: 8779.9663"):
        assert shown in result.out


def test_csv_is_the_tidy_table(run):
    result = run(f"{FIT} --format csv")
    assert result.out.startswith(
        "tau,term,estimate,std_error,statistic,p_value,conf_low,conf_high\n"
    )
    assert_allclose(rows(result)["estimate"], R_MEDIAN, rtol=1e-8)
    assert result.err == ""


@pytest.mark.parametrize(
    ("flags", "fitting", "inference"),
    [
        ("--tau 0.25:0.75:0.25 -t .9", {"tau": [0.25, 0.5, 0.75, 0.9]}, {}),
        ("--weights w --solver cvxpy", {"weights": "w", "solver": "cvxpy"}, {}),
        ("--cluster town --level 0.8", {}, {"cluster": "town", "level": 0.8}),
        ("--cluster town --no-adjust", {}, {"cluster": "town", "adjust": False}),
        ("--se ker --bandwidth bofinger", {}, {"se": "ker", "bandwidth": "bofinger"}),
        (
            "--se boot --bootstrap wild --draws 20 --seed 3",
            {},
            {"se": "boot", "bootstrap": "wild", "draws": 20, "seed": 3},
        ),
    ],
)
def test_options_reach_the_library(run, flags, fitting, inference):
    ENGEL.to_csv("data.csv", index=False)
    printed = json.loads(run(f"fit data.csv '{FORMULA}' -f json {flags}").out)
    assert printed == lq.rq(FORMULA, ENGEL, **fitting).tidy(**inference).to_dict("records")


def test_notes_go_to_standard_error_beside_csv(run, monkeypatch):
    text = b"y;z\n1,5;a\nNA;b\n2,5;c\n3,5;d\n4,5;e\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    result = run("fit - 'y ~ 1' -f csv --sep ';' --decimal , --encoding utf-8")
    assert rows(result)["estimate"].item() in (2.5, 3.5)
    assert "Dropped 1 row " in result.err
    assert "not unique" in result.err


def test_a_sheet_is_chosen(run):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, unit in (("francs", 1), ("centimes", 100)):
            (ENGEL * unit).to_excel(book, sheet_name=sheet, index=False)
    for sheet in ("centimes", "2"):
        found = rows(run(f"fit book.xlsx '{FORMULA}' -f csv --sheet {sheet}"))
        assert_allclose(found["estimate"] / [100, 1], R_MEDIAN, rtol=1e-8)


def test_a_file_wins_over_a_bundled_name(run):
    Path("engel").write_text("foodexp\n7\n")
    assert rows(run("fit engel 'foodexp ~ 1' -f csv"))["estimate"].item() == 7


def test_the_paper_table(run):
    out = run(f"{FIT} --tau .1,.9 --paper -f latex").out
    assert r"\toprule" in out
    assert "OLS" in out


def test_the_paper_tables_options(run):
    flags = "--term 'income as Pay' --omit '(Intercept)' --stars --decimals 2 --title Food"
    lines = run(f"{FIT} --paper {flags} --ols-se robust").out.splitlines()
    assert lines[0] == "Food"
    # R's errors: 0.028 for the median; for the mean, 0.052 robust and 0.014 plain.
    assert [line.split() for line in lines[5:7]] == [
        ["Pay", "0.56***", "0.49***"],
        ["(0.03)", "(0.05)"],
    ]


@pytest.mark.parametrize("table", ["", "--paper"])
def test_one_bootstrap_serves_table_and_plot(run, table):
    with patch.object(summary, "covariance_of", wraps=summary.covariance_of) as assess:
        result = run(f"{FIT} -t .2,.8 --se boot --draws 20 --term income --plot a.png {table}")
    assert result.status == 0
    assert [call.args[1] for call in assess.call_args_list].count("boot") == 1


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--constraint 'income <= 0.5'", {"constraints": "income <= 0.5"}),
        ("--lasso 5000", {"lasso": 5000}),
        ("--noncrossing", {"noncrossing": True}),
    ],
)
def test_groups_take_the_extensions(run, flags, options):
    ENGEL.to_csv("data.csv", index=False)
    found = rows(run(f"fit data.csv '{FORMULA}' --by w -t .5,.55,.6 -f csv {flags}"))
    alone = lq.rq(FORMULA, ENGEL.query("w == 2"), [0.5, 0.55, 0.6], **options)
    assert_allclose(found.query("w == 2")["estimate"], alone.coef.T.to_numpy().ravel(), rtol=1e-9)


@pytest.mark.parametrize(
    ("flags", "name", "start"),
    [
        ("", "a.png", b"\x89PNG"),
        ("--tau .2,.8 --term income --se ker", "a.svg", b"<?xml"),
        ("--plot-kind fitted", "a.pdf", b"%PDF"),
    ],
)
def test_plots_are_written(run, flags, name, start):
    assert run(f"{FIT} --plot {name} {flags}").status == 0
    assert Path(name).read_bytes().startswith(start)


def test_constraints_are_met_and_reported(run):
    result = run(f"{FIT} -f csv --constraint 'income <= 0.5' --constraint 'income >= 0'")
    assert rows(result)["estimate"].iloc[1] == 0.5
    assert "income <= 0.5" in result.err
    assert "shadow price" in result.err


def test_the_lasso_and_noncrossing_reach_the_library(run):
    assert rows(run(f"{FIT} -f csv --lasso 1e6"))["estimate"].iloc[1] == 0
    lines = rows(run(f"{FIT} -f csv --tau 0.5:0.6:0.02 --noncrossing"))["estimate"].to_numpy()
    ends = lines.reshape(-1, 2) @ [[1, 1], [ENGEL["income"].min(), ENGEL["income"].max()]]
    assert np.diff(ends, axis=0).min() > -1e-9


def test_a_group_that_fails_is_reported_and_costs_the_others_nothing(run):
    lone = pd.DataFrame({"income": [1.0], "foodexp": [1.0], "g": ["lone"]})
    pd.concat([lq.datasets.engel().assign(g="all"), lone]).to_csv("data.csv", index=False)
    result = run(f"fit data.csv '{FORMULA}' --by g -f csv --se nid")
    fitted = rows(result).query("g == 'all'")
    assert_allclose(fitted["estimate"], R_MEDIAN, rtol=1e-8)
    assert_allclose(fitted["std_error"], [19.25066025, 0.02827720968], rtol=1e-7)
    assert "g = lone was not fitted" in result.err
    assert run(f"fit data.csv '{FORMULA}' --by income --by foodexp").status == 2


@pytest.mark.parametrize("name", ["parts", "'parts/*.csv'"])
def test_a_folder_or_a_pattern_is_one_data_set(run, name):
    pytest.importorskip("dask.dataframe")
    Path("parts").mkdir()
    for part in range(2):
        ENGEL[part::2].to_csv(f"parts/{part}.csv", index=False)
    assert_allclose(rows(run(f"fit {name} '{FORMULA}' -f csv"))["estimate"], R_MEDIAN, rtol=1e-8)
    assert "--by does not apply" in run(f"fit {name} '{FORMULA}' --by town").err


def test_a_cluster_does_the_work_of_a_folder(run):
    distributed = pytest.importorskip("distributed")
    Path("parts").mkdir()
    for part in range(2):
        ENGEL[part::2].to_csv(f"parts/{part}.csv", index=False)
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        result = run(f"fit parts '{FORMULA}' -f csv --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count > 0
    assert_allclose(rows(result)["estimate"], R_MEDIAN, rtol=1e-8)
