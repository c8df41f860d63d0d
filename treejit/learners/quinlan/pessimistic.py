"""C4.5's two kinds of pruning."""

from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import entr

from treejit.data.targets import Target
from treejit.grow.kernels.records import NONE
from treejit.learners.quinlan.kernels.pessimistic import Pruner, list_links, prune
from treejit.primitives.keys import Columns
from treejit.primitives.sorting import Sorter
from treejit.primitives.topology import add_to_ancestors
from treejit.tree.flat import LEAF_FIELDS, Tree, spans

USEFUL = 1e-3  # Training errors that a subtree must save.
ROWS_PER_CALL = 5_000_000  # Bounds the wait for Ctrl-C.


def collapse_useless(tree: Tree) -> Tree:
    """Make a leaf of each subtree that has as many training errors as its root alone."""
    errors = tree.weight * (1 - tree.value.max(axis=1))
    saved = tree.falls(errors)
    add_to_ancestors(tree.parent, saved)
    return tree.collapsed(saved <= USEFUL)


def prune_pessimistically(
    tree: Tree, columns: Columns, target: Target, rows: np.ndarray | None, confidence: float
) -> Tree:
    """`columns` holds every feature, in order."""
    pruner = Pruner(
        columns=columns,
        sorter=Sorter(),
        labels=target.values,
        n_classes=tree.value.shape[1],
        confidence=confidence,
        z=-NormalDist().inv_cdf(confidence),
        column=tree.feature,
        cut=tree.cut,
        n_levels=tree.n_levels,
        missing=tree.missing,
    )
    _link(pruner, tree)
    rows = np.arange(columns.n_rows) if rows is None else rows
    pruner.rows.resize(len(rows))[:] = rows
    pruner.weights.resize(len(rows))[:] = 1.0 if target.weights is None else target.weights[rows]
    pruner.row_labels.resize(len(rows))
    root: Any = pruner.visits.resize(1)
    root[:] = 0
    root["prunes"] = True
    root["size"] = len(rows)
    while not prune(pruner, ROWS_PER_CALL):
        pass
    return _unlink(pruner, tree)


def _link(pruner: Pruner, tree: Tree) -> None:
    """Give the pruner the tree as linked lists."""
    nodes = np.arange(tree.node_count)
    parent = tree.parent[1:]
    branch = nodes[1:] - tree.first_child[parent]
    labels = branch.copy()
    by_level = (tree.n_levels[parent] > 0) & (tree.missing[parent] == NONE)
    labels[by_level] = tree.level_code[(tree.level_start[parent] + branch)[by_level]]
    links: Any = pruner.links.resize(tree.node_count)
    links["label"][1:] = labels
    links["source"] = nodes
    links["next_sibling"][1:] = np.where(branch + 1 < tree.n_children[parent], nodes[1:] + 1, NONE)
    links["first_child"] = np.where(tree.n_children > 0, tree.first_child, NONE)
    pruner.counts.resize(tree.value.size)


def _unlink(pruner: Pruner, grown: Tree) -> Tree:
    """The pruner's linked lists as a flat tree."""
    order, n_children = np.empty((2, len(pruner.links)), np.int64)
    n_nodes = list_links(pruner, order, n_children)
    order = order[:n_nodes]
    n_children = n_children[:n_nodes].astype(np.int32)
    links: Any = np.asarray(pruner.links.span())[order]
    counts = pruner.counts.span().reshape(len(pruner.links), -1)[order]
    splits = {name: getattr(grown, name)[links["source"]] for name in LEAF_FIELDS}
    for name, blank in LEAF_FIELDS.items():
        splits[name][n_children == 0] = blank
    splits["n_children"] = n_children
    # A raised split may have gained branches, so its levels are read off its children.
    by_level = (splits["n_levels"] > 0) & (splits["missing"] == NONE)
    splits["n_levels"] = np.where(by_level, n_children, splits["n_levels"])
    kept = 0
    if splits["missing"][0] != NONE:  # A root that splits on missingness keeps its levels.
        kept = splits["n_levels"][0]
    level_code = np.append(grown.level_code[:kept], links["label"][1:][by_level.repeat(n_children)])
    level_branch = np.append(grown.level_branch[:kept], spans(np.zeros(n_nodes, np.int64), n_children * by_level))
    weight = counts.sum(axis=1)
    value = counts / weight[:, None]
    return Tree(
        **splits,
        level_code=level_code.astype(np.int32),
        level_branch=level_branch.astype(np.int32),
        value=value,
        n_samples=links["n_rows"].copy(),
        weight=weight,
        impurity=entr(value).sum(axis=1) / np.log(2),
        unshrunk=np.empty((n_nodes, 0)),
    )
