"""A regression forest's quantiles, from its leaves alone.

A row's distribution is the mixture of those of its leaves, one in each tree. A leaf of one row, as nearly all are in a
deep tree, holds that row's target. A larger leaf is taken as normal, with its own spread. Each leaf gives a few points,
at normal scores that are shared out among the trees, and the quantiles are those of the points.

A leaf is *skewed* if its spread exceeds its height above the least target, as with claims that are mostly 0. It is
taken as that least target and, with some chance, an exponential *tail* above it.

Deep trees would all name the same few neighbours of a row, or one alone if it has the same columns. So a small leaf has
a stand-in from the rows around it, as if growth had stopped sooner.
"""

import math

import numpy as np
from scipy.special import ndtri

from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

FEWEST_POINTS = 100  # For each row. With fewer trees, each gives several.
SLIGHT = 1e-9  # A height below this share of the spread is rounding.
FEWEST_ROWS = 12  # That a leaf's stand-in is drawn from. Fewer cover too little, and more blur the quantiles.


def spreads(nodes: Tree, criterion: str) -> np.ndarray:
    """By node: the standard deviation that its impurity implies."""
    impurity = np.maximum(nodes.impurity, 0)
    if criterion == "absolute_error":
        return impurity * math.sqrt(math.pi / 2)
    if criterion == "poisson":  # Half the deviance is about the variance over twice the mean.
        return np.sqrt(2 * nodes.value[:, 0] * impurity)
    return np.sqrt(impurity)


def tails(heights: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By leaf: its tail's mean, and the log of the chance to be in it, that give the leaf its spread and its height
    above the least target. Both are 0 unless it is skewed."""
    is_skewed = (spreads > heights) & (heights > SLIGHT * spreads)
    chances = np.ones(len(heights))
    chances[is_skewed] = 2 / (1 + np.square(spreads[is_skewed] / heights[is_skewed]))
    return is_skewed * heights / chances, np.log(chances)


def stand_ins(nodes: Tree) -> np.ndarray:
    """By node: for a leaf, a leaf drawn by weight from below the nearest node with enough rows, which may be itself."""
    found = np.arange(nodes.node_count)
    leaves = np.flatnonzero(nodes.n_children == 0)
    may_rise = (nodes.n_samples < FEWEST_ROWS) & (nodes.parent >= 0)
    rising = leaves
    while len(rising := rising[may_rise[found[rising]]]):
        found[rising] = nodes.parent[found[rising]]
    random = np.random.RandomState(0)  # Its numbers are the same in every release of NumPy.
    falling = leaves
    while len(falling := falling[nodes.n_children[found[falling]] > 0]):
        splits = found[falling]
        left = nodes.first_child[splits]
        goes_right = random.random_sample(len(splits)) * nodes.weight[splits] >= nodes.weight[left]
        found[falling] = left + goes_right
    return found


class LeafMixture:
    def __init__(self, ensemble: Ensemble, criterion: str, y_range: tuple[float, float]) -> None:
        self.roots = ensemble.starts[:-1]
        leaves = stand_ins(ensemble.nodes)
        self.values = ensemble.nodes.value[leaves, 0]
        self.spreads = spreads(ensemble.nodes, criterion)[leaves]
        self.y_range = y_range
        self.n_points = len(ensemble) * math.ceil(FEWEST_POINTS / len(ensemble))
        shares = np.arange(1, self.n_points + 1) / (self.n_points + 1)
        shares = shares.reshape(-1, len(ensemble))  # (points of a leaf, trees)
        self.scores = ndtri(shares)
        self.tail_scores = -np.log1p(-shares)
        self.tail_means, self.log_chances = tails(self.values - y_range[0], self.spreads)
        self.has_tails = bool(self.tail_means.any())

    def quantiles(self, leaves: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(rows, shares), from each row's leaf in each tree."""
        nodes = (leaves.astype(np.int64) + self.roots)[:, None]
        points = self.values.take(nodes) + self.spreads.take(nodes) * self.scores
        if self.has_tails:
            means = self.tail_means.take(nodes)
            heights = means * np.maximum(self.log_chances.take(nodes) + self.tail_scores, 0)
            points = np.where(means > 0, self.y_range[0] + heights, points)
        points = points.reshape(len(leaves), self.n_points)
        points.sort(axis=1)
        # A new value falls below the k-th of n with a chance of k / (n + 1). `np.quantile` is several times as slow.
        places = np.clip(shares * (self.n_points + 1) - 1, 0, self.n_points - 1)
        below = points[:, np.floor(places).astype(np.intp)]
        above = points[:, np.ceil(places).astype(np.intp)]
        return np.clip(below + places % 1 * (above - below), *self.y_range)
