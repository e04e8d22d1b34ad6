"""The Python peers' calls. Each returns coefficients, a column for each tau."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import Workload

# A contender's name begins with its peer, which needs this Python module or R package.
PYTHON_MODULES = {
    "pyqreg2": "pyqreg",
    "statsmodels": "statsmodels",
    "scikit-learn": "sklearn",
    "cvxpy": "cvxpy",
    "numpy": "numpy",
}
# These may live in another environment, which needs nothing else.
APART_MODULES = {"pinball-qr": "pinball", "pyfixest": "pyfixest"}
R_PACKAGES = {"R": "quantreg", "conquer": "conquer"}


def peer_of(contender: str) -> str:
    return contender.split()[0]


def peer_call(contender: str, work: Workload) -> Callable[[], Any]:
    match contender:
        case "pinball-qr br" | "pinball-qr fn" | "pinball-qr pfn":
            from pinball import QuantileRegressor

            model = QuantileRegressor(work.tau, contender.split()[1], fit_intercept=False)
            return lambda: model.fit(work.X, work.y).coef_
        case "pyfixest pfn":
            return _pyfixest(work)
        case "numpy lstsq":
            return lambda: np.linalg.lstsq(work.X, work.y)[0]
        case "cvxpy joint LP":
            return lambda: _plain_lp(work.X, work.y, np.array(work.taus))
        case "statsmodels formula":
            from statsmodels.formula.api import quantreg

            formula, frame = work.table()
            return lambda: quantreg(formula, frame).fit(work.tau).params
    fit = _SINGLE_FITS[contender]
    return lambda: np.column_stack([fit(work.X, work.y, tau) for tau in work.taus])


def _pyfixest(work: Workload) -> Callable[[], Any]:
    """It takes only a formula, and always estimates errors: here its cheapest."""
    from pyfixest import quantreg

    formula, frame = Workload(work.X, work.y).table()
    options = {"vcov": "iid", "method": "pfn", "copy_data": False, "store_data": False, "seed": 0}
    return lambda: np.column_stack(
        [quantreg(formula, frame, quantile=tau, **options).coef() for tau in work.taus]
    )


def _pyqreg(X: np.ndarray, y: np.ndarray, tau: float) -> np.ndarray:
    """The solver that its `fit` would choose, without the covariance that `fit` adds."""
    from pyqreg import QuantReg
    from pyqreg.utils import rng_generator

    model = QuantReg(y, X)
    return model.fit_preproc_ipm(tau, rng_generator(0)) if len(y) >= 100_000 else model.fit_ipm(tau)


def _statsmodels(X: np.ndarray, y: np.ndarray, tau: float) -> np.ndarray:
    from statsmodels.regression.quantile_regression import QuantReg

    return QuantReg(y, X).fit(tau).params


def _scikit_learn(X: np.ndarray, y: np.ndarray, tau: float) -> np.ndarray:
    from sklearn.linear_model import QuantileRegressor

    return QuantileRegressor(quantile=tau, alpha=0, fit_intercept=False).fit(X, y).coef_


def _plain_lp(X: np.ndarray, y: np.ndarray, taus: np.ndarray) -> np.ndarray:
    """The whole LP in cvxpy, solved by HiGHS. Several quantiles are kept in order at every row."""
    import cvxpy as cp

    beta = cp.Variable((X.shape[1], len(taus)))
    positive, negative = (cp.Variable((len(y), len(taus)), nonneg=True) for _ in range(2))
    constraints = [X @ beta + positive - negative == np.tile(y[:, None], len(taus))]
    if len(taus) > 1:
        constraints.append(X @ (beta[:, 1:] - beta[:, :-1]) >= 0)
    loss = cp.sum(positive @ taus + negative @ (1 - taus))
    cp.Problem(cp.Minimize(loss), constraints).solve(solver=cp.HIGHS)
    return np.asarray(beta.value)


_SINGLE_FITS: dict[str, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    "pyqreg2": _pyqreg,
    "statsmodels": _statsmodels,
    "scikit-learn": _scikit_learn,
    "cvxpy": lambda X, y, tau: _plain_lp(X, y, np.array([tau])),
}
