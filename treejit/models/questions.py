"""Questions to a fitted tree: its rules, one row's path, and its picture."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from treejit.data.events import default_event
from treejit.data.merging import in_order_of
from treejit.data.spelling import with_look_alikes
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target
from treejit.data.training import encode_observations
from treejit.data.values import Numbers, as_level, read_values
from treejit.models.base import Estimator
from treejit.models.parameters import check_choice, check_integer, check_number
from treejit.tree.figures import Figures, as_poisson, node_figures, observed_figures
from treejit.views.explanation import explanation
from treejit.views.picture.drawing import Drawing
from treejit.views.picture.page import Picture
from treejit.views.picture.scene import Data, Scene
from treejit.views.rules import marked, rule_table

if TYPE_CHECKING:
    from treejit.models.fitted_tree import FittedTree

MOST_CARDS = 1_000


def leaf_rules(model: "FittedTree", X: Any, y: Any, sample_weight: Any, event: Any, confidence: float) -> pd.DataFrame:
    predictor, confidence = model._predictor(), check_number("confidence", confidence, 1e-6, 1 - 1e-12)
    table, target = model._read_holdout(X, y, sample_weight)
    if table is None or target is None:
        return marked(rule_table(predictor, event_code(model, event), None, None, None), model._is_weighted())
    leaves, unweighted = model.apply(table), model._without_class_weight(table, y, sample_weight)
    held = node_figures(model.tree_, leaves, target)
    intervals = None if y is None else _evidence(model, table, target, leaves).intervals(confidence)
    real = None if unweighted is None else node_figures(model.tree_, leaves, unweighted)
    rules = rule_table(predictor, event_code(model, event), table, held, intervals, real)
    return marked(rules, model._is_weighted() or target.weights is not None)


def profile_means(model: "FittedTree", X: Any, sample_weight: Any, profile: Any) -> dict[Hashable, np.ndarray]:
    """For each of these columns, its mean at every leaf, without its missing values."""
    table, target = model._read_holdout(X, None, sample_weight)
    if table is None or target is None:
        raise TypeError("profile names columns of X. Pass X too.")
    is_one_name = not is_list_like(profile) or (isinstance(profile, tuple) and profile in table.names)
    names = [profile] if is_one_name else list(profile)
    if absent := [name for name in names if name not in table.names]:
        raise ValueError(f"profile names columns that X lacks: {with_look_alikes(absent, table.names, 'it has')}.")
    leaves = model.apply(table)
    weights = np.ones(table.n_rows) if target.weights is None else target.weights
    means = {}
    for name in names:
        values = read_values(table.column(table.names.index(name)), name)
        if not isinstance(values, Numbers):
            raise TypeError(
                f"profile takes means, and column {name!r} does not hold numbers. Convert it, or for the share of a "
                "level, add a column of True and False."
            )
        numbers = values.floats()
        known = ~np.isnan(numbers) & (weights > 0)
        totals = np.bincount(leaves[known], weights[known], model.tree_.node_count)
        sums = np.bincount(leaves[known], weights[known] * numbers[known], model.tree_.node_count)
        means[name] = sums / np.where(totals > 0, totals, np.nan)
    return means


def explain_row(model: "FittedTree", row: Any, event: Any) -> pd.DataFrame:
    predictor = model._predictor()
    if not isinstance(row, Mapping | pd.Series):
        table = read_table([row] if np.ndim(row) == 1 else row)
        if table.n_rows != 1:
            raise ValueError(f"explain takes one row, not {table.n_rows:,}. Pass, for example, X.iloc[[0]].")
        cells = [table.column(position)[0] for position in model.schema_.locate(table, predictor.owner)]
        cells = [cell.as_py() if hasattr(cell, "as_py") else cell for cell in cells]
        row = zip(model.schema_.names, cells, strict=True)
    return explanation(predictor, dict(row), class_code(model, event))


def picture(
    model: "FittedTree",
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    row: Any,
    event: Any,
    node: int,
    max_depth: int | None,
    max_nodes: int | None,
    theme: str,
    title: str | None,
) -> Picture:
    model._require_fit()
    check_choice("theme", theme, ("auto", "light", "dark"))
    root, max_depth = model._check_node(node), check_integer("max_depth", max_depth, 0, optional=True)
    max_nodes = check_integer("max_nodes", max_nodes, 1, optional=True) or MOST_CARDS
    if not isinstance(title, str | None):
        raise TypeError(f"title must be text or None, not {title!r}.")
    scene = scene_of(model, X, y, sample_weight, row, event)
    return Picture(Drawing(scene, root, max_depth, max_nodes, theme, title=title))


def scene_of(model: "FittedTree", X: Any, y: Any, sample_weight: Any, row: Any = None, event: Any = None) -> Scene:
    predictor = model._predictor()
    if (X is None and y is not None) or (y is None and sample_weight is not None):
        raise TypeError("A picture takes X alone, X and y, or X, y and sample_weight.")
    data = None
    if X is not None:
        table, target = (read_table(X), None) if y is None else model._read_known(X, y, sample_weight)
        data = Data.of(predictor, table, target, model._without_class_weight(table, y, sample_weight), model._threads())
    steps = None if row is None else model.explain(row)
    return Scene(predictor, data, steps, event_code(model, event), model._is_weighted(), model.segment_names_)


def _evidence(model: "FittedTree", table: Table, target: Target, leaves: np.ndarray) -> Figures:
    """The figures of the observations that these rows stand for, judged as a fit would judge them."""
    table = in_order_of(model.schema_, table, type(model).__name__)
    data = encode_observations(table, target, model.categorical_features, model._reading(), model._threads())
    figures = observed_figures(model.tree_, leaves, data)
    return as_poisson(figures, data.target) if model._loss() == "poisson" else figures


def event_code(model: Estimator, event: Any) -> int | None:
    """The class whose rate is shown. Either of two says all, so if the choice is open, the later one serves."""
    if event is not None or len(vars(model).get("classes_", ())) != 2:
        return class_code(model, event)
    if "_event_" in vars(model):
        return model._event_
    if "tree_" not in vars(model):
        return 1
    # A forest's members and earlier releases' trees have only their own shares to go by.
    code = default_event(model.classes_, vars(model)["tree_"].observed[0])
    return 1 if code is None else code


def class_code(model: Estimator, event: Any) -> int | None:
    if event is None:
        return None
    if not model._classifies:
        raise TypeError("event names a class, and a regression model has none. Leave it out.")
    labels = [as_level(label) for label in model.classes_]
    if as_level(event) not in labels:
        raise ValueError(f"event must be one of classes_, not {with_look_alikes([event], labels, 'it has')}.")
    return labels.index(as_level(event))
