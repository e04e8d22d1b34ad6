"""Time series, stratified surveys and two-way clusters. The watched term is x."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, stats

import lpquant as lq


def _autoregression(generator: np.random.Generator, n: int, rho: float) -> np.ndarray:
    """Stationary, with variance one."""
    shocks = generator.standard_normal(n) * np.r_[1.0, np.full(n - 1, np.sqrt(1 - rho**2))]
    return signal.lfilter([1.0], [1.0, -rho], shocks)


def _fit(data: Any, tau: float | None, **rows: Any) -> Any:
    return (
        lq.ols("y ~ x + z", data, **rows) if tau is None else lq.rq("y ~ x + z", data, tau, **rows)
    )


def _at(tau: float | None) -> str:
    return "least squares" if tau is None else f"τ {tau}"


@dataclass(frozen=True)
class Series:
    """x and z are AR(1) with `rho`. So are the errors, unless each sums the next `overlap` shocks.

    With `risk`, their scale is 1 + x/4, so that the slope changes with tau as in growth-at-risk.
    """

    n: int
    tau: float | None
    rho: float
    overlap: int = 0
    risk: bool = False

    def __str__(self) -> str:
        errors = f"{self.overlap} steps overlap" if self.overlap else "AR(1) errors"
        return f"{self.n:,} times, ρ {self.rho}, {errors}{', risk' * self.risk}, {_at(self.tau)}"

    def sample(self, generator: np.random.Generator) -> pd.DataFrame:
        x, z, errors = (_autoregression(generator, self.n, self.rho) for _ in range(3))
        if steps := self.overlap:
            shocks = generator.standard_normal(self.n + steps - 1)
            errors = np.convolve(shocks, np.ones(steps), "valid") / np.sqrt(steps)
        y = x + z + errors * (1 + self.risk * x / 4)
        return pd.DataFrame({"t": np.arange(self.n), "x": x, "z": z, "y": y})

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        quantile = stats.norm.ppf(self.tau or 0.5)
        truths = {"x": 1 + self.risk * quantile / 4, "(Intercept)": quantile}
        return _fit(self.sample(generator), self.tau, time="t").summary(**options), truths


@dataclass(frozen=True)
class Survey:
    """Clusters of 15 rows share 30% of x and of the error. Strata differ in both, which is fixed.

    The weights are log-normal by cluster with this σ.
    """

    strata: int
    each: int
    tau: float | None
    weights: float = 0.5

    def __str__(self) -> str:
        return f"{self.strata} strata of {self.each}, weights {self.weights}, {_at(self.tau)}"

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        count = self.strata * self.each
        psu = np.arange(count).repeat(15)
        x, z, errors = (
            np.sqrt(0.3) * generator.standard_normal(count)[psu]
            + np.sqrt(0.7) * generator.standard_normal(psu.size)
            for _ in range(3)
        )
        # Two strata share a shift of x and have opposite shifts of the error, so the slope is 1.
        stratum = psu // self.each
        x += np.linspace(-1, 1, self.strata // 2)[stratum // 2]
        errors += np.where(stratum % 2, 0.5, -0.5)
        weights = generator.lognormal(0, self.weights, count)[psu]
        data = {"x": x, "z": z, "y": x + z + errors, "h": stratum, "psu": psu % self.each}
        fit = _fit(data, self.tau, weights=weights)
        return fit.summary(strata="h", cluster="psu", **options), {"x": 1.0}


@dataclass(frozen=True)
class TwoWay:
    """A row for each firm and year. Each of the two explains `shared` of x and of the error."""

    firms: int
    years: int
    tau: float | None
    shared: float = 0.25

    def __str__(self) -> str:
        return f"two-way {self.firms} × {self.years}, shared {self.shared}, {_at(self.tau)}"

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        firm, year = np.indices((self.firms, self.years)).reshape(2, -1)
        normal = generator.standard_normal
        x, z, errors = (
            np.sqrt(self.shared) * (normal(self.firms)[firm] + normal(self.years)[year])
            + np.sqrt(1 - 2 * self.shared) * normal(firm.size)
            for _ in range(3)
        )
        fit = _fit({"x": x, "z": z, "y": x + z + errors}, self.tau)
        return fit.summary(cluster=[firm, year], **options), {"x": 1.0}


@dataclass(frozen=True)
class HitRate:
    """Rolling forecasts from the right model. Otherwise the outcomes drift upwards."""

    series: Series

    def __str__(self) -> str:
        return f"hit rate: {self.series}"

    def trial(self, generator: np.random.Generator, effect: bool, **options: Any) -> float:
        series, data = self.series, self.series.sample(generator)
        data["y"] += effect * 2.0 * data["t"] / series.n
        options = {"window": series.n // 3, "horizon": series.overlap, "time": "t"}
        return (
            lq.rq_rolling("y ~ x", data.assign(y=data.y - data.z), series.tau, **options)
            .table["p_value"]
            .item()
        )


INTERVALS = [
    Series(100, 0.25, 0.5),
    Series(300, 0.9, 0.8),
    *(Series(500, tau, 0.7) for tau in (0.5, 0.1)),
    *(Series(200, tau, 0.8, overlap=4) for tau in (0.5, 0.1, 0.05)),
    Series(200, 0.1, 0.9, overlap=4, risk=True),
    Series(200, 0.5, 0.0),
    Series(200, None, 0.8, overlap=4),
    Survey(16, 2, 0.5),
    Survey(30, 2, 0.9),
    Survey(10, 6, 0.25, weights=1.2),
    Survey(16, 2, None),
    TwoWay(40, 30, 0.5),
    TwoWay(100, 10, 0.9),
    TwoWay(25, 20, 0.25, shared=0.0),
    TwoWay(40, 30, None),
]
TESTS = [HitRate(Series(600, 0.1, 0.8, overlap=steps)) for steps in (1, 4)]
