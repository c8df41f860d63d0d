"""Grows flat trees from encoded data. A `Learner` is prepared once, and any number of trees grow on its rows."""

import heapq
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.columns import Column
from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.assembly import assemble
from treejit.grow.criteria import CriterionMaker, is_poisson
from treejit.grow.kernels.grower import Grower, plant
from treejit.grow.kernels.levels import NodeLevels
from treejit.grow.kernels.records import Job
from treejit.grow.rates import with_positive_rates
from treejit.grow.workers import Crew
from treejit.primitives.sorting import Sorter
from treejit.tree.flat import Tree

VALUES_PER_GROWER = 20_000  # A smaller table does not repay another thread.
VALUES_OF_A_SMALL_TREE = 1_000_000  # It grows so soon that Ctrl-C can wait for it.
VALUES_UNINTERRUPTED = 200_000  # A smaller table grows on the calling thread.


@dataclass(frozen=True)
class Limits:
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    max_leaf_nodes: int | None = None
    min_gain: float = 0.0  # As a fall in impurity, times the share of all weight that is in the node.
    min_weight: float = 0.0  # Of a leaf.
    level_penalty: float = 0.0
    ccp_alpha: float = 0.0  # A forest prunes each tree by it. A single tree's is part of its `Search`.
    grows_fully: bool = False  # Even where no split on levels earns its penalty.
    directions: tuple[int, ...] = ()  # Each feature's monotonic constraint, if there are any.
    bounds: tuple[float, float] = (-math.inf, math.inf)  # Of the root's value, for a subtree below constrained splits.


class Layout:
    """Encoded data, as the kernels see it."""

    def __init__(self, features: Features, target: Target, order: np.ndarray) -> None:
        self.features = features
        self.target = target
        self.order = order  # The feature of each of the kernels' columns. An earlier one wins a tie.
        self.columns = features.columns(order)
        self.n_levels = np.array([features.schema.columns[feature].n_levels for feature in order.tolist()], np.int64)

    def in_order(self, by_feature: tuple[int, ...]) -> np.ndarray:
        """By column; zeros if there is nothing."""
        return np.array(by_feature, np.int64)[self.order] if by_feature else np.zeros(len(self.order), np.int64)


class Learner(Layout):
    """Data and a policy. `grow` may be called from several threads."""

    binary = True  # Every split adds one leaf, so `max_leaf_nodes` can cut growth short.
    seed = 0  # Of what is drawn at the nodes.

    def __init__(self, features: Features, target: Target, order: np.ndarray, make_criterion: CriterionMaker) -> None:
        super().__init__(features, target, order)
        self.make_criterion = make_criterion

    def make_grower(self, **shared: Any) -> Grower:
        raise NotImplementedError

    def trees_at_once(self, n_threads: int) -> int:
        """Threads gain little inside a small tree, so each takes a tree of its own."""
        n_values = self.features.n_rows * len(self.order)
        return n_threads if VALUES_PER_GROWER <= n_values <= VALUES_OF_A_SMALL_TREE else 1

    def grow(self, limits: Limits, n_threads: int, rows: np.ndarray | None = None) -> Tree:
        """Grow a tree on all rows, or on the given ones, which should ascend."""
        weights = self.target.weights
        if rows is None:
            n_rows = self.features.n_rows
            listed = np.empty(0, np.int64)
        else:
            n_rows = len(rows)
            listed = np.ascontiguousarray(rows, np.int64)
            if weights is not None:
                weights = weights[rows]
        weight = n_rows if weights is None else weights.sum()
        n_values = n_rows * len(self.order)
        n_workers = max(1, min(n_threads, n_values // VALUES_PER_GROWER))
        growers = self.make_growers(limits, n_rows, weight, n_workers)
        plant(growers[0], listed, n_rows)
        root: Any = growers[0].frames.span()
        root["lower"], root["upper"] = limits.bounds
        root["seed"] = self.seed
        Crew(growers[0].job, growers).run(interruptible=n_values > VALUES_UNINTERRUPTED)
        return self.finished(assemble(growers, self.features.schema, self.order, self.place_cuts), limits)

    def finished(self, tree: Tree, limits: Limits) -> Tree:
        """The steps that need the whole of a grown tree."""
        if limits.max_leaf_nodes is not None:
            tree = best_first(tree, limits.max_leaf_nodes)
        return with_positive_rates(tree) if is_poisson(self.make_criterion) else tree

    def make_growers(self, limits: Limits, n_rows: int, weight: float, n_workers: int) -> list[Grower]:
        deepest = min(n_rows, limits.max_leaf_nodes or n_rows)
        if limits.max_depth is not None:
            deepest = min(deepest, limits.max_depth)
        max_splits = 0
        if self.binary and limits.max_leaf_nodes:
            max_splits = min(limits.max_leaf_nodes, n_rows) - 1
        job = Job(
            columns=self.columns,
            n_levels=self.n_levels,
            n_ordered=len(self.order) - np.count_nonzero(self.n_levels),
            directions=self.in_order(limits.directions),
            max_depth=deepest,
            min_split=min(max(limits.min_samples_split, 2 * limits.min_samples_leaf), n_rows + 1),
            max_splits=max_splits,
            min_gain=limits.min_gain * weight,
            level_penalty=limits.level_penalty,
            grows_fully=limits.grows_fully,
            n_workers=n_workers,
        )
        min_leaf = min(limits.min_samples_leaf, n_rows)
        return [
            self.make_grower(
                job=job,
                criterion=self.make_criterion(min_leaf=min_leaf, min_weight=limits.min_weight),
                sorter=Sorter(),
                levels=NodeLevels(),
                worker=i,
            )
            for i in range(n_workers)
        ]

    def place_cuts(self, column: Column, feature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return column.cut_between(low, high)


def best_first(tree: Tree, max_leaves: int) -> Tree:
    """What growth would have left had it always split the leaf with the highest gain."""
    becomes_leaf = np.ones(tree.node_count, bool)
    n_leaves = 1
    frontier = [(0.0, 0)]
    unit = tree.gain[np.isfinite(tree.gain)].max() or 1  # An edit marks the splits that must stay with endless gains.
    gains = (-tree.gain / unit).astype(np.float32).tolist()  # Rounded, so that noise breaks no tie.
    while frontier and n_leaves < max_leaves:
        node = heapq.heappop(frontier)[1]
        children = tree.children_of(node)
        if children and n_leaves + len(children) - 1 <= max_leaves:
            becomes_leaf[node] = False
            n_leaves = n_leaves + len(children) - 1
            for child in children:
                heapq.heappush(frontier, (gains[child], child))
    return tree.collapsed(becomes_leaf)
