"""Scores all cuts of a column at once, in vector lanes, with no branch that depends on the data.

Most of a forest's nodes are small, and there a scan of one cut after another is spent on mispredicted branches.

A row is a list of *channels*: its load, and then its weighted residuals. A cut's gain is `scale` times the squares
of the left side's summed residuals, over `balance`. A row's *load* is ROW plus its whole weight, so that one sum
gives both a side's rows and its weight. Channels are stored two by two, since one instruction adds a pair.
"""

import math
from typing import Any

import numpy as np

from treejit.kernels.binning import MAX_BINS, Bins
from treejit.kernels.criteria.base import Criterion
from treejit.kernels.entries import LOOK_AHEAD, payload_of
from treejit.kernels.runtime import Buffer, Floats, Ints, Struct, inline, kernel
from treejit.kernels.runtime.intrinsics import add_vector, as_bytes, greater, lesser, prefetch
from treejit.kernels.runtime.memory import on_cache_line
from treejit.kernels.runtime.vectors import (
    LANES,
    even_lanes,
    highest,
    last_lane,
    load,
    odd_lanes,
    running_sum,
    splat,
    store,
    where,
)

ROW = 2.0**27
ROUNDER = 1.5 * 2.0**52 * ROW  # Adding it rounds to a multiple of ROW.
HEAVIEST = ROW / 4  # Up to this weight, a node's load is exact.
MOST_PAIRS = 4
SLOTS = 4  # Columns whose histograms are filled in one pass over the rows.
FEW_ROWS = 24  # Up to here, comparing all rows with each other is quicker than a histogram.
PAIR_SIZE = 2 * MAX_BINS
SLOT_SIZE = MOST_PAIRS * PAIR_SIZE + LANES  # The slots should not share cache sets.
NO_GAIN = -math.inf


class Lanes(Struct):
    histograms: Floats  # By slot, pair and bin. All zero between nodes.
    sums: Floats  # By channel and cut.
    gains: Floats
    row_bins: Floats
    all_bins: Floats  # 0, 1, 2, ...

    # The node in hand.
    pairs: Buffer[Floats]  # By pair and row.
    n_rows: int
    n_channels: int
    weight: float
    scale: float

    # The column in hand.
    n_cuts: int
    cut_bins: Floats  # The last bin on the left of each cut.
    missing: Floats  # By channel.

    @classmethod
    def blank(cls) -> "Lanes":
        sizes = {"histograms": SLOTS * SLOT_SIZE, "sums": MOST_PAIRS * PAIR_SIZE, "missing": 2 * MOST_PAIRS}
        sizes |= dict.fromkeys(("gains", "row_bins", "all_bins"), MAX_BINS)
        lanes = cls(**{name: on_cache_line(np.zeros(size + 8)) for name, size in sizes.items()})
        lanes.all_bins[:MAX_BINS] = np.arange(MAX_BINS)
        return lanes

    @kernel
    def open(self, criterion: Criterion) -> bool:
        """Take up the criterion's node. Returns False if that does not suit the lanes."""
        n_rows, self.n_channels = criterion.n_rows, 1 + criterion.count_residuals()
        is_whole = criterion.counts_rows or not criterion.weighted
        if self.n_channels > 2 * MOST_PAIRS or criterion.weight > HEAVIEST or not is_whole:
            return False
        pairs, weights = self.pairs.resize((self.n_channels + 1) // 2 * 2 * n_rows), criterion.weights.span()
        weighted = criterion.weighted
        for row in range(n_rows):
            weight = weights[row] if weighted else 1.0
            pairs[2 * row], pairs[2 * row + 1] = ROW + weight, weight * criterion.residual(0, row)
        for channel in range(2, len(pairs) // n_rows):
            own, which = pairs[(channel & -2) * n_rows + (channel & 1) :], lesser(channel, self.n_channels - 1) - 1
            for row in range(n_rows):
                own[2 * row] = (pairs[2 * row] - ROW) * criterion.residual(which, row)
        self.n_rows, self.weight, self.scale = n_rows, criterion.weight, criterion.residual_scale()
        return True

    @kernel
    def fill(self, bins: Bins, columns: Ints, members: Ints) -> None:
        """Give each of up to SLOTS columns its histogram."""
        n_rows, last = self.n_rows, len(columns) - 1
        places = (
            bins.place_of(columns[0]),
            bins.place_of(columns[lesser(1, last)]),
            bins.place_of(columns[lesser(2, last)]),
            bins.place_of(columns[last]),
        )
        for channel in range(0, self.n_channels, 2):
            cells, pairs = self.histograms[channel * MAX_BINS :], self.pairs.span()[channel * n_rows :]
            if last == 0:
                add_pairs(cells, pairs, bins, places[:1], members)
            elif last == 1:
                add_pairs(cells, pairs, bins, places[:2], members)
            elif last == 2:
                add_pairs(cells, pairs, bins, places[:3], members)
            else:
                add_pairs(cells, pairs, bins, places, members)

    @inline
    def sum_bins(self, slot: int, n_bins: int, any_bin: int) -> bool:
        """Set `sums` for a cut after each bin, and clear the histogram. Returns False if one bin has all rows."""
        varies, zeros = self.histograms[slot * SLOT_SIZE + 2 * any_bin] < self.n_rows * ROW, splat(0.0)
        for channel in range(0, self.n_channels, 2):
            cells, sums = self.histograms[slot * SLOT_SIZE + channel * MAX_BINS :], self.sums[channel * MAX_BINS :]
            self.missing[channel], self.missing[channel + 1] = cells[0], cells[1]
            firsts, seconds = zeros, zeros
            for b in range(0, n_bins, LANES):
                low, high = load(cells, 2 * b), load(cells, 2 * b + LANES)
                store(cells, 2 * b, zeros)
                store(cells, 2 * b + LANES, zeros)
                first, second = running_sum(even_lanes(low, high)), running_sum(odd_lanes(low, high))
                store(sums, b, firsts + first)
                store(sums, MAX_BINS + b, seconds + second)
                firsts, seconds = firsts + last_lane(first), seconds + last_lane(second)
        self.cut_bins, self.n_cuts = self.all_bins, n_bins
        return varies

    @inline
    def sum_rows(self, bins: Bins, column: int, members: Ints) -> bool:
        """The same with no histogram, for a cut after each row's bin."""
        n_rows, row_bins, zeros = self.n_rows, self.row_bins, splat(0.0)
        codes, stride, low, high = as_bytes(bins.words)[bins.place_of(column) :], 8 * bins.tile, MAX_BINS, 0
        for row in range(n_rows):
            row_bins[row] = b = codes[payload_of(members[row]) * stride]
            low, high = lesser(low, b), greater(high, b)
        if low == high:
            return False
        for channel in range(0, self.n_channels, 2):
            pairs, sums = self.pairs.span()[channel * n_rows :], self.sums[channel * MAX_BINS :]
            for start in range(0, n_rows, LANES):
                cuts, first, second = load(row_bins, start), zeros, zeros
                for row in range(n_rows):
                    is_left = cuts >= row_bins[row]
                    first = where(is_left, first + pairs[2 * row], first)
                    second = where(is_left, second + pairs[2 * row + 1], second)
                store(sums, start, first)
                store(sums, MAX_BINS + start, second)
            one, other = 0.0, 0.0
            for row in range(n_rows if low == 0 else 0):
                one, other = (
                    one + pairs[2 * row] * (row_bins[row] == 0),
                    other + pairs[2 * row + 1] * (row_bins[row] == 0),
                )
            self.missing[channel], self.missing[channel + 1] = one, other
        self.cut_bins, self.n_cuts = row_bins, n_rows
        return True

    @inline
    def has_missing(self) -> bool:
        return self.missing[0] > 0

    @inline
    def best_gain(self, min_leaf: int, missing_right: int) -> float:
        """Set `gains`, and return the highest. It is -inf if the size of leaves allows no cut."""
        sums, gains, missing, weight = self.sums, self.gains, self.missing, self.weight
        least, most, top, n_cuts = min_leaf * ROW, (self.n_rows - min_leaf + 1) * ROW, splat(NO_GAIN), self.n_cuts
        for cut in range(0, n_cuts, LANES):
            loads, residuals = load(sums, cut) - missing_right * missing[0], load(sums, MAX_BINS + cut)
            residuals = residuals - missing_right * missing[1]
            squares = residuals * residuals
            for channel in range(2, self.n_channels):
                residuals = load(sums, channel * MAX_BINS + cut) - missing_right * missing[channel]
                squares = squares + residuals * residuals
            left = weight_of(loads)
            allowed = (loads >= least) & (most > loads) & (n_cuts > load(self.all_bins, cut))
            gain = where(allowed, squares / (left * (weight - left)), NO_GAIN)
            store(gains, cut, gain)
            top = where(gain > top, gain, top)
        return highest(top) * self.scale * weight

    @inline
    def first_cut(self, gain: float) -> int:
        """The lowest bin whose cut reaches the gain."""
        least, lowest, n_cuts = gain / (self.scale * self.weight), splat(NO_GAIN), self.n_cuts
        for cut in range(0, n_cuts, LANES):
            negated = where(load(self.gains, cut) >= least, 0.0 - load(self.cut_bins, cut), NO_GAIN)
            lowest = where(negated > lowest, negated, lowest)
        return int(-highest(lowest))

    @inline
    def part_levels(self, slot: int, n_bins: int) -> tuple[float, int]:
        """The gain of giving each bin a leaf of its own, which no split exceeds, and how many have rows. Clears the
        histogram."""
        zeros, histogram = splat(0.0), self.histograms[slot * SLOT_SIZE :]
        gains, counts = zeros, zeros
        for b in range(0, n_bins, LANES):
            low, high = load(histogram, 2 * b), load(histogram, 2 * b + LANES)
            loads, squares = even_lanes(low, high), odd_lanes(low, high) * odd_lanes(low, high)
            for channel in range(0, self.n_channels, 2):
                cells = histogram[channel * MAX_BINS + 2 * b :]
                first, second = (
                    even_lanes(load(cells, 0), load(cells, LANES)),
                    odd_lanes(load(cells, 0), load(cells, LANES)),
                )
                if channel:
                    squares = squares + first * first + second * second * (channel + 1 < self.n_channels)
                store(cells, 0, zeros)
                store(cells, LANES, zeros)
            gains = gains + where(loads > 0, squares / weight_of(loads), 0.0)
            counts = counts + where(loads > 0, 1.0, 0.0)
        return last_lane(running_sum(gains)) * self.scale, int(last_lane(running_sum(counts)))


@inline
def weight_of(loads: Any) -> Any:
    return loads - ((loads + ROUNDER) - ROUNDER)


@inline
def add_pairs(cells: Floats, pairs: Floats, bins: Bins, places: Any, members: Ints) -> None:
    codes, stride, last = as_bytes(bins.words), 8 * bins.tile, len(members) - 1
    for i in range(len(members)):
        prefetch(codes, places[0] + payload_of(members[lesser(i + LOOK_AHEAD, last)]) * stride)
        row, pair = codes[payload_of(members[i]) * stride :], (pairs[2 * i], pairs[2 * i + 1])
        for slot in range(len(places)):
            add_vector(cells, slot * SLOT_SIZE + 2 * row[places[slot]], pair)
