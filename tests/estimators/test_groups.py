"""Each group's result is that of `rq` on its rows alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lpquant as lq

FORMULAS = [
    "y ~ x",
    "y ~ 1",
    "y ~ x * kind",
    "y ~ 0 + factor(k) + offset(x)",
    "y ~ poly(x, 2) + scale(z)",
    "y ~ I(x - mean(x)) + I(z > 1)",
    "log(size) ~ ns(x, 2)",
    "log(size) ~ cut(x, c(-9, 0, 1, 9))",
    'y ~ relevel(kind, "c") + as.numeric(factor(k))',
]


def make(seed, groups=6, rows=120):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(groups))
    data = pd.DataFrame(
        {
            "g": rng.choice(groups, rows, p=shares),
            "kind": rng.choice(list("abc"), rows, p=[0.1, 0.8, 0.1]),
            "k": rng.integers(0, 3, rows),
            "w": rng.integers(0, 4, rows).astype(float),
            "size": rng.integers(0, 90, rows),
            **dict(zip("xyz", rng.normal(size=(3, rows)), strict=True)),
        },
        index=rng.permutation(rows) + 1000,
    )
    data.loc[data.index[:4], "x"] = np.nan
    return data


def assert_equals_rq(fits, formula, data, tau, **options):
    assert fits["g"].unique().tolist() == sorted(data["g"].unique())
    for label, rows in data.groupby("g"):
        own = fits[fits["g"] == label]
        try:
            expected, reason = lq.rq(formula, rows, tau, **options), None
        except lq.InputError as error:
            reason = str(error)
        if reason:
            assert own["error"].tolist() == [reason] * len(tau)
            assert own["estimate"].isna().all()
            continue
        expected_rows = expected.coef.unstack()
        assert list(zip(own["tau"], own["term"], strict=True)) == expected_rows.index.tolist()
        np.testing.assert_allclose(own["estimate"], expected_rows, rtol=1e-12, atol=1e-14)
        assert (own["nobs"] == expected.nobs).all()
        assert own["error"].isna().all()


@pytest.mark.parametrize("formula", FORMULAS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), weights=st.sampled_from([None, "w"]))
def test_each_group_equals_rq(formula, seed, weights):
    data = make(seed)
    fits = lq.rq_by(formula, data, "g", [0.75, 0.5], weights=weights)
    assert_equals_rq(fits, formula, data, [0.5, 0.75], weights=weights)


@pytest.mark.parametrize("option", [{"lasso": 2}, {"constraints": "x >= 0"}, {"noncrossing": True}])
def test_extensions(option):
    data = make(1, groups=3)
    fits = lq.rq_by("y ~ x + z", data, "g", [0.4, 0.5], **option)
    assert_equals_rq(fits, "y ~ x + z", data, [0.4, 0.5], **option)


def test_bad_groups_cost_the_others_nothing():
    data = make(2, rows=240).assign(g=np.arange(240) % 8)
    data.loc[data.g == 0, "x"] = 1.0
    data.loc[data.g == 2, "y"] = np.nan
    data.loc[data.g == 3, "w"] = 0.0
    data.loc[data.g == 5, "w"] = -1.0
    data.loc[data.g == 7, "y"] = np.inf
    fits = lq.rq_by("y ~ x", data, "g", weights="w")
    assert fits.dropna(subset="error")["g"].tolist() == [0, 2, 3, 5, 7]
    assert_equals_rq(fits, "y ~ x", data, [0.5], weights="w")


@pytest.mark.parametrize(
    "options",
    [{"se": "nid"}, {"level": 0.8}, {"se": "boot", "draws": 20, "seed": 3}, {"cluster": "size"}],
)
def test_standard_errors_equal_the_summarys(options):
    data = make(3, rows=300).assign(g=np.arange(300) % 2)
    data.loc[data.index[-1], "g"] = 2
    fits = lq.rq_by("y ~ x", data, "g", [0.3, 0.5], weights="w", **options)
    for label in (0, 1):
        fit = lq.rq("y ~ x", data[data.g == label], [0.3, 0.5], weights="w")
        expected = fit.summary(**options).table
        np.testing.assert_allclose(fits.loc[fits.g == label, list(expected)], expected, rtol=1e-10)
    assert fits.loc[fits.g == 2, "error"].notna().all()


def test_estimates_stand_without_their_errors():
    data = make(4).assign(g=1, firm=None)
    fits = lq.rq_by("y ~ x", data, "g", cluster="firm")
    assert fits["estimate"].tolist() == lq.rq("y ~ x", data).coef.tolist()
    assert fits["std_error"].isna().all()
    assert fits["note"].str.contains("cluster is missing").all()


def test_labels_keep_their_type_and_order_and_may_be_missing():
    data = {
        "size": pd.Categorical(["small", "large", None, "small"], ["small", "unused", "large"]),
        "day": pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-01", None]),
        "y": [1.0, 2.0, 3.0, 4.0],
    }
    fits = lq.rq_by("y ~ 1", data, ["size", "day"])
    assert fits["estimate"].tolist() == [1.0, 4.0, 2.0, 3.0]
    assert fits["size"].dtype == data["size"].dtype
    assert fits["day"].dtype == data["day"].dtype
    assert lq.rq_by("y ~ 1", data, "size")["estimate"].tolist() == [1.0, 2.0, 3.0]


def test_a_group_column_named_like_an_output_column():
    fits = lq.rq_by("y ~ 1", {"term": ["spring", "autumn"], "y": [1, 2]}, "term")
    assert list(fits) == ["by_term", "tau", "term", "estimate", "nobs", "error"]
    assert fits["by_term"].tolist() == ["autumn", "spring"]


def test_the_dot_leaves_out_the_groups_and_arrays_follow_their_rows():
    data = make(5)[["g", "x", "y", "w"]]
    before, expected = data.copy(), lq.rq_by("y ~ x", data, "g", weights="w")
    for fits in (
        lq.rq_by("y ~ .", data, "g", weights="w"),
        lq.rq_by("y ~ x", data, "g", weights=data["w"].to_numpy()),
        lq.rq_by("y ~ x", data, data["g"].iloc[::-1], weights=data["w"].sort_index()),
    ):
        pd.testing.assert_frame_equal(fits, expected)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column 'xx'"),
        ("y ~ cumsum(x)", {}, "not among the functions"),
        ("y ~", {}, "ends too soon"),
        ("kind ~ x", {}, "must be numbers"),
        ("y ~ x", {"by": "gg"}, "no column 'gg'"),
        ("y ~ x", {"by": []}, "at least one column"),
        ("y ~ x", {"weights": "ww"}, "no column 'ww'"),
        ("y ~ x", {"se": "magic"}, "se must be"),
        ("y ~ x", {"seed": 1}, "seed applies to"),
        ("y ~ x", {"solver": "fn"}, "solver must be"),
        ("y ~ x", {"level": 95}, "level must"),
    ],
)
def test_the_callers_mistakes_are_errors(formula, options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq_by(formula, make(6), **{"by": "g", **options})


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "size ~ k", "y ~ factor(k)", "y ~ 1", "y ~ I(x + 1e6)"]
)
@pytest.mark.parametrize("weights", [None, "w", "wide"])
def test_many_small_groups_equal_rq(formula, weights):
    """These share one call, which must pass on those that are tied, tiny or ill-conditioned."""
    data = make(2, groups=70, rows=1500)
    data["wide"] = 10.0 ** (data["g"] % 3 * 4 * data["z"])
    data.loc[data["g"] % 7 == 0, "y"] *= 1e-150
    data.loc[data.index[5:9], "y"] = 1e15
    fits = lq.rq_by(formula, data, "g", [0.1, 0.5], weights=weights)
    assert_equals_rq(fits, formula, data, [0.1, 0.5], weights=weights)


@pytest.mark.parametrize(
    ("option", "message"),
    [({"lasso": -1}, "not negative"), ({"constraints": "xx >= 1"}, "Did you mean 'x'")],
)
def test_a_mistake_in_an_option_is_raised(option, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq_by("y ~ x", make(1), "g", **option)


def test_labels_in_a_list():
    data = make(1)
    listed = lq.rq_by("y ~ x", data, data["g"].tolist()).rename(columns={"group": "g"})
    assert_equals_rq(listed, "y ~ x", data, [0.5])
