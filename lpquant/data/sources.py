"""Get a file's bytes, and its text."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
from typing import IO, Any

import charset_normalizer

from lpquant.errors import FileError

MOST_BYTES = 2**31
_DECOMPRESSORS: dict[str, Any] = {"1f8b": gzip.open, "425a68": bz2.open, "fd377a585a": lzma.open}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Source = str | os.PathLike[str] | IO[bytes] | IO[str]


def read_bytes(source: Source) -> bytes:
    """Read a path, "-" or an open file."""
    if isinstance(source, str | os.PathLike) and source != "-":
        with open(os.path.expanduser(source), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            _check_size(size)
            return file.read(size) if regular_file(source) and size else _read(file)
    return _read(sys.stdin.buffer if source == "-" else source)


def regular_file(source: Source) -> str | None:
    """The path of a source that can be read a second time, unlike a pipe."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return None
    path = os.path.realpath(os.path.expanduser(source))
    return path if os.path.isfile(path) else None


def unpack(content: bytes) -> bytes:
    """Decompress. A workbook, and what is not compressed, is left as it is."""
    for signature, decompress in _DECOMPRESSORS.items():
        if content.startswith(bytes.fromhex(signature)):
            return _read(decompress(io.BytesIO(content)))
    if not content.startswith(b"PK\x03\x04"):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith(("/", ".DS_Store"))]
        if "[Content_Types].xml" in names:
            return content
        if len(names) != 1:
            raise FileError(f"It is an archive of {len(names)} files. Unpack it, and name one.")
        return _read(archive.open(names[0]))


def decode(content: bytes, encoding: str | None = None) -> str:
    """Decode as the user says, or else as charset-normalizer finds."""
    remedy = "Save it as CSV in UTF-8, or give its --encoding."
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise FileError(f"It is not {encoding} text ({error}). {remedy}") from error
    # A table is no prose, so a judgement of how natural it looks would refuse or garble it. With no
    # sample to judge, the first encoding that fits all of the bytes wins.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise FileError(f"It is not UTF-8, UTF-16 or Windows-1252 text. {remedy}")
    return str(match)


def _read(file: Any) -> bytes:
    if not hasattr(file, "read"):
        raise FileError("Give a path, '-' or an open file.")
    content = io.BytesIO()
    while chunk := file.read(2**24):
        content.write(chunk.encode() if isinstance(chunk, str) else chunk)
        _check_size(content.tell())
    return content.getvalue()


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise FileError(f"It holds over {MOST_BYTES / 2**30:g} GiB. Read it with Dask instead.")
