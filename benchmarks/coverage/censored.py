"""Censored responses, with 30% of 400 rows censored, and a logistic curve on 200 rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import lpquant as lq


@dataclass(frozen=True)
class Censored:
    """y = 1 + x + treated + error, where x is standard normal and the error's scale is 1 or 1.5."""

    method: str
    tau: float
    n: int = 400
    clusters: int = 0

    def __str__(self) -> str:
        clusters = f", {self.clusters} clusters" * bool(self.clusters)
        return f"{self.method}, n={self.n}, tau={self.tau}{clusters}"

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict[str, float]]:
        x, errors = generator.standard_normal((2, self.n))
        treated = generator.integers(2, size=self.n)
        if self.clusters:
            options["cluster"] = labels = np.arange(self.n) % self.clusters
            shared = generator.standard_normal((2, self.clusters))[:, labels]
            x, errors = (np.array([x, errors]) + shared) / np.sqrt(2.0)
        y = 1.0 + x + treated + (1.0 + 0.5 * treated) * errors
        data = {"x": x, "treated": treated}
        if self.method == "powell":
            formula, data["y"] = "Curv(y, 0.58) ~ x + treated", np.maximum(y, 0.58)
        else:
            limits = generator.normal(2.7, 1.5, self.n)
            formula = "Surv(y, event) ~ x + treated"
            data |= {"y": np.minimum(y, limits), "event": y <= limits}
        summary = lq.crq(formula, data, self.tau, method=self.method).summary(**options)
        return summary, {"x": 1.0, "treated": 1.0 + 0.5 * stats.norm.ppf(self.tau)}


@dataclass(frozen=True)
class Logistic:
    """The curve times an error with mean 1 and standard deviation 0.1."""

    tau: float
    n: int = 200

    def __str__(self) -> str:
        return f"logistic curve, n={self.n}, tau={self.tau}"

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict[str, float]]:
        x = generator.uniform(1.0, 25.0, self.n)
        y = 10.0 / (1.0 + np.exp((12.0 - x) / 2.0)) * generator.normal(1.0, 0.1, self.n)
        fit = lq.nlrq("y ~ SSlogis(x, Asym, xmid, scal)", {"x": x, "y": y}, self.tau)
        truths = {"Asym": 10.0 + stats.norm.ppf(self.tau), "xmid": 12.0, "scal": 2.0}
        return fit.summary(**options), truths


INTERVALS = [
    Censored("peng-huang", 0.5),
    Censored("peng-huang", 0.25, clusters=40),
    Censored("portnoy", 0.5),
    Censored("powell", 0.5),
    Censored("powell", 0.75),
    Logistic(0.5),
]
