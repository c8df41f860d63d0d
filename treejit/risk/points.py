"""What every part of a scorecard builds on: the points of each bin, and their sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treejit.risk.base import BinnedEstimator
from treejit.risk.binning import BinnedRows

BASE = "(base)"
BASE_BIN = "all rows"
FARTHEST = 1e12  # Bounds points and the scale's parameters, so that scores stay finite and whole ones exact.


class PointsEstimator(BinnedEstimator):
    _points_: list[np.ndarray]  # For each column, by bin.
    _scale_: np.ndarray  # The points of every row, the points at even odds, and those for a unit of log-odds.
    # These two are kept from the first override on.
    _fitted_points_: list[np.ndarray] | None = None
    _fitted_base_: float | None = None

    def _total_points(self, X: Any) -> np.ndarray:
        used = self._used()
        return sum_points(self._bin(X, used), used, self._points_, self._scale_[0])

    def _decisions(self, X: Any) -> np.ndarray:
        """Each row's log-odds of the later class."""
        return self._log_odds(self._total_points(X) - self._scale_[1])

    def _as_fitted(self) -> tuple[list[np.ndarray], float]:
        """Each column's points and the base, before any override."""
        if self._fitted_points_ is None or self._fitted_base_ is None:
            return self._points_, float(self._scale_[0])
        return self._fitted_points_, self._fitted_base_

    def _log_odds(self, points: Any) -> Any:
        """A difference in points, as one in the log-odds of the later class."""
        return points / (-self._scale_[2] if self._event_ == 1 else self._scale_[2])

    def _sizes(self, feature: int) -> np.ndarray:
        return self._bins_[feature]["good"] + self._bins_[feature]["bad"]

    def _mean_points(self, feature: int) -> float:
        return float(np.average(self._points_[feature], weights=self._sizes(feature)))

    def _used(self) -> list[int]:
        """The columns that have points. No other is read."""
        self._require_fit()
        return [feature for feature, by_bin in enumerate(self._points_) if by_bin.any()]

    def _table(self, feature: int) -> dict[str, np.ndarray]:
        return super()._table(feature) | {"points": self._points_[feature]}


def sum_points(rows: BinnedRows, features: Sequence[int], points: list[np.ndarray], base: float) -> np.ndarray:
    """`features` has one for each column of `rows`, and `points` has each feature's, by bin."""
    total = np.full(rows.n_rows, base)
    for place, feature in enumerate(features):
        if points[feature].any():
            total += rows.look_up(place, points[feature])
    return total
