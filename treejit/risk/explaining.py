"""What a score is made of: reason codes, SHAP values, importances and partial dependence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from treejit.data.tables import Table, read_table
from treejit.models.hints import (
    TableLike,
)
from treejit.models.inspection import Inspection
from treejit.models.parameters import check_integer
from treejit.predict.dependence import Curves
from treejit.risk.dependence import card_curves
from treejit.risk.points import PointsEstimator
from treejit.risk.reasons import reason_codes


class Explaining(PointsEstimator, Inspection):
    def reasons(self, X: TableLike, n: int = 3) -> pd.DataFrame:
        """For each row, the columns in which it falls furthest short of that column's best bin, worst first.

        Parameters
        ----------
        n : int
            How many reasons to give for each row.

        Returns
        -------
        DataFrame
            `reason_1` is a column's name, `bin_1` the row's bin in it, and `lost_1` the points that this cost.
            A row with fewer shortfalls has missing values for the rest.
        """
        check_integer("n", n, 1)
        self._require_event()
        used, table = self._used(), read_table(X)
        rows = self._bin(table, used)
        names, by_column = [self.schema_.names[feature] for feature in used], list(map(self._evidence, used))
        labels = [
            own.labels(self._name(feature))[own.host_of_each] for feature, own in zip(used, by_column, strict=True)
        ]
        best = [self._points_[feature][own.shown].max() for feature, own in zip(used, by_column, strict=True)]
        lost = [most - self._points_[feature] for most, feature in zip(best, used, strict=True)]
        found = reason_codes(rows, names, labels, lost, min(n, self.n_features_in_))
        return found if table.index is None else found.set_axis(table.index)

    def shap_values(self, X: TableLike) -> np.ndarray:
        """How much each column moved each row's `decision_function` from `expected_value_`.

        The card is a sum, so this is the points of the row's bin less the column's mean points in training, as
        log-odds.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            Columns are in the order of training.
        """
        used = self._used()
        rows = self._bin(X, used)
        values = np.zeros((rows.n_rows, self.n_features_in_), order="F")
        for i, feature in enumerate(used):
            values[:, feature] = rows.look_up(i, self._log_odds(self._points_[feature] - self._mean_points(feature)))
        return values

    @property
    def expected_value_(self) -> float:
        """The mean of `decision_function` over the training rows, by their weight."""
        mean = sum(map(self._mean_points, self._used()))
        return float(self._log_odds(self._scale_[0] + mean - self._scale_[1]))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the standard deviations of the points, on the training rows."""
        self._require_fit()
        spreads = np.sqrt([np.cov(by_bin, aweights=self._sizes(i), ddof=0) for i, by_bin in enumerate(self._points_)])
        return spreads / (spreads.sum() or 1)

    def _locate(self, table: Table, needed: Sequence[int] = ()) -> Sequence[int]:
        return self._schema(needed).locate(table, type(self).__name__)

    def _curves(self, table: Table, features: list[int], points: Table) -> Curves:
        positions = self._locate(table, features)
        return card_curves(self._decisions, table, [positions[feature] for feature in features], points)
