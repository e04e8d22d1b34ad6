"""Levels of a factor that a reader could not tell apart."""

import unicodedata

import pandas as pd

from lpquant.design.values import Factor

_MOST_LOOKALIKES_NAMED = 3


def lookalike_note(name: str, factor: Factor) -> str | None:
    """Name the levels that differ only in spaces, unseen characters or the encoding of accents."""
    if all(_look(level) == level for level in factor.levels):
        return None
    by_look: dict[str, list[str]] = {}
    for level in sorted(factor.levels[code] for code in pd.unique(factor.codes) if code >= 0):
        by_look.setdefault(_look(level), []).append(level)
    alike = [" and ".join(map(ascii, own)) for own in by_look.values() if len(own) > 1]
    if not alike:
        return None
    more = len(alike) - _MOST_LOOKALIKES_NAMED
    named = "; ".join(alike[:_MOST_LOOKALIKES_NAMED]) + f"; and {more:,} more" * (more > 0)
    return f"{name} has levels that look alike but count as different: {named}."


def _look(text: str) -> str:
    if not text.isascii():
        normal = unicodedata.normalize("NFKC", text)
        text = "".join(letter for letter in normal if unicodedata.category(letter) != "Cf")
    return " ".join(text.split())
