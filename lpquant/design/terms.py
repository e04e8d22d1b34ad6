"""A formula's variables, and its terms as formulaic expands them, in R's order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, groupby

from lpquant.design.censoring import Censoring, split_response
from lpquant.design.expressions import COMPARISONS, parse_variable
from lpquant.design.syntax import Chain, Constant, Group, Name, Node, column_node, is_call, scan
from lpquant.errors import FormulaError

_Items = list[Node | Group | str]


@dataclass(frozen=True)
class Terms:
    """A formula with its operators and its dot expanded.

    A variable is a column or a call, such as log(x); a term is a product of variables.
    """

    response: Node
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    has_intercept: bool
    # All that the formula names. As in R, a subtracted one still drops the rows that lack it.
    variables: tuple[Node, ...]
    dot: tuple[str, ...] = field(default=(), kw_only=True)  # the columns that a dot stood for
    censoring: Censoring | None = field(default=None, kw_only=True)  # from Surv or Curv
    # The factors after a |, each a combination of variables.
    absorbed: tuple[tuple[Node, ...], ...] = ()

    @cached_property
    def regressors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @cached_property
    def smooths(self) -> tuple[Node, ...]:
        """Each mention of a penalised curve."""
        parts = (part for node in self.variables for part in node.walk())
        return tuple(part for part in parts if is_call(part, "qss", "ps"))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return names_in(chain(self.variables, *self.absorbed))

    @cached_property
    def right_names(self) -> tuple[str, ...]:
        return names_in(self.regressors + self.offsets)


def names_in(nodes: Iterable[Node]) -> tuple[str, ...]:
    found = (part for node in nodes for part in node.walk() if isinstance(part, Name))
    return tuple(dict.fromkeys(part.name for part in found if part.text != "."))


def split_formula(formula: str) -> tuple[Node, _Items]:
    """Return the response, and what stands right of the tilde."""
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", not a {type(formula).__name__}.'
        )
    return _split_text(formula)


@lru_cache(maxsize=128)
def _split_text(formula: str) -> tuple[Node, _Items]:
    items = scan(formula).items
    if items.count("~") != 1:
        raise FormulaError("A formula needs one ~ between the response and the terms, as in y ~ x.")
    tilde = items.index("~")
    return parse_variable(items[:tilde]), items[tilde + 1 :]


def has_dot(formula: str) -> bool:
    """Say whether the formula has a `.`, which stands for all other columns.

    Examples
    --------
    >>> has_dot("y ~ . - id"), has_dot("y ~ Air.Flow")
    (True, False)
    """
    return _holds_dot(split_formula(formula)[1])


def _holds_dot(items: _Items) -> bool:
    return any(
        _holds_dot(item.items) if isinstance(item, Group) else item.text == "."
        for item in items
        if not isinstance(item, str)
    )


@lru_cache(maxsize=128)
def expand(formula: str, columns: tuple[str, ...] = ()) -> Terms:
    """Expand the formula. A dot stands for those of `columns` that the response does not use."""
    from lpquant.design.algebra import expand_terms  # imports formulaic, which is slow to load

    response, right = split_formula(formula)
    right, absorbed = split_absorbed(right)
    used = names_in(chain([response], *absorbed))
    skeleton = _Skeleton([column_node(name) for name in columns if name not in used])
    response, censoring = split_response(response)
    skeleton.variable(response)
    if censoring is not None and names_in([censoring.mark]):
        skeleton.variable(censoring.mark)  # so that a row that lacks it is dropped
    expanded = expand_terms(skeleton.write(right, adding=True), skeleton.dot_names)

    variables = tuple(skeleton.positions)
    # R orders the terms by degree, and a term's variables by their first mention.
    positions = (sorted(int(name[1:]) for name in term) for term in sorted(expanded, key=len))
    terms = [tuple(variables[i] for i in term) for term in positions if term != [0]]
    offsets = tuple(variable for variable in variables if is_call(variable, "offset"))
    if any(len(term) > 1 and is_call(variable, "offset") for term in terms for variable in term):
        raise FormulaError("An offset cannot be part of an interaction. Add it with + alone.")
    kept = tuple(term for term in terms if not is_call(term[0], "offset"))
    if not (kept or absorbed or skeleton.has_intercept):
        raise FormulaError("The formula has no terms and no intercept, so there is nothing to fit.")
    parts = response, kept, offsets, skeleton.has_intercept, variables, absorbed
    return Terms(*parts, dot=columns, censoring=censoring)


def split_absorbed(right: _Items) -> tuple[_Items, tuple[tuple[Node, ...], ...]]:
    """Return the terms before a | and the factors after it, unless it is a logical or."""
    if "|" not in right or any(item in (*COMPARISONS, "&") for item in right):
        return right, ()
    bar = right.index("|")
    if all(isinstance(item, Group) and item.opener in "(!" for item in right[::2]):
        return right, ()
    factors = {}
    for is_plus, items in groupby(right[bar + 1 :], lambda item: item == "+"):
        if not is_plus:
            nodes = [_absorbed_variable(item) for item in items if item not in ("^", ":")]
            factors[frozenset(nodes)] = tuple(dict.fromkeys(nodes))
    return right[:bar], tuple(factors.values())


def _absorbed_variable(item: Node | Group | str) -> Node:
    node = item if isinstance(item, str) else parse_variable([item])
    if isinstance(node, str | Constant) or node.text == "." or is_call(node, "(", "offset"):
        raise FormulaError(
            f"The formula has {getattr(node, 'text', node)} after its |. List only factors to "
            "absorb there, as in y ~ x | id + state^year. Instruments are not supported."
        )
    is_plain = is_call(node, "factor", "as.factor", "C") and len(node.children) == 1
    return node.children[0] if is_plain else node


@dataclass
class _Skeleton:
    """Rewrites a right side for formulaic, which would run log(x) as Python: v1 takes its place."""

    dot: list[Name]
    positions: dict[Node, int] = field(default_factory=dict)
    dot_names: list[str] = field(default_factory=list)
    # R obeys the last 0 or 1, also within parentheses, where formulaic does not.
    has_intercept: bool = True

    def variable(self, node: Node) -> str:
        return f"v{self.positions.setdefault(node, len(self.positions))}"

    def write(self, items: _Items, adding: bool) -> str:
        if _is_condition(items):
            return self.variable(_condition(items))
        pieces, summand, sign = [], adding, adding
        for position, item in enumerate(items):
            before = items[position - 1] if position else ""
            if before == "^":
                pieces.append(_order(items[position : position + 2]))
            elif not isinstance(item, str):
                pieces.append(self.operand(item, sign))
            elif isinstance(before, str):  # a sign, which formulaic would merge with the operator
                sign = sign == (item == "+")
                pieces.append("%minus%" * (item == "-"))
            elif item in ("%%", "%/%") or _is_membership(items[position - 1 : position + 2]):
                raise FormulaError(f"Put {item} inside I(), as in I(a {item} b).")
            else:
                sign = summand = adding == (item == "+") if item in ("+", "-") else summand
                pieces.append(item)
        return " ".join(pieces)

    def operand(self, item: Node | Group, adding: bool) -> str:
        match item:
            case Group(opener="("):
                return f"({self.write(item.items, adding)})"
            case Group():
                return self.variable(parse_variable([item]))
            case Name(text="."):
                self.dot_names = self.dot_names or [self.variable(name) for name in self.dot]
                return "."
            case Constant(value=float(number)) if number in (0, 1):
                self.has_intercept = adding == (number == 1)
                return "1"
            case Constant():
                raise FormulaError(
                    f"{item.text} is not a term. Put arithmetic inside I(), as in I(2 * x), "
                    "and an unusual column name in backticks, as in `2020`."
                )
        return self.variable(item)


def _order(following: _Items) -> str:
    match following:
        case [Constant(value=float(order)), *rest] if order.is_integer() and order >= 1:
            if rest != ["^"]:
                return str(int(order))
    raise FormulaError(
        "Among terms, ^ takes one whole number, the order of interaction. "
        "For a power of a column, write it inside I(), as in I(x^0.5)."
    )


def _is_condition(items: _Items) -> bool:
    """Say whether all of this is one variable, such as x > 0 or g %in% c("a", "b")."""
    return _is_membership(items) or any(item in (*COMPARISONS, "&", "|") for item in items)


def _is_membership(items: _Items) -> bool:
    """Tell g %in% c("a", "b") from the nesting of terms, a %in% b."""
    match items:
        case [_, "%in%", Group(opener="c(" | "[")]:
            return True
    return False


def _condition(items: _Items) -> Node:
    node = parse_variable(items)
    chains = (part for part in node.walk() if isinstance(part, Chain))
    if "|" in items and not any(chain.operators[0] in COMPARISONS for chain in chains):
        raise FormulaError(
            f"{node.text}: random effects are not supported. Write y ~ x | g, without "
            "parentheses, for fixed effects, or I(a | b) for a logical or."
        )
    return node
