"""Errors of many groups at once are those of each group's own summary."""

import numpy as np
import pandas as pd
import pytest

import lpquant as lq
from lpquant.estimators import groups


def awkward_groups(seed):
    generator = np.random.default_rng(seed)

    def group(k):
        n = [2, 3, 9, 30, 30, 61, 200, 420][k % 8]
        x, d = generator.normal(size=n), generator.random(n) < [0.5, 0.03, 0.2][k % 3]
        y = x + d + (1 + np.abs(x)) * generator.standard_t(3, n)
        y = [y, np.round(y, 1), np.round(y / 3), y + 1e9, y * 1e-150][k % 5]
        x = [x, x + 2000, x * 1e100, x + 1e8, x, np.round(x), x][k % 7]
        return pd.DataFrame(
            {"g": k, "x": x, "d": 1.0 * d, "y": y, "w": generator.lognormal(size=n)}
        )

    return pd.concat(map(group, range(48)), ignore_index=True)


@pytest.mark.parametrize(
    "options",
    [
        {"se": "nid"},
        {"se": "nid", "tau": [0.2, 0.25, 0.9], "weights": "w", "level": 0.8},
        {"bandwidth": "bofinger", "tau": 0.7},
        {"se": "auto", "tau": [0.4, 0.5]},
    ],
)
def test_the_stacked_errors_are_those_of_a_summary(options, monkeypatch):
    data, alone, in_full = awkward_groups(len(options)), [], groups._fit_in_full
    monkeypatch.setattr(groups, "_fit_in_full", lambda *own: alone.append(1) or in_full(*own))
    found = lq.rq_by("y ~ x + d", data, "g", **options)
    assert len(alone) < 48
    monkeypatch.setattr(
        groups, "_together_with_errors", lambda _, __, fit, batch: groups._one_by_one(fit, batch)
    )
    expected = lq.rq_by("y ~ x + d", data, "g", **options)
    for frame in (found, expected):  # An estimate of zero has no relative error.
        frame[["estimate", "conf_low", "conf_high"]] /= expected[["std_error"]].to_numpy()
    pd.testing.assert_series_equal(found["std_error"], expected["std_error"], rtol=1e-7, atol=0)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-8)
