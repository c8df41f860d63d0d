"""Reads LightGBM's models, as text or as the JSON of `dump_model`. It compares float64 values with `<=`."""

import json
from typing import Any

import numpy as np

from treejit.converters.foreign import (
    NO_CHILD,
    NO_SUBSET,
    ForeignModel,
    ForeignTree,
    Refusal,
    Subset,
    codes_in,
    column_names,
    numbered_classes,
    unknown_objective,
)
from treejit.converters.sample import Sample
from treejit.data.tables import Table
from treejit.export.checks import require
from treejit.export.container import DamagedFile

LINKS = {
    "regression": "identity",
    "regression_l1": "identity",
    "huber": "identity",
    "fair": "identity",
    "quantile": "identity",
    "mape": "identity",
    "lambdarank": "identity",
    "rank_xendcg": "identity",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
    "binary": "logistic",
    "cross_entropy": "logistic",
    "multiclass": "softmax",
}

# The fields of a split's `decision_type`.
CATEGORICAL, DEFAULT_LEFT, MISSING_TYPE_SHIFT = 1, 2, 2
MISSING_TYPES = ("None", "Zero", "NaN")

TINY = float(np.float32(1e-35))  # LightGBM reads a number up to this size as zero.
ZEROS = (float(np.nextafter(-TINY, -np.inf)), TINY)
LEVELS_LINE = "\npandas_categorical:"


def read_object(model: Any, table: Table | None) -> ForeignModel:
    """As in its `predict`, the text ends at the best iteration."""
    booster = model.booster_ if hasattr(model, "fit") else model
    return read_text(booster.model_to_string(), table)


def read_text(text: str, table: Table | None) -> ForeignModel:
    body, _, tail = text.replace("\r\n", "\n").partition("\nend of trees")
    if LEVELS_LINE not in tail and "\nend of parameters" not in tail:
        raise DamagedFile("it is cut short")
    header, *blocks = map(_fields, body.split("\nTree="))
    subsets: list[Subset] = []
    trees = [_text_tree(block, subsets) for block in blocks]
    names = header["feature_names"].split(" ")
    described = header | {
        "feature_names": names,
        "feature_infos": dict(zip(names, map(_info, header["feature_infos"].split(" ")), strict=True)),
        "average_output": "average_output" in header,
        "pandas_categorical": json.loads(tail.partition(LEVELS_LINE)[2]) if LEVELS_LINE in tail else None,
    }
    return _model(described, trees, subsets, table)


def _info(text: str) -> dict[str, Any]:
    """What training saw of a column, as the JSON has it. The text is "[least:most]", a list of codes, or "none"."""
    if text == "none":
        return {}
    numbers = list(map(float, text.strip("[]").split(":")))
    return {"max_value": max(numbers), "values": [] if text.startswith("[") else numbers}


def read_document(document: dict[str, Any], table: Table | None) -> ForeignModel:
    subsets: list[Subset] = []
    trees = [_json_tree(tree["tree_structure"], subsets) for tree in document["tree_info"]]
    return _model(document, trees, subsets, table)


def _model(
    header: dict[str, Any], trees: list[ForeignTree], subsets: list[Subset], table: Table | None
) -> ForeignModel:
    objective, *words = header.get("objective", "custom").split(" ")
    options = dict(word.partition(":")[::2] for word in words)
    if objective not in LINKS:
        raise unknown_objective("LightGBM", objective, LINKS)
    if "sqrt" in options:
        raise Refusal("LightGBM's reg_sqrt squares the sum of the trees. Fit on the square root of the target instead")
    n_outputs = int(header["num_tree_per_iteration"])
    require(0 < n_outputs <= len(trees), "trees")
    scale = float(options.get("sigmoid", 1))
    if header["average_output"]:
        scale /= len(trees) // n_outputs
    for tree in trees:
        tree.value *= scale
    infos = [header["feature_infos"].get(name, {}) for name in header["feature_names"]]
    n_columns = len(infos)
    sample = Sample(table, column_names(header["feature_names"], n_columns, "Column_"), n_columns)
    return ForeignModel(
        kind="boosting",
        names=sample.names,
        n_columns=n_columns,
        trees=trees,
        base=np.zeros(n_outputs),  # The first trees' leaves include it.
        link=LINKS[objective],
        classes=numbered_classes(LINKS[objective], n_outputs),
        levels=_levels(header.get("pandas_categorical") or [], infos, sample),
        subsets=subsets,
        blanks=ZEROS,
    )


def _levels(lists: list[list[Any]], infos: list[dict[str, Any]], sample: Sample) -> dict[int, list[Any]]:
    """The model has a list for each column of pandas categories, but does not say which columns those were. An
    ordered one is not among its categorical columns, and one of integers may be."""
    categorical = [column for column, info in enumerate(infos) if info.get("values")]
    if not lists:
        return {column: sample.categories(column) for column in categorical if sample.has_levels(column)}
    if sample.table is not None:
        columns = [column for column in range(len(infos)) if sample.has_levels(column)]
        if len(columns) == len(lists):
            return dict(zip(columns, lists, strict=True))
    if len(categorical) == len(lists):
        levels = dict(zip(categorical, lists, strict=True))
        if all(_fits_best(infos, column, len(own)) for column, own in levels.items()):
            return levels
    sample.require("LightGBM does not say which columns its lists of levels belong to")
    raise Refusal(f"it was fitted with {len(lists)} columns of categories. Give X the dtypes that it had in training")


def _fits_best(infos: list[dict[str, Any]], column: int, n_levels: int) -> bool:
    """Whether the column's codes suit a list of this length, and no numeric column's values suit it better."""
    last_code = n_levels - 1
    if infos[column]["max_value"] >= last_code:
        return infos[column]["max_value"] == last_code
    return not any(info.get("max_value") == last_code and not info["values"] for info in infos)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _linear_leaves() -> Refusal:
    return Refusal("it has linear leaves, and treejit's leaves are constants. Fit it without linear_tree")


def _text_tree(fields: dict[str, str], subsets: list[Subset]) -> ForeignTree:
    """The text numbers splits from 0 and leaves from -1 down. Here the leaves follow the splits."""
    if fields.get("is_linear", "0") != "0":
        raise _linear_leaves()

    def numbers(name: str, dtype: type) -> np.ndarray:
        return np.array(fields.get(name, "").split(), dtype)

    n_leaves = len(numbers("leaf_value", np.float64))
    n_splits = n_leaves - 1

    def at_splits(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([numbers(name, dtype), np.zeros(n_leaves, dtype)])

    def at_leaves(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.zeros(n_splits, dtype), numbers(name, dtype)])

    def children(name: str) -> np.ndarray:
        links = numbers(name, np.int64)
        return np.append(np.where(links < 0, n_splits + ~links, links), np.full(n_leaves, NO_CHILD))

    decisions = at_splits("decision_type", np.int64)
    thresholds = at_splits("threshold", np.float64)
    subset = np.full(len(decisions), NO_SUBSET)
    by_level = np.flatnonzero(decisions & CATEGORICAL)
    if len(by_level):
        subset[by_level] = len(subsets) + thresholds[by_level]  # There, the threshold numbers a bitset.
        starts = numbers("cat_boundaries", np.int64)
        require(np.diff(starts, prepend=0) >= 0, "levels")
        bitsets = np.split(numbers("cat_threshold", np.uint32), starts[1:-1])
        subsets += [Subset(codes_in(bitset), goes_right=False) for bitset in bitsets]
    counts = at_leaves("leaf_count", np.int64) if fields.get("leaf_count") else None
    return ForeignTree(
        left=children("left_child"),
        right=children("right_child"),
        feature=at_splits("split_feature", np.int64),
        value=at_leaves("leaf_value", np.float64)[:, None],
        weight=counts,
        n_samples=counts,
        gain=at_splits("split_gain", np.float64),
        **_tests(thresholds, subset, decisions & DEFAULT_LEFT > 0, decisions >> MISSING_TYPE_SHIFT),
    )


def _json_tree(root: dict[str, Any], subsets: list[Subset]) -> ForeignTree:
    nodes = [root]
    left = []
    for node in nodes:  # The list grows as it is read.
        if "leaf_coeff" in node:
            raise _linear_leaves()
        if "left_child" in node:
            left.append(len(nodes))
            nodes += [node["left_child"], node["right_child"]]
        else:
            left.append(NO_CHILD)

    def gather(name: str, dtype: type) -> np.ndarray:
        return np.array([node.get(name, 0) for node in nodes], dtype)

    thresholds = np.zeros(len(nodes))
    subset = np.full(len(nodes), NO_SUBSET)
    for place, node in enumerate(nodes):
        if node.get("decision_type") == "==":
            subset[place] = len(subsets)
            subsets.append(Subset(np.array(str(node["threshold"]).split("||"), np.int64), goes_right=False))
        elif "left_child" in node:
            thresholds[place] = node["threshold"]
    missing_types = np.array([MISSING_TYPES.index(node.get("missing_type", "None")) for node in nodes])
    return ForeignTree(
        left=np.array(left),
        right=np.array(left) + 1,
        feature=gather("split_feature", np.int64),
        value=gather("leaf_value", np.float64)[:, None],
        weight=gather("leaf_count", np.float64),
        n_samples=gather("leaf_count", np.int64),
        gain=gather("split_gain", np.float64),
        **_tests(thresholds, subset, gather("default_left", bool), missing_types),
    )


def _tests(
    thresholds: np.ndarray, subset: np.ndarray, default_left: np.ndarray, missing_types: np.ndarray
) -> dict[str, np.ndarray]:
    """Where the missing type is None, a missing value counts as zero. A missing level always goes right."""
    among_zeros = (ZEROS[0] < thresholds) & (thresholds < ZEROS[1])
    thresholds = np.where(among_zeros, np.where(thresholds < 0, *ZEROS), thresholds)
    missing_right = np.where(missing_types == MISSING_TYPES.index("None"), thresholds < 0, ~default_left)
    return {
        "threshold": thresholds,
        "subset": subset,
        "missing_right": missing_right | (subset != NO_SUBSET),
        "has_blanks": missing_types == MISSING_TYPES.index("Zero"),
    }
