"""What `WOEBinner` and `Scorecard` share: keeping each column's bins, showing them, and sorting new rows into them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags

from treejit.data.spelling import with_look_alikes
from treejit.data.tables import read_table
from treejit.data.training import TrainingData, read_known_target
from treejit.export.checks import require
from treejit.models.hints import ColumnLike, TableLike
from treejit.risk.binning import BinnedRows
from treejit.risk.evidence import Evidence, require_both_classes
from treejit.risk.planning import Planner, open_event_error
from treejit.risk.plot import plot_table
from treejit.risk.prebinned import ClassSizes, Prebinned
from treejit.risk.samples import known_columns, labelled_observations
from treejit.risk.unseen import NeutralSchema, PartialSchema
from treejit.views.text import name_text, value_text


class BinnedEstimator(Planner):
    _event_is_open_: bool = False  # Then `_event_` is a stand-in, and nothing that depends on it is shown.
    _bins_: list[dict[str, np.ndarray]]

    @property
    def event_(self) -> Any:
        """The label that counts as bad, or None if neither `event` nor the labels settle it."""
        self._require_fit()
        return None if self._event_is_open_ else self.classes_[self._event_]

    def table(
        self,
        column: Hashable,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> pd.DataFrame:
        """Describe a column's bins, in training and, if they are given, on new rows.

        Parameters
        ----------
        X : table or None
            New rows.
        y : array-like or None
            Their labels.
        sample_weight : array-like or None
            Their weights. `class_weight` multiplies them, as it did in training.

        Returns
        -------
        DataFrame
            One row for each bin, with its training rows, event rate, WOE and part of the IV. New rows add `holdout_n`,
            `holdout_bad`, `holdout_share`, `holdout_event_rate`, `holdout_woe` and `holdout_iv`.
        """
        feature = self._feature(column)
        self._require_event()
        table, shown = pd.DataFrame(self._table(feature)), self._evidence(feature).shown
        if X is None and y is None and sample_weight is None:
            return table.iloc[shown].reset_index(drop=True)
        if X is None or y is None:
            raise TypeError("table needs X and y together, to show new rows beside those of training.")
        rows, data = self._observed(X, y, sample_weight, [feature], self.class_weight)
        new = pd.DataFrame(self._evidence_on(rows, data, [feature])[0].table(self._name(feature)))
        new = new.drop(columns=["bin", "good"]).assign(woe=new["woe"].where(new["n"] > 0))
        shown = np.union1d(shown, np.flatnonzero(new["n"]))
        return table.join(new.add_prefix("holdout_")).iloc[shown].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """Describe every column.

        Returns
        -------
        DataFrame
            Each column's IV on the training rows, its number of bins, and the trend of its event rate.
        """
        features = self._kept()
        found = [self._evidence(feature) for feature in features]
        rows = [(evidence.iv.sum(), len(evidence.shown), evidence.trend) for evidence in found]
        names = [self.schema_.names[feature] for feature in features]
        summary = pd.DataFrame(rows, column_index(names), ["iv", "n_bins", "trend"])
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

    def _kept(self) -> list[int]:
        """The features that are part of the model. New rows need no others."""
        return list(range(self.n_features_in_))

    def _schema_kind(self) -> type[PartialSchema]:
        return NeutralSchema

    def _schema(self, features: Sequence[int] = (), kind: type[PartialSchema] | None = None) -> PartialSchema:
        """For new rows, of which `features` are read even if they were dropped."""
        dropped = set(range(self.n_features_in_)).difference(self._kept(), features)
        optional = frozenset(self.schema_.names[feature] for feature in dropped)
        return (kind or self._schema_kind())(self.schema_.columns, self.schema_.named, optional=optional)

    def _observed(
        self, X: Any, y: Any, sample_weight: Any, features: Sequence[int], class_weight: Any
    ) -> tuple[BinnedRows, TrainingData]:
        """New rows, read as a fit would read them: one for each observation, in the bins of these features."""
        table, categorical = known_columns(self._schema(features), read_table(X), type(self).__name__)
        target = read_known_target(table, y, sample_weight, self.classes_, class_weight)
        table, data = labelled_observations(table, target, categorical, self._reading(), self._threads())
        return self._bin(table, features), data

    def _evidence_on(self, rows: BinnedRows, data: TrainingData, features: Sequence[int]) -> list[Evidence]:
        """What the result of `_observed` says in each feature's bins."""
        is_bad, weights, event = data.target.values == self._event_, data.target.weights, self._event_
        require_both_classes(*np.bincount(is_bad, minlength=2))
        units, found = ClassSizes.of(data).units, []
        by_class = rows.weigh(np.flatnonzero(~is_bad), weights), rows.weigh(np.flatnonzero(is_bad), weights)
        for known, good, bad in zip(map(self._evidence, features), *by_class, strict=True):
            new = Evidence.of(known.binning, known.pooled(good), known.pooled(bad), (units[1 - event], units[event]))
            found.append(replace(new, hosts=known.hosts))
        return found

    def _bin(self, X: Any, features: Sequence[int], kind: type[PartialSchema] | None = None) -> BinnedRows:
        schema, n_threads = self._schema(features, kind), self._threads()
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
