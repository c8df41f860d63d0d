"""Checks what came out of a file. Kernels do not test bounds, so nothing reaches them that has not passed here."""

import re
from typing import Any

import numpy as np

from treejit.data.columns import NANOSECONDS, CategoryColumn, Column, TimeColumn, WideIntegerColumn
from treejit.data.holding import FORMS, Holding
from treejit.data.schema import Schema
from treejit.export.container import DamagedFile
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import LEAF, LEVEL_FIELDS, NO_BRANCH, Tree

INT32_FIELDS = ("feature", "n_children", "missing", "n_levels", *LEVEL_FIELDS)
INT64_FIELDS = ("cut", "n_samples")
UNIT = re.compile(r"[\w-]*")
ZONE = re.compile(r"[A-Za-z][\w+-]*(/[\w+-]+){0,2}")  # A zone's name, and never a path.


def require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise DamagedFile(f"its {what} are not valid")


def _check_holding(holding: Any) -> None:
    """Its unit is written into queries, which pandas runs."""
    require(isinstance(holding, Holding) and holding.form in FORMS and bool(UNIT.fullmatch(holding.unit)), "columns")
    require([isinstance(text, str) for _, text in set(holding.spellings)], "levels")


def check_column(column: Column) -> None:
    hash(column.name)
    _check_holding(column.holding)
    if isinstance(column, TimeColumn):
        require(column.unit in NANOSECONDS and bool(ZONE.fullmatch(column.zone)), "time columns")
        try:
            column.value_of(0)
        except (LookupError, OSError):
            raise DamagedFile(f"this machine lacks its time zone, {column.zone!r}. Install or upgrade tzdata") from None
    elif isinstance(column, WideIntegerColumn):
        require(type(column.offset) is int and -1 <= column.offset <= 2**63, "integer columns")
    elif isinstance(column, CategoryColumn):
        require(isinstance(column.levels, tuple) and len(column.codes) == len(column.levels), "levels")
        require(type(column.ordered) is bool and type(column.has_other) is bool, "levels")


def check_schema(schema: Any) -> None:
    require(isinstance(schema, Schema) and isinstance(schema.columns, tuple), "columns")
    require([isinstance(column, Column) for column in schema.columns], "columns")
    require(0 < len(set(schema.names)) == len(schema.columns), "column names")


def check_tree(tree: Any, schema: Schema, n_values: int, n_trees: int = 1) -> None:
    require(isinstance(tree, Tree) and all(isinstance(array, np.ndarray) for array in tree.arrays().values()), "arrays")
    require(n_values > 0, "classes")
    n_nodes = len(tree.feature)
    shapes = {"value": (n_nodes, n_values), "unshrunk": (n_nodes, n_values if tree.unshrunk.size else 0)}
    shapes |= dict.fromkeys(LEVEL_FIELDS, (int(tree.n_levels.sum()),))  # type: ignore[arg-type]
    for name, array in tree.arrays().items():
        dtype = np.int32 if name in INT32_FIELDS else np.int64 if name in INT64_FIELDS else np.float64
        require(n_nodes > 0 and array.dtype == dtype and array.shape == shapes.get(name, (n_nodes,)), "arrays")

    count, is_split = tree.n_children, tree.n_children > 0
    require((count >= 0) & (count != 1) & (count.sum() == n_nodes - n_trees), "children")
    require(len(tree.roots) == n_trees, "children")
    require(
        np.where(is_split, (tree.feature >= 0) & (tree.feature < len(schema.columns)), tree.feature == LEAF), "features"
    )
    require([schema.columns[feature].kind != "unused" for feature in tree.features_used], "features")
    require((tree.missing >= NO_BRANCH) & (tree.missing < count), "branches for missing values")

    n_levels = np.array([column.n_levels for column in schema.columns] + [0])[tree.feature]
    require(np.where(n_levels > 0, tree.n_levels > 0, (tree.n_levels == 0) & (count <= 2)), "levels")
    owner = np.arange(n_nodes).repeat(tree.n_levels)
    require((tree.level_code >= 0) & (tree.level_code < n_levels[owner]), "levels")
    require((np.diff(tree.level_code) > 0) | (np.diff(owner) > 0), "levels")
    require((tree.level_branch >= 0) & (tree.level_branch < count[owner]), "levels")

    require(
        [np.isfinite(a).all() for a in (tree.value, tree.unshrunk, tree.weight, tree.impurity, tree.gain)], "values"
    )
    require((tree.weight >= 0) & (tree.weight < 1e200), "weights")


def check_ensemble(ensemble: Any, schema: Schema, classes: np.ndarray | None) -> None:
    require(isinstance(ensemble, Ensemble) and ensemble.base.dtype == np.float64, "arrays")
    n_classes, n_outputs = 0 if classes is None else len(classes), len(ensemble.base)
    outputs = {"identity": n_classes or 1, "exp": n_classes == 0, "logistic": n_classes == 2, "softmax": n_classes}
    outputs["sorted"] = 0 if n_classes else len(ensemble.quantiles)
    require(n_outputs > 0 and (classes is None or n_classes > 0), "outputs")
    require(ensemble.base.shape == (outputs[ensemble.link],) and np.isfinite(ensemble.base).all(), "outputs")
    check_tree(ensemble.nodes, schema, n_outputs if ensemble.link == "identity" else 1, len(ensemble))
    nodes = ensemble.nodes
    require(
        ensemble.starts.dtype == np.int64 and np.array_equal(ensemble.starts, [*nodes.roots, nodes.node_count]), "trees"
    )
    require(nodes.n_children <= 2, "children")
    require(len(ensemble) * nodes.value.shape[1] % n_outputs == 0, "trees")
    require(ensemble.scale == 1 or (ensemble.scale == 1 / len(ensemble) and not ensemble.base.any()), "outputs")
    require(
        isinstance(ensemble.quantiles, tuple) and bool(ensemble.quantiles) == (ensemble.link == "sorted"), "outputs"
    )
    require([type(quantile) is float for quantile in ensemble.quantiles], "outputs")
    if (offset := ensemble.offset) is not None:
        require(type(offset) is int and 0 <= offset < len(schema.columns) and ensemble.scale == 1, "offsets")
        require(schema.columns[offset].kind == "number" and offset not in nodes.features_used, "offsets")
