"""A nonlinear formula as a function of its parameters. Like any formula, it is never run.

Each part of it that holds no parameter, such as log(dose), is a column of an ordinary design.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from lpquant.design.evaluate import NAMED_CONSTANTS
from lpquant.design.expressions import parse_variable
from lpquant.design.functions import FUNCTIONS, OPERATORS, SUMMARIES
from lpquant.design.syntax import Call, Chain, Constant, Name, Node, column_node, is_call
from lpquant.design.terms import names_in, split_formula
from lpquant.design.values import numbers
from lpquant.errors import FormulaError, InputError
from lpquant.runtime.floats import Floats

_STARTS_TRIED, _BINS = 24, 40


class SelfStarting(NamedTuple):
    """`guesses` gives, for the range of x, values to try for those that do not enter linearly."""

    function: Callable[..., Floats]
    linear: tuple[int, ...]
    guesses: Callable[[Floats], list[Any]]


def _lengths(x: Floats) -> Floats:
    return np.ptp(x) * np.geomspace(0.005, 2.0, _STARTS_TRIED)


def _logistic_guesses(x: Floats) -> list[Any]:
    middles, scales = np.quantile(x, np.linspace(0, 1, _STARTS_TRIED)), _lengths(x)[::2]
    return [1.0, np.repeat(middles, _STARTS_TRIED), np.tile(np.r_[scales, -scales], _STARTS_TRIED)]


SELF_STARTING = {
    "SSlogis": SelfStarting(
        lambda input, Asym, xmid, scal: Asym / (1.0 + np.exp((xmid - input) / scal)),
        (0,),
        _logistic_guesses,
    ),
    "SSmicmen": SelfStarting(
        lambda input, Vm, K: Vm * input / (K + input), (0,), lambda x: [1.0, _lengths(x)]
    ),
    "SSasymp": SelfStarting(
        lambda input, Asym, R0, lrc: Asym + (R0 - Asym) * np.exp(-np.exp(lrc) * input),
        (0, 1),
        lambda x: [1.0, 1.0, -np.log(_lengths(x))],
    ),
}
_ROW_BY_ROW = (
    "( + - ! I sqrt exp expm1 log log2 log10 log1p abs sin cos tan sinh cosh tanh asin acos atan "
    "asinh pmin pmax ifelse np.exp np.log np.sqrt"
)
_FUNCTIONS = {name: FUNCTIONS[name] for name in _ROW_BY_ROW.split()}
_FUNCTIONS |= {name: own.function for name, own in SELF_STARTING.items()}


class Curve:
    """The values of a model at rows of its `columns`, for one row of parameters or for several."""

    stated: str
    response: Node
    parameters: tuple[str, ...]
    columns: tuple[Node, ...]

    def values(self, X: Floats, coef: Floats) -> Any:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def __call__(self, X: Floats, coefs: Floats) -> Floats:
        """A column for each row of `coefs`. A row with a missing value gets NaN."""
        found, complete = np.full((len(X), len(coefs)), np.nan), ~np.isnan(X).any(axis=1)
        for k, coef in enumerate(coefs):
            found[complete, k] = self.values(X if complete.all() else X[complete], coef)
        return found

    @property
    def design_formula(self) -> str:
        """The linear formula whose matrix is the columns, as numbers."""
        if not self.columns:
            raise FormulaError("The curve uses no column of the data. For a constant, use rq.")
        return f"{self.response.text} ~ 0 + {' + '.join(map(_as_numbers, self.columns))}"


def _as_numbers(node: Node) -> str:
    if isinstance(node, Name):
        return f"I(+{node.text})"
    if any(is_call(part, *SUMMARIES) for part in node.walk()):
        return f"I(({node.text}) + 0 * is.na({column_node(names_in([node])[0]).text}))"
    return f"I(+({node.text}))"


class FormulaCurve(Curve):
    """The right side of a formula. `named` are parameters, as are a self-starting curve's own."""

    def __init__(self, formula: str, named: Collection[str]) -> None:
        self.response, right = split_formula(formula)
        self.stated, self.tree = " ".join(formula.split()), parse_variable(right)
        if isinstance(self.tree, Chain) and "|" in self.tree.operators:
            raise FormulaError("nlrq does not take effects after a |. Give each a parameter.")
        self.formula, own = formula, self._self_starting()[1:]
        self.parameters = tuple(dict.fromkeys([*names_in(own), *named]))
        for name in self.parameters:
            if name not in names_in([self.tree]) or name in names_in([self.response]):
                raise FormulaError(
                    f"start names {name!r}, which is no parameter of the right side."
                )
        self.columns = tuple(dict.fromkeys(self._data_in(self.tree)))
        self._places = {node.text: j for j, node in enumerate(self.columns)}

    def _self_starting(self) -> tuple[Node, ...]:
        """If the curve is one self-starting call with a name for each parameter, its arguments."""
        if not (isinstance(self.tree, Call) and self.tree.function in SELF_STARTING):
            return ()
        arguments = tuple(_bound(self.tree).values())
        distinct = {node for node in arguments[1:] if isinstance(node, Name)}
        return arguments if len(distinct) == len(arguments) - 1 else ()

    def _data_in(self, node: Node) -> Iterator[Node]:
        names = set(names_in([node]))
        if names - {"pi"} and not (names & {*self.parameters} or is_call(node, *SELF_STARTING)):
            yield node
            return
        if isinstance(node, Call):
            _bound(node)
        wrong = isinstance(node, Chain) and {":", "%in%"} & {*node.operators}
        if wrong or isinstance(getattr(node, "value", 0), str):
            raise FormulaError(f"{node.text} cannot be part of a curve, which is arithmetic.")
        for child in node.children:
            yield from self._data_in(child)

    def values(self, X: Floats, coef: Floats) -> Any:
        named = NAMED_CONSTANTS | dict(zip(self.parameters, coef, strict=True))

        def value(node: Node) -> Any:
            if node.text in self._places:
                return X[:, self._places[node.text]]
            match node:
                case Name(name=name):
                    return np.float64(named[name])
                case Constant(value=number):
                    return np.float64(number)
                case Chain(children=(first, *others)):
                    result = value(first)
                    for operator, other in zip(node.operators, others, strict=True):
                        result = _apply(OPERATORS[operator], [result, value(other)], {})
                    return result
            assert isinstance(node, Call)
            unnamed = [value(child) for key, child in node.arguments if not key]
            keyed = {key: value(child) for key, child in node.arguments if key}
            return _apply(_FUNCTIONS[node.function], unnamed, keyed)

        return value(self.tree)

    @np.errstate(all="ignore")
    def self_start(self, X: Floats, y: Floats) -> dict[str, float]:
        """The best of a grid of curves through the medians of bins of rows, if there is a grid."""
        if not (arguments := self._self_starting()) or self.columns != arguments[:1]:
            return {}
        function, linear, guesses = SELF_STARTING[self.tree.function]  # type: ignore[attr-defined]
        size = max(len(y) // _BINS, 1)
        bins = np.argsort(X[:, 0], kind="stable")[: len(y) // size * size].reshape(-1, size)
        x, y = np.median(X[bins, 0], axis=1), np.median(y[bins], axis=1)
        tried = np.array(np.broadcast_arrays(*guesses(x)))
        parts = np.empty((tried.shape[1], len(x), len(linear)))
        for k, unit in enumerate(np.eye(len(linear))):
            tried[linear, :] = unit[:, None]
            parts[..., k] = np.nan_to_num(function(x, *tried[..., None]), posinf=0.0, neginf=0.0)
        tried[linear, :] = (slopes := np.linalg.pinv(parts) @ y).T
        best = np.abs(y - np.einsum("gik,gk->gi", parts, slopes)).sum(axis=1).argmin()
        return dict(zip(names_in(arguments[1:]), tried[:, best].tolist(), strict=True))


def _wants_site(function: Any) -> list[None]:
    """Comparisons and ifelse take a site first, which they need only for text."""
    return [None] * (function.__code__.co_varnames[:1] == ("site",))


def _apply(function: Any, unnamed: list[Any], keyed: dict[str, Any]) -> Floats:
    return numbers(function(*_wants_site(function), *unnamed, **keyed))


def _bound(node: Call) -> dict[str, Any]:
    """The arguments of a call that holds a parameter, in the function's order."""
    if (function := _FUNCTIONS.get(node.function)) is None:
        known = ", ".join(name for name in _FUNCTIONS if name.isalnum())
        raise FormulaError(
            f"{node.function}() cannot take a parameter. These can: {known}. For any other "
            "curve, give nlrq a Python function."
        )
    unnamed = [child for key, child in node.arguments if not key]
    keyed = {key: child for key, child in node.arguments if key}
    try:
        return inspect.signature(function).bind(*_wants_site(function), *unnamed, **keyed).arguments
    except TypeError as error:
        raise FormulaError(f"In {node.text}, the arguments are wrong: {error}.") from None


class FunctionCurve(Curve):
    """A Python function. Each argument is a parameter, a column, or has a default."""

    def __init__(self, function: Callable[..., Any], named: Collection[str], response: str) -> None:
        arguments = inspect.signature(function).parameters
        for name in (name for name in named if name not in arguments):
            raise InputError(f"start names {name!r}, but the function has no such argument.")
        self.function, self.parameters, self.response = (
            function,
            tuple(named),
            column_node(response),
        )
        required = (name for name, own in arguments.items() if own.default is own.empty)
        self._names = [name for name in required if name not in named]
        self.columns = tuple(map(column_node, self._names))
        name = getattr(function, "__name__", "f").replace("<lambda>", "f")
        self.stated = f"{self.response.text} ~ {name}({', '.join([*self._names, *named])})"

    def values(self, X: Floats, coef: Floats) -> Any:
        names = [*self._names, *self.parameters]
        found = self.function(**dict(zip(names, [*X.T.copy(), *coef], strict=True)))
        if np.shape(found) != (len(X),) or np.iscomplexobj(found):
            raise InputError(
                f"The function must return one number for each of the {len(X):,} rows, but gave "
                f"shape {np.shape(found)}."
            )
        return np.asarray(found, float)
