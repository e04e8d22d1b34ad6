"""Arguments given where R or Stata takes them, answered with where they belong here."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from lpquant.errors import InputError
from lpquant.inputs.row_options import RowOptions

Function = TypeVar("Function", bound=Callable[..., Any])

_OF_THE_SUMMARY = "cluster se level seed draws bootstrap bandwidth iid adjust"
_HOMES = {
    **{
        name: f"Give it to the summary: fit.summary({name}=...)."
        for name in _OF_THE_SUMMARY.split()
    },
    **dict.fromkeys(["vce", "vcov", "cov_type", "ci"], "Use fit.summary(se=..., cluster=...)."),
    **dict.fromkeys(["R", "reps"], "Use fit.summary(se='boot', draws=...), or constraints=(R, r)."),
    **dict.fromkeys(["q", "quantile", "quantiles", "taus"], "The quantile levels are tau=."),
    **dict.fromkeys(["weight", "sample_weight", "w"], "The argument is weights=."),
    **dict.fromkeys(["lambda_", "alpha"], "For a penalty use lasso=; for intervals, the summary."),
    "method": "In rq, use solver='br' for R's default and solver='auto' for 'fn' or 'pfn'; lasso= "
    "for 'lasso'; and constraints= for 'fnc'.",
    "subset": "Select the rows of X and y, or fit from a formula.",
    "na_action": "Rows with a missing value are always dropped, and counted in fit.dropped.",
    "contrasts": "Name them in the formula, as in C(g, contr.sum).",
    "by": "Use rq_by.",
}


class MisplacedArgument(InputError, TypeError):
    """An argument that the function does not take, or not in that place."""


def explains_misplaced(function: Function) -> Function:
    """Replace Python's bare TypeError, and the errors of arguments in another order."""
    signature = _with_options_spelt_out(inspect.signature(function))
    name, parameters = function.__name__, tuple(signature.parameters)
    takes_formula = parameters[0] == "formula"

    @wraps(function)
    def checked(*given: Any, **named: Any) -> Any:
        for key in named:
            if key not in parameters:
                home = _HOMES.get(key, f"It takes {', '.join(parameters)}.")
                raise MisplacedArgument(f"{name} has no argument {key!r}. {home}")
        if takes_formula and len(given) > 1 and _out_of_order(given[0], given[1], "data" in named):
            tau = ", tau=0.5" * ("tau" in parameters)
            raise MisplacedArgument(
                f"The formula comes first and the data second: {name}(formula, data{tau})."
            )
        return function(*given, **named)

    vars(checked)["__signature__"] = signature
    return cast(Function, checked)


def _with_options_spelt_out(signature: inspect.Signature) -> inspect.Signature:
    """List ``**rows: Unpack[RowOptions]`` by name, for `help` and for the check of keywords."""
    *others, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    names = RowOptions.__annotations__
    options = (inspect.Parameter(n, last.KEYWORD_ONLY, default=None, annotation=Any) for n in names)
    return signature.replace(parameters=[*others, *options])


def _out_of_order(first: Any, second: Any, data_is_named: bool) -> bool:
    if isinstance(second, str):
        return not isinstance(first, str)
    is_numbers = isinstance(second, np.ndarray) and second.ndim == 1 and not second.dtype.names
    is_list = isinstance(second, list | tuple) and all(isinstance(x, float) for x in second)
    return data_is_named or is_numbers or is_list or isinstance(second, float)
