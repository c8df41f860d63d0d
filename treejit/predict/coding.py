"""Gives an ensemble's splits their columns of codes, and their sets of the codes that go right.

A column with more cuts than a byte can number, as converted models have, is coded several times. Each *page* is one
column of codes, for a run of consecutive cuts:

    cuts     0 ... 253 | 254 ... 507 | 508 ...
    page         0     |      1      |    2
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from treejit.predict.kernels.plan import cut_set
from treejit.predict.kernels.walk import FIRST_ROUTE
from treejit.primitives.binning import MAX_BINS, Bins, empty_bins, finish_bins
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import Tree, offsets, spans

CUTS_PER_PAGE = MAX_BINS - 2


class Pages(NamedTuple):
    """The codes of some splits at cuts."""

    sources: np.ndarray  # By page: the table's column.
    owners: np.ndarray  # By split: its distinct cut.
    # By distinct cut.
    cuts: np.ndarray
    page: np.ndarray
    last_left: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, cuts: np.ndarray, n_columns: int) -> "Pages":
        """From each split's column of the table, and its cut. Only the distinct ones are sorted."""
        numbers, values = pd.factorize(cuts, size_hint=MAX_BINS)
        owners, pairs = pd.factorize(numbers * n_columns + columns, size_hint=MAX_BINS)
        cuts = values[pairs // n_columns]
        columns = pairs % n_columns
        order = np.lexsort((cuts, columns))
        counted = offsets(cuts[order] != MISSING)  # MISSING is below every code but 0, and takes no edge.
        rank = np.empty_like(order)
        rank[order] = counted[1:] - counted[columns[order].searchsorted(columns[order])]
        # LARGEST is the edge of a page's last code, so it needs no new page.
        own_page = np.maximum(rank - 1 - (cuts == LARGEST), 0) // CUTS_PER_PAGE
        n_pages = np.zeros(n_columns, np.int64)
        np.maximum.at(n_pages, columns, own_page + 1)
        page = offsets(n_pages)[columns] + own_page
        return cls(np.arange(n_columns).repeat(n_pages), owners, cuts, page, rank - own_page * CUTS_PER_PAGE)

    def bins(self) -> Bins:
        bins = empty_bins(len(self.sources))
        bins.edges[self.page, self.last_left] = self.cuts
        bins.n_bins[: len(self.sources)] = 1 + np.count_nonzero(bins.edges < LARGEST, axis=1)
        finish_bins(bins)
        return bins

    def sets(self, missing_right: np.ndarray) -> np.ndarray:
        """By split: its place among `cut_sets`."""
        return cut_set(missing_right, self.last_left[self.owners])


@cache
def cut_sets() -> np.ndarray:
    """The sets of all cuts."""
    goes_right = np.tile(np.arange(MAX_BINS) > np.arange(MAX_BINS)[:, None], (2, 1))
    goes_right[MAX_BINS:, 0] = True
    return np.packbits(goes_right, bitorder="little").view(np.int64)


def count_words(n_levels: np.ndarray) -> np.ndarray:
    """Of a set."""
    return (FIRST_ROUTE + n_levels + 63) >> 6


def level_sets(
    nodes: Tree, splits: np.ndarray, n_levels: np.ndarray, has_other: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the set of each of these splits on levels starts, or -1 past `room` words; and the sets.

    `n_levels` and `has_other` are those of each split's column. Splits in a row that act alike share a set."""
    needs_default = (nodes.n_levels[splits] < n_levels) | ~has_other
    default = nodes.default[splits].astype(np.int64) * needs_default
    is_new = ~_repeats(nodes, splits, default)
    starts = offsets(count_words(n_levels[is_new]))
    n_fitting = int(starts.searchsorted(room, side="right")) - 1
    kept = np.flatnonzero(is_new)[:n_fitting]
    words = _write_sets(nodes, splits[kept], n_levels[kept], default[kept])
    starts[n_fitting:] = -1
    return starts[is_new.cumsum() - 1], words


def _repeats(nodes: Tree, splits: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Marks the splits that act as the one before them does."""
    repeats = np.zeros(len(splits), bool)
    repeats[1:] = default[1:] == default[:-1]
    for field in (nodes.feature, nodes.n_levels, nodes.cut, nodes.missing_branch):
        own = field[splits]
        repeats[1:] &= own[1:] == own[:-1]
    alike = np.flatnonzero(repeats)
    n_listed = nodes.n_levels[splits[alike]]
    later = spans(nodes.level_start[splits[alike]], n_listed)
    earlier = spans(nodes.level_start[splits[alike - 1]], n_listed)
    differs = nodes.level_code[later] != nodes.level_code[earlier]
    differs |= nodes.level_branch[later] != nodes.level_branch[earlier]
    repeats[alike.repeat(n_listed)[differs]] = False
    return repeats


def _write_sets(nodes: Tree, splits: np.ndarray, n_levels: np.ndarray, default: np.ndarray) -> np.ndarray:
    n_words = count_words(n_levels)
    starts = offsets(n_words)[:-1]
    n_listed = nodes.n_levels[splits]
    listed = spans(nodes.level_start[splits], n_listed)
    bits = (64 * starts + FIRST_ROUTE).repeat(n_listed) + nodes.level_code[listed]
    bits = bits[nodes.level_branch[listed] != default.repeat(n_listed)]
    words = np.zeros(n_words.sum(), np.int64)
    np.add.at(words, bits >> 6, 1 << (bits & 63))
    words ^= -default.repeat(n_words)

    ordered = n_listed == 0  # These cut the codes.
    places = spans(starts[ordered], n_words[ordered])
    first_right = 64 * starts + FIRST_ROUTE + nodes.cut[splits].clip(-1, n_levels) + 1
    words[places] = -1 << (first_right[ordered].repeat(n_words[ordered]) - 64 * places).clip(0, 64)

    n_spare = 64 * n_words - FIRST_ROUTE - n_levels
    lasts = starts + n_words - 1
    words[lasts] &= ~(-1 << (64 - n_spare))  # No bit is set past the last code.
    words[starts] = (words[starts] & (-1 << FIRST_ROUTE)) | (default << 1) | nodes.missing_branch[splits]
    return words
