"""Standard errors for the slopes of a quantile regression with absorbed effects.

With the effects profiled out, the slopes are an ordinary M-estimator, however few rows a unit has.
A unit's score is Σ d·x, in its exact duals d. The curvature is that of a smoothed loss whose
effects are fitted again: a kernel on the residuals themselves would mistake the one row of each
unit that lies on the plane for density.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri

from lpquant.errors import InputError, SolverError
from lpquant.inference import densities
from lpquant.inference.bandwidth import inner_bandwidth
from lpquant.inference.clusters import Clusters, ClusterSupport, cluster_influences
from lpquant.inference.covariance import NotEstimable, Variance
from lpquant.inference.methods import Family, Method
from lpquant.inference.sandwich import NO_DENSITY, inverse_hessian
from lpquant.inference.sums import RowValues
from lpquant.inference.support import Support
from lpquant.runtime.floats import Floats
from lpquant.runtime.progress import pulse
from lpquant.solvers.problem import Problem
from lpquant.solvers.solution import Arrays, Solution
from lpquant.solvers.sparse.design import SparseDesign
from lpquant.solvers.sparse.least_squares import within
from lpquant.solvers.sparse.normal_equations import NormalEquations

PANEL = Family(
    "a fit with absorbed effects",
    {"auto": "auto", "hc1": "robust sandwich", "cluster": "cluster sandwich", "boot": "boot"},
    "auto",
    {"robust": "hc1"},
)
# The scale of the logistic kernel, as a share of the distance between the quantiles at tau ± h.
_KERNEL = 0.22
# Newton's steps on the smoothed effects are at most this many kernel scales, and end under this.
_LONGEST_STEP, _SETTLED, _MOST_STEPS = 1.5, 0.02, 30
# Far rows keep this share of the kernel's weight, so that every effect has some.
_FLOOR = 1e-7
# So many ties beyond the effects and slopes, as a share of the other rows, are an atom of y.
_TIED = 0.05
# The fewest rows that must be expected on the emptier side, besides those that fix the effects.
_FEWEST_BEYOND = 5


def slope_variance(
    design: SparseDesign,
    data: Arrays,
    solution: Solution,
    free_effects: int,
    method: Method,
    clusters: Clusters,
) -> Variance:
    """The cluster jackknife, by its series."""
    tau, n, spare = solution.tau, len(design), len(design) - free_effects - design.p
    residuals, weights = solution.residuals(data), data.weights
    row_weights = np.ones(n) if weights is None else weights / weights.mean()
    ties = solution.plane_rows.size - (n - spare)
    if spare * min(tau, 1.0 - tau) < _FEWEST_BEYOND or not residuals.any():
        raise NotEstimable("too few rows lie beyond the quantile once the effects are fitted")
    notes = []
    if ties > _FEWEST_BEYOND + _TIED * spare:
        if method.se == "auto":
            raise NotEstimable(densities.ATOM)
        notes.append("Many rows are tied, but the intervals assume a continuous response.")

    h = inner_bandwidth(tau, spare, method.bandwidth)
    off = residuals[residuals != 0.0]
    spread = np.subtract(*np.quantile(off, [0.75, 0.25])) / 1.349 or np.abs(off).mean()
    scale = _KERNEL * spread * (ndtri(tau + h) - ndtri(tau - h))
    scores = row_weights * (solution.dual(data) - (1.0 - tau))
    try:
        curvature = _smoothed_density(design, residuals / scale, row_weights, tau)
        problem = Problem(within(design, data.X, curvature), residuals, weights)
    except (InputError, SolverError):
        raise NotEstimable(NO_DENSITY) from None
    support, curvature = Support(problem, method.tested), curvature / scale

    def at(values: Floats) -> RowValues:
        return lambda block: values[block.first : block.first + len(block.y)]

    bread, singular = inverse_hessian(problem, at(curvature), support.root)
    terms = {} if method.adjust or not method.clustered else {"terms": 1}
    moves = cluster_influences(problem, clusters, at(scores), at(curvature), bread, **terms)
    variance = Variance(moves, problem.conditioner.matrix, notes=notes)
    return ClusterSupport(support, clusters).restrict(variance.without(singular, NO_DENSITY), True)


def _smoothed_density(design: SparseDesign, z: Floats, weights: Floats, tau: float) -> Floats:
    """w·σ′(z), once the effects have moved to balance the smoothed duals w·(σ(z) − (1 − τ))."""
    effects = replace(design, dense=design.dense[:, :0])
    for _ in range(_MOST_STEPS):
        pulse()
        above = expit(z)
        density = weights * (above * (1.0 - above) + _FLOOR)
        change = NormalEquations(effects, density).solve(weights * (above - (1.0 - tau)))[1]
        if density @ np.abs(change) < _SETTLED * density.sum():
            break
        largest = np.zeros(design.unit_count)
        np.maximum.at(largest, design.units, np.abs(change))
        damping = np.maximum(largest / _LONGEST_STEP, 1.0)
        z = z - change / (damping.max() if design.sparse_width else damping[design.units])
    return density
