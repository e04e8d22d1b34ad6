"""Parse a variable, such as log(x + 1), with Python's `ast`. The tree is read and never run."""

import ast
import re
from collections import deque
from typing import Any

from lpquant.design.syntax import (
    MAX_DEPTH,
    Call,
    Chain,
    Coded,
    Constant,
    Contrast,
    Group,
    Node,
    column_node,
    too_deep,
)
from lpquant.errors import FormulaError

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Python ranks operators otherwise than R: it reads x^2 + 1 as x^(2 + 1). So each of R's ranks,
# from loosest to tightest, is rewritten as an operator that has that rank in Python.
_OF_SAME_RANK = {
    ",": ",",
    "|": "or",
    "&": "and",
    **dict.fromkeys(COMPARISONS, "|"),
    **dict.fromkeys(["+", "-"], "^"),
    **dict.fromkeys(["*", "/"], "&"),
    **dict.fromkeys(["%in%", "%%", "%/%"], "<<"),
    ":": "*",
    "^": "**",
}
_CONTRAST = re.compile(
    r'"?(?:contr\.)?(?P<kind>treatment|[sS]um|[hH]elmert|[pP]oly|SAS)"?'
    r"(?:\((?:(?:n = )?(?P<size>\d+))?(?:, (?:base = )?(?P<base>\d+))?\))?"
)
_UNSPACED = {"/", "^", ":", "%%", "%/%"}


def parse_variable(items: list[Node | Group | str]) -> Node:
    words: deque[Any] = deque()
    try:
        tree = ast.parse(_as_python(items, words), mode="eval")
    except (RecursionError, MemoryError):  # how Python's parser says that it is too deep
        raise too_deep() from None
    return _read(tree.body, words, depth=1)


def _as_python(items: list[Node | Group | str], words: deque[Any]) -> str:
    """Write the shape alone, as in _(_ ^ _), and queue R's own words for `_read` to put back."""
    pieces, wants_operand = [], True
    for item in items:
        if item != ",":
            words.append(item)
        if isinstance(item, Group):
            pieces.append(f"_({_as_python(item.items, words)})")
        elif isinstance(item, Node):
            pieces.append("_")
        elif wants_operand:
            # A keyword becomes := because R, unlike Python, allows unnamed arguments after it.
            pieces.append("_ :=" if item.endswith("=") else "-")
        else:
            pieces.append(_OF_SAME_RANK[item])
        wants_operand = isinstance(item, str)
    return " ".join(pieces)


def _read(tree: ast.expr, words: deque[Any], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise too_deep()
    match tree:
        case ast.Name():
            return words.popleft()
        case ast.UnaryOp():
            return _call(words.popleft(), [(None, _read(tree.operand, words, depth + 1))])
        case ast.Call():
            opener = words.popleft().opener
            return _call(opener, [_argument(each, words, depth + 1) for each in tree.args])
    first, *others = _operands(tree)
    operators, operands = [], [_read(first, words, depth + 1)]
    pieces = [operands[0].text]
    for other in others:
        operators.append(operator := words.popleft())
        operands.append(_read(other, words, depth + 1))
        pieces += [operator if operator in _UNSPACED else f" {operator} ", operands[-1].text]
    if operators[0] in COMPARISONS and operators[1:]:
        raise FormulaError(f"Join the comparisons in {''.join(pieces)} with & or |.")
    return Chain("".join(pieces), tuple(operators), children=tuple(operands))


def _operands(tree: ast.expr) -> list[ast.expr]:
    if isinstance(tree, ast.BoolOp):
        return tree.values
    assert isinstance(tree, ast.BinOp)
    rank, from_the_right = type(tree.op), []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, rank):
        from_the_right.append(tree.right)
        tree = tree.left
    return [tree, *reversed(from_the_right)]


def _argument(tree: ast.expr, words: deque[Any], depth: int) -> tuple[str | None, Node]:
    if not isinstance(tree, ast.NamedExpr):
        return None, _read(tree, words, depth)
    keyword, value = words.popleft().removesuffix("="), _read(tree.value, words, depth)
    if value.text in ("T", "F") and keyword != "x":  # even if a column has that name
        value = Constant(value.text, value.text == "T")
    return keyword, value


def _call(opener: str, arguments: list[tuple[str | None, Node]]) -> Node:
    match opener, arguments:
        case "Q(", [(None, Constant(value=str(name)))]:  # statsmodels' backticks
            return column_node(name)
    opener = "c(" if opener == "[" else opener
    listed = ", ".join(f"{key} = {node.text}" if key else node.text for key, node in arguments)
    text = opener + listed + ")" * opener.endswith("(")
    function = opener.removesuffix("(").rpartition("::")[2] or "("
    keywords, children = tuple(key for key, _ in arguments), tuple(node for _, node in arguments)
    if function == "C" and (contrast := _contrast([a for a in arguments[1:] if a[0] != "levels"])):
        keywords, children = zip(
            arguments[0], *(a for a in arguments[1:] if a[0] == "levels"), strict=True
        )
        return Coded(text, function, keywords, contrast, children=children)
    return Call(text, function, keywords, children=children)


def _contrast(arguments: list[tuple[str | None, Node]]) -> Contrast | None:
    """Read R's arguments of C() after the factor. They name a coding, and no column."""
    given = {key or "contr": node.text for key, node in arguments}
    match = _CONTRAST.fullmatch(given.get("contr", "treatment"))
    if not (match and given and len(given) == len(arguments) and given.keys() <= {"contr", "base"}):
        return None
    kind, base = match["kind"].lower().replace("sas", "SAS"), given.get("base", match["base"])
    if base is not None and not (kind == "treatment" and base.isdecimal()):
        return None
    return Contrast(kind, int(match["size"]) if match["size"] else None, int(base or 1))
