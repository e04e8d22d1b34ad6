"""The codings of a factor other than by dummies, and the orthonormal polynomials of one of them."""

from typing import NamedTuple

import numpy as np

from lpquant.design.limits import check_size
from lpquant.design.syntax import Call, Coded, Contrast, Node, is_call
from lpquant.errors import InputError

_MAX_ORDERED_LEVELS = 20  # with many more, polynomial contrasts lose their digits


class Recurrence(NamedTuple):
    """Orthonormal polynomials: b[k+1]·P[k+1] = (x − a[k])·P[k] − b[k]·P[k−1], and P[0] = 1/b[0]."""

    a: list[float]
    b: list[float]

    @classmethod
    def over(cls, x: np.ndarray, degree: int) -> "Recurrence":
        """Stieltjes' procedure, for the inner product that sums over x."""
        a, b = list[float](), [np.sqrt(x.size)]
        previous, current = np.zeros(x.size), np.full(x.size, 1 / b[0])
        for _ in range(degree):
            a.append(np.sum(x * current**2))
            following = (x - a[-1]) * current - b[-1] * previous
            b.append(np.sqrt(np.sum(following**2)))
            previous, current = current, following / b[-1]
        return cls(a, b)

    def at(self, x: np.ndarray) -> np.ndarray:
        """A column for each degree from 1."""
        columns = np.empty((x.size, len(self.a)), order="F")
        previous, current = np.zeros(x.size), np.full(x.size, 1 / self.b[0])
        for k, a in enumerate(self.a):
            columns[:, k] = ((x - a) * current - self.b[k] * previous) / self.b[k + 1]
            previous, current = current, columns[:, k]
        return columns


def contrast_of(variable: Node) -> Contrast | None:
    """The coding that the formula itself asks for, by C() or by making an ordered factor."""
    if isinstance(variable, Coded):
        return variable.contrast
    ordered = is_call(variable, "ordered", "as.ordered")
    if isinstance(variable, Call) and variable.function == "factor":
        flags = (flag for key, flag in variable.arguments if key and "ordered".startswith(key))
        ordered = any(flag.text in ("TRUE", "T", "1") for flag in flags)
    return Contrast("poly") if ordered else None


def coding(
    contrast: Contrast, text: str, levels: tuple[str, ...]
) -> tuple[tuple[str, ...], np.ndarray]:
    """R's names for the columns, and a row of their values for each level."""
    count = len(levels)
    if contrast.size not in (None, count) or not 1 <= contrast.base <= count:
        raise InputError(f"{text} does not suit a factor that has {count:,} levels in use.")
    check_size(count, count - 1)
    numbers = tuple(map(str, range(1, count + 1)))
    if contrast.kind == "poly":
        return _polynomial_coding(text, count)
    if contrast.kind == "sum":
        return numbers[:-1], np.vstack([np.eye(count - 1), -np.ones(count - 1)])
    if contrast.kind == "helmert":
        level, column = np.ogrid[:count, 1:count]
        return numbers[:-1], np.where(level < column, -1.0, column * (level == column))
    base = count - 1 if contrast.kind == "SAS" else contrast.base - 1
    names = levels if contrast.size is None else numbers
    return names[:base] + names[base + 1 :], np.delete(np.eye(count), base, axis=1)


def _polynomial_coding(text: str, count: int) -> tuple[tuple[str, ...], np.ndarray]:
    if count > _MAX_ORDERED_LEVELS:
        raise InputError(
            f"{text} has {count:,} levels, and the limit is {_MAX_ORDERED_LEVELS}. "
            "Use factor(), or poly() of a low degree."
        )
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count)))
    scores = np.arange(count) - (count - 1) / 2
    return names[: count - 1], Recurrence.over(scores, count - 1).at(scores)
