"""Chooses the number of leaves and the shrinkage, from the losses of held-out rows in each fold's tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.pruning import Path, shrunk
from treejit.grow.selection import Search, held_out_losses
from treejit.predict.single import leaves_of
from treejit.tree.flat import Tree

ROOT_MARGIN = 2.0  # Standard errors by which a tree must beat the root. Some size or other beats it by chance.
LEAST_SHARE = 1e-4  # Of the root's loss: what a leaf must save on held-out rows.


@dataclass
class HeldOut:
    """A fold's tree, and the rows that it has not seen."""

    tree: Tree
    features: Features
    target: Target

    def leaves(self, tree: Tree) -> np.ndarray:
        used = tree.features_used
        return leaves_of(tree, self.features.schema, used, self.features.columns(used), 1)


def choose_size(folds: Sequence[HeldOut], search: Search) -> tuple[int, float]:
    """The number of leaves, and the strength of shrinkage. Without a `search.rule`, all leaves are spent."""
    max_leaves = search.limits[0].max_leaf_nodes or 1
    most = max(fold.tree.n_leaves for fold in folds)
    losses = np.sum([_losses(fold, search, most) for fold in folds], axis=0)
    if search.rule is None:
        return max_leaves, search.strengths[losses[:, -1].argmin()]
    priced = losses + LEAST_SHARE * losses[0, 0] * np.arange(most)
    which, n_splits = divmod(int(priced.argmin()), most)
    strength = search.strengths[which]
    savings = np.concatenate([_savings(fold, n_splits + 1, strength, search) for fold in folds])
    if savings.sum() <= ROOT_MARGIN * savings.std() * np.sqrt(len(savings)):
        return 1, search.strengths[0]
    return n_splits + 1, strength


def _losses(fold: HeldOut, search: Search, most: int) -> np.ndarray:
    """(strengths, most): the summed loss by number of splits. A smaller tree stands for the sizes that it lacks."""
    path = Path(fold.tree)
    by_node = held_out_losses(fold.tree, fold.leaves(fold.tree), fold.target, search)[0][:, :, 0]
    n_splits = np.minimum(np.arange(most), len(path.splits))
    return np.array([path.totals(own)[n_splits] for own in by_node])


def _savings(fold: HeldOut, n_leaves: int, strength: float, search: Search) -> np.ndarray:
    """By how much each row's squared error is less in the pruned tree than at the root."""
    tree = shrunk(Path(fold.tree).at_most(n_leaves), strength)
    leaves = fold.leaves(tree)
    y = fold.target.values
    if fold.target.classes is None:
        ordinary = search.ordinary or (-np.inf, np.inf)
        value = tree.value[:, 0].clip(*ordinary)
        savings = np.square(y.clip(*ordinary) - value[0]) - np.square(y.clip(*ordinary) - value[leaves])
    else:
        errors = np.square(tree.value).sum(axis=1, keepdims=True) - 2 * tree.value
        savings = errors[0, y] - errors[leaves, y]
    return savings if fold.target.weights is None else savings * fold.target.weights
