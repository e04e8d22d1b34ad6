"""The inner loops, each compiled by Numba when it is first needed and cached on disk.

Each kernel has one signature and holds only plain loops, which keeps the compile short. None calls
BLAS, so no result depends on a thread pool.
"""

# ruff: noqa: F401
from lpquant.solvers.kernels.accurate import (
    accurate_gradient,
    accurate_residuals,
    solve_basis_rows,
)
from lpquant.solvers.kernels.passes import (
    cross_products,
    draw_rows,
    measure,
    sweep,
    take_rows,
    whiten,
)
from lpquant.solvers.kernels.pivots import along_coefficients, enter_rows, pivot, pivot_budget
from lpquant.solvers.kernels.products import (
    inverse_factor,
    precision_after,
    solve_normal_equations,
)
from lpquant.solvers.kernels.steps import (
    band_around,
    fill_bounds,
    most_rows_to_pivot,
    move,
    radius_holding,
    share_within_error,
    smooth_guess,
    split_rows,
    tail_of,
    take_columns,
    tilt,
)
