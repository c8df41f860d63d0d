"""The rows that each of a forest's trees draws."""

import zlib
from dataclasses import dataclass

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.learners.forest.kernels.samples import DRAWS_AT_ONCE, Urn, count_draws
from treejit.predict.ensemble import EnsemblePredictor
from treejit.tree.ensemble import Ensemble


@dataclass(frozen=True)
class Samples:
    """Draws them again from their seeds, which is cheaper than keeping them."""

    urn: Urn
    seed: int  # Of the first tree.
    n_rows: int
    sources: np.ndarray | None  # As in `TrainingData`.

    def counts(self, tree: int) -> np.ndarray:
        """By observation: how often the tree drew it."""
        if not self.urn.n_draws:
            return np.ones(self.n_rows, np.int64)
        counts = np.zeros(self.n_rows)
        count_draws(self.urn, self.seed + tree, counts, np.empty(DRAWS_AT_ONCE, np.int64))
        return counts.astype(np.int64)

    def positions(self, tree: int) -> np.ndarray:
        """Among the caller's rows, each as often as it was drawn."""
        rows = np.arange(self.n_rows) if self.sources is None else self.sources
        return rows.astype(np.int32).repeat(self.counts(tree))

    def bags(self, n_trees: int) -> np.ndarray:
        return np.array([bag_of(self.counts(tree)) for tree in range(n_trees)])

    def checksum(self, target: Target) -> int:
        """It differs where the same seed would draw other rows. The order of the rows plays no part."""
        urn = self.urn
        checksum = zlib.crc32(np.array([self.n_rows, urn.n_draws]).data)
        if urn.n_draws:
            checksum = zlib.crc32(target.values[urn.rows].data, checksum)
        if urn.n_draws and target.weights is not None:
            checksum = zlib.crc32(target.weights[urn.rows].data, checksum)
        return checksum


def bag_of(counts: np.ndarray) -> np.ndarray:
    """A bit for each row, which says whether it was drawn."""
    return np.packbits(counts > 0, bitorder="little")


def out_of_bag_sums(
    ensemble: Ensemble, bags: np.ndarray, features: Features, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """By row: the summed values of the trees that did not draw it, and their number."""
    columns = features.columns(ensemble.nodes.features_used)
    sums = EnsemblePredictor(ensemble, features.schema, None, "").sums(columns, n_threads, bags)
    n_out = np.zeros(features.n_rows, np.int32)
    for bag in bags:
        n_out += np.unpackbits(~bag, count=features.n_rows, bitorder="little")
    return sums, n_out


def balance(counts: np.ndarray, labels: np.ndarray) -> None:
    """Make a tree's counts into weights that give its classes equal totals. `labels` has a row for each target."""
    weights = counts.copy()
    for codes in labels:
        weights /= np.maximum(np.bincount(codes, counts), 1)[codes]
    counts[:] = weights * (counts.sum() / weights.sum())
