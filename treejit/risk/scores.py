"""The good and the bad rows at each score, and the measures and tables of validation, which need nothing more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, expit, ndtri

from treejit.data.targets import read_numbers
from treejit.models.parameters import check_integer
from treejit.risk.declared import is_list
from treejit.risk.evidence import as_counts, require_both_classes
from treejit.risk.prebins import quantile_ends
from treejit.tree.figures import Figures


@dataclass(frozen=True)
class Scores:
    """Each array has an item for every score that occurs, from the lowest up."""

    points: np.ndarray
    risk: np.ndarray  # The card's probability of bad.
    good: np.ndarray  # Sums of weights.
    bad: np.ndarray
    good_squares: np.ndarray  # Sums of the squared weights of single observations.
    bad_squares: np.ndarray

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        scale: np.ndarray,
        is_bad: np.ndarray,
        weights: np.ndarray | None,
        counts: np.ndarray | None = None,
    ) -> "Scores":
        """`scale` is the card's. `counts` has the observations that each row stands for, if not one."""
        weights = np.ones(len(points)) if weights is None else weights
        squares = weights**2 if counts is None else weights**2 / counts
        distinct, places = np.unique(points, return_inverse=True)
        cells = 2 * places + is_bad
        by_class = [np.bincount(cells, own, 2 * len(distinct)).reshape(-1, 2).T for own in (weights, squares)]
        occurs = by_class[0].any(axis=0)
        risk = expit((scale[1] - distinct[occurs]) / scale[2])
        return cls(distinct[occurs], risk, *by_class[0][:, occurs], *by_class[1][:, occurs])

    def cumulative_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The shares of all good rows, and of all bad, that have each score or less."""
        require_both_classes(self.good.sum(), self.bad.sum())
        good, bad = self.good.cumsum(), self.bad.cumsum()
        return good / good[-1], bad / bad[-1]

    def measures(self, confidence: float | None) -> pd.Series:
        good_up_to, bad_up_to = self.cumulative_shares()
        good_share, bad_share = self.good / self.good.sum(), self.bad / self.bad.sum()
        # At each score, the share of the other class that a row is rightly ranked against. A tie counts half.
        of_good, of_bad = bad_up_to - bad_share / 2, 1 - good_up_to + good_share / 2
        auc = min(float(good_share @ of_good / good_share.sum()), 1.0)
        widest = np.abs(bad_up_to - good_up_to).argmax()
        ks = abs(bad_up_to[widest] - good_up_to[widest])
        measures = {"auc": auc, "gini": 2 * auc - 1, "ks": ks}
        if confidence is None:
            return pd.Series(measures)
        is_below = np.arange(len(self.points)) <= widest
        auc_low, auc_high = self._interval(auc, of_good, of_bad, confidence)
        ks_low, ks_high = self._interval(ks, is_below, is_below, confidence)
        ends = {"auc_low": auc_low, "auc_high": auc_high, "gini_low": 2 * auc_low - 1, "gini_high": 2 * auc_high - 1}
        return pd.Series(measures | ends | {"ks_low": ks_low, "ks_high": ks_high})

    def _interval(self, measure: float, of_good: np.ndarray, of_bad: np.ndarray, confidence: float) -> np.ndarray:
        """For a measure whose error is that of a mean over the good rows and one over the bad, as in DeLong's."""
        variance = _variance_of_mean(of_good, self.good, self.good_squares)
        variance += _variance_of_mean(of_bad, self.bad, self.bad_squares)
        margin = ndtri((1 + confidence) / 2) * np.sqrt(variance)
        return np.clip([measure - margin, measure + margin], 0, 1)

    def band_cuts(self, bands: Any) -> np.ndarray:
        """The last score of each band but the last. `bands` is a number of quantiles, or those scores."""
        if not is_list(bands):
            check_integer("bands, unless a list of scores,", bands, 1)
            return self.points[quantile_ends((self.good + self.bad).cumsum(), bands)]
        return ascending_scores("bands", bands)

    def gains(self, cuts: np.ndarray) -> pd.DataFrame:
        require_both_classes(self.good.sum(), self.bad.sum())
        table = self._bands(cuts)
        shares = {f"cum_{key}_share": table[key].cumsum() / table[key].sum() for key in ("good", "bad")}
        return table.assign(
            cum_share=table["n"].cumsum() / table["n"].sum(),
            **shares,
            ks=(shares["cum_bad_share"] - shares["cum_good_share"]).abs(),
            lift=table["event_rate"] * (table["n"].sum() / table["bad"].sum()),
        )

    def calibration(self, cuts: np.ndarray, confidence: float) -> pd.DataFrame:
        table = self._bands(cuts).drop(columns="good")
        weight, rate = table["n"].to_numpy(float), table["event_rate"].to_numpy()
        squares = np.bincount(cuts.searchsorted(self.points), self.good_squares + self.bad_squares, len(table))
        n_effective = _ratio(weight**2, squares)
        low, high = Figures(weight, weight, n_effective, rate[:, None], None).intervals(confidence)
        p_value = _binomial_test(rate * n_effective, n_effective, table["predicted_rate"].to_numpy())
        return table.assign(low=low[:, 0], high=high[:, 0], p_value=p_value)

    def cutoffs(self, cutoffs: np.ndarray) -> pd.DataFrame:
        require_both_classes(self.good.sum(), self.bad.sum())
        first, size = self.points.searchsorted(cutoffs), self.good + self.bad
        n, bad, expected = (_sums_from(own)[first] for own in (size, self.bad, size * self.risk))
        n_declined, bad_declined = (np.append(0, own.cumsum())[first] for own in (size, self.bad))
        table = {
            "n": as_counts({"n": n})["n"],
            "approval_rate": n / (n + n_declined),
            "event_rate": _ratio(bad, n),
            "predicted_rate": _ratio(expected, n),
            "declined_event_rate": _ratio(bad_declined, n_declined),
            "declined_bad_share": bad_declined / (bad + bad_declined),
        }
        return pd.DataFrame(table, pd.Index(cutoffs, name="cutoff"))

    def _bands(self, cuts: np.ndarray) -> pd.DataFrame:
        band, n_bands = cuts.searchsorted(self.points), len(cuts) + 1
        sums = (self.good, self.bad, (self.good + self.bad) * self.risk)
        good, bad, expected = (np.bincount(band, own, n_bands) for own in sums)
        starts, n = band.searchsorted(np.arange(n_bands + 1)), good + bad
        table = {
            "min_points": np.where(n > 0, self.points.take(starts[:-1], mode="clip"), np.nan),
            "max_points": np.where(n > 0, self.points[starts[1:] - 1], np.nan),
            **as_counts({"n": n, "good": good, "bad": bad}),
            "event_rate": _ratio(bad, n),
            "predicted_rate": _ratio(expected, n),
        }
        return pd.DataFrame(table, pd.RangeIndex(1, n_bands + 1, name="band"))


def ascending_scores(name: str, scores: Any) -> np.ndarray:
    if not is_list(scores):
        raise ValueError(f"{name} must be a list of scores, not {scores!r}.")
    scores = list(scores)
    numbers = read_numbers(scores, name, None) if scores else np.empty(0)
    if (np.diff(numbers) <= 0).any():
        raise ValueError(f"The scores in {name} must ascend. Sort them, and list each once.")
    return numbers


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)


def _sums_from(items: np.ndarray) -> np.ndarray:
    """For each place, and one past the end, the sum from there on."""
    return np.append(items[::-1].cumsum()[::-1], 0)


def _variance_of_mean(values: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> float:
    """Unbiased for equal weights. One observation gives none."""
    deviations = values - np.average(values, weights=weights)
    pairs = weights.sum() ** 2 - squares.sum()
    return float(squares @ deviations**2 / pairs) if pairs > 1e-9 * squares.sum() else np.nan


def _binomial_test(bad: np.ndarray, n: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Twice the smaller tail. The beta function gives the tails for effective numbers too, which need not be whole."""
    good, rate = (n - bad).clip(min=0), rate.clip(0, 1)
    at_least = np.where(bad > 0, betainc(bad, good + 1, rate), 1.0)
    at_most = np.where(good > 0, betainc(good, bad + 1, 1 - rate), 1.0)
    return np.where(n > 0, np.minimum(2 * np.minimum(at_least, at_most), 1.0), np.nan)
