"""Grows a forest: each thread takes whole trees, a batch at a time."""

import math
import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.assembly import assemble
from treejit.grow.criteria import criterion_maker
from treejit.grow.edges import quantile_bins
from treejit.grow.folds import content_order
from treejit.grow.growth import VALUES_UNINTERRUPTED, Learner, Limits
from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.grow.kernels.grower import DONE, Grower, grow
from treejit.grow.progress import Progress
from treejit.grow.pruning import Path
from treejit.grow.selection import LEVEL_PENALTY
from treejit.learners.forest.importances import FEWEST_SCORED, count_scored, held_out_gains
from treejit.learners.forest.kernels.drawn_edges import (
    BestEdgeGrower,
    ExtraGrower,
    RowwiseBestEdgeGrower,
    RowwiseRandomEdgeGrower,
)
from treejit.learners.forest.kernels.grower import ForestGrower
from treejit.learners.forest.kernels.samples import RESTING_SHARE, Urn, start_tree
from treejit.learners.forest.kernels.sparse import SparseForestGrower
from treejit.learners.forest.samples import bag_of, balance
from treejit.primitives.binning import tile_for
from treejit.primitives.sparse import bin_rows
from treejit.runtime.threads import VALUES_PER_TASK, run_tasks
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.tree.joining import Joiner

RESAMPLED_PENALTY = 0.8  # Of the 1 that theory gives. More costs real columns with few rows to a level.
HEAVY_DRAWS = 2  # A row that a tree draws more often than this, on average, would seldom be out of bag.
NODE_BYTES = 100  # About, without its values.
BYTES_PER_BATCH = 2**22  # Of nodes. Small trees are assembled together, so that they share Python's overhead.


@dataclass(frozen=True)
class Sampling:
    n_trees: int
    max_features: int
    bootstrap: bool
    max_samples: float | None  # A number of draws if it is an int, else a share of the rows.
    seed: int
    random_cuts: bool = False
    balances: bool = False  # Whether each tree's drawn rows are weighted so that its classes have equal totals.

    def level_penalty(self, n_rows: int, n_observations: float) -> float:
        """A row's draws agree with each other, so a resampled level's mean strays further by chance."""
        if not self.bootstrap:
            return LEVEL_PENALTY
        rate = self.n_draws(n_rows) / min(n_rows, n_observations)
        return LEVEL_PENALTY * (1 + RESAMPLED_PENALTY * rate)

    def n_draws(self, n_rows: int) -> int:
        if isinstance(self.max_samples, int):
            return self.max_samples
        return max(1, round((self.max_samples or 1.0) * n_rows))

    def heavy_weight(self, n_rows: int, total: float) -> float:
        """Heavier rows rest in some trees, so that they too are out of bag."""
        return (1 + 1e-9) * HEAVY_DRAWS * total / min(self.n_draws(n_rows), n_rows)

    def out_of_bag_chances(self, weights: np.ndarray) -> np.ndarray:
        """By row: the chance that a tree does not draw it."""
        rests = RESTING_SHARE * (weights > self.heavy_weight(len(weights), weights.sum()))
        shares = weights / (1 - rests)
        n_draws = self.n_draws(len(weights)) * shares / shares.sum()
        return rests + (1 - rests) * np.exp(-n_draws)

    def for_importances(self) -> "Sampling":
        """Without a bootstrap no row is out of bag, so a few more trees are grown with one, only to be scored."""
        return replace(self, n_trees=FEWEST_SCORED, bootstrap=True)


@dataclass
class GrownForest:
    ensemble: Ensemble
    gains: np.ndarray  # By feature, on rows that are out of bag.
    bags: np.ndarray  # If they were asked for: a bit for each tree and row, which says whether the row was drawn.


def pruned(tree: Tree, limits: Limits) -> Tree:
    return Path(tree).at_alpha(limits.ccp_alpha) if limits.ccp_alpha else tree


class ForestLearner(Learner):
    def __init__(
        self, features: Features, target: Target, criterion: str, sampling: Sampling, max_bins: int, n_threads: int
    ) -> None:
        weighed = target
        if sampling.bootstrap:  # Each tree's draws will be its weights.
            weighed = replace(target, weights=np.ones(features.n_rows))
        super().__init__(features, target, features.tie_order(n_threads), criterion_maker(criterion, weighed))
        self.sampling = sampling
        self.bins = quantile_bins(self, max_bins, n_threads)
        self.lists = bin_rows(self.bins, self.columns, tile_for(len(self.order)), n_threads)
        self.urn = Urn()
        if sampling.bootstrap:
            self._fill_urn()

    def _fill_urn(self) -> None:
        urn = self.urn
        n_rows = self.features.n_rows
        urn.rows = content_order(self).astype(np.int32)
        urn.n_draws = self.sampling.n_draws(n_rows)
        if self.target.weights is None or np.ptp(self.target.weights) == 0:
            return
        weights = self.target.weights[urn.rows]
        is_heavy = weights > self.sampling.heavy_weight(n_rows, weights.sum())
        weights[is_heavy] /= 1 - RESTING_SHARE  # They make up for their rests.
        urn.heavy = urn.rows[is_heavy]
        urn.ends = weights.cumsum()
        urn.guide = urn.ends.searchsorted(np.arange(n_rows) * (urn.ends[-1] / n_rows)).astype(np.int32)

    def make_grower(self, **shared: Any) -> Grower:
        criterion = shared["criterion"]
        criterion.counts_rows = self.sampling.bootstrap and not self.sampling.balances
        if self.sampling.bootstrap:
            criterion.sample_weight = np.empty(self.features.n_rows)
        has_cells = isinstance(criterion, CellCriterion)
        if self.sampling.random_cuts or not has_cells:
            kind: type[BestEdgeGrower] = RowwiseBestEdgeGrower
            if self.sampling.random_cuts:
                kind = ExtraGrower if has_cells else RowwiseRandomEdgeGrower
            return kind.of(self.bins, self.sampling.max_features, **shared)
        policy = ForestGrower
        if self.lists:
            policy = SparseForestGrower
            shared |= {"lists": self.lists, "slots": np.zeros(self.features.n_rows, np.int32)}
        grower = policy.of(self.bins, self.sampling.max_features, self._tree_weight(), **shared)
        has_one_label = self.target.classes is not None and not self.target.several
        if has_one_label and criterion.counts_rows and not grower.job.directions.any():
            grower.strata.labels = self.target.values.astype(np.int32, copy=False)
            grower.strata.n_classes = criterion.n_values
        return grower

    def _tree_weight(self) -> float:
        """The weight of the rows that one tree grows on."""
        if self.sampling.bootstrap:
            return self.urn.n_draws
        if self.target.weights is None:
            return self.features.n_rows
        return self.target.weights.sum()

    def _batch_size(self, limits: Limits, n_threads: int) -> int:
        """The number of trees in a batch, such that each thread gets as many batches."""
        if limits.max_leaf_nodes or limits.ccp_alpha:  # The leaves to keep are chosen for one tree at a time.
            return 1
        n_trees = self.sampling.n_trees
        tree_bytes = self.features.n_rows * (NODE_BYTES + 8 * self.make_criterion().n_values)
        most = max(1, BYTES_PER_BATCH // tree_bytes)
        n_batches = n_threads * math.ceil(n_trees / (most * n_threads))
        return math.ceil(n_trees / n_batches)

    def grow_forest(self, limits: Limits, n_threads: int, keep_bags: bool) -> GrownForest:
        n_rows = self.features.n_rows
        n_trees = self.sampling.n_trees
        weight = self._tree_weight()
        work = n_trees * n_rows * len(self.order)
        n_threads = max(1, min(n_threads, work // VALUES_UNINTERRUPTED))
        size = self._batch_size(limits, n_threads)
        n_bags = n_trees if keep_bags else 0
        bags = np.empty((n_bags, math.ceil(n_rows / 8)), np.uint8)
        n_scored = count_scored(n_trees, n_rows) if self.sampling.bootstrap else 0
        gains = np.zeros((n_scored, len(self.order)))
        growers: dict[int, Any] = {}  # By thread, so that their buffers serve every tree.
        labels = self.target.by_target().T.astype(np.intp) if self.sampling.balances else None
        stopped = threading.Event()
        lock = threading.Lock()
        joiner = Joiner(math.ceil(n_trees / size))

        def grow_batch(first: int) -> None:
            thread = threading.get_ident()
            if thread not in growers:
                growers[thread] = self.make_growers(limits, n_rows, weight, 1)[0]
            grower = growers[thread]
            trees = range(first, min(first + size, n_trees))
            for results in (grower.nodes, grower.values, grower.routes):
                results.resize(0)
            held = []
            for tree in trees:
                start_tree(grower, self.urn, self.sampling.seed + tree)
                if labels is not None:
                    balance(grower.criterion.sample_weight, labels)
                while not stopped.is_set() and grow(grower, VALUES_PER_TASK) != DONE:
                    pass
                if stopped.is_set():
                    return
                if tree < n_scored:
                    held.append(np.flatnonzero(grower.criterion.sample_weight == 0))
                if keep_bags:
                    bags[tree] = bag_of(grower.criterion.sample_weight)
            with lock:
                progress.advance(len(trees))
            nodes = assemble([grower], self.features.schema, self.order)
            nodes = pruned(self.finished(nodes, limits), limits)
            if held:
                gains[first : first + len(held)] = held_out_gains(nodes, held, self, self.bins)
            joiner.add(first // size, nodes)

        def stop() -> None:
            stopped.set()
            for grower in list(growers.values()):
                grower.job.stop = True

        on_interrupt = stop if work > VALUES_UNINTERRUPTED else None
        with Progress(n_trees, "tree") as progress:
            run_tasks(grow_batch, range(0, n_trees, size), n_threads, on_interrupt)
        nodes = joiner.finish()
        ensemble = Ensemble.of([nodes], np.zeros(nodes.value.shape[1]), 1 / n_trees)
        return GrownForest(ensemble, gains.sum(axis=0), bags)
