"""The array layouts, codes and tolerances that the Python drivers and the kernels share."""

# How far below and above the plane, in units of its norm ℓ, a row is still near it.
Band = tuple[float, float]

# A row on the plane keeps a random residual of about ±TINY. That records its side and breaks ties
# like a symbolic perturbation: it cannot cycle, and it leaves no trace in any real number.
# Whatever is under ON_PLANE is such a residual.
TINY = 1e-270
ON_PLANE = 1e-250
# As radii of a band: one that holds every row on the plane and no other, and one that holds none.
ALL_TIES, NO_TIES = ON_PLANE**0.9, TINY**1.05

# The most by which the duals of a certified fit miss Σ d·z = 0, as a share of ‖d‖.
IMBALANCE_LIMIT = 1e-9
# An imbalance this many times the rounding comes from the updates of the basis, not from the data.
DRIFT = 100.0
# Up to this magnification of rounding, plain arithmetic on the original columns is good enough.
HARMLESS_MAGNIFICATION = 2000.0
# Squares of values within these limits neither overflow nor meet the tie-breakers.
SMALLEST, LARGEST = 1e-120, 1e120
# A response this many times the usual residual leaves the residuals under eight digits.
FAR = 1e6
# A basis row lighter than this share of the heaviest row has lost that many digits of its dual.
LIGHT = 1e-4

# Up to here, "auto" returns R's vertex when there are several optima. R itself turns slow beyond.
MOST_ROWS_FOR_R_VERTEX = 5_000
# The share of a program's rows that a round of screening aims to keep, and at which it gives up.
SHARE_KEPT, MOST_SHARE_KEPT = 1 / 6, 0.8

# A program's `table` has one line for each of these and one column for each row of data.
RESIDUAL, LOWER, UPPER, NORM, NOISE = range(5)
TABLE_LINES = 5

# A basis slot that no row holds yet.
EMPTY = -1

# Which edge the simplex leaves by. VERIFY is STEEPEST_EDGE, but it never leaves the current point.
STEEPEST_EDGE, BARRODALE_ROBERTS, VERIFY = range(3)

# How a run of pivots ended. IMPROVABLE: VERIFY found a better point.
OPTIMAL, UNBOUNDED, UNFINISHED, IMPROVABLE = range(4)
