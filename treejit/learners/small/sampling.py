"""The rows that stand for a table: a sample of a large one, and synthetic rows beside a small one."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.features import Features
from treejit.data.observations import most_pieces, unit_of
from treejit.data.targets import Target
from treejit.data.training import TrainingData

SWAPPED = 1 / 3  # The share of a synthetic row's values that come from other rows.


@dataclass
class Source:
    """Real rows, with what a tree shows of them and what it learns from them."""

    features: Features
    target: Target
    counts: np.ndarray  # The training rows that each stands for.
    answers: np.ndarray | None  # A given teacher's: (rows, classes) probabilities, or (rows, 1) numbers.
    shows_answers: bool  # Whether those probabilities take the place of the target's labels.

    @classmethod
    def of(cls, data: TrainingData, answers: np.ndarray | None = None, shows_answers: bool = False) -> "Source":
        return cls(data.features, data.target, np.ones(data.features.n_rows), answers, shows_answers)

    @property
    def n_rows(self) -> int:
        return self.features.n_rows

    @property
    def weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.target.weights is None else self.target.weights

    def take(self, rows: np.ndarray, factors: np.ndarray | None = None) -> "Source":
        """Each of the rows then stands for `factors` times as many."""
        target = self.target.take(rows)
        counts = self.counts[rows]
        if factors is not None and (factors > 1).any():
            target = replace(target, weights=self.weights[rows] * factors)
            target.unit = unit_of(target)
            counts = counts * factors
        answers = None if self.answers is None else self.answers[rows]
        return Source(rows_of(self.features, rows), target, counts, answers, self.shows_answers)


def rows_of(features: Features, rows: np.ndarray) -> Features:
    """Unlike `Features.take`, this keeps the codes of the levels."""
    return Features(features.schema, [(array[rows], storage) for array, storage in features.stored], len(rows))


def strata_of(target: Target) -> np.ndarray:
    """Each row's class. For numbers it is whether the row differs from 0, as a rare claim or sale does."""
    return (target.values != 0).astype(np.int32) if target.classes is None else target.values


def thinned(strata: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most so many positions, ascending, and the rows that each stands for. The first of each stratum are taken,
    and a rare one is kept whole."""
    sizes = np.bincount(strata)
    quotas = np.minimum(sizes, max(most_pieces(sizes, most), 1))
    places = np.empty(len(strata), np.int64)  # Within the stratum.
    places[np.argsort(strata.astype(np.int16), kind="stable")] = np.arange(len(strata))
    places -= (sizes.cumsum() - sizes)[strata]
    kept = np.flatnonzero(places < quotas[strata])
    return kept, sizes[strata[kept]] / quotas[strata[kept]]


def synthetic_rows(
    features: Features, order: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> tuple[Features, np.ndarray]:
    """Copies of rows with some values taken from others, and their weights. Draws go by the columns' `order`."""
    sources = np.arange(count) % features.n_rows
    donors = random.choice(features.n_rows, count, p=weights / weights.sum())
    stored = list(features.stored)
    for feature in order.tolist():
        array, storage = stored[feature]
        rows = np.where(random.random(count) < SWAPPED, np.roll(donors, random.integers(count)), sources)
        stored[feature] = array[rows], storage
    return Features(features.schema, stored, count), weights[sources]


def stacked(first: Features, second: Features) -> Features:
    pairs = zip(first.stored, second.stored, strict=True)
    stored = [(np.concatenate([upper, lower]), storage) for (upper, storage), (lower, _) in pairs]
    return Features(first.schema, stored, first.n_rows + second.n_rows)
