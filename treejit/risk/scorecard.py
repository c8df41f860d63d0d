"""A logistic regression on WOE values, written as points for each bin."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import auc, roc_curve

from treejit.data.tables import read_table
from treejit.data.training import read_known_target
from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.export.portable import Renames
from treejit.extras import import_extra
from treejit.models.base import Classifier
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Observations,
    Seed,
    SqlDialect,
    TableLike,
    Trend,
)
from treejit.models.parameters import check_flag, check_integer, check_number
from treejit.models.prepared import Prepared
from treejit.risk.base import BinnedEstimator
from treejit.risk.card import Card
from treejit.risk.evidence import check_figures
from treejit.risk.one_row import RowScorer
from treejit.risk.reasons import reason_codes
from treejit.risk.regression import regress
from treejit.risk.unseen import NeutralSchema

BASE = "(base)"
FARTHEST = 1e12  # Bounds the scale's parameters, so that points stay finite and whole ones exact.


class Scorecard(Classifier, BinnedEstimator, Prepared[RowScorer]):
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
    _points_: list[np.ndarray]  # For each column, by bin.
    _scale_: np.ndarray  # The points of every row, the points at even odds, and those for a unit of log-odds.

    def __init__(
        self,
        *,
        base_points: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        round_points: bool = False,
        C: float = 1.0,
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
        check_number("C", self.C, 1 / FARTHEST)
        check_flag("round_points", self.round_points)
        prebinned = self._prebin(X, y, sample_weight)
        found, bins = map(list, zip(*prebinned.search(), strict=True))
        slopes, intercept = regress(prebinned, [own.woe[into] for own, into in zip(found, bins, strict=True)], self.C)
        points = [factor * slope * own.woe for slope, own in zip(slopes, found, strict=True)]
        base = even + factor * intercept
        if self.round_points:
            points, base = [np.rint(by_bin) for by_bin in points], round(base)
        sign = -1 if prebinned.event == 1 else 1  # scikit-learn's coefficients are for the later label.
        self._set_fit(
            **self._binned_fit(prebinned, found),
            coef_=sign * slopes[None] + 0.0,
            intercept_=np.array([sign * intercept]),
            _points_=[by_bin + 0.0 for by_bin in points],  # Adding zero makes -0.0 into 0.0.
            _scale_=np.array([base, even, factor], np.float64),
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

    def _total_points(self, X: Any) -> np.ndarray:
        used = self._used()
        rows = self._bin(X, used)
        total = np.full(rows.n_rows, self._scale_[0])
        for i, feature in enumerate(used):
            total += rows.look_up(i, self._points_[feature])
        return total

    @by_partition
    def decision_function(self, X: TableLike) -> np.ndarray:
        """The raw prediction for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log-odds of the later class.
        """
        return self._log_odds(self._total_points(X) - self._scale_[1])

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
        tables = [self._table(feature) for feature in range(self.n_features_in_)]
        names = np.fromiter([BASE, *self.schema_.names], object).repeat([1, *(len(own["bin"]) for own in tables)])
        base = {"bin": "all rows", "n": np.nan, "event_rate": np.nan, "woe": np.nan, "points": self._scale_[0]}
        card = {key: np.concatenate([[first], *(own[key] for own in tables)]) for key, first in base.items()}
        return pd.DataFrame({"column": pd.Series(names, dtype=object)} | card).dropna(subset="bin", ignore_index=True)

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
        names, labels = [self.schema_.names[feature] for feature in used], [self._name(feature) for feature in used]
        best = [self._points_[feature][self._evidence(feature).shown].max() for feature in used]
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

    def evaluate(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> pd.Series:
        """How well the points part the bad rows from the good.

        Returns
        -------
        Series
            `auc`, `gini` and `ks`.
        """
        self._require_fit()
        table = read_table(X)
        target = read_known_target(table, y, sample_weight, self.classes_)
        if not np.bincount(target.values, target.weights, 2).all():
            raise ValueError("AUC and KS need rows of both classes, but y has only one.")
        good, bad, _ = roc_curve(
            target.values == self._event_, -self._total_points(table), sample_weight=target.weights
        )
        area = auc(good, bad)
        return pd.Series({"auc": area, "gini": 2 * area - 1, "ks": np.abs(bad - good).max()})

    def summary(self) -> pd.DataFrame:
        """Describe every column.

        Returns
        -------
        DataFrame
            Each column's IV, bins and trend, its range of points, and `coefficient`: how much of its WOE counts.
            That is 0 if the other columns already say all that this one does.
        """
        self._require_event()
        return (
            super()
            .summary()
            .assign(
                coefficient=self.coef_[0] * (-1 if self._event_ == 1 else 1) + 0.0,
                min_points=[by_bin.min() for by_bin in self._points_],
                max_points=[by_bin.max() for by_bin in self._points_],
            )
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the standard deviations of the points, on the training rows."""
        self._require_fit()
        spreads = np.sqrt([np.cov(by_bin, aweights=self._sizes(i), ddof=0) for i, by_bin in enumerate(self._points_)])
        return spreads / (spreads.sum() or 1)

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False  # ClassifierMixin resets it.
        return tags

    def _onnx(self) -> Any:
        import_extra("onnx", "onnx", "Export to ONNX")
        from treejit.risk import onnx

        return onnx

    def _make_predictor(self) -> RowScorer:
        return RowScorer(self._card())

    def _card(self) -> Card:
        columns = {feature: (self._evidence(feature).binning, self._points_[feature]) for feature in self._used()}
        schema, (base, even, factor) = NeutralSchema(self.schema_.columns, self.schema_.named), self._scale_.tolist()
        return Card(schema, columns, base, even, factor, self.classes_, self._event_)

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

    def _check_fit(self) -> None:
        super()._check_fit()
        for points, bins in zip(self._points_, self._bins_, strict=True):
            check_figures(points, len(bins["woe"]))
        check_figures(self._scale_, 3)
        check_figures(self.intercept_, 1)
        check_figures(self.coef_[0], self.n_features_in_)
        require(self._scale_[2] > 0 and len(self.coef_) == 1, "figures")
