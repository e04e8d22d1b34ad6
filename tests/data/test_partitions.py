import gzip
import io
import socket
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import lpquant as lq
from lpquant.cli import main
from lpquant.data import partitions
from lpquant.data.partitions import connect, is_partitioned, read_partitions
from lpquant.errors import FileError, InputError


@pytest.fixture
def folder(tmp_path):
    def write(*texts):
        for k, text in enumerate(texts, 9):
            (tmp_path / f"part-{k}.csv").write_text(text)
        return tmp_path

    return write


def values(frame, name):
    return [None if pd.isna(cell) else cell for cell in frame.compute()[name]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["x,y\n1,0\n", "x,y\n2.5,0\nNA,0\n"], [1, 2.5, None]),
        (["x,y\n,0\n", "x,y\na,0\n"], [None, "a"]),
        (["x,y\nTRUE,0\n", "x,y\nFALSE,0\n,0\n", "x,y\n,0\n"], [True, False, None, None]),
        (["x,y\n", "", "y,x\n0,1\n", "X;y\n2,5;0\n"], [1, 2.5]),
        (["x\ty\n1.200\t0\n", "x\ty\n2,5\t0\n"], [1200, 2.5]),
        (["x,y\n,0\n", "x,y\n2024-03-01,0\n"], [None, pd.Timestamp("2024-03-01")]),
    ],
)
def test_the_first_file_does_not_decide(folder, texts, expected):
    assert values(read_partitions(folder(*texts), columns=["x", "y"]), "x") == expected


def test_labels_that_are_numbers_in_one_file_stay_as_written(folder):
    path = folder("x,y\n01,0\n02,0\n", "x,y\n01,0\n2A,0\n")
    assert values(read_partitions(path, labels=["x"]), "x") == ["01", "02", "01", "2A"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x,y\n1,0\n", "x,y\nnone,0\n"], "numbers in .*part-9.* text in .*part-10"),
        (["x,y\n1,0\n", "z,y\n1,0\n"], "part-10.csv' has no column 'x'"),
        (["x,y\n1,0\n", "x,y\n1,0\n2,0\n3o,0\n"], "part-10.*row 4"),
        (["x,y\n", ""], "None of the files has any rows"),
        ([], "no Parquet or CSV files"),
    ],
)
def test_files_that_disagree(folder, texts, message):
    with pytest.raises(FileError, match=message):
        read_partitions(folder(*texts), columns=["x", "y"])


def test_a_file_that_changes_its_type(folder):
    frame = read_partitions(folder("x,y\n1,0\n"))
    folder("x,y\n1.5,0\n")
    with pytest.raises(FileError, match="has changed"):
        frame.compute()


def test_which_files_are_read(folder):
    path = folder("x,y\n1,0\n", "x,y\n2,0\n")
    (path / "more").mkdir()
    (path / "more" / "z.csv.gz").write_bytes(gzip.compress(b"x,y\n3,0\n"))
    for name in ("_SUCCESS", ".hidden.csv", "README.txt"):
        (path / name).write_text("x,y\n99,0\n")
    assert values(read_partitions(path), "x") == [3, 1, 2]
    assert values(read_partitions(path / "*.csv"), "x") == [1, 2]
    assert [is_partitioned(own) for own in (path, path / "*.csv", path / "part-9.csv")] == [1, 1, 0]
    pd.DataFrame({"x": [1], "y": [0]}).to_parquet(path / "copy.parquet")
    with pytest.raises(FileError, match="is not Parquet"):
        read_partitions(path)


def test_parquet_files_of_different_types(tmp_path):
    for k, x in enumerate([[1, 2], [2.5], [None], []]):
        pd.DataFrame({"x": x, "y": 0}).to_parquet(tmp_path / f"{k}.parquet")
    assert values(read_partitions(tmp_path), "x") == [1, 2, 2.5, None]


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"x": rng.normal(size=300), "g": np.repeat(["a", "b", "c"], 100)})
    return table.assign(y=table["x"] + rng.normal(size=300), w=rng.uniform(1, 2, 300))


@pytest.mark.parametrize("layout", ["csv", "parquet", "by key"])
def test_the_command_fits_a_folder(table, tmp_path, capsys, layout):
    spelt = table.rename(columns={"x": "X"})
    if layout == "by key":
        spelt.to_parquet(tmp_path, partition_cols=["g"])
    else:
        for name, rows in spelt.groupby("g"):
            getattr(rows, f"to_{layout}")(tmp_path / f"{name}.{layout}")
    options = ["--tau", "0.3,0.6", "--weights", "w", "--format", "csv"]
    assert main(["fit", str(tmp_path), "y ~ x + g", *options]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_frame_equal(printed, lq.rq("y ~ x + g", table, [0.3, 0.6], weights="w").tidy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "{}", "y ~ x", "--by", "x"], "--by does not apply to a folder"),
        (["fit", "{}", "y ~ x", "--se", "boot"], "--se boot does not apply to a folder"),
        (["fit", "{}", "y ~ xx"], "Did you mean 'x'"),
        (["fit", "{}/*.parquet", "y ~ x"], "no Parquet or CSV files"),
        (["fit", "{}/part-9.csv", "y ~ x", "--scheduler", "x"], "--scheduler does not apply"),
        (["compare", "{}", "y ~ x"], "only `lpquant fit`"),
    ],
)
def test_the_command_refuses(folder, capsys, arguments, message):
    path = folder("x,y\n1,0\n2,1\n3,5\n")
    assert main([argument.format(path) for argument in arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(partitions, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as own:  # Bound and not listening, so no other program has this port.
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"), connect(address):
            pass


@pytest.mark.parametrize("layout", ["parquet", "widths differ", "csv"])
@pytest.mark.parametrize("pattern", ["", "year=*"])
def test_the_keys_of_folders_are_columns_as_in_memory(tmp_path, layout, pattern):
    root = tmp_path / "run=7" / ("q" if pattern else "q[1]")
    for k, (year, town) in enumerate([(2020, "a%2Fb"), (2021, "c"), (partitions._NULL_KEY, "c")]):
        folder = root / f"year={year}" / f"town={town}"
        folder.mkdir(parents=True)
        x = np.array([k], "float32" if layout == "widths differ" and k else "float64")
        write = pd.DataFrame.to_csv if layout == "csv" else pd.DataFrame.to_parquet
        write(pd.DataFrame({"x": x, "y": 0.5}), folder / "0.part", index=False)
    frame = read_partitions(root / pattern)
    assert list(frame.columns) == ["x", "y", "year", "town"]
    assert (values(frame, "year"), values(frame, "town")) == ([2020, 2021, None], ["a/b", "c", "c"])
    np.testing.assert_allclose(lq.rq("x ~ year", frame).coef, [-2020, 1])


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_long_whole_numbers_keep_their_digits(tmp_path, format):
    parts = [[2**53 + 1, 2**53 + 2], [2**53 + 3, None], [7, None], [None]]
    for k, ids in enumerate(parts):
        frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "y": 0})
        getattr(frame, f"to_{format}")(tmp_path / f"{k}.{format}")
    assert values(read_partitions(tmp_path), "id") == [own for ids in parts for own in ids]


def test_long_whole_numbers_stored_as_decimals(tmp_path):
    ids = [2**60, 2**60 + 1, None]
    pq.write_table(pa.table({"id": pa.array(ids, pa.decimal128(20, 0))}), tmp_path / "a.parquet")
    assert values(read_partitions(tmp_path), "id") == ids


def test_times_with_different_offsets(folder):
    frame = read_partitions(folder("t,y\n2024-01-01 12:00+01:00,0\n", "t,y\n2024-01-01 11:00Z,0\n"))
    assert values(frame, "t") == [pd.Timestamp("2024-01-01 11:00Z")] * 2


def test_files_without_a_header(folder):
    assert values(read_partitions(folder("1,2\n", "3,4\n"), header=False), "V2") == [2, 4]


def test_a_large_parquet_file_is_read_by_row_groups(tmp_path, table, monkeypatch):
    monkeypatch.setattr("lpquant.data.agreement._PARTITION_BYTES", 3000)
    table.to_parquet(tmp_path / "a.parquet", row_group_size=50)
    frame = read_partitions(tmp_path)
    assert frame.npartitions > 1
    assert values(frame, "y") == table["y"].tolist()


def test_the_callers_warning_filters_are_left_alone(folder):
    path = folder(*["x,y,g\n" + "1,2.5,a\n" * 50] * 12)
    read_partitions(path).compute()  # Importing a library may add filters.
    before = list(warnings.filters)
    assert len(read_partitions(path).compute()) == 600
    assert warnings.filters == before
