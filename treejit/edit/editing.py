"""Changes a flat tree: moves it to new data, grafts subtrees on, and regrows below them."""

from dataclasses import replace

import numpy as np
from scipy.special import entr, xlogy

from treejit.data.columns import CategoryColumn
from treejit.data.merging import former_codes
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.edit.monotonic import value_bounds
from treejit.edit.regrowth import grow_at
from treejit.grow.growth import Learner, Limits, best_first
from treejit.grow.medians import node_medians
from treejit.grow.pruning import Path, shrunk
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.figures import node_figures, over_subtrees
from treejit.tree.flat import LEAF_FIELDS, NO_BRANCH, Tree, offsets
from treejit.tree.routing import Flow, Router, level_places


def stump(n_values: int, levels: np.ndarray | None = None, branches: np.ndarray | None = None, **split: float) -> Tree:
    """One split with the given fields, and no statistics yet."""
    n_nodes, listed = 1 + int(split["n_children"]), np.empty(0) if levels is None else levels
    fields = {name: np.full(n_nodes, blank) for name, blank in LEAF_FIELDS.items()}
    for name, value in (split | {"n_levels": len(listed)}).items():
        fields[name][0] = value
    return Tree(
        **fields | {name: fields[name].astype(np.int32) for name in ("feature", "n_children", "missing", "n_levels")},
        level_code=listed.astype(np.int32),
        level_branch=(listed if branches is None else branches).astype(np.int32),
        value=np.zeros((n_nodes, n_values)),
        n_samples=np.zeros(n_nodes, np.int64),
        weight=np.ones(n_nodes),
        impurity=np.zeros(n_nodes),
        unshrunk=np.empty((n_nodes, 0)),
    )


def grafted(tree: Tree, subtrees: dict[int, Tree]) -> Tree:
    """The tree with some nodes, and all below them, replaced. No node before the first of them changes its id."""
    parts = [tree, *subtrees.values()]
    starts = offsets(np.array([part.node_count for part in parts]))
    loose = Tree(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in tree.arrays()})
    first = np.concatenate([part.first_child + start for part, start in zip(parts, starts, strict=False)])
    nodes = np.arange(loose.node_count)
    nodes[list(subtrees)] = starts[1:-1]
    return loose.relinked(first, loose.n_children, nodes, root=nodes[0])


def with_levels(tree: Tree, places: np.ndarray, branches: np.ndarray) -> Tree:
    """The tree that lists just these levels, given as node << 32 | code."""
    places, firsts = np.unique(places, return_index=True)
    return replace(
        tree,
        n_levels=np.bincount(places >> 32, minlength=tree.node_count).astype(np.int32),
        level_code=(places & 0xFFFFFFFF).astype(np.int32),
        level_branch=branches[firsts].astype(np.int32),
    )


def recoded(tree: Tree, known: Schema, merged: Schema) -> Tree:
    """The same splits without shrinkage, in the codes of a schema that has more levels."""
    tree = shrunk(tree, 0)
    cut, threshold, places, branches = tree.cut.copy(), tree.threshold.copy(), level_places(tree), tree.level_branch
    for feature in tree.features_used.tolist():
        before, after = known.columns[feature], merged.columns[feature]
        if before == after or not (isinstance(before, CategoryColumn) and isinstance(after, CategoryColumn)):
            continue
        codes = np.array([after.codes[level] for level in before.levels] + [len(after.levels)])
        if before.ordered:
            moved = (tree.feature == feature) & (cut != LARGEST)
            threshold[moved] = cut[moved] = codes[cut[moved]]
            continue
        own = tree.feature[places >> 32] == feature
        other = np.flatnonzero(own & (places & 0xFFFFFFFF == len(before.levels)))
        places[own] = places[own] >> 32 << 32 | codes[places[own] & 0xFFFFFFFF]
        named = np.flatnonzero(former_codes(before, after) == len(before.levels))  # These were in the "other" group.
        places = np.append(places, (places[other] >> 32 << 32)[:, None] | named)
        branches = np.append(branches, branches[other].repeat(len(named)))
    return with_levels(replace(tree, cut=cut, threshold=threshold), places, branches)


def refilled(tree: Tree, data: TrainingData, flow: Flow, criterion: str, blends: bool) -> tuple[Tree, Flow]:
    """The same splits with the statistics of these rows, and the rows at their leaves. Nodes may be left empty.

    The heaviest branch may now be another, so whatever took it for want of its own is given to it for good.
    """
    router, missing, arrived = Router(tree, data.features.schema, blends), tree.missing.copy(), []
    places, branches, n_samples = [level_places(tree)], [tree.level_branch], np.zeros(tree.node_count, np.int64)
    while len(flow.rows):
        first, at_leaf = flow.nodes.min(), tree.n_children[flow.nodes] == 0
        counts = np.bincount(flow.nodes - first)
        n_samples[first : first + len(counts)] = counts
        arrived.append(flow.take(at_leaf))
        flow = flow.take(~at_leaf)
        keys = router.keys(flow, data.features.stored)
        strays = np.flatnonzero(router.branches(flow.nodes, keys) == NO_BRANCH)
        nodes, absent = flow.nodes[strays], keys[strays] == MISSING
        places.append(nodes[~absent] << 32 | keys[strays][~absent])
        branches.append(tree.default[nodes[~absent]])
        if not blends:
            missing[nodes[absent]] = tree.default[nodes[absent]]
        flow = router.advance(flow, keys, data.target.weights)
    flow = Flow.joined(arrived)
    tree = with_levels(replace(tree, missing=missing), np.concatenate(places), np.concatenate(branches))
    return replace(with_figures(tree, data, flow, criterion), n_samples=n_samples), flow


def with_figures(tree: Tree, data: TrainingData, flow: Flow, criterion: str) -> Tree:
    """The same splits with the statistics of rows that are at its leaves."""
    target = Target(data.target.values[flow.rows], flow.weights(data.target.weights), data.target.classes)
    figures = node_figures(tree, flow.nodes, target)
    value, weight = np.nan_to_num(figures.value), figures.weight
    if criterion == "poisson":
        logs = np.bincount(flow.nodes, target.weights * xlogy(target.values, target.values), tree.node_count)
        impurity = over_subtrees(tree, logs) / np.where(weight > 0, weight, 1) + entr(value[:, 0])
    elif criterion == "absolute_error":
        value, impurity = node_medians(tree, flow.nodes, target)
    elif figures.variance is not None:
        impurity = np.nan_to_num(figures.variance)
    else:
        impurity = (value * (1 - value) if criterion == "gini" else entr(value) / np.log(2)).sum(axis=1)
    impurity, gain = np.maximum(impurity, 0), np.maximum(tree.falls(weight * impurity), 0)
    return replace(tree, value=value, n_samples=figures.n_samples, weight=weight, impurity=impurity, gain=gain)


def without_empty(tree: Tree) -> tuple[Tree, np.ndarray]:
    """Drop the branches that no row takes. A split that is left with one gives way to it.

    Also returns the new id of the node that holds each old one's rows, or -1 if it had none.
    """
    filled = tree.weight > 0
    count, before = tree.over_children(filled).astype(np.int32), offsets(filled)
    heir = np.arange(tree.node_count)  # The node that takes each one's place.
    only = np.flatnonzero(filled[1:] & (count[tree.parent[1:]] == 1)) + 1
    heir[tree.parent[only]] = only
    while not np.array_equal(heir, further := heir[heir]):
        heir = further

    def renumbered(nodes: np.ndarray, branches: np.ndarray) -> np.ndarray:
        first = tree.first_child[nodes]
        return np.where(filled[first + branches], before[first + branches] - before[first], NO_BRANCH)

    missing, learnt = tree.missing.copy(), np.flatnonzero(tree.missing != NO_BRANCH)
    missing[learnt] = renumbered(learnt, missing[learnt])
    places = level_places(tree)
    branches = renumbered(places >> 32, tree.level_branch)
    loose = with_levels(
        replace(tree, missing=missing, n_children=count), places[branches >= 0], branches[branches >= 0]
    )
    new_ids = np.full(tree.node_count, -1)
    order = loose.order_from(before[tree.first_child], count, heir[filled], root=heir[0])
    new_ids[order] = np.arange(len(order))
    return loose.relinked(before[tree.first_child], count, heir[filled], root=heir[0]), new_ids[heir]


def regrown(
    tree: Tree,
    node: int,
    top: Tree,
    flow: Flow,
    learner: Learner,
    limits: Limits,
    alpha: float,
    most_leaves: int | None,
    n_threads: int,
) -> Tree:
    """`top`, the subtree at a node, with its leaves grown, and the new splits pruned to `alpha` and `most_leaves`.

    Those and `limits` are of the whole tree, but for the node's own bounds. `flow` has the rows at `top`'s leaves.
    """
    n_filled = int(np.count_nonzero(tree.weight[tree.n_children == 0]))
    spare = None if limits.max_leaf_nodes is None else limits.max_leaf_nodes - n_filled
    if spare is not None and spare <= 0:
        return top
    bounds = value_bounds(top, limits.directions, limits.bounds)
    below = {}
    for leaf, own_flow in flow.by_node().items():
        depth = int(tree.depth[node] + top.depth[leaf])
        if limits.max_depth is not None and depth >= limits.max_depth:
            continue
        own_limits = replace(
            limits,
            max_depth=None if limits.max_depth is None else limits.max_depth - depth,
            max_leaf_nodes=None if spare is None else spare + 1,
            min_gain=limits.min_gain * tree.weight[0] / top.weight[leaf],
            bounds=tuple(bounds[leaf]),
        )
        below[leaf] = grow_at(learner, own_flow, own_limits, n_threads)
    if not below:
        return top
    # An endless gain keeps the splits that were there from being pruned.
    subtree = grafted(replace(top, gain=np.where(top.n_children > 0, np.inf, 0.0)), below)
    if spare is not None:
        subtree = best_first(subtree, spare + top.n_leaves)
    if alpha or most_leaves:
        path = Path(subtree)
        n_splits = int(path.n_kept(alpha * tree.weight[0] / top.weight[0])) if alpha else len(path.splits)
        if most_leaves:
            room = max(most_leaves - n_filled, 0) + top.n_leaves
            n_splits = min(n_splits, path.n_within(room))
        subtree = path.keeping(n_splits)
    falls = np.maximum(subtree.falls(subtree.weight * subtree.impurity), 0)
    return replace(subtree, gain=np.where(np.isinf(subtree.gain), falls, subtree.gain))
