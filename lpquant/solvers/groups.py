"""The plain cases among many small problems, without the cost of Python for each."""

from collections.abc import Sequence

import numpy as np

from lpquant.runtime.floats import ABSENT, Floats, Indices
from lpquant.runtime.progress import pulse
from lpquant.solvers.descent import SIMPLEX
from lpquant.solvers.problem import LARGEST, SMALLEST

_GROUPS_PER_CALL = 200
_LIGHTEST_SHARE = 1e-4


def solve_plain_groups(
    X: Floats, y: Floats, weights: Floats | None, bounds: Indices, taus: Sequence[float]
) -> Floats:
    """Certified coefficients by group, tau and column. The k-th group's rows start at `bounds[k]`.

    NaN marks what is left to `solve`: large, tied or ill-conditioned groups, very unequal weights,
    and every error. Among several optima the vertex is that of the solver "auto".
    """
    from lpquant.solvers.kernels.groups import fit_plain_groups

    sizes, p = np.diff(bounds), X.shape[1]
    coefs = np.full((sizes.size, len(taus), p), np.nan)
    plain = (p <= sizes) & (sizes <= SIMPLEX.most_rows(p))
    if weights is not None:
        least, most = (each.reduceat(weights, bounds[:-1]) for each in (np.minimum, np.maximum))
        plain &= (least >= _LIGHTEST_SHARE * most) & (most >= SMALLEST) & (most <= LARGEST)
    groups, w = np.flatnonzero(plain), ABSENT if weights is None else weights
    for start in range(0, groups.size, _GROUPS_PER_CALL):
        part = groups[start : start + _GROUPS_PER_CALL]
        fit_plain_groups(X, y, w, bounds, part, np.array(taus), coefs)
        pulse()
    return coefs
