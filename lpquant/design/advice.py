"""What to write in place of the spellings of Stata and of other R packages."""

import difflib
import re
from collections.abc import Iterable

# Stata's operators on a variable: i.g, ib2.g, c.x, 2.g, L.x, L2D.x and so on.
_STATA_PREFIX = re.compile(r"(i?b(?:\d+|n|\(\w+\))|i?\d+|i?o\d*|i|c|(?:[LFDSlfds]\d*)+)\.(.*)")
_COMPUTE = "Compute it as a column of the data"
_COUNTERPARTS = {
    "rcs rcspline.eval cr nsk naturalSpline": "Its counterpart is ns(x, df = k - 1) for k knots; "
    "give knots and Boundary.knots to place them alike.",
    "lspline lsp elspline qlspline mkspline": "Its counterpart is "
    "bs(x, knots = c(...), degree = 1), which gives the same curve.",
    "bSpline": "Its counterpart is bs(x, df = 5).",
    "s te ti lo pspline pb": "For a penalised curve in one variable, write ps(x) or qss(x). "
    "For a spline of fixed flexibility, write ns(x, df = 4).",
    "SSlogis SSmicmen SSasymp": "It is a nonlinear curve, which nlrq fits.",
    "Surv Curv": "It marks a censored response, on the left of a formula for crq.",
    "pol": "Its counterpart is poly(x, 2, raw = TRUE).",
    "qlogis logit": "Write log(x / (1 - x)).",
    "plogis expit invlogit inv.logit": "Write I(1 / (1 + exp(-x))).",
    "ln": "Its counterpart is log(x).",
    "ceil": "Its counterpart is ceiling(x).",
    "i catg strat strata as_factor": "Its counterpart is factor(x).",
    "center": "Its counterpart is scale(x, scale = FALSE).",
    "standardize zscore std": "Its counterpart is scale(x).",
    "if_else cond": "Its counterpart is ifelse(test, yes, no).",
    "rank": f"It has no counterpart. {_COMPUTE}, with pandas' .rank().",
    "shift L l f F": "Its counterpart is lag(x, k) or lead(x, k), with time=.",
    "d D": "Its counterpart is diff(x), with time=.",
    "cluster": 'Give the clusters to the summary, as in fit.summary(cluster="firm").',
}
_ADVICE = {name: advice for names, advice in _COUNTERPARTS.items() for name in names.split()}


def for_function(name: str, known: Iterable[str]) -> str:
    """Advise on an unknown function. One that merely looks like it would fit another model."""
    if advice := _ADVICE.get(name) or for_stata_prefix(name):
        return advice
    folded = name.casefold()[:200]
    for choice in difflib.get_close_matches(folded, known, n=5):
        own = choice.casefold()
        # A longer name that holds a known one, such as atan2 or cumsum, is another function.
        nearly = own not in folded and difflib.SequenceMatcher(None, folded, own).ratio() > 0.8
        if nearly or set(own) == set(folded):
            return f"Did you mean {choice!r}? If not, compute it as a column of the data."
    return f"It has no counterpart. {_COMPUTE}."


def for_stata_prefix(name: str) -> str | None:
    """R's spelling of a name such as i.year."""
    if (match := _STATA_PREFIX.fullmatch(name)) is None:
        return None
    prefix, column = match[1], match[2] or "x"
    level = "".join(filter(str.isdigit, prefix))
    if prefix == "i":
        remedy = f"Write factor({column})"
    elif prefix == "c":
        remedy = f"Write {column} alone"
    elif prefix.endswith("bn"):
        remedy = f"Write 0 + factor({column})"
    elif "b" in prefix:
        remedy = f'Write relevel(factor({column}), ref = "{level or "level"}")'
    elif "o" in prefix:
        remedy = "Leave the term out"
    elif prefix.lstrip("i").isdigit():
        remedy = f"Write I({column} == {level})"
    else:
        remedy = f"Write lag({column}, k), lead({column}, k) or diff({column}), with time="
    return f"The prefix {prefix}. is Stata's. {remedy}."
