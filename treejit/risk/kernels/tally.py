"""Bins at edges that the caller chose, and the weight that some rows put in each."""

from itertools import pairwise

import numpy as np

from treejit.grow.kernels.criteria.mean import WEIGHT, MeanCriterion
from treejit.primitives.binning import GROUP, Bins, empty_bins, fill_words, finish_bins
from treejit.primitives.keys import Columns
from treejit.runtime import Floats, Ints, entry
from treejit.runtime.threads import run_ranges


def bin_at_edges(columns: Columns, edges: list[Ints], n_threads: int) -> Bins:
    """Each column has at most MAX_BINS edges, which ascend from MISSING to LARGEST."""
    bins = empty_bins(len(edges))
    for column, own in enumerate(edges):
        bins.edges[column, : len(own)] = own
        bins.n_bins[column] = len(own)
    finish_bins(bins)
    fill_words(bins, columns, 1, n_threads)
    return bins


def weigh_bins(bins: Bins, rows: Ints, weights: Floats | None, n_threads: int) -> list[Floats]:
    """For each column, the weight of `rows` in each bin. `weights` has one item for each of `rows`."""
    criterion = MeanCriterion(weighted=weights is not None, width=2 if weights is None else 4)
    criterion.responses.resize(len(rows))[:] = 0.0
    if weights is not None:
        criterion.weights.resize(len(rows))[:] = weights
    histogram = np.zeros((bins.offsets[-1], criterion.width))
    run_ranges(
        lambda start, stop: _fill(criterion, bins, rows, histogram.ravel(), start, stop),
        len(bins.n_bins) // GROUP,
        len(rows) * GROUP,
        n_threads,
    )
    by_bin = np.ascontiguousarray(histogram[:, WEIGHT])
    return [by_bin[start:stop] for start, stop in pairwise(bins.offsets.tolist())]


@entry
def _fill(criterion: MeanCriterion, bins: Bins, rows: Ints, histogram: Floats, start: int, stop: int) -> None:
    for group in range(start, stop):
        criterion.fill(histogram, bins.offsets[group * GROUP :], bins.column_words(group * GROUP), rows)
