"""What a set of rows shows at each node of a tree, and how far that can be trusted."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.primitives.topology import add_to_ancestors
from treejit.tree.flat import Tree

MOST_IN_LEAST_COUNT = 20  # The smallest count of events is sought up to here.


@dataclass(frozen=True)
class Figures:
    """One row for each node. Where no weight arrives, `value` and `variance` are NaN."""

    n_samples: np.ndarray  # Rows that have weight.
    weight: np.ndarray
    n_effective: np.ndarray  # Kish's: the number of equally weighted rows that would be as precise.
    value: np.ndarray  # (nodes, classes) shares, or (nodes, 1) means.
    variance: np.ndarray | None  # Of a numeric target about the node's mean; None for classes.
    exposure: np.ndarray | None = None  # For a Poisson rate: `value` times this is the number of events.

    def intervals(self, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends for `value`: Wilson's for a share, Garwood's exact one for a Poisson rate, and
        Student's for a mean, which needs 2 rows."""
        n, tail = self.n_effective[:, None], (1 + confidence) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.exposure is not None:
                exposure = self.exposure[:, None]
                events = self.value * exposure
                low = np.where(events == 0, 0, gammaincinv(events, 1 - tail))
                return low / exposure, gammaincinv(events + 1, tail) / exposure
            if self.variance is not None:
                freedom = np.where(self.n_samples[:, None] > 1, n - 1, np.nan)
                margin = stdtrit(freedom, tail) * np.sqrt(self.variance[:, None] / freedom)
                return self.value - margin, self.value + margin
            pull, share = ndtri(tail) ** 2 / n, self.value
            margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
            low, high = (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)
            return np.clip(low, 0, share), np.clip(high, share, 1)


def observed_figures(tree: Tree, leaves: np.ndarray, data: TrainingData) -> Figures:
    """The figures of a table's observations, from which intervals are taken. `leaves` is by the table's own rows."""
    leaves = leaves if data.sources is None else leaves[data.sources]
    figures = node_figures(tree, leaves, data.target)
    if data.reading != "counts" or data.n_listed is None or data.target.weights is None:
        return figures
    # A count that was too large to write out leaves rows that each stand for several observations.
    squares = over_subtrees(tree, np.bincount(leaves, data.target.weights**2 / data.n_listed, tree.node_count))
    return replace(figures, n_effective=figures.weight**2 / np.where(squares > 0, squares, 1))


def node_figures(tree: Tree, leaves: np.ndarray, target: Target) -> Figures:
    """`leaves` is each row's leaf, as `apply` gives it."""
    n_nodes, y, weights = tree.node_count, target.values, target.weights
    if target.classes is None:
        sums = np.bincount(leaves, y if weights is None else y * weights, n_nodes)[:, None]
    else:
        width = len(target.classes)
        sums = np.bincount(leaves * width + y, weights, n_nodes * width).reshape(n_nodes, width)
    sums = over_subtrees(tree, sums)
    if weights is None:
        n_samples = over_subtrees(tree, np.bincount(leaves, None, n_nodes)) if target.classes is None else sums.sum(1)
        weight = squares = n_samples
    else:
        n_samples, weight, squares = (
            over_subtrees(tree, np.bincount(leaves, by_row, n_nodes)) for by_row in (weights > 0, weights, weights**2)
        )
    divisor = np.where(weight > 0, weight, np.nan)
    value, variance = sums / divisor[:, None], None
    if target.classes is None:
        variance = _squared_deviations(tree, leaves, target, np.nan_to_num(value[:, 0]), weight) / divisor
    else:
        value = np.minimum(value, 1)  # Sums in another order can round above the whole.
    return Figures(n_samples.astype(np.int64), weight, weight**2 / np.where(weight > 0, squares, 1), value, variance)


def as_poisson(figures: Figures, target: Target) -> Figures:
    """The same figures, of a target that counts events: in each row or, with exposures as weights, in each unit."""
    event = _one_event(target)
    return replace(figures, exposure=figures.n_effective if event is None else figures.weight / event)


def _one_event(target: Target) -> float | None:
    """If y is a count divided by the weight, what one event adds to the weighted sum, in any unit of weight."""
    if target.weights is None or np.ptp(target.weights) == 0 or not (target.values % 1).any():
        return None
    amounts = np.unique(target.values * target.weights)
    amounts = amounts[amounts > 0]
    if not len(amounts):
        return None
    for event in np.append(amounts[0] / np.arange(1, MOST_IN_LEAST_COUNT + 1), 1.0):
        if np.allclose(amounts / event, np.rint(amounts / event), rtol=0, atol=1e-3):
            return float(event)
    return None


def training_rows(tree: Tree) -> np.ndarray:
    """Each node's number of rows. C4.5 shares a row with a missing value out, and then these are fractional."""
    if tree.n_samples[tree.n_children == 0].sum() == tree.n_samples[0]:
        return tree.n_samples
    return tree.weight * (tree.n_samples[0] / (tree.weight[0] or 1))


def over_subtrees(tree: Tree, by_node: np.ndarray) -> np.ndarray:
    """For each node, the sum of a figure over it and all below it."""
    sums = np.array(by_node, np.float64, order="C")
    add_to_ancestors(tree.parent, sums)
    return sums


def subtree_spans(tree: Tree, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each node's items start and stop, once they are sorted from the first leaf to the last. `leaves` has each
    item's leaf."""
    sizes = over_subtrees(tree, np.bincount(leaves, minlength=tree.node_count)).astype(np.int64)
    # A node's items start where its parent's do, after those of its elder siblings.
    before = sizes.cumsum() - sizes
    starts = np.append(0, before[1:] - before[tree.first_child[tree.parent[1:]]])
    for first, stop in zip(tree.depth_starts[1:], tree.depth_starts[2:], strict=False):
        starts[first:stop] += starts[tree.parent[first:stop]]
    return starts, starts + sizes


def _squared_deviations(
    tree: Tree, leaves: np.ndarray, target: Target, mean: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Within the leaves and then between siblings, so that a large mean costs no precision."""
    squares = np.square(target.values - mean[leaves])
    within = np.bincount(leaves, squares if target.weights is None else squares * target.weights, tree.node_count)
    return over_subtrees(tree, within + tree.over_children(weight * np.square(mean - mean[tree.parent])))
