"""One thread's columns: their histograms for the open leaves, and their best splits."""

from treejit.grow.kernels.records import NONE
from treejit.learners.boosting.kernels.records import NO_HISTOGRAM, Leaf, Problem
from treejit.learners.boosting.kernels.search import TIE_RATIO, Scanner
from treejit.primitives.binning import MAX_BINS
from treejit.primitives.random import draw_next
from treejit.primitives.splitting import level_price
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import greater


class Finder(Struct):
    problem: Problem
    scanner: Scanner
    first_column: int
    stop_column: int
    places: Ints  # By own column: where its pairs start in a pooled histogram. The last is the histogram's size.
    widest: int  # The longest table of sides.

    pool: Buffer[Ints]  # Histograms, end to end.
    n_pooled: int
    blank: int  # The one that all empty leaves share, or NO_HISTOGRAM until there is one.
    free: Buffer[Ints]  # Those that no leaf holds.
    merged: Buffer[Ints]  # The sum of several leaves' histograms of one column.
    drawn: Buffer[Ints]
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
        self.pool.resize(0)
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
            cells = self.pool.span()[self.blank * self.size() :]
            for i in range(self.size()):
                cells[i] = 0
        return self.blank

    @inline
    def release(self, leaf: Leaf) -> None:
        if leaf.histogram != NO_HISTOGRAM and leaf.histogram != self.blank:
            self.free.extend(1)[0] = leaf.histogram
        leaf.histogram = NO_HISTOGRAM

    @inline
    def cells(self, histogram: int, column: int) -> Ints:
        start = histogram * self.size() + self.places[column - self.first_column]
        return self.pool.span()[start : start + 2 * self.problem.sizes[column]]

    @kernel
    def collect(self, partial: Ints, histogram: int, is_first: bool) -> None:
        """Move this thread's columns of a shard's partial histogram into a pooled one."""
        for column in range(self.first_column, self.stop_column):
            cells = self.cells(histogram, column)
            part = partial[2 * self.problem.starts[column] :]
            for i in range(len(cells)):
                cells[i] = part[i] + (0 if is_first else cells[i])
                part[i] = 0

    @inline
    def subtract(self, whole: int, part: int) -> None:
        size = self.size()
        cells = self.pool.span()[whole * size :]
        taken = self.pool.span()[part * size :]
        for i in range(size):
            cells[i] -= taken[i]

    @inline
    def draw_columns(self, seed: int) -> Bytes:
        problem = self.problem
        eligible = self.eligible.resize(problem.n_columns)
        drawn = self.drawn.resize(problem.n_columns)
        allowed = self.allowed.span()
        n_allowed = 0
        for column in range(problem.n_columns):
            eligible[column] = 0
            if not len(allowed) or allowed[column]:
                drawn[n_allowed] = column
                n_allowed += 1
        if n_allowed <= problem.max_features:
            for place in range(n_allowed):
                eligible[drawn[place]] = 1
        else:
            for place in range(problem.max_features):
                eligible[draw_next(drawn[:n_allowed], place, seed)] = 1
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
            for i in range(len(leaves)):
                self.sum_left(which + i, self.cells(leaves[i].histogram, split.column), sides)

    @inline
    def try_column(self, column: int, leaves: Records[Leaf], whole: Leaf, split: Leaf, sides: Bytes) -> None:
        """Replace `split` and its `sides` if this column has a better one."""
        problem = self.problem
        scanner = self.scanner
        cells = self.summed(leaves, column)
        is_alone = len(leaves) == 1
        by_level = problem.n_levels[column] > 0
        has_missing = cells[1] != 0
        price = 0.0
        if by_level:
            most = scanner.list_levels(cells, whole)
            price = level_price(problem.level_penalties[column], scanner.noise, len(scanner.order))
            if is_alone and most - price < split.gain:
                return
            scanner.sort_levels(cells, whole)
        for i in range(len(leaves)):
            if i > 0 and scanner.rows_in(leaves[i].mass) < 2:  # No cut gains here. The first leaf lists the cuts.
                continue
            own = self.cells(leaves[i].histogram, column)
            if by_level:
                scanner.sum_levels(own)
            else:
                scanner.sum_bins(own, is_alone)
            if i == 0:
                scanner.clear_gains(has_missing and not by_level)
            scanner.add_gains(leaves[i], own[0], own[1], problem.directions[column])
        gain = scanner.best_gain()
        if gain - price > split.gain * TIE_RATIO:
            split.gain = gain - price
            scanner.take(split, gain, column, has_missing, sides[: self.table_size(column)])

    @inline
    def summed(self, leaves: Records[Leaf], column: int) -> Ints:
        """The leaves' histograms as one. Of an ordered column, only the missing bin is needed."""
        if len(leaves) == 1:
            return self.cells(leaves[0].histogram, column)
        merged = self.merged.resize(2 * self.problem.sizes[column])
        n_needed = len(merged) if self.problem.n_levels[column] else 2
        for i in range(len(leaves)):
            cells = self.cells(leaves[i].histogram, column)
            for j in range(n_needed):
                merged[j] = cells[j] + (merged[j] if i else 0)
        return merged

    @inline
    def sum_left(self, place: int, cells: Ints, sides: Bytes) -> None:
        gradient = 0
        mass = 0
        for b in range(len(cells) // 2):
            gradient += cells[2 * b] * (sides[b] == 0)
            mass += cells[2 * b + 1] * (sides[b] == 0)
        sums = self.left_sums.resize(2 * place + 2)
        sums[2 * place] = gradient
        sums[2 * place + 1] = mass
