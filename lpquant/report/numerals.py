"""Numbers as people read them: to significant digits, so that units do not matter."""

import math
import re
from numbers import Integral, Real

import numpy as np
import pandas as pd

from lpquant.errors import InputError

# What this module writes, with the brackets and stars that a paper-style table adds.
NUMERAL = re.compile(
    r"(?P<before>\(?<?)(?P<mantissa>-?(?:[0-9]+(?:\.[0-9]+)?|Inf|NaN))(?:e(?P<exponent>[+-][0-9]+))?"
    r"(?P<after>\)?)(?P<stars>\**)"
)
_POSITIONAL_EXPONENTS = range(-4, 9)
_SMALLEST_P_VALUE = 1e-300


def format_number(value: float, digits: int = 6) -> str:
    """Write a number to ``digits`` significant digits.

    Whole digits are never rounded away, and a number that is exact in fewer digits is not
    padded. Very small and very large numbers get an exponent.

    Examples
    --------
    >>> [format_number(value) for value in (0.5, 0.56018055, 1153257.09, 1.23e-12 / 7)]
    ['0.5', '0.560181', '1153257', '1.75714e-13']
    """
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise InputError(f"digits must be a whole number from 1 to 17, not {digits!r}.")
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == 0:
        return "0"
    rounded = f"{value:.{digits - 1}e}"
    exponent = int(rounded.partition("e")[2])
    exact = float(rounded) == value
    if exponent not in _POSITIONAL_EXPONENTS:
        return np.format_float_scientific(value, trim="-") if exact else rounded
    if exact:
        return np.format_float_positional(value, trim="-")
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"


def format_fixed(value: float, decimals: int) -> str:
    """Write a number to a fixed number of decimal places.

    Examples
    --------
    >>> format_fixed(0.56018, 3), format_fixed(-0.0001, 2), format_fixed(math.nan, 2)
    ('0.560', '0.00', 'NaN')
    """
    if not isinstance(decimals, Integral) or not 0 <= decimals <= 17:
        raise InputError(f"decimals must be a whole number from 0 to 17, not {decimals!r}.")
    return f"{value:z.{decimals:d}f}" if math.isfinite(value) else format_number(value)


def format_p_value(value: float) -> str:
    """Write a p-value to three significant digits. One that underflowed is a bound, not 0.

    Examples
    --------
    >>> format_p_value(0.04321), format_p_value(3.14159e-52), format_p_value(0.0)
    ('0.0432', '3.14e-52', '<1e-300')
    """
    return f"<{_SMALLEST_P_VALUE}" if value < _SMALLEST_P_VALUE else format_number(value, 3)


def format_cell(value: object, digits: int, column: object = None) -> str:
    """Write any value of a table. The columns ``tau`` and ``p_value`` have their own rules."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        if column == "p_value":
            return format_p_value(float(value))
        # Nearby quantiles must not print alike, nor 0.1 + 0.2 as 0.300000.
        return f"{value:.12g}" if column == "tau" else format_number(float(value), digits)
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)
