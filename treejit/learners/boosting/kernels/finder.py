"""One thread's columns: their histograms for the open leaves, and their best splits."""

from treejit.grow.kernels.records import NONE
from treejit.learners.boosting.kernels.records import ALL_KNOWN, NO_HISTOGRAM, UNLISTED, Leaf, Problem
from treejit.learners.boosting.kernels.search import TIE_RATIO, Scanner, padded
from treejit.primitives.binning import MAX_BINS
from treejit.primitives.random import draw_next, scramble
from treejit.primitives.splitting import level_price
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import address_of, greater, lesser
from treejit.runtime.memory import CACHE_LINE_BYTES
from treejit.runtime.spans import copy_items, set_bytes
from treejit.runtime.vectors import LANES, last_pair, load, running_pairs, store, zero_ints


class Finder(Struct):
    problem: Problem
    scanner: Scanner
    first_column: int
    stop_column: int
    places: Ints  # By own column: where its pairs start in a pooled histogram. The last is the histogram's size.
    widest: int  # The longest table of sides.

    pool: Buffer[Ints]  # Histograms, end to end. Their ordered columns hold running sums.
    origin: int  # Where the first starts. Vectors are quicker on whole cache lines.
    n_pooled: int
    blank: int  # The one that all empty leaves share, or NO_HISTOGRAM until there is one.
    free: Buffer[Ints]  # Those that no leaf holds.
    merged: Buffer[Ints]  # The sum of several leaves' histograms of one column.
    drawn: Buffer[Ints]
    allow_columns: int  # The address of that entry, so that it is compiled only for interaction constraints.
    allowed: Buffer[Bytes]  # By column, for the leaf in hand. Empty without interaction constraints.
    eligible: Buffer[Bytes]  # By column: allowed and drawn.

    # Other threads read these. There is room for two proposals: those of two siblings.
    proposals: Buffer[Records[Leaf]]
    proposed_sides: Buffer[Bytes]
    left_sums: Buffer[Ints]  # A pair for each leaf.

    @inline
    def size(self) -> int:
        return self.places[len(self.places) - 1]

    @inline
    def reset(self) -> None:
        self.origin = -address_of(self.pool.span()) % CACHE_LINE_BYTES // 8
        self.pool.resize(self.origin)
        self.free.resize(0)
        self.n_pooled = 0
        self.blank = NO_HISTOGRAM
        self.proposals.resize(2)
        self.proposed_sides.resize(2 * self.widest)

    @inline
    def acquire(self) -> int:
        if len(self.free):
            histogram = self.free.span()[len(self.free) - 1]
            self.free.resize(len(self.free) - 1)
            return histogram
        self.pool.extend(self.size())
        self.n_pooled += 1
        return self.n_pooled - 1

    @kernel
    def acquire_blank(self) -> int:
        if self.blank == NO_HISTOGRAM:
            self.blank = self.acquire()
            set_bytes(self.pooled(self.blank), 0)
        return self.blank

    @inline
    def release(self, leaf: Leaf) -> None:
        if leaf.histogram != NO_HISTOGRAM and leaf.histogram != self.blank:
            self.free.extend(1)[0] = leaf.histogram
        leaf.histogram = NO_HISTOGRAM

    @inline
    def pooled(self, histogram: int) -> Ints:
        start = self.origin + histogram * self.size()
        return self.pool.span()[start : start + self.size()]

    @inline
    def cells(self, histogram: int, column: int) -> Ints:
        own = column - self.first_column
        return self.pooled(histogram)[self.places[own] : self.places[own + 1]]

    @kernel
    def collect(self, partial: Ints, histogram: int, is_first: bool) -> None:
        """Move this thread's columns of a shard's partial histogram into a pooled one."""
        for column in range(self.first_column, self.stop_column):
            cells = self.cells(histogram, column)
            part = partial[2 * self.problem.starts[column] :]
            is_ordered = self.problem.n_levels[column] == 0
            before = zero_ints()
            for i in range(0, len(cells), LANES):
                sums = load(part, i)
                store(part, i, zero_ints())
                if is_ordered:
                    within = running_pairs(sums)
                    sums = before + within
                    before = before + last_pair(within)
                if not is_first:
                    sums = sums + load(cells, i)
                store(cells, i, sums)

    @inline
    def subtract(self, whole: int, part: int) -> None:
        cells = self.pooled(whole)
        taken = self.pooled(part)
        for i in range(0, len(cells), LANES):
            store(cells, i, load(cells, i) - load(taken, i))

    @inline
    def draw_columns(self, seed: int) -> Bytes:
        problem = self.problem
        eligible = self.eligible.resize(problem.n_columns)
        drawn = self.drawn.resize(problem.n_columns)
        allowed = self.allowed.span()
        n_allowed = 0
        set_bytes(eligible, 0)
        for column in range(problem.n_columns):
            if not len(allowed) or allowed[column]:
                drawn[n_allowed] = column
                n_allowed += 1
        for place in range(lesser(n_allowed, problem.max_features)):
            if n_allowed > problem.max_features:
                draw_next(drawn[:n_allowed], place, seed)
            eligible[drawn[place]] = 1
        return eligible

    @inline
    def table_size(self, column: int) -> int:
        """Of a table of sides. It has an entry for unseen levels too."""
        return greater(self.problem.sizes[column] + 1, MAX_BINS)

    @kernel
    def propose(self, which: int, leaves: Records[Leaf], whole: Leaf) -> None:
        """Make the best one split for all of `leaves`, whose sums are in `whole`, proposal number `which`."""
        split = self.proposals.span()[which]
        split.gain = 1e-12 * self.scanner.noise
        split.column = NONE
        if self.scanner.rows_in(whole.mass) < 2 * self.problem.min_leaf:
            return
        eligible = self.draw_columns(whole.seed)
        sides = self.proposed_sides.span()[which * self.widest :]
        for column in range(self.first_column, self.stop_column):
            if eligible[column]:
                self.try_column(column, leaves, whole, split, sides)
        if split.column != NONE:
            split.missing = NONE if sides[0] == UNLISTED else sides[0]
            for i in range(len(leaves)):
                self.sum_left(which + i, self.cells(leaves[i].histogram, split.column), split, sides)

    @inline
    def try_column(self, column: int, leaves: Records[Leaf], whole: Leaf, split: Leaf, sides: Bytes) -> None:
        """Replace `split` and its `sides` if this column has a better one."""
        problem = self.problem
        scanner = self.scanner
        cells = self.summed(leaves, column)
        is_alone = len(leaves) == 1
        by_level = problem.n_levels[column] > 0
        n_cuts = len(cells) // 2
        price = 0.0
        if by_level:
            most = scanner.list_levels(cells, whole)
            price = level_price(problem.level_penalties[column], scanner.noise, len(scanner.order))
            if is_alone and not problem.jitter and most - price < split.gain:
                return
            scanner.sort_levels(cells, whole)
            n_cuts = padded(len(scanner.order))
        gain = self.best_gain(column, leaves, n_cuts, cells[1] != 0 and not by_level)
        if gain - price > split.gain * TIE_RATIO:
            split.gain = gain - price
            split.column = column
            table = sides[: self.table_size(column)]
            if by_level:
                scanner.take_levels(scanner.first_with(gain), table)
            else:
                scanner.take_cut(scanner.first_with(gain), split, cells, is_alone, table)

    @inline
    def best_gain(self, column: int, leaves: Records[Leaf], n_cuts: int, both_ways: bool) -> float:
        """Sum the leaves' gains in the scanner. `both_ways` also tries the missing values on the left."""
        scanner = self.scanner
        direction = self.problem.directions[column]
        gains = scanner.gains.resize(n_cuts * (1 + both_ways))
        set_bytes(gains, 0)
        for i in range(len(leaves)):
            leaf = leaves[i]
            if scanner.rows_in(leaf.mass) < 2:
                continue
            cells = self.cells(leaf.histogram, column)
            if self.problem.n_levels[column]:
                scanner.add_gains(gains, scanner.sum_levels(cells), 0, 0, leaf, direction)
            else:
                scanner.add_gains(gains, cells, cells[0], cells[1], leaf, direction)
            if both_ways:
                scanner.add_gains(gains[n_cuts:], cells, 0, 0, leaf, direction)
                gains[n_cuts] = 0.0  # The missing values alone on the left are the mirror image of ALL_KNOWN.
        if self.problem.jitter:
            scanner.jitter_gains(scramble(leaves[0].seed + column))
        return scanner.best_gain()

    @inline
    def summed(self, leaves: Records[Leaf], column: int) -> Ints:
        """The leaves' histograms as one. Of an ordered column, only the missing bin is needed."""
        cells = self.cells(leaves[0].histogram, column)
        if len(leaves) == 1:
            return cells
        merged = self.merged.resize(len(cells))
        n_needed = len(cells) if self.problem.n_levels[column] else LANES
        copy_items(merged[:n_needed], cells)
        for i in range(1, len(leaves)):
            cells = self.cells(leaves[i].histogram, column)
            for j in range(0, n_needed, LANES):
                store(merged, j, load(merged, j) + load(cells, j))
        return merged

    @inline
    def sum_left(self, place: int, cells: Ints, split: Leaf, sides: Bytes) -> None:
        n_bins = self.problem.sizes[split.column]
        gradient = 0
        mass = 0
        if self.problem.n_levels[split.column]:
            for b in range(n_bins):
                gradient += cells[2 * b] * (sides[b] == 0)
                mass += cells[2 * b + 1] * (sides[b] == 0)
        else:
            last_left = n_bins - 1 if split.cut == ALL_KNOWN else split.cut
            gradient = cells[2 * last_left] - cells[0] * (sides[0] != 0)
            mass = cells[2 * last_left + 1] - cells[1] * (sides[0] != 0)
        sums = self.left_sums.resize(2 * place + 2)
        sums[2 * place] = gradient
        sums[2 * place + 1] = mass
