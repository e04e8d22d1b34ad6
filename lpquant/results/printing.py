"""How a fit prints: its coefficients, with what a reader must know about them."""

import numpy as np
import pandas as pd

from lpquant.inputs.model import Model
from lpquant.report import Table
from lpquant.results.crossings import ADVICE_ON_CROSSINGS, crossing_note
from lpquant.results.protocol import Estimate, caveat_of, title_of

_MOST_TERMS, _LONG_TERM, _FIRST_COLUMNS = 100, 30, 3


def fit_table(fit: Estimate) -> Table:
    """A row for each term, and a column for each tau."""
    model = fit.model
    columns = [f"tau = {tau:.12g}" for tau in fit.taus] or ["estimate"]
    body = pd.DataFrame(fit.term_coefs.T, pd.Index(model.terms, name="term"), columns)
    # Counting the crossings reads all rows, which printing must not do if they are in files.
    found = crossing_note(fit) if model.in_memory else []
    crossings = [f"{note} {ADVICE_ON_CROSSINGS}" for note in found]
    notes = [*filter(None, [fit.quality]), *caveat_of(fit), *crossings, *fit.notes, *model.notes]
    shown, hidden = terms_to_print(model, "coef")
    return Table(body[shown], [title_of(fit, where=False), model.describe_rows()], hidden + notes)


def terms_to_print(model: Model, whole: str) -> tuple[np.ndarray, list[str]]:
    """Mark the terms to print, and say how many are not. A long term shows its first columns."""
    p = len(model.terms)
    shown = np.ones(p, bool)
    if p > _MOST_TERMS:
        for block in model.design.spec.blocks if model.design else ():
            shown[block.columns][_FIRST_COLUMNS:] = block.width <= _LONG_TERM
        if shown.sum() > _MOST_TERMS:
            shown &= np.cumsum(shown) <= _LONG_TERM
    note = f"{p - shown.sum():,} of the {p:,} coefficients are not shown: see .{whole}."
    return shown, [note] * (not shown.all())
