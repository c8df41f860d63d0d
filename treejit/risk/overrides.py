"""Changes to a fitted card by hand. Each gives a new card, whose points everything else is read from."""

import copy
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from treejit.data.spelling import with_look_alikes
from treejit.data.tables import listed
from treejit.export.checks import require
from treejit.models.parameters import check_number
from treejit.risk.evidence import check_figures
from treejit.risk.monitoring import Monitoring
from treejit.risk.points import BASE, BASE_BIN, FARTHEST
from treejit.risk.unseen import OverriddenSchema, PartialSchema


class Overrides(Monitoring):
    round_points: bool

    def with_points(self, column: Hashable, points: Mapping[Any, float]) -> Self:
        """A new card in which some bins have the points that you give. This one stays as it is.

        Parameters
        ----------
        column : str
            A column of the card, or `"(base)"`, whose one bin is `"all rows"`.
        points : dict
            From bin to points. A bin is its label in `points_table()`, its row in `table(column)`, or None for that
            of the missing values.

        Returns
        -------
        Scorecard
            Its `overrides_` lists what differs from the fit.
        """
        self._require_event()
        if not isinstance(points, Mapping | pd.Series):
            raise TypeError(f"points must be a dict from bin to points, not {points!r:.60}.")
        new = [(given, self._checked_points(given, value)) for given, value in points.items()]
        if column == BASE and BASE not in self.schema_.names:
            if [given for given, _ in new] != [BASE_BIN]:
                raise ValueError(f"The base has one bin, {BASE_BIN!r}. Pass {{{BASE_BIN!r}: points}}.")
            return self._overridden(_scale_=np.append(new[0][1], self._scale_[1:]))
        feature = self._card_feature(column)
        by_bin = self._points_[feature].copy()
        bins = [self._bin_number(feature, given) for given, _ in new]
        if len(set(bins)) < len(bins):
            raise ValueError(f"points names a bin of column {column!r} twice. Keep one.")
        by_bin[bins] = [value for _, value in new]
        by_bin = by_bin[self._evidence(feature).host_of_each]
        return self._overridden(_points_=_replaced(self._points_, feature, by_bin))

    def with_merged(self, column: Hashable, bin: Any, into: Any) -> Self:
        """A new card in which one bin, such as that of the missing values, has joined another and takes its points.

        Tables show the two as one bin, with their pooled counts and WOE. Nothing is fitted again.

        Parameters
        ----------
        bin : str, int or None
            The bin that moves: its label in `points_table()`, its row in `table(column)`, or None for that of the
            missing values.
        into : str, int or None
            The bin that it joins, named in the same way.

        Returns
        -------
        Scorecard
            Its `overrides_` lists what differs from the fit.
        """
        self._require_event()
        feature = self._card_feature(column)
        guest, host = self._bin_number(feature, bin), self._bin_number(feature, into)
        if guest == host:
            raise ValueError(f"{bin!r} and {into!r} are the same bin of column {column!r}. Name two.")
        units = (1.0, 1.0) if self._reference_ is None else tuple(self._reference_["units"].tolist())
        merged = self._evidence(feature).joined(guest, host, units)
        return self._overridden(
            _bins_=_replaced(self._bins_, feature, merged.arrays()),
            _points_=_replaced(self._points_, feature, self._points_[feature][merged.host_of_each]),
        )

    @property
    def overrides_(self) -> pd.DataFrame:
        """A row for each bin that was changed by hand: `fitted_points`, `points` and `merged_into`."""
        self._require_fit()
        fitted, base = self._as_fitted()
        rows: list[tuple[Any, ...]] = []
        if base != self._scale_[0]:
            rows.append((BASE, BASE_BIN, base, self._scale_[0], None))
        for feature in self._kept():
            evidence, points = self._evidence(feature), self._points_[feature]
            hosts = evidence.host_of_each
            is_guest = hosts != np.arange(len(hosts))
            for b in np.flatnonzero(is_guest | (points != fitted[feature])):
                labels = evidence.binning.labels(self._name(feature))
                into = labels[hosts[b]] if is_guest[b] else None
                rows.append((self.schema_.names[feature], labels[b], fitted[feature][b], points[b], into))
        return pd.DataFrame(rows, columns=["column", "bin", "fitted_points", "points", "merged_into"])

    def _overridden(self, **changes: Any) -> Self:
        fitted, base = self._as_fitted()
        card = copy.copy(self)
        card._set_fit(**self._fit_state() | {"_fitted_points_": fitted, "_fitted_base_": base} | changes)
        return card

    def _checked_points(self, bin: Any, value: Any) -> float:
        points = check_number(f"The points of {bin!r}", value, -FARTHEST, FARTHEST)
        if self.round_points and points % 1:
            raise ValueError(f"This card has round_points=True, so the points of {bin!r} must be whole, not {value}.")
        return points + 0.0

    def _card_feature(self, column: Hashable) -> int:
        if (feature := self._feature(column)) not in self._kept():
            raise ValueError(
                f"Selection dropped column {column!r}. To have it on the card, fit with keep=[{column!r}]."
            )
        return feature

    def _bin_number(self, feature: int, given: Any) -> int:
        evidence, name = self._evidence(feature), self._name(feature)
        labels = evidence.labels(name)
        numbers = {label: number for number, label in enumerate(labels) if label is not None}
        if isinstance(given, str) and given in numbers:
            return numbers[given]
        if pd.isna(given) is True:
            return int(evidence.host_of_each[evidence.binning.bin_of_missing])
        if isinstance(given, Integral) and not isinstance(given, bool) and 0 <= int(given) < len(evidence.shown):
            number = int(evidence.shown[int(given)])
            if numbers.get(as_value := f"{name} = {given}", number) != number:
                raise ValueError(
                    f"{given} could be a row of the table or a value. Pass {labels[number]!r} or {as_value!r}."
                )
            return number
        raise ValueError(
            f"Column {self.schema_.names[feature]!r} has no bin {with_look_alikes([given], numbers, 'it has')}. "
            f"Its bins are {listed([label[:80] for label in numbers], 30)}."
        )

    def _schema_kind(self) -> type[PartialSchema]:
        return super()._schema_kind() if self._fitted_points_ is None else OverriddenSchema

    def _check_fit(self) -> None:
        super()._check_fit()
        fitted, base = self._as_fitted()
        require(len(self._points_) == self.n_features_in_, "figures")
        check_figures(np.array([base], np.float64), 1)
        for feature, (points, before) in enumerate(zip(self._points_, fitted, strict=True)):
            evidence = self._evidence(feature)
            check_figures(points, len(evidence.woe))
            check_figures(before, len(evidence.woe))
            require(points == points[evidence.host_of_each], "figures")


def _replaced(items: list[Any], place: int, item: Any) -> list[Any]:
    return [*items[:place], item, *items[place + 1 :]]
