"""The solver for dense designs: one fit, a grid of tau, the whole process, and batches."""
