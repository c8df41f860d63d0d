"""Takes a fitted model out of Python."""

from typing import Any

from treejit.export.portable import Portable, Renames
from treejit.extras import import_extra
from treejit.models.base import Estimator
from treejit.models.fitted_tree import FittedTree


class Deployable(Estimator):
    def _portable(self) -> Portable:
        """What to export. The model is fitted."""
        raise NotImplementedError

    def to_sql(self, dialect: str = "duckdb", output: Any = None, *, names: Renames = None) -> str:
        """One SQL expression over the model's columns, for use as in `SELECT <expression> FROM rows`.

        Parameters
        ----------
        dialect : "duckdb", "sqlite" or "postgres"
        output : "prediction" (the default), a single tree's "leaf", or a class label for its probability
            If a class is itself called "leaf" or "prediction", write `("leaf",)` or `("probability", "leaf")`.
        names : dict, optional
            For columns that have another name in the database.
        """
        self._require_fit()
        import_extra("sqlglot", "sql", "to_sql")
        from treejit.export.sql import model_sql

        return model_sql(self._portable(), dialect, output, names)

    def to_onnx(self, *, names: Renames = None, missing_text: str = "") -> Any:
        """An `onnx.ModelProto` with one input for each column that the model uses.

        Its outputs are "prediction", a classifier's "probabilities" and a single tree's "leaf".

        Parameters
        ----------
        names : dict, optional
            For columns whose input should have another name.
        missing_text : str
            What stands for a missing value in a text input.
        """
        return self._onnx().model_onnx(self._portable(), names, missing_text)

    def onnx_inputs(self, X: Any, *, names: Renames = None, missing_text: str = "") -> dict[str, Any]:
        """X as the arrays that the model from `to_onnx` takes, given the same options."""
        onnx, features = self._onnx(), self._portable().ensemble.nodes.features_used.tolist()
        inputs = onnx.model_inputs(self.schema_, features, names, missing_text)
        return onnx.feeds(inputs, self.schema_, X, self._threads(), type(self).__name__)

    def _onnx(self) -> Any:
        self._require_fit()
        import_extra("onnx", "onnx", "Export to ONNX")
        from treejit.export import onnx

        return onnx


class DeployableTree(Deployable, FittedTree):
    def _portable(self) -> Portable:
        predictor = self._predictor()
        return Portable(self.tree_, self.schema_, predictor.classes, predictor.ends_early, predictor.blends)
