"""Turns a sketch into a tree on the real rows: exact cuts, and the rows' own counts and rates."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.pruning import Path
from treejit.learners.small.kernels.scanner import MASK_BITS
from treejit.learners.small.kernels.sketches import LEAF
from treejit.learners.small.lesson import BinnedLesson
from treejit.learners.small.sketch import Sketch, subtrees
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.figures import node_figures, over_subtrees
from treejit.tree.flat import LEAF_FIELDS, NO_BRANCH, Tree
from treejit.tree.routing import keys_of

ROUNDING = 1e-9
LEVEL_MARGIN = 2.5  # In standard errors.
LEAST_ALPHA = 1e-12  # As a share of the root's impurity. A split that gains less sets no real rows apart.


@dataclass
class Node:
    """A leaf, or a split with either `edges` and a `cut`, or `levels_right`."""

    value: np.ndarray  # The mean label.
    children: tuple["Node", ...] = ()
    feature: int = LEAF
    missing_right: bool = False
    edges: np.ndarray | None = None
    cut: int = 0
    levels_right: np.ndarray | None = None  # By code.

    def goes_right(self, keys: np.ndarray) -> np.ndarray:
        known = keys > self.cut if self.levels_right is None else self.levels_right[keys.clip(0)]
        return np.where(keys == MISSING, self.missing_right, known)


class Placer:
    """`labels` and `weights` have a row for each of `features`."""

    def __init__(self, features: Features, labels: np.ndarray, weights: np.ndarray, min_leaf: int) -> None:
        self.features = features
        self.labels = labels
        self.weights = weights
        self.min_leaf = min_leaf

    def place(self, sketch: Sketch, lesson: BinnedLesson) -> tuple[Tree, np.ndarray]:
        """The splits, without statistics, and each row's leaf."""
        rows = np.arange(self.features.n_rows)
        self.records: list[dict[str, float]] = []  # In preorder, as are the next two.
        self.children: list[list[int]] = []
        self.levels: list[np.ndarray] = []
        self.leaves = np.empty(len(rows), np.int64)
        self._write(self._node(sketch, lesson, rows, self.labels[0]), rows)
        n_nodes = len(self.records)
        fields = {name: np.array([record[name] for record in self.records]) for name in LEAF_FIELDS}
        for name in ("feature", "n_children", "missing", "n_levels"):
            fields[name] = fields[name].astype(np.int32)
        level_code, level_branch = np.concatenate([np.empty((2, 0), np.int32), *self.levels], axis=1).astype(np.int32)
        loose = Tree(
            **fields,
            level_code=level_code,
            level_branch=level_branch,
            value=np.zeros((n_nodes, 1)),
            n_samples=np.zeros(n_nodes, np.int64),
            weight=np.ones(n_nodes),
            impurity=np.zeros(n_nodes),
            unshrunk=np.empty((n_nodes, 0)),
        )
        links = 2 * np.arange(n_nodes), loose.n_children, np.array(self.children).ravel()
        return loose.relinked(*links), np.argsort(loose.order_from(*links))[self.leaves]

    def _keys(self, node: Node, rows: np.ndarray) -> np.ndarray:
        return keys_of(self.features.stored[node.feature], rows)

    def _node(self, sketch: Sketch, lesson: BinnedLesson, rows: np.ndarray, fallback: np.ndarray) -> Node:
        """The sketch in keys. A leaf that no real row reaches has the value `fallback`."""
        column = int(sketch[0]["column"])
        if column == LEAF:
            weights = self.weights[rows]
            return Node(weights @ self.labels[rows] / weights.sum() if len(rows) else fallback)
        mask = int(sketch[0]["mask"])
        node = Node(fallback, feature=int(lesson.order[column]), missing_right=bool(mask & 1))
        if column in lesson.level_bins:
            node.levels_right = (mask >> lesson.level_bins[column]) & 1 == 1
        else:
            node.edges = lesson.edges[column]
            is_right = (mask >> np.arange(2, len(node.edges) + 2)) & 1 == 1  # The bin above each edge.
            node.cut = int(node.edges[is_right].min(initial=LARGEST))
        right = node.goes_right(self._keys(node, rows))
        sides = zip(subtrees(sketch), (rows[~right], rows[right]), strict=True)
        node.children = tuple(self._node(below, lesson, own, fallback) for below, own in sides)
        return node

    def _errors(self, node: Node, rows: np.ndarray) -> np.ndarray:
        """Each row's squared error in a subtree."""
        if not node.children or not len(rows):
            return self.weights[rows] * np.square(self.labels[rows] - node.value).sum(axis=1)
        right = node.goes_right(self._keys(node, rows))
        errors = np.empty(len(rows))
        errors[~right] = self._errors(node.children[0], rows[~right])
        errors[right] = self._errors(node.children[1], rows[right])
        return errors

    def _exact_cut(self, node: Node, rows: np.ndarray, keys: np.ndarray) -> int:
        """The best cut within the bins on either side of the node's, with the subtrees held fixed."""
        assert node.edges is not None
        is_left = (keys <= node.cut) & (keys != MISSING)
        is_right = keys > node.cut
        if not is_left.any() or not is_right.any():
            return node.cut
        bounds = np.concatenate([[MISSING], node.edges, [LARGEST]])
        low = bounds[bounds.searchsorted(keys[is_left].max()) - 1]
        high = bounds[bounds.searchsorted(keys[is_right].min())]
        is_near = (keys > low) & (keys <= high)
        distinct, places, counts = np.unique(keys[is_near], return_inverse=True, return_counts=True)
        if len(distinct) == 2:
            return node.cut
        on_left, on_right = (self._errors(child, rows[is_near]) for child in node.children)
        cuts = np.append(low, distinct)
        errors = np.append(0, np.bincount(places, on_left - on_right).cumsum())
        n_left = np.count_nonzero(~node.goes_right(keys[~is_near])) + np.append(0, counts.cumsum())
        smaller = np.minimum(n_left, len(rows) - n_left)
        errors[(smaller > 0) & (smaller < self.min_leaf)] = np.inf  # An empty side drops the split.
        present = cuts.searchsorted(node.cut, side="right") - 1
        is_best = errors <= errors.min() + ROUNDING * (on_left + on_right).sum()
        return node.cut if is_best[present] else int(cuts[is_best.argmax()])

    def _exact_levels(self, node: Node, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Levels that shared a bin went to one side. Move those whose own rows clearly prefer the other."""
        assert node.levels_right is not None
        is_known = keys != MISSING
        on_left, on_right = (self._errors(child, rows[is_known]) for child in node.children)
        savings = on_left - on_right
        sums, squares = (np.bincount(keys[is_known], own, len(node.levels_right)) for own in (savings, savings**2))
        return np.where(np.abs(sums) > LEVEL_MARGIN * np.sqrt(squares), sums > 0, node.levels_right)

    def _write(self, node: Node, rows: np.ndarray) -> int:
        """Record a subtree, and return its root's place."""
        place = len(self.records)
        if not node.children:
            self.records.append(dict(LEAF_FIELDS))
            self.children.append([0, 0])
            self.leaves[rows] = place
            return place
        keys = self._keys(node, rows)
        if node.edges is not None:
            node.cut = self._exact_cut(node, rows, keys)
        elif node.levels_right is not None and len(node.levels_right) >= MASK_BITS:
            node.levels_right = self._exact_levels(node, rows, keys)
        right = node.goes_right(keys)
        n_right = np.count_nonzero(right)
        if min(n_right, len(rows) - n_right) < self.min_leaf:
            return self._write(node.children[int(2 * n_right > len(rows))], rows)
        is_known = keys != MISSING
        if node.edges is not None and not (is_known & ~right).any():  # Missing values that go alone go right.
            node = replace(node, children=node.children[::-1], cut=LARGEST, missing_right=True)
            right = ~right
        record = LEAF_FIELDS | {"feature": node.feature, "n_children": 2}
        record["missing"] = NO_BRANCH if is_known.all() else int(node.missing_right)
        self.records.append(record | self._test(node, keys[is_known], right[is_known]))
        self.children.append([])
        self.children[place] = [self._write(node.children[0], rows[~right]), self._write(node.children[1], rows[right])]
        return place

    def _test(self, node: Node, keys: np.ndarray, right: np.ndarray) -> dict[str, float]:
        """A split's fields, from its rows' known values: the levels that they have, or a cut between two of them."""
        if node.levels_right is not None:
            codes = np.flatnonzero(np.bincount(keys))
            self.levels.append(np.stack([codes, node.levels_right[codes]]))
            return {"n_levels": len(codes)}
        if not right.any():
            return {"cut": LARGEST, "threshold": np.inf}
        column = self.features.schema.columns[node.feature]
        cut = column.cut_between(keys[~right].max(keepdims=True), keys[right].min(keepdims=True))
        return {"cut": cut[0], "threshold": column.as_floats(cut)[0]}


def described(tree: Tree, leaves: np.ndarray, target: Target, shares: np.ndarray | None = None) -> Tree:
    """The tree with the statistics of its rows, less the splits that gain nothing on them.
    `shares` are (rows, classes) probabilities that stand in for the target's labels."""
    figures = node_figures(tree, leaves, target)
    value = figures.value
    if shares is not None:
        weighted = shares if target.weights is None else shares * target.weights[:, None]
        sums = np.column_stack([np.bincount(leaves, column, tree.node_count) for column in weighted.T])
        sums = over_subtrees(tree, sums)
        value = sums / sums.sum(axis=1, keepdims=True)
    impurity = (value * (1 - value)).sum(axis=1) if figures.variance is None else figures.variance
    gain = np.maximum(tree.falls(figures.weight * impurity), 0)
    tree = replace(tree, value=value, n_samples=figures.n_samples, weight=figures.weight, impurity=impurity, gain=gain)
    return Path(tree).at_alpha(LEAST_ALPHA * impurity[0])
