"""A vertex of the linear program in rational arithmetic. It shares no code with lpquant."""

import math
from fractions import Fraction
from typing import cast

import numpy as np

as_fractions = np.frompyfunc(Fraction, 1, 1)


class Rationals:
    """An array of rationals over one denominator, so that products need only integers."""

    def __init__(self, numerators: np.ndarray, denominator: int) -> None:
        self.numerators, self.denominator = numerators, denominator

    @classmethod
    def of(cls, values: np.ndarray) -> "Rationals":
        """The exact value of an array of floats or of fractions."""
        if values.dtype == object:
            denominator = math.lcm(*(value.denominator for value in values.flat))
            return cls(np.frompyfunc(int, 1, 1)(values * denominator), denominator)
        mantissas, exponents = np.frexp(values)
        lowest = min(int(exponents.min()), 0)
        integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
        return cls(integers << (exponents - lowest).astype(object), 1 << (53 - lowest))

    def __getitem__(self, rows: np.ndarray) -> "Rationals":
        return Rationals(self.numerators[rows], self.denominator)

    def __matmul__(self, other: "Rationals") -> "Rationals":
        return Rationals(self.numerators @ other.numerators, self.denominator * other.denominator)

    def __sub__(self, other: "Rationals") -> "Rationals":
        difference = self.numerators * other.denominator - other.numerators * self.denominator
        return Rationals(difference, self.denominator * other.denominator)

    def fractions(self) -> np.ndarray:
        return self.numerators * Fraction(1, self.denominator)

    def floats(self) -> np.ndarray:
        return (self.numerators / self.denominator).astype(float)


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination in fractions. Raises ZeroDivisionError if there is no inverse."""
    p = len(matrix)
    table = as_fractions(np.hstack([matrix, np.eye(p)]))
    for j in range(p):
        pivot = j + int(np.argmax(table[j:, j] != 0))
        table[[j, pivot]] = table[[pivot, j]]
        row = table[j] / table[j, j]
        table -= np.outer(table[:, j], row)
        table[j] = row
    return table[:, p:]


class Vertex:
    """The plane through the rows in `basis`. Its edges each lift one of those rows by a unit."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, tau: float, weights: np.ndarray, basis: np.ndarray
    ) -> None:
        self.X, self.y, self.weights = (Rationals.of(values) for values in (X, y, weights))
        self.tau = Fraction(str(tau))  # Whoever writes 0.1 means one tenth.
        self.edges = inverse(X[basis])
        self.coef = self.edges @ as_fractions(y[basis])
        self.residuals = self.y - self.X @ Rationals.of(self.coef)

    def _slopes(self, residuals: Rationals) -> Rationals:
        """w (τ − 1[r < 0]) for each row."""
        top, bottom = self.tau.as_integer_ratio()
        slopes = top - bottom * (residuals.numerators < 0).astype(object)
        return Rationals(slopes * self.weights.numerators, bottom * self.weights.denominator)

    def loss(self, coef: np.ndarray | None = None) -> Fraction:
        """The check loss here, or at other coefficients."""
        residuals = self.residuals if coef is None else self.y - self.X @ Rationals.of(coef)
        return cast(Fraction, (self._slopes(residuals) @ residuals).fractions())

    def gradient(self, rows: np.ndarray) -> np.ndarray:
        """How fast the loss of these rows falls along each edge, as fractions."""
        return (self._slopes(self.residuals)[rows] @ self.X[rows]).fractions() @ self.edges

    def along_edges(self, rows: np.ndarray) -> np.ndarray:
        """These rows of X in the coordinates of the edges: free of units and of collinearity."""
        return (self.X[rows] @ Rationals.of(self.edges)).floats()
