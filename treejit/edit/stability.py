"""Whether each split comes back when its node is split anew on other samples.

A sample is a random half of the observations. Estimates on halves vary about as much as those on bootstrap samples,
and halves have no copies, which would flatter columns with many levels. Each node keeps the splits above it, so that
one shaky split does not condemn all below it.
"""

from dataclasses import dataclass, replace

import numpy as np

from treejit.edit.regrowth import grow_unpruned, tree_below
from treejit.edit.workbench import Site, Workbench
from treejit.grow.folds import content_order
from treejit.tree.flat import LEAF, Tree
from treejit.tree.routing import Router

NEAR = 0.9  # A cut is near another if this share of each of the other's branches stays together, apart from the rest.


@dataclass(frozen=True)
class Refits:
    """Both arrays have a row for each split and a column for each sample."""

    nodes: np.ndarray
    feature: np.ndarray  # The column that won, or LEAF.
    is_near: np.ndarray  # The same column won, and divided the node's rows nearly alike.


def refits(bench: Workbench, tree: Tree, n_resamples: int, random: np.random.RandomState) -> Refits:
    n_rows = bench.data.features.n_rows
    order = content_order(bench.learner)  # So that the caller's order of rows plays no part.
    halves = np.zeros((n_resamples, n_rows), bool)
    for half in halves:
        half[order[random.permutation(n_rows)[: (n_rows + 1) // 2]]] = True
    nodes = np.flatnonzero(tree.n_children)
    features = np.full((len(nodes), n_resamples), LEAF)
    is_near = np.zeros((len(nodes), n_resamples), bool)
    for place, node in enumerate(nodes.tolist()):
        site = bench.site(tree, node)
        keys = bench.keys(site, tree.feature[node])
        original = _branches(bench, site, tree_below(tree, node), keys)
        limits = replace(site.limits, min_gain=0.0, min_samples_leaf=(site.limits.min_samples_leaf + 1) // 2)
        for sample, half in enumerate(halves):
            flow = site.flow.take(half[site.flow.rows])
            if not len(flow.rows):
                continue
            split = grow_unpruned(bench.learner, flow, limits, 1, bench.n_threads)
            features[place, sample] = split.feature[0]
            if split.feature[0] == tree.feature[node]:
                weights = site.flow.weights(bench.data.target.weights)
                is_near[place, sample] = _is_near(original, _branches(bench, site, split, keys), weights)
    return Refits(nodes, features, is_near)


def _branches(bench: Workbench, site: Site, tree: Tree, keys: np.ndarray) -> np.ndarray:
    """The branch that each of the site's rows takes at a tree's root."""
    return Router(tree, bench.data.features.schema, blends=False).advance(site.flow, keys, None).nodes - 1


def _is_near(original: np.ndarray, refitted: np.ndarray, weights: np.ndarray) -> bool:
    """Branches on levels come in no fixed order, so each new one is paired with the old one that fills most of it."""
    n_old, n_new = original.max() + 1, refitted.max() + 1
    shared = np.bincount(original * n_new + refitted, weights, n_old * n_new).reshape(n_old, n_new)
    kept = np.bincount(shared.argmax(axis=0), shared.max(axis=0), n_old)
    return bool((kept >= NEAR * shared.sum(axis=1)).all())
