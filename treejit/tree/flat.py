"""The flat tree: one array for each field, one row for each node.

Nodes are in breadth-first order, so a node's children are adjacent and come after it:

    node      0      1      2      3      4
    children  (1,2)  (3,2)  (5,0)  (5,0)  (5,0)     first child, number of children

An ensemble is the same arrays with its trees end to end; the numbers of children tell where each one ends.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from treejit.primitives.topology import breadth_first, find_roots, heaviest_branches

LEAF = -1
NO_BRANCH = -1

LEVEL_FIELDS = ("level_code", "level_branch")


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    # What prediction reads.
    feature: np.ndarray  # The column's position in training, or LEAF.
    n_children: np.ndarray
    cut: np.ndarray  # The exact threshold as an int64 key: keys up to it take branch 0.
    missing: np.ndarray  # The branch that missing values learnt, or NO_BRANCH if training had none here.
    n_levels: np.ndarray  # How many entries of the next two arrays belong to the node; 0 for a cut.
    level_code: np.ndarray  # The levels that reached the node, ascending.
    level_branch: np.ndarray
    value: np.ndarray  # (nodes, classes) probabilities, or (nodes, 1) means.

    # Statistics.
    threshold: np.ndarray  # `cut` as a float; inf for "is missing", NaN for a leaf or a split on levels.
    n_samples: np.ndarray
    weight: np.ndarray
    impurity: np.ndarray
    gain: np.ndarray  # The split's fall in impurity, times the node's weight.
    unshrunk: np.ndarray  # `value` before shrinkage; without shrinkage it has no columns.

    def __repr__(self) -> str:
        return f"Tree({self.node_count} nodes, {self.n_leaves} leaves, depth {self.max_depth})"

    def __getstate__(self) -> dict[str, np.ndarray]:
        return self.arrays()

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.n_children == 0))

    @property
    def observed(self) -> np.ndarray:
        """The class shares or the mean of each node's training rows."""
        return self.unshrunk if self.unshrunk.size else self.value

    @cached_property
    def roots(self) -> np.ndarray:
        roots = np.empty(self.node_count, np.int64)
        return roots[: find_roots(self.n_children, roots)].copy()

    @cached_property
    def tree_sizes(self) -> np.ndarray:
        return np.append(self.roots[1:], self.node_count) - self.roots

    @cached_property
    def first_child(self) -> np.ndarray:
        return np.arange(1, len(self.roots) + 1).repeat(self.tree_sizes) + offsets(self.n_children)[:-1]

    @cached_property
    def children(self) -> np.ndarray:
        """(nodes, 2): the first child and the number of children."""
        return np.stack([self.first_child, self.n_children], axis=1)

    @cached_property
    def parent(self) -> np.ndarray:
        """-1 for a root."""
        parent, is_child = np.full(self.node_count, -1), np.ones(self.node_count, bool)
        is_child[self.roots] = False
        parent[is_child] = np.arange(self.node_count).repeat(self.n_children)
        return parent

    @cached_property
    def depth_starts(self) -> list[int]:
        """The first node at each depth, and then the number of nodes."""
        starts = [0, 1]
        while starts[-1] < self.node_count:
            starts.append(int(self.first_child[starts[-1]]))
        return starts

    @property
    def max_depth(self) -> int:
        return len(self.depth_starts) - 2

    @cached_property
    def depth(self) -> np.ndarray:
        return np.arange(self.max_depth + 1).repeat(np.diff(self.depth_starts))

    @cached_property
    def level_start(self) -> np.ndarray:
        return offsets(self.n_levels)

    @cached_property
    def default(self) -> np.ndarray:
        """The heaviest branch, which takes whatever training did not bring to the node."""
        default = np.empty(self.node_count, np.int32)
        heaviest_branches(self.first_child, self.n_children, self.weight, default)
        return default

    @cached_property
    def missing_branch(self) -> np.ndarray:
        return np.where(self.missing == NO_BRANCH, self.default, self.missing)

    @cached_property
    def features_used(self) -> np.ndarray:
        is_used = np.zeros(self.feature.max() + 2, bool)
        is_used[self.feature] = True  # A leaf marks the last.
        return np.flatnonzero(is_used[:-1])

    def children_of(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def over_children(self, by_node: np.ndarray) -> np.ndarray:
        """For each node, the sum of its children's figures."""
        return np.bincount(self.parent + 1, by_node, self.node_count + 1)[1:]

    def falls(self, by_node: np.ndarray) -> np.ndarray:
        """For each split, its figure less its children's; 0 for a leaf."""
        return np.where(self.n_children > 0, by_node - self.over_children(by_node), 0.0)

    def importances(self, n_features: int) -> np.ndarray:
        gains = np.bincount(self.feature + 1, self.gain, n_features + 1)[1:]
        return gains / gains.sum() if gains.any() else gains

    def collapsed(self, becomes_leaf: np.ndarray) -> "Tree":
        """The tree with the marked nodes made leaves."""
        return self.relinked(self.first_child, np.where(becomes_leaf, 0, self.n_children), np.arange(self.node_count))

    def order_from(self, first: np.ndarray, count: np.ndarray, children: np.ndarray, root: Any = 0) -> np.ndarray:
        """The nodes that `relinked` keeps, in their new order."""
        order = np.empty(self.node_count, np.int64)
        return order[: breadth_first(first, count.astype(np.int64), children, np.array(root, ndmin=1), order)]

    def relinked(self, first: np.ndarray, count: np.ndarray, children: np.ndarray, root: Any = 0) -> "Tree":
        """The tree in which a node's children are `children[first[node]:][:count[node]]`. This one's nodes may be in
        any order, and several roots give several trees."""
        order = self.order_from(first, count, children, root)
        is_split = count[order] > 0
        arrays = {name: array[order] for name, array in self.arrays().items() if name not in LEVEL_FIELDS}
        for name, blank in LEAF_FIELDS.items():
            arrays[name][~is_split] = blank
        levels = spans(self.level_start[order], arrays["n_levels"])
        return replace(self, **arrays, **{name: getattr(self, name)[levels] for name in LEVEL_FIELDS})


LEAF_FIELDS = {
    "feature": LEAF,
    "n_children": 0,
    "cut": 0,
    "missing": NO_BRANCH,
    "n_levels": 0,
    "threshold": np.nan,
    "gain": 0.0,
}


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and then where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges from each start, end to end."""
    ends = offsets(counts)
    return (starts - ends[:-1]).repeat(counts) + np.arange(ends[-1])
