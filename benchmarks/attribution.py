"""Times SHAP values against XGBoost and the shap package."""

from functools import partial

import numpy as np
import shap
import xgboost

import treejit
from benchmarks.harness import race
from benchmarks.trees import problem


def peer_explainer(model):
    """The shap package's own algorithm, on the very trees of a treejit model with numeric columns."""
    ensemble, trees = model._portable().ensemble, []
    for tree in ensemble:
        is_split = tree.n_children > 0
        left = np.where(is_split, tree.first_child, -1)
        trees.append(
            {
                "children_left": left,
                "children_right": left + is_split,
                "children_default": left + is_split * tree.missing_branch,
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": ensemble.scale * tree.value,
                "node_sample_weight": tree.weight,
            }
        )
    return partial(shap.TreeExplainer({"trees": trees}).shap_values, check_additivity=False)


def shap_values():
    """XGBoost explains trees of its own, grown with the same settings."""
    X, y = problem(100_000)[0]
    model = treejit.GradientBoostingClassifier(n_estimators=100).fit(X, y)
    booster = xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1).fit(X, y).get_booster()
    ways = {
        "treejit": model.shap_values,
        "XGBoost": lambda rows: booster.predict(xgboost.DMatrix(rows), pred_contribs=True),
        "shap": peer_explainer(model),
    }
    for rows in (X[:1].copy(), X[:10_000].copy()):
        race(f"100 trees of depth 6, {len(rows):,} row(s)", {name: partial(way, rows) for name, way in ways.items()})
