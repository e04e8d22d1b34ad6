"""The `lasso` argument as one λ for each term."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.inputs.arrays import as_floats
from lpquant.inputs.constraint_text import TermNames
from lpquant.inputs.model import Model
from lpquant.runtime.floats import Floats


def as_penalty(lasso: Any, model: Model, what: str = "lasso") -> Floats:
    """Read a number, one number for each term with or without the intercept, or numbers by name."""
    terms, intercept = model.terms, model.intercept
    slopes = np.arange(len(terms)) != intercept
    penalty = np.zeros(len(terms))
    if lasso is None:
        return penalty
    if isinstance(lasso, bool | np.bool_ | str):
        raise InputError(
            f"{what} takes the size of the penalty, such as {what}=10, not {lasso!r}. "
            "lasso_path chooses one by cross-validation or BIC."
        )
    if _has_names(lasso):
        names = TermNames(terms)
        columns = [names.column(str(name), what) for name, _ in lasso.items()]
        values = penalty_sizes([value for _, value in lasso.items()], what)
        if values.ndim != 1 or len(set(columns)) < len(columns):
            raise InputError(f"{what} must give each term that it names one number.")
        penalty[columns] = values
    elif (values := penalty_sizes(lasso, what)).shape == penalty.shape:
        penalty[:] = values
    elif values.shape in ((), (np.count_nonzero(slopes),)):
        penalty[slopes] = values
    else:
        raise InputError(
            f"{what} must be one number, or one for each of the {len(terms):,} terms, but its "
            f"shape is {values.shape}."
        )
    if intercept is not None and penalty[intercept]:
        raise InputError(
            f"The intercept is never penalised, but {what} gives {terms[intercept]} the value "
            f"{penalty[intercept]:g}. Make it 0."
        )
    return penalty


def _has_names(lasso: Any) -> bool:
    is_series = hasattr(lasso, "iloc") and lasso.ndim == 1
    return isinstance(lasso, Mapping) or (is_series and lasso.index.dtype.kind not in "iu")


def penalty_sizes(lasso: Any, what: str) -> Floats:
    values = as_floats(lasso, what)
    if (wrong := values[~(np.isfinite(values) & (values >= 0.0))]).size:
        raise InputError(f"{what} must be finite and not negative, but it holds {wrong[0]:g}.")
    return values
