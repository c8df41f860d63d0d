"""A forest's policy: CART's split among a few random columns, at bin edges.

Each node looks at other columns than its parent did, so there is nothing to subtract, and a column is summed when
it is drawn. `Lanes` or `TinyNode` gives its best cut or, for levels, constraints and criteria with logarithms, a bound
on it. Where that leaves the question open, the criterion scans the column's histogram or a small node's sorted rows.
"""

from typing import Any

from treejit.grow.kernels.cart import CartGrower
from treejit.grow.kernels.grower import LEFT, RIGHT
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.learners.forest.kernels.lanes import Lanes
from treejit.learners.forest.kernels.tiny import TINY_ROWS, TinyNode
from treejit.primitives.binning import MAX_BINS, MOST_LEVELS, Bins
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import LOOK_AHEAD, MISSING_RANK, pack, payload_of
from treejit.primitives.keys import MISSING
from treejit.primitives.random import draw_next, scramble, uniform
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser, prefetch
from treejit.runtime.vectors import LANES, highest

DRAWS_AT_ONCE = 256
RESTING_SHARE = 1 / 8
FIELDS_PER_SORTED_ROW = 24  # Sorting and scanning a row takes as long as scanning this many numbers of a histogram.


class ForestGrower(CartGrower):
    bins: Bins
    lanes: Lanes
    tiny: TinyNode
    max_features: int

    drawn: Buffer[Ints]
    batch: Buffer[Ints]  # Those in hand.
    n_useful: int  # Drawn columns that are not constant.
    cells: Buffer[Floats]  # One column's histogram.

    @classmethod
    def of(cls, bins: Bins, max_features: int, **shared: Any) -> "ForestGrower":
        scratch = {"lanes": Lanes.blank(), "tiny": TinyNode.blank()}
        return cls(first_list=1, bins=bins, max_features=max_features, **scratch, **shared)

    @inline
    def need(self, column: int) -> float:
        """The column that was drawn first wins a tie."""
        found = self.column < self.job.columns.n_columns
        return self.score + (self.criterion.tolerance if found else -self.criterion.tolerance)

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        if not self.start_search(frame):
            return False
        if self.score <= 0:  # The penalty on levels picks among columns, but stops no tree.
            self.score = -1e300
        drawn, place, self.n_useful = self.drawn.resize(self.job.columns.n_columns), 0, 0
        for column in range(len(drawn)):
            drawn[column] = column
        in_lanes, batch = frame.size > 0 and self.lanes.open(self.criterion), self.batch.resize(LANES)
        most_at_once = LANES if in_lanes else 1
        while place < len(drawn) and (self.n_useful < self.max_features or self.column == len(drawn)):
            n_wanted, count = lesser(greater(self.max_features - self.n_useful, 1), most_at_once), 0
            while count < n_wanted and place < len(drawn):
                batch[count] = draw_next(drawn, place, frame.seed)
                count, place = count + (frame.constant & bit_of(batch[count]) == 0), place + 1
            if count and in_lanes and frame.size <= TINY_ROWS:
                self.search_tiny(frame, batch[:count])
            elif count and in_lanes:
                self.search_histograms(frame, batch[:count])
            elif count:
                self.note_column(frame, batch[0], self.search_column(frame, batch[0]))
            if self.is_unbeatable():
                break
        if self.column < len(drawn) and not self.job.n_levels[self.column]:
            self.mark_edge(frame, node)
        return self.finish_search(frame, node)

    @inline
    def note_column(self, frame: Frame, column: int, varies: bool) -> None:
        self.n_useful += varies
        frame.constant |= 0 if varies else bit_of(column)

    @inline
    def search_tiny(self, frame: Frame, columns: Ints) -> None:
        tiny, n_levels, best_lane = self.tiny, self.job.n_levels, 0
        tiny.score(self.lanes, self.bins, columns, n_levels, self.row_list(frame, 0), self.criterion.min_leaf)
        for lane in range(len(columns)):
            column, varies, has_missing = columns[lane], tiny.low[lane] < tiny.high[lane], int(tiny.low[lane] == 0)
            is_open = n_levels[column] > 0 and self.levels_may_win(column, tiny.apart[lane], int(tiny.n_present[lane]))
            for missing in range(1, -has_missing if varies and not n_levels[column] else 1, -1):
                gain = tiny.tops[LANES * missing + lane]
                if not self.is_exact(column):
                    is_open |= self.may_win(column, gain)
                elif self.offer(gain, column, missing if has_missing else NONE, 0):
                    best_lane = lane
            self.note_column(frame, column, self.search_column(frame, column) if is_open else varies)
            if self.is_unbeatable():
                break
        if self.column == columns[best_lane] and self.is_exact(self.column) and not n_levels[self.column]:
            least = self.score - self.criterion.tolerance
            self.cut = tiny.first_cut(best_lane, frame.size, int(self.missing != 0), least)

    @inline
    def search_histograms(self, frame: Frame, columns: Ints) -> None:
        lanes, bins, members = self.lanes, self.bins, self.row_list(frame, 0)
        lanes.fill(bins, columns, members)
        for slot in range(len(columns)):
            column = columns[slot]
            if self.job.n_levels[column]:
                apart, n_present = lanes.part_levels(slot, bins.n_bins[column])
                varies, is_open = n_present > 1, self.levels_may_win(column, apart, n_present)
            else:
                codes, stride = bins.column_bytes(column)
                varies = lanes.sum_bins(slot, bins.n_bins[column], codes[payload_of(members[0]) * stride])
                is_open = varies and self.offer_bins(column)
            self.note_column(frame, column, self.search_column(frame, column) if is_open else varies)

    @inline
    def offer_bins(self, column: int) -> bool:
        """Returns True if the lanes could only bound the column's gain, and it may be the best."""
        lanes, criterion, has_missing = self.lanes, self.criterion, int(self.lanes.missing[0] > 0)
        for missing in range(1, -has_missing, -1):
            gain = highest(lanes.score_cuts(criterion.min_leaf, missing, lanes.gains))
            if self.may_win(column, gain):
                if not self.is_exact(column):
                    return True
                self.offer(gain, column, missing if has_missing else NONE, lanes.first_cut(gain - criterion.tolerance))
        return False

    @inline
    def is_exact(self, column: int) -> bool:
        """Whether the lanes give an ordered column's gain, and not just a bound on it."""
        return self.criterion.is_quadratic() and not self.job.directions[column]

    @inline
    def may_win(self, column: int, bound: float) -> bool:
        return bound > self.need(column) - self.criterion.tolerance / 2

    @inline
    def levels_may_win(self, column: int, apart: float, n_present: int) -> bool:
        has_no_bins = self.job.n_levels[column] > MOST_LEVELS
        return has_no_bins or (n_present > 1 and self.may_win(column, apart - self.price_of(n_present)))

    @kernel
    def search_column(self, frame: Frame, column: int) -> bool:
        """Returns False if the column is constant here."""
        if self.job.n_levels[column] > MOST_LEVELS:
            self.read_levels(frame, column)
            self.offer_subset(column)
            return len(self.levels.present) > 1
        criterion, members, n_bins = self.criterion, self.row_list(frame, 0), self.bins.n_bins[column]
        (codes, stride), width = self.bins.column_bytes(column), criterion.width
        if FIELDS_PER_SORTED_ROW * frame.size < n_bins * (width + 4) and not self.job.n_levels[column]:
            return self.search_sorted(column, codes, stride, members)
        cells = clear(self.cells.resize(n_bins * width))
        for slot in range(len(members)):
            criterion.add_row(cells[codes[payload_of(members[slot]) * stride] * width :], slot)
        return self.search_cells(column, cells, n_bins)

    @inline
    def search_sorted(self, column: int, codes: Bytes, stride: int, members: Ints) -> bool:
        size = len(members)
        keys, entries = self.sorter.keys.resize(size), self.sorter.items.resize(size)
        for slot in range(size):
            keys[slot], entries[slot] = (codes[payload_of(members[slot]) * stride] - 1) & 255, slot  # Missing last.
        self.sorter.sort(size)
        for i in range(size):
            entries[i] = pack(entries[i], MISSING_RANK if keys[i] == 255 else keys[i])
        varies = keys[0] != keys[size - 1]
        if varies and self.offer_list(column, entries):
            self.cut = keys[self.cut] + 1
        return varies

    @inline
    def search_cells(self, column: int, cells: Floats, n_bins: int) -> bool:
        criterion, width = self.criterion, self.criterion.width
        self.levels.read_histogram(criterion, cells, n_bins)
        occupied, left, need = self.levels.present.span(), self.left.span(), self.need(column)
        if self.job.n_levels[column] or len(occupied) < 2:
            self.offer_subset(column)
            return len(occupied) > 1
        criterion.direction, has_missing = self.job.directions[column], int(occupied[0] == 0)
        for missing in range(1, -has_missing, -1):
            accumulate(clear(left), cells, 1.0 - missing)
            for i in range(has_missing, len(occupied) - 1 + (has_missing & missing)):
                accumulate(left, cells[occupied[i] * width :], 1.0)
                gain = criterion.gain(left, need)
                if gain > need and criterion.allows(left):
                    self.offer(gain, column, missing if has_missing else NONE, occupied[i])
                    need = self.need(column)
        return True

    @inline
    def mark_edge(self, frame: Frame, node: Node) -> None:
        codes, stride = self.bins.column_bytes(self.column)
        members, sides, n_left, gap = self.row_list(frame, 0), self.sides.resize(frame.size), 0, MAX_BINS
        lowest = int(self.missing != 0)  # Taking 1 off makes the missing bin the last.
        first_right = self.cut + 1 - lowest
        for slot in range(len(members)):
            prefetch(codes, payload_of(members[lesser(slot + LOOK_AHEAD, len(members) - 1)]) * stride)
            past = ((codes[payload_of(members[slot]) * stride] - lowest) & 255) - first_right
            sides[slot], n_left = RIGHT - (past < 0) * (RIGHT - LEFT), n_left + (past < 0)
            gap = lesser(gap, past & 1023)
        self.n_left = n_left
        self.place_edge(node, self.cut + 1 + gap)

    @inline
    def place_edge(self, node: Node, next_bin: int) -> None:
        """Of the edges that divide these rows alike, the middle one. `next_bin` is the first with rows after the
        cut, or MAX_BINS or more if only missing rows go right."""
        has_next = next_bin < MAX_BINS
        node.low = self.bins.column_edges(self.column)[(self.cut + next_bin - 1) >> 1 if has_next else self.cut]
        node.high = 0 if has_next else MISSING


@inline
def bit_of(column: int) -> int:
    return (column < 63) << (column & 63)


class Urn(Struct):
    """Draws rows with replacement, in proportion to their weights."""

    n_draws: int  # 0 to take every row once.
    rows: Ints32
    ends: Floats  # Their running weight. Empty if all weigh the same.
    guide: Ints32  # Where to start looking, for each of as many equal parts of the whole weight.
    heavy: Ints32  # Those that nearly every tree would draw. Each sits out RESTING_SHARE of the trees.

    @inline
    def place_of(self, share: float) -> int:
        place = int(share * len(self.rows))
        if len(self.ends):
            place, weight = self.guide[place], share * self.ends[len(self.ends) - 1]
            while self.ends[place] <= weight and place < len(self.ends) - 1:
                place += 1
        return place


@entry
def sow(grower: ForestGrower, urn: Urn, seed: int) -> None:
    """Start a tree on drawn rows. The criterion gets the number of times that each was drawn as its weight."""
    n_rows, weights, seed = grower.job.columns.n_rows, grower.criterion.sample_weight, scramble(seed)
    rows, size = grower.plant(n_rows + 1, scramble(seed)), 0
    grower.bottlenecks.resize(0)
    if urn.n_draws:
        clear(weights)
    for first in range(0, urn.n_draws, DRAWS_AT_ONCE):  # Each step misses the cache, so each has a loop of its own.
        drawn = grower.drawn.resize(lesser(DRAWS_AT_ONCE, urn.n_draws - first))
        for i in range(len(drawn)):
            drawn[i] = urn.place_of(uniform(seed, first + i))
            prefetch(urn.rows, drawn[i])
        for i in range(len(drawn)):
            drawn[i] = urn.rows[drawn[i]]
            prefetch(weights, drawn[i])
        for i in range(len(drawn)):
            weights[drawn[i]] += 1.0
    n_left = 1.0 * urn.n_draws
    for i in range(len(urn.heavy)):
        row = urn.heavy[i]
        if uniform(seed, urn.n_draws + i) < RESTING_SHARE and weights[row] < n_left:
            n_left -= weights[row]
            weights[row] = 0.0
    for row in range(n_rows):
        rows[size] = row
        size += urn.n_draws == 0 or weights[row] > 0
    grower.frames.span()[0].size = size
