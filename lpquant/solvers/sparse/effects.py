"""The effects of several factors: where they stand among the coefficients, and what pins them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.sparse import kernels
from lpquant.solvers.sparse.design import SparseDesign


class Factors:
    """The codes of each factor in the same rows. Every level has a row."""

    def __init__(self, codes: Sequence[np.ndarray], counts: Sequence[int]) -> None:
        self.codes = [own.astype(np.int32, copy=False).view(np.uint32) for own in codes]
        self.counts = list(counts)
        self.order = np.argsort(counts, kind="stable").tolist()  # The largest gives the units.

    def take(self, rows: np.ndarray) -> "Factors":
        """The factors in some rows, without the levels that those lack."""
        levels, codes = zip(
            *(np.unique(own[rows], return_inverse=True) for own in self.codes), strict=True
        )
        return Factors(codes, list(map(len, levels)))

    def design(self, X: Floats) -> SparseDesign:
        codes, counts = [self.codes[f] for f in self.order], [self.counts[f] for f in self.order]
        return SparseDesign.of_factors(X, codes, counts)

    def split(self, effects: Floats) -> list[Floats]:
        """A design's coefficients after those of X, as an array for each factor."""
        parts = np.split(effects, np.cumsum([self.counts[f] for f in self.order[:-1]], dtype=int))
        return [parts[self.order.index(f)].copy() for f in range(len(parts))]

    def joined(self, effects: Sequence[Floats]) -> Floats:
        return np.concatenate([effects[f] for f in self.order])

    def normalised(self, effects: Sequence[Floats], among: Sequence[int]) -> list[Floats]:
        """The same fit, with a zero at the first level of each component of a later factor.

        Only the factors `among` these trade with each other.
        """
        effects = list(effects)
        for later in among[:0:-1]:
            pairs = [(earlier, later) for earlier in among if earlier < later]
            pair = max(pairs, key=lambda pair: self._component_counts[pair])
            of_earlier, of_later = self.components[pair]
            effects[pair[0]] = effects[pair[0]] + effects[later][of_earlier]
            effects[later] = effects[later] - effects[later][of_later]
        return effects

    @cached_property
    def components(self) -> dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]:
        """For two factors, the component of their graph that each level of either is in.

        A component is named by its first level of the later factor.
        """
        found = {}
        for later, second in enumerate(self.codes):
            for earlier, first in enumerate(self.codes[:later]):
                members = np.empty(self.counts[earlier], np.uint32)
                roots = np.arange(self.counts[later], dtype=np.uint32)
                kernels.connect(first, second, members, roots)
                found[earlier, later] = roots[members], roots
        return found

    @cached_property
    def _component_counts(self) -> dict[tuple[int, int], int]:
        return {pair: np.unique(own[1]).size for pair, own in self.components.items()}

    def rank(self, among: Sequence[int] | None = None) -> int:
        """The number of free effects: exact for two factors, and at least that for more."""
        among = range(len(self.counts)) if among is None else among
        return sum(
            self.counts[f] - max((self._component_counts[e, f] for e in among if e < f), default=0)
            for f in among
        )
