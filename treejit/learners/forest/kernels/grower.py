"""A forest's policy: CART's split among a few random columns, at bin edges.

Each node looks at other columns than its parent did, so there is nothing to subtract, and a column is summed when
it is drawn. `Lanes` or `TinyNode` gives its best cut or, for levels, constraints and criteria with logarithms, a bound
on it. Where that leaves the question open, the criterion scans the column's histogram or a small node's sorted rows.
"""

import math
from typing import Any

from treejit.grow.kernels.drawing import DrawingGrower
from treejit.grow.kernels.grower import LEFT, RIGHT, number_slots
from treejit.grow.kernels.lanes import HEAVIEST, MOST_CHANNELS, Lanes
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.learners.forest.kernels.strata import Strata
from treejit.learners.forest.kernels.tiny import TINY_ROWS, TinyNode
from treejit.primitives.binning import MAX_BINS, MOST_LEVELS, Bins, bin_of
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import MISSING_RANK, pack, payload_of, slot_of
from treejit.primitives.keys import MISSING
from treejit.runtime import Buffer, Bytes, Floats, Ints, entry, entry_address, inline, kernel
from treejit.runtime.intrinsics import call_entry, lesser
from treejit.runtime.vectors import LANES, highest

MISSING_LEFT = 0  # The branch that the missing rows take.
MISSING_RIGHT = 1
LAST_BIN = MAX_BINS - 1  # Also a mask: `(bin - 1) & LAST_BIN` moves the missing rows from bin 0 to the end.
DISTANCE_MASK = 4 * MAX_BINS - 1  # Turns a negative distance between bins into one above MAX_BINS.
FIELDS_PER_SORTED_ROW = 24  # Sorting and scanning a row takes as long as scanning this many numbers of a histogram.
LEVELS_PER_ROW = 4  # With more, listing the levels that a node has is quicker than a histogram of all.
BINS_PER_HISTOGRAM = 64  # Starting on a histogram takes as long as scanning so many bins.
FIELDS_PER_BIN = 4  # Visiting a bin costs as much as this many numbers, on top of those in its cell.


class ForestGrower(DrawingGrower):
    """Its `sides` go by a member's position, since rows of one stratum share a slot."""

    bins: Bins
    strata: Strata
    lanes: Lanes
    tiny: TinyNode
    cut_scanner: int  # The address of `scan_cuts`. Most forests never need it, and so do not compile it.

    # The node in hand.
    listed: Ints  # An entry for each of its slots.
    n_slots: int
    in_lanes: bool  # It suits them.
    are_lanes_exact: bool  # Their gains are the criterion's, and the weight of a side forbids no cut.
    cells: Buffer[Floats]  # One column's histogram.

    @classmethod
    def of(cls, bins: Bins, max_features: int, weight: float = math.inf, **shared: Any) -> "ForestGrower":
        """`weight` is the most that a tree's rows will weigh."""
        parts = {"strata": Strata(), "lanes": Lanes.blank(), "tiny": TinyNode.blank()}
        grower = cls(first_list=1, bins=bins, max_features=max_features, **parts, **shared)
        if grower.may_scan_cuts(weight):
            grower.cut_scanner = entry_address(scan_cuts, grower)
        return grower

    def may_scan_cuts(self, weight: float) -> bool:
        """Whether the lanes may leave the best cut of some node in question."""
        criterion = self.criterion
        has_whole_weights = criterion.counts_rows or not criterion.weighted
        suits_lanes = criterion.n_values < MOST_CHANNELS and weight <= HEAVIEST and has_whole_weights
        is_constrained = criterion.min_weight > 0 or bool(self.job.directions.any())
        return is_constrained or not (suits_lanes and criterion.is_quadratic())

    @inline
    def side_place(self, entry: int, position: int) -> int:
        return position

    @inline
    def describe(self, frame: Frame) -> None:
        criterion = self.criterion
        strata = self.strata
        listed = self.row_list(frame, 0)
        frame.n_slots = frame.size
        if frame.depth == 0:
            strata.assign(listed, criterion.sample_weight)
        if strata.n_strata:
            listed = strata.list_examples(frame, len(self.frames) - 1, listed)
            self.n_slots = strata.n_strata
        else:
            number_slots(listed)
            self.n_slots = frame.size
        self.listed = listed
        criterion.load_weights(listed, self.n_slots)
        is_tallied = len(listed) < frame.size
        if is_tallied:  # For now, each example weighs as much as all rows of its stratum.
            tallies = strata.tallies_at(len(self.frames) - 1)
            for i in range(len(listed)):
                criterion.weights.span()[slot_of(listed[i])] *= tallies[slot_of(listed[i])]
        criterion.describe(listed, self.n_slots, frame.centre)
        if is_tallied:
            criterion.load_weights(listed, self.n_slots)
            criterion.n_rows = frame.size

    @inline
    def open_batches(self, frame: Frame) -> int:
        self.lanes.kept_columns.resize(0)
        self.are_lanes_exact = self.criterion.is_quadratic() and self.criterion.min_weight == 0
        # On Dask, a frame holds no rows.
        self.in_lanes = frame.size > 2 and self.open_lanes(frame)
        return LANES if self.in_lanes else 1

    @inline
    def open_lanes(self, frame: Frame) -> bool:
        return self.lanes.open(self.criterion, self.listed, self.n_slots)

    @inline
    def fill_lanes(self, columns: Ints, members: Ints) -> None:
        self.lanes.fill(self.bins, columns, members)

    @inline
    def search_batch(self, frame: Frame, columns: Ints) -> None:
        column = columns[0]
        if self.in_lanes and self.is_tiny(frame, columns):
            self.search_tiny(frame, columns)
        elif self.in_lanes:
            self.search_histograms(frame, columns)
        elif frame.size == 2 and self.is_exact(column) and not self.job.n_levels[column]:
            self.note_column(frame, column, self.search_pair(frame, column))
        else:
            self.note_column(frame, column, self.search_column(frame, column))

    @inline
    def is_tiny(self, frame: Frame, columns: Ints) -> bool:
        """Whether comparing every two rows is quicker than scanning these columns' histograms."""
        n_bins = 0
        for i in range(len(columns)):
            n_bins += self.bins.n_bins[columns[i]] + BINS_PER_HISTOGRAM
        return frame.size <= TINY_ROWS and frame.size * frame.size <= n_bins

    @inline
    def search_pair(self, frame: Frame, column: int) -> bool:
        """Any cut between two rows leaves no impurity. A third of a regressor's splits are such."""
        codes, stride = self.bins.column_bytes(column)
        members = self.row_list(frame, 0)
        first = codes[payload_of(members[0]) * stride]
        second = codes[payload_of(members[1]) * stride]
        low = lesser(first, second)
        if first != second:
            cut = low if low else first + second  # A missing row goes right.
            self.offer_cut(self.criterion.impurity, column, MISSING_RIGHT, low == 0, cut)
        return first != second

    @inline
    def read_codes(self, members: Ints, codes: Ints) -> None:
        if self.job.n_levels[self.column] > MOST_LEVELS:
            self.job.columns.gather(self.column, members, codes)
            return
        words, position = self.best_bins(members)
        for i in range(len(members)):
            codes[i] = bin_of(words[i], position) - 1

    @kernel
    def best_bins(self, members: Ints) -> tuple[Ints, int]:
        """A word for each member, and which of its bytes has the member's bin in the best column."""
        words = self.lanes.kept_bins.resize(len(members))
        kept_columns = self.lanes.kept_columns.span()
        for position in range(len(kept_columns)):
            if kept_columns[position] == self.column:
                return words, position
        row_bins, stride = self.bins.column_bytes(self.column)
        for i in range(len(members)):
            words[i] = row_bins[payload_of(members[i]) * stride]
        return words, 0

    @inline
    def mark_split(self, frame: Frame, node: Node) -> None:
        if not self.job.n_levels[self.column]:
            self.mark_edge(frame, node)

    @inline
    def offer_cut(self, gain: float, column: int, missing: int, has_missing: bool, cut: int) -> bool:
        """Offer the cut after bin `cut`. Returns True if it is the best so far."""
        return self.offer(gain, column, missing if has_missing else NONE, cut)

    @inline
    def search_tiny(self, frame: Frame, columns: Ints) -> None:
        """Search up to LANES columns of a tiny node, a column to a lane."""
        # Pays in deep trees: without it, classifiers take up to 1.4 times as long, and regressors 2.5 times.
        tiny = self.tiny
        n_levels = self.job.n_levels
        tiny.score(self.lanes, self.bins, columns, n_levels, self.row_list(frame, 0), self.criterion.min_leaf)
        best_lane = 0
        for lane in range(len(columns)):
            column = columns[lane]
            varies = tiny.low[lane] < tiny.high[lane]
            needs_scan = False
            if n_levels[column]:
                needs_scan = self.levels_may_win(column, tiny.apart[lane], int(tiny.n_present[lane]))
            elif varies:
                has_missing = tiny.low[lane] == 0
                for attempt in range(count_sides(has_missing)):
                    missing = MISSING_RIGHT - attempt
                    gain = tiny.tops[LANES * missing + lane]
                    if not self.is_exact(column):
                        needs_scan |= self.may_win(column, gain)
                    elif self.offer_cut(gain, column, missing, has_missing, 0):
                        best_lane = lane
            if needs_scan:
                varies = self.search_column(frame, column)
            self.note_column(frame, column, varies)
            if self.is_unbeatable():
                break
        if self.column == columns[best_lane] and self.is_exact(self.column) and not n_levels[self.column]:
            # Only the winner's cut is looked up.
            missing_right = int(self.missing != MISSING_LEFT)
            self.cut = tiny.first_cut(best_lane, frame.size, missing_right, self.score - self.criterion.tolerance)

    @inline
    def search_histograms(self, frame: Frame, columns: Ints) -> None:
        """Search up to LANES columns by their histograms, a cut to a lane."""
        # Pays where the gain is exact, as with Gini and squared error: without it, they take 1.2 to 1.4 times as long.
        lanes = self.lanes
        bins = self.bins
        members = self.row_list(frame, 0)
        self.fill_lanes(columns, members)
        for position in range(len(columns)):
            column = columns[position]
            if self.job.n_levels[column]:
                apart, n_present = lanes.part_levels(position, bins.n_bins[column])
                varies = n_present > 1
                needs_scan = self.levels_may_win(column, apart, n_present)
            else:
                codes, stride = bins.column_bytes(column)
                any_bin = codes[payload_of(members[0]) * stride]
                varies = lanes.sum_bins(position, bins.n_bins[column], any_bin)
                needs_scan = varies and self.offer_bins(column)
            if needs_scan:
                varies = self.search_column(frame, column)
            self.note_column(frame, column, varies)

    @inline
    def offer_bins(self, column: int) -> bool:
        """Returns True if the lanes could only bound the column's gain, and it may be the best."""
        lanes = self.lanes
        criterion = self.criterion
        has_missing = lanes.missing[0] > 0
        for attempt in range(count_sides(has_missing)):
            missing = MISSING_RIGHT - attempt
            gain = highest(lanes.score_cuts(criterion.min_leaf, missing, lanes.gains))
            if not self.may_win(column, gain):
                continue
            if not self.is_exact(column):
                return True
            self.offer_cut(gain, column, missing, has_missing, lanes.first_cut(gain - criterion.tolerance))
        return False

    @inline
    def is_exact(self, column: int) -> bool:
        """Whether the lanes give an ordered column's gain, and not just a bound on it."""
        return self.are_lanes_exact and not self.job.directions[column]

    @inline
    def may_win(self, column: int, bound: float) -> bool:
        return bound > self.need(column) - self.criterion.tolerance / 2

    @inline
    def levels_may_win(self, column: int, apart: float, n_present: int) -> bool:
        """`apart` is the gain of giving each of the `n_present` levels a leaf of its own."""
        if self.job.n_levels[column] > MOST_LEVELS:  # It has no bins, so the lanes know nothing of it.
            return True
        return n_present > 1 and self.may_win(column, apart - self.price_of(n_present))

    @kernel
    def search_column(self, frame: Frame, column: int) -> bool:
        """Search one column with the criterion's own gains. Returns False if it is constant here."""
        n_levels = self.job.n_levels[column]
        if n_levels > lesser(MOST_LEVELS, LEVELS_PER_ROW * frame.size):
            self.sum_levels(frame, column)
            if self.subset_may_win(column):
                self.levels.sort_present(self.sorter)
                self.offer_subset(column)
            return len(self.levels.present) > 1
        if n_levels:
            return self.search_level_cells(column, self.sum_cells(frame, column), self.bins.n_bins[column])
        return call_entry(self.cut_scanner, (self, column)) > 0

    @kernel
    def sum_cells(self, frame: Frame, column: int) -> Floats:
        """The column's histogram, in the criterion's own cells."""
        criterion = self.criterion
        width = criterion.width
        members = self.row_list(frame, 0)
        codes, stride = self.bins.column_bytes(column)
        cells = clear(self.cells.resize(self.bins.n_bins[column] * width))
        for i in range(len(members)):
            row_bin = codes[payload_of(members[i]) * stride]
            criterion.add_row(cells[row_bin * width :], slot_of(members[i]))
        return cells

    @inline
    def search_level_cells(self, column: int, cells: Floats, n_bins: int) -> bool:
        self.levels.read_histogram(self.criterion, cells, n_bins)
        self.offer_subset(column)
        return len(self.levels.present) > 1

    @inline
    def search_sorted(self, column: int, codes: Bytes, stride: int, members: Ints) -> bool:
        """Sort the rows by bin, and scan them. Row `r` is in bin `codes[r * stride]`."""
        # Pays in small nodes that the lanes cannot settle: without it, 20 classes take 1.25 times as long.
        size = len(members)
        keys = self.sorter.keys.resize(size)
        entries = self.sorter.items.resize(size)
        for i in range(size):
            keys[i] = (codes[payload_of(members[i]) * stride] - 1) & LAST_BIN
            entries[i] = slot_of(members[i])
        self.sorter.sort(size)
        for i in range(size):
            rank = MISSING_RANK if keys[i] == LAST_BIN else keys[i]
            entries[i] = pack(entries[i], rank)
        varies = keys[0] != keys[size - 1]
        if varies and self.offer_list(column, entries):
            self.cut = keys[self.cut] + 1  # From a place in the list back to a bin.
        return varies

    @inline
    def search_cells(self, column: int, cells: Floats, n_bins: int) -> bool:
        """Scan an ordered column's histogram, which has a cell for each bin, the missing rows' first."""
        # The only scan for Dask's sums. It also spares the sort in large nodes.
        criterion = self.criterion
        width = criterion.width
        self.levels.read_histogram(criterion, cells, n_bins)
        occupied = self.levels.present.span()
        if len(occupied) < 2:
            return False
        criterion.direction = self.job.directions[column]
        left = self.left.span()
        need = self.need(column)
        has_missing = occupied[0] == 0
        for attempt in range(count_sides(has_missing)):
            missing = MISSING_RIGHT - attempt
            clear(left)
            if missing == MISSING_LEFT:
                accumulate(left, cells, 1.0)
            stop = len(occupied) - 1
            if has_missing and missing == MISSING_RIGHT:
                stop += 1  # A cut after the last bin sets the missing rows apart.
            for i in range(int(has_missing), stop):
                accumulate(left, cells[occupied[i] * width :], 1.0)
                gain = criterion.gain(left, need)
                if gain > need and criterion.allows(left):
                    self.offer_cut(gain, column, missing, has_missing, occupied[i])
                    need = self.need(column)
        return True

    @inline
    def mark_edge(self, frame: Frame, node: Node) -> None:
        """Set `sides` for the best cut, and give the node its edge."""
        words, position = self.best_bins(self.row_list(frame, 0))
        sides = self.sides.resize(frame.size)
        shift = int(self.missing != MISSING_LEFT)  # Taking 1 off makes the missing bin the last.
        first_right = self.cut + 1 - shift
        n_left = 0
        gap = MAX_BINS  # The number of empty bins after the cut.
        for i in range(len(words)):  # No branch, since the sides cannot be predicted.
            row_bin = (bin_of(words[i], position) - shift) & LAST_BIN
            distance = row_bin - first_right
            goes_left = distance < 0
            sides[i] = RIGHT - goes_left * (RIGHT - LEFT)
            n_left += goes_left
            gap = lesser(gap, distance & DISTANCE_MASK)
        self.n_left = n_left
        self.place_edge(node, self.cut + 1 + gap)

    @inline
    def place_edge(self, node: Node, next_bin: int) -> None:
        """Of the edges that divide these rows alike, the middle one. `next_bin` is the first with rows after the
        cut, or MAX_BINS or more if only missing rows go right."""
        edges = self.bins.column_edges(self.column)
        if next_bin < MAX_BINS:
            node.low = edges[(self.cut + next_bin - 1) // 2]
            node.high = 0
        else:
            node.low = edges[self.cut]
            node.high = MISSING


@entry
def scan_cuts(grower: ForestGrower, column: int) -> float:
    """Search an ordered column of the node in hand with the criterion's own gains. Returns 0 if it is constant."""
    frame = grower.frames.span()[len(grower.frames) - 1]
    n_bins = grower.bins.n_bins[column]
    if FIELDS_PER_SORTED_ROW * frame.size < n_bins * (grower.criterion.width + FIELDS_PER_BIN):
        codes, stride = grower.bins.column_bytes(column)
        return 1.0 * grower.search_sorted(column, codes, stride, grower.row_list(frame, 0))
    return 1.0 * grower.search_cells(column, grower.sum_cells(frame, column), n_bins)


@inline
def count_sides(has_missing: bool) -> int:
    """How many sides to try the missing rows on: the right, and then, if there are any, the left."""
    return 2 if has_missing else 1
