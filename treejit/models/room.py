"""Refuses a target with so many classes that the fit could exhaust memory: a node keeps a figure for each class."""

from typing import Any

from treejit.data.features import Features
from treejit.models.parameters import check_integer, check_rows

FREE_CLASSES = 100  # Up to here, memory follows the rows as it does for any target.
MOST_IN_A_TREE = 200_000_000  # Leaves times classes: about 6 GB at the fit's peak.
MOST_IN_A_FOREST = 1_000_000_000  # About 20 GB.


def check_room_for_classes(model: Any, features: Features, n_classes: int) -> None:
    if n_classes <= FREE_CLASSES:
        return
    parameters = model.get_params(deep=False)
    if "learning_rate" in parameters or "trials" in parameters:  # Boosting keeps every row's score for every class.
        _require(features.n_rows, "rows", n_classes, MOST_IN_A_TREE, "fit on a sample")
        if "learning_rate" in parameters:  # Its trees have one figure in a node.
            return
    remedy = "limit the trees with max_depth or min_samples_leaf"
    n_leaves = _most_leaves(parameters, features)
    _require(n_leaves, "possible leaves", n_classes, MOST_IN_A_TREE, remedy)
    name = "trials" if "trials" in parameters else "n_estimators"
    n_trees = check_integer(name, parameters.get(name, 1), 1) or 1
    remedy = f"{remedy}, or lower {name}"
    _require(n_trees * n_leaves, "possible leaves in all trees", n_classes, MOST_IN_A_FOREST, remedy)


def _most_leaves(parameters: dict[str, Any], features: Features) -> int:
    n_rows = features.n_rows
    depth = check_integer("max_depth", parameters["max_depth"], 1, optional=True)
    n_leaves = check_integer("max_leaf_nodes", parameters.get("max_leaf_nodes"), 2, optional=True)
    leaf_size, n_branches = check_rows("min_samples_leaf", parameters["min_samples_leaf"], 1, n_rows), 2
    if "criterion" not in parameters:  # ID3 and C4.5 have a branch for each level, and meet max_leaf_nodes by pruning.
        n_leaves, n_branches = None, max(2, *(column.n_levels + 1 for column in features.schema.columns))
    if parameters.get("max_samples") is not None:
        n_rows = min(n_rows, check_rows("max_samples", parameters["max_samples"], 1, n_rows))
    return min(n_rows // leaf_size, n_leaves or n_rows, n_branches ** min(depth or 32, 32))


def _require(count: int, counted: str, n_classes: int, most: int, remedy: str) -> None:
    if count * n_classes > most:
        raise ValueError(
            f"y has {n_classes:,} classes, and the fit keeps a figure for each in each of {count:,} {counted}. "
            f"The limit is {most:,} figures. If y holds numbers or identifiers, use a regressor or another target. "
            f"Otherwise group the labels, or {remedy}."
        )
