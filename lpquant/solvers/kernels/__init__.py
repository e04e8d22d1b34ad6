"""The inner loops, compiled by Numba when this package is first imported and cached on disk.

Each kernel has one signature and holds only plain loops, which keeps the compile short. None calls
BLAS, so no result depends on a thread pool.
"""

from lpquant.runtime.compiler import announced_compile

with announced_compile():
    from lpquant.solvers.kernels.accurate import (
        accurate_gradient,
        accurate_residuals,
        solve_basis_rows,
    )
    from lpquant.solvers.kernels.dense import inverse_factor, solve_normal_equations
    from lpquant.solvers.kernels.passes import (
        cross_products,
        draw_rows,
        measure,
        sweep,
        take_rows,
        whiten,
    )
    from lpquant.solvers.kernels.pivots import enter_rows, pivot
    from lpquant.solvers.kernels.steps import (
        fill_bounds,
        move,
        newton_step,
        radius_holding,
        split_rows,
    )

__all__ = [
    "accurate_gradient",
    "accurate_residuals",
    "cross_products",
    "draw_rows",
    "enter_rows",
    "fill_bounds",
    "inverse_factor",
    "measure",
    "move",
    "newton_step",
    "pivot",
    "radius_holding",
    "solve_basis_rows",
    "solve_normal_equations",
    "split_rows",
    "sweep",
    "take_rows",
    "whiten",
]
