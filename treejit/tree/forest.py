"""Grows a forest: each thread takes whole trees, a batch at a time."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.kernels.growth.forest import ForestGrower, Urn, sow
from treejit.kernels.growth.grower import DONE, Grower, grow
from treejit.kernels.runtime.threads import CELLS_PER_TASK, run_tasks
from treejit.tree.criteria import criterion_maker
from treejit.tree.edges import quantile_bins, repeats_of
from treejit.tree.ensemble import Ensemble
from treejit.tree.folds import content_order
from treejit.tree.growth import CELLS_UNINTERRUPTED, Learner, Limits, best_first
from treejit.tree.harvest import harvest
from treejit.tree.joining import Joiner
from treejit.tree.progress import Progress
from treejit.tree.selection import LEVEL_PENALTY

RESAMPLED_PENALTY = 0.8  # Of the 1 that theory gives. More costs real columns with few rows to a level.
BYTES_PER_BATCH = 2**22  # Of nodes. Small trees are harvested together, which spreads Python's overhead.


@dataclass(frozen=True)
class Sampling:
    n_trees: int
    max_features: int
    bootstrap: bool
    max_samples: float | None  # A number of draws if it is an int, else a share of the rows.
    seed: int

    def level_penalty(self, n_rows: int) -> float:
        """A row's draws agree with each other, so a resampled level's mean strays further by chance."""
        rate = self.max_samples / n_rows if isinstance(self.max_samples, int) else self.max_samples or 1.0
        return LEVEL_PENALTY * (1 + RESAMPLED_PENALTY * rate * self.bootstrap)


class ForestLearner(Learner):
    def __init__(
        self, features: Features, target: Target, criterion: str, sampling: Sampling, max_bins: int, n_threads: int
    ) -> None:
        weighed = Target(target.values, np.ones(features.n_rows), target.classes) if sampling.bootstrap else target
        super().__init__(features, target, features.tie_order(n_threads), criterion_maker(criterion, weighed))
        self.sampling, self.bins = sampling, quantile_bins(self, max_bins, n_threads)
        self.urn, self.counts_rows = Urn(), sampling.bootstrap or repeats_of(target.weights) is not None
        if sampling.bootstrap:
            self._fill_urn()

    def _fill_urn(self) -> None:
        urn, weights, share = self.urn, self.target.weights, self.sampling.max_samples or 1.0
        urn.rows, n_copies = content_order(self).astype(np.int32), self.features.n_rows
        if weights is not None:
            urn.ends = weights[urn.rows].cumsum()
            urn.guide = urn.ends.searchsorted(np.arange(n_copies) * (urn.ends[-1] / n_copies)).astype(np.int32)
            n_copies = n_copies if repeats_of(weights) is None else int(urn.ends[-1])
        urn.n_draws = share if isinstance(share, int) else max(1, round(share * n_copies))

    def make_grower(self, **shared: Any) -> Grower:
        criterion = shared["criterion"]
        criterion.counts_rows = self.counts_rows
        if self.sampling.bootstrap:
            criterion.sample_weight = np.empty(self.features.n_rows)
        return ForestGrower.of(self.bins, self.sampling.max_features, **shared)

    def grow_forest(self, limits: Limits, n_threads: int, keep_bags: bool) -> tuple[Ensemble, np.ndarray]:
        """Returns the forest and, if asked, a bit for each tree and row that says whether the row was drawn."""
        n_rows, n_trees, weights = self.features.n_rows, self.sampling.n_trees, self.target.weights
        weight = self.urn.n_draws or (n_rows if weights is None else weights.sum())
        cells = n_trees * n_rows * len(self.order)
        n_threads = max(1, min(n_threads, cells // CELLS_UNINTERRUPTED))
        most = max(1, BYTES_PER_BATCH // (n_rows * (100 + 8 * self.make_criterion().n_values)))
        n_batches = n_threads * math.ceil(n_trees / (most * n_threads))  # As many for each thread.
        size = 1 if limits.max_leaf_nodes else math.ceil(n_trees / n_batches)
        bags = np.empty((n_trees * keep_bags, (n_rows + 7) // 8), np.uint8)
        growers: dict[int, Any] = {}  # By thread, so that their buffers serve every tree.
        stopped, lock, joiner = threading.Event(), threading.Lock(), Joiner(math.ceil(n_trees / size))

        def grow_batch(first: int) -> None:
            if threading.get_ident() not in growers:
                growers[threading.get_ident()] = self.make_growers(limits, n_rows, weight, 1)[0]
            grower, trees = growers[threading.get_ident()], range(first, min(first + size, n_trees))
            for results in (grower.nodes, grower.values, grower.routes):
                results.resize(0)
            for tree in trees:
                sow(grower, self.urn, self.sampling.seed + tree)
                while not stopped.is_set() and grow(grower, CELLS_PER_TASK) != DONE:
                    pass
                if stopped.is_set():
                    return
                if keep_bags:
                    bags[tree] = np.packbits(grower.criterion.sample_weight > 0, bitorder="little")
            with lock:
                progress.advance(len(trees))
            nodes = harvest([grower], self.features.schema, self.order)
            joiner.add(first // size, best_first(nodes, limits.max_leaf_nodes) if limits.max_leaf_nodes else nodes)

        def stop() -> None:
            stopped.set()
            for grower in list(growers.values()):
                grower.job.stop = True

        with Progress(n_trees, "tree") as progress:
            run_tasks(grow_batch, range(0, n_trees, size), n_threads, stop if cells > CELLS_UNINTERRUPTED else None)
        nodes = joiner.finish()
        return Ensemble.of([nodes], np.zeros(nodes.value.shape[1]), 1 / n_trees), bags
