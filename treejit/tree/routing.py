"""Moves rows down a tree one level at a time, for the questions that need more than their leaves."""

from dataclasses import dataclass

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.schema import Schema
from treejit.primitives.keys import MISSING, UNSEEN, Columns, Stored, keys_at
from treejit.tree.flat import NO_BRANCH, Tree, spans
from treejit.tree.segments import lineage

LEAST_FRACTION = 1e-200  # As in growth, a part of a row never rounds to nothing.


@dataclass(frozen=True)
class Flow:
    """Rows and the nodes where they are. C4.5 shares a row out, so one may be at several nodes, in fractions."""

    rows: np.ndarray
    nodes: np.ndarray
    fractions: np.ndarray

    @classmethod
    def at_root(cls, rows: np.ndarray) -> "Flow":
        return cls(rows, np.zeros(len(rows), np.int64), np.ones(len(rows)))

    @classmethod
    def joined(cls, flows: list["Flow"]) -> "Flow":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(flow).values() for flow in flows), strict=True)))

    def take(self, chosen: np.ndarray) -> "Flow":
        return Flow(self.rows[chosen], self.nodes[chosen], self.fractions[chosen])

    def by_node(self) -> dict[int, "Flow"]:
        """The rows at each node that has any, in their order here."""
        counts = np.bincount(self.nodes)
        narrow = self.nodes.astype(np.min_scalar_type(len(counts)))  # NumPy sorts narrow integers by radix.
        parts = np.split(np.argsort(narrow, kind="stable"), counts.cumsum()[:-1])
        return {node: self.take(part) for node, part in enumerate(parts) if len(part)}

    def weights(self, by_row: np.ndarray | None) -> np.ndarray:
        return self.fractions if by_row is None else self.fractions * by_row[self.rows]


def keys_of(stored: Stored, rows: np.ndarray) -> np.ndarray:
    return keys_at(Columns.of([stored], len(stored[0])), 0, rows)


def level_places(tree: Tree) -> np.ndarray:
    """node << 32 | code for each listed level. They ascend."""
    return np.arange(tree.node_count).repeat(tree.n_levels) << 32 | tree.level_code


class Router:
    """With `blends`, a missing value that has no branch takes them all, by their shares of the other rows."""

    def __init__(self, tree: Tree, schema: Schema, blends: bool) -> None:
        self.tree, self.blends = tree, blends
        self.places, self.listed = np.append(level_places(tree), 2**62), np.append(tree.level_branch, NO_BRANCH)
        self.by_level = np.array([isinstance(column, CategoryColumn) for column in schema.columns])

    def branches(self, nodes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The branch that each split learnt for its key, or NO_BRANCH."""
        tree = self.tree
        branches = np.where((keys == UNSEEN) & self.by_level[tree.feature[nodes]], NO_BRANCH, keys > tree.cut[nodes])
        listing = np.flatnonzero((tree.n_levels[nodes] > 0) & (keys >= 0))
        wanted = nodes[listing] << 32 | keys[listing]
        found = self.places.searchsorted(wanted)
        branches[listing] = np.where(self.places[found] == wanted, self.listed[found], NO_BRANCH)
        return np.where(keys == MISSING, tree.missing[nodes], branches)

    def keys(self, flow: Flow, stored: list[Stored]) -> np.ndarray:
        """Each row's key in the column that its node splits on."""
        features, keys = self.tree.feature[flow.nodes], np.empty(len(flow.rows), np.int64)
        for feature in np.flatnonzero(np.bincount(features)).tolist():
            chosen = np.flatnonzero(features == feature)
            keys[chosen] = keys_of(stored[feature], flow.rows[chosen])
        return keys

    def advance(self, flow: Flow, keys: np.ndarray, weights: np.ndarray | None) -> Flow:
        """Move rows from splits to their children, keeping their order."""
        tree, nodes = self.tree, flow.nodes
        branches = self.branches(nodes, keys)
        children = tree.first_child[nodes] + np.where(branches == NO_BRANCH, tree.default[nodes], branches)
        shared = (keys == MISSING) & (branches == NO_BRANCH) & self.blends
        if not shared.any():
            return Flow(flow.rows, children, flow.fractions)
        known = np.bincount(children, flow.weights(weights) * ~shared, tree.node_count)
        totals = tree.over_children(known)
        shared &= totals[nodes] > 0
        copies = np.where(shared, tree.n_children[nodes], 1)
        children, shared = spans(np.where(shared, tree.first_child[nodes], children), copies), shared.repeat(copies)
        fractions = flow.fractions.repeat(copies)
        fractions[shared] *= known[children[shared]] / totals[tree.parent[children[shared]]]
        moved = Flow(flow.rows.repeat(copies), children, np.maximum(fractions, LEAST_FRACTION))
        return moved.take(known[children] + ~shared > 0)

    def reaching(self, node: int, flow: Flow, stored: list[Stored], weights: np.ndarray | None) -> Flow:
        """The part of a flow from the root that arrives at a node."""
        for stop in lineage(self.tree, node)[1:]:
            flow = self.advance(flow, self.keys(flow, stored), weights)
            flow = flow.take(flow.nodes == stop)
        return flow
