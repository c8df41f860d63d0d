"""An estimator that predicts through an object prepared on first use."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin

from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.models.base import Estimator

P = TypeVar("P", bound=Any)


class Predictive(Estimator, Generic[P]):
    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """The class or number for each row. Columns are matched by name."""
        return self._predictor().predictions(X, self._threads())

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """The prediction for one row, given as a dict from column name to value."""
        return self._predictor().prediction_of(row)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_made"}

    def _set_fit(self, **fitted: Any) -> None:
        super()._set_fit(**fitted, _made=[])  # Filled in place, since predicting must change no attribute.

    def _check_fit(self) -> None:
        super()._check_fit()
        classes = vars(self).get("classes_")
        require((classes is not None and classes.ndim == 1) == hasattr(self, "class_weight"), "classes")

    def _make_predictor(self) -> P:
        raise NotImplementedError

    def _predictor(self) -> P:
        made = self.__dict__.get("_made")
        if not made:
            self._require_fit()
            made = self.__dict__.setdefault("_made", [])
            made.append(self._make_predictor())
        return made[0]


class Classifier(ClassifierMixin):
    """Goes before an `Estimator` among the bases. One that is no `Predictive` has its own `predict_proba`."""

    class_weight: Any

    @by_partition
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability for each row, in the order of `classes_`."""
        return self._predictor().values(X, self._threads())

    @by_partition
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`; -inf for a probability of 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
