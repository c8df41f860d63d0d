"""The bin edges that an ensemble would choose in memory, which lie at exact quantiles of the whole table.

The client knows each column as ranges of keys, with the number of rows in each. A pass divides the ranges on which the
edges depend, until each of those holds one key. A block answers by sorting its column, which is far quicker than
looking up a range for every row.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from treejit.data.columns import Column
from treejit.distributed.blocks import Block
from treejit.distributed.kernels.ranges import find_ranges
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Sums, each, total
from treejit.grow.codes import code_places, places_read
from treejit.grow.edges import bins_between, edge_places, quantile_places
from treejit.primitives.binning import Bins
from treejit.primitives.keys import LARGEST, MISSING, Columns, keys_at
from treejit.tree.flat import spans

COLUMNS_AT_ONCE = 32
# For one column in one pass.
MOST_LISTED = 2**18  # If the ranges in question hold no more rows, their keys are listed.
PARTS_WANTED = 2**14  # Otherwise they are divided into about this many.
FEWEST_WAYS = 4


class Ranges(NamedTuple):
    """A column's known keys, in order. Each range runs from a key that occurs to another, or to the same."""

    low: np.ndarray
    high: np.ndarray
    n_rows: np.ndarray

    def take(self, chosen: np.ndarray) -> "Ranges":
        return Ranges(*(array[chosen] for array in self))

    def joined(self, other: "Ranges") -> "Ranges":
        both = Ranges(*map(np.concatenate, zip(self, other, strict=True)))
        return both.take(both.low.argsort(kind="stable"))

    def values_at(self, column: Column, places: np.ndarray) -> np.ndarray:
        return column.as_floats(self.low[places])


class Question(NamedTuple):
    """Which ranges of a feature to divide, and into how many parts each. With no `ways`, their keys are listed."""

    feature: int
    low: np.ndarray
    high: np.ndarray
    ways: int

    @classmethod
    def of(cls, feature: int, low: np.ndarray, high: np.ndarray, n_rows: int) -> "Question":
        ways = 0 if n_rows <= MOST_LISTED else max(FEWEST_WAYS, PARTS_WANTED // max(len(low), 1))
        return cls(feature, low, high, ways)

    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of parts of equal width."""
        low = self.low.view(np.uint64)[:, None]  # Unsigned, since a width may not fit otherwise.
        whole, rest = np.divmod(self.high.view(np.uint64)[:, None] - low, np.uint64(self.ways))
        steps = np.arange(1, self.ways + 1, dtype=np.uint64)
        last = whole * steps + rest * steps // np.uint64(self.ways)
        first = np.zeros_like(last)
        first[:, 1:] = last[:, :-1] + 1
        is_wide = first <= last
        return (low + first)[is_wide].view(np.int64), (low + last)[is_wide].view(np.int64)


def quantile_bins(table: SpreadTable, max_bins: int) -> Bins:
    features = table.sample.order[table.sample.n_levels == 0].tolist()
    neighbours = []
    for first in range(0, len(features), COLUMNS_AT_ONCE):
        for feature, ranges in _fine_enough(table, features[first : first + COLUMNS_AT_ONCE], max_bins).items():
            ends = ranges.n_rows.cumsum()
            values_at = partial(ranges.values_at, table.schema.columns[feature])
            places = edge_places(ends[:-1], ranges.n_rows.sum(), max_bins, values_at)
            neighbours.append((ranges.high[places], ranges.low[places + 1]))
    return bins_between(table.sample, neighbours)


def _fine_enough(table: SpreadTable, features: list[int], max_bins: int) -> dict[int, Ranges]:
    found = dict.fromkeys(features, Ranges(*np.empty((3, 0), np.int64)))
    questions = [_about_all(table, feature) for feature in features]
    while questions:
        answers = total(each(_answer, table.blocks, questions=questions)).records
        features = [question.feature for question in questions]
        questions = []
        for feature, answer in zip(features, answers, strict=True):
            ranges = found[feature].joined(_ranges_in(answer))
            is_open = np.zeros(len(ranges.low), bool)
            is_open[_places_read(ranges, table.schema.columns[feature], max_bins)] = True
            is_open &= ranges.low < ranges.high
            found[feature] = ranges.take(~is_open)
            if is_open.any():
                low, high, n_rows = ranges.take(is_open)
                questions.append(Question.of(feature, low, high, n_rows.sum()))
    return found


def _about_all(table: SpreadTable, feature: int) -> Question:
    """The first ranges end at the keys of the table's sample, which has the least and the greatest."""
    keys = np.unique(table.sample.features.stored[feature][0])
    high = keys[keys != MISSING]
    return Question.of(feature, np.append(high[:1], high[:-1] + 1), high, table.n_rows)


def _places_read(ranges: Ranges, column: Column, max_bins: int) -> np.ndarray:
    """The ranges on which the edges depend. Any other may stand in as one value."""
    ends = ranges.n_rows.cumsum()
    if len(ends) <= max_bins:
        return np.arange(len(ends))
    codes = code_places(ends[:-1], ends[-1], max_bins, partial(ranges.values_at, column))
    # Most ranges that look like a code are none. Counting them would send this pass after the wrong quantiles.
    is_one_key = ranges.low == ranges.high
    n_codes = int(np.count_nonzero(is_one_key[codes] & is_one_key[codes + 1]))
    places, share = quantile_places(ends[:-1], ends[-1], max_bins - n_codes)
    crowded = np.flatnonzero(ranges.n_rows > 2 * share)  # These may be one value.
    return np.concatenate([places, places_read(ends[:-1], ends[-1], max_bins), crowded])


def _answer(block: Block, questions: list[Question]) -> Sums:
    memory = np.empty(block.n_rows, np.int64)  # New memory for each column would cost as much as sorting it.
    answers = []
    for question in questions:
        array, storage = block.stored[question.feature]
        values = memory.view(array.dtype)[: block.n_rows]
        values[:] = array
        values.sort()
        answers.append(_count(Columns.of([(values, storage)], block.n_rows), question))
    return Sums(records=answers)


def _count(in_order: Columns, question: Question) -> Sums:
    """The keys in the question's ranges, or each part's number of rows, least key and greatest."""
    low, high = question.parts() if question.ways else (question.low, question.high)
    starts, stops = np.empty((2, len(low)), np.int64)
    find_ranges(in_order, low, high, starts, stops)
    n_rows = stops - starts
    if not question.ways:
        return Sums(listed=[keys_at(in_order, 0, spans(starts, n_rows))])
    least = np.where(n_rows, keys_at(in_order, 0, starts.clip(max=in_order.n_rows - 1)), LARGEST)
    greatest = np.where(n_rows, keys_at(in_order, 0, (stops - 1).clip(0)), MISSING)
    return Sums([n_rows], [least], [greatest])


def _ranges_in(answer: Sums) -> Ranges:
    if answer.listed:
        keys, n_rows = np.unique(answer.listed[0], return_counts=True)
        return Ranges(keys, keys, n_rows)
    return Ranges(answer.least[0], answer.most[0], answer.added[0]).take(answer.added[0] > 0)
