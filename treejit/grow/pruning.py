"""Cost-complexity pruning, reduced-error pruning and shrinkage of a grown tree.

Every split has an *alpha*: the price of a leaf, in mean impurity, at which it stops paying for itself.
Alphas never rise on the way down, so each tree of the pruning path is a threshold on them.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from treejit.data.targets import Target
from treejit.grow.kernels import losses
from treejit.predict.single import most_likely
from treejit.primitives.topology import add_to_descendants, weakest_links
from treejit.tree.flat import Tree

SAME_ALPHA = 1 + 1e-9
LEAST_RATE = 1e-9  # As a share of the largest count.


def split_alphas(tree: Tree, falls: np.ndarray) -> np.ndarray:
    """`falls` is what each split saves."""
    alpha = np.empty(tree.node_count)
    added = np.maximum(tree.n_children - 1.0, 0)
    weakest_links(tree.parent, falls.astype(np.float64), added, alpha, np.full(3 * tree.node_count, -1))
    return alpha


class Path:
    """A tree's nested subtrees, from the root alone to the whole."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.alpha = split_alphas(tree, tree.gain / (tree.weight[0] or 1))
        splits = np.flatnonzero(tree.n_children)
        self.splits = splits[np.argsort(-self.alpha[splits], kind="stable")]  # The last to be pruned come first.
        self.falling = self.alpha[self.splits]

    def n_kept(self, alpha: np.ndarray | float) -> np.ndarray:
        """How many of `splits` outlast an alpha."""
        return np.searchsorted(-self.falling, -np.multiply(alpha, SAME_ALPHA))

    def totals(self, by_node: np.ndarray) -> np.ndarray:
        """The sum of a figure over the leaves, for each number of splits kept."""
        return np.append(by_node[0], -self.tree.falls(by_node)[self.splits]).cumsum()

    @cached_property
    def n_leaves(self) -> np.ndarray:
        return np.append(1, self.tree.n_children[self.splits] - 1).cumsum()

    @cached_property
    def steps(self) -> np.ndarray:
        """The numbers of splits kept that some alpha gives, ascending."""
        drops = np.flatnonzero(self.falling[:-1] > self.falling[1:] * SAME_ALPHA) + 1
        return np.unique(np.concatenate([[0], drops, [np.count_nonzero(self.falling > 0)]]))

    @cached_property
    def step_alphas(self) -> np.ndarray:
        """The least alpha that gives each step."""
        return np.append(self.falling, 0.0)[self.steps]

    def keeping(self, n_splits: int) -> Tree:
        becomes_leaf = np.ones(self.tree.node_count, bool)
        becomes_leaf[self.splits[:n_splits]] = False
        return self.tree.collapsed(becomes_leaf)

    def at_alpha(self, alpha: float) -> Tree:
        return self.keeping(int(self.n_kept(alpha)))

    def at_most(self, n_leaves: int) -> Tree:
        return self.keeping(self.n_within(n_leaves))

    def n_within(self, n_leaves: int) -> int:
        """How many of `splits` leave at most so many leaves."""
        return int(np.searchsorted(self.n_leaves, n_leaves, side="right")) - 1

    def weakest_first(self) -> tuple[np.ndarray, np.ndarray]:
        """scikit-learn's form of the path: the alpha and the impurity after each subtree is cut, ties one by one."""
        tree = self.tree
        head = np.arange(tree.node_count)  # The split whose pruning takes this one along.
        head[1:] = np.where(self.alpha[1:] * SAME_ALPHA >= self.alpha[tree.parent[1:]], tree.parent[1:], head[1:])
        while not np.array_equal(head, head[head]):
            head = head[head]
        heads = self.splits[head[self.splits] == self.splits][::-1]
        rises = np.bincount(head, tree.gain, tree.node_count)[heads]
        leaves = (tree.weight * tree.impurity)[tree.n_children == 0].sum()
        return np.append(0.0, self.alpha[heads]), np.append(leaves, rises).cumsum() / (tree.weight[0] or 1)


def squared_losses(tree: Tree, classify: bool) -> np.ndarray:
    """Each node's loss on its own training rows: the Brier score for classes, else the impurity."""
    if classify:
        n_targets = max(1, round(tree.observed[0].sum()))  # Each one's shares add up to 1.
        return tree.weight * (1 - np.square(tree.observed).sum(axis=1) / n_targets)
    return tree.weight * tree.impurity


def log_losses(tree: Tree) -> np.ndarray:
    """Each node's log loss on its own training rows."""
    return tree.weight * (tree.observed * _surprises(tree)).sum(axis=1)


def _surprises(tree: Tree) -> np.ndarray:
    """Each class's log loss at each node. A class that is absent there counts for up to half a row."""
    overall = np.maximum(tree.value[0], LEAST_RATE)
    least = overall / (2 + 2 * overall * tree.n_samples[:, None])
    return -np.log(np.where(tree.value > 0, tree.value, least))


def class_losses(tree: Tree, loss: str, starts: np.ndarray) -> np.ndarray:
    """(nodes, classes): what a row of each class costs at each node. `starts` bound each target's classes."""
    value = tree.value
    if loss == "errors":
        return 1.0 * (np.arange(value.shape[1]) != most_likely(value)[:, None])
    if loss == "log_loss":
        return _surprises(tree)
    return 1 - 2 * value + np.add.reduceat(np.square(value), starts[:-1], axis=1).repeat(np.diff(starts), axis=1)


def node_losses(tree: Tree, leaves: np.ndarray, target: Target, loss: str, passing: bool = True) -> np.ndarray:
    """(nodes, 2): the summed loss, and squared loss, of the rows that pass each node, were it their leaf.
    Without `passing`, of the rows that stop there."""
    value = tree.value
    y = target.by_target()
    starts = target.several.starts if target.several else np.array([0, value.shape[1]])
    parent = tree.parent if passing else np.full(tree.node_count, -1)
    if loss == "poisson":  # A fold with no events predicts 0, which would cost infinitely much.
        kind = losses.DEVIANCE
        table = np.where(value > 0, value, LEAST_RATE * y.max(initial=0))
    elif not target.has_labels:
        kind = losses.ABSOLUTE if loss == "absolute_error" else losses.SQUARED
        table = value
    else:
        kind = losses.BY_CLASS
        table = class_losses(tree, loss, starts)
    sums = np.zeros((tree.node_count, 2))
    weights = np.ones(len(leaves)) if target.weights is None else target.weights
    if target.several:
        losses.add_mean_losses(parent, leaves, y, starts, weights, kind, table, sums)
    else:
        losses.add_losses(parent, leaves, y, weights, kind, table, sums)
    return sums


def reduce_errors(tree: Tree, stops: np.ndarray, target: Target, loss: str) -> Tree:
    """The smallest subtree with the least loss on these rows. A split saves nothing on a row that stops at it."""
    errors, stopped = (node_losses(tree, stops, target, loss, passing)[:, 0] for passing in (True, False))
    return tree.collapsed(split_alphas(tree, tree.falls(errors) - stopped - 1e-12 * errors) <= 0)


def shrunk(tree: Tree, strength: float) -> Tree:
    """Hierarchical shrinkage: the step from a node to a child is divided by 1 + strength / the node's weight."""
    observed = tree.observed
    if strength == 0:
        if not tree.unshrunk.size:
            return tree
        return replace(tree, value=observed, unshrunk=np.empty((tree.node_count, 0)))
    value = (observed - observed[tree.parent]) / (1 + strength / tree.weight[tree.parent, None])
    value[0] = observed[0]
    add_to_descendants(tree.parent, value)
    return replace(tree, value=np.clip(value, observed.min(), observed.max()), unshrunk=observed)
