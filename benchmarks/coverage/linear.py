"""Linear models on independent rows and on clusters.

The watched terms are x, a rare level and, where the scale depends on x, the next slope.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import lpquant as lq

LAWS = {
    "normal": stats.norm(),
    "t3": stats.t(3),
    "Cauchy": stats.cauchy(),
    "exponential": stats.expon(),
    "log-normal": stats.lognorm(0.8),
}


@dataclass(frozen=True)
class Design:
    """y = Σ columns + scale·error, with standard normal columns unless stated.

    Attributes
    ----------
    scale : str
        "linear" is 0.2 + x, with x half normal. At the median, "exp" is exp(x/2) and "square" is
        √(¼ + x²).
    level, level_scale
        The rows in one rare level, and the scale of their errors.
    unit_rows : int
        Each run of this many rows has a dummy.
    weights, cluster_weights : float
        The σ of log-normal sampling weights, by row and by cluster.
    rounded, rounded_errors : float
        The step to which the response or the errors are rounded.
    clusters, sizes, treated
        x and the normal errors have the correlation `shared` within a cluster. `sizes` is "equal",
        "log-normal" or "half", in which one cluster has half of the rows. With `treated`, x is 1
        in that many clusters and 0 elsewhere.
    """

    n: int
    p: int
    tau: float
    errors: str = "normal"
    scale: str = ""
    level: int = 0
    level_scale: float = 1
    unit_rows: int = 0
    weights: float = 0
    rounded: float = 0
    rounded_errors: float = 0
    clusters: int = 0
    sizes: str = "equal"
    shared: float = 0.5
    cluster_weights: float = 0
    treated: int = 0
    least_squares: bool = False
    tuning: bool = field(default=False, repr=False)
    may_refuse: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        plain = vars(
            Design(self.n, self.p, self.tau, tuning=self.tuning, may_refuse=self.may_refuse)
        )
        changed = {name: own for name, own in vars(self).items() if own != plain[name]}
        words = (f", {name.replace('_', ' ')} {own}" for name, own in changed.items())
        return f"{self.n:,} × {self.p}, τ {self.tau}{''.join(words).removesuffix(' True')}"

    def labels(self) -> np.ndarray | None:
        n, count = self.n, self.clusters
        if self.sizes == "half":
            return np.r_[np.zeros(n // 2, int), 1 + np.arange(n // 2) % (count - 1)]
        if self.sizes == "log-normal":
            ends = stats.lognorm(1.2).ppf((np.arange(count) + 0.5) / count).cumsum()
            others = np.searchsorted(ends / ends[-1], (np.arange(n - count) + 0.5) / (n - count))
            return np.r_[np.arange(count), others]
        return np.arange(n) % count if count else None

    def sample(self, generator: np.random.Generator) -> tuple[Any, np.ndarray, Any, dict]:
        """The design, the response, the weights, and the true values of the watched terms."""
        n, labels, law = self.n, self.labels(), LAWS[self.errors]
        X, errors = generator.standard_normal((n, self.p)), law.rvs(n, random_state=generator)
        X[:, 0], x, weights = 1.0, X[:, 1], None
        if labels is not None:
            for own in (x, errors):
                own *= np.sqrt(1 - self.shared)
                own += np.sqrt(self.shared) * generator.standard_normal(self.clusters)[labels]
        if self.treated:
            x[:] = labels < self.treated
        if self.scale == "linear":
            x[:] = np.abs(x)
        scales = {"linear": 0.2 + x, "exp": np.exp(x / 2), "square": np.hypot(0.5, x)}
        errors *= scales.get(self.scale, 1.0)
        errors[: self.level] *= self.level_scale
        y = _rounded(X.sum(axis=1) + _rounded(errors, self.rounded_errors), self.rounded)
        quantile = 0.0 if self.least_squares else law.ppf(self.tau)
        truths = {"x": 1.0 + quantile * (self.scale == "linear")}
        if self.scale and self.p > 2:
            truths["z2"] = 1.0
        if self.level:
            X = np.column_stack([X, np.arange(n) < self.level])
            truths["level"] = (self.level_scale - 1) * quantile
        if self.unit_rows:
            X = np.column_stack([X, np.eye(n // self.unit_rows).repeat(self.unit_rows, 0)[:, 1:]])
        if self.weights:
            weights = generator.lognormal(0, self.weights, n)
        if self.cluster_weights:
            weights = generator.lognormal(0, self.cluster_weights, self.clusters)[labels]
        names = ["one", "x", *(f"z{j}" for j in range(2, X.shape[1]))]
        names[-1] = "level" if self.level else names[-1]
        return pd.DataFrame(X, columns=names), y, weights, truths

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        X, y, weights, truths = self.sample(generator)
        if self.least_squares:
            fit, options = lq.ols_fit(X, y, weights=weights), {"se": "auto"}
        else:
            fit = lq.rq_fit(X, y, self.tau, weights=weights)
        return fit.summary(cluster=self.labels(), **options), truths


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return step * np.round(values / step) if step else values


@dataclass(frozen=True)
class Nested:
    """All columns after x, or the unit dummies, have no effect. Otherwise they have a small one."""

    design: Design
    may_refuse: bool = False

    def __str__(self) -> str:
        return f"nested: {self.design}"

    def trial(self, generator: np.random.Generator, effect: bool, **options: Any) -> float:
        design = self.design
        X, y, weights, _ = design.sample(generator)
        added = X.to_numpy()[:, 2:]
        y -= added[:, : design.p - 2].sum(axis=1)
        # An effect of this size gives an exact F test about two chances in three.
        shift = (added - added.mean(axis=0)) @ generator.standard_normal(added.shape[1])
        size = np.sqrt(3.5 * np.sqrt(added.shape[1]) + 3) / np.linalg.norm(shift)
        y += effect * size * shift * _spread(design, design.tau)
        fits = (lq.rq_fit(own, y, design.tau, weights=weights) for own in (X, X.iloc[:, :2]))
        return lq.anova(*fits, cluster=design.labels(), **options).table["p_value"].iloc[0]


@dataclass(frozen=True)
class EqualSlopes:
    """The slopes are the same at `count` evenly spaced tau. Otherwise the scale grows with x."""

    design: Design
    count: int
    se: str | None = None
    may_refuse: bool = False

    def __str__(self) -> str:
        design = str(self.design).replace(", τ 0.5", "")
        return f"equal slopes at {self.count} τ: {design}" + f", se {self.se}" * bool(self.se)

    def trial(self, generator: np.random.Generator, effect: bool, **options: Any) -> float:
        design = self.design
        X, y, weights, _ = design.sample(generator)
        errors = y - X.to_numpy().sum(axis=1)
        y += effect * errors * np.tanh(5 * X["x"].to_numpy() / np.sqrt(design.n))
        fits = lq.rq_fit(X, y, np.arange(1, self.count + 1) / (self.count + 1), weights=weights)
        options = {"se": self.se, "cluster": design.labels()} | options
        return lq.anova(fits, **options).table["p_value"].iloc[0]


def _spread(design: Design, tau: float) -> float:
    law = LAWS[design.errors]
    return np.sqrt(tau * (1 - tau)) / law.pdf(law.ppf(tau))


D = Design
_TUNING = [
    D(40, 2, 0.5),
    D(40, 10, 0.5),
    D(50, 5, 0.9),
    D(60, 3, 0.5, scale="square"),
    D(100, 3, 0.5, "Cauchy"),
    D(100, 10, 0.9),
    D(200, 5, 0.9),
    D(200, 20, 0.5),
    D(200, 5, 0.97, "t3"),
    D(1000, 5, 0.97, scale="linear"),
    D(1000, 5, 0.9, scale="linear"),
    D(400, 2, 0.5, level=5),
    D(400, 2, 0.5, level=5, level_scale=3),
    D(400, 2, 0.9, level=10),
    D(600, 2, 0.9, level=20),
    D(400, 2, 0.75, unit_rows=8),
    D(1000, 3, 0.9, weights=2),
    D(1000, 3, 0.5, clusters=50),
    D(1000, 3, 0.5, clusters=10),
    D(1000, 3, 0.5, clusters=50, sizes="half"),
    D(1000, 3, 0.5, clusters=50, weights=2),
    D(1000, 3, 0.5, clusters=50, cluster_weights=2),
    D(1000, 3, 0.5, clusters=50, treated=3),
]
INTERVALS = [
    *(replace(design, tuning=True) for design in _TUNING),
    D(40, 4, 0.75, "log-normal"),
    D(80, 2, 0.5, "t3", "linear"),
    D(80, 8, 0.9, "exponential"),
    D(120, 6, 0.5, scale="exp"),
    D(120, 30, 0.5, "t3"),
    D(150, 3, 0.75, rounded=1),
    D(235, 2, 0.9, scale="linear"),
    D(300, 3, 0.97, "log-normal"),
    D(300, 15, 0.9, "t3", "linear"),
    D(500, 10, 0.5, "Cauchy"),
    D(500, 10, 0.75, "exponential", "linear"),
    D(500, 10, 0.97),
    D(500, 100, 0.5),
    D(800, 4, 0.9, "t3"),
    D(1000, 10, 0.5, "t3", "linear"),
    D(2000, 5, 0.9, "log-normal", "linear"),
    D(1000, 100, 0.9, scale="linear"),
    D(2000, 5, 0.5, rounded=0.5),
    D(4000, 10, 0.9),
    D(2000, 50, 0.97, "t3"),
    D(10_000, 3, 0.97, "exponential", "linear"),
    D(10_000, 20, 0.75, "t3"),
    D(10_000, 100, 0.97),
    D(300, 3, 0.5, rounded_errors=0.02),
    D(1000, 2, 0.5, rounded_errors=0.05),
    D(100, 5, 0.75, rounded_errors=0.25, may_refuse=True),
    D(1000, 3, 0.75, rounded_errors=0.5, may_refuse=True),
    D(100, 2, 0.97, may_refuse=True),
    D(1000, 2, 0.5, level=5),
    D(1000, 2, 0.5, level=10),
    D(1000, 4, 0.75, "t3", level=8),
    D(1000, 2, 0.5, "exponential", level=30, level_scale=2),
    D(1000, 2, 0.5, level=110),
    D(1000, 2, 0.9, level=5, may_refuse=True),
    D(2000, 3, 0.97, level=60),
    D(10_000, 3, 0.9, level=25, level_scale=0.5),
    D(800, 2, 0.5, unit_rows=8),
    D(1000, 2, 0.5, unit_rows=20),
    D(300, 3, 0.5, "t3", "linear", unit_rows=5),
    D(600, 2, 0.9, "log-normal", unit_rows=12),
    D(150, 4, 0.75, weights=0.5),
    D(600, 3, 0.5, "t3", "linear", weights=1),
    D(5000, 4, 0.75, weights=1),
    D(5000, 4, 0.5, weights=2),
    D(1000, 3, 0.9, clusters=50),
    D(300, 6, 0.75, clusters=30),
    D(2000, 3, 0.9, clusters=20),
    D(2000, 4, 0.75, clusters=40, sizes="half"),
    D(3000, 3, 0.5, clusters=100, sizes="log-normal"),
    D(1000, 3, 0.9, clusters=25, sizes="log-normal"),
    D(2000, 3, 0.75, clusters=50, weights=2, shared=0.2),
    D(2000, 3, 0.5, clusters=80, cluster_weights=1.5),
    D(1200, 3, 0.75, clusters=60, treated=6),
    D(1000, 3, 0.5, clusters=50, treated=1, may_refuse=True),
    D(60, 5, 0.5, scale="linear", least_squares=True),
    D(1000, 2, 0.5, level=8, level_scale=2, least_squares=True),
    D(1000, 3, 0.5, clusters=50, sizes="half", least_squares=True),
    D(1000, 3, 0.5, clusters=50, weights=2, least_squares=True),
]
TESTS = [
    Nested(D(60, 6, 0.5)),
    Nested(D(100, 12, 0.9)),
    Nested(D(200, 30, 0.5, "t3")),
    Nested(D(500, 10, 0.97, "exponential")),
    Nested(D(1000, 8, 0.5, scale="linear")),
    Nested(D(8000, 6, 0.5, scale="linear")),
    Nested(D(1000, 4, 0.5, scale="linear")),
    Nested(D(1000, 2, 0.5, unit_rows=50)),
    Nested(D(1000, 2, 0.5, unit_rows=20)),
    Nested(D(1000, 2, 0.9, unit_rows=50)),
    Nested(D(400, 2, 0.75, "t3", unit_rows=8)),
    Nested(D(600, 2, 0.5, "log-normal", unit_rows=12)),
    Nested(D(4000, 2, 0.5, unit_rows=400)),
    Nested(D(1000, 6, 0.5, weights=1.5)),
    Nested(D(1000, 12, 0.75, clusters=30)),
    Nested(D(1000, 6, 0.5, clusters=50, sizes="half")),
    Nested(D(1000, 14, 0.5, clusters=10), may_refuse=True),
    EqualSlopes(D(100, 4, 0.5), 3),
    EqualSlopes(D(235, 2, 0.5), 9),
    EqualSlopes(D(500, 10, 0.5, "t3"), 9),
    EqualSlopes(D(2000, 6, 0.5), 19),
    EqualSlopes(D(2000, 6, 0.5), 9),
    EqualSlopes(D(2000, 6, 0.5, clusters=200), 19),
    EqualSlopes(D(1000, 10, 0.5, clusters=40), 3),
    EqualSlopes(D(1000, 3, 0.5, clusters=50, sizes="log-normal"), 4),
    EqualSlopes(D(200, 4, 0.5), 5, "boot"),
]
