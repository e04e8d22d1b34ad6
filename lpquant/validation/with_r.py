"""The same model fitted by the user's own R, side by side with ours."""

import os
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np

from lpquant.design import as_frame
from lpquant.errors import InputError
from lpquant.estimators.quantile_fits import QuantileFits
from lpquant.estimators.rq import Tau, fit_model
from lpquant.inference.methods import check_choice
from lpquant.inputs.arrays import as_taus
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import Progress
from lpquant.validation.checks import Check, explain
from lpquant.validation.r_exchange import Reply, read_reply, write_request
from lpquant.validation.rscript import RError, find_rscript, run_script
from lpquant.validation.verdict import Optimum, Verdict

# Beyond this R's simplex takes minutes, and its documentation advises the interior-point method.
_MOST_ROWS_FOR_BR = 50_000
# That method stops near the optimum. It passes within this share of the loss.
_FN_TOLERANCE = 1e-7
_SE_TOLERANCE = 1e-4
_MATRIX_NOTES = {
    "own": "R built its own model matrix from the formula, and it equals lpquant's.",
    "relevelled": "R built its own model matrix. Its locale sorts the levels of a factor "
    "differently, so it took their order from lpquant.",
    "failed": "R could not build the model matrix ({}), so it fitted lpquant's: the solver is "
    "checked, but the formula is not.",
    "differs": "R builds a different model matrix: {}. Above is R's fit to lpquant's matrix.",
}


class RCheck(Check):
    """R's fit beside lpquant's. The attributes of `Check` describe R's coefficients.

    Attributes
    ----------
    ok : bool
        Whether R reaches the same loss at every tau, and builds no different model matrix.
    independent : bool
        Whether R fitted a model matrix that it had built itself.
    se_gap : float
        The largest relative difference between standard errors that both sides have.
    r_version : str
    """

    def __init__(self, fits: QuantileFits, reply: Reply, se: str, method: str) -> None:
        solutions, judgements, notes = [fit.solution for fit in fits], [], []
        for solution, coef in zip(solutions, reply.coef, strict=True):
            optimum = Optimum(fits.model.problem, solution)
            judgement = optimum.judge(coef)
            verdict, losses = explain(solution, judgement, "R")
            near = judgement.excess_loss <= _FN_TOLERANCE * optimum.typical_loss
            if judgement.verdict is Verdict.NOT_OPTIMAL and method == "fn" and near:
                judgement = judgement._replace(verdict=Verdict.ROUNDED)
                verdict = f"At tau = {solution.tau:.12g}: equal up to the accuracy of method fn."
            judgements.append(judgement)
            notes += [verdict, losses]

        ours = np.array([solution.coef for solution in solutions])
        errors = fits.summary(se).table["std_error"].to_numpy().reshape(ours.shape)
        with np.errstate(all="ignore"):
            gaps = np.abs(reply.std_errors / errors - 1.0)
        self.se_gap = float(np.fmax.reduce(gaps, axis=None))
        self.independent, self.r_version = reply.matrix in ("own", "relevelled"), reply.version
        notes += _about_errors(se, self.se_gap, errors, reply.se_failures)
        notes.append(_MATRIX_NOTES[reply.matrix].format(reply.detail))
        ok = reply.matrix != "differs" and all(j.verdict != Verdict.NOT_OPTIMAL for j in judgements)
        notes.append(f"Verdict: the fits of R and lpquant {'agree' if ok else 'differ'}.")

        columns = {"lpquant": ours, "r": reply.coef, "difference": reply.coef - ours}
        columns |= {"se_lpquant": errors, "se_r": reply.std_errors}
        title = f"Check against {reply.version}, method {method}"
        super().__init__(fits.model, solutions, judgements, columns, title, notes)
        self.ok = ok


@explains_misplaced
def check_with_r(
    formula: str,
    data: Any,
    tau: Tau = 0.5,
    *,
    se: str = "nid",
    method: str | None = None,
    rscript: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    **rows: Unpack[RowOptions],
) -> RCheck:
    """Fit the model with your own R and quantreg too, and compare the two.

    R gets the columns and the parsed formula as data, and builds its own model matrix.

    Parameters
    ----------
    formula, data, tau, **rows
        As in `rq`.
    se : {"nid", "iid", "ker"}
        The standard errors to compare.
    method : {"br", "fn"}, optional
        R's method. The default is "br", or "fn" above 50,000 rows.
    rscript : path, optional
        The default is the ``Rscript`` on PATH.
    timeout : float, optional
        The seconds that R may take. The default is 60, and more for a large problem.

    Returns
    -------
    RCheck

    Raises
    ------
    RError
        If R or quantreg is missing, or R fails or runs out of time.

    Examples
    --------
    >>> import shutil, lpquant as lq
    >>> if shutil.which("Rscript"):
    ...     assert check_with_r("foodexp ~ income", lq.datasets.engel(), [0.25, 0.75]).ok
    """
    taus = as_taus(tau)
    check_choice("To compare with R, se", se, ("nid", "iid", "ker"))
    if method is not None:
        check_choice("method", method, ("br", "fn"))
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    program, frame = find_rscript(rscript), as_frame(data)
    model = Model.from_formula(formula, frame, **rows)
    if model.frequencies is not None:
        raise InputError("R's rq has no frequencies. Repeat the rows, or give them as weights=.")
    fits = fit_model(model, taus)
    method = method or ("br" if model.nobs <= _MOST_ROWS_FOR_BR else "fn")
    seconds = timeout or 60.0 + model.X.size * len(taus) // 10_000

    with TemporaryDirectory(prefix="lpquant-") as name, Progress("Waiting for R"):
        folder = Path(name)
        write_request(folder / "request", model, frame, rows.get("weights"), taus, method, se)
        printed = run_script(program, folder, seconds)
        try:
            reply = read_reply(folder / "reply", len(taus), len(model.terms))
        except (OSError, ValueError, OverflowError) as error:
            said = f" It said: {printed}" if printed else ""
            raise RError(f"'{program}' ended without a result. Is it R's Rscript?{said}") from error
    if not np.isfinite(reply.coef).all():
        raise RError("R returned coefficients that are not finite, so there is nothing to compare.")
    return RCheck(fits, reply, se, method)


def _about_errors(se: str, gap: float, ours: Floats, failures: Sequence[str]) -> Iterator[str]:
    if gap <= _SE_TOLERANCE:
        yield f"The standard errors ({se}) agree: the largest relative gap is {gap:.1e}."
    elif gap > _SE_TOLERANCE:
        yield (
            f"The standard errors ({se}) differ: the largest relative gap is {gap:.2g}. R's depend "
            "on the units of the response and, with ties, on which optimum it finds."
        )
    for failure in dict.fromkeys(filter(None, failures)):
        yield f"R could not compute standard errors: {failure}"
    if np.isnan(ours).any():
        yield "lpquant cannot estimate some standard errors. The fit's summary() says why."
