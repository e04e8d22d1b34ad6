"""The partitions of a Dask DataFrame as blocks of rows."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed

from lpquant.data.computing import compute
from lpquant.design import Design
from lpquant.errors import InputError
from lpquant.estimators.partitioned.sample import draw_evenly
from lpquant.runtime.floats import ABSENT, Floats
from lpquant.solvers.blocks import Block
from lpquant.solvers.sharing import Query, StoredRows, chained

_MERGED_AT_ONCE = 8
_LANES = 4093  # A prime, so that columns of a round length fall on different lanes.


@dataclass(slots=True, eq=False)
class Partition(Block):
    """The rows of `design` that have a positive weight. `counted` picks them out."""

    design: Design = field(kw_only=True)
    counted: np.ndarray | slice = field(kw_only=True)

    @classmethod
    def of(cls, design: Design, first: int) -> "Partition":
        y = design.y if design.offset is None else design.y - design.offset
        weights = ABSENT if design.weights is None else design.weights
        counted = slice(None) if weights.all() else weights > 0.0
        return cls(
            design.X[counted], y[counted], weights[counted], first, design=design, counted=counted
        )


class Stamp(NamedTuple):
    """What the first pass found in a partition, and every later one must find again."""

    rows: int
    weightless: int
    dropped: int
    excluded: int
    checksum: int

    @classmethod
    def of(cls, block: Partition) -> "Stamp":
        checksum = 0
        for values in (*_folded(block.X), block.y, block.weights):
            checksum = zlib.crc32(values.ravel().data, checksum)
        rows, design = len(block.y), block.design
        return cls(rows, len(design.y) - rows, design.dropped, design.excluded, checksum)


def _folded(X: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The bits of X summed into lanes, and the remainder: a checksum of all X would slow a pass."""
    bits = X.ravel("K").view(np.uint64)
    whole = bits.size - bits.size % _LANES
    return bits[:whole].reshape(-1, _LANES).sum(axis=0), bits[whole:]


class DaskRows(StoredRows):
    """A pass reads and encodes each partition, runs the tasks on it and lets it go.

    The first pass counts the rows and draws some. From then on they are numbered as in memory.
    """

    def __init__(
        self,
        frame: Any,
        build: Callable[[pd.DataFrame], Design],
        stamps: Sequence[Stamp] = (),
        fitted_columns: Sequence[Any] | None = None,
    ) -> None:
        # Full optimisation would merge partitions, and differently for each choice of columns.
        frame = frame.simplify()
        self.partitions = frame.to_delayed(optimize_graph=False)
        if _is_shuffled(frame):
            build = partial(_in_fixed_order, build, list(fitted_columns or frame.columns))
        self.build, self.stamps, self.passes = build, stamps, 0
        self.drawn: list[Block] | None = [] if stamps else None  # The parts of the sample.
        if stamps and len(stamps) != len(self.partitions):
            raise _changed("The number of partitions")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out Dask's graph, which may hold all columns of the data."""
        return vars(self) | {"partitions": None, "sample": None}

    def __deepcopy__(self, memo: Any) -> "DaskRows":
        return self

    def answer(self, queries: Sequence[Query]) -> list[Any]:
        if self.drawn is None:
            self.drawn = []
            draw = Query(partial(draw_evenly, len(self.partitions)), chained, shrinks=False)
            *answers, self.drawn = self.answer([*queries, draw])
            return answers
        self.passes += 1
        nodes = self.delayed(partial(_run_tasks, [query.task for query in queries]))
        merge, steps = partial(_merge, [query.merge for query in queries]), []
        if any(query.shrinks for query in queries):
            steps = [delayed(len)(node) for node in nodes]
            while len(nodes) > _MERGED_AT_ONCE:
                starts = range(0, len(nodes), _MERGED_AT_ONCE)
                nodes = [delayed(merge)(nodes[i : i + _MERGED_AT_ONCE]) for i in starts]
        self.stamps, answers = merge(compute(nodes, f"Pass {self.passes} over the data", steps))
        return answers

    def delayed(self, task: Callable[[Partition, Stamp], Any]) -> list[Any]:
        """A delayed task for each partition, which fails if the partition has changed."""
        if self.partitions is None:
            raise no_rows_in_a_pickle()
        # As one node of the graph, the task is sent to each worker once.
        visitor = delayed(_Visitor(self.build, task), traverse=False)
        stamps: Sequence[Stamp | None] = self.stamps or [None] * len(self.partitions)
        firsts = accumulate((stamp.rows if stamp else 0 for stamp in stamps), initial=0)
        return [
            visitor.visit(partition, number, first, stamp and tuple(stamp))
            for number, (partition, stamp, first) in enumerate(
                zip(self.partitions, stamps, firsts, strict=False)
            )
        ]


def no_rows_in_a_pickle() -> InputError:
    return InputError(
        "A pickled fit on a Dask DataFrame holds none of the data, so it can only print and "
        "predict(newdata). Make the summary before pickling, or fit again."
    )


def _is_shuffled(frame: Any) -> bool:
    """Whether rows move between partitions, as in merge, sort_values and set_index."""
    steps = {type(step).__name__ for step in frame.expr.lower_completely().walk()}
    return any("Shuffle" in step or "P2P" in step for step in steps)  # the latter on a cluster


def _in_fixed_order(
    build: Callable[[pd.DataFrame], Design], fitted_columns: list[Any], frame: pd.DataFrame
) -> Design:
    """A shuffle gives a partition the same rows each time, but in the order that they arrive.

    Any other column, such as the clusters, only breaks ties, so that the rows keep their numbers.
    """
    tables = [frame[fitted_columns]]
    if len(fitted_columns) < frame.shape[1]:
        tables.insert(0, frame.drop(columns=fitted_columns))
    hashes = [pd.util.hash_pandas_object(table, index=False).to_numpy() for table in tables]
    return build(frame.take(np.lexsort(hashes)))


@dataclass(frozen=True, eq=False)
class _Visitor:
    build: Callable[[pd.DataFrame], Design]
    task: Callable[[Partition, Stamp], Any]

    def visit(self, frame: pd.DataFrame, number: int, first: int, expected: Any) -> Any:
        try:
            block = Partition.of(self.build(frame), first)
        except InputError as error:
            if expected is not None:
                raise _changed(f"Partition {number}") from error
            raise type(error)(f"In partition {number}: {error}") from None
        stamp = Stamp.of(block)
        if expected not in (None, stamp):
            raise _changed(f"Partition {number}")
        return self.task(block, stamp)


# The stamps of some partitions, and the answer to each query on them.
_Found = tuple[list[Stamp], list[Any]]


def _run_tasks(tasks: Sequence[Callable[[Block], Any]], block: Partition, stamp: Stamp) -> _Found:
    return [stamp], [task(block) for task in tasks]


def _merge(merges: Sequence[Callable[[list[Any]], Any]], parts: Sequence[_Found]) -> _Found:
    stamps = [stamp for own, _ in parts for stamp in own]
    return stamps, [merge([own[k] for _, own in parts]) for k, merge in enumerate(merges)]


def _changed(what: str) -> InputError:
    return InputError(
        f"{what} of the data has changed since the fit first read it. Fit again once the files "
        "are at rest. If the frame is drawn at random anew each time it is computed, save it "
        "first with .to_parquet() or .persist()."
    )
