"""Scores the cuts of a tiny node in eight columns at once, a column to a lane, by comparing all rows with each other.

Each row stands for the cut after its own bin. That needs neither a histogram nor a sort.
"""

import numpy as np

from treejit.learners.forest.kernels.lanes import ROW, Lanes, weight_of
from treejit.primitives.binning import MAX_BINS, Bins
from treejit.primitives.entries import payload_of
from treejit.runtime import Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import lesser
from treejit.runtime.memory import on_cache_line
from treejit.runtime.vectors import LANES, highest, load, splat, store, where

TINY_ROWS = MAX_BINS // LANES


class TinyNode(Struct):
    row_bins: Floats  # By row and lane.
    gains: Floats  # The same, with the missing rows on the left, and then on the right.

    # By lane.
    has_levels: Floats
    low: Floats  # The least and greatest bin.
    high: Floats
    tops: Floats  # The highest gain, with the missing rows on the left, and then on the right.
    apart: Floats  # The gain of giving each level a leaf of its own.
    n_present: Floats

    @classmethod
    def blank(cls) -> "TinyNode":
        return cls(**{name: on_cache_line(np.zeros(2 * MAX_BINS + LANES)) for name in cls.fields})

    @kernel
    def score(self, lanes: Lanes, bins: Bins, columns: Ints, n_levels: Ints, members: Ints, min_leaf: int) -> None:
        row_bins, n_cuts, any_levels = self.row_bins, LANES * len(members), False
        for lane in range(LANES):
            column = columns[lesser(lane, len(columns) - 1)]
            codes, stride = bins.column_bytes(column)
            for row in range(len(members) if lane < len(columns) else 0):
                row_bins[LANES * row + lane] = codes[payload_of(members[row]) * stride]
            self.has_levels[lane], any_levels = n_levels[column], any_levels | (n_levels[column] > 0)
        low, high, lanes.n_cuts = splat(1.0 * MAX_BINS), splat(0.0), n_cuts
        for cut in range(0, n_cuts, LANES):
            own = load(row_bins, cut)
            low, high = where(own > low, low, own), where(own > high, own, high)
        store(self.low, 0, low)
        store(self.high, 0, high)
        self.sum_sides(lanes, 1.0)
        store(self.tops, LANES, lanes.score_cuts(min_leaf, 0, self.gains[MAX_BINS:]))
        if any_levels:
            self.part_levels(lanes)
        in_use = len(columns) > load(lanes.all_bins, 0)
        if highest(where(in_use & (low == 0) & (load(self.has_levels, 0) == 0), 1.0, 0.0)):
            self.sum_sides(lanes, 0.0)
            store(self.tops, 0, lanes.score_cuts(min_leaf, 0, self.gains))

    @inline
    def sum_sides(self, lanes: Lanes, first_bin: float) -> None:
        """For each row, sum the rows from `first_bin` up to its own bin; in a column of levels, those of its level."""
        row_bins, n_rows, has_levels = self.row_bins, lanes.n_rows, load(self.has_levels, 0) > 0
        for channel in range(0, lanes.n_channels, 2):
            pairs, sums = lanes.pairs.span()[channel * n_rows :], lanes.sums[channel * MAX_BINS :]
            for cut in range(0, LANES * n_rows, LANES):
                last, firsts, seconds = load(row_bins, cut), splat(0.0), splat(0.0)
                first = where(has_levels, last, first_bin)
                for row in range(n_rows):
                    own = load(row_bins, LANES * row)
                    is_left = (own >= first) & (last >= own)
                    firsts = where(is_left, firsts + pairs[2 * row], firsts)
                    seconds = where(is_left, seconds + pairs[2 * row + 1], seconds)
                store(sums, cut, firsts)
                store(sums, MAX_BINS + cut, seconds)

    @inline
    def part_levels(self, lanes: Lanes) -> None:
        apart, n_present = splat(0.0), splat(0.0)
        for cut in range(0, lanes.n_cuts, LANES):
            loads = load(lanes.sums, cut)
            share = ROW / (loads - weight_of(loads))  # Each row takes an equal part of its level's figures.
            apart, n_present = apart + share * lanes.squares_at(cut, 0) / weight_of(loads), n_present + share
        store(self.apart, 0, apart)
        store(self.n_present, 0, n_present + 0.5)

    @inline
    def first_cut(self, lane: int, n_rows: int, missing_right: int, gain: float) -> int:
        """The lowest bin whose cut reaches the gain."""
        gains, lowest = self.gains[missing_right * MAX_BINS :], 1.0 * MAX_BINS
        for cut in range(lane, LANES * n_rows, LANES):
            lowest = lesser(lowest, self.row_bins[cut] if gains[cut] >= gain else 1.0 * MAX_BINS)
        return int(lowest)
