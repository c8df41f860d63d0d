"""Kernels that several packages share: keys, bins, sorting, random numbers and the shape of a tree."""

SUBJECT = "the reading of tables and trees"
