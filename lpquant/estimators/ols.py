"""Least squares from a formula or from arrays."""

from typing import Any, Unpack

from lpquant.estimators.mean_fit import LeastSquaresFit, least_squares
from lpquant.inputs.arrays import is_dask
from lpquant.inputs.formulas import model_of
from lpquant.inputs.misplaced import explains_misplaced
from lpquant.inputs.model import Model
from lpquant.inputs.row_options import RowOptions


@explains_misplaced
def ols(formula: str, data: Any, **rows: Unpack[RowOptions]) -> LeastSquaresFit:
    """Fit the conditional mean by least squares, from a formula.

    Parameters
    ----------
    formula : str
        In R's syntax. Factors after a bar are absorbed, as in `rq`.
    data : DataFrame or dict of columns
        Rows with a missing value are dropped and counted.
    weights : str or array, optional
        Each squared residual is multiplied by its weight, as in R's ``lm``.
    subset, frequencies, time, unit, step
        As in `rq`.

    Returns
    -------
    LeastSquaresFit

    Examples
    --------
    >>> import lpquant as lq
    >>> lq.ols("y ~ x", lq.datasets.seven_points()).coef.round(6).to_dict()
    {'(Intercept)': -9.665985, 'x': 0.62276}
    """
    if is_dask(data):
        from lpquant.estimators.partitioned import partitioned_ols

        return partitioned_ols(formula, data, rows)
    model: Any = model_of(formula, data, **rows)
    if model.absorbed:
        from lpquant.estimators.panel.mean import PanelMeanFit

        return PanelMeanFit(model)
    return least_squares(model)


def ols_fit(X: Any, y: Any, *, weights: Any = None, frequencies: Any = None) -> LeastSquaresFit:
    """Fit the conditional mean by least squares, from arrays.

    Parameters
    ----------
    X : array of shape (n, p)
        The whole design: no intercept is added. A DataFrame's columns name the coefficients.
    y : array of shape (n,)
    weights, frequencies : array, optional

    Returns
    -------
    LeastSquaresFit

    Examples
    --------
    >>> ols_fit([[1, 0], [1, 1], [1, 2]], [1, 2, 6]).coef.tolist()
    [0.5, 2.5]
    """
    return least_squares(Model.from_arrays(X, y, weights, frequencies=frequencies))
