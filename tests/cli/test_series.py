import io
import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

R = json.loads((Path(__file__).parents[1] / "reference" / "sampling.json").read_text())
DATA = pd.DataFrame(R["data"]).join(pd.DataFrame(R["replicates"]["sdr"]["weights"]).add_prefix("r"))
DATA["date"] = pd.date_range("2000-01-01", periods=len(DATA), freq="QS")


@pytest.mark.parametrize(
    ("formula", "typed", "rows", "errors"),
    [
        ("y ~ lag(x, 1:2)", "--time date", {"time": "date"}, {}),
        ("y ~ diff(x)", "--time year --unit firm --step 1", {"time": "year", "unit": "firm"}, {}),
        ("y ~ x", "--time t --se hac --lags 3", {"time": "t"}, {"lags": 3}),
        ("y ~ x", "--cluster firm --cluster year", {}, {"cluster": ["firm", "year"]}),
        ("y ~ x", "--strata stratum --cluster psu", {}, {"strata": "stratum", "cluster": "psu"}),
        ("y ~ x", "--weights w --replicates r*", {"weights": "w"}, {"replicates": "r*"}),
        ("y ~ x", "--frequencies three", {"frequencies": "three"}, {}),
    ],
)
def test_options_mean_what_they_do_in_python(run, tmp_path, formula, typed, rows, errors):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    printed = run(f"fit data.csv {formula!r} {typed} --format csv").out
    expected = lq.rq(formula, DATA, **rows).summary(**errors).table["std_error"]
    assert_allclose(pd.read_csv(io.StringIO(printed))["std_error"], expected)
