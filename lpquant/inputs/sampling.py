"""A survey's strata and replicate weights, and two-way clusters, from a user's arguments."""

import re
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.frames import as_frame, per_row
from lpquant.errors import InputError
from lpquant.inference.clusters import Clusters
from lpquant.inference.dependence import Strata
from lpquant.inputs.model import Model
from lpquant.runtime.floats import Floats, Indices

# A longer list holds a label for each row, as there must be more clusters than this.
_MOST_LISTED = 4


def ways_of(cluster: Any) -> list[Any]:
    """The one or two sets of labels in `cluster`."""
    if isinstance(cluster, pd.DataFrame):
        ways = [cluster.iloc[:, j] for j in range(cluster.shape[1])]
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= _MOST_LISTED:
        ways = list(cluster) if all(hasattr(own, "__len__") for own in cluster) else [cluster]
    else:
        ways = [] if cluster is None else [cluster]
    if len(ways) > 2:
        raise InputError(f"cluster has {len(ways)} sets of labels, and it can take one or two.")
    return ways


def crossed(first: Indices, second: Indices) -> Indices:
    """A number for each pair of codes that occurs, in order of appearance."""
    return pd.factorize(first * (second.max() + 1) + second)[0].astype(np.int64, copy=False)


def _codes(labels: Any, what: str) -> Indices:
    try:
        return pd.factorize(labels)[0].astype(np.int64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold one label for each row.") from error


def read_strata(model: Model, strata: Any, cluster: Any) -> Strata:
    """Clusters are nested in strata, so two strata may use one label. By default each is a row."""
    if cluster is None and model.frequencies is not None:
        raise InputError("With frequencies, strata needs cluster.")
    labels = model.column(strata, "strata")
    of_rows = _codes(labels, "strata")
    within = np.arange(of_rows.size) if cluster is None else model.column(cluster, "cluster")
    codes = crossed(of_rows, _codes(within, "cluster"))
    of_clusters = np.empty(codes.max() + 1, np.int64)
    of_clusters[codes] = of_rows
    names, sizes = pd.unique(labels), np.bincount(of_clusters)
    if (drawn := _clusters_drawn(model, strata, cluster)) is not None:
        sizes = np.maximum(sizes, drawn.reindex(names, fill_value=0).to_numpy())
    if (sizes == 1).any():
        name, member = names[sizes.argmin()], "row" if cluster is None else "cluster"
        raise InputError(
            f"The stratum {name} has a single {member}, so its variance cannot be estimated. "
            "Merge it with a similar stratum."
        )
    return Strata(Clusters(codes, of_clusters.size, plain=True), of_clusters, sizes)


def _clusters_drawn(model: Model, strata: Any, cluster: Any) -> pd.Series | None:
    """The clusters of each stratum in all of the data, with those that the subset leaves out."""
    if model.design is None:
        return None
    try:
        labels = per_row(strata, "strata", data := model.design.data, None).to_numpy()
        within = np.arange(len(data)) if cluster is None else per_row(cluster, "", data, None)
    except InputError:  # They were given for the fitted rows alone.
        return None
    counts = model.design.frequencies
    rows = slice(None) if counts is None else model.design.spread(counts) != 0.0
    return pd.Series(np.asarray(within)[rows]).groupby(labels[rows], sort=False).nunique()


def read_replicates(model: Model, replicates: Any) -> list[Floats]:
    """Each replicate's weights for the model's rows, times the frequencies."""
    if isinstance(replicates, str):
        replicates = _matching(model, replicates)
    elif isinstance(replicates, pd.Index):
        replicates = replicates.tolist()
    elif isinstance(replicates, np.ndarray) and replicates.ndim == 2:
        replicates = list(replicates.T)
    elif hasattr(replicates, "columns"):
        replicates = [column for _, column in as_frame(replicates).items()]
    if not isinstance(replicates, list | tuple) or len(replicates) < 2:
        raise InputError("replicates must list two or more columns of weights, or be a table.")
    columns = []
    for k, given in enumerate(replicates, start=1):
        what = f"The replicate weight {given if isinstance(given, str) else k}"
        column = model.column(given, what, copy=False)
        if column.dtype.kind not in "fiub" or not 0 <= column.min() <= column.max() < np.inf:
            raise InputError(f"{what} must hold numbers that are finite and not negative.")
        column = column.astype(float, copy=False)
        columns.append(column if model.frequencies is None else column * model.frequencies)
    return columns


def _matching(model: Model, pattern: str) -> list[str]:
    """The columns that a name with * in it stands for. A * matches digits."""
    names = [] if model.design is None else map(str, model.design.data.columns)
    wanted = re.compile(r"\d+".join(map(re.escape, re.split(r"\*+", pattern, maxsplit=1))))
    if len(found := list(filter(wanted.fullmatch, names))) < 2:
        raise InputError(
            f"replicates={pattern!r} matches {len(found)} of the data's columns. List their names, "
            "or write * for their numbers, as in 'repwt*'."
        )
    return found
