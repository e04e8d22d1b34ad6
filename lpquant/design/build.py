"""From a formula and a frame to the arrays of a fit."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.absorbed import Grouping, factor_name
from lpquant.design.evaluate import NAMED_CONSTANTS, Evaluator
from lpquant.design.frames import (
    is_row_numbers,
    per_row,
    position_labels,
    resolve_column,
    row_name,
    snapshot,
)
from lpquant.design.lags import gap_note
from lpquant.design.layout import fill, fill_sparse, is_mostly_zeros
from lpquant.design.sample import Sample, read_weights, take_sample
from lpquant.design.scope import Rows
from lpquant.design.smooths import check_smooths
from lpquant.design.spec import Spec, learn_spec
from lpquant.design.syntax import refuse_column_as_comment
from lpquant.design.terms import Terms, expand, has_dot, names_in
from lpquant.design.timeline import Calendar, Timeline, read_units
from lpquant.design.values import is_missing
from lpquant.errors import FormulaError, InputError


@dataclass(frozen=True, eq=False)
class Design:
    """The arrays of a fit, for the rows that are kept. None shares memory with the data.

    Attributes
    ----------
    X : ndarray
        The model matrix, in Fortran order. It is sparse only if that was allowed.
    y : ndarray
        The response as written: the offset is not subtracted.
    offset, weights : ndarray or None
    index : pandas.Index
        The labels of the kept rows.
    dropped : int
        How many rows of the subset were left out.
    spec : Spec
    excluded : int
        How many rows lie outside the subset.
    absorbed : tuple of Grouping
        The factors after the formula's |.
    frequencies : ndarray or None
        How many rows each stands for. `weights` has been multiplied by them.
    ticks, units : ndarray or None
        Each row's time, in steps from the first, and a number for its unit.
    """

    X: np.ndarray
    y: np.ndarray
    offset: np.ndarray | None
    weights: np.ndarray | None
    index: pd.Index
    dropped: int
    spec: Spec
    _data: pd.DataFrame = field(repr=False)
    _kept: np.ndarray | None = field(repr=False)
    _was_pickled: bool = field(default=False, repr=False)
    excluded: int = 0
    absorbed: tuple[Grouping, ...] = ()
    frequencies: np.ndarray | None = None
    ticks: np.ndarray | None = None
    units: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the columns that the model does not use, and an index that is one."""
        state = {key: value for key, value in vars(self).items() if key not in ("frame", "index")}
        data, spec = self._data, self.spec
        used = {*spec.variables, *names_in(chain([spec.model.response], *spec.model.absorbed))}
        columns = {n: data[resolve_column(data, n)].array for n in spec.columns if n in used}
        for name, column in columns.items():
            if isinstance(column, pd.Categorical):
                columns[name] = column.remove_unused_categories()
        labels = data.index if is_row_numbers(data.index) else None
        return state | {"_data": (columns, labels, len(data)), "_was_pickled": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns, labels, rows = state["_data"]
        data = pd.DataFrame(columns, position_labels(rows) if labels is None else labels)
        index = data.index if state["_kept"] is None else data.index[state["_kept"]]
        vars(self).update(state, _data=data, index=index)

    def __deepcopy__(self, memo: Any) -> "Design":
        return self  # it never changes, and a copy in memory keeps all columns

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The kept rows of the columns that the formula names."""
        names = list(self._data if self._was_pickled else self.spec.columns)
        labels = [resolve_column(self._data, name) for name in names]
        columns = self._data[labels].set_axis(names, axis=1)
        return columns if self._kept is None else columns.iloc[self._kept]

    @property
    def data(self) -> pd.DataFrame:
        """All rows and columns that were given, or of a pickled fit those of the formula."""
        return self._data

    def align(self, values: Any, what: str, copy: bool = True) -> np.ndarray:
        """Return one value for each kept row.

        Parameters
        ----------
        values : str, Series or array
            A column's name; a Series, matched by index; or an array as long as the data or as
            the kept rows.
        what : str
            The argument's name, for messages.

        Examples
        --------
        >>> design = build_design("y ~ 1", {"y": [1, None, 3], "firm": [7, 8, 9]})
        >>> design.align("firm", "cluster")
        array([7, 9])
        """
        column = self.per_row(values, what)
        if (missing := column.isna().to_numpy()).any():
            raise InputError(
                f"{what} is missing in {row_name(self.index, missing)}. "
                "Fill it in, or leave that row out of the fit."
            )
        return column.to_numpy(copy=copy)

    def per_row(self, values: Any, what: str) -> pd.Series:
        """As `align`, but a value may be missing, and keeps its type."""
        if self._was_pickled and isinstance(values, str) and values not in self._data:
            raise InputError(
                f"A pickled fit holds only the columns of its formula, and {values!r} is not one. "
                f"Give {what} as an array, such as data[{values!r}].to_numpy()."
            )
        return per_row(values, what, self._data, self._kept)

    def alignable(self, values: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        """Return values of the kept rows with labels that pandas can align with the data.

        Labels that repeat align only if all are there, so the dropped rows then stay, as NaN.
        """
        if self._kept is None or self._data.index.is_unique:
            return values, self.index
        return self.spread(values), self._data.index

    def spread(self, values: Any) -> np.ndarray:
        """Return values of the kept rows in their places in the data, with NaN in the others."""
        padded = np.full((len(self._data), *values.shape[1:]), np.nan)
        padded[... if self._kept is None else self._kept] = values
        return padded


def build_design(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    absorb: bool = False,
    shrunk: Collection[Any] = (),
    sparse: bool = False,
    smooth: bool = False,
    censored: bool = False,
    **rows: Any,
) -> Design:
    """Build R's model matrix for a formula, dropping the rows with a missing value.

    Parameters
    ----------
    formula : str
        In R's syntax, such as ``"log(wage) ~ education + region"``.
    data : pandas or Polars DataFrame, or dict of columns
    weights : str, Series or array, optional
        A missing weight drops its row. A row of weight zero stays, unless it could not be
        encoded: a level that occurs in such rows only gets no column.
    subset, frequencies, time, unit, step : optional
        As in `rq`.
    absorb : bool
        Whether the caller can fit absorbed effects. If not, a formula with them is refused.
    shrunk : collection of str
        The absorbed factors that have a penalty. Any other takes the intercept's place.
    sparse : bool
        Whether the caller takes a SciPy matrix, should the design be mostly zeros.
    smooth : bool
        Whether the caller can fit qss and ps. If not, a formula with them is refused.
    censored : bool
        Whether the caller can fit a response of Surv or Curv. If not, one is refused.

    Examples
    --------
    >>> design = build_design("y ~ x + g", {"y": [1, 2, 4], "x": [0, 5, 7], "g": ["a", "b", "a"]})
    >>> design.spec.terms
    ('(Intercept)', 'x', 'gb')
    >>> design.X
    array([[1., 0., 0.],
           [1., 5., 1.],
           [1., 7., 0.]])
    """
    rows |= {"absorb": absorb, "smooth": smooth, "censored": censored}
    model, sample = sample_of(formula, snapshot(data), weights, **rows)
    if any(factor_name(factor) not in shrunk for factor in model.absorbed):
        model = replace(model, has_intercept=False)
    return assemble(learn_spec(formula, model, sample), sample, sparse and not model.smooths)


def sample_of(
    formula: str,
    frame: pd.DataFrame,
    weights: Any = None,
    subset: Any = None,
    frequencies: Any = None,
    time: Any = None,
    unit: Any = None,
    step: Any = None,
    **allowed: bool,
) -> tuple[Terms, Sample]:
    """Evaluate the formula under the options for the rows, of which some must be left."""
    calendar = Calendar.of(time, unit, step)
    model, columns = bind(formula, frame, weights, frequencies, time, unit, **allowed)
    if frequencies is not None and (model.absorbed or model.smooths):
        raise InputError(
            "frequencies do not go with absorbed effects or smooth terms. Write those with "
            "factor() or ns(), or repeat the rows in the data."
        )
    if len(frame) == 0:
        raise InputError("The data has no rows.")
    evaluator = Evaluator(frame, columns, {}, Rows.ALL, calendar=calendar)
    if time is not None or step is not None:
        evaluator.timeline = Timeline.read(frame, calendar)
    if frequencies is not None:
        evaluator.repeats = read_weights(frequencies, frame, None, "frequencies")
    sample = take_sample(model, evaluator, weights, subset)
    if frequencies is not None and evaluator.timeline is not None:
        raise InputError("frequencies repeat rows, but a time may not repeat. Use weights=.")
    if sample.counted is not None and not sample.counted.any():
        raise _no_rows_left(sample)
    return model, sample


def bind(
    formula: str,
    frame: pd.DataFrame,
    *options: Any,
    absorb: bool = False,
    smooth: bool = False,
    censored: bool = False,
) -> tuple[Terms, tuple[str, ...]]:
    """Expand the formula for this frame, and tell its columns from the constants T, F and pi.

    A dot leaves out the columns that `options` name, such as that of the weights.
    """
    others: tuple[str, ...] = ()
    if has_dot(formula):
        spoken_for = [own for own in options if isinstance(own, str)]
        # The dot knows a column by the name that the formula or the weights give it.
        named = [*expand(formula, ("",)).names, *spoken_for]
        dotted = [name for name in named if "." in name and name not in NAMED_CONSTANTS]
        spelling = {str(resolve_column(frame, name)): name for name in dotted}
        spelt = (spelling.get(name, name) for name in map(str, frame.columns))
        others = tuple(name for name in spelt if name not in spoken_for)
    model = expand(formula, others)
    refuse_column_as_comment(formula, frame.columns)
    check_smooths(model, allowed=smooth and not model.absorbed)
    if model.censoring and not censored:
        raise FormulaError(
            f"{model.censoring.kind}() marks a censored response, which only crq fits: "
            "call crq(formula, data, tau), on data in memory."
        )
    if model.absorbed and not absorb:
        raise FormulaError(
            "Effects after a | are absorbed only by rq, ols, mmqr, compare and check, on data in "
            "memory and without R. Here, write them as terms, such as "
            f"+ factor({model.absorbed[0][0].text})."
        )
    return model, tuple(n for n in model.names if n not in NAMED_CONSTANTS or n in frame.columns)


def assemble(spec: Spec, sample: Sample, sparse: bool = False) -> Design:
    evaluator, values, usable = sample.evaluator, sample.values, sample.complete
    frame = evaluator.frame
    arrays = spec.arrays(evaluator, values)
    excused = None if sample.counted is None else ~sample.counted
    if (unseen := spec.unseen(values, arrays, frame.index, excused)) is not None:
        usable = ~unseen if usable is None else usable & ~unseen
    absorbed = [grouping.within(sample.counted) for grouping in sample.absorbed]
    for grouping in absorbed:
        if grouping.codes.min() < 0:  # A level of weight zero has no effect.
            usable = (grouping.codes >= 0) & (True if usable is None else usable)
    kept = None if usable is None else np.flatnonzero(usable)
    index = frame.index if kept is None else frame.index[kept]

    def own(array: np.ndarray) -> np.ndarray:
        return array.astype(float) if kept is None else array[kept].astype(float, copy=False)

    offset = spec.offset(evaluator, values)
    unit = evaluator.calendar.unit
    excluded = 0 if sample.chosen is None else int((~sample.chosen).sum())
    sparse = sparse and not absorbed and is_mostly_zeros(spec.blocks)
    return Design(
        X=(fill_sparse if sparse else fill)(spec.blocks, arrays, kept, len(index)),
        y=own(sample.y),
        offset=None if offset is None else own(offset),
        weights=None if sample.weights is None else own(sample.weights),
        index=index,
        dropped=len(frame) - len(index) - excluded,
        spec=spec,
        _data=frame,
        _kept=kept,
        excluded=excluded,
        absorbed=tuple(g if kept is None else replace(g, codes=g.codes[kept]) for g in absorbed),
        frequencies=None if evaluator.repeats is None else own(evaluator.repeats),
        ticks=None if evaluator.timeline is None else own(evaluator.timeline.ticks),
        units=None if unit is None else own(read_units(frame, unit)[0]),
    )


def _no_rows_left(sample: Sample) -> InputError:
    if sample.chosen is not None and not sample.chosen.any():
        return InputError("No rows are left to fit: the subset is true of none.")
    if sample.weights is not None and not (sample.weights > 0).any():
        return InputError("No rows are left to fit: every weight is zero or missing.")
    timeline = sample.evaluator.timeline
    if timeline is not None and np.isnan(timeline.ticks).all():
        return InputError("No rows are left to fit: each lacks its time or its unit.")
    advice = gap_note(timeline) if timeline is not None else None
    counts = {text: int(is_missing(value).sum()) for text, value in sample.values.items()}
    counts |= {own.name: int((own.codes < 0).sum()) for own in sample.absorbed}
    worst = max(counts, key=counts.__getitem__)
    return InputError(
        f"No rows are left to fit once those with a missing value are dropped: {worst} is "
        f"missing in {counts[worst]:,} of {len(sample.y):,} rows. {advice or ''}".rstrip()
    )
