"""Solve a cvxpy problem with HiGHS."""

from functools import partial

import cvxpy as cp

from lpquant.runtime.threads import in_background

# With more coefficients than this HiGHS can take seconds, and it does not listen for Ctrl-C.
_SLOW_ENTRIES = 10_000


def solve_with_highs(problem: cp.Problem, tolerance: float) -> bool:
    """Whether HiGHS's simplex found an optimum, which the variables then hold.

    These are the steps of `problem.solve`, without its warnings about other outcomes: silencing
    those would change the warning filters of the whole process.
    """
    options = {
        "highs_options": {"solver": "simplex"},
        "primal_feasibility_tolerance": tolerance,
        "dual_feasibility_tolerance": tolerance,
    }
    try:
        data, chain, inverse = problem.get_problem_data(cp.HIGHS)
        run = partial(chain.solve_via_data, problem, solver_opts=options)
        answer = run(data) if data["A"].nnz < _SLOW_ENTRIES else in_background(run, data)
        solution = chain.invert(answer, inverse)
    except (cp.SolverError, ValueError):
        return False
    if solution.status == cp.OPTIMAL:
        problem.unpack(solution)
    return bool(solution.status == cp.OPTIMAL)
