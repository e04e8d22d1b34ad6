import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lpquant.design import as_frame, build_design, resolve_column
from lpquant.errors import FormulaError, InputError

COLUMNS = {
    "y": [1.0, 2.0, 3.0, 4.0, 5.0],
    "k": [7, None, 9, 4, 1],
    "g": ["b", "a", "B", "a", None],
    "l": [True, True, False, True, None],
    "day": [datetime.date(1970, 1, day) for day in (2, 3, 4, 5, 6)],
}
TABLES = {
    "dict": lambda: COLUMNS,
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow": lambda: pl.DataFrame(COLUMNS).to_pandas(use_pyarrow_extension_array=True),
    "arrow table": lambda: pl.DataFrame(COLUMNS).to_arrow(),
    "repeated index": lambda: pd.DataFrame(COLUMNS, index=[0, 0, 1, 1, 1]),
    "time zone": lambda: (
        COLUMNS | {"day": pd.to_datetime(COLUMNS["day"], utc=True).tz_convert("Etc/GMT-9")}
    ),
    "decimals": lambda: COLUMNS | {"y": [decimal.Decimal(i) for i in range(1, 6)]},
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars categorical": lambda: pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"g": pl.Enum(["a", "z", "b", "B"])}),
    "polars wide numbers": lambda: pl.DataFrame(COLUMNS).cast(
        {"y": pl.Decimal(5, 2), "k": pl.Int128}
    ),
    "polars time zone": lambda: pl.DataFrame(COLUMNS).with_columns(
        pl.col("day")
        .cast(pl.Datetime)
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Asia/Tokyo")
    ),
    "polars unusual other columns": lambda: pl.DataFrame(COLUMNS).with_columns(
        a=pl.lit(None, pl.String), b=pl.lit([1, 2]), c=pl.struct("y"), d=pl.time(1), e=None
    ),
    "polars series": lambda: pl.DataFrame(COLUMNS).to_dict(),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_kind_of_table_gives_the_same_design(table):
    design = build_design("y ~ k + g + l + day", table())
    assert design.spec.terms == ("(Intercept)", "k", "gb", "gB", "lTRUE", "day")
    assert_array_equal(design.X, [[1, 7, 1, 0, 1, 1], [1, 9, 0, 1, 0, 3], [1, 4, 0, 0, 1, 4]])
    assert_array_equal(design.y, [1, 3, 4])
    assert design.dropped == 2


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "float16", ">f8", "int64"])
def test_narrow_numbers_are_computed_in_double_precision(dtype):
    x = np.array([100, 120, 3], dtype=dtype)
    x.flags.writeable = False
    design = build_design("x ~ 0 + I(-x^2) + x:z + factor(z)", {"x": x, "z": x})
    assert_array_equal(design.X[:, [0, -1]], [[-1e4, 1e4], [-14400, 14400], [-9, 9]])
    assert design.X.dtype == design.y.dtype == np.float64


def test_long_identifiers_stay_distinct():
    ids = pd.array([2**60, 2**60 + 1] * 2, dtype="Int64")
    spec = build_design("y ~ factor(id)", {"y": range(4), "id": ids}).spec
    assert spec.terms[1:] == (f"factor(id){2**60 + 1}",)


def test_categories_keep_their_order(data):
    data["g"] = pd.Categorical(data["g"], ["c", "unused", "b", "a"], ordered=True)
    assert build_design("y ~ g", data).spec.terms == ("(Intercept)", "gb", "ga")


def test_a_large_design_is_filled_like_a_small_one():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300_000), rng.integers(4, size=300_000)
    dummies = np.eye(4)[g, 1:]
    design = build_design("y ~ x * factor(g)", {"y": x, "x": x, "g": g})
    assert_array_equal(design.X, np.c_[np.ones_like(x), x, dummies, x[:, None] * dummies])


@pytest.mark.parametrize("as_dict", [False, True])
def test_later_edits_do_not_reach_the_design(as_dict):
    table = {"y": np.arange(3.0), "x": np.arange(3.0), "firm": np.array([5, 6, 7])}
    table = table if as_dict else pd.DataFrame(table)
    design = build_design("y ~ x + offset(x)", table, weights="x")
    for name in table:
        (table[name] if as_dict else table.loc)[0 if as_dict else (0, name)] = 99
    for array in (design.X[:, 1], design.y, design.offset, design.weights, design.frame["x"]):
        assert_array_equal(array, [0, 1, 2])
    assert_array_equal(design.align("firm", "cluster"), [5, 6, 7])


def test_frame_holds_the_kept_rows_of_the_named_columns(data):
    design = build_design("log(y) ~ poly(x, 2)", data)
    pd.testing.assert_frame_equal(design.frame, data[["y", "x"]].dropna())
    assert (design.spec.response, design.spec.variables) == ("log(y)", ("x",))


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=20))
def test_rows_with_gaps_are_as_if_absent(gaps):
    x_missing, w_missing = np.array([(False, False), *gaps]).T
    row = np.arange(len(x_missing), dtype=float)
    table = {"y": row, "x": np.where(x_missing, np.nan, row)}
    design = build_design("y ~ x", table, weights=np.where(w_missing, np.nan, row + 1))
    kept = row[~x_missing & ~w_missing]
    for array in (design.index, design.y, design.X[:, 1], design.weights - 1):
        assert_array_equal(array, kept)
    assert_array_equal(design.align(row, "cluster"), kept)


def test_weights_follow_their_rows(data):
    for weights in ("w", data["w"][::-1], data["w"].to_numpy(), list(data["w"]), data[["w"]]):
        assert_array_equal(build_design("y ~ x", data, weights=weights).weights, [1, 2, 4, 5, 6])


def test_dot_leaves_out_the_weights_column(data):
    assert build_design("y ~ . - g", data, weights="w").spec.terms == ("(Intercept)", "x")


def test_rows_of_weight_zero_stay_unless_they_cannot_be_encoded(data):
    design = build_design("y ~ g", data, weights=[0, 0, 1, 1, 0, 1])
    assert design.spec.terms == ("(Intercept)", "gc")
    assert list(design.index) == [10, 30, 40, 60]
    assert build_design("log(y - 1) ~ 1", data, weights=[0, 1, 1, 1, 1, 1]).dropped == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1, 1, 1, 1], "row 20 has -2"),
        ([1, 1, 1, np.inf, 1, 1], "row 40 has inf"),
        ([1, 2], "2 values for 6 rows"),
        ([0] * 6, "every weight is zero"),
        ("g", "must be numbers"),
        ("ww", "Did you mean 'w'"),
        (2.0, "one value for each row"),
        (np.ones((6, 2)), "one value for each row"),
        (pd.Series(np.ones(6)), "no entry for row 10"),
        (pd.Series(np.ones(6), index=[10] * 6), "labels repeat"),
    ],
)
def test_bad_weights(data, weights, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ x", data, weights=weights)


def test_align(data):
    design = build_design("y ~ x", data)
    expected = ["b", "a", "c", "a", "c"]
    gap_in_dropped_row = data["g"].mask(data["x"].isna())
    for values in ("g", data["g"][::-1], gap_in_dropped_row, gap_in_dropped_row.dropna(), expected):
        assert list(design.align(values, "cluster")) == expected
    with pytest.raises(InputError, match="cluster is missing in row 20"):
        design.align([1, None, 1, 2, 2, 2], "cluster")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("log(y - 1) ~ x", r"log\(y - 1\) is infinite in row 10"),
        ("y ~ I(1 / (w - 2))", "infinite in row 20"),
        ("y ~ offset(log(w - 1))", "infinite in row 10"),
        ("y ~ scale(log(w - 1))", "infinite value in row 10"),
        ("y ~ I(x * 1e200):I(w * 1e200)", "too large"),
        ("y ~ log(-w)", r"log\(-w\) is missing in 6 of 6"),
        ("g ~ x", "g must be numbers"),
        ("y ~ factor(w > 0)", "only the level 'TRUE'"),
    ],
)
def test_unusable_values(data, formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, data)


def test_an_infinite_value_in_a_dropped_row_does_no_harm(data):
    assert build_design("y ~ x + I(1 / (w - 3))", data).dropped == 1


@pytest.mark.parametrize("formula", ["y ~ x", "x ~ y", "y ~ log(x)", "y ~ I(x)", "y ~ I(x > 2)"])
@pytest.mark.parametrize("kind", [str, float])
def test_a_stray_word_among_numbers_is_named(formula, kind):
    x = [kind(i / 4) for i in range(300)]
    x[17] = "n/a"
    with pytest.raises(InputError, match="row 17 has 'n/a'"):
        build_design(formula, {"y": range(300), "x": x})


def test_numbers_as_text_are_categories_only_if_they_look_like_codes():
    table = {"y": range(40), "rooms": ["1", "2", "3", "4+"] * 10, "zip": ["01", "02"] * 20}
    assert len(build_design("y ~ rooms + zip", table).spec.terms) == 5
    table["price"] = [f"{i % 10},5" for i in range(40)]
    with pytest.raises(InputError, match=r"numbers stored as text.*factor\(price\)"):
        build_design("y ~ price", table)
    assert len(build_design("y ~ factor(price)", table).spec.terms) == 10


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "not a NoneType"),
        ("data.csv", "read_table"),
        (np.ones((3, 2)), "not a ndarray"),
        (pl.LazyFrame({"y": [1]}), "collect"),
        ({"y": [1, 2], "x": [1]}, "y has 2, x has 1"),
        ({"y": [1, 2], "x": np.ones((2, 2, 2))}, "do not form a table"),
        ({"y": [], "x": []}, "no rows"),
        ({"y": [1, 2], "x": [1j, 2j]}, "'x' must hold real numbers"),
        ({"y": [1, 2], "x": [[1], [2, 3]]}, "'x' must hold real numbers"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), "2 columns named 'x'"),
        (pd.DataFrame({"y": [1], "x": [2]}).set_index("x"), "reset_index"),
    ],
)
def test_unusable_tables(table, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ x", table)


def test_two_columns_may_not_share_a_name(data):
    with pytest.raises(InputError, match="g and gb both give a column named 'gb'"):
        build_design("y ~ g + gb", data.assign(gb=data["w"]))


def test_columns_are_found_by_name_or_suggested():
    frame = as_frame({2020: [1], "Income": [2]})
    assert resolve_column(frame, "2020") == 2020
    with pytest.raises(FormulaError, match="Did you mean 'Income'"):
        resolve_column(frame, "income")
    with pytest.raises(FormulaError, match="Its columns are: '2020', 'Income'"):
        resolve_column(frame, "q")


def test_a_multiindex_gives_a_label_for_each_row():
    design = build_design("y ~ 1", {"y": [1, None, 3]})
    pairs = pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]])
    assert design.align(pairs, "cluster").tolist() == [("a", 1), ("b", 1)]
