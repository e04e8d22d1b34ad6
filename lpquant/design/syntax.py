"""R's words and brackets, which neither formulaic nor Python reads as R does.

Names such as Air.Flow, backticks, quotes and comments are taken out here, so that both parsers
see only operators and placeholders. A name is only ever looked up.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from lpquant.design.advice import for_stata_prefix
from lpquant.design.labels import number_text, quoted_name, quoted_text
from lpquant.errors import FormulaError

MAX_CHARACTERS = 100_000
MAX_DEPTH = 50

_WORDS = {"TRUE": True, "FALSE": False, "True": True, "False": False}
_NUMBER_WORDS = {"NA": float("nan"), "Inf": float("inf")}
_NAME = r"(?:(?:base|stats|splines|survival|quantreg)::)?(?:[^\W\d]|\.)[\w.]*+"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<open>(?:{_NAME}\s*)?\(|\[|!(?!=))
    |(?P<keyword>{_NAME}\s*=(?!=))
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{_NAME}|`[^`]+`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<close>[)\]])
    |(?P<infix>%in%|%/%|%%|\*\*|[=!<>]=|[-+*/^:~|&<>,])
    |(?P<other>.)""",
    re.VERBOSE,
)
# What would follow Stata's # rather than a comment's: a call, or a name that ends a term.
_NAME_THEN_TERMS = r"([\w.]+)[ \t]*(?:$|[-+*/:^#|)])"
_MORE_TERMS = re.compile(rf"#+\s*[\w.]+\(|#+\s*`|#(?! )#*\s*(?:\(|{_NAME_THEN_TERMS})")
_SPACED_HASH = re.compile(rf"(?m)^[^#\n]*[\w)`] # {_NAME_THEN_TERMS}")
_STARTS_OPERAND = {"open", "keyword", "number", "name", "text"}
_HINTS = {
    "$": "Name the column alone, as in income for data$income.",
    "[": "To fit some of the rows, give subset=.",
    "=": "A formula is written y ~ x, and a comparison with ==.",
    "~": "A formula needs one ~ between the response and the terms.",
    **dict.fromkeys("\"'`", "The quote is never closed."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("−–∼˜", "Use the keyboard's - and ~."),
    **dict.fromkeys("-+*/^:|&<>,)]", "Look for a term or a parenthesis too many or too few."),
}


@dataclass(frozen=True)
class Node:
    """A piece of a variable. `text` is how R prints it, which names the design's columns."""

    text: str
    children: tuple["Node", ...] = field(default=(), kw_only=True)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Constant(Node):
    value: float | bool | str


@dataclass(frozen=True)
class Chain(Node):
    """Operators of one precedence between the children. Flat, so that a long sum is not deep."""

    operators: tuple[str, ...]


@dataclass(frozen=True)
class Call(Node):
    """As in R, signs, ! and parentheses are functions too."""

    function: str
    keywords: tuple[str | None, ...]

    @property
    def arguments(self) -> list[tuple[str | None, Node]]:
        return list(zip(self.keywords, self.children, strict=True))


@dataclass(frozen=True)
class Contrast:
    """One of R's contr.* functions. `size` is the number of levels, if the formula states it."""

    kind: str
    size: int | None = None
    base: int = 1


@dataclass(frozen=True)
class Coded(Call):
    """C(g, contr.sum): a call of C(g), with the contrast that its other arguments name."""

    contrast: Contrast


@dataclass
class Group:
    """What stands within brackets or under a !: words, groups, operators and `keyword=`."""

    opener: str
    items: list["Node | Group | str"] = field(default_factory=list)


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def column_node(name: str) -> Name:
    return Name(quoted_name(name), name)


def too_deep() -> FormulaError:
    return FormulaError(
        f"The formula is nested more than {MAX_DEPTH} levels deep. "
        "Compute the inner part as a column of the data."
    )


def scan(formula: str) -> Group:
    """Group the formula by its brackets, and check that operands and operators take turns."""
    if len(formula) > MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(formula):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Write y ~ . to use every column."
        )
    groups, wants_operand, signs = [Group("")], True, 0
    for token in _TOKEN.finditer(formula):
        kind, text = token.lastgroup, token[0]
        if kind == "space":
            if text.startswith("#") and not wants_operand:
                _refuse_stata_interaction(token)
            continue
        while groups[-1].opener == "!" and text in (")", "]", ",", "&", "|", "~"):
            groups.pop()
        signs = signs + 1 if wants_operand and text in ("+", "-") else 0
        if not (signs or _fits(kind, text, groups[-1], wants_operand)):
            raise _unexpected(token)
        wants_operand = kind in ("open", "keyword", "infix")

        if kind == "close":
            groups.pop()
        elif kind == "open":
            groups.append(Group("".join(text.split())))
            groups[-2].items.append(groups[-1])
        elif kind in ("infix", "keyword"):
            groups[-1].items.append("^" if text == "**" else "".join(text.split()))
        else:
            groups[-1].items.append(_word(kind, text))
        if len(groups) + signs > MAX_DEPTH:
            raise too_deep()
    if (wants_operand and groups[0].items) or any(g.opener != "!" for g in groups[1:]):
        raise FormulaError(
            f"The formula ends too soon, after {_tail(formula)!r}: "
            "a term or a closing parenthesis is missing."
        )
    return groups[0]


def _refuse_stata_interaction(comment: re.Match[str]) -> None:
    """After a term, # starts a comment only where it cannot be Stata's operator."""
    line = comment.string[: comment.start()].rpartition("\n")[2]
    set_off = line.endswith(("  ", "\t")) and comment[0].startswith("# ")
    if line.strip() and not set_off and (line == line.rstrip() or _MORE_TERMS.match(comment[0])):
        raise _stata_interaction(line)


def refuse_column_as_comment(formula: str, columns: Container[Any]) -> None:
    """In `a # b`, only the data can tell whether b is a variable or a remark."""
    for found in _SPACED_HASH.finditer(formula) if "#" in formula else ():
        if found[1] in columns or found[1].partition(".")[2] in columns:
            raise _stata_interaction(found[0].partition("#")[0])


def _stata_interaction(before: str) -> FormulaError:
    return FormulaError(
        f"The formula has a # after {_tail(before)!r}. Write Stata's a##b as a*b, and a#b as a:b, "
        "with factor() around categories. Put a name that holds # in backticks, and two spaces "
        "before a comment."
    )


def _fits(kind: str | None, text: str, group: Group, wants_operand: bool) -> bool:
    is_call = group.opener not in ("", "(", "!")
    if kind == "close":
        is_complete = not wants_operand or (is_call and not group.items)
        return is_complete and group.opener.endswith("(" if text == ")" else "[")
    if kind == "keyword":
        return is_call and group.items[-1:] in ([], [","])
    if kind == "other" or (text == "," and not is_call) or (text == "~" and group.opener):
        return False
    return wants_operand == (kind in _STARTS_OPERAND)


def _word(kind: str | None, text: str) -> Node:
    if kind == "number":
        number = float(text.removesuffix("L"))
        return Constant(text[:-1] if text.endswith("L") else number_text(number), number)
    if kind == "text":
        content = re.sub(r"\\(.)", r"\1", text[1:-1])
        return Constant(quoted_text(content), content)
    if text in _WORDS:
        return Constant(text.upper(), _WORDS[text])
    if text in _NUMBER_WORDS:
        return Constant(text, _NUMBER_WORDS[text])
    return column_node(text[1:-1]) if text.startswith("`") else Name(text, text)


def _unexpected(token: re.Match[str]) -> FormulaError:
    start = token.end() - 1 if token.lastgroup == "keyword" else token.start()
    before, text = _tail(token.string[:start]), token.string[start : token.end()]
    if text == "~" and not before:
        return FormulaError("The formula has no response. Write it as y ~ x.")
    word = re.split(r"[\s~+*:/-]", token.string[: token.end()])[-1]  # such as 2.g or ib(2).g
    hint = for_stata_prefix(word) or _HINTS.get(
        text, "Put a column name with spaces or symbols in backticks: `net income`."
    )
    return FormulaError(f"The formula has an unexpected {text!r} after {before!r}. {hint}")


def _tail(text: str) -> str:
    return " ".join(text.split())[-40:]
