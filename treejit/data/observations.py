"""The one rule for weights and repeated rows: what counts as an observation.

A table is rewritten so that each row is one observation. Whatever weighs evidence can then count rows, and a weight
only says how much its row matters. There are three *readings* of a table:

    "rows"       each row is an observation, as it stands
    "counts"     a weight is a number of observations, so its row is repeated
    "distinct"   equal rows are copies of one observation, so they are merged and their weights summed
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.repeats import Repeats
from treejit.data.targets import Target, is_whole

READINGS = ("rows", "counts", "distinct")

# Counts are written out as at most this many rows, or this many for each row given if that is more.
MOST_WRITTEN_OUT = 2**20
MOST_FOR_A_ROW = 8
# In a table of over this many rows, so small a share of copies sways nothing, and is not worth a copy of the table.
LARGE_TABLE = 10_000
NEGLIGIBLE_COPIES = 0.005
SHARE_OF_ONES = 0.1  # Of the rows. Tallies have many ones, where amounts seldom equal their least.
# Up to this many rows may stand this many times as often as any other. They are defaults or codes, not copies.
MOST_CROWDS = 10
CROWD_RATIO = 10
FEW_COPIES = 1.5  # Up to this mean weight, in units of the usual row's, heavier rows are exceptions.
SAME_WEIGHT = 1 + 1e-9  # Weights within this ratio differ by rounding.


@dataclass
class Observations:
    reading: str
    target: Target  # By observation, with its `unit`.
    # These three are None if the rows stand as they were.
    sources: np.ndarray | None = None  # By observation: the row that it is read from.
    n_listed: np.ndarray | None = None  # By observation: the rows, or counts, that it stands for.
    owners: np.ndarray | None = None  # By row: the first observation that stands for it.


@dataclass
class GivenWeights:
    """What the rule reads from the sample weights. Those of a table's parts can be merged."""

    least: float  # In the whole table.
    n_rows: int
    n_least: int
    are_whole: bool
    are_multiples: bool  # Of the least.

    @classmethod
    def of(cls, weights: np.ndarray, least: float) -> "GivenWeights":
        ratios = weights / least
        return cls(least, len(weights), int(np.count_nonzero(ratios < 1.5)), is_whole(weights), is_whole(ratios))

    def merged(self, other: "GivenWeights") -> "GivenWeights":
        return GivenWeights(
            self.least,
            self.n_rows + other.n_rows,
            self.n_least + other.n_least,
            self.are_whole and other.are_whole,
            self.are_multiples and other.are_multiples,
        )

    @property
    def are_tallies(self) -> bool:
        """Whether, in units of the least, the weights could be a shorter way to write repeated rows."""
        return SHARE_OF_ONES <= self.n_least / self.n_rows < 1 and self.are_multiples


class Verdict(NamedTuple):
    reading: str
    one_count: float = 1.0  # The sample weight that is a count of 1, if weights are counts.


def plain_counts(least: float) -> Verdict:
    """Weights count as they stand, unless the least would then be under one observation."""
    return Verdict("counts", min(least, 1.0))


def observe(features: Features, target: Target, reading: str, n_threads: int) -> Observations:
    """`reading` is one of READINGS, or "auto" to judge by the table. Every row must have weight."""
    if reading == "rows":
        return _as_rows(target)
    weights = target.sample_weights()
    least = 1.0 if weights is None else weights.min()
    if reading == "counts":
        return _as_counts(target, weights, plain_counts(least).one_count)
    repeats = Repeats(features, target, n_threads)
    if reading == "distinct":
        return _as_distinct(target, repeats, np.ones(len(repeats.sizes)))
    given = None if weights is None else GivenWeights.of(weights, least)
    reading, one_count = judge(repeats, given, weights)
    if reading == "distinct":
        return _as_distinct(target, repeats, _counts_beside_copies(repeats, given, weights))
    return _as_counts(target, weights, one_count) if reading == "counts" else _as_rows(target)


def judge(repeats: Repeats, given: GivenWeights | None, weights: np.ndarray | None) -> Verdict:
    """The reading that suits a table. `given` sums up all its sample weights, and `weights` are those of `repeats`."""
    if given is None and are_negligible(repeats.count_repeats(), repeats.n_rows):
        return Verdict("rows")
    if repeats.arise_by_chance():
        if given and _is_frequency_table(repeats, given):
            return plain_counts(given.least)
        return Verdict("counts", given.least) if given and given.are_tallies else Verdict("rows")
    has_copies = not are_negligible(repeats.count_repeats(), repeats.n_rows)
    return Verdict("distinct" if has_copies or _counts_beside_copies(repeats, given, weights).max() > 1 else "rows")


def listings(sizes: np.ndarray, summed_weights: np.ndarray, given: GivenWeights | None) -> np.ndarray:
    """How often each kind stands in the table, from its rows and their sample weights."""
    return np.rint(summed_weights / given.least) if given and given.are_tallies else sizes


def are_negligible(n_copies: float, n_rows: int) -> bool:
    return n_copies <= (NEGLIGIBLE_COPIES * n_rows if n_rows > LARGE_TABLE else 0)


def _is_frequency_table(repeats: Repeats, given: GivenWeights) -> bool:
    """A table that lists each outcome of each cell holds frequencies, in whatever unit."""
    is_cross_table = bool(repeats.sizes.max() == 1 and np.mean(repeats.rivals > 0) > 0.9)
    return repeats.are_evenly_listed() and (given.are_whole or is_cross_table)


@dataclass
class Copying:
    """In a table where most repeats are copies, some are real even so: those of a row that another class
    contests, and those of a crowd. They were copied as often as the other rows of their class were."""

    crowd: float  # A kind that is listed this often is a crowd.
    usual: np.ndarray  # By class: how often its other kinds are listed.

    @classmethod
    def of(cls, crowd: float, kinds: Target, listed: np.ndarray) -> "Copying":
        medians = pd.Series(listed).mask(listed >= crowd).groupby(_labels(kinds)).median()
        return cls(crowd, medians.reindex(range(_count_labels(kinds))).fillna(1).to_numpy())

    def counts(self, kinds: Target, listed: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Each kind's observations."""
        is_real = (listed >= self.crowd) | ((rivals > 0) & (kinds.classes is not None))
        return np.where(is_real, np.maximum(np.rint(listed / self.usual[_labels(kinds)]), 1), 1)


def busiest(listed: np.ndarray) -> np.ndarray:
    """The greatest few, which are all that `crowd_size` needs."""
    return listed if len(listed) <= MOST_CROWDS else np.partition(listed, -MOST_CROWDS - 1)[-MOST_CROWDS - 1 :].copy()


def crowd_size(listed: np.ndarray) -> float:
    return CROWD_RATIO * (busiest(listed).min() if len(listed) > MOST_CROWDS else 1)


def _counts_beside_copies(repeats: Repeats, given: GivenWeights | None, weights: np.ndarray | None) -> np.ndarray:
    listed = listings(repeats.sizes, np.bincount(repeats.kinds, weights), given)
    if listed.max() == 1:
        return np.ones(len(listed))
    kinds = repeats.target.take(repeats.first_rows)
    return Copying.of(crowd_size(listed), kinds, listed).counts(kinds, listed, repeats.rivals)


def _labels(target: Target) -> np.ndarray:
    return np.zeros(len(target.values), np.intp) if target.classes is None else target.values


def _count_labels(target: Target) -> int:
    return 1 if target.classes is None else len(target.classes)


def _as_rows(target: Target) -> Observations:
    return Observations("rows", replace(target, unit=unit_of(target)))


def _as_counts(target: Target, given: np.ndarray | None, one_count: float) -> Observations:
    if given is None:
        return replace(_as_rows(target), reading="counts")
    counts = np.rint(given / one_count)
    return _written_out("counts", target, np.arange(len(given)), counts, counts)


def _as_distinct(target: Target, repeats: Repeats, counts: np.ndarray) -> Observations:
    merged = replace(target.take(repeats.first_rows), weights=1.0 * np.bincount(repeats.kinds, target.weights))
    found = _written_out("distinct", merged, repeats.first_rows, counts, repeats.sizes)
    assert found.owners is not None
    return replace(found, owners=found.owners[repeats.kinds])


def _written_out(
    reading: str, target: Target, rows: np.ndarray, counts: np.ndarray, listed: np.ndarray
) -> Observations:
    """Repeat each row `counts` times, and share its weight out among them."""
    assert target.weights is not None
    n_pieces = np.minimum(counts, most_pieces(counts, room_for(len(counts)))).astype(np.int64)
    weights = (target.weights / n_pieces).repeat(n_pieces)
    written = replace(target, values=target.values.repeat(n_pieces), weights=None if (weights == 1).all() else weights)
    written.unit = unit_of(replace(target, weights=target.weights / counts), counts)
    owners = n_pieces.cumsum() - n_pieces
    return Observations(reading, written, rows.repeat(n_pieces), (listed / n_pieces).repeat(n_pieces), owners)


def room_for(n_rows: int) -> int:
    """The most rows that the counts of so many are written out as."""
    return max(MOST_WRITTEN_OUT, MOST_FOR_A_ROW * n_rows)


def most_pieces(counts: np.ndarray, room: int, n_rows: np.ndarray | None = None) -> float:
    """The highest limit on the counts that keeps their sum within `room`. Small counts, whose evidence is in
    question, then stay whole. If `n_rows` says how many rows have each count, the counts must ascend."""
    if n_rows is None:
        counts, n_rows = np.unique(counts, return_counts=True)
    sums = counts * n_rows
    if sums.sum() <= room:
        return np.inf
    below = np.append(0, sums[:-1].cumsum())
    return float(np.floor(np.max((room - below) / n_rows[::-1].cumsum()[::-1])))


@dataclass
class WeightSums:
    """What gives the weight of one observation. Those of a table's parts can be merged."""

    total: float
    squares: float
    least: float
    sizes: np.ndarray  # By class: its observations.
    n_least: np.ndarray  # By class: those of the least weight.

    @classmethod
    def of(cls, target: Target, counts: np.ndarray | None = None) -> "WeightSums":
        """Each row stands for `counts` observations of its weight."""
        weights = target.weights
        assert weights is not None
        counts = np.ones(len(weights)) if counts is None else counts
        least = weights.min(initial=np.inf)
        sizes = np.bincount(_labels(target), counts, _count_labels(target))
        n_least = np.bincount(_labels(target), counts * (weights <= least * SAME_WEIGHT), len(sizes))
        weighted = weights * counts  # Not a dot product, after which BLAS threads would spin through the fit.
        return cls(weighted.sum(), (weighted * weights).sum(), least, sizes, n_least)

    def merged(self, other: "WeightSums") -> "WeightSums":
        least = min(self.least, other.least)
        n_least = np.sum([own.n_least for own in (self, other) if own.least <= least * SAME_WEIGHT], axis=0)
        sizes = self.sizes + other.sizes
        return WeightSums(self.total + other.total, self.squares + other.squares, least, sizes, n_least)

    @property
    def unit(self) -> float:
        """It is Kish's: the weights then add up to the number of equal rows that would be as precise. But a few
        heavier rows among equal ones, as stray duplicates give, leave the usual row's weight the unit."""
        if self.total <= FEW_COPIES * self.least * self.sizes.sum() and (2 * self.n_least >= self.sizes).all():
            return float(self.least)
        return float(self.squares / self.total)


def unit_of(target: Target, counts: np.ndarray | None = None) -> float:
    """The weight of one observation, where each row stands for `counts` of them."""
    return 1.0 if target.weights is None else WeightSums.of(target, counts).unit
