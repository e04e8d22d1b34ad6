"""A model with smooth terms as its plain cvxpy linear program, over all knots."""

from typing import Any

import numpy as np

from lpquant import lp
from lpquant.errors import InputError
from lpquant.inputs.smooth_model import Prepared, SmoothModel, Splines
from lpquant.lp import curves
from lpquant.lp.statements import plus
from lpquant.runtime.floats import Floats
from lpquant.solvers.smooth.curves import Cubic
from lpquant.solvers.smooth.splines import bezier_points


def state_smooth(
    model: SmoothModel, tau: Any, lambdas: Floats | None, noncrossing: bool
) -> lp.LinearProgram:
    """`beta` holds the linear coefficients, then each curve's. Rows of weight zero are left out."""
    X, places, data = model.X, model.places, Prepared(model, model.weights).data
    lambdas = model.penalties if lambdas is None else lambdas
    if np.isnan(lambdas).any():
        raise InputError("Give each smooth term its lambda, or call linear_program() on the fit.")
    knots = [curve.breaks if isinstance(curve, Cubic) else curve.grid for curve in data.curves]
    splines = Splines(model.linear, places, knots)
    B = splines.matrix(X)
    stated, corners = lp.quantile_regression(B, model.y, tau, model.problem.row_weights), []
    for c, place in enumerate(places):
        term, heights = place.term, stated.beta[splines.columns[c]]
        stated = plus(stated, [heights[0] == 0] * data.pinned[c])
        if term.segments:
            stated = curves.with_ps(stated, heights, term.order, lambdas[c], term.slope, term.bend)
            heights = bezier_points(term.segments).dense(heights.shape[0]) @ heights
        else:
            stated = curves.with_qss(stated, heights, knots[c], lambdas[c], term.slope, term.bend)
        corners.append((np.bincount(place.rows(X), minlength=len(X)), heights))
    if not noncrossing:
        return stated
    linear = B.multiply(np.arange(B.shape[1]) < len(model.linear)) @ stated.beta
    return curves.in_order_everywhere(stated, linear, corners)
