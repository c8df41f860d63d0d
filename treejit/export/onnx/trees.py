"""Two-way trees as the TreeEnsemble operator of ai.onnx.ml 5.

The operator keeps splits and leaves in separate lists, and a leaf adds one number to one target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.export.onnx.graph import Graph
from treejit.export.onnx.inputs import Input
from treejit.tree.conditions import levels_by_branch
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree

AT_MOST = 0  # The operator's mode BRANCH_LEQ.
MEMBER = 6  # BRANCH_MEMBER.

# What stands for a level in a set. onnxruntime would turn sets of numbers up to 32 into bit masks, and then merge
# neighbouring splits whose leaves have equal weights, even if they add to different targets.
NO_VALUE = 62.0
MISSING_VALUE = 63.0
FIRST_CODE = 64.0


class TreeOperator:
    def __init__(self, graph: Graph, nodes: Tree, inputs: Sequence[Input]) -> None:
        """`nodes` has every cut that any call of `sums` will meet."""
        self.graph = graph
        self.inputs = inputs
        self.cuts = [np.unique(nodes.cut[nodes.feature == given.feature]) for given in inputs]
        columns = [self._column(given, cuts) for given, cuts in zip(inputs, self.cuts, strict=True)]
        self.table = graph.Transpose(graph.stacked(columns))

    def _column(self, given: Input, cuts: np.ndarray) -> str:
        graph = self.graph
        keys = given.keys(graph, cuts)
        if given.levels is None:
            return keys
        return graph.Where(graph.IsNaN(keys), MISSING_VALUE, graph.Add(keys, FIRST_CODE))

    def leaves(self, tree: Tree) -> str:
        """(rows, 1): the id of each row's leaf, as a double."""
        ids = np.arange(tree.node_count)
        return self.sums(tree, ids.astype(np.float64), np.zeros_like(ids), 1)

    def raw(self, ensemble: Ensemble) -> str:
        """(rows, outputs): the scaled sum of the leaves' values, without the base."""
        nodes, n_outputs = ensemble.nodes, len(ensemble.base)
        if nodes.value.shape[1] == 1:
            targets = (np.arange(len(ensemble)) % n_outputs).repeat(nodes.tree_sizes)
            return self.sums(nodes, nodes.value[:, 0] * ensemble.scale, targets, n_outputs)
        parts = [
            self.sums(layer, layer.value[:, 0] * ensemble.scale, layer.value[:, 1].astype(np.int64), n_outputs)
            for layer in _layers(nodes)
        ]
        return self.graph.Sum(*parts)

    def sums(self, nodes: Tree, weights: np.ndarray, targets: np.ndarray, n_targets: int) -> str:
        """Each leaf that a row reaches adds its weight to its target. Both arrays go by node."""
        is_leaf = nodes.n_children == 0
        is_split = ~is_leaf
        is_split[nodes.roots] = True  # A tree of one leaf is written as a split with that leaf on both sides.
        splits = np.flatnonzero(is_split)
        lone = splits[is_leaf[splits]]
        leaves = np.append(np.flatnonzero(is_leaf), lone)
        places = np.where(is_leaf, is_leaf.cumsum(), is_split.cumsum()) - 1  # Of each node in its own list.

        slots, thresholds, has_levels = self._tests(nodes)
        true_branch = np.where(has_levels, 1 - nodes.default, 0)  # Levels in no set take the default branch.
        own = np.arange(nodes.node_count)
        if_true = np.where(is_leaf, own, nodes.first_child + true_branch)[splits]
        if_false = np.where(is_leaf, own, nodes.first_child + 1 - true_branch)[splits]
        false_places = places[if_false]
        false_places[is_leaf[splits]] = np.arange(len(leaves) - len(lone), len(leaves))  # onnxruntime needs a copy.

        by_level = np.flatnonzero(has_levels).tolist()
        sets = [self._members(nodes, node, slots[node], true_branch[node]) for node in by_level]
        tensors = {
            "nodes_modes": np.where(has_levels[splits], MEMBER, AT_MOST).astype(np.uint8),
            "nodes_splits": thresholds[splits],
            "leaf_weights": weights[leaves],
        }
        if sets:
            tensors["membership_values"] = np.concatenate(sets)
        lists = {
            "tree_roots": np.searchsorted(splits, nodes.roots),
            "nodes_featureids": slots[splits],
            "nodes_missing_value_tracks_true": ((nodes.missing_branch == 0) & ~has_levels)[splits],
            "nodes_truenodeids": places[if_true],
            "nodes_trueleafs": is_leaf[if_true],
            "nodes_falsenodeids": false_places,
            "nodes_falseleafs": is_leaf[if_false],
            "leaf_targetids": targets[leaves],
        }
        return self.graph.tree_ensemble(self.table, n_targets, lists, tensors)

    def _tests(self, nodes: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each node: its column's place in the table, its threshold, and whether it splits by level."""
        slots = np.zeros(nodes.node_count, np.int64)
        thresholds = np.zeros(nodes.node_count)
        has_levels = np.zeros(nodes.node_count, bool)
        for slot, (given, cuts) in enumerate(zip(self.inputs, self.cuts, strict=True)):
            at = np.flatnonzero(nodes.feature == given.feature)
            slots[at] = slot
            thresholds[at] = given.thresholds(cuts)[np.searchsorted(cuts, nodes.cut[at])]
            has_levels[at] = given.levels is not None
        return slots, thresholds, has_levels

    def _members(self, nodes: Tree, node: int, slot: int, branch: int) -> np.ndarray:
        """The values that take the branch, and then the NaN that ends a set. A set cannot be empty."""
        column = self.inputs[slot].column
        assert isinstance(column, CategoryColumn)
        members = (levels_by_branch(nodes, column, node)[branch] + FIRST_CODE).tolist()
        if nodes.missing_branch[node] == branch:
            members.insert(0, MISSING_VALUE)
        return np.array([*(members or [NO_VALUE]), np.nan])


def _layers(nodes: Tree) -> Iterator[Tree]:
    """Trees whose leaves have several values, as copies whose `value` is (weight, target).

    Copy k has each leaf's k-th value that is not 0, and lacks the branches where no leaf has so many. Most leaves of a
    forest hold one class, so the later copies are small."""
    own = np.arange(nodes.node_count)
    remaining = (nodes.value != 0) & (nodes.n_children == 0)[:, None]
    is_needed = np.ones(nodes.node_count, bool)
    while is_needed.any():
        targets = remaining.argmax(axis=1)
        weights = np.where(remaining[own, targets], nodes.value[own, targets], 0.0)
        layer = replace(nodes, value=np.stack([weights, targets], axis=1), unshrunk=nodes.unshrunk[:, :0])
        n_children = np.where(is_needed, nodes.n_children, 0)
        yield layer.relinked(nodes.first_child, n_children, own, nodes.roots[is_needed[nodes.roots]])
        remaining[own, targets] = False
        is_needed = over_subtrees(nodes, remaining.any(axis=1)) > 0
