"""SPSS and SAS files, through pyreadstat."""

import io
import re

import pandas as pd

from lpquant.data.layout import Request
from lpquant.data.typed import as_dates, with_labels
from lpquant.errors import FileError, import_extra

_DAY = 86_400
# The display formats that mark a number as a date. A time of day stays a number of seconds.
_SPSS_DATES = {"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR": ("1582-10-14", 1)}
_SAS_DATES = {
    r"(DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601D[TNZX]|NLDATM[A-Z]*|DT[A-Z]+)": ("1960-01-01", 1),
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|MONYY|YYMON|YEAR|JULIAN"
    r"|WEEKDAT[EX]|WORDDAT[EX]|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX))": ("1960-01-01", _DAY),
}


def read_spss(content: bytes, request: Request) -> pd.DataFrame:
    """The values that the file declares missing, such as 99 for "refused", are missing."""
    return _read("read_sav", "spss", content, request.encoding, _SPSS_DATES)


def read_sas(content: bytes, request: Request) -> pd.DataFrame:
    is_transport = content.startswith(b"HEADER RECORD")
    if is_transport and len(re.findall(rb"HEADER RECORD\*{7}MEMB", content)) > 1:
        raise FileError("It holds several data sets. Export the one you need to a file of its own.")
    reader = "read_xport" if is_transport else "read_sas7bdat"
    return _read(reader, "sas", content, request.encoding, _SAS_DATES)


def _read(
    reader: str, extra: str, content: bytes, encoding: str | None, dates: dict[str, tuple[str, int]]
) -> pd.DataFrame:
    read = getattr(import_extra("pyreadstat", extra), reader)
    try:
        # pyreadstat knows fewer formats of dates, and makes a Python object of each value.
        frame, about = read(
            io.BytesIO(content), encoding=encoding, disable_datetime_conversion=True
        )
    except UnicodeError as error:
        raise FileError("Its text is not UTF-8. Give its --encoding, such as latin1.") from error
    for name, format in about.original_variable_types.items():
        for pattern, (origin, seconds_each) in dates.items():
            if re.fullmatch(f"(?:{pattern})[0-9.]*", format or "", re.IGNORECASE):
                frame[name] = as_dates(frame[name], origin, seconds_each)
    return with_labels(frame.replace("", None), about.variable_value_labels)
