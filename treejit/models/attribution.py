"""SHAP values and the plot of importances, for every model that is made of trees."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treejit.models.deployment import Deployable
from treejit.models.parameters import check_integer
from treejit.predict.shap import Explainer
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.views.plots import plot_importances
from treejit.views.text import name_text

# Kept beside the models, so that explaining changes no attribute and adds nothing to a pickle.
_EXPLAINERS: WeakKeyDictionary[Tree | Ensemble, Explainer] = WeakKeyDictionary()


class Attributable(Deployable):
    """Explains the trees that `_portable` gives."""

    def shap_values(self, X: Any) -> np.ndarray:
        """How much each column moved each row's raw prediction from `expected_value_`, by path-dependent TreeSHAP.

        The raw prediction is the number or the class probabilities for trees and forests, and the margin for
        boosting. The shape is (rows, columns), or (rows, columns, classes) where it has a figure for each class.
        Columns are in the order of training.
        """
        explainer, by_class = self._explainer()
        columns = self.schema_.encode(X, explainer.features.tolist(), self._threads(), type(self).__name__)
        values = explainer.values(columns, self._threads())
        return values if by_class else values[:, :, 0]

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The raw prediction when no column is known: the mean of the leaves, by their training weight."""
        explainer, by_class = self._explainer()
        return explainer.expected.copy() if by_class else float(explainer.expected[0])

    def plot_importances(self, ax: Any = None, *, max_features: int | None = 20) -> Any:
        """Draw the largest `feature_importances_` as bars. Returns the matplotlib Axes."""
        importances, most = self.feature_importances_, check_integer("max_features", max_features, 1, optional=True)
        return plot_importances([name_text(c, self.schema_) for c in self.schema_.columns], importances, most, ax)

    def _explainer(self) -> tuple[Explainer, bool]:
        """The explainer, and whether the raw prediction has a figure for each class."""
        self._require_fit()
        model = self._portable()
        if model.trees not in _EXPLAINERS:
            _EXPLAINERS[model.trees] = Explainer(model.ensemble, model.schema, model.stops, model.blends)
        return _EXPLAINERS[model.trees], model.classes is not None and model.ensemble.link != "logistic"
