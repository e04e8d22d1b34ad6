"""Absorbed effects. The watched terms are x, which follows the effects, and a 0/1 treatment.

Run as a module, it prints the bias of each estimator where x changes the spread as well.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import lpquant as lq
from benchmarks.coverage.linear import LAWS


@dataclass(frozen=True)
class Panel:
    """y = x + treated + effects + (1 + spread·x)·error, with errors and x that are AR(1) in time.

    `firms` replaces the years by a second large factor, and `uneven` drops rows at random.
    """

    units: int
    rows: int
    tau: float
    serial: float = 0.0
    errors: str = "normal"
    firms: int = 0
    uneven: bool = False
    spread: float = 0.0
    estimator: str = "rq"
    tuning: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        plain = vars(Panel(self.units, self.rows, self.tau, tuning=self.tuning))
        changed = (f", {name} {own}" for name, own in vars(self).items() if own != plain[name])
        words = "".join(changed).replace(" True", "")
        return f"panel of {self.units} × {self.rows}, τ {self.tau}{words}"

    def sample(self, generator: np.random.Generator) -> pd.DataFrame:
        normal, shape = LAWS["normal"], (self.units, self.rows)
        paths = generator.standard_normal((2, *shape))
        for t in range(1, self.rows):
            paths[..., t] *= np.sqrt(1.0 - self.serial**2)
            paths[..., t] += self.serial * paths[..., t - 1]
        unit, year = np.indices(shape)
        effect, other = generator.standard_normal(self.units)[unit], year
        if self.firms:
            firms = generator.integers(0, self.firms, shape)
            other = np.where(generator.random(shape) < 0.3, firms, firms[:, :1])
        x = 2.0 * normal.cdf(0.8 * paths[0] + 0.6 * effect)
        treated = year >= generator.integers(1, 2 * self.rows, (self.units, 1))
        errors = LAWS[self.errors].ppf(normal.cdf(paths[1]))
        y = x + treated + effect + np.sin(other) + (1.0 + self.spread * x) * errors
        columns = {"y": y, "x": x, "treated": 1.0 * treated, "id": unit, "other": other}
        frame = pd.DataFrame({name: own.ravel() for name, own in columns.items()})
        shares = generator.uniform(0.2, 1.0, self.units)[unit.ravel()]
        return frame[generator.random(y.size) < shares] if self.uneven else frame

    def fit(self, frame: pd.DataFrame) -> Any:
        formula, (name, _, remedy) = "y ~ x + treated | id + other", self.estimator.partition(" ")
        options = {"lasso": {"id": 1.0}} if remedy == "shrunk" else {}
        fit = (
            lq.ols(formula, frame)
            if name == "ols"
            else getattr(lq, name)(formula, frame, self.tau, **options)
        )
        return fit.jackknife() if remedy == "jackknife" else fit

    def trial(self, generator: np.random.Generator, **options: Any) -> tuple[Any, dict]:
        return self.fit(self.sample(generator)).summary(**options), {"x": 1.0, "treated": 1.0}


INTERVALS = [
    *(
        Panel(100, t, tau, serial, tuning=(t, tau) == (4, 0.75))
        for t in (4, 8, 20)
        for tau in (0.5, 0.75)
        for serial in (0, 0.6)
    ),
    Panel(500, 4, 0.75, 0.6, "t3"),
    Panel(200, 2, 0.5),
    Panel(200, 5, 0.9, 0.6),
    Panel(150, 10, 0.25, 0.6, "exponential", uneven=True),
    Panel(12, 40, 0.5, 0.6),
    Panel(300, 6, 0.5, firms=40),
    Panel(100, 8, 0.75, 0.6, estimator="mmqr"),
    Panel(100, 4, 0.5, estimator="mmqr"),
    Panel(100, 8, 0.5, 0.6, estimator="ols"),
]


if __name__ == "__main__":
    names = ["rq", "rq jackknife", "mmqr", "mmqr jackknife", "rq shrunk"]
    print("rows", "τ", *names, sep=" | ")
    for rows, tau in [(4, 0.75), (8, 0.75), (20, 0.75), (50, 0.75), (4, 0.9), (8, 0.9)]:
        cases = [Panel(40_000 // rows, rows, tau, spread=1.0, estimator=name) for name in names]
        frames = [cases[0].sample(np.random.default_rng(seed)) for seed in range(10)]
        slopes = [np.mean([case.fit(frame).coef["x"] for frame in frames]) for case in cases]
        lost = (1.0 - (slope - 1.0) / LAWS["normal"].ppf(tau) for slope in slopes)
        print(rows, tau, *(f"{-100 * share:+.0f}%" for share in lost), sep=" | ", flush=True)
