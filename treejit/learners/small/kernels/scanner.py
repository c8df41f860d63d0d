"""Histograms of rows whose labels are vectors, and the best split of a histogram by squared error.

A column has under 64 bins, so any split is a *mask* with a bit set for each bin that goes right. Bin 0 holds the
missing values. A *cell* holds sums over rows. All its numbers lie on one binary grid, so they add and subtract exactly.

The *score* of a leaf is its squared sum of labels over its weight. A tree's squared error is a constant less the
scores of its leaves.
"""

import math

from treejit.primitives.binning import GROUP, Bins
from treejit.primitives.cells import accumulate, add_to_bins, clear, group_cells
from treejit.primitives.partitioning import join_sides, place_row
from treejit.runtime import Floats, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

MASK_BITS = 63
ALL_BINS = 2**MASK_BITS - 1
MISSING_BIT = 1
# A cell's fields: the real rows, the weight, the weighted squares of the labels, and then their weighted sums.
COUNT, WEIGHT, SQUARES, SUMS = range(4)
CHUNK = 4  # Fields that one instruction adds. A cell's width is a multiple of it.
MOST_ORDERINGS = 3  # Levels are put in order by each of the labels' first components.
LEFT, RIGHT = range(2)


@inline
def side_of(mask: int, bin_: int) -> int:
    return (mask >> bin_) & 1


@inline
def score_of(cell: Floats) -> float:
    squares = 0.0
    for field in range(SUMS, len(cell)):
        squares += cell[field] * cell[field]
    return squares / cell[WEIGHT]


@inline
def scatter_of(cell: Floats) -> float:
    """The squared error about the mean, which no subtree can gain more than."""
    return cell[SQUARES] - score_of(cell)


class Scanner(Struct):
    bins: Bins
    cells: Floats  # One for each row.
    width: int
    n_fields: int  # The rest of a cell is padding.
    n_columns: int
    histogram_size: int
    levels_per_bin: Floats  # By column; 0 for an ordered one.
    directions: Ints
    level_penalty: float
    min_leaf: float

    # The column in hand. Cut i sends the bins `order[: i + 1]` left.
    order: Ints
    n_present: int
    keys: Floats  # By bin: what levels are sorted by.
    scores: Floats  # By cut.
    running: Floats  # One cell.
    spare: Ints32

    @kernel
    def fill(self, rows: Ints32, histogram: Floats) -> None:
        clear(histogram)
        width = self.width
        cells = self.cells
        for column in range(0, self.n_columns, GROUP):
            group = group_cells(histogram, self.bins.offsets[column:], width)
            words = self.bins.column_words(column)
            for field in range(0, width, CHUNK):
                for i in range(len(rows)):
                    row = rows[i]
                    cell = cells[row * width + field :]
                    add_to_bins(group, words[row], width, field, (cell[0], cell[1], cell[2], cell[3]))

    @kernel
    def partition(self, rows: Ints32, column: int, mask: int) -> int:
        """Put the left side's rows first, in their order. Returns their number."""
        bins, stride = self.bins.column_bytes(column)
        spare = self.spare
        n_right = 0
        for i in range(len(rows)):
            n_right = place_row(rows, spare, i, n_right, side_of(mask, bins[rows[i] * stride]))
        return join_sides(rows, spare, n_right)

    @inline
    def column_cells(self, histogram: Floats, column: int) -> Floats:
        return histogram[self.bins.offsets[column] * self.width :]

    @kernel
    def sum_side(self, histogram: Floats, column: int, mask: int, side: int, cell: Floats) -> None:
        """Set `cell` to the sums of one side of a split."""
        cells = self.column_cells(histogram, column)
        clear(cell)
        for bin_ in range(self.bins.n_bins[column]):
            if side_of(mask, bin_) == side:
                accumulate(cell, cells[bin_ * self.width :], 1.0)

    @inline
    def list_bins(self, cells: Floats, column: int) -> None:
        """Set `order` to the bins that hold rows, with the missing values last."""
        order = self.order
        width = self.width
        n_present = 0
        for bin_ in range(1, self.bins.n_bins[column]):
            order[n_present] = bin_
            n_present += cells[bin_ * width + WEIGHT] > 0
        order[n_present] = 0
        self.n_present = n_present + (cells[WEIGHT] > 0)

    @kernel
    def sort_bins(self) -> None:
        """Sort `order` by `keys`. Insertion is the quickest way for so few."""
        order = self.order
        keys = self.keys
        for i in range(1, self.n_present):
            bin_ = order[i]
            place = i
            while place > 0 and keys[order[place - 1]] > keys[bin_]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = bin_

    @inline
    def count_orderings(self, cells: Floats, column: int) -> int:
        if self.levels_per_bin[column] > 0:
            return lesser(self.n_fields - SUMS, MOST_ORDERINGS)
        return 2 if cells[WEIGHT] > 0 else 1

    @kernel
    def arrange(self, cells: Floats, column: int, ordering: int) -> None:
        """Set `order`. An ordered column has its missing values last in ordering 0, and first in ordering 1."""
        self.list_bins(cells, column)
        order = self.order
        if self.levels_per_bin[column] > 0:
            for i in range(self.n_present):
                cell = cells[order[i] * self.width :]
                self.keys[order[i]] = cell[SUMS + ordering] / cell[WEIGHT]
            self.sort_bins()
        elif ordering == 1:
            for i in range(self.n_present - 1, 0, -1):
                order[i] = order[i - 1]
            order[0] = 0

    @inline
    def level_price(self, column: int, total: Floats) -> float:
        """As in CART, each level past two must earn a multiple of what a random split gains."""
        n_rows = greater(total[COUNT], 1.0)
        n_levels = lesser(self.n_present * self.levels_per_bin[column], n_rows)
        if n_levels <= 2:
            return 0.0
        return self.level_penalty * (n_levels - 2) * scatter_of(total) / n_rows

    @inline
    def start_scores(self, cells: Floats, column: int, total: Floats) -> None:
        """Start each cut at what the node gives up by being split, or at -inf if the cut is not allowed."""
        scores = self.scores
        start = -score_of(total) - self.level_price(column, total)
        for cut in range(self.n_present - 1):
            scores[cut] = start
        if self.levels_per_bin[column] == 0 and self.order[0] == 0:
            scores[0] = -math.inf  # Missing values that go alone go right.
        if self.directions[column] != 0:
            self.forbid_reversals(cells, self.directions[column], total)

    @kernel
    def forbid_reversals(self, cells: Floats, direction: int, total: Floats) -> None:
        mean = total[SUMS] / total[WEIGHT]
        left_excess = 0.0
        for cut in range(self.n_present - 1):
            cell = cells[self.order[cut] * self.width :]
            left_excess += cell[SUMS] - mean * cell[WEIGHT]
            if left_excess * direction > 0:
                self.scores[cut] = -math.inf

    @inline
    def add_scores(self, cells: Floats, side: int) -> None:
        """Add to each cut the score of a leaf that gets the bins of `cells` on one side of it."""
        order = self.order
        scores = self.scores
        running = self.running
        width = self.width
        n_fields = self.n_fields
        min_leaf = self.min_leaf
        n_cuts = self.n_present - 1
        count = 0.0
        weight = 0.0
        first_sum = 0.0  # Most labels have one component, whose sum then stays in a register.
        for field in range(SUMS + 1, n_fields):
            running[field] = 0.0
        for step in range(n_cuts):
            cut = step if side == LEFT else n_cuts - 1 - step
            cell = cells[order[cut + side] * width :]
            count += cell[COUNT]
            weight += cell[WEIGHT]
            first_sum += cell[SUMS]
            squares = first_sum * first_sum
            if n_fields > SUMS + 1:
                for field in range(SUMS + 1, n_fields):
                    running[field] += cell[field]
                    squares += running[field] * running[field]
            if count >= min_leaf:
                scores[cut] += squares / weight
            else:
                scores[cut] = -math.inf

    @inline
    def score_cuts(self, cells: Floats, column: int, total: Floats) -> None:
        """Set `scores` to the gain of each cut of `order` into two leaves."""
        self.start_scores(cells, column, total)
        self.add_scores(cells, LEFT)
        self.add_scores(cells, RIGHT)

    @inline
    def best_cut(self, need: float) -> int:
        """The first cut with the highest score above `need`, or -1."""
        scores = self.scores
        best = -1
        for cut in range(self.n_present - 1):
            if scores[cut] > need:
                need = scores[cut]
                best = cut
        return best

    @kernel
    def mask_of(self, cells: Floats, column: int, cut: int) -> int:
        """Levels and missing values that the node lacks go to the heavier side, as they do in prediction."""
        mask = 0
        absent = ALL_BINS
        right_excess = 0.0
        for i in range(self.n_present):
            bin_ = self.order[i]
            absent ^= 1 << bin_
            if i > cut:
                mask |= 1 << bin_
                right_excess += cells[bin_ * self.width + WEIGHT]
            else:
                right_excess -= cells[bin_ * self.width + WEIGHT]
        if self.levels_per_bin[column] == 0:
            absent &= MISSING_BIT
            if self.order[cut + 1] != 0:
                middle = (self.order[cut] + self.order[cut + 1] + 1) // 2
                mask |= (ALL_BINS >> middle) << middle
        if right_excess > 0:
            mask |= absent
        return mask
