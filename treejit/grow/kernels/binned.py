"""CART's search for large nodes: exact splits from histograms.

1. Build the smaller child's histogram, and subtract it from the parent's for the larger.
2. A prefix sum scores every bin edge, and bounds what a cut inside each bin could gain.
3. Bins whose bound reaches the best gain are divided into finer cells, if they are large, and bounded again.
4. Only the rows that are still in question are sorted and scanned.
"""

from treejit.grow.kernels.cart import CartGrower
from treejit.grow.kernels.grower import LEFT, RIGHT, write_ranks
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.grow.kernels.zoom import CLOSED, OPEN, Zoom
from treejit.primitives.binning import GROUP, MAX_BINS, MOST_LEVELS, Bins
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import LOOK_AHEAD, payload_of
from treejit.primitives.keys import BLOCK, LARGEST, MISSING, float_key
from treejit.runtime import Buffer, Bytes, Floats, Ints, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser, prefetch

VALUES_WORTH_HELP = 1_000_000
FADED = 1e-6  # A histogram found by subtraction is too rough for a node with this share of its origin's sums.
BORDER = 0  # In place of a side, for a bin whose rows have to be looked at.


class BinnedCartGrower(CartGrower):
    bins: Bins
    zoom: Zoom
    least_binned: int  # Smaller nodes are sorted.
    must_fill: bool

    bounds: Buffer[Floats]  # For every bin of every column.
    candidates: Buffer[Ints]  # Columns, by falling bound.
    bin_sides: Buffer[Bytes]
    row_bins: Buffer[Bytes]  # By slot, for two columns.
    first_read: int  # Which those are, or NONE.
    second_read: int

    @inline
    def histogram(self, from_top: int) -> Floats:
        start = (len(self.frames) - 1 - from_top) * self.histogram_size
        return self.histograms.span()[start : start + self.histogram_size]

    @inline
    def column_cells(self, column: int) -> Floats:
        return self.histogram(0)[self.bins.offsets[column] * self.criterion.width :]

    @inline
    def column_bounds(self, column: int) -> Floats:
        return self.bounds.span()[self.bins.offsets[column] : self.bins.offsets[column + 1]]

    @inline
    def wants_histogram(self, frame: Frame) -> bool:
        """Sorting pays sooner where it serves many levels."""
        levels_left = lesser(self.job.max_depth - frame.depth, 4)
        return not frame.is_sorted and self.may_split(frame) and 4 * frame.size >= self.least_binned * levels_left

    @kernel
    def plan(self, frame: Frame) -> bool:
        criterion = self.criterion
        frame.binned = self.wants_histogram(frame) and not criterion.pure
        recentred = criterion.centre != frame.centre
        if frame.owes_sibling:
            sibling = self.frames.span()[len(self.frames) - 2]
            frame.owes_sibling = sibling.has_histogram = self.wants_histogram(sibling) and not recentred
        faded = criterion.scatter < FADED * frame.magnitude or criterion.weight < FADED * frame.mass
        frame.has_histogram = frame.has_histogram and frame.binned and not (recentred or faded)
        self.must_fill = frame.owes_sibling or (frame.binned and not frame.has_histogram)
        if not self.must_fill:
            return False
        self.histograms.resize(len(self.frames) * self.histogram_size)
        frame.magnitude, frame.mass, frame.has_histogram = criterion.magnitude, criterion.weight, frame.binned
        return self.job.idle > 0 and frame.size * self.job.columns.n_columns >= VALUES_WORTH_HELP

    @inline
    def prepare(self, frame: Frame) -> None:
        if self.must_fill:
            self.fill_groups(0, len(self.bins.n_bins) // GROUP)
        if frame.owes_sibling:
            accumulate(self.histogram(1), self.histogram(0), -1.0)
            frame.owes_sibling = False

    @kernel
    def fill_groups(self, start: int, stop: int) -> None:
        histogram, width = self.histogram(0), self.criterion.width
        members = self.row_list(self.frames.span()[len(self.frames) - 1], 0)
        for group in range(start, stop):
            offsets = self.bins.offsets[group * GROUP :]
            clear(histogram[offsets[0] * width : offsets[GROUP] * width])
            if not self.job.stop:
                self.criterion.fill(histogram, offsets, self.bins.column_words(group * GROUP), members)

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        if not self.start_search(frame):
            return False
        if frame.binned:
            self.search_bins(frame, node)
        else:
            self.search_lists(frame, node)
        return self.finish_search(frame, node)

    @inline
    def search_bins(self, frame: Frame, node: Node) -> None:
        job, bins, sorter, n_columns = self.job, self.bins, self.sorter, self.job.columns.n_columns
        self.bounds.resize(bins.offsets[n_columns])
        self.first_read = self.second_read = NONE
        for column in range(n_columns):
            if job.n_levels[column] and not job.stop:
                self.search_levels(frame, column)
        tops, order, n_live = sorter.keys.resize(n_columns), sorter.items.resize(n_columns), 0
        for column in range(n_columns):
            if not job.n_levels[column]:
                top = self.scan_column(column)
                tops[n_live], order[n_live] = float_key(-top), column
                n_live += top > self.need(column)
        sorter.sort(n_live)
        candidates = self.candidates.resize(n_live)
        for i in range(n_live):
            candidates[i] = order[i]
        for i in range(n_live):
            if not job.stop:
                self.refine(frame, candidates[i])
        if self.column < n_columns and not job.n_levels[self.column]:
            self.mark_bins(frame, node)

    @inline
    def search_levels(self, frame: Frame, column: int) -> None:
        if self.job.n_levels[column] > MOST_LEVELS:
            self.read_levels(frame, column)
        else:
            self.levels.read_histogram(self.criterion, self.column_cells(column), self.bins.n_bins[column])
        self.offer_subset(column)

    @inline
    def scan_column(self, column: int) -> float:
        edges, bounds = self.bins.column_edges(column), self.column_bounds(column)
        for b in range(1, len(edges)):
            bounds[b] = CLOSED if edges[b] - 1 == edges[b - 1] else OPEN
        return self.scan_cells(column, self.column_cells(column), edges, bounds)

    @kernel
    def scan_cells(self, column: int, cells: Floats, edges: Ints, bounds: Floats) -> float:
        """Offer every edge, and bound every open cell. Cell 0 holds the missing rows. Returns the highest bound."""
        criterion, width = self.criterion, self.criterion.width
        n_missing, left, top, need = criterion.rows_in(cells), self.left.span(), CLOSED, self.need(column)
        criterion.direction = self.job.directions[column]
        least, most = criterion.min_leaf, criterion.n_rows - criterion.min_leaf
        for missing in range(1, -1 if n_missing else 0, -1):
            accumulate(clear(left), cells, 1.0 - missing)
            n_left = n_missing * (1 - missing)
            for b in range(1, len(edges)):
                cell = cells[b * width : (b + 1) * width]
                n_rows = criterion.rows_in(cell)
                if n_rows == 0:
                    continue
                in_reach = True  # A cell's bound covers its edges, so that most cells need only the one test.
                if n_rows > 1 and bounds[b] != CLOSED and n_left < most and n_left + n_rows > least:
                    bound = criterion.bound(left, cell, need)
                    bounds[b], top, in_reach = greater(bounds[b], bound), greater(top, bound), bound > need
                accumulate(left, cell, 1.0)
                n_left += n_rows
                if in_reach:
                    gain = criterion.gain(left, need)
                    if gain > need and criterion.allows(left):
                        self.offer(gain, column, missing if n_missing else NONE, edges[b])
                        need = self.need(column)
        return top

    @inline
    def members_to_read(self, frame: Frame) -> Ints:
        """Empty if the list would only say that each slot is its row."""
        return self.row_list(frame, 0)[: 0 if frame.parent == NONE and self.root_in_place else frame.size]

    @kernel
    def bins_of(self, frame: Frame, column: int) -> Bytes:
        """Each member's bin. Those in the best split's column are kept, since reading them mostly misses the cache."""
        members, size, (codes, stride) = self.members_to_read(frame), frame.size, self.bins.column_bytes(column)
        is_second = column == self.second_read or (column != self.first_read and self.first_read == self.column)
        row_bins = self.row_bins.resize(2 * size)[size * is_second : size * (1 + is_second)]
        if column == self.first_read or column == self.second_read:
            return row_bins
        for slot in range(len(members)):
            prefetch(codes, payload_of(members[lesser(slot + LOOK_AHEAD, size - 1)]) * stride)
            row_bins[slot] = codes[payload_of(members[slot]) * stride]
        for slot in range(size - len(members)):
            row_bins[slot] = codes[slot * stride]
        self.first_read, self.second_read = (self.first_read, column) if is_second else (column, self.second_read)
        return row_bins

    @kernel
    def refine(self, frame: Frame, column: int) -> None:
        """Look for cuts inside the column's *live* bins: those whose bound reaches the best gain."""
        criterion, zoom, members = self.criterion, self.zoom, self.members_to_read(frame)
        cells, bounds, need = self.column_cells(column), self.column_bounds(column), self.need(column)
        n_rows = zoom.find_bins(criterion, cells, bounds, need)
        if n_rows == 0:
            return
        zoom.find_rows(self.bins_of(frame, column), n_rows)
        criterion.direction = self.job.directions[column]
        if zoom.subdivide(criterion, self.bins.column_edges(column), cells):
            zoom.fill(criterion, self.job.columns, column, members)
            cells, bounds = zoom.cells.span(), zoom.bounds.span()
            self.scan_cells(column, cells, zoom.edges.span(), bounds)
            need = self.need(column)
            n_rows = zoom.keep_live(need)
        keys, entries, slots = self.sorter.keys.resize(n_rows), self.sorter.items.resize(n_rows), zoom.slots.span()
        for i in range(n_rows):
            keys[i], entries[i] = members[slots[i]] if len(members) else slots[i], slots[i]
        self.job.columns.gather(column, keys, keys)
        self.sorter.sort(n_rows)
        write_ranks(keys, entries, entries)
        width, below, left = criterion.width, clear(self.absent.span()), self.left.span()
        n_missing, start = criterion.rows_in(cells), 0
        for b in range(1, len(bounds)):
            if start == n_rows:
                break
            size = int(criterion.rows_in(cells[b * width :])) if bounds[b] > need else 0
            for missing in range(1, (-1 if n_missing else 0) if size else 1, -1):
                accumulate(clear(left), below, 1.0)
                accumulate(left, cells, 1.0 - missing)
                n_left = int(criterion.rows_in(left))
                first = criterion.min_leaf - 1 - n_left
                stop = lesser(size - 1, frame.size - criterion.min_leaf - n_left)
                gain, position = criterion.scan_rows(entries[start:], first, stop, left, self.need(column))
                if position >= 0:
                    self.offer(gain, column, missing if n_missing else NONE, keys[start + position])
            start += size
            accumulate(below, cells[b * width :], 1.0)

    @kernel
    def mark_bins(self, frame: Frame, node: Node) -> None:
        """Set `sides` by bin. Rows in the bins beside the cut are looked up, to find the keys that it separates."""
        column, cut, criterion, width = self.column, self.cut, self.criterion, self.criterion.width
        edges = self.bins.column_edges(column)
        cells = self.column_cells(column)
        bin_sides = self.bin_sides.resize(MAX_BINS)
        bin_sides[0] = LEFT if self.missing == 0 else RIGHT
        low, high, before, after = MISSING, LARGEST, 0, 0
        for b in range(1, len(edges)):
            bin_sides[b] = LEFT if edges[b] <= cut else RIGHT
            if criterion.rows_in(cells[b * criterion.width :]) > 0 and not after:
                before, after = (b, 0) if edges[b - 1] < cut else (before, b)
        if edges[before] - 1 == edges[before - 1]:
            low = edges[before]
        else:
            bin_sides[before] = BORDER
        if after and edges[after] - 1 == edges[after - 1]:
            high = edges[after]
        elif after:
            bin_sides[after] = BORDER
        members, sides = self.members_to_read(frame), self.sides.resize(frame.size)
        row_bins = self.bins_of(frame, column)
        n_beside = criterion.rows_in(cells[before * width :]) + criterion.rows_in(cells[after * width :])
        border, n_border, n_left = self.zoom.slots.resize(int(n_beside) + 1), 0, 0
        for slot in range(frame.size):
            sides[slot] = side = bin_sides[row_bins[slot]]
            border[n_border], n_border, n_left = slot, n_border + (side == BORDER), n_left + (side & LEFT)
        for first in range(0, n_border, BLOCK):
            slots = border[first : lesser(first + BLOCK, n_border)]
            keys = self.zoom.keys_at(self.job.columns, column, members, slots)
            for i in range(len(slots)):
                goes_left = keys[i] <= cut
                sides[slots[i]], n_left = RIGHT - goes_left * (RIGHT - LEFT), n_left + goes_left
                low = greater(low, keys[i] if goes_left else MISSING)
                high = lesser(high, LARGEST if goes_left else keys[i])
        parts_missing = self.missing == 1 and n_left + criterion.rows_in(cells) == frame.size
        node.low, node.high, self.n_left = low, MISSING if parts_missing else high, n_left


@entry
def fill_histogram(grower: BinnedCartGrower, start: int, stop: int) -> None:
    """Build some groups of the top frame's histogram. Threads may share a grower for this."""
    grower.fill_groups(start, stop)
