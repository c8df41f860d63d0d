"""Checks the parameters of binning against the training data, and says what to search for in each column."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.spelling import warn
from treejit.data.tables import listed, read_table
from treejit.data.targets import class_weights
from treejit.data.training import TrainingData, read_target
from treejit.data.values import as_level
from treejit.models.base import Estimator
from treejit.models.parameters import check_choice, check_integer, check_number
from treejit.risk import declared
from treejit.risk.binning import MOST_PREBINS, Binning
from treejit.risk.evidence import TRENDS, Search
from treejit.risk.prebins import open_if_blank
from treejit.risk.study import Study
from treejit.risk.unseen import QuietSchema

MOST_BINS = 50
AFFIRMATIVE = {"yes", "y", "true", "t", "1"}  # As text labels, these name the event however common it is.


class Planner(Estimator):
    max_bins: int
    min_bin_size: float
    monotonic: Any
    special_values: Any
    cuts: Any
    max_prebins: int
    event: Any
    class_weight: Any

    def _study(self, X: Any, y: Any, sample_weight: Any) -> Study:
        study = Study(*self._plan(X, self._read(X, y, sample_weight)), self._threads())
        if self.class_weight is not None:
            plain = read_target(read_table(X), y, sample_weight, None, True)
            total = len(plain.values) if plain.weights is None else plain.weights.sum()
            study.discount(class_weights(self.class_weight, plain, plain.weights), total / study.rows.n_rows)
        return study

    def _plan(self, X: Any, data: TrainingData) -> tuple[TrainingData, int, list[Binning], list[Search]]:
        event, weights, names = self._event_code(data), data.target.weights, data.features.schema.names
        cuts = declared.by_column("cuts", {} if self.cuts is None else self.cuts, names)
        # Weights count rows. Those that average under 1 are taken as shares, whose scale must not matter.
        row_weight = 1.0 if weights is None else min(1.0, float(weights.mean()))
        searches = self._searches(names, cuts, row_weight)
        data = replace(data, features=self._with_declared_levels(X, data, cuts))
        columns, stored = data.features.schema.columns, data.features.stored
        binnings = [
            declared.with_specials(column, storage, self._specials(column))
            for column, (_, storage) in zip(columns, stored, strict=True)
        ]
        for i, name in enumerate(names):
            if name in cuts:
                binnings[i] = declared.with_cuts(binnings[i], cuts[name], stored[i][0])
        return data, event, binnings, searches

    def _event_code(self, data: TrainingData) -> int:
        assert data.target.classes is not None
        labels = [as_level(label) for label in data.target.classes]
        if len(labels) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(labels):,} classes: {listed(labels, 5)}. "
                "Pass whether each row is bad, for example y.isin(bad_labels)."
            )
        if (codes := data.target.values).min() == codes.max():
            raise ValueError(
                f"The rows with weight are all of one class, {labels[codes[0]]!r}. WOE needs good and bad rows."
            )
        if self.event is None and isinstance(labels[1], str):
            # Bad rows are nearly always the fewer, as with "Charged Off" and "Fully Paid".
            later = labels[1].strip().casefold()
            if later == "good" or (codes.mean() > 0.5 and later not in AFFIRMATIVE):
                warn(
                    f"The event is by default the later label, here {labels[1]!r}. Pass event={labels[0]!r} if that "
                    f"is the bad one, or event={labels[1]!r} to confirm."
                )
        if self.event is not None and as_level(self.event) not in labels:
            raise ValueError(f"event must be one of the labels of y, {listed(labels)}, not {self.event!r}.")
        return 1 if self.event is None else labels.index(as_level(self.event))

    def _searches(self, names: list[Hashable], cuts: Mapping[Hashable, Any], row_weight: float) -> list[Search]:
        for name, most in (("max_bins", MOST_BINS), ("max_prebins", MOST_PREBINS)):
            check_number(name, check_integer(name, getattr(self, name), 1), 1, most)
        size = check_number("min_bin_size, a share of the rows,", self.min_bin_size, 0, 1)
        trends = dict.fromkeys(names, self.monotonic)
        if isinstance(self.monotonic, Mapping):
            trends = dict.fromkeys(names, "auto") | dict(declared.by_column("monotonic", self.monotonic, names))
        for trend in trends.values():
            check_choice("monotonic", trend, tuple(TRENDS))
        return [Search(self.max_bins, size, trends[name], self.max_prebins, name in cuts, row_weight) for name in names]

    def _specials(self, column: Any) -> Any:
        if isinstance(self.special_values, Mapping):
            return self.special_values.get(column.name)
        return declared.suitable(column, self.special_values)

    def _with_declared_levels(self, X: Any, data: TrainingData, cuts: Mapping[Hashable, Any]) -> Features:
        schema, stored = data.features.schema, list(data.features.stored)
        if isinstance(self.special_values, Mapping):
            declared.by_column("special_values", self.special_values, schema.names)
        columns, grown = list(schema.columns), []
        for i, column in enumerate(schema.columns):
            if column.name not in cuts:
                column, stored[i] = open_if_blank(column, stored[i])
            columns[i] = declared.naming(column, self._specials(column), cuts.get(column.name))
            if columns[i] is not column:
                grown.append(i)
        schema = Schema(tuple(columns), schema.named)
        if grown:  # A declared level may have been put in the "other" group, so these are read again.
            again = QuietSchema(schema.columns, schema.named).encode(X, grown, self._threads(), type(self).__name__)
            for i, (codes, storage) in zip(grown, again.stored, strict=True):
                stored[i] = codes if data.sources is None else codes[data.sources], storage
        return Features(schema, stored, data.features.n_rows)
