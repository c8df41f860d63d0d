"""What a boosting fit leaves: its trees in the model's units, and its loss after each round."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.schema import Schema
from treejit.learners.boosting.kernels.stopping import Curve
from treejit.learners.boosting.losses.base import Start
from treejit.learners.boosting.settings import Settings
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree


@dataclass
class Member:
    """One of the boosters that a model is the weighted mean of."""

    settings: Settings
    n_rounds: int
    share: float
    validation_loss: float


@dataclass
class Boosted:
    ensemble: Ensemble
    losses: np.ndarray  # (rounds + 1, 2): the mean training and validation loss, or NaN where there is none.
    schema: Schema
    members: list[Member]


def result_of(
    nodes: Tree, schema: Schema, settings: Settings, start: Start, curve: Curve, stopping: Curve, totals: np.ndarray
) -> Boosted:
    """`totals` are the weights of the training and the validation rows. Trees after `stopping`'s best round go."""
    losses = mean_losses(curve, start, totals)
    n_rounds = len(losses) - 1
    if settings.patience:
        n_rounds = max(1, stopping.best_round)
        roots = nodes.roots[: n_rounds * len(start.base)]
        nodes = nodes.relinked(nodes.first_child, nodes.n_children, np.arange(nodes.node_count), roots)
    nodes = replace(nodes, value=with_inner_means(nodes) * start.step_unit)
    ensemble = Ensemble.of([nodes], start.base, 1.0, settings.loss.link)
    return Boosted(ensemble, losses, schema, [Member(settings, n_rounds, 1.0, losses[n_rounds, 1])])


def mean_losses(curve: Curve, start: Start, totals: np.ndarray) -> np.ndarray:
    sums = np.stack([curve.training.span(), curve.validation.span()], axis=1)
    return sums * start.loss_unit / np.where(totals > 0, totals, np.nan)


def with_inner_means(nodes: Tree) -> np.ndarray:
    """The nodes' values, where a split shows the weighted mean of its leaves."""
    is_leaf = nodes.n_children == 0
    sums = over_subtrees(nodes, nodes.value[:, 0] * nodes.weight * is_leaf)
    return np.where(is_leaf, nodes.value[:, 0], sums / np.where(nodes.weight > 0, nodes.weight, 1))[:, None]
