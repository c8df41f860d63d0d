"""Finishes a sketch greedily, to see what its splits lead to. A fit does this thousands of times on the same rows."""

import math

from treejit.learners.small.kernels.scanner import (
    COUNT,
    LEFT,
    MASK_BITS,
    RIGHT,
    WEIGHT,
    Scanner,
    scatter_of,
    score_of,
)
from treejit.learners.small.kernels.sketches import LEAF, Split, subtree_end, worth_of
from treejit.primitives.cells import accumulate
from treejit.runtime import Buffer, Floats, Ints32, Records, Struct, entry, inline, kernel

UNGUIDED = -1


class Frame(Struct):
    """Rows that await their node."""

    start: int
    stop: int
    depth_left: int
    guide: int  # The node of the guide that they have reached, or UNGUIDED below its leaves.
    slot: int  # Which of `histograms` is theirs. No two frames on the stack share one.
    is_open: bool  # Whether the node may be split. If not, it has neither rows nor a histogram.


class Rollout(Struct):
    scanner: Scanner
    root: Floats  # The histogram of the rows in hand.
    least_gain: float  # A greedy split must gain more.

    rows: Ints32
    frames: Buffer[Records[Frame]]
    histograms: Floats  # One for each frame.
    sides: Floats  # Three cells: a split's left side, its right side, and its node.
    stack: Floats
    sketch: Buffer[Records[Split]]  # The result.

    @inline
    def histogram(self, slot: int) -> Floats:
        size = self.scanner.histogram_size
        return self.histograms[slot * size : (slot + 1) * size]

    @inline
    def cell(self, which: int) -> Floats:
        width = self.scanner.width
        return self.sides[which * width : (which + 1) * width]

    @inline
    def total_of(self, histogram: Floats) -> Floats:
        total = self.cell(2)
        self.scanner.sum_side(histogram, 0, 0, LEFT, total)
        return total

    @kernel
    def choose(self, histogram: Floats, total: Floats, split: Split) -> None:
        """Set `split` to the best one, or to a leaf."""
        scanner = self.scanner
        split.set(LEAF, 0, self.least_gain)
        for column in range(scanner.n_columns):
            cells = scanner.column_cells(histogram, column)
            for ordering in range(scanner.count_orderings(cells, column)):
                scanner.arrange(cells, column, ordering)
                scanner.score_cuts(cells, column, total)
                cut = scanner.best_cut(split.gain)
                if cut >= 0:
                    split.set(column, scanner.mask_of(cells, column, cut), scanner.scores[cut])
        if split.column == LEAF:
            split.gain = 0.0

    @kernel
    def measure(self, histogram: Floats, total: Floats, split: Split) -> bool:
        """Sum the split's sides, and set its gain. Returns False if a side has too few rows."""
        scanner = self.scanner
        for side in range(2):
            scanner.sum_side(histogram, split.column, split.mask, side, self.cell(side))
            if self.cell(side)[COUNT] < scanner.min_leaf:
                return False
        scanner.list_bins(scanner.column_cells(histogram, split.column), split.column)
        gain = score_of(self.cell(LEFT)) + score_of(self.cell(RIGHT)) - score_of(total)
        split.gain = gain - scanner.level_price(split.column, total)
        return True

    @inline
    def may_split(self, frame: Frame, cell: Floats, guide: Records[Split], price: float) -> bool:
        if frame.depth_left == 0 or cell[COUNT] < 2 * self.scanner.min_leaf:
            return False
        if frame.guide != UNGUIDED and guide[frame.guide].column != LEAF:
            return True
        return scatter_of(cell) > price

    @kernel
    def grow(self, rows: Ints32, guide: Records[Split], depth: int, price: float) -> None:
        """Set `sketch` to the guide's splits, and below them greedy ones. `root` must be the histogram of `rows`."""
        frames = self.frames.resize(depth + 1)
        for slot in range(depth + 1):
            frames[slot].slot = slot
        for i in range(len(rows)):
            self.rows[i] = rows[i]
        first = self.histogram(0)
        for i in range(len(first)):
            first[i] = self.root[i]
        frames[0].start = 0
        frames[0].stop = len(rows)
        frames[0].depth_left = depth
        frames[0].guide = 0
        frames[0].is_open = self.may_split(frames[0], self.total_of(first), guide, price)
        self.sketch.resize(0)
        top = 0
        while top >= 0:
            split = self.sketch.extend(1)[0]
            split.set(LEAF, 0, 0.0)
            if frames[top].is_open:
                self.decide(frames[top], guide, split)
            if split.column == LEAF:
                top -= 1
            else:
                self.divide(frames[top], frames[top + 1], guide, split, price)
                top += 1

    @inline
    def decide(self, frame: Frame, guide: Records[Split], split: Split) -> None:
        histogram = self.histogram(frame.slot)
        total = self.total_of(histogram)
        if frame.guide != UNGUIDED and guide[frame.guide].column != LEAF:
            split.set(guide[frame.guide].column, guide[frame.guide].mask, 0.0)
            if self.measure(histogram, total, split):
                return
        frame.guide = UNGUIDED
        self.choose(histogram, total, split)
        if split.column != LEAF:
            self.measure(histogram, total, split)

    @inline
    def divide(self, right: Frame, left: Frame, guide: Records[Split], split: Split, price: float) -> None:
        """`right` is the split's frame, and becomes its right child's. `left` is the next one on the stack."""
        right.depth_left -= 1
        left.depth_left = right.depth_left
        left.guide = UNGUIDED
        if right.guide != UNGUIDED:
            left.guide = right.guide + 1
            right.guide = subtree_end(guide, left.guide)
        left.is_open = self.may_split(left, self.cell(LEFT), guide, price)
        right.is_open = self.may_split(right, self.cell(RIGHT), guide, price)
        if not left.is_open and not right.is_open:
            return
        left.start = right.start
        left.stop = left.start + self.scanner.partition(self.rows[right.start : right.stop], split.column, split.mask)
        right.start = left.stop
        # The smaller side is summed, and the larger one gets what remains of the parent's histogram.
        whole = right.slot
        free = left.slot
        if left.stop - left.start <= right.stop - right.start:
            smaller = self.rows[left.start : left.stop]
        else:
            smaller = self.rows[right.start : right.stop]
            right.slot = free
            left.slot = whole
        self.scanner.fill(smaller, self.histogram(free))
        accumulate(self.histogram(whole), self.histogram(free), -1.0)


@entry
def take_rows(rollout: Rollout, rows: Ints32) -> tuple[float, float]:
    """Make these the rows in hand. Returns their weight and scatter."""
    rollout.scanner.fill(rows, rollout.root)
    total = rollout.total_of(rollout.root)
    return total[WEIGHT], scatter_of(total)


@entry
def finish(rollout: Rollout, rows: Ints32, guide: Records[Split], depth: int, price: float) -> float:
    """Finish the guide on the rows in hand. Returns the worth of the result, which is in `rollout.sketch`."""
    rollout.grow(rows, guide, depth, price)
    return worth_of(rollout.sketch.span(), price, rollout.stack)


@entry
def list_cuts(rollout: Rollout, cuts: Records[Split], shares: Floats) -> None:
    """For the rows in hand, each column's cuts in its best ordering, and the share of the weight that each sends left.
    Both are (columns, MASK_BITS), and come with gains of -inf."""
    scanner = rollout.scanner
    total = rollout.total_of(rollout.root)
    for column in range(scanner.n_columns):
        cells = scanner.column_cells(rollout.root, column)
        best = -math.inf
        for ordering in range(scanner.count_orderings(cells, column)):
            scanner.arrange(cells, column, ordering)
            scanner.score_cuts(cells, column, total)
            best_cut = scanner.best_cut(best)
            if best_cut < 0:
                continue
            best = scanner.scores[best_cut]
            weight = 0.0
            for cut in range(scanner.n_present - 1):
                weight += cells[scanner.order[cut] * scanner.width + WEIGHT]
                cuts[column * MASK_BITS + cut].set(column, scanner.mask_of(cells, column, cut), scanner.scores[cut])
                shares[column * MASK_BITS + cut] = weight / total[WEIGHT]
