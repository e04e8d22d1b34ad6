"""A scikit-learn estimator with lpquant's exact solver."""

import math
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any, Self

import numpy as np

from lpquant.design.limits import SPARSE_COPIES, check_size
from lpquant.errors import CollinearError, InputError, import_extra
from lpquant.estimators.rq import rq_fit
from lpquant.inference.methods import check_choice, check_flag
from lpquant.inputs.arrays import as_levels, as_vector, is_sparse, rows_that_count
from lpquant.runtime.blas import one_blas_thread
from lpquant.runtime.floats import Floats
from lpquant.solvers.dense.solve import SOLVERS

_base: Any = import_extra("sklearn.base", "sklearn")
_validation: Any = import_extra("sklearn.utils.validation", "sklearn")

_SOLVERS = {name: name for name in SOLVERS}
_SOLVERS |= dict.fromkeys(["highs", "highs-ds", "highs-ipm"], "cvxpy")
# A column is left out if those before it explain all but this share of it.
_REDUNDANT = 1e-11
# A sparse matrix this small is quicker to fit as a dense one.
_FEW_COLUMNS, _FEW_CELLS = 100, 10**6


class QuantileRegressor(_base.RegressorMixin, _base.BaseEstimator):
    """Exact linear quantile regression: minimises Σ w·ρ(y − Xβ − b) / Σ w + alpha·Σ|β|.

    Parameters
    ----------
    quantile : float or list of float
        Strictly between 0 and 1. For a list, `predict` gives a column for each, and they never
        cross; `coef_` and `intercept_` have a row for each.
    alpha : float
        The L1 penalty, with scikit-learn's meaning. Unlike there, the default is none.
    fit_intercept : bool
    solver : {"auto", "simplex", "br", "cvxpy", "highs", "highs-ds", "highs-ipm"}
        As in `rq`. scikit-learn's three names for HiGHS all mean "cvxpy".
    solver_options : None
        For calls written for scikit-learn's estimator. An exact fit has nothing to tune.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Without a penalty, a column that is a combination of those before it gets zero. On a
        large sparse `X`, such columns share their effect.
    intercept_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` has names.

    Examples
    --------
    >>> model = QuantileRegressor(quantile=0.5).fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 90])
    >>> model.intercept_, model.coef_, model.predict([[10]])
    (1.0, array([2.]), array([21.]))
    """

    coef_: Floats
    intercept_: Any
    _quantiles: Floats
    solver_options: None = None  # Estimators pickled by 0.1.0 lack it.

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        solver_options: None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A sparse `X` stays sparse, and a row of weight zero is absent."""
        several = isinstance(self.quantile, list | tuple) or getattr(self.quantile, "ndim", 0) == 1
        given = list(self.quantile) if several else [self.quantile]
        if not (given and all(isinstance(own, Real) and 0 < float(own) < 1 for own in given)):
            raise InputError(
                f"quantile must be a number between 0 and 1, not {self.quantile!r}. "
                "A list of such numbers will do too."
            )
        check_flag("fit_intercept", self.fit_intercept)
        check_choice("solver", self.solver, _SOLVERS)
        if self.solver_options not in (None, {}):
            raise InputError(
                f"solver_options must be None, not {self.solver_options!r}: the fit is exact, so "
                "there is no tolerance or limit to set."
            )
        if not (isinstance(self.alpha, Real) and 0.0 <= float(self.alpha) < math.inf):
            raise InputError(f"alpha must be a finite number, 0 or more, not {self.alpha!r}.")
        X, y = _validation.validate_data(self, X, y, accept_sparse="csc", y_numeric=True)

        first = int(self.fit_intercept)
        tau, places = np.unique(as_levels(given), return_inverse=True)
        solver = _SOLVERS[self.solver]
        is_small = X.shape[1] <= _FEW_COLUMNS and X.shape[0] * X.shape[1] <= _FEW_CELLS
        if is_sparse(X) and solver in ("auto", "cvxpy") and not is_small:
            one = partial(
                _sparse, X, y, sample_weight, solver=solver, alpha=float(self.alpha), first=first
            )
            coef = np.array([one(own) for own in tau.tolist()])
            return self._fitted(coef[places], tau[places], first, several)
        check_size(X.shape[0], first + X.shape[1], SPARSE_COPIES if is_sparse(X) else 1)
        design = np.zeros((X.shape[0], first + X.shape[1]), order="F")
        design[:, :first] = 1.0
        if is_sparse(X):
            X.astype(float).toarray(out=design[:, first:])
        else:
            design[:, first:] = X
        design, y, weights = _counted_rows(design, y, sample_weight)
        if self.alpha:
            # The loss here is a weighted mean, and the penalty of rq_fit is ½λ|β|.
            total_weight = len(y) if weights is None else weights.sum()
            lasso = 2.0 * self.alpha * total_weight * (np.arange(design.shape[1]) >= first)
            coef = _penalised(design, y, tau, weights, solver, lasso)
        else:
            coef = _unpenalised(design, y, tau, weights, solver)
        return self._fitted(coef[places], tau[places], first, several)

    def _fitted(self, coefs: Floats, quantiles: Floats, first: int, several: bool) -> Self:
        self.coef_, self.intercept_ = coefs[:, first:], coefs[:, :first].sum(axis=1)
        if not several:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        self._quantiles = quantiles
        return self

    def predict(self, X: Any) -> Floats:
        """The conditional quantile of each row. Several are sorted where their lines cross."""
        _validation.check_is_fitted(self)
        X = _validation.validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        predicted = X @ self.coef_.T + self.intercept_
        if self.coef_.ndim == 1:
            return predicted
        _, firsts, places = np.unique(self._quantiles, return_index=True, return_inverse=True)
        return np.sort(predicted[:, firsts], axis=1)[:, places]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². For a list of quantiles, the mean of their shares of pinball loss removed, D²."""
        _validation.check_is_fitted(self)
        if self.coef_.ndim == 1:
            return super().score(X, y, sample_weight)
        share = import_extra("sklearn.metrics", "sklearn").d2_pinball_score
        columns = zip(self._quantiles, self.predict(X).T, strict=True)
        return fmean(share(y, own, sample_weight=sample_weight, alpha=tau) for tau, own in columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _counted_rows(X: Floats, y: Floats, sample_weight: Any) -> tuple[Floats, Floats, Floats | None]:
    if sample_weight is None:
        return X, y, None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(len(y), sample_weight)
    weights = as_vector(sample_weight, "sample_weight", len(y))
    counted = rows_that_count(weights)
    return (X, y, weights) if counted is None else (X[counted], y[counted], weights[counted])


def _sparse(
    X: Any, y: Floats, sample_weight: Any, tau: float, solver: str, alpha: float, first: int
) -> Floats:
    from scipy.sparse import csc_array, hstack

    from lpquant.inputs.sparse import as_sparse
    from lpquant.solvers.sparse.matrix import MatrixProblem, solve_lasso

    X = as_sparse(hstack([csc_array(np.ones((len(y), first))), X], "csc"))
    X, y, weights = _counted_rows(X, as_vector(y, "y"), sample_weight)
    names = [f"column {j - first} of X" for j in range(X.shape[1])]
    if not alpha:
        return MatrixProblem(X, y, weights, names, slopes=0).solve(tau, solver).coef
    total_weight = len(y) if weights is None else weights.sum()
    lasso: Any = 2.0 * alpha * total_weight * (np.arange(X.shape[1]) >= first)
    return solve_lasso(X, y, weights, names, lasso, tau, solver).coef


def _penalised(
    X: Floats, y: Floats, tau: Floats, weights: Floats | None, solver: str, lasso: Floats
) -> Floats:
    if lasso[0]:
        # rq_fit would take a constant column for an intercept, and refuse to penalise it.
        # A row of zeros has no loss, and leaves no column constant.
        X, y = np.vstack([X, np.zeros(X.shape[1])]), np.append(y, 0.0)
        weights = None if weights is None else np.append(weights, weights[0])
    return rq_fit(X, y, tau, weights=weights, solver=solver, lasso=lasso).coefs


def _unpenalised(X: Floats, y: Floats, tau: Floats, weights: Floats | None, solver: str) -> Floats:
    if len(X) >= X.shape[1]:
        try:
            return rq_fit(X, y, tau, weights=weights, solver=solver).coefs
        except CollinearError:
            pass
    coef, kept = np.zeros((len(tau), X.shape[1])), _independent_columns(X)
    if kept:
        coef[:, kept] = rq_fit(X[:, kept], y, tau, weights=weights, solver=solver).coefs
    return coef


@one_blas_thread
def _independent_columns(X: Floats) -> list[int]:
    """The columns that add to the span of those before them."""
    # Bring the columns, and then the rows, to one size, so that neither units nor outliers count.
    typical = [np.median(np.abs(column[column != 0.0])) if column.any() else 1.0 for column in X.T]
    level = X / typical
    level /= np.abs(level).max(axis=1, initial=1.0, keepdims=True)
    triangle: Any = np.linalg.qr(level, mode="r")

    kept: list[int] = []
    directions = np.empty((len(triangle), len(triangle)))
    for j, column in enumerate(triangle.T):
        span, rest = directions[: len(kept)], column
        for _ in range(2):  # The second pass removes the rounding of the first.
            rest = rest - span @ rest @ span
        if np.linalg.norm(rest) > _REDUNDANT * np.linalg.norm(column):
            directions[len(kept)] = rest / np.linalg.norm(rest)
            kept.append(j)
    return kept
