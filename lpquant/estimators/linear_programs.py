"""A model as its plain cvxpy linear program."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lpquant.errors import InputError
from lpquant.inference.methods import check_flag
from lpquant.inputs.arrays import as_taus, check_finite, is_single
from lpquant.inputs.formulas import model_of, model_of_arrays
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.runtime.floats import Floats

if TYPE_CHECKING:
    from lpquant.lp import LinearProgram
    from lpquant.solvers.extensions.constraints import Constraints


@explains_misplaced
def linear_program(
    X: Any = None,
    y: Any = None,
    tau: Any = 0.5,
    *,
    formula: str | None = None,
    data: Any = None,
    constraints: Any = None,
    lasso: Any = None,
    noncrossing: bool = False,
    **rows: Unpack[RowOptions],
) -> "LinearProgram":
    """State the estimator as a plain cvxpy problem, to read, solve or extend.

    Call it as `rq`, with a formula and its data, or as `rq_fit`, with `X` and `y`. The data is used
    as it is, without conditioning or screening.

    Parameters
    ----------
    X, y : array_like
        As in `rq_fit`.
    formula, data
        As in `rq`. They may come first, in the places of `X` and `y`.
    tau, constraints, lasso, noncrossing, **rows
        As in `rq`.

    Returns
    -------
    LinearProgram
        `problem`, and its variables `beta`, `positive` and `negative`. For a sequence of tau, each
        has a column for each tau in increasing order.

    Examples
    --------
    >>> lp = linear_program(np.ones((11, 1)), range(11), 0.5)
    >>> float(lp.problem.solve(solver="HIGHS")), lp.beta.value.tolist()
    (15.0, [5.0])
    >>> lp = linear_program("y ~ 1", {"y": range(11)}, constraints="(Intercept) <= 4")
    >>> float(lp.problem.solve(solver="HIGHS"))
    15.5
    """
    from lpquant.inputs.constraints import as_constraints
    from lpquant.inputs.penalty import as_penalty

    match [given for given in (X, y, formula, data) if given is not None]:
        case [str(text), frame] if y is None or formula is None:
            model = model_of(text, frame, lasso, smooth=True, **rows)
        case [_, _] if formula is None and data is None:
            model = model_of_arrays(X, y, **rows)
        case _:
            raise InputError("Give linear_program a formula and its data, or else X and y.")
    if not model.is_sparse:
        check_finite(model.X, model.y, model.names)
    taus = as_taus(tau)
    if model.absorbed:
        from lpquant.estimators import panel_program

        panel: Any = model
        panel_program.refuse_options(panel, constraints, noncrossing)
        penalties = panel_program.panel_penalties(lasso, panel)
        return panel_program.state_panel(panel, taus[0] if is_single(tau) else taus, penalties)
    check_noncrossing(noncrossing, taus)
    if model.has_smooths:
        from lpquant.estimators.smooth_programs import state_smooth
        from lpquant.inputs.smooth_model import SmoothModel

        smooth = SmoothModel(model, constraints=constraints, lasso=lasso)
        return state_smooth(smooth, taus[0] if is_single(tau) else taus, None, noncrossing)
    penalty, (rules, _) = as_penalty(lasso, model), as_constraints(constraints, model.terms)
    return state_model(model, taus[0] if is_single(tau) else taus, penalty, rules, noncrossing)


def check_noncrossing(noncrossing: Any, taus: Sequence[float]) -> None:
    check_flag("noncrossing", noncrossing)
    if noncrossing and len(taus) < 2:
        raise InputError("noncrossing needs several quantiles. Fit with tau=[0.25, 0.75], say.")


def state_model(
    model: Model,
    tau: float | Sequence[float],
    penalty: Floats | None = None,
    constraints: "Constraints | None" = None,
    noncrossing: bool = False,
) -> "LinearProgram":
    """The LP with a row for each of the model's. Those of weight zero cost and require nothing."""
    from lpquant import lp

    y, weights = model.y, np.ones(len(model.y)) if model.weights is None else model.weights
    if (absent := model.weightless) is not None:
        y, weights = model.with_weightless(y, absent.y), model.with_weightless(weights, 0.0)
    X = model.encode_sparsely()[0] if model.is_sparse or absent else model.X
    stated = lp.quantile_regression(X, y, tau, weights)
    if penalty is not None and penalty.any():
        stated = lp.with_lasso(stated, penalty)
    if constraints is not None and constraints.r.size:
        stated = lp.with_constraints(stated, *constraints)
    return lp.without_crossing(stated, model.X) if noncrossing else stated
