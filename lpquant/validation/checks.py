"""A verdict on coefficients from any other tool."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lpquant.estimators.rq import Tau, fit_model
from lpquant.inputs.formulas import model_of
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions
from lpquant.report import Table
from lpquant.results.result import Result
from lpquant.solvers.solution import Solution
from lpquant.validation.coefficients import read_given
from lpquant.validation.verdict import Judgement, Optimum, Verdict

_MEANINGS = {
    Verdict.SAME: "the same optimum as lpquant's.",
    Verdict.OTHER: "another optimum. The problem has several, all with the same loss.",
    Verdict.ROUNDED: "equal to an optimum up to the digits given.",
    Verdict.NOT_OPTIMAL: "not optimal.",
}


class Check(Result):
    """Another tool's coefficients beside the exact ones, with a verdict.

    For several tau, each attribute but `ok` and `table` is a Series by tau.

    Attributes
    ----------
    verdict : Verdict
        "same optimum", "another optimum", "equal to the digits given" or "not optimal".
    optimal : bool
        False only for the last of these. Rounded coefficients pass, with an excess above zero.
    excess_loss : float
        The weighted check loss of the coefficients, less the minimum.
    coef_gap : float
        Their largest absolute difference from lpquant's.
    objective : float
        The minimum of the loss.
    ok : bool
        Whether the check passes at every tau.
    table : DataFrame
        The coefficients side by side, indexed by term, or by (tau, term) for several tau.
    """

    def __init__(
        self,
        model: Model,
        solutions: Sequence[Solution],
        judgements: Sequence[Judgement],
        columns: dict[str, Any],
        title: str,
        notes: Sequence[str],
    ) -> None:
        self._by_tau = by_tau = pd.DataFrame(
            {
                "objective": [solution.objective for solution in solutions],
                "excess_loss": [judgement.excess_loss for judgement in judgements],
                "coef_gap": [judgement.coef_gap for judgement in judgements],
                "verdict": [judgement.verdict.value for judgement in judgements],
            },
            pd.Index([solution.tau for solution in solutions], name="tau"),
        )
        optimal = (by_tau["verdict"] != Verdict.NOT_OPTIMAL).rename("optimal")
        self.ok = bool(optimal.all())
        self.tau, self.optimal, self.objective, self.excess_loss, self.coef_gap, self.verdict = (
            values if len(values) > 1 else values.tolist()[0]
            for values in (by_tau.index, optimal, *(by_tau[name] for name in by_tau))
        )
        index = pd.MultiIndex.from_product([by_tau.index, model.terms], names=["tau", "term"])
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index)
        assert model.design is not None
        heading = [f"{title}: {model.design.spec.formula}", model.describe_rows()]
        super().__init__(table if len(by_tau) > 1 else table.droplevel("tau"), heading, notes)

    def tidy(self) -> pd.DataFrame:
        """``tau``, ``term``, the table's columns, and the figures and verdict of each tau."""
        rows = self.table.reset_index()
        if "tau" not in rows:
            rows.insert(0, "tau", self.tau)
        return rows.join(self._by_tau, on="tau")

    def to_table(self) -> Table:
        """The side-by-side table for people, which writes the tidy rows as CSV and JSON."""
        return Table(self.table, self.heading, self.notes, digits=10, data=self.tidy())

    def __bool__(self) -> bool:
        return self.ok

    def _for_people(self) -> Table:
        return self.to_table()


@explains_misplaced
def check(
    formula: str, data: Any, coef: Any, tau: Tau | None = 0.5, **rows: Unpack[RowOptions]
) -> Check:
    """Say whether coefficients from any other tool minimise the check loss.

    Parameters
    ----------
    formula, data, **rows
        As in `rq`.
    coef : sequence, mapping, Series, DataFrame or path
        In the model's order, or by name in the spelling of R, statsmodels or Stata. A path is a
        CSV as R's ``write.csv`` writes it. A table may have one column for each tau. Numbers
        given as text keep their trailing zeros.
    tau : float, sequence of float or None
        None stands for the values that label the columns of `coef`, or 0.5 if none do.

    Returns
    -------
    Check

    Examples
    --------
    >>> import lpquant as lq
    >>> engel = lq.datasets.engel()
    >>> check("foodexp ~ income", engel, [81.48225, 0.56018]).verdict
    'equal to the digits given'
    >>> result = check("foodexp ~ income", engel, {"Intercept": 147.475, "income": 0.485})
    >>> result.optimal, round(result.excess_loss, 1)
    (False, 308.6)
    """
    model = model_of(formula, data, **rows)
    given, others = read_given(coef, model.terms, tau)
    fits = fit_model(model, [one.tau for one in given])
    solutions = fits.solutions
    judgements = [_judge(fit, one.coef, one.radii) for fit, one in zip(fits, given, strict=True)]
    theirs, ours = (np.array([one.coef for one in side]) for side in (given, solutions))
    columns = {"given": theirs, "lpquant": ours, "difference": theirs - ours}
    notes = [line for pair in zip(solutions, judgements, strict=True) for line in explain(*pair)]
    if others:
        notes.append(f"Not checked: the coefficients for tau = {', '.join(map(str, others))}.")
    return Check(model, solutions, judgements, columns, "Check of coefficients", notes)


def _judge(fit: Any, coef: Any, radii: Any) -> Judgement:
    if not fit.model.absorbed:
        return Optimum(fit.model.problem, fit.solution).judge(coef, radii)
    from lpquant.validation.slopes import judge_slopes

    return judge_slopes(fit, coef, radii)


def explain(solution: Solution, judgement: Judgement, whose: str = "given") -> list[str]:
    """The verdict at one tau in words, and the two losses."""
    minimum, excess = solution.objective, judgement.excess_loss
    losses = f"Check loss: {minimum + excess:.12g} ({whose}), {minimum:.12g} (lpquant)."
    if judgement.verdict in (Verdict.ROUNDED, Verdict.NOT_OPTIMAL):
        share = f", or {100 * excess / minimum:.3g}% of the minimum" if minimum else ""
        losses += f" The excess is {excess:.4g}{share}."
    verdict = f"At tau = {solution.tau:.12g}: {_MEANINGS[judgement.verdict]}"
    if judgement.too_coarse:
        verdict += " An optimum rounds to these numbers, but they have too few digits to tell."
    return [verdict, losses]
