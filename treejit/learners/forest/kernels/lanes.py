"""Scores all cuts of a column at once, in vector lanes, with no branch that depends on the data.

Most of a forest's nodes are small, and there a scan of one cut after another is spent on mispredicted branches.

A row is a list of *channels*: its load, and then its weighted residuals. Its *load* is ROW plus its whole weight, so
that one sum gives both a side's rows and its weight. Channels are stored two by two, since one instruction adds a pair.
"""

import math
from typing import Any

import numpy as np

from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.binning import MAX_BINS, Bins
from treejit.primitives.entries import LOOK_AHEAD, payload_of
from treejit.runtime import Buffer, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import add_vector, as_bytes, lesser, prefetch
from treejit.runtime.memory import on_cache_line
from treejit.runtime.vectors import (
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
MOST_CHANNELS = 8
NO_GAIN = -math.inf

SLOTS = LANES  # Columns whose histograms are filled in one pass over the rows,
RUN = 2048  # in runs of rows that stay in cache
TOGETHER = 4  # while this many columns at a time take them.
SLOT_SIZE = MOST_CHANNELS * MAX_BINS + LANES  # The slots should not share cache sets.
# With few bins, each addition would wait for the last one. So rows take turns among copies of the histogram.
COPIES = 4
COPY_SIZE = 2 * MAX_BINS // COPIES


class Lanes(Struct):
    histograms: Floats  # By slot, pair and bin. All zero between nodes.
    sums: Floats  # By channel and cut.
    gains: Floats
    all_bins: Floats  # 0, 1, 2, ...

    # The node in hand.
    pairs: Buffer[Floats]  # By pair and row.
    n_rows: int
    n_channels: int
    weight: float
    scales: Floats  # By channel. In the load's place is that of the criterion's last residual.

    # The column in hand.
    n_cuts: int
    missing: Floats  # By channel.

    @classmethod
    def blank(cls) -> "Lanes":
        sizes = {"histograms": SLOTS * SLOT_SIZE, "sums": MOST_CHANNELS * MAX_BINS}
        sizes |= dict.fromkeys(("gains", "all_bins", "scales", "missing"), MAX_BINS)
        lanes = cls(**{name: on_cache_line(np.zeros(size + LANES)) for name, size in sizes.items()})
        lanes.all_bins[:MAX_BINS] = np.arange(MAX_BINS)
        return lanes

    @kernel
    def open(self, criterion: CellCriterion) -> bool:
        """Take up the criterion's node. Returns False if that does not suit the lanes."""
        n_rows, n_channels, weighted = criterion.n_rows, 1 + criterion.count_residuals(), criterion.weighted
        if n_channels > MOST_CHANNELS or criterion.weight > HEAVIEST or (weighted and not criterion.counts_rows):
            return False
        self.n_rows, self.n_channels, self.weight = n_rows, n_channels, criterion.weight
        for channel in range(n_channels):
            self.scales[channel] = criterion.residual_scale(channel - 1 if channel else n_channels - 1)
        pairs, weights = self.pairs.resize((n_channels + 1) * n_rows), criterion.weights.span()
        for channel in range(0, n_channels, 2):
            own, second = pairs[channel * n_rows :], lesser(channel, n_channels - 2)  # An odd one out is repeated.
            for row in range(n_rows):
                weight = weights[row] if weighted else 1.0
                own[2 * row] = weight * criterion.residual(channel - 1, row) if channel else ROW + weight
                own[2 * row + 1] = weight * criterion.residual(second, row)
        return True

    @inline
    def fill(self, bins: Bins, columns: Ints, members: Ints) -> None:
        """Give each of up to SLOTS columns its histogram."""
        is_large = self.n_rows > COPY_SIZE
        for start in range(0, len(members), RUN):
            for slot in range(0, len(columns), TOGETHER):
                self.add_run(bins, columns[slot : lesser(slot + TOGETHER, len(columns))], slot, members, start)
        for slot in range(len(columns) if is_large else 0):
            n_bins = bins.n_bins[columns[slot]]
            for channel in range(0, self.n_channels if turns_of(n_bins, is_large) else 0, 2):
                fold_copies(self.histograms[slot * SLOT_SIZE + channel * MAX_BINS :], n_bins)

    @kernel
    def add_run(self, bins: Bins, columns: Ints, slot: int, members: Ints, start: int) -> None:
        last, is_large = len(columns) - 1, self.n_rows > COPY_SIZE
        first, second, third, fourth = columns[0], columns[lesser(1, last)], columns[lesser(2, last)], columns[last]
        places = bins.place_of(first), bins.place_of(second), bins.place_of(third), bins.place_of(fourth)
        turns = (
            turns_of(bins.n_bins[first], is_large), turns_of(bins.n_bins[second], is_large),
            turns_of(bins.n_bins[third], is_large), turns_of(bins.n_bins[fourth], is_large),
        )  # fmt: skip
        for channel in range(0, self.n_channels, 2):
            cells = self.histograms[slot * SLOT_SIZE + channel * MAX_BINS :]
            pairs = self.pairs.span()[channel * self.n_rows + 2 * start :]
            if last == 0:
                add_pairs(cells, pairs, bins, places[:1], turns, members[start:])
            elif last == 1:
                add_pairs(cells, pairs, bins, places[:2], turns, members[start:])
            elif last == 2:
                add_pairs(cells, pairs, bins, places[:3], turns, members[start:])
            else:
                add_pairs(cells, pairs, bins, places, turns, members[start:])

    @inline
    def sum_bins(self, slot: int, n_bins: int, any_bin: int) -> bool:
        """Set `sums` for a cut after each bin, and clear the histogram. Returns False if one bin has all rows."""
        varies, zeros = self.histograms[slot * SLOT_SIZE + 2 * any_bin] < self.n_rows * ROW, splat(0.0)
        for channel in range(0, self.n_channels, 2):
            cells, sums = self.histograms[slot * SLOT_SIZE + channel * MAX_BINS :], self.sums[channel * MAX_BINS :]
            self.missing[channel], self.missing[channel + 1] = cells[0], cells[1]
            firsts, seconds = zeros, zeros
            for b in range(0, n_bins, LANES):
                first, second = take_pairs(cells, b)
                first, second = running_sum(first), running_sum(second)
                store(sums, b, firsts + first)
                store(sums, MAX_BINS + b, seconds + second)
                firsts, seconds = firsts + last_lane(first), seconds + last_lane(second)
        self.n_cuts = n_bins
        return varies

    @inline
    def squares_at(self, cut: int, missing_right: int) -> Any:
        """Of eight left sides, their residuals' scaled squares."""
        total = load(self.sums, MAX_BINS + cut) - missing_right * self.missing[1]
        squares = total * total * self.scales[1]
        for channel in range(2, self.n_channels):
            residuals = load(self.sums, channel * MAX_BINS + cut) - missing_right * self.missing[channel]
            total, squares = total + residuals, squares + residuals * residuals * self.scales[channel]
        return squares + total * total * self.scales[0]

    @inline
    def score_cuts(self, min_leaf: int, missing_right: int, gains: Floats) -> Any:
        """Set `gains`, and return each lane's highest. It is NO_GAIN where the size of leaves allows no cut."""
        least, most, top = min_leaf * ROW, (self.n_rows - min_leaf + 1) * ROW, splat(NO_GAIN)
        weight, n_cuts = self.weight, self.n_cuts
        for cut in range(0, n_cuts, LANES):
            loads = load(self.sums, cut) - missing_right * self.missing[0]
            allowed = (loads >= least) & (most > loads) & (n_cuts > load(self.all_bins, cut))
            left = weight_of(loads)
            gain = where(allowed, self.squares_at(cut, missing_right) * weight / (left * (weight - left)), NO_GAIN)
            store(gains, cut, gain)
            top = where(gain > top, gain, top)
        return top

    @inline
    def first_cut(self, gain: float) -> int:
        """The lowest bin whose cut reaches the gain."""
        lowest = splat(NO_GAIN)
        for cut in range(0, self.n_cuts, LANES):
            negated = where(load(self.gains, cut) >= gain, 0.0 - load(self.all_bins, cut), NO_GAIN)
            lowest = where(negated > lowest, negated, lowest)
        return int(-highest(lowest))

    @inline
    def part_levels(self, slot: int, n_bins: int) -> tuple[float, int]:
        """The gain of giving each bin a leaf of its own, which no split exceeds, and how many have rows. Clears the
        histogram."""
        gains, counts = splat(0.0), splat(0.0)
        for b in range(0, n_bins, LANES):
            for channel in range(0, self.n_channels, 2):
                first, second = take_pairs(self.histograms[slot * SLOT_SIZE + channel * MAX_BINS :], b)
                store(self.sums, channel * MAX_BINS, first)
                store(self.sums, (channel + 1) * MAX_BINS, second)
            loads = load(self.sums, 0)
            gains = gains + where(loads > 0, self.squares_at(0, 0) / weight_of(loads), 0.0)
            counts = counts + where(loads > 0, 1.0, 0.0)
        return last_lane(running_sum(gains)), int(last_lane(running_sum(counts)))


@inline
def weight_of(loads: Any) -> Any:
    return loads - ((loads + ROUNDER) - ROUNDER)


@inline
def take_pairs(cells: Floats, b: int) -> Any:
    """The two channels of eight bins, which are cleared."""
    low, high = load(cells, 2 * b), load(cells, 2 * b + LANES)
    store(cells, 2 * b, splat(0.0))
    store(cells, 2 * b + LANES, splat(0.0))
    return even_lanes(low, high), odd_lanes(low, high)


@inline
def turns_of(n_bins: int, is_large: bool) -> int:
    """A mask that takes a multiple of COPY_SIZE to one of the column's copies."""
    return (COPIES - 1) * COPY_SIZE if is_large and 2 * n_bins <= COPY_SIZE else 0


@inline
def add_pairs(cells: Floats, pairs: Floats, bins: Bins, places: Any, turns: Any, members: Ints) -> None:
    codes, stride, last = as_bytes(bins.words), 8 * bins.tile, len(members) - 1
    for i in range(lesser(len(members), RUN)):
        later = codes[payload_of(members[lesser(i + LOOK_AHEAD, last)]) * stride :]
        row, pair = codes[payload_of(members[i]) * stride :], (pairs[2 * i], pairs[2 * i + 1])
        for slot in range(len(places)):
            prefetch(later, places[slot])
            add_vector(cells, slot * SLOT_SIZE + (i * COPY_SIZE & turns[slot]) + 2 * row[places[slot]], pair)


@inline
def fold_copies(cells: Floats, n_bins: int) -> None:
    for place in range(0, 2 * n_bins, LANES):
        for copy in range(COPY_SIZE, COPIES * COPY_SIZE, COPY_SIZE):
            store(cells, place, load(cells, place) + load(cells, copy + place))
            store(cells, copy + place, splat(0.0))
