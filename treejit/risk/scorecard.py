"""A logistic regression on WOE values, written as points for each bin."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.models.base import Classifier
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Folds,
    Observations,
    Seed,
    TableLike,
    Trend,
)
from treejit.models.parameters import check_flag, check_number
from treejit.models.prepared import Prepared
from treejit.risk.evidence import check_figures
from treejit.risk.explaining import Explaining
from treejit.risk.exporting import Exporting
from treejit.risk.fitting import STATISTICS, regress, select_and_regress
from treejit.risk.monitoring import training_reference
from treejit.risk.one_row import RowScorer
from treejit.risk.overrides import Overrides
from treejit.risk.points import BASE, BASE_BIN, FARTHEST, sum_points
from treejit.risk.ranking import cross_validated_ivs
from treejit.risk.selecting import Selecting, drop_pointless
from treejit.risk.validation import Validation


class Scorecard(Classifier, Validation, Selecting, Overrides, Explaining, Exporting, Prepared[RowScorer]):
    """Bins each column, fits a logistic regression to the WOE values, and scales it to points. More is safer.

    The scale is `points = base_points + pdo · log2(odds of good / base_odds)`. The parameters of binning are those of
    `WOEBinner`, so `Scorecard(**binner.get_params())` finds the same bins.

    Parameters
    ----------
    base_points : float
        The score of a row whose odds of good to bad are `base_odds` to 1.
    base_odds : float
        The odds that score `base_points`.
    pdo : float
        The points that double the odds.
    round_points : bool
        Whether each bin's points are whole. Probabilities then follow the rounded points.
    C : float
        The inverse strength of the L2 penalty: the fit minimises `C · (sum of log losses) + ½ |coef|²`. No coefficient
        may turn its column's evidence round: such a column gets no points.
    random_state : int, RandomState or None
        Seeds the folds of selection. The bins never depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_columns)
        The coefficient of each column's WOE, in the log-odds of the later class.
    intercept_ : ndarray of shape (1,)
        The constant of those log-odds.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> card = treejit.Scorecard(event=0).fit(X[["mean radius", "mean texture"]], y)
    >>> bool(card.evaluate(X, y)["auc"] > 0.9)
    True
    """

    base_points: float
    base_odds: float
    pdo: float
    round_points: bool
    C: float

    coef_: np.ndarray
    intercept_: np.ndarray
    _statistics_: dict[str, np.ndarray] | None = None  # By column. Cards of release 0.2.0 and before have none.

    def __init__(
        self,
        *,
        base_points: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        round_points: bool = False,
        C: float = 1.0,
        select: bool = False,
        min_iv: float = 0.02,
        max_vif: float = 5.0,
        max_p_value: float = 0.05,
        max_columns: int | None = None,
        keep: Iterable[Hashable] | None = None,
        cv: Folds = 5,
        max_bins: int = 8,
        min_bin_size: float | Literal["auto"] = "auto",
        monotonic: Trend | Mapping[Any, Trend] = "auto",
        special_values: Any = None,
        cuts: Any = None,
        max_prebins: int = 200,
        event: Any = None,
        class_weight: ClassWeight = None,
        observations: Observations = "auto",
        categorical_features: CategoricalFeatures = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Find the bins and their points. y has two labels.

        Returns
        -------
        self
            The fitted model.
        """
        factor = check_number("pdo", self.pdo, 1 / FARTHEST, FARTHEST) / math.log(2)
        odds = check_number("base_odds", self.base_odds, 1 / FARTHEST, FARTHEST)
        even = check_number("base_points", self.base_points, -FARTHEST, FARTHEST) - factor * math.log(odds)
        penalty = 1 / check_number("C", self.C, 1 / FARTHEST)
        check_flag("round_points", self.round_points)
        planner, absent = self._without_leftovers(X)
        prebinned = planner._prebin(X, y, sample_weight)
        features = prebinned.data.features
        criteria = self._criteria(features.schema.names)
        found, bins = map(list, zip(*prebinned.search(), strict=True))
        woes = [own.woe[into] for own, into in zip(found, bins, strict=True)]
        if criteria is None:
            regression = regress(prebinned, woes, penalty)
        else:
            cv_iv = cross_validated_ivs(prebinned, X, y, self.cv, self.random_state)
            regression = select_and_regress(prebinned, woes, penalty, criteria, cv_iv)
        points = [factor * slope * own.woe for slope, own in zip(regression.slopes, found, strict=True)]
        base = even + factor * regression.intercept
        if self.round_points:
            points, base = [np.rint(by_bin) for by_bin in points], round(base)
        if selection := regression.selection:
            drop_pointless(selection, points, features.schema.names)
            regression.slopes[~selection.stays] = 0.0
            selection.absent = absent
        by_prebin = [by_bin[into] for by_bin, into in zip(points, bins, strict=True)]
        scores = sum_points(prebinned.rows, range(len(found)), by_prebin, float(base))
        sign = -1 if prebinned.event == 1 else 1  # scikit-learn's coefficients are for the later label.
        self._set_fit(
            **self._binned_fit(prebinned, found),
            coef_=sign * regression.slopes[None] + 0.0,
            intercept_=np.array([sign * regression.intercept]),
            _points_=[by_bin + 0.0 for by_bin in points],  # Adding zero makes -0.0 into 0.0.
            _scale_=np.array([base, even, factor], np.float64),
            _statistics_=regression.statistics,
            _selection_=vars(selection) if selection else None,
            _reference_=training_reference(prebinned, scores),
        )
        return self

    @by_partition
    def points(self, X: TableLike) -> np.ndarray:
        """Score each row. The method `score`, as in scikit-learn, is the accuracy.

        Returns
        -------
        ndarray of shape (n_rows,)
            The base, plus the points of the row's bin in each column.
        """
        self._require_event()
        return self._total_points(X)

    @by_partition
    def decision_function(self, X: TableLike) -> np.ndarray:
        """The raw prediction for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log-odds of the later class.
        """
        return self._decisions(X)

    @by_partition
    def predict_proba(self, X: TableLike) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    @by_partition
    def predict(self, X: TableLike) -> np.ndarray:
        """Classify each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The likelier label.
        """
        is_later = self.decision_function(X) > 0
        return self.classes_[is_later.astype(np.intp)]

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """Classify one row.

        Returns
        -------
        label
            The likelier label.
        """
        return self._predictor().prediction_of(row)

    def points_one(self, row: Mapping[Any, Any]) -> float:
        """Score one row, without the cost of building a table.

        Returns
        -------
        float
            What `points` gives for this row.
        """
        self._require_event()
        return self._predictor().points_of(row)

    def points_table(self) -> pd.DataFrame:
        """The whole card.

        Returns
        -------
        DataFrame
            First the base, then every bin that a value can reach, whether or not training did.
        """
        self._require_event()
        tables = [self._table(feature) for feature in self._kept()]
        columns = [BASE, *(self.schema_.names[feature] for feature in self._kept())]
        names = np.fromiter(columns, object).repeat([1, *(len(own["bin"]) for own in tables)])
        base = {"bin": BASE_BIN, "n": np.nan, "event_rate": np.nan, "woe": np.nan, "points": self._scale_[0]}
        card = {key: np.concatenate([[first], *(own[key] for own in tables)]) for key, first in base.items()}
        return pd.DataFrame({"column": pd.Series(names, dtype=object)} | card).dropna(subset="bin", ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """A row for each column of the card, with the regression's statistics.

        Returns
        -------
        DataFrame
            `iv`, `n_bins` and `trend`; `coefficient`, how much of the column's WOE counts; its `std_error`, `p_value`
            and `vif`; and `min_points` and `max_points`. A coefficient is 0, and has no statistics, if the other
            columns already say all that this one does.

        Notes
        -----
        The statistics are those of the regression without a penalty. They take the bins as given, though these were
        chosen on the same rows, so the p-values flatter weak columns.
        """
        self._require_event()
        kept = self._kept()
        reachable = [self._points_[feature][list(self._evidence(feature).binning.conditions())] for feature in kept]
        statistics = self._statistics_ or dict.fromkeys(STATISTICS, np.full(self.n_features_in_, np.nan))
        return (
            super()
            .summary()
            .assign(
                coefficient=self.coef_[0, kept] * (-1 if self._event_ == 1 else 1) + 0.0,
                **{name: statistics[name][kept] for name in STATISTICS},
                min_points=[points.min() for points in reachable],
                max_points=[points.max() for points in reachable],
            )
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False  # ClassifierMixin resets it.
        return tags

    def _make_predictor(self) -> RowScorer:
        return RowScorer(self._card())

    def _check_fit(self) -> None:
        super()._check_fit()
        if self._statistics_ is not None:
            columns = [self._statistics_[name] for name in STATISTICS]
            require([own.dtype == np.float64 and own.shape == (self.n_features_in_,) for own in columns], "figures")
        check_figures(self._scale_, 3)
        check_figures(self.intercept_, 1)
        check_figures(self.coef_[0], self.n_features_in_)
        require(self._scale_[2] > 0 and len(self.coef_) == 1, "figures")
