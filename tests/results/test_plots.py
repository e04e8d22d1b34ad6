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


def legend_of(ax):
    legend = ax.get_legend() or ax.figure.legends[0]
    return [text.get_text() for text in (legend.get_title(), *legend.get_texts())]


def ends_of(band, x):
    corners = band.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_bands_and_rearranged_curves_are_those_of_predict():
    fits = lq.rq("foodexp ~ income", ENGEL, [0.5, 0.52, 0.54, 0.56])
    options = {"interval": True, "rearrange": True, "se": "ker", "level": 0.8}
    ax = fits.plot(**options)
    x, y = lines_of(ax)["τ = 0.52"]
    found = fits.predict({"income": x}, **options).xs(0.52, axis=1, level="tau")
    assert_allclose(y, found["estimate"])
    assert len(fits.crossings({"income": x}))
    assert np.diff([line.get_ydata() for line in ax.lines[:4]], axis=0).min() >= 0
    assert_allclose(ends_of(ax.collections[2], x[5]), found.iloc[5, 1:])
    assert legend_of(ax)[0] == "Rearranged\n80% intervals"


def test_uniform_bands_and_the_fits_own_label():
    fits = lq.rq("foodexp ~ income", ENGEL, [0.25, 0.5, 0.75])
    fits.label = "My estimator"
    (ax,) = fits.plot(uniform=True, terms="income", ols=False)
    expected = fits.summary().uniform_bands().table.loc[(0.5, "income")]
    assert_allclose(ends_of(ax.collections[0], 0.5), expected[["conf_low", "conf_high"]])
    assert legend_of(ax) == ["", "My estimator", "95% uniform band"]


def test_groups_and_models_share_a_figure():
    taus, data = [0.25, 0.75], ENGEL.assign(w=1 + ENGEL["size"])
    fits = {
        k: lq.rq("foodexp ~ income", rows, taus, weights="w") for k, rows in data.groupby("kind")
    }
    groups = lq.rq_by("foodexp ~ income", data, "kind", taus, weights="w", se="ker")
    for (ax,) in (lq.plot(groups, terms="income"), lq.plot(fits, terms="income", se="ker")):
        assert legend_of(ax) == ["Weighted by w", "a", "b", "95% interval"]
        for line, band, fit in zip(ax.lines, ax.collections, fits.values(), strict=True):
            assert_allclose(line.get_ydata(), fit.coef.loc["income"])
            assert_allclose(ends_of(band, 0.75), fit.summary("ker").table.iloc[-1, -2:])
    first, second = lq.plot(fits, kind="curves")
    assert (second.get_title(), second.get_ylim()) == ("b", first.get_ylim())
    assert legend_of(first)[0] == "Weighted by w"
    for wrong in ({"uniform": True}, {"se": "nid"}, {"kind": "curves"}, {"color": ["red"] * 3}):
        with pytest.raises(lq.InputError):
            lq.plot(groups, **wrong)
