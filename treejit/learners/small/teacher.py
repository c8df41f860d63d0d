"""The default teacher: a booster for each fold, which stops early on the rows that the fold holds out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.grow.folds import Fold
from treejit.learners.boosting.fit import fit_plain
from treejit.learners.boosting.interactions import Interactions
from treejit.learners.boosting.losses.classes import log_loss
from treejit.learners.boosting.losses.squared import SquaredError
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.predict.ensemble import EnsemblePredictor
from treejit.primitives.keys import Columns
from treejit.tree.ensemble import Ensemble

MOST_CLASSES = 16  # Beyond these, the rarest count as one while the splits are chosen.
MOST_ROUNDS = 300
PATIENCE = 15
BINS = 64
COLUMN_SHARE = 0.35
OWNER = "the teacher"


def class_groups(target: Target) -> np.ndarray | None:
    """Each class's group, if there are too many classes."""
    if target.classes is None or len(target.classes) <= MOST_CLASSES:
        return None
    totals = np.bincount(target.values, target.weights, len(target.classes))
    ranks = np.argsort(np.argsort(-totals, kind="stable"))
    return np.minimum(ranks, MOST_CLASSES - 1).astype(np.int32)


def grouped(target: Target, groups: np.ndarray | None) -> Target:
    if groups is None:
        return target
    return replace(target, values=groups[target.values], classes=np.arange(MOST_CLASSES), by_class=None)


@dataclass(frozen=True, eq=False)
class Teacher:
    """Its answer is the mean of its boosters': (rows, classes) probabilities, or (rows, 1) numbers."""

    boosters: tuple[Ensemble, ...]
    schema: Schema
    groups: np.ndarray | None

    @classmethod
    def trained(
        cls,
        features: Features,
        target: Target,
        groups: np.ndarray | None,
        folds: Sequence[Fold],
        directions: tuple[int, ...],
        seed: int,
        n_threads: int,
    ) -> "Teacher":
        table = BinnedTable(features, grouped(target, groups), BINS, n_threads)
        boosters = []
        for number, (grown, _) in enumerate(folds):
            is_held = np.ones(features.n_rows, np.uint8)
            is_held[grown] = 0
            boosters.append(fit_plain(table, _settings(table, directions, seed + number), is_held).ensemble)
        used = np.concatenate([booster.nodes.features_used for booster in boosters])
        return cls(tuple(boosters), features.schema.keeping(used.tolist()), groups)

    def of_fold(self, number: int) -> "Teacher":
        return replace(self, boosters=(self.boosters[number],))

    def answers(self, features: Features, n_threads: int) -> np.ndarray:
        return self._mean([features.columns(booster.nodes.features_used) for booster in self.boosters], n_threads)

    def answers_on(self, X: Any, n_threads: int) -> np.ndarray:
        used = [booster.nodes.features_used.tolist() for booster in self.boosters]
        every = sorted(set().union(*used))
        columns = self.schema.encode(X, every, n_threads, OWNER)
        stored = dict(zip(every, columns.stored, strict=True))
        return self._mean([Columns.of([stored[feature] for feature in own], columns.n_rows) for own in used], n_threads)

    def grouped_answers(self, answers: np.ndarray) -> np.ndarray:
        """Another model's answers, in this one's groups of classes."""
        return answers if self.groups is None else answers @ np.eye(MOST_CLASSES)[self.groups]

    def _mean(self, columns: list[Columns], n_threads: int) -> np.ndarray:
        total = np.zeros(1)
        for booster, own in zip(self.boosters, columns, strict=True):
            sums = EnsemblePredictor(booster, self.schema, None, OWNER).sums(own, n_threads)
            total = total + booster.result(booster.base + sums)
        return total / len(self.boosters)


def _settings(table: BinnedTable, directions: tuple[int, ...], seed: int) -> Settings:
    classes = table.target.classes
    return Settings(
        loss=SquaredError() if classes is None else log_loss(len(classes)),
        n_rounds=MOST_ROUNDS,
        learning_rate=0.1,
        policy="symmetric",
        max_depth=6,
        max_leaves=None,
        min_leaf=None,
        l2=3.0,
        subsample=0.8,
        max_features=math.ceil(COLUMN_SHARE * len(table.order)),
        max_bins=BINS,
        directions=directions,
        validation_share=0.0,
        patience=PATIENCE,
        tolerance=1e-3,
        seed=seed,
        interactions=Interactions(),
        offset=None,
    )
