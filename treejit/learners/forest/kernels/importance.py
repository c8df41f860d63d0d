"""Scores a tree's splits on rows that it did not grow on.

A split earns the covariance, over those rows, between their targets and the step that the split gives them. On the
training rows that would be its squared-error gain. On others, a split that fitted noise earns 0 on average.
"""

from treejit.predict.kernels.walk import Walker, column_in, first_child_in
from treejit.primitives.keys import Columns
from treejit.runtime import Floats, Ints, Ints32, Struct, entry, inline
from treejit.runtime.intrinsics import lesser

ROWS_ABREAST = 64  # They walk in step, so that the processor overlaps their cache misses.


class SplitScorer(Struct):
    walker: Walker  # Of two-way trees, end to end.
    columns: Columns
    targets: Floats  # By row: a number, or a class's code.
    weights: Floats  # By row. Empty if all weigh 1.
    width: int  # The number of classes, or 1 for numbers.
    values: Floats  # By node and class, as in the tree.
    feature: Ints32  # By node.
    sums: Floats  # By node: the weight of the scored rows in it, and their weighted targets by class. Starts as 0.

    @inline
    def find_leaves(self, root: int, rows: Ints, nodes: Ints, active: Ints) -> None:
        """Set `nodes[i]` to the leaf of `rows[i]`. `active` is scratch, for the `i` that are still on their way."""
        steps = self.walker.steps
        for i in range(len(rows)):
            nodes[i] = root
            active[i] = i
        n_active = len(rows)
        if self.feature[root] < 0:
            return
        while n_active:
            n_moving = 0
            for place in range(n_active):
                i = active[place]
                key = self.columns.key(column_in(steps[2 * nodes[i] + 1]), rows[i])
                node = self.walker.follow(steps, nodes[i], key)
                nodes[i] = node
                active[n_moving] = i
                n_moving += first_child_in(steps[2 * node + 1]) != node  # A leaf is its own first child.
            n_active = n_moving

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
        child = first_child_in(self.walker.steps[2 * node + 1])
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
        for first in range(0, len(rows), ROWS_ABREAST):
            abreast = rows[first : lesser(first + ROWS_ABREAST, len(rows))]
            self.find_leaves(root, abreast, scratch, scratch[ROWS_ABREAST:])
            for i in range(len(abreast)):
                self.add_row(abreast[i], scratch[i])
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

    `gains` is by tree and feature, and `scratch` has 2 * ROWS_ABREAST places."""
    for tree in range(len(row_starts) - 1):
        own_rows = rows[row_starts[tree] : row_starts[tree + 1]]
        own_gains = gains[tree * scorer.columns.n_columns :]
        scorer.score_tree(node_starts[tree], node_starts[tree + 1], own_rows, own_gains, scratch)
