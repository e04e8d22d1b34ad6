"""Frames that Dask has shuffled, and frames whose labels repeat."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

ROWS = 6_000
rng = np.random.default_rng(1)
LEFT = pd.DataFrame(
    {
        "y": rng.normal(size=ROWS),
        "x": rng.normal(size=ROWS),
        "key": rng.integers(50, size=ROWS),
        "firm": rng.integers(30, size=ROWS),
    }
)
LEFT.loc[7, "y"] = np.nan
RIGHT = pd.DataFrame({"key": range(50), "z": rng.normal(size=50)})
BOTH = LEFT.merge(RIGHT)
SHUFFLED = {
    "merge": lambda: dd.from_pandas(LEFT, npartitions=4).merge(
        dd.from_pandas(RIGHT, npartitions=3)
    ),
    "sort_values": lambda: dd.from_pandas(BOTH, npartitions=4).sort_values("key"),
    "set_index": lambda: dd.from_pandas(BOTH, npartitions=4).set_index("key"),
}


@pytest.mark.parametrize("shuffled", SHUFFLED.values(), ids=SHUFFLED)
def test_a_shuffled_frame_gives_the_fit_in_memory(shuffled):
    data = shuffled()
    fit, expected = lq.rq("y ~ x + z", data), lq.rq("y ~ x + z", BOTH)
    assert_allclose(fit.summary(cluster="firm").table, expected.summary(cluster="firm").table)
    rows = data.assign(r=fit.residuals).compute()
    assert_allclose(rows["r"], rows["y"] - expected.predict(rows).to_numpy(), atol=1e-12)


def test_values_line_up_with_labels_that_repeat():
    frame = BOTH[:40].set_axis(np.arange(40) // 2)
    data = dd.from_pandas(frame, npartitions=2)
    fit = lq.rq("y ~ x + offset(z)", data)
    rows = data.assign(r=fit.residuals, f=fit.fitted, p=fit.predict()).compute()
    fitted = fit.predict(frame).where(frame["y"].notna().to_numpy()).to_numpy()
    assert np.isnan(fitted).sum() == 1
    assert_allclose(rows[["r", "f", "p"]].T, [frame["y"] - fitted, fitted, fitted], atol=1e-12)
    assert rows["r"].iloc[fit.basis].tolist() == [0, 0]
    assert (fit.dual.compute().isna().to_numpy() == np.isnan(fitted)).all()
