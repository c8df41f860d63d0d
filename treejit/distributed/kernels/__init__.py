"""Kernels for a table that is spread over partitions: sums of one partition, and searches on the sums of all."""

SUBJECT = "the kernels for Dask"
