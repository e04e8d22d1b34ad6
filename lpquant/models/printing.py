"""How a quantile fit prints: its coefficients, with what a reader must know about them."""

from typing import Any

from lpquant.models.crossings import crossing_note
from lpquant.models.fits import QuantileFits
from lpquant.models.tables import not_unique
from lpquant.report import Table


def fit_table(result: Any) -> Table:
    """The coefficients of a fit at one tau or several."""
    several = isinstance(result, QuantileFits)
    fits = result if several else QuantileFits([result])
    design = fits.model.design
    heading = ["Quantile regression" + (f": {design.spec.formula}" if design else "")]
    dropped = f", {fits.dropped:,} dropped for missing values" if fits.dropped else ""
    heading.append(f"{fits.nobs:,} rows used{dropped}")
    body = fits.coef.rename(columns=lambda tau: f"tau = {tau:.12g}").rename_axis(
        index="term", columns=None
    )
    notes = ["Check loss: " + ", ".join(f"{fit.objective:.8g}" for fit in fits)]
    notes += not_unique(fits)
    # Counting the crossings reads all rows, which printing must not do if they are in files.
    if several and fits.model.problem.in_memory and (crossing := crossing_note(fits)):
        notes.append(crossing)
    notes += [*getattr(result, "notes", []), *fits.model.notes]
    return Table(body.reset_index(), heading, notes)
