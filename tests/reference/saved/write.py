"""Save each model that has no file here yet, with what the fit itself predicts.

    python tests/reference/saved/write.py

Every later release must open these files, so never write one again. Add a new name instead.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import lpquant as lq

HERE = Path(__file__).parent


def sample(rows=240):
    generator = np.random.default_rng(16)
    x, z = generator.uniform(1, 9, rows), generator.normal(size=rows)
    data = pd.DataFrame({"x": x, "z": z, "g": generator.choice(["a", "b", "ç"], rows)})
    data["day"] = pd.date_range("2020-03-01", periods=rows, tz="Europe/Paris")
    data["k"], data["firm"] = generator.integers(1, 4, rows), np.arange(rows) % 40
    data["w"] = generator.uniform(0.5, 2, rows)
    return data.assign(y=20 + x + z + (data["g"] == "b") + x / 3 * generator.normal(size=rows))


def models(data):
    """Each name's fit, and the options of its errors."""
    three, few = [0.25, 0.5, 0.75], data[["y", "z", "x", "g"]]
    encodings = (
        "log(y) ~ bs(x, 4) + poly(z, 2) + C(g, contr.sum) + scale(day) + cut(w, 3)"
        " + relevel(factor(k), 2) + I(firm - mean(firm)) + offset(z / 100)"
    )
    return {
        "rq": (lq.rq("y ~ x * g", data, 0.75), {}),
        "several": (lq.rq("y ~ ns(x, 2) + z", data, three, weights="w"), {"se": "nid"}),
        "encodings": (lq.rq(encodings, data), {"se": "ker"}),
        "dot": (lq.rq("y ~ g:x + .", few), {"se": "iid"}),
        "bootstrap": (lq.rq("y ~ x", data, three), {"se": "boot", "draws": 50}),
        "clusters": (lq.rq("y ~ x", data, three), {"cluster": "firm"}),
        "ols": (lq.ols("y ~ x + g", data), {"se": "hc3"}),
        "constraints": (lq.rq("y ~ x + z", data, constraints="x = z"), {}),
        "noncrossing": (lq.rq("y ~ x + z", data, [0.5, 0.51], noncrossing=True), {}),
        "lasso": (lq.rq("y ~ x + z + w", data, lasso=20), {"errors": False}),
        "absorbed": (lq.rq("y ~ x + z | firm + g^k", data, three), {}),
        "absorbed_ols": (lq.ols("y ~ x | factor(firm)", data), {}),
        "mmqr": (lq.mmqr("y ~ x + z", data, three), {}),
        "absorbed_mmqr": (lq.mmqr("y ~ x | k", data, 0.75), {}),
        "smooth": (lq.rq("y ~ ps(x, lambda = 2) + qss(z, lambda = 3)", data, three), {}),
        "censored": (lq.crq("Surv(y, k > 1) ~ x", data, 0.25), {"draws": 10}),
        "nonlinear": (lq.nlrq("y ~ a * exp(b * x)", data, start={"a": 20, "b": 0}), {"draws": 5}),
        "lags": (lq.rq("y ~ x + lag(x)", data, time="day"), {}),
        "arrays": (lq.rq_fit(data[["x", "z"]], data["y"]), {}),
    }


def predicted(fit, data, errors=True, **options):
    asked = {"interval": True, **options} if errors and not fit.model.absorbed else {}
    return fit.predict(data[:4], **asked).to_numpy()


if __name__ == "__main__":
    data = sample()
    record = HERE / "predictions.json"
    recorded = json.loads(record.read_text()) if record.exists() else {}
    for name, (fit, options) in models(data).items():
        if not (HERE / f"{name}.json").exists():
            fit.save(HERE / f"{name}.json", **options)
            recorded[name] = predicted(fit, data, **options).tolist()
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in recorded.items())
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if not (HERE / "rows.csv").exists():
        data[:4].to_csv(HERE / "rows.csv", index=False)
