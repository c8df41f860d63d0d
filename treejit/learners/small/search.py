"""The search for the sketch that fits some labels best within a budget of leaves.

It starts from the greedy tree, and repeats three moves:

1. Look ahead. At each node, from the root down, a few dozen splits are each finished greedily, and the best finished
   subtree replaces the node's own. On the way back up, a child's subtree may take the node's place.
   Subtrees of different sizes are compared at the *price* of a leaf: what the last
   leaf within the budget gains.
2. Move leaves. The tree is grown past its budget and pruned back, so leaves go to the branches that gain most.
3. Refit. Each split is chosen anew, with the splits below it held fixed.
"""

from dataclasses import dataclass

import numpy as np

from treejit.learners.small.kernels.refit import Refitter, partition_rows, refit_splits
from treejit.learners.small.kernels.rollout import Rollout, finish, list_cuts, take_rows
from treejit.learners.small.kernels.scanner import MASK_BITS, Scanner
from treejit.learners.small.kernels.sketches import LEAF
from treejit.learners.small.sketch import ROOT_ALONE, SPLIT, Prunings, Sketch, count_leaves, stumps, subtrees, worth

DEEPEST = 24  # Each level of a rollout keeps a histogram.
LEAST_PRICE = 1e-9  # As a share of the labels' scatter. A smaller gain is rounding.
FOLLOWED = 0.3  # A rollout follows a split that gains this share of the price, since those below it may pay for it.
MOST_PROBED = 64
MOST_POLISHES = 4


@dataclass(frozen=True)
class Effort:
    n_passes: int
    n_columns: int  # Whose best cut is tried at a node.
    n_spread: tuple[int, ...]  # For the best columns in turn: how many cuts at even shares are tried as well.
    n_probed: int  # How many of the medians that do best two levels deep are tried.
    probed_share: float  # Of the rows. Smaller nodes are many, and gain too little to repay that trial.
    n_finalists: int  # The best finished subtrees, which are refitted and compared on all rows.
    n_rows: int  # Of a node's rows, those on which the splits are tried.


class SketchSearch:
    def __init__(self, scanner: Scanner, max_leaves: int, max_depth: int | None, effort: Effort) -> None:
        self.scanner = scanner
        self.max_leaves = max_leaves
        self.depth = min(max_depth or DEEPEST, DEEPEST, max_leaves - 1)
        self.effort = effort
        self.min_leaf = scanner.min_leaf
        self.rows = np.arange(scanner.bins.n_rows, dtype=np.int32)
        self.rollout = Rollout(
            scanner=scanner,
            root=np.empty(scanner.histogram_size),
            rows=np.empty_like(self.rows),
            histograms=np.empty((self.depth + 1) * scanner.histogram_size),
            sides=np.empty(3 * scanner.width),
            stack=np.empty(self.depth + 2),
        )
        self.refitter = Refitter(
            scanner=scanner,
            rows=np.empty_like(self.rows),
            trial_rows=np.empty_like(self.rows),
            histogram=np.empty(scanner.histogram_size),
            total=np.empty(scanner.width),
            leaf_cell=np.empty(scanner.width),
        )
        self.scatter = take_rows(self.rollout, self.rows)[1]
        self.least_price = LEAST_PRICE * self.scatter

    def run(self) -> Sketch:
        if self.scatter <= 0 or self.depth == 0:
            return ROOT_ALONE
        best, price = self._polished(ROOT_ALONE, self.scatter / self.max_leaves)
        for turn in range(self.effort.n_passes):
            ahead = self._looked_ahead(best, self.rows.copy(), self.depth, price, turn)
            sketch, price = self._polished(ahead, price)
            if worth(sketch, self.least_price) > worth(best, self.least_price):
                best = sketch
        return best

    def _finished(self, guide: Sketch, rows: np.ndarray, depth: int, price: float) -> Sketch:
        """The guide with greedy splits below it. The rows must be in hand."""
        self.rollout.least_gain = FOLLOWED * price
        finish(self.rollout, rows, guide, depth, price)
        return np.array(self.rollout.sketch.span())

    def _pruned(self, guide: Sketch, rows: np.ndarray, depth: int, price: float) -> Sketch:
        """The same, cut back to what pays its price within the budget."""
        return Prunings(self._finished(guide, rows, depth, price), self.max_leaves).best(price)

    def _resized(self, sketch: Sketch, price: float) -> tuple[Sketch, float]:
        """The best subtree within the budget, of the sketch grown past it. Returns the new price of a leaf too."""
        take_rows(self.rollout, self.rows)
        while True:
            prunings = Prunings(self._finished(sketch, self.rows, self.depth, price), self.max_leaves + 1)
            if prunings.most > self.max_leaves or price <= self.least_price:
                break
            price = max(price / 3, self.least_price)
        if prunings.most > self.max_leaves:
            price = float(np.diff(prunings.gains)[-2:].mean())
        return prunings.best(self.least_price, self.max_leaves), max(price, self.least_price)

    def _polished(self, sketch: Sketch, price: float) -> tuple[Sketch, float]:
        sketch, price = self._resized(sketch, price)
        for _ in range(MOST_POLISHES):
            if not refit_splits(self.refitter, self.rows, sketch):
                break
            sketch, price = self._resized(sketch, price)
        return sketch, price

    def _looked_ahead(self, sketch: Sketch, rows: np.ndarray, depth: int, price: float, turn: int) -> Sketch:
        """A subtree for these rows that is worth at least as much as the sketch. It reorders the rows."""
        if depth < 2 or not len(rows) or take_rows(self.rollout, rows)[1] <= price:
            return sketch
        sketch = self._pruned(sketch, rows, depth, price)
        for stump in self._finalists(sketch, rows, depth, price, turn):
            rival = self._pruned(stump, rows, depth, price)
            refit_splits(self.refitter, rows, rival)
            rival = self._pruned(rival, rows, depth, price)
            if worth(rival, price) > worth(sketch, price) + self.least_price:
                sketch = rival
        if count_leaves(sketch) == 1:
            return sketch
        n_left = partition_rows(self.scanner, rows, int(sketch[0]["column"]), int(sketch[0]["mask"]))
        sides = zip(subtrees(sketch), (rows[:n_left], rows[n_left:]), strict=True)
        below = [self._looked_ahead(*side, depth - 1, price, turn) for side in sides]
        # A split may have been a detour, which only helped greedy growth to find the subtree below it.
        take_rows(self.rollout, rows)
        shortcuts = [self._pruned(subtree, rows, depth, price) for subtree in below if count_leaves(subtree) > 2]
        return max([*shortcuts, np.concatenate([sketch[:1], *below])], key=lambda own: worth(own, price))

    def _finalists(self, sketch: Sketch, rows: np.ndarray, depth: int, price: float, turn: int) -> np.ndarray:
        """The stumps that lead to the best greedy subtrees on a sample of the rows in hand."""
        promising, medians = self._candidates(turn)
        sample = rows[: self.effort.n_rows]  # The rows are in random order.
        share = len(sample) / len(rows)
        self.scanner.min_leaf = self.min_leaf * share
        take_rows(self.rollout, sample)
        # A split that pays only through those below it has no gain to show, so every column gets a shallow trial.
        if len(rows) < self.effort.probed_share * len(self.rows):
            medians = medians[:0]
        probed = self._best_of(medians, self.effort.n_probed, sample, 2, self.least_price)
        below = sketch[1:][np.argsort(-sketch["gain"][1:], kind="stable")[: self.effort.n_columns // 2]]
        tried = np.concatenate([promising, probed, below[below["column"] != LEAF]])
        best = self._best_of(tried, self.effort.n_finalists, sample, depth, price * share)
        if depth == self.depth:  # At a low price, detours look as good as the short way, which the probe knows.
            best = np.concatenate([probed[:1], best])
        self.scanner.min_leaf = self.min_leaf
        take_rows(self.rollout, rows)
        return stumps(best)

    def _best_of(self, splits: np.ndarray, count: int, rows: np.ndarray, depth: int, price: float) -> np.ndarray:
        """The splits whose greedy subtrees are worth most, each of another column."""
        splits = np.array(list({split[:2]: split for split in splits.tolist()}.values()), SPLIT)
        self.rollout.least_gain = FOLLOWED * price
        worths = np.array([finish(self.rollout, rows, stump, depth, price) for stump in stumps(splits)])
        ranked = splits[np.argsort(-worths, kind="stable")[: np.count_nonzero(worths)]]
        firsts = np.unique(ranked["column"], return_index=True)[1]
        return ranked[np.sort(firsts)[:count]]

    def _candidates(self, turn: int) -> tuple[np.ndarray, np.ndarray]:
        """For the rows in hand: the cuts of the most promising columns, and each column's cut at its median."""
        cuts: Sketch = np.zeros((self.scanner.n_columns, MASK_BITS), SPLIT)
        cuts["gain"] = -np.inf
        shares = np.zeros(cuts.shape)
        list_cuts(self.rollout, cuts.ravel(), shares)
        shares[cuts["gain"] == -np.inf] = np.inf
        best = cuts["gain"].max(axis=1)
        columns = np.argsort(-best, kind="stable")[: min(np.count_nonzero(best > -np.inf), MOST_PROBED)]
        first = columns[: self.effort.n_columns]
        promising = [cuts[first, cuts["gain"][first].argmax(axis=1)]]
        offset = (0.5 + turn * 0.382) % 1  # Each pass tries other shares.
        for column, count in zip(columns, self.effort.n_spread, strict=False):
            wanted = (np.arange(count) + offset) / count
            promising.append(cuts[column, np.abs(shares[column] - wanted[:, None]).argmin(axis=1)])
        return np.concatenate(promising), cuts[columns, np.abs(shares[columns] - 0.5).argmin(axis=1)]
