"""How a fit prints: its coefficients, with what a reader must know about them."""

import pandas as pd

from lpquant.report import Table
from lpquant.results.crossings import ADVICE_ON_CROSSINGS, crossing_note
from lpquant.results.protocol import Estimate, caveat_of, title_of


def fit_table(fit: Estimate) -> Table:
    """A row for each term, and a column for each tau."""
    model = fit.model
    columns = [f"tau = {tau:.12g}" for tau in fit.taus] or ["estimate"]
    body = pd.DataFrame(fit.coefs.T, pd.Index(model.terms, name="term"), columns)
    # Counting the crossings reads all rows, which printing must not do if they are in files.
    found = crossing_note(fit) if model.in_memory else []
    crossings = [f"{note} {ADVICE_ON_CROSSINGS}" for note in found]
    notes = [*filter(None, [fit.quality]), *caveat_of(fit), *crossings, *fit.notes, *model.notes]
    return Table(body, [title_of(fit, where=False), model.describe_rows()], notes)
