import bz2
import gzip
import io
import lzma
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from lpquant.data import read_table, sources
from lpquant.errors import FileError

CLEAN = pd.DataFrame({"y": [1200.5, -0.25, np.nan], "n": [1, 2, 3], "g": ["Zürich", "None", "a b"]})
TEXT = "y,n,g\n1200.5,1,Zürich\n-0.25,2,None\nNA,3,a b\n"
SEMICOLONS = TEXT.replace(",", ";").replace(".", ",")


def read(content, **options):
    return read_table(io.BytesIO(content.encode() if type(content) is str else content), **options)


def written(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.csv", TEXT)


FORMS = {
    "clean": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands with points": SEMICOLONS.replace("1200", "1.200"),
    "thousands with commas": TEXT.replace("1200.5", '"$1,200.50"'),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "empty rows": TEXT.replace("\n", "\n,,\n\n"),
    "empty columns": TEXT.replace(",", ",,").replace("\n", ",\n"),
    "titles and notes": f"Survey, 2024\n\n{TEXT}\nSource: a survey\n",
    "spaces": TEXT.replace(",", " , "),
    "row names": CLEAN.to_csv(),
    "row names and empty rows": CLEAN.to_csv().replace("\n", "\n\n"),
    "row numbers of stacked frames": CLEAN.set_axis([0, 1, 0]).to_csv(),
    "a comment": f"# by hand, in 2024, twice\n{TEXT}",
    "an accent after its letter": TEXT.replace("ü", "u\u0308"),
    "write.table": '"y" "n" "g"\n"1" 1200.5 1 "Zürich"\n"2" -0.25 2 "None"\n"3" NA 3 "a b"\n',
    "Excel": written(CLEAN.to_excel, startrow=2, startcol=1, na_rep="#N/A"),
    "Parquet": written(CLEAN.to_parquet),
    "Stata": written(CLEAN.to_stata, write_index=False, version=118),
    "zip": written(zipped),
    **{code: TEXT.replace("NA", code) for code in (".", "#N/A", "", ".a")},
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    **{module.__name__: module.compress(TEXT.encode()) for module in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("columns", [None, ["y", "n", "g"]])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, columns):
    assert_frame_equal(read(FORMS[form], columns=columns), CLEAN, check_exact=True)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from(".,"))
def test_floats_keep_every_digit(values, mark):
    text = "x;y\n" + "".join(f"1;{value!r}\n" for value in values).replace(".", mark)
    assert read(text, decimal=mark)["y"].tolist() == values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("level", ["±", "Ñ", "ÀÉÎ", "a\x1b[0m", "coding: cp1252 é"])
def test_a_level_need_not_look_like_prose(encoding, rows, level):
    assert read(("#y,g\n" + f"1,{level}\n" * rows).encode(encoding))["g"].tolist() == [level] * rows


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_ends_a_large_file(encoding):
    content = ("y,g\n" + f"1,{'a' * 100}\n" * 110_000 + "2,é\n").encode(encoding)
    assert read(content)["g"].iloc[-1] == "é"


def test_row_numbers_are_those_of_the_file():
    assert read("Title\ny,x\n1,2\n\n3,4\n", row_numbers=True).index.tolist() == [3, 5]
    assert read(FORMS["Parquet"], row_numbers=True).index.tolist() == [1, 2, 3]


@pytest.mark.parametrize("title", ["", "Survey, 2024; final\n\n"])
@pytest.mark.parametrize("sep", ",|")
def test_a_separator_within_a_level_is_not_taken_for_the_files(title, sep):
    table = pd.DataFrame({"y": [1.5, 2.5, 3.5], "x": [4, 5, 6], "g": ["a", "c; d", "c; d"]})
    assert_frame_equal(read(title + table.to_csv(sep=sep, index=False)), table)


def test_a_file_opened_as_text():
    assert_frame_equal(read_table(io.StringIO(TEXT)), CLEAN)


def test_t_and_f_are_logical_as_in_r_unless_they_are_labels():
    assert read("y,g\n1,T\n2,F\n")["g"].tolist() == [True, False]
    assert read("y,g\n1,T\n2,F\n", labels=["g"])["g"].tolist() == ["T", "F"]


def test_one_column_beside_row_names():
    assert read('"","x"\n"a",1\n"b",2\n').to_dict("list") == {"x": [1, 2]}


def test_a_level_is_spelled_alike_throughout_a_long_file():
    frame = read("y,g\n" + "1,01\n" * 600_000 + "2,a\n", labels=["g"])
    assert set(frame["g"].unique()) == {"01", "a"}


LONG = 600_000  # rows enough for pandas to read a path in several threads


@pytest.mark.parametrize(
    ("header", "row"),
    [("x,y", "7,0.25"), ('\ufeff"x";"y"\r', "7;0,25\r"), ('"A\ntitle"\nx\ty', "7\t0.25")],
)
def test_a_long_file_by_its_path(tmp_path, header, row):
    path = tmp_path / "named wrongly.gz"
    path.write_bytes((f"{header}\n" + f"{row}\n" * 2 * LONG).encode())
    assert_frame_equal(read_table(path), pd.DataFrame({"x": 7, "y": np.full(2 * LONG, 0.25)}))


@pytest.mark.parametrize(("last", "cause"), [("1,oops", ": 'oops'"), ("1,2,3", " has more cells")])
def test_a_fault_at_the_end_of_a_long_file_gives_its_row(tmp_path, last, cause):
    path = tmp_path / "long.csv"
    path.write_text("x,y\n" + "1000,0.25\n" * LONG + last)
    with pytest.raises(FileError, match=f"ow {LONG + 2}{cause}"):
        read_table(path)


def test_a_cell_of_prose_is_a_level():
    assert read("x,y\n1," + "abc " * 30_000 + "\n2,b\n").shape == (2, 2)


def test_a_very_wide_file():
    frame = pd.DataFrame(np.full((50, 3000), 1.5)).add_prefix("x")
    assert_frame_equal(read(frame.to_csv(index=False)), frame)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(TEXT.encode())))
    assert_frame_equal(read_table("-"), CLEAN)


def test_names_take_the_callers_spelling():
    names = ["Air.Flow", "X2019", "y"]
    assert list(read("air flow,2019, Y \n1,2,3\n", columns=names)) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n1,"1,234"\n2,"5,678"\n', "row 2: '1,234' could be 1234 or 1.234.*--decimal"),
        ("x;y\n1;1.234\n2;980\n", "--decimal"),
        ("Title\nx,y\n1,2\n\n2,oops\n3,4\n", "'y', row 5: 'oops'"),
        ("x,y\n" + "".join(f"{n},{n} kg\n" for n in range(30)), "'0 kg'"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "Row 3 has more cells"),
        ("x,y\n" + "1,2\n" * 300 + "3,4,5\n", "Row 302 has more cells"),
        ("g,y\na,1\nb,2\nTotal,3\n", "Row 4 is a summary"),
        ("d,y\n01/02/2024,1\n03/04/2024,2\n", "day or its month"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "Row 2 has more cells"),
        ("x;y\n" + "1;NA\n" * 250 + "2;1.234\n", "row 252.*--decimal"),
        ("y,y\n1,2\n", "Two columns"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-9], "ended"),
    ],
)
def test_doubt_is_an_error_that_names_its_cause(text, cause):
    with pytest.raises(FileError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("x;y\n1;1,234\n", ".", 1234),
        ("x;y\n1;1,234\n", ",", 1.234),
        ("x,y\n1,1.234\n", ",", 1234),
        ("x,y\n1,1.234\n", None, 1.234),
        ("x;y\n0,5;1.234\n", None, 1234),
        ('x,y\n0.5,"1,234"\n', None, 1234),
    ],
)
def test_an_option_or_another_column_settles_the_decimal_mark(text, decimal, value):
    assert read(text, decimal=decimal)["y"].tolist() == [value]


@pytest.mark.parametrize("options", [{"columns": ["y"]}, {"labels": ["g"]}])
def test_unused_and_label_columns_may_be_messy(options):
    assert read("y,g\n1,1\n2,2\n3,3+\n", **options)["g"].tolist() == ["1", "2", "3+"]


def test_the_wanted_columns_choose_the_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["hello"]}).to_excel(book, sheet_name="About", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False)
    for options in ({"columns": ["y"]}, {"sheet": "Data"}, {"sheet": 2}):
        assert_frame_equal(read_table(path, **options), CLEAN)
    with pytest.raises(FileError, match="--sheet"):
        read_table(path)


def test_stata_value_labels():
    labels = {"g": {1: "low", 2: "high"}, "age": {99: "or more"}}
    stata = written(pd.DataFrame({"g": [2, 1], "age": [30, 99]}).to_stata, value_labels=labels)
    frame = read(stata)
    assert (frame["g"].tolist(), frame["age"].tolist()) == (["high", "low"], [30, 99])


def test_an_option_that_does_not_apply():
    with pytest.raises(FileError, match="--sheet does not apply"):
        read(TEXT, sheet="Data")


def test_the_limit_is_on_the_decompressed_size(monkeypatch):
    monkeypatch.setattr(sources, "MOST_BYTES", 1000)
    with pytest.raises(FileError, match="holds over"):
        read(gzip.compress(b"1\n" * 1000, mtime=0))


@pytest.mark.parametrize("columns", [None, ["x", "y"]])
@pytest.mark.parametrize("sep", " ,\t;")
@pytest.mark.parametrize("header", ["x y", "Run of May\nx y", "the run\nx y", "y on x\n\nx y"])
def test_numpys_header_is_a_comment(header, sep, columns):
    file = io.BytesIO()
    np.savetxt(file, [[1.5, 2], [3, 4]], delimiter=sep, header=header.replace("x y", f"x{sep}y"))
    assert read(file.getvalue(), columns=columns).to_dict("list") == {"x": [1.5, 3], "y": [2, 4]}


@pytest.mark.parametrize("text", ["# x y\n1 2 3\n", "#,x,y\n1,2,3\n", "# of rooms,x,y\n1,2,3\n"])
def test_a_column_may_be_named_with_a_hash(text):
    frame = read(text)
    assert (frame.columns[0][0], frame["y"].tolist()) == ("#", [3])


@pytest.mark.parametrize(
    "text", ["a,1.5\nb,2\n", "# note\n\na 1.5\nb 2\n", "a;1,5\r\nb;2\r\n", "\ufeffa\t1.5\nb\t2"]
)
def test_no_header(text):
    assert read(text, header=False).to_dict("list") == {"V1": ["a", "b"], "V2": [1.5, 2]}


@pytest.mark.parametrize("text", ["1,5 2,5\n", "1,5\t2,5\n", "1.5, 2.5\n"])
def test_no_header_shows_which_sign_separates(text):
    assert read(text, header=False, columns=["V1", "V2", "V3"]).to_numpy().tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("text", ["# x y\n1\t2\n", "# x,y\n1 2\n", "#x y\n1 2\n", "#x,y\n1,2\n"])
def test_a_commented_header_may_be_spaced_unlike_the_rows(text):
    assert read(text, columns=["x", "y"]).to_dict("list") == {"x": [1], "y": [2]}


@pytest.mark.parametrize("day", ["31 Jan 2020", "31JAN2020"])
def test_dates_with_named_months_under_an_empty_heading(day):
    assert read(f",y\n{day},1\n")["V1"].tolist() == [pd.Timestamp("2020-01-31")]


def test_a_first_row_that_starts_with_a_hash_is_no_comment():
    assert read("#N/A,1\n2,3\n", header=False)["V2"].tolist() == [1, 3]


@pytest.mark.parametrize("rows", [1, 60_000])
@pytest.mark.parametrize("first", [2**53, -(2**63) + 1, 2**64 - 9, 10**25])
def test_long_whole_numbers_keep_their_digits(first, rows):
    ids = read("id,y\n" + f"{first},1\n{first + 1},1\n" * rows + "NA,1\n")["id"]
    assert (ids.iloc[:2].tolist(), ids.count()) == ([first, first + 1], 2 * rows)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-01 12:00+01:00"], ["2024-01-01 12:00:00+01:00"]),
        (["2024-01-01 12:00:00 UTC"], ["2024-01-01 12:00:00+00:00"]),
        (["2024-01-01T12:00:00.5-0500"], ["2024-01-01 12:00:00.500000-05:00"]),
        (
            ["2024-01-01T12:00:00Z", "2024-07-01 12:00+02:00"],
            ["2024-01-01 12:00:00+00:00", "2024-07-01 10:00:00+00:00"],
        ),
    ],
)
def test_times_keep_their_offset(cells, expected):
    assert list(map(str, read("y,t\n" + "".join(f"1,{c}\n" for c in cells))["t"])) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(f"y,d\n1,{d}\n", "no century") for d in ("25/12/65", "25.12.65 10:00", "25-Dec-65")],
        *[(f"y,d\n1,{d}\n", "no century") for d in ("25 December 65", '"Dec 25, 65"')],
        ("y,d\n1,2024-01-01 12:00Z\n2,2024-01-01 12:00\n", "row 3.*no offset"),
        ("# columns: x y\n1 2\n3 4\n", "more names"),
    ],
)
def test_what_a_file_leaves_out_is_not_guessed(text, cause):
    with pytest.raises(FileError, match=cause):
        read(text, columns=["y"], all_columns=True)
