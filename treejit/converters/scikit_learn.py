"""Reads scikit-learn's trees, forests and boosters. All but the histogram boosters round their input to float32."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from treejit.converters.foreign import (
    NO_CHILD,
    NO_SUBSET,
    ForeignModel,
    ForeignTree,
    Refusal,
    Subset,
    codes_in,
    float32_at_most,
    several_targets,
    unknown_objective,
)
from treejit.converters.sample import Sample
from treejit.data.tables import Table

BASES = ("BaseDecisionTree", "ForestClassifier", "ForestRegressor", "BaseGradientBoosting", "BaseHistGradientBoosting")
REGRESSION_LINKS = {
    "squared_error": "identity",
    "absolute_error": "identity",
    "huber": "identity",
    "quantile": "identity",
    "poisson": "exp",
    "gamma": "exp",
}
LOG_ODDS_PER_UNIT = {"log_loss": 1.0, "exponential": 2.0}
SHARED_CRITERIA = ("gini", "entropy", "log_loss", "squared_error", "absolute_error", "poisson")


def read_object(model: Any, table: Table | None) -> ForeignModel:
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise several_targets()
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    classes = getattr(model, "classes_", None)
    outline = ForeignModel(
        kind="boosting",
        names=Sample(table, names, model.n_features_in_).names,
        n_columns=model.n_features_in_,
        trees=[],
        base=np.zeros(1 if classes is None else len(classes)),
        classes=classes,
    )
    if hasattr(model, "_predictors"):
        return _histogram_boosting(model, outline)
    if hasattr(model, "init_"):
        return _boosting(model, outline)
    parameters = {"criterion": model.criterion} if model.criterion in SHARED_CRITERIA else {}
    outline = replace(outline, parameters=parameters, has_split_values=True)
    if hasattr(model, "tree_"):
        return replace(outline, kind="tree", trees=[_tree(model)])
    return replace(outline, kind="forest", trees=list(map(_tree, model.estimators_)))


def _tree(model: Any) -> ForeignTree:
    if getattr(model, "is_categorical_", None) is not None:
        raise Refusal("its trees split on categories, which is read only from scikit-learn's histogram boosters")
    tree = model.tree_
    is_split = tree.children_left != NO_CHILD
    cost = tree.impurity * tree.weighted_n_node_samples
    return ForeignTree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=float32_at_most(tree.threshold),
        missing_right=tree.missing_go_to_left == 0,
        value=tree.value[:, 0],
        weight=tree.weighted_n_node_samples,
        n_samples=tree.n_node_samples,
        gain=np.where(is_split, cost - cost[tree.children_left] - cost[tree.children_right], 0),
        impurity=tree.impurity,
    )


def _link(model: Any) -> str:
    known = LOG_ODDS_PER_UNIT if hasattr(model, "classes_") else REGRESSION_LINKS
    if not isinstance(model.loss, str) or model.loss not in known:
        raise unknown_objective("scikit-learn", model.loss, known)
    if hasattr(model, "classes_"):
        return "softmax" if len(model.classes_) > 2 else "logistic"
    return REGRESSION_LINKS[model.loss]


def _boosting(model: Any, outline: ForeignModel) -> ForeignModel:
    if model.init not in (None, "zero"):
        raise Refusal(f"it starts from the predictions of a {type(model.init).__name__}. Fit it without init")
    link = _link(model)
    scale = LOG_ODDS_PER_UNIT.get(model.loss, 1.0)
    trees = [_tree(member) for member in model.estimators_.ravel()]
    trees = [replace(tree, value=tree.value * (scale * model.learning_rate)) for tree in trees]
    base = model._raw_predict_init(np.zeros((1, outline.n_columns), np.float32))[0]
    return replace(outline, trees=trees, base=scale * base, link=link)


def _histogram_boosting(model: Any, outline: ForeignModel) -> ForeignModel:
    """Its trees see the categorical columns first, as codes."""
    columns = np.arange(outline.n_columns)
    levels = {}
    if model.is_categorical_ is not None:
        columns = np.argsort(~model.is_categorical_, kind="stable")
        lists = model._preprocessor.named_transformers_["encoder"].categories_
        levels = {int(column): own[~pd.isna(own)].tolist() for column, own in zip(columns, lists, strict=False)}
    subsets: list[Subset] = []
    trees = [_histogram_tree(tree, columns, levels, subsets) for trees in model._predictors for tree in trees]
    base = np.array(model._baseline_prediction, np.float64).ravel()
    return replace(outline, trees=trees, base=base, link=_link(model), levels=levels, subsets=subsets)


def _histogram_tree(tree: Any, columns: np.ndarray, levels: dict[int, list[Any]], subsets: list[Subset]) -> ForeignTree:
    nodes = tree.nodes
    is_leaf = nodes["is_leaf"] == 1
    features = columns[nodes["feature_idx"]]
    subset = np.full(len(nodes), NO_SUBSET)
    for node in np.flatnonzero(~is_leaf & (nodes["is_categorical"] == 1)):
        codes = codes_in(tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        unseen_left = bool(nodes["missing_go_to_left"][node])  # An unseen level counts as missing.
        if unseen_left:
            codes = np.setdiff1d(np.arange(len(levels[features[node]])), codes)
        subset[node] = len(subsets)
        subsets.append(Subset(codes, goes_right=unseen_left))
    return ForeignTree(
        left=np.where(is_leaf, NO_CHILD, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        feature=features,
        threshold=nodes["num_threshold"],
        missing_right=nodes["missing_go_to_left"] == 0,
        value=nodes["value"][:, None],
        weight=nodes["count"],
        n_samples=nodes["count"],
        gain=nodes["gain"],
        subset=subset,
    )
