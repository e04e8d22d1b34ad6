"""Records pyfixest's Parente-Santos Silva errors in clusters.json. Run it with pyfixest installed.

pyfixest's own tests hold these errors to the output of Stata's qreg2.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

if __name__ == "__main__":
    import pyfixest as pf

    generator = np.random.default_rng(12)
    g = generator.integers(25, size=301)
    a, b = generator.normal(size=25)[g] + generator.normal(size=301), generator.random(301)
    y = a + b + generator.normal(size=25)[g] + (1 + b) * generator.standard_t(4, 301)
    data = pd.DataFrame({"y": y, "a": a, "b": b, "g": g}).round(5)
    plain = pf.ssc(k_adj=False, G_adj=False)
    errors = {
        tau: pf.quantreg("y ~ a + b", data, vcov={"CRV1": "g"}, quantile=tau, ssc=plain, tol=1e-10)
        .se()
        .tolist()
        for tau in (0.15, 0.5, 0.9)
    }
    recorded = {"pyfixest": pf.__version__, "data": data.to_dict("list"), "errors": errors}
    Path(__file__).with_suffix(".json").write_text(json.dumps(recorded) + "\n")
