"""What a worker holds: one partition's encoded rows, their bins, and the work that it has done on them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID, uuid4

import numpy as np

from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.grow.growth import Layout
from treejit.predict.single import leaves_of
from treejit.primitives.binning import Bins, fill_words, finish_bins
from treejit.primitives.keys import KEY, Columns, Stored, column_keys
from treejit.tree.flat import Tree, offsets

T = TypeVar("T")

WORKING_BYTES = 48  # For each row: its target and weight, and what is kept from pass to pass.
NO_WORK: tuple[Any, Any] = (None, None)


@dataclass(frozen=True)
class Edges:
    """The part of `Bins` that does not depend on rows."""

    edges: np.ndarray
    n_bins: np.ndarray
    bin_offsets: np.ndarray
    order: np.ndarray
    n_levels: np.ndarray
    tile: int

    @classmethod
    def of(cls, bins: Bins, layout: Layout, tile: int) -> "Edges":
        return cls(bins.edges, bins.n_bins, bins.offsets, layout.order, layout.n_levels, tile)

    @cached_property
    def cell_offsets(self) -> np.ndarray:
        """Like `bin_offsets`, but with a cell for every level of a column that has too many for a byte."""
        sizes = self.n_bins.copy()
        sizes[: len(self.n_levels)] = np.maximum(sizes[: len(self.n_levels)], self.n_levels + 1)
        return offsets(sizes)

    @property
    def n_cells(self) -> int:
        return int(self.cell_offsets[-1])

    def fill(self, columns: Columns, tile: int) -> Bins:
        bins = Bins(edges=self.edges, n_bins=self.n_bins)
        finish_bins(bins)
        fill_words(bins, columns, tile, 1)
        return bins


@dataclass(frozen=True)
class Ticket:
    """Names the work on one tree, or on one booster. It ends any earlier work in the same `series`."""

    series: Hashable = 0
    tree: UUID = field(default_factory=uuid4)


@dataclass
class Block:
    """One partition's rows with weight. Plain arrays, so that Dask can move and spill it."""

    stored: list[Stored]
    target: Target
    first: int  # The place of its first row in the table. Random draws go by that.
    edges: Any = None
    words: Any = None
    kept: dict[Hashable, tuple[UUID, Any]] = field(default_factory=dict)
    n_listed: np.ndarray | None = None  # By row: the caller's rows, or counts, that it stands for. None if 1.

    @property
    def n_rows(self) -> int:
        return len(self.target.values)

    def take(self, rows: np.ndarray) -> "Block":
        return Block([(array[rows], storage) for array, storage in self.stored], self.target.take(rows), self.first)

    def sample_weights(self) -> np.ndarray:
        weights = self.target.sample_weights()
        return np.ones(self.n_rows) if weights is None else weights

    def columns(self, features: np.ndarray) -> Columns:
        return Columns.of([self.stored[feature] for feature in features.tolist()], self.n_rows)

    def keys(self, rows: Any) -> np.ndarray:
        """(features, rows)"""
        stored = [(array[rows], storage) for array, storage in self.stored]
        columns = Columns.of(stored, len(stored[0][0]))
        return np.array([column_keys(columns, feature) for feature in range(len(stored))])

    def leaves(self, tree: Tree, schema: Schema) -> np.ndarray:
        return leaves_of(tree, schema, tree.features_used, self.columns(tree.features_used), 1)

    def bins(self) -> Bins:
        own = self.edges
        fields = {"edges": own.edges, "n_bins": own.n_bins, "offsets": own.bin_offsets, "tile": own.tile}
        return Bins(words=self.words, n_rows=self.n_rows, **fields)

    @contextmanager
    def resume(self, ticket: Ticket, start: Callable[[], T]) -> Iterator[T]:
        """The work that an earlier pass left under this ticket, or else `start()`. It only saves time: a task must
        give the same result from either. While one task has it, no other can."""
        tree, work = self.kept.pop(ticket.series, NO_WORK)
        if tree != ticket.tree:
            del work  # Frees the earlier tree's before the new one is made.
            work = start()
        yield work
        self.kept[ticket.series] = ticket.tree, work  # Not after an error, which may have left it half done.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept": {}}

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array, _ in self.stored) + 8 * np.size(self.words) + WORKING_BYTES * self.n_rows


def joined(blocks: list[Block]) -> Block:
    """Consecutive blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    stored = []
    for parts in zip(*(block.stored for block in blocks), strict=True):
        if len({(array.dtype, storage) for array, storage in parts}) > 1:
            parts = tuple((column_keys(Columns.of([part], len(part[0])), 0), KEY) for part in parts)
        stored.append((np.concatenate([array for array, _ in parts]), parts[0][1]))
    targets = [block.target for block in blocks]
    weights = None if targets[0].weights is None else np.concatenate([target.weights for target in targets])
    target = replace(targets[0], values=np.concatenate([target.values for target in targets]), weights=weights)
    n_listed = None if blocks[0].n_listed is None else np.concatenate([block.n_listed for block in blocks])
    return Block(stored, target, blocks[0].first, n_listed=n_listed)


def with_bins(block: Block, edges: Edges) -> Block:
    return replace(block, edges=edges, words=edges.fill(block.columns(edges.order), edges.tile).words, kept={})
