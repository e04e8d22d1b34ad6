"""Is a fit right? Judged in rational arithmetic and by HiGHS, with no code from lpquant."""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from benchmarks.exact import Vertex, as_fractions

EPSILON = np.finfo(float).eps
TOLERANCE = 1e-9
PLAIN_LP_ROWS = 2_000
_HIGHS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


def faults(
    fit: Any, X: np.ndarray, y: np.ndarray, tau: float, weights: np.ndarray | None = None
) -> list[str]:
    """What is wrong with a `QuantileFit` of these arrays, each as "kind: detail"."""
    try:
        judge = Judge(X, y, tau, weights, np.asarray(fit.basis))
    except ZeroDivisionError:
        return ["basis: its rows are dependent"]
    found = {
        "coef": judge.coef_fault(np.asarray(fit.coef)),
        "objective": judge.objective_fault(fit.objective),
        "residuals": judge.residual_fault(np.asarray(fit.residuals)),
        "dual": judge.dual_fault(np.asarray(fit.dual)),
        "optimum": judge.optimum_fault(),
        "plain LP": judge.plain_lp_fault() if len(y) <= PLAIN_LP_ROWS else None,
        "unique": judge.unique_fault(fit.unique),
    }
    return [f"{kind}: {detail}" for kind, detail in found.items() if detail]


class Judge:
    """The checks of one vertex. Each returns what is wrong, or None."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        tau: float,
        weights: np.ndarray | None,
        basis: np.ndarray,
    ) -> None:
        self.X, self.tau, self.basis = X, tau, basis
        self.weights = np.ones(len(y)) if weights is None else weights
        self.vertex = Vertex(X, y, tau, self.weights, basis)
        self.coef = self.vertex.coef.astype(float)
        self.residuals = self.vertex.residuals.floats()
        # What rounding the data can do to a residual, in its own row and through the basis.
        sizes = np.abs(y) + np.abs(X) @ np.abs(self.coef)
        self.lever = np.abs(X @ self.vertex.edges.astype(float))
        self.rounding = 16 * EPSILON * (sizes + self.lever @ sizes[basis])
        self.plane = (np.abs(self.residuals) <= self.rounding) & (self.weights > 0)
        self.reach = self._reach(self.plane)

    def _reach(self, plane: np.ndarray) -> float:
        """The largest multiple, up to 2, of the other rows' gradient that the plane's balance.

        The vertex is optimal if this is 1 or more, and the only optimum if it is more than 1.
        NaN if HiGHS cannot tell.
        """
        tau, gradient = self.vertex.tau, self.vertex.gradient(~plane)
        if plane.sum() == len(self.basis):
            load = gradient / as_fractions(self.weights[self.basis])
            return float(1 / max(*(load / (1 - tau)), *(-load / tau), 0.5))
        if not gradient.any():
            return 2.0
        rows = np.flatnonzero(plane)
        # If some of the rows balance the gradient with room to spare, all of them do.
        some = np.union1d(rows[:: 1 + len(rows) // PLAIN_LP_ROWS], self.basis)
        if len(some) < len(rows) and (reach := self._reach_of(some, gradient)) > 1.001:
            return reach
        return self._reach_of(rows, gradient)

    def _reach_of(self, rows: np.ndarray, gradient: np.ndarray) -> float:
        _, first, copies = np.unique(self.X[rows], axis=0, return_index=True, return_inverse=True)
        holds = self.vertex.along_edges(rows[first]).T * np.bincount(copies, self.weights[rows])
        balance = np.column_stack([holds * min(self.tau, 1 - self.tau), gradient.astype(float)])
        balance /= np.abs(balance).max(axis=1, keepdims=True)
        box = np.array([self.tau - 1, self.tau]) / min(self.tau, 1 - self.tau)
        result = linprog(
            np.append(np.zeros(len(first)), -1),
            A_eq=balance,
            b_eq=np.zeros(len(balance)),
            bounds=[*[box] * len(first), (0, 2)],
            method="highs" if len(first) <= PLAIN_LP_ROWS else "highs-ipm",
            options=_HIGHS,
        )
        # HiGHS drops small entries, so its verdict on a close call needs them all to be large.
        sound = np.abs(balance[:, :-1][balance[:, :-1] != 0]).min() > 1e-6
        return -result.fun if result.success and (sound or -result.fun > 1.001) else np.nan

    def coef_fault(self, coef: np.ndarray) -> str | None:
        scale = np.abs(self.X[self.basis]).max(axis=0)
        error, size = np.abs((coef - self.coef) * scale).max(), np.abs(self.coef * scale).max()
        return None if error <= 1e-12 * size else f"{error:.1e} from the vertex, of size {size:.1e}"

    def objective_fault(self, objective: float) -> str | None:
        loss = float(self.vertex.loss())
        allowed = TOLERANCE * loss + self.weights @ self.rounding
        return None if abs(objective - loss) <= allowed else f"{objective!r} for {loss!r}"

    def residual_fault(self, residuals: np.ndarray) -> str | None:
        wrong = ~(np.abs(residuals - self.residuals) <= 2 * self.rounding)
        return f"wrong in {wrong.sum()} rows" if wrong.any() else None

    def dual_fault(self, dual: np.ndarray) -> str | None:
        off_plane = ~self.plane & (self.weights > 0)
        if not np.all((dual >= 0) & (dual <= 1)):
            return "outside [0, 1]"
        if np.any(dual[off_plane] != (self.residuals[off_plane] > 0)):
            return "not 1 above the plane and 0 below"
        held = (self.weights * (dual - (1 - self.tau)))[self.plane]
        imbalance = held @ self.vertex.along_edges(self.plane) + self.vertex.gradient(~self.plane)
        rounding = EPSILON * self.weights.sum()  # Light rows are lost in a sum with heavy ones.
        worst = np.max((np.abs(imbalance) - rounding) / (self.weights @ self.lever))
        return None if worst <= TOLERANCE else f"out of balance by {worst:.1e}"

    def optimum_fault(self) -> str | None:
        falls = self.reach < 1 - TOLERANCE
        return f"the plane balances {self.reach:.10g} of the gradient" if falls else None

    def unique_fault(self, unique: bool) -> str | None:
        """Rows on the plane only to rounding may count as on it or not: either reading passes."""

        error = 1e-14 if self.plane.sum() == len(self.basis) else 1e-12  # Exact, or from HiGHS.

        def contradicts(reach: float) -> bool:
            return reach < 1 + error if unique else reach > 1 + 1e-6

        exactly = self.plane & (self.residuals == 0)
        if contradicts(self.reach) and contradicts(self._reach(exactly)):
            return f"flag is {unique}, the plane balances {self.reach:.10g} of the gradient"
        return None

    def plain_lp_fault(self) -> str | None:
        """Solve the whole LP again, in coordinates that HiGHS can take, and compare exactly."""
        off_plane = np.abs(self.residuals[~self.plane & (self.weights > 0)])
        if not off_plane.size:
            return None
        scale, weights = np.median(off_plane), self.weights / self.weights.max()
        Z = self.vertex.along_edges(np.arange(len(weights)))
        # Pulling in a far residual keeps its sign, and so whether this vertex is optimal.
        result = linprog(
            -weights * np.clip(self.residuals / scale, -1e6, 1e6),
            A_eq=Z.T * weights,
            b_eq=np.zeros(Z.shape[1]),
            bounds=(self.tau - 1, self.tau),
        )
        if not result.success:
            return None
        step = self.vertex.edges @ as_fractions(-scale * result.eqlin.marginals)
        gain = float(self.vertex.loss() - self.vertex.loss(self.vertex.coef + step))
        moved = np.abs(Z @ result.eqlin.marginals) * scale
        allowed = self.weights @ (TOLERANCE * min(self.tau, 1 - self.tau) * moved)
        allowed += 2 * (self.weights @ (self.rounding * self.plane))
        return f"HiGHS finds a loss lower by {gain:.1e}" if gain > allowed else None
