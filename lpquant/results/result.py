"""A frame of results that prints itself with its heading and notes."""

from collections.abc import Sequence

import pandas as pd

from lpquant.report import Table


class Result:
    """A table of results.

    Attributes
    ----------
    table : DataFrame
    heading, notes : tuple of str
        What was computed, and what the reader should know, such as why a value is NaN.
    """

    def __init__(self, table: pd.DataFrame, heading: Sequence[str], notes: Sequence[str]) -> None:
        self.table = table
        self.heading = tuple(heading)
        self._notes = tuple(notes)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    def tidy(self) -> pd.DataFrame:
        """The table with its index as columns."""
        return self.table.reset_index()

    def to_table(self) -> Table:
        """The tidy rows with the heading and notes, ready to write in any format."""
        return Table(self.tidy(), self.heading, self.notes)

    def to_text(self) -> str:
        """Write plain text."""
        return self._for_people().to_text()

    def to_markdown(self) -> str:
        """Write a Markdown pipe table."""
        return self._for_people().to_markdown()

    def to_html(self) -> str:
        """Write an HTML fragment."""
        return self._for_people().to_html()

    def to_latex(self, label: str | None = None, **options: float) -> str:
        """Write a LaTeX float, as `Table.to_latex` does. The document must load booktabs."""
        return self._for_people().to_latex(label, **options)

    def to_csv(self) -> str:
        """Write the tidy rows as CSV, at full precision."""
        return Table(self.tidy()).to_csv()

    def to_json(self) -> str:
        """Write the tidy rows as a JSON list of objects."""
        return Table(self.tidy()).to_json()

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _for_people(self) -> Table:
        return Table(self.table, self.heading, self.notes)
