"""Predicts each training row by the trees of a forest that did not draw it, and scores those predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from treejit.data.spelling import warn
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.learners.forest.samples import out_of_bag_sums
from treejit.predict.several import codes_by_target, stacked_probabilities
from treejit.predict.single import most_likely, within_one
from treejit.tree.ensemble import Ensemble

Metric = Callable[[np.ndarray, np.ndarray], float]


def out_of_bag(
    ensemble: Ensemble, bags: np.ndarray, data: TrainingData, metric: Metric | None, n_threads: int
) -> dict[str, Any]:
    """The fitted attributes. A row that every tree drew, or that has no weight, gets NaN and is not scored."""
    features = data.features
    target = data.target
    sums, n_out = out_of_bag_sums(ensemble, bags, features, n_threads)
    values = sums / np.where(n_out, n_out, np.nan)[:, None]
    scored = np.flatnonzero(n_out)
    if len(scored) < features.n_rows:
        warn(
            f"Some inputs do not have OOB scores: every tree drew {features.n_rows - len(scored):,} of the rows. "
            "They get NaN, and stay out of oob_score_. Raise n_estimators."
        )
    if metric is None:
        score = _usual_score(target.take(scored), values[scored])
    else:
        if data.owners is not None:  # A metric takes no weights, so it gets each of the caller's rows.
            scored = data.owners[np.isin(data.owners, scored)]
        score = _score_by(metric, target.take(scored), values[scored])
    by_row = values if data.owners is None else np.where(data.owners[:, None] >= 0, values[data.owners], np.nan)
    if not target.has_labels:
        return {"oob_score_": score, "oob_prediction_": by_row if target.several else by_row[:, 0]}
    if target.several:
        by_row = stacked_probabilities(target.several, by_row)
    return {"oob_score_": score, "oob_decision_function_": within_one(by_row)}


def _decided(target: Target, values: np.ndarray) -> np.ndarray:
    """(rows, targets): numbers, or the codes of classes."""
    if not target.has_labels:
        return values
    return codes_by_target(target.several, values) if target.several else most_likely(values)[:, None]


def _usual_score(target: Target, values: np.ndarray) -> float:
    if target.has_labels and len(values):
        is_right = (_decided(target, values) == target.by_target()).all(axis=1)
        return float(np.average(is_right, weights=target.weights))
    if len(values) > 1:
        return float(r2_score(target.by_target(), values, sample_weight=target.weights))
    return np.nan


def _score_by(metric: Metric, target: Target, values: np.ndarray) -> float:
    if not len(values):
        return np.nan
    return float(metric(_as_given(target, target.by_target()), _as_given(target, _decided(target, values))))


def _as_given(target: Target, by_target: np.ndarray) -> np.ndarray:
    """In the labels and the shape of y."""
    if target.classes is not None:
        return target.classes[by_target[:, 0].astype(np.intp)]
    if target.several is None:
        return by_target[:, 0]
    if target.several.classes is None:
        return by_target
    pairs = zip(target.several.classes, by_target.T.astype(np.intp), strict=True)
    return np.column_stack([classes[codes] for classes, codes in pairs])
