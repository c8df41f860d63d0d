"""The steps of a forest's fit: growing its trees, in memory or on Dask, and adding them to those of an earlier fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.spelling import warn
from treejit.data.training import TrainingData
from treejit.distributed.forest import grow_forest, sampled_leaf_size
from treejit.distributed.table import SpreadTable
from treejit.grow.growth import Limits
from treejit.learners.forest.growth import ForestLearner, GrownForest, Sampling
from treejit.learners.forest.importances import as_shares
from treejit.learners.forest.leaf_size import choose_leaf_size
from treejit.learners.forest.samples import Samples
from treejit.models.parameters import check_leaf_weight
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

MIXED = -1  # In place of a checksum: the trees were not all drawn from the same rows, or that is not known.


@dataclass(frozen=True)
class ForestFit:
    ensemble: Ensemble
    importances: np.ndarray
    checksum: int  # Of the rows that the trees were drawn from.
    samples: Samples | None = None  # None if the checksum is MIXED.
    bags: np.ndarray | None = None  # As in `GrownForest`.


@dataclass(frozen=True)
class ForestPlan:
    data: TrainingData
    table: SpreadTable | None
    criterion: str
    limits: Limits
    min_weight_fraction_leaf: float
    max_bins: int
    keeps_bags: bool
    n_threads: int

    def leaf_size(self, sampling: Sampling) -> int:
        """For a forest that was given none. Other limits already stop its trees, and medians ignore rare events."""
        is_limited = self.limits != Limits(directions=self.limits.directions) or self.min_weight_fraction_leaf
        if is_limited or sampling.balances or self.criterion == "absolute_error":
            return 1
        n_rows = self.data.features.n_rows
        pilot = replace(sampling, max_samples=min(sampling.n_draws(n_rows) / n_rows, 1.0))  # Leaves rows out of bag.
        settings: Any = {
            "criterion": self.criterion,
            "sampling": pilot,
            "max_bins": self.max_bins,
            "limits": self.limits,
        }
        if self.table:
            return sampled_leaf_size(self.table, **settings)
        return choose_leaf_size(self.data.features, self.data.target, self.n_threads, **settings)

    def fit(self, sampling: Sampling) -> ForestFit:
        forest, samples = self._grow(sampling)
        scored = forest if sampling.bootstrap else self._grow(sampling.for_importances())[0]
        importances = as_shares(scored.gains, forest.ensemble.nodes)
        if samples is None:
            return ForestFit(forest.ensemble, importances, MIXED)
        return ForestFit(forest.ensemble, importances, samples.checksum(self.data.target), samples, forest.bags)

    def fit_further(self, sampling: Sampling, trees: Tree, importances: np.ndarray, checksum: int) -> ForestFit:
        """Add to the trees of an earlier fit, which had these importances and this checksum."""
        n_earlier = len(trees.roots)
        n_added = sampling.n_trees - n_earlier
        if n_added < 0:
            raise ValueError(
                f"n_estimators={sampling.n_trees} must be at least the {n_earlier} trees that the forest has, "
                "since warm_start keeps them."
            )
        samples = self._samples(self._learner(sampling))
        has_same_rows = samples.checksum(self.data.target) == checksum
        if self.keeps_bags and not has_same_rows:
            raise ValueError(
                "With warm_start, oob_score needs the rows, weights, bootstrap and max_samples of the earlier fit, "
                "to know which rows its trees drew. Turn one of the two off."
            )
        parts = [trees]
        if n_added:
            added = self.fit(replace(sampling, n_trees=n_added, seed=sampling.seed + n_earlier))
            parts.append(added.ensemble.nodes)
            importances = n_earlier * importances + n_added * added.importances
            importances /= importances.sum() or 1
        else:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        ensemble = Ensemble.of(parts, np.zeros(trees.value.shape[1]), 1 / sampling.n_trees)
        if not has_same_rows:
            return ForestFit(ensemble, importances, MIXED)
        bags = samples.bags(sampling.n_trees) if self.keeps_bags else None
        return ForestFit(ensemble, importances, checksum, samples, bags)

    def _learner(self, sampling: Sampling) -> ForestLearner:
        data = self.data
        return ForestLearner(data.features, data.target, self.criterion, sampling, self.max_bins, self.n_threads)

    def _samples(self, learner: ForestLearner) -> Samples:
        return Samples(learner.urn, learner.sampling.seed, self.data.features.n_rows, self.data.sources)

    def _grow(self, sampling: Sampling) -> tuple[GrownForest, Samples | None]:
        n_rows = self.data.features.n_rows
        weight = sampling.n_draws(n_rows) if sampling.bootstrap else self.data.weight
        limits = replace(
            self.limits,
            min_weight=check_leaf_weight(self.min_weight_fraction_leaf, weight),
            level_penalty=sampling.level_penalty(n_rows, self.data.n_observations),
        )
        if self.table:
            return grow_forest(self.table, self.criterion, sampling, self.max_bins, limits), None
        learner = self._learner(sampling)
        return learner.grow_forest(limits, self.n_threads, self.keeps_bags), self._samples(learner)
