"""The bin edges at which ensembles cut: exact quantiles, so that the order of the rows plays no part."""

import threading

import numpy as np

from treejit.grow.assembly import by_kind
from treejit.grow.codes import ValuesAt, code_places
from treejit.grow.growth import Layout
from treejit.primitives.binning import MAX_BINS, Bins, finish_bins, level_bins
from treejit.primitives.keys import BLOCK, KEY, MISSING, Columns, column_keys, find_runs, keys_at
from treejit.primitives.packed import PackedArray
from treejit.runtime.threads import VALUES_PER_THREAD, run_tasks


def quantile_bins(layout: Layout, max_bins: int, n_threads: int) -> Bins:
    """Bins without rows: up to `max_bins` for each column's known values, with each edge halfway between two."""
    ordered = np.flatnonzero(layout.n_levels == 0)
    n_rows = layout.features.n_rows
    per_thread = threading.local()

    def neighbours(column: int) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(per_thread, "memory"):  # New memory for each column would cost as much as sorting it.
            per_thread.memory = np.empty((2, n_rows), np.int64)
        array, storage = layout.columns.stored[column]
        if isinstance(array, PackedArray):  # Its blank is sorted once, if any row has it.
            has_blank = len(array.rows) < n_rows
            array = array.values if has_blank else array.values[1:]
        words, starts = per_thread.memory
        values = words.view(array.dtype)[: len(array)]
        values[:] = array
        values.sort()
        in_order = Columns.of([(values, storage)], len(values))
        first, n_known, n_starts = find_runs(in_order, np.empty(BLOCK, np.int64), starts)
        ranks = starts[:n_starts]
        as_floats = layout.features.schema.columns[layout.order[column]].as_floats

        def values_at(places: np.ndarray) -> np.ndarray:
            rows = first + ranks[places - 1] * (places > 0)
            return values[rows].astype(np.float64) if storage < KEY else as_floats(keys_at(in_order, 0, rows))

        all_ranks = ranks
        if len(values) < n_rows and array[0] == 0:
            n_left_out = n_rows - len(values)
            all_ranks = ranks + n_left_out * (values[first + ranks] > 0)
            n_known += n_left_out
        after = first + starts[edge_places(all_ranks, n_known, max_bins, values_at)]
        keys = keys_at(in_order, 0, np.concatenate([after - 1, after]))
        return keys[: len(after)], keys[len(after) :]

    costly = 8 * layout.features.n_rows >= VALUES_PER_THREAD
    if n_rows <= max_bins:
        found = [_all_neighbours(layout.columns, column) for column in ordered.tolist()]
    else:
        found = run_tasks(neighbours, ordered.tolist(), n_threads if costly else 1)
    return bins_between(layout, found)


def _all_neighbours(columns: Columns, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Where every value gets a bin, and the calls above would cost more than the sorting."""
    keys = column_keys(columns, column)
    keys.sort()
    low = keys[:-1]
    high = keys[1:]
    is_edge = (low != high) & (low != MISSING)
    return low[is_edge], high[is_edge]


def quantile_places(starts: np.ndarray, n_keys: int, max_bins: int) -> tuple[np.ndarray, float]:
    """The value that each quantile falls in, and the rows in a bin."""
    share = n_keys / max_bins
    places = starts.searchsorted(np.ceil(np.arange(1, max_bins) * share).astype(starts.dtype))
    if (places[1:] > places[:-1]).all() and places[0] > 0 and places[-1] < len(starts):  # No value spans two.
        return places, share
    below, share = _without_crowds(starts, n_keys, max_bins)
    return below.searchsorted(np.arange(1, max_bins) * share), share


def edge_places(starts: np.ndarray, n_keys: int, max_bins: int, values_at: ValuesAt) -> np.ndarray:
    """Which of `starts` get an edge before them. They are the ranks of the distinct values but the first."""
    if len(starts) < max_bins:
        return np.arange(len(starts))
    own = code_places(starts, n_keys, max_bins, values_at)
    quantiles = _quantile_edges(starts, n_keys, max_bins - len(own))
    return np.union1d(own, quantiles) if len(own) else quantiles


def _quantile_edges(starts: np.ndarray, n_keys: int, max_bins: int) -> np.ndarray:
    places = quantile_places(starts, n_keys, max_bins)[0]
    is_repeat = places[1:] == places[:-1]
    if not is_repeat.any() and places[-1] < len(starts):
        return places
    places[1:] -= is_repeat  # A value that spans several quantiles gets an edge below it as well.
    return np.unique(places.clip(0, len(starts) - 1))


def bins_between(layout: Layout, found: list[tuple[np.ndarray, np.ndarray]]) -> Bins:
    """Bins without rows. `found` has, for each ordered column, the keys on either side of each edge."""
    ordered = np.flatnonzero(layout.n_levels == 0)
    bins = level_bins(layout.n_levels)
    if found:
        counts = np.array([len(low) for low, _ in found])
        low, high = (np.concatenate(side) for side in zip(*found, strict=True))
        for column, chosen in by_kind(layout.features.schema, layout.order[ordered].repeat(counts), low < high):
            low[chosen] = column.cut_between(low[chosen], high[chosen])
        bins.n_bins[ordered] = counts + 2
        rows, places = np.nonzero(np.arange(MAX_BINS) < counts[:, None])
        bins.edges[ordered[rows], places + 1] = low
    finish_bins(bins)
    return bins


def _without_crowds(starts: np.ndarray, n_rows: int, max_bins: int) -> tuple[np.ndarray, float]:
    """The rows below each start and the rows in a bin, where no value counts for more than two bins.
    Otherwise a column that is mostly 0 would have only a few bins left for all its other values."""
    share = n_rows / max_bins
    n_crowds = 0
    counts = np.diff(starts, prepend=0, append=n_rows)
    crowds = counts[counts > 2 * share]
    while len(crowds) > n_crowds:
        n_crowds = len(crowds)
        share = (n_rows - crowds.sum()) / (max_bins - 2 * n_crowds)
        crowds = counts[counts > 2 * share]
    return np.minimum(counts[:-1], 2 * share).cumsum(), share
