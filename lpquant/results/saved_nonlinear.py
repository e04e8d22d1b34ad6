"""A nonlinear fit that was loaded from a file."""

from typing import Any

from lpquant.design.curves import FormulaCurve
from lpquant.results.saved import SavedFit


class SavedNonlinear(SavedFit):
    """Its curve is parsed again from the formula's text."""

    saved_as = "nonlinear"

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(stored)
        self._parts = stored["parts"]
        curve = FormulaCurve(self._parts["curve"], self.model.terms)
        if (curve.parameters, curve.design_formula) != (
            self.model.terms,
            stored["formula"]["text"],
        ):
            raise ValueError("its curve does not give its parameters and columns")
        self.predict_rows, self.model.stated = curve, curve.stated  # type: ignore[method-assign]

    def saved_parts(self) -> dict[str, Any]:
        return self._parts
