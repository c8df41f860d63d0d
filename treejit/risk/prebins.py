"""The fine bins that the search merges. They come from the sorted values, so the order of rows plays no part.
Observations are counted here, whatever they weigh."""

import heapq
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.primitives.keys import CODE, MISSING, MISSING_CODE, Columns, Stored, column_keys
from treejit.risk.binning import NO_GROUP, Binning
from treejit.risk.kernels.profile import Profile, best_cut, merge_classes

TREE_CUTS = 19
ROUNDING = 1e-10  # Sums that are closer than this share of the whole are equal.


Visitor = Callable[[int, int, int, int], None]  # Is told the arguments of each `best_cut`, after it.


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
    after = np.searchsorted(reached, targets)
    ends = after - ((after > 0) & (targets - reached[after - 1] < reached[after] - targets))
    # An item that outweighs all before or after it is nearest to an end that divides nothing.
    ends = np.minimum(ends, len(reached) - 2)
    if min_rows:  # The tails hold the extreme rates, so the smallest end bins allowed are always candidates.
        first, last = np.searchsorted(reached, [min_rows, total - min_rows])
        ends = np.append(ends, [first, last - 1])
    return np.unique(ends[(ends >= 0) & (ends < len(reached) - 1)])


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


def tree_ends(profile: Profile, min_rows: float, visit: Visitor | None = None) -> np.ndarray:
    """The cuts of a small best-first tree, as `quantile_ends` gives them. A sharp step in the event rate, such as
    a policy's cut-off leaves, would otherwise be blurred by the pre-bin that it falls in."""
    reached, ends = profile.reached, list[int]()
    leaves: list[tuple[Any, int, int, int]] = []

    def add_leaf(before: int, last: int) -> None:
        low, high = reached.searchsorted([reached[before] + min_rows, reached[last] - min_rows]).tolist()
        leaf = before, last, max(low, before + 1), min(high, last)
        cut = best_cut(profile, *leaf)
        if visit:
            visit(*leaf)
        if cut >= 0:
            # Rounded, so that noise breaks no tie.
            heapq.heappush(leaves, (-np.float32(profile.gain / reached[-1]), before, cut, last))

    add_leaf(0, len(reached) - 1)
    while leaves and len(ends) < TREE_CUTS:
        _, before, cut, last = heapq.heappop(leaves)
        ends.append(cut - 1)
        add_leaf(before, cut)
        add_leaf(cut, last)
    return np.array(ends, np.int64)


def prebins(empty: Binning, stored: Stored, rows: Rows, limits: Limits) -> Binning:
    """`empty` gives the column and its special values. Categories get a bin for each level."""
    if isinstance(empty.column, CategoryColumn):
        return level_prebins(empty)
    profile = rows.profile(stored, empty.specials)
    keys, ends = profile.keys[1:], prebin_ends(profile, limits)
    return replace(empty, cuts=empty.column.cut_between(keys[ends], keys[ends + 1]))


def level_prebins(empty: Binning) -> Binning:
    assert isinstance(empty.column, CategoryColumn)
    is_regular = np.ones(empty.column.n_codes, bool)
    is_regular[empty.specials] = False
    return replace(empty, groups=np.where(is_regular, is_regular.cumsum() - 1, NO_GROUP))


def prebin_ends(profile: Profile, limits: Limits, visit: Visitor | None = None) -> np.ndarray:
    ends = quantile_ends(profile.reached[1:], limits.n_parts, limits.min_rows)
    if len(profile.keys) - 1 > limits.n_parts and profile.bad[-1]:
        return np.union1d(ends, tree_ends(profile, limits.min_rows if limits.strict else 0.0, visit))
    return ends


def open_if_blank(column: Column, stored: Stored) -> tuple[Column, Stored]:
    """A column with no values has no kind. It becomes one nameless group, which takes whatever comes later."""
    n_rows = len(stored[0])
    for length in (min(n_rows, 1), n_rows):  # The first row nearly always settles it.
        if (column_keys(Columns.of([stored], length), 0) != MISSING).any():
            return column, stored
    return CategoryColumn(column.name, has_other=True), (np.full(n_rows, MISSING_CODE, np.int32), CODE)
