"""Chooses the number of leaves and the shrinkage, from the losses of held-out rows in each fold's tree.

Near the best size, the losses differ by little more than chance, and the booster settles it. If the best tree does as
well as the booster, there is nothing more to learn, and the fit goes on to look for the fewest leaves that do.
Otherwise there is, and further leaves are spent as long as the held-out rows do not speak against them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.pruning import LEAST_RATE, Path, class_losses, shrunk
from treejit.grow.selection import Search, held_out_losses
from treejit.predict.single import leaves_of
from treejit.tree.flat import Tree

# In standard errors of the difference from the best size.
LARGER_MARGIN = 0.5
ROOT_MARGIN = 2.5  # Some size or other beats the root by chance.
ENOUGH = 0.98  # Of what the booster saves on the root's loss.
LEAST_SHARE = 1e-4  # Of the root's loss: what a leaf, or shrinkage, must save.


@dataclass
class HeldOut:
    """A fold's tree, and the rows that it has not seen."""

    tree: Tree
    features: Features
    target: Target
    answers: np.ndarray | None  # The fold's booster's, if it has one.

    @cached_property
    def leaves(self) -> np.ndarray:
        used = self.tree.features_used
        return leaves_of(self.tree, self.features.schema, used, self.features.columns(used), 1)

    @cached_property
    def path(self) -> Path:
        return Path(self.tree)

    def pruned(self, n_leaves: int, strength: float) -> "HeldOut":
        return replace(self, tree=shrunk(self.path.at_most(n_leaves), strength))


@dataclass(frozen=True)
class Verdict:
    n_leaves: int
    shrinkage: float
    noise: float = 0.5  # The share of the root's loss that neither a tree nor the booster explains.
    is_enough: bool = False  # Whether nothing more is to be learnt, so that fewer leaves may do.


def tree_losses(folds: Sequence[HeldOut], search: Search) -> np.ndarray:
    """By held-out row."""
    return np.concatenate([_row_losses(fold.tree, fold.leaves, fold.target, search) for fold in folds])


def booster_losses(folds: Sequence[HeldOut], search: Search) -> np.ndarray | None:
    """By held-out row, if the folds have boosters."""
    if folds[0].answers is None:
        return None
    return np.concatenate([_answer_losses(np.asarray(fold.answers), fold.target, search) for fold in folds])


def is_better(losses: np.ndarray, others: np.ndarray, margin: float) -> bool:
    """Whether the first losses are lower than the others, of the same rows, by so many standard errors."""
    savings = others - losses
    return bool(savings.sum() > margin * savings.std() * np.sqrt(len(savings)))


def choose_size(folds: Sequence[HeldOut], search: Search) -> Verdict:
    """Without a `search.rule`, all leaves are spent."""
    max_leaves = search.limits[0].max_leaf_nodes or 1
    most = max(fold.tree.n_leaves for fold in folds)
    losses = np.sum([_losses(fold, search, most) for fold in folds], axis=0)
    by_row = booster_losses(folds, search)
    booster_loss = np.inf if by_row is None else by_row.sum()
    noise = min(losses.min(), booster_loss) / losses[0, 0] if losses[0, 0] > 0 else 1.0
    least = LEAST_SHARE * losses[0, 0]
    losses[1:] += least
    if search.rule is None:
        return Verdict(max_leaves, search.strengths[losses[:, -1].argmin()], noise)
    losses += least * np.arange(most)
    which, best = divmod(int(losses.argmin()), most)
    excess = losses[which] - losses[which, best]
    sums, squares = np.sum([_excesses(fold, best, most, search.strengths[which], search) for fold in folds], axis=0)
    errors = np.sqrt(np.maximum(squares - np.square(sums) / sum(len(fold.leaves) for fold in folds), 0))
    if excess[0] <= ROOT_MARGIN * errors[0]:
        return Verdict(1, search.strengths[0], noise)
    if by_row is not None:
        is_enough = losses[0, 0] - losses[which, best] >= ENOUGH * (losses[0, 0] - booster_loss)
    else:  # The sign is then a loss that stops falling within the budget.
        is_enough = best + 1 < max_leaves
    n_splits = best if is_enough else int(np.flatnonzero(excess <= LARGER_MARGIN * errors)[-1])
    return Verdict(n_splits + 1, search.strengths[losses[:, n_splits].argmin()], noise, bool(is_enough))


def _losses(fold: HeldOut, search: Search, most: int) -> np.ndarray:
    """(strengths, most): the summed loss by number of splits. A smaller tree stands for the sizes that it lacks."""
    by_node = held_out_losses(fold.tree, fold.leaves, fold.target, search)[0][:, :, 0]
    n_splits = np.minimum(np.arange(most), len(fold.path.splits))
    return np.array([fold.path.totals(own)[n_splits] for own in by_node])


def _excesses(fold: HeldOut, best: int, most: int, strength: float, search: Search) -> np.ndarray:
    """(2, most): by number of splits, the sum and the sum of squares of how far each row's loss exceeds its loss
    with the `best` number."""
    tree = shrunk(fold.tree, strength)
    splits = fold.path.splits
    stops = np.empty((most, tree.node_count), np.int64)  # By number of splits and node: where its rows stop.
    stops[len(splits) :] = np.arange(tree.node_count)
    for n_kept in range(len(splits) - 1, -1, -1):
        finer = stops[n_kept + 1]
        stops[n_kept] = np.where(tree.parent[finer] == splits[n_kept], splits[n_kept], finer)
    least = _row_losses(tree, stops[best, fold.leaves], fold.target, search)
    excesses = (_row_losses(tree, own[fold.leaves], fold.target, search) - least for own in stops)
    return np.array([(excess.sum(), np.square(excess).sum()) for excess in excesses]).T


def _row_losses(tree: Tree, nodes: np.ndarray, target: Target, search: Search) -> np.ndarray:
    if target.classes is None:
        return _weighted(_squared_errors(tree.value[nodes, 0], target, search), target)
    by_class = class_losses(tree, search.loss, np.array([0, len(target.classes)]))
    return _weighted(by_class[nodes, target.values], target)


def _answer_losses(answers: np.ndarray, target: Target, search: Search) -> np.ndarray:
    if target.classes is None:
        return _weighted(_squared_errors(answers[:, 0], target, search), target)
    own = answers[np.arange(len(answers)), target.values]
    if search.loss == "log_loss":
        return _weighted(-np.log(np.maximum(own, LEAST_RATE)), target)
    return _weighted(1 - 2 * own + np.square(answers).sum(axis=1), target)


def _squared_errors(predictions: np.ndarray, target: Target, search: Search) -> np.ndarray:
    ordinary = search.ordinary or (-np.inf, np.inf)
    return np.square(target.values.clip(*ordinary) - predictions.clip(*ordinary))


def _weighted(losses: np.ndarray, target: Target) -> np.ndarray:
    return losses if target.weights is None else losses * target.weights
