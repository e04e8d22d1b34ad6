"""The fit in memory, which other tests hold against R, is the reference throughout."""

import pickle
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import lpquant as lq
from lpquant.errors import CollinearError, InputError
from lpquant.runtime import progress
from lpquant.solvers.dense import screening

FORMULA, TAUS = "y ~ log(x) + g + offset(x)", [0.1, 0.5, 0.85]


def assert_same_errors(fit, expected, **options):
    summary, reference = fit.summary(**options), expected.summary(**options)
    assert np.isfinite(reference.table["std_error"]).any()
    assert_frame_equal(summary.table, reference.table, rtol=1e-6)
    assert (summary.heading, summary.notes) == (reference.heading, reference.notes)


@pytest.mark.parametrize("weights", [None, "w"])
def test_quantiles_and_their_errors(table, store, weights):
    fits = lq.rq(FORMULA, store.frame, TAUS, weights=weights)
    expected = lq.rq(FORMULA, table, TAUS, weights=weights)
    assert_frame_equal(fits.coef, expected.coef, rtol=1e-8, atol=0)
    assert (fits.nobs, fits.dropped) == (expected.nobs, expected.dropped)
    for fit, reference in zip(fits, expected, strict=True):
        assert fit.certificate.rows == reference.nobs
        assert_array_equal(fit.basis, reference.basis)
        for name in ("objective", "pseudo_r2", "aic", "unique"):
            assert getattr(fit, name) == pytest.approx(getattr(reference, name), rel=1e-10)
    for options in ({}, {"se": "ker"}, {"se": "iid"}, {"cluster": "firm"}):
        assert_same_errors(fits, expected, **options)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares(table, store, weights):
    fit, expected = (lq.ols(FORMULA, data, weights=weights) for data in (store.frame, table))
    assert_series_equal(fit.coef, expected.coef, rtol=1e-12)
    assert fit.r2 == pytest.approx(expected.r2, rel=1e-12)
    assert_series_equal(fit.residuals.compute(), expected.residuals)
    for options in ({}, {"se": "hc3"}, {"cluster": "firm"}):
        assert_same_errors(fit, expected, **options)


def test_several_tau_share_their_passes(store):
    fits = lq.rq("y ~ x", store.frame, np.arange(1, 10) / 10)
    assert store.passes() <= 3
    assert "tau = 0.9" in repr(fits)
    assert store.passes() == 0
    for se in ("nid", "ker"):
        fits.summary(se)
        assert store.passes() <= 7


def test_fits_that_would_fill_the_memory_take_turns(table, store, monkeypatch):
    lq.rq("y ~ x", store.frame, TAUS)
    together = store.passes()
    monkeypatch.setattr(screening, "_MOST_CELLS_KEPT", 1)
    fits, expected = (lq.rq("y ~ x", data, TAUS) for data in (store.frame, table))
    assert store.passes() > together
    assert_same_errors(fits, expected)


def test_a_plain_fit_reads_twice_and_a_rare_level_is_sought_out(table, store):
    fit = lq.rq("y ~ x", store.frame)
    assert store.passes() == 2
    assert fit.objective == pytest.approx(lq.rq("y ~ x", table).objective, rel=1e-13)

    formula = f"y ~ x + I(1 * (x == {float(table['x'].max())!r}))"
    fit = lq.rq(formula, store.frame)
    assert fit.model.rows.sample is None
    assert_series_equal(fit.coef, lq.rq(formula, table).coef, rtol=1e-10)


def test_a_pickle_holds_no_row(table, store):
    stored = pickle.dumps(lq.rq("y ~ x", store.frame))
    found = [value for value in table["y"].dropna().to_numpy() if value.tobytes() in stored]
    assert len(found) <= 1  # The size of the plane's rounding is that of one response.


def test_values_for_each_row_are_lazy(table, store):
    fits, expected = (lq.rq(FORMULA, data, TAUS, weights="w") for data in (store.frame, table))
    store.passes()
    pairs = [
        (fits.residuals, expected.residuals),
        (fits.fitted, expected.fitted),
        (fits.predict(rearrange=True), expected.predict(rearrange=True)),
        (fits.crossings(), expected.crossings()),
        (fits[0.5].residuals, expected[0.5].residuals),
        (fits[0.1].dual, expected[0.1].dual),
        (expected[0.5].predict(store.frame), expected[0.5].predict(table)),
    ]
    assert store.passes() == 0
    assert len(expected.crossings()) > 0
    for lazy, reference in pairs:
        computed = lazy.compute()
        assert_frame_equal(pd.DataFrame(computed), pd.DataFrame(reference), atol=1e-9)
    assert_array_equal(fits.residuals.compute() == 0, expected.residuals == 0)


def test_residuals_line_up_with_parquet_files_whose_labels_repeat(table, tmp_path):
    for k in range(4):
        table[k * 500 : (k + 1) * 500].to_parquet(tmp_path / f"{k}.parquet", index=False)
    frame = dd.read_parquet(tmp_path)
    joined = frame.assign(fitted=lq.ols("y ~ x", frame).fitted).compute()
    assert_allclose(joined["fitted"], lq.ols("y ~ x", table[:2000]).predict(table[:2000]))


def test_intervals_tests_and_plots(table, store):
    fits, expected = (lq.rq("y ~ x", data, TAUS) for data in (store.frame, table))
    intervals = [own.predict({"x": [2.0]}, interval="confidence") for own in (fits, expected)]
    assert_frame_equal(*intervals)
    assert_frame_equal(lq.anova(fits).table, lq.anova(expected).table)
    ax = fits.plot()
    assert [line.get_label() for line in ax.lines][-2:] == ["τ = 0.85", "OLS"]
    assert f"of {fits.nobs:,} rows" in ax.texts[-1].get_text()
    assert fits[0.5].plot("fitted").get_ylabel() == "y"


def test_columns_given_as_dask_series(table, store):
    frame = store.frame
    fit = lq.ols("y ~ x", frame, weights=2 * frame["w"])
    reference = lq.ols("y ~ x", table, weights="w").summary(cluster=table["firm"] % 50)
    assert_frame_equal(fit.summary(cluster=frame["firm"] % 50).table, reference.table)


def test_clusters_of_text_over_many_partitions(table, stored):
    table = table[::16].assign(firm=lambda own: "f" + own["firm"].astype(str))
    fit, expected = (lq.rq("y ~ x", data) for data in (stored(table, 150).frame, table))
    assert_same_errors(fit, expected, cluster="firm")


def test_small_data_gets_the_vertex_of_r_among_several_optima(stored):
    table = pd.DataFrame({"y": np.arange(40.0) ** 2 % 37, "g": ["a", "b"] * 20})
    fit, expected = lq.rq("y ~ g", stored(table, 7).frame), lq.rq("y ~ g", table, solver="br")
    assert not fit.unique
    assert_series_equal(fit.coef, expected.coef)


def test_larger_data_gets_the_same_one_of_several_optima(table, stored):
    table = table[::4].assign(k=lambda own: np.arange(len(own)) % 35)
    fit, expected = (lq.rq("y ~ factor(k)", data) for data in (stored(table, 4000).frame, table))
    assert not fit.unique
    assert_series_equal(fit.coef, expected.coef, rtol=1e-8)


def test_ties_and_a_cubic_in_calendar_years(table, stored):
    table = table.assign(year=1990 + table["firm"] % 30, y=table["y"].round())
    formula = "y ~ year + I(year^2) + I(year^3)"
    fit, expected = (lq.rq(formula, data, 0.3) for data in (stored(table).frame, table))
    assert fit.objective == pytest.approx(expected.objective, rel=1e-10)


def test_coefficients_that_only_very_light_rows_decide(table, stored):
    table = table.assign(w=np.where(table["g"] == "b", 1e-15, 1.0) * (1 + table["w"]))
    fit = lq.rq("y ~ 0 + g + g:x", stored(table).frame, 0.3, weights="w")
    alone = lq.rq("y ~ x", table[table["g"] == "b"], 0.3, weights="w")
    assert_allclose(fit.coef[["gb", "gb:x"]], alone.coef, rtol=1e-8)
    assert_allclose(fit.dual.compute()[alone.dual.index], alone.dual, atol=1e-6)


def test_cvxpy_on_the_screened_rows(table, store):
    fit = lq.rq("y ~ x", store.frame, solver="cvxpy")
    assert fit.solver == "cvxpy"
    assert_series_equal(fit.coef, lq.rq("y ~ x", table).coef, rtol=1e-8)


@pytest.mark.parametrize(
    ("column", "value"), [("y", 0.123), ("x", np.nan), ("x", 2.0), ("w", 7.0), ("g", "new")]
)
def test_data_that_changes_before_a_summary(store, column, value):
    fits = lq.rq("y ~ x + g", store.frame, TAUS, weights="w")
    row = store.table.index[(store.table.index > 13_000) & (store.table["w"] > 0)][0]
    store.table.loc[row, column] = value
    with pytest.raises(InputError, match=r"Partition 1 .* has changed"):
        fits.summary()


@pytest.mark.parametrize("quiet_passes", [1, 2, 3, 4])
def test_data_that_changes_between_passes(table, quiet_passes):
    reads = []

    def read(_):
        reads.append(None)
        return table if len(reads) <= quiet_passes else table[::-1]

    frame, threads = dd.from_map(read, [0], meta=table[:0]), threading.active_count()
    with pytest.raises(InputError, match="has changed"):
        lq.rq("y ~ x", frame, TAUS).summary()
    assert threading.active_count() <= threads + 8  # Only the solver's own pool may remain.


def test_a_file_that_is_gone(table, tmp_path):
    table[:100].to_parquet(tmp_path / "a.parquet")
    fit = lq.rq("y ~ x", dd.read_parquet(tmp_path))
    (tmp_path / "a.parquet").unlink()
    with pytest.raises(InputError, match=r"a\.parquet"):
        fit.summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: lq.rq("y ~ x", data, solver="br"), "solver='br' needs the rows in memory"),
        (lambda data: lq.rq("y ~ x", data, solver="fast"), "solver must be"),
        (lambda data: lq.rq("y ~ x", data, lasso=0.0), "lasso needs"),
        (lambda data: lq.rq("y ~ x", data, constraints=["x <= 1"]), "constraints needs"),
        (lambda data: lq.rq("y ~ x", data, TAUS, noncrossing=True), "noncrossing needs"),
        (lambda data: lq.rq("y ~ x", data, weights=np.ones(3)), "weights must be the name"),
        (lambda data: lq.rq("y ~ scale(x)", data), "center = "),
        (lambda data: lq.rq("y ~ x", data["x"]), "must be a Dask DataFrame"),
        (lambda data: lq.rq_fit(data[["x"]], data["y"]), "X must be in memory"),
        (lambda data: lq.compare("y ~ x", data), r"\.compute\(\)"),
        (lambda data: lq.rq_by("y ~ x", data, "g"), r"\.compute\(\)"),
    ],
)
def test_refusals_come_before_any_pass(store, call, message):
    with pytest.raises(InputError, match=message):
        call(store.frame)
    assert store.passes() == 0


def test_refusals_after_the_fit(table, stored):
    frame = stored(table[::20], 400).frame
    fit = lq.rq("y ~ x", frame)
    for call, message in [
        (lambda: fit.summary("boot"), "se='boot' needs"),
        (lambda: fit.summary("rank"), "se='rank' needs"),
        (lambda: fit.summary(cluster=np.ones(fit.nobs)), "cluster must be the name"),
        (lambda: fit.summary(cluster="frm"), "Did you mean 'firm'"),
        (lambda: lq.anova(fit, lq.rq("y ~ x + w", frame)), "anova of separate fits"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_bad_data_is_named(store):
    with pytest.raises(CollinearError, match=r"I\(2 \* x\)"):
        lq.rq("y ~ x + I(2 * x)", store.frame)
    with pytest.raises(InputError, match="No rows are left"):
        lq.rq("y ~ log(-x)", store.frame)
    store.table.loc[12_345, "x"] = np.inf
    with pytest.raises(InputError, match="partition 1: x is infinite in row 12345"):
        lq.rq("y ~ x", store.frame)


def test_progress_counts_the_passes_on_a_terminal(store, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    lq.rq("y ~ x", store.frame)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    lq.rq("y ~ x", store.frame)
    assert "Pass 2 over the data" in capsys.readouterr().err


@pytest.mark.parametrize("formula", ["time ~ x + g", "wild ~ x + lone + year + I(year^2)"])
def test_residuals_that_rounding_would_blur(table, stored, formula):
    lone = table.index == 5
    table = table.assign(time=1.7e9 + table["y"] / 100, wild=table["y"].round(1) + 1e13 * lone)
    table = table.assign(lone=lone, year=1990 + table["firm"] % 30)
    fits, expected = (lq.rq(formula, data, [0.3, 0.6]) for data in (stored(table).frame, table))
    np.testing.assert_allclose(fits.coef, expected.coef, rtol=1e-8, atol=1e-12)
    assert_same_errors(fits, expected)
    assert_same_errors(fits, expected, cluster="firm")


def test_refits_on_scaled_rows_share_their_passes(table, stored):
    table = table.assign(w=np.where(table["g"] == "rare", 1e-5, 1.0) * (1 + table["firm"] / 301))
    frames = stored(table).frame, table
    assert_same_errors(*(lq.rq("y ~ x + g", data, [0.3, 0.6], weights="w") for data in frames))
