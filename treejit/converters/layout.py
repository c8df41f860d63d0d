"""Lays a foreign model's trees end to end, in breadth-first order. Their links are checked before any is followed."""

from dataclasses import fields, replace

import numpy as np

from treejit.converters.foreign import NO_CHILD, NO_SUBSET, ForeignModel, ForeignTree, Refusal
from treejit.export.checks import require
from treejit.tree.flat import offsets

MOST_DEPTH = 100_000
MOST_COPIED_NODES = 2**23

# For each array of a ForeignTree: its type, and what fills it where a reader leaves it out.
ARRAYS = {
    "left": (np.int64, None),
    "right": (np.int64, None),
    "feature": (np.int64, None),
    "threshold": (np.float64, None),
    "missing_right": (bool, None),
    "value": (np.float64, None),
    "weight": (np.float64, 0),
    "n_samples": (np.float64, 0),
    "gain": (np.float64, 0),
    "impurity": (np.float64, 0),
    "subset": (np.int64, NO_SUBSET),
    "has_blanks": (bool, False),
}

Nodes = dict[str, np.ndarray]  # Those arrays, for all trees.


def lay_out(model: ForeignModel) -> Nodes:
    trees = _one_value_each(model.trees) if model.kind == "boosting" else model.trees
    nodes, roots = _joined(trees)
    is_split = nodes["left"] != NO_CHILD
    require(~is_split | ((nodes["feature"] >= 0) & (nodes["feature"] < model.n_columns)), "features")
    require(~is_split | ((nodes["subset"] >= NO_SUBSET) & (nodes["subset"] < len(model.subsets))), "levels")
    require(~is_split | (nodes["subset"] != NO_SUBSET) | ~np.isnan(nodes["threshold"]), "thresholds")
    most_nodes = len(is_split) + MOST_COPIED_NODES
    nodes["part"] = np.ones(len(is_split))
    nodes = _around_blanks(nodes, *model.blanks)
    order, parts = _breadth_first(nodes, roots, most_nodes)
    nodes = {name: array[order] for name, array in nodes.items()}
    for name in ("weight", "n_samples", "gain"):
        nodes[name] *= parts
    return nodes


def _one_value_each(trees: list[ForeignTree]) -> list[ForeignTree]:
    """A tree with a value for each class becomes a tree for each class."""
    return [replace(tree, value=values[:, None]) for tree in trees for values in tree.value.T]


def _joined(trees: list[ForeignTree]) -> tuple[Nodes, np.ndarray]:
    """All nodes, with children counted from the first, and the roots."""
    sizes = np.array([len(tree.left) for tree in trees], np.int64)
    require(len(trees) > 0 and sizes.min() > 0, "trees")
    nodes = {}
    for field in fields(ForeignTree):
        dtype, filler = ARRAYS[field.name]
        arrays = [getattr(tree, field.name) for tree in trees]
        arrays = [np.full(size, filler) if array is None else array for array, size in zip(arrays, sizes, strict=True)]
        require([len(array) for array in arrays] == sizes, "arrays")
        nodes[field.name] = np.concatenate(arrays).astype(dtype, copy=False)
        require(nodes[field.name].ndim == 1 + (field.name == "value"), "arrays")
    roots = offsets(sizes)[:-1]
    is_split = nodes["left"] != NO_CHILD
    for side in ("left", "right"):
        require(~is_split | ((nodes[side] > 0) & (nodes[side] < sizes.repeat(sizes))), "children")
        nodes[side] = np.where(is_split, nodes[side] + roots.repeat(sizes), NO_CHILD)
    # With one parent at most, and none for a root, no cycle can be reached.
    require(np.bincount(np.append(nodes["left"][is_split], nodes["right"][is_split])) <= 1, "children")
    return nodes, roots


def _around_blanks(nodes: Nodes, low: float, high: float) -> Nodes:
    """Make the numbers in (low, high] go the way of missing values, at the splits that ask for it.

    Where they would not, the branch changes three times along the number line: at `low`, at `high` and at the
    threshold. So the split cuts at the middle one, and two new splits below it cut at the others. Both have the old
    children, and give them half of the weight, which leaves SHAP values as they were.
    """
    asks = (nodes["left"] != NO_CHILD) & (nodes["subset"] == NO_SUBSET) & nodes["has_blanks"]
    splits = np.flatnonzero(asks & ((nodes["threshold"] <= low) != nodes["missing_right"]))
    cuts = np.sort(np.broadcast_arrays(nodes["threshold"][splits], low, high), axis=0)
    # Two changes at one place are none.
    is_plain = (cuts[0] == cuts[1]) | (cuts[1] == cuts[2])
    nodes["threshold"][splits] = np.where(is_plain, np.where(cuts[0] == cuts[1], cuts[2], cuts[0]), cuts[1])
    splits = splits[~is_plain]
    if not len(splits):
        return nodes
    added = {name: array[np.tile(splits, 2)] for name, array in nodes.items()}
    added["threshold"] = cuts[::2, ~is_plain].ravel()
    added["part"][:] = 0.5
    added["gain"][:] = 0
    nodes["left"][splits] = len(asks) + np.arange(len(splits))
    nodes["right"][splits] = nodes["left"][splits] + len(splits)
    return {name: np.concatenate([array, added[name]]) for name, array in nodes.items()}


def _breadth_first(nodes: Nodes, roots: np.ndarray, most_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes tree by tree, and the part of its weight that each has. One with two parents is listed under each."""
    children = np.stack([nodes["left"], nodes["right"]], axis=1)
    depths = [(roots, np.arange(len(roots)), np.ones(len(roots)))]  # For each depth: nodes, their trees and parts.
    n_listed = 0
    while len(depths[-1][0]):
        members, trees, parts = depths[-1]
        n_listed += len(members)
        if n_listed > most_nodes:
            raise Refusal(
                f"it takes a number for missing, and saying so by cuts alone would add over {MOST_COPIED_NODES:,} "
                "nodes. Fit it on NaN in that number's place, without zero_as_missing or missing="
            )
        if len(depths) > MOST_DEPTH:
            raise Refusal(f"a tree is deeper than the limit of {MOST_DEPTH:,} levels")
        is_split = nodes["left"][members] != NO_CHILD
        splits = members[is_split]
        below = children[splits].ravel()
        depths.append((below, trees[is_split].repeat(2), parts[is_split].repeat(2) * nodes["part"][below]))
    members, trees, parts = map(np.concatenate, zip(*depths, strict=True))
    by_tree = trees.argsort(kind="stable")
    return members[by_tree], parts[by_tree]
