"""lag, lead and diff, which follow the timeline and never the order of the rows."""

from dataclasses import replace

import numpy as np

from lpquant.design.limits import check_size
from lpquant.design.scope import Site, whole
from lpquant.design.timeline import Timeline
from lpquant.design.values import Basis, Factor, LongIntegers, Misuse, Value, is_missing, numbers

_MOST_STEPS, _MOST_DIFFERENCES = 10**9, 10


def lag(site: Site, x: Value, k: Value | None = None) -> Value:
    """The value k steps earlier; for several k, a column for each."""
    return _shift(site, x, steps_of(k), 1)


def lead(site: Site, x: Value, k: Value | None = None) -> Value:
    return _shift(site, x, steps_of(k), -1)


def diff(site: Site, x: Value, lag: Value | None = None, differences: Value | None = None) -> Value:
    """The change over `lag` steps, taken `differences` times."""
    steps, values = steps_of(lag), numbers(x)
    if min(steps) < 1:
        raise Misuse("the lag must be 1 or more")
    times = 1 if differences is None else whole(differences, "differences", 1, _MOST_DIFFERENCES)
    check_size(len(site.index), len(steps), 2)
    changes = [values] * len(steps)
    for _ in range(times):
        changes = [own - _at(site, own, k) for own, k in zip(changes, steps, strict=True)]
    return _side_by_side(changes, steps)


def steps_of(k: Value | None) -> list[int]:
    given = np.ones(1) if k is None else numbers(k).ravel()
    return [whole(np.array(own), "the number of steps", -_MOST_STEPS, _MOST_STEPS) for own in given]


def _shift(site: Site, x: Value, steps: list[int], direction: int) -> Value:
    if len(steps) == 1:
        return _at(site, x, direction * steps[0])
    check_size(len(site.index), len(steps), 2)
    return _side_by_side([numbers(_at(site, numbers(x), direction * k)) for k in steps], steps)


def _side_by_side(columns: list[np.ndarray], steps: list[int]) -> Value:
    if len(columns) == 1:
        return columns[0]
    return Basis(np.column_stack(columns), tuple(map(str, steps)))


def _at(site: Site, x: Value, steps: int) -> Value:
    """x as it was that many steps before each row."""
    if is_missing(x).shape != site.index.shape:
        raise Misuse("it needs a column of the data")
    rows = site.timeline().earlier(steps)
    if rows.size and (rows < 0).all():
        site.cautions.append(
            f"{site.text} is missing in every row, as none has a row {abs(steps):,} "
            f"step{'s' * (abs(steps) != 1)} {'before' if steps > 0 else 'after'} it. "
            "New data must bring its own history."
        )
    if isinstance(x, Factor):
        return replace(x, codes=np.append(x.codes, -1)[rows])
    values = numbers(x) if isinstance(x, np.ndarray | LongIntegers) else x.values
    moved = values[rows]
    moved[rows < 0] = np.nan
    return moved if isinstance(x, np.ndarray | LongIntegers) else replace(x, values=moved)


def gap_note(timeline: Timeline) -> str | None:
    """What to say where many rows have no row just before them, as with trading days."""
    if timeline.calendar.scale == "rows":
        return None
    dated = ~np.isnan(timeline.ticks)
    gaps = np.count_nonzero(timeline.earlier(1)[dated] < 0) - np.unique(timeline.units[dated]).size
    if 10 * gaps <= dated.sum():
        return None
    return (
        f"{gaps:,} of {dated.sum():,} rows follow a gap in time, across which a lag is missing. "
        "Give step='rows' to count rows, as for trading days, or a longer step, such as step=5."
    )
