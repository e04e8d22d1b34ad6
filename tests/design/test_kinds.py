"""Columns keep what their source says, and new data is checked against the fit's kinds."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpquant as lq
from lpquant.design import build_design
from lpquant.errors import InputError

DAYS = pd.date_range("2021-03-20", periods=20)  # Berlin's clocks change among them
JUNE_1 = (datetime.date(2021, 6, 1) - datetime.date(1970, 1, 1)).days
Y = np.arange(20.0)


def encoded(column, new, formula="y ~ t"):
    return build_design(formula, {"y": Y, "t": column}).spec.encode({"t": new})[0][:, 1]


@pytest.mark.parametrize(
    "new",
    [
        ["2021-06-01", None],
        pd.Series(["2021-06-01", None], dtype="category"),
        [datetime.date(2021, 6, 1), None],
        np.array(["2021-06-01", "NaT"], "datetime64[D]"),
        pl.Series([datetime.date(2021, 6, 1), None]),
    ],
)
def test_every_spelling_of_a_date(new):
    assert_array_equal(encoded(DAYS, new), [JUNE_1, np.nan])


@pytest.mark.parametrize(
    ("column", "new", "formula", "message"),
    [
        (DAYS, [2021], "y ~ t", "'t' holds numbers, but at the fit it held dates"),
        (DAYS, [2021], "y ~ ns(t, 2)", "held dates"),
        (DAYS, ["2021"], "y ~ t", "'2021' is not a date"),
        (DAYS, ["01/06/2021"], "y ~ t", "is not a date"),
        (DAYS, ["2021-06-01 00:00+02:00"], "y ~ t", "without a time zone"),
        (DAYS, DAYS.tz_localize("UTC"), "y ~ t", "without a time zone"),
        (DAYS.tz_localize("Europe/Berlin"), ["2021-10-31 02:30"], "y ~ t", "occurs twice"),
        (DAYS.astype(str), [2021], "y ~ as.Date(t)", "held dates as text"),
        (Y, DAYS, "y ~ t", "'t' holds dates, but at the fit it held numbers"),
        (Y, DAYS, "y ~ log(t + 1)", "held numbers"),
        (Y, ["2021-06-01"], "y ~ as.numeric(t)", "held numbers"),
        (Y, DAYS - DAYS[0], "y ~ t", "holds durations"),
        (DAYS - DAYS[0], [3], "y ~ t", "held durations"),
        (np.c_[Y, Y**2], np.ones((1, 3)), "y ~ t", "at the fit it had 1, 2"),
        (np.c_[Y, Y**2], [1.0], "y ~ t", "held a matrix"),
    ],
)
def test_new_data_of_another_kind(column, new, formula, message):
    with pytest.raises(InputError, match=message):
        encoded(column, new, formula)


@pytest.mark.parametrize("column", [DAYS, Y, DAYS - DAYS[0], np.c_[Y, Y**2]])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NaT])
def test_a_gap_is_of_every_kind(column, gap):
    assert np.isnan(encoded(column, [gap])).all()


NOON = pd.DatetimeIndex(["2021-06-01 12:00"], tz="UTC")


@pytest.mark.parametrize(
    "new",
    [
        NOON,
        NOON.tz_convert("Pacific/Auckland"),
        pl.Series(NOON.tz_convert("Asia/Tokyo")),
        pa.array(NOON.tz_convert("America/New_York")),
        ["2021-06-01T21:00+09:00", "2021-06-01T12:00Z", "2021-06-01 14:00"],
        [NOON[0], NOON[0].tz_convert("Asia/Tokyo")],
        pd.DatetimeIndex(["2021-06-01 14:00"]),
    ],
)
def test_one_instant_gives_one_result(new):
    berlin = DAYS.tz_localize("Europe/Berlin")
    assert set(encoded(berlin, new)) == {JUNE_1 + 0.5}
    assert set(encoded(berlin, new, "y ~ as.Date(t)")) == {JUNE_1}


def test_dates_in_a_formula_are_read_on_the_local_clock():
    data = {"y": Y[:4], "t": DAYS[[0, 0, 1, 1]].tz_localize("Asia/Tokyo")}
    design = build_design(
        'y ~ I(t >= "2021-03-21") + I(t - as.Date("2021-03-20")) + factor(t)', data
    )
    assert design.spec.terms[-1] == "factor(t)2021-03-21"
    assert_array_equal(design.X[:, 1:].T, [[0, 0, 1, 1]] * 3)


IDS = [2**60 + k % 40 for k in range(400)] + [None]
RESPONSE = [*np.random.default_rng(0).normal(size=400), None]
LONG_IDS = {
    "list": lambda: {"y": RESPONSE, "id": IDS},
    "Int64": lambda: pd.DataFrame({"y": RESPONSE, "id": pd.array(IDS, "Int64")}),
    "UInt64": lambda: pd.DataFrame({"y": RESPONSE, "id": pd.array(IDS, "UInt64")}),
    "object": lambda: pd.DataFrame({"y": RESPONSE, "id": pd.Series(IDS, dtype=object)}),
    "pandas on arrow": lambda: pd.DataFrame({"y": RESPONSE, "id": pd.array(IDS, "int64[pyarrow]")}),
    "polars": lambda: pl.DataFrame({"y": RESPONSE, "id": IDS}),
    "polars wide": lambda: pl.DataFrame({"y": RESPONSE, "id": IDS}).cast({"id": pl.Int128}),
    "arrow": lambda: pa.table({"y": RESPONSE, "id": IDS}),
}


@pytest.mark.parametrize("table", LONG_IDS.values(), ids=LONG_IDS)
def test_long_identifiers_with_a_gap_stay_apart(table):
    data = table()
    spec = build_design("y ~ factor(id)", data).spec
    assert spec.levels["factor(id)"] == tuple(map(str, IDS[:40]))
    assert spec.encode({"id": [IDS[1], None]})[0][0, :3].tolist() == [1, 1, 0]
    fit = lq.rq("y ~ 1", data)
    assert fit.summary(cluster="id").df == fit.summary(cluster=data["id"]).df == 39
    assert lq.rq_by("y ~ 1", data, "id")["id"].tolist()[:40] == IDS[:40]


@pytest.mark.parametrize("ordered", [True, False])
def test_an_arrow_table_is_read_as_its_pandas_form(ordered):
    g = pd.Categorical(["top", "low", "mid", "low"], ["mid", "top", "low"], ordered)
    table = pa.Table.from_pandas(pd.DataFrame({"y": Y[:4], "g": g}, index=[9, 2, 5, 7]))
    assert build_design("y ~ .", table).spec.terms == ("(Intercept)", "gtop", "glow")
    assert build_design("y ~ g", table.append_column("none", pa.nulls(4))).dropped == 0


MATRIX = np.c_[Y, Y**2]


@pytest.mark.parametrize(
    ("data", "names"),
    [
        ({"y": Y, "m": MATRIX}, ("m1", "m2")),
        ({"y": Y, "m": pd.DataFrame(MATRIX, columns=["p", "q"])}, ("mp", "mq")),
        (pd.DataFrame({"y": Y, "m": list(MATRIX)}), ("m1", "m2")),
        (pl.DataFrame({"y": Y, "m": MATRIX}), ("m1", "m2")),
        (pa.table({"y": Y, "m": MATRIX.tolist()}), ("m1", "m2")),
    ],
)
def test_a_matrix_as_a_column(data, names):
    design = build_design("y ~ m", data)
    assert design.spec.terms[1:] == names
    assert_array_equal(design.X[:, 1:], MATRIX)
    assert_array_equal(design.spec.encode({"m": MATRIX[3:4]})[0], [[1, 3, 9]])


def test_a_named_matrix_is_matched_by_name():
    spec = build_design("y ~ m", {"y": Y, "m": pd.DataFrame(MATRIX, columns=["p", "q"])}).spec
    assert_array_equal(spec.encode({"m": pd.DataFrame({"q": [9], "p": [3]})})[0], [[1, 3, 9]])


def test_a_plot_holds_a_matrix_at_its_medians():
    fit = lq.rq("y ~ x + m", {"y": 2 * np.sin(Y) + Y, "x": np.sin(Y), "m": MATRIX})
    x, y = fit.plot("curves").lines[0].get_data()
    assert_allclose(y, 2 * x + 9.5, atol=1e-9)


def test_cbind_numbers_the_columns_that_would_share_a_name():
    terms = build_design("y ~ 0 + cbind(x, x^2, x^3)", {"y": Y, "x": Y}).spec.terms
    assert [term[-2:] for term in terms] == [")x", ")2", ")3"]


def test_b_splines_warn_beyond_their_boundary_knots_as_in_r():
    data = {"y": np.sin(Y), "x": Y}
    with pytest.warns(RuntimeWarning, match=r"in 1 of 2 rows.* 0 and 19") as caught:
        lq.rq("y ~ bs(x, 4)", data).predict({"x": [5, 30]})
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("term", ["ns(x, 3)", "bs(x, 4, Boundary.knots = c(0, 30))"])
def test_other_splines_do_not_warn(term):
    assert np.isfinite(lq.rq(f"y ~ {term}", {"y": np.sin(Y), "x": Y}).predict({"x": [30]})).all()


@pytest.mark.parametrize(
    "new",
    [
        pd.DataFrame({"b": [10], "other": ["text"], "a": [1]}),
        pl.DataFrame({"b": [10], "other": ["text"], "a": [1]}),
        pa.table({"b": [10], "a": [1]}),
        {"b": [10], "a": [1]},
        {"b": 10, "a": 1},
        pd.Series({"b": 10, "other": "text", "a": 1}),
        np.array([(10, 1)], [("b", float), ("a", float)]),
        pd.Series([1, 10]),
        [1, 10],
    ],
)
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_fit_from_named_arrays_predicts_by_name(table, new):
    fit = lq.rq_fit(table({"a": Y, "b": Y**2}), 2 * Y + 3 * Y**2)
    assert list(fit.coef.index) == ["a", "b"]
    assert_allclose(fit.predict(new), [32])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (pd.Series({"b": 1, "c": 2}), "no column 'a'"),
        (pl.DataFrame({"a": DAYS[:1], "b": [1.0]}), "real numbers"),
    ],
)
def test_a_fit_from_named_arrays_refuses_other_columns(new, message):
    with pytest.raises(InputError, match=message):
        lq.rq_fit(pd.DataFrame({"a": Y, "b": Y**2}), Y).predict(new)


def test_contrasts_follow_the_levels_given():
    design = build_design('y ~ C(g, Sum, levels = ["c", "a", "b"])', {"y": Y[:3], "g": list("abc")})
    assert_array_equal(design.X[:, 1:], [[0, 1], [-1, -1], [1, 0]])
