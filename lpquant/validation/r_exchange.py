"""The binary files through which data reaches R and results come back, to the last bit.

A file is a sequence of vectors, each its length and then its doubles. Texts are the vector of
their lengths, and then their UTF-8 bytes. `quantreg.R` reads and writes them in the same order.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.design import Design, resolve_column
from lpquant.design.dates import Dates
from lpquant.design.frames import per_row
from lpquant.design.terms import names_in
from lpquant.design.values import Basis, Factor, Logical, numbers, read_column
from lpquant.models.model import Model
from lpquant.runtime.floats import Floats
from lpquant.validation.r_formula import Translation

_DOUBLE = np.dtype("<f8")


class Reply(NamedTuple):
    """R's results, a row for each tau.

    `matrix` says whose model matrix R fitted: "own"; "relevelled", its own with the levels in our
    order; or ours, since its own "failed" or "differs". `detail` says why.
    """

    version: str
    matrix: str
    detail: str
    coef: Floats
    std_errors: Floats
    se_failures: list[str]


def write_request(
    path: Path, model: Model, frame: pd.DataFrame, weights: Any, taus: list[float], *options: str
) -> None:
    """Write the options, our model matrix, and what R needs to build its own."""
    design = model.design
    assert design is not None
    spec = design.spec
    with path.open("wb") as file:
        _write_texts(file, options)
        _write_numbers(file, taus)
        for array in (model.X, model.y, np.ones(0) if model.weights is None else model.weights):
            _write_numbers(file, array)
        _write_texts(file, spec.terms)

        given = None if weights is None else per_row(weights, "weights", frame, None)
        _write_numbers(file, [] if given is None else numbers(read_column(given, "weights")))
        _write_numbers(file, [len(frame), len(spec.columns), len(spec.levels)])
        for name in spec.columns:
            _write_column(file, frame[resolve_column(frame, name)], name)
        for levels in spec.levels.values():
            _write_texts(file, levels)

        kinds, values, texts, keywords = zip(*_steps(design, frame, weights), strict=True)
        _write_numbers(file, values)
        for field in (kinds, texts, keywords):
            _write_texts(file, field)


def read_reply(path: Path, taus: int, terms: int) -> Reply:
    """Raises OSError or ValueError if the file is not a whole reply."""
    with path.open("rb") as file:
        version, matrix, detail = _read_texts(file)
        coef, std_errors = (_read_numbers(file).reshape(taus, terms) for _ in range(2))
        return Reply(version, matrix, detail, coef, std_errors, _read_texts(file))


def _steps(design: Design, frame: pd.DataFrame, weights: Any) -> list[Any]:
    spec = design.spec
    positions = {name: k for k, name in enumerate(spec.columns, start=1)}
    spoken_for = {*names_in([spec.model.response]), weights if isinstance(weights, str) else None}
    dot = [name for name in map(str, frame) if name in positions and name not in spoken_for]
    return Translation(positions, dot).steps(spec.formula)


def _write_column(file: IO[bytes], column: pd.Series, name: str) -> None:
    value = read_column(column, name)
    if isinstance(value, Factor):
        _write_texts(file, ["text" if value.is_text else "factor", *value.levels])
        _write_numbers(file, np.where(value.codes < 0, np.nan, value.codes + 1.0))
    elif isinstance(value, Basis):
        _write_texts(file, ["matrix", *value.suffixes])
        _write_numbers(file, value.values)
    else:
        _write_texts(file, [{Logical: "logical", Dates: "date"}.get(type(value), "number")])
        _write_numbers(file, numbers(value))


def _write_numbers(file: IO[bytes], values: Sequence[float] | np.ndarray) -> None:
    vector = np.asarray(values, _DOUBLE).ravel("F")
    file.write(np.array(vector.size, _DOUBLE).tobytes())
    file.write(vector.data)


def _write_texts(file: IO[bytes], texts: Iterable[str]) -> None:
    # R's strings cannot hold the character zero.
    encoded = [text.replace("\0", r"\0").encode("utf-8", "backslashreplace") for text in texts]
    _write_numbers(file, list(map(len, encoded)))
    file.write(b"".join(encoded))


def _read_numbers(file: IO[bytes]) -> Floats:
    (size,) = np.frombuffer(file.read(_DOUBLE.itemsize), _DOUBLE)
    return np.frombuffer(file.read(_DOUBLE.itemsize * int(size)), _DOUBLE).astype(float)


def _read_texts(file: IO[bytes]) -> list[str]:
    return [file.read(int(size)).decode("utf-8", "replace") for size in _read_numbers(file)]
