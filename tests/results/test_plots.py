import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import lpquant as lq

ENGEL = lq.datasets.engel().assign(kind=list("aabbb") * 47, size=np.arange(235) % 7)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def lines_of(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


@pytest.mark.parametrize("terms", ["log(income)", "bs(income, df = 5)", "offset(income / 2)"])
def test_curves_are_the_predictions(terms):
    formula = f"foodexp ~ {terms}"
    fits, ax = lq.rq(formula, ENGEL, [0.2, 0.8]), pyplot.gca()
    assert fits.plot(ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("income", "foodexp")
    expected = {"τ = 0.2": fits[0.2], "τ = 0.8": fits[0.8], "OLS": lq.ols(formula, ENGEL)}
    for name, fit in expected.items():
        x, y = lines_of(ax)[name]
        assert len(x) >= 200
        assert_allclose(y, fit.predict({"income": x}))


def test_other_variables_are_held():
    fit = lq.rq("foodexp ~ income * kind + factor(size)", ENGEL)
    for at, held in (({}, {"kind": "b", "size": 3}), ({"kind": "a"}, {"kind": "a", "size": 3})):
        ax = fit.plot(x="income", at=at, ols=False)
        ((x, y),) = lines_of(ax).values()
        assert_allclose(y, fit.predict(pd.DataFrame({"income": x, **held})))
        assert ax.get_title() == f"At kind = {held['kind']}, size = 3"


def test_a_fit_from_arrays_and_rows_of_weight_zero():
    fit = lq.ols_fit([[1, 0], [1, 1], [1, 2], [1, 99]], [1, 2, 6, 0], weights=[1, 1, 1, 0])
    ax = fit.plot()
    assert lines_of(ax)["OLS"].tolist() == [[0, 2], [0.5, 5.5]]
    assert len(ax.collections[0].get_offsets()) == 3


def test_coefficients_carry_the_summary_and_least_squares():
    fits = lq.rq("foodexp ~ income + size", ENGEL, [0.25, 0.5, 0.75])
    assert len(fits.plot()) == 3
    ax = fits.plot(terms="income", se="ker", level=0.8, ax=pyplot.figure().gca())
    table = fits.summary("ker", level=0.8).table.xs("income", level="term")
    mean = lq.ols("foodexp ~ income + size", ENGEL).summary("auto", level=0.8).table.loc["income"]
    assert_allclose(ax.lines[0].get_ydata(), table["estimate"])
    levels = [line.get_ydata()[0] for line in ax.lines[1:4]]
    assert_allclose(levels, mean[["estimate", "conf_low", "conf_high"]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [table["conf_low"].min(), table["conf_high"].max()])


def test_one_tau_with_several_variables_shows_fitted_values():
    fit = lq.rq("foodexp ~ income + kind + offset(size)", ENGEL)
    points = fit.plot().collections[0].get_offsets()
    assert_allclose(points, np.column_stack([fit.fitted, ENGEL["foodexp"]]))


def test_the_comparison_draws_every_method():
    result = lq.compare("y ~ x", lq.datasets.simulated_line(), [0.1, 0.9])
    lines = lines_of(result.plot())
    assert set(lines) == {"τ = 0.1", "τ = 0.9", "BFGS, τ = 0.1", "BFGS, τ = 0.9", "OLS"}
    x, y = lines["BFGS, τ = 0.9"]
    assert_allclose(y, np.polyval(result.coef.loc[(0.9, "bfgs")][::-1], x), rtol=1e-12)


def test_a_model_of_factors_is_drawn_row_by_row():
    data = {"y": [9, 1, 7, 2, 8, 3], "g": list("bababa")}
    ax = lq.rq("y ~ g", data).plot("curves")
    assert lines_of(ax)["τ = 0.5"][1].tolist() == [2, 2, 2, 8, 8, 8]
    assert ax.collections[0].get_offsets()[:, 1].tolist() == [1, 2, 3, 9, 7, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "kind must be"),
        ({"x": "kind"}, "not along 'kind'"),
        ({"at": {"age": 1}}, "at names 'age'"),
        ({"at": {"kind": "z"}}, "level 'z'"),
        ({"x": "income", "se": "iid"}, "se does not apply"),
        ({"kind": "coefficients", "title": "t"}, "title does not apply"),
        ({"kind": "fitted"}, "one tau"),
    ],
)
def test_options_that_do_not_apply_are_errors(options, message):
    with pytest.raises(lq.InputError, match=message):
        lq.rq("foodexp ~ income + kind", ENGEL, [0.2, 0.8]).plot(**options)


def test_levels_are_named_under_their_rows():
    data = {"y": [9, 1, 7, 2, 8, 3], "g": ["$b^$", "a"] * 3}
    ax = lq.rq("y ~ g", data).plot("curves")
    ax.figure.canvas.draw()
    curve = ax.lines[0].get_data()
    medians = {t.get_text(): np.interp(t.get_position()[0], *curve) for t in ax.get_xticklabels()}
    assert medians == {"a": 2, "$b^$": 8}
