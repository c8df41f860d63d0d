"""One graph input for each column, and how it becomes a double that the walk can compare.

A number stays as it is, a level becomes its code, and a 64-bit integer or a time becomes its rank among the column's
cuts, which a double holds exactly. A missing value becomes NaN.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from treejit.data.columns import NANOSECONDS, CategoryColumn, Column, NumberColumn, TimeColumn, WideIntegerColumn
from treejit.data.schema import Schema
from treejit.data.values import DURATION, NAIVE
from treejit.export.onnx.graph import DOUBLE, INT, TEXT, Graph
from treejit.export.portable import Renames, checked_text, column_type, outside_names
from treejit.primitives.keys import LARGEST, MISSING, column_keys

OUTPUTS = ("prediction", "probabilities", "leaf")
EPOCHS = {NAIVE: " since 1970-01-01", "aware": " since 1970-01-01 UTC", DURATION: ""}


@dataclass(frozen=True)
class Input:
    name: str
    feature: int
    column: Column
    type: int
    meaning: str
    missing: Any
    levels: np.ndarray | None  # By code, in the input's type.

    def keys(self, graph: Graph, cuts: np.ndarray) -> str:
        """`cuts` are the column's distinct ones, ascending."""
        if isinstance(self.column, NumberColumn):
            return self.name
        if self.levels is None:
            found = _rank(graph, self.name, cuts)
        elif self.type == TEXT:
            codes = {level: code for code, level in enumerate(self.levels)} | {self.missing: -1}
            found = graph.look_up(self.name, codes, len(self.levels), text=True)
            return graph.Where(graph.Less(found, 0), np.nan, graph.Cast(found, to=DOUBLE))
        else:
            order = np.argsort(self.levels)
            place = _rank(graph, self.name, self.levels[order[:-1]])
            is_level = graph.Equal(graph.take(self.levels[order], place), self.name)
            found = graph.Where(is_level, graph.take(order, place), len(order))
        is_missing = graph.IsNaN(self.name) if self.type == DOUBLE else graph.Equal(self.name, MISSING)
        return graph.Where(is_missing, np.nan, graph.Cast(found, to=DOUBLE))

    def thresholds(self, cuts: np.ndarray) -> np.ndarray:
        """Cuts, on the scale of `keys`."""
        if isinstance(self.column, NumberColumn):
            return np.where(cuts == LARGEST, np.inf, self.column.as_floats(cuts))
        return cuts if self.levels is not None else np.unique(cuts, return_inverse=True)[1]

    def feed(self, keys: np.ndarray) -> np.ndarray:
        """The input for these keys of the model's own encoding."""
        if self.levels is None:
            return np.where(keys == MISSING, np.nan, self.column.as_floats(keys)) if self.type == DOUBLE else keys
        taken = {*self.levels, self.missing}
        stranger = next(value for n in count() if (value := f"other {n}" if self.type == TEXT else n) not in taken)
        table = np.append(self.levels, np.array([stranger, self.missing], self.levels.dtype))
        return table[np.where(keys == MISSING, -1, np.where(keys < 0, -2, keys))]


def _rank(graph: Graph, values: str, ascending: np.ndarray) -> str:
    """How many of `ascending` are below each value, by binary search."""
    n_steps = max(len(ascending).bit_length(), 1)
    padded = np.full(2**n_steps, np.inf if ascending.dtype.kind == "f" else LARGEST, ascending.dtype)
    padded[1 : len(ascending) + 1] = ascending
    table, rank = graph.name_of(padded), graph.Expand(0, graph.Shape(values))
    for step in reversed(range(n_steps)):
        further = graph.Add(rank, 2**step)
        rank = graph.Where(graph.Less(graph.take(table, further), values), further, rank)
    return rank


def model_inputs(
    schema: Schema, features: Iterable[int], renames: Renames, missing_text: str, outputs: tuple[str, ...] = OUTPUTS
) -> list[Input]:
    if not isinstance(missing_text, str):
        raise TypeError(f"missing_text must be text, not {missing_text!r}: a string in ONNX cannot be null.")
    names, taken, inputs = outside_names(schema, renames), {"", *outputs}, []
    for feature in features:
        column = schema.columns[feature]
        name = checked_text(names[column.name], "ONNX")
        if name in taken:
            raise ValueError(
                f"An ONNX input cannot be called {name!r}: its name must not be empty, another input's, or one of the "
                f"outputs' {outputs}. Rename it with names={{{column.name!r}: ...}}."
            )
        taken.add(name)
        inputs.append(Input(name, feature, column, *_describe(column, checked_text(missing_text, "ONNX"))))
    return inputs


def _describe(column: Column, missing_text: str) -> tuple[int, str, Any, np.ndarray | None]:
    """The input's type, meaning, missing value and levels."""
    kind, levels = column_type(column), column.levels if isinstance(column, CategoryColumn) else None
    if kind == "mixed":
        raise ValueError(
            f"Column {column.name!r} mixes types, such as text and numbers, and an ONNX input has one type. "
            "Convert it with Series.astype('str') and fit again."
        )
    if kind == "text":
        texts = [checked_text(str(level), "ONNX") for level in levels or ()]
        if missing_text in texts:
            raise ValueError(
                f"A string in ONNX cannot be null, so {missing_text!r} stands for a missing value, but it is a level "
                f"of column {column.name!r}. Choose another text with missing_text=."
            )
        return TEXT, f"Text; {missing_text!r} if missing.", missing_text, np.array(texts, object)
    if kind in ("number", "boolean"):
        meaning = "A number" if kind == "number" else "1 for true, 0 for false"
        return DOUBLE, f"{meaning}; NaN if missing.", np.nan, None if levels is None else np.array(levels, float)
    meaning = "An integer"
    if kind in EPOCHS:
        times = levels or ()
        unit = (
            column.unit if isinstance(column, TimeColumn) else min((t.unit for t in times), key=NANOSECONDS.__getitem__)
        )
        levels = levels and tuple(int(time.as_unit(unit).asm8.view(np.int64)) for time in times)
        meaning = f"Time in {unit}{EPOCHS[kind]}"
    if (isinstance(column, WideIntegerColumn) and column.offset) or any(abs(n) > LARGEST for n in levels or ()):
        raise ValueError(
            f"Column {column.name!r} has integers beyond +-(2**63 - 1), and its ONNX input is an int64 in which -2**63 "
            "means missing. Shift the column into that range and fit again."
        )
    return INT, f"{meaning}; -2**63 if missing.", MISSING, None if levels is None else np.array(levels, np.int64)


def feeds(inputs: list[Input], schema: Schema, X: Any, n_threads: int, owner: str) -> dict[str, Any]:
    columns = schema.encode(X, [given.feature for given in inputs], n_threads, owner)
    return {given.name: given.feed(column_keys(columns, slot)) for slot, given in enumerate(inputs)}
