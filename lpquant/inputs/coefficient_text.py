"""Functions of the coefficients in words, such as ``"-x / (2 * I(x^2))"`` or ``"x[0.9] = x[0.1]"``.

The grammar is that of constraints, with powers, a few functions and a tau in brackets. The text is
parsed and never run. Each value carries its exact gradient, by the chain rule.
"""

import ast
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lpquant.errors import InputError
from lpquant.inputs.constraint_text import LONGEST_TEXT, TermNames, quoted, tokenize
from lpquant.runtime.floats import Floats

# Each function, and its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
}
_EXTRA = re.compile(rf"\*\*|[\^\[\]]|(?:{'|'.join(_FUNCTIONS)})\s*\(")
_EXAMPLE = "Write it like 'a - 2*b', 'exp(a) / b' or 'a[0.9] - a[0.1]', and to test it add '= 0'."


class Quantity(NamedTuple):
    """A function's value and its gradient, which has a row for each fit.

    There is a value for each fit too, unless the function names its tau, and so runs `across` them.
    """

    value: Floats
    gradient: Floats
    across: bool = False


class Reader:
    """Evaluates text at these coefficients. `place` finds the row of `coefs` for a tau."""

    def __init__(self, names: TermNames, coefs: Floats, place: Callable[[float], int]) -> None:
        self.names, self.coefs, self.place = names, coefs, place
        self._with_tau: set[bool] = set()

    def read(self, text: str, equation: bool) -> list[Quantity]:
        """The expression, or for each = of an `equation` the left side less the right."""
        if not isinstance(text, str) or len(text) > LONGEST_TEXT:
            raise InputError(f"Give text of up to {LONGEST_TEXT:,} characters. {_EXAMPLE}")
        where = f"The {'hypothesis' if equation else 'contrast'} {quoted(text)}"
        tokens, cuts = tokenize(text, self.names, where, _EXAMPLE, _EXTRA)
        try:
            tree = ast.parse(" ".join(tokens).replace("^", "**"), mode="eval").body
            if cuts and not equation:
                raise InputError(
                    f"{where} compares two sides. Give it to test(), or subtract them."
                )
            sides = [tree, ast.Constant(0.0)]
            if isinstance(tree, ast.Compare):
                if not all(isinstance(own, ast.Eq) for own in tree.ops):
                    raise InputError(f"{where} must be an equality: the test is two-sided.")
                sides = [tree.left, *tree.comparators]
            with np.errstate(all="ignore"):
                gaps = [self._at(ast.BinOp(a, ast.Sub(), b)) for a, b in pairwise(sides)]
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(f"{where} cannot be read. {_EXAMPLE}") from error
        if len(self._with_tau) > 1:
            raise InputError(
                f"{where}: in one call, give every term its tau, as in a[0.5], or none."
            )
        if not all(gradient.any() for _, gradient in gaps):
            raise InputError(f"{where} does not depend on any coefficient.")
        return [Quantity(value[:, 0], gradient, True in self._with_tau) for value, gradient in gaps]

    def _at(self, node: ast.expr) -> tuple[Floats, Floats]:
        """The value as a column, and the gradient."""
        match node:
            case ast.Constant(value=float(number)):
                return np.array([[number]]), np.zeros(self.coefs.shape)
            case ast.Name(id=term) if term not in _FUNCTIONS:
                return self._coefficient(int(term[1:]), None)
            case ast.Subscript(value=ast.Name(id=term), slice=ast.Constant(value=float(tau))):
                return self._coefficient(int(term[1:]), self.place(tau))
            case ast.Call(func=ast.Name(id=name), args=[inner]) if name in _FUNCTIONS:
                (u, du), (function, derivative) = self._at(inner), _FUNCTIONS[name]
                return function(u), derivative(u) * du
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return _combine(sign, *self._at(ast.Constant(0.0)), *self._at(operand))
            case ast.BinOp():
                return _combine(node.op, *self._at(node.left), *self._at(node.right))
        raise SyntaxError

    def _coefficient(self, j: int, k: int | None) -> tuple[Floats, Floats]:
        self._with_tau.add(k is not None)
        fits, gradient = slice(None) if k is None else slice(k, k + 1), np.zeros(self.coefs.shape)
        gradient[fits, j] = 1.0
        return self.coefs[fits, j, None], gradient


def _combine(
    operator: ast.AST, u: Floats, du: Floats, v: Floats, dv: Floats
) -> tuple[Floats, Floats]:
    match operator:
        case ast.Add() | ast.UAdd():
            return u + v, du + dv
        case ast.Sub() | ast.USub():
            return u - v, du - dv
        case ast.Mult():
            return u * v, du * v + u * dv
        case ast.Div():
            return u / v, (du - u / v * dv) / v
        case ast.Pow():
            return u**v, v * u ** (v - 1) * du + (u**v * np.log(u) * dv if dv.any() else 0.0)
    raise SyntaxError
