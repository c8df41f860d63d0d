"""The fine bins that the search merges. They come from the sorted values, so the order of rows plays no part.
Observations are counted here, whatever they weigh."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.primitives.keys import CODE, MISSING, MISSING_CODE, Columns, Stored, column_keys
from treejit.risk.binning import NO_GROUP, Binning
from treejit.risk.kernels.profile import TREE_CUTS, Profile, cut_trees, merge_classes

ROUNDING = 1e-10  # Sums that are closer than this share of the whole are equal.


class Limits(NamedTuple):
    n_parts: int
    min_rows: float = 0.0  # Of a bin.
    strict: bool = True  # Otherwise a smaller bin may earn its place, so the tree looks for those too.


def quantile_targets(total: float, n_parts: int) -> np.ndarray:
    return total * (np.arange(1, n_parts) / n_parts - ROUNDING)


def quantile_ends(reached: np.ndarray, n_parts: int, min_rows: float = 0.0) -> np.ndarray:
    """Divide a sequence into parts of about equal weight. `reached` is the weight up to and including each item.
    Returns the items that end a part, the last one aside. An item as heavy as two parts is a part of its own."""
    if len(reached) <= n_parts:
        return np.arange(max(len(reached) - 1, 0))
    total = reached[-1]
    targets = quantile_targets(total, n_parts)
    after = reached.searchsorted(targets)
    ends = after - ((after > 0) & (targets - reached[after - 1] < reached[after] - targets))
    # An item that outweighs all before or after it is nearest to an end that divides nothing.
    ends = np.minimum(ends, len(reached) - 2)
    if min_rows:  # The tails hold the extreme rates, so the smallest end bins allowed are always candidates.
        first, last = reached.searchsorted([min_rows, total - min_rows])
        ends = np.append(ends, [first, last - 1])
    return _distinct(ends[(ends >= 0) & (ends < len(reached) - 1)])


class Rows:
    """The good rows, then the bad. `weights` has the observations that each stands for, if not one."""

    def __init__(self, is_bad: np.ndarray, weights: np.ndarray | None) -> None:
        self.order, self.n_good = np.argsort(is_bad, kind="stable"), len(is_bad) - int(np.count_nonzero(is_bad))
        self.weights = None if weights is None else weights[self.order]

    def profile(self, stored: Stored, specials: np.ndarray) -> Profile:
        """Of the values that are neither missing nor special. Sorting the classes apart spares carrying labels."""
        n_rows = len(self.order)
        keys, weights = np.empty(n_rows + 1, np.int64), np.empty(0 if self.weights is None else n_rows)
        column_keys(Columns.of([stored], n_rows), 0).take(
            self.order, out=keys[:-1], mode="clip"
        )  # Any other mode copies.
        if len(specials):
            keys[np.isin(keys, specials)] = MISSING
        for part in (slice(self.n_good), slice(self.n_good, n_rows)):
            if self.weights is None:
                keys[part].sort()
            else:
                order = keys[part].argsort()
                keys[part], weights[part] = keys[part][order], self.weights[part][order]
        whole = Profile(keys=np.empty_like(keys), reached=np.empty(n_rows + 1), bad=np.empty(n_rows + 1))
        length = merge_classes(whole, keys, weights, self.n_good)
        return Profile(keys=whole.keys[:length], reached=whole.reached[:length], bad=whole.bad[:length])


def tree_cuts(profile: Profile, starts: np.ndarray, min_rows: np.ndarray) -> np.ndarray:
    """As `cut_trees` gives them. A sharp step in the event rate, such as a policy's cut-off leaves, would otherwise
    be blurred by the pre-bin that it falls in."""
    cuts = np.empty(TREE_CUTS * len(min_rows), np.int64)
    return cuts[: cut_trees(profile, starts, min_rows, cuts)]


class Gaps(NamedTuple):
    """Where a column's pre-bins end."""

    low: np.ndarray  # The keys on either side.
    high: np.ndarray
    blind: np.ndarray  # The places, in those two, of the ends that were chosen without the labels.

    @classmethod
    def of(cls, profile: Profile, limits: Limits) -> "Gaps":
        quantiles = blind_ends(profile, limits)
        ends = with_tree_ends(quantiles, profile, limits)
        return cls(profile.keys[ends + 1], profile.keys[ends + 2], ends.searchsorted(quantiles))


def prebins(empty: Binning, stored: Stored, rows: Rows, limits: Limits) -> Binning:
    """`empty` gives the column and its special values. Categories get a bin for each level."""
    if isinstance(empty.column, CategoryColumn):
        return level_prebins(empty)
    gaps = Gaps.of(rows.profile(stored, empty.specials), limits)
    return replace(empty, cuts=empty.column.cut_between(gaps.low, gaps.high))


def level_prebins(empty: Binning) -> Binning:
    assert isinstance(empty.column, CategoryColumn)
    is_regular = np.ones(empty.column.n_codes, bool)
    is_regular[empty.specials] = False
    return replace(empty, groups=np.where(is_regular, is_regular.cumsum() - 1, NO_GROUP))


def blind_ends(profile: Profile, limits: Limits) -> np.ndarray:
    return quantile_ends(profile.reached[1:], limits.n_parts, limits.min_rows)


def with_tree_ends(ends: np.ndarray, profile: Profile, limits: Limits) -> np.ndarray:
    n_keys = len(profile.keys) - 1
    if n_keys <= limits.n_parts or not profile.bad[-1]:
        return ends
    cuts = tree_cuts(profile, np.array([0, n_keys]), np.array([limits.min_rows if limits.strict else 0.0]))
    return _distinct(np.concatenate([ends, cuts - 1]))


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """As `numpy.unique`, which takes three times as long on so few."""
    numbers = np.sort(numbers)
    is_new = np.ones(len(numbers), bool)
    is_new[1:] = numbers[1:] > numbers[:-1]
    return numbers[is_new]


def open_if_blank(column: Column, stored: Stored) -> tuple[Column, Stored]:
    """A column with no values has no kind. It becomes one nameless group, which takes whatever comes later."""
    n_rows = len(stored[0])
    for length in (min(n_rows, 1), n_rows):  # The first row nearly always settles it.
        if (column_keys(Columns.of([stored], length), 0) != MISSING).any():
            return column, stored
    return CategoryColumn(column.name, has_other=True), (np.full(n_rows, MISSING_CODE, np.int32), CODE)
