import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lpquant as lq

HARD_CASES = Path(__file__).parents[1] / "hard_cases"
COLUMNS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
METHODS = [
    *({"se": se} for se in ("auto", "nid", "pooled", "iid", "ker", "rank")),
    {"se": "rank", "iid": False},
    *({"se": "boot", "bootstrap": scheme, "draws": 30} for scheme in ("xy", "wxy", "wild")),
    {"cluster": "g"},
    {"se": "pooled", "cluster": "g"},
    {"se": "cluster", "cluster": "g"},
    {"se": "ker", "cluster": "g"},
    {"se": "boot", "cluster": "g", "draws": 30},
]
every_method = pytest.mark.parametrize(
    "options", METHODS, ids=lambda options: "-".join(map(str, options.values()))
)


def sample(n=121, seed=0):
    generator = np.random.default_rng(seed)
    x, z = generator.uniform(0, 2, n), generator.normal(size=n)
    y = 1 + x + z + (1 + x) * generator.normal(size=n)
    w = generator.uniform(0.5, 2, n)
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": np.arange(n) % 31})


def errors(fit, **options):
    return fit.summary(**options).table["std_error"]


@pytest.fixture(scope="module")
def fit():
    return lq.rq("y ~ x + z", sample())


@pytest.fixture(scope="module")
def fits():
    return lq.rq("y ~ x + z", sample(), [0.25, 0.5, 0.75])


@every_method
@settings(max_examples=4)
@given(y=st.sampled_from([1e-10, 1e10]), x=st.floats(1e-8, 1e8), w=st.floats(1e-9, 1e9))
def test_units_do_not_matter(options, y, x, w):
    data = sample()
    scaled = data.assign(y=y * data.y, x=x * data.x, w=w * data.w)
    plain, other = (
        lq.rq("y ~ x + z", rows, 0.3, weights="w").summary(**options).table
        for rows in (data, scaled)
    )
    lengths = ["estimate", "std_error", "conf_low", "conf_high"]
    assert plain["conf_low"].notna().all()
    assert_allclose(other[lengths], plain[lengths].mul([y, y / x, y], axis=0), rtol=1e-9)


@every_method
def test_a_row_of_weight_zero_is_an_absent_row(options):
    data = sample(150)
    data.loc[::4, "w"] = 0.0
    full, kept = (
        lq.rq("y ~ x + z", rows, 0.4, weights="w").summary(**options)
        for rows in (data, data[data.w > 0])
    )
    assert list(full.table.columns) == COLUMNS
    assert_allclose(full.table, kept.table, rtol=1e-10)


@every_method
def test_several_tau_give_the_summaries_of_each(fits, options):
    joint = fits.summary(**options)
    for single in fits:
        alone = single.summary(**options)
        assert_allclose(joint.table.loc[single.tau], alone.table, rtol=1e-10)
        assert_allclose(joint.cov.loc[single.tau, single.tau], alone.cov, rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"se": "ker"}, {"cluster": "g"}, {"se": "boot"}])
def test_a_cubic_in_calendar_years_is_a_cubic(options):
    data = sample(301).assign(t=lambda rows: np.round(16 * rows.x))
    centred, calendar = (
        lq.rq("y ~ t + I(t^2) + I(t^3)", rows, 0.4) for rows in (data, data.assign(t=data.t + 2000))
    )
    assert_allclose(errors(calendar, **options).iloc[3], errors(centred, **options).iloc[3], 1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"se": "ker"}, {"cluster": "g"}, {"se": "boot", "draws": 12}]
)
def test_threads_and_global_random_state_do_not_matter(options, monkeypatch):
    fit, tables = lq.rq("y ~ x + z", sample(90_001)), []
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    for threads in "13":
        monkeypatch.setenv("LPQUANT_NUM_THREADS", threads)
        tables.append(fit.summary(**options).table)
    assert_array_equal(*tables)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"se": "ker"}, {"se": "boot", "bootstrap": "wild"}])
def test_the_size_of_an_outlier_does_not_matter(options):
    near, far = (
        lq.rq("y ~ x", sample().assign(y=lambda rows, y=y: rows.y.where(rows.index > 0, y)))
        for y in (1e6, 1e250)
    )
    assert_allclose(errors(far, **options), errors(near, **options), rtol=1e-9)


def test_the_seed_sets_the_draws(fit):
    assert errors(fit, se="boot", seed=1).equals(errors(fit, se="boot", seed=1))
    assert not errors(fit, se="boot", seed=1).equals(errors(fit, se="boot", seed=2))


def test_heading_and_formats():
    data = sample().rename(columns={"z": "<b>z"})
    data.loc[0, "x"] = np.nan
    summary = lq.rq("y ~ x + `<b>z`", data).summary("ker", level=0.9)
    for words in ("ker", "90%", "120 used, 1 dropped", "optimum is unique", "tau = 0.5"):
        assert words in str(summary)
    assert "<b>" not in summary._repr_html_()
    assert r"\toprule" in summary.to_latex()
    assert "| x " in summary.to_markdown()
    assert summary.to_csv().splitlines()[0] == ",".join(["tau", "term", *COLUMNS])
    assert json.loads(summary.to_json())[1]["std_error"] == summary.table.loc["x", "std_error"]
    assert "not unique" in str(lq.rq("y ~ 1", {"y": [1.0, 2, 3, 4]}).summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"se": "sandwich"}, "se must be 'auto'"),
        ({"level": 95}, "between 0 and 1"),
        ({"seed": 1}, "seed applies to se='boot'"),
        ({"se": "boot", "bandwidth": "bofinger"}, "bandwidth applies to"),
        ({"se": "boot", "draws": 1}, "draws must be"),
        ({"se": "boot", "seed": -1}, "seed must be"),
        ({"se": "boot", "R": 50}, "Use draws"),
        ({"bandwidth": 0.1}, "bandwidth must be"),
        ({"se": "rank", "iid": "no"}, "True or False"),
        ({"se": "cluster"}, "needs cluster"),
        ({"adjust": False}, "Give cluster"),
        ({"se": "iid", "cluster": "g"}, "assumes independent rows"),
        ({"se": "boot", "bootstrap": "xy", "cluster": "g"}, "With cluster, bootstrap"),
        ({"cluster": np.arange(121) % 2}, "Too few clusters"),
        ({"cluster": [1, 2, 3]}, "cluster"),
        ({"cluster": "firm"}, "firm"),
        ({"cluster": [None, *range(120)]}, "missing"),
    ],
)
def test_bad_options(fit, options, message):
    with pytest.raises(lq.InputError, match=message):
        fit.summary(**options)


class TestNotEstimable:
    @every_method
    @pytest.mark.parametrize(
        ("response", "tau", "reason"),
        [("I(0.1 + 0.3 * x)", 0.5, "every row lies"), ("y", 0.995, "too far in the tail")],
    )
    def test_nan_with_the_reason(self, options, response, tau, reason):
        summary = lq.rq(f"{response} ~ x", sample(), tau).summary(**options)
        assert summary.table["estimate"].notna().all()
        assert summary.table[COLUMNS[1:]].isna().all(axis=None)
        assert reason in str(summary)

    @pytest.mark.parametrize("options", [m for m in METHODS if m.get("se") not in ("iid", "rank")])
    def test_an_atom_at_the_quantile(self, options):
        data = sample(200).assign(y=lambda rows: np.where(rows.index % 8, 0, rows.y**2))
        summary = lq.rq("y ~ 1", data, 0.4).summary(**options)
        assert summary.table["std_error"].isna().all()
        assert "NaN" in summary.notes[0]

    @pytest.mark.parametrize("se", ["iid", "robust"])
    def test_a_perfect_least_squares_fit(self, se):
        assert errors(lq.ols("I(0.1 + 0.3 * x) ~ x", sample()), se=se).isna().all()

    def test_a_level_with_one_row_spoils_its_own_error_alone(self):
        data = sample(401).assign(lone=lambda rows: 1.0 * (rows.index == 0))
        summary = lq.rq("y ~ x + lone", data, 0.4).summary("nid")
        assert summary.table["std_error"].isna().tolist() == [False, False, True]
        assert "NaN for lone" in summary.notes[0]
        without = errors(lq.rq("y ~ x", data[1:], 0.4), se="nid")
        assert_allclose(summary.table["std_error"][:2], without, rtol=0.01)  # h depends on n.

    @pytest.mark.parametrize("n", [201, 1001])
    def test_draws_that_lose_a_level_are_kept_and_counted(self, n):
        data = sample(n).assign(k=lambda rows: np.minimum(rows.index, 12))
        summary = lq.rq("y ~ x + factor(k)", data).summary("boot", draws=400)
        assert "of 400 bootstrap draws lost a rare level" in summary.notes[-1]
        without = errors(lq.rq("y ~ x", data[12:]), se="boot", draws=400)
        assert_allclose(summary.table.loc["x", "std_error"], without["x"], rtol=0.15)

    @pytest.mark.parametrize("options", [{}, {"se": "iid"}, {"cluster": "g"}])
    def test_one_row_with_all_of_the_weight(self, options):
        data = sample().assign(w=lambda rows: np.where(rows.index, 1, 1e12))
        summary = lq.rq("y ~ x", data, weights="w").summary(**options)
        assert summary.table["std_error"].isna().all()
        assert "nearly all of the weight" in summary.notes[0]

    def test_a_refusal_is_shown_in_place_of_errors(self):
        fit = lq.rq("y ~ x", sample(), constraints=["x <= 0.1"])
        assert errors(fit).isna().all()
        assert fit.inference_refusal in str(fit.summary())


class TestClusters:
    @pytest.mark.parametrize("se", [None, "boot"])
    def test_labels_of_any_type(self, fit, se):
        codes = sample().g
        for labels in (
            codes.map("firm {}".format),
            pd.Categorical(-codes),
            pd.to_datetime(codes, unit="D"),
            codes.map(lambda code: code if code % 2 else (code, "a")),
        ):
            assert errors(fit, se=se, cluster=labels).equals(errors(fit, se=se, cluster="g"))

    @pytest.mark.parametrize("n", [121, 100_001])
    def test_the_formulas_on_whole_arrays(self, n):
        data, tau = sample(n), 0.3
        fit = lq.rq("y ~ x + z", data, tau, weights="w")
        X = np.column_stack([np.ones(n), data.x, data.z]) * data[["w"]].to_numpy()
        u, normal = (fit.residuals * data.w).to_numpy(), stats.norm
        z = normal.ppf(tau)
        h = (1.5 * (normal.ppf(0.975) * normal.pdf(z)) ** 2 / (n * (2 * z * z + 1))) ** (1 / 3)
        c = (normal.ppf(tau + h) - normal.ppf(tau - h)) * stats.median_abs_deviation(u)
        groups = [data.g == label for label in range(31)]
        scores = [X[g].T @ (tau - (u[g] <= 0)) for g in groups]
        parts = [X[g].T @ (X[g] * (abs(u[g]) <= c)[:, None]) / (2 * c) for g in groups]
        moves = np.linalg.solve(sum(parts), np.transpose(scores)).T
        assert_allclose(fit.summary(cluster="g", adjust=False).cov, moves.T @ moves, rtol=1e-8)
        moves += [np.linalg.solve(sum(parts), H @ m) for H, m in zip(parts, moves, strict=True)]
        assert_allclose(fit.summary("cluster", cluster="g").cov, moves.T @ moves, rtol=1e-8)

    def test_clusters_with_their_own_coefficients(self):
        summary = lq.rq("y ~ x + factor(g)", sample(31 * 21)).summary(cluster="g")
        assert summary.df == 30
        assert summary.table.loc["x", "std_error"] > 0.05
        assert summary.table["std_error"].drop("x").isna().all()
        assert "rests on a single cluster" in str(summary)


class TestAcrossTau:
    @pytest.mark.parametrize("options", [{}, {"se": "iid"}, {"se": "boot"}, {"cluster": "g"}])
    def test_a_difference_is_the_test_of_equal_slopes(self, fits, options):
        difference = fits.summary(**options).difference(0.75, 0.25).table
        assert_allclose(difference["estimate"], fits.coef[0.75] - fits.coef[0.25])
        tests = lq.anova(fits[0.25], fits[0.75], joint=False, **options).table
        assert_allclose(difference["statistic"][1:] ** 2, tests["statistic"])

    @pytest.mark.parametrize("options", [{}, {"se": "boot", "draws": 1000}])
    def test_sample_quantiles_have_the_correlation_of_theory(self, options):
        cov = lq.rq("y ~ 1", sample(2001), [0.4, 0.6]).summary(**options).cov.to_numpy()
        assert_allclose(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]), 0.16 / 0.24, atol=0.08)

    def test_uniform_bands_hold_their_level_jointly(self, fits):
        summary = fits.summary("nid", level=0.9)
        bands = summary.uniform_bands().table
        assert (bands["conf_low"] < summary.table["conf_low"]).all()
        rows = summary.cov.index.get_level_values("term") == "x"
        law = stats.multivariate_t(
            shape=np.array(summary.cov.loc[rows, rows], order="C"), df=summary.df, seed=0
        )
        margins = (bands["conf_high"] - bands["estimate"])[rows].to_numpy()
        assert_allclose(law.cdf(margins, lower_limit=-margins), 0.9, atol=0.007)

    def test_what_is_needed(self, fit, fits):
        with pytest.raises(lq.InputError, match="several quantiles"):
            fit.summary().uniform_bands()
        with pytest.raises(lq.InputError, match=r"no fit at tau = 0\.9"):
            fits.summary().difference(0.9, 0.25)
        with pytest.raises(lq.InputError, match="needs a covariance"):
            fits.summary("rank").difference(0.75, 0.25)


def test_hard_cases():
    hetero, cluster = (
        lq.rq("y ~ x", pd.read_csv(HARD_CASES / f"{name}.csv")) for name in ("hetero", "cluster")
    )
    assert round(errors(hetero)["x"], 3) == 0.098
    assert round(errors(cluster, cluster="g")["x"], 2) == 0.16
    cross = lq.rq("y ~ x", pd.read_csv(HARD_CASES / "cross.csv"), np.arange(1, 20) / 20)
    assert len(cross.crossings()) == 14
    assert "cross at 14 of 41 rows" in str(cross.summary())


@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_units_do_not_matter_among_ties(unit):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(250, 3)).round(), columns=["a", "b", "y"])
    data = data.assign(y=data["a"] + 2 * data["y"] + rng.integers(2, size=250), g=data.index % 40)

    def results(unit):
        large, small = (lq.rq(f"I({unit} * y) ~ {x}", data, 0.31) for x in ("a + b", "a"))
        tables = large.summary("iid").table, large.summary("boot", cluster="g").table
        statistic = lq.anova(large, small, test="rank").table["statistic"]
        return np.hstack([statistic, *(table["std_error"] / unit for table in tables)])

    np.testing.assert_allclose(results(unit), results(1), rtol=1e-8)


def test_tied_rows_get_their_mid_rank_in_any_order():
    y = np.tile([0.0, 1.0, 1.0, 1.0, 2.0], 40)
    data = pd.DataFrame({"y": y, "x": np.arange(200.0)})
    # The tied rows share a score of zero, whatever their x.
    scores, x = (y - 1) / 2, data["x"] - data["x"].mean()
    test = lq.anova(lq.rq("y ~ x", data), lq.rq("y ~ 1", data), test="rank")
    assert test.table["statistic"].iloc[0] == pytest.approx((scores @ x) ** 2 / (x @ x) / 0.25)


@pytest.mark.parametrize("tau", [np.inf, 10**400, "0.5", None])
def test_a_difference_needs_a_tau_that_was_fitted(fits, tau):
    with pytest.raises(lq.InputError, match="no fit at tau"):
        fits.summary().difference(tau, fits.taus[-1])


@pytest.mark.parametrize("name", ["objective", "unique", "pseudo_r2", "loglik", "aic", "bic"])
def test_measures_of_fit_by_tau(fits, name):
    assert getattr(fits, name).to_dict() == {fit.tau: getattr(fit, name) for fit in fits}
