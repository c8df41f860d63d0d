"""What a boosting fit leaves: its trees in the model's units, and its loss after each round."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.learners.boosting.kernels.stopping import Curve
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree


@dataclass
class Boosted:
    ensemble: Ensemble
    losses: np.ndarray  # (rounds + 1, 2): the mean training and validation loss, or NaN where there is none.


def result_of(nodes: Tree, curve: Curve, totals: np.ndarray, loss: Loss, start: Start) -> Boosted:
    """`totals` are the weights of the training and the validation rows. Early stopping drops the later trees."""
    sums = np.stack([curve.training.span(), curve.validation.span()], axis=1)
    losses = sums * start.loss_unit / np.where(totals > 0, totals, np.nan)
    if curve.patience:
        roots = nodes.roots[: max(1, curve.best_round) * len(start.base)]
        nodes = nodes.relinked(nodes.first_child, nodes.n_children, np.arange(nodes.node_count), roots)
    nodes = replace(nodes, value=with_inner_means(nodes) * start.step_unit)
    return Boosted(Ensemble.of([nodes], start.base, 1.0, loss.link), losses)


def with_inner_means(nodes: Tree) -> np.ndarray:
    """The nodes' values, where a split shows the weighted mean of its leaves."""
    is_leaf = nodes.n_children == 0
    sums = over_subtrees(nodes, nodes.value[:, 0] * nodes.weight * is_leaf)
    return np.where(is_leaf, nodes.value[:, 0], sums / np.where(nodes.weight > 0, nodes.weight, 1))[:, None]
