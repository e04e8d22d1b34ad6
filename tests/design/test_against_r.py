"""Names, order and values against R's recorded model.matrix (tests/reference/formulas.R)."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lpquant.design import build_design

RECORDED = json.loads((Path(__file__).parents[1] / "reference/formulas.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"]).astype(
    {"day": "datetime64[s]", "size": pd.CategoricalDtype(RECORDED["sizes"])}
)
FITTED_ROWS, NEW_ROWS = DATA[:18], DATA[18:]

# At prediction R takes these from the new rows, not from the fit; test_spec.py covers them.
RELEARNED_BY_R = ("mean(", "cut(x, 3)", "cut(x, quantile", "as.numeric(factor(")
RELEARNED_BY_R += ("cbind(poly(", "polym(")
# With the response on the right side too, R's matrix for new rows is not the fit's.
RESPONSE_ON_THE_RIGHT = ("y ~ x + y", "y ~ x + x:y")
PREDICTED = [
    case
    for case in RECORDED["cases"]
    if case["new_X"]
    and case["formula"] not in RESPONSE_ON_THE_RIGHT
    and not any(call in case["formula"] for call in RELEARNED_BY_R)
]


def assert_same(actual, recorded):
    if recorded is None:
        assert actual is None
    else:
        np.testing.assert_allclose(actual, np.array(recorded, float), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"])
def test_model_matrix(case):
    design = build_design(case["formula"], FITTED_ROWS)
    assert list(design.spec.terms) == case["terms"]
    assert list(design.index) == case["rows"]
    assert design.dropped == len(FITTED_ROWS) - len(case["rows"])
    assert_same(design.X, case["X"])
    assert_same(design.y, case["y"])
    assert_same(design.offset, case["offset"])


@pytest.mark.filterwarnings("ignore:.* is extrapolated")
@pytest.mark.parametrize("case", PREDICTED, ids=lambda case: case["formula"])
def test_new_rows(case):
    spec = pickle.loads(pickle.dumps(build_design(case["formula"], FITTED_ROWS).spec))
    X, offset, index = spec.encode(NEW_ROWS)
    expected = np.array(case["new_X"], float)
    missing = np.isnan(expected).any(axis=1)
    if case["new_offset"]:
        missing |= np.isnan(np.array(case["new_offset"], float))
    expected[missing] = np.nan
    assert_same(X, expected)
    assert_same(offset, case["new_offset"])
    assert index.equals(NEW_ROWS.index)


def test_levels_sort_as_in_an_english_locale():
    words = sorted(RECORDED["sorted"]) * 2
    spec = build_design("y ~ g", {"y": range(len(words)), "g": words}).spec
    assert list(spec.levels["g"]) == RECORDED["sorted"]
