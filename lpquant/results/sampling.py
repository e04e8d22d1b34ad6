"""From how the rows were drawn to the covariance of any estimator.

Time, strata and two-way clusters are built on the estimator's own clustered covariance. Replicate
weights and the bootstraps of blocks and of strata are built on its `refit`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpquant.errors import InputError
from lpquant.inference import dependence
from lpquant.inference.clusters import FEWEST_CLUSTERS, Clusters
from lpquant.inference.covariance import Covariance
from lpquant.inference.estimate import no_covariance
from lpquant.inference.methods import MEAN, REFITS, Method, check_flag, check_whole, choose_method
from lpquant.inference.replicates import (
    Replication,
    moving_blocks,
    replicate_covariance,
    survey_replication,
)
from lpquant.inputs.sampling import crossed, read_replicates, read_strata, ways_of
from lpquant.runtime.floats import Floats

# The methods that allow for clusters, and so take those that `time` and `unit` imply.
_FOLLOW_THE_DATA = (None, "auto", "pooled", "cluster", "jackknife", "boot")
_HOMES = {
    "lags": "se='hac'",
    "block": "bootstrap='block'",
    **dict.fromkeys(["replicate_type", "fay", "mse"], "replicates="),
}


@dataclass
class Request:
    """A fit, and the options of its summary that are still to be read. None is left unread."""

    fit: Any
    se: str | None
    options: dict[str, Any]
    purpose: dict[str, Any]  # the level, and the hypotheses to be tested

    def covariance(self, cluster: Any) -> Covariance:
        """Choose among the ways in which rows may depend on each other."""
        model, options, ways = self.fit.model, self.options, ways_of(cluster)
        if "replicates" in options:
            self._only("replicates=", "replicates", ways, "replicates replicate_type fay mse")
            return self._replicates()
        if self.se == "hac" or (self.se is None and "lags" in options):
            self._only("se='hac'", "hac", ways, "lags adjust")
            return self._hac()
        if self._resamples_blocks(ways):
            self._only("bootstrap='block'", "boot", ways, "bootstrap block draws seed")
            return self._block_bootstrap()
        for name in options.keys() & _HOMES:
            raise InputError(f"{name} applies to {_HOMES[name]}. Add that, or leave it out.")
        if "strata" in options:
            return self._stratified(ways)
        if len(ways) == 2:
            return self._two_way(ways)
        schemes = (None, *self.fit.family.cluster_schemes)
        if ways or self.se not in _FOLLOW_THE_DATA or options.get("bootstrap") not in schemes:
            return self._own(self.se, ways[0] if ways else None)
        if (units := self._units()) is not None:
            return _reworded(self._own(self.se, units), units, f"{units.count:,} units as clusters")
        if model.ticks is not None:
            return self._by_blocks()
        if model.units is not None:
            raise InputError(
                f"Errors are clustered by unit, which needs {FEWEST_CLUSTERS} units or more. "
                "Give time= too, or name a method for independent rows, such as se='nid'."
            )
        return self._own(self.se, model.default_cluster(self.se))

    def _only(self, what: str, se: str, ways: list[Any], allowed: str) -> None:
        self.fit.model.require_rows(what)
        others = [name for name in self.options if name not in allowed.split()]
        others += ["cluster"] * bool(ways) + [f"se={self.se!r}"] * (self.se not in (None, se))
        if others:
            raise InputError(f"{others[0]} does not apply with {what}. Leave one of them out.")

    def _method(self, se: str | None, clustered: bool, family: Any = None) -> Method:
        family = family or self.fit.family
        return choose_method(se, family, clustered=clustered, **self.purpose, **self.options)

    def _own(self, se: str | None, cluster: Any) -> Covariance:
        """The estimator's own covariance."""
        method = self._method(se, cluster is not None)
        if (frequencies := self.fit.model.frequencies) is None:
            return self.fit.covariance(method, cluster)
        if not method.family.counts_frequencies:
            raise InputError(f"{self.fit.label} has no standard errors under frequencies.")
        return self.fit.covariance(replace(method, frequencies=frequencies), cluster)

    def _units(self) -> Clusters | None:
        """The units as clusters, if there are enough."""
        if (units := self.fit.model.units) is None:
            return None
        distinct, codes = np.unique(units, return_inverse=True)
        return Clusters(codes, distinct.size) if distinct.size >= FEWEST_CLUSTERS else None

    def _offered(self, *names: str) -> str | None:
        """The method that was named, or else the first of these that the estimator has."""
        if self.se not in (None, "auto") or self.options:
            return self.se
        return next((name for name in names if name in self.fit.family.names), self.se)

    def _by_blocks(self) -> Covariance:
        """Scores that are correlated in time have few and uneven bursts, as in a thin design."""
        blocks = dependence.time_blocks(self.fit.model.ticks)
        found = self._own(self._offered("pooled", "jackknife"), blocks)
        found = _reworded(found, blocks, f"{blocks.count:,} blocks of time")
        variances = [
            replace(own, reason=own.reason.replace("single cluster", "single block of time"))
            for own in found.variances
        ]
        return replace(found, variances=variances)

    def _by_cluster(self, se: str | None, clusters: Clusters, what: str) -> Covariance:
        """A covariance in whose factors each row is a cluster."""
        found = self._own(se, clusters)
        rows = {len(own.factor) for own in found.variances if own.factor is not None}
        if rows and ("boot" in found.methods or rows != {clusters.count}):
            remedy = "bootstrap='block'" if "hac" in what else "se='boot'"
            raise InputError(f"{self.fit.label} has no sandwich for {what}. Use {remedy}.")
        return found

    def _periods(self) -> tuple[Floats, Clusters, str]:
        """The times, and a phrase if the order of the rows has to stand for them."""
        model = self.fit.model
        if model.frequencies is not None:
            raise InputError("frequencies repeat rows, which then have no order in time.")
        if model.ticks is not None:
            return *dependence.periods(model.ticks), ""
        if model.units is not None:
            raise InputError("Errors for serial correlation in a panel need time= beside unit=.")
        if model.index.dtype.kind == "M" or str(model.index.dtype).startswith("period"):
            ranks = np.unique(model.column(model.index.asi8, "time"), return_inverse=True)[1]
            return *dependence.periods(ranks.astype(float)), ", in the order of the index"
        ticks = np.arange(len(model.y), dtype=float)
        return *dependence.periods(ticks), ", in the order of the rows"

    def _hac(self) -> Covariance:
        lags, adjust = self.options.pop("lags", None), self.options.pop("adjust", False)
        times, each, order = self._periods()
        check_flag("adjust", adjust)
        if lags is not None:
            check_whole("lags", lags, 0, int(np.ptp(times)))
        self.se, n, p = None, self.fit.model.nobs, self.fit.coefs.shape[1]
        by_time = self._by_cluster(self._offered("pooled", "cluster"), each, "se='hac'")
        spare = max(n - p, 1)
        df, inflation = min(spare, each.count - 1), n / spare if adjust else 1.0
        found = dependence.newey_west(by_time, times, lags, df, inflation)
        return replace(found, description=found.description + order)

    def _resamples_blocks(self, ways: list[Any]) -> bool:
        if (scheme := self.options.get("bootstrap")) is not None:
            return isinstance(scheme, str) and scheme == "block"
        if "block" in self.options:
            return True
        serial = self.fit.model.ticks is not None and not ways and "strata" not in self.options
        return self.se == "boot" and serial and self._units() is None

    def _block_bootstrap(self) -> Covariance:
        _, each, order = self._periods()
        length = self.options.pop("block", each.count // dependence.count_blocks(each.count))
        check_whole("block", length, 1, each.count // 2)
        self.options.pop("bootstrap", None)
        title = f"circular block bootstrap (block), blocks of {length:,}{order}"
        # Overlapping blocks are as steady as half as many again that do not overlap.
        df = min(round(1.5 * each.count / length), each.count) - 1
        return self._resampled(lambda own: moving_blocks(each, length, own), title, df)

    def _stratified(self, ways: list[Any]) -> Covariance:
        model = self.fit.model
        model.require_rows("strata")
        if len(ways) == 2:
            raise InputError("strata takes one set of clusters: those that were drawn first.")
        if not ways and model.units is not None:
            ways = [model.design.units]
        strata = read_strata(model, self.options.pop("strata"), ways[0] if ways else None)
        if self.se == "boot" or self._method(self.se, clustered=True).se == "boot":
            if "bootstrap" in self.options:
                raise InputError("With strata, the bootstrap is Rao and Wu's. Leave bootstrap out.")
            return self._resampled(strata.resample, f"Rao-Wu bootstrap, {strata}", strata.df)
        found = strata.centred(self._by_cluster(self.se, strata.clusters, "strata"))
        return _reworded(found, strata.clusters, str(strata))

    def _two_way(self, ways: list[Any]) -> Covariance:
        model, of_mean = self.fit.model, self.fit.family == MEAN
        model.require_rows("Clustering two ways")
        first, second = sorted(map(model.clusters, ways), key=lambda own: own.count)
        cells = crossed(first.codes, second.codes)
        found = [self._own(self._offered("cluster") if of_mean else self.se, first)]
        # One method serves all three, or their difference would be that of the methods.
        chosen = set(found[0].methods) & set(self.fit.family.names)
        se = "pooled" if "pooled" in chosen else chosen.pop() if len(chosen) == 1 else self.se
        if len(set(found[0].methods)) > 1:
            found = [self._own(se, first)]
        found += [self._own(se, own) for own in (second, Clusters(cells, int(cells.max()) + 1))]
        words = f"two ways, {first.count:,} and {second.count:,} clusters"
        return _reworded(dependence.two_way(found, floored=not of_mean), first, words)

    def _replicates(self) -> Covariance:
        columns = read_replicates(self.fit.model, self.options["replicates"])
        details = map(self.options.get, ["replicate_type", "fay", "mse"])
        return self._refitted(survey_replication(columns, self._weights, *details))

    @property
    def _weights(self) -> Floats:
        model = self.fit.model
        return np.ones(len(model.y)) if model.weights is None else model.weights

    def _resampled(self, draw: Callable[[Any], Floats], title: str, df: int) -> Covariance:
        method, weights = self._method("boot", False, REFITS), self._weights
        draws, seed = method.draws, method.seed

        def line(k: int) -> Floats:
            return weights * draw(np.random.default_rng([seed, k]))

        description = f"{title}, {draws:,} draws, seed {seed}"
        plan = Replication(line, draws, 1 / (draws - 1), min(df, draws - 1), "boot", description)
        return self._refitted(plan)

    def _refitted(self, plan: Replication) -> Covariance:
        fit = self.fit
        if refusal := getattr(fit, "inference_refusal", None):
            return no_covariance(refusal, len(fit.coefs), plan.df, plan.se)
        return replicate_covariance(fit.refitter(), fit.coefs, self._weights, plan)


def _reworded(covariance: Covariance, clusters: Clusters, words: str) -> Covariance:
    """The estimator has counted the clusters in its description, but cannot know what they are."""
    description = covariance.description.replace(f"{clusters.count:,} clusters", words)
    return replace(covariance, description=description)
