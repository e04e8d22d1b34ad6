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
from lpquant.design.value_labels import with_numbers
from lpquant.design.values import Basis, Factor, Logical, Value, numbers, read_column
from lpquant.inputs.model import Model
from lpquant.runtime.floats import Floats
from lpquant.validation.r_formula import Step, Translation

_DOUBLE = np.dtype("<f8")
_JOIN_TERMS = {"(", "+", "-", "*", "/", "^", ":"}
_COMPARE_TEXT = {"==", "!=", "%in%"}
_TAKE_FACTORS = {"I", "factor", "as.factor", "ordered", "as.ordered", "relevel", "interaction"}
_TAKE_FACTORS |= {"as.character"}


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
        each = np.ones(0) if given is None else numbers(read_column(given, "weights"))
        if design.excluded or design.ticks is not None or design.units is not None:
            # R drops the rows whose weight is missing, as its own subset would.
            each = design.spread(np.ones(len(design.y)) if given is None else design.weights)
        _write_numbers(file, each)
        columns, codes = _columns(frame, spec.columns)
        _write_numbers(file, [len(frame), len(columns), len(spec.levels)])
        for column in columns:
            _write_column(file, column)
        for levels in spec.levels.values():
            _write_texts(file, levels)

        steps = _with_codes(_steps(design, frame, weights), codes)
        kinds, values, texts, keywords = zip(*steps, strict=True)
        _write_numbers(file, values)
        for field in (kinds, texts, keywords):
            _write_texts(file, field)


def read_reply(path: Path, taus: int, terms: int) -> Reply:
    """Raises OSError or ValueError if the file is not a whole reply."""
    with path.open("rb") as file:
        version, matrix, detail = _read_texts(file)
        coef, std_errors = (_read_numbers(file).reshape(taus, terms) for _ in range(2))
        return Reply(version, matrix, detail, coef, std_errors, _read_texts(file))


def _steps(design: Design, frame: pd.DataFrame, weights: Any) -> list[Step]:
    spec = design.spec
    positions = {name: k for k, name in enumerate(spec.columns, start=1)}
    spoken_for = {*names_in([spec.model.response]), weights if isinstance(weights, str) else None}
    dot = [name for name in map(str, frame) if name in positions and name not in spoken_for]
    return Translation(positions, dot).steps(spec.formula)


def _columns(frame: pd.DataFrame, names: Iterable[str]) -> tuple[list[Value], dict[float, int]]:
    """The columns, then the codes of those with value labels, and where each one's codes are."""
    columns = []
    for name in names:
        column = frame[resolve_column(frame, name)]
        columns.append(with_numbers(read_column(column, name), column, name, {}, learn=False))
    codes: dict[float, int] = {}
    for position, value in enumerate(columns.copy(), start=1):
        if isinstance(value, Factor) and value.numbers is not None:
            columns.append(numbers(value))
            codes[position] = len(columns)
    return columns, codes


def _with_codes(steps: list[Step], codes: dict[float, int]) -> list[Step]:
    """Give arithmetic the codes of a labelled column, since an R factor has none."""
    steps = steps.copy()
    undecided = {
        k for k, step in enumerate(steps) if step.kind == "column" and step.number in codes
    }
    stack: list[range] = []  # the steps that make each value
    for k, step in enumerate(steps):
        arguments = [stack.pop() for _ in range(int(step.number))] if step.kind == "call" else []
        own = range(arguments[-1].start if arguments else k, k + 1)
        stack.append(own)
        if not arguments or step.text in _JOIN_TERMS:
            continue
        if step.text in _TAKE_FACTORS:
            undecided -= {argument.start for argument in arguments if len(argument) == 1}
        elif step.text in _COMPARE_TEXT and any(steps[n].kind == "text" for n in own):
            undecided -= set(own)
        # Of the two sides of a formula, only the response is a number.
        for n in undecided.intersection(arguments[-1] if step.text == "~" else own):
            steps[n] = steps[n]._replace(number=codes[steps[n].number])
            undecided.remove(n)
    return steps


def _write_column(file: IO[bytes], value: Value) -> None:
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
