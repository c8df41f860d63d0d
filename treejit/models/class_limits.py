"""Refuses a target with so many classes that the fit could exhaust memory: a node keeps a figure for each class."""

from dataclasses import dataclass
from typing import Any

from treejit.data.features import Features
from treejit.models.parameters import check_integer, check_rows

FREE_CLASSES = 100  # Up to here, memory follows the rows as it does for any target.
MOST_IN_A_TREE = 200_000_000  # Leaves times classes: about 6 GB at the fit's peak.
MOST_IN_A_FOREST = 1_000_000_000  # About 20 GB.


@dataclass(frozen=True)
class TreeSize:
    """The parameters that bound a tree's leaves, as the user gave them."""

    max_depth: Any
    min_samples_leaf: Any
    max_leaf_nodes: Any = None
    max_samples: Any = None
    is_multiway: bool = False

    def most_leaves(self, features: Features) -> int:
        n_rows = features.n_rows
        depth = check_integer("max_depth", self.max_depth, 1, optional=True)
        n_leaves = check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, optional=True)
        leaf_size = check_rows("min_samples_leaf", self.min_samples_leaf, 1, n_rows)
        n_branches = 2
        if self.is_multiway:
            n_branches = max(2, *(column.n_levels + 1 for column in features.schema.columns))
        if self.max_samples is not None:
            n_rows = min(n_rows, check_rows("max_samples", self.max_samples, 1, n_rows))
        return min(n_rows // leaf_size, n_leaves or n_rows, n_branches ** min(depth or 32, 32))


def check_scores(features: Features, n_classes: int) -> None:
    """For boosting, which keeps every row's score for every class."""
    if n_classes > FREE_CLASSES:
        _require(features.n_rows, "rows", n_classes, MOST_IN_A_TREE, "fit on a sample")


def check_trees(
    features: Features, n_classes: int, size: TreeSize, n_trees: Any = 1, parameter: str = "n_estimators"
) -> None:
    """For trees whose nodes hold class shares. `parameter` is the one that sets `n_trees`."""
    if n_classes <= FREE_CLASSES:
        return
    remedy = "limit the trees with max_depth or min_samples_leaf"
    n_leaves = size.most_leaves(features)
    _require(n_leaves, "possible leaves", n_classes, MOST_IN_A_TREE, remedy)
    n_leaves *= check_integer(parameter, n_trees, 1) or 1
    _require(n_leaves, "possible leaves in all trees", n_classes, MOST_IN_A_FOREST, f"{remedy}, or lower {parameter}")


def _require(count: int, counted: str, n_classes: int, most: int, remedy: str) -> None:
    if count * n_classes > most:
        raise ValueError(
            f"y has {n_classes:,} classes, and the fit keeps a figure for each in each of {count:,} {counted}. "
            f"The limit is {most:,} figures. If y holds numbers or identifiers, use a regressor or another target. "
            f"Otherwise group the labels, or {remedy}."
        )
