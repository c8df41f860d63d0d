"""A regression forest's quantiles, from its leaves alone.

A row's distribution is the mixture of those of its leaves, one in each tree. A leaf of one row, as nearly all are in a
deep tree, holds that row's target. A larger leaf is taken as normal, with its own spread. Each leaf gives a few points,
at normal scores that are shared out among the trees, and the quantiles are those of the points.

A *wide* leaf would then reach where no target lies, as below 0 with claims. It is taken as normal in the scores of the
marginal instead.

Deep trees would all name the same few neighbours of a row, or one alone if it has the same columns. So a small leaf has
a stand-in from the rows around it, as if growth had stopped sooner.
"""

import math

import numpy as np
from scipy.special import ndtri

from treejit.predict.marginal import in_scores, is_wide, to_targets
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

FEWEST_POINTS = 100  # For each row. With fewer trees, each gives several.
FEWEST_ROWS = 12  # That a leaf's stand-in is drawn from. Fewer cover too little, and more blur the quantiles.


def spreads(nodes: Tree, criterion: str) -> np.ndarray:
    """By node: the standard deviation that its impurity implies."""
    impurity = np.maximum(nodes.impurity, 0)
    if criterion == "absolute_error":
        return impurity * math.sqrt(math.pi / 2)
    if criterion == "poisson":  # Half the deviance is about the variance over twice the mean.
        return np.sqrt(2 * nodes.value[:, 0] * impurity)
    return np.sqrt(impurity)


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
    def __init__(
        self, ensemble: Ensemble, criterion: str, y_range: tuple[float, float], marginal: np.ndarray | None
    ) -> None:
        nodes = ensemble.nodes
        self.roots = ensemble.starts[:-1]
        self.y_range = y_range
        self.marginal = np.empty(0) if marginal is None else marginal
        leaves = stand_ins(nodes)
        self.centres = nodes.value[leaves, 0]
        self.widths = spreads(nodes, criterion)[leaves]
        self.is_in_scores = np.zeros(nodes.node_count, bool)
        if marginal is not None and criterion != "absolute_error":  # A median of 0 would not place a leaf.
            self.is_in_scores = (nodes.n_children == 0) & is_wide(marginal, self.centres, self.widths)
        self.has_scores = bool(self.is_in_scores.any())
        if self.has_scores:
            wide = leaves[self.is_in_scores]
            n_rows = max(int(np.median(nodes.n_samples[wide])), FEWEST_ROWS)
            centres, widths = in_scores(self.marginal, nodes.value[wide, 0], nodes.impurity[wide], criterion, n_rows)
            self.centres[self.is_in_scores] = centres
            self.widths[self.is_in_scores] = widths
        self.n_points = len(ensemble) * math.ceil(FEWEST_POINTS / len(ensemble))
        shares = np.arange(1, self.n_points + 1) / (self.n_points + 1)
        self.scores = ndtri(shares).reshape(-1, len(ensemble))  # (points of a leaf, trees)

    def quantiles(self, leaves: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(rows, shares), from each row's leaf in each tree."""
        nodes = (leaves.astype(np.int64) + self.roots)[:, None]
        points = self.centres.take(nodes) + self.widths.take(nodes) * self.scores
        if self.has_scores:
            is_score = np.broadcast_to(self.is_in_scores.take(nodes), points.shape)
            points[is_score] = to_targets(self.marginal, points[is_score])
        points = points.reshape(len(leaves), self.n_points)
        points.sort(axis=1)
        # A new value falls below the k-th of n with a chance of k / (n + 1). `np.quantile` is several times as slow.
        places = np.clip(shares * (self.n_points + 1) - 1, 0, self.n_points - 1)
        below = points[:, np.floor(places).astype(np.intp)]
        above = points[:, np.ceil(places).astype(np.intp)]
        return np.clip(below + places % 1 * (above - below), *self.y_range)
