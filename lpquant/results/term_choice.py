"""Which coefficients a table or a plot shows, and under which labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from lpquant.design.frames import listing
from lpquant.errors import InputError
from lpquant.report import Latex

if TYPE_CHECKING:
    from lpquant.design import Spec

# Each term of a formula, and the names of its coefficients.
Terms = Mapping[str, Sequence[str]]


def choose_terms(
    rows: pd.DataFrame, models: Sequence[Terms], terms: Any = None, omit: Any = None
) -> pd.DataFrame:
    """The tidy rows of `terms`, in that order and under their labels, less those of `omit`."""
    if terms is None:
        labels = {name: name for model in models for names in model.values() for name in names}
    else:
        labels = {}
        for term in as_names(terms, "terms"):
            names = _find(models, term)
            label = terms[term] if isinstance(terms, Mapping) else None
            labels |= {name: _label(label, term, name, len(names) > 1) for name in names}
    hidden = {name for term in as_names(omit, "omit") for name in _find(models, term)}
    labels = {name: label for name, label in labels.items() if name not in hidden}
    if not labels:
        raise InputError("terms and omit leave no coefficient to show.")
    label, count = Counter(labels.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"terms gives {count} coefficients the label {label!r}. Tell them apart.")
    places = rows["term"].map({name: place for place, name in enumerate(labels)}).dropna()
    chosen = rows.loc[(places if terms is None else places.sort_values(kind="stable")).index]
    return chosen.assign(term=chosen["term"].map(labels))


def coefficients_of(model: Terms, term: str) -> list[str]:
    """A coefficient's name stands for itself, and a term of the formula for all its columns."""
    if any(term in names for names in model.values()):
        return [term]
    alike = (names for text, names in model.items() if _same(text, term))
    return list(next(alike, []))


def as_names(names: Any, argument: str) -> list[str]:
    """None, one name or several, as a list."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [] if names is None else [names]
    names = list(names)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument} must name terms, as in {argument}=['age'], not {names!r}.")
    return names


def marked_in(*labels: Any) -> list[str]:
    """Those that are `Latex`, among labels and the lists and mappings that hold them."""
    found: list[str] = []
    for own in labels:
        if isinstance(own, Mapping | list | tuple):
            found += marked_in(*(own.values() if isinstance(own, Mapping) else own))
        elif isinstance(own, Latex):
            found.append(own)
    return found


def _find(models: Sequence[Terms], term: str) -> list[str]:
    if names := [name for model in models for name in coefficients_of(model, term)]:
        return list(dict.fromkeys(names))
    known = dict.fromkeys(text for model in models for text in model)
    raise InputError(f"There is no term {term!r}. Name a coefficient, or one of {listing(known)}.")


def formula_terms(spec: Spec | None, names: Sequence[str]) -> dict[str, list[str]]:
    """The `Terms` of these coefficients. One that the formula does not name is its own term."""
    term_of = {
        name: ":".join(part.variable for part in block.parts) or name
        for block in (() if spec is None else spec.blocks)
        for name in spec.terms[block.start : block.start + block.width]  # type: ignore[union-attr]
    }
    terms: dict[str, list[str]] = {}
    for name in names:
        terms.setdefault(term_of.get(name, name), []).append(name)
    return terms


def _same(first: str, second: str) -> bool:
    return "".join(first.split()) == "".join(second.split())


def _label(label: Any, term: str, name: str, one_of_several: bool) -> str:
    if label is None:
        return name
    return f"{label}: {name.removeprefix(term)}" if one_of_several else str(label)
