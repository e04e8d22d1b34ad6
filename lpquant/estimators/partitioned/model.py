"""A formula bound to a Dask DataFrame."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from lpquant.data.computing import reading
from lpquant.design import Design, partitioned_design, resolve_column
from lpquant.design.partitioned import NO_ROWS_LEFT, PartitionEncoder, by_partition
from lpquant.errors import CollinearError, InputError
from lpquant.estimators.partitioned.rows import DaskRows, Partition, no_rows_in_a_pickle
from lpquant.estimators.partitioned.sample import if_typical
from lpquant.inference.clusters import Clusters
from lpquant.inputs.arrays import name_of
from lpquant.inputs.model import ONE_LABEL_EACH, Model, OfRows
from lpquant.runtime.floats import Floats, Indices
from lpquant.solvers.dense.solve import solve
from lpquant.solvers.problem import Problem
from lpquant.solvers.sharing import reduce_rows

PLOTTED_ROWS = 10_000


class PartitionedModel(Model):
    """A model whose rows stay in their partitions. Its own arrays and `design` have no rows.

    Every pass checks that the data is unchanged, so `check_unchanged` has nothing to do.
    """

    design: Design
    in_memory = False
    _frames: tuple[Any, Any] | None

    def __init__(
        self, formula: str, data: Any, weights: Any = None, subset: Any = None, **others: Any
    ) -> None:
        if not isinstance(data, dd.DataFrame):
            raise InputError(f"The data must be a Dask DataFrame, not a {type(data).__name__}.")
        for name in (name for name, value in others.items() if value is not None):
            raise needs_memory(name)
        self.weights_name = name_of(weights)
        data, weights = (data, None) if weights is None else _named(data, weights, "weights")
        if not isinstance(subset, str | None):
            data, name = _named(data, subset, "subset")
            subset = f"`{name}`"
        with reading("Finding the levels of the factors"):
            bound = partitioned_design(formula, data, weights=weights, subset=subset)
        self._frames, self.build = (data, _only(data, bound.frame.columns)), bound.build
        self.design = design = self.build(make_meta(self.frame))
        super().__init__(design.X, design.y, None, design.spec.terms, None)
        self.weights = design.weights
        self.rows = DaskRows(self.frame, self.build)
        self._baselines: dict[float, float] = {}
        try:
            self._problem = Problem(self.X, self.y, self.weights, self.names, rows=self.rows)
        except CollinearError as error:
            rows = sum(stamp.rows for stamp in self.rows.stamps)
            raise self.with_sample(rows).with_cause(error) from None
        except InputError:
            if self.rows.stamps and not any(stamp.rows for stamp in self.rows.stamps):
                raise InputError(NO_ROWS_LEFT) from None
            raise
        self.rows.sample, self.rows.drawn = if_typical(self.rows.drawn or [], self.problem), []

    def __getstate__(self) -> dict[str, Any]:
        """Leave out Dask's graph, which may hold all columns of the data, and the probe's rows."""
        problem = copy(self.problem)
        problem._probe = None
        return vars(self) | {"_frames": None, "_problem": problem}

    @property
    def data(self) -> Any:
        return self._dask_frames()[0]

    @property
    def frame(self) -> Any:
        """The columns of `data` that are in use."""
        return self._dask_frames()[1]

    def _dask_frames(self) -> tuple[Any, Any]:
        if self._frames is None:
            raise no_rows_in_a_pickle()
        return self._frames

    def map_rows(self, function: OfRows, newdata: Any = None, weightless: bool = True) -> Any:
        if newdata is not None:
            return super().map_rows(function, newdata)
        return by_partition(self.frame, partial(_of_own_rows, function, self.build, weightless))

    def map_blocks(self, function: Callable[[Floats], Any]) -> list[Any]:
        return self.rows.map(lambda block: function(block.X))

    @property
    def dropped(self) -> int:
        return sum(stamp.dropped for stamp in self.rows.stamps)

    @property
    def excluded(self) -> int:
        return sum(stamp.excluded for stamp in self.rows.stamps)

    def require_rows(self, what: str, remedy: str = "Leave it out") -> None:
        raise needs_memory(what, remedy)

    def baseline_loss(self, tau: float, taus: Sequence[float]) -> float:
        """The loss of the intercept-only fit at `tau`. Those at all the `taus` share its passes."""
        if tau not in self._baselines:
            alone = self.problem.intercept_only()
            self._baselines |= {fit.tau: fit.objective for fit in solve(alone, taus, "simplex")}
        return self._baselines[tau]

    def positions(self, numbers: Indices) -> Indices:
        """Where these rows of the problem, in order, stand among the residuals."""
        if not (self.dropped or self.excluded or any(s.weightless for s in self.rows.stamps)):
            return numbers
        found, sizes = zip(*self.rows.map(partial(_positions_within, numbers)), strict=True)
        starts = np.cumsum([0, *sizes[:-1]])
        return np.concatenate([start + own for start, own in zip(starts, found, strict=True)])

    def clustered(self, cluster: Any) -> tuple[Problem, Clusters | None]:
        """The problem with the column of clusters in its partitions, and the clusters."""
        if cluster is None:
            return self.problem, None
        data, name = _named(self.data, cluster, "cluster")
        columns = [*self.frame.columns, resolve_column(make_meta(data), name)]
        problem = copy(self.problem)
        problem.rows = DaskRows(_only(data, columns), self.build, self.rows.stamps, columns[:-1])
        labels = reduce_rows(problem.rows, partial(_distinct_labels, name), _union)
        return problem, _NamedClusters(np.empty(0, np.int64), len(labels), name, labels)

    def with_sample(self, rows: int | None = None) -> "PartitionedModel":
        """The same model, with a random sample of its rows in `design`, to be drawn as points."""
        pieces = self.rows.map(partial(_sample, PLOTTED_ROWS / (rows or self.nobs)))
        sampled = copy(self)
        frame = pd.concat([piece for piece in pieces if len(piece)])
        sampled.design = PartitionEncoder(self.design.spec, None)(frame)
        sampled.X = sampled.design.X
        return sampled


@dataclass(frozen=True, eq=False)
class _NamedClusters(Clusters):
    """Clusters that are read from a column of each partition."""

    column: str
    labels: pd.Index

    def of(self, block: Any) -> Indices:
        codes = self.labels.get_indexer(_labels(self.column, block))
        if (codes < 0).any():
            raise InputError(f"Column {self.column!r} changed while it was being read. Try again.")
        return codes


def needs_memory(what: str, remedy: str = "Leave it out") -> InputError:
    """The error for an option that cannot run on partitions."""
    return InputError(
        f"{what} needs the rows in memory, which those of a Dask DataFrame or a folder are not. "
        f"{remedy}, or load the data with .compute()."
    )


def _of_own_rows(
    function: OfRows, build: Callable[[pd.DataFrame], Design], weightless: bool, partition: Any
) -> Any:
    design = build(partition)
    if weightless:
        X, index = design.alignable(design.X)
        return function(
            X, None if design.offset is None else design.alignable(design.offset)[0], index
        )
    rows = slice(None) if design.weights is None else design.weights > 0.0
    offset = None if design.offset is None else design.offset[rows]
    return function(design.X[rows], offset, design.index[rows])


def _only(data: Any, columns: Sequence[Any]) -> Any:
    """These columns in the data's own order, since any other costs a copy of each partition."""
    return data[[label for label in data.columns if label in columns]]


def _named(data: Any, column: Any, what: str) -> tuple[Any, str]:
    """The data with a name for the column, which may have been given as a Dask Series."""
    if isinstance(column, str):
        return data, column
    if not isinstance(column, dd.Series):
        raise InputError(
            f"With a Dask DataFrame, {what} must be the name of one of its columns or a Dask "
            f"Series, not a {type(column).__name__}."
        )
    return data.assign(**{f"({what})": column}), f"({what})"


def _labels(column: str, block: Partition) -> np.ndarray:
    return block.design.align(column, "cluster")[block.counted]


def _distinct_labels(column: str, block: Any) -> pd.Index:
    try:
        return pd.Index(pd.unique(_labels(column, block)))
    except TypeError as error:
        raise InputError(ONE_LABEL_EACH) from error


def _union(parts: list[pd.Index]) -> pd.Index:
    """The labels in order of appearance, as they are numbered in memory."""
    first, *others = [part for part in parts if len(part)] or parts
    return first.append(others).unique()


def _positions_within(numbers: Indices, block: Any) -> tuple[Indices, int]:
    """The positions among a partition's residuals, and how many of those there are."""
    own = numbers[(numbers >= block.first) & (numbers < block.first + len(block.y))]
    residuals, _ = block.design.alignable(np.zeros(len(block.design.y)))
    return np.flatnonzero(residuals == 0.0)[block.counted][own - block.first], len(residuals)


def _sample(share: float, block: Any) -> pd.DataFrame:
    frame = block.design.frame.iloc[block.counted]
    return frame[np.random.default_rng(block.first).random(len(frame)) < share]
