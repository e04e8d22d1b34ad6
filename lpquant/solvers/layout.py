"""The array layouts, codes and tolerances that the Python drivers and the kernels share."""

# How far below and above the plane, in units of its norm ℓ, a row is still near it.
Band = tuple[float, float]

# A row on the plane keeps a random residual of about ±TINY. That records its
# side and breaks ties like a symbolic perturbation: it cannot cycle, and it leaves no trace in any
# real number. Whatever is under ON_PLANE is such a residual.
TINY = 1e-270
ON_PLANE = 1e-250

# A program's `table` has one line for each of these and one column for each row of data.
RESIDUAL, LOWER, UPPER, NORM, NOISE = range(5)
TABLE_LINES = 5

# A basis slot that no row holds yet.
EMPTY = -1

# Which edge the simplex leaves by. VERIFY is STEEPEST_EDGE, but it never leaves the current point.
STEEPEST_EDGE, BARRODALE_ROBERTS, VERIFY = range(3)

# How a run of pivots ended. IMPROVABLE: VERIFY found a better point.
OPTIMAL, UNBOUNDED, UNFINISHED, IMPROVABLE = range(4)
