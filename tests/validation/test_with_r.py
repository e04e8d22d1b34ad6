"""The check against R. Failures use stand-in programs; the rest needs Rscript on PATH."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import lpquant as lq
from lpquant.design.functions import FUNCTIONS, OPERATORS, PREFIX_OPERATORS
from lpquant.validation import RError, r_exchange
from lpquant.validation.r_formula import Step

ENGEL, FORMULA = lq.datasets.engel(), "foodexp ~ income"
needs_shell = pytest.mark.skipif(sys.platform == "win32", reason="The stand-in is a shell script.")


@cache
def has_r():
    command = ["Rscript", "-e", "library(quantreg)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


@pytest.fixture
def r():
    if not has_r():
        pytest.skip("There is no Rscript with quantreg on PATH.")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, 200),
            "net größe": rng.normal(size=200),
            "g": rng.choice(["NA", "b", "c 'd'"], 200),
            "member": rng.random(200) < 0.5,
            "w": rng.integers(0, 3, 200).astype(float),
        }
    )
    frame["y"] = frame.x + rng.normal(size=200)
    frame.loc[3, "y"] = frame.loc[5, "w"] = frame.loc[7, "g"] = None
    return frame


def stand_in(folder, body):
    path = folder / "Rscript"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_missing_r(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RError, match="Rscript is not on PATH"):
        lq.check_with_r(FORMULA, ENGEL)
    with pytest.raises(RError, match="is not a program"):
        lq.check_with_r(FORMULA, ENGEL, rscript=tmp_path / "nothing")


@needs_shell
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo 'quantreg: no package' >&2; exit 3", r'install\.packages\("quantreg"\)'),
        ("echo 'Error: cannot allocate' >&2; exit 1", "status 1: Error: cannot allocate"),
        ("echo hello", "ended without a result.*hello"),
        ('echo garbage > "$2/reply"', "ended without a result"),
    ],
)
def test_failures_are_explained(body, message, tmp_path):
    with pytest.raises(RError, match=message):
        lq.check_with_r(FORMULA, ENGEL, rscript=stand_in(tmp_path, body))


@needs_shell
def test_a_hang_is_stopped_with_its_children(tmp_path):
    program = stand_in(tmp_path, f"sleep 60 & echo $! > '{tmp_path}/pid'; wait")
    with pytest.raises(RError, match="did not finish within 1 seconds"):
        lq.check_with_r(FORMULA, ENGEL, rscript=program, timeout=1)
    pid = int((tmp_path / "pid").read_text())
    _, alive = psutil.wait_procs([p for p in psutil.process_iter() if p.pid == pid], timeout=1)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.parametrize("option", [{"se": "boot"}, {"method": "x"}, {"timeout": 0}, {"tau": 2}])
def test_bad_options(option):
    with pytest.raises(lq.InputError, match=next(iter(option))):
        lq.check_with_r(FORMULA, ENGEL, **option)


@needs_shell
def test_an_unlisted_function_never_reaches_r(tmp_path):
    program = stand_in(tmp_path, f"touch '{tmp_path}/started'")
    with pytest.raises(lq.FormulaError, match="not among the functions"):
        lq.check_with_r("foodexp ~ nchar(income)", ENGEL, rscript=program)
    assert not (tmp_path / "started").exists()


def test_r_allows_exactly_the_documented_functions():
    script = Path(r_exchange.__file__).with_name("quantreg.R").read_text()
    allowed = set(re.findall(r'"([^"]+)"', script.partition("ALLOWED")[2].partition("\n)")[0]))
    of_r = {name for name in FUNCTIONS if not name.startswith(("np.", "C", "Treatment"))}
    of_r -= {"lag", "lead", "diff", "qss", "ps"}  # R's own would mean something else.
    assert allowed == {"~", *of_r, *OPERATORS, *PREFIX_OPERATORS}


def test_engel(r):
    result = lq.check_with_r(FORMULA, ENGEL, [0.5, 0.1])
    assert result.ok
    assert result.independent
    assert result.verdict.tolist() == 2 * ["same optimum"]
    median = result.table.loc[0.5]
    np.testing.assert_allclose(median["r"], [81.482247416936, 0.560180551209], rtol=1e-11)
    np.testing.assert_allclose(median["se_r"], [19.250660252106, 0.0282772096839], rtol=1e-10)
    assert "agree" in result.notes[-1]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ . - x - g + ordered(g) + ns(x, 3, Boundary.knots = range(x)) + offset(np.log(x))",
        "y ~ poly(x, 2, raw = T) * C(g) + I(g == \"c 'd'\"):scale(`net größe`) - 1",
    ],
)
def test_r_builds_the_same_matrix(r, data, formula):
    result = lq.check_with_r(formula, data, 0.3, weights="w", se="ker")
    assert result.ok
    assert result.independent
    assert result.se_gap < 1e-6


@pytest.mark.parametrize(
    "terms", ["as.numeric(grade) + I(female == 1)", 'grade + I(female == "no") + log(grade):x']
)
def test_r_sees_the_codes_behind_value_labels(r, terms, request):
    data = lq.read_table(request.config.rootpath / "tests/data/files/stata_labels.dta")
    result = lq.check_with_r(f"y ~ {terms}", data)
    assert result.ok
    assert result.independent


def test_names_and_levels_stay_text(r, data, tmp_path):
    code = f'file.create("{tmp_path.as_posix()}/ran")'
    data = data.rename(columns={"x": code}).replace({"g": {"b": f'"); {code}; ("'}})
    result = lq.check_with_r(f"y ~ `{code}` + g", data)
    assert result.ok
    assert result.independent
    assert not (tmp_path / "ran").exists()


def test_r_refuses_a_function_off_its_list(r, monkeypatch):
    steps = [Step("column", 1), Step("column", 2), Step("call", 1, "rev"), Step("call", 2, "~")]
    monkeypatch.setattr(r_exchange.Translation, "steps", lambda *_: steps)
    result = lq.check_with_r(FORMULA, ENGEL)
    assert not result.independent
    assert "rev cannot be passed to R" in str(result)


def test_a_different_matrix_fails_the_check(r, data):
    # R's ifelse gives the codes of a factor, where lpquant gives its labels.
    data["kind"] = pd.Categorical(np.where(data.x > 3, "a", "b"), ["b", "a"])
    result = lq.check_with_r('y ~ ifelse(member, kind, "c")', data)
    assert result.optimal
    assert not result.ok
    assert "R builds a different model matrix" in str(result)


def test_levels_are_matched_in_another_locale(r, data, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    result = lq.check_with_r("y ~ x * g", data.replace({"g": {"b": "é"}}))
    assert result.ok
    assert result.independent


def test_the_interior_point_method_passes_to_its_accuracy(r):
    assert lq.check_with_r(FORMULA, ENGEL, [0.1, 0.5, 0.9], method="fn").ok
