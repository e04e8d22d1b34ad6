"""A model with absorbed effects: its X holds the other terms, and its factors are codes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design import Design, as_frame
from lpquant.design.absorbed import codes_among, read_groupings
from lpquant.design.frames import row_name
from lpquant.errors import CollinearError, InputError
from lpquant.inputs.arrays import is_dask
from lpquant.inputs.model import Model
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.solvers.problem import Problem
from lpquant.solvers.sparse.effects import Factors
from lpquant.solvers.sparse.least_squares import within
from lpquant.solvers.sparse.problem import Absorbed, SparseProblem


class AbsorbedModel(Model):
    """The rows of a formula with a |."""

    design: Design

    def __getstate__(self) -> dict[str, Any]:
        return {key: own for key, own in vars(self).items() if key not in ("sparse", "within")}

    @property
    def absorbed(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(grouping.name for grouping in self.design.absorbed)

    @cached_property
    def factors(self) -> Factors:
        """The absorbed factors in the rows of positive weight."""
        rows = slice(None) if self.weightless is None else self.weightless.counted
        groupings = self.design.absorbed
        return Factors(
            [own.codes[rows] for own in groupings], [len(own.levels) for own in groupings]
        )

    @cached_property
    def sparse(self) -> SparseProblem:
        """The conditioned problem. Making it checks that the effects absorb no regressor."""
        design, redundant = self.factors.design(self.X), len(self.absorbed) - 1
        try:
            return SparseProblem(design, self.y, self.weights, self.terms, redundant=redundant)
        except Absorbed as error:
            raise self.with_cause(error) from None

    @cached_property
    @one_blas_thread
    def within(self) -> Problem:
        """X and y less their weighted least-squares fits on the effects."""
        rest = within(self.sparse.design, np.column_stack([self.X, self.y]), self.weights)
        return Problem(rest[:, :-1], rest[:, -1], self.weights, self.names)

    @property  # type: ignore[misc]
    def problem(self) -> Problem:
        raise InputError(
            "This needs a column for every coefficient, which absorbed effects do not have. Write "
            f"them as terms, such as + factor({self.absorbed[0]})."
        )

    def with_cause(self, error: CollinearError) -> CollinearError:
        if not isinstance(error, Absorbed):
            return error
        name, column = self.terms[error.column], self.X[:, error.column]
        factors = " and ".join(self.absorbed)
        if error.involved:
            others = ", ".join(self.terms[j] for j in error.involved)
            return CollinearError(
                f"The design is collinear: {name} is a linear combination of {others} and the "
                f"effects of {factors}. Remove one of these columns."
            )
        cause = f"The effects of {factors} absorb {name}"
        for factor, codes in zip(self.absorbed, self.factors.codes, strict=True):
            if _is_constant_within(column, codes):
                cause = f"{name} does not vary within {factor}, whose effects absorb it"
        return CollinearError(f"{cause}, so it has no coefficient of its own. Remove it.")

    def nested_in(self, clusters: np.ndarray) -> list[bool]:
        """For each factor, whether every level lies within one cluster."""
        return [_is_constant_within(clusters, codes) for codes in self.factors.codes]

    @property
    def nobs(self) -> int:
        return len(self.y)

    def describe_rows(self) -> str:
        counts = zip(self.absorbed, self.factors.counts, strict=True)
        named = ", ".join(f"{name} ({count:,} level{'s' * (count > 1)})" for name, count in counts)
        return f"{super().describe_rows()}. Absorbed: {named}"

    def default_cluster(self, se: str | None) -> Any:
        """The first factor, unless the method is for independent rows or it has too few levels."""
        from lpquant.inference.clusters import FEWEST_CLUSTERS

        wanted = se in (None, "auto", "cluster", "jackknife", "boot")
        enough = self.factors.counts[0] >= FEWEST_CLUSTERS
        return self.design.absorbed[0].codes if wanted and enough else None

    def codes_of(self, newdata: Any, among: Sequence[int]) -> list[np.ndarray]:
        """Each factor's codes in new rows, or else in the model's own, with −1 for missing.

        The effects `among` these factors have a determined sum only within one component.
        """
        groupings, spec = self.design.absorbed, self.design.spec
        if newdata is None:
            return [own.codes for own in groupings]
        if is_dask(newdata):
            raise InputError("Absorbed effects predict on data in memory. Load it with .compute().")
        frame = as_frame(newdata)
        found = read_groupings(spec.model.absorbed, spec.evaluator(frame))
        codes = [
            codes_among(own.levels, new, frame.index)
            for own, new in zip(groupings, found, strict=True)
        ]
        for (a, b), (of_a, of_b) in self.factors.components.items():
            apart = (of_a[codes[a]] != of_b[codes[b]]) & (codes[a] >= 0) & (codes[b] >= 0)
            if a in among and b in among and apart.any():
                raise InputError(
                    f"No rows of the fit link the levels of {self.absorbed[a]} and "
                    f"{self.absorbed[b]} in {row_name(frame.index, apart)}, so the sum of their "
                    "effects is unknown. Leave such rows out."
                )
        return codes

    def labelled(self, effects: Sequence[Floats], name: Any) -> dict[str, pd.Series]:
        pairs = zip(self.design.absorbed, effects, strict=True)
        return {
            own.name: pd.Series(values, own.levels, name=name, copy=True) for own, values in pairs
        }


def _is_constant_within(values: np.ndarray, codes: np.ndarray) -> bool:
    last = np.empty(codes.max() + 1, values.dtype)
    last[codes] = values
    return bool((last[codes] == values).all())
