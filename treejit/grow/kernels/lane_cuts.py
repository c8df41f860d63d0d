"""Scores the random cuts of eight columns at once, a column to a lane. The tree is that of `RandomCutGrower`."""

import math

from treejit.grow.kernels.drawn_cuts import LEFT_RANK, RIGHT_RANK, RandomCutGrower
from treejit.grow.kernels.lanes import Lanes
from treejit.grow.kernels.records import NONE, Frame
from treejit.primitives.binning import MAX_BINS
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of
from treejit.primitives.keys import (
    ADDRESS,
    FLOAT32,
    FLOAT64,
    KEY,
    MISSING,
    PLACE_FIELDS,
    STORAGE,
    STRIDE,
    float_key,
    mirror,
    read_key,
)
from treejit.primitives.random import uniform
from treejit.runtime import Buffer, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import bits_float, lesser, read_float32, read_int64
from treejit.runtime.vectors import LANES, load, splat, store, where

LOWEST, HIGHEST, CUTS = range(0, 3 * LANES, LANES)  # Where each part of `by_lane` starts.
UNKNOWN = -math.inf  # Stands in a lane for a missing value, or for one that is no plain number.
RUN = 256  # Rows that stay in cache while each lane reads them.


class LaneCutGrower(RandomCutGrower):
    lanes: Lanes
    has_gains: bool  # The node in hand suits them.
    lane_values: Buffer[Floats]  # By slot and lane. Spare lanes hold anything.
    by_lane: Buffer[Floats]  # The least value, the greatest, and the cut.

    @inline
    def key_of(self, value: float) -> int:
        return MISSING if value == UNKNOWN else float_key(value)

    @inline
    def value_of(self, key: int) -> float:
        return bits_float(mirror(key))

    @inline
    def read_lanes(self, columns: Ints, members: Ints, values: Floats) -> None:
        for start in range(0, len(members), RUN):
            run = members[start : lesser(start + RUN, len(members))]
            for lane in range(len(columns)):
                place = self.job.columns.places[PLACE_FIELDS * columns[lane] :]
                read_numbers(place[ADDRESS], place[STRIDE], place[STORAGE], run, values[LANES * start + lane :])

    @inline
    def open_batches(self, frame: Frame) -> int:
        self.has_gains = self.lanes.open(self.criterion, self.row_list(frame, 0), frame.size)
        return LANES

    @inline
    def search_batch(self, frame: Frame, columns: Ints) -> None:
        self.draw_lanes(frame, columns)
        if self.has_gains:
            self.score_lanes(frame.size)
        by_lane = self.by_lane.span()
        for lane in range(len(columns)):
            column = columns[lane]
            varies = by_lane[LOWEST + lane] < by_lane[HIGHEST + lane]
            if self.job.n_levels[column] or self.key_of(by_lane[LOWEST + lane]) == MISSING:
                varies = self.search_column(frame, column)  # The lanes know nothing of levels and missing rows.
            elif varies:
                self.offer_lane(frame, lane, column)
            self.note_column(frame, column, varies)

    @inline
    def offer_lane(self, frame: Frame, lane: int, column: int) -> None:
        """For some criteria and limits the lanes' gain is only a bound, and for some nodes they have none."""
        gain = self.lanes.gains[lane] if self.has_gains else math.inf
        if not gain > self.need(column) - self.criterion.tolerance / 2:
            return
        if not (self.has_gains and self.criterion.is_quadratic()) or self.is_constrained(column):
            gain = self.scan_lane(frame.size, lane, column)
        self.offer(gain, column, NONE, self.key_of(self.by_lane.span()[CUTS + lane]))

    @kernel
    def scan_lane(self, size: int, lane: int, column: int) -> float:
        """The criterion's own gain for a lane's cut, or -inf if that is forbidden or cannot win."""
        criterion = self.criterion
        values = self.lane_values.span()[lane:]
        cut = self.by_lane.span()[CUTS + lane]
        entries = self.entries.resize(size + 1)
        n_left = 0
        for slot in range(size):  # No branch: each row is written, and the next overwrites it unless it goes left.
            entries[n_left] = pack(slot, LEFT_RANK)
            n_left += values[LANES * slot] <= cut
        entries[n_left] = pack(0, RIGHT_RANK)  # It only ends the left side.
        if not criterion.min_leaf <= n_left <= size - criterion.min_leaf:
            return -math.inf
        criterion.direction = self.job.directions[column]
        gain, position = criterion.scan_rows(entries, n_left - 1, n_left, clear(self.left.span()), self.need(column))
        return -math.inf if position == NONE else gain

    @kernel
    def draw_lanes(self, frame: Frame, columns: Ints) -> None:
        """Read the columns, and draw each one's cut as `search_column` would."""
        size = frame.size
        values = self.lane_values.resize(LANES * size)
        self.read_lanes(columns, self.row_list(frame, 0), values)
        by_lane = self.by_lane.resize(3 * LANES)
        lows = splat(math.inf)
        highs = splat(-math.inf)
        for slot in range(size):
            own = load(values, LANES * slot)
            lows = where(own > lows, lows, own)
            highs = where(own > highs, own, highs)
        store(by_lane, LOWEST, lows)
        store(by_lane, HIGHEST, highs)
        store(by_lane, CUTS, highs)
        for lane in range(len(columns)):
            low = self.key_of(by_lane[LOWEST + lane])
            high = self.key_of(by_lane[HIGHEST + lane])
            if MISSING < low < high:
                share = uniform(self.column_seed(frame, columns[lane]), 0)
                by_lane[CUTS + lane] = self.value_of(self.draw_cut(columns[lane], low, high, share))

    @kernel
    def score_lanes(self, size: int) -> None:
        """Set the lanes' `gains`."""
        lanes = self.lanes
        values = self.lane_values.span()
        cuts = load(self.by_lane.span(), CUTS)
        for channel in range(0, lanes.n_channels, 2):
            pairs = lanes.pairs.span()[channel * size :]
            firsts = splat(0.0)
            seconds = splat(0.0)
            for slot in range(size):
                is_left = cuts >= load(values, LANES * slot)
                firsts = where(is_left, firsts + pairs[2 * slot], firsts)
                seconds = where(is_left, seconds + pairs[2 * slot + 1], seconds)
            store(lanes.sums, channel * MAX_BINS, firsts)
            store(lanes.sums, (channel + 1) * MAX_BINS, seconds)
        lanes.n_cuts = LANES
        lanes.score_cuts(self.criterion.min_leaf, 0, lanes.gains)


@inline
def read_numbers(address: int, stride: int, storage: int, members: Ints, lane: Floats) -> None:
    """Write the members' values of one column to every LANES-th place."""
    for i in range(len(members)):
        offset = payload_of(members[i]) * stride
        if storage == FLOAT32:  # Floats skip the way through a key, for speed.
            value = read_float32(address, offset)
        elif storage == FLOAT64:
            value = bits_float(read_int64(address, offset))
        elif storage < KEY:
            value = bits_float(mirror(read_key(address, offset, storage)))
        else:
            value = UNKNOWN
        lane[LANES * i] = value if value > UNKNOWN else UNKNOWN
