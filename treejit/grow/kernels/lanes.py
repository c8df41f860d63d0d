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
from treejit.primitives.entries import LOOK_AHEAD, payload_of, slot_of
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import add_vector, as_bytes, greater, lesser, prefetch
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

N_HISTOGRAMS = LANES  # Columns whose histograms are filled in one pass over the rows.
RUN = 2048  # Rows that stay in cache while those columns take them.
TOGETHER = 4  # Columns that take a run at a time.
HISTOGRAM_SIZE = MOST_CHANNELS * MAX_BINS + LANES  # Padded, so that the histograms do not share cache sets.
# With few bins, each addition would wait for the last one. So rows take turns among copies of the histogram.
COPIES = 4
COPY_SIZE = 2 * MAX_BINS // COPIES


class Lanes(Struct):
    histograms: Floats  # By position in the batch of columns, pair of channels and bin. All zero between nodes.
    sums: Floats  # By channel and cut: the sum over the left side.
    gains: Floats  # By cut.
    all_bins: Floats  # 0, 1, 2, ...

    # The node in hand.
    pairs: Buffer[Floats]  # By pair of channels and slot.
    n_slots: int
    n_rows: int
    n_channels: int
    weight: float
    scales: Floats  # By channel. In the load's place is that of the criterion's last residual.

    # The bins that `fill` has read in that node, so that dividing it need not fetch them again.
    kept_bins: Buffer[Ints]  # By member: a word with a byte for each position.
    kept_columns: Buffer[Ints]  # By position. It has only those that were filled.

    # The column in hand.
    n_cuts: int
    missing: Floats  # By channel: the sum over the missing rows.

    @classmethod
    def blank(cls) -> "Lanes":
        sizes = {"histograms": N_HISTOGRAMS * HISTOGRAM_SIZE, "sums": MOST_CHANNELS * MAX_BINS}
        sizes |= dict.fromkeys(("gains", "all_bins", "scales", "missing"), MAX_BINS)
        lanes = cls(**{name: on_cache_line(np.zeros(size + LANES)) for name, size in sizes.items()})
        lanes.all_bins[:MAX_BINS] = np.arange(MAX_BINS)
        return lanes

    @kernel
    def open(self, criterion: CellCriterion, listed: Ints, n_slots: int) -> bool:
        """Take up the criterion's node, whose slots are those of `listed`. Returns whether it suits the lanes."""
        n_channels = 1 + criterion.count_residuals()
        weighted = criterion.weighted
        has_whole_weights = not weighted or criterion.counts_rows
        if n_channels > MOST_CHANNELS or criterion.weight > HEAVIEST or not has_whole_weights:
            return False
        self.n_slots = n_slots
        self.n_rows = criterion.n_rows
        self.n_channels = n_channels
        self.weight = criterion.weight
        self.scales[0] = criterion.residual_scale(n_channels - 1)
        for channel in range(1, n_channels):
            self.scales[channel] = criterion.residual_scale(channel - 1)
        pairs = self.pairs.resize((n_channels + 1) * n_slots)
        weights = criterion.weights.span()
        for channel in range(0, n_channels, 2):
            own = pairs[channel * n_slots :]
            second = lesser(channel, n_channels - 2)  # An odd one out is repeated.
            for i in range(len(listed)):
                slot = slot_of(listed[i])
                weight = weights[slot] if weighted else 1.0
                if channel == 0:
                    own[2 * slot] = ROW + weight
                else:
                    own[2 * slot] = weight * criterion.residual(channel - 1, slot)
                own[2 * slot + 1] = weight * criterion.residual(second, slot)
        return True

    @inline
    def cells_of(self, position: int, channel: int) -> Floats:
        """One histogram's sums of this even channel and the next: a pair for each bin."""
        return self.histograms[position * HISTOGRAM_SIZE + channel * MAX_BINS :]

    @inline
    def copy_mask(self, n_bins: int) -> int:
        """A mask that takes a multiple of COPY_SIZE to one of a column's copies, or 0 if it has none."""
        if self.n_rows > COPY_SIZE and 2 * n_bins <= COPY_SIZE:
            return (COPIES - 1) * COPY_SIZE
        return 0

    @inline
    def fill(self, bins: Bins, columns: Ints, members: Ints) -> None:
        """Give each of up to N_HISTOGRAMS columns its histogram."""
        self.kept_bins.resize(len(members))
        kept_columns = self.kept_columns.resize(greater(len(self.kept_columns), len(columns)))
        for position in range(len(columns)):
            kept_columns[position] = columns[position]
        for start in range(0, len(members), RUN):
            for position in range(0, len(columns), TOGETHER):
                stop = lesser(position + TOGETHER, len(columns))
                self.add_run(bins, columns[position:stop], position, members, start)
        for position in range(len(columns)):
            n_bins = bins.n_bins[columns[position]]
            if self.copy_mask(n_bins):
                for channel in range(0, self.n_channels, 2):
                    fold_copies(self.cells_of(position, channel), n_bins)

    @kernel
    def add_run(self, bins: Bins, columns: Ints, position: int, members: Ints, start: int) -> None:
        """Add the run of rows from `start` to the histograms of up to TOGETHER columns, from `position` on."""
        last = len(columns) - 1
        first = columns[0]
        second = columns[lesser(1, last)]
        third = columns[lesser(2, last)]
        fourth = columns[last]
        # A tuple's length is known when it is compiled, so each call below gets its own unrolled loop.
        places = (bins.place_of(first), bins.place_of(second), bins.place_of(third), bins.place_of(fourth))
        masks = (
            self.copy_mask(bins.n_bins[first]),
            self.copy_mask(bins.n_bins[second]),
            self.copy_mask(bins.n_bins[third]),
            self.copy_mask(bins.n_bins[fourth]),
        )
        for other in range(1, len(columns)):
            fetch_bins(bins, places[0], bins.place_of(columns[other]), members[start:])
        kept = as_bytes(self.kept_bins.span())[N_HISTOGRAMS * start + position :]
        rest = members[start:]
        for channel in range(0, self.n_channels, 2):
            cells = self.cells_of(position, channel)
            pairs = self.pairs.span()[channel * self.n_slots :]
            ahead = RUN if position + channel else LOOK_AHEAD  # A run's later passes fetch the next run.
            if last == 0:
                add_pairs(cells, pairs, bins, places[:1], masks, rest, ahead, kept)
            elif last == 1:
                add_pairs(cells, pairs, bins, places[:2], masks, rest, ahead, kept)
            elif last == 2:
                add_pairs(cells, pairs, bins, places[:3], masks, rest, ahead, kept)
            else:
                add_pairs(cells, pairs, bins, places, masks, rest, ahead, kept)

    @inline
    def sum_bins(self, position: int, n_bins: int, any_bin: int) -> bool:
        """Set `sums` for a cut after each bin, and clear the histogram. Returns False if one bin has all rows.

        `any_bin` is the bin of any of the node's rows."""
        varies = self.cells_of(position, 0)[2 * any_bin] < self.n_rows * ROW
        for channel in range(0, self.n_channels, 2):
            cells = self.cells_of(position, channel)
            sums = self.sums[channel * MAX_BINS :]
            self.missing[channel] = cells[0]
            self.missing[channel + 1] = cells[1]
            first_before = splat(0.0)  # The sums of the earlier bins, in every lane.
            second_before = splat(0.0)
            for b in range(0, n_bins, LANES):
                first, second = take_pairs(cells, b)
                first = running_sum(first)
                second = running_sum(second)
                store(sums, b, first_before + first)
                store(sums, MAX_BINS + b, second_before + second)
                first_before = first_before + last_lane(first)
                second_before = second_before + last_lane(second)
        self.n_cuts = n_bins
        return varies

    @inline
    def left_sums(self, channel: int, cut: int, missing_right: int) -> Any:
        """A channel's sums over the left sides of eight cuts, less the missing rows if `missing_right` is 1."""
        return load(self.sums, channel * MAX_BINS + cut) - missing_right * self.missing[channel]

    @inline
    def squares_at(self, cut: int, missing_right: int) -> Any:
        """Of eight left sides, their residuals' scaled squares."""
        total = self.left_sums(1, cut, missing_right)
        squares = total * total * self.scales[1]
        for channel in range(2, self.n_channels):
            residuals = self.left_sums(channel, cut, missing_right)
            total = total + residuals
            squares = squares + residuals * residuals * self.scales[channel]
        return squares + total * total * self.scales[0]  # The last residual is minus the total of the others.

    @inline
    def score_cuts(self, min_leaf: int, missing_right: int, gains: Floats) -> Any:
        """Set `gains`, and return each lane's highest. It is NO_GAIN where the size of leaves allows no cut."""
        least_load = min_leaf * ROW
        excessive_load = (self.n_rows - min_leaf + 1) * ROW
        weight = self.weight
        n_cuts = self.n_cuts
        top = splat(NO_GAIN)
        for cut in range(0, n_cuts, LANES):
            loads = self.left_sums(0, cut, missing_right)
            allowed = (loads >= least_load) & (excessive_load > loads) & (n_cuts > load(self.all_bins, cut))
            left = weight_of(loads)
            gain = self.squares_at(cut, missing_right) * weight / (left * (weight - left))
            gain = where(allowed, gain, NO_GAIN)
            store(gains, cut, gain)
            top = where(gain > top, gain, top)
        return top

    @inline
    def first_cut(self, gain: float) -> int:
        """The lowest bin whose cut reaches the gain."""
        lowest = splat(NO_GAIN)  # Bins are negated, so that the highest number is the lowest bin.
        for cut in range(0, self.n_cuts, LANES):
            negated = where(load(self.gains, cut) >= gain, 0.0 - load(self.all_bins, cut), NO_GAIN)
            lowest = where(negated > lowest, negated, lowest)
        return int(-highest(lowest))

    @inline
    def part_levels(self, position: int, n_bins: int) -> tuple[float, int]:
        """The gain of giving each bin a leaf of its own, which no split exceeds, and how many have rows. Clears the
        histogram."""
        gains = splat(0.0)
        counts = splat(0.0)
        for b in range(0, n_bins, LANES):
            for channel in range(0, self.n_channels, 2):
                first, second = take_pairs(self.cells_of(position, channel), b)
                store(self.sums, channel * MAX_BINS, first)
                store(self.sums, (channel + 1) * MAX_BINS, second)
            loads = load(self.sums, 0)
            gains = gains + where(loads > 0, self.squares_at(0, 0) / weight_of(loads), 0.0)
            counts = counts + where(loads > 0, 1.0, 0.0)
        return last_lane(running_sum(gains)), int(last_lane(running_sum(counts)))


@inline
def weight_of(loads: Any) -> Any:
    """What is left of each load without its multiple of ROW."""
    return loads - ((loads + ROUNDER) - ROUNDER)


@inline
def take_pairs(cells: Floats, b: int) -> Any:
    """The two channels of eight bins, which are cleared."""
    low = load(cells, 2 * b)
    high = load(cells, 2 * b + LANES)
    store(cells, 2 * b, splat(0.0))
    store(cells, 2 * b + LANES, splat(0.0))
    return even_lanes(low, high), odd_lanes(low, high)


@inline
def fetch_bins(bins: Bins, first_place: int, place: int, members: Ints) -> None:
    """Bring a run of rows' bins of one column into the cache, unless they lie beside those at `first_place`."""
    stride = 8 * bins.tile
    if abs(place - first_place) >= stride:
        for i in range(lesser(len(members), RUN)):
            prefetch(as_bytes(bins.words), payload_of(members[i]) * stride + place)


@inline
def add_pairs(
    cells: Floats, pairs: Floats, bins: Bins, places: Any, masks: Any, members: Ints, ahead: int, kept: Bytes
) -> None:
    """Add a run of rows' `pairs` to a histogram for each column. `places` and `masks` are tuples, by column.
    The bins of the row `ahead` are fetched early, and those that were read are written to `kept`."""
    codes = as_bytes(bins.words)
    stride = 8 * bins.tile
    last = len(members) - 1
    for i in range(lesser(len(members), RUN)):
        prefetch(codes, payload_of(members[lesser(i + ahead, last)]) * stride + places[0])
        row_bins = codes[payload_of(members[i]) * stride :]
        slot = slot_of(members[i])
        pair = (pairs[2 * slot], pairs[2 * slot + 1])
        for position in range(len(places)):
            copy = (i * COPY_SIZE) & masks[position]
            row_bin = row_bins[places[position]]
            kept[N_HISTOGRAMS * i + position] = row_bin
            add_vector(cells, position * HISTOGRAM_SIZE + copy + 2 * row_bin, pair)


@inline
def fold_copies(cells: Floats, n_bins: int) -> None:
    """Add a histogram's other copies to the first, and clear them."""
    for place in range(0, 2 * n_bins, LANES):
        for copy in range(COPY_SIZE, COPIES * COPY_SIZE, COPY_SIZE):
            store(cells, place, load(cells, place) + load(cells, copy + place))
            store(cells, copy + place, splat(0.0))
