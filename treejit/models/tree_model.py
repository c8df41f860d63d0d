"""What every model that is made of trees can do: predict, give SHAP values, and leave Python."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from treejit.data.columns import CategoryColumn
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.training import TrainingData
from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.export.portable import Portable, Renames
from treejit.extras import import_extra
from treejit.models.dependence import tree_curves
from treejit.models.hints import SqlDialect, TableLike
from treejit.models.inspection import Inspection
from treejit.models.parameters import check_integer
from treejit.models.prepared import P, Prepared
from treejit.predict.dependence import Curves
from treejit.predict.shap import Explainer
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.views.plots import plot_importances
from treejit.views.text import name_text

# Kept beside the models, so that explaining changes no attribute and adds nothing to a pickle.
_EXPLAINERS: WeakKeyDictionary[Tree | Ensemble, Explainer] = WeakKeyDictionary()


def categorical_positions(schema: Schema) -> list[int] | None:
    return [position for position, column in enumerate(schema.columns) if isinstance(column, CategoryColumn)] or None


class TreeModel(Inspection, Prepared[P]):
    """A subclass gives `_make_predictor`, whose result is prepared on first use, and `_portable`."""

    _categorical_: list[int]  # The positions of such columns, if any. The schema forgets the kinds of unused ones.

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """For each column, whether it was read as a category. None if none was."""
        self._require_fit()
        positions = vars(self).get("_categorical_") or categorical_positions(self.schema_)
        return None if positions is None else np.isin(np.arange(self.n_features_in_), positions)

    @property
    def n_outputs_(self) -> int:
        """The number of targets: the columns of y in training."""
        self._require_fit()
        several = self._several()
        return len(several.names) if several else 1

    @by_partition
    def predict(self, X: TableLike) -> np.ndarray:
        """The class or number for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            For a Dask table, a lazy Dask collection. A model of several targets or quantiles has a column for each.
        """
        return self._predictor().predictions(X, self._threads())

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """The prediction for one row, without the cost of building a table.

        Returns
        -------
        label or float
            What `predict` gives for this row.
        """
        return self._predictor().prediction_of(row)

    def shap_values(self, X: TableLike) -> np.ndarray:
        """How much each column moved each row's raw prediction from `expected_value_`, by path-dependent TreeSHAP.

        The raw prediction is the number or the class probabilities for trees and forests, and the margin for boosting.

        Returns
        -------
        ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_classes)
            The last axis is there if the raw prediction has a figure for each class. Columns are in the order of
            training.
        """
        explainer, by_class = self._explainer()
        columns = self.schema_.encode(X, explainer.features_read, self._threads(), type(self).__name__)
        values = explainer.values(columns, self._threads())
        return values if by_class else values[:, :, 0]

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The raw prediction when no column is known: the mean of the leaves, by their training weight."""
        if self._several():
            raise AttributeError("expected_value_ is that of one target. Take it from model.for_target(name).")
        explainer, by_class = self._explainer()
        return explainer.expected.copy() if by_class else float(explainer.expected[0])

    def plot_importances(self, ax: Any = None, *, max_features: int | None = 20) -> Any:
        """Draw the largest `feature_importances_` as bars.

        Parameters
        ----------
        max_features : int or None
            The most bars. None draws all.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        importances, most = self.feature_importances_, check_integer("max_features", max_features, 1, optional=True)
        return plot_importances([name_text(c, self.schema_) for c in self.schema_.columns], importances, most, ax)

    def to_sql(self, dialect: SqlDialect = "duckdb", output: Any = None, *, names: Renames = None) -> str:
        """One SQL expression over the model's columns, for use as in `SELECT <expression> FROM rows`.

        Parameters
        ----------
        output : "prediction", "leaf", "segment", label, float or None
            The prediction, which is the default, a single tree's leaf or its name, or the probability of a class. If a
            class is itself called "leaf" or "prediction", write `("leaf",)` or `("probability", "leaf")`. A model of
            several quantiles needs one of them.

        Returns
        -------
        str
            The expression.
        """
        self._require_fit()
        import_extra("sqlglot", "sql", "to_sql")
        from treejit.export.sql import model_sql

        return model_sql(self._portable(), dialect, output, names)

    def to_onnx(self, *, names: Renames = None, missing_text: str = "") -> Any:
        """The model in ONNX, with one input for each column that it uses.

        Returns
        -------
        onnx.ModelProto
            Its outputs are "prediction", a classifier's "probabilities" and a single tree's "leaf".
        """
        return self._onnx().model_onnx(self._portable(), names, missing_text)

    def onnx_inputs(self, X: TableLike, *, names: Renames = None, missing_text: str = "") -> dict[str, Any]:
        """X as the arrays that the model from `to_onnx` takes, given the same options.

        Returns
        -------
        dict of ndarray
            The arrays, by the name of their input.
        """
        onnx, features = self._onnx(), self._portable().ensemble.features_read
        inputs = onnx.model_inputs(self.schema_, features, names, missing_text)
        return onnx.feeds(inputs, self.schema_, X, self._threads(), type(self).__name__)

    def _fit_of(self, data: TrainingData) -> dict[str, Any]:
        return super()._fit_of(data) | {"_categorical_": categorical_positions(data.features.schema)}

    def _check_fit(self) -> None:
        super()._check_fit()
        positions = vars(self).get("_categorical_", [])
        require([type(position) is int and 0 <= position < self.n_features_in_ for position in positions], "attributes")
        classes = vars(self).get("classes_")
        require((classes is not None and classes.ndim == 1) == self._classifies, "classes")

    def _portable(self) -> Portable:
        """The trees, as SHAP and the exports take them. The model is fitted."""
        raise NotImplementedError

    def _output_labels(self) -> pd.Index:
        quantiles = self._portable().ensemble.quantiles
        return pd.Index(quantiles, name="quantile") if quantiles else super()._output_labels()

    def _curves(self, table: Table, features: list[int], points: Table) -> Curves:
        return tree_curves(self._portable(), table, features, points, self._threads(), type(self).__name__)

    def _explainer(self) -> tuple[Explainer, bool]:
        """The explainer, and whether the raw prediction has a figure for each class."""
        self._require_fit()
        model = self._portable()
        if model.trees not in _EXPLAINERS:
            _EXPLAINERS[model.trees] = Explainer(model.ensemble, model.schema, model.stops, model.blends)
        by_class = model.classes is not None and model.ensemble.link != "logistic"
        return _EXPLAINERS[model.trees], by_class or bool(model.ensemble.quantiles)

    def _onnx(self) -> Any:
        self._require_fit()
        import_extra("onnx", "onnx", "Export to ONNX")
        from treejit.export import onnx

        return onnx
