"""A fit that was loaded from a file. It has coefficients and errors, but no rows."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design import Design
from lpquant.design.stored import restore_spec, texts
from lpquant.errors import InputError
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.methods import Family, Method
from lpquant.inputs.model import Model, OfRows
from lpquant.results.crossings import crossings
from lpquant.results.fit import Fit
from lpquant.results.protocol import place_of
from lpquant.results.stored_covariance import matrix, restore_covariance
from lpquant.runtime.floats import Floats

_NO_ERRORS = Variance.unavailable("the model was saved with errors=False")
_FOR_TERMS = (
    "This test uses the saved errors, which were chosen for single terms. The fit itself chooses "
    "them for the hypothesis, and is the safer with few rows or many restrictions."
)


class SavedModel(Model):
    """The names and the encoding of a model whose rows are gone."""

    in_memory = False

    def __init__(self, stored: dict[str, Any]) -> None:
        self._terms, self._rows = texts(stored["terms"]), stored["rows"]
        self._counts = int(self._rows["used"]), int(self._rows["dropped"])
        self._description = str(self._rows["description"])
        X, none = np.empty((0, len(self._terms))), np.empty(0)
        super().__init__(X, none, None, self._terms if stored["named"] else None, None)
        self.intercept = None if stored["intercept"] is None else int(stored["intercept"])
        if self._rows["weighted_by"] is not None:
            self.weights, self.weights_name = none, str(self._rows["weighted_by"])
        if stored["formula"] is not None:
            spec = restore_spec(stored["formula"])
            columns = texts(stored["parts"].get("columns", stored["terms"]))
            if tuple(spec.terms[j] for j in spec.linear_columns) != columns:
                raise ValueError("its formula does not give its terms")
            self.X = X = np.empty((0, len(spec.terms)))
            frame = pd.DataFrame(columns=list(spec.columns))
            self.design = Design(X, none, None, None, frame.index, 0, spec, frame, None)

    @property
    def nobs(self) -> int:
        return self._counts[0]

    @property
    def dropped(self) -> int:
        return self._counts[1]

    def describe_rows(self) -> str:
        return self._description

    def require_rows(self, what: str, remedy: str = "Fit the model again") -> None:
        raise InputError(f"{what} needs rows, and a saved model has none. {remedy}.")

    def map_rows(self, function: OfRows, newdata: Any = None, weightless: bool = True) -> Any:
        if newdata is None:
            self.require_rows("This", "Give it data")
        return super().map_rows(function, newdata)


class SavedFit(Fit):
    """What `load` returns. It predicts, summarises and tests with the errors that were saved."""

    saved_as = "linear"
    model_class: type[SavedModel] = SavedModel

    def __init__(self, stored: dict[str, Any]) -> None:
        self.model, self.label = self.model_class(stored), str(stored["label"])
        self.taus, self.several = tuple(map(float, stored["taus"])), bool(stored["several"])
        count, p = max(len(self.taus), 1), self._read_parts(stored["parts"])
        self.coefs = matrix(stored["coefficients"], count, p)
        if self.taus and not (np.diff([0.0, *self.taus, 1.0]) > 0.0).all():
            raise ValueError("its values of tau are not in order between 0 and 1")
        if not (self.taus if self.several else count == 1):
            raise ValueError("its values of tau do not match its number of fits")
        self._optimum, self._quality = texts([stored["optimum"], stored["quality"]])
        self._notes = texts(stored["notes"])
        self._measures = [dict(stored["measures"][k]) for k in range(count)]
        self._covariance = Covariance([_NO_ERRORS] * count, self.nobs, ["none"] * count, "none")
        if stored["covariance"] is not None:
            self._covariance = restore_covariance(stored["covariance"], self.taus, p)
        title, names = "a model whose errors were fixed when it was saved", {"auto": "as saved"}
        used = set(self._covariance.methods) - {"auto"}
        self.family = Family(
            title, names, "auto", dict.fromkeys(used, "auto") if len(used) == 1 else {}
        )

    def _read_parts(self, parts: dict[str, Any]) -> int:
        """Read what a kind of file adds, and return the number of coefficients."""
        return len(self.model.terms)

    def covariance(self, method: Method, cluster: Any) -> Covariance:
        if cluster is not None:
            self.model.require_rows("cluster", "Give cluster when you save it")
        if not method.tested:
            return self._covariance
        variances = [_for_tests(own, method) for own in self._covariance.variances]
        return replace(self._covariance, variances=variances)

    @property
    def tau(self) -> Any:
        return self.taus if self.several else (self.taus or [None])[0]

    @property
    def optimum(self) -> str:
        return self._optimum

    @property
    def quality(self) -> str:
        return self._quality

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def measures(self) -> list[dict[str, object]]:
        return [{k: np.nan if v is None else v for k, v in own.items()} for own in self._measures]

    def crossings(self, newdata: Any = None) -> pd.DataFrame:
        """The rows at which a higher quantile is predicted below a lower one."""
        return crossings(self, newdata)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw each coefficient against tau. The other plots show the data."""
        if kind in ("curves", "fitted"):
            self.model.require_rows(f"A plot of kind {kind!r}", "Draw what predict() gives")
        return super().plot(kind or "coefficients", **options)

    def __getitem__(self, tau: float) -> "SavedFit":
        if not self.several:
            raise InputError("This model has one fit only, so there is none to pick by tau.")
        k, one = place_of(self, tau), copy(self)
        own = slice(k, k + 1)
        one.taus, one.coefs, one.several = self.taus[own], self.coefs[own], False
        one._measures, one._quality = self._measures[own], ""
        one._covariance = self._covariance.at(k)
        return one

    def __iter__(self) -> Any:
        return (self[tau] for tau in self.taus)


def _for_tests(variance: Variance, method: Method) -> Variance:
    """Each hypothesis takes the fewest degrees of freedom of any of its restrictions."""
    dfs: list[Floats | None] = [variance.df_of(own) for own in method.tested]
    df = None if variance.df is None else np.array([np.min(own) for own in dfs])  # type: ignore[arg-type]
    return replace(variance, df=df, notes=[*variance.notes, _FOR_TERMS])
