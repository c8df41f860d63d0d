"""Checks the parameters of binning against the training data, and says what to search for in each column."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data.events import default_event
from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.tables import listed
from treejit.data.training import TrainingData
from treejit.data.values import as_level
from treejit.models.base import Estimator
from treejit.models.parameters import check_choice, check_integer, check_number
from treejit.risk import declared
from treejit.risk.binning import MOST_PREBINS, Binning
from treejit.risk.evidence import Units
from treejit.risk.prebinned import ClassSizes, Prebinned
from treejit.risk.prebins import open_if_blank
from treejit.risk.search import TRENDS, USUAL_BIN_SIZE, Search
from treejit.risk.unseen import QuietSchema

MOST_BINS = 50
DIRECTED = ("ascending", "descending", "peak", "valley")  # Trends that turn round with the event.


def open_event_error(classes: np.ndarray) -> ValueError:
    first, second = map(as_level, classes)
    return ValueError(
        f"It is not clear whether {first!r} or {second!r} is the bad label, and points, WOE and trends depend on it. "
        f"Fit with event={first!r} or event={second!r}."
    )


class Planner(Estimator):
    """Turns the parameters of binning into a search for each column.

    Parameters
    ----------
    max_bins : int
        The most regular bins of a column, up to 50.
    min_bin_size : "auto" or float
        The least share of all rows in a regular bin, whatever they weigh. "auto" is 5%, but keeps a smaller bin whose
        event rate differs overwhelmingly from its neighbours'.
    monotonic : {"auto", "ascending", "descending", "monotonic", "peak", "valley", None} or dict
        The trend of the event rate, or a dict of them by column. "monotonic" is the better of ascending and
        descending, None allows any trend, and "auto" is monotonic unless one turn is clearly better.
    special_values : list, dict or None
        Values that each get a bin of their own: a list for all columns, or a dict of lists by column.
    cuts : dict or None
        By column, ascending cuts or lists of levels, which are kept exactly as given. None in a list of levels puts
        the missing values in that group.
    max_prebins : int
        The number of quantiles among which cuts are chosen, up to 200. A small tree adds its cuts.
    event : label or None
        The label that is bad. By default it is 1, True, "yes", "bad" and the like, or else the clearly rarer one.
    random_state : int, RandomState or None
        Seeds the folds of `information_value`. The bins never depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The two labels, sorted.
    """

    _classifies = True

    max_bins: int
    min_bin_size: float | str
    monotonic: Any
    special_values: Any
    cuts: Any
    max_prebins: int
    event: Any

    def _prebin(self, X: Any, y: Any, sample_weight: Any) -> Prebinned:
        data = self._read(X, y, sample_weight)
        return Prebinned(*self._plan(X, data, ClassSizes.of(data)), self._threads())

    def _plan(
        self, X: Any, data: TrainingData, sizes: ClassSizes
    ) -> tuple[TrainingData, int, bool, list[Binning], list[Search]]:
        classes, names = data.target.classes, data.features.schema.names
        assert classes is not None
        settled = self._event_code(classes, sizes.observations)
        event = 1 if settled is None else settled
        cuts = declared.by_column("cuts", {} if self.cuts is None else self.cuts, names)
        searches = self._searches(names, cuts, (sizes.units[1 - event], sizes.units[event]))
        if settled is None and any(search.trend in DIRECTED for search in searches):
            raise open_event_error(classes)
        data = replace(data, features=self._with_declared_levels(X, data, cuts))
        columns, stored = data.features.schema.columns, data.features.stored
        binnings = [
            declared.with_specials(column, storage, self._specials(column))
            for column, (_, storage) in zip(columns, stored, strict=True)
        ]
        for i, name in enumerate(names):
            if name in cuts:
                binnings[i] = declared.with_cuts(binnings[i], cuts[name], stored[i][0])
        return data, event, settled is None, binnings, searches

    def _event_code(self, classes: np.ndarray, class_rows: np.ndarray) -> int | None:
        labels = [as_level(label) for label in classes]
        if len(labels) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(labels):,} classes: {listed(labels, 5)}. "
                "Pass whether each row is bad, for example y.isin(bad_labels)."
            )
        if np.count_nonzero(class_rows) < 2:
            only = labels[class_rows.argmax()]
            raise ValueError(f"The rows with weight are all of one class, {only!r}. WOE needs good and bad rows.")
        if self.event is None:
            return default_event(classes, class_rows)
        if as_level(self.event) not in labels:
            raise ValueError(f"event must be one of the labels of y, {listed(labels)}, not {self.event!r}.")
        return labels.index(as_level(self.event))

    def _searches(self, names: list[Hashable], cuts: Mapping[Hashable, Any], units: Units) -> list[Search]:
        for name, most in (("max_bins", MOST_BINS), ("max_prebins", MOST_PREBINS)):
            check_number(name, check_integer(name, getattr(self, name), 1), 1, most)
        size, strict = USUAL_BIN_SIZE, self.min_bin_size != "auto"
        if strict:
            size = check_number("min_bin_size, 'auto' or a share of the rows,", self.min_bin_size, 0, 1)
        trends = dict.fromkeys(names, self.monotonic)
        if isinstance(self.monotonic, Mapping):
            trends = dict.fromkeys(names, "auto") | dict(declared.by_column("monotonic", self.monotonic, names))
        for trend in trends.values():
            check_choice("monotonic", trend, tuple(TRENDS))
        return [
            Search(self.max_bins, size, strict, trends[name], self.max_prebins, name in cuts, units) for name in names
        ]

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
