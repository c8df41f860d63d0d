"""Training rows in their pre-bins, on which the bins are searched: for all rows, or for those of a fold."""

import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from treejit.data.observations import unit_of
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.grow.assembly import by_kind
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Counts, Evidence
from treejit.risk.prebins import Gaps, Rows, level_prebins
from treejit.risk.search import Merged, Search, merge_columns
from treejit.runtime.threads import VALUES_PER_THREAD, run_tasks


@dataclass
class Prebinned:
    """Training rows in their pre-bins, and what the parameters ask of each column."""

    data: TrainingData
    event: int  # The code of the bad class.
    event_is_open: bool  # Nothing says which class is bad, and `event` is a stand-in.
    binnings: list[Binning]  # With the special values and the manual cuts.
    searches: list[Search]
    n_threads: int
    rows: BinnedRows = field(init=False)

    def __post_init__(self) -> None:
        features, target = self.data.features, self.data.target
        counts = observation_counts(self.data)
        by_class = Rows(target.values == self.event, counts)
        n_observations = features.n_rows if counts is None else counts.sum()
        pairs = list(zip(self.binnings, self.searches, strict=True))
        fine = [level_prebins(own) if own.has_levels and not search.manual else own for own, search in pairs]
        cut = [i for i, (own, search) in enumerate(pairs) if not (own.has_levels or search.manual)]

        def gaps_of(i: int) -> Gaps:
            profile = by_class.profile(features.stored[i], fine[i].specials)
            return Gaps.of(profile, self.searches[i].limits(n_observations))

        costly = 16 * features.n_rows >= VALUES_PER_THREAD  # Short columns are mostly Python's work.
        gaps = run_tasks(gaps_of, cut, self.n_threads if costly else 1)
        for i, cuts in zip(cut, _cuts_in(gaps, cut, features.schema), strict=True):
            fine[i] = replace(fine[i], cuts=cuts)
        self._blind_places = {i: own.blind for i, own in zip(cut, gaps, strict=True)}
        self.rows = BinnedRows(fine, features.stored, features.n_rows, self.n_threads)

    def blinded(self) -> "Prebinned":
        """The same rows, in pre-bins that were chosen without the labels."""
        fine = list(self.rows.binnings)
        for i, places in self._blind_places.items():
            fine[i] = replace(fine[i], cuts=fine[i].cuts[places])
        blinded = copy.copy(self)
        blinded.rows = BinnedRows(fine, self.rows.stored, self.rows.n_rows, self.n_threads)
        return blinded

    def weigh(self, rows: np.ndarray | None) -> list[Counts]:
        """For each column, the good and the bad in each pre-bin, among these rows or all."""
        rows = np.arange(self.rows.n_rows) if rows is None else rows
        return weigh_classes(self.rows, self.data.target, self.event, rows, observation_counts(self.data))

    def search(self) -> list[tuple[Evidence, np.ndarray]]:
        """For each column, the best bins for all rows, and the bin of each pre-bin."""
        merged = self.merged(self.weigh(None))
        return [merged.evidence(i, fine) for i, fine in enumerate(self.rows.binnings)]

    def merged(self, counts: list[Counts], is_rough: bool = False) -> Merged:
        return merge_columns(self.searches, self.rows.binnings, counts, self.n_threads, is_rough)


def _cuts_in(gaps: list[Gaps], features: list[int], schema: Schema) -> list[np.ndarray]:
    """For each of these features, a cut in each of its gaps. Columns of one kind are done at once."""
    if not gaps:
        return []
    counts = np.array([len(own.low) for own in gaps])
    low = np.concatenate([own.low for own in gaps])
    high = np.concatenate([own.high for own in gaps])
    for column, chosen in by_kind(schema, np.repeat(features, counts), low < high):
        low[chosen] = column.cut_between(low[chosen], high[chosen])
    return np.split(low, counts.cumsum()[:-1])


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
