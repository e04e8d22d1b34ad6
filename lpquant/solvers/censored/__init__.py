"""Censored quantile regression on arrays, as sequences of linear programs."""
