"""Additive models of penalised curves: the curves, their program, and the choice of λ."""
