"""The choice of se="auto", and what its methods give. benchmarks/coverage has the full study."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lpquant as lq

ENGEL = lq.datasets.engel()
RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "clusters.json").read_text())


def noise(n=600, seed=0, **columns):
    generator = np.random.default_rng(seed)
    data = pd.DataFrame(generator.normal(size=(n, 3)), columns=["y", "x", "z"])
    return data.assign(row=np.arange(n), g=np.arange(n) % 40).assign(**columns)


def errors(fit, *se, **options):
    return fit.summary(*se, **options).table["std_error"]


class TestTheChoice:
    def test_engel_keeps_the_numbers_of_r(self):
        fits = lq.rq("foodexp ~ income", ENGEL, np.arange(2, 19) / 20)
        summary = fits.summary()
        assert (summary.se, summary.notes) == ("nid", fits.summary("nid").notes)
        assert summary.table.equals(fits.summary("nid").table)
        assert lq.anova(fits).table.equals(lq.anova(fits, se="nid").table)

    @pytest.mark.parametrize(
        ("terms", "tau"),
        [
            ("x + z", 0.97),
            ("x + I(row < 10)", 0.5),
            ("x + I(row >= 10)", 0.5),
            ("x + x:I(row < 10)", 0.5),
            ("x + factor(g)", 0.5),
            ("x + C(factor((row > 9) + (row > 300)), contr.sum)", 0.5),
        ],
    )
    def test_a_thin_design_is_named_whatever_the_response(self, terms, tau):
        for response in ("y", "exp(y * x)"):
            fit = lq.rq(f"{response} ~ {terms}", noise(), tau)
            assert fit.summary().se == "pooled"
        assert "pooled-density sandwich, as few rows stand behind" in str(fit.summary())
        assert "Do not rely on se='nid' here" in str(fit.summary("nid"))

    def test_each_tau_has_its_own(self):
        summary = lq.rq("foodexp ~ income", ENGEL, [0.05, 0.5]).summary()
        assert summary.se == "auto"
        assert "bandwidth, at tau = 0.5; pooled-density sandwich, at tau = 0.05" in str(summary)
        assert (summary.dfs[0.5] == 233).all()
        assert (summary.dfs[0.05] < 100).all()

    def test_uneven_weights_count_as_fewer_rows(self):
        data = noise(w=lambda rows: np.exp(2 * rows.z))
        assert lq.rq("y ~ x", data).summary().se == "nid"
        assert lq.rq("y ~ x", data, weights="w").summary().se == "pooled"


class TestThePooledDensity:
    @pytest.mark.parametrize("tau", [0.5, 0.9])
    def test_it_tends_to_the_exact_sandwich(self, tau):
        data = noise(100_000).assign(
            x=lambda rows: rows.x.abs(), y=lambda rows: rows.y * (0.3 + rows.x)
        )
        X, density = np.column_stack([data.x**0, data.x]), stats.norm.pdf(stats.norm.ppf(tau))
        bread = np.linalg.inv(X.T @ (X * (density / (0.3 + X[:, 1:]))))
        exact = np.sqrt(tau * (1 - tau) * np.diag(bread @ X.T @ X @ bread))
        assert_allclose(errors(lq.rq("y ~ x", data, tau), "pooled"), exact, rtol=0.06)

    def test_a_level_of_five_rows_is_covered(self):
        tables = (lq.rq("y ~ I(row < 5)", noise(200, k)).summary().table for k in range(100))
        assert sum(table["p_value"].iloc[1] > 0.05 for table in tables) >= 91

    def test_the_order_of_rows_and_terms_does_not_matter(self):
        data = noise(101, w=lambda rows: 1 + rows.z**2)
        one, other = (
            lq.rq(formula, rows, [0.3, 0.8], weights="w").summary()
            for formula, rows in (("y ~ x + z", data), ("y ~ z + x", data[::-1]))
        )
        assert_allclose(other.table.loc[one.table.index], one.table, rtol=1e-8)
        assert_allclose(other.cov.loc[one.cov.index, one.cov.index], one.cov, rtol=1e-8)

    @pytest.mark.parametrize("cluster", [None, "big"])
    def test_on_dask_as_in_memory(self, cluster):
        data = noise(6001, rare=lambda r: 1.0 * (r.row % 500 == 0), big=lambda r: r.g * (r.row % 2))
        fits = (lq.rq("y ~ x + rare", rows, [0.3, 0.6]) for rows in (data, dd.from_pandas(data, 2)))
        held, stored = (fit.summary(cluster=cluster) for fit in fits)
        assert stored.se == "pooled"
        assert_allclose(stored.table, held.table, rtol=1e-8)


class TestWhereNothingHolds:
    def test_under_five_rows_beyond_the_quantile(self):
        fit = lq.rq("y ~ x", noise(100), 0.96)
        assert errors(fit).isna().all()
        assert "4 are expected beyond it and 5 needed" in str(fit.summary())
        assert errors(fit, "ker").notna().all()

    @pytest.mark.parametrize(
        ("levels", "lost"),
        [("abc", [True, False, True, True]), ("cab", [False, False, False, True])],
    )
    def test_a_level_with_no_row_beyond_it(self, levels, lost):
        data = noise(k=np.repeat(list(levels), [5, 295, 300]))
        fit = lq.rq("y ~ x + k", data, 0.9)
        assert errors(fit).isna().tolist() == lost
        assert "not one is expected beyond" in str(fit.summary())
        with pytest.warns(RuntimeWarning, match="Intervals are NaN"):
            bounds = fit.predict(data.iloc[[0, 5, -1]], interval=True)["conf_low"]
        assert bounds.isna().tolist() == [True, False, False]

    def test_a_column_that_hardly_varies_is_no_level(self):
        assert errors(lq.rq("y ~ x + I(2000 + z)", noise(60), 0.8)).notna().all()

    def test_an_atom(self):
        summary = lq.rq("round(y) ~ I(x > 0)", noise()).summary()
        assert summary.table["std_error"].isna().all()
        assert "inside an atom" in str(summary)

    @pytest.mark.parametrize("estimator", [lq.rq, lq.ols])
    def test_a_regressor_of_one_cluster(self, estimator):
        summary = estimator("y ~ x + I(g == 3)", noise()).summary(cluster="g")
        assert summary.table["std_error"].isna().tolist() == [False, False, True]
        assert "rests on a single cluster" in str(summary)


class TestClusters:
    @pytest.mark.parametrize(("tau", "expected"), RECORDED["errors"].items())
    def test_the_published_sandwich_is_that_of_another_tool(self, tau, expected):
        fit = lq.rq("y ~ a + b", RECORDED["data"], float(tau))
        assert_allclose(errors(fit, cluster="g", adjust=False), expected, rtol=1e-7)

    def test_the_jackknife_leaves_each_cluster_out(self):
        data = noise(g=lambda rows: rows.g * (rows.row % 3 > 0))
        fit = lq.ols("y ~ x", data)
        moves = np.array([lq.ols("y ~ x", data[data.g != g]).coef - fit.coef for g in range(40)])
        assert fit.summary(cluster="g").se == "jackknife"
        assert_allclose(errors(fit, cluster="g"), np.linalg.norm(moves, axis=0), rtol=0.02)

    def test_each_coefficient_has_its_own_number_of_clusters(self):
        summary = lq.rq("y ~ x + I(g < 3)", noise(2000)).summary(cluster="g")
        assert summary.df == 39
        assert 3 < summary.dfs.iloc[2] < 7 < 30 < summary.dfs["x"]
        assert_allclose(
            summary.table["p_value"], 2 * stats.t.sf(summary.table["statistic"].abs(), summary.dfs)
        )

    @pytest.mark.parametrize(
        ("options", "count"),
        [({"se": "cluster", "cluster": "g"}, 40), ({"se": "boot", "draws": 25}, 25)],
    )
    def test_joint_tests_are_hotelling_s(self, options, count):
        large, small = (lq.rq(f"y ~ {terms}", noise()) for terms in ("x + z + row", "1"))
        slopes, cov = large.coef[1:], large.summary(**options).cov.iloc[1:, 1:]
        scaled = slopes @ np.linalg.solve(cov, slopes) / 3 * (count - 3) / (count - 1)
        expected = [scaled, 3, count - 3, stats.f.sf(scaled, 3, count - 3)]
        assert_allclose(lq.anova(small, large, **options).table.iloc[0], expected)

    def test_many_restrictions_take_more_draws(self):
        fits = lq.rq("y ~ x + z", noise(100), np.arange(2, 19) / 20)
        assert "320 draws" in str(lq.anova(fits, se="boot"))


class TestConstraints:
    @pytest.mark.parametrize("se", [None, "boot"])
    @pytest.mark.parametrize("rule", ["x + 2 * z == 1", ([[0, 1, 2], [0, -1, -2]], [1, -1])])
    def test_an_equality_is_a_substitution(self, rule, se):
        fit = lq.rq("y ~ x + z", noise(), 0.3, constraints=rule)
        first, second = errors(lq.rq("I(y - z / 2) ~ I(x - z / 2)", noise(), 0.3), se)
        assert_allclose(errors(fit, se), [first, second, second / 2])

    def test_a_fixed_coefficient_has_no_error(self):
        fit = lq.rq("y ~ x + z", noise(), constraints="x == 0")
        assert_allclose(errors(fit).dropna(), errors(lq.rq("y ~ z", noise())))
        assert "NaN for x: the constraints fix its value" in str(fit.summary())

    def test_an_inequality_matters_only_where_it_binds(self):
        bounded, free = (
            lq.rq("foodexp ~ income", ENGEL, [0.25, 0.75], constraints=own)
            for own in ("income <= 0.6", None)
        )
        assert_allclose(errors(bounded)[0.25], errors(free)[0.25])
        assert errors(bounded)[0.75].isna().all()

    @pytest.mark.parametrize("test", ["wald", "rank"])
    def test_anova_takes_equalities_as_the_smaller_model(self, test):
        data, shifted = noise(), "I(y - z) ~ I(x - z)"
        small, large = lq.rq("y ~ x + z", data, constraints="x + z == 1"), lq.rq("y ~ x + z", data)
        expected = lq.anova(lq.rq(shifted, data), lq.rq(f"{shifted} + z", data), test=test).table
        found = lq.anova(small, large, test=test).table
        assert_allclose(found, expected)
        assert list(found.index) == ["y ~ x + z with x + z == 1"]


class TestWeightsAreNamed:
    FIT = lq.rq(
        "foodexp ~ income", ENGEL.assign(pop=1 + ENGEL.index % 3), [0.3, 0.6], weights="pop"
    )

    def test_in_every_heading_and_table(self):
        data = ENGEL.assign(pop=2.0)
        others = (lq.ols, lq.rq_process, lq.lasso_path, lq.compare)
        shown = [self.FIT, self.FIT.summary(), lq.anova(self.FIT)]
        shown += [estimator("foodexp ~ income", data, weights="pop") for estimator in others]
        assert all("weighted by pop" in str(own) for own in shown)
        assert set(lq.regression_table(self.FIT).body.loc["Weighted"]) == {"pop"}

    def test_iid_says_what_it_assumes(self):
        assert "inversely proportional to its weight" in str(self.FIT.summary("iid"))


class TestTheLassoPath:
    @staticmethod
    def path(unit, **options):
        data = noise(200, d=lambda rows: rows.row % 2).drop(columns=["row", "g"])
        data = data.assign(y=data.y + data.x + 3 * data.d, x=unit * data.x)
        return lq.lasso_path("y ~ .", data, lambdas=15, **options)

    def test_units_do_not_matter(self):
        dollars, tiny = self.path(1e5), self.path(1e-7)
        assert_allclose(
            dollars.best.coef * [1, 1e5, 1, 1], tiny.best.coef * [1, 1e-7, 1, 1], atol=1e-9
        )
        assert dollars.best.coef["d"] > 2.5
        assert_allclose(dollars.best.lasso, dollars.lasso * dollars.factors)

    def test_equal_factors_get_a_longer_grid(self):
        assert self.path(1e5, factors=1).best.coef["d"] > 2.5

    def test_its_plots(self):
        path = self.path(1e5)
        curves = {line.get_label(): line.get_ydata() for line in path.plot().lines}
        assert_allclose(curves["d"], path.coef.loc["d"] / 2)
        assert_allclose(path.plot("score").lines[0].get_ydata(), path.table["cv_loss"])
