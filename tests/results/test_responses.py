"""Centiles and scores, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss

import lpquant as lq

ENGEL, TAUS = lq.datasets.engel(), [0.1, 0.25, 0.5, 0.9]


@pytest.fixture(scope="module")
def fits():
    return lq.rq("foodexp ~ income", ENGEL, TAUS)


@given(st.floats(-500, 3000), st.floats(-300, 2000))
def test_a_centile_inverts_the_sorted_quantiles(fits, income, food):
    quantiles = np.sort(fits.coef.T @ [1, income])
    expected = np.interp(food, quantiles, TAUS, left=0, right=1)
    assert_allclose(fits.centile({"income": income, "foodexp": food}), expected)


def test_rows_on_a_plane_get_its_tau_and_missing_ones_nan(fits):
    centiles = fits.centile()
    for fit in fits:
        assert_allclose(centiles.iloc[fit.basis], fit.tau)
    assert f"0 for {(fits[0.1].residuals < 0).sum()} rows" in centiles.attrs["notes"][0]
    assert fits.centile({"income": [None, 900], "foodexp": [500, None]}).isna().all()


def test_an_atom_gets_the_middle_of_its_quantiles():
    fits = lq.rq("y ~ 1", {"y": [0] * 7 + [1, 2, 3, 4]}, TAUS)
    assert_allclose(fits.centile({"y": [-1, 0, 1.5, 3, 4]}), [0, 0.3, 0.7, 0.9, 1])


def test_the_response_is_transformed_as_at_the_fit_and_after_loading(tmp_path):
    fits = lq.rq("scale(log(foodexp)) ~ income + offset(log(income))", ENGEL, TAUS)
    fits.save(tmp_path / "model.json")
    for model in (fits, lq.load(tmp_path / "model.json")):
        assert_allclose(model.centile(ENGEL[5:9]), fits.centile()[5:9])
        assert_allclose(model.score(ENGEL), fits.objective / len(ENGEL))


def test_the_process_gives_the_share_of_tau_below():
    process, grid = lq.rq_process("foodexp ~ income", ENGEL), (np.arange(5000) + 0.5) / 5000
    new = {"income": np.array([50, 300, 1000, 6000]), "foodexp": np.array([120, 250, 640, 3000])}
    below = process.predict(new, grid).to_numpy() < new["foodexp"][:, None]
    assert_allclose(process.centile(new), below.mean(axis=1), atol=2e-3)


def test_scores_are_scikit_learns_and_take_weights_and_arrays(fits):
    new = ENGEL[:50].assign(w=np.arange(50.0))
    predicted = fits.predict(new)
    for weights in (None, "w"):
        given = {"sample_weight": weights and new["w"]}
        losses = [mean_pinball_loss(new["foodexp"], predicted[t], alpha=t, **given) for t in TAUS]
        assert_allclose(fits.score(new, weights=weights), losses)
    X, y, w = ENGEL[["income"]].assign(one=1), ENGEL["foodexp"], np.arange(len(ENGEL)) % 3
    assert_allclose(lq.rq_fit(X, y, TAUS).centile(X[:9], y[:9]), fits.centile()[:9])
    for fit in (lq.rq_fit(X, y, weights=w), lq.ols("foodexp ~ income", ENGEL, weights=w)):
        assert_allclose(fit.score(), fit.objective / w.sum())


def test_refusals(fits):
    with pytest.raises(lq.InputError, match="several quantiles"):
        fits[0.5].centile()
    with pytest.raises(lq.InputError, match="no column 'foodexp'"):
        fits.score({"income": [1]})
    with pytest.raises(lq.InputError, match="no complete row"):
        fits.score({"income": [1], "foodexp": [np.nan]})
