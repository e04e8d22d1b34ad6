"""The errors that lpquant raises."""

import inspect
import traceback
import warnings
from importlib import import_module
from types import ModuleType


class LpquantError(Exception):
    """The root of every error that lpquant raises."""


class InputError(LpquantError, ValueError):
    """An argument or the data cannot be used. The message names the cause and the remedy."""


class FormulaError(InputError):
    """A formula cannot be read, or does not fit the data."""


class FileError(InputError):
    """A file cannot be read, or can be read in more than one way."""


class CollinearError(InputError):
    """A column of the design is a linear combination of the columns before it."""


class InfeasibleError(InputError):
    """No coefficients satisfy all of the constraints."""


class SolverError(LpquantError):
    """No answer passed the optimality check, so none is returned."""


class MissingExtraError(LpquantError, ImportError):
    """An optional dependency is not installed."""


def warn(message: str) -> None:
    """Give a RuntimeWarning at the user's line, however deep in the package it arises."""
    here = inspect.currentframe()
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(here)]
    own = [depth for depth, name in enumerate(modules) if name.startswith("lpquant.")]
    warnings.warn(message, RuntimeWarning, stacklevel=max(own) + 2)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which is optional. "
            f'Install it with: pip install "lpquant[{extra}]"'
        ) from error
