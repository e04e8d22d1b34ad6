"""Exact fits of designs that are mostly zeros: absorbed effects, and any sparse matrix."""
