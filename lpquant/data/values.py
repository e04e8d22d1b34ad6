"""Give each column of text its type: numbers, logicals, dates or levels."""

from functools import cached_property

import numpy as np
import pandas as pd

from lpquant.data.layout import Request
from lpquant.data.numbers import DATE, DAY, LONG, NUMBER_LIKE, parse_numbers
from lpquant.errors import FileError

MISSING = ["", ".", "NA", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NULL", "null", r"\N"]
MISSING += [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]  # Stata's extended codes
_QUANTITY = NUMBER_LIKE.pattern + "[^0-9]{0,5}"  # perhaps with a short unit or mark, as in 12 kg
_NO_CENTURY = rf"{DAY}[0-9][0-9](?:[ T].*)?"
_DATE = rf"(?:{DATE}|.{{0,30}}\b[A-Za-z]{{3,9}}\b.{{0,30}}[0-9]{{4}})"
_OFFSET = r":[0-9.]+ ?(Z|[-+][0-9]{2}:?(?:[0-9]{2})?)$"
_DATE_FORMATS = ["%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y"]
_DATE_FORMATS += ["%B %d, %Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]
_MOST_QUANTITY_LEVELS = 20
_AS_LABELS = "If the column holds labels, use it in factor(), or name it in labels=."


class _TextColumn:
    """A column held as its distinct cells, so that each is parsed once."""

    def __init__(self, name: str, column: pd.Series) -> None:
        self.name, self.rows = name, column.index
        self.codes, distinct = pd.factorize(column)
        cells = pd.Series(distinct).astype(str).str.strip()
        if cells.str.contains("[^ -~]").any():  # An accent may be stored in its letter or after it.
            cells = cells.str.normalize("NFC")
        self.cells = cells[~cells.isin(MISSING)]
        held = enumerate(distinct if distinct.dtype == object else ())
        # The cells that a workbook holds as numbers are not parsed.
        stored = {n: float(repr(c)) for n, c in held if type(c) in (int, float)}
        self.stored = pd.Series(stored, dtype=float)

    @cached_property
    def readings(self) -> dict[str, pd.Series]:
        """The cells as numbers, under each decimal mark."""
        written = self.cells.drop(self.stored.index)
        return {m: pd.concat([parse_numbers(written, m), self.stored]).sort_index() for m in ".,"}

    @cached_property
    def own_mark(self) -> str | None:
        """The decimal mark that reads more cells than the other does."""
        lead = self.readings["."].count() - self.readings[","].count()
        return "." if lead > 0 else "," if lead < 0 else None

    def spread(self, values: pd.Series) -> pd.Series:
        return values.reindex(self.codes).set_axis(self.rows)

    def error(self, culprits: pd.Series, problem: str) -> FileError:
        cell = culprits.idxmax()
        row = self.rows[np.argmax(self.codes == cell)]
        return FileError(f"Column {self.name!r}, row {row}: {self.cells[cell][:60]!r} {problem}")


def convert_columns(frame: pd.DataFrame, request: Request, parsed_mark: str | None) -> pd.DataFrame:
    """Type the text columns. Doubt is an error in a wanted column; elsewhere it stays text.

    ``parsed_mark`` is the decimal mark with which the columns of floats were read from text.
    """
    labels, sep = request.labels, request.sep
    strict = set(frame if request.all_columns else request.wanted)
    texts = [_TextColumn(str(name), c) for name, c in frame.items() if c.dtype.kind == "O"]
    # The marks that other columns prove. An unused "1,2" may be a list, except among semicolons.
    witnesses = [t for t in texts if (sep == ";" or t.name in strict) and t.name not in labels]
    proven = {t.own_mark for t in witnesses if t.own_mark and not t.readings[t.own_mark].hasnans}
    floats = (c for name, c in frame.items() if c.dtype.kind == "f" and name not in labels)
    has_fractions = ((column > np.floor(column)).any() for column in floats)
    if parsed_mark and (texts or parsed_mark == ",") and any(has_fractions):
        proven.add(parsed_mark)

    converted = frame.copy(deep=False)
    if sep and proven == {","}:
        converted.attrs["decimal"] = ","  # It holds for the other files of a folder too.
    for text in texts:
        values = text.cells
        try:
            if text.name not in request.text:
                mark = request.decimal or text.own_mark or _shared_mark(text, proven, sep)
                values = _typed(text, mark, text.name in labels)
        except FileError:
            if text.name in strict and text.name not in labels:
                raise
        converted[text.name] = text.spread(values)
    return converted


def _shared_mark(text: _TextColumn, proven: set[str], sep: str | None) -> str:
    """The decimal mark for a column that does not show its own."""
    point, comma = text.readings["."], text.readings[","]
    differ = (point != comma) & point.notna() & comma.notna()
    if not differ.any():
        return "."
    has_commas = text.cells[differ].str.contains(",").any()
    if len(proven) == 1 and (has_commas or sep == ";"):
        return next(iter(proven))
    if not has_commas and sep != ";" and "," not in proven:
        return "."
    first = differ.idxmax()
    raise text.error(
        differ,
        f"could be {point[first]:g} or {comma[first]:g}. "
        "Give the decimal mark: --decimal . for the first, --decimal , for the second.",
    )


def _typed(text: _TextColumn, mark: str, is_label: bool) -> pd.Series:
    cells, numbers = text.cells, text.readings[mark]
    if numbers.notna().all():
        if not numbers.abs().max() >= LONG:
            return numbers.astype("int64") if (numbers % 1 == 0).all() else numbers
        if is_label or not cells.str.fullmatch("[-+]?[0-9]+").all():
            return cells if is_label else numbers
        whole = pd.Series([int(cell) for cell in cells], cells.index)  # Python's, beyond 64 bits
        return whole if whole.dtype == object else whole.convert_dtypes()
    if cells.str.lower().isin(["true", "false"]).all():
        return cells.str.lower() == "true"
    if is_label:
        return cells
    if cells.isin(["T", "F"]).all():  # as in R's read.csv
        return cells == "T"
    numeric = text.readings["."].notna() | text.readings[","].notna()
    if len(cells) > _MOST_QUANTITY_LEVELS:
        numeric |= cells.str.fullmatch(_QUANTITY) & ~cells.str.fullmatch(_DATE)
    if numeric.mean() > 0.5 or (numeric.any() and text.spread(numeric).dropna().mean() >= 0.5):
        raise text.error(
            numbers.isna(),
            f"is not a number with the decimal mark {mark!r}, in a column of numbers. "
            f"Correct it, or write NA if it is missing. {_AS_LABELS}",
        )
    return _dates(text) if cells.str.fullmatch(_DATE).mean() > 0.5 else cells


def _dates(text: _TextColumn) -> pd.Series:
    remedy = f"Write dates as 2024-12-31. {_AS_LABELS}"
    if (short := text.cells.str.fullmatch(_NO_CENTURY)).any():
        raise text.error(short, f"has no century. {remedy}")
    cells = text.cells.str.replace(" UTC$", "Z", regex=True)
    offsets = cells.str.extract(_OFFSET, expand=False)
    if 0 < offsets.count() < len(offsets):
        raise text.error(offsets.isna(), "has no offset from UTC, unlike others. Add it.")
    zone = pd.Timestamp(f"2000-01-01T00:00{offsets.iloc[0]}").tz if offsets.nunique() == 1 else None

    def read(format: str) -> pd.Series:
        dates = pd.to_datetime(cells, format=format, errors="coerce", utc=True)
        return dates if offsets.nunique() > 1 else dates.dt.tz_convert(zone)

    if not (iso := read("ISO8601")).hasnans:
        return iso
    readings = [iso, *map(read, _DATE_FORMATS)]
    best = max(readings, key=pd.Series.count)
    if best.isna().all() and text.cells.str.contains("[A-Za-z]{3}").all():
        return text.cells  # Labels such as "Spring 2020".
    if best.isna().any():
        raise text.error(best.isna(), f"is not a date that can be read. {remedy}")
    for rival in readings:
        if rival.notna().all() and (rival != best).any():
            raise text.error(rival != best, f"could have its day or its month first. {remedy}")
    return best
