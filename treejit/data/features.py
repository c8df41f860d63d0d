"""Learns each column's kind from the training table, and encodes it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn, TimeColumn, WideIntegerColumn
from treejit.data.schema import Schema
from treejit.data.spelling import check_text, with_look_alikes
from treejit.data.tables import Table, refuse_repeats
from treejit.data.values import EXACT_IN_FLOAT, Levels, Numbers, Times, Values, as_levels, level_order, read_values
from treejit.primitives.keys import BLOCK, CODE, LARGEST, MISSING, MISSING_CODE, Columns, Stored, widen_ranges
from treejit.primitives.packed import packed
from treejit.runtime.threads import VALUES_PER_THREAD, run_ranges, run_tasks

MAX_ROWS = 2**31 - 1
# Of a sparse matrix. A fit takes a byte for each cell, zero or not, and some kilobytes for each column.
MOST_SPARSE_CELLS = 2 * 10**9
MOST_SPARSE_COLUMNS = 200_000
FREE_LEVELS = 64  # A column with more levels than this puts its rare ones in one "other" group.
ROWS_FOR_FRACTIONS = 1_024  # Reading every row for fractions would add up to a third to a quick fit.
COMMON_ROWS = 5  # A level with fewer rows is rare.


@dataclass
class Features:
    schema: Schema
    stored: list[Stored]
    n_rows: int
    # By feature, before the rare ones were pooled.
    many_levels: dict[int, Levels] = field(default_factory=dict, kw_only=True)

    def most_levels(self) -> int:
        pooled = [len(levels.values) for levels in self.many_levels.values()]
        return max([column.n_levels for column in self.schema.columns] + pooled)

    def unpooled_columns(self) -> Columns:
        """All features, with the rare levels apart."""
        stored = list(self.stored)
        for feature, levels in self.many_levels.items():
            stored[feature] = levels.codes.astype(np.int32), CODE
        return Columns.of(stored, self.n_rows)

    def take(self, rows: np.ndarray) -> "Features":
        """These rows, which must hold every level. Which levels are rare is decided anew."""
        columns = list(self.schema.columns)
        stored = [(array[rows], storage) for array, storage in self.stored]
        many_levels = {feature: replace(own, codes=own.codes[rows]) for feature, own in self.many_levels.items()}
        for feature, levels in many_levels.items():
            column, stored[feature] = learn_levels(columns[feature].name, levels)
            columns[feature] = replace(column, holding=columns[feature].holding)
        return Features(replace(self.schema, columns=tuple(columns)), stored, len(rows), many_levels=many_levels)

    def columns(self, order: np.ndarray) -> Columns:
        return Columns.of([self.stored[feature] for feature in order.tolist()], self.n_rows)

    def tie_order(self, n_threads: int) -> np.ndarray:
        """Features in the order in which they win ties: ordered columns by falling range, then the others by
        rising number of levels, then by name. Where a column stands in the table plays no part."""
        columns = self.schema.columns
        table = Columns.of(self.stored, self.n_rows)

        def measure(start: int, stop: int) -> np.ndarray:
            ends = np.array([[LARGEST], [MISSING]]).repeat(len(columns), axis=1)
            widen_ranges(table, start, stop, np.empty(BLOCK, np.int64), ends[0], ends[1])
            return ends

        parts = np.array(run_ranges(measure, self.n_rows, len(columns), n_threads))
        ends = np.stack([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)], axis=1)
        values = NumberColumn(None).as_floats(ends)
        for feature, column in enumerate(columns):
            if not isinstance(column, NumberColumn):
                values[feature] = column.as_floats(ends[feature])
        ranks = [
            (column.n_levels, low - high if high > low and not column.n_levels else 0.0, _natural(column.name))
            for column, (low, high) in zip(columns, values.tolist(), strict=True)
        ]
        return np.array(sorted(range(len(columns)), key=ranks.__getitem__), np.int64)


def _natural(name: Hashable) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name)), repr(name)


def check_table(table: Table) -> None:
    if not table.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required. "
            "If it came from a file, check read_csv's sep."
        )
    if table.n_rows > MAX_ROWS:
        raise ValueError(f"X has {table.n_rows:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample.")
    n_columns = len(table.names)
    if table.is_packed and (table.n_rows * n_columns > MOST_SPARSE_CELLS or n_columns > MOST_SPARSE_COLUMNS):
        raise ValueError(
            f"X is a sparse matrix of {table.n_rows:,} rows by {n_columns:,} columns, and the limits are "
            f"{MOST_SPARSE_CELLS:,} cells, zeros included, and {MOST_SPARSE_COLUMNS:,} columns. Keep fewer columns, "
            "as with a vectorizer's max_features, or pass categories as they are in place of one-hot columns."
        )
    if len(set(table.names)) < len(table.names):
        refuse_repeats(table.names)


def encode_features(table: Table, categorical_features: Any, n_threads: int) -> Features:
    check_table(table)
    declared = declared_positions(categorical_features, table.names)
    positions = range(len(table.names))
    arrays = [] if table.is_packed else list(map(table.column, positions))
    many_levels = {}

    def learn(position: int) -> tuple[Column, Stored, Levels | None]:
        """The column, its keys, and its text if that should be checked for numbers and dates."""
        name = table.names[position]
        column: Column
        array = table.column(position) if table.is_packed else arrays[position]
        values = read_values(array, name)
        if isinstance(values, Levels) or position in declared:
            levels = as_levels(values)
            column, stored = learn_levels(name, levels)
            if column.n_levels > FREE_LEVELS or column.has_other:
                many_levels[position] = levels
            text = None if levels.declared or position in declared else levels
        else:
            column, text = learn_measure(name, values), None
            stored = column.encode(values, {})
        if table.is_packed:
            stored = packed(stored)
        return column.held_as(array, values), stored, text

    costly = table.n_rows * 8 >= VALUES_PER_THREAD and not all(isinstance(array, np.ndarray) for array in arrays)
    columns, stored, texts = zip(*run_tasks(learn, positions, n_threads if costly else 1), strict=True)
    for column, text in zip(columns, texts, strict=True):
        if text is not None:
            check_text(column.name, text, column.levels)
    return Features(Schema(columns, table.named), list(stored), table.n_rows, many_levels=many_levels)


def declared_positions(choice: Any, names: list[Hashable]) -> set[int]:
    """Positions of `categorical_features`: names, positions, or a mask."""
    if choice is None:
        return set()
    items = [choice] if isinstance(choice, str | Integral) else list(choice)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(f"categorical_features is a mask of {len(items)} values, but X has {len(names)} columns.")
        return {position for position, item in enumerate(items) if item}
    positions: dict[Any, int] = {name: position for position, name in enumerate(names)}
    if not any(isinstance(name, Integral) for name in names):
        positions |= {position: position for position in range(len(names))}
    if unknown := [item for item in items if item not in positions]:
        raise ValueError(
            f"categorical_features names columns that X lacks: {with_look_alikes(unknown, names, 'it has')}."
        )
    return {positions[item] for item in items}


def learn_measure(name: Hashable, values: Values) -> Column:
    if isinstance(values, Times):
        return TimeColumn(name, values.unit, values.zone)
    assert isinstance(values, Numbers)
    array = values.array
    if array.dtype.kind in "iu" and array.itemsize == 8:
        low, high = int(array.min()), int(array.max())
        if max(-low, high) > EXACT_IN_FLOAT:
            # The least key means missing, so a column that spans all 64 bits must round its least value up.
            if high - low == 2**64 - 1 and (array == low + 1).any():
                raise ValueError(
                    f"Column {name!r} holds {low}, {low + 1} and {high}, which is one value more than 64 bits have "
                    "room for beside missing ones. If an end of that range stands for missing, replace it with pd.NA."
                )
            return WideIntegerColumn(name, -1 if low == MISSING and high < LARGEST else max(high - LARGEST, 0))
    return BooleanColumn(name) if array.dtype.kind == "b" else NumberColumn(name, whole=not len(first_fraction(array)))


def first_fraction(array: np.ndarray) -> np.ndarray:
    """A number that is not whole, alone in an array, from the first rows or an even sample; or an empty array."""
    if array.dtype.kind == "f":
        for part in (array[:ROWS_FOR_FRACTIONS], array[:: max(len(array) // ROWS_FOR_FRACTIONS, 1)]):
            has_fraction = np.floor(part) < part
            if has_fraction.any():
                return part[[has_fraction.argmax()]]
    return array[:0]


def learn_levels(name: Hashable, levels: Levels) -> tuple[CategoryColumn, Stored]:
    if levels.ordered:
        column = CategoryColumn(name, tuple(levels.named(np.arange(len(levels.values)))), ordered=True)
        return column, (levels.codes.astype(np.int32), CODE)
    n_rows = levels.used()
    n_present = np.count_nonzero(n_rows)
    kept = np.flatnonzero(n_rows >= (COMMON_ROWS if n_present > FREE_LEVELS else 1))
    named = levels.named(kept)
    in_order = sorted(named) if all(type(level) is str for level in named) else sorted(named, key=level_order)
    column = CategoryColumn(name, tuple(dict.fromkeys(in_order)), has_other=bool(len(kept) < n_present))
    recode = np.full(len(n_rows) + 1, len(column.levels), np.int32)
    recode[kept], recode[-1] = [column.codes[level] for level in named], MISSING_CODE
    return column, (recode.take(levels.codes), CODE)
