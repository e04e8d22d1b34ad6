"""One encoding for all partitions of a Dask DataFrame, learned in at most one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.build import Design, assemble, bind
from lpquant.design.evaluate import Evaluator
from lpquant.design.frames import resolve_column
from lpquant.design.limits import MAX_COLUMNS, check_levels
from lpquant.design.sample import Sample, take_sample
from lpquant.design.scope import Rows
from lpquant.design.spec import Spec, learn_spec
from lpquant.design.subset import subset_columns
from lpquant.design.syntax import Node
from lpquant.design.terms import Terms
from lpquant.design.values import Factor
from lpquant.errors import InputError, import_extra

_MERGED_AT_ONCE = 16
NO_ROWS_LEFT = (
    "No rows are left to fit: each has a missing value or no weight, or is not in the subset."
)


@dataclass(frozen=True)
class PartitionEncoder:
    """Encodes a partition. It holds no Dask graph, so it is cheap to send to workers."""

    spec: Spec
    weights: str | None
    subset: str | None = None

    def __call__(self, partition: pd.DataFrame) -> Design:
        evaluator = self.spec.evaluator(partition)
        sample = take_sample(self.spec.model, evaluator, self.weights, self.subset)
        return assemble(self.spec, sample)


@dataclass(frozen=True, eq=False)
class PartitionedDesign:
    """A formula bound to a Dask DataFrame.

    Attributes
    ----------
    spec : Spec
    frame : dask.dataframe.DataFrame
        The data, cut down to the columns in use.
    build : callable
        Takes one partition of `frame` and returns its `Design`, which may have no rows.
    """

    spec: Spec
    frame: Any
    build: PartitionEncoder


def partitioned_design(
    formula: str, ddf: Any, *, weights: str | None = None, subset: str | None = None
) -> PartitionedDesign:
    """Learn a formula's encoding from all partitions: in one pass with factors, else in none.

    Parameters
    ----------
    formula : str
        A transform that learns from all rows, such as ``scale(x)``, is refused with its remedy.
    ddf : dask.dataframe.DataFrame
    weights : str, optional
        The name of a column.
    subset : str, optional
        A condition on each row alone.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> data = pd.DataFrame({"y": [1, 2, 3, 4], "g": ["b", "b", "a", "c"]})
    >>> design = partitioned_design("y ~ g", dd.from_pandas(data, npartitions=2))
    >>> design.build(data[:2]).X
    array([[1., 1., 0.],
           [1., 1., 0.]])
    """
    dask_utils = import_extra("dask.dataframe.utils", "dask")
    if weights is not None and not isinstance(weights, str):
        raise InputError("With a Dask DataFrame, weights must be the name of one of its columns.")
    empty = dask_utils.make_meta(ddf)
    model, columns = bind(formula, empty, weights)
    names = columns if weights is None else (*columns, weights)
    names += subset_columns(subset, empty)
    labels = list(dict.fromkeys(resolve_column(empty, name) for name in names))
    frame, survey = ddf[labels], _Survey(model, columns, weights, subset)

    # With no rows, an object column shows nothing of what it holds.
    sample, rows = survey.sample(empty[labels], Rows.OTHER), 0
    if survey.factors(sample) or any(_may_hold_text(empty[label].dtype) for label in labels):
        examples, rows = survey.run(frame)
        if rows == 0:
            raise InputError(NO_ROWS_LEFT)
        sample = survey.sample(examples, Rows.EXAMPLES)
    spec = learn_spec(formula, model, sample, rows)
    return PartitionedDesign(spec, frame, PartitionEncoder(spec, weights, subset))


def _may_hold_text(dtype: Any) -> bool:
    return dtype == np.dtype(object) or pd.api.types.is_string_dtype(dtype)


@dataclass(frozen=True)
class _Survey:
    """Gathers one usable row for each level. The code for data in memory then learns from those."""

    model: Terms
    columns: tuple[str, ...]
    weights: str | None
    subset: str | None

    def run(self, frame: Any) -> tuple[pd.DataFrame, int]:
        delayed = import_extra("dask", "dask").delayed
        found = [delayed(self.of_partition)(partition) for partition in frame.to_delayed()]
        while len(found) > 1:
            starts = range(0, len(found), _MERGED_AT_ONCE)
            found = [delayed(self.merge)(found[i : i + _MERGED_AT_ONCE]) for i in starts]
        return found[0].compute()

    def sample(self, frame: pd.DataFrame, rows: Rows) -> Sample:
        evaluator = Evaluator(frame, self.columns, {}, rows)
        return take_sample(self.model, evaluator, self.weights, self.subset)

    def factors(self, sample: Sample) -> dict[Node, Factor]:
        values = {node: sample.values[node.text] for node in self.model.regressors}
        return {node: value for node, value in values.items() if isinstance(value, Factor)}

    def of_partition(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """Return the examples, and the number of usable rows."""
        sample = self.sample(partition, Rows.OTHER)
        counted = sample.counted
        usable = np.arange(len(partition)) if counted is None else np.flatnonzero(counted)
        examples = [usable[:1]]
        for node, factor in self.factors(sample).items():
            example = np.full(len(factor.levels), -1)
            example[factor.codes[usable[::-1]]] = usable[::-1]
            examples.append(example[example >= 0])
            if examples[-1].size > MAX_COLUMNS:
                sample.evaluator.blame_stray_word(node)
                check_levels(node.text, examples[-1].size, most=MAX_COLUMNS)
        return partition.iloc[np.unique(np.concatenate(examples))], usable.size

    def merge(self, found: list[tuple[pd.DataFrame, int]]) -> tuple[pd.DataFrame, int]:
        pieces = [examples for examples, rows in found if rows] or [found[0][0]]
        examples = pd.concat(pieces)
        for label, dtype in pieces[0].dtypes.items():
            # Partitions that disagree on their categories give plain values; numbers stay a factor.
            if isinstance(dtype, pd.CategoricalDtype) and examples[label].dtype.kind in "iufb":
                examples[label] = examples[label].astype("category")
        return self.of_partition(examples)[0], sum(rows for _, rows in found)


def by_partition(frame: Any, function: Callable[[pd.DataFrame], Any]) -> Any:
    """`function` of each partition. The result lines up with `frame`, as `assign` needs."""
    return frame.map_partitions(function, meta=function(frame._meta), enforce_metadata=False)


def map_encoded(function: Callable[..., Any], spec: Spec, newdata: Any) -> Any:
    """`function` of each partition's design, offset and index."""
    if not isinstance(getattr(newdata, "_meta", None), pd.DataFrame):
        raise InputError(f"The new data must be a Dask DataFrame, not a {type(newdata).__name__}.")
    if spec.has_lags:
        raise InputError("Lags need all rows at once. Load the new data with .compute().")
    frame = newdata[[resolve_column(newdata._meta, name) for name in spec.variables]]
    return by_partition(frame, lambda partition: function(*spec.encode(partition)))
