"""What the good and the bad rows in each bin say, and the choice of the bins that say most."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.export.checks import require
from treejit.kernels.sorting import Sorter
from treejit.kernels.woe import FALLING, FREE, IV_TIE, RISING, Merger, fill_states, trace_back, weight_of_evidence
from treejit.risk.binning import NO_GROUP, Binning
from treejit.risk.pooling import pooled_levels
from treejit.risk.prebins import ROUNDING, quantile_ends

# Each track's direction and origin, and the tracks on which the trend may end.
TRENDS: dict[str | None, tuple[list[int], list[int], list[int]]] = {
    "auto": ([RISING, FALLING, FALLING, RISING], [0, 1, 0, 1], [0, 1, 2, 3]),
    "monotonic": ([RISING, FALLING], [0, 1], [0, 1]),
    "ascending": ([RISING], [0], [0]),
    "descending": ([FALLING], [0], [0]),
    "peak": ([RISING, FALLING], [0, 0], [1]),
    "valley": ([FALLING, RISING], [0, 0], [1]),
    "none": ([FREE], [0], [0]),
    None: ([FREE], [0], [0]),
}
# "auto" takes a turn that raises the IV by this share, and the chi-square statistic by this much.
TURN_SHARE = 0.1
TURN_CHI_SQUARE = 12.0


@dataclass(frozen=True)
class Evidence:
    binning: Binning
    good: np.ndarray  # By bin.
    bad: np.ndarray
    woe: np.ndarray

    @classmethod
    def of(cls, binning: Binning, good: np.ndarray, bad: np.ndarray, row_weight: float) -> "Evidence":
        totals = float(good.sum()), float(bad.sum()), row_weight / 2
        woe = [weight_of_evidence(g, b, *totals) for g, b in zip(good.tolist(), bad.tolist(), strict=True)]
        return cls(binning, good, bad, np.array(woe))

    @property
    def iv(self) -> np.ndarray:
        return (self.good / self.good.sum() - self.bad / self.bad.sum()) * self.woe

    @property
    def trend(self) -> str | None:
        """The shape that the event rate has. None for levels without an order, and for a single bin."""
        column, n = self.binning.column, self.binning.n_regular
        good, bad = self.good[:n], self.bad[:n]
        steps = np.sign(np.diff(bad[good + bad > 0] / (good + bad)[good + bad > 0]))
        steps = steps[steps != 0]
        if not len(steps) or (isinstance(column, CategoryColumn) and not column.ordered):
            return None
        shapes = [("descending", "ascending"), ("valley", "peak"), ("none", "none")]
        return shapes[min(int(np.count_nonzero(np.diff(steps))), 2)][int(steps[0] > 0)]

    @property
    def shown(self) -> np.ndarray:
        """The bins that had rows, and the empty ones between manual cuts."""
        n_regular = self.binning.n_regular
        return np.flatnonzero((self.good + self.bad > 0) | ((np.arange(len(self.woe)) < n_regular) & (n_regular > 1)))

    def table(self, name: str) -> dict[str, np.ndarray]:
        """The columns of a table of every bin, by its number."""
        good, bad, n = self.good, self.bad, self.good + self.bad
        counts = {"n": n, "good": good, "bad": bad}
        if n.sum() < 2**53 and (good % 1 == 0).all() and (bad % 1 == 0).all():
            counts = {key: count.astype(np.int64) for key, count in counts.items()}
        rate = bad / np.where(n > 0, n, np.nan)
        figures = {"share": n / n.sum(), "event_rate": rate, "woe": self.woe, "iv": self.iv}
        return {"bin": self.binning.labels(name)} | counts | figures

    def arrays(self) -> dict[str, np.ndarray]:
        layout = {name: getattr(self.binning, name) for name in ("specials", "cuts", "groups")}
        return layout | {"good": self.good, "bad": self.bad, "woe": self.woe}

    @classmethod
    def from_arrays(cls, column: Any, *, good: Any, bad: Any, woe: Any, **layout: Any) -> "Evidence":
        return cls(Binning(column, **layout), good, bad, woe)

    def check(self) -> None:
        self.binning.check()
        for figures in (self.good, self.bad, self.woe):
            check_figures(figures, self.binning.n_bins)
        require([(counts >= 0).all() and counts.any() for counts in (self.good, self.bad)], "counts")


def check_figures(figures: Any, length: int) -> None:
    require(isinstance(figures, np.ndarray) and figures.dtype == np.float64 and figures.shape == (length,), "figures")
    require(np.abs(figures) < 1e150, "figures")


@dataclass(frozen=True)
class Search:
    """The constraints on one column's bins."""

    max_bins: int
    min_bin_size: float
    trend: str | None
    max_prebins: int
    manual: bool  # The pre-bins are the user's, and stay as they are.
    row_weight: float
    class_rows: tuple[float, float] | None = None  # What a good and a bad row weigh, if not `row_weight`.

    def min_weight(self, total: float) -> float:
        return total * max(self.min_bin_size - ROUNDING, 0.0)

    def chance_iv(self, all_good: float, all_bad: float) -> float:
        """What each degree of freedom adds to the IV of a column that is pure noise."""
        return self.row_weight * (1 / all_good + 1 / all_bad)

    def run(self, fine: Binning, good: np.ndarray, bad: np.ndarray) -> tuple[Evidence, np.ndarray]:
        """The best merging of the bins of `fine`, and the new number of each of them."""
        n = fine.n_regular
        if self.manual:
            into = np.arange(n)
        elif isinstance(fine.column, CategoryColumn):
            into = self._merge_levels(good, bad, n, fine.column.ordered)
        else:
            into = self._merge(good[:n], bad[:n], good.sum(), bad.sum(), self.trend)
        binning, numbers = fine.merged(into)
        good, bad = (np.bincount(numbers, counts, binning.n_bins) for counts in (good, bad))
        return Evidence.of(binning, good, bad, self.row_weight), numbers

    def _merge_levels(self, good: np.ndarray, bad: np.ndarray, n: int, ordered: bool) -> np.ndarray:
        weight, into = good + bad, np.full(n, NO_GROUP)
        levels = np.arange(n) if ordered else np.flatnonzero(weight[:n])
        if weight[levels].any():
            places = levels if ordered else self._places_by_rate(good[levels], bad[levels])
            reached = np.bincount(places, weight[levels]).cumsum()
            parts = np.searchsorted(quantile_ends(reached, self.max_prebins, self.min_weight(weight.sum())), places)
            counts = np.bincount(parts, good[levels]), np.bincount(parts, bad[levels])
            into[levels] = self._merge(*counts, good.sum(), bad.sum(), self.trend if ordered else None)[parts]
        return into

    def _places_by_rate(self, good: np.ndarray, bad: np.ndarray) -> np.ndarray:
        """Levels without an order of their own take that of their event rates. The pooled ones share a place."""
        good_row, bad_row = self.class_rows or (self.row_weight, self.row_weight)
        pooled, units = pooled_levels(good / good_row, bad / bad_row), np.arange(len(good))
        units = np.unique(np.where(pooled, pooled.argmax(), units), return_inverse=True)[1]
        rates = np.bincount(units, bad) / np.bincount(units, good + bad)
        return rates.astype(np.float32).argsort(kind="stable").argsort()[units]  # Rounded: noise breaks no tie.

    def _merge(self, good: Any, bad: Any, all_good: float, all_bad: float, trend: str | None) -> np.ndarray:
        directions, origins, last_tracks = TRENDS[trend]
        merger = Merger(
            good=good,
            bad=bad,
            all_good=all_good,
            all_bad=all_bad,
            half_row=self.row_weight / 2,
            min_weight=self.min_weight(all_good + all_bad),
            max_bins=min(self.max_bins, len(good)),
            directions=np.array(directions),
            origins=np.array(origins),
            sorter=Sorter(),
        )
        fill_states(merger)
        opens = np.zeros((len(last_tracks), len(good)), np.int64)
        ivs = np.array([trace_back(merger, track, out) for track, out in zip(last_tracks, opens, strict=True)])
        if trend == "auto":  # Noise alone gives a turn some gain, since a peak or valley may also be monotonic.
            plain, noise = ivs[:2].max(), self.chance_iv(all_good, all_bad)
            ivs[2:] *= ivs[2:] - plain > max(TURN_SHARE * plain, TURN_CHI_SQUARE * noise)
        return opens[np.argmax(ivs >= ivs.max() - IV_TIE * (1 + ivs.max()))].cumsum() - 1
