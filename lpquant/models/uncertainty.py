"""What summaries, prediction intervals and tests share: a fit's covariance and its description."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lpquant.errors import InputError
from lpquant.inference.clusters import Clusters
from lpquant.inference.covariance import Covariance, Spread
from lpquant.inference.estimate import cautions, degrees_of_freedom, quantile_covariance
from lpquant.inference.least_squares import least_squares_spread
from lpquant.inference.methods import Method, choose_method
from lpquant.models.model import Model
from lpquant.runtime.floats import Floats

_MOST_TAUS_NAMED = 6


@dataclass(frozen=True, eq=False)
class Estimates:
    """Any kind of fit, as a list of solutions to one model. Least squares has no `taus`."""

    model: Model
    solutions: Sequence[Any]
    taus: Sequence[float] | None
    several: bool
    refusal: str | None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, fit: Any) -> "Estimates":
        several = hasattr(fit, "taus")
        if not several and not (hasattr(fit, "model") and hasattr(fit, "solution")):
            raise InputError(f"Expected a fit from rq or ols, not a {type(fit).__name__}.")
        members = list(fit) if several else [fit]
        taus = [member.tau for member in members] if several or hasattr(fit, "tau") else None
        refusal = getattr(members[0], "inference_refusal", None)
        solutions = [member.solution for member in members]
        notes = [*getattr(fit, "notes", ()), *fit.model.notes]
        return cls(fit.model, solutions, taus, several, refusal, notes)

    @property
    def coefs(self) -> Floats:
        """A row for each fit."""
        return np.array([solution.coef for solution in self.solutions])

    def by_tau(self, remarks: Iterable[Sequence[str]]) -> list[str]:
        """Each fit's remarks, said once, with the values of tau that they concern."""
        fits: dict[str, list[int]] = {}
        for k, own in enumerate(remarks):
            for remark in own:
                fits.setdefault(remark, []).append(k)
        return [
            remark if len(where) == len(self.solutions) else f"At {self.name(where)}: {remark}"
            for remark, where in fits.items()
        ]

    def name(self, fits: Sequence[int] | None = None) -> str:
        """Such as "tau = 0.1, 0.5"."""
        assert self.taus is not None
        taus = [f"{tau:.12g}" for k, tau in enumerate(self.taus) if fits is None or k in fits]
        if len(taus) > _MOST_TAUS_NAMED:
            return f"{len(taus)} values of tau from {taus[0]} to {taus[-1]}"
        return f"tau = {', '.join(taus)}"


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Estimates with their joint covariance."""

    estimates: Estimates
    method: Method
    clusters: Clusters | None
    covariance: Covariance

    @property
    def term_contrasts(self) -> Floats:
        """The rows c for which cᵀθ is each coefficient."""
        return self.estimates.model.conditioner.matrix.T

    def std_errors(self, contrasts: Floats) -> Floats:
        """A row for each fit, a column for each contrast."""
        return np.array([spread.std_errors(contrasts) for spread in self.covariance.spreads])

    def describe(self) -> str:
        clusters = "" if self.clusters is None else f", {self.clusters.count:,} clusters"
        return f"{self.method}{clusters}"

    def notes(self, missing: Sequence[str | None]) -> list[str]:
        """Why values are NaN, and what else to know. `missing` names each fit's NaN values."""
        estimates, problem = self.estimates, self.estimates.model.problem
        remarks = []
        for solution, spread, what in zip(
            estimates.solutions, self.covariance.spreads, missing, strict=True
        ):
            own = [f"{what}: {spread.reason.rstrip('.')}."] if what else []
            if spread.factor is not None and estimates.taus is not None:
                own += cautions(problem, solution)
            remarks.append([*own, *spread.notes])
        about_clusters = [] if self.clusters is None else self.clusters.notes(problem.p)
        return estimates.by_tau(remarks) + about_clusters


def assess(estimates: Estimates, se: str | None, cluster: Any, **options: Any) -> Uncertainty:
    """Check the options and estimate the covariance. That of rank inversion is all NaN."""
    model, problem = estimates.model, estimates.model.problem
    method = choose_method(
        se, least_squares=estimates.taus is None, clustered=cluster is not None, **options
    )
    model.check_unchanged()
    if method.se in ("boot", "rank"):
        model.require_rows(f"se={method.se!r}", "Use se='nid', 'ker' or 'iid'")
    problem, clusters = (problem, None) if cluster is None else model.clustered(cluster)
    df = degrees_of_freedom(problem, clusters)
    if estimates.refusal or method.se == "rank":
        reason = estimates.refusal or "rank inversion gives intervals only"
        covariance = Covariance([Spread.unavailable(reason)] * len(estimates.solutions), df)
    elif estimates.taus is None:
        coef = estimates.solutions[0].coef
        covariance = Covariance([least_squares_spread(problem, coef, method.se, clusters)], df)
    else:
        covariance = quantile_covariance(problem, estimates.solutions, method, clusters)
    return Uncertainty(estimates, method, clusters, covariance)


def label_clusters(model: Model, cluster: Any) -> Clusters:
    """Number the clusters in order of appearance, so that what they are called does not matter."""
    labels = model.column(cluster, "cluster")
    try:
        codes, distinct = pd.factorize(labels)
    except (TypeError, ValueError) as error:
        raise InputError(
            "cluster must hold one label for each row, such as a number, a string or a date."
        ) from error
    return Clusters(codes.astype(np.int64, copy=False), len(distinct))


def describe_rows(model: Model) -> str:
    return f"Rows: {model.nobs:,} used, {model.dropped:,} dropped"
