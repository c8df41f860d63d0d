"""Which bin each value of a column belongs to. Tables, transforms and SQL are all read from one `Binning`.

Bins are numbered: the regular ones, one for each special value, the missing values, and the unseen levels.
A *slot* is a set of keys that no bin divides. Rows are sorted into slots, and a small table gives each slot's bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from treejit.data.columns import BooleanColumn, CategoryColumn, Column
from treejit.data.values import as_level
from treejit.export.checks import require
from treejit.primitives.binning import MAX_BINS, bin_of
from treejit.primitives.keys import LARGEST, MISSING, UNSEEN_CODE, Columns, Stored
from treejit.risk.kernels.tally import bin_at_edges, weigh_bins
from treejit.tree.conditions import Condition, Interval, LevelSet
from treejit.views.text import condition_text

MOST_PREBINS = 200
MOST_SPECIALS = 16  # Each takes two edges. With those of the pre-bins, 21 more than the quantiles, they fit MAX_BINS.
NO_GROUP = -1


def _none() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Binning:
    column: Column
    specials: np.ndarray = field(default_factory=_none)  # Ascending keys.
    cuts: np.ndarray = field(default_factory=_none)  # Unless categories: regular bin b ends with the key cuts[b].
    groups: np.ndarray = field(default_factory=_none)  # For categories: each code's regular bin, or NO_GROUP.
    missing_group: np.ndarray = field(default_factory=_none)  # The regular bin that missing values join, if any.

    @property
    def has_levels(self) -> bool:
        return isinstance(self.column, CategoryColumn)

    @cached_property
    def n_regular(self) -> int:
        return int(self.groups.max(initial=NO_GROUP)) + 1 if self.has_levels else len(self.cuts) + 1

    @property
    def missing_bin(self) -> int:
        return self.n_regular + len(self.specials)

    @property
    def bin_of_missing(self) -> int:
        """Where missing values go. If they join a group, no value reaches `missing_bin`."""
        return int(self.missing_group[0]) if len(self.missing_group) else self.missing_bin

    @cached_property
    def n_bins(self) -> int:
        return self.missing_bin + 2

    @cached_property
    def edges(self) -> np.ndarray:
        """The last key of each slot, unless categories."""
        return np.unique(np.concatenate([[MISSING, LARGEST], self.cuts, self.specials - 1, self.specials]))

    @cached_property
    def slot_bins(self) -> np.ndarray:
        """Categories have a slot for the unseen, one for the missing, and one for each code."""
        if self.has_levels:
            bins = np.append([NO_GROUP, self.bin_of_missing], self.groups)
            bins[bins == NO_GROUP] = self.n_bins - 1
            special_slots = self.specials - UNSEEN_CODE
        else:
            bins = np.append(self.missing_bin, np.searchsorted(self.cuts, self.edges[1:]))
            special_slots = np.searchsorted(self.edges, self.specials)
        bins[special_slots] = np.arange(self.n_regular, self.missing_bin)
        return bins

    def merged(self, into: np.ndarray) -> tuple["Binning", np.ndarray]:
        """Regular bin b becomes `into[b]`; a group that becomes NO_GROUP counts as unseen.
        Returns the new binning, and the new number of every bin."""
        if self.has_levels:
            coarse = replace(
                self, groups=np.append(into, NO_GROUP)[self.groups], missing_group=into[self.missing_group]
            )
        else:
            coarse = replace(self, cuts=self.cuts[np.diff(into) > 0])
        regular = np.where(into == NO_GROUP, coarse.n_bins - 1, into)
        return coarse, np.append(regular, np.arange(coarse.n_regular, coarse.n_bins))

    def conditions(self) -> dict[int, Condition]:
        """By bin, for those that a value can reach. Special values leave the interval that they lie in."""
        column = self.column
        if isinstance(column, CategoryColumn):
            return self._level_sets(column)
        ends = [MISSING, *self.cuts.tolist(), LARGEST]
        found: list[Condition] = [Interval(column, ends[b], ends[b + 1], False, True) for b in range(self.n_regular)]
        # As levels, special values read "x = -999".
        spell = bool if isinstance(column, BooleanColumn) else as_level
        named = CategoryColumn(column.name, tuple(spell(column.value_of(key)) for key in self.specials.tolist()))
        found += [LevelSet(named, frozenset([code]), False, False, True) for code in range(len(self.specials))]
        return dict(enumerate([*found, Interval(column, LARGEST, LARGEST, True, True)]))

    def _level_sets(self, column: CategoryColumn) -> dict[int, Condition]:
        bins = self.slot_bins[-UNSEEN_CODE:].tolist()
        open_bin = bins.pop() if column.has_other else self.n_bins - 1  # It takes the values that have no name.
        members: dict[int, set[int]] = {self.bin_of_missing: set(), open_bin: set()}
        for code, own in enumerate(bins):
            members.setdefault(own, set()).add(code)
        members[open_bin] = set(range(len(bins))) - members[open_bin]
        return {
            b: LevelSet(column, frozenset(members[b]), b == open_bin, b == self.bin_of_missing, True)
            for b in sorted(members)
        }

    def labels(self, name: str) -> np.ndarray:
        """None for a bin that no value can reach."""
        labels = np.full(self.n_bins, None)
        for b, condition in self.conditions().items():
            labels[b] = condition_text(condition, name)
        return labels

    def check(self) -> None:
        """Raise unless a binning that came from a file is safe to hand to the kernels."""
        column, parts = self.column, (self.specials, self.cuts, self.groups, self.missing_group)
        require([isinstance(p, np.ndarray) and p.dtype == np.int64 and p.ndim == 1 for p in parts], "bins")
        for keys in (self.specials, self.cuts):
            require((keys > MISSING).all() and (keys[1:] > keys[:-1]).all(), "cuts")
        require(
            len(self.missing_group) <= 1 and np.isin(self.missing_group, self.groups[self.groups >= 0]).all(), "groups"
        )
        if isinstance(column, CategoryColumn):
            require(len(self.groups) == column.n_codes and not len(self.cuts), "groups")
            require((self.groups >= NO_GROUP) & (self.groups < len(self.groups)), "groups")
            require((self.specials >= 0) & (self.specials < len(column.levels)), "special values")
        else:
            require(column.kind != "unused" and not len(self.groups) and len(self.edges) <= MAX_BINS, "cuts")
            require(~np.isnan(column.as_floats(np.append(self.cuts, self.specials))), "cuts")


class BinnedRows:
    """Encoded rows, sorted into the slots of one binning for each column."""

    def __init__(self, binnings: Sequence[Binning], stored: Sequence[Stored], n_rows: int, n_threads: int) -> None:
        self.binnings, self.stored, self.n_rows, self.n_threads = binnings, stored, n_rows, n_threads
        cut = [i for i, binning in enumerate(binnings) if not binning.has_levels]
        self.places = {i: place for place, i in enumerate(cut)}
        columns = Columns.of([stored[i] for i in cut], n_rows)
        self.bytes = bin_at_edges(columns, [binnings[i].edges for i in cut], n_threads)

    def look_up(self, i: int, by_bin: np.ndarray) -> np.ndarray:
        """For each row, the item of `by_bin` for its bin of column i."""
        return by_bin[self.binnings[i].slot_bins].take(self._slots(i))

    def weigh(self, rows: np.ndarray, weights: np.ndarray | None) -> list[np.ndarray]:
        """For each column, the weight of these rows in each bin."""
        weights = None if weights is None else weights[rows]
        by_byte = weigh_bins(self.bytes, rows, weights, self.n_threads)
        tallies = []
        by_slot: np.ndarray
        for i, binning in enumerate(self.binnings):
            if i in self.places:
                by_slot = by_byte[self.places[i]]
            else:  # Levels may be too many for a byte.
                by_slot = np.bincount(self._slots(i)[rows], weights, len(binning.slot_bins))
            tallies.append(np.bincount(binning.slot_bins, by_slot, binning.n_bins))
        return tallies

    def _slots(self, i: int) -> np.ndarray:
        if i in self.places:
            return np.asarray(bin_of(self.bytes.column_words(self.places[i]), self.places[i]))  # type: ignore[arg-type]
        return self.stored[i][0] - UNSEEN_CODE
