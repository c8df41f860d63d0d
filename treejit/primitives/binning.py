"""Gives every value of a table a one-byte bin.

Bin b of a column holds the keys in (edges[b - 1], edges[b]], and bin 0 the missing ones. A frequent value has
a bin one key wide, so the search knows that there is no cut inside it. The edges come from a sample; they
decide how fast an exact split is found, never which one.

    words[group * n_rows + row] = the bins of columns 8 * group to 8 * group + 7, a byte each

A histogram of eight columns fits the first-level cache, and one load serves all eight. That suits one tree,
whose large nodes often read a single column. Ensembles mostly read all columns of scattered rows, so they put up to
TILE groups side by side, and a row costs one cache line.
"""

import numpy as np

from treejit.primitives.keys import BLOCK, LARGEST, MISSING, UNSEEN, Columns
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import as_bytes, bit_length, greater, lesser
from treejit.runtime.memory import on_cache_line
from treejit.runtime.threads import run_ranges

MAX_BINS = 256
MOST_LEVELS = 254  # One byte also holds the missing rows and the unseen levels.
GROUP = 8
TILE = 4
SAMPLES_PER_BIN = 16
LOOKUP_BITS = 12
LOOKUP_SIZE = 2**LOOKUP_BITS + 4
GROUP_BITS = 3  # A column's group is its number without these low bits.
BIN_BITS = 8
SCATTER = 2654435761  # A prime near 2**32 over the golden ratio, whose multiples fall evenly.


class Lookup(Struct):
    """Maps a key's leading bits to the first bin that it can be in; `step` starts a search from there."""

    low: int
    high: int
    gap: int  # Float keys are mostly spent on tiny values. Those from -gap to gap count as one.
    shift: int
    step: int

    @inline
    def squeeze(self, key: int) -> int:
        """The key's *prefix*: its leading bits, once it is clipped to the edges and the gap is closed."""
        key = lesser(greater(key, self.low), self.high)
        return (greater(key, self.gap) + lesser(key, -self.gap)) >> self.shift


class Bins(Struct):
    """The edges of all columns' bins, and each row's bins."""

    n_rows: int
    words: Ints
    tile: int  # Words from one row to the next: 1, 2 or TILE.
    n_bins: Ints
    edges: Ints  # MAX_BINS for each column, padded with LARGEST.
    offsets: Ints  # Where each column starts in a histogram, in bins. Padded to whole groups.
    lookups: Buffer[Records[Lookup]]
    first_bins: Bytes  # LOOKUP_SIZE for each column.

    @inline
    def column_words(self, column: int) -> Ints:
        """The words of the column's group. A row's word is at `row * tile`."""
        within = (column >> GROUP_BITS) & (self.tile - 1)
        start = ((column >> GROUP_BITS) - within) * self.n_rows
        return self.words[start + within : start + self.tile * self.n_rows]

    @inline
    def place_of(self, column: int) -> int:
        """The byte of `words` that holds the first row's bin."""
        within = column & (GROUP * self.tile - 1)
        return (column - within) * self.n_rows + within

    @inline
    def column_bytes(self, column: int) -> tuple[Bytes, int]:
        """The column's bins and their stride: a row's bin is `bins[row * stride]`."""
        return as_bytes(self.words)[self.place_of(column) :], 8 * self.tile

    @inline
    def bin_of_key(self, column: int, key: int) -> int:
        edges = self.edges[column * MAX_BINS :]
        found = 0
        for bit in range(BIN_BITS - 1, -1, -1):
            found += (edges[found + (1 << bit) - 1] < key) << bit
        return found

    @inline
    def column_edges(self, column: int) -> Ints:
        return self.edges[column * MAX_BINS : column * MAX_BINS + self.n_bins[column]]


@inline
def bin_of(word: int, column: int) -> int:
    """The column's bin, out of a row's word for the column's group."""
    return (word >> (BIN_BITS * (column & (GROUP - 1)))) & (MAX_BINS - 1)


def empty_bins(n_columns: int) -> Bins:
    """Set a column's `edges` and `n_bins`, or leave it out with its one bin, and then call `finish_bins`."""
    edges = np.full((n_columns, MAX_BINS), LARGEST)
    edges[:, 0] = MISSING
    return Bins(edges=edges, n_bins=np.ones(-(-n_columns // GROUP) * GROUP, np.int64))


def finish_bins(bins: Bins) -> None:
    """Derive the histogram offsets and the lookup tables from the edges."""
    bins.offsets = np.concatenate([[0], np.cumsum(bins.n_bins)])
    bins.first_bins = np.empty(len(bins.edges) * LOOKUP_SIZE, np.uint8)
    build_lookups(bins, len(bins.edges))


def tile_for(n_columns: int) -> int:
    """How many groups an ensemble stores side by side."""
    if n_columns <= 2 * GROUP:
        return -(-n_columns // GROUP)
    return TILE


def new_words(bins: Bins, n_rows: int, tile: int) -> np.ndarray:
    """Allocate `bins.words`. Returns them by tile, row and group."""
    n_tiles = -(-len(bins.n_bins) // (GROUP * tile))
    n_words = n_tiles * n_rows * tile
    bins.n_rows = n_rows
    bins.tile = tile
    bins.words = on_cache_line(np.empty(n_words + 8, np.int64))
    return bins.words[:n_words].reshape(n_tiles, n_rows, tile)


def fill_words(bins: Bins, columns: Columns, tile: int, n_threads: int) -> None:
    """Bin every row, into a new `bins.words`."""
    new_words(bins, columns.n_rows, tile)
    run_ranges(
        lambda start, stop: assign_bins(bins, columns, start, stop, np.empty(3 * BLOCK, np.int64)),
        columns.n_rows,
        columns.n_columns,
        n_threads,
    )


def level_bins(n_levels: Ints) -> Bins:
    """A column of up to MOST_LEVELS levels gets bin `code + 1`; one of more levels is left out."""
    bins = empty_bins(len(n_levels))
    for column in np.flatnonzero((n_levels > 0) & (n_levels <= MOST_LEVELS)):
        bins.n_bins[column] = n_levels[column] + 1
        bins.edges[column, 1 : n_levels[column]] = np.arange(n_levels[column] - 1)
    return bins


def sampled_bins(columns: Columns, n_levels: Ints, max_bins: int, n_threads: int) -> Bins:
    """Bins without rows, whose edges come from a sample."""
    bins = level_bins(n_levels)
    run_ranges(
        lambda start, stop: choose_edges(bins, columns, Sorter(), n_levels, max_bins, start, stop),
        columns.n_columns,
        20 * SAMPLES_PER_BIN * max_bins,
        n_threads,
    )
    finish_bins(bins)
    return bins


@entry
def choose_edges(
    bins: Bins, columns: Columns, sorter: Sorter, n_levels: Ints, max_bins: int, start: int, stop: int
) -> None:
    """Set the edges of the numeric columns from `start` to `stop`, at quantiles of a sample."""
    n_rows = columns.n_rows
    n_samples = lesser(n_rows, SAMPLES_PER_BIN * (max_bins - 2))
    for column in range(start, stop):
        if n_levels[column]:
            continue
        keys = sorter.keys.resize(n_samples)
        n_known = 0
        sorter.items.resize(n_samples)
        for i in range(n_samples):
            # One row from each stretch, at a scrambled place so that periodic data is sampled fairly.
            row = (i * n_rows + i * SCATTER % n_rows) // n_samples
            keys[n_known] = columns.key(column, row)
            n_known += keys[n_known] != MISSING
        sorter.sort(n_known)
        per_bin = 1
        n_bins = -1
        while n_bins < 0:
            n_bins = place_edges(keys[:n_known], per_bin, bins.edges[column * MAX_BINS : column * MAX_BINS + max_bins])
            per_bin = greater(per_bin + 1 + (per_bin >> 4), n_known // (max_bins - 2))
        bins.n_bins[column] = n_bins


@kernel
def place_edges(sample: Ints, per_bin: int, edges: Ints) -> int:
    """Close a bin whenever it holds `per_bin` samples. Returns the number of bins, or -1 if they do not fit."""
    n_edges = 1
    bin_start = 0
    run_start = 0
    for i in range(len(sample)):
        key = sample[i]
        if i + 1 < len(sample) and sample[i + 1] == key:
            continue
        if i + 1 - bin_start >= per_bin and key != LARGEST:
            stands_alone = i + 1 - run_start >= per_bin and edges[n_edges - 1] < key - 1
            if n_edges + stands_alone + 1 >= len(edges):
                return -1
            if stands_alone:  # A frequent key gets a bin of its own.
                edges[n_edges] = key - 1
                n_edges += 1
            edges[n_edges] = key
            n_edges += 1
            bin_start = i + 1
        run_start = i + 1
    for i in range(n_edges, len(edges)):
        edges[i] = LARGEST
    return n_edges + 1


@entry
def build_lookups(bins: Bins, n_columns: int) -> None:
    lookups = bins.lookups.resize(n_columns)
    for column in range(n_columns):
        if bins.n_bins[column] > 1:
            build_lookup(bins.column_edges(column), lookups[column], bins.first_bins[column * LOOKUP_SIZE :])


@kernel
def build_lookup(edges: Ints, lookup: Lookup, first_bins: Bytes) -> None:
    """Set `first_bins[prefix]` to the lowest bin that a key with that prefix can be in."""
    last = len(edges) - 1
    lookup.low = edges[1]
    lookup.high = edges[greater(last - 1, 1)]
    lookup.gap = LARGEST
    lookup.shift = 0
    for b in range(1, last):
        if abs(edges[b]) > 1:
            lookup.gap = lesser(lookup.gap, abs(edges[b]))
    if lookup.gap < 2**32:  # Codes and small integers have no gap worth closing.
        lookup.gap = 0
    width = (lookup.squeeze(lookup.high) >> 1) - (lookup.squeeze(lookup.low) >> 1)
    lookup.shift = greater(bit_length(width) + 1 - LOOKUP_BITS, 0)
    lookup.gap = greater(lookup.gap - (1 << lookup.shift), 0)  # So that zero shares no prefix with its neighbours.
    base = lookup.squeeze(lookup.low)
    first_bins = first_bins[: lookup.squeeze(lookup.high) - base + 2]
    for prefix in range(len(first_bins)):
        first_bins[prefix] = 1
    n_edges = 0  # With the prefix in hand.
    most_edges = 0
    for b in range(1, last):
        following = lookup.squeeze(edges[b]) - base + 1
        n_edges = n_edges + 1 if first_bins[following] == b and b > 1 else 1
        most_edges = greater(most_edges, n_edges)
        first_bins[following] = b + 1
    first = 1
    for prefix in range(len(first_bins)):
        first = greater(first, first_bins[prefix])
        first_bins[prefix] = first
    lookup.step = (1 << bit_length(most_edges)) >> 1


@entry
def assign_bins(bins: Bins, columns: Columns, start: int, stop: int, scratch: Ints) -> None:
    """Write the words of the rows from `start` to `stop`. `scratch` holds three blocks."""
    for first in range(start, stop, BLOCK):
        length = lesser(BLOCK, stop - first)
        keys = scratch[:length]
        found = scratch[BLOCK : BLOCK + length]
        words = scratch[2 * BLOCK :]
        for column in range(columns.n_columns):
            if column % GROUP == 0:
                for i in range(length):
                    words[i] = 0
            if bins.n_bins[column] > 1:
                columns.load(column, first, keys)
                find_bins(bins, column, keys, found)
                shift = BIN_BITS * (column % GROUP)
                for i in range(length):
                    code = found[i] if keys[i] != MISSING else 0
                    words[i] |= code << shift
            if column % GROUP == GROUP - 1 or column == columns.n_columns - 1:
                out = bins.column_words(column)[first * bins.tile :]
                tile = bins.tile
                for i in range(length):
                    out[i * tile] = words[i]


@entry
def code_columns(
    bins: Bins, columns: Columns, n_levels: Ints, start: int, stop: int, scratch: Ints, out: Bytes, stride: int
) -> None:
    """The bins of these rows as bytes, column by column."""
    for first in range(start, stop, BLOCK):
        for column in range(columns.n_columns):
            codes = out[column * stride + first : column * stride + lesser(first + BLOCK, stop)]
            code_block(bins, columns, column, n_levels[column], first, scratch, codes)


@kernel
def code_block(bins: Bins, columns: Columns, column: int, n_levels: int, first: int, scratch: Ints, out: Bytes) -> None:
    """One column's bins as bytes, for consecutive rows from `first`. `scratch` holds two blocks."""
    if n_levels:
        code_levels(columns, column, n_levels, first, scratch, out)
        return
    for start in range(0, len(out), BLOCK):
        codes = out[start : lesser(start + BLOCK, len(out))]
        keys = scratch[: len(codes)]
        columns.load(column, first + start, keys)
        code_keys(bins, column, keys, scratch[BLOCK:], codes)


@kernel
def code_keys(bins: Bins, column: int, keys: Ints, scratch: Ints, out: Bytes) -> bool:
    """The bins of these keys, as bytes. Returns whether any is missing."""
    find_bins(bins, column, keys, scratch)
    has_missing = False
    for i in range(len(keys)):
        is_missing = keys[i] == MISSING
        out[i] = 0 if is_missing else scratch[i]
        has_missing |= is_missing
    return has_missing


@kernel
def code_levels(columns: Columns, column: int, n_levels: int, first: int, scratch: Ints, out: Bytes) -> None:
    """0 for missing, then the levels, then one code for all unseen ones."""
    for start in range(0, len(out), BLOCK):
        keys = scratch[: lesser(BLOCK, len(out) - start)]
        columns.load(column, first + start, keys)
        for i in range(len(keys)):
            if keys[i] == UNSEEN:
                out[start + i] = 1 + n_levels
            else:
                out[start + i] = 1 + greater(keys[i], -1)


@kernel
def find_bins(bins: Bins, column: int, keys: Ints, found: Ints) -> None:
    """Set `found` to each key's bin, by a table of prefixes and then a binary search. Missing keys get any bin."""
    lookup = bins.lookups.span()[column]
    edges = bins.edges[column * MAX_BINS :]
    first_bins = bins.first_bins[column * LOOKUP_SIZE :]
    base = lookup.squeeze(lookup.low)
    step = lookup.step
    for i in range(len(keys)):
        found[i] = lookup.squeeze(keys[i]) - base
    if step <= 1:
        for i in range(len(keys)):
            b = first_bins[found[i]]
            found[i] = b + (keys[i] > edges[b])
        return
    if step == 2:  # As with whole numbers, whose bins are one key wide.
        for i in range(len(keys)):
            b = first_bins[found[i]]
            b += (keys[i] > edges[lesser(b + 1, MAX_BINS - 1)]) << 1
            found[i] = b + (keys[i] > edges[b])
        return
    for i in range(len(keys)):
        found[i] = first_bins[found[i]]
    for bit in range(bit_length(step) - 1, -1, -1):
        for i in range(len(keys)):
            # A shift, since the compiler would make a product into a branch.
            found[i] += (keys[i] > edges[lesser(found[i] + (1 << bit) - 1, MAX_BINS - 1)]) << bit
