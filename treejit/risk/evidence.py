"""What the good and the bad rows in each bin say, and the choice of the bins that say most."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.export.checks import require
from treejit.primitives.sorting import Sorter
from treejit.risk.binning import NO_GROUP, Binning
from treejit.risk.kernels.woe import FALLING, FREE, IV_TIE, RISING, Merger, fill_states, trace_back, weight_of_evidence
from treejit.risk.pooling import pooled_levels
from treejit.risk.prebins import ROUNDING, Limits, quantile_ends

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
USUAL_BIN_SIZE = 0.05
CREDIBLE_ROWS = 30  # A missing or special bin with fewer rows, and under the usual size, gets that part of its WOE.

Units = tuple[float, float]  # What one good observation weighs, and one bad.


class Counts(NamedTuple):
    """By bin: the weight of each class, and its rows."""

    good: np.ndarray
    bad: np.ndarray
    good_rows: np.ndarray
    bad_rows: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.good_rows + self.bad_rows

    def take(self, bins: Any) -> "Counts":
        return Counts(*(part[bins] for part in self))

    def merged(self, into: np.ndarray, n_bins: int = 0) -> "Counts":
        return Counts(*(np.bincount(into, part, n_bins) for part in self))

    def seen(self, units: Units) -> tuple[np.ndarray, np.ndarray]:
        """The good and the bad observations that the weights are worth. No row is worth more than one."""
        return np.minimum(self.good / units[0], self.good_rows), np.minimum(self.bad / units[1], self.bad_rows)


@dataclass(frozen=True)
class Evidence:
    binning: Binning
    good: np.ndarray  # By bin.
    bad: np.ndarray
    woe: np.ndarray
    # If bins were merged by hand: for each, its *host*, the bin that holds its counts. Most are their own.
    hosts: np.ndarray | None = None

    @classmethod
    def of(cls, binning: Binning, good: np.ndarray, bad: np.ndarray, units: Units = (1.0, 1.0)) -> "Evidence":
        totals = float(good.sum()), float(bad.sum()), *units
        woe = [weight_of_evidence(g, b, *totals) for g, b in zip(good.tolist(), bad.tolist(), strict=True)]
        return cls(binning, good, bad, np.array(woe))

    @property
    def host_of_each(self) -> np.ndarray:
        return np.arange(len(self.woe)) if self.hosts is None else self.hosts

    def pooled(self, by_bin: np.ndarray) -> np.ndarray:
        """Counts by the bins of `binning`, with each moved to its host."""
        return by_bin if self.hosts is None else np.bincount(self.hosts, by_bin, len(by_bin))

    def joined(self, guest: int, host: int, units: Units) -> "Evidence":
        """With one bin merged into another. The binning stays, and gives both the same WOE."""
        merged = replace(self, hosts=np.where(self.host_of_each == guest, host, self.host_of_each))
        pooled = Evidence.of(self.binning, merged.pooled(self.good), merged.pooled(self.bad), units)
        woe = np.where(merged.host_of_each == host, pooled.woe[host], self.woe)
        return replace(merged, good=pooled.good, bad=pooled.bad, woe=woe)

    def labels(self, name: str) -> np.ndarray:
        """None for a bin that no value can reach, or that was merged into another."""
        labels = self.binning.labels(name)
        for guest, host in enumerate([] if self.hosts is None else self.hosts.tolist()):
            if guest != host:
                labels[host] = f"{labels[host]} or {labels[guest]}"
                labels[guest] = None
        return labels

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
        n_regular, bins = self.binning.n_regular, np.arange(len(self.woe))
        is_between_cuts = (bins < n_regular) & (n_regular > 1) & (self.host_of_each == bins)
        return np.flatnonzero((self.good + self.bad > 0) | is_between_cuts)

    def table(self, name: str) -> dict[str, np.ndarray]:
        """The columns of a table of every bin, by its number."""
        good, bad, n = self.good, self.bad, self.good + self.bad
        counts = as_counts({"n": n, "good": good, "bad": bad})
        rate = bad / np.where(n > 0, n, np.nan)
        figures = {"share": n / n.sum(), "event_rate": rate, "woe": self.woe, "iv": self.iv}
        return {"bin": self.labels(name)} | counts | figures

    def arrays(self) -> dict[str, np.ndarray]:
        layout = {name: getattr(self.binning, name) for name in ("specials", "cuts", "groups", "missing_group")}
        merging = {} if self.hosts is None else {"hosts": self.hosts}
        return layout | merging | {"good": self.good, "bad": self.bad, "woe": self.woe}

    @classmethod
    def from_arrays(cls, column: Any, *, good: Any, bad: Any, woe: Any, hosts: Any = None, **layout: Any) -> "Evidence":
        return cls(Binning(column, **layout), good, bad, woe, hosts)

    def check(self) -> None:
        self.binning.check()
        for figures in (self.good, self.bad, self.woe):
            check_figures(figures, self.binning.n_bins)
        require([(counts >= 0).all() and counts.any() for counts in (self.good, self.bad)], "counts")
        if (hosts := self.hosts) is not None:
            require(isinstance(hosts, np.ndarray) and hosts.dtype == np.int64 and hosts.shape == self.woe.shape, "bins")
            require(((hosts >= 0) & (hosts < len(hosts))).all() and (hosts[hosts] == hosts).all(), "bins")


def as_counts(sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Sums of weights, as integers if all of them are whole."""
    if all(own.sum() < 2**53 and _are_whole(own) for own in sums.values()):
        return {key: np.rint(own).astype(np.int64) for key, own in sums.items()}
    return sums


def require_both_classes(good: float, bad: float) -> None:
    if not (good and bad):
        raise ValueError("This compares good rows with bad, so it needs rows of both classes, but y has only one.")


def _are_whole(sums: np.ndarray) -> bool:
    """But for the rounding of a weight that was shared out among observations and added up again."""
    return np.allclose(sums, np.rint(sums), rtol=ROUNDING, atol=0)


def check_figures(figures: Any, length: int) -> None:
    require(isinstance(figures, np.ndarray) and figures.dtype == np.float64 and figures.shape == (length,), "figures")
    require(np.abs(figures) < 1e150, "figures")


@dataclass(frozen=True)
class Search:
    """The constraints on one column's bins."""

    max_bins: int
    min_bin_size: float
    strict: bool  # Otherwise a smaller bin is kept if its evidence is overwhelming.
    trend: str | None
    max_prebins: int
    manual: bool  # The pre-bins are the user's, and stay as they are.
    units: Units = (1.0, 1.0)

    def limits(self, n_rows: float) -> Limits:
        return Limits(self.max_prebins, n_rows * max(self.min_bin_size - ROUNDING, 0.0), self.strict)

    def chance_iv(self, all_good: float, all_bad: float) -> float:
        """What each degree of freedom adds to the IV of a column that is pure noise."""
        return self.units[0] / all_good + self.units[1] / all_bad

    def run(self, fine: Binning, counts: Counts) -> tuple[Evidence, np.ndarray]:
        """The best merging of the bins of `fine`, and the new number of each of them."""
        n = fine.n_regular
        if self.manual:
            into = np.arange(n)
        elif isinstance(fine.column, CategoryColumn):
            into = self._merge_levels(counts, n, fine.column.ordered)
        else:
            into = self._merge(counts.take(slice(n)), counts, self.trend)
        binning, numbers = fine.merged(into)
        return self._evidence(binning, counts.merged(numbers, binning.n_bins)), numbers

    def _evidence(self, binning: Binning, counts: Counts) -> Evidence:
        """No size limit guards the missing and special bins, so their WOE must be earned by their rows."""
        found, rows = Evidence.of(binning, counts.good, counts.bad, self.units), counts.rows
        credibility = np.minimum(rows / min(CREDIBLE_ROWS, USUAL_BIN_SIZE * rows.sum()), 1.0)
        credibility[: binning.n_regular] = 1.0
        return replace(found, woe=found.woe * credibility)

    def _merge_levels(self, counts: Counts, n: int, ordered: bool) -> np.ndarray:
        rows, into = counts.rows, np.full(n, NO_GROUP)
        levels = np.arange(n) if ordered else np.flatnonzero(rows[:n])
        if rows[levels].any():
            by_level = counts.take(levels)
            places = levels if ordered else self._places_by_rate(by_level)
            reached = np.bincount(places, by_level.rows).cumsum()
            parts = np.searchsorted(quantile_ends(reached, self.max_prebins, self.limits(rows.sum()).min_rows), places)
            into[levels] = self._merge(by_level.merged(parts), counts, self.trend if ordered else None)[parts]
        return into

    def _places_by_rate(self, counts: Counts) -> np.ndarray:
        """Levels without an order of their own take that of their event rates. The pooled ones share a place."""
        pooled = pooled_levels(*counts.seen(self.units), counts.rows)
        pools = np.unique(np.where(pooled, pooled.argmax(), np.arange(len(pooled))), return_inverse=True)[1]
        good, bad = counts.merged(pools)[:2]
        rates = bad / (good + bad)
        return rates.astype(np.float32).argsort(kind="stable").argsort()[pools]  # Rounded: noise breaks no tie.

    def _merge(self, regular: Counts, whole: Counts, trend: str | None) -> np.ndarray:
        directions, origins, last_tracks = TRENDS[trend]
        good, all_good, all_bad = regular.good, whole.good.sum(), whole.bad.sum()
        good_seen, bad_seen = regular.seen(self.units)
        merger = Merger(
            good=good,
            bad=regular.bad,
            rows=regular.rows,
            good_seen=good_seen,
            bad_seen=bad_seen,
            all_good=all_good,
            all_bad=all_bad,
            good_unit=self.units[0],
            bad_unit=self.units[1],
            min_rows=self.limits(whole.rows.sum()).min_rows,
            strict=self.strict,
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
