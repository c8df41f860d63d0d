"""Prediction for an ensemble of two-way trees."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, Column, NumberColumn
from treejit.data.offsets import checked_offsets, without_offsets
from treejit.data.schema import Schema
from treejit.predict.kernels import plan as plans
from treejit.predict.kernels import sweep
from treejit.predict.kernels.walk import Walker
from treejit.predict.pages import MOST_PAGES, paged
from treejit.predict.single import logistic_of, most_likely, row_packer, softmax_of, walker_fields, within_one_of
from treejit.primitives.binning import MOST_LEVELS, empty_bins, finish_bins
from treejit.primitives.keys import BLOCK, FLOAT64, KEY, Columns
from treejit.runtime.threads import run_ranges
from treejit.tree.ensemble import Ensemble

CACHED_NODES = 50_000  # More do not stay in cache from block to block, so each tree gets a long run of rows.
SMALL_TREE = 512  # Nodes. One block of rows repays fetching such a tree.
LONG_RUN_BYTES = 2**20
SUMS_AT_ONCE = 2**15  # They are turned into results while they are still in cache.
HEAD_BYTES = 4
NONE_SKIPPED = np.empty(0, np.uint8)
NO_PAGES = np.empty(0, np.int64)

Converter = Callable[[np.ndarray], np.ndarray]  # Row by row.


def _levels_to_code(column: Column) -> int:
    """An ordered category with an "other" group has no unseen level, so it is cut like a number."""
    if not isinstance(column, CategoryColumn) or (column.ordered and column.has_other):
        return 0
    return column.n_codes


def make_plan(ensemble: Ensemble, schema: Schema) -> plans.Plan:
    nodes = ensemble.nodes
    features = ensemble.nodes.features_used
    if nodes.tree_sizes.max() >= plans.MOST_NODES:
        raise ValueError(f"A tree has over {plans.MOST_NODES:,} nodes, which is the limit. Raise min_samples_leaf.")
    slots = np.full(len(schema.columns) + 1, -1, np.int32)
    slots[features] = np.arange(len(features))
    column = slots[nodes.feature]
    plan = _plan_of(ensemble, schema, column, NO_PAGES)
    is_crowded = (plan.coding == plans.UNCODED) & (plan.n_levels == 0)
    if is_crowded.any() and len(features) + MOST_PAGES <= plans.MOST_COLUMNS:
        plan = _plan_of(ensemble, schema, *paged(nodes, column, is_crowded))
    return plan


def _plan_of(ensemble: Ensemble, schema: Schema, column: np.ndarray, page_sources: np.ndarray) -> plans.Plan:
    """`column` is each node's column of codes."""
    nodes = ensemble.nodes
    features = ensemble.nodes.features_used
    used = [schema.columns[feature] for feature in [*features, *features[page_sources]]]
    n_levels = np.array([_levels_to_code(column) for column in used], np.int64)
    coding = np.select([n_levels == 0, n_levels <= MOST_LEVELS], [plans.CUTS, plans.LEVELS], plans.MANY_LEVELS)
    coding[plans.MOST_COLUMNS :] = plans.UNCODED
    coding[page_sources] = plans.UNCODED
    bins = empty_bins(len(used))
    bins.n_bins[: len(used)] = 2
    row_bytes = len(used) + HEAD_BYTES * np.count_nonzero(coding == plans.UNCODED)
    long_run = min(max(1, LONG_RUN_BYTES // (BLOCK * max(int(row_bytes), len(ensemble.base)))), 32)
    block = BLOCK
    if nodes.node_count > max(CACHED_NODES, SMALL_TREE * len(ensemble)):
        block *= long_run
    n_sole_classes = nodes.node_count if nodes.value.shape[1] > 2 else 0
    plan = plans.Plan(
        walker=Walker(**walker_fields(nodes, schema, features)),
        bins=bins,
        coding=coding,
        n_levels=n_levels,
        has_other=np.array([isinstance(c, CategoryColumn) and c.has_other for c in used], np.int64),
        has_long_codes=(coding == plans.MANY_LEVELS).any(),
        column_bits=len(features).bit_length(),
        page_sources=page_sources,
        column=column,
        first_child=nodes.first_child,
        steps=np.empty(nodes.node_count, np.int64),
        hops=np.empty(2 * nodes.node_count, np.int32),
        block=block,
        stride=block + 64,  # An odd number of cache lines puts the columns in different sets of the cache.
        values=nodes.value,
        width=nodes.value.shape[1],
        n_outputs=len(ensemble.base),
        sole_class=np.empty(n_sole_classes, np.int32),
    )
    plans.make_plan(plan, nodes.roots, int(n_levels.max(initial=0)))
    finish_bins(bins)
    return plan


class EnsemblePredictor:
    def __init__(self, ensemble: Ensemble, schema: Schema, classes: np.ndarray | None, owner: str) -> None:
        self.ensemble = ensemble
        self.schema = schema
        self.classes = classes
        self.owner = owner
        self.features = ensemble.features_read
        self.plan = make_plan(ensemble, schema)
        self.is_float = [isinstance(schema.columns[feature], NumberColumn) for feature in self.features]
        self.pack_row = row_packer(self.is_float)
        self.per_thread = threading.local()

    def sums(self, columns: Columns, n_threads: int, skipped: np.ndarray = NONE_SKIPPED) -> np.ndarray:
        return self._from_sums(lambda sums: sums, columns, n_threads, skipped)

    def raw(self, X: Any, n_threads: int) -> np.ndarray:
        return self.from_raw(lambda raw: raw, X, n_threads)

    def values(self, X: Any, n_threads: int) -> np.ndarray:
        return self.from_raw(self.ensemble.result, X, n_threads)

    def predictions(self, X: Any, n_threads: int) -> np.ndarray:
        return self.from_raw(self._decide, X, n_threads)

    def from_raw(self, convert: Converter, X: Any, n_threads: int) -> np.ndarray:
        """What `convert` makes of the raw predictions. It gets a block of rows at a time."""
        columns = self.schema.encode(X, self.features, n_threads, self.owner)
        return self._from_sums(lambda sums: convert(self._finish(sums)), columns, n_threads, NONE_SKIPPED)

    def _from_sums(self, convert: Converter, columns: Columns, n_threads: int, skipped: np.ndarray) -> np.ndarray:
        columns, offsets = without_offsets(columns, self.schema, self.ensemble.offset)
        n_outputs = len(self.ensemble.base)
        block = self.plan.block
        stride = block * max(1, SUMS_AT_ONCE // (block * n_outputs))

        def results(sweeper: sweep.Sweeper, start: int, stop: int) -> np.ndarray:
            sums = np.zeros((stop - start, n_outputs))
            sweep.add_trees(sweeper, columns, start, stop, skipped, sums)
            if offsets is not None:
                sums += offsets[start:stop, None]
            return convert(sums)

        def fill(start: int, stop: int) -> None:
            sweeper = sweep.Sweeper(plan=self.plan)
            for first in range(start, stop, stride):
                out[first : min(first + stride, stop)] = results(sweeper, first, min(first + stride, stop))

        if columns.n_rows <= sweep.STEP_BLOCK:
            return results(sweep.Sweeper(plan=self.plan), 0, columns.n_rows)
        empty = results(sweep.Sweeper(plan=self.plan), 0, 0)  # Shows the results' shape and type.
        out = np.empty((columns.n_rows, *empty.shape[1:]), empty.dtype)
        tree_cost = 1 if block == BLOCK else 4  # Large trees do not stay in cache.
        run_ranges(fill, len(out), columns.n_columns + len(self.ensemble) * tree_cost, n_threads)
        return out

    def prediction_of(self, row: Mapping[Any, Any]) -> Any:
        return self._decide(self._raw_of(row))[0]

    def probabilities_of(self, row: Mapping[Any, Any]) -> list[float]:
        raw = self._raw_of(row)[0]
        if self.ensemble.link == "logistic":
            return logistic_of(raw.item())
        if self.ensemble.link == "softmax":
            return softmax_of(raw.tolist())
        return within_one_of(raw)

    def fields_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        """One row's raw prediction."""
        return self._raw_of(row)[0]

    def _raw_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        """(1, outputs)."""
        if not hasattr(self.per_thread, "row"):
            words = np.empty(len(self.features) + 1, np.int64)
            columns = Columns.of([(words[i:], FLOAT64 if flag else KEY) for i, flag in enumerate(self.is_float)], 1)
            if self.ensemble.offset is not None:
                columns = Columns.of(columns.stored[:-1], 1)
            self.per_thread.row = words, columns, sweep.Sweeper(plan=self.plan)
        words, columns, sweeper = self.per_thread.row
        out = np.zeros((1, len(self.ensemble.base)))
        cells = self.schema.encode_row(row, self.features)
        self.pack_row(words, 0, *cells)
        sweep.add_trees(sweeper, columns, 0, 1, NONE_SKIPPED, out)
        if self.ensemble.offset is not None:
            out += checked_offsets(np.array(cells[-1]), self.schema.names[self.ensemble.offset])
        return self._finish(out)

    def _finish(self, sums: np.ndarray) -> np.ndarray:
        if self.ensemble.scale != 1:
            sums /= round(1 / self.ensemble.scale)  # Dividing leaves a unanimous forest at exactly 1.
        else:
            sums += self.ensemble.base
        return sums

    def _decide(self, raw: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return self.ensemble.numbers(raw)
        if self.ensemble.link == "logistic":
            return self.classes.take(raw[:, 0] > 0)
        return self.classes.take(most_likely(raw))
