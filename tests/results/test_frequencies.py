import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq


def pair(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "f": rng.integers(0, 4, n)})
    data = data.assign(w=rng.uniform(1, 2, n), g=rng.integers(20, size=n), d=np.arange(n) < n // 4)
    data["y"] = data.x + rng.normal(size=n)
    return data, data.loc[data.index.repeat(data.f)]


METHODS = [
    *({"se": se} for se in (None, "nid", "pooled", "iid", "ker", "rank")),
    *({"se": "boot", "bootstrap": own, "draws": 20} for own in ("xy", "wxy", "wild")),
    *({"se": se, "cluster": "g"} for se in (None, "cluster", "pooled")),
    {"se": "boot", "cluster": "g", "draws": 20},
    {"strata": "d", "cluster": "g"},
]


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize(("n", "weights"), [(150, None), (900, "w")])
def test_summaries_are_those_of_the_repeated_rows(options, n, weights):
    data, whole = pair(n)
    found, expected = (
        lq.rq("y ~ x + d", own, [0.317, 0.713], weights=weights, frequencies=f).summary(**options)
        for own, f in ((data, "f"), (whole, None))
    )
    assert_allclose(found.table, expected.table, rtol=1e-7, atol=1e-12)
    assert (found.se, found.df, found.notes) == (expected.se, expected.df, expected.notes)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares(weights):
    data, whole = pair(200)
    found = lq.ols("y ~ x + d", data, weights=weights, frequencies="f")
    expected = lq.ols("y ~ x + d", whole, weights=weights)
    assert_allclose([found.nobs, found.adj_r2], [expected.nobs, expected.adj_r2])
    for se in ("iid", "auto", "hc1", "hc3", "cluster", "jackknife"):
        options = {"se": se, "cluster": "g" if se in ("cluster", "jackknife") else None}
        assert_allclose(found.summary(**options).table, expected.summary(**options).table)


def test_transforms_measures_and_tests():
    data, whole = pair(300)
    found, expected = (
        [lq.rq(f, own, 0.413, frequencies=counts) for f in ("y ~ ns(x, 3)", "y ~ scale(x)")]
        for own, counts in ((data, "f"), (whole, None))
    )
    for name in ("coef", "nobs", "objective", "pseudo_r2", "aic", "bic"):
        for one, other in zip(found, expected, strict=True):
            assert_allclose(getattr(one, name), getattr(other, name))
    for test in ("wald", "rank"):
        assert_allclose(lq.anova(*found, test=test).table, lq.anova(*expected, test=test).table)
    assert "weighted" not in str(found[0])
    assert lq.quantile([1, 2, 3], 0.5, frequencies=[1, 1, 3]) == 3


def test_a_vast_count_is_not_written_out():
    data, _ = pair(500)
    X = np.column_stack([np.ones(500), data.x])
    small, vast = (lq.ols_fit(X, data.y, frequencies=data.f * k) for k in (1, 10**10))
    ratios = small.summary("hc0").table["std_error"] / vast.summary("hc0").table["std_error"]
    assert_allclose(ratios, 1e5)
    fit = lq.rq_fit(X, data.y, frequencies=data.f * 10**10)
    assert fit.nobs == data.f.sum() * 10**10
    assert fit.summary("ker").table["std_error"].notna().all()
    assert fit.summary("boot", draws=5).df == fit.nobs - 2
    with pytest.raises(lq.InputError, match="may sum to"):
        fit.summary("rank")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"frequencies": "w"}, "whole numbers"),
        ({"frequencies": "f", "time": "t"}, "may not repeat"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq("y ~ x", pair(50)[0].assign(t=range(50)), **rows)
