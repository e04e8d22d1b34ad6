"""Find the table among a file's rows: its header, its columns' names and its end."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import pandas as pd

from lpquant.data.numbers import DATE, as_integers, looks_numeric
from lpquant.errors import FileError, InputError

HEADER_ROWS = 200
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}
_ROW_NAME_HEADERS = ("", "Unnamed: 0", "rownames", "row.names", "...1")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


class NoRows(FileError):
    """A file holds no rows of data, which among many files is no error."""


@dataclass
class Request:
    """The arguments of `read_table`, with the labels among the `wanted` columns."""

    wanted: Any = None
    all_columns: bool = False
    labels: Iterable[str] = ()
    text: Iterable[str] = ()
    header: bool = True
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    row_numbers: bool = False

    def __post_init__(self) -> None:
        self.all_columns = self.all_columns or self.wanted is None
        wanted, self.labels, self.text = (
            [names] if isinstance(names, str) else list(map(str, () if names is None else names))
            for names in (self.wanted, self.labels, self.text)
        )
        self.wanted = list(dict.fromkeys([*wanted, *self.labels]))
        sep = self.sep = _SEPARATOR_NAMES.get(str(self.sep), self.sep)
        if sep is not None and (len(str(sep).encode()) != 1 or sep in ('"', "\r", "\n")):
            raise InputError(f"--sep must be one character, 'tab' or 'space', not {sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")

    def uses(self, name: str) -> bool:
        return self.all_columns or bool(count_matches([name], self.wanted))


def choose_table(titles: list[str], top_rows: Callable[[str], Rows], request: Request) -> str:
    """The sheet that was asked for, or else the one with most of the wanted names."""
    if (sheet := request.sheet) is not None:
        known = {str(n): title for n, title in enumerate(titles, 1)}
        known |= {title.casefold(): title for title in titles} | {title: title for title in titles}
        if found := known.get(str(sheet), known.get(str(sheet).casefold())):
            return found
        raise FileError(f"It has no sheet {sheet!r}. Give --sheet one of {titles}, or 1, 2, ...")
    filled = {title: top for title in titles if any(map(any, top := top_rows(title)))}
    matches = {t: max(count_matches(row, request.wanted) for row in filled[t]) for t in filled}
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise FileError(f"The data could be in any of {best}. Choose one with --sheet.")
    return (best or titles)[0]


def count_matches(cells: Sequence[str], wanted: Iterable[str]) -> int:
    """How many of the wanted names are among the cells."""
    return len(set(map(_key, wanted)) & set(map(_key, cells))) if wanted else 0


def find_header(rows: Rows, wanted: Sequence[str], comments: Sequence[int] = ()) -> int:
    """The row with most of the wanted names; failing that, the fullest one above the numbers."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise NoRows("It is empty.")
    numeric = [any(map(looks_numeric, row)) for row in rows]
    width = max(Counter(filter(None, filled)).items(), key=lambda pair: pair[::-1])[0]
    first = next((n for n in range(len(rows)) if numeric[n] and filled[n] >= width), None)
    # A lone cell is a title, unless the empty cell above R's row names comes before it.
    above = [
        n for n in range(len(rows))[:first] if filled[n] + (rows[n][:1] == [""]) >= min(width, 2)
    ]
    # Of equally full rows, the one after a blank row is the header.
    block = list(accumulate(count == 0 and first is not None for count in filled))
    # A comment is the header only if it is the last with a name for each column, as NumPy's is.
    claims = [
        (not numeric[n], count * (count == width), block[n], 0, n)
        if n in comments
        else (not numeric[n], count, block[n], 1, -n)
        for n, count in enumerate(filled)
    ]
    likely = max(above, key=claims.__getitem__, default=first)
    merits = [(count_matches(row, wanted), n == likely, filled[n]) for n, row in enumerate(rows)]
    return merits.index(max(merits))


def is_data(cells: Sequence[str]) -> bool:
    """Whether a row holds only numbers, and so cannot be a header."""
    return all(looks_numeric(cell) for cell in cells if cell.strip())


def as_table(body: pd.DataFrame, header: Sequence[str], request: Request) -> pd.DataFrame:
    """Put the header on the rows, leaving out empty columns and R's row names."""
    names = [" ".join(cell.split()) for cell in header]
    used = [n for n, name in enumerate(names) if name or body[n].notna().any()]
    if len(used) > 1 and names[used[0]] in _ROW_NAME_HEADERS and _names_rows(body[used[0]]):
        used = used[1:]
    names = match_names([names[n] or f"V{n + 1}" for n in used], request)
    return trim_rows(body[used].set_axis(names, axis=1))


def _names_rows(column: pd.Series) -> bool:
    """R's row names are distinct. pandas' row numbers repeat if stacked, and its dates are data."""
    cells = column.dropna()
    if len(cells) and re.fullmatch(DATE, str(cells.iloc[0])):
        return False
    return cells.is_unique or (cells.dtype.kind in "if" and bool((cells % 1 == 0).all()))


def match_names(names: Sequence[str], request: Request) -> list[str]:
    """Spell the wanted columns as the caller does, and number the repeats among the others."""
    renamed, wanted = list(names), request.wanted
    for name in wanted:
        alike = [
            n for n, cell in enumerate(names) if cell not in wanted and _key(cell) == _key(name)
        ]
        places = [n for n, cell in enumerate(names) if cell == name]
        places = places or [n for n in alike if len(names[n]) == len(name)] or alike
        if len(places) > 1:
            rivals = " and ".join(repr(names[n]) for n in places)
            raise FileError(f"The columns {rivals} could each be {name!r}. Rename one.")
        if places:
            renamed[places[0]] = name
    seen: Counter[str] = Counter()
    for place, name in enumerate(renamed):
        if seen[name]:
            if request.all_columns:
                raise FileError(f"Two columns are named {name!r}. Rename one.")
            renamed[place] = f"{name}.{seen[name]}"
        seen[name] += 1
    return renamed


def trim_rows(body: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows and the notes below the table, and refuse a closing row of totals."""
    has_gaps = all(column.hasnans for _, column in body.items())  # else no row is empty
    kept = _without_gaps(body) if has_gaps else body
    if kept.empty:
        raise NoRows("It has a header but no rows of data.")
    for _, column in kept.items():
        last = str(column.iloc[-1]).strip()
        if _SUMMARY.fullmatch(last) and (column == column.iloc[-1]).sum() == 1:
            raise FileError(f"Row {kept.index[-1]} is a summary ({last!r}), not data. Delete it.")
    # The empty rows made floats of whole numbers.
    return as_integers(kept, list(kept)) if len(kept) < len(body) else kept


def _without_gaps(body: pd.DataFrame) -> pd.DataFrame:
    filled = body.notna().sum(axis=1)
    kept, full = body[filled > 0], filled.index[filled > 1]
    # Notes are lone cells of text, set off from the table by an empty row.
    if len(full) and full[-1] + 1 not in kept.index:
        notes = kept.loc[full[-1] + 1 :].to_numpy(dtype=object)
        if not any(looks_numeric(str(note)) for note in notes[pd.notna(notes)]):
            return kept.loc[: full[-1]]
    return kept


@lru_cache(maxsize=2**15)
def _key(name: str) -> str:
    """A name as R's make.names would spell it, in one case and with one dot for several."""
    dotted = re.sub(r"\W+", ".", unicodedata.normalize("NFC", name.strip())).casefold()
    return f"x{dotted}" if re.match(r"[0-9_]|\.", dotted) else dotted
