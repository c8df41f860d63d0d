"""How far new rows have moved from training, judged by sums that the card keeps."""

from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import NumberColumn
from treejit.data.tables import read_table
from treejit.export.checks import require
from treejit.models.hints import ColumnLike, TableLike
from treejit.primitives.keys import FLOAT64
from treejit.risk.base import column_index
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Evidence, check_figures, psi_by_bin
from treejit.risk.points import PointsEstimator, sum_points
from treejit.risk.prebinned import Prebinned
from treejit.risk.prebins import Rows
from treejit.risk.samples import known_columns, unlabelled_observations
from treejit.risk.stability import quantile_bins
from treejit.risk.unseen import QuietSchema

SCORE = "(score)"
SCORE_COLUMN = NumberColumn(SCORE)
SCORE_BANDS = 10


class Monitoring(PointsEstimator):
    # What `training_reference` gives. Cards of release 0.2.0 and before have none.
    _reference_: dict[str, np.ndarray] | None = None

    def stability(self, X: TableLike, sample_weight: ColumnLike | None = None, *, detail: bool = False) -> pd.DataFrame:
        """How far new rows have moved from those of training. It needs neither those rows nor labels.

        Parameters
        ----------
        detail : bool
            Whether to give a row for each bin, with its `expected` and `actual` share and its parts of the two figures.

        Returns
        -------
        DataFrame
            A row for the score, `"(score)"`, and one for each column of the card. `psi` is over the card's bins, and
            for the score over its deciles in training. `shift` is how far the mean points have moved from
            `expected_points` to `actual_points`. The columns' shifts add up to the score's.
        """
        self._require_event()
        if self._reference_ is None and self.class_weight is not None:
            raise ValueError("This card is from a release that kept its rows only with class_weight. Fit it again.")
        features = self._kept()
        table, categorical = known_columns(self._schema(features), read_table(X), type(self).__name__)
        if not table.n_rows:
            raise ValueError("X has no rows, so there is nothing to compare with training.")
        table, weights = unlabelled_observations(table, sample_weight, categorical, self._reading(), self._threads())
        rows = self._bin(table, features, QuietSchema)
        counts = rows.weigh(np.arange(rows.n_rows), weights)
        moves = [self._move(feature, own) for feature, own in zip(features, counts, strict=True)]
        score_move = self._score_move(sum_points(rows, features, *self._as_fitted()), weights)
        if detail:
            return self._by_bin(features, moves, score_move)
        table_rows = [
            (move.iv.sum(), *(np.average(self._points_[feature], weights=own) for own in (move.good, move.bad)))
            for feature, move in zip(features, moves, strict=True)
        ]
        means = self._scale_[0] + np.reshape(table_rows, (-1, 3))[:, 1:].sum(axis=0)
        table_rows.insert(0, (np.nan if score_move is None else score_move.iv.sum(), *means))
        index = column_index([SCORE, *(self.schema_.names[feature] for feature in features)])
        found = pd.DataFrame(table_rows, index, ["psi", "expected_points", "actual_points"])
        return found.assign(shift=found["actual_points"] - found["expected_points"])

    def _move(self, feature: int, counts: np.ndarray) -> Evidence:
        """PSI is the IV of being in one sample and not the other: `good` is training's, and `bad` the new rows'."""
        evidence = self._evidence(feature)
        expected = evidence.good + evidence.bad
        if self._reference_ is not None:
            expected = np.array([evidence.good, evidence.bad]).T @ (1 / self._reference_["class_weights"])
            expected *= self._reference_["sizes"].sum() / expected.sum()
        return Evidence.of(evidence.binning, expected, evidence.pooled(counts))

    def _score_move(self, scores: np.ndarray, weights: np.ndarray | None) -> Evidence | None:
        if self._reference_ is None:
            return None
        bands = self._score_bands(self._reference_)
        return Evidence.of(bands, self._reference_["sizes"], _band_sizes(bands, scores, weights))

    def _by_bin(self, features: list[int], moves: list[Evidence], score_move: Evidence | None) -> pd.DataFrame:
        tables = [] if score_move is None else [_bin_rows(SCORE, score_move.labels("score"), score_move, None)]
        for feature, move in zip(features, moves, strict=True):
            labels = self._evidence(feature).labels(self._name(feature))
            tables.append(_bin_rows(self.schema_.names[feature], labels, move, self._points_[feature]))
        return pd.concat(tables, ignore_index=True)

    @staticmethod
    def _score_bands(reference: dict[str, np.ndarray]) -> Binning:
        return Binning(SCORE_COLUMN, reference["specials"], reference["cuts"])

    def _check_fit(self) -> None:
        super()._check_fit()
        if (reference := self._reference_) is not None:
            bands = self._score_bands(reference)
            bands.check()
            check_figures(reference["sizes"], bands.n_bins)
            require((reference["sizes"] >= 0).all() and reference["sizes"].any(), "counts")
            for by_class in (reference["class_weights"], reference["units"]):
                check_figures(by_class, 2)
                require(by_class > 0, "counts")


def training_reference(prebinned: Prebinned, scores: np.ndarray) -> dict[str, np.ndarray]:
    """The deciles of the training rows' scores, and the observations in each, with no class weights. And for the
    good and the bad: the class weight, which the bins' counts include, and what one observation weighs in them."""
    target, order = prebinned.data.target, [1 - prebinned.event, prebinned.event]
    class_weights = np.ones(2) if target.by_class is None else target.by_class[order]
    units, weights = np.array(prebinned.searches[0].units, float), target.sample_weights()
    if weights is not None:
        by_class = np.bincount(target.values, target.weights)[order]
        weights = weights * ((by_class / units).sum() / weights.sum())
    bands = quantile_bins(
        Binning(SCORE_COLUMN), (scores, FLOAT64), Rows(np.zeros(len(scores), bool), weights), SCORE_BANDS
    )
    layout = {"specials": bands.specials, "cuts": bands.cuts}
    return layout | {"sizes": _band_sizes(bands, scores, weights), "class_weights": class_weights, "units": units}


def _band_sizes(bands: Binning, scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return BinnedRows([bands], [(scores, FLOAT64)], len(scores), 1).weigh(np.arange(len(scores)), weights)[0]


def _bin_rows(name: Any, labels: np.ndarray, move: Evidence, points: np.ndarray | None) -> pd.DataFrame:
    table = psi_by_bin(name, labels, move)
    if points is None:
        return table.assign(shift=np.nan)
    # From the mean, so that a bin of average points explains no shift, however much it has grown.
    above_mean = points[table.index] - np.average(points, weights=move.good)
    return table.assign(shift=(table["actual"] - table["expected"]) * above_mean)
