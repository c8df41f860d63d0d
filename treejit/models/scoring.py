"""`score`, with the target read as `fit` reads it. scikit-learn's would pair a shuffled y by position."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score

from treejit.data.spelling import plain, warn, with_look_alikes
from treejit.data.tables import read_table
from treejit.data.targets import recode_labels
from treejit.data.training import read_target
from treejit.data.values import as_level, as_levels, read_values


def score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A classifier's accuracy, a regressor's R², or the mean D² of several quantiles."""
    predicted = model.predict(X)
    target = read_target(read_table(X), y, sample_weight, None, model._classifies)
    if predicted.ndim == 2:
        pairs = zip(predicted.T, model.ensemble_.quantiles, strict=True)
        scores = [d2_pinball_score(target.values, own, sample_weight=target.weights, alpha=q) for own, q in pairs]
        return float(np.mean(scores))
    if target.classes is None:
        return float(r2_score(target.values, predicted, sample_weight=target.weights))
    if isinstance(target.classes[0], str) != isinstance(model.classes_[0], str):
        recode_labels(target, model.classes_)  # Text against numbers is a mistake, and this names it.
    codes = {as_level(label): code for code, label in enumerate(target.classes)}
    known = list(map(as_level, model.classes_))
    if strangers := codes.keys() - known:
        spellings = set(map(plain, known))
        if misspelt := sorted(filter(lambda label: plain(label) in spellings, strangers), key=str):
            warn(f"Labels that the model lacks count as errors: y has {with_look_alikes(misspelt, known, 'it has')}.")
    guesses = as_levels(read_values(predicted, "y"))
    guessed = np.array([codes.get(label, -1) for label in guesses.named(np.arange(len(guesses.values)))])
    right = guessed[guesses.codes] == target.values
    return float(np.average(right, weights=target.weights))
