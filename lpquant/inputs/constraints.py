"""The `constraints` argument as Rβ ≥ r, with a label for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.inputs.arrays import as_floats
from lpquant.inputs.constraint_text import TermNames, parse_constraint
from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import LARGEST, SMALLEST
from lpquant.solvers.extensions.constraints import Constraints

_MOST_TERMS_NAMED = 6


def as_constraints(given: Any, terms: Sequence[str]) -> tuple[Constraints, list[str]]:
    """Read text, a pair (R, r) that means Rβ ≥ r, or SciPy's LinearConstraint."""
    constraints, labels = _read(given, terms)
    sizes = np.abs(np.column_stack([constraints.R, constraints.r]))
    for row, column in np.argwhere((sizes > LARGEST) | ((sizes > 0.0) & (sizes < SMALLEST))):
        raise InputError(
            f"The constraint {labels[row]} holds {sizes[row, column]:.3g}, too far from 1 for "
            "double precision. Rescale it, or leave out a bound that stands for infinity."
        )
    return constraints, labels


def _read(given: Any, terms: Sequence[str]) -> tuple[Constraints, list[str]]:
    if hasattr(given, "lb") and hasattr(given, "A"):
        return _labelled(_between(_matrix(given.A, terms), given.lb, given.ub), terms)
    if given is None or isinstance(given, str):
        items = [] if given is None else [given]
    else:
        try:
            items = list(given)
        except TypeError:
            items = [given]
    texts = [str(item) for item in items if isinstance(item, str)]
    if len(texts) == len(items) and not isinstance(given, Mapping):
        return _from_texts(sorted(texts) if isinstance(given, set | frozenset) else texts, terms)
    if texts or len(items) != 2:
        raise InputError(
            "constraints must be text, such as ['a <= 4', 'a + b >= 0'], or a pair (R, r) of a "
            "matrix and a vector, which means R @ coef >= r."
        )
    R, r = _matrix(items[0], terms), as_floats(items[1], "The constraints' r")
    if r.ndim and r.shape not in ((len(R),), (len(R), 1)):
        raise InputError(
            f"The constraints' R has {len(R):,} rows, so r needs as many values, but its shape is "
            f"{r.shape}."
        )
    if not np.isfinite(r).all():
        raise InputError("The constraints' r must be finite. Leave out the rows without a bound.")
    return _labelled(Constraints(R, r.ravel() + np.zeros(len(R)), np.zeros(len(R), bool)), terms)


def _from_texts(texts: Sequence[str], terms: Sequence[str]) -> tuple[Constraints, list[str]]:
    if not texts:
        return Constraints.none(len(terms)), []
    names = TermNames(terms)
    rows = [row for text in texts for row in parse_constraint(text, names)]
    labels, *parts = zip(*rows, strict=True)
    return Constraints(*map(np.array, parts)), list(labels)


def _matrix(given: Any, terms: Sequence[str]) -> Floats:
    """A column for each term. A frame may name its columns, in any order, or only some."""
    R = np.atleast_2d(as_floats(given, "The constraints' R")).copy()
    if not np.isfinite(R).all():
        raise InputError("The constraints' R holds NaN or an infinite value.")
    if hasattr(given, "columns") and all(isinstance(name, str) for name in given.columns):
        names = TermNames(terms)
        columns = [names.column(name, "The constraints' R") for name in given.columns]
        return R @ (np.array(columns)[:, None] == np.arange(len(terms)))
    if R.ndim != 2 or R.shape[1] != len(terms):
        raise InputError(
            f"The constraints' R needs a column for each of the {len(terms):,} terms, the "
            f"intercept included, but its shape is {R.shape}."
        )
    return R


def _between(A: Floats, lower: Floats, upper: Floats) -> Constraints:
    """lower ≤ Aβ ≤ upper, without the sides that are infinite."""
    if not ((lower < np.inf) & (upper > -np.inf)).all():
        raise InputError("A constraint's bounds are NaN, or infinite on the wrong side.")
    equal = lower == upper
    sides = Constraints(np.vstack([A, -A]), np.append(lower, -upper), np.tile(equal, 2))
    return sides.take(np.append(np.isfinite(lower) & ~equal, np.isfinite(upper)))


def _labelled(constraints: Constraints, terms: Sequence[str]) -> tuple[Constraints, list[str]]:
    rows = zip(constraints.R, constraints.r, constraints.equal, strict=True)
    return constraints, [f"row {i}: {_in_words(*row, terms)}" for i, row in enumerate(rows)]


def _in_words(factors: Floats, bound: float, equal: bool, terms: Sequence[str]) -> str:
    used = np.flatnonzero(factors)
    turned = equal or (used.size and factors[used[0]] < 0.0)
    sign, comparison = (-1.0, "==" if equal else "<=") if turned else (1.0, ">=")
    parts = []
    for j in used[:_MOST_TERMS_NAMED].tolist():
        times = "" if abs(factors[j]) == 1.0 else f"{abs(factors[j]):g}*"
        parts.append(f"{'+' if sign * factors[j] > 0.0 else '-'} {times}{terms[j]}")
    left = " ".join(parts) + (" + ..." if used.size > _MOST_TERMS_NAMED else "")
    return f"{left.removeprefix('+ ') or 0} {comparison} {sign * bound + 0.0:g}"
