"""Scores the cuts of a tiny node in eight columns at once, a column to a lane, by comparing all rows with each other.

Each row stands for the cut after its own bin. That needs neither a histogram nor a sort.
"""

import numpy as np

from treejit.grow.kernels.lanes import ROW, Lanes, weight_of
from treejit.primitives.binning import MAX_BINS, Bins
from treejit.primitives.entries import payload_of, slot_of
from treejit.runtime import Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import lesser
from treejit.runtime.memory import on_cache_line
from treejit.runtime.vectors import LANES, highest, load, splat, store, where

TINY_ROWS = MAX_BINS // LANES


class TinyNode(Struct):
    row_bins: Floats  # By row and lane.
    gains: Floats  # The same, with the missing rows on the left, and then on the right.

    # By lane.
    has_levels: Floats  # Above 0 for a column of levels.
    low: Floats  # The least and greatest bin.
    high: Floats
    tops: Floats  # The highest gain, with the missing rows on the left, and then on the right.
    apart: Floats  # The gain of giving each level a leaf of its own.
    n_present: Floats  # The number of levels that have rows.

    @classmethod
    def blank(cls) -> "TinyNode":
        memory = on_cache_line(np.zeros(len(cls.fields) * 2 * MAX_BINS + LANES))
        return cls(**{name: memory[2 * MAX_BINS * i :][: 2 * MAX_BINS] for i, name in enumerate(cls.fields)})

    @kernel
    def score(self, lanes: Lanes, bins: Bins, columns: Ints, n_levels: Ints, members: Ints, min_leaf: int) -> None:
        """Set the figures of each lane, for up to LANES columns. `n_levels` is by column of the table."""
        lanes.n_cuts = LANES * len(members)
        any_levels = self.read_bins(bins, columns, n_levels, members)
        low = splat(1.0 * MAX_BINS)
        high = splat(0.0)
        for cut in range(0, lanes.n_cuts, LANES):
            own = load(self.row_bins, cut)
            low = where(own > low, low, own)
            high = where(own > high, own, high)
        store(self.low, 0, low)
        store(self.high, 0, high)
        self.sum_sides(lanes, members, 1.0)  # Without bin 0, so the missing rows go right.
        store(self.tops, LANES, lanes.score_cuts(min_leaf, 0, self.gains[MAX_BINS:]))
        if any_levels:
            self.part_levels(lanes)
        in_use = len(columns) > load(lanes.all_bins, 0)
        is_ordered = load(self.has_levels, 0) == 0
        any_missing = highest(where(in_use & is_ordered & (low == 0), 1.0, 0.0)) > 0
        if any_missing:
            self.sum_sides(lanes, members, 0.0)
            store(self.tops, 0, lanes.score_cuts(min_leaf, 0, self.gains))

    @inline
    def read_bins(self, bins: Bins, columns: Ints, n_levels: Ints, members: Ints) -> bool:
        """Set `row_bins` and `has_levels`, and return whether any column has levels. Spare lanes keep stale values."""
        row_bins = self.row_bins
        any_levels = False
        for lane in range(len(columns)):
            column = columns[lane]
            codes, stride = bins.column_bytes(column)
            for row in range(len(members)):
                row_bins[LANES * row + lane] = codes[payload_of(members[row]) * stride]
            self.has_levels[lane] = n_levels[column]
            any_levels |= n_levels[column] > 0
        return any_levels

    @kernel
    def sum_sides(self, lanes: Lanes, members: Ints, first_bin: float) -> None:
        """For each row, sum the rows from `first_bin` up to its own bin; in a column of levels, those of its level."""
        row_bins = self.row_bins
        n_rows = lanes.n_rows
        has_levels = load(self.has_levels, 0) > 0
        for channel in range(0, lanes.n_channels, 2):
            pairs = lanes.pairs.span()[channel * lanes.n_slots :]
            sums = lanes.sums[channel * MAX_BINS :]
            for cut in range(0, LANES * n_rows, LANES):
                high = load(row_bins, cut)
                low = where(has_levels, high, first_bin)
                firsts = splat(0.0)
                seconds = splat(0.0)
                for row in range(n_rows):
                    own = load(row_bins, LANES * row)
                    is_left = (own >= low) & (high >= own)
                    pair = pairs[2 * slot_of(members[row]) :]
                    firsts = where(is_left, firsts + pair[0], firsts)
                    seconds = where(is_left, seconds + pair[1], seconds)
                store(sums, cut, firsts)
                store(sums, MAX_BINS + cut, seconds)

    @inline
    def part_levels(self, lanes: Lanes) -> None:
        """Set `apart` and `n_present` from the sums of each row's level."""
        apart = splat(0.0)
        n_present = splat(0.0)
        for cut in range(0, lanes.n_cuts, LANES):
            loads = load(lanes.sums, cut)
            share = ROW / (loads - weight_of(loads))  # Each row takes an equal part of its level's figures.
            apart = apart + share * lanes.squares_at(cut, 0) / weight_of(loads)
            n_present = n_present + share
        store(self.apart, 0, apart)
        store(self.n_present, 0, n_present + 0.5)  # So that truncating rounds it.

    @inline
    def first_cut(self, lane: int, n_rows: int, missing_right: int, gain: float) -> int:
        """The lowest bin whose cut reaches the gain."""
        gains = self.gains[missing_right * MAX_BINS :]
        no_bin = 1.0 * MAX_BINS
        lowest = no_bin
        for cut in range(lane, LANES * n_rows, LANES):
            reaching = self.row_bins[cut] if gains[cut] >= gain else no_bin
            lowest = lesser(lowest, reaching)
        return int(lowest)
