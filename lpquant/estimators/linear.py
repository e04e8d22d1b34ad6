"""What the fits of a plain linear model share: a problem on which their errors are estimated."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lpquant.results.fit import Fit
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem


class Unconstrained(NamedTuple):
    """A model with its equality constraints solved for some coefficients, and no other constraint.

    Attributes
    ----------
    problem : Problem
        In the coefficients that are left `free`, with `offset` taken from the response.
    solutions : sequence
        The problem's own, one for each fit.
    slopes : ndarray or None
        How each coefficient depends on the free ones. None if all are free.
    """

    problem: Problem
    solutions: Sequence[Any]
    free: Sequence[int]
    offset: Floats | float = 0.0
    slopes: Floats | None = None


class LinearFit(Fit):
    """A fit whose model is its design matrix, so that `anova` can compare it with another."""

    solutions: Sequence[Any]
    # Why there are no standard errors at all, if there are none.
    inference_refusal: str | None = None

    @property
    def unconstrained(self) -> Unconstrained:
        return Unconstrained(self.model.problem, self.solutions, range(len(self.model.terms)))
