"""The JSON file of a saved model: its version, its checksum, and a write that is all or nothing."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from lpquant.errors import FileError, InputError

FORMAT, VERSION = "lpquant model", 1
MOST_BYTES = 100_000_000
# The format itself nests half as deep.
_MOST_DEPTH = 12


def to_text(content: dict[str, Any]) -> str:
    """Strict JSON with a line for each member. NaN and infinity become null."""
    members = {"format": FORMAT, "version": VERSION} | _plain(content)
    members["sha256"] = _checksum(members)
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in members.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MOST_BYTES:
        raise InputError(
            f"The file would take {len(text) / 1e6:,.0f} MB, and the limit is "
            f"{MOST_BYTES / 1e6:.0f}. Save fewer values of tau, or give errors=False."
        )
    return text


def from_text(text: str | bytes, name: str) -> dict[str, Any]:
    try:
        members = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise FileError(f"{name} is damaged, or is not a saved model: {cause}.") from None
    if not isinstance(members, dict) or members.get("format") != FORMAT:
        raise FileError(f"{name} is not a model that lpquant saved.")
    if isinstance(version := members.get("version"), int) and version > VERSION:
        raise FileError(
            f"{name} has version {version} of the format, and this lpquant reads up to {VERSION}. "
            "Upgrade lpquant."
        )
    if _is_too_deep(members):
        raise FileError(f"{name} is damaged: it is nested too deeply.")
    if members.pop("sha256", None) != _checksum(members) or version != VERSION:
        raise FileError(f"{name} is damaged or has been edited: its checksum does not match.")
    return members


def read(path: Any) -> dict[str, Any]:
    try:
        with _as_path(path).open("rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}.") from error
    if len(text) > MOST_BYTES:
        raise FileError(f"{path} is over {MOST_BYTES / 1e6:.0f} MB, the limit for a saved model.")
    return from_text(text, str(path))


def write(path: Any, text: str) -> None:
    """Write beside the target and then rename, so that a failure leaves an old file whole."""
    target = _as_path(path).resolve()
    draft = target.parent / f".lpquant-{uuid4().hex}"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise FileError(f"{path} is not a file that can be written.")
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"{path} cannot be written: {error.strerror}.") from error


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, not a {type(path).__name__}.")
    return Path(path).expanduser()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    if isinstance(value, np.ndarray | np.generic | float):
        numbers: Any = np.asarray(value)
        return np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)).tolist()
    return value


def _checksum(members: dict[str, Any]) -> str:
    """Of the values alone: spacing, the order of keys, and 1 for 1.0 make no difference."""
    values = json.loads(json.dumps(members), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _is_too_deep(members: dict[str, Any]) -> bool:
    layer: list[Any] = [members]
    for _ in range(_MOST_DEPTH):
        inner = (own.values() if isinstance(own, dict) else own for own in layer)
        layer = [own for values in inner for own in values if isinstance(own, dict | list)]
    return bool(layer)
