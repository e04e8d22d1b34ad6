"""Which columns each term gets, under which names, and the filling of the matrix."""

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from lpquant.design.contrasts import coding, contrast_of
from lpquant.design.limits import check_width, zero_matrix
from lpquant.design.terms import Terms
from lpquant.errors import InputError
from lpquant.runtime.threads import map_in_threads

_THREADS_PAY_FROM = 2_000_000  # entries of the matrix
_SPARSE_FROM, _SPARSE_SHARE = 200, 0.2  # columns, and the most that a row may fill of them


@dataclass(frozen=True)
class Part:
    """One variable's columns within a term: a suffix for the name of each."""

    variable: str
    suffixes: tuple[str, ...]
    first_level: int | None = None  # of a factor: 1 leaves out the reference level
    contrasts: np.ndarray | None = field(default=None, compare=False)  # a row for each level


@dataclass(frozen=True)
class Block:
    """A term's columns: every product of its parts' columns, the first part varying fastest."""

    start: int
    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return math.prod(len(part.suffixes) for part in self.parts)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    def names(self) -> list[str]:
        if not self.parts:
            return ["(Intercept)"]
        named = [[part.variable + suffix for suffix in part.suffixes] for part in self.parts]
        return [":".join(reversed(names)) for names in product(*reversed(named))]


def lay_out(
    model: Terms, levels: Mapping[str, tuple[str, ...]], suffixes: Mapping[str, tuple[str, ...]]
) -> tuple[Block, ...]:
    """Code each factor by R's rule (Chambers and Hastie, Statistical Models in S, 2.4.1).

    A factor leaves out its reference level where the term without it is part of an earlier
    term. With no intercept, the first factor keeps all of its levels.
    """
    blocks = [Block(0, ())] if model.has_intercept else []
    start, spans_constant = len(blocks), model.has_intercept or bool(model.absorbed)
    holders: dict[str, int] = {}  # for each variable, one bit for each earlier term that has it
    for position, term in enumerate(model.terms):
        texts = [variable.text for variable in term]
        parts = []
        for variable, text in zip(term, texts, strict=True):
            if text in levels:
                others = (holders.get(other, 0) for other in texts if other != text)
                first = int(spans_constant and reduce(int.__and__, others, -1) != 0)
                if first and (contrast := contrast_of(variable)):
                    names, rows = coding(contrast, text, levels[text])
                    parts.append(Part(text, names, contrasts=rows))
                else:
                    parts.append(Part(text, levels[text][first:], first))
                spans_constant = True
            else:
                own = suffixes.get(text, ())
                parts.append(Part(text, own if len(own) > 1 else ("",)))
        for text in texts:
            holders[text] = holders.get(text, 0) | 1 << position
        blocks.append(Block(start, tuple(parts)))
        start += blocks[-1].width
        check_width(start)
    return tuple(blocks)


def fill(
    blocks: tuple[Block, ...], arrays: Mapping[str, np.ndarray], kept: np.ndarray | None, rows: int
) -> np.ndarray:
    """Build the matrix of the kept rows from numbers and, for factors, codes of levels."""
    X = zero_matrix(rows, sum(block.width for block in blocks))

    def fill_block(block: Block) -> None:
        own = [arrays[part.variable] for part in block.parts]
        _fill_block(X, block, own if kept is None else [array[kept] for array in own])

    # In a task of Dask's, the other cores are busy with other partitions.
    if X.size < _THREADS_PAY_FROM or threading.current_thread() is not threading.main_thread():
        for block in blocks:
            fill_block(block)
    else:
        map_in_threads(fill_block, blocks)
    return X


def is_mostly_zeros(blocks: tuple[Block, ...]) -> bool:
    """Whether dummies make the matrix so wide and empty that it is better kept sparse."""
    dense = ([len(p.suffixes) for p in block.parts if p.first_level is None] for block in blocks)
    width = sum(block.width for block in blocks)
    return width >= _SPARSE_FROM and sum(map(math.prod, dense)) <= _SPARSE_SHARE * width


def fill_sparse(
    blocks: tuple[Block, ...], arrays: Mapping[str, np.ndarray], kept: np.ndarray | None, rows: int
) -> Any:
    """As `fill`, into a SciPy matrix by compressed columns."""
    from scipy.sparse import csc_array

    entries = []
    for block in blocks:
        own = [arrays[part.variable] for part in block.parts]
        for column, cells, values in _columns(block, [a if kept is None else a[kept] for a in own]):
            where, shifts = cells or (np.arange(rows), 0)
            entries.append(np.broadcast_arrays(values, where, column + shifts))
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    X = csc_array((values, places), (rows, sum(block.width for block in blocks)), dtype=float)
    X.eliminate_zeros()
    return X


def _fill_block(X: np.ndarray, block: Block, arrays: list[np.ndarray]) -> None:
    for column, cells, values in _columns(block, arrays):
        if cells:
            X.T.reshape(-1)[column * len(X) :][cells[0] + len(X) * cells[1]] = values
        else:
            X[:, column] = values


def _columns(block: Block, arrays: list[np.ndarray]) -> Iterator[tuple[int, Any, np.ndarray]]:
    """Each column with its values. For dummies also the rows, and how far right each goes."""
    # A row's levels pick one cell of the block, so dummies cost one write a row, not one a level.
    stride = 1
    cells: list[tuple[int, np.ndarray]] = []
    choices: list[list[tuple[int, np.ndarray]]] = []
    for part, array in zip(block.parts, arrays, strict=True):
        if part.first_level is not None:
            cells.append((stride, array - part.first_level))
        else:
            array = array if part.contrasts is None else part.contrasts[array]
            columns = array.T if array.ndim == 2 else [array]
            choices.append([(stride * j, column) for j, column in enumerate(columns)])
        stride *= len(part.suffixes)
    if cells:
        rows = np.flatnonzero(reduce(np.logical_and, (codes >= 0 for _, codes in cells)))
        shifts = sum(step * codes[rows] for step, codes in cells)

    for choice in product(*choices):
        column = block.start + sum(shift for shift, _ in choice)
        values = _product(block, [values for _, values in choice])
        if cells:
            yield column, (rows, shifts), values[rows] if choice else values
        else:
            yield column, None, values


def _product(block: Block, columns: list[np.ndarray]) -> np.ndarray:
    if len(columns) < 2:
        return columns[0] if columns else np.array(1.0)
    try:
        with np.errstate(over="raise", under="ignore"):
            return reduce(lambda a, b: np.multiply(a, b, dtype=float), columns)
    except FloatingPointError:
        term = ":".join(part.variable for part in block.parts)
        raise InputError(f"{term} is too large to hold as a number. Rescale its columns.") from None
