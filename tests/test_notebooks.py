import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# What each notebook must print: the closed form's slope, and R's slopes at tau = 0.9 and 0.5.
SHOWN = {"1_least_squares": "0.6227602344112", "2_check_loss": "1.96573721", "3_engel": "0.560181"}
SHOWN["4_growth_chart"] = "18.1 kg at age 4 is near centile"


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(notebook):
    return "".join(
        o.get("text", o.get("data", {}).get("text/plain", "")) for o in outputs(notebook)
    )


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_what_was_saved(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    saved = nbformat.read(path, as_version=4)
    assert not re.search(r"/(home|Users|tmp|opt|usr|work)/|Warning", text_of(saved))
    fresh = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute(cwd=tmp_path)
    assert SHOWN[path.stem] in text_of(saved)
    assert SHOWN[path.stem] in text_of(fresh)
    assert pictures(fresh) == pictures(saved) > 0
