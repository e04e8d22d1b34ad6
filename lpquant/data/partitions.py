"""A folder or a pattern of files as one Dask DataFrame, and a cluster to compute it on."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lpquant.data.layout import Request
from lpquant.data.sources import MOST_BYTES
from lpquant.errors import FileError, InputError, import_extra

_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".txt", ".tab", ".dat", ".part"}
_NOT_DATA = {".md", ".pdf", ".png", ".svg", ".html", ".tex", ".py", ".r", ".ipynb", ".log"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zip"}
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_CONNECT_SECONDS = 10


def is_partitioned(path: str | os.PathLike[str]) -> bool:
    """Whether the path is a folder, a pattern, or a Parquet file too large to read at once.

    Examples
    --------
    >>> is_partitioned("sales/*.csv"), is_partitioned("sales.csv")
    (True, False)
    """
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return os.path.getsize(name) > MOST_BYTES and _is_parquet(name)
    return os.path.isdir(name) or (not os.path.exists(name) and glob.escape(name) != name)


def read_partitions(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    all_columns: bool = False,
    labels: Iterable[str] = (),
    **reading: Any,
) -> Any:
    """Read Parquet or CSV files as one Dask DataFrame, with types that suit every file.

    Parameters
    ----------
    path : str or Path
        A folder, searched with its subfolders, or a pattern such as ``"sales/2024-*.csv"``.
    columns : sequence of str, optional
        The columns to read. The default is all.
    all_columns, labels, **reading
        As in `read_table`, which reads each text file. Text files are read once here, to find
        their types.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "a.csv").write_text("x,y\\n1,2\\n3,4\\n")
    >>> _ = (folder / "b.csv").write_text("y,x\\n6,5.5\\n")
    >>> read_partitions(folder).compute()["x"].tolist()
    [1.0, 3.0, 5.5]
    """
    import_extra("dask.dataframe", "dask")
    from lpquant.data.agreement import read_in_agreement

    name = os.path.expanduser(path)
    keys = {file: _folder_keys(Path(os.path.abspath(name)), Path(file)) for file in _files(name)}
    reading = {option: value for option, value in reading.items() if value is not None}
    request = Request(columns, all_columns, labels, **reading)
    return read_in_agreement(keys, request, not reading and all(map(_is_parquet, keys)))


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Compute on the Dask cluster with this scheduler. None leaves Dask's own choice as it is.

    Examples
    --------
    >>> with connect(None):
    ...     pass
    """
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    remedy = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    if not address.strip():  # A client without an address would start a cluster of its own.
        raise InputError(f"The scheduler's address is empty. {remedy}")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}). {remedy}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The cluster at {address!r} has no workers. Start one with `dask worker`."
            ) from error
        yield


def _folder_keys(named: Path, file: Path) -> dict[str, str | None]:
    """What the folders such as year=2024 below the named one say of a file's rows."""
    root = next(folder for folder in (named, *named.parents) if folder.is_dir())
    folders = file.parent.parts[len(root.parts) :]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {key: None if value == _NULL_KEY else value for key, value in pairs}


def _files(path: str) -> list[str]:
    """The data files, by absolute path, so that workers in another folder find them too."""
    from dask.utils import natural_sort_key

    found: list[Path] = []
    for match in map(Path, [path] if os.path.exists(path) else glob.glob(path, recursive=True)):
        if match.is_dir():
            found += _files_in(match)
        elif match.name == Path(path).name or not _is_bookkeeping(match.name):
            found.append(match)
    if not found:
        raise FileError(f"There are no Parquet or CSV files at {path!r}. Check the path.")
    return sorted({os.path.abspath(file) for file in found}, key=natural_sort_key)


def _files_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in map(Path, glob.glob(f"{glob.escape(str(folder))}/**", recursive=True))
        if file.is_file() and not any(map(_is_bookkeeping, file.relative_to(folder).parts))
    ]
    parquet = [file for file in files if _is_parquet(file)]
    # Leaving a file out, or reading an export beside its source, would change the fit in silence.
    for file in sorted(set(files) - set(parquet)):
        if parquet or _suffix(file) not in _SUFFIXES:
            kind = "Parquet" if parquet else "CSV or Parquet"
            example = folder / f"*{(parquet or [Path('part.csv')])[0].suffix}"
            raise FileError(
                f"'{file}' is in the folder but is not {kind}. Move it, or give a quoted pattern "
                f"such as '{example}'."
            )
    return files


def _is_bookkeeping(name: str) -> bool:
    """Such as _SUCCESS, .part-0.crc and README.md. A folder _year=2024 holds data."""
    about_data = name.lower().startswith(("readme", "license")) or _suffix(Path(name)) in _NOT_DATA
    return (name.startswith((".", "_")) or about_data) and "=" not in name


def _suffix(file: Path) -> str:
    return (Path(file.stem) if file.suffix.lower() in _COMPRESSED else file).suffix.lower()


def _is_parquet(file: str | Path) -> bool:
    try:
        with open(file, "rb") as opened:
            return opened.read(4) == b"PAR1"
    except OSError as error:
        raise FileError(f"Cannot read '{file}': {error.strerror}.") from error
