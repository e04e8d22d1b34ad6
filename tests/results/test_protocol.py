"""The recipe of docs/architecture.md gives a new estimator all that is written on the protocol."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lpquant as lq

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
RECIPE = re.search(r"```python\n(.*?)\nprint\(", PAGE, re.DOTALL)[1]
ENGEL, NEW = lq.datasets.engel(), {"income": [500.0, 1000.0]}


@pytest.fixture(scope="module")
def toy():
    names = {}
    exec(RECIPE, names)
    return names["fit"]


@pytest.fixture(scope="module")
def plain():
    return lq.rq("log(foodexp) ~ log(income)", ENGEL, [0.25, 0.75])


def test_the_recipe_is_short():
    assert len(RECIPE.splitlines()) < 40


def test_it_predicts_with_intervals(toy, plain):
    logs = plain.predict(NEW, interval=True, se="boot", bootstrap="wxy")
    ours = toy.predict(NEW, interval=True)
    assert_allclose(ours["estimate"], np.exp(logs["estimate"]))
    relative_margins = ours["conf_high"] / ours["estimate"] - 1
    assert_allclose(relative_margins, logs["conf_high"] - logs["estimate"], rtol=1e-6)


def test_it_has_a_bootstrap_and_tests(toy, plain):
    options = {"se": "boot", "bootstrap": "wxy"}
    assert_allclose(toy.summary().table, plain.summary(**options).table)
    assert_allclose(lq.anova(toy).table, lq.anova(plain, **options).table)
    assert toy.summary(cluster=ENGEL.index % 40).df == 39


def test_it_has_a_table_and_a_plot(toy, plain):
    assert list(lq.regression_table(toy).body.columns) == ["τ = 0.25", "τ = 0.75"]
    income, curve = toy.plot().lines[0].get_data()
    assert_allclose(curve, np.exp(plain[0.25].predict({"income": income})))
    assert str(toy).startswith("Log-linear quantile regression")


@pytest.mark.parametrize("se", ["nid", "pooled", "iid", "ker", "rank", "hc1"])
def test_it_is_refused_the_errors_of_other_estimators(toy, se):
    with pytest.raises(lq.InputError, match="se must be 'boot'"):
        toy.summary(se)
