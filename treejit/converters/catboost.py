"""Reads CatBoost's models. It rounds its input to float32, and sends a value right if it is above the border.

The trees share one list of tests, to which a split refers by its `split_index`.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from treejit.converters.catboost_levels import HashedLevels
from treejit.converters.foreign import (
    NO_CHILD,
    NO_SUBSET,
    ForeignModel,
    ForeignTree,
    Refusal,
    Subset,
    column_names,
    float32_at_most,
    numbered_classes,
    unknown_objective,
)
from treejit.converters.sample import Sample
from treejit.data.tables import Table
from treejit.export.checks import require

LINKS = {
    "RMSE": "identity",
    "MAE": "identity",
    "MAPE": "identity",
    "Quantile": "identity",
    "Expectile": "identity",
    "Huber": "identity",
    "LogCosh": "identity",
    "Lq": "identity",
    "PairLogit": "identity",
    "PairLogitPairwise": "identity",
    "YetiRank": "identity",
    "YetiRankPairwise": "identity",
    "QueryRMSE": "identity",
    "QuerySoftMax": "identity",
    "LambdaMart": "identity",
    "Poisson": "exp",
    "Tweedie": "exp",
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "MultiClass": "softmax",
}
TEST = np.dtype([("feature", np.int64), ("threshold", np.float64), ("missing_right", bool), ("subset", np.int64)])


def read_object(model: Any, table: Table | None) -> ForeignModel:
    if not model.is_fitted():
        raise Refusal("it is not fitted yet. Call fit first")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise _computed_features()
    with tempfile.TemporaryDirectory() as folder:  # CatBoost writes JSON only to a file.
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return read_document(json.loads(path.read_bytes()), table)


def read_document(document: dict[str, Any], table: Table | None) -> ForeignModel:
    info = document["model_info"]
    features = document["features_info"]
    if features.get("text_features") or features.get("embedding_features"):
        raise _computed_features()
    objective = info.get("params", {}).get("loss_function", {}).get("type", "unnamed")
    if objective not in LINKS:
        raise unknown_objective("CatBoost", objective, LINKS)
    if float(info.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise Refusal("it has a probability threshold of its own. Set that to 0.5, and apply yours to predict_proba")

    columns = features.get("float_features", []) + features.get("categorical_features", [])
    columns.sort(key=lambda column: column["flat_feature_index"])
    require([column["flat_feature_index"] == place for place, column in enumerate(columns)], "columns")
    names = column_names([column.get("feature_id", "") for column in columns], len(columns))
    sample = Sample(table, names, len(columns))
    levels = HashedLevels(document, sample)
    tests, subsets = _tests(features, levels)

    scale, bias = document.get("scale_and_bias", (1, 0))
    base = np.array(bias, np.float64, ndmin=1)
    if "oblivious_trees" in document:
        trees = [_symmetric_tree(tree, tests) for tree in document["oblivious_trees"]]
    else:
        trees = [_nested_tree(tree, tests) for tree in document["trees"]]
    return ForeignModel(
        kind="boosting",
        names=sample.names,
        n_columns=len(columns),
        trees=[replace(tree, value=tree.value * scale) for tree in trees],
        base=np.broadcast_to(base, trees[0].value.shape[1]).copy(),
        link=LINKS[objective],
        classes=_classes(info, LINKS[objective], trees[0].value.shape[1]),
        levels=levels.by_column,
        subsets=subsets,
    )


def _computed_features() -> Refusal:
    return Refusal("it splits on features that CatBoost computes from text or embeddings. Fit it without them")


def _classes(info: dict[str, Any], link: str, n_outputs: int) -> np.ndarray | None:
    numbered = numbered_classes(link, n_outputs)
    described = info.get("class_params", {})
    if numbered is None or "class_to_label" not in described:
        return numbered
    labels = np.array(described["class_to_label"], np.int64)
    if not described["class_names"]:
        return labels
    dtype = {"String": object, "Float": np.float64, "Boolean": bool}.get(described["class_label_type"], np.int64)
    return np.array(described["class_names"], dtype)[labels]


def _tests(features: dict[str, Any], levels: HashedLevels) -> tuple[np.ndarray, list[Subset]]:
    """By `split_index`: the borders of numbers, the single levels, and then the borders of target statistics."""
    tests = []
    for column in features.get("float_features", []):
        missing_right = column["nan_value_treatment"] == "AsTrue"
        thresholds = float32_at_most(np.array(column.get("borders") or [], np.float32))
        tests += [(column["flat_feature_index"], threshold, missing_right, NO_SUBSET) for threshold in thresholds]
    subsets: list[Subset] = []
    for position, subset in levels.splits():
        tests.append((position, 0.0, not subset.goes_right, len(subsets)))  # A missing level counts as an unseen one.
        subsets.append(subset)
    tests.append((0, 0.0, False, NO_SUBSET))  # The last serves the leaves.
    return np.array(tests, TEST), subsets


def _tree(left: np.ndarray, tests: np.ndarray, value: np.ndarray, weight: np.ndarray | None) -> ForeignTree:
    return ForeignTree(left, left + 1, value=value, weight=weight, **{name: tests[name] for name in TEST.names or ()})


def _symmetric_tree(tree: dict[str, Any], tests: np.ndarray) -> ForeignTree:
    """Split i gives bit i of the leaf's number, so the last split is the root."""
    by_depth = np.array([split["split_index"] for split in reversed(tree["splits"] or [])], np.int64)
    require((by_depth >= 0) & (by_depth < len(tests) - 1), "splits")
    n_leaves = 2 ** len(by_depth)
    require(n_leaves <= len(tree["leaf_values"]), "values")
    above_leaves = (n_leaves - 1, 0)
    values = np.array(tree["leaf_values"], np.float64).reshape(n_leaves, -1)
    weights = tree.get("leaf_weights")
    return _tree(
        np.append(2 * np.arange(n_leaves - 1) + 1, np.full(n_leaves, NO_CHILD)),
        tests[np.append(by_depth, -1).repeat(2 ** np.arange(len(by_depth) + 1))],
        np.pad(values, (above_leaves, (0, 0))),
        np.pad(np.array(weights, np.float64), above_leaves) if weights else None,
    )


def _nested_tree(root: dict[str, Any], tests: np.ndarray) -> ForeignTree:
    nodes = [root]
    left = []
    places = []
    for node in nodes:  # The list grows as it is read.
        if "split" in node:
            require(0 <= node["split"]["split_index"] < len(tests) - 1, "splits")
            left.append(len(nodes))
            places.append(node["split"]["split_index"])
            nodes += [node["left"], node["right"]]
        else:
            left.append(NO_CHILD)
            places.append(-1)
    leaves = [node for node in nodes if "split" not in node]
    by_leaf = np.array([leaf["value"] for leaf in leaves], np.float64).reshape(len(leaves), -1)
    values = np.zeros((len(nodes), by_leaf.shape[1]))
    values[np.array(left) == NO_CHILD] = by_leaf
    weights = np.array([node.get("weight", 0) for node in nodes], np.float64)
    return _tree(np.array(left), tests[places], values, weights)
