"""What every fit offers, be it of quantiles or of the mean. Each part loads on first use."""

from typing import TYPE_CHECKING, Any

from lpquant.results.protocol import Estimate

if TYPE_CHECKING:
    import pandas as pd

    from lpquant.results.quantities import Quantities
    from lpquant.results.result import Result
    from lpquant.results.summary import Summary


class Fit(Estimate):
    """A fitted model: the protocol, and all that is written once against it."""

    @property
    def coef(self) -> Any:
        """The coefficients by term: a Series, or for several tau a frame with a column for each."""
        import pandas as pd

        terms = self.model.terms
        if self.several:
            return pd.DataFrame(
                self.term_coefs.T, terms, pd.Index(self.taus, name="tau"), copy=True
            )
        return pd.Series(self.term_coefs[0], terms, name=(self.taus or ["OLS"])[0], copy=True)

    @property
    def nobs(self) -> int:
        """The number of rows that were fitted. Rows of weight zero do not count."""
        return self.model.nobs

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self.model.dropped

    def summary(
        self,
        se: str | None = None,
        *,
        level: float = 0.95,
        cluster: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> "Summary":
        """Estimate standard errors, t tests and confidence intervals.

        Parameters
        ----------
        se : str, optional
            For quantiles the default is "auto": R's "nid" where enough rows stand behind every
            coefficient, and "pooled" elsewhere. R's others are "iid", "ker", "rank" and "boot".
            For least squares: "iid" (the default), "auto", "robust" (which is "hc1"), "hc0",
            "hc2" or "hc3".
        level : float
            The confidence level.
        cluster : str, Series or array, optional
            A column's name or a label for each row. The default is then the cluster sandwich
            ("cluster"), or a jackknife if the clusters are uneven. "boot" is the wild gradient
            bootstrap. A list of two clusters both ways. A fit with `unit` is clustered by it, and
            one with `time` alone by blocks of time.
        strata : str, Series or array, optional
            A survey's strata, within which `cluster` labels the primary sampling units.
        replicates : list of str, str or table, optional
            A survey's replicate weights. "repwt*" names the columns repwt1, repwt2 and so on.
        replicate_type : {"brr", "fay", "sdr", "bootstrap", "jk1"}, optional
            How they were made, if their values do not show it. "fay" needs the coefficient `fay`.
        mse : bool, optional
            Measure the replicates' spread about the estimate, and not about their mean.
        lags : int, optional
            For "hac", Newey and West's estimator. The default is Andrews's rule.
        block : int, optional
            For ``bootstrap="block"``: the number of times in a block.
        seed : int, optional
            For "boot". The default is 0.
        bandwidth : {"hall-sheather", "bofinger"}, optional
            For "nid", "iid", "ker" and "cluster". Without `se`, it asks for "nid".
        bootstrap : {"xy", "wxy", "wild", "block"}, optional
            For "boot".
        draws : int, optional
            For "boot". The default is 200.
        iid : bool, optional
            For "rank". False allows for heteroskedasticity.
        adjust : bool, optional
            For the cluster sandwich. False leaves out the adjustment for each cluster's leverage.

        Returns
        -------
        Summary
            A standard error that cannot be estimated is NaN, and the notes say why.

        Examples
        --------
        >>> import lpquant as lq
        >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
        >>> fit.summary().table["std_error"].round(4).tolist()
        [19.2507, 0.0283]
        """
        from lpquant.results.summary import summarize

        return summarize(self, se, level=level, cluster=cluster, seed=seed, **options)

    def tidy(self, se: str | None = None, **options: Any) -> "pd.DataFrame":
        """The summary as one flat frame: ``tau`` (NaN for the mean), ``term``, then its columns."""
        return self.summary(se, **options).tidy()

    def predict(
        self,
        newdata: Any = None,
        *,
        interval: str | bool | None = None,
        level: float | None = None,
        rearrange: bool = False,
        **options: Any,
    ) -> "pd.Series | pd.DataFrame":
        """Predict the conditional quantiles, or for least squares the conditional mean.

        Parameters
        ----------
        newdata : DataFrame or dict of columns, optional
            The default is the rows of the fit. A fit from arrays takes a matrix. A row with a
            missing value gets NaN.
        interval : "confidence", optional
            Add intervals for what is predicted, not for a new observation.
        level : float, optional
            The intervals' confidence level. The default is 0.95.
        rearrange : bool
            For several tau: sort each row's predictions, and its bounds, so that they cannot cross.
        se, cluster, **options
            How to estimate the intervals, as in ``summary``.

        Returns
        -------
        Series or DataFrame
            A Series, or for several tau a column for each. With intervals, a frame in which
            ``["estimate"]``, ``["conf_low"]`` and ``["conf_high"]`` each have that shape.

        Examples
        --------
        >>> import lpquant as lq
        >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
        >>> fit.predict({"income": [1000]}, interval="confidence").round(1)
           estimate  conf_low  conf_high
        0     641.7     619.7      663.6
        """
        from lpquant.results.prediction import predict

        return predict(
            self, newdata, interval=interval, level=level, rearrange=rearrange, **options
        )

    def test(self, *hypotheses: Any, joint: bool = False, **options: Any) -> "Result":
        """Test that several equalities hold together, by Wald's F.

        Parameters
        ----------
        *hypotheses : str
            Such as "a = b = 0", "a / b = 2" or, across tau, "a[0.9] = a[0.1]". An expression
            alone is tested against 0, and the name of a factor or a spline tests all its terms.
        joint : bool
            For several tau: one test that they hold at every tau, in place of one at each.
        se, cluster, **options
            As in ``summary``.

        Returns
        -------
        Result
            Its table has ``statistic``, ``df_num``, ``df_den`` and ``p_value``.

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.25, 0.75])
        >>> fits.test("income[0.25] = income[0.75]").table["statistic"].round(2).tolist()
        [30.89]
        """
        from lpquant.results.hypotheses import joint_test

        return joint_test(self, hypotheses, joint, options)

    def contrast(self, *expressions: Any, **options: Any) -> "Quantities":
        """Estimate functions of the coefficients, with errors by the delta method.

        Parameters
        ----------
        *expressions : str, or dict from labels to str
            Such as "a - 2*b", "exp(a) - 1" or, across tau, "a[0.9] - a[0.1]".
        se, level, cluster, **options
            As in ``summary``.

        Examples
        --------
        >>> import lpquant as lq
        >>> fit = lq.rq("foodexp ~ income", lq.datasets.engel())
        >>> fit.contrast("(Intercept) + 1000 * income").table.iloc[0, :2].round(1).tolist()
        [641.7, 11.1]
        """
        from lpquant.results.quantities import contrast

        return contrast(self, expressions, options)

    def margins(
        self,
        *variables: Any,
        at: Any = None,
        by: Any = None,
        newdata: Any = None,
        weights: Any = None,
        **options: Any,
    ) -> "Quantities":
        """Average each variable's effect over the rows, through all the terms that use it.

        Parameters
        ----------
        *variables : str, or dict from a name to the values to compare
            Columns of the data; by default all. A number has a slope, and each level of a factor
            is compared with the first.
        at : dict, optional
            Values to put in every row first. Lists give an effect for each combination.
        by : str, list of str, Series or array, optional
            Average within these groups.
        newdata : DataFrame, optional
            The rows to average over. The default is those of the fit.
        weights : str, Series, array or False, optional
            For the average. The fit's own rows have the fit's weights, unless this is False.
        se, level, cluster, **options
            As in ``summary``.

        Examples
        --------
        >>> import lpquant as lq
        >>> fit = lq.rq("foodexp ~ log(income)", lq.datasets.engel())
        >>> fit.margins("income", at={"income": [500, 1000]}).table["estimate"].round(2).tolist()
        [1.0, 0.5]
        """
        from lpquant.results.margins import margins

        return margins(self, variables, at, by, newdata, weights, options)

    def centile(self, data: Any = None, y: Any = None) -> "pd.Series":
        """The tau at which each row's response lies among its fitted quantiles.

        It is linear between them, once they are put in order. It is 0 below the lowest and 1
        above the highest, where the fits do not say how far out the row is.

        Parameters
        ----------
        data : DataFrame or dict of columns, optional
            With the response. The default is the rows of the fit.
        y : array, optional
            For a fit from arrays, the response to the matrix `data`.

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ income", lq.datasets.engel(), tau=[0.1, 0.5, 0.9])
        >>> fits.centile({"income": 1000, "foodexp": [400, 600, 900]}).round(2).tolist()
        [0.0, 0.37, 1.0]
        """
        from lpquant.results.responses import centile

        return centile(self, data, y)

    def score(self, data: Any = None, y: Any = None, *, weights: Any = None) -> Any:
        """The mean check loss on these rows, or for least squares the mean squared error.

        Parameters
        ----------
        data, y
            As in ``centile``. A row with a missing value is left out.
        weights : str, Series or array, optional
            The fit's own rows have the fit's weights by default, and other rows none.

        Returns
        -------
        float, or for several tau a Series

        Examples
        --------
        >>> import lpquant as lq
        >>> engel = lq.datasets.engel()
        >>> round(lq.rq("foodexp ~ income", engel[:200]).score(engel[200:]), 2)
        30.25
        """
        from lpquant.results.responses import score

        return score(self, data, y, weights)

    def save(self, path: Any, *, errors: bool = True, **options: Any) -> None:
        """Write the model to a JSON file that `load` reads. It holds no row of the data.

        Parameters
        ----------
        path : str or Path
            A file that is there already is replaced, or on any failure left whole.
        errors : bool
            False leaves out the covariance, so that the loaded model gives no intervals.
        se, cluster, **options
            How to estimate the covariance, as in ``summary``.

        Examples
        --------
        >>> import lpquant as lq, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lq.rq("foodexp ~ income", lq.datasets.engel()).save(f"{folder}/m.json", se="ker")
        ...     lq.load(f"{folder}/m.json").summary().se
        'ker'
        """
        from lpquant.results.saving import save

        save(self, path, None, errors=errors, **options)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw the fit. For several fits in one figure, see `lpquant.plot`.

        Parameters
        ----------
        kind : {"curves", "coefficients", "fitted"}, optional
            The data with the fitted curves; each coefficient against tau; or observed against
            fitted values. An option of one kind alone chooses that kind. Otherwise it is curves
            for a model of one numeric variable, else coefficients for several tau, else fitted.
        ax : Axes, optional
            Where to draw. For coefficients, one Axes for each term.
        x : str, optional
            For curves: the variable along the axis. The default is the first numeric one.
        at : mapping, optional
            For curves: values for the others. The default is each one's median or commonest level.
        interval : bool
            For curves: shade each one's pointwise confidence band.
        rearrange : bool
            For curves: sort the quantiles at each point, so that they cannot cross.
        colors : colour, sequence or mapping, optional
            For curves: one colour, one for each tau, or a mapping from tau and "ols" to colours.
        terms, omit : str, sequence of str or mapping, optional
            For coefficients: the terms to draw, or a mapping to their labels; those to leave out.
        uniform : bool
            For coefficients: bands that hold at every tau at once, in place of pointwise ones.
        color : colour, optional
            For coefficients.
        ols : bool
            False leaves least squares out.
        ols_se : str, optional
            For coefficients: the standard errors of least squares, such as "hc3".
        xlabel, ylabel, title, point_color : optional
            For curves and fitted values.
        se, level, cluster, **options
            How to estimate the bands, as in ``summary``.

        Returns
        -------
        Axes, or an array of them for coefficients

        Examples
        --------
        >>> import lpquant as lq
        >>> fits = lq.rq("foodexp ~ log(income)", lq.datasets.engel(), tau=[0.25, 0.75])
        >>> [line.get_label() for line in fits.plot(interval=True).lines]
        ['τ = 0.25', 'τ = 0.75', 'OLS']
        >>> [panel.get_title() for panel in fits.plot("coefficients", se="ker")]
        ['(Intercept)', 'log(income)']
        """
        from lpquant.results.plots import plot_fit

        return plot_fit(self, kind, **options)

    def __repr__(self) -> str:
        from lpquant.results.printing import fit_table

        return fit_table(self).to_text()

    def _repr_html_(self) -> str:
        from lpquant.results.printing import fit_table

        return fit_table(self).to_html()
