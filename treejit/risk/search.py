"""Merges each column's pre-bins into the bins that say most. All columns are searched together, end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.primitives.sorting import Sorter
from treejit.risk.binning import NO_GROUP, Binning
from treejit.risk.evidence import Counts, Evidence, Units
from treejit.risk.kernels.profile import TREE_CUTS, Profile
from treejit.risk.kernels.woe import FALLING, FREE, MOST_TRACKS, RISING, Batch, Merger, find_woes, merge_batch
from treejit.risk.pooling import pooled_levels
from treejit.risk.prebins import ROUNDING, Limits, quantile_ends, tree_cuts
from treejit.runtime.threads import run_ranges
from treejit.tree.flat import offsets, spans


class Tracks(NamedTuple):
    directions: list[int]
    origins: list[int]
    first_end: int = 0  # The trend may end on any track from this one on.


TRENDS: dict[str | None, Tracks] = {
    "auto": Tracks([RISING, FALLING, FALLING, RISING], [0, 1, 0, 1]),
    "monotonic": Tracks([RISING, FALLING], [0, 1]),
    "ascending": Tracks([RISING], [0]),
    "descending": Tracks([FALLING], [0]),
    "peak": Tracks([RISING, FALLING], [0, 0], 1),
    "valley": Tracks([FALLING, RISING], [0, 0], 1),
    "none": Tracks([FREE], [0]),
    None: Tracks([FREE], [0]),
}
USUAL_BIN_SIZE = 0.05
CREDIBLE_ROWS = 30  # A missing or special bin with fewer rows, and under the usual size, gets that part of its WOE.
ROUGH_PARTS = 4  # The quantiles that a rough search keeps, for each bin that it may make.
FEWEST_ROUGH_PARTS = 32
VALUES_PER_RUN = 20  # Searching a run of pre-bins takes as long as reading so many values.


@dataclass(frozen=True)
class Search:
    """The constraints on one column's bins. The columns of one table differ only in `trend` and `manual`."""

    max_bins: int
    min_bin_size: float
    strict: bool  # Otherwise a smaller bin is kept if its evidence is overwhelming.
    trend: str | None
    max_prebins: int
    manual: bool  # The pre-bins are the user's, and stay as they are.
    units: Units = (1.0, 1.0)

    @property
    def least_share(self) -> float:
        return max(self.min_bin_size - ROUNDING, 0.0)

    def limits(self, n_rows: float) -> Limits:
        return Limits(self.max_prebins, n_rows * self.least_share, self.strict)

    def level_parts(self, counts: Counts, n_levels: int, ordered: bool) -> tuple[np.ndarray, np.ndarray]:
        """The levels that are searched, and the part of each in a sequence that is short enough for that."""
        rows = counts.rows
        levels = np.arange(n_levels) if ordered else np.flatnonzero(rows[:n_levels])
        if not rows[levels].any():
            return levels[:0], levels[:0]
        by_level = counts.take(levels)
        places = levels if ordered else self._places_by_rate(by_level)
        reached = np.bincount(places, by_level.rows).cumsum()
        return levels, quantile_ends(reached, self.max_prebins, self.limits(rows.sum()).min_rows).searchsorted(places)

    def _places_by_rate(self, counts: Counts) -> np.ndarray:
        """Levels without an order of their own take that of their event rates. The pooled ones share a place."""
        pooled = pooled_levels(*counts.seen(self.units), counts.rows)
        pools = np.unique(np.where(pooled, pooled.argmax(), np.arange(len(pooled))), return_inverse=True)[1]
        good, bad = counts.merged(pools)[:2]
        rates = bad / (good + bad)
        return rates.astype(np.float32).argsort(kind="stable").argsort()[pools]  # Rounded: noise breaks no tie.


@dataclass
class Merged:
    """The arrays are by pre-bin, for all columns end to end. A column's bins take the places of its first pre-bins,
    and those that are not regular keep theirs."""

    starts: np.ndarray  # By column. Then the end.
    into: np.ndarray  # Each regular pre-bin's bin, counted from its column's start, or NO_GROUP.
    places: np.ndarray  # The place of each pre-bin's bin.
    counts: Counts
    woe: np.ndarray

    def evidence(self, column: int, fine: Binning) -> tuple[Evidence, np.ndarray]:
        """The column's bins, and the number of each pre-bin's."""
        start, stop = self.starts[column : column + 2].tolist()
        binning, numbers = fine.merged(self.into[start : start + fine.n_regular])
        own = np.arange(start, start + binning.n_bins)
        own[binning.n_regular :] += stop - start - binning.n_bins
        return Evidence(binning, self.counts.good[own], self.counts.bad[own], self.woe[own]), numbers


def merge_columns(
    searches: Sequence[Search], fine: Sequence[Binning], counts: Sequence[Counts], n_threads: int, is_rough: bool
) -> Merged:
    """The best merging of each column's pre-bins, which have these counts. A rough search tries fewer cuts."""
    whole = Counts(*(part.astype(np.float64, copy=False) for part in Counts.joined(counts)))
    sizes = np.array([len(own.good) for own in counts])
    n_regular = np.array([binning.n_regular for binning in fine])
    starts = offsets(sizes)
    totals = Counts(*(np.add.reduceat(part, starts[:-1]) for part in whole))
    own_places = spans(np.zeros_like(sizes), sizes)
    is_regular = own_places < n_regular.repeat(sizes)

    # The search runs on a sequence of *parts* for each column: its pre-bins, or its levels in the order of their risk.
    parts = np.where(is_regular, own_places, NO_GROUP)
    trends = [search.trend for search in searches]
    for i, (search, binning) in enumerate(zip(searches, fine, strict=True)):
        if search.manual or isinstance(binning.column, CategoryColumn):
            parts[starts[i] : starts[i + 1]] = NO_GROUP
        if not search.manual and isinstance(binning.column, CategoryColumn):
            levels, own_parts = search.level_parts(counts[i], binning.n_regular, binning.column.ordered)
            parts[starts[i] + levels] = own_parts
            trends[i] = search.trend if binning.column.ordered else None
    part_starts = offsets(np.maximum.reduceat(parts, starts[:-1]) + 1)
    searched = np.flatnonzero(parts != NO_GROUP)
    parts = (parts + part_starts[:-1].repeat(sizes))[searched]
    by_part = whole.take(searched).merged(parts)
    if is_rough:
        numbers = offsets(_rough_opens(searches[0], by_part, part_starts, totals.rows))
        parts = numbers[parts + 1] - 1
        by_part = by_part.merged(numbers[1:] - 1)
        part_starts = numbers[part_starts]

    is_manual = np.repeat([search.manual for search in searches], sizes)
    into = np.where(is_manual | ~is_regular, own_places, NO_GROUP)
    into[searched] = _best_bins(searches[0], trends, by_part, part_starts, totals, n_threads)[parts]
    places = np.where(into == NO_GROUP, sizes.repeat(sizes) - 1, into) + starts[:-1].repeat(sizes)
    merged = whole.merged(places, len(places))
    woe = np.empty(len(places))
    find_woes(merged.good, merged.bad, starts, *searches[0].units, woe)
    # No size limit guards the missing and special bins, so their WOE must be earned by their rows.
    credible_rows = np.minimum(CREDIBLE_ROWS, USUAL_BIN_SIZE * totals.rows).repeat(sizes - n_regular)
    woe[~is_regular] *= np.minimum(merged.take(~is_regular).rows / credible_rows, 1.0)
    return Merged(starts, into, places, merged, woe)


def _rough_opens(search: Search, counts: Counts, starts: np.ndarray, all_rows: np.ndarray) -> np.ndarray:
    """Marks the parts before which a rough search may cut. They are chosen as pre-bins are, with fewer quantiles:
    the search's time grows with the square of their number. `all_rows` is by column."""
    n_quantiles = max(ROUGH_PARTS * search.max_bins, FEWEST_ROUGH_PARTS)
    sizes = np.diff(starts)
    rows = counts.rows
    reached = np.append(0.0, rows).cumsum()
    share = np.maximum(np.diff(reached[starts]), 1).repeat(sizes) / n_quantiles
    quantile = np.floor((reached[:-1] - reached[starts[:-1]].repeat(sizes)) / share + ROUNDING)
    opens = np.ones(len(rows) + 1, bool)
    opens[1:-1] = quantile[1:] != quantile[:-1]
    opens[:-1] |= (rows >= share) | (sizes <= n_quantiles + TREE_CUTS).repeat(sizes)
    opens[starts] = True
    min_rows = all_rows * search.least_share
    opens[reached.searchsorted(reached[starts[:-1]] + min_rows).clip(starts[:-1], starts[1:])] = True
    opens[(reached.searchsorted(reached[starts[1:]] - min_rows) - 1).clip(starts[:-1], starts[1:])] = True
    profile = Profile(reached=reached, bad=np.append(0.0, counts.bad_rows).cumsum())
    opens[tree_cuts(profile, starts, min_rows * search.strict)] = True
    return opens[:-1]


def _best_bins(
    search: Search, trends: list[str | None], counts: Counts, starts: np.ndarray, totals: Counts, n_threads: int
) -> np.ndarray:
    """By part: its bin, counted within its column."""
    numbers = {trend: number for number, trend in enumerate(TRENDS)}
    chosen = np.array([numbers[trend] for trend in trends])
    tracks = TRENDS.values()
    good_seen, bad_seen = counts.seen(search.units)
    batch = Batch(
        starts=starts,
        good=counts.good.astype(np.float64),  # Without parts, it has integers.
        bad=counts.bad.astype(np.float64),
        rows=counts.rows.astype(np.float64),
        good_seen=good_seen,
        bad_seen=bad_seen,
        all_good=totals.good,
        all_bad=totals.bad,
        min_rows=totals.rows * search.least_share,
        n_tracks=np.array([len(own.directions) for own in tracks])[chosen],
        first_end=np.array([own.first_end for own in tracks])[chosen],
        directions=np.array([np.resize(own.directions, MOST_TRACKS) for own in tracks])[chosen],
        origins=np.array([np.resize(own.origins, MOST_TRACKS) for own in tracks])[chosen],
        max_bins=search.max_bins,
        opens=np.zeros(starts[-1], np.int64),
    )

    def merge(start: int, stop: int) -> None:
        good_unit, bad_unit = search.units
        merger = Merger(good_unit=good_unit, bad_unit=bad_unit, strict=search.strict, sorter=Sorter())
        merge_batch(merger, batch, start, stop)

    sizes = np.diff(starts)
    run_ranges(merge, len(sizes), int(VALUES_PER_RUN * np.mean(sizes**2) / 2), n_threads)
    opened = offsets(batch.opens)
    return opened[1:] - 1 - opened[starts[:-1]].repeat(sizes)
