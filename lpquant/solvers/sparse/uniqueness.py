"""Whether some coefficients are the same at every optimum, though the effects may not be."""

from collections.abc import Callable

import numpy as np

from lpquant.runtime.floats import Floats
from lpquant.solvers.loss import Loss
from lpquant.solvers.sparse.normal_equations import NormalEquations

# A dual within this share of its range from a bound is at that bound.
_AT_BOUND = 1e-9
# What a probe's row costs beside the rows that forbid a direction. Under the second share of its
# length, what is left of a probe is rounding.
_PROBE_COST, _NEGLIGIBLE = 1e-4, 1e-6
_REFINEMENTS = 3


def probe(size: int) -> Floats:
    """A fixed direction that no data lines up with."""
    return np.random.default_rng(0).uniform(0.5, 1.5, size)


def are_pinned(loss: Loss, duals: Floats, asked: np.ndarray) -> bool:
    """Whether a dense vertex's rows with duals inside their bounds fix the `asked` coefficients."""
    slack = _AT_BOUND * (loss.upper - loss.lower)
    X = loss.X[(loss.lower + slack < duals) & (duals < loss.upper - slack)]
    if len(X) in (0, asked.size):
        return len(X) > 0
    sizes = np.abs(X).max(axis=0)
    open_directions = np.linalg.qr((X / np.where(sizes > 0.0, sizes, 1.0)).T, "complete").Q[
        :, len(X) :
    ]
    return bool((np.abs(open_directions[asked]) < _AT_BOUND).all())


def has_free_direction(
    loss: Loss,
    on_plane: np.ndarray,
    duals: Floats,
    asked: np.ndarray,
    minimize: Callable[[Loss], Floats],
) -> bool:
    """From any optimal duals: whether the `asked` coefficients can move at no cost.

    A row may leave the plane only to the side whose bound its dual has reached. So charge for the
    other moves, and see whether a probe along those coefficients reaches +1 or −1 free of charge.
    """
    X, lower, upper = loss.X[on_plane], loss.lower[on_plane], loss.upper[on_plane]
    duals, slack = duals[on_plane], _AT_BOUND * (upper - lower)
    below = np.append(-1.0 * (duals > lower + slack), -_PROBE_COST)
    above = np.append(1.0 * (duals < upper - slack), _PROBE_COST)
    sizes = np.ones(len(duals)) @ abs(X) / np.maximum(np.ones(len(duals)) @ (X != 0.0), 1.0)
    X, line = X * (1.0 / np.where(sizes > 0.0, sizes, 1.0)), (asked * probe(asked.size))[None]
    if isinstance(X, np.ndarray):
        X = np.vstack([X, line])
    else:
        from scipy.sparse import vstack

        X = vstack([X, line], "csr")
    for target in (1.0, -1.0) if asked.any() else ():
        cone = Loss(X, np.append(np.zeros(len(duals)), target), below, above)
        if cone.of_rows(cone.y - X @ minimize(cone)).sum() < _NEGLIGIBLE * _PROBE_COST:
            return True
    return False


def undetermined(equations: NormalEquations, asked: np.ndarray) -> np.ndarray:
    """Mark those of the first columns that are `asked`, and that the weighted rows leave open.

    Least squares takes from a probe all that those rows determine.
    """
    design = equations.design
    sizes = np.concatenate([design.sizes, np.ones(design.unit_count)])
    sizes[sizes == 0.0] = 1.0
    rest = probe(sizes.size) / sizes
    for _ in range(_REFINEMENTS):
        rest -= equations.solve(equations.weights * design.times(rest))[0]
        if not (is_open := asked & (np.abs(rest) * sizes > _NEGLIGIBLE)[: asked.size]).any():
            break
    return is_open
