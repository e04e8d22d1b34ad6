"""Tests, contrasts and average effects, on y = 2x − x²/4 + x·d/2 + g + scale·error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq
from benchmarks.coverage.linear import LAWS

FORMULA = "y ~ x + I(x^2) + d + x:d + g"


@dataclass(frozen=True)
class Curve:
    """x is uniform on (1, 7). The scale is 1, or if it is `growing` 0.2 + x/5."""

    n: int
    tau: float
    errors: str = "normal"
    growing: bool = False
    clusters: int = 0

    def __str__(self) -> str:
        clusters = f", {self.clusters} clusters" * bool(self.clusters)
        return f"{self.n:,} rows, τ {self.tau}, {self.errors}{', growing' * self.growing}{clusters}"

    def sample(self, generator: np.random.Generator) -> tuple[pd.DataFrame, Any]:
        n = self.n
        x, d, g = generator.uniform(1, 7, n), generator.integers(0, 2, n), np.arange(n) % 3
        errors, labels = LAWS[self.errors].rvs(n, random_state=generator), None
        if self.clusters:
            labels = np.arange(n) % self.clusters
            errors = (errors + generator.standard_normal(self.clusters)[labels]) / np.sqrt(2)
        y = 2 * x - x**2 / 4 + x * d / 2 + g + (0.2 + x / 5 if self.growing else 1) * errors
        return pd.DataFrame({"y": y, "x": x, "d": d, "g": np.array(list("abc"))[g]}), labels

    def slope(self, tau: float) -> float:
        """The true coefficient of x."""
        return 2 + self.growing * LAWS[self.errors].ppf(tau) / 5


@dataclass(frozen=True)
class Quantity:
    kind: str
    curve: Curve

    def __str__(self) -> str:
        return f"{self.kind}: {self.curve}"

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        (data, labels), tau, slope = self.curve.sample(generator), self.curve.tau, self.curve.slope
        options["cluster"] = labels
        if self.kind == "across τ":
            text = {"x at 4": f"x[{tau}] - x[0.25] + 8 * (I(x^2)[{tau}] - I(x^2)[0.25])"}
            found = lq.rq(FORMULA, data, [0.25, tau]).contrast(text, **options)
            return found, {"x at 4": slope(tau) - slope(0.25)}
        fit = lq.rq(FORMULA, data, tau)
        if self.kind == "contrast":
            texts = {"peak": "-x / (2 * I(x^2))", "gc - gb": "gc - gb"}
            return fit.contrast(texts, **options), {"peak": 2 * slope(tau), "gc - gb": 1.0}
        x, d = data["x"].mean(), data["d"].mean()
        return fit.margins("x", "d", **options), {"x": slope(tau) - x / 2 + d / 2, "d": x / 2}


@dataclass(frozen=True)
class Hypotheses:
    """They are true, or else the level c is raised by about three standard errors."""

    texts: tuple[str, ...]
    curve: Curve

    def __str__(self) -> str:
        return f"{'; '.join(self.texts)}: {self.curve}"

    def trial(self, generator: np.random.Generator, effect: bool, **options: Any) -> float:
        data, labels = self.curve.sample(generator)
        data["y"] += effect * (data["g"] == "c") * 12 / np.sqrt(len(data))
        fit = lq.rq(FORMULA, data, self.curve.tau)
        return fit.test(*self.texts, cluster=labels, **options).table["p_value"].iloc[0]


_CURVES = [
    Curve(80, 0.5),
    Curve(300, 0.9, "t3", growing=True),
    Curve(2000, 0.75, "log-normal", growing=True),
    Curve(1000, 0.5, clusters=40),
]
INTERVALS = [Quantity(kind, own) for kind in ("contrast", "margins", "across τ") for own in _CURVES]
TESTS = [
    Hypotheses(texts, curve)
    for texts in (("gc = 2 * gb", "d = 0", "x:d = 0.5"), ("gc / x:d = 4",))
    for curve in _CURVES
]
