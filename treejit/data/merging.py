"""Encodes training rows for a tree that is already fitted, so that its splits and new ones can share a schema."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, Column, NumberColumn, Unseen
from treejit.data.features import Features, encode_features
from treejit.data.schema import Schema
from treejit.data.tables import Table, listed
from treejit.data.training import TrainingData, encode_observations, read_known_target
from treejit.data.values import level_order, read_values
from treejit.primitives.keys import UNSEEN_CODE, Stored
from treejit.primitives.packed import packed


def read_for_tree(
    table: Table,
    y: Any,
    sample_weight: Any,
    *,
    schema: Schema,
    classes: np.ndarray | None,
    class_weight: Any,
    categorical_features: Any,
    reading: str,
    owner: str,
    n_threads: int,
    fewest_levels: int = 0,
) -> TrainingData:
    """The table's observations, with the schema's columns in its order."""
    target = read_known_target(table, y, sample_weight, classes, class_weight)
    table = in_order_of(schema, schema.read(table), owner)
    data = encode_observations(table, target, categorical_features, reading, n_threads, fewest_levels)
    table = table if data.sources is None else table.take(data.sources)
    fresh = data.features
    columns, stored = list(fresh.schema.columns), fresh.stored
    for feature, known in enumerate(schema.columns):
        if known.kind != "unused" and known != columns[feature]:
            columns[feature], own = _merged(known, columns[feature], table.column(feature))
            stored[feature] = packed(own) if table.is_packed else own
    return replace(data, features=Features(replace(schema, columns=tuple(columns)), stored, table.n_rows))


def in_order_of(schema: Schema, table: Table, owner: str) -> Table:
    """The table with just the schema's columns."""
    positions = schema.locate(table, owner)

    def column(feature: int) -> Any:
        return table.column(positions[feature])

    return Table(schema.names, table.n_rows, column, schema.named, is_packed=table.is_packed)


def _merged(known: Column, fresh: Column, array: Any) -> tuple[Column, Stored]:
    """A column that the tree splits on keeps its kind, and gains the levels that are new."""
    column, unseen = known, Unseen()
    if isinstance(known, NumberColumn) and type(fresh) is NumberColumn:
        column = fresh  # Flags that have become numbers.
    elif isinstance(known, CategoryColumn):
        if not isinstance(fresh, CategoryColumn):
            fresh = encode_features(Table([known.name], len(array), lambda _: array), [True], 1).schema.columns[0]
        assert isinstance(fresh, CategoryColumn)
        if not known.ordered:
            levels = tuple(sorted(known.codes | fresh.codes, key=level_order))
            column = replace(known, levels=levels, has_other=known.has_other or fresh.has_other)
        elif fresh.ordered and tuple(level for level in fresh.levels if level in known.codes) == known.levels:
            column = fresh
    values = read_values(array, known.name)
    stored = column.encode(values, unseen)
    if unseen and isinstance(column, CategoryColumn) and column.ordered:
        raise ValueError(
            f"Column {known.name!r} is ordered, and has levels with no place in its order: {listed(unseen[column])}. "
            "Make it an ordered category that lists them among the levels of training."
        )
    return column.held_as(array, values), stored


def former_codes(known: CategoryColumn, merged: CategoryColumn) -> np.ndarray:
    """For each code of the merged column, the code that the known one gives to the same values."""
    nameless = len(known.levels) if known.has_other else UNSEEN_CODE
    return np.array([known.codes.get(level, nameless) for level in merged.levels] + [nameless] * merged.has_other)
