"""CART's search for large nodes: exact splits from histograms.

1. Build the smaller child's histogram, and subtract it from the parent's for the larger.
2. A prefix sum scores every bin edge, and bounds what a cut inside each bin could gain.
3. Bins whose bound reaches the best gain are divided into finer cells, if they are large, and bounded again.
4. Only the rows that are still in question are sorted and scanned.
"""

from treejit.grow.kernels.cart import CartGrower, missing_branches
from treejit.grow.kernels.grower import LEFT, RIGHT, write_ranks
from treejit.grow.kernels.records import LEFT_BRANCH, NONE, RIGHT_BRANCH, Frame, Node
from treejit.grow.kernels.zoom import CLOSED, OPEN, Zoom
from treejit.primitives.binning import GROUP, MOST_LEVELS, Bins
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import LOOK_AHEAD, payload_of
from treejit.primitives.keys import BLOCK, LARGEST, MISSING, float_key
from treejit.runtime import Buffer, Bytes, Floats, Ints, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser, prefetch
from treejit.runtime.spans import set_bytes
from treejit.runtime.vectors import BYTE_LANES, load, store, where

VALUES_WORTH_HELP = 1_000_000
FADED = 1e-6  # A histogram found by subtraction is too rough for a node with this share of its origin's sums.
DEPTH_THAT_REPAYS_SORTING = 4


class BinnedCartGrower(CartGrower):
    bins: Bins
    zoom: Zoom
    least_binned: int  # Smaller nodes are sorted.
    must_fill: bool  # The top frame's histogram has yet to be built from its rows.

    bounds: Buffer[Floats]  # For every bin of every column.
    candidates: Buffer[Ints]  # Columns, by falling bound.
    row_bins: Buffer[Bytes]  # Each slot's bin in one column, and then in a second.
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
        """Sorting pays sooner where the tree can still grow deep, since a subtree is sorted once."""
        if frame.is_sorted or not self.may_split(frame):
            return False
        depth_left = lesser(self.job.max_depth - frame.depth, DEPTH_THAT_REPAYS_SORTING)
        return DEPTH_THAT_REPAYS_SORTING * frame.size >= self.least_binned * depth_left

    @kernel
    def plan(self, frame: Frame) -> bool:
        criterion = self.criterion
        frame.binned = self.wants_histogram(frame) and not criterion.pure
        recentred = criterion.centre != frame.centre  # Then its sums no longer fit the parent's.
        if frame.owes_sibling:
            sibling = self.frames.span()[len(self.frames) - 2]
            sibling.has_histogram = self.wants_histogram(sibling) and not recentred
            frame.owes_sibling = sibling.has_histogram
        faded = criterion.scatter < FADED * frame.magnitude or criterion.weight < FADED * frame.mass
        frame.has_histogram = frame.has_histogram and frame.binned and not (recentred or faded)
        self.must_fill = frame.owes_sibling or (frame.binned and not frame.has_histogram)
        if not self.must_fill:
            return False
        self.histograms.resize(len(self.frames) * self.histogram_size)
        frame.magnitude = criterion.magnitude
        frame.mass = criterion.weight
        frame.has_histogram = frame.binned
        return self.wants_help(frame)

    @inline
    def wants_help(self, frame: Frame) -> bool:
        return self.job.idle > 0 and frame.size * self.job.columns.n_columns >= VALUES_WORTH_HELP

    @inline
    def prepare(self, frame: Frame) -> None:
        if self.must_fill:
            self.fill_all(frame)
        if frame.owes_sibling:
            accumulate(self.histogram(1), self.histogram(0), -1.0)
            frame.owes_sibling = False

    @inline
    def fill_all(self, frame: Frame) -> None:
        self.fill_groups(0, len(self.bins.n_bins) // GROUP)

    @kernel
    def fill_groups(self, start: int, stop: int) -> None:
        histogram = self.histogram(0)
        width = self.criterion.width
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
        """Scan every column's edges, and then look inside the bins, from the most promising column on."""
        job = self.job
        sorter = self.sorter
        n_columns = job.columns.n_columns
        self.bounds.resize(self.bins.offsets[n_columns])
        self.first_read = NONE
        self.second_read = NONE
        for column in range(n_columns):
            if job.n_levels[column] and not job.stop:
                self.search_levels(frame, column)
        tops = sorter.keys.resize(n_columns)
        order = sorter.items.resize(n_columns)
        n_live = 0
        for column in range(n_columns):
            if not job.n_levels[column]:
                top = self.scan_column(column)
                tops[n_live] = float_key(-top)
                order[n_live] = column
                n_live += top > self.need(column)
        sorter.sort(n_live)
        candidates = self.candidates.resize(n_live)
        for i in range(n_live):
            candidates[i] = order[i]
        for i in range(n_live):
            if not job.stop:
                self.refine(frame, candidates[i])
        if self.has_split() and not job.n_levels[self.column]:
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
        edges = self.bins.column_edges(column)
        bounds = self.column_bounds(column)
        for b in range(1, len(edges)):
            bounds[b] = CLOSED if has_one_key(edges, b) else OPEN
        return self.scan_cells(column, self.column_cells(column), edges, bounds)

    @kernel
    def scan_cells(self, column: int, cells: Floats, edges: Ints, bounds: Floats) -> float:
        """Offer every edge, and bound every open cell. Returns the highest bound. Cell 0 holds the missing rows,
        `edges` has each cell's greatest key, and `bounds` starts as OPEN or CLOSED for each."""
        criterion = self.criterion
        criterion.direction = self.job.directions[column]
        width = criterion.width
        least = criterion.min_leaf
        most = criterion.n_rows - criterion.min_leaf
        n_missing = criterion.rows_in(cells)
        need = self.need(column)
        top = CLOSED
        for missing in missing_branches(n_missing != 0):
            left = clear(self.left.span())
            n_left = 0.0
            if missing == LEFT_BRANCH:
                accumulate(left, cells, 1.0)
                n_left = n_missing
            for b in range(1, len(edges)):
                cell = cells[b * width : (b + 1) * width]
                n_rows = criterion.rows_in(cell)
                if n_rows == 0:
                    continue
                in_reach = True  # A cell's bound covers its edges, so that most cells need only the one test.
                if n_rows > 1 and bounds[b] != CLOSED and n_left < most and n_left + n_rows > least:
                    bound = criterion.bound(left, cell, need)
                    bounds[b] = greater(bounds[b], bound)
                    top = greater(top, bound)
                    in_reach = bound > need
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
        members = self.row_list(frame, 0)
        if frame.parent == NONE and self.root_in_place:
            return members[:0]
        return members

    @kernel
    def bins_of(self, frame: Frame, column: int) -> Bytes:
        """Each member's bin, and zeros up to a whole number of vectors.

        Those in the best split's column are kept, since reading them mostly misses the cache."""
        size = frame.size
        padded = size + -size % BYTE_LANES
        both = self.row_bins.resize(2 * padded)
        if column == self.first_read:
            return both[:padded]
        if column == self.second_read:
            return both[padded:]
        if self.first_read == self.column:
            self.second_read = column
            row_bins = both[padded:]
        else:
            self.first_read = column
            row_bins = both[:padded]
        set_bytes(row_bins[size:], 0)
        members = self.members_to_read(frame)
        codes, stride = self.bins.column_bytes(column)
        if len(members):
            for slot in range(size):
                prefetch(codes, payload_of(members[lesser(slot + LOOK_AHEAD, size - 1)]) * stride)
                row_bins[slot] = codes[payload_of(members[slot]) * stride]
        else:
            for slot in range(size):
                row_bins[slot] = codes[slot * stride]
        return row_bins

    @kernel
    def refine(self, frame: Frame, column: int) -> None:
        """Look for cuts inside the column's *live* bins: those whose bound reaches the best gain."""
        criterion = self.criterion
        zoom = self.zoom
        cells = self.column_cells(column)
        bounds = self.column_bounds(column)
        need = self.need(column)
        n_rows = zoom.find_bins(criterion, cells, bounds, need)
        if n_rows == 0:
            return
        members = self.members_to_read(frame)
        row_bins = self.bins_of(frame, column)
        zoom.find_rows(row_bins, n_rows)
        criterion.direction = self.job.directions[column]
        if zoom.subdivide(criterion, self.bins.column_edges(column), cells):
            zoom.fill(criterion, self.job.columns, column, members, row_bins)
            cells = zoom.cells.span()
            bounds = zoom.bounds.span()
            self.scan_cells(column, cells, zoom.edges.span(), bounds)
            need = self.need(column)
            n_rows = zoom.keep_live(need)
        self.sort_live_rows(column, members, n_rows)
        self.scan_live_rows(frame, column, cells, bounds, need)

    @inline
    def sort_live_rows(self, column: int, members: Ints, n_rows: int) -> None:
        """Leave a sorted list of the zoom's first `n_rows` in the sorter's items, and their keys in its keys."""
        keys = self.sorter.keys.resize(n_rows)
        entries = self.sorter.items.resize(n_rows)
        slots = self.zoom.slots.span()
        for i in range(n_rows):
            keys[i] = members[slots[i]] if len(members) else slots[i]
            entries[i] = slots[i]
        self.job.columns.gather(column, keys, keys)
        self.sorter.sort(n_rows)
        write_ranks(keys, entries, entries)

    @inline
    def scan_live_rows(self, frame: Frame, column: int, cells: Floats, bounds: Floats, need: float) -> None:
        """Offer the best cut inside each cell whose bound exceeds `need`. The sorter has those cells' rows."""
        criterion = self.criterion
        keys = self.sorter.keys.span()
        entries = self.sorter.items.span()
        has_missing = criterion.rows_in(cells) != 0
        below = clear(self.absent.span())  # The known rows of all earlier cells.
        start = 0
        for b in range(1, len(bounds)):
            if start == len(entries):
                break
            cell = cells[b * criterion.width :]
            if bounds[b] > need:
                size = int(criterion.rows_in(cell))
                for missing in missing_branches(has_missing):
                    left = clear(self.left.span())
                    accumulate(left, below, 1.0)
                    if missing == LEFT_BRANCH:
                        accumulate(left, cells, 1.0)
                    n_left = int(criterion.rows_in(left))
                    first = criterion.min_leaf - 1 - n_left
                    stop = lesser(size - 1, frame.size - criterion.min_leaf - n_left)
                    gain, position = criterion.scan_rows(entries[start:], first, stop, left, self.need(column))
                    if position >= 0:
                        self.offer(gain, column, missing if has_missing else NONE, keys[start + position])
                start += size
            accumulate(below, cell, 1.0)

    @inline
    def rows_in_bin(self, b: int) -> float:
        """In the column of the best split."""
        return self.criterion.rows_in(self.column_cells(self.column)[b * self.criterion.width :])

    @inline
    def bins_beside_cut(self, edges: Ints) -> tuple[int, int]:
        """The last bin with rows that starts at or below the best cut, and the next with rows, or 0 if none has."""
        before = 0
        for b in range(1, len(edges)):
            if self.rows_in_bin(b) > 0:
                if edges[b - 1] >= self.cut:
                    return before, b
                before = b
        return before, 0

    @kernel
    def mark_bins(self, frame: Frame, node: Node) -> None:
        """Set `sides` by bin. Rows in the bins beside the cut are looked up, to find the keys that it separates."""
        edges = self.bins.column_edges(self.column)
        before, after = self.bins_beside_cut(edges)
        row_bins = self.bins_of(frame, self.column)
        sides = self.sides.resize(len(row_bins))
        first_left = 0 if self.missing == LEFT_BRANCH else 1
        for first in range(0, len(row_bins), BYTE_LANES):
            bins = load(row_bins, first)
            store(sides, first, where((bins >= first_left) & (before >= bins), LEFT, RIGHT))
        self.n_left = 0
        for b in range(first_left, before + 1):
            self.n_left += int(self.rows_in_bin(b))
        node.low = MISSING
        node.high = LARGEST
        self.look_into(frame, node, before, row_bins)
        if after and node.high == LARGEST:
            self.look_into(frame, node, after, row_bins)
        if self.missing == RIGHT_BRANCH and self.n_left + self.rows_in_bin(0) == frame.size:
            node.high = MISSING  # Only missing rows go right.

    @kernel
    def look_into(self, frame: Frame, node: Node, b: int, row_bins: Bytes) -> None:
        """Bring the node's keys as close to the cut as this bin's are, and send its rows above the cut right."""
        cut = self.cut
        edges = self.bins.column_edges(self.column)
        if has_one_key(edges, b):
            node.low, node.high = closer_keys(node.low, node.high, edges[b], cut)
            return
        border = self.zoom.find_rows_in(row_bins, b, int(self.rows_in_bin(b)))
        members = self.members_to_read(frame)
        sides = self.sides.span()
        low = node.low
        high = node.high
        n_moved = 0
        for first in range(0, len(border), BLOCK):
            slots = border[first : lesser(first + BLOCK, len(border))]
            keys = self.zoom.keys_at(self.job.columns, self.column, members, slots)
            for i in range(len(slots)):
                side = LEFT if keys[i] <= cut else RIGHT
                n_moved += side != sides[slots[i]]
                sides[slots[i]] = side
                low, high = closer_keys(low, high, keys[i], cut)
        node.low = low
        node.high = high
        self.n_left -= n_moved


@inline
def closer_keys(low: int, high: int, key: int, cut: int) -> tuple[int, int]:
    """The keys on either side of the cut, once this one is among them."""
    key_below = key if key <= cut else MISSING
    key_above = LARGEST if key <= cut else key
    return greater(low, key_below), lesser(high, key_above)


@inline
def has_one_key(edges: Ints, b: int) -> bool:
    """Whether a bin is too narrow for a cut inside it."""
    return edges[b] - 1 == edges[b - 1]


@entry
def fill_histogram(grower: BinnedCartGrower, start: int, stop: int) -> None:
    """Build some groups of the top frame's histogram. Threads may share a grower for this."""
    grower.fill_groups(start, stop)
