"""Finds the equal rows of a table, and judges whether chance explains them."""

from functools import cached_property

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.primitives.hashing import hash_rows
from treejit.primitives.keys import CODE, FLOAT64, Columns, keys_at

LIKELY = 0.25  # A row can recur by chance if the table is expected to hold this many like it.
MANY_VALUES = 64  # An ordered column with more is a measurement: it could take values that it has not shown.
COMMON_TARGET = 1 / 8  # A numeric target that is at least this common recurs as freely as a class does.
NOISY = 0.02  # From this share of contested rows, the target is no function of the columns.


class Repeats:
    """Rows are of one *kind* if they are equal in every column and in the target."""

    share = 1.0  # Of the table's kinds that are here. A sample holds all the rivals of its kinds.

    def __init__(self, features: Features, target: Target, n_threads: int) -> None:
        self.features = features
        self.target = target
        self.n_rows = features.n_rows
        self.columns = features.unpooled_columns()
        self.column_hashes, self.hashes = hash_kinds(self.columns, target, n_threads)

    def count_repeats(self) -> float:
        """The rows that equal an earlier one. Sorting finds this out faster than numbering the kinds does."""
        ascending = np.sort(self.hashes)
        return int(np.count_nonzero(ascending[1:] == ascending[:-1]))

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each row's kind. They are numbered as they first appear."""
        return pd.factorize(self.hashes)[0]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each kind's number of rows."""
        return np.bincount(self.kinds)

    @cached_property
    def first_rows(self) -> np.ndarray:
        return first_rows_of(self.kinds)

    @cached_property
    def rivals(self) -> np.ndarray:
        """For each kind, the other kinds that differ from it in the target alone. One that has any is *contested*."""
        return count_rivals(self.column_hashes[self.first_rows])

    def are_evenly_listed(self) -> bool:
        """Whether each kind has about as many rows as any other, as in a table of counts, even one that has lost a
        column. Among rows that were drawn one by one, the variance would be at least the mean number of repeats."""
        return bool(self.sizes.var() <= min((self.sizes.mean() - 1) / 2, 1))

    def arise_by_chance(self) -> bool:
        """Whether the columns take so few values that most rows could recur without being copied.

        The kinds are counted once each, so neither copies nor weights can sway the answer."""
        n_kinds = len(self.sizes)
        y = self.target.values[self.first_rows]
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        # Where events are rare, only the rows with an event are sure to show that their columns recur.
        judged = (codes != counts.argmax()) | (len(values) == 1)
        chance = np.ones(n_kinds)  # That a row with the same columns has the same target.
        if self.target.classes is None and np.mean(self.rivals > 0) > NOISY:
            chance = np.minimum((counts[codes] - 1) / n_kinds / COMMON_TARGET, 1)
        if _mostly((self.rivals * chance)[judged] >= LIKELY):
            return True
        expected = n_kinds / self.share * chance  # Of rows like each, if the columns were independent.
        for feature, column in enumerate(self.features.schema.columns):
            frequencies = _frequencies(keys_at(self.columns, feature, self.first_rows))
            is_measurement = not column.n_levels and np.sum(1 / frequencies) > MANY_VALUES + 0.5
            itself = 0 if is_measurement else self.share
            expected *= (frequencies - 1 + itself) / n_kinds
            if not _mostly(expected >= LIKELY):
                return False
        return True


def hash_kinds(columns: Columns, target: Target, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, a hash of its columns, and one of its columns and its target."""
    column_hashes = hash_rows(columns, n_threads)
    stored = (target.values, FLOAT64 if target.classes is None else CODE)
    return column_hashes, hash_rows(Columns.of([stored], columns.n_rows), n_threads, column_hashes)


def count_rivals(column_hashes: np.ndarray) -> np.ndarray:
    return _frequencies(column_hashes) - 1


def first_rows_of(kinds: np.ndarray) -> np.ndarray:
    """Where each kind first appears, given that they are numbered in that order."""
    return np.maximum.accumulate(kinds).searchsorted(np.arange(kinds.max(initial=-1) + 1))


def _frequencies(keys: np.ndarray) -> np.ndarray:
    """How often each key occurs."""
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]


def _mostly(flags: np.ndarray) -> bool:
    return 2 * int(np.count_nonzero(flags)) >= len(flags)
