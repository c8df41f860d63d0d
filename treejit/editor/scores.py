"""How well a tree predicts some rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.predict.single import most_likely

LOWER_IS_BETTER = ("RMSE",)


def scores_of(model: Any, table: Table, target: Target) -> dict[str, float]:
    """What `model.score` gives, and beside it the RMSE or, where there are rows of just two classes, the AUC."""
    y, weights = target.values, target.weights
    if target.classes is None:
        predicted = model.predict(table)
        rmse = np.sqrt(np.average(np.square(y - predicted), weights=weights))
        scores = {"R²": float(r2_score(y, predicted, sample_weight=weights))} if len(y) > 1 else {}
        return scores | {"RMSE": float(rmse)}
    if len(target.classes) != 2:
        guesses = pd.Index(target.classes).get_indexer(model.predict(table))
        return {"accuracy": float(np.average(guesses == y, weights=weights))}
    # A tree gives few distinct probabilities, and both scores are quickly had from the weights at each.
    groups, shares = pd.factorize(model.predict_proba(table)[:, 1])
    totals = np.bincount(2 * groups + y, weights, 2 * len(shares)).reshape(-1, 2)
    guesses = most_likely(np.stack([1 - shares, shares], axis=1))
    scores = {"accuracy": float(totals[np.arange(len(shares)), guesses].sum() / totals.sum())}
    if not totals.sum(axis=0).all():
        return scores
    auc = roc_auc_score(np.tile([0, 1], len(shares)), shares.repeat(2), sample_weight=totals.ravel())
    return {"AUC": float(auc)} | scores
