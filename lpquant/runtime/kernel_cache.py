"""Compiled kernels on disk, valid only for the source that they were compiled from.

A kernel holds copies of the kernels that it calls and of the constants that it reads, but Numba's
own cache looks only at the kernel's file. This one looks at every module that the file imports.
"""

import hashlib
import pickle
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core import caching, serialize

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(
    r"^ *(?:from|import) (lpquant[\w.]*|\.[\w.]*)(\s+import (?:\([^)]*|.*))?", re.M
)


class KernelCache(caching.FunctionCache):
    """Numba's choice of folder and its format, in one checksummed file for each kernel."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        self._cache_file = _CacheFile(Path(self.cache_path), source, function.__name__)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # Such as a full disk. The next process compiles again.
            super().save_overload(sig, data)


class _CacheFile:
    def __init__(self, folder: Path, source: Path, kernel: str) -> None:
        self.folder, self.source = folder, source
        self.name = f"{_stamp(source)}.{kernel}.{sys.implementation.cache_tag}"

    def load(self, key: Any) -> Any:
        """The compiled code, or None if it is missing, stale or damaged."""
        with suppress(OSError):
            checksum, _, code = self._path(key).read_bytes().partition(b"\n")
            if checksum == _checksum(code):
                return pickle.loads(code)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        code, partial = serialize.dumps(compiled), self.folder / f"{self.name}.{uuid4().hex}.nbt"
        try:  # Other processes must see the whole file or none.
            partial.write_bytes(_checksum(code) + b"\n" + code)
            partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)
        current = tuple(map(_stamp, self.source.parent.glob("*.py")))
        for path in self.folder.glob("*.nb?"):
            if not path.name.startswith(current):
                path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        """Machines that share a home folder each keep the code for their own processor."""
        _signature, machine, *_ = key
        return self.folder / f"{self.name}.{_digest(repr(machine).encode())}.nbk"


@cache
def _stamp(source: Path) -> str:
    """A module's name, and a digest of it and of all that it imports from lpquant in turn."""
    found, waiting = set(), {source}
    while waiting:
        found |= waiting
        waiting = {other for path in waiting for other in _read(path)[1]} - found
    return f"{source.stem}-{_digest(b''.join(sorted(_read(path)[0] for path in found)))}"


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A module's text, and the files of the modules of lpquant that it imports."""
    text, modules = source.read_bytes(), []
    for module, names in _IMPORT.findall(text.decode()):
        if module.startswith("."):
            module = resolve_name(module, ".".join(source.parent.relative_to(_ROOT).parts))
        place = _ROOT.joinpath(*module.split("."))
        modules.append(place)
        if place.is_dir():  # What a package lends may be a module itself.
            modules += [place / name for name in re.findall(r"\w+", names)]
    files = (file for place in modules for file in (place / "__init__.py", Path(f"{place}.py")))
    return text, [file for file in files if file.is_file()]


def _checksum(code: bytes) -> bytes:
    return _digest(code + numba.__version__.encode()).encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
