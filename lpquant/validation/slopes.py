"""Whether given slopes minimise the check loss, once the absorbed effects are fitted to them."""

from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.estimators.panel.profile import best_effects
from lpquant.runtime.floats import Floats
from lpquant.solvers.loss import check_loss
from lpquant.solvers.sparse.optimum import typical
from lpquant.validation.verdict import Judgement, Verdict, is_within, rounding_verdict

# Slopes are the same if they move the fit by under this share of a typical residual.
_SAME = 1e-8
# They are optimal if their excess is under this share of the loss, which is then rounding.
_NO_EXCESS = 1e-12


def judge_slopes(fit: Any, slopes: Floats, radii: Floats | None) -> Judgement:
    """As `Optimum.judge`. The excess is Σ [w·ρ(e) − d·e], in the duals d of the optimum."""
    model, solution, tau = fit.model, fit.solution, fit.tau
    if not model.terms:
        raise InputError("The formula has no slopes to check, only absorbed effects.")
    own, duals = solution.residuals(model), solution.dual(model) - (1.0 - tau)
    residuals, weights = best_effects(model, slopes, tau)[0], model.within.row_weights
    excess = max(float(weights @ (residuals * (tau - (residuals < 0.0) - duals))), 0.0)
    size, gaps = typical(own), slopes - solution.coef
    typical_loss = check_loss(own.clip(-100.0 * size, 100.0 * size), tau, model.weights)
    verdict, too_coarse = Verdict.NOT_OPTIMAL, False
    if np.abs(model.within.X @ gaps).max() <= _SAME * (size or typical(model.y)):
        verdict = Verdict.SAME
    elif not solution.unique and excess <= _NO_EXCESS * typical_loss:
        verdict = Verdict.OTHER
    elif radii is not None and is_within(solution.coef, slopes, radii):
        verdict, too_coarse = rounding_verdict(slopes, radii, excess, typical_loss)
    return Judgement(verdict, excess, float(np.abs(gaps).max()), too_coarse)
