"""Fits beside the recorded output of R quantreg: see tests/reference/fits.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

R = json.loads((Path(__file__).parents[1] / "reference" / "fits.json").read_text())


@pytest.mark.parametrize("solver", ["auto", "simplex", "br", "cvxpy"])
@pytest.mark.parametrize("case", R["formulas"], ids=lambda c: f"{c['formula']} at {c['tau']}")
def test_formula_fit(case, solver):
    data = getattr(lq.datasets, case["data"])()
    weights = 1 + np.arange(1, len(data) + 1) % 4 if case["weighted"] else None
    fit = lq.rq(case["formula"], data, case["tau"], weights=weights, solver=solver)
    assert list(fit.coef.index) == case["terms"]
    assert_allclose(fit.coef, case["coef"], rtol=1e-12)
    assert_allclose(fit.objective, case["objective"], rtol=1e-12)
    assert_allclose(np.asarray(fit.residuals)[:5], case["residuals"], rtol=1e-10)
    # Engel repeats some rows, and copies on the plane can share their dual in any way.
    rows = [data[column] for column in data]
    w = 1 if weights is None else weights
    ours, theirs = (pd.Series(w * np.asarray(a), data.index) for a in (fit.dual, case["dual"]))
    assert_allclose(ours.groupby(rows).sum(), theirs.groupby(rows).sum(), atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "br"])
def test_the_vertex_among_several_optima_is_rs(solver):
    same = []
    for case in R["tied"]:
        X, y, tau = np.array(case["X"]), np.array(case["y"]), case["tau"]
        fit = lq.rq_fit(X, y, tau, solver=solver)
        residuals = y - X @ case["coef"]
        assert_allclose(fit.objective, residuals @ (tau - (residuals < 0)), rtol=1e-12)
        agrees = np.allclose(fit.coef, case["coef"], rtol=0, atol=1e-10)
        if fit.unique:
            assert agrees
        else:
            same.append(agrees)
    assert len(same) >= 50
    assert np.mean(same) >= 0.97


@pytest.mark.parametrize("case", R["locations"], ids=lambda c: f"{c['y']} at {c['tau']}")
def test_quantile_takes_rs_end_of_an_interval(case):
    assert lq.quantile(case["y"], case["tau"]) == case["coef"]
    assert lq.rq("y ~ 1", {"y": case["y"]}, case["tau"]).coef.item() == case["coef"]
