"""The cvxpy statement that defines each estimator. Every faster route is tested against it."""

from lpquant.lp.highs import solve_with_highs
from lpquant.lp.statements import (
    LinearProgram,
    censored_step,
    linearised_step,
    powell_majorant,
    quantile_regression,
    weighted_deviations,
    with_constraints,
    with_lasso,
    with_linear_term,
    without_crossing,
)

__all__ = [
    "LinearProgram",
    "censored_step",
    "linearised_step",
    "powell_majorant",
    "quantile_regression",
    "solve_with_highs",
    "weighted_deviations",
    "with_constraints",
    "with_lasso",
    "with_linear_term",
    "without_crossing",
]
