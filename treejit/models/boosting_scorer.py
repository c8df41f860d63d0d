"""Lets scikit-learn's scorers judge a booster that is still growing."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing

from treejit.data.training import TrainingData
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Scorer
from treejit.predict.single import most_likely
from treejit.tree.ensemble import linked


class _Stage(BaseEstimator):
    """Stands in for the model after some round. It knows the raw predictions of the validation rows, and no others."""

    def __init__(self, X: Any, raw: np.ndarray, link: str, classes: np.ndarray | None) -> None:
        self.X = X
        self.raw = raw
        self.link = link
        self.classes = self.classes_ = classes

    def _raw(self, X: Any) -> np.ndarray:
        if X is not self.X:
            raise ValueError("During the fit, a scoring function can only predict the X that it is given.")
        return self.raw


class _ClassifierStage(ClassifierMixin, _Stage):
    def decision_function(self, X: Any) -> np.ndarray:
        return _flat(self._raw(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return linked(self._raw(X), self.link)

    def predict(self, X: Any) -> np.ndarray:
        return np.take(np.asarray(self.classes_), most_likely(self.predict_proba(X)))


class _RegressorStage(RegressorMixin, _Stage):
    def predict(self, X: Any) -> np.ndarray:
        return _flat(linked(self._raw(X), self.link))


def _flat(by_output: np.ndarray) -> np.ndarray:
    return by_output[:, 0] if by_output.shape[1] == 1 else by_output


def make_scorer(scoring: Any, link: str, table: BinnedTable, data: TrainingData, X: Any, X_val: Any) -> Scorer | None:
    if scoring is None or (isinstance(scoring, str) and scoring == "loss"):
        return None
    if not callable(scoring) and not (isinstance(scoring, str) and scoring in get_scorer_names()):
        raise ValueError(
            f"scoring must be 'loss', a function (estimator, X, y) or one of sklearn.metrics.get_scorer_names(), "
            f"not {scoring!r}."
        )
    scorer = get_scorer(scoring)
    classes = data.target.classes
    stage = _RegressorStage if classes is None else _ClassifierStage

    def score(rows: np.ndarray, raw: np.ndarray) -> float:
        held = X_val if X_val is not None else _safe_indexing(X, rows if data.sources is None else data.sources[rows])
        y = table.targets[rows] if classes is None else classes[table.targets[rows]]
        weights = {"sample_weight": table.weights[rows]} if len(table.weights) and _takes_weights(scorer) else {}
        try:
            result = float(scorer(stage(held, raw, link, classes), held, y, **weights))
        except ValueError as error:
            if callable(scoring):
                raise
            raise ValueError(
                f"scoring={scoring!r} cannot judge the validation rows. Use scoring='loss', which takes a class that "
                f"they lack and several quantiles too, or a function of your own. scikit-learn says: {error}"
            ) from error
        if np.isnan(result):
            raise ValueError("scoring gave NaN on the validation rows. Use more of them, or another score.")
        return result

    return score


def _takes_weights(scorer: Any) -> bool:
    return "sample_weight" in inspect.signature(scorer).parameters
