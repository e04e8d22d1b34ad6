"""Arrays in, a certified solution out.

The files here state a problem, its certificate and its solution for any solver. `dense/` solves
designs of up to a few thousand columns, and `extensions/` adds constraints and penalties to it.
"""
