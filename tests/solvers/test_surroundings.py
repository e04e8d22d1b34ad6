"""Fits in the settings that users' programs put them in."""

import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lpquant as lq
from benchmarks.workloads import synthetic

SUMMARIES = [
    *({"se": se} for se in ("nid", "iid", "ker", "rank")),
    *({"se": "boot", "bootstrap": scheme, "draws": 5} for scheme in ("xy", "wild")),
    {"cluster": "g"},
]


def frame(n):
    rng = np.random.default_rng(n)
    data = pd.DataFrame({"x": rng.normal(size=n), "t": rng.integers(1990, 2020, n)})
    return data.assign(g=np.arange(n) % 40, y=data.x + rng.standard_cauchy(n), w=1 + data.t % 3)


each_formula = pytest.mark.parametrize("formula", ["y ~ x", "round(y) ~ x + t + I(t^2)"])


@each_formula
@pytest.mark.parametrize("n", [300, 20_000])
def test_a_fit_loaded_as_read_only_memory(n, formula, tmp_path):
    data = frame(n)
    fit = lq.rq(formula, data, [0.3, 0.6], weights="w")
    joblib.dump(fit, tmp_path / "fit")
    loaded = joblib.load(tmp_path / "fit", mmap_mode="r")
    for options in SUMMARIES:
        options = options | {"cluster": data["g"]} if "cluster" in options else options
        assert_array_equal(loaded.summary(**options).table, fit.summary(**options).table)
    assert_array_equal(loaded.residuals, fit.residuals)
    assert_array_equal(loaded.pseudo_r2, fit.pseudo_r2)
    assert_array_equal(*(one.predict(data[:5], interval="confidence") for one in (loaded, fit)))


@each_formula
@pytest.mark.parametrize("n", [300, 8_000])
def test_numpy_set_to_raise(n, formula):
    data, taus = frame(n), [0.3, 0.31]
    with np.errstate(all="raise"):
        for options in [{"solver": "cvxpy"}, {"lasso": 2}, {"constraints": "x <= 0"}]:
            assert np.isfinite(lq.rq(formula, data, taus, **options).residuals).all(axis=None)
        assert lq.rq(formula, data, taus, noncrossing=True).crossings().empty
        fit = lq.rq(formula, data, 0.3, weights="w")
        for options in SUMMARIES:
            table = fit.summary(**options).table
            with np.errstate(all="ignore"):
                assert_array_equal(table, fit.summary(**options).table)
        assert lq.check(formula, data, fit.coef, 0.3, weights="w")
        assert lq.rq_by(formula, data[:300], "w")["error"].isna().all()
        assert len(lq.compare(formula, data[:200], 0.5).table) == 3
        assert np.isfinite(lq.rq_process(formula, data[:200]).coef_at(0.5)).all(axis=None)
        assert np.geterr()["under"] == "raise"


@pytest.mark.parametrize("options", [{}, {"constraints": "x1 <= 5"}])
def test_many_tau_keep_no_values_for_each_row(options):
    work, taus = synthetic(40_000, 3), np.arange(1, 100) / 100
    X = work.X.copy()
    lq.rq_fit(X, work.y, taus[::20], **options)
    tracemalloc.start()
    fits = lq.rq_fit(X, work.y, taus, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, len(pickle.dumps(fits))) < 0.5 * taus.size * work.y.nbytes
    X[:] = 0.0  # The fits work from a copy.
    alone = lq.rq_fit(work.X, work.y, 0.3, **options)
    assert_allclose(fits[0.3].residuals, alone.residuals, atol=1e-13)
    assert_allclose(fits[0.3].fitted, alone.fitted, atol=1e-13)


def test_what_exceeds_the_free_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("lpquant.runtime.limits.free_bytes", lambda: 10**5)
    with pytest.raises(lq.InputError, match="1,000,000 rows by 9,000 columns are too many"):
        lq.rq_fit(sparse.eye(10**6, 9_000, format="csr"), np.zeros(10**6), solver="simplex")
    monkeypatch.setattr("lpquant.runtime.limits._SMALL_BYTES", 0)
    work = synthetic(5_000, 3, "crossing")
    with pytest.raises(lq.InputError, match=r"joint fit .* more memory than is free"):
        lq.rq_fit(work.X, work.y, [0.3, 0.4, 0.45], noncrossing=True)
