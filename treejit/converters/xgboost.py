"""Reads XGBoost's models. It rounds its input to float32, and sends a value left if it is below the threshold."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from treejit.converters import ubjson
from treejit.converters.foreign import (
    NO_CHILD,
    NO_SUBSET,
    ForeignModel,
    ForeignTree,
    Refusal,
    Subset,
    column_names,
    float32_below,
    float32_equal,
    numbered_classes,
    several_targets,
    unknown_objective,
)
from treejit.converters.sample import Sample
from treejit.data.tables import Table
from treejit.export.checks import require

LINKS = {
    "reg:squarederror": "identity",
    "reg:linear": "identity",
    "reg:squaredlogerror": "identity",
    "reg:absoluteerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:quantileerror": "identity",
    "binary:logitraw": "identity",
    "rank:pairwise": "identity",
    "rank:ndcg": "identity",
    "rank:map": "identity",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "survival:cox": "exp",
    "survival:aft": "exp",
    "binary:logistic": "logistic",
    "reg:logistic": "logistic",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
}
FIRST_WITH_LEVELS = [3, 1]  # Earlier versions keep only the codes of a DataFrame's categories.


def read_object(model: Any, table: Table | None) -> ForeignModel:
    """An estimator predicts with its best iteration, and a Booster with all its trees."""
    is_estimator = hasattr(model, "get_booster")
    booster = model.get_booster() if is_estimator else model
    missing = getattr(model, "missing", None)
    document = ubjson.decode(bytes(booster.save_raw("ubj")))
    return _read(document, table, is_estimator, np.nan if missing is None else missing)


def read_document(document: dict[str, Any], table: Table | None) -> ForeignModel:
    """A file predicts as the object that saved it."""
    return _read(document, table, "scikit_learn" in document["learner"]["attributes"], np.nan)


def _read(document: dict[str, Any], table: Table | None, stops_at_best: bool, missing: float) -> ForeignModel:
    learner = document["learner"]
    settings = learner["learner_model_param"]
    booster = learner["gradient_booster"]
    objective = learner["objective"]["name"]
    if booster["name"] == "gblinear":
        raise Refusal("XGBoost's booster 'gblinear' is a linear model, with no trees")
    if objective not in LINKS:
        raise unknown_objective("XGBoost", objective, LINKS)
    link = LINKS[objective]
    n_outputs = max(int(settings["num_class"]), 1)
    if int(settings.get("num_target", 1)) > 1 or (n_outputs > 1 and link != "softmax"):
        raise several_targets()

    forest = booster.get("gbtree", booster)["model"]
    n_trees = len(forest["trees"])
    if stops_at_best and "best_iteration" in learner["attributes"]:
        n_trees = _trees_in_rounds(forest, int(learner["attributes"]["best_iteration"]) + 1, n_outputs)
    weights = np.asarray(booster.get("weight_drop", np.ones(len(forest["trees"]))), np.float32)
    subsets: list[Subset] = []
    trees = [_tree(tree, weights[i], missing, subsets) for i, tree in enumerate(forest["trees"][:n_trees])]
    trees = _in_turns(trees, np.asarray(forest["tree_info"][:n_trees]), n_outputs)

    n_columns = int(settings["num_feature"])
    sample = Sample(table, column_names(learner.get("feature_names", []), n_columns), n_columns)
    return ForeignModel(
        kind="boosting",
        names=sample.names,
        n_columns=n_columns,
        trees=trees,
        base=_base(settings["base_score"], link, n_outputs),
        link=link,
        classes=numbered_classes(link, n_outputs),
        levels=_levels(document, forest, sample),
        subsets=subsets,
        blanks=float32_equal(missing),
        absent_is_missing=True,
    )


def _trees_in_rounds(forest: dict[str, Any], n_rounds: int, n_outputs: int) -> int:
    if "iteration_indptr" in forest:
        return int(forest["iteration_indptr"][n_rounds])
    return n_rounds * n_outputs * int(forest["gbtree_model_param"].get("num_parallel_tree", 1))


def _in_turns(trees: list[ForeignTree], outputs: np.ndarray, n_outputs: int) -> list[ForeignTree]:
    """With `num_parallel_tree`, a round has several trees for one class before it has any for the next."""
    require(len(trees) > 0 and outputs.shape == (len(trees),), "trees")
    if trees[0].value.shape[1] > 1:
        require(trees[0].value.shape[1] == n_outputs, "trees")
        return trees
    turns = outputs.argsort(kind="stable").reshape(n_outputs, -1).T
    require(outputs[turns] == np.arange(n_outputs), "trees")
    return [trees[place] for place in turns.ravel()]


def _base(text: str, link: str, n_outputs: int) -> np.ndarray:
    """The file has the base score as a prediction, but under softmax as a margin."""
    scores = np.array(text.strip("[]").split(","), np.float32).astype(np.float64)
    if link == "logistic":
        scores = logit(scores)
    elif link == "exp":
        scores = np.log(scores)
    return np.broadcast_to(scores, n_outputs).copy()


def _tree(tree: dict[str, Any], weight: float, missing: float, subsets: list[Subset]) -> ForeignTree:
    left = np.asarray(tree["left_children"], np.int64)
    conditions = np.asarray(tree["split_conditions"], np.float32)
    missing_right = ~np.asarray(tree["default_left"], bool)
    subset = np.full(len(left), NO_SUBSET)
    codes = np.asarray(tree.get("categories", []), np.int64)
    spans = (tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes"))
    require(sum(map(abs, tree.get("categories_sizes", []))) <= len(codes), "levels")
    for node, start, size in zip(*spans, strict=True):
        on_right = codes[start : start + size]
        if float(missing).is_integer():
            on_right = on_right[on_right != missing]
            on_right = np.append(on_right, int(missing)) if missing_right[node] else on_right
        subset[node] = len(subsets)
        subsets.append(Subset(on_right, goes_right=True))
    covers = np.asarray(tree.get("sum_hessian", []), np.float32)
    gains = np.asarray(tree.get("loss_changes", []), np.float32)
    return ForeignTree(
        left=left,
        right=np.asarray(tree["right_children"], np.int64),
        feature=np.asarray(tree["split_indices"], np.int64),
        threshold=float32_below(conditions),
        missing_right=missing_right,
        value=_values(tree, left, conditions).astype(np.float64) * weight,
        weight=covers if len(covers) else None,
        gain=gains if len(gains) else None,
        subset=subset,
        has_blanks=np.full(len(left), not np.isnan(missing)),
    )


def _values(tree: dict[str, Any], left: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    width = int(tree["tree_param"].get("size_leaf_vector", 1))
    if width <= 1:
        return conditions[:, None]
    if "leaf_weights" not in tree:
        return np.asarray(tree["base_weights"], np.float32).reshape(len(left), width)
    by_leaf = np.asarray(tree["leaf_weights"], np.float32).reshape(-1, width)
    require(len(left) < 2 * len(by_leaf), "values")
    return by_leaf[np.where(left == NO_CHILD, tree["right_children"], 0)]  # A leaf has its number there.


def _levels(document: dict[str, Any], forest: dict[str, Any], sample: Sample) -> dict[int, list[Any]]:
    kinds = document["learner"].get("feature_types", [])
    stored = forest.get("cats", {}).get("enc", [])
    levels = {}
    for column in (column for column, kind in enumerate(kinds) if kind == "c"):
        if stored and "type" in stored[column]:
            levels[column] = np.asarray(stored[column]["values"]).tolist()
        elif stored and len(stored[column]["offsets"]):
            levels[column] = _texts(stored[column], column, sample)
        elif sample.has_levels(column):
            levels[column] = sample.categories(column)
        elif sample.names and list(document["version"]) < FIRST_WITH_LEVELS:
            sample.require(f"XGBoost before 3.1 does not keep the levels of {sample.name(column)!r}")
    return levels


def _texts(stored: dict[str, Any], column: int, sample: Sample) -> list[Any]:
    """XGBoost measures pandas' levels in characters but keeps bytes, so it cuts short those that are not ASCII."""
    data = np.asarray(stored["values"], np.int64).astype(np.uint8).tobytes()
    offsets = np.asarray(stored["offsets"], np.int64)
    require(np.diff(offsets, prepend=0, append=len(data)) >= 0, "levels")
    if data.isascii():
        return [data[start:stop].decode() for start, stop in pairwise(offsets.tolist())]
    sample.require(f"XGBoost does not keep the levels of {sample.name(column)!r} whole, since they are not ASCII")
    levels = sample.categories(column)
    if len(levels) != len(offsets) - 1 or not "".join(map(str, levels)).encode().startswith(data):
        raise Refusal(f"the categories of {sample.name(column)!r} in X are not those of training. Pass that table")
    return levels
