"""A scorecard's methods that write it as SQL and ONNX."""

from typing import Any

from treejit.export.portable import Renames
from treejit.extras import import_extra
from treejit.models.hints import (
    SqlDialect,
    TableLike,
)
from treejit.risk.card import Card
from treejit.risk.points import PointsEstimator


class Exporting(PointsEstimator):
    def to_sql(
        self,
        dialect: SqlDialect = "duckdb",
        output: Any = "points",
        *,
        names: Renames = None,
    ) -> str:
        """One SQL expression over the model's columns, for use as in `SELECT <expression> FROM rows`.

        Parameters
        ----------
        output : "points", "probability", "prediction" or label
            The score, the probability of the event, the likelier label, or the probability of this label.

        Returns
        -------
        str
            The expression.
        """
        card = self._card()
        if output in ("points", "probability"):
            self._require_event()
        import_extra("sqlglot", "sql", "to_sql")
        from treejit.risk.sql import card_sql

        return card_sql(card, dialect, output, names)

    def to_onnx(self, *, names: Renames = None, missing_text: str = "") -> Any:
        """The card in ONNX, with one input for each column that has points.

        Returns
        -------
        onnx.ModelProto
            Its outputs are "prediction", "probabilities" and "points".
        """
        self._require_event()
        return self._onnx().card_onnx(self._card(), names, missing_text)

    def onnx_inputs(self, X: TableLike, *, names: Renames = None, missing_text: str = "") -> dict[str, Any]:
        """X as the arrays that the model from `to_onnx` takes, given the same options.

        Returns
        -------
        dict of ndarray
            The arrays, by the name of their input.
        """
        return self._onnx().card_feeds(self._card(), X, names, missing_text, self._threads(), type(self).__name__)

    def _onnx(self) -> Any:
        import_extra("onnx", "onnx", "Export to ONNX")
        from treejit.risk import onnx

        return onnx

    def _card(self) -> Card:
        columns = {feature: (self._evidence(feature).binning, self._points_[feature]) for feature in self._used()}
        base, even, factor = self._scale_.tolist()
        return Card(self._schema(), columns, base, even, factor, self.classes_, self._event_)
