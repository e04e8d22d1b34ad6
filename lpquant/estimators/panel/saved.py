"""A fit with absorbed effects in a file: each level's effect, and which levels are linked."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.absorbed import Grouping, factor_name
from lpquant.design.stored import texts
from lpquant.estimators.panel.effects import WithEffects
from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.results.protocol import place_of
from lpquant.results.saved import SavedFit, SavedModel
from lpquant.results.stored_covariance import matrix


class SavedPanelModel(SavedModel):
    """It finds the levels of new rows as the model that was fitted does."""

    codes_of, labelled = AbsorbedModel.codes_of, AbsorbedModel.labelled

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(stored)
        assert self.design is not None
        self.absorbed = tuple(map(factor_name, self.design.spec.model.absorbed))
        groupings = tuple(
            Grouping(name, np.empty(0, int), pd.Index(texts(own["levels"]), "string", name=name))
            for name, own in zip(self.absorbed, stored["parts"]["factors"], strict=True)
        )
        self.design = replace(self.design, absorbed=groupings)
        components = {
            tuple(link["factors"]): [
                matrix([own], 1, len(groupings[f].levels))[0]
                for f, own in zip(link["factors"], link["components"], strict=True)
            ]
            for link in stored["parts"]["links"]
        }
        self.factors = SimpleNamespace(components=components)


class SavedPanelFit(SavedFit, WithEffects):
    """What `load` returns for absorbed effects. Their levels are named by text."""

    model: Any
    saved_as, model_class = "absorbed", SavedPanelModel

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(stored)
        factors, count = stored["parts"]["factors"], len(self.coefs)
        effects = [matrix(own["effects"], count, len(own["levels"])) for own in factors]
        self.effect_values = list(zip(*effects, strict=True))
        self.shrunk = [f for f, own in enumerate(factors) if own["shrunk"]]

    def row_effects(self, newdata: Any = None) -> Any:
        if newdata is None:
            self.model.require_rows("This", "Give it data")
        return super().row_effects(newdata)

    def __getitem__(self, tau: float) -> Any:
        one: Any = super().__getitem__(tau)
        one.effect_values = [self.effect_values[place_of(self, tau)]]
        return one
