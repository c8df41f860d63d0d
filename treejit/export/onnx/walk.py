"""Sends rows down the trees with ordinary tensor operators.

ONNX's own tree operator has no multiway split, and cannot stop at a split or blend. Here the trees are tables of
states, and a loop moves a cursor for each row and tree until none can move. With n nodes, the states are:

    0 .. n     at a node; a leaf leads to itself
    n .. 2n    stopped at a node that has no branch for the row's level      (ID3 and C4.5)
    2n .. 3n   about to enter a node with its share of a blended row         (C4.5)
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.export.onnx.graph import DOUBLE, INT, Graph
from treejit.export.onnx.inputs import Input
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import NO_BRANCH

NONE = -1


class Walk:
    def __init__(self, graph: Graph, ensemble: Ensemble, inputs: Sequence[Input], stops: bool, blends: bool) -> None:
        self.graph, self.blends, self.n_nodes = graph, blends, ensemble.nodes.node_count
        nodes = ensemble.nodes
        n = self.n_nodes
        own = np.arange(n)
        splits = nodes.n_children > 0
        first = nodes.first_child
        heaviest = first + nodes.default
        unlisted = own + n if stops else heaviest

        n_states = n * (3 if blends else 2 if stops else 1)
        slots, thresholds = np.zeros(n_states, np.int64), np.full(n_states, np.inf)
        moves = np.arange(n_states).repeat(3).reshape(-1, 3)  # For a key up to the threshold, above it, and missing.
        on_missing = np.where(nodes.missing == NO_BRANCH, heaviest, first + nodes.missing)
        moves[:n][splits] = np.stack([first, first + 1, on_missing], axis=1)[splits]

        # A move by level overrides the threshold. Its key is code * n_states + state.
        owner = own.repeat(nodes.n_levels)
        self.n_states = n_states
        self.by_level: dict[int, int] = {}
        listed = [(nodes.level_code.astype(np.int64) * n_states + owner, first[owner] + nodes.level_branch)]
        has_codes = np.zeros(n_states, bool)
        for slot, given in enumerate(inputs):
            at = np.flatnonzero(nodes.feature == given.feature)
            slots[at], thresholds[at] = slot, given.thresholds(nodes.cut[at])
            if isinstance(given.column, CategoryColumn):
                has_codes[at] = True
                if given.column.ordered:
                    listed.append((len(given.column.levels) * n_states + at, unlisted[at]))
                else:
                    moves[at, :2] = unlisted[at, None]
        for keys, targets in listed:
            self.by_level.update(zip(keys.tolist(), targets.tolist(), strict=True))
        tables = {"slots": slots, "thresholds": thresholds} | ({"has_codes": has_codes} if self.by_level else {})

        if blends:
            # A blend enters its first child and forks a cursor for the next, which meets the same missing value.
            parent = np.where(nodes.parent < 0, own, nodes.parent)
            slots[2 * n :], moves[2 * n :, 2] = slots[parent], own
            shares, forks = np.ones(n_states), np.full(n_states, NONE)
            shares[2 * n :] = nodes.weight / nodes.weight[parent]
            forks[2 * n :] = np.where(own + 1 < (first + nodes.n_children)[parent], 2 * n + own + 1, NONE)
            at = np.flatnonzero(splits & (nodes.missing == NO_BRANCH))
            moves[at, 2], shares[at], forks[at] = first[at], shares[2 * n + first[at]], forks[2 * n + first[at]]
            tables |= {"shares": shares, "forks": forks}
        self.tables = {name: graph.name_of(table) for name, table in (tables | {"moves": moves.ravel()}).items()}
        self.most_steps = n if blends else max(tree.max_depth for tree in ensemble)

    def _at(self, table: str, states: str) -> str:
        return self.graph.take(self.tables[table], states)

    def _step(self, keys: str, rows: str, states: str) -> tuple[str, str, str]:
        """Whether any cursor moves, the next states, and which cursors met a missing value."""
        graph = self.graph
        key = graph.take(keys, graph.Add(rows, self._at("slots", states)))
        missing = graph.IsNaN(key)
        above = graph.Cast(graph.Greater(key, self._at("thresholds", states)), to=INT)
        branch = graph.Add(above, graph.Mul(graph.Cast(missing, to=INT), 2))
        after = self._at("moves", graph.Add(graph.Mul(states, 3), branch))
        if self.by_level:
            is_code = graph.And(self._at("has_codes", states), graph.Not(missing))
            code = graph.Cast(graph.Where(is_code, key, -1.0), to=INT)
            listed = graph.look_up(graph.Add(graph.Mul(code, self.n_states), states), self.by_level, NONE)
            after = graph.Where(graph.Less(listed, 0), after, listed)
        moved = graph.ReduceMax(graph.Abs(graph.Sub(after, states)), keepdims=0)
        return graph.Greater(moved, 0), after, missing

    def ends(self, keys: str, rows: str, roots: str) -> str:
        """The node at which each cursor ends. `rows` says where its row starts in `keys`."""
        (states,) = self.graph.loop(self.most_steps, [(roots, INT)], lambda _, now: self._step(keys, rows, now)[:2])
        return states if self.n_states == self.n_nodes else self.graph.Mod(states, self.n_nodes)

    def values(self, keys: str, rows: str, roots: str, values: np.ndarray) -> str:
        """Each cursor's blend of the nodes' values."""
        graph = self.graph

        def step(_: str, origins: str, states: str, shares: str) -> list[Any]:
            moved, after, missing = self._step(keys, graph.take(rows, origins), states)
            forks = self._at("forks", states)
            forking = graph.And(missing, graph.Greater(forks, NONE))
            smaller = graph.Where(missing, graph.Mul(shares, self._at("shares", states)), shares)
            pairs = [(origins, origins), (after, forks), (smaller, shares)]
            return [moved, *(graph.Concat(old, graph.Compress(new, forking, axis=0), axis=0) for old, new in pairs)]

        start = [
            (graph.Range(0, graph.Size(rows), 1), INT),
            (roots, INT),
            (graph.Expand(1.0, graph.Shape(rows)), DOUBLE),
        ]
        origins, states, shares = graph.loop(self.most_steps, start, step)
        parts = graph.Mul(graph.Gather(values, graph.Mod(states, self.n_nodes)), graph.Unsqueeze(shares, [1]))
        zeros = graph.Expand(0.0, graph.Concat(graph.Shape(rows), [values.shape[1]], axis=0))
        places = graph.Expand(graph.Unsqueeze(origins, [1]), graph.Shape(parts))
        return graph.ScatterElements(zeros, places, parts, axis=0, reduction="add")
