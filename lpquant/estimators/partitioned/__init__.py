"""Fits on a Dask DataFrame: the usual pipeline, with each partition as a block of rows."""

from lpquant.estimators.partitioned.fits import partitioned_ols, partitioned_rq

__all__ = ["partitioned_ols", "partitioned_rq"]
