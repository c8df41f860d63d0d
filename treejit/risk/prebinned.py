"""Training rows in their pre-bins, on which the bins are searched: for all rows, or for those of a fold."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from treejit.data.observations import unit_of
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Counts, Evidence, Search
from treejit.risk.prebins import Rows, prebins
from treejit.runtime.threads import run_tasks


@dataclass
class Prebinned:
    """Training rows in their pre-bins, and what the parameters ask of each column."""

    data: TrainingData
    event: int  # The code of the bad class.
    event_is_open: bool  # Nothing says which class is bad, and `event` is a stand-in.
    binnings: list[Binning]  # With the special values and the manual cuts.
    searches: list[Search]
    n_threads: int
    blind: bool = False  # The pre-bins are chosen without the labels.
    rows: BinnedRows = field(init=False)

    def __post_init__(self) -> None:
        features, target = self.data.features, self.data.target
        counts = observation_counts(self.data)
        by_class = Rows((target.values == self.event) & (not self.blind), counts)
        n_observations = features.n_rows if counts is None else counts.sum()

        def refine(i: int) -> Binning:
            binning, search = self.binnings[i], self.searches[i]
            if search.manual:
                return binning
            return prebins(binning, features.stored[i], by_class, search.limits(n_observations))

        fine = run_tasks(refine, range(len(self.searches)), self.n_threads)
        self.rows = BinnedRows(fine, features.stored, features.n_rows, self.n_threads)

    def weigh(self, rows: np.ndarray | None) -> list[Counts]:
        """For each column, the good and the bad in each pre-bin, among these rows or all."""
        rows = np.arange(self.rows.n_rows) if rows is None else rows
        return weigh_classes(self.rows, self.data.target, self.event, rows, observation_counts(self.data))

    def search(self, counts: list[Counts] | None = None) -> list[tuple[Evidence, np.ndarray]]:
        """For each column, the best bins for these counts or for all rows, and the bin of each pre-bin."""
        weighed = counts or self.weigh(None)
        return run_tasks(
            lambda i: self.searches[i].run(self.rows.binnings[i], weighed[i]), range(len(weighed)), self.n_threads
        )


def weigh_classes(
    binned: BinnedRows, target: Target, event: int, rows: np.ndarray, counts: np.ndarray | None = None
) -> list[Counts]:
    is_bad = target.values[rows] == event
    by_class = [rows[~is_bad], rows[is_bad]]
    counted = [binned.weigh(own, counts) for own in by_class]
    weighed = counted if target.weights is counts else [binned.weigh(own, target.weights) for own in by_class]
    return [Counts(*parts) for parts in zip(*weighed, *counted, strict=True)]


def observation_counts(data: TrainingData) -> np.ndarray | None:
    """The observations that each row stands for, if counts were too large to be written out in full."""
    if data.reading == "counts" and data.n_listed is not None and data.n_listed.max() > 1:
        return data.n_listed
    return None


class ClassSizes(NamedTuple):
    """For each class, its observations and what one of them weighs. WOE compares shares within a class, so
    each class has a unit of its own, and its overall weight makes it no surer."""

    observations: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, data: TrainingData) -> "ClassSizes":
        target, counts = data.target, observation_counts(data)
        assert target.classes is not None
        observations = np.bincount(target.values, counts, len(target.classes))
        units = np.ones(len(observations))
        if target.weights is not None:
            counts = np.ones(len(target.values)) if counts is None else counts
            single = Target(target.values, target.weights / counts)
            for code in np.flatnonzero(observations[:2]):  # More classes are refused.
                rows = np.flatnonzero(target.values == code)
                units[code] = unit_of(single.take(rows), counts[rows])
        return cls(observations, units)
