"""Turns a foreign model into a schema and an ensemble."""

from dataclasses import replace

import numpy as np

from treejit.converters.foreign import NO_CHILD, NO_SUBSET, ForeignModel, Refusal
from treejit.converters.layout import Nodes, lay_out
from treejit.converters.sample import Sample
from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn
from treejit.data.features import FREE_LEVELS
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.values import as_level
from treejit.export.checks import check_ensemble, check_schema
from treejit.predict.members import VALUES_AT_A_TIME, leaf_finder
from treejit.primitives.keys import LARGEST, floats_to_keys
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import LEAF, NO_BRANCH, Tree, offsets, spans

MOST_LISTED_LEVELS = 2**27  # Over all splits.


def assemble(model: ForeignModel, table: Table | None) -> tuple[Schema, Ensemble]:
    """The result has passed the checks of a model file."""
    sample = Sample(table, model.names, model.n_columns)
    nodes = lay_out(model)
    columns, branches = _columns(model, nodes, sample)
    schema = Schema(tuple(columns), named=model.names is not None, absent_is_missing=model.absent_is_missing)
    tree = _flat_tree(nodes, branches)
    starts = np.append(tree.roots, tree.node_count)
    ensemble = Ensemble(tree, starts, model.base, 1 / len(tree.roots) if model.kind == "forest" else 1.0, model.link)
    check_schema(schema)
    check_ensemble(ensemble, schema, model.classes)

    weights = tree.weight
    counts = nodes["n_samples"]
    if not weights.any():
        counts = weights = _count_rows(ensemble, schema, sample.require("it does not say how many rows each leaf had"))
    elif not counts.any():
        counts = weights if sample.table is None else _count_rows(ensemble, schema, sample.table)
    has_gains = any(member.gain is not None for member in model.trees)
    tree = _with_figures(tree, weights, counts, has_gains)
    if model.has_split_values:  # A median is no mean of its leaves'.
        tree = replace(tree, value=nodes["value"])
    return schema, replace(ensemble, nodes=tree)


Branches = list[tuple[np.ndarray, np.ndarray]]  # For each column of levels: its splits, and (splits, codes) branches.


def _columns(model: ForeignModel, nodes: Nodes, sample: Sample) -> tuple[list[Column], Branches]:
    splits = np.flatnonzero(nodes["left"] != NO_CHILD)
    features = nodes["feature"][splits]
    columns = [Column(sample.name(position)) for position in range(model.n_columns)]
    for position in np.flatnonzero(np.bincount(features)).tolist():
        columns[position] = NumberColumn(sample.name(position))
        if sample.has_booleans(position):
            thresholds = nodes["threshold"][splits[features == position]]
            if ((thresholds >= 0) & (thresholds < 1)).all():  # Any other cut would be worded wrongly.
                columns[position] = BooleanColumn(sample.name(position))
    by_level = {*features[nodes["subset"][splits] != NO_SUBSET].tolist(), *model.levels}
    branches = []
    room = MOST_LISTED_LEVELS
    for position in sorted(by_level):
        own = splits[features == position]
        if not len(own):
            continue
        codes = _codes(model, nodes, own, position)
        room -= len(own) * (len(codes) + 1)
        if room < 0:
            raise Refusal(
                f"its splits list over {MOST_LISTED_LEVELS:,} levels in all, {len(codes):,} of them in each split on "
                f"{sample.name(position)!r}. Group that column's rare levels, and fit it again"
            )
        levels = [model.levels[position][code] for code in codes] if position in model.levels else codes.tolist()
        columns[position] = CategoryColumn(sample.name(position), tuple(map(as_level, levels)), has_other=True)
        branches.append((own, _branches(model, nodes, own, codes)))
    return columns, branches


def _codes(model: ForeignModel, nodes: Nodes, splits: np.ndarray, position: int) -> np.ndarray:
    """The levels to keep. Of many, those that no split tells from an unseen one join it in the "other" group."""
    subsets = np.unique(nodes["subset"][splits])
    n_levels = len(model.levels.get(position, ()))
    if position in model.levels and (n_levels <= FREE_LEVELS or NO_SUBSET in subsets):
        return np.arange(n_levels)
    if NO_SUBSET in subsets:
        raise ValueError("a column is split both as numbers and as levels")
    codes = np.unique(np.concatenate([model.subsets[subset].codes for subset in subsets]))
    return codes[(codes >= 0) & (codes < n_levels)] if position in model.levels else codes


def _branches(model: ForeignModel, nodes: Nodes, splits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each split: whether each of the codes goes right, and then whether the "other" group does."""
    places, place_of_split = np.unique(nodes["subset"][splits], return_inverse=True)
    goes_right = np.zeros((len(places), len(codes) + 1), bool)
    for row, place in zip(goes_right, places.tolist(), strict=True):
        if place != NO_SUBSET:
            subset = model.subsets[place]
            row[:] = not subset.goes_right
            row[:-1][np.isin(codes, subset.codes)] = subset.goes_right
    goes_right = goes_right[place_of_split]
    # LightGBM cuts the codes of ordered categories as numbers, and takes an unseen level for missing.
    is_cut = nodes["subset"][splits] == NO_SUBSET
    goes_right[is_cut, :-1] = codes > nodes["threshold"][splits[is_cut], None]
    goes_right[is_cut, -1] = nodes["missing_right"][splits[is_cut]]
    return goes_right


def _flat_tree(nodes: Nodes, branches: Branches) -> Tree:
    """Only its leaves have values and weights so far."""
    is_split = nodes["left"] != NO_CHILD
    n_levels = np.zeros(len(is_split), np.int32)
    for splits, goes_right in branches:
        n_levels[splits] = goes_right.shape[1]
    starts = offsets(n_levels)
    level_code = np.empty(starts[-1], np.int32)
    level_branch = np.empty(starts[-1], np.int32)
    for splits, goes_right in branches:
        places = spans(starts[splits], n_levels[splits]).reshape(goes_right.shape)
        level_code[places] = np.arange(goes_right.shape[1])
        level_branch[places] = goes_right
    is_cut = is_split & (n_levels == 0)
    threshold = np.where(is_cut, nodes["threshold"], np.nan)
    cut = np.where(threshold == np.inf, LARGEST, floats_to_keys(threshold))
    return Tree(
        feature=np.where(is_split, nodes["feature"], LEAF).astype(np.int32),
        n_children=2 * is_split.astype(np.int32),
        cut=np.where(is_cut, cut, 0),
        missing=np.where(is_split, nodes["missing_right"], NO_BRANCH).astype(np.int32),
        n_levels=n_levels,
        level_code=level_code,
        level_branch=level_branch,
        value=np.where(is_split[:, None], 0.0, nodes["value"]),
        threshold=threshold,
        n_samples=np.zeros(len(is_split), np.int64),
        weight=np.where(is_split, 0.0, nodes["weight"]),
        impurity=nodes["impurity"],
        gain=np.where(is_split, nodes["gain"].clip(0), 0.0),
        unshrunk=np.empty((len(is_split), 0)),
    )


def _count_rows(ensemble: Ensemble, schema: Schema, table: Table) -> np.ndarray:
    """The rows that end at each node."""
    finder = leaf_finder(ensemble, schema, "the model")
    columns = schema.encode(table, finder.features, 1, "the model")
    counts = np.zeros(ensemble.nodes.node_count)
    block = max(VALUES_AT_A_TIME // len(ensemble), 1)
    for start in range(0, table.n_rows, block):
        stored = [(array[start : start + block], storage) for array, storage in columns.stored]
        leaves = finder.sums(columns.of(stored, min(block, table.n_rows - start)), 1).astype(np.int64)
        counts += np.bincount((leaves + ensemble.starts[:-1]).ravel(), minlength=len(counts))
    return counts


def _with_figures(tree: Tree, weights: np.ndarray, counts: np.ndarray, has_gains: bool) -> Tree:
    """Sum the leaves' figures into the splits. A gain that the library does not keep is the spread of the values."""
    is_leaf = tree.n_children == 0
    weight = over_subtrees(tree, weights * is_leaf)
    sums = over_subtrees(tree, tree.value * weights[:, None])
    means = np.divide(sums, weight[:, None], out=np.zeros_like(sums), where=weight[:, None] > 0)
    value = np.where(is_leaf[:, None], tree.value, means)
    gain = tree.gain
    if not has_gains:
        gain = tree.over_children(weight * np.square(value - value[tree.parent]).sum(axis=1))
    n_samples = over_subtrees(tree, np.rint(counts.clip(0, 2**40)) * is_leaf).astype(np.int64)
    return replace(tree, value=value, weight=weight, n_samples=n_samples, gain=gain)
