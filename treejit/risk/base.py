"""What `WOEBinner` and `Scorecard` share: keeping each column's bins, showing them, and sorting new rows into them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags

from treejit.data.schema import Schema
from treejit.data.spelling import with_look_alikes
from treejit.export.checks import require
from treejit.risk.binning import BinnedRows
from treejit.risk.evidence import Evidence
from treejit.risk.planning import Planner, open_event_error
from treejit.risk.plot import plot_table
from treejit.risk.prebinned import Prebinned
from treejit.risk.unseen import NeutralSchema
from treejit.views.text import name_text, value_text


class BinnedEstimator(Planner):
    _event_is_open_: bool = False  # Then `_event_` is a stand-in, and nothing that depends on it is shown.
    _bins_: list[dict[str, np.ndarray]]

    @property
    def event_(self) -> Any:
        """The label that counts as bad, or None if neither `event` nor the labels settle it."""
        self._require_fit()
        return None if self._event_is_open_ else self.classes_[self._event_]

    def table(self, column: Hashable) -> pd.DataFrame:
        """Describe a column's bins.

        Returns
        -------
        DataFrame
            One row for each bin, with its training rows, event rate, WOE and part of the IV.
        """
        feature = self._feature(column)
        self._require_event()
        return pd.DataFrame(self._table(feature)).iloc[self._evidence(feature).shown].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """Describe every column.

        Returns
        -------
        DataFrame
            Each column's IV on the training rows, its number of bins, and the trend of its event rate.
        """
        self._require_fit()
        found = [self._evidence(feature) for feature in range(self.n_features_in_)]
        rows = [(evidence.iv.sum(), len(evidence.shown), evidence.trend) for evidence in found]
        summary = pd.DataFrame(rows, column_index(self.schema_.names), ["iv", "n_bins", "trend"])
        return summary.assign(trend=None) if self._event_is_open_ else summary

    def plot(self, column: Hashable, ax: Any = None) -> Any:
        """Draw a column's `table` with matplotlib.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return plot_table(self.table(column), self._name(self._feature(column)), value_text(self.event_), ax)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.classifier_tags = True, ClassifierTags(multi_class=False)
        return tags

    def _require_event(self) -> None:
        self._require_fit()
        if self._event_is_open_:
            raise open_event_error(self.classes_)

    def _feature(self, column: Hashable) -> int:
        self._require_fit()
        if column not in (names := self.schema_.names):
            raise ValueError(f"The model has no column {with_look_alikes([column], names, 'it has')}.")
        return names.index(column)

    def _name(self, feature: int) -> str:
        return name_text(self.schema_.columns[feature], self.schema_)

    def _evidence(self, feature: int) -> Evidence:
        return Evidence.from_arrays(self.schema_.columns[feature], **self._bins_[feature])

    def _table(self, feature: int) -> dict[str, np.ndarray]:
        return self._evidence(feature).table(self._name(feature))

    def _bin(self, X: Any, features: Sequence[int], kind: type[Schema] = NeutralSchema) -> BinnedRows:
        schema, n_threads = kind(self.schema_.columns, self.schema_.named), self._threads()
        columns = schema.encode(X, features, n_threads, type(self).__name__)
        binnings = [self._evidence(feature).binning for feature in features]
        return BinnedRows(binnings, columns.stored, columns.n_rows, n_threads)

    def _check_fit(self) -> None:
        super()._check_fit()
        require(self.classes_.shape == (2,) and "_event_" in vars(self), "classes")
        require(type(self._event_is_open_) is bool, "classes")
        require(isinstance(self._bins_, list) and len(self._bins_) == self.n_features_in_, "bins")
        for feature in range(self.n_features_in_):
            self._evidence(feature).check()

    def _binned_fit(self, prebinned: Prebinned, found: list[Evidence]) -> dict[str, Any]:
        return self._fit_of(prebinned.data) | {
            "schema_": prebinned.data.features.schema,
            "_event_": prebinned.event,
            "_event_is_open_": prebinned.event_is_open,
            "_bins_": [evidence.arrays() for evidence in found],
        }


def column_index(names: Sequence[Hashable]) -> pd.Index:
    return pd.Index(list(names), name="column", tupleize_cols=False)
