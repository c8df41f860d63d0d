"""Opens the editor on a model and its rows."""

import copy
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from treejit.data.tables import read_table, refuse_dask
from treejit.data.training import read_known_target
from treejit.editor.session import Rows, Session
from treejit.editor.steps import Step
from treejit.extras import import_extra
from treejit.models.editing import workbench
from treejit.models.questions import scene_of
from treejit.models.single_tree import SingleTree

if TYPE_CHECKING:
    from treejit.editor.widget import Editor

Given = tuple[Any, Any, Any]  # X, y and sample_weight.


def explore(model: SingleTree, training: Given, holdout: Given, event: Any) -> "Editor":
    import_extra("anywidget", "editor", "explore")
    from treejit.editor.widget import Editor

    refuse_dask(training[0], "X")
    has_holdout = any(part is not None for part in holdout)
    if has_holdout and (holdout[0] is None or holdout[1] is None):
        raise TypeError("A hold-out set needs both X_test and y_test.")
    # The editor outlives this call, and other cells may change the caller's tables in place.
    training = _copied(training)
    X, y, sample_weight = _copied(holdout) if has_holdout else training
    was_fitted = model.__sklearn_is_fitted__()
    model = copy.copy(model) if was_fitted else clone(model).fit(*training)
    table = read_table(X)
    rows = Rows(
        bench=workbench(model, *training),
        is_weighted=training[2] is not None,
        has_holdout=has_holdout,
        judged=table,
        target=read_known_target(table, y, sample_weight, vars(model).get("classes_")),
        scene_of=partial(scene_of, X=X, y=y, sample_weight=sample_weight, event=event),
        is_plain_fit=lambda: not was_fitted or _is_fit_of(model, training),
    )
    # An unfitted model starts from the root, but its fit has chosen the limits that growth will keep to.
    steps = () if was_fitted else (Step("pruned", {"nodes": 0}),)
    return Editor(Session(model, steps, rows))


def _copied(given: Given) -> Given:
    X, y, sample_weight = map(copy.copy, given)
    return X, y, sample_weight


def _is_fit_of(model: SingleTree, training: Given) -> bool:
    """Whether fitting anew gives this model. It may have been pruned or edited since, or fitted on other rows."""
    if model.segment_names_ or "_most_leaves_" in vars(model):
        return False
    with warnings.catch_warnings(action="ignore"):  # The first fit has given them.
        fresh = clone(model).fit(*training)
    arrays = zip(model.tree_.arrays().values(), fresh.tree_.arrays().values(), strict=True)
    chosen = ("schema_", "ccp_alpha_", "min_samples_leaf_", "shrinkage_")
    return all(np.array_equal(*pair, equal_nan=True) for pair in arrays) and all(
        getattr(model, name) == getattr(fresh, name) for name in chosen
    )
