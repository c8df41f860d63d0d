"""A Dask table as encoded blocks of rows, and what the client knows about the whole."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from treejit.data import summaries
from treejit.data.features import Features
from treejit.data.observations import WeightSums
from treejit.data.schema import Schema
from treejit.data.targets import Target, class_weights, recode_labels
from treejit.data.training import TrainingData
from treejit.distributed.blocks import Block, Edges, joined, with_bins
from treejit.distributed.draws import Draw
from treejit.distributed.kinds import take_census
from treejit.distributed.levels import pooled, recoded, unpooled
from treejit.distributed.observations import Rewritten, rewrite
from treejit.distributed.partitions import Part, paired_partitions
from treejit.distributed.sources import warn_of_converted_booleans
from treejit.distributed.survey import Reading, survey_part
from treejit.distributed.tasks import (
    Parcel,
    Sums,
    cluster_workers,
    compute,
    each,
    memory_for_rows,
    persist,
    shared,
    total,
)
from treejit.grow.growth import Layout
from treejit.predict.marginal import MASSES, marginal_of
from treejit.primitives.binning import MAX_BINS, SAMPLES_PER_BIN, Bins, sampled_bins
from treejit.primitives.keys import BLOCK, KEY, LARGEST, MISSING, Columns, widen_ranges
from treejit.runtime.threads import thread_count
from treejit.tree.flat import Tree, offsets

BYTES_ON_ONE_WORKER = 2**30
BYTES_JOINED = 256 * 2**20
BLOCKS_PER_THREAD = 2
SCATTER = 2654435761  # A large prime. It varies where in its stride a row is sampled, in case the rows have a period.

CHANGED = (
    "X gave different rows when it was read again. A fit reads it many times, so each partition must come out the "
    "same, and in the same order. Write it with to_parquet and read that, or call persist."
)


class Binned(NamedTuple):
    edges: Edges
    blocks: list[Any]  # Lazy, each with its bins.


def _encode(
    part: Part, first: int, n_rows: int, reading: Reading, schema: Schema, classes: Any, by_class: np.ndarray | None
) -> Block:
    table, target, _ = reading.rows(part)
    if target is None or table.n_rows != n_rows:
        raise ValueError(CHANGED)
    target = target if classes is None else recode_labels(target, classes)
    if by_class is not None:
        target.by_class = by_class
        target.weights = by_class[target.values] * (1.0 if target.weights is None else target.weights)
    return Block(schema.encode(table, range(len(schema.columns)), 1, "the fit").stored, target, first)


def _sample(block: Block, n_rows: int, with_census: bool) -> Sums:
    """The keys of a share of the rows, the totals of the target and the weights, and the ends of y and each column."""
    share = SAMPLES_PER_BIN * MAX_BINS / n_rows
    n_drawn = min(block.n_rows, int(share * block.n_rows) + 1)
    weights = block.target.weights
    y = block.target.values
    places = np.arange(n_drawn)
    rows = (places * block.n_rows + places * SCATTER % block.n_rows) // n_drawn
    low, high = np.array([[LARGEST], [MISSING]]).repeat(len(block.stored), axis=1)
    widen_ranges(Columns.of(block.stored, block.n_rows), 0, block.n_rows, np.empty(BLOCK, np.int64), low, high)
    sums = (block.n_rows, y.sum()) if weights is None else (weights.sum(), weights @ y)
    records: list[Any] = [] if weights is None else [WeightSums.of(block.target)]
    if with_census:
        records.append(take_census(block, n_rows))
    classes = block.target.classes
    rows_by_class = np.empty(0) if classes is None else np.bincount(y, minlength=len(classes))
    return Sums(
        added=[*sums, rows_by_class],
        least=[low, y.min()],
        most=[high, y.max()],
        listed=[block.keys(rows).T],
        records=records,
    )


def _listed_by_leaf(block: Block, parcel: Parcel, schema: Schema) -> Sums:
    tree = parcel.content
    return Sums([np.bincount(block.leaves(tree, schema), block.n_listed, tree.node_count)])


def _marginal(block: Block) -> Sums:
    """The block's quantiles, and the weight that each stands for."""
    weights = block.target.weights
    weight = block.n_rows if weights is None else weights.sum()
    return Sums(listed=[marginal_of(block.target.values, weights), weight * MASSES])


def _drawn_rows(block: Block, draw: Draw) -> Block:
    return block.take(draw.rows(block)[0])


def _fit_gathered(blocks: list[Block], job: Callable[..., Any], schema: Schema, unit: float) -> Any:
    block = joined(blocks)
    block = replace(block, target=replace(block.target, unit=unit))
    return job(block, Features(schema, block.stored, block.n_rows))


class SpreadTable:
    """`outline` stands in for the training data wherever only its size, schema, classes and mean weight are read.

    Once it is encoded, each row of its blocks is one observation."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, reading: Reading) -> None:
        self.reading = reading
        self.parts = paired_partitions(X, y, sample_weight)
        survey = total(each(survey_part, self.parts, reading=reading))
        self.survey = survey
        self.n_rows = sum(survey.sizes)
        self.workers = cluster_workers()
        self.memory = memory_for_rows(self.workers)
        self.n_threads = sum(worker.n_threads for worker in self.workers) or thread_count(None)
        if not self.n_rows:
            raise ValueError("X has no rows, or all their weights are zero. At least one row must have weight.")
        self.classes = survey.labels and survey.labels.classes
        self.by_class = None
        if reading.class_weight is not None:
            self.by_class = class_weights(reading.class_weight, survey.labels, survey.labels.weights)
        self.has_weights = sample_weight is not None or self.by_class is not None  # As given.
        self.schema = Schema(tuple(map(summaries.learn_column, survey.names, survey.columns)), survey.named)
        if self.classes is not None:
            warn_of_converted_booleans("y", self.classes)
        for name, summary in zip(survey.names, survey.columns, strict=True):
            if isinstance(summary, summaries.CountedLevels) and not summary.declared:
                warn_of_converted_booleans(f"Column {name!r}", summary.values)

    def encode(self, schema: Schema | None = None, may_gather: bool = False) -> "SpreadTable":
        """Blocks stay on the workers if they fit. Otherwise every pass reads and encodes X again.

        With `may_gather`, a small table becomes one block. One worker then fits it in less time than the cluster
        would take for its round trips."""
        schema_of_rows = schema or self.schema
        whole = unpooled(schema_of_rows, self.survey.columns)
        reading = self.reading.observations
        if reading == "auto" and max(column.n_levels for column in whole.columns) < self.reading.fewest_levels:
            reading = "rows"
        read_as = schema_of_rows if reading == "rows" else whole  # Rare levels tell rows apart.
        self.is_weighted = self.has_weights
        self._place(*self._read(read_as), may_gather)
        sums = self._sample(with_census=reading != "rows")
        found = Rewritten("rows") if reading == "rows" else rewrite(self.blocks, read_as, reading, sums.records[-1])
        self.schema = schema or pooled(schema_of_rows, read_as, found.level_counts)
        if found.blocks:
            self.is_weighted = found.is_weighted
        if found.blocks or self.schema != read_as:
            blocks = recoded(found.blocks or self.blocks, read_as, self.schema)
            self._place(blocks, found.sizes if found.blocks else self.sizes, may_gather)
            sums = self._sample(with_census=False)
        self._outline(sums, found)
        return self

    def _read(self, schema: Schema) -> tuple[list[Any], np.ndarray]:
        sizes = np.array(self.survey.sizes)
        filled = np.flatnonzero(sizes)
        parts = [self.parts[i] for i in filled]
        firsts = offsets(sizes)[filled]
        sizes = sizes[filled]
        common = {"reading": self.reading, "schema": schema, "classes": self.classes, "by_class": self.by_class}
        return each(_encode, parts, firsts.tolist(), sizes.tolist(), **common), sizes

    def _place(self, blocks: list[Any], sizes: np.ndarray, may_gather: bool) -> None:
        self.n_rows = int(sizes.sum())
        self.n_bytes = self.survey.n_bytes * self.n_rows // sum(self.survey.sizes)
        room = min((worker.memory_for_rows for worker in self.workers), default=0)
        self.is_gathered = may_gather and self.n_bytes <= min(BYTES_ON_ONE_WORKER, room / 3)
        starts = [0] if self.is_gathered else self._starts_of_larger_blocks(sizes)
        if len(starts) < len(blocks):
            blocks = each(joined, [blocks[start:stop] for start, stop in pairwise([*starts, len(blocks)])])
        self.sizes = np.add.reduceat(sizes, starts)
        self.blocks = persist(blocks) if self._fits_in_memory else blocks

    def _sample(self, with_census: bool) -> Sums:
        return total(each(_sample, self.blocks, n_rows=self.n_rows, with_census=with_census))

    def _outline(self, sums: Sums, found: Rewritten) -> None:
        """The sample includes each column's least and greatest key, so its columns win ties as the table's do."""
        self.weight, y_sum, rows_by_class = sums.added
        (low, self.y_low) = sums.least
        (high, self.y_high) = sums.most
        self.y_mean = y_sum / self.weight
        mean_weight = self.weight / self.n_rows
        keys = np.vstack([sums.listed[0], np.where(high == MISSING, MISSING, low), high])
        sample = Features(self.schema, [(column, KEY) for column in keys.T], len(keys))
        target = Target(np.zeros(1, np.int32), np.array([mean_weight]) if self.is_weighted else None, self.classes)
        target.unit = found.unit or (sums.records[0].unit if self.is_weighted else 1.0)
        self.sample = Layout(sample, target, sample.tie_order(1))
        self._training = TrainingData(replace(sample, n_rows=self.n_rows), target, reading=found.reading)
        self._training.class_totals = self._class_totals(found, rows_by_class)
        self.lists_rows = found.lists_rows

    def _class_totals(self, found: Rewritten, rows_by_class: np.ndarray) -> np.ndarray | None:
        """Counts may be written out only in part, so their own sums are the classes' sizes."""
        return self.survey.labels.weights if self.survey.labels and found.reading == "counts" else rows_by_class

    @property
    def outline(self) -> TrainingData:
        # Made anew, since a cycle of references would keep the blocks on the workers after the fit.
        listed_by_leaf = self._listed_by_leaf if self.lists_rows else None
        return replace(self._training, listed_by_leaf=listed_by_leaf, marginal=self._marginal)

    def _marginal(self) -> np.ndarray:
        return marginal_of(*total(each(_marginal, self.blocks)).listed)

    def _listed_by_leaf(self, tree: Tree) -> np.ndarray:
        return total(each(_listed_by_leaf, self.blocks, [shared(tree)] * len(self.blocks), schema=self.schema)).added[0]

    def binned(self, bins: Bins | None = None, tile: int = 1) -> Binned:
        """The blocks with their bins. By default the edges come from a sample."""
        bins = bins or sampled_bins(self.sample.columns, self.sample.n_levels, MAX_BINS, 1)
        edges = Edges.of(bins, self.sample, tile)
        blocks = each(with_bins, self.blocks, edges=edges)
        if self._fits_in_memory:  # They replace the plain ones, whose arrays Dask would count twice, and spill.
            blocks = persist(blocks)
            self.blocks = blocks
        return Binned(edges, blocks)

    def change_blocks(self, function: Callable[..., Block], **common: Any) -> None:
        blocks = each(function, self.blocks, **common)
        self.blocks = persist(blocks) if self._fits_in_memory else blocks

    def on_one_worker(self, function: Callable[..., Any], sample: Draw | None = None, **common: Any) -> Any:
        """`function(block, features, n_threads, **common)`, with all rows, or those of the sample, in the block."""
        blocks = self.blocks if sample is None else each(_drawn_rows, self.blocks, draw=sample)
        n_threads = min((worker.n_threads for worker in self.workers), default=self.n_threads)
        job = partial(function, n_threads=n_threads, **common)
        return compute(each(_fit_gathered, [blocks], job=job, schema=self.schema, unit=self.sample.target.unit))[0]

    def check_counts(self, parameter: str) -> None:
        if self.y_low < 0 or self.y_high == 0:
            raise ValueError(
                f"{parameter}='poisson' needs a y that is never negative and has a positive sum, but y runs from "
                f"{self.y_low:g} to {self.y_high:g}. Use {parameter}='squared_error'."
            )

    def _starts_of_larger_blocks(self, sizes: np.ndarray) -> list[int]:
        """Each block costs every pass a task and a set of histograms, so those that stay in memory are joined."""
        most_bytes = min(BYTES_JOINED, self.memory / self.n_threads / BLOCKS_PER_THREAD)
        n_wanted = self.n_threads * max(BLOCKS_PER_THREAD, math.ceil(self.n_bytes / most_bytes / self.n_threads))
        is_uneven = len(sizes) < 2 * n_wanted  # Some blocks would be twice as large as others, and keep all waiting.
        if is_uneven or self.n_bytes > self.memory / 2:  # Joining holds some rows twice.
            return list(range(len(sizes)))
        middles = sizes.cumsum() - sizes / 2
        return np.unique((middles / self.n_rows * n_wanted).astype(int), return_index=True)[1].tolist()

    @property
    def _fits_in_memory(self) -> bool:
        return self.n_bytes <= self.memory
