"""What a formula says about the data's columns before any data is at hand."""

from collections.abc import Iterator

from lpquant.design.evaluate import NAMED_CONSTANTS
from lpquant.design.functions import PREFIX_OPERATORS
from lpquant.design.syntax import Call, Chain, Constant, Name, Node, is_call
from lpquant.design.terms import expand, split_formula

_MAKE_FACTORS = {"factor", "as.factor", "ordered", "as.ordered", "C", "relevel"}
_MAKE_FACTORS |= {"as.character", "interaction"}


def formula_columns(formula: str) -> tuple[str, ...]:
    """List the columns that a formula names, in order.

    `T`, `F` and `pi` count only where a constant would make no sense, as in ``y ~ T + log(F)``.

    Examples
    --------
    >>> formula_columns("log(wage) ~ poly(age, 2, raw = T) + `home state` + .")
    ('wage', 'age', 'home state')
    """
    return tuple(dict.fromkeys(name for name, _ in _mentions(formula)))


def factor_columns(formula: str) -> tuple[str, ...]:
    """List the columns that a formula uses only as categories, so that they may hold any text.

    Examples
    --------
    >>> factor_columns('y ~ x + factor(rooms) + I(state == "NY") + factor(x)')
    ('rooms', 'state')
    """
    only_as_category: dict[str, bool] = {}
    for name, as_category in _mentions(formula):
        only_as_category[name] = only_as_category.get(name, True) and as_category
    return tuple(name for name, only in only_as_category.items() if only)


def _mentions(formula: str) -> Iterator[tuple[str, bool]]:
    split_formula(formula)  # refuses what is not text
    # A stand-in for the dot's columns, under a name that no formula can spell.
    model = expand(formula, ("",))
    for variable in model.variables:
        yield from (mention for mention in _walk(variable, False, True) if mention[0])
    for factor in model.absorbed:
        yield from (mention for variable in factor for mention in _walk(variable, True, True))


def _walk(node: Node, as_category: bool, needs_column: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, Name):
        if needs_column or node.name not in NAMED_CONSTANTS:
            yield node.name, as_category
        return
    needs_column &= isinstance(node, Call) and node.function not in PREFIX_OPERATORS
    as_category = is_call(node, *_MAKE_FACTORS) or _tests_text(node)
    for position, child in enumerate(node.children):
        is_by = isinstance(node, Call) and node.keywords[position] == "by"
        yield from _walk(child, as_category or is_by, needs_column and position == 0)


def _tests_text(node: Node) -> bool:
    if not (isinstance(node, Chain) and node.operators[0] in ("==", "!=", "%in%")):
        return False
    return any(isinstance(part, Constant) and isinstance(part.value, str) for part in node.walk())
