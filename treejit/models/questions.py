"""Questions to a fitted tree: its rules, one row's path, and its picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treejit.data.events import default_event
from treejit.data.merging import in_order_of
from treejit.data.spelling import with_look_alikes
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target
from treejit.data.training import encode_observations
from treejit.data.values import as_level
from treejit.models.parameters import check_choice, check_integer, check_number
from treejit.tree.figures import Figures, as_poisson, node_figures, observed_figures
from treejit.views.explanation import explanation
from treejit.views.picture.drawing import Drawing
from treejit.views.picture.page import Picture
from treejit.views.picture.scene import Data, Scene
from treejit.views.rules import marked, rule_table

if TYPE_CHECKING:
    from treejit.models.fitted_tree import FittedTree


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
) -> Picture:
    predictor = model._predictor()
    check_choice("theme", theme, ("auto", "light", "dark"))
    root, max_depth = model._check_node(node), check_integer("max_depth", max_depth, 0, optional=True)
    max_nodes = check_integer("max_nodes", max_nodes, 1, optional=True) or (1_000 if X is None else 400)
    if (X is None and y is not None) or (y is None and sample_weight is not None):
        raise TypeError("A picture takes X alone, X and y, or X, y and sample_weight.")
    data = None
    if X is not None:
        table, target = (read_table(X), None) if y is None else model._read_known(X, y, sample_weight)
        data = Data.of(predictor, table, target, model._without_class_weight(table, y, sample_weight), model._threads())
    code = event_code(model, event)
    scene = Scene(predictor, data, None if row is None else model.explain(row), code, model._is_weighted())
    return Picture(Drawing(scene, root, max_depth, max_nodes, theme))


def _evidence(model: "FittedTree", table: Table, target: Target, leaves: np.ndarray) -> Figures:
    """The figures of the observations that these rows stand for, judged as a fit would judge them."""
    table = in_order_of(model.schema_, table, type(model).__name__)
    data = encode_observations(table, target, model.categorical_features, model._reading(), model._threads())
    figures = observed_figures(model.tree_, leaves, data)
    return as_poisson(figures, data.target) if model._loss() == "poisson" else figures


def event_code(model: "FittedTree", event: Any) -> int | None:
    """The class whose rate is shown. Either of two says all, so if the choice is open, the later one serves."""
    if event is not None or len(vars(model).get("classes_", ())) != 2:
        return class_code(model, event)
    if "_event_" in vars(model):
        return model._event_
    # A forest's members and earlier releases' trees have only their own shares to go by.
    code = default_event(model.classes_, model.tree_.observed[0])
    return 1 if code is None else code


def class_code(model: "FittedTree", event: Any) -> int | None:
    if event is None:
        return None
    if not model._classifies:
        raise TypeError("event names a class, and a regression tree has none. Leave it out.")
    labels = [as_level(label) for label in model.classes_]
    if as_level(event) not in labels:
        raise ValueError(f"event must be one of classes_, not {with_look_alikes([event], labels, 'it has')}.")
    return labels.index(as_level(event))
