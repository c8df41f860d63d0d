"""Why a split won, and how to overrule it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.merging import read_for_tree
from treejit.data.spelling import warn, with_look_alikes
from treejit.data.tables import read_table
from treejit.data.training import TrainingData
from treejit.edit.editing import grafted, recoded, refilled, regrown, without_empty
from treejit.edit.forcing import forced_stump
from treejit.edit.monotonic import value_bounds, within_bounds
from treejit.edit.regrowth import Candidate, best_of_column, ranked_splits
from treejit.grow.growth import Learner, Limits
from treejit.grow.listing import with_listed_rows
from treejit.grow.pruning import shrunk
from treejit.grow.rates import with_positive_rates
from treejit.models.parameters import check_choice
from treejit.predict.single import leaves_of
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import Tree
from treejit.tree.routing import Flow, Router, keys_of
from treejit.views.rules import split_table

if TYPE_CHECKING:
    from treejit.models.single_tree import SingleTree

SIDES = {"left": 0, "right": 1}


@dataclass
class Site:
    """A node, and the given rows on their way to it."""

    data: TrainingData
    tree: Tree  # The model's, in the data's codes.
    flow: Flow
    limits: Limits


def splits(model: "SingleTree", X: Any, y: Any, sample_weight: Any, node: int) -> pd.DataFrame:
    site = _site(model, X, y, sample_weight, node)
    data, weights = site.data, site.data.target.weights
    limits = site.limits
    if limits.min_gain:
        total = data.features.n_rows if weights is None else weights.sum()
        limits = replace(limits, min_gain=limits.min_gain * total / site.flow.weights(weights).sum())
    candidates = ranked_splits(_learner_maker(model, data), data.features, site.flow, limits, model._threads())
    return split_table(_in_listed_rows(model, candidates, site), data.features.schema)


def with_split(
    model: "SingleTree",
    X: Any,
    y: Any,
    sample_weight: Any,
    node: int,
    feature: Hashable,
    threshold: Any,
    categories: Any,
    missing: str | None,
) -> Any:
    check_choice("missing", missing, ("left", "right", None))
    if threshold is not None and categories is not None:
        raise TypeError("with_split takes threshold or categories, not both.")
    if missing and threshold is None and categories is None:
        raise TypeError("missing goes with threshold or categories.")
    site, position = _site(model, X, y, sample_weight, node), _position(model, feature)
    data, learner = site.data, model._learner(site.data)
    if threshold is None and categories is None:
        split = best_of_column(_learner_maker(model, data), data.features, position, site.flow, site.limits).stump
        if split.node_count == 1:
            raise ValueError(
                f"Column {feature!r} has no split that the model allows at node {node}. Give threshold or categories."
            )
    else:
        split = forced_stump(
            data.features.schema.columns[position], position, model.tree_.value.shape[1], threshold, categories
        )
        split = _with_missing_side(model, split, site, missing)
        if not split.weight.all():
            side = "right" if split.weight[1] else "left"
            raise ValueError(
                f"This split of {feature!r} sends none of node {node}'s rows {side}. Choose one that divides them."
            )
    # The node's old weight decides whether it is its parent's heaviest branch, and so which rows reach it.
    split = replace(split, weight=np.append(site.tree.weight[node], split.weight[1:]))
    everything = Flow.at_root(np.arange(data.features.n_rows))
    tree, flow = _refilled(model, grafted(site.tree, {node: split}), site, everything)
    most_leaves = vars(model).get("_most_leaves_")
    tree = regrown(tree, node, flow, learner, site.limits, model.ccp_alpha_, most_leaves, model._threads())
    if n_empty := np.count_nonzero(tree.weight[tree.n_children == 0] == 0):
        warn(f"No row of X reaches {n_empty:,} of the tree's leaves, so they are dropped and node ids change.")
        tree = without_empty(tree)
    tree = within_bounds(tree, site.limits.directions)
    if model._loss() == "poisson":
        tree = with_positive_rates(tree)
    tree = shrunk(with_listed_rows(tree, data, model._threads()), model.shrinkage_)
    return model._with_tree(tree, schema_=data.features.schema, _cv_table_=None, **model._fit_of(data))


def _in_listed_rows(model: "SingleTree", candidates: list[Candidate], site: Site) -> list[Candidate]:
    """With their sizes in the caller's rows, as a tree has them."""
    data, rows = site.data, site.flow.rows
    if data.n_listed is None:
        return candidates
    at_node = TrainingData(data.features.take(rows), data.target.take(rows), n_listed=data.n_listed[rows])
    return [replace(c, stump=with_listed_rows(c.stump, at_node, model._threads())) for c in candidates]


def _site(model: "SingleTree", X: Any, y: Any, sample_weight: Any, node: Any) -> Site:
    predictor, threads = model._predictor(), model._threads()
    node = model._check_node(node)
    data = read_for_tree(
        read_table(X),
        y,
        sample_weight,
        schema=model.schema_,
        classes=predictor.classes,
        class_weight=model._class_weight(),
        categorical_features=model.categorical_features,
        reading=model._reading(),
        owner=predictor.owner,
        n_threads=threads,
        fewest_levels=model._fewest_levels(),
    )
    features = data.features
    tree, rows = recoded(model.tree_, model.schema_, features.schema), np.arange(features.n_rows)
    if node and model._predictor().blends:
        flow = Router(tree, features.schema, True).reaching(
            node, Flow.at_root(rows), features.stored, data.target.weights
        )
    elif node:
        above = tree.collapsed(tree.depth >= tree.depth[node])  # Its nodes keep their ids.
        used = above.features_used
        flow = Flow.at_root(
            np.flatnonzero(leaves_of(above, features.schema, used, features.columns(used), threads) == node)
        )
    else:
        flow = Flow.at_root(rows)
    if not len(flow.rows):
        raise ValueError(f"No row of X reaches node {node}. Pass the rows that the model was fitted on.")
    # Cross-validation grows under limits of its own.
    limits = model._search(data, model._limits(features.n_rows)).limits[0]
    bounds = tuple(value_bounds(tree, limits.directions)[node])
    return Site(data, tree, flow, replace(limits, min_samples_leaf=model.min_samples_leaf_, bounds=bounds))


def _with_missing_side(model: "SingleTree", split: Tree, site: Site, missing: str | None) -> Tree:
    flow = replace(site.flow, nodes=np.zeros_like(site.flow.nodes))
    has_gaps = (keys_of(site.data.features.stored[split.feature[0]], flow.rows) == MISSING).any()
    if missing or split.cut[0] == LARGEST:
        sides = [SIDES[missing or "right"]]
    else:
        sides = [1, 0] if has_gaps and not model._predictor().blends else [split.missing[0]]
    choices = [replace(split, missing=np.array([side, *split.missing[1:]], np.int32)) for side in sides]
    filled = [_refilled(model, choice, site, flow)[0] for choice in choices]
    return max(filled, key=lambda tree: (tree.weight.all(), np.float32(tree.gain[0] / (filled[0].gain[0] or 1))))


def _refilled(model: "SingleTree", tree: Tree, site: Site, flow: Flow) -> tuple[Tree, Flow]:
    return refilled(tree, site.data, flow, model._criterion(), model._predictor().blends)


def _learner_maker(model: "SingleTree", data: TrainingData) -> Any:
    def make(features: Features) -> Learner:
        return model._learner(replace(data, features=features))

    return make


def _position(model: "SingleTree", feature: Hashable) -> int:
    names = model.schema_.names
    if feature not in names:
        raise ValueError(
            f"feature must name a column of the model, not {with_look_alikes([feature], names, 'it has')}."
        )
    return names.index(feature)
