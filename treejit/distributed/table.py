"""A Dask table as encoded blocks of rows, and what the client knows about the whole."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import summaries
from treejit.data.features import Features, check_table, declared_positions
from treejit.data.schema import Schema
from treejit.data.tables import Table, is_dask, read_table
from treejit.data.targets import Target, class_weights, read_labels, read_numbers, read_weights, recode_labels
from treejit.data.training import TrainingData, read_target
from treejit.data.values import Values, as_level, read_values
from treejit.distributed.blocks import WORKING_BYTES, Block, Edges, joined, with_bins
from treejit.distributed.tasks import Sums, cluster_workers, dask_module, each, memory_for_rows, persist, total
from treejit.kernels.binning import MAX_BINS, SAMPLES_PER_BIN, Bins, bin_columns
from treejit.kernels.keys import BLOCK, KEY, LARGEST, MISSING, Columns, widen_ranges
from treejit.kernels.runtime.threads import thread_count
from treejit.tree.edges import MOST_REPEATS
from treejit.tree.growth import Layout

BYTES_JOINED = 256 * 2**20
BLOCKS_PER_THREAD = 2

Binned = tuple[Edges, list[Any]]  # And a lazy block, with its bins, for each partition.

CHANGED = (
    "X gave different rows when it was read again. A fit reads it many times, so each partition must come out the "
    "same, and in the same order. Write it with to_parquet and read that, or call persist."
)


@dataclass(frozen=True)
class Reading:
    """How to read a partition."""

    classify: bool
    class_weight: Any
    categorical_features: Any

    def rows(self, part: tuple[Any, ...]) -> tuple[Table, Target | None, Target | None]:
        """The rows with weight and their target, and the target of all rows. Class weights are yet to be applied."""
        X, y, weights = part[0], part[1], part[2] if len(part) > 2 else None
        table = read_table(X)
        if not table.n_rows and not len(y):
            return table, None, None
        whole = read_target(table, y, None, None, self.classify)
        if weights is not None:
            whole.weights = read_numbers(weights, "sample_weight", table)
            if whole.weights.any():
                read_weights(whole.weights, None, whole, table)
        is_kept = np.ones(table.n_rows, bool) if whole.weights is None else whole.weights > 0
        if isinstance(self.class_weight, Mapping) and whole.classes is not None:
            dropped = {as_level(label) for label, weight in self.class_weight.items() if weight == 0}
            is_kept &= np.array([as_level(label) not in dropped for label in whole.classes])[whole.values]
        if is_kept.all():
            return table, whole, whole
        return table.take(np.flatnonzero(is_kept)), whole.take(np.flatnonzero(is_kept)), whole


@dataclass
class Survey:
    names: list[Hashable]
    named: bool
    columns: list[Values]
    sizes: list[int]  # By partition.
    n_bytes: int
    labels: Target | None  # Each class once, with its weight.

    def merged(self, other: "Survey") -> "Survey":
        if self.names != other.names:
            raise ValueError("The partitions of X have different columns. Select the same ones in all, as X[columns].")
        labels = self.labels or other.labels
        if self.labels and other.labels:
            labels = read_labels(np.concatenate([self.labels.classes, other.labels.classes]), None)
            labels = _class_totals(labels, np.concatenate([self.labels.weights, other.labels.weights]))
        columns = list(map(summaries.merge, self.names, self.columns, other.columns))
        return Survey(self.names, self.named, columns, self.sizes + other.sizes, self.n_bytes + other.n_bytes, labels)


def _class_totals(target: Target, weights: np.ndarray | None) -> Target:
    assert target.classes is not None
    n_classes = len(target.classes)
    return Target(np.arange(n_classes), 1.0 * np.bincount(target.values, weights, n_classes), target.classes)


def _survey(reading: Reading, part: tuple[Any, ...]) -> Survey:
    table, _, whole = reading.rows(part)
    check_table(table)
    declared, columns, n_bytes = declared_positions(reading.categorical_features, table.names), [], 0
    for position, name in enumerate(table.names):
        array = table.column(position)
        columns.append(summaries.summarise(read_values(array, name), position in declared))
        n_bytes += table.n_rows * (1 + max(4, getattr(array.dtype, "itemsize", 8)))
    labels = _class_totals(whole, whole.weights) if whole and reading.classify else None
    return Survey(table.names, table.named, columns, [table.n_rows], n_bytes + WORKING_BYTES * table.n_rows, labels)


def _encode(common: tuple[Any, ...], part: tuple[Any, ...], first: int, n_rows: int) -> Block:
    reading, schema, classes, by_class = common
    table, target, _ = reading.rows(part)
    if table.n_rows != n_rows:
        raise ValueError(CHANGED)
    target = target if classes is None else recode_labels(target, classes)
    if by_class is not None:
        target.weights = by_class[target.values] * (1.0 if target.weights is None else target.weights)
    return Block(schema.encode(table, range(len(schema.columns)), 1, "the fit").stored, target, first)


def _sample(share: float, block: Block) -> Sums:
    n_drawn, weights, y = min(block.n_rows, int(share * block.n_rows) + 1), block.target.weights, block.target.values
    places = np.arange(n_drawn)
    rows = (places * block.n_rows + places * 2654435761 % block.n_rows) // n_drawn
    ends = np.array([[LARGEST], [MISSING]]).repeat(len(block.stored), axis=1)
    widen_ranges(Columns.of(block.stored, block.n_rows), 0, block.n_rows, np.empty(BLOCK, np.int64), *ends)
    sums = (block.n_rows, y.sum(), 0) if weights is None else (weights.sum(), weights @ y, (weights % 1 > 0).sum())
    return Sums(sums, [ends[0], y.min()], [ends[1], y.max()], [block.keys(rows).T])


def _pack(*collections: Any) -> tuple[Any, ...]:
    return collections


def _partitions(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Lazily, a tuple for each partition."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError(
            "X must be a Dask DataFrame or a two-dimensional Dask array. For one column, use X.to_frame()."
        )
    collections = [X if hasattr(X, "columns") else X.rechunk({1: -1})]
    for name, vector in [("y", y), *([] if sample_weight is None else [("sample_weight", sample_weight)])]:
        if not is_dask(vector) or vector.npartitions != collections[0].npartitions:
            raise ValueError(
                f"X is a Dask collection, so {name} must be one with the same {collections[0].npartitions} "
                f"partition(s). Take both from one table, as in fit(table.drop(columns='target'), table['target'])."
            )
        collections.append(vector)
    if all(hasattr(collection, "divisions") for collection in collections):
        # One expression, since Dask would fuse the files of a narrow selection into other partitions than a wide one's.
        options = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
        packed = dask_module("dask.dataframe").map_partitions(_pack, *collections, meta=pd.Series(), **options)
        return packed.to_delayed()
    parts = [np.ravel(np.array(collection.to_delayed(optimize_graph=False), object)) for collection in collections]
    return [dask_module().delayed(_pack, pure=False)(*own) for own in zip(*parts, strict=True)]


class SpreadTable:
    """`outline` stands in for the training data wherever only its size, schema, classes and mean weight are read."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, reading: Reading) -> None:
        self.reading, self.parts = reading, _partitions(X, y, sample_weight)
        self.survey = survey = total(each(_survey, reading, self.parts))
        self.n_rows, self.workers = sum(survey.sizes), cluster_workers()
        self.memory = memory_for_rows(self.workers)
        if not self.n_rows:
            raise ValueError("X has no rows, or all their weights are zero. At least one row must have weight.")
        self.classes = survey.labels and survey.labels.classes
        self.by_class = None
        if reading.class_weight is not None:
            self.by_class = class_weights(reading.class_weight, survey.labels, survey.labels.weights)
        self.is_weighted = sample_weight is not None or self.by_class is not None
        self.schema = Schema(tuple(map(summaries.learn_column, survey.names, survey.columns)), survey.named)

    def encode(self, schema: Schema | None = None) -> "SpreadTable":
        """Blocks stay on the workers if they fit. Otherwise every pass reads and encodes X again."""
        self.schema, sizes = schema or self.schema, np.array(self.survey.sizes)
        kept = np.flatnonzero(sizes).tolist()
        common, firsts = (self.reading, self.schema, self.classes, self.by_class), sizes.cumsum() - sizes
        parts = [self.parts[i] for i in kept]
        blocks = each(_encode, common, parts, firsts[kept].tolist(), sizes[kept].tolist())
        self.blocks = self._keep(self._in_larger_blocks(blocks, firsts[kept] + sizes[kept] / 2))
        sums = total(each(_sample, SAMPLES_PER_BIN * MAX_BINS / self.n_rows, self.blocks))
        (self.weight, y_sum, n_fractional), (low, self.y_low), (high, self.y_high) = sums.added, sums.least, sums.most
        self.y_mean, mean_weight = y_sum / self.weight, self.weight / self.n_rows
        self.weights_are_rows = not n_fractional and mean_weight <= MOST_REPEATS and self.weight < 2**30
        keys = np.vstack([sums.listed[0], np.where(high == MISSING, MISSING, low), high])
        sample = Features(self.schema, [(column, KEY) for column in keys.T], len(keys))
        target = Target(np.zeros(1, np.int32), np.array([mean_weight]) if self.is_weighted else None, self.classes)
        self.sample = Layout(sample, target, sample.tie_order(1))
        self.outline = TrainingData(replace(sample, n_rows=self.n_rows), target, None)
        return self

    def binned(self, bins: Bins | None = None, tile: int = 1) -> Binned:
        """The blocks with their bins. By default the edges come from a sample."""
        bins = bins or bin_columns(self.sample.columns, self.sample.n_levels, MAX_BINS, 1)
        edges = Edges.of(bins, self.sample, tile)
        return edges, self._keep(each(with_bins, edges, self.blocks))

    def check_counts(self, parameter: str) -> None:
        if self.y_low < 0 or self.y_high == 0:
            raise ValueError(
                f"{parameter}='poisson' needs a y that is never negative and has a positive sum, but y runs from "
                f"{self.y_low:g} to {self.y_high:g}. Use {parameter}='squared_error'."
            )

    def _in_larger_blocks(self, blocks: list[Any], middles: np.ndarray) -> list[Any]:
        """Each block costs every pass a task and a set of histograms, so those that stay in memory are joined."""
        n_threads = sum(worker.n_threads for worker in self.workers) or thread_count(None)
        most_bytes = min(BYTES_JOINED, self.memory / n_threads / BLOCKS_PER_THREAD)
        n_wanted = max(BLOCKS_PER_THREAD * n_threads, self.survey.n_bytes / most_bytes)
        if n_wanted >= len(blocks) or self.survey.n_bytes > self.memory / 2:  # Joining holds some rows twice.
            return blocks
        starts = np.unique((middles / self.n_rows * n_wanted).astype(int), return_index=True)[1].tolist()
        return each(joined, None, [blocks[start:stop] for start, stop in pairwise([*starts, len(blocks)])])

    def _keep(self, blocks: list[Any]) -> list[Any]:
        return persist(blocks) if self.survey.n_bytes <= self.memory else blocks
