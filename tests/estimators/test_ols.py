import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "least_squares.json").read_text())


@pytest.mark.parametrize("r", RECORDED, ids=lambda r: f"{r['formula']}, {r['weighted']}")
def test_equals_r(r):
    data = lq.datasets.engel().assign(w=np.arange(235) % 4)
    fit = lq.ols(r["formula"], data, weights="w" if r["weighted"] else None)
    assert_allclose(fit.coef, r["coef"], rtol=1e-11)
    assert_allclose(fit.summary().table["std_error"], r["std_error"], rtol=1e-10)
    assert_allclose([fit.r2, fit.adj_r2, fit.nobs], [r["r2"], r["adj_r2"], r["nobs"]], rtol=1e-12)
    assert_allclose(fit.residuals[:6], r["residuals"], rtol=1e-9)
    assert_allclose(fit.fitted[:6], r["fitted"], rtol=1e-11)
    assert_allclose(fit.predict(data[:6]), r["fitted"], rtol=1e-11)


def test_seven_points():
    fit = lq.ols("y ~ x", lq.datasets.seven_points())
    assert_allclose(fit.coef, [-9.665985075256124, 0.6227602344112315], rtol=1e-12)
    assert "0.622760" in repr(fit)


def test_offsets_and_missing_rows_keep_their_labels():
    data = {"y": [11, None, 22, 36], "x": [0, 9, 1, 2], "o": [10, 0, 20, 30]}
    fit = lq.ols("y ~ x + offset(o)", data)
    assert (fit.nobs, fit.dropped) == (3, 1)
    assert fit.fitted.to_dict() == {0: 10.5, 2: 23, 3: 35.5}
    assert fit.residuals.to_dict() == {0: 0.5, 2: -1, 3: 0.5}


def test_r2_of_a_constant_is_nan():
    assert np.isnan(lq.ols("y ~ x", {"y": [0.1] * 7, "x": range(7)}).r2)


def test_editing_a_large_design_is_noticed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    fit = lq.ols_fit(X, rng.normal(size=20_000))
    X[5] = 0
    with pytest.raises(lq.InputError, match="changed"):
        _ = fit.residuals


def test_collinear_columns_are_named():
    with pytest.raises(lq.CollinearError, match=r"I\(2 \* x\)"):
        lq.ols("y ~ x + I(2 * x)", lq.datasets.seven_points())
