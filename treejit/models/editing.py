"""Why a split won, whether it holds, and how to overrule it."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from treejit.data.merging import read_for_tree
from treejit.data.spelling import warn, with_look_alikes
from treejit.data.tables import read_table
from treejit.edit.editing import grafted, recoded, without_empty
from treejit.edit.stability import refits
from treejit.edit.workbench import Site, Workbench
from treejit.models.parameters import check_choice, check_flag, check_integer, check_seed
from treejit.models.single_tree import SingleTree
from treejit.tree.flat import Tree
from treejit.tree.segments import Names, carried_over, lineage
from treejit.views.rules import split_table, stability_table


def workbench(model: SingleTree, X: Any, y: Any, sample_weight: Any) -> Workbench:
    """The editor reads its rows once, and then passes the result to each method as X."""
    if isinstance(X, Workbench):
        return X
    predictor = model._predictor()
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
        n_threads=model._threads(),
        fewest_levels=model._fewest_levels(),
    )
    data = model._as_learnt(data)
    # Cross-validation grows under limits of its own.
    limits = model._search(data, model._limits(data.features.n_rows)).limits[0]
    limits = replace(limits, min_samples_leaf=model.min_samples_leaf_)
    return Workbench(data, model._learner, limits, model._criterion(), model._threads())


def splits(model: SingleTree, bench: Workbench, node: int) -> pd.DataFrame:
    site = bench.site(_tree_on(bench, model), model._check_node(node))
    return split_table(bench.candidates(site), bench.data.features.schema)


def stability(model: SingleTree, bench: Workbench, n_resamples: int, random_state: Any) -> pd.DataFrame:
    check_integer("n_resamples", n_resamples, 1)
    tree = _tree_on(bench, model)
    found = refits(bench, tree, n_resamples, check_random_state(check_seed(random_state)))
    return stability_table(tree, bench.data.features.schema, found)


def with_split(
    model: SingleTree,
    bench: Workbench,
    node: int,
    feature: Hashable,
    threshold: Any,
    categories: Any,
    missing: str | int | None,
    regrow: bool,
) -> Any:
    if isinstance(missing, str):
        check_choice("missing", missing, ("left", "right"))
    else:
        check_integer("missing, unless 'left' or 'right',", missing, 0, optional=True)
    check_flag("regrow", regrow)
    is_forced = threshold is not None or categories is not None
    if threshold is not None and categories is not None:
        raise TypeError("with_split takes threshold or categories, not both.")
    if missing is not None and not is_forced:
        raise TypeError("missing goes with threshold or categories.")
    site = _site_to_edit(bench, model, node)
    if is_forced:
        split, flow = bench.forced_split(site, _position(model, feature), threshold, categories, missing)
    else:
        split, flow = bench.best_split(site, _position(model, feature))
    if regrow:
        tree = bench.regrown(site, split, flow, model.ccp_alpha_, vars(model).get("_most_leaves_"))
    else:
        tree = grafted(site.tree, {site.node: split})
    # The nodes below the split stand for other rows now.
    names = {own: name for own, name in model.segment_names_.items() if node not in lineage(site.tree, own)[:-1]}
    return _edited(model, bench, tree, names)


def grown(model: SingleTree, bench: Workbench, node: int, levels: int | None) -> Any:
    levels = check_integer("levels", levels, 1, optional=True)
    site = _site_to_edit(bench, model, node)
    if levels is None:
        tree = bench.regrown(site, *bench.subtree(site), model.ccp_alpha_, most_leaves=None)
        reason = "is within the model's limits and outlasts its pruning. Grow by levels to go past them"
    else:
        tree = bench.deepened(site, levels)
        reason = "is allowed: the rows are too few or too alike"
    if tree.node_count == site.tree.node_count:
        warn(f"Nothing grows below node {node}, because no further split {reason}.")
    return _edited(model, bench, tree, model.segment_names_, _most_leaves_=None)


def with_names(model: SingleTree, names: Mapping[int, str | None]) -> Any:
    if not isinstance(names, Mapping):
        raise TypeError(f"names must be a dict from node id to name, not a {type(names).__name__}.")
    merged = model.segment_names_
    for node, name in names.items():
        if name is None:
            merged.pop(model._check_node(node), None)
        elif not isinstance(name, str):
            raise TypeError(f"A segment's name must be text, or None to remove it, not {name!r:.60}.")
        elif not name.strip():
            raise ValueError(f"The name of node {node} is blank. To remove a name, give None.")
        else:
            merged[model._check_node(node)] = str(name)
    return model._with_tree(model.tree_, merged)


def _tree_on(bench: Workbench, model: SingleTree) -> Tree:
    return recoded(model.tree_, model.schema_, bench.data.features.schema)


def _site_to_edit(bench: Workbench, model: SingleTree, node: Any) -> Site:
    node = model._check_node(node)
    return bench.site(bench.refilled(_tree_on(bench, model)), node)


def _edited(model: SingleTree, bench: Workbench, tree: Tree, names: Names, **changes: Any) -> Any:
    """`names` go by the ids of the model's own tree."""
    names = carried_over(names, model.tree_, tree)
    if n_empty := np.count_nonzero(tree.weight[tree.n_children == 0] == 0):
        warn(f"No row of X reaches {n_empty:,} of the tree's leaves, so they are dropped and node ids change.")
        tree, new_ids = without_empty(tree)
        names = {int(new_ids[node]): name for node, name in sorted(names.items()) if new_ids[node] >= 0}
    changes |= model._fit_of(bench.data) | {"schema_": bench.data.features.schema, "_cv_table_": None}
    return model._with_tree(bench.finished(tree, model.shrinkage_), names, **changes)


def _position(model: SingleTree, feature: Hashable) -> int:
    names = model.schema_.names
    if feature not in names:
        raise ValueError(
            f"feature must name a column of the model, not {with_look_alikes([feature], names, 'it has')}."
        )
    return names.index(feature)
