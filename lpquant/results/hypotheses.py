"""Tables of joint tests."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import qr

from lpquant.errors import InputError
from lpquant.inference.covariance import Covariance, NotEstimable, check_joint_size, row_lengths
from lpquant.inference.hypotheses import FTest, wald_test
from lpquant.inference.methods import check_flag, choose_method
from lpquant.inference.sums import NEGLIGIBLE
from lpquant.inputs.constraint_text import quoted
from lpquant.results.protocol import Estimate, covariance_of, notes_on, title_of
from lpquant.results.quantities import listed, reader_of
from lpquant.results.result import Result
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.solvers.constants import SMALLEST

# Rβ = r, where R is indexed by restriction, fit and coefficient.
Hypothesis = tuple[Floats, Floats | float]


@one_blas_thread
def joint_test(
    fit: Estimate,
    texts: Sequence[Any],
    joint: bool,
    options: dict[str, Any],
    known: Covariance | None = None,
) -> Result:
    """What ``fit.test()`` runs. A function that is not linear is replaced by its tangent."""
    check_flag("joint", joint)
    if options.get("level") is not None:
        raise InputError("level does not apply to a test, which gives a p-value. Leave it out.")
    if not (texts := listed(texts)):
        raise InputError("test needs a hypothesis, such as 'a = b'.")
    reader, coefs = reader_of(fit), fit.coefs
    found = [
        gap for text in texts for own in _spelt_out(fit, text) for gap in reader.read(own, True)
    ]
    values, gradients = (
        np.array([own.value for own in found]),
        np.array([own.gradient for own in found]),
    )
    label = "; ".join(texts)
    if not (np.isfinite(values).all() and np.isfinite(gradients).all()):
        raise InputError(f"{quoted(label)} has no value or no slope at the estimates.")

    hypotheses: dict[Any, Hypothesis] = {}
    if found[0].across:
        hypotheses[label] = _independent(gradients, values[:, 0], coefs)
    else:
        check_joint_size(len(found) * len(coefs))
        for k, coef in enumerate(coefs):
            own, r = _independent(gradients[:, k], values[:, k], coef)
            R = np.zeros((len(own), *coefs.shape))
            R[:, k] = own
            hypotheses[fit.taus[k] if fit.several else label] = R, r
    title, name = f"Wald test. {title_of(fit)}", "hypothesis"
    if fit.several and not found[0].across:
        if joint:
            R, r = map(np.concatenate, zip(*hypotheses.values(), strict=True))
            hypotheses = {f"{label} at every tau": (R, r)}
        else:
            title, name = f"Wald tests of {label}. {title_of(fit)}", "tau"
    return wald_tests(fit, hypotheses.items(), name, title, options, known=known)


def _spelt_out(fit: Estimate, text: Any) -> list[Any]:
    """A term of the formula that has several columns, such as a factor, stands for each of them."""
    design = fit.model.design
    if isinstance(text, str) and design is not None:
        name = "".join(re.sub(r"==?\s*0\s*$", "", text).split())
        for block in design.spec.blocks:
            if name and name == "".join(":".join(part.variable for part in block.parts).split()):
                if block.start not in design.spec.linear_columns:
                    raise InputError(f"{text} is a penalised curve, which has no Wald test.")
                return [own if "`" in own else f"`{own}`" for own in block.names()]
    return [text]


def _independent(gradients: Floats, values: Floats, coefs: Floats) -> tuple[Floats, Floats]:
    """The R and r of the restrictions, less those that the others imply."""
    targets = np.tensordot(gradients, coefs, coefs.ndim) - values
    rows = gradients.reshape(len(gradients), -1)
    if len(rows) == 1 or not (used := rows.any(axis=0)).any():
        return gradients, targets
    # Neither the units of a coefficient nor the scale of a restriction may decide the rank.
    rows = rows[:, used] / np.abs(rows[:, used]).max(axis=0)
    lengths = np.fmax(row_lengths(rows), SMALLEST)
    _, triangle, order = qr((rows / lengths[:, None]).T, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > NEGLIGIBLE)
    kept, implied = order[:rank], order[rank:]
    mixture = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    gaps = values / lengths
    sizes = (np.tensordot(np.abs(gradients), np.abs(coefs), coefs.ndim) + np.abs(targets)) / lengths
    if (np.abs(gaps[kept] @ mixture - gaps[implied]) > NEGLIGIBLE * sizes.max()).any():
        raise InputError("The hypotheses contradict each other, so they cannot hold together.")
    return gradients[np.sort(kept)], targets[np.sort(kept)]


def wald_tests(
    fit: Estimate,
    hypotheses: Iterable[tuple[Any, Hypothesis]],
    name: str,
    title: str,
    options: dict[str, Any],
    df: int | None = None,
    known: Covariance | None = None,
) -> Result:
    """A row for each labelled hypothesis, under the index `name`. `options` are `summary`'s.

    `known` is the covariance that a summary has found with them.
    """
    if options.get("se") == "rank":
        raise InputError("se='rank' gives no covariance for a Wald test. Use test='rank'.")
    hypotheses = list(hypotheses)
    covariance = _for_tests(fit, [R for _, (R, _) in hypotheses], known, **options)
    tests = [
        (label, len(R), partial(wald_test, covariance, k, R, np.tensordot(R, fit.coefs) - r, df))
        for k, (label, (R, r)) in enumerate(hypotheses)
    ]
    table, notes = run_tests(tests, covariance.df, name)
    lost: Any = [False] * len(fit.coefs)
    if notes:
        lost = np.isnan(covariance.std_errors(np.eye(fit.coefs.shape[1]))).any(axis=1)
    notes += notes_on(fit, covariance, ["Standard errors are NaN" if own else None for own in lost])
    heading = [title, fit.model.describe_rows(), f"Covariance: {covariance.description}"]
    return Result(table, heading, notes)


def _for_tests(
    fit: Estimate,
    tested: list[Floats],
    known: Covariance | None,
    /,
    se: Any = None,
    cluster: Any = None,
    **options: Any,
) -> Covariance:
    """The hypotheses decide the method and its degrees of freedom. Only draws can serve again."""
    if known is not None and known.se == "boot" and all(own.df is None for own in known.variances):
        clustered = cluster is not None or fit.model.default_cluster(se) is not None
        method = partial(choose_method, se, fit.family, clustered=clustered, **options)
        if method().se == "boot" and method(hypotheses=tested).draws == method().draws:
            return known
    return covariance_of(fit, se, cluster, hypotheses=tested, **options)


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
