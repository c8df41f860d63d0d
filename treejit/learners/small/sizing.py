"""Chooses the number of leaves and the shrinkage, from the losses of held-out rows in each fold's tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.pruning import Path, class_losses, shrunk
from treejit.grow.selection import Search, held_out_losses
from treejit.predict.single import leaves_of
from treejit.tree.flat import Tree

# In standard errors of the difference. Some size or other beats the right one by chance.
MARGIN = 0.5  # By which a tree must beat a smaller one,
ROOT_MARGIN = 2.0  # and by which it must beat the root.
LEAST_SHARE = 1e-4  # Of the root's loss: what a leaf, or shrinkage, must save.


@dataclass
class HeldOut:
    """A fold's tree, and the rows that it has not seen."""

    tree: Tree
    features: Features
    target: Target

    @cached_property
    def leaves(self) -> np.ndarray:
        used = self.tree.features_used
        return leaves_of(self.tree, self.features.schema, used, self.features.columns(used), 1)

    @cached_property
    def path(self) -> Path:
        return Path(self.tree)


def choose_size(folds: Sequence[HeldOut], search: Search) -> tuple[int, float]:
    """The number of leaves, and the strength of shrinkage. Without a `search.rule`, all leaves are spent."""
    most = max(fold.tree.n_leaves for fold in folds)
    losses = np.sum([_losses(fold, search, most) for fold in folds], axis=0)
    least = LEAST_SHARE * losses[0, 0]
    losses[1:] += least
    if search.rule is None:
        return search.limits[0].max_leaf_nodes or 1, search.strengths[losses[:, -1].argmin()]
    which, n_splits = divmod(int((losses + least * np.arange(most)).argmin()), most)
    sums, squares = np.sum([_excesses(fold, n_splits, search.strengths[which], search) for fold in folds], axis=0)
    n_rows = sum(len(fold.leaves) for fold in folds)
    errors = np.sqrt(np.maximum(squares - np.square(sums) / n_rows, 0))
    if sums[0] <= ROOT_MARGIN * errors[0]:
        return 1, search.strengths[0]
    n_splits = int(np.argmax(sums <= MARGIN * errors))
    return n_splits + 1, search.strengths[losses[:, n_splits].argmin()]


def _losses(fold: HeldOut, search: Search, most: int) -> np.ndarray:
    """(strengths, most): the summed loss by number of splits. A smaller tree stands for the sizes that it lacks."""
    by_node = held_out_losses(fold.tree, fold.leaves, fold.target, search)[0][:, :, 0]
    n_splits = np.minimum(np.arange(most), len(fold.path.splits))
    return np.array([fold.path.totals(own)[n_splits] for own in by_node])


def _excesses(fold: HeldOut, n_splits: int, strength: float, search: Search) -> np.ndarray:
    """(2, n_splits + 1): for each number of splits up to these, the sum and the sum of squares of how far each row's
    loss exceeds its loss with all of them."""
    tree = shrunk(fold.tree, strength)
    splits = fold.path.splits
    stops = np.arange(tree.node_count)  # By node: the one at which its rows stop, as splits are undone.
    moments = np.zeros((2, n_splits + 1))
    least = None
    for n_kept in range(len(splits), -1, -1):
        if n_kept < len(splits):
            stops[tree.parent[stops] == splits[n_kept]] = splits[n_kept]
        if n_kept <= n_splits:
            losses = _row_losses(tree, stops[fold.leaves], fold.target, search)
            if least is None:
                least = losses
            moments[:, n_kept] = (losses - least).sum(), np.square(losses - least).sum()
    return moments


def _row_losses(tree: Tree, nodes: np.ndarray, target: Target, search: Search) -> np.ndarray:
    if target.classes is None:
        ordinary = search.ordinary or (-np.inf, np.inf)
        losses = np.square(target.values.clip(*ordinary) - tree.value[nodes, 0].clip(*ordinary))
    else:
        losses = class_losses(tree, search.loss)[nodes, target.values]
    return losses if target.weights is None else losses * target.weights
