"""A saved fit with smooth terms. Its file adds each curve's knots, λ and degrees of freedom."""

from typing import Any

import numpy as np

from lpquant.inputs.smooth_model import Splines, layout_of
from lpquant.results.curves import Curves
from lpquant.results.saved import SavedFit
from lpquant.results.stored_covariance import matrix


class SavedCurves(Curves, SavedFit):
    """What `load` returns for a model with qss or ps."""

    saved_as = "curves"

    def _read_parts(self, parts: dict[str, Any]) -> int:
        assert self.model.design is not None
        linear, places = layout_of(self.model.design.spec)
        by_name, curves = {place.name: place for place in places}, parts["curves"]
        knots = [matrix([own["knots"]], 1, None)[0] for own in curves]
        if not all(own.size > 1 and (np.diff(own) > 0.0).all() for own in knots):
            raise ValueError("its knots are not in order")
        self.splines = Splines(linear, [by_name[own["name"]] for own in curves], knots)
        tables = (
            matrix([own[key] for own in curves], None, len(self.taus)) for key in ("lambda", "edf")
        )
        self._by_tau = dict(zip(self.taus, np.transpose([*tables], (2, 0, 1)), strict=True))
        return self.splines.columns[-1].stop

    def _smoothing(self) -> Any:
        return [self._by_tau[tau] for tau in self.taus]
