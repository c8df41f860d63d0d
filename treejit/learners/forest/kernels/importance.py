"""Scores a tree's splits on rows that it did not grow on.

A split earns the covariance, over those rows, between their targets and the step that the split gives them. On the
training rows that would be its squared-error gain. On others, a split that fitted noise earns 0 on average.
"""

from treejit.predict.kernels.plan import CUT_WORDS, cut_set
from treejit.predict.kernels.walk import Walker
from treejit.primitives.binning import MOST_LEVELS, Bins
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.primitives.keys import Columns
from treejit.runtime import Buffer, Floats, Ints, Ints32, Struct, entry, inline
from treejit.runtime.intrinsics import as_bytes, lesser, shift_right

ROWS_ABREAST = 256  # They walk in step, so that the processor overlaps their cache misses.
STEPS_PER_PASS = 4  # Between two looks for rows that have reached a leaf.


class SplitScorer(Struct):
    """Rows walk on their bins, which lie together and are all read alike."""

    # Two-way trees, end to end.
    walker: Walker  # Without its steps.
    first_child: Ints
    cut: Ints

    # Two words for each node of the tree in hand: pack(its first child, its set), and its column's `Bins.place_of`.
    # A set starts in `sets`, and has a bit for each bin that goes right. A leaf is its own child, and so is a split on
    # levels that have no bins.
    steps: Buffer[Ints]
    sets: Buffer[Ints]  # Those of all cuts, as in a prediction's plan, then an empty one, and then the tree's own.
    n_shared_words: int

    bins: Bins
    columns: Columns
    n_levels: Ints  # By column.
    column_of: Ints  # By feature.
    targets: Floats  # By row: a number, or a class's code.
    weights: Floats  # By row. Empty if all weigh 1.
    width: int  # The number of classes, or 1 for numbers.
    values: Floats  # By node and class, as in the tree.
    feature: Ints32  # By node.
    sums: Floats  # By node: the weight of the scored rows in it, and their weighted targets by class. Starts as 0.

    @inline
    def write_steps(self, root: int, stop: int) -> None:
        steps = self.steps.resize(2 * (stop - root))
        self.sets.resize(self.n_shared_words)
        for node in range(root, stop):
            step = pack(node - root, self.n_shared_words - CUT_WORDS)
            place = 0
            if self.feature[node] >= 0:
                column = self.column_of[self.feature[node]]
                place = self.bins.place_of(column)
                if self.n_levels[column] <= MOST_LEVELS:
                    step = pack(self.first_child[node] - root, self.set_of(node, column))
            steps[2 * (node - root)] = step
            steps[2 * (node - root) + 1] = place

    @inline
    def set_of(self, node: int, column: int) -> int:
        walker = self.walker
        if not self.n_levels[column]:
            return cut_set(walker.missing[node], self.bins.bin_of_key(column, self.cut[node]))
        start = len(self.sets)
        default = walker.default[node]
        bits = self.sets.extend((self.n_levels[column] >> 6) + 1)
        for word in range(len(bits)):
            bits[word] = -default
        bits[0] ^= walker.missing[node] ^ default
        for i in range(walker.level_start[node], walker.level_start[node + 1]):
            own_bin = walker.level_code[i] + 1
            bits[own_bin >> 6] ^= (walker.level_branch[i] ^ default) << (own_bin & 63)
        return start

    @inline
    def add_rows(self, root: int, rows: Ints, nodes: Ints) -> None:
        """Add each row to its leaf's sums. Overwrites both spans."""
        steps = self.steps.span()
        sets = self.sets.span()
        codes = as_bytes(self.bins.words)
        stride = 8 * self.bins.tile
        for i in range(len(rows)):
            nodes[i] = 0
        while len(rows):
            for _ in range(STEPS_PER_PASS):
                for i in range(len(rows)):
                    step = steps[2 * nodes[i]]
                    code = codes[steps[2 * nodes[i] + 1] + rows[i] * stride]
                    nodes[i] = slot_of(step) + (shift_right(sets[payload_of(step) + (code >> 6)], code & 63) & 1)
            n_moving = 0
            for i in range(len(rows)):
                node = nodes[i]
                if slot_of(steps[2 * node]) == node:
                    feature = self.feature[root + node]
                    if feature < 0:
                        self.add_row(rows[i], root + node)
                        continue
                    key = self.columns.key(self.column_of[feature], rows[i])
                    node = self.first_child[root + node] - root + self.walker.branch(root + node, key)
                rows[n_moving] = rows[i]
                nodes[n_moving] = node
                n_moving += 1
            rows = rows[:n_moving]

    @inline
    def add_row(self, row: int, leaf: int) -> None:
        weight = self.weights[row] if len(self.weights) else 1.0
        sums = self.sums[leaf * (1 + self.width) :]
        sums[0] += weight
        if self.width == 1:
            sums[1] += weight * (self.targets[row] - self.values[0])  # Centred, to keep the digits that differ.
        else:
            sums[1 + int(self.targets[row])] += weight

    @inline
    def score_split(self, node: int, gains: Floats) -> None:
        """Sums the children into the node, and credits its feature in `gains`."""
        width = self.width
        child = self.first_child[node]
        own = self.sums[node * (1 + width) :]
        left = self.sums[child * (1 + width) :]
        right = self.sums[(child + 1) * (1 + width) :]
        for field in range(1 + width):
            own[field] = left[field] + right[field]
        if left[0] == 0 or right[0] == 0:
            return
        for field in range(width):
            step = self.values[child * width + field] - self.values[(child + 1) * width + field]
            contrast = left[1 + field] * right[0] - right[1 + field] * left[0]
            gains[self.feature[node]] += step * contrast / own[0]

    @inline
    def score_tree(self, root: int, stop: int, rows: Ints, gains: Floats, scratch: Ints) -> None:
        """Add to `gains`, by feature, what the tree whose nodes run from `root` to `stop` earns on these rows."""
        self.write_steps(root, stop)
        for first in range(0, len(rows), ROWS_ABREAST):
            self.add_rows(root, rows[first : lesser(first + ROWS_ABREAST, len(rows))], scratch)
        for node in range(stop - 1, root - 1, -1):
            if self.feature[node] >= 0:
                self.score_split(node, gains)


class SeveralScorer(SplitScorer):
    """Its `targets` are by row and target, and `width` is the number of all targets' fields."""

    starts: Ints  # By target: its first field. Then `width`.
    has_labels: bool

    @inline
    def add_row(self, row: int, leaf: int) -> None:
        weight = self.weights[row] if len(self.weights) else 1.0
        n_targets = len(self.starts) - 1
        sums = self.sums[leaf * (1 + self.width) :]
        sums[0] += weight
        for which in range(n_targets):
            y = self.targets[row * n_targets + which]
            if self.has_labels:
                sums[1 + self.starts[which] + int(y)] += weight
            else:
                sums[1 + which] += weight * (y - self.values[which])


@entry
def score_trees(
    scorer: SplitScorer, node_starts: Ints, row_starts: Ints, rows: Ints, gains: Floats, scratch: Ints
) -> None:
    """Score each tree on its own run of `rows`. Both lists of starts are by tree, and close with an end.

    `gains` is by tree and feature, and `scratch` has ROWS_ABREAST places. `rows` is overwritten."""
    for tree in range(len(row_starts) - 1):
        own_rows = rows[row_starts[tree] : row_starts[tree + 1]]
        own_gains = gains[tree * scorer.columns.n_columns :]
        scorer.score_tree(node_starts[tree], node_starts[tree + 1], own_rows, own_gains, scratch)
