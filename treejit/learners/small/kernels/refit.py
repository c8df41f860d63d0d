"""Chooses each split of a sketch anew, with the splits below it held fixed.

All of a node's rows are sent down its left subtree, and all down its right one. Each leaf gets a histogram of the
rows that would reach it. A cut's score is then the sum of the leaves' scores, each on its own side of the cut, so the
leaves' values follow the cut.
"""

import math

from treejit.learners.small.kernels.scanner import COUNT, LEFT, RIGHT, SUMS, WEIGHT, Scanner, score_of
from treejit.learners.small.kernels.sketches import LEAF, Split, subtree_end
from treejit.primitives.cells import accumulate, clear
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline, kernel

LEAST_RISE = 1e-6  # Above rounding, for labels of unit variance.


class Refitter(Struct):
    scanner: Scanner
    rows: Ints32  # In the order of the nodes that they reach.
    trial_rows: Ints32
    ranges: Buffer[Ints]  # By node: the start and stop of its `rows`.
    trial_ranges: Buffer[Ints]

    # The node in hand.
    histogram: Floats
    total: Floats
    leaf_cell: Floats
    leaf_histograms: Buffer[Floats]
    n_leaves: int
    n_left_leaves: int

    @inline
    def leaf_histogram(self, leaf: int) -> Floats:
        size = self.scanner.histogram_size
        return self.leaf_histograms.span()[leaf * size : (leaf + 1) * size]

    @inline
    def side_of_leaf(self, leaf: int) -> int:
        return LEFT if leaf < self.n_left_leaves else RIGHT

    @kernel
    def pass_down(self, sketch: Records[Split], node: int, rows: Ints32, ranges: Ints) -> None:
        """Divide a split's range of rows between its children."""
        start = ranges[2 * node]
        stop = ranges[2 * node + 1]
        middle = start + self.scanner.partition(rows[start:stop], sketch[node].column, sketch[node].mask)
        left = node + 1
        right = subtree_end(sketch, left)
        ranges[2 * left] = start
        ranges[2 * left + 1] = middle
        ranges[2 * right] = middle
        ranges[2 * right + 1] = stop

    @kernel
    def add_leaves(self, sketch: Records[Split], child: int, rows: Ints32) -> None:
        """Send all the rows down a child's subtree, and add a histogram for each of its leaves."""
        ranges = self.trial_ranges.resize(2 * len(sketch))
        ranges[2 * child] = 0
        ranges[2 * child + 1] = len(rows)
        for i in range(len(rows)):
            self.trial_rows[i] = rows[i]
        for node in range(child, subtree_end(sketch, child)):
            if sketch[node].column == LEAF:
                histogram = self.leaf_histograms.extend(self.scanner.histogram_size)
                self.scanner.fill(self.trial_rows[ranges[2 * node] : ranges[2 * node + 1]], histogram)
                self.n_leaves += 1
            else:
                self.pass_down(sketch, node, self.trial_rows, ranges)

    @kernel
    def take_node(self, sketch: Records[Split], node: int, rows: Ints32) -> None:
        self.leaf_histograms.resize(0)
        self.n_leaves = 0
        self.add_leaves(sketch, node + 1, rows)
        self.n_left_leaves = self.n_leaves
        self.add_leaves(sketch, subtree_end(sketch, node + 1), rows)
        clear(self.histogram)
        for leaf in range(self.n_left_leaves):
            accumulate(self.histogram, self.leaf_histogram(leaf), 1.0)
        self.scanner.sum_side(self.histogram, 0, 0, LEFT, self.total)

    @inline
    def present_cell(self, leaf: int, split: Split) -> Floats:
        """The sums of the rows that reach a leaf under the node's present split."""
        side = self.side_of_leaf(leaf)
        self.scanner.sum_side(self.leaf_histogram(leaf), split.column, split.mask, side, self.leaf_cell)
        return self.leaf_cell

    @kernel
    def present_score(self, split: Split) -> float:
        scanner = self.scanner
        scanner.list_bins(scanner.column_cells(self.histogram, split.column), split.column)
        score = -score_of(self.total) - scanner.level_price(split.column, self.total)
        for leaf in range(self.n_leaves):
            cell = self.present_cell(leaf, split)
            if cell[COUNT] < scanner.min_leaf:
                return -math.inf
            score += score_of(cell)
        return score

    @kernel
    def arrange_levels(self, column: int, split: Split) -> None:
        """Order levels by what their rows would save on the right, if the leaves kept their present values."""
        scanner = self.scanner
        cells = scanner.column_cells(self.histogram, column)
        scanner.list_bins(cells, column)
        clear(scanner.keys)
        for leaf in range(self.n_leaves):
            present = self.present_cell(leaf, split)
            if present[WEIGHT] == 0:
                continue
            sign = -1.0 if self.side_of_leaf(leaf) == LEFT else 1.0
            own_cells = scanner.column_cells(self.leaf_histogram(leaf), column)
            for i in range(scanner.n_present):
                bin_ = scanner.order[i]
                cell = own_cells[bin_ * scanner.width :]
                saving = 0.0
                for field in range(SUMS, scanner.n_fields):
                    value = present[field] / present[WEIGHT]
                    saving += value * (2 * cell[field] - value * cell[WEIGHT])
                scanner.keys[bin_] += sign * saving / cells[bin_ * scanner.width + WEIGHT]
        scanner.sort_bins()

    @kernel
    def improve(self, split: Split) -> bool:
        """Replace the split of the node in hand, if another is better."""
        scanner = self.scanner
        need = self.present_score(split) + LEAST_RISE
        best_column = LEAF
        best_mask = 0
        for column in range(scanner.n_columns):
            cells = scanner.column_cells(self.histogram, column)
            has_levels = scanner.levels_per_bin[column] > 0
            n_orderings = 1 if has_levels else scanner.count_orderings(cells, column)
            for ordering in range(n_orderings):
                if has_levels:
                    self.arrange_levels(column, split)
                else:
                    scanner.arrange(cells, column, ordering)
                scanner.start_scores(cells, column, self.total)
                for leaf in range(self.n_leaves):
                    scanner.add_scores(scanner.column_cells(self.leaf_histogram(leaf), column), self.side_of_leaf(leaf))
                cut = scanner.best_cut(need)
                if cut >= 0:
                    need = scanner.scores[cut] + LEAST_RISE
                    best_column = column
                    best_mask = scanner.mask_of(cells, column, cut)
        if best_column == LEAF:
            return False
        split.set(best_column, best_mask, 0.0)
        return True


@entry
def refit_splits(refitter: Refitter, rows: Ints32, sketch: Records[Split]) -> int:
    """Refit each split once, from the root down. Returns how many changed. Their gains are then out of date."""
    ranges = refitter.ranges.resize(2 * len(sketch))
    ranges[0] = 0
    ranges[1] = len(rows)
    for i in range(len(rows)):
        refitter.rows[i] = rows[i]
    n_changed = 0
    for node in range(len(sketch)):
        if sketch[node].column == LEAF:
            continue
        if ranges[2 * node] < ranges[2 * node + 1]:
            refitter.take_node(sketch, node, refitter.rows[ranges[2 * node] : ranges[2 * node + 1]])
            n_changed += refitter.improve(sketch[node])
        refitter.pass_down(sketch, node, refitter.rows, ranges)
    return n_changed


@entry
def partition_rows(scanner: Scanner, rows: Ints32, column: int, mask: int) -> int:
    return scanner.partition(rows, column, mask)
