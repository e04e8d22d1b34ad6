import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import lpquant as lq
from lpquant.report import Table

NAMES = ["(Intercept)", "I(x^2)", "a_b", "<b>", "$x$", "a|b", "=1+1", r"\input{x}", "[a]*`b`&%#~"]
ENGEL = lq.datasets.engel().assign(town=np.arange(235) % 40)
FITS = lq.rq("foodexp ~ income", ENGEL, [0.1, 0.5, 0.9])
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")


def complaints(folder, body, points=10):
    start = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (folder / "table.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "table.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True).stdout.decode("latin-1")
    return re.findall(r"(?m)^(?:!|Overfull|LaTeX Warning: Float too large).*", log)


@needs_latex
@pytest.mark.parametrize("points", [10, 12])
def test_every_table_compiles_and_stays_on_the_page(tmp_path, points):
    grid = lq.rq("foodexp ~ income + I(income^2)", ENGEL, np.arange(1, 20) / 20).summary("iid")
    wordy = "Yearly income of the household before tax, in thousands of Belgian francs"
    towns = lq.rq("foodexp ~ factor(town) + income", ENGEL, 0.45).summary("iid")
    tables = [
        lq.regression_table(FITS, FITS, labels=[wordy, "Größe, Δτ"], stars=True),
        lq.regression_table(
            FITS, terms={"income": wordy, "(Intercept)": "long_name_" * 5 + "xq" * 20}
        ),
        lq.regression_table(grid, stars=True),
        lq.regression_table(grid, layout="long", terms={"income": lq.Latex(r"$\beta_1$")}),
        lq.regression_table(towns, title="Towns"),
        grid,
        Table(pd.DataFrame({"estimate": -1 / 3}, NAMES), ["y ~ x, τ ≤ 0.5", *NAMES], NAMES),
    ]
    assert complaints(tmp_path, "\\clearpage\n".join(t.to_latex() for t in tables), points) == []


@needs_latex
def test_an_overflow_is_not_hidden(tmp_path):
    latex = lq.regression_table(FITS, FITS, FITS).to_latex(width=200)
    assert any("Overfull" in line for line in complaints(tmp_path, latex))


def test_numbers_are_padded_to_one_shape():
    latex = Table(pd.DataFrame({"b": [-12.5, 0.125]}, ["u", "v"])).to_latex()
    assert r"u & ${-}12.5\phantom{00}$" in latex
    assert r"v & $\phantom{{-}0}0.125$" in latex


def test_models_span_their_columns_and_the_body_stays_flat():
    table = lq.regression_table({"A": FITS[0.5], "B": lq.rq("foodexp ~ 1", ENGEL, 0.9)})
    assert r"\multicolumn{2}{c}{A} & \multicolumn{2}{c}{B}" in table.to_latex()
    assert '<th colspan="2" style="text-align: center">B</th>' in table.to_html()
    assert list(table.body) == ["A, τ = 0.5", "A, OLS", "B, τ = 0.9", "B, OLS"]


def test_panels_lose_no_number():
    table = lq.regression_table(FITS, FITS, FITS)
    latex = table.to_latex().replace("{-}", "-")
    assert latex.count(r"\begin{tabular*}") > 1
    assert all(latex.count(cell) == 3 for cell in table.body.iloc[:4, :4].to_numpy().ravel())


def test_only_marked_text_is_maths():
    terms = {"income": lq.Latex(r"$\beta$"), "(Intercept)": r"$\alpha$"}
    latex = lq.regression_table(FITS, terms=terms, title=lq.Latex(r"\emph{Food}")).to_latex()
    assert r"\caption{\emph{Food}}" in latex
    assert "\n$\\beta$ &" in latex
    assert r"\$\textbackslash{}alpha\$ &" in latex


@pytest.mark.parametrize(
    ("name", "need"),
    [("доход", "CYRILLIC"), ("收入", "CJK"), ("εισόδημα", "GREEK"), ("płacę", "T1")],
)
def test_other_scripts_say_what_they_need(name, need):
    with pytest.warns(RuntimeWarning, match=need):
        latex = Table(pd.DataFrame({"b": [1.0]}, [name])).to_latex()
    assert latex.startswith("% ")
    assert name in latex
