"""A `Covariance` as plain JSON values, and back, without what would give rows away."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from lpquant.design.stored import texts
from lpquant.inference.covariance import Covariance, Variance, brownian_bridge
from lpquant.inference.sums import IN_DIRECTION, NEGLIGIBLE
from lpquant.inputs.model import Model
from lpquant.runtime.floats import Floats

_LONE = "a saved model keeps no error that rests on a single row, as it would give the row away"


def store_covariance(covariance: Covariance, model: Model) -> dict[str, Any]:
    variances = list(covariance.variances)
    if any(own.factor is not None for own in variances) and (lone := _lone_rows(model)).size:
        variances = [_forget(own, lone) for own in variances]
    return {
        "description": covariance.description,
        "df": covariance.df,
        "replicates": covariance.replicates,
        "bridge": covariance.bridge is not None,
        "fits": [
            {
                "method": method,
                "factor": factor,
                "whitener": None if factor is None else own.whitener,
                "inestimable": own.inestimable,
                "reason": own.reason,
                "notes": list(own.notes),
                "df": own.df,
                "shared_df": own.shared_df,
            }
            for own, method, factor in zip(
                variances, covariance.methods, _triangular(variances), strict=True
            )
        ],
    }


def restore_covariance(stored: dict[str, Any], taus: tuple[float, ...], p: int) -> Covariance:
    if len(stored["fits"]) != max(len(taus), 1):
        raise ValueError("the covariance is for another number of fits")
    if not float(stored["df"]) >= 0.0:
        raise ValueError("its degrees of freedom are negative")
    return Covariance(
        [_restore_variance(own, p) for own in stored["fits"]],
        stored["df"] + 0,
        texts([own["method"] for own in stored["fits"]]),
        str(stored["description"]),
        brownian_bridge(taus) if stored["bridge"] and taus else None,
        stored["replicates"] and int(stored["replicates"]),
    )


def matrix(values: Any, rows: int | None, columns: int | None) -> Floats:
    """Stored numbers, which must have this shape."""
    found = np.array(values, float)
    if found.ndim != 2 or found.shape != (rows or len(found), columns or found.shape[1]):
        raise ValueError("a matrix has the wrong shape")
    return found


def _restore_variance(stored: dict[str, Any], p: int) -> Variance:
    variance = Variance(None, reason=str(stored["reason"]), notes=texts(stored["notes"]))
    if stored["factor"] is None:
        return variance
    whitener = matrix(stored["whitener"], None, p)
    lost = stored["inestimable"]
    return replace(
        variance,
        factor=matrix(stored["factor"], None, len(whitener)),
        whitener=whitener,
        inestimable=None if lost is None else matrix(lost, len(whitener), None),
        df=None if stored["df"] is None else matrix([stored["df"]], 1, p)[0],
        shared_df=float(stored["shared_df"] or math.inf),
    )


def _triangular(variances: list[Variance]) -> list[Floats | None]:
    """Factors with the same products. Their rows are then no longer clusters or draws."""
    factors = [own.factor for own in variances if own.factor is not None]
    if not factors:
        return [None] * len(variances)
    depth = max(map(len, factors))
    joint = np.hstack([np.pad(own, ((0, depth - len(own)), (0, 0))) for own in factors])
    ends = np.cumsum([own.shape[1] for own in factors])
    parts = iter(np.hsplit(np.asarray(np.linalg.qr(joint, mode="r")), ends[:-1]))
    return [None if own.factor is None else next(parts) for own in variances]


def _lone_rows(model: Model) -> Floats:
    """A column for each row of leverage one: the change of coefficients that moves it alone.

    Such a row, the only one of its level, could be read off XᵀX. Splines do not make levels.
    """
    if model.stated:  # A curve's parameters belong to no columns, and its errors hold no XᵀX.
        return np.empty(0)
    columns, linear = np.ones(len(model.terms), bool), list(range(len(model.terms)))
    if model.design is not None:
        spec = model.design.spec
        columns, linear = np.ones(len(spec.terms), bool), spec.linear_columns
        for block in spec.blocks:
            numeric = (part for part in block.parts if part.variable not in spec.levels)
            columns[block.columns] = all(len(part.suffixes) == 1 for part in numeric)
        columns &= np.isin(np.arange(columns.size), linear)
    if not columns.any():
        return np.empty(0)
    roots = model.map_blocks(lambda X: np.linalg.qr(X[:, columns], mode="r"))
    root = np.asarray(np.linalg.qr(np.vstack(roots), mode="r"))
    scales = np.hypot.reduce(root, axis=0)
    scales[scales == 0.0] = 1.0
    unroot = np.zeros((len(columns), len(root)))
    unroot[columns] = np.linalg.pinv(root / scales) / scales[:, None]

    def lone(X: Floats) -> Floats:
        Z = X @ unroot
        return Z[np.einsum("ij,ij->i", Z, Z) > 1.0 - NEGLIGIBLE]

    return unroot[linear] @ np.vstack(model.map_blocks(lone)).T


def _forget(variance: Variance, directions: Floats) -> Variance:
    """The same variance for contrasts that these directions leave alone, and none for others."""
    if variance.factor is None or variance.whitener is None:
        return variance
    count, unreported = directions.shape[1], variance.whitener.shape[1] - len(directions)
    directions = np.pad(directions, ((0, unreported), (0, 0)))
    scales = np.ldexp(1.0, np.frexp(np.hypot.reduce(variance.whitener, axis=0))[1])
    axes = np.linalg.qr(directions / scales[:, None], mode="complete").Q
    hidden, kept = axes[:, :count], axes[:, count:]
    turn, triangle = np.linalg.qr(variance.whitener / scales @ kept)
    lost = np.empty((turn.shape[1], 0))
    reason = _LONE
    if variance.inestimable is not None:
        lost, reason = turn.T @ variance.inestimable, f"{variance.reason}; or {_LONE}"
    return replace(
        variance,
        factor=np.pad(variance.factor @ turn, ((0, 0), (0, count))),
        whitener=np.vstack([triangle @ kept.T, hidden.T]) * scales,
        inestimable=block_diag(lost, np.eye(count) / IN_DIRECTION),
        reason=reason,
    )
