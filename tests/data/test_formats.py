"""Each format keeps what its source says. The fits are R's and Stata's."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lpquant as lq
from lpquant.errors import FileError

pytestmark = pytest.mark.filterwarnings("error")
FILES = Path(__file__).parent / "files"
CLEAN_FIT = [54.43121514, 2.40438247]


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def saved(write, *leading, **options):
    file = io.BytesIO()
    write(*leading, file, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("columns", [None, ["x", "y"]])
@pytest.mark.parametrize(
    "name",
    [f"formats.{suffix}" for suffix in ("rds", "RData", "sav", "xpt", "xls")]
    + ["savetxt_spaces.txt", "savetxt_commas.csv", "stata_repeated_label.dta"],
)
def test_the_clean_fit(name, columns):
    fit = lq.rq("y ~ x", lq.read_table(FILES / name, columns=columns))
    np.testing.assert_allclose(fit.coef, CLEAN_FIT, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"columns": ["arm...length", "y"]}])
def test_a_name_with_several_spaces(options):
    fit = lq.rq("y ~ arm...length", lq.read_table(FILES / "spaced_name.csv", **options))
    np.testing.assert_allclose(fit.coef, CLEAN_FIT, rtol=1e-9)


def test_no_header():
    fit = lq.rq("V5 ~ V2", lq.read_table(FILES / "no_header.dat", header=False))
    np.testing.assert_allclose(fit.coef, CLEAN_FIT, rtol=1e-9)


def test_dates_under_an_empty_heading():
    fit = lq.rq("y ~ V1", lq.read_table(FILES / "unnamed_dates.csv"))
    assert fit.coef["V1"] == pytest.approx(0.06291044776)


@pytest.mark.parametrize("period", ["year", "qtr", "mon"])
def test_stata_periods_are_statas_numbers(period):
    fit = lq.rq(f"y ~ {period} + x", lq.read_table(FILES / "stata_periods.dta"))
    assert fit.coef[period] == pytest.approx(1.984187711)


def test_pandas_still_lists_each_stata_variables_format_and_labels():
    """The reader needs these two private lists."""
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01"]), "g": 1})
    options = {"convert_dates": {"day": "td"}, "value_labels": {"g": {1: "one"}}}
    with pd.read_stata(saved(frame.to_stata, write_index=False, **options), iterator=True) as file:
        file.read()
        assert (file._fmtlist[0], file._lbllist) == ("%td", ["", "g"])


def test_stata_dates():
    moments = pd.to_datetime(pd.Series(["1955-03-01 12:30:01", None]))
    frame = pd.DataFrame({"day": moments.dt.normalize(), "moment": moments})
    read = lq.read_table(saved(frame.to_stata, convert_dates={"day": "td", "moment": "tc"}))
    assert [cells(read[name]) for name in frame] == [cells(frame[name]) for name in frame]


@pytest.mark.parametrize(
    "handle",
    [
        lambda data: data,
        lambda data: data[data["y"] > 0].sample(frac=1, random_state=0).dropna(),
        lambda data: data.merge(pd.DataFrame({"year": data["year"].unique(), "z": 0})),
        lambda data: pd.concat([data[:9], data[9:]]),
        lambda data: data.astype({"grade": str, "female": str}),
        lambda data: pickle.loads(pickle.dumps(data.merge(data[["year"]].drop_duplicates()))),
        lambda data: pd.read_parquet(saved(data.to_parquet)),
        lambda data: lq.read_table(saved(data.to_parquet)),
    ],
)
def test_arithmetic_sees_statas_codes(handle):
    data = handle(lq.read_table(FILES / "stata_labels.dta"))
    fit = lq.rq("y ~ as.numeric(grade) + year + x", data)
    assert fit.coef["as.numeric(grade)"] == pytest.approx(1.022921314)
    plain = lq.ols("y ~ female", pd.read_csv(FILES / "clean.csv"))
    np.testing.assert_allclose(lq.ols("y ~ I(female == 1)", data).coef, plain.coef)


def test_labels_are_levels_in_the_order_of_their_codes():
    fit = lq.ols("y ~ grade", lq.read_table(FILES / "stata_labels.dta"))
    assert list(fit.coef.index[1:]) == ["gradelower", "gradeupper", "gradedegree"]
    kinds = lq.read_table(FILES / "stata_repeated_label.dta")["kind"]
    assert list(kinds.cat.categories) == ["main", "other (2)", "other (3)"]


@pytest.mark.parametrize("suffix", ["rds", "RData", "sav", "xpt", "sas7bdat"])
def test_dates_labels_and_missing_values(suffix):
    frame = lq.read_table(FILES / f"kinds.{suffix}", columns=["x"])
    assert cells(frame["x"]) == [1.5, None, 3]
    assert cells(frame["town"]) == ["Zürich", None, "007"]
    assert cells(frame["day"]) == [pd.Timestamp("1965-12-25"), None, pd.Timestamp("2024-02-29")]
    if suffix in ("rds", "RData", "sav"):
        assert cells(frame["grade"]) == ["primary", None, "degree"]
        assert lq.ols("x ~ as.numeric(grade)", frame).coef.iloc[1] == pytest.approx(1.5 / 8)


def test_rs_own_types():
    frame = lq.read_table(FILES / "kinds.rds")
    assert [cells(frame[name]) for name in ("n", "ok", "size", "scaled", "named")] == [
        [1, None, 3],
        [True, None, False],
        ["small", None, "large"],
        [-1, 0, 1],
        [1, 2, 3],
    ]
    assert list(frame["size"].cat.categories) == ["small", "large"]
    assert (frame["size"].cat.ordered, frame["rank"].cat.ordered) == (False, True)
    assert str(frame["moment"][2]) == "2024-07-01 12:00:00+02:00"


def test_one_of_several_data_frames():
    for options in ({"columns": ["z"]}, {"sheet": "other"}):
        assert lq.read_table(FILES / "kinds.RData", **options).to_dict("list") == {"z": [1, 2]}
    with pytest.raises(FileError, match=r"other.*kinds.*--sheet"):
        lq.read_table(FILES / "kinds.RData")


@pytest.mark.parametrize("first", [2**53 + 1, -(2**63) + 1, 2**64 - 9])
def test_long_whole_numbers_in_parquet(first):
    ids = [first, None, first + 1]
    table = pa.table({"id": pa.array(ids, pa.uint64() if first > 2**63 else pa.int64())})
    assert cells(lq.read_table(saved(pq.write_table, table))["id"]) == ids


@pytest.mark.parametrize(
    "index",
    [
        lambda frame: frame.rename_axis("__null_dask_index__").iloc[[0, 1, 3]],
        lambda frame: frame.set_index("id", drop=False),
        lambda frame: frame.set_index("id"),
    ],
)
def test_a_parquet_index_is_a_column_once_at_most(index, tmp_path):
    index(pd.DataFrame({"id": [5, 6, 7, 8], "y": 0.5})).to_parquet(tmp_path / "a.parquet")
    for frame in (lq.read_table(tmp_path / "a.parquet"), lq.read_partitions(tmp_path).compute()):
        assert (sorted(frame), frame["id"].iloc[-1]) == (["id", "y"], 8)


def workbook(*rows, merge=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for span in merge:
        book.active.merge_cells(span)
    return saved(book.save)


def test_a_cell_that_holds_a_number_is_that_number():
    assert lq.read_table(FILES / "mixed_cells.xlsx")["x"][:4].tolist() == [1.234, 1.5, 2.5, 2.125]
    book = workbook(["x", "share"], [1.234, 0.125], ["1.500,5", "15%"])
    assert lq.read_table(book).to_dict("list") == {"x": [1.234, 1500.5], "share": [0.125, 0.15]}


@pytest.mark.parametrize(
    ("rows", "merge", "cause"),
    [
        ([[1, 2], [3, "=A3*2"]], [], "'y', row 3: the formula has no stored value"),
        ([[1, 2], [3, 4], [5, 6]], ["B2:B3"], "'y', row 2: merged cells"),
        ([[1, 2], [3, 4], [5, 6]], ["A3:B3"], "'y', row 3: merged cells"),
        ([[1, 2], [3, "#DIV/0!"], [5, 6]], [], "'y', row 3: '#DIV/0!'"),
    ],
)
def test_a_cell_with_no_value_of_its_own_is_an_error_if_it_is_used(rows, merge, cause):
    with pytest.raises(FileError, match=cause):
        lq.read_table(workbook(["x", "y"], *rows, merge=merge))
    assert lq.read_table(workbook(["x", "y"], *rows, merge=merge), columns=["x"])["x"][1] == 3


def calculated(value):
    """A workbook whose formula has this stored value."""
    file = io.BytesIO()
    with (
        zipfile.ZipFile(workbook(["x", "y"], [3, "=A2*2"])) as old,
        zipfile.ZipFile(file, "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name).replace(b"<v></v>", b"<v />")
            new.writestr(name, part.replace(b"<v />", b"<v>%d</v>" % value))
    return io.BytesIO(file.getvalue())


def test_a_stored_value_is_read_unless_it_is_a_scripts_placeholder():
    assert lq.read_table(calculated(6))["y"].tolist() == [6]
    with pytest.raises(FileError, match="no stored value"):
        lq.read_table(calculated(0))


def test_titles_and_notes_may_be_merged():
    book = workbook(["Title"], ["x", "y"], [1, 2], [3, 4], [], ["Note"], merge=["A1:B1", "A6:B7"])
    assert lq.read_table(book).to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_a_sheet_without_a_header():
    frame = lq.read_table(workbook([1, "a"], [2, "b"]), header=False)
    assert frame.to_dict("list") == {"V1": [1, 2], "V2": ["a", "b"]}
