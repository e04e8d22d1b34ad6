"""A `Spec` as plain JSON values, and back. Later releases must read what this writes.

The formula is stored as text and parsed again. What its functions learned is stored under the
keys of `Site.remember`, so those keys, too, are part of the format.
"""

from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from lpquant.design.contrasts import Recurrence
from lpquant.design.evaluate import CALENDAR
from lpquant.design.kinds import Kind
from lpquant.design.layout import lay_out
from lpquant.design.spec import Spec
from lpquant.design.terms import expand, names_in
from lpquant.errors import InputError


def store_spec(spec: Spec) -> dict[str, Any]:
    parts = (part for block in spec.blocks for part in block.parts)
    # A column that the formula only subtracts, such as a name, must leave no labels here.
    used = (spec.model.response, *spec.model.regressors, *spec.model.offsets)
    used += sum(spec.model.absorbed, ())
    calls = {part.text for node in used for part in node.walk()} | set(names_in(used))
    return {
        "text": spec.formula,
        "response": spec.response,
        "has_intercept": spec.has_intercept,
        "dot": spec.model.dot,
        "columns": spec.columns,
        "variables": [
            {"name": name, "kind": own.name, "zone": _store_zone(own.zone), "columns": own.columns}
            for name, own in spec.kinds.items()
        ],
        "levels": dict(spec.levels),
        "bases": {own.variable: own.suffixes for own in parts if own.variable not in spec.levels},
        "learned": [
            {"call": call, "what": what, **_store_learned(value, call)}
            for (call, what), value in spec.memory.items()
            if call in calls or (call, what) == CALENDAR
        ],
    }


def restore_spec(stored: dict[str, Any]) -> Spec:
    model = expand(stored["text"], texts(stored["dot"]))
    if model.absorbed:
        model = replace(model, has_intercept=bool(stored["has_intercept"]))
    levels, bases = (
        {name: texts(own) for name, own in stored[key].items()} for key in ("levels", "bases")
    )
    blocks = lay_out(model, levels, bases)
    kinds = {
        own["name"]: Kind(own["kind"], _restore_zone(own["zone"]), texts(own["columns"]))
        for own in stored["variables"]
    }
    return Spec(
        formula=stored["text"],
        response=str(stored["response"]),
        terms=tuple(name for block in blocks for name in block.names()),
        has_intercept=model.has_intercept,
        variables=tuple(kinds),
        levels=levels,
        model=model,
        columns=texts(stored["columns"]),
        blocks=blocks,
        memory={(own["call"], own["what"]): _restore_learned(own) for own in stored["learned"]},
        kinds=kinds,
        notes=(),
    )


def texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(own, str) for own in values):
        raise ValueError("a list of names holds something else")
    return tuple(values)


def _store_learned(value: Any, call: str) -> dict[str, Any]:
    match value:
        case np.ndarray() | float() | int() | np.number():
            return {"numbers": np.asarray(value, float)}
        case (middle, width, Recurrence(a, b)):
            return {"polynomials": {"middle": middle, "width": width, "a": a, "b": b}}
        case list() | tuple() if all(isinstance(own, str) for own in value):
            return {"names": value}
        case dict() if all(isinstance(own, float | int) for own in value.values()):
            return {"labels": value}
    raise InputError(f"A model with {call} cannot be saved.")


def _restore_learned(stored: dict[str, Any]) -> Any:
    match stored:
        case {"numbers": numbers}:
            return np.array(numbers, float)[()]
        case {"polynomials": {"middle": middle, "width": width, "a": a, "b": b}}:
            return float(middle), float(width), Recurrence([*map(float, a)], [*map(float, b)])
        case {"names": names}:
            return list(texts(names))
    return {label: float(number) for label, number in stored["labels"].items()}


def _store_zone(zone: tzinfo | None) -> str | float | None:
    """Its name in the IANA database, or else its fixed seconds east of UTC."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise InputError(f"The time zone {zone} has no name. Use one such as 'Europe/Paris'.")
    return offset.total_seconds()


def _restore_zone(stored: str | float | None) -> tzinfo | None:
    if stored is None:
        return None
    return ZoneInfo(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))
