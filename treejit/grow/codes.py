"""Finds the values that are codes rather than amounts, such as -999 or a spike at 0, so that each gets its own bin.

A *place* is a position among a column's distinct values, and the edge at a place follows its value. `starts` holds
the rank of each distinct value but the first.
"""

from collections.abc import Callable

import numpy as np

BINS_PER_CODE = 16  # So codes never take many of the quantiles' edges.
SPIKE = 5  # A code has this many times the rows of a value beside it.
FEWEST_REPEATS = 10
PARTS_OF_A_BIN = 32  # A spike within the range fills at least one. A Dask table is read no finer.

ValuesAt = Callable[[np.ndarray], np.ndarray]  # From places to floats.


def code_places(starts: np.ndarray, n_keys: int, max_bins: int, values_at: ValuesAt) -> np.ndarray:
    """The edges that set codes apart."""
    most = max_bins // BINS_PER_CODE
    if not most:
        return np.empty(0, np.int64)
    spikes = _spikes(starts, n_keys, max_bins)[:most]
    gaps = _gaps(starts, n_keys, most, values_at)[:most]
    ends = [place for place, n_rows in ((0, starts[0]), (len(starts) - 1, n_keys - starts[-1])) if n_rows >= SPIKE]
    places = {*(spikes - 1).tolist(), *spikes.tolist(), *gaps.tolist(), *ends}  # Too few to repay NumPy.
    return np.array(sorted(places), np.int64)


def places_read(starts: np.ndarray, n_keys: int, max_bins: int) -> np.ndarray:
    """The places on which `code_places` depends. Elsewhere, several values may stand in as one."""
    repeated = _repeated(starts, n_keys, max_bins)
    outer = _outer(starts, max_bins // BINS_PER_CODE + 1)
    return np.concatenate([repeated - 1, repeated, repeated + 1, outer, outer + 1, _deciles(starts, n_keys)])


def _repeated(starts: np.ndarray, n_keys: int, max_bins: int) -> np.ndarray:
    """The first and last values aside."""
    least = max(FEWEST_REPEATS, n_keys // (PARTS_OF_A_BIN * max_bins))
    if n_keys - len(starts) < least:  # Saves a pass over a column of distinct values.
        return np.empty(0, np.int64)
    return np.flatnonzero(starts[1:] - starts[:-1] >= least) + 1


def _spikes(starts: np.ndarray, n_keys: int, max_bins: int) -> np.ndarray:
    """The values that repeat far more than a neighbour, the sharpest first."""
    places = _repeated(starts, n_keys, max_bins)
    if not len(places):
        return places
    counts = np.diff(starts, prepend=0, append=n_keys)
    heights = counts[places] / np.minimum(counts[places - 1], counts[places + 1])
    return places[np.argsort(-heights, kind="stable")[: np.count_nonzero(heights >= SPIKE)]]


def _gaps(starts: np.ndarray, n_keys: int, n_outer: int, values_at: ValuesAt) -> np.ndarray:
    """The outer gaps that are wider than the middle 80% of the rows, the widest first."""
    places = _outer(starts, n_outer)
    values = values_at(np.concatenate([_deciles(starts, n_keys), places, places + 1]))
    low, high = values[:2].tolist()
    with np.errstate(over="ignore", invalid="ignore"):  # Values may be infinite.
        widths = values[2 + len(places) :] - values[2 : 2 + len(places)]
    n_wide = np.count_nonzero(widths > high - low)
    return places[np.argsort(-widths, kind="stable")[:n_wide]] if n_wide else places[:0]


def _outer(starts: np.ndarray, count: int) -> np.ndarray:
    places = np.arange(2 * count)
    places[count:] += len(starts) - 2 * count
    return places


def _deciles(starts: np.ndarray, n_keys: int) -> np.ndarray:
    return starts.searchsorted(np.array([n_keys // 10, n_keys - 1 - n_keys // 10], starts.dtype), side="right")
