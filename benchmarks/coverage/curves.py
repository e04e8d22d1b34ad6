"""Penalised curves with λ chosen from the data.

Each sample watches the band at one x drawn at random, so its coverage is the average along the
curve. It also watches the linear term z.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import lpquant as lq
from benchmarks.coverage.linear import LAWS

# The location and the scale of the response.
SHAPES = {
    "sine": (lambda x: np.sin(2 * np.pi * x), lambda x: 0.5 + 0 * x),
    "fanning": (lambda x: np.sin(4 * x), lambda x: 0.1 + x),
    "bump": (lambda x: 3 * np.exp(-100 * (x - 0.5) ** 2), lambda x: 0.7 + 0 * x),
    "growth": (lambda x: 10 + 8 * np.sqrt(x), lambda x: 1 + x),
    "line": (lambda x: x, lambda x: 1 + 0 * x),
}


@dataclass(frozen=True)
class Design:
    term: str
    shape: str
    n: int
    tau: float
    errors: str = "normal"
    tuning: bool = True  # The allowance for choosing λ was set on these designs.
    least_coverage: ClassVar = {"curve": 88.0}  # A penalised curve is biased where it bends most.

    def __str__(self) -> str:
        return f"{self.term}, {self.shape}, n {self.n:,}, tau {self.tau}, {self.errors}"

    def bands(self, rng: np.random.Generator, points: int, **options: Any) -> tuple[Any, Any, Any]:
        """The fit, its intervals at random x, and the true quantiles there."""
        (location, scale), law = SHAPES[self.shape], LAWS[self.errors]
        x, z = rng.random(self.n), rng.normal(size=self.n)
        y = location(x) + z + scale(x) * law.rvs(self.n, random_state=rng)
        fit = lq.rq(f"y ~ {self.term} + z", {"x": x, "z": z, "y": y}, self.tau)
        at = rng.choice(x, points)
        found = fit.predict({"x": at, "z": 0 * at}, interval=True, **options)
        return fit, found, location(at) + scale(at) * law.ppf(self.tau)

    def trial(self, rng: np.random.Generator, **options: Any) -> tuple[Any, dict[str, float]]:
        fit, band, truth = self.bands(rng, 1, **options)
        summary = fit.summary(**options)
        table = pd.concat([summary.table, band.set_axis(["curve"])])
        return SimpleNamespace(table=table, se=summary.se), {"curve": truth[0], "z": 1.0}


INTERVALS = [
    Design("qss(x)", "sine", 200, 0.5),
    Design("qss(x)", "fanning", 500, 0.9),
    Design("qss(x)", "bump", 1000, 0.1, "t3"),
    Design("qss(x, 'I')", "growth", 500, 0.5, "log-normal"),
    Design("ps(x)", "sine", 200, 0.9),
    Design("ps(x)", "fanning", 500, 0.1, "exponential"),
    Design("ps(x)", "growth", 2000, 0.97),
    Design("ps(x)", "line", 60, 0.5),
]
