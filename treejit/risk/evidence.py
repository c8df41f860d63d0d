"""What the good and the bad rows in each bin say."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data.columns import CategoryColumn
from treejit.export.checks import require
from treejit.risk.binning import Binning
from treejit.risk.kernels.woe import weight_of_evidence
from treejit.risk.prebins import ROUNDING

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

    @classmethod
    def joined(cls, parts: "Sequence[Counts]") -> "Counts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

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


def psi_by_bin(name: Hashable, labels: np.ndarray, move: Evidence) -> pd.DataFrame:
    """For the bins that have rows, by number. In `move`, `good` is the earlier sample and `bad` the later."""
    table = {
        "column": pd.Series([name] * len(labels), dtype=object),
        "bin": labels,
        "expected": move.good / move.good.sum(),
        "actual": move.bad / move.bad.sum(),
        "psi": move.iv,
    }
    return pd.DataFrame(table)[move.good + move.bad > 0]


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
