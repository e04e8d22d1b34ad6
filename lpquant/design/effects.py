"""How encoded rows change with one variable: by its slope, or between two of its values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.factors import as_factor, in_order
from lpquant.design.frames import resolve_column, row_name
from lpquant.design.layout import Block, fill
from lpquant.design.spec import Spec
from lpquant.design.syntax import Name
from lpquant.design.terms import names_in
from lpquant.design.values import Factor, Value, is_missing, numbers
from lpquant.errors import InputError
from lpquant.runtime.floats import ROUNDING, Floats

# The first step of a central difference, as a share of the variable's spread. Each next one is
# shorter, until two slopes agree; the error of the second is then 256 times less than their gap.
_FIRST_STEP, _SHORTER, _MOST_STEPS, _AGREE = 1e-4, 16.0, 9, 1e-5
# From encoded rows and their offset to what is compared, with a row for each.
Outcome = Callable[[Floats, Floats | None], Floats]


class Variable:
    """One column of the data, and the part of the formula that is worked out when it changes.

    If `narrow`, that is only the terms that use it, which give these `columns` of the design.
    """

    def __init__(self, spec: Spec, name: str, narrow: bool) -> None:
        model, self.name, self.columns = spec.model, name, list(range(len(spec.terms)))
        self.nodes = [own for own in model.regressors + model.offsets if name in names_in([own])]
        if narrow:
            moved, blocks, self.columns = {node.text for node in self.nodes}, list[Block](), []
            for block in spec.blocks:
                if any(part.variable in moved for part in block.parts):
                    blocks.append(Block(len(self.columns), block.parts))
                    self.columns += range(block.start, block.start + block.width)
            terms = tuple(own for own in model.terms if any(node.text in moved for node in own))
            offsets = tuple(node for node in model.offsets if node.text in moved)
            spec = replace(
                spec, model=replace(model, terms=terms, offsets=offsets), blocks=tuple(blocks)
            )
        self.spec, self.narrow = spec, narrow
        self._last: tuple[pd.DataFrame, Value] | None = None

    @property
    def is_straight(self) -> bool:
        """Whether its columns are linear in it: it enters only as itself, or in interactions."""
        return self.narrow and all(isinstance(node, Name) for node in self.nodes)

    def read(self, frame: pd.DataFrame) -> Value:
        if self._last is None or self._last[0] is not frame:
            self._last = frame, self.spec.evaluator(frame).value(Name(self.name, self.name))
        return self._last[1]

    def levels(self, frame: pd.DataFrame) -> tuple[list[str], Value]:
        """The names and values of its levels, with the reference of the formula's factor first."""
        if self.spec.kinds[self.name].name == "text" and self.name in self.spec.levels:
            return self.given(self.spec.levels[self.name])
        distinct = frame[[resolve_column(frame, self.name)]].drop_duplicates()
        order = in_order(self.read(distinct), self.name).codes
        for node in self.nodes:
            if node.text in self.spec.levels and names_in([node]) == (self.name,):
                own = as_factor(self.spec.evaluator(distinct).value(node), node.text)
                places = {level: k for k, level in enumerate(self.spec.levels[node.text])}
                order = own.lookup([places.get(level, -1) for level in own.levels], -1)
                break
        return self.given(distinct.iloc[np.argsort(order, kind="stable"), 0])

    def given(self, values: Sequence[Any] | pd.Series) -> tuple[list[str], Value]:
        """The names of these values, and the values as the formula reads them."""
        value = self.read(pd.DataFrame({self.name: values}))
        if len(values) < 2 or is_missing(value).any():
            raise InputError(f"The effect of {self.name} needs two or more values to compare.")
        factor = as_factor(value, self.name)
        return [factor.levels[code] for code in factor.codes], value

    def encoder(self, frame: pd.DataFrame, outcome: Outcome) -> Callable[[Value], Floats]:
        """From the variable's value in each of these rows to their outcome."""
        spec, evaluator = self.spec, self.spec.evaluator(frame)

        def encode(value: Value) -> Floats:
            evaluator.read[self.name] = value
            values = evaluator.variables(spec.model.regressors + spec.model.offsets)
            arrays = spec.arrays(evaluator, values)
            for text in arrays.keys() & spec.levels.keys():
                if (arrays[text] < 0).any():
                    raise InputError(
                        f"A value of {self.name} gives {text} a level that the fit lacks."
                    )
            rows = len(frame)
            X = fill(spec.blocks, arrays, None, rows) if spec.blocks else np.empty((rows, 0))
            return outcome(X, spec.offset(evaluator, values))

        return encode

    def slopes(self, frame: pd.DataFrame, outcome: Outcome, step: float) -> Floats:
        """The derivative of each row's outcome. At a kink it is the mean of the two sides."""
        value, encode = self.read(frame), self.encoder(frame, outcome)
        x, rows = numbers(value), np.arange(len(frame))

        def quotients(step: float) -> tuple[Floats, Floats]:
            """Central differences, and how much of them may be rounding."""
            ends = x + step, x - step
            high, low = (encode(_holding(value, own)) for own in ends)
            widths = (ends[0] - ends[1])[:, None]
            return (high - low) / widths, ROUNDING * np.abs(high) / widths

        with np.errstate(all="ignore"):
            slopes = coarse = quotients(step := _FIRST_STEP * step)[0]
            sizes = np.abs(coarse)
            typical = sizes.sum(axis=0, where=np.isfinite(sizes)) / len(x)
            for _ in range(_MOST_STEPS):
                fine, rounding = quotients(step := step / _SHORTER)
                allowed = _AGREE * np.fmax(np.abs(fine), typical) + rounding
                unsure = ~((np.abs(fine - coarse) <= allowed) & np.isfinite(fine)).all(axis=1)
                if len(rows) == len(slopes):
                    slopes = fine
                else:
                    slopes[rows] = fine
                if not unsure.any():
                    return slopes
                rows, x, coarse = rows[unsure], x[unsure], fine[unsure]
                encode = self.encoder(frame.iloc[rows], outcome)
        raise self.has_no_slope(f"in {row_name(frame.index[rows], np.ones(len(rows), bool))}")

    def has_no_slope(self, where: str) -> InputError:
        return InputError(
            f"The model has no slope in {self.name} {where}. Compare values of it instead, as in "
            f"margins({{{self.name!r}: [10, 20]}})."
        )


def repeated(value: Value, k: int, rows: int) -> Value:
    """The k-th of these values, in every row."""
    if isinstance(value, Factor):
        return replace(value, codes=np.full(rows, value.codes[k]))
    return _holding(value, np.full(rows, numbers(value)[k]))


def _holding(value: Any, values: Floats) -> Value:
    """Other numbers of the same kind, such as dates."""
    return values if isinstance(value, np.ndarray) else replace(value, values=values)
