"""Prediction for an ensemble of two-way trees."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treejit.data.columns import NumberColumn
from treejit.data.offsets import checked_offsets, without_offsets
from treejit.data.schema import Schema
from treejit.predict.kernels.plan import BY_BYTES, BY_HEADS, BY_KEYS, BY_LONG_CODES, Plan
from treejit.predict.kernels.stepping import HeadStepper, KeyStepper, LongStepper, Stepper
from treejit.predict.kernels.sums import add_trees
from treejit.predict.planning import make_plan
from treejit.predict.single import logistic_of, most_likely, row_packer, softmax_of, within_one_of
from treejit.primitives.keys import FLOAT64, KEY, Columns
from treejit.runtime.threads import VALUES_PER_THREAD, run_ranges
from treejit.tree.ensemble import Ensemble

SUMS_AT_ONCE = 2**15  # They are turned into results while they are still in cache.
STEPPED_COST = 8  # Of a tree that is not swept to its leaves, where coding a value or sweeping a tree takes 1.
NONE_SKIPPED = np.empty(0, np.uint8)
NO_LISTENER = 0, 0  # The two addresses that `add_trees` takes.
STEPPERS = {BY_BYTES: Stepper, BY_LONG_CODES: LongStepper, BY_HEADS: HeadStepper, BY_KEYS: KeyStepper}

Converter = Callable[[np.ndarray], np.ndarray]  # Row by row.


def make_stepper(plan: Plan) -> Stepper:
    """Each thread needs its own."""
    return STEPPERS[plan.way](plan=plan)


def _row_cost(plan: Plan) -> int:
    members: Any = plan.members.span()
    n_stepped = np.count_nonzero(members["swept_depth"] < members["depth"])
    n_reading_keys = np.count_nonzero(members["needs_keys"])
    return int(len(plan.sources) + len(members) + STEPPED_COST * (n_stepped + n_reading_keys))


class EnsemblePredictor:
    def __init__(self, ensemble: Ensemble, schema: Schema, classes: np.ndarray | None, owner: str) -> None:
        self.ensemble = ensemble
        self.schema = schema
        self.classes = classes
        self.owner = owner
        self.features = ensemble.features_read
        self.plan = make_plan(ensemble, schema)
        self.row_cost = _row_cost(self.plan)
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

        def results(stepper: Stepper, start: int, stop: int) -> np.ndarray:
            sums = np.zeros((stop - start, n_outputs))
            add_trees(stepper, columns, start, stop, skipped, *NO_LISTENER, sums)
            if offsets is not None:
                sums += offsets[start:stop, None]
            return convert(sums)

        def fill(start: int, stop: int) -> None:
            stepper = make_stepper(self.plan)
            for first in range(start, stop, stride):
                out[first : min(first + stride, stop)] = results(stepper, first, min(first + stride, stop))

        if columns.n_rows <= stride and columns.n_rows * self.row_cost < 2 * VALUES_PER_THREAD:
            return results(make_stepper(self.plan), 0, columns.n_rows)
        empty = results(make_stepper(self.plan), 0, 0)  # Shows the results' shape and type.
        out = np.empty((columns.n_rows, *empty.shape[1:]), empty.dtype)
        run_ranges(fill, len(out), self.row_cost, n_threads)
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
            self.per_thread.row = words, columns, make_stepper(self.plan)
        words, columns, stepper = self.per_thread.row
        out = np.zeros((1, len(self.ensemble.base)))
        cells = self.schema.encode_row(row, self.features)
        self.pack_row(words, 0, *cells)
        add_trees(stepper, columns, 0, 1, NONE_SKIPPED, *NO_LISTENER, out)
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
