"""The options of a fit with absorbed effects, and its plain cvxpy LP."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.methods import check_flag
from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.inputs.penalty import as_penalty, penalty_sizes
from lpquant.runtime.floats import Floats

if TYPE_CHECKING:
    from lpquant.lp import LinearProgram


def refuse_options(
    model: AbsorbedModel, constraints: Any, noncrossing: Any, solver: str = "auto"
) -> None:
    check_flag("noncrossing", noncrossing)
    given = {"constraints": constraints is not None, "noncrossing": noncrossing}
    for name, is_given in (given | {f"solver={solver!r}": solver in ("br", "simplex")}).items():
        if is_given:
            raise InputError(
                f"{name} does not apply with absorbed effects. Leave it out, or write them as "
                f"terms, such as + factor({model.absorbed[0]})."
            )


def panel_penalties(lasso: Any, model: AbsorbedModel) -> Floats:
    """λ for each term and then for each factor, which only its name can give it."""
    of_factors: Any = [0.0] * len(model.absorbed)
    if isinstance(lasso, Mapping | pd.Series):
        of_factors = [lasso.get(name, 0.0) for name in model.absorbed]
        lasso = {name: size for name, size in lasso.items() if name not in model.absorbed} or None
    if (sizes := penalty_sizes(of_factors, "lasso")).ndim != 1:
        raise InputError("lasso must give each factor that it names one number.")
    return np.concatenate([as_penalty(lasso, model), sizes])


def state_panel(model: AbsorbedModel, tau: Any, penalties: Floats) -> "LinearProgram":
    """The LP with a dummy for every level. `beta` has the slopes, then each factor's effects."""
    from scipy import sparse

    from lpquant import lp

    design, (n, p) = model.design, model.design.X.shape
    dummies = [
        sparse.csr_array((np.ones(n), own.codes, np.arange(n + 1)), (n, len(own.levels)))
        for own in design.absorbed
    ]
    X = sparse.hstack([sparse.csr_array(design.X), *dummies], "csr")
    y = design.y if design.offset is None else design.y - design.offset
    stated = lp.quantile_regression(
        X, y, tau, np.ones(n) if design.weights is None else design.weights
    )
    by_column = np.repeat(penalties, [1] * p + model.factors.counts)
    return lp.with_lasso(stated, by_column) if penalties.any() else stated
