"""The kinds of rows in a Dask table: a sample of them to judge by, and a shuffle that merges all equal rows.

Kinds are in the order of their columns' hashes, which the partitioning cannot sway, and which keeps rivals together.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.observations import busiest
from treejit.data.repeats import Repeats, first_rows_of, hash_kinds
from treejit.data.schema import Schema
from treejit.distributed.blocks import Block, joined
from treejit.distributed.draws import Chance
from treejit.distributed.tasks import Sums, each, total
from treejit.primitives.keys import Columns

HASHES = 2**62  # Every hash is less.
KINDS_SAMPLED = 2**15
KEYS_SAMPLED = 2**22  # Of a wide table, fewer kinds are sampled.
ROWS_DRAWN = 2**16
WAYS = 8  # The parts into which one step of the shuffle divides a block.


@dataclass
class Kinds:
    block: Block  # A row for each kind, with the weight of all its rows.
    column_hashes: np.ndarray
    hashes: np.ndarray
    sizes: np.ndarray  # Rows.
    given: np.ndarray  # Their sample weights, summed.

    @classmethod
    def of(cls, block: Block, column_hashes: np.ndarray, hashes: np.ndarray) -> "Kinds":
        ones = np.ones(block.n_rows)
        target = replace(block.target, weights=ones) if block.target.weights is None else block.target
        return cls(replace(block, target=target), column_hashes, hashes, ones, block.sample_weights())._distinct()

    @classmethod
    def of_all(cls, parts: list["Kinds"]) -> "Kinds":
        arrays = map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True))
        return cls(joined([part.block for part in parts]), *arrays)._distinct()

    def __len__(self) -> int:
        return len(self.hashes)

    def __sizeof__(self) -> int:
        return self.block.__sizeof__()

    def take(self, rows: np.ndarray) -> "Kinds":
        return Kinds(self.block.take(rows), *(array[rows] for array in self._arrays()))

    def first(self, count: int) -> "Kinds":
        return self.take(np.arange(min(count, len(self))))

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.column_hashes, self.hashes, self.sizes, self.given

    def _distinct(self) -> "Kinds":
        kinds = pd.factorize(self.hashes)[0]
        rows = first_rows_of(kinds)
        order = np.lexsort((self.hashes[rows], self.column_hashes[rows]))
        found = self.take(rows[order])
        found.sizes = np.bincount(kinds, self.sizes)[order]
        found.given = np.bincount(kinds, self.given)[order]
        found.block.target.weights = np.bincount(kinds, self.block.target.weights)[order]
        return found


@dataclass
class Census:
    """The first kinds, without their columns, and the ends of all the sample weights."""

    kinds: Kinds
    most_kinds: int
    n_rows: int
    lightest: float
    heaviest: np.ndarray
    drawn: np.ndarray  # The hashes of a sample of the rows, in which a kind's chance goes by its size.
    n_repeats: float | None = None  # Set where the first kinds would mislead.

    def merged(self, other: "Census") -> "Census":
        kinds = Kinds.of_all([self.kinds, other.kinds]).first(self.most_kinds)
        heaviest = busiest(np.append(self.heaviest, other.heaviest))
        lightest = min(self.lightest, other.lightest)
        drawn = np.append(self.drawn, other.drawn)
        return Census(kinds, self.most_kinds, self.n_rows + other.n_rows, lightest, heaviest, drawn)

    @property
    def share(self) -> float:
        """Of the table's rows that are of these kinds."""
        return self.kinds.sizes.sum() / self.n_rows

    def count_repeats(self) -> float:
        """In the whole table."""
        if self.n_repeats is not None:
            return self.n_repeats
        return (self.kinds.sizes.sum() - len(self.kinds)) / self.share


def _hashes(block: Block) -> tuple[np.ndarray, np.ndarray]:
    return hash_kinds(Columns.of(block.stored, block.n_rows), block.target, 1)


def take_census(block: Block, n_rows: int) -> Census:
    """`n_rows` are those of the whole table."""
    column_hashes, hashes = _hashes(block)
    most_kinds = min(KINDS_SAMPLED, KEYS_SAMPLED // len(block.stored) + 1)
    share = 1.1 * most_kinds / block.n_rows  # Enough, unless rows repeat.
    while True:
        rows = np.flatnonzero(column_hashes < int(min(share, 1) * HASHES))
        kinds = Kinds.of(replace(block, stored=[]).take(rows), column_hashes[rows], hashes[rows])
        if len(kinds) >= most_kinds or share >= 1:
            break
        share *= 4
    weights = block.sample_weights()
    drawn = hashes[Chance(ROWS_DRAWN / n_rows).rows(block)[0]]
    return Census(kinds.first(most_kinds), most_kinds, block.n_rows, weights.min(), busiest(weights), drawn)


def with_hidden_repeats(census: Census, blocks: list[Any]) -> Census:
    """The first kinds would miss copies that are all of a few rows, as those of an oversampled rare class are. But such
    rows recur among the drawn ones, whose kinds' sizes then tell the share of repeats."""
    hashes, n_drawn = np.unique(census.drawn, return_counts=True)
    if census.share == 1 or len(hashes) == len(census.drawn):
        return census
    sizes = total(each(_count_kinds, blocks, hashes=hashes)).added[0]
    return replace(census, n_repeats=census.n_rows * np.average(1 - 1 / sizes.clip(1), weights=n_drawn))


def _count_kinds(block: Block, hashes: np.ndarray) -> Sums:
    places = pd.Index(hashes).get_indexer(_hashes(block)[1])
    return Sums([np.bincount(places[places >= 0], minlength=len(hashes))])


@dataclass
class Found:
    kinds: Kinds

    def merged(self, other: "Found") -> "Found":
        return Found(Kinds.of_all([self.kinds, other.kinds]))


def _find(block: Block, last: tuple[int, int]) -> Found:
    column_hashes, hashes = _hashes(block)
    rows = np.flatnonzero((column_hashes < last[0]) | ((column_hashes == last[0]) & (hashes <= last[1])))
    return Found(Kinds.of(block.take(rows), column_hashes[rows], hashes[rows]))


class SampledRepeats(Repeats):
    """Has a row for each kind of a census, whose columns it fetches from the blocks."""

    def __init__(self, blocks: list[Any], schema: Schema, census: Census) -> None:
        last = census.kinds.column_hashes[-1], census.kinds.hashes[-1]
        self.sampled = total(each(_find, blocks, last=last)).kinds
        block = self.sampled.block
        super().__init__(Features(schema, block.stored, block.n_rows), block.target, 1)
        self.census = census
        self.n_rows = census.n_rows
        self.share = census.share

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.sampled.sizes

    def count_repeats(self) -> float:
        return self.census.count_repeats()


def merged_kinds(blocks: list[Any]) -> list[Any]:
    """Lazily, all the table's kinds, in about as many parts as it has blocks."""
    return _shuffled(each(_kinds, blocks), 0, HASHES)


def _kinds(block: Block) -> Kinds:
    return Kinds.of(block, *_hashes(block))


def _shuffled(parts: list[Any], low: int, high: int) -> list[Any]:
    """The parts' hashes are from `low` to below `high`. In steps, since a task for each pair would be too many."""
    if len(parts) == 1:
        return parts
    ways = min(WAYS, len(parts))
    ends = [low + (high - low) * way // ways for way in range(ways + 1)]
    shuffled = []
    for start, stop in pairwise(ends):
        pieces = each(_between, parts, low=start, high=stop)
        groups = [pieces[first : first + ways] for first in range(0, len(pieces), ways)]
        shuffled += _shuffled(each(Kinds.of_all, groups), start, stop)
    return shuffled


def _between(kinds: Kinds, low: int, high: int) -> Kinds:
    return kinds.take(np.arange(*kinds.column_hashes.searchsorted([low, high])))
