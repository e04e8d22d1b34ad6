"""Values for each row, as Dask collections that read the data only when they are computed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from lpquant.design import Design, resolve_column
from lpquant.errors import InputError
from lpquant.models.crossings import crossing_table
from lpquant.models.partitioned.model import PartitionedModel
from lpquant.models.partitioned.rows import Partition, Stamp
from lpquant.models.uncertainty import Estimates
from lpquant.runtime.floats import ABSENT, EPSILON, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.solution import Solution


def by_partition(frame: Any, function: Callable[[pd.DataFrame], Any]) -> Any:
    """`function` of each partition. The result lines up with `frame`, as `assign` needs."""
    return frame.map_partitions(function, meta=function(make_meta(frame)), enforce_metadata=False)


def row_values(
    model: PartitionedModel,
    values: Callable[[Design, Floats], Floats],
    coefs: Sequence[Floats],
    names: str | pd.Index,
) -> Any:
    """A Series of this name, or a frame with these columns: `values` at each of the `coefs`."""
    return by_partition(model.frame, partial(_labelled, model.build, values, coefs, names))


def fitted(design: Design, coef: Floats) -> Floats:
    values = np.einsum("ij,j->i", design.X, coef)
    return values if design.offset is None else values + design.offset


def residuals(design: Design, coef: Floats) -> Floats:
    """y − Xβ, which is exactly zero where only rounding keeps a row off the plane."""
    y = design.y if design.offset is None else design.y - design.offset
    values = residuals_of(Block(design.X, y, ABSENT, 0), coef)
    noise = 2.0 * EPSILON * (np.abs(y) + np.einsum("ij,j->i", np.abs(design.X), np.abs(coef)))
    return np.where(np.abs(values) <= noise, 0.0, values)


def duals(model: PartitionedModel, solution: Solution) -> Any:
    """The duals on the plane belong to numbered rows, so these follow the fit's own partitions."""
    meta = pd.Series(index=model.design.index, dtype=float, name="dual")
    return dd.from_delayed(model.rows.delayed(partial(_duals, solution)), meta, verify_meta=False)


def _duals(solution: Solution, block: Partition, _: Stamp) -> pd.Series:
    dual = (residuals(block.design, solution.coef) > 0.0).astype(float)
    rows = solution.plane_rows - block.first
    here = (rows >= 0) & (rows < len(block.y))
    weights = block.weights[rows[here]] if block.weights.size else 1.0
    on_plane = np.clip(solution.plane_duals[here] / weights + (1.0 - solution.tau), 0.0, 1.0)
    dual[np.arange(dual.size)[block.counted][rows[here]]] = on_plane
    return pd.Series(*block.design.alignable(dual), name="dual")


def _labelled(
    build: Callable[[pd.DataFrame], Design],
    values: Callable[[Design, Floats], Floats],
    coefs: Sequence[Floats],
    names: str | pd.Index,
    partition: pd.DataFrame,
) -> pd.Series | pd.DataFrame:
    design = build(partition)
    columns = np.column_stack([values(design, coef) for coef in coefs])
    return _label(*design.alignable(columns), names)


def predictions(estimates: Estimates, newdata: Any, rearrange: bool) -> Any:
    """Predictions for a Dask DataFrame, or else for the rows of a fit on one."""
    frame, encode = _encoded(estimates.model, newdata, weightless=True)
    coefs = estimates.coefs
    names = pd.Index(estimates.taus, name="tau") if estimates.several else "estimate"

    def predict(partition: pd.DataFrame) -> pd.Series | pd.DataFrame:
        X, offset, index = encode(partition)
        values = np.einsum("ij,kj->ik", X, coefs) + (0.0 if offset is None else offset[:, None])
        return _label(np.sort(values, axis=1) if rearrange else values, index, names)

    return by_partition(frame, predict)


def crossings(estimates: Estimates, newdata: Any) -> Any:
    """The rows of a Dask DataFrame, or else of a fit on one, at which the quantiles cross."""
    frame, encode = _encoded(estimates.model, newdata, weightless=False)
    coefs, taus = estimates.coefs, np.array(estimates.taus)

    def examine(partition: pd.DataFrame) -> pd.DataFrame:
        X, _, index = encode(partition)
        return crossing_table(X, index, coefs, taus)

    return by_partition(frame, examine)


def _encoded(
    model: Any, newdata: Any, weightless: bool
) -> tuple[Any, Callable[[pd.DataFrame], Any]]:
    """The frame, and what gives a partition's design, offset and index."""
    if newdata is None:
        return model.frame, partial(_own_rows, model.build, weightless)
    if model.design is None:
        raise InputError("A fit from arrays cannot predict on Dask. Fit from a formula instead.")
    if not isinstance(newdata, dd.DataFrame):
        raise InputError(f"The new data must be a Dask DataFrame, not a {type(newdata).__name__}.")
    spec, empty = model.design.spec, make_meta(newdata)
    return newdata[[resolve_column(empty, name) for name in spec.variables]], spec.encode


def _own_rows(
    build: Callable[[pd.DataFrame], Design], weightless: bool, partition: pd.DataFrame
) -> tuple[Floats, Floats | None, pd.Index]:
    design = build(partition)
    if weightless:
        X, index = design.alignable(design.X)
        return X, None if design.offset is None else design.alignable(design.offset)[0], index
    rows = slice(None) if design.weights is None else design.weights > 0.0
    return design.X[rows], None, design.index[rows]


def _label(values: Floats, index: pd.Index, names: str | pd.Index) -> pd.Series | pd.DataFrame:
    if isinstance(names, str):
        return pd.Series(values[:, 0], index, name=names)
    return pd.DataFrame(values, index, names)
