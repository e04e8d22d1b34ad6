"""The lpquant call that each task times, and the loss by which its answers are compared."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lpquant as lq
from benchmarks.workloads import GROUP_ROWS, LASSO, SLOPE_CAP, Workload


def load_kernels() -> None:
    """Compile the dense solver now, so that no timed call has to."""
    from lpquant.runtime.compiler import Kernel
    from lpquant.solvers import kernels
    from lpquant.solvers.kernels.batch import fit_members

    for kernel in (*vars(kernels).values(), fit_members):
        if isinstance(kernel, Kernel):
            kernel.load()


def lpquant_call(task: str, work: Workload) -> Callable[[], Any]:
    """The public call with default settings. It returns a fit, or coefficients."""
    X, y, tau = work.X, work.y, work.tau
    match task:
        case "fit":
            return lambda: lq.rq_fit(X, y, tau)
        case "cvxpy":
            return lambda: lq.rq_fit(X, y, tau, solver="cvxpy")
        case "ols":
            return lambda: lq.ols_fit(X, y)
        case "bootstrap":
            fit = lq.rq_fit(X, y, tau)
            return lambda: fit.summary(se="boot", draws=200).table["estimate"]
        case "rank":
            return lambda: lq.rq_fit(X, y, tau).summary(se="rank").table["estimate"]
        case "constraints":
            slopes = np.eye(X.shape[1])[1:]
            constraints = (-slopes, np.full(len(slopes), -SLOPE_CAP))
            return lambda: lq.rq_fit(X, y, tau, constraints=constraints)
        case "lasso":
            return lambda: lq.rq_fit(X, y, tau, lasso=LASSO)
        case "noncrossing":
            return lambda: lq.rq_fit(X, y, tau, noncrossing=True)
        case "estimator":
            from lpquant.sklearn import QuantileRegressor

            return lambda: QuantileRegressor(quantile=tau, fit_intercept=False).fit(X, y).coef_
    formula, frame = work.table()
    match task:
        case "formula":
            return lambda: lq.rq(formula, frame, tau)
        case "nid":
            return lambda: lq.rq(formula, frame, tau).summary(se="nid").table["estimate"]
        case "groups":
            frame["group"] = np.arange(len(y)) // GROUP_ROWS
            return lambda: lq.rq_by(formula, frame, "group", tau)["estimate"]
    raise KeyError(task)


def loss(task: str, work: Workload, coef: np.ndarray) -> float:
    """The objective of the task. `coef` holds each quantile's, or each group's, in turn."""
    coef = coef.reshape(-1, work.X.shape[1])
    if task == "groups":
        fitted = (work.X * coef.repeat(GROUP_ROWS, axis=0)).sum(axis=1, keepdims=True)
    else:
        fitted = work.X @ coef.T
    residuals = work.y[:, None] - fitted
    if task == "ols":
        return float(np.sum(residuals**2))
    penalty = LASSO / 2 * np.abs(coef[:, 1:]).sum() if task == "lasso" else 0
    return float(np.sum(residuals * (np.array(work.taus) - (residuals < 0))) + penalty)
