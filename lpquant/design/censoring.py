"""A censored response: survival's Surv(time, event) and quantreg's Curv(y, point)."""

from typing import NamedTuple

from lpquant.design.syntax import Call, Constant, Node
from lpquant.errors import FormulaError

# Each one's arguments, the side that is censored by default, and how it is written.
_KINDS = {
    "Surv": (("time", "event", "type"), "right", 'Surv(time, event, type = "right" or "left")'),
    "Curv": (("y", "yc", "ctype"), "left", 'Curv(y, point, ctype = "left" or "right")'),
}
_SYNONYMS = {"time2": "event", "point": "yc"}


class Censoring(NamedTuple):
    """`mark` is the event of a Surv, or the censoring point of a Curv."""

    kind: str
    mark: Node
    side: str


def split_response(response: Node) -> tuple[Node, Censoring | None]:
    """The values of a formula's left side, and how they are censored."""
    if not (isinstance(response, Call) and response.function in _KINDS):
        return response, None
    names, side, usage = _KINDS[response.function]
    named = {_SYNONYMS.get(key, key): node for key, node in response.arguments if key}
    unnamed = [node for key, node in response.arguments if not key]
    named |= zip((name for name in names if name not in named), unnamed, strict=False)
    if len(named) < len(response.children) or not {*names[:2]} <= named.keys() <= {*names}:
        raise FormulaError(f"The arguments of {response.text} do not fit {usage}.")
    match named.get(names[2], Constant(side, side)):
        case Constant(value="left" | "right" as side):
            return named[names[0]], Censoring(response.function, named[names[1]], side)
    raise FormulaError(
        f"In {response.text}, write {usage}. Intervals and delayed entry are not supported."
    )
