"""What every fit with absorbed effects has: the effects, and their part in predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lpquant.design.absorbed import level_texts
from lpquant.estimators.linear import Unconstrained
from lpquant.inference.clusters import Clusters
from lpquant.inference.covariance import Covariance, Variance
from lpquant.inference.estimate import no_covariance
from lpquant.inference.methods import Method
from lpquant.inputs.absorbed import AbsorbedModel
from lpquant.results.fit import Fit
from lpquant.runtime.floats import Floats
from lpquant.solvers.sparse.problem import SparseProblem


class WithEffects(Fit):
    """`coefs` are the slopes. For each fit, `effect_values` has an array for each factor."""

    model: AbsorbedModel
    effect_values: Sequence[Sequence[Floats]]
    # The positions of the factors whose effects are penalised.
    shrunk: Sequence[int] = ()

    @property
    def effects(self) -> dict[str, Any]:
        """Each absorbed factor's effects by level: a Series, or a frame with a column for each tau.

        The first factor holds the intercept. Each later one is zero at its first level, or where
        the factors are not all connected, at its first level in each component.
        """
        names = self.taus or ["OLS"]
        each = list(map(self.model.labelled, self.effect_values, names))
        if not self.several:
            return each[0]
        return {
            factor: pd.concat([own[factor] for own in each], axis=1).rename_axis(columns="tau")
            for factor in self.model.absorbed
        }

    def row_effects(self, newdata: Any = None) -> Floats:
        free = [f for f in range(len(self.model.absorbed)) if f not in self.shrunk]
        codes = self.model.codes_of(newdata, free)
        sums = [
            sum(np.append(values, np.nan)[own] for values, own in zip(effects, codes, strict=True))
            for effects in self.effect_values
        ]
        return np.column_stack(sums)

    def saved_parts(self) -> dict[str, Any]:
        model, by_factor = self.model, zip(*self.effect_values, strict=True)
        factors = [
            {"levels": level_texts(own.levels), "effects": effects, "shrunk": f in self.shrunk}
            for f, (own, effects) in enumerate(zip(model.design.absorbed, by_factor, strict=True))
        ]
        links = [{"factors": k, "components": own} for k, own in model.factors.components.items()]
        return {"factors": factors, "links": links}

    @property
    def unconstrained(self) -> Unconstrained:
        """For nested models: one contains another if it does so once the effects are removed."""
        return Unconstrained(self.model.within, (), range(len(self.model.terms)))

    def _labelled_rows(self, counted: Floats, name: str) -> pd.Series:
        """The "fitted" values or "residual" of one fit's counted rows, extended to all rows."""
        model = self.model
        if (absent := model.weightless) is not None:
            fitted = absent.X @ self.coefs[0] + self.row_effects()[~absent.counted, 0]
            others = fitted if name == "fitted" else absent.y - fitted
            counted = model.with_weightless(counted, others)
        offset = model.design.offset if name == "fitted" else None
        return model.label(counted if offset is None else counted + offset, name)


def split_coef(
    model: AbsorbedModel, coef: Floats, shrunk: Sequence[int] = ()
) -> tuple[Floats, list[Floats]]:
    """The coefficients of a model's sparse design as its slopes and its normalised effects."""
    p, factors = len(model.terms), model.factors
    free = [f for f in range(len(factors.counts)) if f not in shrunk]
    return coef[:p].copy(), factors.normalised(factors.split(coef[p:]), free)


def reweighted(model: AbsorbedModel, weights: Floats, y: Floats | None = None) -> SparseProblem:
    """The problem under other weights, without the rows and the levels that have none.

    `y` is another response for the rows that are left.
    """
    rows = slice(None) if weights.all() else np.flatnonzero(weights)
    factors = model.factors if weights.all() else model.factors.take(weights > 0.0)
    design, redundant = factors.design(model.X[rows]), len(factors.counts) - 1
    y = model.y[rows] if y is None else y
    return SparseProblem(design, y, weights[rows], model.terms, redundant=redundant)


def named_clusters(model: AbsorbedModel, covariance: Covariance, cluster: Any) -> Covariance:
    """Say which factor the clusters are, if they are the default."""
    if cluster is not model.design.absorbed[0].codes or covariance.description == "none":
        return covariance
    named = covariance.description.replace(" clusters", f" clusters by {model.absorbed[0]}", 1)
    return replace(covariance, description=named)


def by_clusters(variances: Sequence[Variance], method: Method, clusters: Clusters) -> Covariance:
    """The joint covariance of fits whose factors have a row for each of these clusters."""
    count, name = clusters.count, "cluster" if method.clustered else "robust"
    description = method.family.names["cluster" if method.clustered else "hc1"]
    description += f", {count:,} clusters" * method.clustered
    return Covariance(variances, count - 1, [name] * len(variances), description, replicates=count)


def without_slopes(fit: Fit, method: Method) -> Covariance:
    return no_covariance("there are no slopes", len(fit.coefs), 1, method.se)
