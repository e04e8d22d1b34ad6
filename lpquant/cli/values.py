"""From what was typed after an option to what the library takes."""

from typing import Any

from lpquant.errors import InputError


def parse_taus(texts: list[str]) -> float | list[float]:
    """The quantiles of every --tau. A lone one is a number, for which there is a single fit.

    Examples
    --------
    >>> parse_taus(["0.05,0.1:0.3:0.1", "0.9"])
    [0.05, 0.1, 0.2, 0.3, 0.9]
    """
    from lpquant.inputs.arrays import as_taus

    taus = as_taus([t for text in texts for part in text.split(",") for t in _expand(part, text)])
    return taus if len(taus) > 1 else taus[0]


def _expand(part: str, whole: str) -> list[float]:
    from decimal import Decimal as Exact  # So that 0.1 + 2 × 0.1 is 0.3.

    from lpquant.inputs.arrays import MOST_TAUS

    try:
        numbers = [Exact(text) for text in part.split(":")]
        if len(numbers) == 1:
            return [float(numbers[0])]
        first, last, step = numbers
        if step > 0 and 0 <= (steps := (last - first) / step) < MOST_TAUS:
            return [float(first + k * step) for k in range(int(steps) + 1)]
    except (ArithmeticError, ValueError):
        pass
    raise InputError(
        f"Cannot read --tau {whole!r}. Write numbers, as in 0.1,0.5,0.9, or a rising range of up "
        f"to {MOST_TAUS:,} values, as in 0.1:0.9:0.1."
    )


def terms_and_labels(texts: list[str]) -> dict[str, str | None]:
    """Each "NAME" or "NAME as LABEL"."""
    return {term: label or None for term, _, label in (text.partition(" as ") for text in texts)}


def settings(texts: list[str]) -> dict[str, list[float | str]]:
    """Each "COLUMN=VALUE,VALUE". A value is a number if it reads as one, and quotes keep it text.

    Examples
    --------
    >>> settings(["age=30,40", "zip='007'"])
    {'age': [30.0, 40.0], 'zip': ['007']}
    """
    found: dict[str, list[float | str]] = {}
    for text in texts:
        name, _, values = map(str.strip, text.partition("="))
        if not (name and values):
            raise InputError(f"Cannot read {text!r}. Write COLUMN=VALUE, as in age=30,40.")
        found.setdefault(name, []).extend(map(_number_or_text, values.split(",")))
    return found


def starts(texts: list[str]) -> dict[str, Any]:
    """Each "NAME=VALUE", or several with commas between them."""
    pairs = [pair for text in texts for pair in text.split(",")]
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"Cannot read {wrong[0]!r} in --start. Write NAME=VALUE, as in b=0.5.")
    return {name: own[0] if len(own) == 1 else own for name, own in settings(pairs).items()}


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip().strip("'\"")


def numbers_in_condition(text: str) -> list[str]:
    """The columns of a --subset, but for those that it only compares with text."""
    from lpquant.design.subset import subset_columns

    return [name for name in subset_columns(text) if name not in labels_in_condition(text)]


def labels_in_condition(text: str) -> tuple[str, ...]:
    """The columns that a --subset only compares with text."""
    from lpquant.design import factor_columns

    return factor_columns(f"y ~ I({text})")


def one_or_list(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
