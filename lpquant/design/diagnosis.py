"""Trouble with a design, told in the formula's own terms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lpquant.design.layout import Block
from lpquant.design.spec import Spec
from lpquant.design.syntax import Call
from lpquant.errors import CollinearError

# Values closer than this share of a column's range differ by rounding alone, as a group's means do.
_SAME_VALUE = 1e-12


def with_cause(error: CollinearError, spec: Spec, X: np.ndarray) -> CollinearError:
    """The solver blames the last column involved. Name the true cause, if it is a usual one."""
    main_effects = [block for block in spec.blocks if len(block.parts) == 1]
    for find in (_crowded_knots, _constant_within_levels):
        for block in main_effects:
            for cause in find(spec, block, X):
                return CollinearError(f"The design is collinear: {cause}")
    return error


def _crowded_knots(spec: Spec, block: Block, X: np.ndarray) -> Iterator[str]:
    text = block.parts[0].variable
    node = next(node for node in spec.model.regressors if node.text == text)
    if not (isinstance(node, Call) and node.function in ("bs", "ns")):
        return
    basis = X[:, block.columns]
    if spec.has_intercept and not any(key and "intercept".startswith(key) for key in node.keywords):
        basis = basis - basis.mean(axis=0)
    if np.linalg.matrix_rank(basis) < block.width:
        yield (
            f"the knots of {text} coincide or have too few distinct values between them. "
            "Give knots = c(...) or a smaller df."
        )


def _constant_within_levels(spec: Spec, block: Block, X: np.ndarray) -> Iterator[str]:
    factor = block.parts[0].variable
    if factor not in spec.levels:
        return
    # Any coding gives each level its own row, and so its own sum under unrelated weights.
    mixture = np.random.default_rng(0).uniform(1.0, 2.0, block.width)
    codes = pd.factorize(np.einsum("ij,j->i", X[:, block.columns], mixture))[0]
    first_rows = np.unique(codes, return_index=True)[1]
    if len(first_rows) == len(X):
        return
    like_rows = first_rows[codes]

    def is_absorbed(column: np.ndarray) -> bool:
        return np.abs(column - column[like_rows]).max() < _SAME_VALUE * np.ptp(column)

    for other in spec.blocks:
        variables = [part.variable for part in other.parts]
        if variables and factor not in variables and all(map(is_absorbed, X[:, other.columns].T)):
            term = ":".join(variables)
            yield (
                f"{term} is constant within each level of {factor}, so its effect cannot be told "
                f"from theirs. Remove {term}."
            )
