"""`score`, with the target read as `fit` reads it. scikit-learn's would pair a shuffled y by position."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score

from treejit.data.several import read_each
from treejit.data.spelling import plain, warn, with_look_alikes
from treejit.data.tables import Table, read_table
from treejit.data.targets import Several, Target, read_weights, recode_labels
from treejit.data.training import read_target
from treejit.data.values import as_level, as_levels, read_values


def score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A classifier's accuracy, a regressor's R², or the mean D² of several quantiles."""
    predicted = model.predict(X)
    table = read_table(X)
    if several := model._several():
        return _score_several(several, predicted, table, y, sample_weight)
    target = read_target(table, y, sample_weight, None, model._classifies)
    if predicted.ndim == 2:
        pairs = zip(predicted.T, model.ensemble_.quantiles, strict=True)
        scores = [d2_pinball_score(target.values, own, sample_weight=target.weights, alpha=q) for own, q in pairs]
        return float(np.mean(scores))
    if target.classes is None:
        return float(r2_score(target.values, predicted, sample_weight=target.weights))
    return float(np.average(_are_right(predicted, model.classes_, target), weights=target.weights))


def _score_several(several: Several, predicted: np.ndarray, table: Table, y: Any, sample_weight: Any) -> float:
    """Columns go by name if y has the names of training, and otherwise by position."""
    each = read_each(y, table, several.classes is not None)
    if len(each) != len(several.names):
        raise ValueError(f"y has {len(each)} columns, but the model has {len(several.names)} targets.")
    targets = [each[name] for name in (several.names if each.keys() == set(several.names) else each)]
    weights = read_weights(sample_weight, None, targets[0], table)
    if several.classes is None:
        return float(r2_score(np.column_stack([own.values for own in targets]), predicted, sample_weight=weights))
    are_right = list(map(_are_right, predicted.T, several.classes, targets))
    return float(np.average(np.all(are_right, axis=0), weights=weights))


def _are_right(predicted: np.ndarray, classes: np.ndarray, target: Target) -> np.ndarray:
    """For each row. `classes` are the model's."""
    assert target.classes is not None
    if isinstance(target.classes[0], str) != isinstance(classes[0], str):
        recode_labels(target, classes)  # Text against numbers is a mistake, and this names it.
    codes = {as_level(label): code for code, label in enumerate(target.classes)}
    known = list(map(as_level, classes))
    if strangers := codes.keys() - known:
        spellings = set(map(plain, known))
        if misspelt := sorted(filter(lambda label: plain(label) in spellings, strangers), key=str):
            warn(f"Labels that the model lacks count as errors: y has {with_look_alikes(misspelt, known, 'it has')}.")
    guesses = as_levels(read_values(predicted, "y"))
    guessed = np.array([codes.get(label, -1) for label in guesses.named(np.arange(len(guesses.values)))])
    return guessed[guesses.codes] == target.values
