import csv
import io
import json
import math
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lpquant.errors import InputError
from lpquant.report import FORMATS, Table

NAMES = ["(Intercept)", "I(x^2)", "a_b", "<b>", "$x$", "a|b", "=1+1", r"\input{x}", "[a]*`b`&%#~"]


def table_of(names):
    return Table(pd.DataFrame({"estimate": -1 / 3}, index=names))


def cells_of(markup):
    return ["".join(cell.itertext()) for cell in ElementTree.fromstring(markup).iter("td")]


def test_text_lines_up_decimal_points():
    body = pd.DataFrame(
        {"tau": [0.1 + 0.2, 0.9999999], "estimate": [-81.482247, 0.5], "p_value": [0.0, 0.04321]}
    )
    assert str(Table(body, ["Top"], ["Bottom"])).splitlines() == [
        "Top",
        "",
        "      tau  estimate  p_value",
        "----------------------------",
        "0.3        -81.4822  <1e-300",
        "0.9999999    0.5      0.0432",
        "",
        "Bottom",
    ]


def test_names_stay_text_in_html():
    assert cells_of(table_of(NAMES)._repr_html_())[::2] == NAMES


@given(st.text(alphabet="ab1_*`[]()<>|\\$^~&#;!-=.+", min_size=1, max_size=12))
@example("_a_b_")
@example("1.")
@example("---")
def test_any_name_survives_a_markdown_renderer(name):
    table = Table(table_of([name]).body, notes=[name])
    markup = f"<div>{MarkdownIt('js-default', {'html': True}).render(table.to_markdown())}</div>"
    assert cells_of(markup) == [name, "-0.333333"]
    assert ElementTree.fromstring(markup).find("p").text == name


def test_latex_escapes_names_and_sets_numbers_as_maths():
    table = Table(pd.DataFrame({"p_value": [1.5e-12]}, index=["[a_b]$^\\"]), ["τ = 50%"])
    assert r"\caption{$\tau$ = 50\%}" in table.to_latex()
    row = r"{[}a\_b{]}\$\textasciicircum{}\textbackslash{} & $1.5 \times 10^{-12}$ \\"
    assert row in table.to_latex()


def test_csv_defuses_formulas_and_nothing_else():
    formulas = ["=1+1", "+a", "-a", "@a", " =1", "\t=1"]
    ordinary = ["(Intercept)", "I(x^2)", "-1.5", 'a,"b"', "a\rb"]
    _, *rows = csv.reader(io.StringIO(table_of(formulas + ordinary).to_csv(), newline=""))
    assert [row[0] for row in rows] == [f"'{name}" for name in formulas] + ordinary
    assert {float(row[1]) for row in rows} == {-1 / 3}


def test_json_is_valid_and_exact():
    body = pd.DataFrame({"value": [0.1 + 0.2, math.nan, -math.inf], "n": [1, 2, 2**60 + 1]})
    assert json.loads(Table(body).to_json(), parse_constant=pytest.fail) == [
        {"value": 0.1 + 0.2, "n": 1},
        {"value": None, "n": 2},
        {"value": "-Infinity", "n": 2**60 + 1},
    ]


def test_index_levels_dates_and_missing_labels_are_written():
    body = pd.DataFrame(
        {"day": pd.to_datetime(["2020-01-02", None]), "ok": [True, False], "n": [1, 2]}
    )
    assert Table(body.set_index(["day", "ok"])).to_csv() == "day,ok,n\n2020-01-02,True,1\n,False,2"


def test_control_codes_do_not_reach_the_terminal():
    assert "a [2J b" in str(table_of(["a\x1b[2J\nb"]))


@pytest.mark.parametrize("format", FORMATS)
def test_a_table_without_rows(format):
    written = Table(pd.DataFrame({"estimate": []})).render(format)
    assert written == "[]" if format == "json" else "estimate" in written


def test_unknown_format():
    with pytest.raises(InputError, match="markdown"):
        table_of(["x"]).render("word")
