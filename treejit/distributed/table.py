"""A Dask table as encoded blocks of rows, and what the client knows about the whole."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from treejit.data import summaries
from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target, class_weights, recode_labels
from treejit.data.training import TrainingData
from treejit.distributed.blocks import Block, Edges, joined, with_bins
from treejit.distributed.partitions import Part, paired_partitions
from treejit.distributed.survey import Reading, survey_part
from treejit.distributed.tasks import Sums, cluster_workers, compute, each, memory_for_rows, persist, total
from treejit.kernels.binning import MAX_BINS, SAMPLES_PER_BIN, Bins, bin_columns
from treejit.kernels.keys import BLOCK, KEY, LARGEST, MISSING, Columns, widen_ranges
from treejit.kernels.runtime.threads import thread_count
from treejit.tree.flat import offsets
from treejit.tree.growth import Layout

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
        target.weights = by_class[target.values] * (1.0 if target.weights is None else target.weights)
    return Block(schema.encode(table, range(len(schema.columns)), 1, "the fit").stored, target, first)


def _sample(block: Block, share: float) -> Sums:
    """The keys of a share of the rows, the totals of the target and the weights, and the ends of y and each column."""
    n_drawn, weights, y = min(block.n_rows, int(share * block.n_rows) + 1), block.target.weights, block.target.values
    places = np.arange(n_drawn)
    rows = (places * block.n_rows + places * SCATTER % block.n_rows) // n_drawn
    low, high = np.array([[LARGEST], [MISSING]]).repeat(len(block.stored), axis=1)
    widen_ranges(Columns.of(block.stored, block.n_rows), 0, block.n_rows, np.empty(BLOCK, np.int64), low, high)
    sums = (block.n_rows, y.sum(), block.n_rows) if weights is None else (weights.sum(), weights @ y, weights @ weights)
    return Sums(added=sums, least=[low, y.min()], most=[high, y.max()], listed=[block.keys(rows).T])


def _fit_gathered(block: Block, job: Callable[..., Any], schema: Schema) -> Any:
    return job(block, Features(schema, block.stored, block.n_rows))


class SpreadTable:
    """`outline` stands in for the training data wherever only its size, schema, classes and mean weight are read."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, reading: Reading) -> None:
        self.reading, self.parts = reading, paired_partitions(X, y, sample_weight)
        self.survey = survey = total(each(survey_part, self.parts, reading=reading))
        self.n_rows, self.workers = sum(survey.sizes), cluster_workers()
        self.memory = memory_for_rows(self.workers)
        self.n_threads = sum(worker.n_threads for worker in self.workers) or thread_count(None)
        if not self.n_rows:
            raise ValueError("X has no rows, or all their weights are zero. At least one row must have weight.")
        self.classes = survey.labels and survey.labels.classes
        self.by_class = None
        if reading.class_weight is not None:
            self.by_class = class_weights(reading.class_weight, survey.labels, survey.labels.weights)
        self.is_weighted = sample_weight is not None or self.by_class is not None
        self.schema = Schema(tuple(map(summaries.learn_column, survey.names, survey.columns)), survey.named)

    def encode(self, schema: Schema | None = None, may_gather: bool = False) -> "SpreadTable":
        """Blocks stay on the workers if they fit. Otherwise every pass reads and encodes X again.

        With `may_gather`, a small table becomes one block. One worker then fits it in less time than the cluster
        would take for its round trips."""
        room = min((worker.memory_for_rows for worker in self.workers), default=0)
        self.is_gathered = may_gather and self.survey.n_bytes <= min(BYTES_ON_ONE_WORKER, room / 3)
        self.schema, sizes = schema or self.schema, np.array(self.survey.sizes)
        filled = np.flatnonzero(sizes)
        parts, firsts, sizes = [self.parts[i] for i in filled], offsets(sizes)[filled], sizes[filled]
        common = {"reading": self.reading, "schema": self.schema, "classes": self.classes, "by_class": self.by_class}
        blocks = each(_encode, parts, firsts.tolist(), sizes.tolist(), **common)
        self.blocks = each(joined, [blocks]) if self.is_gathered else self._in_larger_blocks(blocks, firsts + sizes / 2)
        if self._fits_in_memory:
            self.blocks = persist(self.blocks)
        self._draw_sample()
        return self

    def _draw_sample(self) -> None:
        """It includes each column's least and greatest key, so its columns win ties as those of the whole do."""
        sums = total(each(_sample, self.blocks, share=SAMPLES_PER_BIN * MAX_BINS / self.n_rows))
        (self.weight, y_sum, squares), (low, self.y_low), (high, self.y_high) = sums.added, sums.least, sums.most
        self.y_mean, mean_weight = y_sum / self.weight, self.weight / self.n_rows
        keys = np.vstack([sums.listed[0], np.where(high == MISSING, MISSING, low), high])
        sample = Features(self.schema, [(column, KEY) for column in keys.T], len(keys))
        target = Target(np.zeros(1, np.int32), np.array([mean_weight]) if self.is_weighted else None, self.classes)
        target.unit = squares / self.weight
        self.sample = Layout(sample, target, sample.tie_order(1))
        self.outline = TrainingData(replace(sample, n_rows=self.n_rows), target)
        self.outline.class_totals = self.survey.labels and self.survey.labels.weights

    def binned(self, bins: Bins | None = None, tile: int = 1) -> Binned:
        """The blocks with their bins. By default the edges come from a sample."""
        bins = bins or bin_columns(self.sample.columns, self.sample.n_levels, MAX_BINS, 1)
        edges = Edges.of(bins, self.sample, tile)
        blocks = each(with_bins, self.blocks, edges=edges)
        if self._fits_in_memory:  # They replace the plain ones, whose arrays Dask would count twice, and spill.
            self.blocks = blocks = persist(blocks)
        return Binned(edges, blocks)

    def on_its_worker(self, function: Callable[..., Any], **common: Any) -> Any:
        """`function(block, features, n_threads, **common)`, for a gathered table."""
        n_threads = min(worker.n_threads for worker in self.workers)
        job = partial(function, n_threads=n_threads, **common)
        return compute(each(_fit_gathered, self.blocks, job=job, schema=self.schema))[0]

    def check_counts(self, parameter: str) -> None:
        if self.y_low < 0 or self.y_high == 0:
            raise ValueError(
                f"{parameter}='poisson' needs a y that is never negative and has a positive sum, but y runs from "
                f"{self.y_low:g} to {self.y_high:g}. Use {parameter}='squared_error'."
            )

    def _in_larger_blocks(self, blocks: list[Any], middles: np.ndarray) -> list[Any]:
        """Each block costs every pass a task and a set of histograms, so those that stay in memory are joined."""
        most_bytes = min(BYTES_JOINED, self.memory / self.n_threads / BLOCKS_PER_THREAD)
        n_wanted = max(BLOCKS_PER_THREAD * self.n_threads, self.survey.n_bytes / most_bytes)
        if n_wanted >= len(blocks) or self.survey.n_bytes > self.memory / 2:  # Joining holds some rows twice.
            return blocks
        starts = np.unique((middles / self.n_rows * n_wanted).astype(int), return_index=True)[1].tolist()
        return each(joined, [blocks[start:stop] for start, stop in pairwise([*starts, len(blocks)])])

    @property
    def _fits_in_memory(self) -> bool:
        return self.survey.n_bytes <= self.memory
