"""The encoding that a fit learns from its data and replays on any other rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.evaluate import CALENDAR, Evaluator
from lpquant.design.factors import as_factor, used_levels, with_levels
from lpquant.design.frames import as_frame, listing, row_name
from lpquant.design.kinds import Kind
from lpquant.design.lags import gap_note
from lpquant.design.layout import Block, fill, fill_sparse, lay_out
from lpquant.design.lookalikes import lookalike_note
from lpquant.design.sample import Sample, quantities, screen, unusable_rows
from lpquant.design.scope import Rows
from lpquant.design.syntax import Name
from lpquant.design.terms import Terms
from lpquant.design.values import Basis, Factor, Logical, Value, is_missing
from lpquant.errors import InputError, warn


@dataclass(frozen=True, eq=False)
class Spec:
    """How a formula turns rows into a matrix.

    Attributes
    ----------
    formula, response : str
    terms : tuple of str
        The names of the matrix's columns, as R gives them.
    has_intercept : bool
    variables : tuple of str
        The columns of the data that the right side uses.
    levels : dict
        The levels of each factor, the reference first.
    notes : tuple of str
        What a reader of the fit should know about the data.
    """

    formula: str
    response: str
    terms: tuple[str, ...]
    has_intercept: bool
    variables: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(repr=False)
    model: Terms = field(repr=False)
    columns: tuple[str, ...] = field(repr=False)  # all that the formula names, on either side
    blocks: tuple[Block, ...] = field(repr=False)
    memory: dict[tuple[str, str], Any] = field(repr=False)
    kinds: Mapping[str, Kind] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    @property
    def linear_columns(self) -> list[int]:
        """The columns that have a coefficient: all but those of smooth terms."""
        smooth = {node.text for node in self.model.smooths}
        blocks = (b for b in self.blocks if not (b.parts and b.parts[0].variable in smooth))
        return [j for block in blocks for j in range(block.start, block.start + block.width)]

    def encode(
        self, newdata: Any, sparse: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None, pd.Index]:
        """Encode new rows as the fit encoded its own.

        Parameters
        ----------
        newdata : DataFrame or dict of columns
            It need not hold the response. A level that the fit did not see is an error, and so
            is a column of another kind, such as numbers for dates.
        sparse : bool
            Whether to give X as a SciPy matrix.

        Returns
        -------
        X : ndarray
            A row with a missing value is all NaN.
        offset : ndarray or None
        index : pandas.Index

        Examples
        --------
        >>> from lpquant.design import build_design
        >>> spec = build_design("y ~ g", {"y": [1, 2, 3], "g": ["a", "b", "b"]}).spec
        >>> spec.encode({"g": ["b", None]})[0]
        array([[ 1.,  1.],
               [nan, nan]])
        """
        frame = as_frame(newdata)
        evaluator = self.evaluator(frame)
        values = evaluator.variables(self.model.regressors + self.model.offsets)
        arrays = self.arrays(evaluator, values)
        absent = unusable_rows(values, screen(values, len(frame)), frame.index)
        if (unseen := self.unseen(values, arrays, frame.index, excused=None)) is not None:
            absent = unseen if absent is None else absent | unseen
        X: Any = (fill_sparse if sparse else fill)(self.blocks, arrays, None, len(frame))
        if absent is not None and sparse:  # One NaN in a row is enough for any product.
            X = X + type(X)((np.full(absent.sum(), np.nan), np.nonzero(absent[:, None])), X.shape)
        elif absent is not None:
            X[absent] = np.nan
        for caution in dict.fromkeys(evaluator.cautions):
            warn(caution)
        return X, self.offset(evaluator, values), frame.index

    @property
    def has_lags(self) -> bool:
        """Whether a row's encoding depends on the rows before or after it."""
        return CALENDAR in self.memory

    def evaluator(self, frame: pd.DataFrame) -> Evaluator:
        return Evaluator(frame, self.columns, self.memory, Rows.OTHER, self.kinds)

    def arrays(self, evaluator: Evaluator, values: Mapping[str, Value]) -> dict[str, np.ndarray]:
        """Return each regressor as numbers, or as positions among the fit's levels."""
        arrays = {}
        for node in self.model.regressors:
            text, value = node.text, values[node.text]
            if text in self.levels:
                arrays[text] = with_levels(as_factor(value, text), self.levels[text]).codes
            elif isinstance(value, Basis):
                arrays[text] = value.values
            else:
                arrays[text] = quantities(evaluator, node, value)
        return arrays

    def unseen(
        self,
        values: Mapping[str, Value],
        arrays: Mapping[str, np.ndarray],
        index: pd.Index,
        excused: np.ndarray | None,
    ) -> np.ndarray | None:
        """Find the rows with a level that the fit lacks: an error, unless they are excused."""
        found = None
        for text, levels in self.levels.items():
            unseen = (arrays[text] < 0) & ~is_missing(values[text])
            if not unseen.any():
                continue
            found = unseen if found is None else found | unseen
            if (wrong := unseen if excused is None else unseen & ~excused).any():
                factor = as_factor(values[text], text)
                level = factor.levels[factor.codes[np.argmax(wrong)]]
                raise InputError(
                    f"{text} has the level {level!r} in {row_name(index, wrong)}, which the fit "
                    f"did not see. Its levels are {listing(levels)}."
                )
        return found

    def offset(self, evaluator: Evaluator, values: Mapping[str, Value]) -> np.ndarray | None:
        offsets = [quantities(evaluator, node, values[node.text]) for node in self.model.offsets]
        return np.sum(offsets, axis=0, dtype=float) if offsets else None


def learn_spec(formula: str, model: Terms, sample: Sample, rows: int | None = None) -> Spec:
    """Fix the levels and the columns. `rows` counts all rows, if the sample is only a part."""
    counted = sample.counted
    rows = rows or (len(sample.evaluator.frame) if counted is None else int(counted.sum()))
    levels: dict[str, tuple[str, ...]] = {}
    suffixes: dict[str, tuple[str, ...]] = {}
    for node in model.regressors:
        text, value = node.text, sample.values[node.text]
        if isinstance(value, Basis):
            suffixes[text] = value.suffixes
        elif isinstance(value, Logical):
            levels[text] = ("FALSE", "TRUE")
        elif isinstance(value, Factor):
            if value.is_text:
                sample.evaluator.blame_stray_word(node)
            levels[text] = _levels(value, text, counted, rows)
    blocks = lay_out(model, levels, suffixes)
    evaluator = sample.evaluator
    columns = tuple(evaluator.columns)
    read = {name: evaluator.read[name] for name in model.right_names if name in evaluator.read}
    factors = {name: value for name, value in read.items() if isinstance(value, Factor)}
    notes = list(starmap(lookalike_note, factors.items()))
    if evaluator.timeline is not None and CALENDAR in evaluator.memory:
        notes.append(gap_note(evaluator.timeline))
    return Spec(
        formula=formula,
        response=model.response.name if isinstance(model.response, Name) else model.response.text,
        terms=_distinct_names(blocks),
        has_intercept=model.has_intercept,
        variables=tuple(read),
        levels=levels,
        model=model,
        columns=columns,
        blocks=blocks,
        memory=evaluator.memory,
        kinds={name: Kind.of(evaluator.column(name), value) for name, value in read.items()},
        notes=tuple(filter(None, notes)),
    )


def _levels(factor: Factor, name: str, counted: np.ndarray | None, rows: int) -> tuple[str, ...]:
    if counted is not None:
        factor = Factor(factor.codes[counted], factor.levels, factor.is_text)
    levels = used_levels(factor, name, rows)
    if len(levels) < 2:
        raise InputError(
            f"{name} has only the level {listing(levels)} in the rows used, and a factor needs "
            "two. Leave it out of the formula."
        )
    return tuple(levels)


def _distinct_names(blocks: tuple[Block, ...]) -> tuple[str, ...]:
    owners: dict[str, Block] = {}
    for block in blocks:
        for name in block.names():
            if name in owners:
                first, second = (
                    ":".join(p.variable for p in b.parts) for b in (owners[name], block)
                )
                raise InputError(
                    f"The terms {first} and {second} both give a column named {name!r}. "
                    "Rename one of the data's columns."
                )
            owners[name] = block
    return tuple(owners)
