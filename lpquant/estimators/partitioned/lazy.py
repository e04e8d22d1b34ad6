"""Values for each row, as Dask collections that read the data only when they are computed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from lpquant.design import Design
from lpquant.design.partitioned import by_partition
from lpquant.estimators.partitioned.model import PartitionedModel
from lpquant.estimators.partitioned.rows import Partition, Stamp
from lpquant.runtime.floats import ABSENT, EPSILON, Floats
from lpquant.solvers.blocks import Block, residuals_of
from lpquant.solvers.solution import Solution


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


def _label(values: Floats, index: pd.Index, names: str | pd.Index) -> pd.Series | pd.DataFrame:
    if isinstance(names, str):
        return pd.Series(values[:, 0], index, name=names)
    return pd.DataFrame(values, index, names)
