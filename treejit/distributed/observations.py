"""Rewrites a Dask table so that each row is one observation, by the rule of `treejit.data.observations`."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from treejit.data.observations import (
    Copying,
    GivenWeights,
    WeightSums,
    are_negligible,
    busiest,
    crowd_size,
    judge,
    listings,
    most_pieces,
    plain_counts,
    room_for,
)
from treejit.data.repeats import count_rivals
from treejit.data.schema import Schema
from treejit.distributed.blocks import Block
from treejit.distributed.kinds import Census, Kinds, SampledRepeats, merged_kinds, with_hidden_repeats
from treejit.distributed.levels import with_many_levels
from treejit.distributed.tasks import Sums, each, persist, total
from treejit.tree.flat import offsets


@dataclass
class Rewritten:
    """Has only its reading if the rows stand as they were."""

    reading: str
    blocks: list[Any] = field(default_factory=list)  # Lazy.
    sizes: Any = None  # By block.
    unit: float | None = None
    is_weighted: bool = False
    lists_rows: bool = False  # Whether the blocks have `n_listed`.
    level_counts: dict[int, np.ndarray] = field(default_factory=dict)  # By feature that has many levels.


class Counted(NamedTuple):
    block: Block
    counts: np.ndarray  # By row: its observations.
    listed: np.ndarray  # By row: the caller's rows, or counts, that it stands for.


def rewrite(blocks: list[Any], schema: Schema, reading: str, census: Census) -> Rewritten:
    """`schema` keeps all levels apart. `reading` is not "rows"."""
    n_rows = census.n_rows
    has_weights = census.lightest != 1 or census.heaviest.max() != 1
    verdict = plain_counts(census.lightest)
    if reading == "distinct":
        return _written_out(reading, each(_once_each, persist(merged_kinds(blocks))), schema, n_rows)
    if reading == "auto":
        if are_negligible(census.count_repeats(), n_rows):
            census = with_hidden_repeats(census, blocks)
        if not has_weights and are_negligible(census.count_repeats(), n_rows):
            return Rewritten("rows")
        given = total(each(_given_weights, blocks, least=census.lightest)) if has_weights else None
        repeats = SampledRepeats(blocks, schema, census)
        verdict = judge(repeats, given, repeats.sampled.given)
        if verdict.reading == "distinct" or (verdict.reading == "rows" and _may_hide_a_crowd(census, given)):
            return _written_out("distinct", _beside_copies(blocks, repeats.sampled, given), schema, n_rows)
    if verdict.reading == "counts" and has_weights:
        return _written_out("counts", each(_by_weight, blocks, one_count=verdict.one_count), schema, n_rows)
    return Rewritten(verdict.reading)


def _given_weights(block: Block, least: float) -> GivenWeights:
    return GivenWeights.of(block.sample_weights(), least)


def _may_hide_a_crowd(census: Census, given: GivenWeights | None) -> bool:
    """A sample would miss the few rows whose tally is a crowd's."""
    listed = listings(np.ones(len(census.heaviest)), census.heaviest, given)
    return census.share < 1 and listed.max() >= crowd_size(listed)


def _beside_copies(blocks: list[Any], sampled: Kinds, given: GivenWeights | None) -> list[Any]:
    parts = persist(merged_kinds(blocks))  # Or else every pass would shuffle again.
    crowd = crowd_size(total(each(_busiest, parts, given=given)).listed[0])
    copying = Copying.of(crowd, sampled.block.target, listings(sampled.sizes, sampled.given, given))
    return each(_real_repeats, parts, copying=copying, given=given)


def _busiest(kinds: Kinds, given: GivenWeights | None) -> Sums:
    return Sums(listed=[busiest(listings(kinds.sizes, kinds.given, given))])


def _real_repeats(kinds: Kinds, copying: Copying, given: GivenWeights | None) -> Counted:
    listed = listings(kinds.sizes, kinds.given, given)
    counts = copying.counts(kinds.block.target, listed, count_rivals(kinds.column_hashes))
    return Counted(kinds.block, counts, kinds.sizes)


def _once_each(kinds: Kinds) -> Counted:
    return Counted(kinds.block, np.ones(len(kinds)), kinds.sizes)


def _by_weight(block: Block, one_count: float) -> Counted:
    counts = np.rint(block.sample_weights() / one_count)
    return Counted(block, counts, counts)


@dataclass
class Frequencies:
    """The number of rows with each count. Past the first `most` counts, rows go with the last of those."""

    counts: np.ndarray
    n_rows: np.ndarray
    most: int

    @classmethod
    def of(cls, counts: np.ndarray, n_rows: np.ndarray | None, most: int) -> "Frequencies":
        values, places = np.unique(counts, return_inverse=True)
        return cls(values[:most], np.bincount(np.minimum(places, most - 1), n_rows), most)

    def merged(self, other: "Frequencies") -> "Frequencies":
        return self.of(np.append(self.counts, other.counts), np.append(self.n_rows, other.n_rows), self.most)


def _frequencies(counted: Counted, most: int) -> Frequencies:
    return Frequencies.of(counted.counts, None, most)


def _written_out(reading: str, parts: list[Any], schema: Schema, n_given: int) -> Rewritten:
    most = math.isqrt(2 * room_for(n_given)) + 1  # So many different counts overfill the room on their own.
    frequencies = total(each(_frequencies, parts, most=most))
    limit = most_pieces(frequencies.counts, room_for(int(frequencies.n_rows.sum())), frequencies.n_rows)
    n_levels = with_many_levels(schema)
    sums = total(each(_measure, parts, limit=limit, n_levels=n_levels))
    is_weighted, lists_rows = map(bool, sums.most)
    filled = np.flatnonzero(sums.listed[0])
    sizes = sums.listed[0][filled]
    common = {"limit": limit, "is_weighted": is_weighted, "lists_rows": lists_rows}
    blocks = each(_write_out, [parts[i] for i in filled], offsets(sizes)[:-1].tolist(), **common)
    level_counts = dict(zip(n_levels, sums.added, strict=True))
    return Rewritten(reading, blocks, sizes, sums.records[0].unit, is_weighted, lists_rows, level_counts)


def _measure(counted: Counted, limit: float, n_levels: dict[int, int]) -> Sums:
    """What the block will be like once it is written out."""
    block, counts, listed = counted
    n_pieces = np.minimum(counts, limit)
    weights = block.target.weights
    return Sums(
        added=[np.bincount(block.stored[feature][0] + 1, n_pieces, n + 1)[1:] for feature, n in n_levels.items()],
        most=[(weights != n_pieces).any(), (listed != n_pieces).any()],
        listed=[np.array([n_pieces.sum()], np.int64)],
        records=[WeightSums.of(replace(block.target, weights=weights / counts), counts)],
    )


def _write_out(counted: Counted, first: int, limit: float, is_weighted: bool, lists_rows: bool) -> Block:
    block, counts, listed = counted
    n_pieces = np.minimum(counts, limit).astype(np.int64)
    rows = np.arange(block.n_rows).repeat(n_pieces)
    written = replace(block.take(rows), first=first)
    written.target.weights = (block.target.weights / n_pieces)[rows] if is_weighted else None
    written.n_listed = (listed / n_pieces)[rows] if lists_rows else None
    return written
