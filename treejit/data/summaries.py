"""What a partition tells about a column. Merged over all partitions, it gives the column that one table would."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from treejit.data.columns import Column
from treejit.data.features import first_fraction, learn_levels, learn_measure
from treejit.data.spelling import check_text
from treejit.data.values import Levels, Numbers, Times, Values, as_levels
from treejit.primitives.keys import MISSING

MOST_DISTINCT = 1_000_000  # Every level's name goes to the client, and a column of ids would go whole.


@dataclass
class CountedLevels(Levels):
    """Each level once, with its number of rows."""

    counts: np.ndarray | None = None

    @classmethod
    def of(cls, counts: Counter, declared: bool, ordered: bool) -> "CountedLevels":
        names, n_rows = np.fromiter(counts, object, len(counts)), np.fromiter(counts.values(), np.int64, len(counts))
        return cls(np.arange(len(counts)), names, declared, ordered, n_rows)

    def used(self) -> np.ndarray:
        assert self.counts is not None
        return self.counts

    def by_name(self) -> Counter:
        return Counter(dict(zip(self.values.tolist(), self.used().tolist(), strict=True)))


def summarise(name: Hashable, values: Values, is_declared: bool) -> Values:
    """The counted levels, or the extreme values. A blank column has none."""
    if isinstance(values, Levels) or is_declared:
        levels, counts = as_levels(values), Counter[Hashable]()
        n_rows = levels.used()
        kept = np.arange(len(n_rows)) if levels.ordered else np.flatnonzero(n_rows)
        _check_distinct(name, len(kept))
        for level, count in zip(levels.named(kept), n_rows[kept].tolist(), strict=True):
            counts[level] += count
        return CountedLevels.of(counts, levels.declared or is_declared, levels.ordered)
    if isinstance(values, Times):
        return replace(values, ticks=_extremes(values.ticks[values.ticks != MISSING]))
    return Numbers(_extremes(values.array if values.missing is None else values.array[~values.missing]))


def _extremes(array: np.ndarray) -> np.ndarray:
    if not len(array) or (low := np.fmin.reduce(array)) != low:
        return array[:0].copy()
    ends = np.array([low, high := np.fmax.reduce(array)], array.dtype)
    if array.dtype.kind in "iu" and array.itemsize == 8 and low < high and low in (0, MISSING):
        return np.append(ends, array[array == low + 1][:1])  # It matters to a column that spans all 64 bits.
    return np.append(ends, first_fraction(array))  # Whole ends do not make a column whole.


def is_blank(summary: Values) -> bool:
    if isinstance(summary, Levels):
        return not len(summary.values)
    return not len(summary.ticks if isinstance(summary, Times) else summary.array)


def merge(name: Hashable, first: Values, second: Values) -> Values:
    if is_blank(first) or is_blank(second):
        return first if is_blank(second) else second
    if isinstance(first, Numbers) and isinstance(second, Numbers):
        return Numbers(_extremes(np.concatenate([first.array, second.array])))
    if (
        isinstance(first, Times)
        and isinstance(second, Times)
        and (first.unit, first.zone) == (second.unit, second.zone)
    ):
        return replace(first, ticks=_extremes(np.concatenate([first.ticks, second.ticks])))
    if isinstance(first, CountedLevels) and isinstance(second, CountedLevels) and first.ordered == second.ordered:
        return _merge_levels(name, *((first, second) if len(first.values) >= len(second.values) else (second, first)))
    raise ValueError(f"Column {name!r} holds different kinds of value in different partitions. Give it one dtype.")


def _merge_levels(name: Hashable, longer: CountedLevels, shorter: CountedLevels) -> CountedLevels:
    counts, remaining = longer.by_name(), iter(longer.values.tolist())
    if longer.ordered and not all(level in remaining for level in shorter.values.tolist()):
        raise ValueError(
            f"Column {name!r} has different ordered categories in different partitions, so their order is not known. "
            "Give it one CategoricalDtype with astype."
        )
    counts.update(shorter.by_name())
    _check_distinct(name, len(counts))
    return CountedLevels.of(counts, longer.declared or shorter.declared, longer.ordered)


def _check_distinct(name: Hashable, n_levels: int) -> None:
    if n_levels > MOST_DISTINCT:
        raise ValueError(
            f"Column {name!r} has more than {MOST_DISTINCT:,} levels, the limit on Dask. Drop it or group them."
        )


def learn_column(name: Hashable, summary: Values) -> Column:
    if not isinstance(summary, Levels):
        return learn_measure(name, summary if not is_blank(summary) or isinstance(summary, Times) else BLANK)
    column = learn_levels(name, summary)[0]
    if not summary.declared:
        check_text(name, summary, column.levels)
    return column


BLANK = Numbers(np.empty(0))
