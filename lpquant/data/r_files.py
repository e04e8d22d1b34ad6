"""R's .rds and .RData files, through rdata, which parses them and runs nothing."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lpquant.data.layout import Request, choose_table
from lpquant.data.typed import as_dates, with_labels
from lpquant.errors import FileError, import_extra

_INTEGER64_NA = np.iinfo(np.int64).min


class _Classed(NamedTuple):
    """An R object that has a class, as it is stored."""

    value: Any
    attributes: Mapping[str, Any]

    def inherits(self, *classes: str) -> bool:
        return any(name in classes for name in self.attributes["class"])


class _EveryClass(dict[Any, Any]):
    """rdata warns of each class that it has no constructor for, such as a tibble's."""

    def get(self, name: Any, default: Any = None) -> Any:
        return _Classed


def read_r(content: bytes, request: Request) -> pd.DataFrame:
    """The file's data frame; of several, the one that has the wanted columns."""
    rdata = import_extra("rdata", "r")
    is_workspace = content.startswith(b"RD")
    try:
        parsed = rdata.parser.parse_data(content, extension=".rda" if is_workspace else ".rds")
    except (ValueError, NotImplementedError, KeyError) as error:
        raise FileError(
            f"It is damaged, or holds an object that only R can read, such as a glm ({error}). "
            "Save the data frame alone with saveRDS()."
        ) from error
    encoding = request.encoding or parsed.extra.encoding or "utf-8"
    convert = partial(
        rdata.conversion.convert, constructor_dict=_EveryClass(), default_encoding=encoding
    )

    def named(pairs: Any) -> dict[str, Any]:
        found = {}
        while pairs is not None and pairs.info.type.name == "LIST":
            found[convert(pairs.tag)], pairs = pairs.value
        return found

    # Only data frames are converted: rdata fails on a workspace's functions and some of its models.
    objects = named(parsed.object) if is_workspace else {"data": parsed.object}
    attributes = {name: named(own.attributes) for name, own in objects.items()}
    names = {
        name: list(convert(own["names"]))
        for name, own in attributes.items()
        if "class" in own and "data.frame" in convert(own["class"])
    }
    if not names:
        raise FileError("It holds no data frame. In R, save as.data.frame() of your data.")
    chosen = convert(objects[choose_table(list(names), lambda name: [names[name]], request)])
    if len(chosen.value) < len(chosen.attributes["names"]):
        raise FileError("Two of its columns have the same name. Rename one.")
    columns = {str(name): own for name, own in chosen.value.items()}
    frame = pd.DataFrame({name: _column(own) for name, own in columns.items()})
    return with_labels(frame, {name: _value_labels(own) for name, own in columns.items()})


def _column(stored: Any) -> Any:
    if not isinstance(stored, _Classed):
        return _vector(stored)
    if stored.inherits("data.frame", "POSIXlt"):
        return _vector(list(zip(*map(_column, stored.value.values()), strict=False)))
    values, attributes = _vector(stored.value), stored.attributes
    if stored.inherits("factor"):
        levels = pd.Series(np.asarray(attributes["levels"], dtype=object))
        cells = levels.reindex(values - 1).to_numpy()
        return pd.Categorical(cells, levels.dropna().tolist(), stored.inherits("ordered"))
    if stored.inherits("Date"):
        return as_dates(values, "1970-01-01", 86_400)
    if stored.inherits("POSIXct"):
        moments = pd.Series(as_dates(values, "1970-01-01", 1)).dt.tz_localize("UTC")
        return moments.dt.tz_convert(str(attributes.get("tzone", [""])[0]) or "UTC")
    if stored.inherits("integer64"):  # bit64 keeps whole numbers in the bits of doubles.
        whole = np.array(stored.value).view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == _INTEGER64_NA)
    # What haven's read_sav(user_na = TRUE) declares missing.
    values = values.mask(values.isin(np.asarray(attributes.get("na_values", []))))
    if "na_range" in attributes:
        values = values.mask(values.between(*np.asarray(attributes["na_range"])))
    return values


def _vector(values: Any) -> pd.Series:
    if isinstance(values, dict | list):
        return pd.Series(
            list(values.values() if isinstance(values, dict) else values), dtype=object
        )
    array = np.ma.asarray(getattr(values, "values", values))  # A named vector is an xarray.
    if array.size > len(array):  # A matrix of several columns is refused only if it is used.
        return _vector(array.tolist())
    array = array.ravel()
    cells = pd.Series(array.data.astype(np.int64) if array.dtype.kind == "i" else array.data)
    return cells.mask(cells.isna() | np.ma.getmaskarray(array))  # NumPy warns of R's own NaN.


def _value_labels(stored: Any) -> dict[Any, str]:
    """Those that haven keeps from a Stata or SPSS file."""
    if not (isinstance(stored, _Classed) and stored.inherits("haven_labelled", "labelled")):
        return {}
    labels: Any = stored.attributes.get("labels")
    return {v: str(k) for k, v in labels.to_pandas().items()} if hasattr(labels, "dims") else {}
