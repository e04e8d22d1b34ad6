"""Tables of joint tests."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.covariance import NotEstimable
from lpquant.inference.hypotheses import FTest, wald_test
from lpquant.results.protocol import Estimate, covariance_of, notes_on
from lpquant.results.result import Result
from lpquant.runtime.floats import Floats

# Rβ = r, where R is indexed by restriction, fit and coefficient.
Hypothesis = tuple[Floats, Floats | float]


def wald_tests(
    fit: Estimate,
    hypotheses: Iterable[tuple[str, Hypothesis]],
    name: str,
    title: str,
    options: dict[str, Any],
    df: int | None = None,
) -> Result:
    """A row for each labelled hypothesis, under the index `name`. `options` are `summary`'s."""
    if options.get("se") == "rank":
        raise InputError("se='rank' gives no covariance for a Wald test. Use test='rank'.")
    hypotheses = list(hypotheses)
    covariance = covariance_of(fit, hypotheses=[R for _, (R, _) in hypotheses], **options)
    tests = [
        (label, len(R), partial(wald_test, covariance, k, R, np.tensordot(R, fit.coefs) - r, df))
        for k, (label, (R, r)) in enumerate(hypotheses)
    ]
    table, notes = run_tests(tests, covariance.df, name)
    lost: Any = np.isnan(covariance.std_errors(np.eye(fit.coefs.shape[1]))).any(axis=1) & bool(
        notes
    )
    notes += notes_on(fit, covariance, ["Standard errors are NaN" if own else None for own in lost])
    heading = [title, fit.model.describe_rows(), f"Covariance: {covariance.description}"]
    return Result(table, heading, notes)


def run_tests(
    tests: Sequence[tuple[str, int, Callable[[], FTest]]], df: int, name: str
) -> tuple[pd.DataFrame, list[str]]:
    """From each test's label, number of restrictions and function, a table and its notes."""
    rows, notes = [], []
    for label, restrictions, run in tests:
        try:
            result = run()
        except NotEstimable as obstacle:
            result = FTest(np.nan, restrictions, df)
            notes.append(f"The statistic is NaN for {label}: {obstacle}.")
        rows.append((*result, result.p_value))
    index = pd.Index([label for label, _, _ in tests], name=name)
    return pd.DataFrame(rows, index, [*FTest._fields, "p_value"]), notes
