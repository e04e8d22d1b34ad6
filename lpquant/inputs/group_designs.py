"""The arrays of each group, as `rq` would build them from that group's rows alone.

Groups share one design wherever that gives the same numbers: the formula learns nothing from the
data, and they hold the same levels. The others are split until they do, or stand alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import pandas as pd

from lpquant.design import build_design
from lpquant.design.build import assemble, bind
from lpquant.design.evaluate import Evaluator
from lpquant.design.sample import Sample, take_sample
from lpquant.design.scope import Rows
from lpquant.design.spec import Spec, learn_spec
from lpquant.errors import InputError
from lpquant.runtime.floats import Floats, Indices

# Past this many groups times levels, groups are halved before their levels are compared.
_MOST_PAIRS = 20_000_000


class Batch(NamedTuple):
    """Groups with the same terms. The rows of the k-th run from `bounds[k]` to `bounds[k + 1]`.

    They are the rows of positive weight, `y` has the offset subtracted, and `rows` holds their
    positions in the grouped frame.
    """

    groups: list[int]
    bounds: Indices
    spec: Spec
    X: Floats
    y: Floats
    weights: Floats | None
    rows: Indices

    def spans(self) -> Iterator[slice]:
        """The rows of each group."""
        return starmap(slice, pairwise(self.bounds.tolist()))


class Failure(NamedTuple):
    group: int
    error: InputError


@dataclass(frozen=True)
class Grouped:
    """A frame sorted by group, and its weights: a column's name or a value for each row."""

    formula: str
    frame: pd.DataFrame
    weights: str | pd.Series | None
    sizes: Indices
    starts: Indices

    def batches(self, groups: Indices) -> Iterator[Batch | Failure]:
        """Each of these groups once, in a batch or as a failure, in no particular order."""
        sizes = self.sizes[groups]
        rows = np.arange(sizes.sum()) + np.repeat(
            self.starts[groups] - sizes.cumsum() + sizes, sizes
        )
        owners = np.repeat(np.arange(len(groups)), sizes)
        try:
            found = self._batch_or_parts(groups, rows, owners)
        except InputError as error:
            if len(groups) == 1:
                yield Failure(int(groups[0]), error)
                return
            found = np.array_split(groups, 2)
        if isinstance(found, Batch):
            yield found
        else:
            for part in found:
                yield from self.batches(part)

    def error_of(self, group: int | None) -> InputError | None:
        """What is wrong with the formula on one group, or on all of the rows."""
        start, size = (
            (0, len(self.frame)) if group is None else (self.starts[group], self.sizes[group])
        )
        try:
            self._sample(*self._take(np.arange(start, start + size)))
        except InputError as error:
            return error
        return None

    def _take(self, rows: Indices) -> tuple[pd.DataFrame, str | pd.Series | None]:
        is_run = rows[-1] - rows[0] == len(rows) - 1
        where = slice(rows[0], rows[-1] + 1) if is_run else rows
        weights = self.weights
        return self.frame.iloc[where], weights.iloc[where] if isinstance(
            weights, pd.Series
        ) else weights

    def _sample(self, frame: pd.DataFrame, weights: str | pd.Series | None) -> Sample:
        model, columns = bind(self.formula, frame, weights)
        return take_sample(model, Evaluator(frame, columns, {}, Rows.ALL), weights)

    def _batch_or_parts(
        self, groups: Indices, rows: Indices, owners: Indices
    ) -> Batch | list[Indices]:
        frame, weights = self._take(rows)
        sample = self._sample(frame, weights)
        if len(groups) > 1 and sample.evaluator.memory:
            return np.split(groups, len(groups))
        if sample.counted is not None:
            rows, owners = rows[sample.counted], owners[sample.counted]
        counts = np.bincount(owners, minlength=len(groups))
        if not rows.size:
            build_design(self.formula, frame, weights=weights)  # Raises, and says why.
        if not counts.all():
            return [groups[counts > 0], *groups[counts == 0, None]]
        spec = learn_spec(self.formula, bind(self.formula, frame, weights)[0], sample)
        if len(groups) > 1 and len(parts := _by_levels(spec, sample, groups, owners)) > 1:
            return parts

        design = assemble(spec, sample)
        X, y, w = (
            design.X,
            design.y - (0.0 if design.offset is None else design.offset),
            design.weights,
        )
        if w is not None and not w.all():
            X, y, w = X[w > 0.0], y[w > 0.0], w[w > 0.0]
        return Batch(groups.tolist(), np.append(0, counts.cumsum()), spec, X, y, w, rows)


def _by_levels(spec: Spec, sample: Sample, groups: Indices, owners: Indices) -> list[Indices]:
    """Sort the groups into those that hold the same levels of every factor."""
    if not spec.levels:
        return [groups]
    if len(groups) * sum(map(len, spec.levels.values())) > _MOST_PAIRS:
        return np.array_split(groups, 2)
    codes, holds = spec.arrays(sample.evaluator, sample.values), []
    for name, levels in spec.levels.items():
        holds.append(np.zeros((len(groups), len(levels)), dtype=bool))
        holds[-1][owners, codes[name][... if sample.counted is None else sample.counted]] = True
    parts: dict[bytes, list[int]] = {}
    for group, pattern in zip(groups.tolist(), np.packbits(np.hstack(holds), axis=1), strict=True):
        parts.setdefault(pattern.tobytes(), []).append(group)
    return [np.array(part) for part in parts.values()]
