"""A scorecard's methods that judge it on rows with known outcomes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.tables import read_table
from treejit.data.training import read_known_target
from treejit.models.hints import ColumnLike, TableLike
from treejit.models.parameters import check_number
from treejit.risk.monitoring import Monitoring
from treejit.risk.points import sum_points
from treejit.risk.prebinned import observation_counts
from treejit.risk.report.page import Report
from treejit.risk.report.sections import Sample, Sections
from treejit.risk.scores import Scores, ascending_scores


class Validation(Monitoring):
    def evaluate(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, *, confidence: float | None = None
    ) -> pd.Series:
        """How well the points part the bad rows from the good.

        Parameters
        ----------
        confidence : float or None
            The level of the intervals, such as 0.95. By default there are none.

        Returns
        -------
        Series
            `auc`, `gini` and `ks`. With `confidence`, also the ends of their intervals: `auc_low`, `auc_high`
            and so on. Those of AUC and Gini are DeLong's.
        """
        if confidence is None:
            return self._scores(X, y, sample_weight).measures(None)
        return self._sample(X, y, sample_weight).scores.measures(_checked_level(confidence))

    def gains_table(
        self, X: TableLike, y: ColumnLike, bands: int | Iterable[float] = 10, *, sample_weight: ColumnLike | None = None
    ) -> pd.DataFrame:
        """The bad rows that each band of the score catches, from the lowest scores up.

        Parameters
        ----------
        bands : int or list of float
            A number of bands of about equal size, or the last score of each band but the last.

        Returns
        -------
        DataFrame
            For each band: `min_points`, `max_points`, `n`, `good`, `bad`, `event_rate` (the bad rate),
            `predicted_rate` and `lift`; and up to its end, `cum_share`, `cum_good_share`, `cum_bad_share` and `ks`.
        """
        self._require_event()
        scores = self._scores(X, y, sample_weight)
        return scores.gains(scores.band_cuts(bands))

    def calibration_table(
        self,
        X: TableLike,
        y: ColumnLike,
        bands: int | Iterable[float] = 10,
        *,
        sample_weight: ColumnLike | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Whether each band of the score goes bad as often as the card predicts.

        Parameters
        ----------
        bands : int or list of float
            As for `gains_table`.
        confidence : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            For each band: `min_points`, `max_points`, `n`, `bad`, `event_rate`, `predicted_rate`, Wilson's interval
            for the event rate (`low`, `high`), and the `p_value` of a two-sided binomial test of the predicted rate.
        """
        self._require_event()
        scores = self._sample(X, y, sample_weight).scores
        return scores.calibration(scores.band_cuts(bands), _checked_level(confidence))

    def cutoff_table(
        self,
        X: TableLike,
        y: ColumnLike,
        cutoffs: Iterable[float] | None = None,
        *,
        sample_weight: ColumnLike | None = None,
    ) -> pd.DataFrame:
        """What follows from approving the rows that score at least each cut-off.

        Parameters
        ----------
        cutoffs : list of float or None
            Ascending scores. By default, every score that occurs.

        Returns
        -------
        DataFrame
            By cut-off, for the approved rows: `n`, `approval_rate`, `event_rate` and `predicted_rate`. For the
            others: `declined_event_rate`, and `declined_bad_share`, their share of all bad rows.
        """
        self._require_event()
        scores = self._scores(X, y, sample_weight)
        return scores.cutoffs(scores.points if cutoffs is None else ascending_scores("cutoffs", cutoffs))

    def report(
        self,
        X: TableLike,
        y: ColumnLike,
        X_test: TableLike | None = None,
        y_test: ColumnLike | None = None,
        *,
        sample_weight: ColumnLike | None = None,
        test_weight: ColumnLike | None = None,
        bands: int | Iterable[float] = 10,
        title: str = "Scorecard validation report",
    ) -> Report:
        """One self-contained page for a validator: the card, its selection and statistics, its curves and tables.

        Parameters
        ----------
        X : table
            The training rows.
        X_test : table or None
            Rows that the fit has not seen. Their figures stand beside those of training.
        y_test : array-like or None
            Their labels.
        test_weight : array-like or None
            Their weights.
        bands : int or list of float
            As for `gains_table`. The bands of training serve the test rows too.
        title : str
            The heading of the page.

        Returns
        -------
        Report
            A notebook shows it. `save("report.html")` writes it, and `to_html()` gives its text.
        """
        self._require_event()
        if (X_test is None) != (y_test is None) or (X_test is None and test_weight is not None):
            raise TypeError("report needs X_test and y_test together, and both for test_weight.")
        samples = {"Training": self._sample(X, y, sample_weight)}
        stability = None
        if X_test is not None:
            samples["Test"] = self._sample(X_test, y_test, test_weight)
            stability = self.stability(X_test, test_weight)
        return Report(str(title), Sections(self, samples, bands, stability).all())

    def _scores(self, X: Any, y: Any, sample_weight: Any) -> Scores:
        """For figures that weigh no evidence, and so can take the rows as they stand."""
        self._require_fit()
        table = read_table(X)
        target = read_known_target(table, y, sample_weight, self.classes_)
        return Scores.of(self._total_points(table), self._scale_, target.values == self._event_, target.weights)

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """The rows' observations. Class weights play no part, since the card is judged on rows as they come."""
        features = self._kept()
        rows, data = self._observed(X, y, sample_weight, features, None)
        points, target = sum_points(rows, features, self._points_, self._scale_[0]), data.target
        is_bad = np.asarray(target.values == self._event_)
        scores = Scores.of(points, self._scale_, is_bad, target.weights, observation_counts(data))
        return Sample(scores, rows, data)


def _checked_level(confidence: Any) -> float:
    return check_number("confidence", confidence, 0.5, 0.999999)
