"""A model seen along one variable: its points, and the rows on which to draw its curves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lpquant.design import factor_columns
from lpquant.design.frames import listing
from lpquant.design.values import Basis, is_matrix, read_column
from lpquant.errors import InputError
from lpquant.report import format_number

if TYPE_CHECKING:
    from lpquant.design import Design
    from lpquant.inputs.model import Model

_GRID_POINTS = 200
_MOST_HELD_SHOWN = 3
_MOST_LEVELS_NAMED = 20


@dataclass(frozen=True, eq=False)
class Profile:
    """One variable runs over its range while the others are held at one value each."""

    name: str
    points: np.ndarray
    grid: np.ndarray
    X: np.ndarray
    offset: np.ndarray | None
    held: Mapping[str, Any]
    order: Any = field(default_factory=lambda: slice(None))  # of the rows that `points` stand for
    ticks: Mapping[float, str] = field(default_factory=dict)

    @property
    def title(self) -> str | None:
        """Where the other variables are held."""
        shown = [f"{name} = {_brief(value)}" for name, value in self.held.items()]
        if len(shown) > _MOST_HELD_SHOWN:
            shown[_MOST_HELD_SHOWN:] = ["…"]
        return f"At {', '.join(shown)}" if shown else None


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value, 4)
    return "its medians" if isinstance(value, dict) else str(value).removesuffix(" 00:00:00")


def variables(model: Model) -> pd.DataFrame:
    """What the model depends on: the data's columns, or the columns of X that vary."""
    if model.design is not None:
        return _counted(model, model.design.frame[list(model.design.spec.variables)])
    X = model.X
    varying = [j for j, column in enumerate(X.T) if column.min() < column.max()]
    return pd.DataFrame({model.terms[j]: X[:, j] for j in varying}, copy=False)


def has_lags(model: Model) -> bool:
    return model.design is not None and model.design.spec.has_lags


def axis_choices(model: Model) -> list[str]:
    """The variables that can run along an axis: numbers and dates that are not only factors."""
    factors = () if model.design is None else factor_columns(model.design.spec.formula)
    return [
        str(name)
        for name, column in variables(model).items()
        if name not in factors and column.dtype.kind in "iufM"
    ]


def observed(model: Model) -> tuple[str, np.ndarray]:
    """The response's name and values."""
    return response_name(model), model.y if model.design is None else _counted(
        model, model.design.y
    )


def response_name(model: Model) -> str:
    """The left side of the formula."""
    return "y" if model.design is None else model.design.spec.response


def offset_of(model: Model) -> np.ndarray | None:
    """The offset of the rows that were fitted."""
    offset = None if model.design is None else model.design.offset
    return None if offset is None else _counted(model, offset)


def _counted(model: Model, rows: Any) -> Any:
    """Leave out the rows of weight zero."""
    return rows if model.weightless is None else rows[model.weightless.counted]


def profile(model: Model, x: str | None, at: Mapping[str, Any] | None) -> Profile:
    """Vary `x`. Hold the others as `at` says, or else at their median or commonest value."""
    frame, choices = variables(model), axis_choices(model)
    if not choices:
        if x is not None or at is not None:
            raise InputError("The model has no numeric variable, so x and at do not apply.")
        return _by_level(model, frame)
    x = choices[0] if x is None else x
    if x not in choices:
        raise InputError(f"Curves run along one of {listing(choices)}, not along {x!r}.")
    held = {str(name): _typical(column) for name, column in frame.items() if name != x}
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must map variables to values, as in at={{'age': 40}}, not {at!r}.")
    for name, value in (at or {}).items():
        if name not in held:
            raise InputError(f"at names {name!r}. The variables to hold are [{listing(held)}].")
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise InputError(f"at must give {name!r} one value, not {value!r}.")
        held[name] = value

    points = frame[x].to_numpy(dtype=None if frame[x].dtype.kind == "M" else float)
    if model.design is None:
        grid = np.array([points.min(), points.max()])
        ends = pd.DataFrame(model.X[[0, 0]], columns=list(model.terms))
        return Profile(
            x, points, grid, model.encode(ends.assign(**held, **{x: grid}))[0], None, held
        )
    return Profile(x, points, *_encode_grid(model.design, frame[x], held), held)


def _by_level(model: Model, factors: pd.DataFrame) -> Profile:
    """With no numeric variable, the rows run along the axis, those of one level together."""
    rows = np.arange(1.0, len(model.X) + 1)
    if factors.empty:
        return Profile("Row", rows, rows, model.X, None, {})
    order = np.lexsort(model.X.T)
    X, name = model.X[order], ", ".join(map(str, factors))
    edges = np.flatnonzero(np.r_[True, (X[1:] != X[:-1]).any(axis=1), True])
    if len(edges) > _MOST_LEVELS_NAMED + 1:
        return Profile(f"Row, grouped by {name}", rows, rows, X, None, {}, order)
    levels = factors.iloc[order[edges[:-1]]].astype(str).agg(", ".join, axis=1)
    ticks = dict(zip((edges[:-1] + edges[1:] + 1) / 2, levels, strict=True))
    return Profile(name, rows, rows, X, None, {}, order, ticks)


def _typical(column: pd.Series) -> Any:
    """A value that occurs, so that it is also a level if the formula makes a factor of it."""
    if column.dtype.kind in "iufM":
        return column.quantile(0.5, interpolation="lower")
    if is_matrix(column):
        matrix = read_column(column, str(column.name))
        assert isinstance(matrix, Basis)
        return dict(zip(matrix.suffixes, np.median(matrix.values, axis=0).tolist(), strict=True))
    return column.mode().iloc[0]


def _encode_grid(
    design: Design, column: pd.Series, held: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    def encode(grid: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        rows = {
            name: [own] * len(grid) if isinstance(own, dict) else own for name, own in held.items()
        }
        X, offset, _ = design.spec.encode(pd.DataFrame({column.name: grid, **rows}))
        return np.asarray(grid), X, offset

    # Quantiles of the data put points where a curve such as log(x) bends most.
    seen = column.quantile(np.linspace(0, 1, _GRID_POINTS), interpolation="nearest")
    seen = seen.drop_duplicates().reset_index(drop=True)
    if column.dtype.kind == "M":
        return encode(seen)
    values = seen.to_numpy(dtype=float)
    try:
        return encode(np.union1d(values, np.linspace(values[0], values[-1], _GRID_POINTS)))
    except InputError:  # A term has no value between the data's own, as in x:factor(x).
        return encode(seen)
