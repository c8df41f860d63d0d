"""One thread's columns: their histograms for the open leaves, and their best splits."""

from treejit.learners.boosting.kernels.records import Leaf, Problem
from treejit.learners.boosting.kernels.search import TIE_RATIO, Scanner
from treejit.primitives.binning import MAX_BINS
from treejit.primitives.random import draw_next
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import greater


class Finder(Struct):
    problem: Problem
    scanner: Scanner
    first_column: int
    stop_column: int
    places: Ints  # By own column: where its pairs start in a pooled histogram. The last is the histogram's size.
    widest: int  # The longest table of sides.

    pool: Buffer[Ints]
    n_pooled: int
    free: Buffer[Ints]
    level: Buffer[Ints]  # The sum of a level's histograms of one column.
    drawn: Buffer[Ints]
    eligible: Buffer[Bytes]
    proposals: Buffer[Records[Leaf]]  # Other threads read these three.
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

    @inline
    def release(self, leaf: Leaf) -> None:
        if leaf.histogram >= 0:
            self.free.extend(1)[0] = leaf.histogram
        leaf.histogram = -1

    @inline
    def cells(self, histogram: int, column: int) -> Ints:
        start = histogram * self.size() + self.places[column - self.first_column]
        return self.pool.span()[start : start + 2 * self.problem.sizes[column]]

    @kernel
    def collect(self, partial: Ints, histogram: int, is_first: bool) -> None:
        for column in range(self.first_column, self.stop_column):
            cells, part = self.cells(histogram, column), partial[2 * self.problem.starts[column] :]
            for i in range(len(cells)):
                cells[i], part[i] = part[i] + (0 if is_first else cells[i]), 0

    @inline
    def subtract(self, whole: int, part: int) -> None:
        size = self.size()
        cells, taken = self.pool.span()[whole * size :], self.pool.span()[part * size :]
        for i in range(size):
            cells[i] -= taken[i]

    @inline
    def draw_columns(self, seed: int) -> Bytes:
        problem = self.problem
        eligible, drawn = self.eligible.resize(problem.n_columns), self.drawn.resize(problem.n_columns)
        for column in range(problem.n_columns):
            eligible[column], drawn[column] = problem.max_features == problem.n_columns, column
        for place in range(problem.max_features if problem.max_features < problem.n_columns else 0):
            eligible[draw_next(drawn, place, seed)] = 1
        return eligible

    @inline
    def table_size(self, column: int) -> int:
        """The last entry serves unseen levels."""
        return greater(self.problem.sizes[column] + 1, MAX_BINS)

    @kernel
    def propose(self, which: int, leaves: Records[Leaf], whole: Leaf) -> None:
        """The best one split for all of `leaves`, whose sums are in `whole`."""
        problem, scanner, split = self.problem, self.scanner, self.proposals.span()[which]
        split.gain, split.column = 1e-12 * scanner.noise, -1
        if scanner.rows_in(whole.hessian) < 2 * problem.min_leaf:
            return
        eligible, together = self.draw_columns(whole.seed), len(leaves) > 1
        for column in range(self.first_column, self.stop_column):
            if not eligible[column]:
                continue
            cells, penalty = self.summed(leaves, column), 0.0
            by_level, has_missing = problem.n_levels[column] > 0, cells[1] != 0
            if by_level:
                most = scanner.list_levels(cells, whole)
                penalty = problem.level_penalty * scanner.noise * greater(len(scanner.order) - 2, 0)
                if most - penalty < split.gain and not together:
                    continue
                scanner.sort_levels(cells, whole)
            for i in range(len(leaves)):
                own = self.cells(leaves[i].histogram, column)
                if by_level:
                    scanner.sum_levels(own)
                else:
                    scanner.sum_bins(own, not together)
                if i == 0:
                    scanner.clear_gains(has_missing and not by_level)
                scanner.add_gains(leaves[i], own[0], own[1], problem.directions[column])
            gain = scanner.best_gain()
            if gain - penalty > split.gain * TIE_RATIO:
                split.gain, sides = gain - penalty, self.proposed_sides.span()[which * self.widest :]
                scanner.take(split, gain, column, has_missing, sides[: self.table_size(column)])
        for i in range(len(leaves) if split.column >= 0 else 0):
            self.sum_left(which + i, self.cells(leaves[i].histogram, split.column), which)

    @inline
    def summed(self, leaves: Records[Leaf], column: int) -> Ints:
        if len(leaves) == 1:
            return self.cells(leaves[0].histogram, column)
        level = self.level.resize(2 * self.problem.sizes[column])
        for i in range(len(leaves)):
            cells = self.cells(leaves[i].histogram, column)
            for j in range(len(level) if self.problem.n_levels[column] else 2):
                level[j] = cells[j] + (level[j] if i else 0)
        return level

    @inline
    def sum_left(self, place: int, cells: Ints, which: int) -> None:
        sides, gradient, hessian = self.proposed_sides.span()[which * self.widest :], 0, 0
        for b in range(len(cells) >> 1):
            gradient, hessian = gradient + cells[2 * b] * (sides[b] == 0), hessian + cells[2 * b + 1] * (sides[b] == 0)
        sums = self.left_sums.resize(2 * place + 2)
        sums[2 * place], sums[2 * place + 1] = gradient, hessian
