"""A formula as a list of steps from which R assembles its own, without parsing any text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lpquant.design.expressions import parse_variable
from lpquant.design.functions import SUMMARIES
from lpquant.design.syntax import Call, Chain, Coded, Constant, Name, Node
from lpquant.design.terms import split_formula
from lpquant.errors import FormulaError

# R's names for the spellings of statsmodels. Most of NumPy's need only lose their prefix.
_R_NAMES = {
    "C": "factor",
    "np.ceil": "ceiling",
    "np.minimum": "pmin",
    "np.maximum": "pmax",
    "np.where": "ifelse",
}
_CONSTANTS = {"T": ("logical", 1.0), "F": ("logical", 0.0)}
_PI = ("number", math.pi)


class Step(NamedTuple):
    """Pushes a value on R's stack. A call takes `number` values off it first."""

    kind: str
    number: float = 0.0
    text: str = ""
    keyword: str = ""


@dataclass(frozen=True)
class Translation:
    """R knows a column only by its position, so no name of the user's becomes a name in R.

    `dot` holds the columns that a dot stands for.
    """

    positions: Mapping[str, int]
    dot: Sequence[str]

    def steps(self, formula: str) -> list[Step]:
        response, right = split_formula(formula)
        try:
            terms = parse_variable(right)
        except FormulaError:  # Thousands of terms are too deep for one expression.
            return [Step("unknown", text="a formula this long")]
        return [*self._steps(response), *self._steps(terms), Step("call", 2, "~")]

    def _steps(self, node: Node) -> Iterator[Step]:
        match node:
            case Name(text="."):
                for k, name in enumerate(self.dot):
                    yield Step("column", self.positions[name])
                    yield from [Step("call", 2, "+")] * (k > 0)
                yield Step("call", 1, "(") if self.dot else Step("number", 1.0)
            case Name(name=name) if name in self.positions:
                yield Step("column", self.positions[name])
            case Name(name=name):
                yield Step(*_CONSTANTS.get(name, _PI))
            case Constant(value=str(text)):
                yield Step("text", text=text)
            case Constant(value=value):
                yield Step("logical" if isinstance(value, bool) else "number", float(value))
            case Chain(children=[first, *others]):
                yield from self._steps(first)
                for operator, operand in zip(node.operators, others, strict=True):
                    yield from self._steps(operand)
                    yield Step("call", 2, operator)
            case Call():
                yield from self._call(node)

    def _call(self, node: Call) -> Iterator[Step]:
        function, arguments = node.function, node.arguments
        if isinstance(node, Coded) or (function == "C" and len(arguments) > 1):
            yield Step("unknown", text=node.text)
            return
        keywords = [(key or "").replace("_", ".") for key, _ in arguments]
        for keyword, (_, argument) in zip(keywords, arguments, strict=True):
            *inner, last = self._steps(argument)
            yield from (*inner, last._replace(keyword=keyword))
        # Here a summary passes over missing values unless told otherwise.
        if function in SUMMARIES and not any(key.startswith("n") for key in keywords):
            keywords.append("na.rm")
            yield Step("logical", 1.0, keyword="na.rm")
        name = _R_NAMES.get(function) or function.replace("np.arc", "a").removeprefix("np.")
        yield Step("call", len(keywords), name)
