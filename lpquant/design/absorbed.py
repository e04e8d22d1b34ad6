"""The factors after a formula's |, as codes with their own labels. They get no columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lpquant.design.evaluate import Evaluator
from lpquant.design.factors import in_order
from lpquant.design.frames import listing, row_name
from lpquant.design.labels import level_text
from lpquant.design.syntax import Name, Node
from lpquant.design.values import Misuse
from lpquant.errors import FormulaError, InputError


@dataclass(frozen=True)
class Grouping:
    """Each row's position in `levels`, or −1 where it is missing."""

    name: str
    codes: np.ndarray
    levels: pd.Index

    def within(self, rows: np.ndarray | None) -> "Grouping":
        """The same with only the levels of the rows that are marked."""
        if rows is None:
            return self
        codes, used = _dense_codes(self.codes[rows])
        place = np.full(len(self.levels) + 1, -1, codes.dtype)
        place[used] = np.arange(used.size)
        return Grouping(self.name, place[self.codes], self.levels[used])


def factor_name(nodes: Sequence[Node]) -> str:
    return "^".join(node.name if isinstance(node, Name) else node.text for node in nodes)


def read_groupings(factors: Sequence[Sequence[Node]], evaluator: Evaluator) -> list[Grouping]:
    """Each factor on the evaluator's rows. That of a^b has a level for each pair that occurs."""
    groupings = []
    for nodes in factors:
        first, *others = parts = [_read(node, evaluator) for node in nodes]
        codes = first.codes
        for other in others:
            pairs = codes.astype(np.int64) * len(other.levels) + other.codes
            known = (codes >= 0) & (other.codes >= 0)
            codes = np.full(known.size, -1, np.int32)
            codes[known] = _dense_codes(pairs[known])[0]
        if others:
            examples = np.empty(codes.max(initial=-1) + 2, np.int64)
            examples[codes] = np.arange(codes.size)
            labels = [part.levels[part.codes[examples[:-1]]] for part in parts]
        levels = pd.MultiIndex.from_arrays(labels) if others else first.levels
        groupings.append(Grouping(factor_name(nodes), codes, levels))
    return groupings


def codes_among(levels: pd.Index, found: Grouping, index: pd.Index) -> np.ndarray:
    """New rows' positions in a fit's `levels`. One that the fit did not see is an error."""
    if levels.dtype == found.levels.dtype and levels.nlevels == 1:
        places = levels.get_indexer(found.levels)
    else:  # As for any factor, 1, 1.0 and "1" are one level.
        known = {text: place for place, text in enumerate(level_texts(levels))}
        places = np.array([known.get(text, -1) for text in level_texts(found.levels)], np.int64)
    codes = np.append(places, -1)[found.codes]
    if (unseen := (codes < 0) & (found.codes >= 0)).any():
        level = level_texts(found.levels[found.codes[unseen][:1]])[0]
        raise InputError(
            f"{found.name} has the level {level!r} in {row_name(index, unseen)}, which the fit did "
            f"not see, so it has no effect. Its levels are {listing(level_texts(levels))}. "
            "Leave such rows out, or set the level to missing to get NaN."
        )
    return codes


def level_texts(levels: pd.Index) -> list[str]:
    if levels.nlevels > 1:
        return ["^".join(map(level_text, level)) for level in levels]
    return list(map(level_text, levels))


def _read(node: Node, evaluator: Evaluator) -> Grouping:
    if not isinstance(node, Name):
        try:
            factor = in_order(evaluator.variables([node])[node.text], node.text)
        except Misuse as misuse:
            raise FormulaError(f"{node.text} cannot be absorbed: {misuse}.") from None
        return Grouping(node.text, factor.codes, pd.Index(factor.levels, name=node.text))
    column = evaluator.column(node.name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        codes, levels = _dense_codes(column.to_numpy())
    else:
        try:
            codes, levels = pd.factorize(column, sort=True)
        except TypeError:  # Labels of several types may have no order.
            try:
                codes, levels = pd.factorize(column)
            except (TypeError, NotImplementedError):
                raise InputError(f"{node.text} must hold one label for each row.") from None
    if isinstance(levels, pd.CategoricalIndex):
        levels = levels.categories[levels.codes]
    levels = pd.Index(levels, name=node.name, tupleize_cols=False)
    return Grouping(node.name, codes.astype(np.int32, copy=False), levels)


def _dense_codes(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`pd.factorize` in order, by a table if the whole numbers are close together, as ids are."""
    if not numbers.size or int(numbers.max()) - int(low := numbers.min()) > 4 * numbers.size:
        codes, distinct = pd.factorize(numbers, sort=True)
        return codes.astype(np.int32), distinct
    places = np.subtract(numbers, low, dtype=np.intp, casting="unsafe")
    occurs = np.zeros(places.max() + 1, bool)
    occurs[places] = True
    distinct = np.flatnonzero(occurs).astype(numbers.dtype) + low
    return (np.cumsum(occurs, dtype=np.int32) - 1).take(places), distinct
