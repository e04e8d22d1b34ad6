"""Evaluate a formula's variables on a frame: its columns and the listed functions, nothing else."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.advice import for_function
from lpquant.design.bases import MAX_DEGREE, MAX_SPLINE_COLUMNS
from lpquant.design.frames import resolve_column
from lpquant.design.functions import (
    COLUMN_PARAMETERS,
    FUNCTIONS,
    OPERATORS,
    SUMMARIES,
    Function,
)
from lpquant.design.kinds import Kind
from lpquant.design.lags import steps_of
from lpquant.design.limits import check_size
from lpquant.design.scope import Rows, Site
from lpquant.design.syntax import Call, Chain, Constant, Name, Node, is_call
from lpquant.design.timeline import Calendar, Timeline
from lpquant.design.value_labels import with_numbers
from lpquant.design.values import (
    Basis,
    Factor,
    Logical,
    Misuse,
    Value,
    read_column,
    refuse_numbers_as_text,
)
from lpquant.errors import FormulaError, InputError

# A column of the same name comes first.
NAMED_CONSTANTS: dict[str, float | bool] = {"T": True, "F": False, "pi": np.pi, "np.pi": np.pi}
# Where the memory of a formula with lags holds the fields of its calendar.
CALENDAR = ("lag", "calendar")
_KEYWORDS = {"from": "start", "length": "length_out"}
_WIDTHS = {"poly": ("degree", MAX_DEGREE)} | dict.fromkeys(("bs", "ns"), ("df", MAX_SPLINE_COLUMNS))


@dataclass
class Evaluator:
    frame: pd.DataFrame
    columns: Collection[str]
    memory: dict[tuple[str, str], Any]
    rows: Rows
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # of the columns at the fit
    read: dict[str, Value] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    fetched: dict[str, pd.Series] = field(default_factory=dict, init=False)
    calendar: Calendar = field(default_factory=Calendar)
    timeline: Timeline | None = None  # read at once if `time` is given, or else by the first lag
    repeats: np.ndarray | None = None  # the frequencies

    def variables(self, nodes: Collection[Node]) -> dict[str, Value]:
        """Return each variable's value for every row, under the variable's text."""
        # A basis is held once as a value and once in the design.
        check_size(len(self.frame), sum(map(_declared_width, nodes)), copies=2)
        values, width = {}, 0
        with np.errstate(all="ignore"):  # NaN and infinity are dealt with afterwards, by row
            for node in nodes:
                values[node.text] = value = self.value(node)
                if _shape(value)[:1] != (len(self.frame),):
                    raise FormulaError(
                        f"{node.text} does not give one value for each row of the data."
                    )
                if isinstance(value, Basis):  # counted as they come, since each takes time
                    check_size(0, width := width + value.values.shape[1])
                elif isinstance(value, Factor) and is_call(node, "cut"):
                    check_size(0, width := width + len(value.levels))
        return values

    def value(self, node: Node) -> Value:
        match node:
            case Name(name=name) if name in NAMED_CONSTANTS and name not in self.columns:
                return _constant(NAMED_CONSTANTS[name])
            case Name(text="."):
                raise FormulaError("A . stands for the other columns only as a term, as in y ~ .")
            case Name(name=name):
                if name not in self.read:
                    column, learn = self.column(name), self.rows is not Rows.OTHER
                    reader = self.kinds[name].read if name in self.kinds else read_column
                    value = reader(column, name)
                    self.read[name] = with_numbers(value, column, name, self.memory, learn)
                return self.read[name]
            case Constant():
                return _constant(node.value)
            case Chain():
                result = self.value(node.children[0])
                for operator, operand in zip(node.operators, node.children[1:], strict=True):
                    if operator == "%in%":
                        self.require_fixed(node, [operand])
                    result = self.apply(node, OPERATORS[operator], [result, self.value(operand)])
                return result
        assert isinstance(node, Call)
        return self.call(node)

    def column(self, name: str) -> pd.Series:
        if name not in self.fetched:  # pandas takes longer over this than a small fit does
            self.fetched[name] = self.frame[resolve_column(self.frame, name)]
        return self.fetched[name]

    def timeline_for_lags(self) -> Timeline:
        if self.rows is not Rows.ALL and CALENDAR not in self.memory:
            raise Misuse("it needs all rows at once, which a Dask DataFrame does not allow")
        if self.timeline is None:
            calendar = self.calendar
            if CALENDAR in self.memory:
                calendar = Calendar.from_texts(self.memory[CALENDAR])
            self.timeline = Timeline.read(self.frame, calendar)
        self.memory.setdefault(CALENDAR, self.timeline.calendar.texts())
        return self.timeline

    def call(self, node: Call) -> Value:
        function = _function(node)
        if node.function == "cbind" and node.children:  # its keywords name its columns
            names = [key or getattr(part, "name", "") for key, part in node.arguments]
            parts = [self.value(part) for part in node.children]
            return self.apply(node, function, parts, {"names": names})
        positional, named = _match_arguments(node, function)
        options = [argument for name, argument in named.items() if name not in COLUMN_PARAMETERS]
        self.require_fixed(node, positional if node.function == "c" else options)
        check_size(len(self.frame), sum(map(self.varies, positional)))
        values = {name: self.value(argument) for name, argument in named.items()}
        return self.apply(node, function, [self.value(argument) for argument in positional], values)

    def varies(self, node: Node) -> bool:
        """Say whether the node has a value for each row."""
        if isinstance(node, Name):
            return node.name in self.columns or node.name not in NAMED_CONSTANTS
        return not is_call(node, *SUMMARIES) and any(map(self.varies, node.children))

    def looks_ahead(self, node: Node) -> int:
        """How many steps after its own row a variable's last ingredient lies."""
        if not (isinstance(node, Call) and node.function in ("lag", "lead")):
            return max(map(self.looks_ahead, filter(self.varies, node.children)), default=0)
        named = _match_arguments(node, _function(node))[1]
        steps = steps_of(self.value(named["k"]) if "k" in named else None)
        return self.looks_ahead(named["x"]) + (
            max(steps) if node.function == "lead" else -min(steps)
        )

    def require_fixed(self, node: Node, options: list[Node]) -> None:
        """Refuse a column as an option: other rows would be encoded differently."""
        for option in filter(self.varies, options):
            raise FormulaError(
                f"In {node.text}, write out the value in place of {option.text}. A formula sees "
                "none of your variables, and a column cannot stand there."
            )

    def apply(
        self,
        node: Node,
        function: Function,
        positional: list[Value],
        named: dict[str, Any] | None = None,
    ) -> Value:
        named = named or {}
        about_rows = self.frame.index, self.cautions, self.timeline_for_lags, self.repeats
        site = Site(node.text, self.memory, self.rows, *about_rows)
        leading = [site] if "site" in _signature(function).parameters else []
        try:
            result = function(*leading, *positional, **named)
        except Misuse as misuse:
            self.blame_stray_word(node)
            raise FormulaError(f"In {node.text}, {misuse}.") from None
        except InputError:
            raise
        except ValueError as error:
            unequal = "the values differ in length. To test for one of several values, use %in%"
            cause = unequal if "broadcast" in str(error) else error
            raise FormulaError(f"In {node.text}, {cause}.") from error
        return np.asarray(result) if np.isscalar(result) else result

    def blame_stray_word(self, node: Node) -> None:
        """Raise if the node or an operand of it is a column of numbers that was read as text."""
        for part in (node, *node.children):
            value = self.read.get(part.name) if isinstance(part, Name) else None
            if isinstance(value, Factor) and value.is_text:
                refuse_numbers_as_text(value, part.text, self.frame.index)


def _declared_width(node: Node) -> int:
    """The columns of a basis, where the formula gives their number and it is allowed."""
    if not (isinstance(node, Call) and node.function in _WIDTHS):
        return 0
    parameter, most = _WIDTHS[node.function]
    positional, named = _match_arguments(node, _function(node))
    width = named.get(parameter, positional[-1] if positional else None)
    value = width.value if isinstance(width, Constant) else None
    return int(value) if isinstance(value, float) and value <= most else 0


def _constant(value: float | bool | str) -> Value:
    if isinstance(value, str):
        return Factor(np.array(0), [value], is_text=True)
    return Logical(np.array(float(value))) if isinstance(value, bool) else np.array(value)


def _shape(value: Value) -> tuple[int, ...]:
    if isinstance(value, Factor):
        return np.shape(value.codes)
    if isinstance(value, Basis):
        return value.values.shape[:1]
    return np.shape(value if isinstance(value, np.ndarray) else value.values)


def _function(node: Call) -> Function:
    if node.function not in FUNCTIONS:
        raise FormulaError(
            f"{node.function}() is not among the functions that a formula may use. "
            + for_function(node.function, FUNCTIONS)
        )
    if node.function == "C":
        contrasts = (argument for key, argument in node.arguments[1:] if key != "levels")
        if not all(is_call(contrast, "Treatment") for contrast in contrasts):
            raise FormulaError(
                f"In {node.text}, the contrasts must be contr.treatment, contr.sum, contr.helmert, "
                'contr.poly or contr.SAS. C(g, Treatment("b")) chooses the reference.'
            )
    return FUNCTIONS[node.function]


@cache
def _signature(function: Function) -> inspect.Signature:
    return inspect.signature(function)


def _match_arguments(node: Call, function: Function) -> tuple[list[Node], dict[str, Node]]:
    """Match as R does: names first, which may be abbreviated, then the rest in order."""
    parameters = [p for p in _signature(function).parameters.values() if p.name != "site"]
    variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    names = [p.name for p in parameters if not variadic or p.kind is p.KEYWORD_ONLY]
    usage = f"{node.function} takes {', '.join(['values'] * variadic + names).replace('_', '.')}"
    usage = usage.replace("lambda.", "lambda")

    positional, named = list[Node](), {}
    for key, argument in node.arguments:
        if variadic and key == "x":
            positional.insert(0, argument)
            continue
        if key is None:
            positional.append(argument)
            continue
        wanted = _KEYWORDS.get(key, key.replace(".", "_"))
        candidates = [wanted] if wanted in names else [n for n in names if n.startswith(wanted)]
        if len(candidates) != 1 or candidates[0] in named:
            raise FormulaError(f"In {node.text}, the argument {key} does not apply: {usage}.")
        named[candidates[0]] = argument
    if variadic and positional:
        return positional, named

    free = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name not in named]
    named.update(zip(free, positional, strict=False))
    required = {p.name for p in parameters if p.default is p.empty}
    if variadic or len(positional) > len(free) or not required <= named.keys():
        raise FormulaError(f"In {node.text}, the number of arguments is wrong: {usage}.")
    return [], named
