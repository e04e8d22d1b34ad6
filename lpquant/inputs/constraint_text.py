"""Constraints in words, such as ``"lstat + crim >= -0.3"``. They are parsed, never evaluated.

Term names are not Python names, so each is first swapped for a placeholder. Python's own parser
reads what is left, and only numbers, sums, products and comparisons are accepted from it.
"""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from lpquant.errors import InputError
from lpquant.runtime.floats import Floats

LONGEST_TEXT, _LONGEST_QUOTE = 20_000, 120
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_OPERATORS = {"=": "==", "≤": "<=", "≥": ">=", "−": "-"}
_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER}(?![\w.]))|(?P<operator>[<>=!]=|[-+*/()<>=≤≥−])|`(?P<quoted>[^`]*)`"
)
_WORD = re.compile(r"[\w.:]+(?:\([^()]*\)[\w.:]*)?")
_EXAMPLE = "Write it like 'a + 2*b <= 4', '0 <= a <= 1' or 'a == b'."


class TermNames:
    """Finds a model's terms in text, with or without backticks and spaces within parentheses."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = terms
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for j, term in enumerate(terms):
            self._exact.setdefault(term, []).append(j)
            self._loose.setdefault(_bare(term), []).append(j)

    def column(self, name: str, where: str) -> int:
        """The position of the one term of this name."""
        found = self._exact.get(name) or self._loose.get(_bare(name), [])
        if len(found) > 1:
            raise InputError(f"{where} names {name!r}, but {len(found)} terms have that name.")
        if not found:
            close = difflib.get_close_matches(name[:200], self.terms, n=1)
            listed = ", ".join(self.terms[:12]) + (", ..." if len(self.terms) > 12 else "")
            hint = f"Did you mean {close[0]!r}?" if close else f"The terms are {listed}."
            raise InputError(f"{where} names {quoted(name)}, which is not a term. {hint}")
        return found[0]

    def starting_at(self, text: str, start: int) -> str | None:
        """The longest name at this place that does not end within a word."""
        longest = None
        for end, bare in enumerate(_growing_bare(text[start:]), start + 1):
            if bare not in self._prefixes:
                break
            name, in_word = text[start:end], re.fullmatch(r"[\w.]{2}", text[end - 1 : end + 1])
            if bare and bare in self._loose and not in_word and name.count("`") % 2 == 0:
                longest = name
        # A term called 1 needs backticks, or no constraint could hold the number.
        return None if longest is None or re.fullmatch(f"-?{_NUMBER}", longest) else longest

    @cached_property
    def _prefixes(self) -> set[str]:
        return {name[:end] for name in self._loose for end in range(len(name) + 1)}


def _growing_bare(text: str) -> Iterator[str]:
    """Each start of the text, without its backticks and the spaces within its parentheses."""
    bare, depth = "", 0
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        if letter != "`" and not (depth > 0 and letter.isspace()):
            bare += letter
        yield bare


def _bare(name: str) -> str:
    return ["", *_growing_bare(name)][-1]


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def parse_constraint(text: str, names: TermNames) -> list[tuple[str, Floats, float, bool]]:
    """Each comparison in the text as (label, a, r, equal), which means aᵀβ ≥ r or aᵀβ = r.

    Examples
    --------
    >>> parse_constraint("2*(a - 1) <= I(x^2)", TermNames(["a", "I(x^2)"]))
    [('2*(a - 1) <= I(x^2)', array([-2.,  1.]), -2.0, False)]
    """
    if len(text) > LONGEST_TEXT:
        raise InputError(f"A constraint has over {LONGEST_TEXT:,} characters. Pass (R, r) instead.")
    where = f"The constraint {quoted(text)}"
    tokens, cuts = tokenize(text, names, where, _EXAMPLE)
    try:
        with np.errstate(all="ignore"):
            tree = ast.parse(" ".join(tokens), mode="eval").body
            if not isinstance(tree, ast.Compare) or len(tree.ops) != len(cuts):
                raise InputError(f"{where} must compare two sides with <=, >= or ==. {_EXAMPLE}")
            sides = [
                _linear(node, len(names.terms), where) for node in (tree.left, *tree.comparators)
            ]
            gaps = [left - right for left, right in pairwise(sides)]
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"{where} cannot be read. {_EXAMPLE}") from error
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    rows = []
    for k, (operator, gap) in enumerate(zip(tree.ops, gaps, strict=True)):
        if not isinstance(operator, ast.LtE | ast.GtE | ast.Eq):
            raise InputError(f"{where} needs <=, >= or ==: an optimum may lie on the boundary.")
        if not np.isfinite(gap).all():
            raise InputError(f"{where} divides by zero or holds a number that is too large.")
        if not gap[:-1].any():
            raise InputError(f"{where} restricts no coefficient. {_EXAMPLE}")
        # An equality faces the way of <=, so that its shadow price is for raising the right side.
        gap = gap if isinstance(operator, ast.GtE) else -gap
        label = text[starts[k] : ends[k + 1]].strip()
        rows.append((label, gap[:-1], -float(gap[-1]), isinstance(operator, ast.Eq)))
    return rows


def tokenize(
    text: str, names: TermNames, where: str, example: str, extra: re.Pattern[str] | None = None
) -> tuple[list[str], list[tuple[int, int]]]:
    """The text as Python's tokens, with b0, b1, ... for terms, and where its comparisons stand.

    What `extra` matches is passed on as it is.
    """
    tokens, cuts, place = [], [], 0
    while place < len(text):
        if text[place].isspace():
            place += 1
            continue
        name, token = names.starting_at(text, place), _TOKEN.match(text, place)
        if extra and (own := extra.match(text, place)) and len(own[0]) > len(name or ""):
            tokens.append(own[0])
            place = own.end()
            continue
        if token is not None and (name is None or token.end() > place + len(name)):
            place = token.end()
            if token["number"]:
                tokens.append(repr(float(token["number"])).replace("inf", "1e999"))
            elif token["operator"]:
                tokens.append(_OPERATORS.get(token[0], token[0]))
                if tokens[-1][0] in "<>=!":
                    cuts.append(token.span())
            else:
                tokens.append(f"b{names.column(token['quoted'], where)}")
            continue
        if name is None:
            word = _WORD.match(text, place)
            if word is None or word[0][0].isdigit():
                raise InputError(f"{where} cannot be read at {text[place:][:20]!r}. {example}")
            name = word[0]
        tokens.append(f"b{names.column(name, where)}")
        place += len(name)
    return tokens, cuts


def _linear(node: ast.expr, p: int, where: str) -> Floats:
    """An expression's factor for each term, followed by its constant."""
    form = np.zeros(p + 1)
    # A loop, since a sum of many terms is as deep as it is long.
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        form += _linear(node.right, p, where) * (1.0 if isinstance(node.op, ast.Add) else -1.0)
        node = node.left
    match node:
        case ast.Constant(value=float(number)):
            form[p] += number
        case ast.Name(id=placeholder):
            form[int(placeholder[1:])] += 1.0
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
            form += _linear(operand, p, where) * (1.0 if isinstance(sign, ast.UAdd) else -1.0)
        case ast.BinOp(op=ast.Mult() | ast.Div() as operator):
            left, right = _linear(node.left, p, where), _linear(node.right, p, where)
            if isinstance(operator, ast.Mult) and not left[:p].any():
                left, right = right, left
            if np.nan_to_num(right[:p]).any():
                raise InputError(
                    f"{where} is not linear: a term may be multiplied or divided by a number only. "
                    "An interaction is named like a:b."
                )
            form += left * right[p] if isinstance(operator, ast.Mult) else left / right[p]
        case _:
            raise InputError(f"{where} cannot be read. {_EXAMPLE}")
    return form
